"""A chance of zero, and otherwise a positive outcome from any family."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayesreg.arguments import Array
from bayesreg.design.expressions import Evaluator
from bayesreg.design.syntax import Node
from bayesreg.errors import DataError
from bayesreg.families.base import Family, Outcome
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.families.response import Response
from bayesreg.families.tails import Tails
from bayesreg.families.wrapper import WrappedFamily, WrappedOutcome
from bayesreg.families.zero_inflation import ZERO_PROB

_OF_A_ZERO = 1e-12  # A zero says nothing of the mean, but a weight of nothing at all would be divided by.
_STEP = 1e-4
_SURELY_ONE = -200.0  # Below this linear predictor every positive count is 1, and the chance of one would underflow.


class HurdleOutcome(WrappedOutcome):
    """Zero with probability ``zero_prob``, the last parameter. Otherwise the inner family, given that it is not 0."""

    @property
    def zero_prob(self) -> Any:
        return self.parameters[-1]

    @property
    def inner(self) -> OutcomeDistribution:
        inner = super().inner
        return inner.at(np.maximum(self.eta, _SURELY_ONE)) if self.discrete and self.math.is_numeric else inner

    def _log_positive(self) -> Any:
        """The log of the chance that the inner family's outcome is above zero."""
        return self.math.log1mexp(self.inner.log_zero_chance()) if self.discrete else 0.0

    def _where_positive(self, y: Any) -> tuple["HurdleOutcome", Any]:
        """With harmless values in the rows that are zero, so that those leave no NaN in a gradient."""
        return self.at(self.math.where(y > 0, self.eta, 0.0)), self.math.where(y > 0, y, 1.0)

    def log_density(self, y: Any) -> Any:
        m, (positive, above_zero) = self.math, self._where_positive(y)
        given_positive = positive.inner.log_density(above_zero) - positive._log_positive()
        return m.where(y > 0, m.log1p(-self.zero_prob) + given_positive, m.log(self.zero_prob))

    def outcome_term(self, y: Any) -> Any:
        """That of the counts, which must be zero at y = 0."""
        return super().inner.outcome_term(y)

    def log_tails(self, y: Any) -> Tails:
        m, (positive, above_zero) = self.math, self._where_positive(y)
        given_positive = positive.inner.log_tails(above_zero).above - positive._log_positive()
        above = m.log1p(-self.zero_prob) + m.where(y > 0, given_positive, 0.0)
        return Tails(m.log1mexp(above), above)

    def cdf(self, y: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.where(y < 0, 0.0, np.exp(self.log_tails(y).below))

    def rank_range(self, y: Array) -> tuple[Array, Array]:
        before, reached = super().rank_range(y)
        return np.where(y > 0, before, 0.0), reached

    def _positive_mean(self) -> Array:
        return self.inner.mean() * np.exp(-self._log_positive())

    def mean(self) -> Array:
        return (1 - self.zero_prob) * self._positive_mean()

    def _positive_variance(self) -> Array:
        inner = self.inner
        if not self.discrete:
            return inner.variance()
        squares = (inner.variance() + inner.mean() ** 2) * np.exp(-self._log_positive())
        zeros = np.exp(inner.log_zero_chance())
        return np.where(zeros < 1e-12, inner.variance(), np.maximum(squares - self._positive_mean() ** 2, 0.0))

    def variance(self) -> Array:
        return (1 - self.zero_prob) * (self._positive_variance() + self.zero_prob * self._positive_mean() ** 2)

    def expected_slope(self) -> Array:
        return (self.at(self.eta + _STEP).mean() - self.at(self.eta - _STEP).mean()) / (2 * _STEP)

    def information(self) -> Array:
        """Of a positive row. For counts it is the share of the inner variance that is left without the zeros."""
        of_positive = self.inner.information()
        if self.discrete:
            of_positive = of_positive * np.maximum(self._positive_variance() / self.inner.variance(), _OF_A_ZERO)
        if self.response.values is None:
            return (1 - self.zero_prob) * of_positive
        return of_positive * np.where(self.response.y > 0, 1.0, _OF_A_ZERO)

    def simulate(self, rng: np.random.Generator) -> Array:
        positive = self.inner.simulate_positive(rng) if self.discrete else self.inner.simulate(rng)
        return np.where(rng.random(self.eta.shape) >= self.zero_prob, positive, 0.0)

    def perfect_eta(self, y: Array) -> Array:
        return np.where(y > 0, self.inner.perfect_eta(np.where(y > 0, y, 1.0)), self.eta)


class HurdleFamily(WrappedFamily):
    distribution = HurdleOutcome

    def __init__(self, inner: Family, if_overdispersed: str | None = None) -> None:
        """``if_overdispersed`` names the family to suggest where the counts vary more than this one allows."""
        super().__init__(inner)
        self.name, self.links, self.takes_weights = f"hurdle_{inner.name}", inner.links[:1], False
        self.parameters = (*inner.parameters, replace(ZERO_PROB, at_edge="no outcome is zero", stands_apart=True))
        given = ", given that it is above 0" if inner.discrete else ""
        self.equation = f"0 with probability zero_prob, otherwise {inner.equation}{given}"
        self.remedies = {"dispersion": f"try family={if_overdispersed!r}"} if if_overdispersed else {}
        in_mean = [each.name for each in inner.parameters] if inner.discrete else inner.parameters_in_mean
        self.parameters_in_mean, self.mean_is_linked = (*in_mean, ZERO_PROB.name), False

    @property
    def can_separate(self) -> bool:
        return True

    def read_outcome(self, parts: Sequence[Node], evaluator: Evaluator, trials: Array | None) -> Outcome:
        outcome = Family.read_outcome(self, parts, evaluator, trials)
        if not outcome.values.any():
            raise DataError(f"{parts[0].text} is 0 in every row, so nothing shows how large its other values are.")
        return outcome

    def read_values(self, node: Node, evaluator: Evaluator) -> Array:
        if self.discrete:
            return super().read_values(node, evaluator)
        values = evaluator.numeric(node)
        self.refuse(values < 0, values, node, evaluator, "0 or above")
        return values

    def can_hold(self, y: Array) -> bool:
        return self.inner.can_hold(y[y != 0])

    def default_center(self, response: Response, offset: Array) -> float | None:
        if response.values is None:
            return None
        positive = response.y > 0
        return self.inner.default_center(response[positive], offset[positive])

    def _with_zeros_filled(self, response: Response) -> Response:
        positive = response.y > 0
        typical = np.median(response.y[positive]) if positive.any() else 1.0
        return replace(response, values=np.where(positive, response.y, typical))

    def start_eta(self, response: Response) -> Array:
        return self.inner.start_eta(self._with_zeros_filled(response))

    def start_parameters(self, response: Response, eta: Array, counts: Array) -> list[float]:
        zeros = float(np.average(response.y == 0, weights=counts))
        of_positive = np.where(response.y > 0, counts, _OF_A_ZERO * counts)
        others = self.inner.start_parameters(self._with_zeros_filled(response), eta, of_positive)
        return [*others, min(max(zeros, 1e-3), 1 - 1e-3)]
