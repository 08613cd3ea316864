"""Scales that stretch a range over the whole line, so that a symmetric interval on them stays inside the range."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesreg.arguments import Array

_TINY = 1e-300


@dataclass(frozen=True)
class Line:
    """log(value - low) - log(high - value), less the term of an end that is infinite; with both, the value itself.

    Each end is a column with an entry for each row, and so is what the methods take and give.
    """

    low: Array
    high: Array

    def _by_ends(self, both: Array, only_low: Array, only_high: Array, neither: Array | float) -> Array:
        has_low, has_high = np.isfinite(self.low), np.isfinite(self.high)
        return np.where(has_low, np.where(has_high, both, only_low), np.where(has_high, only_high, neither))

    def _room(self, values: Array) -> tuple[Array, Array]:
        return np.maximum(values - self.low, _TINY), np.maximum(self.high - values, _TINY)

    def forward(self, values: Array) -> Array:
        with np.errstate(invalid="ignore"):
            below, above = np.log(self._room(values))
            return self._by_ends(below - above, below, -above, values)

    def slope(self, values: Array) -> Array:
        """Of ``forward``."""
        with np.errstate(invalid="ignore"):
            below, above = np.reciprocal(self._room(values))
        return self._by_ends(below + above, below, above, 1.0)

    def inverse(self, x: Array) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            between = self.low * special.expit(-x) + self.high * special.expit(x)
            return self._by_ends(between, self.low + np.exp(x), self.high - np.exp(-x), x)
