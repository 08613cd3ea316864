"""Overdispersed counts: the variance is mu + mu^2 / theta."""

from typing import Any, ClassVar

import numpy as np
from scipy import special

from bayesreg.arguments import Array
from bayesreg.families.base import Extra, Extras
from bayesreg.families.links import NUMERIC, Math, uncapped_mean
from bayesreg.families.poisson import Poisson, poisson_counts

THETA = Extra(
    "theta", lambda *_: "lognormal(1, 2)", edge=(0.0, 1e6), at_edge="the counts vary no more than Poisson counts do"
)


# Below this, in theta and in the counts, the textbook form keeps ten digits, and in NumPy it is the quicker.
_MODEST = 1e4


def _all_but_the_remainders(y: Any, eta: Any, theta: Any, m: Math) -> Any:
    """The textbook form subtracts terms of size theta log(theta), which at 1e16 leave no digits.

    With Stirling's form for log gamma they cancel on paper, and what is left is no larger than y - mu.
    """
    log_y = m.log(y + 1)
    of_the_count = y * log_y - y - m.gammaln(y + 1)
    misfit = y * (eta - log_y) - (y + theta) * m.log1p((m.exp(eta) - (y + 8)) / (y + theta + 8))
    return misfit - theta * m.log1p(8 / theta) + of_the_count


class NegativeBinomial(Poisson):
    name = "negative_binomial"
    extras: ClassVar[tuple[Extra, ...]] = (THETA,)
    equation = "negative_binomial(mu, theta)"
    has_outcome_term = True
    remedies: ClassVar = {"zeros": "try family='zero_inflated_negative_binomial'"}

    def start_extras(self, y: Array, eta: Array, size: Array, counts: Array) -> list[float]:
        mu = self.link.inverse(eta)
        excess = np.sum(counts * ((y - mu) ** 2 - mu)) / np.sum(counts * mu**2)
        return [1 / float(np.clip(excess, 1e-3, 10))]

    def variance(self, eta: Array, extras: Extras, size: Any) -> Array:
        mu = self.link.inverse(eta)
        return mu + mu**2 / extras[0]

    def outcome_term(self, y: Any, extras: Extras, m: Math) -> Any:
        """It is zero at y = 0, so it stays apart under zero inflation too."""
        return m.gammaln_remainder(y + extras[0]) - m.gammaln_remainder(extras[0])

    def log_density(self, y: Any, eta: Any, extras: Extras, size: Any, m: Math = NUMERIC) -> Any:
        theta = extras[0]
        if m is not NUMERIC or max(np.max(theta), np.max(y, initial=0)) > _MODEST:
            density = _all_but_the_remainders(y, eta, theta, m)
            return density + self.outcome_term(y, extras, m) if m.with_outcome_term else density
        odds = eta - m.log(theta)
        return m.gammaln(y + theta) - m.gammaln(theta) - m.gammaln(y + 1) + y * odds - (y + theta) * m.softplus(odds)

    def cdf(self, y: Array, eta: Array, extras: Extras, size: Any) -> Array:
        theta = extras[0]
        return np.where(y < 0, 0.0, special.betainc(theta, np.maximum(y + 1, 1), special.expit(np.log(theta) - eta)))

    def simulate(self, rng: np.random.Generator, eta: Array, extras: Extras, size: Any) -> Array:
        return poisson_counts(rng, uncapped_mean(eta, rng.standard_gamma(extras[0], eta.shape) / extras[0]))

    def pymc(self, eta: Any, extras: Extras, size: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.NegativeBinomial, {"mu": pm.math.exp(eta), "alpha": extras[0]}
