"""Links between the linear predictor and the mean, and the arithmetic that densities are written in."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayesreg.arguments import Array
from bayesreg.families import tails
from bayesreg.families.response import Response

LARGEST_LOG = 300.0  # Means stop here, so that their squares are still finite.
_LARGEST_LOGIT = 36.0  # Past this a probability rounds to 1.


@dataclass(frozen=True)
class Math:
    """Elementary functions. A formula written in these runs on NumPy arrays and on PyTensor variables."""

    exp: Callable[..., Any]
    log: Callable[..., Any]
    log1p: Callable[..., Any]
    softplus: Callable[..., Any]
    sigmoid: Callable[..., Any]
    log1mexp: Callable[..., Any]
    log_normal_tail: Callable[..., Any]  # For x >= 0.
    gammaln: Callable[..., Any]
    gammaln_remainder: Callable[..., Any]
    gamma_log_odds: Callable[..., Any]
    beta_log_odds: Callable[..., Any]
    where: Callable[..., Any]
    equal: Callable[..., Any]
    held_maximum: Callable[..., Any]  # No gradient passes through it.
    is_numeric: bool = False
    with_outcome_term: bool = True  # False where the kernel adds that part of a density by itself.


def _softplus(x: Array) -> Array:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def _log_normal_tail(x: Array) -> Array:
    return special.log_ndtr(-x)


def _log1mexp(x: Array) -> Array:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x)))


def _gammaln_remainder(x: Array) -> Array:
    """log gamma(x) - x log(x + 8) + x, which stays small however large x is. From 10,000 up, by Stirling's series."""
    small, large = np.minimum(x, 1e4), np.maximum(x, 1e4)
    series = np.log(2 * np.pi / large) / 2 + 1 / (12 * large) - large * np.log1p(8 / large)
    return np.where(x < 1e4, special.gammaln(small) - small * np.log(small + 8) + small, series)


NUMERIC = Math(
    exp=np.exp,
    log=np.log,
    log1p=np.log1p,
    softplus=_softplus,
    sigmoid=special.expit,
    log1mexp=_log1mexp,
    log_normal_tail=_log_normal_tail,
    gammaln=special.gammaln,
    gammaln_remainder=_gammaln_remainder,
    gamma_log_odds=tails.gamma_log_odds,
    beta_log_odds=tails.beta_log_odds,
    where=np.where,
    equal=np.equal,
    held_maximum=np.maximum,
    is_numeric=True,
)


@functools.cache
def symbolic() -> Math:
    import pytensor.tensor as pt

    from bayesreg.families import symbolic_functions

    def log_normal_tail(x: Any) -> Any:
        return pt.log(pt.erfcx(x * np.sqrt(0.5)) / 2) - x**2 / 2

    return Math(
        pt.exp,
        pt.log,
        pt.log1p,
        pt.softplus,
        pt.sigmoid,
        pt.log1mexp,
        log_normal_tail,
        pt.gammaln,
        symbolic_functions.gammaln_remainder,
        symbolic_functions.gamma_log_odds,
        symbolic_functions.beta_log_odds,
        pt.switch,
        pt.eq,
        symbolic_functions.held_maximum,
    )


class Link:
    """``forward`` takes a mean to the linear predictor, ``inverse`` back; ``slope`` is the inverse's derivative."""

    name: str
    ratio: str | None = None  # What the exponential of a coefficient is called, where it means something.
    eta_range = (-np.inf, np.inf)  # Within this the mean changes with eta; see ``bounded_links``.
    falls = False  # Whether the mean falls as eta rises.

    @property
    def is_bounded(self) -> bool:
        return self.eta_range != Link.eta_range

    def forward(self, mean: Array) -> Array:
        raise NotImplementedError

    def inverse(self, eta: Array) -> Array:
        raise NotImplementedError

    def slope(self, eta: Array) -> Array:
        raise NotImplementedError

    def to_parameter(self, eta: Any, m: Math = NUMERIC) -> Any:
        """``inverse``, for the link of a parameter other than the mean: in any arithmetic, and inside its range."""
        raise NotImplementedError

    def log_mean(self, eta: Any, m: Math = NUMERIC) -> Any:
        """The log of the ``inverse``, for a positive mean, in any arithmetic."""
        raise NotImplementedError

    def default_spread(self, response: Response, offset: Array) -> float | None:
        """The unit of this scale, for default priors; None if that cannot be said without the outcome."""
        return 1.0

    def column_spread(self, column: Array, sd: float) -> float:
        """The change in a predictor against which its default prior is scaled."""
        return sd

    def default_center(self, response: Response, offset: Array) -> float | None:
        """The linear predictor, less the offset, of a typical row; None if that cannot be said without the outcome."""
        raise NotImplementedError

    def linked_variance(self, eta: Array, between: Array, moments: Callable[[Array], tuple[Array, Array]]) -> Array:
        """The outcome's variance carried to this scale, by the delta method; ``moments`` gives mean and variance."""
        return moments(eta)[1] / self.slope(eta) ** 2


class Identity(Link):
    name = "identity"

    def forward(self, mean: Array) -> Array:
        return mean

    def inverse(self, eta: Array) -> Array:
        return eta

    def slope(self, eta: Array) -> Array:
        return np.ones_like(eta)

    def to_parameter(self, eta: Any, m: Math = NUMERIC) -> Any:
        return eta

    def default_center(self, response: Response, offset: Array) -> float | None:
        if response.values is None:
            return None
        return float(
            np.average(
                response.y - offset, weights=np.broadcast_to(response.weights * response.frequencies, offset.shape)
            )
        )


def _step(column: Array, sd: float) -> float:
    """An indicator moves by a whole step, however rarely; its standard deviation would understate that."""
    low, high = column.min(), column.max()
    return float(high - low) if high > low and np.all((column == low) | (column == high)) else sd


class LogOdds(Identity):
    """For a parameter that is itself the log of the odds of one category against another."""

    name = "logit"
    ratio = "odds ratio"

    def column_spread(self, column: Array, sd: float) -> float:
        return _step(column, sd)


def uncapped_mean(eta: Array, factor: Array | None = None) -> Array:
    """``exp(eta) * factor``, without the ceiling kept for fitting, so that a wild prior shows how wild it is."""
    with np.errstate(over="ignore", divide="ignore"):
        return np.exp(eta if factor is None else eta + np.log(factor))


class Log(Link):
    name = "log"
    ratio = "rate ratio"

    def forward(self, mean: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(mean)

    def inverse(self, eta: Array) -> Array:
        return np.exp(np.minimum(eta, LARGEST_LOG))

    def slope(self, eta: Array) -> Array:
        return self.inverse(eta)

    def to_parameter(self, eta: Any, m: Math = NUMERIC) -> Any:
        return np.exp(np.clip(eta, -LARGEST_LOG, LARGEST_LOG)) if m.is_numeric else m.exp(eta)

    def log_mean(self, eta: Any, m: Math = NUMERIC) -> Any:
        return eta

    def column_spread(self, column: Array, sd: float) -> float:
        """Exponentiating magnifies the most extreme row, so that row limits the prior too."""
        return max(_step(column, sd), float(np.abs(column).max()) / 2)

    def default_center(self, response: Response, offset: Array) -> float | None:
        if response.values is None:
            return None
        weights = np.broadcast_to(response.weights * response.frequencies, offset.shape)
        return float(np.log(weights @ np.maximum(response.y, 0) or 0.5) - special.logsumexp(offset, b=weights))

    def linked_variance(self, eta: Array, between: Array, moments: Callable[[Array], tuple[Array, Array]]) -> Array:
        """The lognormal approximation, at the mean over groups (Nakagawa, Johnson and Schielzeth, 2017)."""
        mean, variance = moments(eta + between / 2)
        return np.log1p(variance / mean**2)


class ProbabilityLink(Link):
    latent_variance: float  # Of the noise that, added to eta and cut at zero, gives this link.

    def log_probabilities(self, eta: Any, m: Math = NUMERIC) -> tuple[Any, Any]:
        """The logs of the probability and of its complement, both accurate far into the tails."""
        raise NotImplementedError

    def log_between(self, low: Any, high: Any, gap: Any, m: Math = NUMERIC) -> Any:
        """log(F(high) - F(low)), where F is the ``inverse``. ``gap`` is high - low, with the digits that it has."""
        return tails.log_between(
            tails.Tails(*self.log_probabilities(low, m)), tails.Tails(*self.log_probabilities(high, m)), m
        )

    def log_slope(self, eta: Array) -> tuple[Array, Array]:
        """The log of the ``slope``, and that log's own derivative."""
        raise NotImplementedError

    def inverse(self, eta: Array) -> Array:
        return np.exp(self.log_probabilities(eta)[0])

    def variance(self, eta: Array) -> Array:
        """p (1 - p), without the rounding of 1 - p."""
        return np.exp(np.add(*self.log_probabilities(eta)))

    def column_spread(self, column: Array, sd: float) -> float:
        return _step(column, sd)

    def default_center(self, response: Response, offset: Array) -> float | None:
        trials, counts = (np.broadcast_to(each, offset.shape) for each in (response.trials, response.frequencies))
        share = 0.5 if response.values is None else (counts @ response.y + 0.5) / (counts @ trials + 1)
        return float(self.forward(np.asarray(share)) - response.average(offset))


class Logit(ProbabilityLink):
    name = "logit"
    latent_variance = np.pi**2 / 3
    ratio = "odds ratio"

    def forward(self, mean: Array) -> Array:
        return special.logit(mean)

    def inverse(self, eta: Array) -> Array:
        return special.expit(eta)

    def slope(self, eta: Array) -> Array:
        small = np.exp(-np.abs(eta))
        return small / (1 + small) ** 2

    def to_parameter(self, eta: Any, m: Math = NUMERIC) -> Any:
        return m.sigmoid(np.clip(eta, -LARGEST_LOG, _LARGEST_LOGIT) if m.is_numeric else eta)

    def variance(self, eta: Array) -> Array:
        return self.slope(eta)

    def log_probabilities(self, eta: Any, m: Math = NUMERIC) -> tuple[Any, Any]:
        normalizer = m.softplus(eta)
        return eta - normalizer, -normalizer

    def log_between(self, low: Any, high: Any, gap: Any, m: Math = NUMERIC) -> Any:
        """F(high) - F(low) = F(high) (1 - F(low)) (1 - exp(-gap))."""
        return m.log1mexp(-gap) - m.softplus(-high) - m.softplus(low)

    def log_slope(self, eta: Array) -> tuple[Array, Array]:
        return -np.abs(eta) - 2 * np.log1p(np.exp(-np.abs(eta))), -np.tanh(eta / 2)


class Probit(ProbabilityLink):
    name = "probit"
    latent_variance = 1.0

    def forward(self, mean: Array) -> Array:
        return special.ndtri(mean)

    def inverse(self, eta: Array) -> Array:
        return special.ndtr(eta)

    def slope(self, eta: Array) -> Array:
        return np.exp(-(eta**2) / 2) / np.sqrt(2 * np.pi)

    def log_slope(self, eta: Array) -> tuple[Array, Array]:
        return -(eta**2 + np.log(2 * np.pi)) / 2, -eta

    def log_probabilities(self, eta: Any, m: Math = NUMERIC) -> tuple[Any, Any]:
        positive = eta > 0
        log_tail = m.log_normal_tail(m.where(positive, eta, -eta))
        log_rest = m.log1p(-m.exp(log_tail))
        return m.where(positive, log_rest, log_tail), m.where(positive, log_tail, log_rest)


class ComplementaryLogLog(ProbabilityLink):
    name = "cloglog"
    latent_variance = np.pi**2 / 6
    ratio = "hazard ratio"

    def forward(self, mean: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(-np.log1p(-mean))

    def slope(self, eta: Array) -> Array:
        return np.exp(eta - np.exp(np.minimum(eta, LARGEST_LOG)))

    def log_slope(self, eta: Array) -> tuple[Array, Array]:
        hazard = np.exp(np.minimum(eta, LARGEST_LOG))
        return eta - hazard, 1 - hazard

    def log_probabilities(self, eta: Any, m: Math = NUMERIC) -> tuple[Any, Any]:
        tiny = eta < -36  # From here down the probability is exp(eta) to the last digit.
        hazard = m.exp(m.where(eta > LARGEST_LOG, LARGEST_LOG, eta))
        return m.where(tiny, eta, m.log1mexp(-m.where(tiny, 1.0, hazard))), -hazard
