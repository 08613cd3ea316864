"""Successes out of trials, where each row's chance of success is a draw from a beta with mean mu and precision phi."""

import math
from typing import Any

import numpy as np
from scipy import special

from bayesreg.arguments import Array
from bayesreg.errors import DataError
from bayesreg.families.base import FamilyParameter
from bayesreg.families.binomial import BinomialFamily, BinomialOutcome
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.families.links import ComplementaryLogLog, Logit, Math, Probit
from bayesreg.families.response import Response

PHI = FamilyParameter(
    "phi",
    lambda _spread, weight: f"lognormal({2 - math.log(weight)!r}, 2)",
    edge=(0.0, 1e6),
    at_edge="the successes vary no more than binomial ones do",
    governs="spread",
)
_MOST_TERMS = 2000  # Up to this many trials the CDF is a sum; beyond, the beta's own scatter is nearly all there is.
_NODES = 200


def _of_factorial(count: Any, m: Math) -> Any:
    """log(count!) - count log(count + 8) + count, which stays small."""
    return m.gammaln_remainder(count + 1) + m.log(count + 9) + count * m.log1p(1 / (count + 8)) - 1


class BetaBinomialOutcome(BinomialOutcome):
    @property
    def phi(self) -> Any:
        return self.parameters[0]

    def shapes(self) -> tuple[Any, Any]:
        """a = mu phi, and b = (1 - mu) phi."""
        log_yes, log_no = self.link.log_probabilities(self.eta, self.math)
        return self.math.exp(log_yes) * self.phi + 1e-300, self.math.exp(log_no) * self.phi + 1e-300

    def log_density(self, y: Any) -> Any:
        """Nine log gammas, which with millions of trials would cancel all their digits.

        In Stirling's form their large parts make the G statistic of the table [[y, a], [n - y, b]], with 8 added to
        each cell and total. Each of its ratios is 1 plus a multiple of the table's determinant.
        """
        (a, b), m, trials, phi = self.shapes(), self.math, self.trials, self.phi
        misses = m.held_maximum(trials - y, 0.0)  # Or the compiler adds b to the trials first, and a small b is lost.
        determinant, yes, no = y * b - misses * a, y + a + 8, misses + b + 8
        misfit = (
            y * m.log1p((8 * b + determinant) / (trials + 8) / yes)
            + misses * m.log1p((8 * a - determinant) / (trials + 8) / no)
            + a * m.log1p((8 * misses - determinant) / (phi + 8) / yes)
            + b * m.log1p((8 * y + determinant) / (phi + 8) / no)
        )
        rest = m.gammaln_remainder
        remainders = rest(y + a) + rest(misses + b) - rest(trials + phi) - rest(a) - rest(b) + rest(phi)
        return remainders - misfit + (_of_factorial(trials, m) - _of_factorial(y, m) - _of_factorial(misses, m))

    def cdf(self, y: Array) -> Array:
        y = np.floor(y)
        inside = self._summed_cdf(y) if np.max(self.trials) <= _MOST_TERMS else self._integrated_cdf(y)
        return np.where(y < 0, 0.0, np.where(y >= self.trials, 1.0, np.minimum(inside, 1.0)))

    def _summed_cdf(self, y: Array) -> Array:
        """P(k + 1) / P(k) = (n - k) (a + k) / ((k + 1) (b + n - k - 1))."""
        (a, b), trials = self.shapes(), self.trials
        log_chance = self.log_density(np.zeros(()))
        total = np.exp(log_chance) + np.zeros_like(y)
        for k in range(int(min(np.max(y, initial=0), np.max(trials) - 1))):
            left = np.maximum(trials - k, 1)
            log_chance = log_chance + np.log(left * (a + k)) - np.log((k + 1) * (b + (left - 1)))
            total += np.exp(log_chance) * (k < y)
        return total

    def _integrated_cdf(self, y: Array) -> Array:
        """P(Y <= y) = P(p < q), for the row's chance p ~ beta(a, b) and q ~ beta(y + 1, n - y).

        The narrower of the two is cut into equally likely slices, and the other's CDF is averaged over them.
        """
        (a, b), c, d = self.shapes(), np.maximum(y + 1, 1), np.maximum(self.trials - y, 1)
        slices_q = c + d > a + b
        narrow = np.where(slices_q, c, a), np.where(slices_q, d, b)
        wide = np.where(slices_q, a, c), np.where(slices_q, b, d)
        slices = (special.betaincinv(*narrow, (k + 0.5) / _NODES) for k in range(_NODES))
        wide_is_less = sum(special.betainc(*wide, point) for point in slices) / _NODES
        return np.where(slices_q, wide_is_less, 1 - wide_is_less)

    def variance(self) -> Array:
        return super().variance() * (self.phi + self.trials) / (self.phi + 1)

    def link_variance(self, between: Array) -> Array:
        return super().link_variance(between) * (self.phi + 2) / (self.phi + 1)

    def simulate(self, rng: np.random.Generator) -> Array:
        return rng.binomial(np.asarray(self.trials).astype(np.int64), rng.beta(*self.shapes())).astype(np.float64)

    def pymc(self) -> tuple[Any, dict[str, Any]]:
        import pymc as pm
        import pytensor.tensor as pt

        a, b = self.shapes()
        return pm.BetaBinomial, {"n": pt.cast(self.trials, "int64"), "alpha": a, "beta": b}


class BetaBinomialFamily(BinomialFamily):
    name = "beta_binomial"
    links = (Logit(), Probit(), ComplementaryLogLog())
    distribution: type[OutcomeDistribution] = BetaBinomialOutcome
    parameters = (PHI,)
    equation = "beta_binomial({trials}, mean mu, precision phi)"
    exponential = False
    has_tails = False
    remedies = {}

    def typical_weight(self, response: Response) -> float:
        """How far a chance strays, for its size, goes by the smaller of mu phi and (1 - mu) phi."""
        if response.values is None:
            return 1.0
        counts = np.broadcast_to(response.frequencies, len(response.y))
        share = (counts @ response.y + 0.5) / (counts @ response.trials + 1)
        return float(4 * share * (1 - share))

    def check_response(self, response: Response, name: str) -> None:
        if np.all(response.trials == 1):
            raise DataError(
                "With one trial a row, nothing shows how the chance of success varies, so phi has no meaning. Use "
                f"family='binomial', or give the trials, as in '{name} | trials(n) ~ x'."
            )

    def start_parameters(self, response: Response, eta: Array, counts: Array) -> list[float]:
        binomial = BinomialOutcome(self.link, eta, (), response)
        excess = np.sum(counts * ((response.y - binomial.expected()) ** 2 - binomial.variance()))
        correlation = excess / (np.sum(counts * binomial.variance() * (response.trials - 1)) + 1e-300)
        return [1 / float(np.clip(correlation, min(1e-3, 0.1 / np.max(response.trials)), 0.8)) - 1]
