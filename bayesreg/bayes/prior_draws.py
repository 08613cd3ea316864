"""Exact, independent draws from the priors."""

import numpy as np

from bayesreg.arguments import Array
from bayesreg.bayes.problem import sampling_marginals, with_prior_effects
from bayesreg.spec import Spec


def draw_from_priors(spec: Spec, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Reported parameter values, of shape ``(*shape, values)``."""
    priors = spec.priors
    values = np.empty((*shape, len(spec.parameters)))
    for index, marginal in sorted(sampling_marginals(spec).items()):
        if marginal.distribution.kind == "normal" and not marginal.truncated:
            values[..., index] = rng.normal(*marginal.location_and_scale, shape)
        else:
            values[..., index] = marginal.quantile(rng.uniform(2.0**-53, 1, shape))
    if (joint := priors.joint) is not None:
        values[..., priors.joint_indices] = joint.mean + rng.standard_normal((*shape, len(joint.mean))) @ joint.root.T
    return priors.reported(with_prior_effects(spec, values, rng))
