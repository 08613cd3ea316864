"""Prior distributions, as immutable values with Stan's names and argument order."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy import special

from bayesreg.arguments import check_level, check_number, tails
from bayesreg.errors import PriorError, suggestion

_LARGEST = 1e150  # Squares of these still fit in a float.
# Nodes and weights for a mean over the standard normal.
SCORES = np.linspace(-7.5, 7.5, 1501)
SCORE_WEIGHTS = special.softmax(-(SCORES**2) / 2)
_LOGIT_SDS = (1e-9, 50.0)  # The range in which one is sought. At its top, nearly all the mass is at 0 and 1.

# A normal much wider than these has nearly all its mass at the ends of the range, and is no longer a weak prior.
_WIDEST_LOG_SD = 2.0  # That of the defaults for theta, shape and phi.
_UNIFORM_LOGIT_SD = math.pi / math.sqrt(3)


@dataclass(frozen=True, repr=False)
class Distribution:
    """A prior for one parameter."""

    kind: ClassVar[str]
    positive: ClassVar[tuple[str, ...]] = ()
    proper: ClassVar[bool] = True

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            least = 1 / _LARGEST if field.name in self.positive else -_LARGEST
            if isinstance(value, bool) or not isinstance(value, Real) or not least <= value <= _LARGEST:  # type: ignore[operator]
                expected = "a positive" if field.name in self.positive else "a finite"
                raise PriorError(f"In {self.signature()}, {field.name} must be {expected} number; got {value!r}.")
            object.__setattr__(self, field.name, float(value))

    @classmethod
    def signature(cls) -> str:
        """How the distribution is written, with its arguments' names, such as ``normal(mu, sd)``."""
        return f"{cls.kind}({', '.join(field.name for field in fields(cls))})"

    @property
    def arguments(self) -> tuple[float, ...]:
        """The numbers, in the order of the signature."""
        return tuple(vars(self).values())

    def __repr__(self) -> str:
        """The exact text, which parses back to an equal distribution."""
        return f"{self.kind}({', '.join(repr(value).removesuffix('.0') for value in self.arguments)})"

    def rounded(self) -> str:
        """The text for reading: about three digits, and more where a location needs them."""
        smallest = min((abs(value) for value in self._resolution() if value), default=1.0)
        digits = [
            3 + max(0, math.floor(math.log10(abs(v) or 1)) - math.floor(math.log10(smallest))) for v in self.arguments
        ]
        shown = (float(f"{value:.{min(count, 15)}g}") for value, count in zip(self.arguments, digits, strict=True))
        return f"{self.kind}({', '.join(f'{value:.15g}' for value in shown)})"

    def _resolution(self) -> tuple[float, ...]:
        return self.arguments

    @property
    def support(self) -> tuple[float, float]:
        """The lowest and highest values that it allows."""
        return -math.inf, math.inf

    @property
    def moments(self) -> float:
        """The order from which moments stop existing."""
        return math.inf

    @property
    def order_at_zero(self) -> float:
        """k such that the density falls like x**k as x nears zero from above."""
        return 0.0 if self.support[0] <= 0 else math.inf

    def scipy(self) -> tuple[str, tuple[float, ...]]:
        """The name in ``scipy.stats``, and its arguments there."""
        raise NotImplementedError

    @staticmethod
    def pymc(*arguments: Any) -> tuple[str, dict[str, Any]]:
        """The name in PyMC, and its parameters there."""
        raise NotImplementedError

    def widen(self, factor: float) -> Self:
        """The same kind of prior with about ``factor`` times the standard deviation. The limit is a weak prior."""
        raise NotImplementedError


def _checked_interval(lower: float, upper: float, support: tuple[float, float] = (-math.inf, math.inf)) -> None:
    if not support[0] < check_number("lower", lower) < check_number("upper", upper) < support[1]:
        raise PriorError(f"The interval must rise and lie inside {support}; got {lower!r} to {upper!r}.")


@dataclass(frozen=True, repr=False)
class _Symmetric(Distribution):
    """A location and a scale, which come last among the arguments."""

    def _resolution(self) -> tuple[float, ...]:
        return self.arguments[-1:]

    def widen(self, factor: float) -> Self:
        """The same centre, with ``factor`` times the scale."""
        return replace(self, **{fields(self)[-1].name: self.arguments[-1] * factor})

    @classmethod
    def from_interval(cls, lower: float, upper: float, level: float = 0.95, **shape: float) -> Self:
        """The prior that puts probability ``level`` between ``lower`` and ``upper``, equally on each side."""
        from scipy import stats

        _checked_interval(lower, upper)
        if list(shape) != [field.name for field in fields(cls)][:-2]:
            raise PriorError(f"Give the arguments of {cls.signature()} that come before its location, and no others.")
        make: Callable[..., Self] = cls
        name, arguments = make(*shape.values(), 0, 1).scipy()
        reach = getattr(stats, name).ppf(tails(check_level(level))[1], *arguments)
        return make(*shape.values(), (lower + upper) / 2, (upper - lower) / 2 / reach)


@dataclass(frozen=True, repr=False)
class Normal(_Symmetric):
    """``normal(mu, sd)``, with that mean and standard deviation."""

    mu: float
    sd: float
    kind = "normal"
    positive = ("sd",)

    def scipy(self) -> tuple[str, tuple[float, ...]]:
        return "norm", self.arguments

    @staticmethod
    def pymc(*arguments: Any) -> tuple[str, dict[str, Any]]:
        return "Normal", dict(zip(("mu", "sigma"), arguments, strict=True))


@dataclass(frozen=True, repr=False)
class StudentT(_Symmetric):
    """``student_t(nu, mu, sd)``, where ``sd`` is the scale, as in Stan."""

    nu: float
    mu: float
    sd: float
    kind = "student_t"
    positive = ("nu", "sd")

    @property
    def moments(self) -> float:
        return self.nu

    def scipy(self) -> tuple[str, tuple[float, ...]]:
        return "t", self.arguments

    @staticmethod
    def pymc(*arguments: Any) -> tuple[str, dict[str, Any]]:
        return "StudentT", dict(zip(("nu", "mu", "sigma"), arguments, strict=True))


@dataclass(frozen=True, repr=False)
class Cauchy(_Symmetric):
    """``cauchy(mu, scale)``: half of it lies within ``scale`` of ``mu``, and it has no mean."""

    mu: float
    scale: float
    kind = "cauchy"
    positive = ("scale",)

    @property
    def moments(self) -> float:
        return 1.0

    def scipy(self) -> tuple[str, tuple[float, ...]]:
        return "cauchy", self.arguments

    @staticmethod
    def pymc(*arguments: Any) -> tuple[str, dict[str, Any]]:
        return "Cauchy", dict(zip(("alpha", "beta"), arguments, strict=True))


@dataclass(frozen=True, repr=False)
class Laplace(_Symmetric):
    """``laplace(mu, scale)``, the double exponential."""

    mu: float
    scale: float
    kind = "laplace"
    positive = ("scale",)

    def scipy(self) -> tuple[str, tuple[float, ...]]:
        return "laplace", self.arguments

    @staticmethod
    def pymc(*arguments: Any) -> tuple[str, dict[str, Any]]:
        return "Laplace", dict(zip(("mu", "b"), arguments, strict=True))


@dataclass(frozen=True, repr=False)
class Uniform(Distribution):
    """``uniform(lo, hi)``: level between those limits, and impossible beyond them."""

    lo: float
    hi: float
    kind = "uniform"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.lo >= self.hi:
            raise PriorError(f"In uniform(lo, hi), lo must be below hi; got {self!r}.")

    def _resolution(self) -> tuple[float, ...]:
        return (self.hi - self.lo,)

    @property
    def support(self) -> tuple[float, float]:
        return self.lo, self.hi

    def scipy(self) -> tuple[str, tuple[float, ...]]:
        return "uniform", (self.lo, self.hi - self.lo)

    @staticmethod
    def pymc(*arguments: Any) -> tuple[str, dict[str, Any]]:
        return "Uniform", dict(zip(("lower", "upper"), arguments, strict=True))

    def widen(self, factor: float) -> Self:
        """The same midpoint, with ``factor`` times the width."""
        margin = (self.hi - self.lo) * (factor - 1) / 2
        return type(self)(self.lo - margin, self.hi + margin)


@dataclass(frozen=True, repr=False)
class _Positive(Distribution):
    @property
    def support(self) -> tuple[float, float]:
        return 0.0, math.inf


@dataclass(frozen=True, repr=False)
class Exponential(_Positive):
    """``exponential(rate)``, whose mean is 1 / rate."""

    rate: float
    kind = "exponential"
    positive = ("rate",)

    def scipy(self) -> tuple[str, tuple[float, ...]]:
        return "expon", (0.0, 1 / self.rate)

    @staticmethod
    def pymc(*arguments: Any) -> tuple[str, dict[str, Any]]:
        return "Exponential", {"lam": arguments[0]}

    def widen(self, factor: float) -> Self:
        """``factor`` times the standard deviation, and so also the mean."""
        return replace(self, rate=self.rate / factor)


@dataclass(frozen=True, repr=False)
class Gamma(_Positive):
    """``gamma(shape, rate)``, whose mean is shape / rate."""

    shape: float
    rate: float
    kind = "gamma"
    positive = ("shape", "rate")

    @property
    def order_at_zero(self) -> float:
        return self.shape - 1

    def scipy(self) -> tuple[str, tuple[float, ...]]:
        return "gamma", (self.shape, 0.0, 1 / self.rate)

    @staticmethod
    def pymc(*arguments: Any) -> tuple[str, dict[str, Any]]:
        return "Gamma", dict(zip(("alpha", "beta"), arguments, strict=True))

    def widen(self, factor: float) -> Self:
        """``factor`` times the standard deviation. As in a power prior, the shape tends to the exponential's."""
        shape = 1 + (self.shape - 1) / factor / factor if self.shape > 1 or factor > 1 else self.shape
        return type(self)(shape, self.rate * math.sqrt(shape / self.shape) / factor)

    @classmethod
    def from_interval(cls, lower: float, upper: float, level: float = 0.95) -> Self:
        """The prior that puts probability ``level`` between ``lower`` and ``upper``, equally on each side."""
        _checked_interval(lower, upper, (0, math.inf))
        ends = tails(check_level(level))
        shape = _solve(lambda a: special.gammainc(a, special.gammaincinv(a, ends[1]) * lower / upper) - ends[0])
        return cls(shape, special.gammaincinv(shape, ends[1]) / upper)


@dataclass(frozen=True, repr=False)
class LogNormal(_Positive):
    """``lognormal(mu, sd)``: the logarithm is ``normal(mu, sd)``."""

    mu: float
    sd: float
    kind = "lognormal"
    positive = ("sd",)

    def _resolution(self) -> tuple[float, ...]:
        return (self.sd,)

    @property
    def order_at_zero(self) -> float:
        return math.inf

    def scipy(self) -> tuple[str, tuple[float, ...]]:
        return "lognorm", (self.sd, 0.0, math.exp(min(self.mu, 700)))

    @staticmethod
    def pymc(*arguments: Any) -> tuple[str, dict[str, Any]]:
        return "LogNormal", dict(zip(("mu", "sigma"), arguments, strict=True))

    def widen(self, factor: float) -> Self:
        """The same median, with ``factor`` times the logarithm's standard deviation, which stops at 2."""
        return replace(self, sd=min(self.sd * factor, max(self.sd, _WIDEST_LOG_SD)))

    @classmethod
    def from_moments(cls, mean: float, sd: float) -> Self:
        """The prior with this mean and standard deviation."""
        variance = math.log1p((check_number("sd", sd, positive=True) / check_number("mean", mean, positive=True)) ** 2)
        return cls(math.log(mean) - variance / 2, math.sqrt(variance))

    @classmethod
    def from_interval(cls, lower: float, upper: float, level: float = 0.95) -> Self:
        """The prior that puts probability ``level`` between ``lower`` and ``upper``, equally on each side."""
        _checked_interval(lower, upper, (0, math.inf))
        return cls(*Normal.from_interval(math.log(lower), math.log(upper), level).arguments)


@dataclass(frozen=True, repr=False)
class Beta(Distribution):
    """``beta(a, b)``, between 0 and 1, whose mean is a / (a + b)."""

    a: float
    b: float
    kind = "beta"
    positive = ("a", "b")

    @property
    def support(self) -> tuple[float, float]:
        return 0.0, 1.0

    @property
    def order_at_zero(self) -> float:
        return self.a - 1

    def scipy(self) -> tuple[str, tuple[float, ...]]:
        return "beta", self.arguments

    @staticmethod
    def pymc(*arguments: Any) -> tuple[str, dict[str, Any]]:
        return "Beta", dict(zip(("alpha", "beta"), arguments, strict=True))

    def widen(self, factor: float) -> Self:
        """The power of the density that has ``factor`` times the standard deviation. It stops at the uniform."""
        from scipy.optimize import brentq

        def shapes(power: float) -> tuple[float, float]:
            return 1 - power + power * self.a, 1 - power + power * self.b

        if factor <= 1:  # A shape below 1 has no higher powers, so narrowing keeps the mean instead.
            growth = ((self.a + self.b + 1) / factor / factor - 1) / (self.a + self.b)
            return type(self)(self.a * growth, self.b * growth)
        sd, uniform_sd = _beta_sd(self.a, self.b), _beta_sd(1, 1)
        if sd * factor >= uniform_sd:
            return self if sd >= uniform_sd else type(self)(1, 1)
        power = brentq(lambda power: _beta_sd(*shapes(power)) - sd * factor, 0, 1, xtol=1 / _LARGEST, maxiter=2000)
        return type(self)(*shapes(power))

    @classmethod
    def from_moments(cls, mean: float, sd: float) -> Self:
        """The prior with this mean and standard deviation."""
        total = check_number("mean", mean) * (1 - mean) / check_number("sd", sd, positive=True) ** 2 - 1
        return cls(mean * total, (1 - mean) * total)

    @classmethod
    def from_interval(cls, lower: float, upper: float, level: float = 0.95) -> Self:
        """The prior that puts probability ``level`` between ``lower`` and ``upper``, equally on each side."""
        _checked_interval(lower, upper, (0, 1))
        ends = tails(check_level(level))
        a = _solve(lambda a: special.betainc(a, special.btdtrib(a, ends[1], upper), lower) - ends[0])
        return cls(a, special.btdtrib(a, ends[1], upper))


def _beta_sd(a: float, b: float) -> float:
    return math.sqrt(a / (a + b) * b / (a + b) / (a + b + 1))


@dataclass(frozen=True, repr=False)
class _NormalInInterval(Distribution):
    """The value is a share of the way from ``floor`` to 1, and that share's logit is ``stretch`` times a normal."""

    mu: float
    sd: float
    positive = ("sd",)
    floor: ClassVar[float]
    stretch: ClassVar[float]

    def _resolution(self) -> tuple[float, ...]:
        return (self.sd,)

    @property
    def support(self) -> tuple[float, float]:
        return self.floor, 1.0

    def scipy(self) -> tuple[str, tuple[float, ...]]:
        return "johnsonsb", (-self.mu / self.sd, 1 / (self.stretch * self.sd), self.floor, 1 - self.floor)

    def widen(self, factor: float) -> Self:
        """About ``factor`` times the normal's standard deviation, tending to a nearly uniform prior.

        It is the power prior p^t q^(1 - t), where t = 1 / factor^2 and q is that nearly uniform one.
        """
        if factor <= 1:
            return replace(self, sd=self.sd * factor)
        power, weak_sd = 1 / factor / factor, max(self.sd, _UNIFORM_LOGIT_SD / self.stretch)
        kept, weak = power / self.sd**2, (1 - power) / weak_sd**2  # Precisions.
        return type(self)(self.mu * kept / (kept + weak), 1 / math.sqrt(kept + weak))

    @classmethod
    def nearest(cls, mean: float, sd: float) -> Self:
        """The prior with this mean and standard deviation, or with as near to them as the interval allows."""
        return cls._with_share((mean - cls.floor) / (1 - cls.floor), sd / (1 - cls.floor))

    @classmethod
    def _with_share(cls, mean: float, sd: float) -> Self:
        from scipy.optimize import brentq

        mean = min(max(mean, 1 / _LARGEST), math.nextafter(1, 0))
        smaller = min(mean, 1 - mean)  # Shares near 0 keep their digits, and those near 1 mirror them.

        def center(spread: float) -> float:
            lowest = special.logit(smaller) + SCORES[0] * spread - 1
            return float(brentq(lambda at: _share_moments(at, spread)[0] / smaller - 1, lowest, 1.0))

        def excess(log_spread: float) -> float:
            spread = math.exp(log_spread)
            return _share_moments(center(spread), spread)[1] - sd

        low, high = np.log(_LOGIT_SDS)
        spread = math.exp(low if excess(low) >= 0 else high if excess(high) <= 0 else brentq(excess, low, high))
        return cls(center(spread) * (1 if mean == smaller else -1) / cls.stretch, spread / cls.stretch)

    @classmethod
    def from_interval(cls, lower: float, upper: float, level: float = 0.95) -> Self:
        """The prior that puts probability ``level`` between ``lower`` and ``upper``, equally on each side."""
        _checked_interval(lower, upper, (cls.floor, 1))
        low, high = special.logit((np.array([lower, upper]) - cls.floor) / (1 - cls.floor)) / cls.stretch
        return cls(*Normal.from_interval(float(low), float(high), level).arguments)


def _share_moments(center: float, spread: float) -> tuple[float, float]:
    """The mean and standard deviation of a share whose logit is normal."""
    shares = special.expit(center + spread * SCORES)
    mean = float(SCORE_WEIGHTS @ shares)
    return mean, math.sqrt(SCORE_WEIGHTS @ (shares - mean) ** 2)


@dataclass(frozen=True, repr=False)
class LogitNormal(_NormalInInterval):
    """``logit_normal(mu, sd)``, between 0 and 1: the log odds are ``normal(mu, sd)``."""

    kind = "logit_normal"
    floor, stretch = 0.0, 1.0

    @property
    def order_at_zero(self) -> float:
        return math.inf

    @staticmethod
    def pymc(*arguments: Any) -> tuple[str, dict[str, Any]]:
        return "LogitNormal", dict(zip(("mu", "sigma"), arguments, strict=True))


@dataclass(frozen=True, repr=False)
class FisherZ(_NormalInInterval):
    """``fisher_z(mu, sd)``, for a correlation r: atanh(r) is ``normal(mu, sd)``.

    Among three effects or more, r is the partial correlation of the two, given the columns that come before both.
    """

    kind = "fisher_z"
    floor, stretch = -1.0, 2.0


def _solve(gap: Any) -> float:
    """The shape parameter at which ``gap`` is zero."""
    from scipy.optimize import brentq

    try:
        return math.exp(brentq(lambda log_shape: gap(np.exp(log_shape)), -4, 25, xtol=1e-13))
    except ValueError:
        raise PriorError("No prior of this kind has that interval; try a lognormal or a normal.") from None


@dataclass(frozen=True, repr=False)
class Flat(Distribution):
    """``flat()``: improper, and uniform over the parameter's whole range."""

    kind = "flat"
    proper = False

    @staticmethod
    def pymc(*arguments: Any) -> tuple[str, dict[str, Any]]:
        return "Flat", {}

    def widen(self, factor: float) -> Self:
        """A flat prior can be no wider, so this is the same one."""
        return self


@dataclass(frozen=True, repr=False)
class Constant(Distribution):
    """``constant(value)``: the parameter is known, and is not estimated."""

    value: float
    kind = "constant"

    @property
    def support(self) -> tuple[float, float]:
        return self.value, self.value

    @property
    def order_at_zero(self) -> float:
        return math.inf

    def widen(self, factor: float) -> Self:
        """What is known stays known, so this is the same one."""
        return self


@dataclass(frozen=True, repr=False)
class LKJ(Distribution):
    """``lkj(eta)``, for a matrix of correlations: 1 is uniform over matrices, and more favours small correlations."""

    eta: float
    kind = "lkj"
    positive = ("eta",)

    @property
    def support(self) -> tuple[float, float]:
        return -1.0, 1.0

    def scipy(self, width: int = 2) -> tuple[str, tuple[float, ...]]:
        """Of any one correlation among ``width`` effects."""
        shape = self.eta - 1 + width / 2
        return "beta", (shape, shape, -1.0, 2.0)

    def widen(self, factor: float) -> Self:
        """Widening stops at the uniform."""
        return type(self)(max(((2 * self.eta + 1) / factor / factor - 1) / 2, min(self.eta, 1.0)))


@dataclass(frozen=True, repr=False)
class Spaced(_Symmetric):
    """``spaced(mu, sd)``, for a set of thresholds: they typically span mu ± 2 sd, with gaps that share one scale."""

    mu: float
    sd: float
    kind = "spaced"
    positive = ("sd",)

    def scipy(self) -> tuple[str, tuple[float, ...]]:
        """Roughly that of a threshold picked at random."""
        return "norm", self.arguments


KINDS: dict[str, type[Distribution]] = {
    kind.kind: kind
    for kind in (
        Normal, StudentT, Cauchy, Laplace, Uniform, Exponential, Gamma, LogNormal, Beta, LogitNormal, LKJ, FisherZ,
        Spaced, Flat, Constant,
    )
}  # fmt: skip


def as_distribution(value: object) -> Distribution:
    """A distribution, from itself or from text such as ``"normal(0, 1)"``."""
    if isinstance(value, Distribution):
        return value
    found = re.fullmatch(r"(\w+)\s*\(([^()]*)\)", value.strip()) if isinstance(value, str) else None
    if found is None:
        raise PriorError(f"Expected a distribution such as 'normal(0, 1)' or br.Normal(0, 1); got {value!r}.")
    name, inside = found[1].lower(), found[2].strip()
    if name not in KINDS:
        if name.startswith("half"):
            raise PriorError(
                f"There is no {found[1]!r}: on a positive parameter, normal(0, sd) is already cut at zero."
            )
        raise PriorError(f"There is no distribution {found[1]!r}. {suggestion(name, KINDS)}")
    kind = KINDS[name]
    try:
        arguments = [float(piece.replace("−", "-")) for piece in inside.split(",")] if inside else []
    except ValueError:
        raise PriorError(f"The arguments in {value!r} must be plain numbers, as in {kind.signature()}.") from None
    if len(arguments) != len(fields(kind)):
        raise PriorError(f"{value!r} has {len(arguments)} arguments; expected {kind.signature()}.")
    return kind(*arguments)
