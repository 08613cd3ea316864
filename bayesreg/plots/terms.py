"""Choose the terms that a plot gives a panel to."""

from collections.abc import Collection, Iterator, Sequence
from itertools import zip_longest

from bayesreg.analysis.inference import Inference
from bayesreg.analysis.spread import Spread
from bayesreg.errors import BayesregError, listing
from bayesreg.parts.parameters import R_SQUARED
from bayesreg.plots.figures import theme
from bayesreg.spec import Spec

Terms = str | list[str] | None
DEFAULT_PANELS = 36


def chosen_terms(spec: Spec, terms: Terms, most: int = DEFAULT_PANELS, fixed: Collection[int] = ()) -> list[int]:
    """By default all parameters; of very many, each predictor's first coefficients and those that are not coefficients.

    The ``fixed`` ones are left out, for a plot of how draws vary.
    """
    named = range(len(spec.parameters)) if terms is None else spec.names.select(terms)
    indices = [index for index in named if index not in fixed]
    if not indices:
        raise all_fixed([spec.labels[index] for index in named])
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


def left_out(spec: Spec, terms: Terms, most: int = DEFAULT_PANELS, fixed: Collection[int] = ()) -> str:
    """The caption's sentences on what ``chosen_terms`` did not choose."""
    words, count = "", len(spec.parameters) - len(fixed)
    if terms is None and count > most:
        words += f" {most} of {count:,} terms are shown; terms= chooses others."
    if fixed:
        named = range(len(spec.parameters)) if terms is None else spec.names.select(terms)
        words += describe_fixed([spec.labels[index] for index in named if index in fixed])
    return words


def describe_fixed(names: Collection[str]) -> str:
    return f" Fixed, and so not drawn: {listing(names)}." if names else ""


def all_fixed(names: Collection[str]) -> BayesregError:
    return BayesregError(f"There is nothing to draw: a constant() prior fixes {listing(names)}. Choose other terms.")


def term_spreads(inference: Inference, terms: Terms) -> Iterator[tuple[list[str], Spread]]:
    """Names and spreads of the terms, which for draws may include R²."""
    names = [terms] if isinstance(terms, str) else terms
    if inference.r_squared is not None and isinstance(names, list | tuple) and R_SQUARED in names:
        if parameters := [name for name in names if name != R_SQUARED]:
            yield from term_spreads(inference, parameters)
        yield [R_SQUARED], inference.r_squared()
    else:
        indices = chosen_terms(inference.spec, names)
        yield [inference.spec.labels[index] for index in indices], inference.parameter_spread(indices)


def terms_of_each(inferences: Sequence[Inference], terms: Terms) -> list[Terms]:
    """Models under comparison may differ in their terms; a name need only belong to one of them."""
    if terms is None:
        return [None] * len(inferences)
    names = list(terms) if isinstance(terms, list | tuple) and terms else [str(terms)]
    for name in names:
        if not any(_has_term(inference, str(name)) for inference in inferences):
            inferences[0].spec.names.select(name)  # This refuses it, and suggests a name.
    return [[name for name in names if _has_term(inference, name)] for inference in inferences]


def _has_term(inference: Inference, name: str) -> bool:
    if name == R_SQUARED and inference.has_draws:
        return True
    return inference.spec.names.find(name) is not None or bool(inference.spec.names.find_term(name))
