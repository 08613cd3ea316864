"""Times to an event, with P(Y > t) = exp(-(t / mu)^shape). The hazard rises with time if the shape is above 1."""

import math
from typing import Any

import numpy as np
from scipy import special

from bayesreg.arguments import Array
from bayesreg.families.base import FamilyParameter
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.families.links import LARGEST_LOG, ComplementaryLogLog, uncapped_mean
from bayesreg.families.log_location import LogLocationFamily
from bayesreg.families.response import Response
from bayesreg.families.tails import Tails

SHAPE = FamilyParameter("shape", "lognormal(0.5, 1)", noise_power=-1.0, governs="spread")
_GUMBEL_SD = math.pi / math.sqrt(6)  # Of shape * log(y).


class WeibullOutcome(OutcomeDistribution):
    support = (0.0, np.inf)

    @property
    def shape(self) -> Any:
        return self.parameters[0]

    def log_cumulative_hazard(self, y: Any) -> Any:
        return self.shape * (self.math.log(y) - self.eta)

    def log_density(self, y: Any) -> Any:
        m, log_hazard = self.math, self.log_cumulative_hazard(y)
        with np.errstate(over="ignore"):
            return m.log(self.shape) - m.log(y) + log_hazard - m.exp(log_hazard)

    def log_tails(self, y: Any) -> Tails:
        return Tails(*ComplementaryLogLog().log_probabilities(self.log_cumulative_hazard(y), self.math))

    def cdf(self, y: Array) -> Array:
        with np.errstate(divide="ignore"):
            return -np.expm1(-uncapped_mean(self.log_cumulative_hazard(np.maximum(y, 0))))

    def _log_moment(self, order: int) -> Array:
        """log E[(y / mu)^order]."""
        return special.gammaln(1 + order / self.shape)

    def mean(self) -> Array:
        return self.link.inverse(self.eta + self._log_moment(1))

    def expected_slope(self) -> Array:
        return self.mean()

    def variance(self) -> Array:
        with np.errstate(over="ignore"):
            return self.mean() ** 2 * np.expm1(np.minimum(self._log_moment(2) - 2 * self._log_moment(1), LARGEST_LOG))

    def information(self) -> Array:
        return self.shape**2 + np.zeros_like(self.eta)

    def link_variance(self, between: Array) -> Array:
        return _GUMBEL_SD**2 / self.information()

    def simulate(self, rng: np.random.Generator) -> Array:
        noise = np.log(rng.standard_exponential(self.eta.shape)) / self.shape
        return np.maximum(uncapped_mean(self.eta + noise), 1e-300)

    def pymc(self) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.Weibull, {"alpha": self.shape, "beta": pm.math.exp(self.eta)}


class WeibullFamily(LogLocationFamily):
    name = "weibull"
    has_proportional_hazards = True
    distribution = WeibullOutcome
    parameters = (SHAPE,)
    parameters_in_mean = ("shape",)
    equation = "weibull(scale mu, shape)"

    def start_parameters(self, response: Response, eta: Array, counts: Array) -> list[float]:
        """The right tail is so light that a start must also allow for the longest time."""
        residuals = np.log(response.y) - eta
        by_spread = _GUMBEL_SD / math.sqrt(np.average(residuals**2, weights=counts) + 1e-300)
        return [min(by_spread, (math.log(counts.sum() + 1) + 1) / max(float(residuals.max()), 1e-150))]
