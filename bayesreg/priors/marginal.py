"""A distribution cut to a parameter's range: the prior really in force on it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from bayesreg.arguments import Array
from bayesreg.priors.distributions import LKJ, SCORE_WEIGHTS, SCORES, Constant, Distribution, FisherZ, LogitNormal
from bayesreg.priors.mixture import Mixture

TABLE_SCORES = np.linspace(-6, 6, 241)
_FINE_SCORES, _RAREST = np.linspace(-7, 7, 1401), 1e-15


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


@dataclass(frozen=True)
class MixtureMarginal(Marginal):
    """Of a ``Mixture``; or of a joint mixture, whose ``distribution`` only names it and whose members are ``exact``."""

    exact: tuple[tuple[float, Marginal], ...] = field(default=(), kw_only=True, compare=False)
    is_counted: bool = field(default=False, kw_only=True)  # Its parts are then too many, or too alike, to print.

    @cached_property
    def _parts(self) -> Sequence[tuple[float, Marginal]]:
        if self.exact:
            return self.exact
        assert isinstance(self.distribution, Mixture)
        return [(weight, Marginal(each, self.floor, self.ceiling)) for weight, each in self.distribution.parts]

    @property
    def weights(self) -> list[float]:
        return [weight for weight, _ in self._parts]

    @property
    def members(self) -> list[Marginal]:
        return [member for _, member in self._parts]

    @property
    def mass(self) -> float:
        return min(each.mass for each in self.members)

    def cdf(self, value: Any) -> Array:
        return np.asarray(np.tensordot(self.weights, [each.cdf(value) for each in self.members], 1))

    def quantile(self, probability: Any) -> Array:
        return mixture_quantiles(self.cdf, lambda ranks: [each.quantile(ranks) for each in self.members], probability)

    def log_density(self, value: Array) -> Array:
        return special.logsumexp([math.log(weight) + each.log_density(value) for weight, each in self._parts], axis=0)

    @cached_property
    def location_and_scale(self) -> tuple[float, float]:
        return self._median_and_reach()

    def mean_and_sd(self) -> tuple[float, float]:
        means, sds = np.transpose([each.mean_and_sd() for each in self.members])
        mean = float(self.weights @ means if self.moments > 1 else self.quantile(0.5))
        return mean, math.sqrt(self.weights @ (sds**2 + (means - mean) ** 2))

    def describe(self) -> str:
        if not self.exact:
            return super().describe()
        member, name = self.members[0], self.distribution.rounded()
        if self.is_counted:
            name = f"a mixture of {len(self.members)} {member.distribution.kind}s"
        return name + member.describe().removeprefix(member.distribution.rounded())


def mixture_quantiles(cdf: Callable[[Array], Array], of_members: Callable[[Array], Any], probability: Any) -> Array:
    """Invert a mixture's ``cdf`` between its members' own quantiles, which lie close wherever it has mass."""
    points = np.unique(of_members(special.ndtr(_FINE_SCORES)))
    points = points[np.isfinite(points)]
    scores = special.ndtri(np.clip(cdf(points), _RAREST, 1 - _RAREST))
    return np.asarray(np.interp(special.ndtri(probability), scores, points))


def marginal_of(prior: Distribution, floor: float = -math.inf, ceiling: float = math.inf, width: int = 2) -> Marginal:
    kind = FixedMarginal if isinstance(prior, Constant) else MixtureMarginal if isinstance(prior, Mixture) else Marginal
    return kind(prior, floor, ceiling, width)
