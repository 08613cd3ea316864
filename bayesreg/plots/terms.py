"""Choose the terms that a plot gives a panel to."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import zip_longest

import numpy as np

from bayesreg.analysis.inference import Inference
from bayesreg.analysis.named_terms import Terms
from bayesreg.analysis.spread import Spread
from bayesreg.errors import BayesregError, listing
from bayesreg.parts.parameters import R_SQUARED
from bayesreg.plots.figures import theme
from bayesreg.spec import Spec
from bayesreg.spec.outside import OutsideSpec

DEFAULT_PANELS = 36


def _named(spec: Spec, terms: Terms) -> Sequence[int]:
    return range(len(spec.parameters)) if terms is None else spec.names.select(terms)


def chosen_terms(
    inference: Inference, terms: Terms, most: int = DEFAULT_PANELS, fixed: Collection[int] = ()
) -> list[int]:
    """By default all parameters; of very many, each predictor's first coefficients and those that are not coefficients.

    The ``fixed`` ones are left out, for a plot of how draws vary.
    """
    spec, named = inference.spec, _named(inference.spec, terms)
    indices = np.array(named)[~np.isin(named, list(fixed))].tolist()
    if not indices:
        raise all_fixed(spec, _labels(spec, named))
    if isinstance(spec, OutsideSpec):
        return inference.foremost(_defined(spec, indices), _room(terms, most))
    if terms is not None:
        theme.check_panels(len(indices))
        return indices
    every_threshold = range(len(spec.parameters))[spec.blocks.thresholds]
    thresholds = [index for index in indices if index in every_threshold]
    others = [index for index in indices if index >= spec.coefficient_count and index not in thresholds][: most - 1]
    by_predictor = [[index for index in each.coefficients.indices if index not in fixed] for each in spec.predictors]
    in_turn = [index for turn in zip_longest(*by_predictor) for index in turn if index is not None]
    # Thresholds can be many, and seldom the point, so they come last.
    return sorted([*others, *in_turn, *thresholds][:most])


def _labels(spec: Spec, indices: Iterable[int]) -> list[str]:
    return [spec.parameters[index].name for index in indices]


def _room(terms: Terms, most: int) -> int:
    """A whole vector is cut to size, but each element that is named gets its panel."""
    count = len(terms) if isinstance(terms, list | tuple) else 1
    theme.check_panels(count)
    return max(most, count)


def _defined(spec: OutsideSpec, indices: list[int]) -> list[int]:
    if spec.undefined[indices].all():
        raise BayesregError(f"There is nothing to draw: {listing(_labels(spec, indices))} has NaN or infinite draws.")
    return [index for index in indices if not spec.undefined[index]]


def left_out(spec: Spec, terms: Terms, most: int = DEFAULT_PANELS, fixed: Collection[int] = ()) -> str:
    """The caption's sentences on what ``chosen_terms`` did not choose."""
    words, count = "", len(spec.parameters) - len(fixed)
    if isinstance(spec, OutsideSpec):
        named = np.setdiff1d(_named(spec, terms), list(fixed)).astype(np.intp)
        if len(undefined := named[spec.undefined[named]]):
            words += f" Not drawn, for NaN or infinite draws: {listing(_labels(spec, undefined))}."
        if (count := len(named) - len(undefined)) > _room(terms, most):
            words += f" {_room(terms, most)} of {count:,} terms are shown, the worst first; terms= chooses others."
    elif terms is None and count > most:
        words += f" {most} of {count:,} terms are shown; terms= chooses others."
    if fixed:
        words += describe_fixed(_labels(spec, np.intersect1d(_named(spec, terms), list(fixed))))
    return words


def describe_fixed(names: Collection[str]) -> str:
    return f" Fixed, and so not drawn: {listing(names)}." if names else ""


def all_fixed(spec: Spec, names: Collection[str]) -> BayesregError:
    fixer = "a constant() prior" if spec.has_formula else "the model"
    return BayesregError(f"There is nothing to draw: {fixer} fixes {listing(names)}. Choose other terms.")


def term_spreads(inference: Inference, terms: Terms) -> Iterator[tuple[list[str], Spread]]:
    """Names and spreads of the terms, which for draws may include R²."""
    names = [terms] if isinstance(terms, str) else terms
    if inference.r_squared is not None and isinstance(names, list | tuple) and R_SQUARED in names:
        if parameters := [name for name in names if name != R_SQUARED]:
            yield from term_spreads(inference, parameters)
        yield [R_SQUARED], inference.r_squared()
    else:
        indices = chosen_terms(inference, names)
        yield _labels(inference.spec, indices), inference.parameter_spread(indices)
