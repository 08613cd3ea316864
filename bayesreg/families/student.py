"""Student-t errors: a regression that outliers cannot drag far."""

from typing import Any

import numpy as np
from scipy import special

from bayesreg.arguments import Array
from bayesreg.families.base import Extra, Extras, Family
from bayesreg.families.gaussian import SIGMA, outcome_spread
from bayesreg.families.links import NUMERIC, Identity, Math

NU = Extra(
    "nu", lambda *_: "gamma(2, 0.1)", edge=(0.0, 1e4), at_edge="the errors are no heavier-tailed than family='gaussian'"
)


class Student(Family):
    name = "student"
    links = (Identity(),)
    extras = (SIGMA, NU)
    equation = "student_t(nu, mu, sigma{weight})"
    takes_weights = True
    several_peaks = True
    resists_outliers = True

    def default_spread(self, y: Array | None, offset: Array, size: Array) -> float | None:
        return None if y is None else outcome_spread(y - offset, size)

    def start_extras(self, y: Array, eta: Array, size: Array, counts: Array) -> list[float]:
        typical, far = np.quantile(np.abs(y - eta) * np.sqrt(size), [0.5, 0.95])
        if far > 10 * typical:  # As under Cauchy errors. With lighter tails, sigma would grow to take the far rows in.
            return [float(typical), 1.0]
        return [1.3 * float(typical), 5.0]

    def information(self, eta: Array, extras: Extras, size: Any) -> Array:
        return (extras[1] + 1) / (extras[1] + 3) / self.spread(eta, extras, size) ** 2

    def variance(self, eta: Array, extras: Extras, size: Any) -> Array:
        nu = extras[1]
        return self.spread(eta, extras, size) ** 2 * np.where(nu > 2, nu / np.maximum(nu - 2, 1e-300), np.inf)

    def spread(self, eta: Array, extras: Extras, size: Any) -> Array:
        return extras[0] / np.sqrt(size) + np.zeros_like(eta)

    def log_density(self, y: Any, eta: Any, extras: Extras, size: Any, m: Math = NUMERIC) -> Any:
        sigma, nu = extras
        constant = m.gammaln((nu + 1) / 2) - m.gammaln(nu / 2) - 0.5 * m.log(np.pi * nu) - m.log(sigma)
        return constant + 0.5 * m.log(size) - (nu + 1) / 2 * m.log1p((y - eta) ** 2 * size / (sigma**2 * nu))

    def cdf(self, y: Array, eta: Array, extras: Extras, size: Any) -> Array:
        return special.stdtr(extras[1], (y - eta) * (np.sqrt(size) / extras[0]))

    def simulate(self, rng: np.random.Generator, eta: Array, extras: Extras, size: Any) -> Array:
        return eta + rng.standard_t(extras[1], eta.shape) * extras[0] / np.sqrt(size)

    def pymc(self, eta: Any, extras: Extras, size: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.StudentT, {"nu": extras[1], "mu": eta, "sigma": extras[0] * size**-0.5}
