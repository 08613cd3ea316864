"""Point estimates with a normal-theory covariance: what least squares and maximum likelihood both give."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from bayesreg.arguments import Array
from bayesreg.errors import BayesregError, FitError, counted
from bayesreg.likelihood.free_scale import extras_from_free, extras_to_free
from bayesreg.spec import Spec


def t_quantile(df: float, probability: Array | float) -> Array:
    return special.ndtri(probability) if df == math.inf else special.stdtrit(df, probability)


def t_below(df: float, statistic: Array | float) -> Array:
    return special.ndtr(statistic) if df == math.inf else special.stdtr(df, statistic)


def t_p_value(df: float, statistic: Array | float, alternative: str = "two-sided") -> Array:
    if alternative == "two-sided":
        return 2 * t_below(df, -np.abs(statistic))
    return t_below(df, statistic if alternative == "less" else -statistic)


ALTERNATIVES = ("two-sided", "less", "greater")


@dataclass(frozen=True, eq=False)
class Estimates:
    """``root`` times its transpose is the covariance of the centred coefficients and the free extras.

    ``df`` is that of the t distribution for coefficients, and infinite for z. ``unbounded`` lists the
    parameters that have no finite estimate, and ``trouble`` says why.
    """

    spec: Spec
    values: Array
    root: Array
    df: float
    errors: str = "classical"
    unbounded: tuple[int, ...] = ()
    trouble: str = ""

    @property
    def df_residual(self) -> int:
        return len(self.spec) - self.spec.coefficient_count

    @property
    def separated(self) -> bool:
        return any(index < self.spec.coefficient_count for index in self.unbounded)

    @cached_property
    def reported_root(self) -> Array:
        """A root of the covariance of the parameters as reported; for extras by the delta method."""
        count = self.spec.coefficient_count
        extras = self.values[count:]
        slopes = extras * (1 - extras / [extra.upper for extra in self.spec.family.extras])
        return np.vstack([self.spec.factorization.uncenter(self.root[:count].T).T, self.root[count:] * slopes[:, None]])

    @cached_property
    def std_errors(self) -> Array:
        errors = np.linalg.norm(self.reported_root, axis=1)
        errors[list(self.unbounded)] = np.inf
        return errors

    @cached_property
    def eta(self) -> Array:
        """The fitted linear predictor of the training rows."""
        return self.spec.linear_predictor(self.spec.predictors, self.values[None])[:, 0]

    @property
    def extras(self) -> list[Array]:
        return self.spec.extras(self.values)

    def eta_root(self, matrix: Array) -> Array:
        """For each row, a vector whose length is the standard error of its linear predictor."""
        return (matrix - self.spec.factorization.shift) @ self.root[: self.spec.coefficient_count]

    def quantiles(self, probabilities: Array) -> Array:
        """Confidence limits, parameters by probabilities: exact for least squares, and otherwise Wald's."""
        count, family = self.spec.coefficient_count, self.spec.family
        with np.errstate(invalid="ignore"):
            limits = self.values[:, None] + self.std_errors[:, None] * t_quantile(self.df, probabilities)
        if family.least_squares:
            limits[count] = self.values[count] * np.sqrt(
                self.df_residual / special.chdtri(self.df_residual, probabilities)
            )
        elif family.extras:
            reach = special.ndtri(probabilities)[:, None] * np.linalg.norm(self.root[count:], axis=1)
            limits[count:] = extras_from_free(family, extras_to_free(family, self.values[count:]) + reach).T
        limits[list(self.unbounded)] = np.nan
        return limits

    def drawn(self, scores: Array) -> Array:
        """Parameter values at standard normal ``scores``, which are draws by the columns of ``root``."""
        count, family = self.spec.coefficient_count, self.spec.family
        coefficients = self.values[:count] + scores @ self.reported_root[:count].T
        extras = extras_from_free(family, extras_to_free(family, self.values[count:]) + scores @ self.root[count:].T)
        return np.hstack([coefficients, extras])


def check_estimable(spec: Spec) -> None:
    """Theory and resampling need every coefficient to be pinned down by the data alone."""
    if spec.groups:
        raise BayesregError(
            "Group terms need sample(). For a classical answer, leave them out and allow for the groups with "
            f"cluster={spec.design.grouping_columns[0]!r} in ols(), glm() or bootstrap()."
        )
    spec.require_outcome()
    if aliases := spec.describe_aliases():
        raise FitError(f"The data cannot tell the coefficients apart: {aliases}. Drop a term, or use sample().")
    if len(spec) == spec.coefficient_count and spec.family.extras:
        raise FitError(
            f"With {counted(len(spec), 'row')} and as many coefficients, nothing is left to estimate "
            f"{spec.family.extras[0].name} from. Drop a term, or use sample()."
        )
