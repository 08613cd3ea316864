"""Maps between a parameter's own range and the whole real line, which is called the free scale.

Maximum likelihood, the sampler and joint priors all work on that scale. The kernel's driver has the only other copy.
"""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy import special

from bayesreg.arguments import Array

_LARGEST_LOG = 700.0  # Its exponential is still finite.
_SMALLEST_SHARE = 1e-16


class Transform(Protocol):
    """Acts on the last axis."""

    def to_free(self, values: Array) -> Array: ...

    def from_free(self, free: Array) -> Array: ...


@dataclass(frozen=True, eq=False)
class Bounds:
    """Each value by itself: unchanged if it is real, log(x - lower) above a floor, and a logit within an interval.

    ``lower`` and ``upper`` are numbers or arrays. Where they are equal the value is fixed, and its free value is 0.
    """

    lower: Any = -np.inf
    upper: Any = np.inf

    def _parts(self, values: Array) -> tuple[Array, Array, Array, Array]:
        """The floors and the widths, and which values have only a floor and which an interval."""
        zeros = np.zeros(values.shape[-1])
        lower, upper = self.lower + zeros, self.upper + zeros
        return lower, upper - lower, np.isfinite(lower) & np.isinf(upper), np.isfinite(upper)

    def to_free(self, values: Array) -> Array:
        lower, width, floored, between = self._parts(values)
        free = np.array(values, dtype=np.float64)
        with np.errstate(divide="ignore", invalid="ignore"):
            free[..., floored] = np.log(free[..., floored] - lower[floored])
            free[..., between] = special.logit((free[..., between] - lower[between]) / width[between])
        free[..., width == 0] = 0.0
        return free

    def from_free(self, free: Array) -> Array:
        lower, width, floored, between = self._parts(free)
        values = np.array(free, dtype=np.float64)
        values[..., floored] = lower[floored] + np.exp(np.minimum(free[..., floored], _LARGEST_LOG))
        values[..., between] = lower[between] + width[between] * special.expit(free[..., between])
        return values

    def slope(self, values: Array) -> Array:
        """d value / d free, at these values; taken as 1 where a value is fixed."""
        lower, width, floored, between = self._parts(values)
        between, slope = between & (width > 0), np.ones(values.shape)
        slope[..., floored] = values[..., floored] - lower[floored]
        above = values[..., between] - lower[between]
        slope[..., between] = above * (1 - above / width[between])
        return slope


REAL, POSITIVE, PROBABILITY = Bounds(), Bounds(0.0), Bounds(0.0, 1.0)


@dataclass(frozen=True)
class Ordered:
    """Rising values. Samplers hold the first and then the gaps between them, whose logs are their free values."""

    def sampled_bounds(self, count: int) -> Bounds:
        return Bounds(np.append(-np.inf, np.zeros(count - 1)), np.full(count, np.inf))

    def to_sampled(self, values: Array) -> Array:
        return np.diff(values, prepend=0.0)

    def from_sampled(self, sampled: Array) -> Array:
        return np.cumsum(sampled, axis=-1)

    def to_free(self, values: Array) -> Array:
        return self.sampled_bounds(values.shape[-1]).to_free(self.to_sampled(values))

    def from_free(self, free: Array) -> Array:
        return self.from_sampled(self.sampled_bounds(free.shape[-1]).from_free(free))


ORDERED = Ordered()


@dataclass(frozen=True)
class CorrelationMatrix:
    """The correlations among ``width`` effects, held as the entries below the diagonal, row by row.

    The partial correlations (of i and j, given all before j) vary freely in (-1, 1), and under LKJ each is a scaled
    beta, independent of the others (Lewandowski, Kurowicka and Joe, 2009). Samplers hold each as a share,
    (partial + 1) / 2, whose logit is its free value.
    """

    width: int

    @property
    def _below(self) -> tuple[Any, ...]:
        return (..., *np.tril_indices(self.width, -1))

    def share_shapes(self, eta: float) -> Array:
        """Under lkj(eta), each share is beta(b, b) with this b."""
        return eta + (self.width - 2 - np.tril_indices(self.width, -1)[1]) / 2

    def root_from_shares(self, shares: Array) -> Array:
        """The matrices' lower Cholesky factors; the last axis of ``shares`` becomes two."""
        partial = np.zeros((*shares.shape[:-1], self.width, self.width))
        partial[self._below] = 2 * shares - 1
        left = np.cumprod(np.sqrt(1 - partial**2), axis=-1)
        return (partial + np.eye(self.width)) * np.concatenate([np.ones_like(left[..., :1]), left[..., :-1]], axis=-1)

    def root(self, entries: Array) -> Array:
        """The same, from the correlations themselves."""
        lower = np.zeros((*entries.shape[:-1], self.width, self.width))
        lower[self._below] = entries
        # A correlation drawn within rounding of 1 must not make the matrix singular.
        return np.linalg.cholesky(lower + lower.mT + (1 + 1e-12) * np.eye(self.width))

    def from_sampled(self, shares: Array) -> Array:
        root = self.root_from_shares(shares)
        return (root @ root.mT)[self._below]

    def to_sampled(self, entries: Array) -> Array:
        """A partial correlation is an entry of the root, over the length of its row from there on."""
        root = self.root(entries)
        remaining = np.sqrt(np.cumsum(root[..., ::-1] ** 2, axis=-1)[..., ::-1])
        return np.clip((1 + root[self._below] / remaining[self._below]) / 2, _SMALLEST_SHARE, 1 - _SMALLEST_SHARE)

    def to_free(self, values: Array) -> Array:
        return PROBABILITY.to_free(self.to_sampled(values))

    def from_free(self, free: Array) -> Array:
        return self.from_sampled(PROBABILITY.from_free(free))
