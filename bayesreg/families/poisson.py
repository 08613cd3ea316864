"""Counts whose variance equals their mean."""

from typing import Any

import numpy as np
from scipy import special

from bayesreg.arguments import Array
from bayesreg.families.base import Family
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.families.links import Log, uncapped_mean
from bayesreg.families.response import Response

# Past this rate NumPy's generator loses accuracy and then refuses, while a normal is off by under a millionth.
_NORMAL_FROM = 1e12


def poisson_counts(rng: np.random.Generator, rate: Array) -> Array:
    huge = rate > _NORMAL_FROM
    if not huge.any():
        return rng.poisson(rate).astype(np.float64)
    counts = rng.poisson(np.where(huge, 0.0, rate)).astype(np.float64)
    counts[huge] = np.round(rate[huge] * (1 + rng.standard_normal(huge.sum()) / np.sqrt(rate[huge])))
    return counts


class PoissonOutcome(OutcomeDistribution):
    support = (0.0, np.inf)
    discrete = True

    def log_density(self, y: Any) -> Any:
        return y * self.eta - self.math.exp(self.eta) - self.math.gammaln(y + 1)

    def cdf(self, y: Array) -> Array:
        return np.where(y < 0, 0.0, special.gammaincc(np.maximum(y + 1, 1), uncapped_mean(self.eta)))

    def variance(self) -> Array:
        return self.mean()

    def simulate(self, rng: np.random.Generator) -> Array:
        return poisson_counts(rng, uncapped_mean(self.eta))

    def pymc(self) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.Poisson, {"mu": pm.math.exp(self.eta)}


class PoissonFamily(Family):
    name = "poisson"
    links = (Log(),)
    distribution: type[OutcomeDistribution] = PoissonOutcome
    equation = "poisson(mu)"
    exponential = True
    remedies = {
        "dispersion": "try family='negative_binomial'",
        "zeros": "try family='negative_binomial' or 'zero_inflated_poisson'",
    }

    def start_eta(self, response: Response) -> Array:
        return np.log(response.y + 0.5)
