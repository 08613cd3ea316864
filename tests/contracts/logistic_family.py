"""A family from outside the package, whole in one file: logistic errors. It has no ``pymc``, as if PyMC lacked it."""

import math

import numpy as np
from scipy import special

from bayesreg.families.base import Family, FamilyParameter
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.families.gaussian import outcome_spread
from bayesreg.families.links import Identity

SD_OVER_SCALE = math.pi / math.sqrt(3)
SCALE = FamilyParameter(
    "scale", lambda spread, _weight: f"exponential({1 / spread!r})", in_outcome_units=True, governs="spread"
)


class LogisticOutcome(OutcomeDistribution):
    @property
    def scale(self):
        return self.parameters[0]

    def log_density(self, y):
        z = (y - self.eta) / self.scale
        return z - 2 * self.math.softplus(z) - self.math.log(self.scale)

    def cdf(self, y):
        return special.expit((y - self.eta) / self.scale)

    def variance(self):
        return (SD_OVER_SCALE * self.scale) ** 2 + np.zeros_like(self.eta)

    def simulate(self, rng):
        return self.eta + self.scale * rng.logistic(size=self.eta.shape)


class LogisticFamily(Family):
    name = "logistic"
    links = (Identity(),)
    distribution = LogisticOutcome
    parameters = (SCALE,)
    equation = "logistic(mu, scale)"

    def default_spread(self, response, offset):
        return outcome_spread(response, offset)

    def start_parameters(self, response, eta, counts):
        return [math.sqrt(np.average((response.y - eta) ** 2, weights=counts)) / SD_OVER_SCALE]
