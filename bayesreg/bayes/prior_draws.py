"""Exact, independent draws from the priors."""

import numpy as np

from bayesreg.arguments import Array
from bayesreg.spec import Spec


def draw_from_priors(spec: Spec, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Reported values, of shape ``(*shape, values)``."""
    return spec.priors.reported(with_prior_effects(spec, spec.priors.draw(rng, shape), rng))


def with_prior_effects(spec: Spec, parameters: Array, rng: np.random.Generator) -> Array:
    """Parameters that hold shares, completed to all values with effects drawn from their priors."""
    parameters = parameters.copy()
    spec.blocks.from_sampled_in_place(parameters)
    return with_effects(spec, parameters, rng)


def with_effects(spec: Spec, parameters: Array, rng: np.random.Generator) -> Array:
    """The same for parameters that hold correlations and thresholds themselves."""
    values = np.empty((*parameters.shape[:-1], spec.blocks.size))
    values[..., : len(spec.parameters)] = parameters
    for group in spec.groups:
        effects = rng.standard_normal(group.of(values).shape) @ group.covariance_root(values).mT
        values[..., group.effects] = effects.reshape(*values.shape[:-1], -1)
    return values
