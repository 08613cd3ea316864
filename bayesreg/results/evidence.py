"""What ``log_evidence()`` and ``bayes_factor()`` give."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.analysis.bridging.bridge import UNKNOWN
from bayesreg.analysis.bridging.draws import Estimate
from bayesreg.analysis.evidence.refitting import Weighing
from bayesreg.bayes.sampling import warn_of_fallback
from bayesreg.errors import BayesregError, counted, listing
from bayesreg.parallel import single_threaded_blas
from bayesreg.progress import stage
from bayesreg.report.document import Block, Facts, Heading, Note, Printable
from bayesreg.report.tables import readable

WIDTHS = 2.0 ** np.arange(-3, 3.5, 0.5)
# The customary words, by the least factor that earns each.
_STRENGTHS = ((100, "extreme"), (30, "very strong"), (10, "strong"), (3, "moderate"), (1, "weak"))
_MOST_PLAIN_FACTOR = 1e6


class Evidence(Printable):
    """The log of a model's evidence: the density that it gave these outcomes before it saw them.

    It reads like a Series, with the entries ``estimate`` and ``std_error``.
    """

    _name, _heading = "log evidence", "Evidence"

    def __init__(self, weighing: Weighing, title: str, facts: dict[str, str], doubt: str) -> None:
        self._weighing, self._title, self._facts = weighing, title, facts
        with stage("Working out the evidence"), single_threaded_blas():
            self._found = weighing.at(1.0)
        warn_of_fallback(*(model.kernel_fault for model in weighing.models))
        if failed := self._failed_refits():
            doubt = f"{doubt} {counted(failed, 'refit')} failed the sampler's diagnostics.".strip()
        self._doubt = doubt

    def _failed_refits(self) -> int:
        return sum(model.failed for model in self._weighing.models)

    @property
    def estimate(self) -> float:
        """A natural logarithm."""
        return self._found.value

    @property
    def std_error(self) -> float:
        """The Monte Carlo error of ``estimate``: how much it would change with other draws."""
        return self._found.error

    def _entries(self) -> dict[str, float]:
        return {"estimate": self.estimate, "std_error": self.std_error}

    def __getitem__(self, key: Any) -> Any:
        return pd.Series(self._entries(), name=self._title)[key]

    def __contains__(self, key: object) -> bool:
        return key in self._entries()

    def __iter__(self) -> Iterator[float]:
        return iter(self._entries().values())

    def keys(self) -> list[str]:
        """The names of the entries, so that ``dict(result)`` works."""
        return list(self._entries())

    @readable
    def tidy(self) -> pd.DataFrame:
        """The entries, as a table of one row."""
        return pd.DataFrame(self._entries(), index=pd.Index([self._title], name=self._name))

    @cached_property
    def _curve(self) -> list[Estimate]:
        found: list[Estimate] = []
        with stage("Varying the priors", lambda: len(found) / len(WIDTHS)), single_threaded_blas():
            for width in WIDTHS[::-1].tolist():
                try:
                    found.append(self._found if width == 1 else self._weighing.at(width))
                except BayesregError:
                    found.append(UNKNOWN)
        return found[::-1]

    @readable
    def sensitivity(self) -> pd.DataFrame:
        """The numbers behind ``plot``: the answer with the priors that decide it from 1/8 to 8 times as wide.

        The model is sampled again where need be. A width at which that fails is left blank.
        """
        rows = [(each.value, each.error if np.isfinite(each.value) else np.nan) for each in self._curve]
        return pd.DataFrame(rows, index=pd.Index(WIDTHS, name="width"), columns=["estimate", "std_error"])

    def _sides(self) -> tuple[str, str] | None:
        return None

    def plot(self, *, ax: Any = None) -> Any:
        """How the answer moves as the priors that decide it are narrowed or widened."""
        from bayesreg.plots.figures import prior_widths

        table = self.sensitivity()
        words = f"{self._heading} as the prior of {listing(self._weighing.varied, 4)} changes."
        if failed := self._failed_refits():
            words += f" {counted(failed, 'refit')} failed the sampler's diagnostics."
        return prior_widths.curve(table, self._sides(), words, ax)

    def _reading(self) -> str:
        return (
            "Higher is better, among models of the same rows and the same outcome. br.bayes_factor(a, b) compares two."
        )

    def _blocks(self) -> list[Block]:
        digits = 2 if self.std_error > 0.02 else 3
        numbers = {self._name: f"{self.estimate:,.{digits}f}", "Monte Carlo error": f"{self.std_error:.{digits}f}"}
        heading = f"{self._heading}: {self._title}"
        blocks: list[Block] = [Heading(heading), Facts(self._facts | numbers), Note(self._reading())]
        if self._doubt:
            blocks.append(Note(self._doubt, warning=True))
        return blocks


class BayesFactor(Evidence):
    """How many times as likely the data are under one model or hypothesis as under its rival.

    ``estimate`` is the log of that, and is positive where the data favour the first model, or the hypothesis.
    """

    _name, _heading = "log Bayes factor", "Bayes factor"

    def __init__(
        self, weighing: Weighing, title: str, facts: dict[str, str], doubt: str, sides: tuple[str, str]
    ) -> None:
        super().__init__(weighing, title, facts, doubt)
        self._rivals = sides

    @property
    def factor(self) -> float:
        """The Bayes factor itself, ``exp(estimate)``."""
        with np.errstate(over="ignore"):
            return float(np.exp(self.estimate))

    def _entries(self) -> dict[str, float]:
        return super()._entries() | {"factor": self.factor}

    def _sides(self) -> tuple[str, str]:
        return self._rivals

    def _reading(self) -> str:
        size, (winner, loser) = abs(self.estimate), self._rivals[:: 1 if self.estimate >= 0 else -1]
        strength = next(words for least, words in _STRENGTHS if size >= math.log(least))
        if size < math.log(_MOST_PLAIN_FACTOR):
            times = f"{float(f'{math.exp(size):.2g}'):,g}"
        else:
            times = f"about 10^{size / math.log(10):,.0f}"
        verdict = f"The data are {times} times as likely under {winner} as under {loser}: {strength} evidence."
        if times == "1" or size < 2 * self.std_error:
            verdict = f"The data are about as likely under {winner} as under {loser}."
        if not self._weighing.varied:
            return verdict
        return f"{verdict} That depends on the prior of {listing(self._weighing.varied, 4)}; plot() shows how much."
