"""Outcomes that could only have entered the data within some bounds, which are included."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import special

from bayesreg.arguments import Array, Mask
from bayesreg.families.base import Family
from bayesreg.families.bounded_moments import Moments, Within, bounded_moments
from bayesreg.families.tails import NEVER, Tails, log_between
from bayesreg.families.wrapper import WrappedFamily, WrappedOutcome

_LEAST_INFORMATION = 1e-6  # Beside that of a row with no bounds.
_STEP = 1e-4
_MOST_TRIES, _WORTH_TRYING = 200, 0.005  # Drawing again stops at so many rounds, or when fewer than this share land.
_OUT_OF_REACH = -1e8  # A log mass below this has lost its digits, and all of that mass is at the nearer bound.
_NODES = 48
_MAGNITUDE = np.int64(2**63 - 1)  # All the bits of a float but its sign.


def _in_order(bits: Array) -> Array:
    """Takes the bits of floats to integers that rise as the floats do, and back."""
    return np.where(bits < 0, bits ^ _MAGNITUDE, bits)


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
            log_mass = self.log_mass()
            inside = np.minimum(np.exp(self._log_between(self._floor, self.inner.log_tails(y)) - log_mass), 1.0)
            inside = self._unless_pinned(inside, log_mass, lambda point: y >= point)
        return np.where((y < lower) | (y < self.support[0]), 0.0, np.where(y >= upper, 1.0, inside))

    def rank_range(self, y: Array) -> tuple[Array, Array]:
        """The inner family may have an atom at zero."""
        before, reached = super().rank_range(y)
        return np.where(y > self.support[0], before, 0.0), reached

    @property
    def _ends(self) -> tuple[Any, Any]:
        """The least and the greatest that an outcome can be."""
        most = self.response.trials if self.family.takes_trials else self.support[1]
        return np.maximum(self.response.lower, self.support[0]), np.minimum(self.response.upper, most)

    def _unless_pinned(self, values: Array, log_mass: Array, at_point: Callable[[Array], Any]) -> Array:
        """Under a wild prior the outcome can be squeezed to a point. The ``values`` are then those ``at_point``."""
        pinned = np.isnan(values) | ~np.greater(log_mass, _OUT_OF_REACH)
        if not pinned.any():
            return values
        return np.where(pinned, at_point(np.clip(self.inner.expected(), *self._ends)), values)

    def _moments(self) -> Moments:
        lower, upper = self.response.lower, self.response.upper
        if np.isinf(lower).all() and np.isinf(upper).all():
            return Moments(np.zeros(()), self.inner.expected(), self.inner.variance)
        try:
            return bounded_moments(self.inner, Within(lower - 1.0 if self.discrete else lower, upper))
        except NotImplementedError:
            mean, variance = self._moments_of_quantiles()
            return Moments(self.log_mass(), mean, lambda: variance)

    def expected(self) -> Array:
        with np.errstate(all="ignore"):
            log_mass, mean, _ = self._moments()
            return self._unless_pinned(np.clip(mean, *self._ends), log_mass, lambda point: point)

    def mean(self) -> Array:
        return self.expected() / self.response.trials

    def expected_slope(self) -> Array:
        step = _STEP * self.eta_unit() if self.family.eta_has_own_unit else _STEP
        with np.errstate(invalid="ignore"):
            return (self.at(self.eta + step).expected() - self.at(self.eta - step).expected()) / (2 * step)

    def variance(self) -> Array:
        least, most = self._ends
        with np.errstate(all="ignore"):
            log_mass, mean, variance = self._moments()
            # Rounding could take it out of its range, where the bounds are close or far out in a tail.
            clipped = np.clip(variance(), 0.0, (most - least) ** 2 / 4)
            clipped = np.where(np.isnan(clipped) & np.isinf(mean**2), np.inf, clipped)
            return self._unless_pinned(clipped, log_mass, lambda point: np.where(np.isfinite(point), 0.0, np.inf))

    def spread(self) -> Array:
        deviation = super().spread()
        return np.where(np.isfinite(deviation) & (deviation > 0), deviation, self.inner.spread())

    def link_variance(self, between: Array) -> Array:
        """Groups differ in the linear predictor, which is that of the outcome before it is cut off."""
        return self.inner.link_variance(between)

    def exponential_moment(self, rate: float) -> Array:
        """Only normal errors have one. Weighted by the exponential they are normal again, about a higher mean."""
        unbounded, tilted = self.inner.exponential_moment(rate), self.at(self.eta + rate * self.inner.variance())
        return unbounded * np.exp(tilted.log_mass() - self.log_mass())

    def _moments_of_quantiles(self) -> tuple[Array, Array]:
        """The mean and variance for a family with no closed form, by quadrature over the normal scores of ranks."""
        scores = np.linspace(-7, 7, _NODES)
        weights = np.exp(-(scores**2) / 2)
        outcomes = np.array([self.quantile(rank) for rank in special.ndtr(scores)])
        mean = np.average(outcomes, 0, weights)
        return mean, np.average((outcomes - mean) ** 2, 0, weights)

    def quantile(self, ranks: Array | float) -> Array:
        """By bisection over the floats themselves, which takes 64 steps at most wherever the bounds lie."""
        with np.errstate(all="ignore"):
            floor, log_mass = self._floor, self.log_mass()
        shape, goal = np.shape(log_mass + self.eta), np.log(ranks) + log_mass
        ends = (np.broadcast_to(np.clip(end, -1e300, 1e300), shape).astype(np.float64) for end in self._ends)
        low, high = (_in_order(end.view(np.int64)) for end in ends)

        def outcome(place: Array) -> Array:
            values = _in_order(place).view(np.float64)
            return np.floor(values) if self.discrete else values

        with np.errstate(all="ignore"):
            while np.any(outcome(low) < outcome(high)):
                middle = (low >> 1) + (high >> 1) + (low & high & 1)
                short = ~(self._log_between(floor, self.inner.log_tails(outcome(middle))) >= goal)
                low, high = np.where(short, np.minimum(middle + 1, high), low), np.where(short, high, middle)
            return self._unless_pinned(outcome(high), log_mass, lambda point: point)

    def _cells(self, chosen: Mask) -> Self:
        """Some elements of ``eta``, as rows of their own."""

        def pick(values: Any) -> Array:
            return np.broadcast_to(values, chosen.shape)[chosen]

        response = replace(self.response, values=None).mapped(pick)
        return replace(self, eta=pick(self.eta), parameters=list(map(pick, self.parameters)), response=response)

    def _is_cut_off(self, outcomes: Array) -> Mask:
        return np.asarray((outcomes < self.response.lower) | (outcomes > self.response.upper))

    def simulate(self, rng: np.random.Generator) -> Array:
        """Outcomes beyond the bounds are drawn again. Those that keep missing come from their quantiles."""
        outcomes = np.array(self.inner.simulate(rng), order="C")
        missed = self._is_cut_off(outcomes)
        places, left = np.flatnonzero(missed), self._cells(missed)
        for _ in range(_MOST_TRIES):
            if not len(places):
                return outcomes
            outcomes.flat[places] = drawn = left.inner.simulate(rng)
            missed = left._is_cut_off(drawn)
            places, left = places[missed], left._cells(missed)
            if missed.mean() > 1 - _WORTH_TRYING and len(missed) * _WORTH_TRYING > 1:
                break
        if len(places):
            outcomes.flat[places] = left.quantile(1 - rng.random(len(places)))
        return outcomes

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
