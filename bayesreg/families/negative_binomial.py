"""Overdispersed counts: the variance is mu + mu^2 / theta."""

from typing import Any

import numpy as np
from scipy import special

from bayesreg.arguments import Array
from bayesreg.families.base import FamilyParameter
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.families.links import Log, Math, uncapped_mean
from bayesreg.families.poisson import PoissonFamily, poisson_counts, time_after_first_event
from bayesreg.families.response import Response
from bayesreg.families.tails import Tails, tails_of_log_odds

THETA = FamilyParameter(
    "theta",
    "lognormal(1, 2)",
    edge=(0.0, 1e6),
    at_edge="the counts vary no more than Poisson counts do",
    governs="spread",
)


# Below this, in theta and in the counts, the textbook form keeps ten digits, and in NumPy it is the quicker.
_MODEST = 1e4
_NEARLY_ONE = 1 - 1e-15


def _all_but_the_remainders(y: Any, eta: Any, theta: Any, m: Math) -> Any:
    """The textbook form subtracts terms of size theta log(theta), which at 1e16 leave no digits.

    With Stirling's form for log gamma they cancel on paper, and what is left is no larger than y - mu.
    """
    log_y = m.log(y + 1)
    of_the_count = y * log_y - y - m.gammaln(y + 1)
    misfit = y * (eta - log_y) - (y + theta) * m.log1p((m.exp(eta) - (y + 8)) / (y + theta + 8))
    return misfit - theta * m.log1p(8 / theta) + of_the_count


class NegativeBinomialOutcome(OutcomeDistribution):
    support = (0.0, np.inf)
    discrete = True

    @property
    def theta(self) -> Any:
        return self.parameters[0]

    def log_density(self, y: Any) -> Any:
        theta = self.theta
        if not self.math.is_numeric:
            return self._stirling_form(y)
        if max(np.max(theta, initial=0), np.max(y, initial=0)) <= _MODEST:
            return self._textbook_form(y)
        if np.min(theta, initial=1) > 1 / _MODEST:
            return self._stirling_form(y)
        with np.errstate(divide="ignore", invalid="ignore"):  # Stirling's form loses a tiny mu + theta beside its 8.
            return np.where(theta > 1 / _MODEST, self._stirling_form(y), self._textbook_form(y))

    def _stirling_form(self, y: Any) -> Any:
        density = _all_but_the_remainders(y, self.eta, self.theta, self.math)
        return density + self.outcome_term(y) if self.math.with_outcome_term else density

    def _textbook_form(self, y: Any) -> Any:
        m, theta = self.math, self.theta
        odds = self.eta - m.log(theta)
        return m.gammaln(y + theta) - m.gammaln(theta) - m.gammaln(y + 1) + y * odds - (y + theta) * m.softplus(odds)

    def outcome_term(self, y: Any) -> Any:
        """It is zero at y = 0, so it stays apart under zero inflation too."""
        return self.math.gammaln_remainder(y + self.theta) - self.math.gammaln_remainder(self.theta)

    def log_tails(self, y: Any) -> Tails:
        m = self.math
        return tails_of_log_odds(m.beta_log_odds(self.theta, y + 1.0, m.log(self.theta) - self.eta), m)

    def log_zero_chance(self) -> Any:
        return -self.theta * self.math.softplus(self.eta - self.math.log(self.theta))

    def cdf(self, y: Array) -> Array:
        chance = special.expit(np.log(self.theta) - self.eta)
        return np.where(y < 0, 0.0, special.betainc(self.theta, np.maximum(y + 1, 1), chance))

    def variance(self) -> Array:
        mu = self.mean()
        return mu + mu**2 / self.theta

    def simulate(self, rng: np.random.Generator) -> Array:
        return poisson_counts(rng, uncapped_mean(self.eta, rng.standard_gamma(self.theta, self.eta.shape) / self.theta))

    def simulate_positive(self, rng: np.random.Generator) -> Array:
        """The count is a Poisson number of clusters, whose sizes are logarithmic. Here the first is sure to come."""
        left = time_after_first_event(rng, -self.log_zero_chance())
        first = rng.logseries(np.minimum(special.expit(self.eta - np.log(self.theta)), _NEARLY_ONE))
        return first + poisson_counts(rng, uncapped_mean(self.eta, rng.standard_gamma(self.theta * left) / self.theta))

    def pymc(self) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.NegativeBinomial, {"mu": pm.math.exp(self.eta), "alpha": self.theta}


class NegativeBinomialFamily(PoissonFamily):
    name = "negative_binomial"
    links = (Log(),)
    distribution = NegativeBinomialOutcome
    parameters = (THETA,)
    equation = "negative_binomial(mu, theta)"
    outcome_term_parameters = ("theta",)
    remedies = {"zeros": "try family='zero_inflated_negative_binomial'"}

    def start_parameters(self, response: Response, eta: Array, counts: Array) -> list[float]:
        mu = self.link.inverse(eta)
        excess = np.sum(counts * ((response.y - mu) ** 2 - mu)) / np.sum(counts * mu**2)
        return [1 / float(np.clip(excess, 1e-3, 10))]
