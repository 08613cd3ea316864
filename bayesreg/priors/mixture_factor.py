"""A mixture as one factor of the prior: of one parameter's distributions, or of joint normals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from bayesreg.arguments import Array
from bayesreg.parts.transforms import Bounds
from bayesreg.priors.factors import IndependentFactor, JointNormalFactor, KernelForm, PriorFactor
from bayesreg.priors.marginal import Marginal


@dataclass(frozen=True, eq=False)
class MixtureFactor(PriorFactor):
    """Its ``components`` all have its places and the same bounds."""

    weights: Array
    components: Sequence[IndependentFactor] | Sequence[JointNormalFactor]

    @property
    def on_free_scale(self) -> bool:
        return self.components[0].on_free_scale

    @property
    def bounds(self) -> Bounds:
        return self.components[0].bounds

    def normalized_log_density(self, values: Array) -> Array:
        densities = np.stack([each.normalized_log_density(values) for each in self.components], axis=-1)
        return np.asarray(special.logsumexp(densities + np.log(self.weights), axis=-1))

    def log_density(self, values: Array) -> Array:
        log_jacobian = np.log(self.bounds.slope(values)).sum(axis=-1) if self.on_free_scale else 0.0
        return self.normalized_log_density(values) + log_jacobian

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        sources, drawn = rng.choice(len(self.weights), shape, p=self.weights), np.empty((*shape, len(self.places)))
        for number, component in enumerate(self.components):
            drawn[sources == number] = component.draw(rng, (int(np.sum(sources == number)),))
        return drawn

    def kernel_forms(self) -> list[KernelForm]:
        """One for each component, whose constant includes its weight."""
        forms = []
        for weight, component in zip(self.weights, self.components, strict=True):
            form, mass = component.kernel_form(), 1.0
            if isinstance(component, IndependentFactor):
                mass = component.marginals[0].mass
            assert form is not None
            forms.append(replace(form, log_constant=form.log_constant + math.log(weight / mass)))
        return forms

    def pymc(self, name: str, dims: str | None) -> Any:
        import pymc as pm

        first = self.components[0]
        if isinstance(first, JointNormalFactor):
            normals = [each.normal for each in self.components if isinstance(each, JointNormalFactor)]
            parts = [pm.MvNormal.dist(mu=each.mean, chol=each.root) for each in normals]
            return first.from_free_tensor(pm.Mixture(name, self.weights, parts, dims=dims))
        parts = [_in_pymc(each.marginals[0]) for each in self.components if isinstance(each, IndependentFactor)]
        ends = [end if math.isfinite(end) else None for end in first.marginals[0].bounds]
        transform = None if ends[0] is None else pm.distributions.transforms.Interval(*ends)
        return pm.Mixture(name, self.weights, parts, default_transform=transform)


def _in_pymc(marginal: Marginal) -> Any:
    import pymc as pm

    (kind, parameters), (lower, upper) = marginal.distribution.pymc(*marginal.distribution.arguments), marginal.bounds
    if kind == "Uniform":
        return pm.Uniform.dist(lower, upper)
    whole = getattr(pm, kind).dist(**parameters)
    return pm.Truncated.dist(whole, lower, upper if math.isfinite(upper) else None) if marginal.truncated else whole
