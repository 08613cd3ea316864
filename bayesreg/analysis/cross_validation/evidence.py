"""A fit's evidence, by bridge sampling between its posterior and a likeness whose integral is 1.

Two fits' evidences give their ratio however far apart the posteriors lie. The likeness is a product: a normal in
the free values of the variances and of the other parameters that are not solved for; a ``ConditionalNormal`` in the
effects of each other predictor; and one in the mean's effects and coefficients. Half of each chain shapes it, and the
other half is bridged to it: using the same draws for both would bias the answer.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesreg.analysis.cross_validation.bridge import UNKNOWN, bridge
from bayesreg.analysis.cross_validation.conditional_normal import (
    ConditionalNormal,
    free_parameters,
    is_affordable,
    solved_coefficients,
)
from bayesreg.analysis.cross_validation.draws import Estimate, Fit
from bayesreg.arguments import Array, Indices
from bayesreg.design.factorization import upper_triangle
from bayesreg.priors.factors import CorrelationFactor
from bayesreg.spec import Spec

BRIDGE_DRAWS = 1000


def log_evidence(fit: Fit, log_likelihood: Callable[[Array], Array], rng: np.random.Generator) -> Estimate:
    """Up to a constant that depends only on the priors and the model's shape. ``log_likelihood`` takes draws."""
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

    def log_ratio(centered: Array, scores: Array, log_conditionals: list[Array]) -> Array:
        values = priors.reported(centered)
        joint = log_likelihood(values) + _log_free_prior(spec, centered) + _log_effects_prior(spec, values)
        likeness = np.sum(log_conditionals, axis=0) - np.sum(scores**2, axis=1) / 2 - np.linalg.slogdet(root)[1]
        return np.asarray(joint - likeness)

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


def _log_effects_prior(spec: Spec, values: Array) -> Array:
    total = np.zeros(len(values))
    for group in spec.groups:
        root = group.covariance_root(values)
        standard = group.of(values) @ np.linalg.inv(root).mT
        total -= np.sum(standard**2, axis=(1, 2)) / 2 + len(group.term.levels) * np.linalg.slogdet(root)[1]
    return total


def _from_free(spec: Spec, places: Indices, free: Array) -> Array:
    """All values, from the free ones at ``places``. Fixed ones take their constants, and the rest wait at zero."""
    centered, count = np.zeros((len(free), spec.blocks.size)), len(spec.parameters)
    centered[:, places] = free
    centered[:, :count] = spec.priors.bounds.from_free(centered[:, :count])
    spec.blocks.from_sampled_in_place(centered)
    return centered


def _log_free_prior(spec: Spec, centered: Array) -> Array:
    """The prior density of the free values, up to a constant."""
    parameters, total = spec.blocks.to_sampled(centered[:, : len(spec.parameters)]), np.zeros(len(centered))
    for factor in spec.priors.factors:
        values = parameters[:, factor.places]
        total += factor.log_density(values)
        if not factor.on_free_scale:
            total += np.log(factor.bounds.slope(values)).sum(axis=1)
        if isinstance(factor, CorrelationFactor):
            # Its density is of the correlations. Uniform ones are lkj(1), so the shares' density under that is the
            # Jacobian.
            total += np.log(values * (1 - values)) @ (factor.matrix.share_shapes(1.0) - 1)
    return total
