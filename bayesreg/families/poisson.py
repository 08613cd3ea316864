"""Counts whose variance equals their mean."""

from typing import Any, ClassVar

import numpy as np
from scipy import special

from bayesreg.arguments import Array
from bayesreg.families.base import Extras, Family
from bayesreg.families.links import NUMERIC, Log, Math

_LARGEST_RATE = 1e18  # NumPy's limit, which only a wild prior reaches.


def poisson_counts(rng: np.random.Generator, rate: Array) -> Array:
    return rng.poisson(np.minimum(rate, _LARGEST_RATE)).astype(np.float64)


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
        return np.where(y < 0, 0.0, special.gammaincc(np.maximum(y + 1, 1), self.link.inverse(eta)))

    def simulate(self, rng: np.random.Generator, eta: Array, extras: Extras, size: Any) -> Array:
        return poisson_counts(rng, self.link.inverse(eta))

    def pymc(self, eta: Any, extras: Extras, size: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.Poisson, {"mu": pm.math.exp(eta)}
