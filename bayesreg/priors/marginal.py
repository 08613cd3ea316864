"""A distribution cut to a parameter's range: the prior really in force on it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from bayesreg.arguments import Array
from bayesreg.priors.distributions import LKJ, SCORE_WEIGHTS, SCORES, Distribution, FisherZ, LogitNormal

TABLE_SCORES = np.linspace(-6, 6, 241)


@dataclass(frozen=True)
class Marginal:
    distribution: Distribution
    floor: float = -math.inf
    ceiling: float = math.inf
    width: int = 2  # Of the matrix, for a correlation.

    @property
    def bounds(self) -> tuple[float, float]:
        low, high = self.distribution.support
        return max(low, self.floor), min(high, self.ceiling)

    @property
    def truncated(self) -> bool:
        return self.bounds != self.distribution.support

    @property
    def moments(self) -> float:
        return math.inf if np.isfinite(self.bounds).all() else self.distribution.moments

    def _scipy(self, method: str, *values: Any) -> Any:
        from scipy import stats

        prior = self.distribution
        name, arguments = prior.scipy(self.width) if isinstance(prior, LKJ) else prior.scipy()
        with np.errstate(all="ignore"):
            return getattr(getattr(stats, name), method)(*values, *arguments)

    @cached_property
    def _ends(self) -> tuple[bool, float, float]:
        """Tail probabilities at the bounds, counted from the side that keeps their digits."""
        if not self.truncated:
            return False, 0.0, 1.0
        from_above = bool(self._scipy("cdf", self.bounds[0]) > 0.5)
        start, end = self._scipy("sf" if from_above else "cdf", self.bounds)
        return from_above, float(start), float(end)

    @property
    def mass(self) -> float:
        """How much of the uncut distribution lies within the range."""
        return abs(self._ends[2] - self._ends[1]) if self.bounds[0] < self.bounds[1] else 0.0

    def quantile(self, probability: Any) -> Array:
        from_above, start, end = self._ends
        values = self._scipy("isf" if from_above else "ppf", start + np.asarray(probability) * (end - start))
        return np.asarray(np.clip(values, *self.bounds))

    def cdf(self, value: Any) -> Array:
        from_above, start, end = self._ends
        return np.asarray(np.clip((self._scipy("sf" if from_above else "cdf", value) - start) / (end - start), 0, 1))

    def log_density(self, value: Array) -> Array:
        inside = (value >= self.bounds[0]) & (value <= self.bounds[1])
        height = self._scipy("logpdf", value) - math.log(self.mass) if self.distribution.proper else 0.0
        return np.where(inside, height, -np.inf)

    @cached_property
    def location_and_scale(self) -> tuple[float, float]:
        """The median, and half the central 68%: for a normal, its mean and standard deviation."""
        if self.distribution.kind == "normal" and not self.truncated:
            mean, sd = self.distribution.arguments
            return mean, sd
        return self._median_and_reach()

    def _median_and_reach(self) -> tuple[float, float]:
        low, median, high = self.quantile(special.ndtr([-1, 0, 1]))
        return float(median), max(float(high - low) / 2, 1e-150)

    @property
    def _has_moments_in_scipy(self) -> bool:
        return not self.truncated and not isinstance(self.distribution, LogitNormal | FisherZ)

    def mean_and_sd(self) -> tuple[float, float]:
        """The median stands in for a mean that does not exist, and infinity for such a standard deviation."""
        if not self._has_moments_in_scipy:
            values = self.quantile(special.ndtr(SCORES))
            weights = np.where(np.isfinite(values), SCORE_WEIGHTS, 0.0)
            values = np.nan_to_num(values, posinf=0, neginf=0)
            mean = np.average(values, weights=weights)
            sd = np.sqrt(np.average((values - mean) ** 2, weights=weights))
        else:
            mean, sd = self._scipy("mean"), self._scipy("std")
        return (
            float(mean if self.moments > 1 else self.quantile(0.5)),
            float(sd) if self.moments > 2 else math.inf,
        )

    def describe(self) -> str:
        low, high = self.bounds
        cut = "" if not self.truncated else f", above {low:g}" if high == math.inf else f", from {low:g} to {high:g}"
        return self.distribution.rounded() + cut


@dataclass(frozen=True)
class PartialMarginal(Marginal):
    """Of a correlation whose ``distribution`` is that of the partial correlation ``given`` some columns.

    Its numbers are those of the correlation itself, which ``whole`` approximates. They are for showing, not sampling.
    """

    whole: FisherZ = field(kw_only=True)
    given: tuple[str, ...] = field(kw_only=True)

    def _scipy(self, method: str, *values: Any) -> Any:
        return Marginal(self.whole)._scipy(method, *values)

    def describe(self) -> str:
        return f"{super().describe()}, given {', '.join(self.given)}"


@dataclass(frozen=True)
class TabulatedMarginal(Marginal):
    """Of a threshold. ``distribution`` only names it: its numbers come from its quantiles at the ``TABLE_SCORES``.

    ``table`` gives those when they are first needed. ``order`` is that from which its moments stop existing.
    """

    table: Callable[[], Array] = field(kw_only=True, compare=False)
    order: float = field(default=math.inf, kw_only=True)
    note: str = field(default="", kw_only=True)
    mean_and_sd_known: tuple[float, float] | None = field(default=None, kw_only=True)
    _has_moments_in_scipy = False

    @cached_property
    def _quantiles(self) -> Array:
        return self.table()

    @property
    def moments(self) -> float:
        return self.order

    def quantile(self, probability: Any) -> Array:
        return np.asarray(np.interp(special.ndtri(probability), TABLE_SCORES, self._quantiles))

    def _score(self, value: Any) -> Array:
        return np.asarray(np.interp(value, self._quantiles, TABLE_SCORES, left=-np.inf, right=np.inf))

    def cdf(self, value: Any) -> Array:
        return special.ndtr(self._score(value))

    def log_density(self, value: Array) -> Array:
        spacing = np.interp(value, self._quantiles, np.gradient(self._quantiles, TABLE_SCORES))
        return -(self._score(value) ** 2) / 2 - np.log(math.sqrt(2 * math.pi) * np.maximum(spacing, 1e-300))

    @cached_property
    def location_and_scale(self) -> tuple[float, float]:
        return self._median_and_reach()

    def mean_and_sd(self) -> tuple[float, float]:
        return self.mean_and_sd_known or super().mean_and_sd()

    def describe(self) -> str:
        return f"{super().describe()}, {self.note}" if self.note else super().describe()


@dataclass(frozen=True)
class FixedMarginal(Marginal):
    """Of ``constant()``, which SciPy has no form of."""

    @property
    def mass(self) -> float:
        return 1.0

    def quantile(self, probability: Any) -> Array:
        return np.full(np.shape(probability), self.bounds[0])

    def cdf(self, value: Any) -> Array:
        return np.asarray(np.greater_equal(value, self.bounds[0]), dtype=np.float64)

    def log_density(self, value: Array) -> Array:
        return np.zeros(np.shape(value))

    @cached_property
    def location_and_scale(self) -> tuple[float, float]:
        return self.bounds[0], 0.0

    def mean_and_sd(self) -> tuple[float, float]:
        return self.location_and_scale
