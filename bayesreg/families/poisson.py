"""Counts whose variance equals their mean."""

from typing import Any, ClassVar

import numpy as np
from scipy import special

from bayesreg.arguments import Array
from bayesreg.families.base import Extras, Family
from bayesreg.families.links import NUMERIC, Log, Math, uncapped_mean

# Past this rate NumPy's generator loses accuracy and then refuses, while a normal is off by under a millionth.
_NORMAL_FROM = 1e12


def poisson_counts(rng: np.random.Generator, rate: Array) -> Array:
    huge = rate > _NORMAL_FROM
    if not huge.any():
        return rng.poisson(rate).astype(np.float64)
    counts = rng.poisson(np.where(huge, 0.0, rate)).astype(np.float64)
    counts[huge] = np.round(rate[huge] * (1 + rng.standard_normal(huge.sum()) / np.sqrt(rate[huge])))
    return counts


class Poisson(Family):
    name = "poisson"
    links = (Log(),)
    equation = "poisson(mu)"
    support = (0.0, np.inf)
    discrete = True
    exponential = True
    bare_kernel = True
    remedies: ClassVar = {
        "dispersion": "try family='negative_binomial'",
        "zeros": "try family='negative_binomial' or 'zero_inflated_poisson'",
    }

    def start_eta(self, y: Array, size: Array) -> Array:
        return np.log(y + 0.5)

    def variance(self, eta: Array, extras: Extras, size: Any) -> Array:
        return self.link.inverse(eta)

    def log_density(self, y: Any, eta: Any, extras: Extras, size: Any, m: Math = NUMERIC) -> Any:
        return y * eta - m.exp(eta) - m.gammaln(y + 1)

    def cdf(self, y: Array, eta: Array, extras: Extras, size: Any) -> Array:
        return np.where(y < 0, 0.0, special.gammaincc(np.maximum(y + 1, 1), uncapped_mean(eta)))

    def simulate(self, rng: np.random.Generator, eta: Array, extras: Extras, size: Any) -> Array:
        return poisson_counts(rng, uncapped_mean(eta))

    def pymc(self, eta: Any, extras: Extras, size: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.Poisson, {"mu": pm.math.exp(eta)}
