"""Normal errors."""

import math
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import special

from bayesreg.arguments import Array
from bayesreg.families.base import Family, FamilyParameter
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.families.links import Identity, Log, Probit
from bayesreg.families.response import Response
from bayesreg.families.tails import Tails

_LEAST_START = 0.01  # Under the log link, beside the outcome's typical size.


def _default_sigma(spread: float, weight: float) -> str:
    return f"exponential({1 / spread / math.sqrt(weight)!r})"


SIGMA = FamilyParameter("sigma", _default_sigma, in_outcome_units=True, governs="spread")


def outcome_spread(response: Response, offset: Array) -> float | None:
    """The weighted standard deviation; for a constant outcome, its size."""
    if response.values is None:
        return None
    y = response.y - offset
    weights = np.broadcast_to(response.weights * response.frequencies, y.shape)
    center = float(np.average(y, weights=weights))
    spread = math.sqrt(np.average((y - center) ** 2, weights=weights))
    return spread if spread > 1e-14 * abs(center) else abs(center) or 1.0


class GaussianOutcome(OutcomeDistribution):
    @property
    def sigma(self) -> Any:
        return self.parameters[0]

    @property
    def location(self) -> Any:
        return self.link.to_parameter(self.eta, self.math)

    def log_density(self, y: Any) -> Any:
        m, weights = self.math, self.response.weights
        squares = (y - self.location) ** 2 * weights
        return squares * (-0.5 / self.sigma**2) - m.log(self.sigma) + 0.5 * m.log(weights / (2 * math.pi))

    def log_tails(self, y: Any) -> Tails:
        scores = (y - self.location) * (self.response.weights**0.5 / self.sigma)
        return Tails(*Probit().log_probabilities(scores, self.math))

    def cdf(self, y: Array) -> Array:
        return np.asarray(special.ndtr((y - self.location) * (np.sqrt(self.response.weights) / self.sigma)))

    def variance(self) -> Array:
        return np.asarray(self.sigma**2 / self.response.weights + np.zeros_like(self.eta))

    def simulate(self, rng: np.random.Generator) -> Array:
        return np.asarray(
            self.location + rng.standard_normal(self.eta.shape) * self.sigma / np.sqrt(self.response.weights)
        )

    def predictor_derivatives(self, y: Array) -> tuple[list[Array], dict[tuple[int, int], Array]] | None:
        """Of l = -log(sigma) - z^2 / 2, with z = (y - eta) sqrt(weight) / sigma, in eta and in log(sigma)."""
        if self.link.name != "identity":
            return None
        precision, residuals = self.response.weights / self.sigma**2, y - self.location
        score = residuals * precision
        squares = score * residuals
        return [score, squares - 1], {(0, 0): precision, (0, 1): 2 * score, (1, 1): 2 * squares}

    def exponential_moment(self, rate: float) -> Array:
        if self.link.name != "identity":
            return super().exponential_moment(rate)
        return np.exp((rate * self.sigma) ** 2 / (2 * self.response.weights))

    def deviance(self, y: Array) -> Array:
        return (y - self.location) ** 2 * self.response.weights / self.as_in_glm().sigma ** 2

    def as_in_glm(self) -> Self:
        return self if self.varies_by_row(self.sigma) else replace(self, parameters=[1.0])

    def pymc(self) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.Normal, {"mu": self.location, "sigma": self.sigma * self.response.weights**-0.5}


class GaussianFamily(Family):
    name = "gaussian"
    links = (Identity(), Log())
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

    def with_link(self, name: object) -> Self:
        changed = super().with_link(name)
        changed.normal_errors = changed.link.name == "identity"
        return changed

    @property
    def can_separate(self) -> bool:
        """Under the log link, outcomes that are at most zero on average are fitted best by a mean of zero."""
        return not self.normal_errors

    @property
    def noise_can_vanish(self) -> bool:
        return self.normal_errors

    def default_spread(self, response: Response, offset: Array) -> float | None:
        return outcome_spread(response, offset) if self.normal_errors else 1.0

    def noise_unit(self, response: Response, offset: Array) -> float | None:
        return outcome_spread(response, offset if self.normal_errors else np.zeros(len(offset)))

    def start_eta(self, response: Response) -> Array:
        if self.normal_errors:
            return response.y
        return np.log(np.maximum(response.y, _LEAST_START * (np.abs(response.y).mean() or 1.0)))

    def start_parameters(self, response: Response, eta: Array, counts: Array) -> list[float]:
        return [math.sqrt(np.average(response.weights * (response.y - self.link.inverse(eta)) ** 2, weights=counts))]
