"""The prior as a product of factors, each a density over some of the parameters.

A factor can be evaluated, drawn from, stated for the kernel and stated in PyMC. Every engine reads these, and nothing
else of the priors. They work in the priors' coordinates: an intercept may be centred, each correlation's place is
taken by its share, and each later threshold's by its gap (see ``CorrelationMatrix`` and ``Ordered``).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from bayesreg.arguments import Array
from bayesreg.parts.transforms import Bounds, CorrelationMatrix
from bayesreg.priors.distributions import Beta, Distribution, LogitNormal, Normal
from bayesreg.priors.joint import JointNormal
from bayesreg.priors.marginal import Marginal

_SMALLEST_UNIFORM = 2.0**-53  # A quantile at exactly 0 would be infinite.


@dataclass(frozen=True, eq=False)
class KernelForm:
    """Row i has the density ``kind(*arguments[:, i])`` at ``values[i]``, or at ``(matrix @ values + offset)[i]``."""

    kind: type[Distribution]
    arguments: Array
    matrix: Array | None = None
    offset: Array | float = 0.0
    log_constant: float = 0.0  # What the rows' densities lack to integrate to 1. Only a mixture minds.


@dataclass(frozen=True, eq=False)
class PriorFactor:
    """``places`` are those of its parameters. Its methods take and give their values alone, along the last axis."""

    places: tuple[int, ...]

    @property
    def on_free_scale(self) -> bool:
        """Then its density is of the free values, and takes no Jacobian."""
        return False

    @property
    def bounds(self) -> Bounds:
        raise NotImplementedError

    def log_density(self, values: Array) -> Array:
        """Up to a constant, on the scale on which the prior was stated."""
        raise NotImplementedError

    def normalized_log_density(self, values: Array) -> Array:
        """Of the values as they are given here, with every constant, so that it integrates to 1."""
        return self.log_density(values)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        raise NotImplementedError

    def kernel_form(self) -> KernelForm | None:
        """None if the bounds say it all."""
        raise NotImplementedError

    def to_variable(self, values: Array) -> Array:
        """As its variable in PyMC holds them."""
        return self.bounds.to_free(values) if self.on_free_scale else values

    def from_variable(self, draws: Array) -> Array:
        return self.bounds.from_free(draws) if self.on_free_scale else draws

    def pymc(self, name: str, dims: str | None) -> Any:
        """Add its variables to the current PyMC model, and return its values; without ``dims``, its one value."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class IndependentFactor(PriorFactor):
    """Priors of one kind and one range, each with its own arguments. Truncation only adds a constant."""

    marginals: Sequence[Marginal]

    @property
    def kind(self) -> type[Distribution]:
        return type(self.marginals[0].distribution)

    @property
    def arguments(self) -> Array:
        return np.transpose([marginal.distribution.arguments for marginal in self.marginals])

    @property
    def bounds(self) -> Bounds:
        return Bounds(*np.transpose([marginal.bounds for marginal in self.marginals]))

    def log_density(self, values: Array) -> Array:
        return np.sum([each.log_density(values[..., k]) for k, each in enumerate(self.marginals)], axis=0)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        def one(marginal: Marginal) -> Array:
            if self.kind is Normal and not marginal.truncated:
                return rng.normal(*marginal.location_and_scale, shape)
            return marginal.quantile(rng.uniform(_SMALLEST_UNIFORM, 1, shape))

        return np.stack([one(marginal) for marginal in self.marginals], axis=-1)

    def kernel_form(self) -> KernelForm | None:
        return KernelForm(self.kind, self.arguments) if self.kind.proper else None

    def pymc(self, name: str, dims: str | None) -> Any:
        import pymc as pm

        first = self.marginals[0]
        kind, parameters = self.kind.pymc(*(self.arguments if dims else self.arguments[:, 0]))
        lower, upper = first.bounds
        if self.kind is LogitNormal:  # PyMC gives it no transform, and would move it on the bounded scale.
            parameters["default_transform"] = pm.distributions.transforms.logodds
        if not first.truncated:
            return getattr(pm, kind)(name, **parameters, dims=dims)
        if math.isfinite(upper) and (kind == "Uniform" or not self.kind.proper):
            return pm.Uniform(name, lower, upper)
        if not self.kind.proper:
            return pm.HalfFlat(name)
        return pm.Truncated(name, getattr(pm, kind).dist(**parameters), lower, upper if math.isfinite(upper) else None)


@dataclass(frozen=True, eq=False)
class FixedFactor(PriorFactor):
    """``constant()``: all the mass at ``values``."""

    values: Array

    @property
    def bounds(self) -> Bounds:
        return Bounds(self.values, self.values)

    def log_density(self, values: Array) -> Array:
        return np.zeros(values.shape[:-1])

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return np.broadcast_to(self.values, (*shape, len(self.values)))

    def kernel_form(self) -> None:
        return None

    def pymc(self, name: str, dims: str | None) -> Any:
        import pymc as pm

        return pm.Data(name, self.values if dims else self.values[0], dims=dims)


@dataclass(frozen=True, eq=False)
class CorrelationFactor(PriorFactor):
    """lkj(eta), whose density is det(R)^(eta - 1), where det(R) is the product of 1 - partial^2."""

    eta: float
    matrix: CorrelationMatrix

    @property
    def shapes(self) -> Array:
        return self.matrix.share_shapes(self.eta)

    @property
    def bounds(self) -> Bounds:
        return Bounds(0.0, 1.0)

    def log_density(self, values: Array) -> Array:
        return (self.eta - 1) * np.log(4 * values * (1 - values)).sum(axis=-1)

    @property
    def _of_shares(self) -> IndependentFactor:
        return IndependentFactor(self.places, [Marginal(Beta(b, b)) for b in self.shapes])

    def normalized_log_density(self, values: Array) -> Array:
        return self._of_shares.log_density(values)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return self._of_shares.draw(rng, shape)

    def kernel_form(self) -> KernelForm:
        return KernelForm(Beta, np.array([self.shapes, self.shapes]))

    def pymc(self, name: str, dims: str | None) -> Any:
        import pymc as pm

        return pm.Beta(name, self.shapes, self.shapes, dims=dims)


@dataclass(frozen=True, eq=False)
class JointNormalFactor(PriorFactor):
    """The free values of parameters within ``ranges`` are jointly normal."""

    normal: JointNormal
    ranges: Bounds

    @property
    def on_free_scale(self) -> bool:
        return True

    @property
    def bounds(self) -> Bounds:
        return self.ranges

    @cached_property
    def whitener(self) -> Array:
        """The matrix that takes the free values' deviations to independent standard normals."""
        return np.asarray(solve_triangular(self.normal.root, np.eye(len(self.places)), lower=True))

    def log_density(self, values: Array) -> Array:
        return -np.sum(((self.ranges.to_free(values) - self.normal.mean) @ self.whitener.T) ** 2, axis=-1) / 2

    def normalized_log_density(self, values: Array) -> Array:
        log_volume = np.log(math.sqrt(2 * math.pi) * np.abs(self.normal.root.diagonal())).sum()
        return self.log_density(values) - log_volume - np.log(self.ranges.slope(values)).sum(axis=-1)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        scores = rng.standard_normal((*shape, len(self.places)))
        return self.ranges.from_free(self.normal.mean + scores @ self.normal.root.T)

    def kernel_form(self) -> KernelForm:
        standard = np.tile([[0.0], [1.0]], len(self.places))
        return KernelForm(Normal, standard, self.whitener, -self.whitener @ self.normal.mean, -self.normal.log_volume)

    def pymc(self, name: str, dims: str | None) -> Any:
        import pymc as pm

        return self.from_free_tensor(pm.MvNormal(name, mu=self.normal.mean, chol=self.normal.root, dims=dims))

    def from_free_tensor(self, free: Any) -> Any:
        import pytensor.tensor as pt

        values = free
        shares = np.isfinite(self.ranges.upper)
        for chosen, inverse in ((np.isfinite(self.ranges.lower) & ~shares, pt.exp), (shares, pt.sigmoid)):
            if chosen.any():
                values = pt.set_subtensor(values[np.flatnonzero(chosen)], inverse(free[np.flatnonzero(chosen)]))
        return values
