"""A fit's evidence without the kernel, by bridge sampling between its posterior and a likeness whose integral is 1.

Two fits' evidences give their ratio however far apart the posteriors lie. The likeness is a product: a normal in
the free values of the variances and of the other parameters that are not solved for; a ``ConditionalNormal`` in the
effects of each other predictor; and one in the mean's effects and coefficients. Half of each chain shapes it, and the
other half is bridged to it: using the same draws for both would bias the answer.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesreg.analysis.bridging.bridge import UNKNOWN, bridge
from bayesreg.analysis.bridging.conditional_normal import (
    ConditionalNormal,
    free_parameters,
    is_affordable,
    solved_coefficients,
)
from bayesreg.analysis.bridging.draws import Estimate, Fit
from bayesreg.analysis.joint_density import LOG_ROOT_TWO_PI, log_prior
from bayesreg.arguments import Array, Indices
from bayesreg.design.factorization import upper_triangle
from bayesreg.spec import Spec

BRIDGE_DRAWS = 1000


def log_evidence(fit: Fit, log_likelihood: Callable[[Array], Array], rng: np.random.Generator) -> Estimate:
    """``log_likelihood`` takes draws; any constant that it leaves out, the evidence does too."""
    spec, priors = fit.sample.spec, fit.sample.spec.priors
    # Each is conditional on those before it.
    predictors = [*(predictor for predictor in spec.predictors[1:] if predictor.groups), spec.mean]
    if not all(map(is_affordable, predictors)):
        return UNKNOWN
    numbers = np.arange(len(fit.sample)).reshape(fit.chain_count, -1)
    half = numbers.shape[1] // 2
    shaping = replace(fit.sample, values=fit.sample.values[numbers[:, :half].ravel()])
    bridged = numbers[:, half :: max(1, half * fit.chain_count // BRIDGE_DRAWS)]

    places = np.setdiff1d(np.flatnonzero(priors.bounds.lower < priors.bounds.upper), solved_coefficients(spec))
    free = free_parameters(spec, priors.centered(shaping.values))[:, places]
    center = free.mean(axis=0)
    root = upper_triangle(free - center) / np.sqrt(len(free))
    dimension = spec.blocks.size - np.count_nonzero(priors.bounds.lower == priors.bounds.upper)

    def log_ratio(centered: Array, scores: Array, log_conditionals: list[Array]) -> Array:
        slopes = priors.bounds.slope(spec.blocks.to_sampled(centered[:, : len(spec.parameters)]))
        joint = log_likelihood(priors.reported(centered)) + log_prior(spec, centered) + np.log(slopes).sum(axis=1)
        likeness = np.sum(log_conditionals, axis=0) - np.sum(scores**2, axis=1) / 2 - np.linalg.slogdet(root)[1]
        return np.asarray(joint - likeness + dimension * LOG_ROOT_TWO_PI)

    try:
        with np.errstate(all="ignore"):
            conditionals = [ConditionalNormal(shaping.thinned(BRIDGE_DRAWS), predictor) for predictor in predictors]
            centered = priors.centered(fit.sample.values[bridged.ravel()])
            scores = np.linalg.solve(root.T, (free_parameters(spec, centered)[:, places] - center).T).T
            at_posterior = log_ratio(centered, scores, [each.log_density(centered) for each in conditionals])
            scores = rng.standard_normal((BRIDGE_DRAWS, len(center)))
            centered = _from_free(spec, places, center + scores @ root)
            at_likeness = log_ratio(centered, scores, [each.draw_into(centered, rng) for each in conditionals])
    except np.linalg.LinAlgError:  # The draws are too degenerate to have a likeness.
        return UNKNOWN
    return bridge(at_likeness[None], at_posterior.reshape(bridged.shape))


def _from_free(spec: Spec, places: Indices, free: Array) -> Array:
    """All values, from the free ones at ``places``. Fixed ones take their constants, and the rest wait at zero."""
    centered, count = np.zeros((len(free), spec.blocks.size)), len(spec.parameters)
    centered[:, places] = free
    centered[:, :count] = spec.priors.bounds.from_free(centered[:, :count])
    spec.blocks.from_sampled_in_place(centered)
    return centered
