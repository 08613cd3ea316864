"""Normal errors."""

import math
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import special

from bayesreg.arguments import Array
from bayesreg.families.base import Family, FamilyParameter
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.families.links import Identity, Probit
from bayesreg.families.response import Response
from bayesreg.families.tails import Tails


def _default_sigma(spread: float, weight: float) -> str:
    return f"exponential({1 / spread / math.sqrt(weight)!r})"


SIGMA = FamilyParameter("sigma", _default_sigma, in_outcome_units=True, governs="spread")


def outcome_spread(response: Response, offset: Array) -> float | None:
    """The weighted standard deviation; for a constant outcome, its size."""
    if response.values is None:
        return None
    y = response.y - offset
    weights = np.broadcast_to(response.weights, y.shape)
    center = float(np.average(y, weights=weights))
    spread = math.sqrt(np.average((y - center) ** 2, weights=weights))
    return spread if spread > 1e-14 * abs(center) else abs(center) or 1.0


class GaussianOutcome(OutcomeDistribution):
    @property
    def sigma(self) -> Any:
        return self.parameters[0]

    def log_density(self, y: Any) -> Any:
        m, weights = self.math, self.response.weights
        squares = (y - self.eta) ** 2 * weights
        return squares * (-0.5 / self.sigma**2) - m.log(self.sigma) + 0.5 * m.log(weights / (2 * math.pi))

    def log_tails(self, y: Any) -> Tails:
        scores = (y - self.eta) * (self.response.weights**0.5 / self.sigma)
        return Tails(*Probit().log_probabilities(scores, self.math))

    def cdf(self, y: Array) -> Array:
        return np.asarray(special.ndtr((y - self.eta) * (np.sqrt(self.response.weights) / self.sigma)))

    def variance(self) -> Array:
        return np.asarray(self.sigma**2 / self.response.weights + np.zeros_like(self.eta))

    def simulate(self, rng: np.random.Generator) -> Array:
        return np.asarray(self.eta + rng.standard_normal(self.eta.shape) * self.sigma / np.sqrt(self.response.weights))

    def predictor_derivatives(self, y: Array) -> tuple[list[Array], dict[tuple[int, int], Array]]:
        """Of l = -log(sigma) - z^2 / 2, with z = (y - eta) sqrt(weight) / sigma, in eta and in log(sigma)."""
        precision, residuals = self.response.weights / self.sigma**2, y - self.eta
        score = residuals * precision
        squares = score * residuals
        return [score, squares - 1], {(0, 0): precision, (0, 1): 2 * score, (1, 1): 2 * squares}

    def exponential_moment(self, rate: float) -> Array:
        return np.exp((rate * self.sigma) ** 2 / (2 * self.response.weights))

    def as_in_glm(self) -> Self:
        return self if self.varies_by_row(self.sigma) else replace(self, parameters=[1.0])

    def pymc(self) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.Normal, {"mu": self.eta, "sigma": self.sigma * self.response.weights**-0.5}


class GaussianFamily(Family):
    name = "gaussian"
    links = (Identity(),)
    distribution = GaussianOutcome
    parameters = (SIGMA,)
    equation = "normal(mu, sigma{weight})"
    normal_errors = True
    exponential = True
    pearson_dispersion = True
    takes_weights = True
    takes_known_errors = True
    has_tails = True
    remedies = {
        "outliers": "try family='student'",
        "uniformity": "try log() of a skewed outcome, or family='student' for heavy tails",
    }

    def default_spread(self, response: Response, offset: Array) -> float | None:
        return outcome_spread(response, offset)

    def start_parameters(self, response: Response, eta: Array, counts: Array) -> list[float]:
        return [math.sqrt(np.average(response.weights * (response.y - eta) ** 2, weights=counts))]
