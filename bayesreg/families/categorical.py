"""Categories in no order, such as choices. Each but the first has a predictor: its log odds against the first."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import special

from bayesreg.arguments import Array
from bayesreg.design.columns import Labels
from bayesreg.design.expressions import Evaluator
from bayesreg.design.matrix import MEAN
from bayesreg.design.syntax import Node
from bayesreg.families.base import FamilyParameter, KernelPiece
from bayesreg.families.categories import CategoryFamily, CategoryOutcome
from bayesreg.families.links import LogOdds
from bayesreg.families.response import Response

_HALF_A_ROW = 0.5


class CategoricalOutcome(CategoryOutcome):
    """``eta`` is the second category's log odds, and the parameters are those of the later ones."""

    def _log_odds(self) -> Array:
        return self._by_category([0.0, self.eta, *self.parameters])

    def log_density(self, y: Any) -> Any:
        if self.math.is_numeric:
            log_odds = self._log_odds()
            log_odds -= log_odds.max(axis=0)
            return self._picked(log_odds, y) - np.log(np.exp(log_odds).sum(axis=0))
        m, etas = self.math, [self.eta, *self.parameters]
        largest = functools.reduce(m.held_maximum, etas, np.float64(0.0))
        chosen = sum(m.equal(y, code) * eta for code, eta in enumerate(etas, start=1))
        total = sum((m.exp(eta - largest) for eta in etas), m.exp(-largest))
        return chosen - largest - m.log1p(total - 1)  # PyTensor would put its own shift into a plain log of this.

    def probabilities(self) -> Array:
        return special.softmax(self._log_odds(), axis=0)

    def expected_slope(self) -> Array:
        return self.probabilities()[1] * (1 - self.mean())

    def information(self) -> Array:
        probabilities = self.probabilities()
        return probabilities[1] * (probabilities[0] + probabilities[2:].sum(axis=0))

    def link_variance(self, between: Array) -> Array:
        return np.full_like(self.eta, math.pi**2 / 3)

    def predictor_derivatives(self, y: Array) -> tuple[list[Array], dict[tuple[int, int], Array]]:
        """The score of category k is [y = k] - p_k, and the curvature is diag(p) - p p'."""
        chances = self.probabilities()[1:]
        scores = [(y == code) - chance for code, chance in enumerate(chances, start=1)]
        pairs = ((j, k) for j in range(len(chances)) for k in range(j, len(chances)))
        return scores, {(j, k): chances[j] * ((j == k) - chances[k]) for j, k in pairs}


class CategoricalFamily(CategoryFamily):
    name = "categorical"
    links = (LogOdds(),)
    distribution = CategoricalOutcome
    equation = "categorical(softmax of the log odds)"
    predictor_for_each_category = True
    most_categories = 60

    def parameters_for(self, categories: Sequence[str]) -> tuple[FamilyParameter, ...]:
        return tuple(
            FamilyParameter(f"{MEAN}[{each}]", "", lower=-math.inf, role="category") for each in categories[2:]
        )

    def read_labels(self, node: Node, evaluator: Evaluator) -> Labels:
        """The categories that occur. One that does not could have no finite coefficients."""
        value = evaluator.value(node)
        if isinstance(value, Labels):
            return value.recoded(evaluator.checked_levels(node, value))
        numbers = evaluator.numeric(node)
        self.refuse(numbers != np.round(numbers), numbers, node, evaluator, "a label or a whole number")
        return evaluator.labels(node)

    def kernel_pieces(self, response: Response) -> Iterator[KernelPiece]:
        """With numbers for labels, so that all outcomes of so many categories share their machine code."""
        yield KernelPiece(self.with_categories([str(k) for k in range(len(self.categories))]), slice(None), response)

    def observed_log_odds(self, response: Response, counts: Array | None = None) -> Array:
        """Of each category but the first."""
        totals = np.bincount(response.y.astype(np.intp), counts, len(self.categories)) + _HALF_A_ROW
        return np.log(totals[1:] / totals[0])

    def default_center(self, response: Response, offset: Array) -> float | None:
        """No category is favoured, so that prior predictions do not lean on the outcome."""
        return 0.0 - response.average(offset)

    def neutral_parameters(self) -> list[float]:
        return [0.0] * len(self.parameters)

    def start_eta(self, response: Response) -> Array:
        return np.full(len(response.y), self.observed_log_odds(response)[0])

    def start_parameters(self, response: Response, eta: Array, counts: Array) -> list[float]:
        return self.observed_log_odds(response, counts)[1:].tolist()
