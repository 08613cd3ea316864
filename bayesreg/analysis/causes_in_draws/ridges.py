"""Find variables of which only a combination is known."""

import numpy as np

from bayesreg.analysis import arviz_stats
from bayesreg.analysis.causes import (
    NARROW_RIDGE,
    Cause,
)
from bayesreg.analysis.causes_in_draws.draws import ChainDraws
from bayesreg.arguments import Array, Indices
from bayesreg.errors import listing

RIDGE = "ridge"
_FEW = 2  # A longer vector may be of group effects.
_EXACT = 1e-9  # The share of its variance that is left in a variable which others determine.


def _not_determined(standard: Array) -> list[int]:
    """The columns that are no linear function of earlier ones, as a sum that was stored beside its parts would be."""
    remainder, kept = standard.T @ standard / len(standard), []
    for column in range(len(remainder)):
        if remainder[column, column] > _EXACT:
            kept.append(column)
            remainder = remainder - np.outer(remainder[:, column], remainder[column]) / remainder[column, column]
    return kept


def _narrow_directions(draws: ChainDraws, elements: Indices, values: Array) -> list[Indices]:
    """For each direction in which the draws hardly vary, the elements in it. ``values`` is chains by draws by those."""
    standard = (values - values.mean(axis=(0, 1))) / values.std(axis=(0, 1))
    kept = _not_determined(standard.reshape(-1, len(elements)))
    if len(kept) < 2:
        return []
    elements, standard = elements[kept], standard[:, :, kept]
    sizes, axes = np.linalg.eigh(np.corrcoef(standard.reshape(-1, len(kept)).T))
    ridges = []
    for axis in axes.T[sizes < NARROW_RIDGE]:
        involved = np.abs(axis) > 0.3 * np.abs(axis).max()
        variables = [draws.variable(element) for element in elements[involved]]
        # A smooth function of other variables also hugs a line, but only a ridge mixes faster across than along.
        across, along = (
            arviz_stats.mean_ess(standard @ axis[:, None])[0],
            arviz_stats.mean_ess(standard[:, :, involved]),
        )
        if involved.sum() > 1 and (all(each.sampled for each in variables) or across > 3 * np.median(along)):
            ridges.append(np.sort(elements[involved]))
    return ridges


def find_ridge(draws: ChainDraws) -> Cause | None:
    """Straight in the variables themselves, or in their normal scores, which straighten such as a * b."""
    elements = draws.suspects[: draws.diagnostics.draws // 10]
    elements = elements[np.argsort(-draws.diagnostics.badness[elements], kind="stable")]
    if len(elements) < 2:
        return None
    values = draws.values[:, :, elements]
    scores = np.stack([arviz_stats.rank_normalized(values[:, :, k])[0] for k in range(len(elements))], axis=2)
    # A rising or falling function of one variable has its scores, and is dropped with them.
    distinct = _not_determined(scores.reshape(-1, len(elements)))
    straight = _narrow_directions(draws, elements[distinct], values[:, :, distinct])
    if not (ridges := straight or _narrow_directions(draws, elements[distinct], scores[:, :, distinct])):
        return None
    names, variables = listing(map(draws.name, ridges[0])), [draws.variable(element) for element in ridges[0]]
    remedy = "centring a predictor that they share; or if the data see only their sum or product, dropping one of them"
    if (vector := max(variables, key=variables.count)).size > _FEW and variables.count(vector) > 1:
        remedy = (
            f"the centred form if {vector.name} is the standardised effects of groups with many rows; a sum-to-zero "
            "constraint on effects that trade off against an intercept; or centring predictors"
        )
    return Cause(
        RIDGE,
        f"A combination of {names} is known far better than any one of them, so they lie along a narrow ridge.",
        remedy,
    )
