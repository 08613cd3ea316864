"""Outcomes that could only have entered the data within some bounds, which are included."""

import math
from typing import Any

import numpy as np

from bayesreg.arguments import Array
from bayesreg.families.base import Family
from bayesreg.families.tails import NEVER, Tails, log_between
from bayesreg.families.wrapper import WrappedFamily, WrappedOutcome

_LEAST_INFORMATION = 1e-6  # Beside that of a row with no bounds.


class TruncatedOutcome(WrappedOutcome):
    """f(y) / P(lower <= Y <= upper), where f is the inner family's density."""

    def _tails_at(self, bound: Any, if_absent: Tails) -> Tails:
        """An infinite bound is absent. A harmless outcome stands in for it, so that gradients stay finite."""
        if isinstance(bound, float) and math.isinf(bound):
            return if_absent
        m, present = self.math, abs(bound) < math.inf
        found = self.inner.log_tails(m.where(present, bound, 0.0 if self.discrete else 0.5))
        return Tails(m.where(present, found.below, if_absent.below), m.where(present, found.above, if_absent.above))

    @property
    def _floor(self) -> Tails:
        """Of the last outcome that is cut off below."""
        return self._tails_at(self.response.lower - 1.0 if self.discrete else self.response.lower, Tails(NEVER, 0.0))

    @property
    def _ceiling(self) -> Tails:
        return self._tails_at(self.response.upper, Tails(0.0, NEVER))

    def _log_between(self, low: Tails, high: Tails) -> Any:
        if low.below is NEVER:
            return high.below
        return low.above if high.above is NEVER else log_between(low, high, self.math)

    def log_mass(self) -> Any:
        """The log of the chance that an outcome is within the bounds."""
        return self._log_between(self._floor, self._ceiling)

    def log_density(self, y: Any) -> Any:
        return self.inner.log_density(y) - self.log_mass()

    def log_tails(self, y: Any) -> Tails:
        """For outcomes within the bounds."""
        here, log_mass = self.inner.log_tails(y), self.log_mass()
        return Tails(self._log_between(self._floor, here) - log_mass, self._log_between(here, self._ceiling) - log_mass)

    def cdf(self, y: Array) -> Array:
        lower, upper = self.response.lower, self.response.upper
        with np.errstate(all="ignore"):
            inside = np.minimum(np.exp(self.log_tails(y).below), 1.0)
        return np.where((y < lower) | (y < self.support[0]), 0.0, np.where(y >= upper, 1.0, inside))

    def information(self) -> Array:
        """That of the inner family, less the curvature of the mass within the bounds."""
        of_inner = self.inner.information()
        step = 1e-2 * self.eta_unit() if self.family.eta_has_own_unit else 1e-2
        with np.errstate(all="ignore"):
            behind, here, ahead = (self.at(self.eta + move).log_mass() for move in (-step, 0.0, step))
            found = of_inner + (behind - 2 * here + ahead) / step**2
        return np.fmax(found, _LEAST_INFORMATION * of_inner)


class TruncatedFamily(WrappedFamily):
    distribution = TruncatedOutcome

    def __init__(self, inner: Family) -> None:
        super().__init__(inner)
        self.parameters_in_mean = tuple(parameter.name for parameter in inner.parameters)
        self.mean_is_linked = False
