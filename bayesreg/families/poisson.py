"""Counts whose variance equals their mean."""

from typing import Any

import numpy as np
from scipy import special

from bayesreg.arguments import Array
from bayesreg.families.base import Family
from bayesreg.families.bounded_links import PositiveIdentity, counted
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.families.links import LARGEST_LOG, Link, Log, uncapped_mean
from bayesreg.families.response import Response
from bayesreg.families.tails import Tails, tails_of_log_odds

# Past this rate NumPy's generator loses accuracy and then refuses, while a normal is off by under a millionth.
_NORMAL_FROM = 1e12


def poisson_counts(rng: np.random.Generator, rate: Array) -> Array:
    huge = rate > _NORMAL_FROM
    if not huge.any():
        return rng.poisson(rate).astype(np.float64)
    counts = rng.poisson(np.where(huge, 0.0, rate)).astype(np.float64)
    counts[huge] = np.round(rate[huge] * (1 + rng.standard_normal(huge.sum()) / np.sqrt(rate[huge])))
    return counts


def time_after_first_event(rng: np.random.Generator, rate: Array) -> Array:
    """What is left of one unit of time after the first event, given that there is one."""
    first = -np.log1p(rng.random(rate.shape) * np.expm1(-rate)) / np.maximum(rate, 1e-300)
    return np.clip(1 - first, 1e-300, 1.0)


class PoissonOutcome(OutcomeDistribution):
    support = (0.0, np.inf)
    discrete = True

    def log_density(self, y: Any) -> Any:
        m = self.math
        return counted(y, self.log_mean, self.link, m) - m.exp(self.log_mean) - m.gammaln(y + 1)

    def log_tails(self, y: Any) -> Tails:
        """There are at most y events if the wait for one more is too long."""
        m, log_mean = self.math, self.log_mean
        return tails_of_log_odds(
            -m.gamma_log_odds(y + 1.0, m.where(log_mean > -LARGEST_LOG, log_mean, -LARGEST_LOG)), m
        )

    def log_zero_chance(self) -> Any:
        return -self.math.exp(self.eta)

    def cdf(self, y: Array) -> Array:
        return np.where(y < 0, 0.0, special.gammaincc(np.maximum(y + 1, 1), uncapped_mean(self.log_mean)))

    def variance(self) -> Array:
        return self.mean()

    def simulate(self, rng: np.random.Generator) -> Array:
        return poisson_counts(rng, uncapped_mean(self.log_mean))

    def simulate_positive(self, rng: np.random.Generator) -> Array:
        rate = self.mean()
        return 1 + poisson_counts(rng, rate * time_after_first_event(rng, rate))

    def pymc(self) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        if self.link.is_bounded:  # PyMC's own has no gradient at a mean of 0.
            return super().pymc()
        return pm.Poisson, {"mu": pm.math.exp(self.log_mean)}


class PoissonFamily(Family):
    name = "poisson"
    links: tuple[Link, ...] = (Log(), PositiveIdentity())
    distribution: type[OutcomeDistribution] = PoissonOutcome
    equation = "poisson(mu)"
    exponential = True
    has_tails = True
    remedies = {
        "dispersion": "try family='negative_binomial'",
        "zeros": "try family='negative_binomial' or 'zero_inflated_poisson'",
    }

    def start_eta(self, response: Response) -> Array:
        return self.link.forward(response.y + 0.5)
