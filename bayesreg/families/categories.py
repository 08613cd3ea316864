"""What the ordinal and categorical families share. An outcome is the number of its category, counted from zero."""

import copy
from collections.abc import Sequence
from typing import Self

import numpy as np

from bayesreg.arguments import Array
from bayesreg.design.columns import Labels
from bayesreg.design.expressions import Evaluator
from bayesreg.design.syntax import Node
from bayesreg.errors import DataError, listing
from bayesreg.families.base import Family, FamilyParameter, Outcome
from bayesreg.families.distribution import OutcomeDistribution


class CategoryOutcome(OutcomeDistribution):
    """Its mean and variance are those of the category's number."""

    support = (0.0, np.inf)
    discrete = True

    def probabilities(self) -> Array:
        """Shaped like ``eta``, after a first axis for the categories."""
        raise NotImplementedError

    def _by_category(self, values: Sequence[Array | float]) -> Array:
        """One array from a value for each category or threshold, which broadcasts against ``probabilities``."""
        stacked = np.array(np.broadcast_arrays(*values), dtype=np.float64)
        return stacked.reshape(len(stacked), *(1,) * (np.ndim(self.eta) + 1 - stacked.ndim), *stacked.shape[1:])

    def _picked(self, table: Array, codes: Array) -> Array:
        """For each outcome, its category's entry in a table whose first axis is the categories."""
        axes = max(table.ndim - 1, np.ndim(codes))
        table = table.reshape(len(table), *(1,) * (axes + 1 - table.ndim), *table.shape[1:])
        codes = np.reshape(codes, (1,) * (axes + 1 - np.ndim(codes)) + np.shape(codes))
        return np.take_along_axis(table, codes.astype(np.intp), axis=0)[0]

    def cdf(self, y: Array) -> Array:
        cumulative = np.cumsum(self.probabilities(), axis=0)
        reached = self._picked(cumulative, np.clip(np.floor(y), 0, len(cumulative) - 1))
        return np.where(y < 0, 0.0, np.where(y >= len(cumulative) - 1, 1.0, np.minimum(reached, 1.0)))

    def mean(self) -> Array:
        probabilities = self.probabilities()
        return np.tensordot(np.arange(len(probabilities)), probabilities, axes=1)

    def variance(self) -> Array:
        probabilities = self.probabilities()
        codes = self._by_category(range(len(probabilities)))
        return np.sum(probabilities * (codes - np.sum(codes * probabilities, axis=0)) ** 2, axis=0)

    def simulate(self, rng: np.random.Generator) -> Array:
        passed = np.cumsum(self.probabilities()[:-1], axis=0) < rng.random(self.eta.shape)
        return passed.sum(axis=0).astype(np.float64)

    def deviance(self, y: Array) -> Array:
        """A perfect fit gives each row's category a probability of 1."""
        return -2 * self.log_density(y)


class CategoryFamily(Family):
    """It has no parameters until ``with_categories`` gives it those of an outcome."""

    mean_is_linked = False
    has_one_peak = True
    has_categories = True
    most_categories: int

    def parameters_for(self, categories: Sequence[str]) -> tuple[FamilyParameter, ...]:
        raise NotImplementedError

    def read_labels(self, node: Node, evaluator: Evaluator) -> Labels:
        """The outcome, with the categories that it is to have as its levels."""
        raise NotImplementedError

    def with_categories(self, categories: Sequence[str]) -> Self:
        changed = copy.copy(self)
        changed.categories, changed.parameters = tuple(categories), self.parameters_for(categories)
        changed.parameters_in_mean = tuple(parameter.name for parameter in changed.parameters)
        return changed

    def read_outcome(self, parts: Sequence[Node], evaluator: Evaluator, trials: Array | None) -> Outcome:
        """Categories that the family has already, as from derived priors, are kept even if these rows lack some."""
        node = parts[0]
        if len(parts) > 1:
            raise node.error(f"cbind(successes, failures) is for family='binomial', not {self.name!r}.")
        labels = self.read_labels(node, evaluator)
        if self.categories and set(labels.present()) <= set(self.categories):
            labels = labels.recoded(self.categories)
        if len(labels.levels) > self.most_categories:
            raise DataError(
                f"{node.text} has {len(labels.levels):,} categories, and the {self.name} family's limit is "
                f"{self.most_categories}. Merge some, or if it is a measurement use a family for numbers."
            )
        if len(labels.levels) < 2:
            raise DataError(
                f"{node.text} is {listing(labels.levels)} in every row used; the {self.name} family needs two "
                "categories or more."
            )
        return Outcome(labels.codes.astype(np.float64), categories=labels.levels)
