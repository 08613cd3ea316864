"""Overdispersed counts: the variance is mu + mu^2 / theta."""

from typing import Any, ClassVar

import numpy as np
from scipy import special

from bayesreg.arguments import Array
from bayesreg.families.base import Extra, Extras
from bayesreg.families.links import NUMERIC, Math
from bayesreg.families.poisson import Poisson, poisson_counts

THETA = Extra(
    "theta", lambda *_: "lognormal(1, 2)", edge=(0.0, 1e6), at_edge="the counts vary no more than Poisson counts do"
)


class NegativeBinomial(Poisson):
    name = "negative_binomial"
    extras: ClassVar[tuple[Extra, ...]] = (THETA,)
    equation = "negative_binomial(mu, theta)"
    remedies: ClassVar = {"zeros": "try family='zero_inflated_negative_binomial'"}

    def start_extras(self, y: Array, eta: Array, size: Array, counts: Array) -> list[float]:
        mu = self.link.inverse(eta)
        excess = np.sum(counts * ((y - mu) ** 2 - mu)) / np.sum(counts * mu**2)
        return [1 / float(np.clip(excess, 1e-3, 10))]

    def variance(self, eta: Array, extras: Extras, size: Any) -> Array:
        mu = self.link.inverse(eta)
        return mu + mu**2 / extras[0]

    def log_density(self, y: Any, eta: Any, extras: Extras, size: Any, m: Math = NUMERIC) -> Any:
        theta = extras[0]
        odds = eta - m.log(theta)
        return m.gammaln(y + theta) - m.gammaln(theta) - m.gammaln(y + 1) + y * odds - (y + theta) * m.softplus(odds)

    def cdf(self, y: Array, eta: Array, extras: Extras, size: Any) -> Array:
        theta = extras[0]
        return np.where(y < 0, 0.0, special.betainc(theta, np.maximum(y + 1, 1), special.expit(np.log(theta) - eta)))

    def simulate(self, rng: np.random.Generator, eta: Array, extras: Extras, size: Any) -> Array:
        return poisson_counts(rng, rng.standard_gamma(extras[0], eta.shape) / extras[0] * self.link.inverse(eta))

    def pymc(self, eta: Any, extras: Extras, size: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.NegativeBinomial, {"mu": pm.math.exp(eta), "alpha": extras[0]}
