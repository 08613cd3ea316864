"""Proportions that may be exactly 0 or 1 (Kubinec, 2023, "Ordered beta regression").

One linear predictor does two jobs. Two thresholds sort a row into 0, between and 1, as in an ordinal model; and a row
that is between has a beta distribution with mean mu.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from bayesreg.arguments import Array
from bayesreg.design.expressions import Evaluator
from bayesreg.design.syntax import Node
from bayesreg.errors import DataError
from bayesreg.families.base import Family
from bayesreg.families.beta import PHI, BetaFamily, BetaOutcome
from bayesreg.families.distribution import SATURATED, OutcomeDistribution
from bayesreg.families.links import Logit
from bayesreg.families.response import Response
from bayesreg.families.thresholds import cumulative_shares, matching_thresholds, threshold_parameters

_LOGIT = Logit()
_EDGE = 20.0
_STEP = 1e-4


class OrderedBetaOutcome(OutcomeDistribution):
    support = (0.0, 1.0)

    @property
    def between(self) -> BetaOutcome:
        return BetaOutcome(self.link, self.eta, self.parameters[:1], self.response, self.math)

    def log_chances(self) -> tuple[Any, Any, Any]:
        """Of a 0, of a value between, and of a 1."""
        m, (_, low, high) = self.math, self.parameters
        inside = _LOGIT.log_between(low - self.eta, high - self.eta, high - low, m)
        return -m.softplus(self.eta - low), inside, -m.softplus(high - self.eta)

    def log_density(self, y: Any) -> Any:
        m, (of_zero, of_between, of_one) = self.math, self.log_chances()
        is_between = (y > 0) & (y < 1)
        # Harmless values in the other rows leave no NaN in a gradient.
        density = self.between.at(m.where(is_between, self.eta, 0.0)).log_density(m.where(is_between, y, 0.5))
        return m.where(is_between, of_between + density, m.where(y > 0, of_one, of_zero))

    def _chances(self) -> list[Array]:
        return [np.exp(each) for each in self.log_chances()]

    def cdf(self, y: Array) -> Array:
        zero, between, _ = self._chances()
        return np.where(y < 0, 0.0, np.where(y >= 1, 1.0, zero + between * self.between.cdf(y)))

    def rank_range(self, y: Array) -> tuple[Array, Array]:
        reached = self.cdf(y)
        return np.where(y <= 0, 0.0, np.where(y >= 1, 1 - self._chances()[2], reached)), reached

    def mean(self) -> Array:
        _, between, one = self._chances()
        return between * self.between.mean() + one

    def expected_slope(self) -> Array:
        return (self.at(self.eta + _STEP).mean() - self.at(self.eta - _STEP).mean()) / (2 * _STEP)

    def variance(self) -> Array:
        (zero, between, one), mean, beta = self._chances(), self.mean(), self.between
        return zero * mean**2 + between * (beta.variance() + (beta.mean() - mean) ** 2) + one * (1 - mean) ** 2

    def information(self) -> Array:
        """The sorting's, and the beta's in the rows that are between."""
        zero, between, one = self._chances()
        of_sorting = zero * (1 - zero) ** 2 + between * (zero - one) ** 2 + one * (1 - one) ** 2
        if self.response.values is not None:
            between = (self.response.y > 0) & (self.response.y < 1)
        return of_sorting + between * self.between.information()

    def link_variance(self, between: Array) -> Array:
        return self.variance() / np.maximum(self.expected_slope(), 1e-150) ** 2

    def perfect_eta(self, y: Array) -> Array:
        return np.clip(special.logit(y), -SATURATED, SATURATED)

    def simulate(self, rng: np.random.Generator) -> Array:
        (zero, _, one), rank = self._chances(), rng.random(self.eta.shape)
        return np.where(rank < zero, 0.0, np.where(rank >= 1 - one, 1.0, self.between.simulate(rng)))


class OrderedBetaFamily(Family):
    name = "ordered_beta"
    links = (_LOGIT,)
    distribution = OrderedBetaOutcome
    parameters = (PHI, *threshold_parameters(["0", "between", "1"], (-_EDGE, _EDGE), "no outcome lies beyond it"))
    parameters_in_mean = tuple(parameter.name for parameter in parameters[1:])
    equation = "0, beta(mean mu, precision phi) or 1, as the thresholds sort logit(mu)"
    mean_is_linked = False

    @property
    def can_separate(self) -> bool:
        return True

    @property
    def noise_can_vanish(self) -> bool:
        return False

    def read_values(self, node: Node, evaluator: Evaluator) -> Array:
        values = evaluator.numeric(node)
        self.refuse((values < 0) | (values > 1), values, node, evaluator, "a proportion from 0 to 1")
        if np.all((values == 0) | (values == 1)):
            raise DataError(f"{node.text} is only ever 0 or 1, so nothing lies between. Use family='binomial'.")
        return values

    def can_hold(self, y: Array) -> bool:
        between = y[(y > 0) & (y < 1)]
        return bool(len(between)) and super().can_hold(between)

    def neutral_parameters(self) -> list[float]:
        return [1.0, -1.0, 1.0]

    def start_eta(self, response: Response) -> Array:
        """A 0 or a 1 goes where the more extreme of the other rows are."""
        between = response.y[(response.y > 0) & (response.y < 1)]
        low, high = np.quantile(between, [0.1, 0.9]) if len(between) else (0.1, 0.9)
        filled = np.where(response.y <= 0, low, np.where(response.y >= 1, high, response.y))
        return BetaFamily().start_eta(replace(response, values=filled))

    def start_parameters(self, response: Response, eta: Array, counts: Array) -> list[float]:
        codes = 1.0 * (response.y > 0) + (response.y >= 1)
        (phi,) = BetaFamily().start_parameters(response, eta, counts * (codes == 1))
        return [phi, *matching_thresholds(_LOGIT, eta, counts, cumulative_shares(codes, counts, 3))]
