"""What bayesreg raises and warns, and the phrases its messages share."""

import difflib
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path


class BayesregError(Exception):
    """Base of every error bayesreg raises on purpose."""


class FormulaError(BayesregError):
    """The formula cannot be read, or asks for something that does not exist."""


class DataError(BayesregError):
    """The data cannot be used as they are."""


class PriorError(BayesregError):
    """A prior, or a prior file, is invalid or does not fit the model."""


class FitError(BayesregError):
    """The method has no answer for this model and these data."""


class NotApplicableError(BayesregError, AttributeError):
    """This result has no such verb or plot. Being an AttributeError too, it makes ``hasattr`` say no."""


class BayesregWarning(UserWarning):
    """Base of every warning bayesreg gives."""


class DataWarning(BayesregWarning):
    """Rows or resamples were left out, or the data look untidy."""


class ConvergenceWarning(BayesregWarning):
    """The sampler's diagnostics failed, or maximum likelihood found no finite maximum."""


class PriorWarning(BayesregWarning):
    """A prior conflicts with the data, or may not mean what was intended."""


_PACKAGE = str(Path(__file__).parent)


def warn(message: str, category: type[BayesregWarning]) -> None:
    """Warn, pointing at the user's line rather than ours."""
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and (
        frame.f_code.co_filename.startswith(_PACKAGE) or frame.f_globals.get("__name__") == "functools"
    ):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def listing(items: Iterable[object], most: int = 8) -> str:
    """Quote the first few items: ``'a', 'b' and 3 more``."""
    quoted = [repr(str(item)) for item in items]
    rest = len(quoted) - most
    return ", ".join(quoted[:most]) + (f" and {rest:,} more" if rest > 0 else "")


def counted(count: int, noun: str) -> str:
    """``1 row``, ``1,200 rows``."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known name that ``name`` is probably a slip for."""
    folded = {option.casefold(): option for option in known}
    close = difflib.get_close_matches(name.casefold(), folded, n=1)
    return folded[close[0]] if close else None


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence offering the nearest known name, or else the known names."""
    names = list(known)
    if (close := nearest(name, names)) is not None:
        return f"Did you mean {close!r}?"
    return f"Choose from {listing(names, 12)}." if names else "There are none to choose from."
