"""Positive outcomes whose spread grows in proportion to their mean."""

import math
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import special

from bayesreg.arguments import Array
from bayesreg.families.base import Family, FamilyParameter
from bayesreg.families.bounded_links import PositiveIdentity, Reciprocal
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.families.links import Log, uncapped_mean
from bayesreg.families.response import Response
from bayesreg.families.tails import Tails, tails_of_log_odds


def _default_shape(_spread: float, weight: float) -> str:
    return f"lognormal({1 - math.log(weight)!r}, 2)"


SHAPE = FamilyParameter("shape", _default_shape, noise_power=-0.5, governs="spread")


class GammaOutcome(OutcomeDistribution):
    support = (0.0, np.inf)

    @property
    def shape(self) -> Any:
        """A row of weight w is like the mean of w rows."""
        return self.parameters[0] * self.response.weights

    def log_density(self, y: Any) -> Any:
        m, shape = self.math, self.shape
        log_ratio = m.log(y) - self.log_mean
        with np.errstate(invalid="ignore"):
            misfit = log_ratio - m.exp(log_ratio)
        if self.link.is_bounded:
            misfit = m.where(self.eta > 0, misfit, -np.inf)
        return shape * misfit + (shape * m.log(shape) - m.gammaln(shape)) - m.log(y)

    def log_tails(self, y: Any) -> Tails:
        m = self.math
        return tails_of_log_odds(m.gamma_log_odds(self.shape, m.log(self.shape) + m.log(y) - self.log_mean), m)

    def cdf(self, y: Array) -> Array:
        return special.gammainc(self.shape, uncapped_mean(-self.log_mean, self.shape * np.maximum(y, 0)))

    def variance(self) -> Array:
        return self.mean() ** 2 / self.shape

    def simulate(self, rng: np.random.Generator) -> Array:
        noise = np.maximum(rng.standard_gamma(self.shape, self.eta.shape) / self.shape, 1e-300)
        return np.maximum(uncapped_mean(self.log_mean, noise), 1e-300)

    def as_in_glm(self) -> Self:
        return self if self.varies_by_row(self.parameters[0]) else replace(self, parameters=[1.0])

    def pymc(self) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.Gamma, {"alpha": self.shape, "beta": self.shape * pm.math.exp(-self.log_mean)}


class GammaFamily(Family):
    name = "gamma"
    links = (Log(), PositiveIdentity(), Reciprocal())
    distribution = GammaOutcome
    parameters = (SHAPE,)
    equation = "gamma(mean mu, shape{weight})"
    weight_form = " * {}"
    exponential = True
    pearson_dispersion = True
    takes_weights = True
    has_tails = True

    def start_parameters(self, response: Response, eta: Array, counts: Array) -> list[float]:
        deviances = self.at(eta, [1.0], response).deviance(response.y)
        return [1 / float(np.average(deviances, weights=counts) + 1e-300)]
