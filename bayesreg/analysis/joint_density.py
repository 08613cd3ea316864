"""The joint density of a model's values and its outcome, with every normalising constant, as the evidence needs it."""

import math

import numpy as np

from bayesreg.analysis.prior_analysis import total_log_likelihood
from bayesreg.arguments import Array
from bayesreg.spec import Spec

LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


def log_prior(spec: Spec, centered: Array) -> Array:
    """Of the parameters as samplers hold them, and of the effects. The draws are in the priors' coordinates."""
    total = spec.priors.normalized_log_density(centered)
    for group in spec.groups:
        root = group.covariance_root(centered)
        standard = group.of(centered) @ np.linalg.inv(root).mT
        total -= np.sum(standard**2, axis=(1, 2)) / 2 + len(group.term.levels) * np.linalg.slogdet(root)[1]
        total -= group.count * LOG_ROOT_TWO_PI
    return total


def full_log_likelihood(spec: Spec, values: Array) -> Array:
    """Rows that were rotated were first scaled by the roots of their weights, which has a Jacobian."""
    is_rotated = spec.least_squares and not spec.groups
    return total_log_likelihood(spec, values) + (spec.log_weights / 2 if is_rotated else 0.0)
