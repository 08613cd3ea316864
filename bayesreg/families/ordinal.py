"""Ordered categories, such as ratings: P(y <= k) = F(threshold k - eta), with no intercept."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesreg.arguments import Array
from bayesreg.design.columns import Labels
from bayesreg.design.expressions import Evaluator
from bayesreg.design.syntax import Node
from bayesreg.errors import DataError, listing
from bayesreg.families.base import FamilyParameter
from bayesreg.families.categories import CategoryFamily, CategoryOutcome
from bayesreg.families.links import ComplementaryLogLog, Logit, ProbabilityLink, Probit
from bayesreg.families.response import Response
from bayesreg.families.thresholds import FAR, cumulative_shares, matching_thresholds, threshold_parameters


class OrdinalOutcome(CategoryOutcome):
    """The parameters are the thresholds, in rising order."""

    link: ProbabilityLink

    def _edges(self) -> Array:
        """The thresholds, between the two that are infinite."""
        return self._by_category([-FAR, *self.parameters, FAR])

    def latent_limits(self, y: Array) -> tuple[Array, Array, Array]:
        """The latent noise gives these outcomes if it is between the first two. The third is their difference."""
        edges = self._edges()
        low, high = self._picked(edges, y), self._picked(edges, y + 1)
        return low - self.eta, high - self.eta, high - low

    def log_density(self, y: Any) -> Any:
        if self.math.is_numeric:
            with np.errstate(divide="ignore", invalid="ignore"):
                return self.link.log_between(*self.latent_limits(y))
        import pytensor.tensor as pt

        thresholds, last = pt.stack([each.squeeze() for each in self.parameters]), len(self.parameters)
        is_category = pt.eq(y[..., None], np.arange(last + 1)).astype("float64")
        low = pt.dot(is_category[..., 1:], thresholds) - FAR * is_category[..., 0]
        high = pt.dot(is_category[..., :-1], thresholds) + FAR * is_category[..., last]
        return self.link.log_between(low - self.eta, high - self.eta, high - low, self.math)

    def probabilities(self) -> Array:
        edges = self._edges()
        with np.errstate(divide="ignore", invalid="ignore"):
            logs = self.link.log_between(edges[:-1] - self.eta, edges[1:] - self.eta, np.diff(edges, axis=0))
        return np.where(edges[1:] > edges[:-1], np.exp(logs), 0.0)

    def cdf(self, y: Array) -> Array:
        threshold = self._picked(self._edges(), np.clip(np.floor(y) + 1, 0, len(self.parameters) + 1))
        return self.link.inverse(threshold - self.eta)

    def expected_slope(self) -> Array:
        return self.link.slope(self._by_category(self.parameters) - self.eta).sum(axis=0)

    def information(self) -> Array:
        """The sum over the categories of (d probability / d eta)^2 / probability."""
        slopes = np.diff(self.link.slope(self._edges() - self.eta), axis=0)
        return np.sum(slopes**2 / np.maximum(self.probabilities(), 1e-300), axis=0)

    def link_variance(self, between: Array) -> Array:
        return np.full_like(self.eta, self.link.latent_variance)

    def simulate(self, rng: np.random.Generator) -> Array:
        latent = self.eta + self.link.forward(rng.random(self.eta.shape))
        return sum((latent > threshold for threshold in self.parameters), np.zeros(self.eta.shape))


class OrdinalFamily(CategoryFamily):
    name = "ordinal"
    links = (Logit(), Probit(), ComplementaryLogLog())
    link: ProbabilityLink
    distribution = OrdinalOutcome
    equation = "ordinal(eta, thresholds)"
    thresholds_replace_intercept = True
    most_categories = 200

    def parameters_for(self, categories: Sequence[str]) -> tuple[FamilyParameter, ...]:
        return threshold_parameters(categories)

    def read_labels(self, node: Node, evaluator: Evaluator) -> Labels:
        """An ordered Categorical keeps every level that it declares. Whole numbers have those that occur."""
        value = evaluator.value(node)
        if not isinstance(value, Labels):
            numbers = evaluator.numeric(node)
            self.refuse(numbers != np.round(numbers), numbers, node, evaluator, "a whole number or an ordered category")
            return evaluator.labels(node)
        present = evaluator.checked_levels(node, value)
        if not value.ordered:
            raise DataError(
                f"The ordinal family needs to know the order of {node.text}, which is {listing(present)}. Give it "
                "from lowest to highest, as an ordered pd.Categorical or with factor(y, levels = c(...), "
                "ordered = TRUE). If there is no order, use family='categorical'."
            )
        return value

    def default_center(self, response: Response, offset: Array) -> float | None:
        return 0.0

    def neutral_parameters(self) -> list[float]:
        count = len(self.categories)
        return self.link.forward(np.arange(1, count) / count).tolist()

    def start_eta(self, response: Response) -> Array:
        """Where on the latent scale the middle of each row's category lies."""
        shares = cumulative_shares(response.y, np.ones(len(response.y)), len(self.categories))
        middles = self.link.forward((np.append(0, shares) + np.append(shares, 1)) / 2)[response.y.astype(np.intp)]
        return middles - middles.mean()

    def start_parameters(self, response: Response, eta: Array, counts: Array) -> list[float]:
        return matching_thresholds(self.link, eta, counts, cumulative_shares(response.y, counts, len(self.categories)))
