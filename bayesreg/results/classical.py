"""Least-squares and maximum-likelihood fits, and ``br.anova``."""

from typing import Any

import numpy as np
import pandas as pd

from bayesreg.analysis.hypothesis import classical_test, read_restrictions
from bayesreg.analysis.inference import Inference
from bayesreg.analysis.sample import as_sample
from bayesreg.analysis.spread import EQUAL_TAILED, Spread, drawn_spread
from bayesreg.analysis.summaries import bayesian_r_squared
from bayesreg.arguments import check_choice, check_level, tails
from bayesreg.classical import influence, quality
from bayesreg.classical.adjusted_anova import adjusted_table
from bayesreg.classical.anova import anova_table, check_same_errors
from bayesreg.classical.clustered_r_squared import r_squared_quantiles
from bayesreg.classical.empty_cells import describe_empty_cells
from bayesreg.classical.estimates import Estimates
from bayesreg.classical.least_squares import sums_of_squares
from bayesreg.design.matrix import MEAN
from bayesreg.errors import BayesregError
from bayesreg.mixed import fit_quality
from bayesreg.mixed.anova import grouped_anova
from bayesreg.mixed.estimates import GroupedEstimates
from bayesreg.report.tables import readable
from bayesreg.results.grouped import GroupVerbs
from bayesreg.storage.classical import pack_theory
from bayesreg.storage.grouped import pack_grouped_theory

_R_SQUARED_DRAWS, _R_SQUARED_CELLS = 2000, 50_000_000
_NO_WIDTH = 1e-6
_OF_LIKELIHOOD = ("log_lik", "aic", "bic")
_ANOVA_TYPES = {"1": 1, "I": 1, "2": 2, "II": 2, "3": 3, "III": 3}


class ClassicalFit(GroupVerbs):
    """What ``Model.ols()``, ``reml()`` and ``glm()`` give: estimates whose uncertainty comes from theory."""

    def __init__(self, fit: Estimates) -> None:
        self._fit, self._spec = fit, fit.spec

    @property
    def _inference(self) -> Inference:
        if isinstance(self._fit, GroupedEstimates):
            title = "REML fit" if self._fit.restricted else "Maximum-likelihood fit"
            return Inference("theory", title, self._fit.describe_method(), self._fit)
        title = "Least-squares fit" if self._spec.least_squares else "Maximum-likelihood fit"
        errors = self._fit.errors
        # Format 1 kept no clusters, so only the errors' name is sure to tell.
        description = f"errors {errors}" if errors.startswith(("clustered", "HAC")) else f"{errors} errors"
        return Inference("theory", title, description, self._fit)

    def _pack(self) -> dict[str, Any]:
        if isinstance(self._fit, GroupedEstimates):
            return {"kind": "theory", **pack_grouped_theory(self._fit)}
        return {"kind": "theory", **pack_theory(self._fit)}

    def _cautions(self) -> list[str]:
        empty_cells = describe_empty_cells(self._spec)
        if isinstance(fit := self._fit, GroupedEstimates):
            return [empty_cells, fit.trouble, fit.describe_boundary(), fit.summit.describe_approximation()]
        return [empty_cells, fit.trouble, fit.describe_decided()]

    def _facts(self) -> dict[str, str]:
        facts = {name: text for name, text in super()._facts().items() if text}
        if facts.pop("reml_criterion", None):
            return {f"{name} (REML)" if name in _OF_LIKELIHOOD else name: text for name, text in facts.items()}
        return facts

    def _method_columns(self, spread: Spread) -> dict[str, Any]:
        fit, count = self._fit, self._spec.coefficient_count
        with np.errstate(divide="ignore", invalid="ignore"):
            statistic = fit.values[:count] / fit.std_errors[:count]
        statistic[[*(k for k in fit.unbounded if k < count), *fit.decided]] = np.nan
        reference, columns = fit.coefficient_reference, {"statistic": statistic}
        if fit.sandwich is not None and fit.sandwich.has_own_df:
            columns["df"] = np.asarray(reference.df)
        if self._spec.groups and not fit.has_one_reference:
            columns["df"] = np.asarray(reference.df)
        if np.any(reference.widening > 1):
            columns["widening"] = np.asarray(reference.widening)
        columns["p_value"] = reference.p_value(statistic)
        return {name: np.append(column, np.full(len(fit.root) - count, np.nan)) for name, column in columns.items()}

    @readable
    def r_squared(self, level: float = 0.95, *, seed: int | None = None) -> pd.Series:
        """R², the share of variance that the fitted means explain, with limits for the population's.

        For least squares the limits are exact under normal predictors and errors. For other families they are
        simulated from the estimates' normal approximation, with ``seed``. With clusters they come from a jackknife.
        Under several formulas the limits are simulated too, and the noise is the mean of the rows' fitted variances.
        Rows whose fit has no finite estimate are held at their edge; if all are, there are no limits.
        Any group effects count as explained, and the limits are then simulated.
        """
        fit, level = self._fit, check_level(level)
        if fit.clusters is not None:
            lower, upper = r_squared_quantiles(fit, np.array(tails(level)))
        elif self._spec.least_squares and not self._spec.groups:
            lower, upper = quality.r_squared_interval(fit, level)
        else:
            count = min(_R_SQUARED_DRAWS, _R_SQUARED_CELLS // len(fit.values))
            draws = bayesian_r_squared(as_sample(fit, count, self._inference.seed(seed)))
            lower, upper = drawn_spread(draws[None]).limits(level, EQUAL_TAILED)[0]
        if fit.separated and upper - lower < _NO_WIDTH:  # Every row has run off, so nothing was left to vary.
            lower = upper = np.nan
        entries = {"estimate": self._r_squared, "lower": lower, "upper": upper}
        return self._saying_what_counts(pd.Series(entries, name="r_squared"))

    @property
    def _r_squared(self) -> float:
        fit = self._fit
        return fit_quality.r_squared(fit) if isinstance(fit, GroupedEstimates) else quality.r_squared(fit)

    @readable
    def glance(self) -> pd.Series:
        """Rows, degrees of freedom, R², the overall F test, deviance, log likelihood, AIC and BIC, as apply.

        Under several formulas every formula's coefficients count in ``df_residual``, AIC and BIC, and there is no
        deviance or F test, since those need one dispersion. Thresholds count too. The deviance of categories is minus
        twice the log likelihood. With ``weights()`` in the formula, ``n`` is the number of cases.

        A REML fit has ``reml_criterion``, and its ``log_lik``, AIC and BIC are the restricted ones, as in lme4. They
        compare only fits with the same coefficients.
        """
        if isinstance(self._fit, GroupedEstimates):
            return self._saying_what_counts(pd.Series(fit_quality.fit_statistics(self._fit), dtype=float))
        return pd.Series(quality.fit_statistics(self._fit), dtype=float)

    @readable
    def hypothesis(self, statement: str | list[str], level: float = 0.95) -> pd.Series:
        """Test ``"a = b"``, several equalities together, or with ``<`` or ``>`` a one-sided alternative."""
        return classical_test(self._fit, read_restrictions(self._spec, statement), check_level(level))

    @readable
    def influence(self) -> pd.DataFrame:
        """Each row's leverage, standardized and studentized residual, and Cook's distance.

        Under several formulas the leverage is in the mean's, each residual is measured in its own row's fitted noise,
        and Cook's distance covers all parameters: a row can also be influential through sigma. So it does for
        categories, censored or truncated outcomes and hurdles. Categories in no order have residuals with no sign.
        A row with a frequency gets the values of one of its cases.
        """
        return influence.influence_table(self._fit)

    def vif(self) -> pd.Series:
        """Each term's variance inflation factor; the generalised one for a term of several columns.

        A term is compared with the others of its own formula. The mean's rows are weighted by their information,
        but for categories in no order, which share one factor for each term.
        """
        return influence.variance_inflation(self._fit)

    @property
    def _coefficient_index(self) -> pd.Index:
        return pd.Index(self._spec.labels[: self._spec.coefficient_count], name="term")

    def design_matrix(self, parameter: str = MEAN) -> pd.DataFrame:
        """X, with a row for each row used: the mean's, or that of another ``parameter`` with a formula, as "sigma".

        Categories in no order all have the same X. Name one to have its coefficients' names on the columns.
        """
        spec = self._spec
        by_name = {MEAN: spec.mean} | {each.category or each.parameter: each for each in spec.predictors}
        predictor = by_name[check_choice("parameter", parameter, by_name)]
        columns = self._coefficient_index[predictor.coefficients.places]
        if predictor.category not in (None, parameter):
            columns = columns.str.removeprefix(predictor.prefix)
        return pd.DataFrame(spec.encoded.predictors[predictor.number].matrix, spec.table.index, columns, copy=True)

    def hat_matrix(self) -> pd.DataFrame:
        """H = X (X'WX)^-1 X'W, for the mean. W has each row's fitted information: under ``sigma ~ x``, 1 / sigma².

        Thresholds count as an intercept. The column of a row with a frequency is the total over its cases.
        """
        index = self._spec.table.index
        return pd.DataFrame(influence.hat_matrix(self._fit), index, index, copy=False)

    def covariance(self) -> pd.DataFrame:
        """The coefficients' estimated covariance, within each formula and between them.

        One with no finite estimate has an infinite variance, and no covariances. An ordinal model's thresholds are
        included.
        """
        spec = self._spec
        count = len(spec.parameters) if spec.family.thresholds_replace_intercept else spec.coefficient_count
        errors = self._fit.std_errors[:count]
        root = np.where(np.isfinite(errors[:, None]), self._fit.reported_root[:count], np.nan)
        covariance, unbounded = root @ root.T, np.flatnonzero(np.isinf(errors))
        covariance[unbounded, unbounded] = np.inf
        index = pd.Index(spec.labels[:count], name="term")
        return pd.DataFrame(covariance, index, index)

    @readable
    def sums_of_squares(self) -> pd.DataFrame:
        """For least squares: the model's, residual and total sums, with degrees of freedom and mean squares."""
        explained, df_model, residual, df = sums_of_squares(self._spec)
        columns = {"df": [df_model, df, df_model + df], "sum_sq": [explained, residual, explained + residual]}
        table = pd.DataFrame(columns, index=pd.Index(["model", "residual", "total"], name="source"))
        return table.assign(mean_sq=table["sum_sq"] / table["df"].where(table["df"] > 0))


@readable
def anova(*fits: ClassicalFit, type: int | str = 1) -> pd.DataFrame:
    """Test nested fits against each other, in any order; or one fit's terms, each given those before it.

    With ``type=2`` each term is tested given all others but those that contain it, as ``a:b`` contains ``a``. With
    ``type=3`` it is given them all, and a factor's levels are compared with equal weights on the other factors' levels.
    Neither depends on the order of the terms or on the contrasts.

    Under several formulas, fits may be nested in any of them, and are compared by likelihood ratio. One fit has rows
    for each formula's terms, tested with the other formulas left whole. Under the categorical family a term is
    tested in all categories at once. Robust errors give Wald tests instead.
    """
    if not fits or not all(isinstance(fit, ClassicalFit) for fit in fits):
        got = ", ".join(fit.__class__.__name__ for fit in fits) or "nothing"
        raise BayesregError(
            f"anova takes the results of ols(), glm() or reml(); got {got}. For posteriors, use compare_loo."
        )
    check_same_errors(estimates := [fit._fit for fit in fits])
    if (kind := _ANOVA_TYPES.get(str(type).upper())) is None:
        raise BayesregError(f"type must be 1, 2 or 3; got {type!r}.")
    if kind > 1 and len(fits) > 1:
        raise BayesregError(f"type={type!r} tests the terms of one fit. To compare fits, leave it out.")
    if kind > 1:
        return adjusted_table(estimates[0], kind)
    return (grouped_anova if any(fit.spec.groups for fit in estimates) else anova_table)(estimates)
