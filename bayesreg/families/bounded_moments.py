"""The mean and variance of an outcome that is known to lie within bounds, in closed form.

For a positive outcome, y f(y) is E[Y] times another density whose tails are known: the size-biased one. So

    E[Y | within] = E[Y] P(the size-biased outcome is within) / P(Y is within),

and likewise for y^2, or for y (y - 1) if it is a count. All of it is done in logs, so it holds far out in a tail.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np

from bayesreg.arguments import Array
from bayesreg.families.beta import BetaOutcome
from bayesreg.families.binomial import BinomialOutcome
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.families.gamma import GammaOutcome
from bayesreg.families.gaussian import GaussianOutcome
from bayesreg.families.hurdle import HurdleOutcome
from bayesreg.families.known_errors import KnownErrorOutcome
from bayesreg.families.links import NUMERIC
from bayesreg.families.lognormal import LogNormalOutcome
from bayesreg.families.negative_binomial import NegativeBinomialOutcome
from bayesreg.families.poisson import PoissonOutcome
from bayesreg.families.student import StudentOutcome
from bayesreg.families.tails import NEVER, Tails, beta_log_odds, gamma_log_odds, log_between, tails_of_log_odds
from bayesreg.families.weibull import WeibullOutcome
from bayesreg.families.zero_inflation import ZeroInflatedOutcome

_OFF_THE_POLE = 1e-6  # Student's forms are 0 / 0 at nu = 1 and nu = 2.


@dataclass(frozen=True)
class Within:
    """The event low < Y <= high, where an absent bound is infinite."""

    low: Any
    high: Any

    def log_chance(self, log_tails: Any) -> Array:
        """Under any distribution that has these ``log_tails``."""
        ends = []
        for bound, absent in ((self.low, Tails(NEVER, 0.0)), (self.high, Tails(0.0, NEVER))):
            present = np.isfinite(bound)
            found = log_tails(np.where(present, bound, 0.5)) if present.any() else absent
            ends.append(Tails(*(np.where(present, *pair) for pair in zip(found, absent, strict=True))))
        return np.asarray(log_between(ends[0], ends[1], NUMERIC))


class Moments(NamedTuple):
    """``log_mass`` is the log of the chance of being within the bounds. The variance is worked out on request."""

    log_mass: Array
    mean: Array
    variance: Callable[[], Array]


@singledispatch
def bounded_moments(outcome: OutcomeDistribution, within: Within) -> Moments:
    """Raises ``NotImplementedError`` for a distribution that has no closed form."""
    if outcome.discrete and np.all(within.low == 0) and np.all(np.isinf(within.high)):  # The usual case needs no tails.
        log_mass = NUMERIC.log1mexp(outcome.log_density(np.zeros(())))
    else:
        log_mass = within.log_chance(outcome.log_tails)

    def raw(order: int) -> Array:
        """E[Y] or E[Y^2]; for a count the second is E[Y (Y - 1)]."""
        log_biased = within.log_chance(lambda y: _biased_tails(outcome, y, order))
        return np.exp(_log_moment(outcome, order) + log_biased - log_mass)

    mean = raw(1)
    return Moments(log_mass, mean, lambda: raw(2) - mean * (mean - 1 if outcome.discrete else mean))


@singledispatch
def _log_moment(outcome: OutcomeDistribution, order: int) -> Array:
    """The log of such a moment with no bounds."""
    mean = outcome.expected()
    if order == 1:
        return np.log(mean)
    return np.log(np.maximum(mean**2 + (outcome.variance() - mean if outcome.discrete else outcome.variance()), 0))


@_log_moment.register
def _(outcome: LogNormalOutcome, order: int) -> Array:
    return np.asarray(order * outcome.eta + (order * outcome.sigma) ** 2 / 2)


@_log_moment.register
def _(outcome: WeibullOutcome, order: int) -> Array:
    return np.asarray(order * outcome.eta + NUMERIC.gammaln(1 + order / outcome.shape))


# The tails of the density that is proportional to y^order f(y). Extra zeros have no part in it.


@singledispatch
def _biased_tails(outcome: OutcomeDistribution, y: Array, order: int) -> Tails:
    raise NotImplementedError


@_biased_tails.register
def _(outcome: ZeroInflatedOutcome | HurdleOutcome, y: Array, order: int) -> Tails:
    return _biased_tails(outcome.inner, y, order)


@_biased_tails.register
def _(outcome: LogNormalOutcome, y: Array, order: int) -> Tails:
    return outcome.at(outcome.eta + order * outcome.sigma**2).log_tails(y)


@_biased_tails.register
def _(outcome: GammaOutcome, y: Array, order: int) -> Tails:
    log_x = np.log(outcome.shape * y) - np.log(outcome.mean())
    return tails_of_log_odds(gamma_log_odds(outcome.shape + order, log_x), NUMERIC)


@_biased_tails.register
def _(outcome: WeibullOutcome, y: Array, order: int) -> Tails:
    return tails_of_log_odds(gamma_log_odds(1 + order / outcome.shape, outcome.log_cumulative_hazard(y)), NUMERIC)


@_biased_tails.register
def _(outcome: BetaOutcome, y: Array, order: int) -> Tails:
    a, b = outcome.shapes()
    return tails_of_log_odds(beta_log_odds(a + order, b, np.log(y) - np.log1p(-y)), NUMERIC)


def _shifted_tails(count: OutcomeDistribution, y: Array, shift: int) -> Tails:
    """Of the count plus ``shift``."""
    found = count.log_tails(np.maximum(y - shift, 0)) if np.any(y >= shift) else Tails(NEVER, 0.0)
    return Tails(np.where(y < shift, NEVER, found.below), np.where(y < shift, 0.0, found.above))


@_biased_tails.register
def _(outcome: PoissonOutcome, y: Array, order: int) -> Tails:
    return _shifted_tails(outcome, y, order)


@_biased_tails.register
def _(outcome: NegativeBinomialOutcome, y: Array, order: int) -> Tails:
    eta = outcome.link.forward(outcome.mean() * (1 + order / outcome.theta))
    return _shifted_tails(replace(outcome, eta=eta, parameters=[outcome.theta + order]), y, order)


@_biased_tails.register
def _(outcome: BinomialOutcome, y: Array, order: int) -> Tails:
    fewer = replace(outcome.response, trials=np.maximum(outcome.trials - order, 0))
    return _shifted_tails(replace(outcome, response=fewer), y, order)


# Errors about a centre need only the density at the bounds. With t in units of the scale, and 1 / nu = 0 for a normal,
# g(t) = (1 + t^2 / nu) f(t) has the derivative -(1 - 1 / nu) t f(t).


@bounded_moments.register
def _(outcome: GaussianOutcome | StudentOutcome, within: Within) -> Moments:
    heaviness: Any = 0.0
    if isinstance(outcome, StudentOutcome):
        nu = outcome.nu + 2 * _OFF_THE_POLE * (np.abs(np.abs(outcome.nu - 1.5) - 0.5) < _OFF_THE_POLE)
        outcome, heaviness = replace(outcome, parameters=[outcome.sigma, nu]), 1 / nu
    center, scale, log_mass = outcome.mean(), outcome.spread(), within.log_chance(outcome.log_tails)
    first: Any = 0.0  # This becomes E[t], and the second E[t^2].
    second: Any = 1.0
    for bound, sign in ((within.low, 1), (within.high, -1)):
        if (present := np.isfinite(bound)).any():
            t = np.where(present, bound - center, 0.0) / scale
            g = np.where(present, (1 + heaviness * t**2) * scale * np.exp(outcome.log_density(bound) - log_mass), 0.0)
            first, second = first + sign * g, second + sign * t * g
    open_below, open_above = np.isinf(within.low), np.isinf(within.high)
    first = np.where((heaviness > 1) & (open_below != open_above), np.where(open_above, math.inf, -math.inf), first)
    second = np.where((heaviness > 0.5) & (open_below | open_above), math.inf, second / (1 - 2 * heaviness))
    first = np.where(np.isinf(first), first, first / (1 - heaviness))
    variance = scale**2 * np.where(np.isinf(second), math.inf, second - first**2)
    return Moments(log_mass, center + scale * first, lambda: variance)


@bounded_moments.register
def _(outcome: KnownErrorOutcome, within: Within) -> Moments:
    return bounded_moments(outcome.inner, within)
