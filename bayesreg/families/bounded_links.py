"""Links under which only some linear predictors give a possible mean, such as the identity for a probability.

Past an end of its range, the mean stays at that end. An outcome that is impossible there rules such a linear predictor
out; one that is certain there, as a 0 is at a mean of 0, does not. So the model means something for every value of its
parameters: in prior draws, in new rows and in new groups.
"""

import math
from typing import Any

import numpy as np

from bayesreg.arguments import Array
from bayesreg.families.links import NUMERIC, Identity, Link, Log, Math, ProbabilityLink
from bayesreg.families.response import Response

# With these units, a default prior's standard deviation is half the mean, a quarter in probability, or a factor of e.
_SHARE_OF_MEAN, _OF_PROBABILITY, _OF_LOG_PROBABILITY = 0.2, 0.1, 0.4


def _log_of_positive(x: Any, m: Math) -> Any:
    """Minus infinity from zero down, with a gradient that is finite everywhere."""
    return m.where(x > 0, m.log(m.where(x > 0, x, 1.0)), -np.inf)


def counted(count: Any, log_chance: Any, link: Link, m: Math) -> Any:
    """count * log_chance, where something impossible costs nothing if it never happened."""
    return count * m.where(count > 0, log_chance, 0.0) if link.is_bounded else count * log_chance


class PositiveIdentity(Identity):
    eta_range = (0.0, math.inf)

    def inverse(self, eta: Array) -> Array:
        return np.maximum(eta, 0.0)

    def slope(self, eta: Array) -> Array:
        return 1.0 * (eta > 0)

    def log_mean(self, eta: Any, m: Math = NUMERIC) -> Any:
        return _log_of_positive(eta, m)

    def default_spread(self, response: Response, offset: Array) -> float | None:
        return None if response.values is None else _SHARE_OF_MEAN * (response.average(response.y) or 1.0)


class Reciprocal(Link):
    """The mean falls as the linear predictor rises."""

    name = "inverse"
    eta_range = (0.0, math.inf)
    falls = True

    def forward(self, mean: Array) -> Array:
        with np.errstate(divide="ignore"):
            return 1 / mean

    def inverse(self, eta: Array) -> Array:
        with np.errstate(divide="ignore", over="ignore"):
            return 1 / np.maximum(eta, 0.0)

    def slope(self, eta: Array) -> Array:
        with np.errstate(over="ignore"):
            return -(self.inverse(eta) ** 2)

    def log_mean(self, eta: Any, m: Math = NUMERIC) -> Any:
        return -_log_of_positive(eta, m)

    def default_center(self, response: Response, offset: Array) -> float | None:
        return None if response.values is None else 1 / response.average(response.y) - response.average(offset)

    def default_spread(self, response: Response, offset: Array) -> float | None:
        return None if response.values is None else _SHARE_OF_MEAN / response.average(response.y)


class ProbabilityIdentity(ProbabilityLink):
    name = "identity"
    eta_range = (0.0, 1.0)

    def forward(self, mean: Array) -> Array:
        return mean

    def inverse(self, eta: Array) -> Array:
        return np.clip(eta, 0.0, 1.0)

    def slope(self, eta: Array) -> Array:
        return 1.0 * ((eta > 0) & (eta < 1))

    def log_probabilities(self, eta: Any, m: Math = NUMERIC) -> tuple[Any, Any]:
        return m.where(eta < 1, _log_of_positive(eta, m), 0.0), m.where(eta > 0, _log_of_positive(1 - eta, m), 0.0)

    def default_spread(self, response: Response, offset: Array) -> float | None:
        return _OF_PROBABILITY


class LogProbability(ProbabilityLink):
    name = "log"
    ratio = "risk ratio"
    eta_range = (-math.inf, 0.0)

    def forward(self, mean: Array) -> Array:
        return Log().forward(mean)

    def slope(self, eta: Array) -> Array:
        return self.inverse(eta) * (eta < 0)

    def log_probabilities(self, eta: Any, m: Math = NUMERIC) -> tuple[Any, Any]:
        inside = eta < 0
        return m.where(inside, eta, 0.0), m.where(inside, m.log1mexp(m.where(inside, eta, -1.0)), -np.inf)

    def default_spread(self, response: Response, offset: Array) -> float | None:
        return _OF_LOG_PROBABILITY
