"""Least-squares and maximum-likelihood fits, and ``br.anova``."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesreg.analysis.hypothesis import classical_test, read_restrictions
from bayesreg.analysis.sample import as_sample
from bayesreg.analysis.spread import drawn_spread
from bayesreg.analysis.summaries import bayesian_r_squared
from bayesreg.arguments import check_level, tails
from bayesreg.classical import influence, quality
from bayesreg.classical.anova import anova_table
from bayesreg.classical.clustered_r_squared import r_squared_quantiles
from bayesreg.classical.estimates import Estimates
from bayesreg.classical.least_squares import sums_of_squares
from bayesreg.errors import BayesregError
from bayesreg.results.checking import Fitted

if TYPE_CHECKING:
    from bayesreg.results.plotting.by_result import ClassicalPlots


class ClassicalFit(Fitted):
    """Estimates whose uncertainty comes from theory."""

    _method = "theory"

    def __init__(self, fit: Estimates) -> None:
        self._fit, self._spec = fit, fit.spec

    @property
    def _uncertainty(self) -> Estimates:
        return self._fit

    def _describe(self) -> str:
        errors = self._fit.errors
        return f"errors {errors}" if errors.startswith("clustered") else f"{errors} errors"

    def _cautions(self) -> list[str]:
        return [self._fit.trouble, self._fit.describe_decided()]

    def _facts(self) -> dict[str, str]:
        return {name: text for name, text in super()._facts().items() if text}

    def _own_columns(self, spread: Any) -> dict[str, Any]:
        fit, count = self._fit, self._spec.coefficient_count
        with np.errstate(divide="ignore", invalid="ignore"):
            statistic = fit.values[:count] / fit.std_errors[:count]
        statistic[[*(k for k in fit.unbounded if k < count), *fit.decided]] = np.nan
        reference, columns = fit.coefficient_reference, {"statistic": statistic}
        if fit.sandwich is not None and fit.sandwich.cov == "CR2":
            columns["df"] = np.asarray(reference.df)
            if np.any(reference.widening > 1):
                columns["widening"] = np.asarray(reference.widening)
        columns["p_value"] = reference.p_value(statistic)
        return {name: np.append(column, np.full(len(fit.values) - count, np.nan)) for name, column in columns.items()}

    def _r_squared_with(self, lower: float, upper: float) -> pd.Series:
        return pd.Series({"estimate": quality.r_squared(self._fit), "lower": lower, "upper": upper}, name="r_squared")

    def _clustered_r_squared(self, level: float) -> pd.Series:
        return self._r_squared_with(*r_squared_quantiles(self._fit, np.array(tails(check_level(level)))))

    def glance(self) -> pd.Series:
        """Rows, degrees of freedom, R², the overall F test, deviance, log likelihood, AIC and BIC, as apply."""
        return pd.Series(quality.fit_statistics(self._fit), dtype=float)

    def hypothesis(self, statement: str | list[str], level: float = 0.95) -> pd.Series:
        """Test ``"a = b"``, several equalities together, or with ``<`` or ``>`` a one-sided alternative."""
        return classical_test(self._fit, read_restrictions(self._spec, statement), check_level(level))

    def influence(self) -> pd.DataFrame:
        """Each row's leverage, standardized and studentized residual, and Cook's distance."""
        return influence.influence_table(self._fit)

    def vif(self) -> pd.Series:
        """Each term's variance inflation factor; the generalised one for a term of several columns."""
        return influence.variance_inflation(self._fit)

    @property
    def _coefficient_index(self) -> pd.Index:
        return pd.Index(self._spec.labels[: self._spec.coefficient_count], name="term")

    def design_matrix(self) -> pd.DataFrame:
        """X, with a row for each row used."""
        return pd.DataFrame(self._spec.predictors.matrix, self._spec.table.index, self._coefficient_index, copy=True)

    def hat_matrix(self) -> pd.DataFrame:
        """H = X (X'WX)^-1 X'W."""
        index = self._spec.table.index
        return pd.DataFrame(influence.hat_matrix(self._fit), index, index, copy=False)

    def covariance(self) -> pd.DataFrame:
        """The coefficients' estimated covariance."""
        count = self._spec.coefficient_count
        root = np.where(np.isnan(self._fit.std_errors[:count, None]), np.nan, self._fit.reported_root[:count])
        return pd.DataFrame(root @ root.T, self._coefficient_index, self._coefficient_index)

    @property
    def plot(self) -> "ClassicalPlots":
        """The plots of this fit; each returns a Matplotlib figure."""
        from bayesreg.results.plotting.by_result import ClassicalPlots

        return ClassicalPlots(self)


class LeastSquaresFit(ClassicalFit):
    """What ``Model.ols()`` gives."""

    _title = "Least-squares fit"

    def r_squared(self, level: float = 0.95) -> pd.Series:
        """R², with limits for the population's: exact under normal predictors and errors, or by cluster jackknife."""
        if self._fit.clusters is not None:
            return self._clustered_r_squared(level)
        return self._r_squared_with(*quality.r_squared_interval(self._fit, check_level(level)))

    def sums_of_squares(self) -> pd.DataFrame:
        """The model's, the residual and the total sum of squares, with degrees of freedom and mean squares."""
        explained, df_model, residual, df = sums_of_squares(self._spec)
        columns = {"df": [df_model, df, df_model + df], "sum_sq": [explained, residual, explained + residual]}
        table = pd.DataFrame(columns, index=pd.Index(["model", "residual", "total"], name="source"))
        return table.assign(mean_sq=table["sum_sq"] / table["df"].where(table["df"] > 0))


class MaximumLikelihoodFit(ClassicalFit):
    """What ``Model.glm()`` gives for a family other than the Gaussian."""

    _title = "Maximum-likelihood fit"

    def r_squared(self, level: float = 0.95, *, seed: int | None = None) -> pd.Series:
        """The share of variance that the fitted means explain.

        Its limits come from the estimates' normal approximation, or from a jackknife of the clusters.
        """
        if self._fit.clusters is not None:
            return self._clustered_r_squared(level)
        shares = bayesian_r_squared(as_sample(self._fit, 2000, self._seed(seed)))
        return self._r_squared_with(*drawn_spread(shares[None]).limits(check_level(level), "equal-tailed")[0])


def classical_result(fit: Estimates) -> ClassicalFit:
    return (LeastSquaresFit if fit.spec.family.least_squares else MaximumLikelihoodFit)(fit)


def anova(*fits: ClassicalFit) -> pd.DataFrame:
    """Test nested fits against each other, in any order; or one fit's terms, each given those before it."""
    if not fits or not all(isinstance(fit, ClassicalFit) for fit in fits):
        got = ", ".join(type(fit).__name__ for fit in fits) or "nothing"
        raise BayesregError(f"anova takes the results of ols() or glm(); got {got}. For posteriors, use compare_loo.")
    return anova_table([fit._fit for fit in fits])
