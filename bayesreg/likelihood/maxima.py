"""The highest maximum of one likelihood, climbing from starts that outliers cannot all mislead."""

import math
from dataclasses import replace

import numpy as np

from bayesreg.arguments import Array
from bayesreg.errors import FitError
from bayesreg.likelihood.free_scale import extras_to_free
from bayesreg.likelihood.newton import Likelihoods, Maxima, maximize, weighted_gram
from bayesreg.likelihood.resistant import resistant_fits, rests_on_few_rows
from bayesreg.likelihood.starts import FAR_APART


def _starts(problem: Likelihoods) -> Array:
    family, basis, y = problem.family, problem.basis, problem.y[0]
    response, counts = replace(problem.response, values=y), np.broadcast_to(problem.counts[0], len(y))
    linked = family.start_eta(response)
    weights = family.at(linked, family.neutral_parameters(), response).information()

    def least_squares(weights: Array) -> Array:
        gram = weighted_gram(basis, weights[None])[0]
        return np.linalg.lstsq(gram, (weights * (linked - problem.offset)) @ basis, rcond=None)[0]

    fits = [least_squares(weights)]
    if np.ndim(trust := family.start_trust(y)):
        trusting = least_squares(weights * trust)
        fits = [trusting, *fits] if np.abs(basis @ (trusting - fits[0])).max() > FAR_APART else [trusting]
    if family.several_peaks:
        root = np.broadcast_to(np.sqrt(response.weights), len(y))
        fits += list(resistant_fits(basis * root[:, None], (linked - problem.offset) * root))

    def with_extras(coefficients: Array) -> Array:
        extras = family.start_parameters(response, basis @ coefficients + problem.offset, counts)
        return np.append(coefficients, extras_to_free(family, np.maximum(extras, 1e-150)))

    return np.array([with_extras(coefficients) for coefficients in fits])


def best_maximum(problem: Likelihoods, tolerance: float = 1e-13) -> tuple[Maxima, float]:
    """The highest of the maxima reached from each start, and its log likelihood."""
    family, y = problem.family, problem.y[0]
    response = replace(problem.response, values=y)
    found = maximize(problem, _starts(problem), tolerance)
    heights = np.where(found.converged, problem.heights(found.points), -np.inf)
    # A scale that shrank to nothing found no maximum.
    if any(extra.in_outcome_units for extra in family.parameters[:1]):
        spread = family.default_spread(response, problem.offset) or 1.0
        smallest = math.log(1e-12 * spread * math.sqrt(np.mean(response.weights)))
        heights[found.points[:, problem.basis.shape[1]] < smallest] = -np.inf
    if family.resists_outliers:
        eta, free = problem.split(found.points)
        with np.errstate(all="ignore"):
            standardized = (y - eta) / problem.at(eta, free).spread()
        heights[[rests_on_few_rows(each, problem.basis.shape[1]) for each in standardized]] = -np.inf
    if not np.isfinite(heights).any():
        raise FitError(
            f"Maximum likelihood did not converge for the {family.name} family. The likelihood may have no "
            "maximum, as when the model can fit many rows exactly. Simplify the model, or use sample()."
        )
    best = slice(int(np.argmax(heights)), int(np.argmax(heights)) + 1)
    return Maxima(*(part[best] for part in vars(found).values())), float(heights.max())
