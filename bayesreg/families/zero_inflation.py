"""Extra zeros, mixed into any family of counts."""

from typing import Any

import numpy as np

from bayesreg.arguments import Array
from bayesreg.families.base import Extra, Extras, Family
from bayesreg.families.links import NUMERIC, Math

ZERO_PROB = Extra(
    "zero_prob", lambda *_: "beta(1, 1)", upper=1.0, edge=(1e-7, 1.0), at_edge="the counts have no extra zeros"
)


_SURELY_EXTRA = 300.0  # Past this linear predictor a zero can only be an extra one, and its mean would overflow.


class ZeroInflation(Family):
    """Comes before a count family among the bases; ``zero_prob`` is the last extra."""

    exponential = False
    mean_uses_extras = True

    def start_extras(self, y: Array, eta: Array, size: Array, counts: Array) -> list[float]:
        zeros = float(np.average(y == 0, weights=counts))
        others = super().start_extras(y, eta, size, np.where(y > 0, counts, 1e-3 * counts))
        return [*others, min(max(zeros / 2, 0.01), 0.9)]

    def start_trust(self, y: Array) -> Array | float:
        """A zero may be an extra one, and far out among the predictors it would then flatten the first fit."""
        return np.where(y > 0, 1.0, 1e-12)

    def mean(self, eta: Array, extras: Extras) -> Array:
        return (1 - extras[-1]) * self.link.inverse(eta)

    def information(self, eta: Array, extras: Extras, size: Any) -> Array:
        return (1 - extras[-1]) * self.link.slope(eta) ** 2 / np.maximum(super().variance(eta, extras, size), 1e-300)

    def variance(self, eta: Array, extras: Extras, size: Any) -> Array:
        return (1 - extras[-1]) * (super().variance(eta, extras, size) + extras[-1] * self.link.inverse(eta) ** 2)

    def log_density(self, y: Any, eta: Any, extras: Extras, size: Any, m: Math = NUMERIC) -> Any:
        log_zero = m.log(extras[-1])
        eta = m.where((y <= 0) & (eta > _SURELY_EXTRA), _SURELY_EXTRA, eta)
        counted = m.log1p(-extras[-1]) + super().log_density(y, eta, extras, size, m)
        return m.where(y > 0, counted, log_zero + m.softplus(counted - log_zero))

    def cdf(self, y: Array, eta: Array, extras: Extras, size: Any) -> Array:
        return extras[-1] * (y >= 0) + (1 - extras[-1]) * super().cdf(y, eta, extras, size)

    def simulate(self, rng: np.random.Generator, eta: Array, extras: Extras, size: Any) -> Array:
        counts = super().simulate(rng, eta, extras, size)
        return np.where(rng.random(eta.shape) >= extras[-1], counts, 0.0)
