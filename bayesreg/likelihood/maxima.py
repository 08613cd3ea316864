"""The highest maximum of one likelihood, climbing from starts that outliers cannot all mislead."""

import math

import numpy as np

from bayesreg.arguments import Array
from bayesreg.errors import FitError
from bayesreg.likelihood.free_scale import extras_to_free
from bayesreg.likelihood.newton import Likelihoods, Maxima, maximize, weighted_gram
from bayesreg.likelihood.resistant import resistant_fits, rests_on_few_rows

FAR_APART = 3.0  # Two starts whose linear predictors differ by less in every row lead to one peak.


def _starts(problem: Likelihoods) -> Array:
    family, basis, y = problem.family, problem.basis, problem.y[0]
    size, counts = np.broadcast_to(problem.size, len(y)), np.broadcast_to(problem.counts[0], len(y))
    response = family.start_eta(y, size)
    weights = family.information(response, family.neutral_extras(), size)

    def least_squares(weights: Array) -> Array:
        gram = weighted_gram(basis, weights[None])[0]
        return np.linalg.lstsq(gram, (weights * (response - problem.offset)) @ basis, rcond=None)[0]

    fits = [least_squares(weights)]
    if np.ndim(trust := family.start_trust(y)):
        trusting = least_squares(weights * trust)
        fits = [trusting, *fits] if np.abs(basis @ (trusting - fits[0])).max() > FAR_APART else [trusting]
    if family.several_peaks:
        root = np.sqrt(size)
        fits += list(resistant_fits(basis * root[:, None], (response - problem.offset) * root))

    def with_extras(coefficients: Array) -> Array:
        extras = family.start_extras(y, basis @ coefficients + problem.offset, size, counts)
        return np.append(coefficients, extras_to_free(family, np.maximum(extras, 1e-150)))

    return np.array([with_extras(coefficients) for coefficients in fits])


def best_maximum(problem: Likelihoods, tolerance: float = 1e-13) -> tuple[Maxima, float]:
    """The highest of the maxima reached from each start, and its log likelihood."""
    family, y = problem.family, problem.y[0]
    size = np.broadcast_to(problem.size, len(y))
    found = maximize(problem, _starts(problem), tolerance)
    heights = np.where(found.converged, problem.heights(found.points), -np.inf)
    # A scale that shrank to nothing found no maximum.
    if any(extra.in_outcome_units for extra in family.extras[:1]):
        spread = family.default_spread(y, problem.offset, size) or 1.0
        smallest = math.log(1e-12 * spread * math.sqrt(size.mean()))
        heights[found.points[:, problem.basis.shape[1]] < smallest] = -np.inf
    if family.resists_outliers:
        eta, free = problem.split(found.points)
        with np.errstate(all="ignore"):
            standardized = (y - eta) / family.spread(eta, problem.extras(free), size)
        heights[[rests_on_few_rows(each, problem.basis.shape[1]) for each in standardized]] = -np.inf
    if not np.isfinite(heights).any():
        raise FitError(
            f"Maximum likelihood did not converge for the {family.name} family. The likelihood may have no "
            "maximum, as when the model can fit many rows exactly. Simplify the model, or use sample()."
        )
    best = slice(int(np.argmax(heights)), int(np.argmax(heights)) + 1)
    return Maxima(*(part[best] for part in vars(found).values())), float(heights.max())
