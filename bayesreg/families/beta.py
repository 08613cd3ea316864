"""Proportions strictly between 0 and 1: the variance is mu (1 - mu) / (1 + phi)."""

from typing import Any

import numpy as np
from scipy import special

from bayesreg.arguments import Array
from bayesreg.families.base import Family, FamilyParameter
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.families.links import Logit
from bayesreg.families.response import Response
from bayesreg.families.tails import Tails, tails_of_log_odds

PHI = FamilyParameter("phi", "lognormal(2, 2)", noise_power=-0.5, governs="spread")


class BetaOutcome(OutcomeDistribution):
    support = (0.0, 1.0)

    @property
    def phi(self) -> Any:
        return self.parameters[0]

    def shapes(self) -> tuple[Any, Any]:
        """a = mu phi, and b = (1 - mu) phi."""
        return self.math.sigmoid(self.eta) * self.phi, self.math.sigmoid(-self.eta) * self.phi

    def log_density(self, y: Any) -> Any:
        (a, b), m = self.shapes(), self.math
        return m.gammaln(self.phi) - m.gammaln(a) - m.gammaln(b) + (a - 1) * m.log(y) + (b - 1) * m.log1p(-y)

    def log_tails(self, y: Any) -> Tails:
        m = self.math
        return tails_of_log_odds(m.beta_log_odds(*self.shapes(), m.log(y) - m.log1p(-y)), m)

    def cdf(self, y: Array) -> Array:
        return special.betainc(*np.maximum(self.shapes(), 1e-300), np.clip(y, 0, 1))

    def variance(self) -> Array:
        return self.link.slope(self.eta) / (1 + self.phi)

    def information(self) -> Array:
        """(phi mu (1 - mu))^2 (trigamma(a) + trigamma(b)), which stays near 1 however small a shape gets."""
        a, b = self.shapes()
        of_a, of_b = (1 + shape**2 * special.zeta(2, shape + 1) for shape in (a, b))
        return np.asarray((b**2 * of_a + a**2 * of_b) / self.phi**2)

    def simulate(self, rng: np.random.Generator) -> Array:
        return np.clip(rng.beta(*np.maximum(self.shapes(), 1e-300)), 1e-300, 1 - 2.0**-53)

    def pymc(self) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        a, b = self.shapes()
        return pm.Beta, {"alpha": a, "beta": b}


class BetaFamily(Family):
    name = "beta"
    links = (Logit(),)
    distribution = BetaOutcome
    parameters = (PHI,)
    equation = "beta(mean mu, precision phi)"
    several_peaks = True
    has_tails = True

    def start_eta(self, response: Response) -> Array:
        return self.link.forward(np.clip(response.y, 1e-4, 1 - 1e-4))

    def start_parameters(self, response: Response, eta: Array, counts: Array) -> list[float]:
        noise = np.sum(counts * (response.y - self.link.inverse(eta)) ** 2)
        return [max(0.5, float(np.sum(counts * self.link.slope(eta)) / (noise + 1e-300)) - 1)]
