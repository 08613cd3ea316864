"""Weakly informative priors, scaled to the data and to the link. docs/priors.md gives the reasons."""

import math
from functools import cached_property

import numpy as np

from bayesreg.arguments import Array
from bayesreg.design.design import Predictors
from bayesreg.design.factorization import Factorization
from bayesreg.errors import PriorError
from bayesreg.families.base import Extra, Family
from bayesreg.parameters import Parameter
from bayesreg.priors.distributions import LKJ, Distribution, Exponential, Normal, as_distribution

WIDTH = 2.5
_MOST_REPEATS = 20


class Defaults:
    """Works out a default only when asked, since explicit priors may need no outcome."""

    def __init__(
        self, family: Family, predictors: Predictors, outcome: Array | None, size: Array, factorization: Factorization
    ) -> None:
        self.family, self.predictors, self.factorization = family, predictors, factorization
        self.outcome, self.size = outcome, size

    @cached_property
    def _link_scale(self) -> tuple[float | None, float | None]:
        rows = self.outcome, self.predictors.offset, self.size
        return self.family.link.default_center(*rows), self.family.default_spread(*rows)

    def _known(self, which: int, name: str) -> float:
        value = self._link_scale[which]
        if value is None:
            raise PriorError(
                f"The default prior for {name!r} is scaled to the outcome. "
                "To explore priors before there is one, give it explicitly, as in "
                f"priors={{{name!r}: 'normal(0, 10)'}}."
            )
        return value

    def prior(self, index: int, parameter: Parameter) -> Distribution:
        name = parameter.name
        if parameter.role == "intercept":
            return Normal(self._known(0, name), WIDTH * self._known(1, name))
        if parameter.role == "coefficient":
            return self._coefficient(index, name)
        if parameter.role == "sd":
            return self._group_sd(parameter)
        if parameter.role == "cor":
            return LKJ(1)
        return self._extra(next(extra for extra in self.family.extras if extra.name == name))

    def _group_sd(self, parameter: Parameter) -> Distribution:
        """An effect may move the linear predictor about as much as the outcome varies."""
        rows = self.predictors.groups[parameter.group]
        assert rows is not None
        means, sds = rows.values.mean(axis=0), rows.values.std(axis=0)
        column, constant = rows.values[:, parameter.position], sds <= 1e-14 * np.abs(means)
        if constant[parameter.position]:
            # Intercepts at x = 0 differ more, the further that is from the data along slopes that also differ.
            scale = math.hypot(1, *(means / np.where(constant, np.inf, sds))) / (abs(column[0]) or 1.0)
        elif constant.any():
            scale = 1 / self.family.link.column_spread(column - column.mean(), sds[parameter.position])
        else:
            scale = 1 / self.family.link.column_spread(column, math.sqrt(np.mean(column**2)))
        return Exponential(1 / (scale * self._known(1, parameter.name)))

    def _extra(self, extra: Extra) -> Distribution:
        spread = self._known(1, extra.name) if extra.in_outcome_units else 1.0
        return as_distribution(extra.default(spread, float(self.size.mean())))

    def _coefficient(self, index: int, name: str) -> Distribution:
        constant = self.factorization.constant
        spread = self._known(1, name)
        if not constant.any():  # A line through the origin must reach the outcome's level as well.
            spread = math.hypot(spread, self._known(0, name))
        sd = self._column_sds[index]
        column = self.predictors.matrix[:, index]
        if sd <= 1e-14 * abs(self.factorization.means[index]):
            step = abs(column[0]) or 1.0
        else:
            step = self.family.link.column_spread(column - self.factorization.shift[index], sd)
        if not constant[index]:
            return Normal(0.0, spread / step * max(WIDTH, self._inflation[index]))
        # The levels of 0 + g are intercepts at x = 0. If that is far from the data, each also constrains the slopes.
        reach = math.sqrt(max(1.0, constant.sum() * (self._inflation[index] ** 2 - 1)))
        return Normal(self._known(0, name), spread / step * WIDTH * reach)

    @cached_property
    def _column_sds(self) -> Array:
        sizes = np.linalg.norm(self.factorization.triangle[:, :-1], axis=0)
        return np.asarray(sizes / math.sqrt(self.factorization.total_weight))

    @cached_property
    def _inflation(self) -> Array:
        """Root variance inflation factors. Collinear columns, such as year and its square, need large coefficients."""
        qr = self.factorization
        sizes = np.linalg.norm(qr.triangle[:, :-1], axis=0)
        if qr.rank == len(sizes) < qr.rows:
            return np.linalg.norm(qr.uncenter(qr.inverse.T), axis=0) * sizes
        if qr.rank == qr.rows or qr.rank >= self._distinct_rows():
            return np.ones(len(sizes))  # Any outcome could be fitted exactly, so collinearity means nothing.
        # Among aliased columns the pseudo-inverse favours none, as dropping the later ones would.
        units = np.where(sizes > 0, sizes, 1.0)
        _, lengths, axes = np.linalg.svd(qr.triangle[:, :-1] / units)
        root = axes[: qr.rank] / lengths[: qr.rank, None] / units
        return np.linalg.norm(qr.uncenter(root), axis=0) * sizes

    def _distinct_rows(self) -> float:
        """Counted only where there are few enough rows for repeats to matter."""
        matrix = self.predictors.matrix
        if self.factorization.rows != len(matrix) or len(matrix) > _MOST_REPEATS * matrix.shape[1]:
            return math.inf
        return len(np.unique(matrix, axis=0))
