"""Student-t errors: a regression that outliers cannot drag far."""

from typing import Any

import numpy as np
from scipy import special

from bayesreg.arguments import Array
from bayesreg.families.base import Family, FamilyParameter
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.families.gaussian import SIGMA, outcome_spread
from bayesreg.families.links import Identity, Math
from bayesreg.families.response import Response
from bayesreg.families.tails import Tails

NU = FamilyParameter(
    "nu",
    "gamma(2, 0.1)",
    edge=(0.0, 1e4),
    at_edge="the errors are no heavier-tailed than family='gaussian'",
    default_yields=False,
)
_MODEST = 1e4  # Below this the textbook form keeps ten digits, and in NumPy it is the quicker.


def _log_gamma_ratio(x: Any, m: Math) -> Any:
    """log gamma(x + 1/2) - log gamma(x). A formula can take nu to 1e15, where that difference leaves no digits."""
    if m.is_numeric and np.max(x, initial=0) < _MODEST:
        return m.gammaln(x + 0.5) - m.gammaln(x)
    remainders = m.gammaln_remainder(x + 0.5) - m.gammaln_remainder(x)
    return remainders + x * m.log1p(0.5 / (x + 8)) + 0.5 * m.log(x + 8.5) - 0.5


class StudentOutcome(OutcomeDistribution):
    @property
    def sigma(self) -> Any:
        return self.parameters[0]

    @property
    def nu(self) -> Any:
        return self.parameters[1]

    def log_density(self, y: Any) -> Any:
        m, sigma, nu, weights = self.math, self.sigma, self.nu, self.response.weights
        constant = _log_gamma_ratio(nu / 2, m) - 0.5 * m.log(np.pi * nu) - m.log(sigma)
        squares = (y - self.eta) ** 2 * weights
        return constant + 0.5 * m.log(weights) - (nu + 1) / 2 * m.log1p(squares / (sigma**2 * nu))

    def log_tails(self, y: Any) -> Tails:
        """P(|T| > |t|) is the chance that a beta(nu / 2, 1 / 2) is below nu / (nu + t^2)."""
        m, t = self.math, (y - self.eta) * (self.response.weights**0.5 / self.sigma)
        log_odds = m.beta_log_odds(self.nu / 2, np.float64(0.5), m.log(self.nu) - m.log(t**2 + 1e-100))
        smaller = -m.softplus(-log_odds) - np.log(2)
        larger = m.log1p(-m.exp(smaller))
        return Tails(m.where(t > 0, larger, smaller), m.where(t > 0, smaller, larger))

    def cdf(self, y: Array) -> Array:
        return special.stdtr(self.nu, (y - self.eta) * (np.sqrt(self.response.weights) / self.sigma))

    def variance(self) -> Array:
        return self.spread() ** 2 * np.where(self.nu > 2, self.nu / np.maximum(self.nu - 2, 1e-300), np.inf)

    def spread(self) -> Array:
        return self.sigma / np.sqrt(self.response.weights) + np.zeros_like(self.eta)

    def information(self) -> Array:
        return (self.nu + 1) / (self.nu + 3) / self.spread() ** 2

    def simulate(self, rng: np.random.Generator) -> Array:
        return self.eta + rng.standard_t(self.nu, self.eta.shape) * self.sigma / np.sqrt(self.response.weights)

    def pymc(self) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.StudentT, {"nu": self.nu, "mu": self.eta, "sigma": self.sigma * self.response.weights**-0.5}


class StudentFamily(Family):
    name = "student"
    links = (Identity(),)
    distribution = StudentOutcome
    parameters = (SIGMA, NU)
    equation = "student_t(nu, mu, sigma{weight})"
    takes_weights = True
    takes_known_errors = True
    has_tails = True
    several_peaks = True
    resists_outliers = True

    def default_spread(self, response: Response, offset: Array) -> float | None:
        return outcome_spread(response, offset)

    def start_parameters(self, response: Response, eta: Array, counts: Array) -> list[float]:
        typical, far = np.quantile(np.abs(response.y - eta) * np.sqrt(response.weights), [0.5, 0.95])
        if far > 10 * typical:  # As under Cauchy errors. With lighter tails, sigma would grow to take the far rows in.
            return [float(typical), 1.0]
        return [1.3 * float(typical), 5.0]
