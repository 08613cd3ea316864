"""A fit's evidence, by bridge sampling between its posterior and a likeness whose integral is 1.

Two fits' evidences give their ratio however far apart the posteriors lie. The likeness is normal in the variances and
other bounded parameters, on an unbounded scale, and given those it is ``ConditionalNormal`` in the rest. Half of each
chain shapes it, and the other half is bridged to it: using the same draws for both would bias the answer.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesreg.analysis.cross_validation.bridge import UNKNOWN, bridge
from bayesreg.analysis.cross_validation.conditional_normal import ConditionalNormal, is_affordable, solved_coefficients
from bayesreg.analysis.cross_validation.draws import Estimate, Fit
from bayesreg.arguments import Array
from bayesreg.design.factorization import upper_triangle
from bayesreg.parts.transforms import Bounds
from bayesreg.spec import Spec

BRIDGE_DRAWS = 1000


def log_evidence(fit: Fit, log_likelihood: Callable[[Array], Array], rng: np.random.Generator) -> Estimate:
    """Up to a constant that depends only on the priors and the model's shape. ``log_likelihood`` takes draws."""
    spec = fit.sample.spec
    if not is_affordable(spec):
        return UNKNOWN
    numbers = np.arange(len(fit.sample)).reshape(fit.chain_count, -1)
    half = numbers.shape[1] // 2
    shaping = replace(fit.sample, values=fit.sample.values[numbers[:, :half].ravel()])
    bridged = numbers[:, half :: max(1, half * fit.chain_count // BRIDGE_DRAWS)]

    scale = _UnboundedScale(spec)
    free = scale.to_free(spec.priors.centered(shaping.values))
    center = free.mean(axis=0)
    root = upper_triangle(free - center) / np.sqrt(len(free))

    def log_ratio(own: Array, scores: Array, log_conditional: Array) -> Array:
        values = spec.priors.reported(own)
        joint = log_likelihood(values) + spec.priors.log_density(values) + _log_effects_prior(spec, values)
        likeness = log_conditional - np.sum(scores**2, axis=1) / 2 - np.linalg.slogdet(root)[1]
        return joint + scale.from_free(center + scores @ root)[1] - likeness

    try:
        with np.errstate(all="ignore"):
            conditional = ConditionalNormal(shaping.thinned(BRIDGE_DRAWS))
            own = spec.priors.centered(fit.sample.values[bridged.ravel()])
            scores = np.linalg.solve(root.T, (scale.to_free(own) - center).T).T
            at_posterior = log_ratio(own, scores, conditional.log_density(own))
            scores = rng.standard_normal((BRIDGE_DRAWS, len(center)))
            own = scale.from_free(center + scores @ root)[0]
            at_likeness = log_ratio(own, scores, conditional.draw_into(own, rng))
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


class _UnboundedScale:
    """The parameters that are not solved for, as logs and logits; correlations by their partial correlations."""

    def __init__(self, spec: Spec) -> None:
        self.spec, bounds = spec, spec.priors.bounds
        self.places = np.setdiff1d(np.arange(len(spec.parameters)), solved_coefficients(spec))
        self.bounds = Bounds(bounds.lower[self.places], bounds.upper[self.places])

    def to_free(self, centered: Array) -> Array:
        parameters = self.spec.blocks.with_shares(centered[:, : len(self.spec.parameters)])
        return self.bounds.to_free(parameters[:, self.places])

    def from_free(self, free: Array) -> tuple[Array, Array]:
        """All values, with those solved for left at zero; and the log Jacobian, up to a constant."""
        centered = np.zeros((len(free), self.spec.blocks.size))
        centered[:, self.places] = self.bounds.from_free(free)
        log_jacobian = np.log(self.bounds.slope(centered[:, self.places])).sum(axis=1)
        for group in self.spec.groups:
            shares = centered[:, group.correlations]
            # Uniform correlations are lkj(1), so the shares' density under that is the Jacobian.
            log_jacobian += np.log(shares * (1 - shares)) @ (group.correlation_matrix.share_shapes(1.0) - 1)
        self.spec.blocks.replace_shares(centered)
        return centered, log_jacobian
