"""Positive outcomes whose log is normal. ``mu`` is their median."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from bayesreg.arguments import Array
from bayesreg.families.base import FamilyParameter
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.families.gaussian import GaussianOutcome
from bayesreg.families.links import Identity, uncapped_mean
from bayesreg.families.log_location import LogLocationFamily
from bayesreg.families.response import Response
from bayesreg.families.tails import Tails

SIGMA = FamilyParameter("sigma", "exponential(1)", noise_power=1.0, governs="spread")


class LogNormalOutcome(OutcomeDistribution):
    support = (0.0, np.inf)

    @property
    def sigma(self) -> Any:
        return self.parameters[0]

    @property
    def of_log(self) -> GaussianOutcome:
        return GaussianOutcome(Identity(), self.eta, self.parameters, replace(self.response, values=None), self.math)

    def log_density(self, y: Any) -> Any:
        return self.of_log.log_density(self.math.log(y)) - self.math.log(y)

    def log_tails(self, y: Any) -> Tails:
        return self.of_log.log_tails(self.math.log(y))

    def cdf(self, y: Array) -> Array:
        with np.errstate(divide="ignore"):
            return self.of_log.cdf(np.log(np.maximum(y, 0)))

    def mean(self) -> Array:
        return self.link.inverse(self.eta + self.sigma**2 / 2)

    def expected_slope(self) -> Array:
        return self.mean()

    def variance(self) -> Array:
        with np.errstate(over="ignore"):
            return self.mean() ** 2 * np.expm1(self.sigma**2)

    def information(self) -> Array:
        return self.of_log.information()

    def link_variance(self, between: Array) -> Array:
        return self.of_log.variance()

    def simulate(self, rng: np.random.Generator) -> Array:
        return np.maximum(uncapped_mean(self.of_log.simulate(rng)), 1e-300)

    def pymc(self) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.LogNormal, {"mu": self.eta, "sigma": self.sigma}


class LogNormalFamily(LogLocationFamily):
    name = "lognormal"
    distribution = LogNormalOutcome
    parameters = (SIGMA,)
    parameters_in_mean = ("sigma",)
    equation = "lognormal(log(mu), sigma)"

    def start_parameters(self, response: Response, eta: Array, counts: Array) -> list[float]:
        return [math.sqrt(np.average((np.log(response.y) - eta) ** 2, weights=counts))]
