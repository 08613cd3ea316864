"""``br.pool``: one answer from fits to several imputed data sets."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from bayesreg.analysis.hypothesis import pooled_test, read_restrictions, summarize_restrictions
from bayesreg.analysis.inference import Inference
from bayesreg.analysis.pooled_inference import pool_inferences
from bayesreg.analysis.requirements import ONE_DATA_SET
from bayesreg.analysis.spread import EQUAL_TAILED, Spread
from bayesreg.errors import BayesregError, counted
from bayesreg.report.tables import readable
from bayesreg.results.bayesian import Posterior
from bayesreg.results.classical import ClassicalFit
from bayesreg.results.result import Result

MAX_IMPUTATIONS = 1000


class PooledFits(Result):
    """What ``br.pool`` gives. ``fits`` has the single fits, for their checks and diagnostics."""

    def __init__(self, fits: Iterable[Result]) -> None:
        self.fits = tuple(fits)
        self._pooled = pool_inferences([fit._inference for fit in self.fits])
        self._spec = self._pooled.spec
        self._indices = list(range(len(self._spec.parameters)))

    @property
    def _inference(self) -> Inference:
        return self._pooled

    def _pack(self) -> dict[str, Any]:
        return {"kind": "pooled", "fits": [fit._pack() for fit in self.fits]}

    @cached_property
    def _share_between(self) -> Any:
        """Of each parameter's variance, the part that the imputations' disagreement adds."""
        spreads = [each.parameter_spread(self._indices) for each in self._pooled.imputations]
        with np.errstate(all="ignore"):
            between = (1 + 1 / len(spreads)) * np.var([each.estimate for each in spreads], axis=0, ddof=1)
            within = np.mean([each.std_error**2 for each in spreads], axis=0)
            return np.where(np.isfinite(within), between / (between + within), np.nan)

    def _method_columns(self, spread: Spread) -> dict[str, Any]:
        if spread.reference is None:
            return {"missing_share": self._share_between}
        count, unchanged = self._spec.coefficient_count, self._pooled.parameter_spread(self._indices)
        statistic, df = np.full((2, len(self._indices)), np.nan)
        with np.errstate(divide="ignore", invalid="ignore"):
            statistic[:count] = (unchanged.estimate / unchanged.std_error)[:count]
        df[:count] = np.asarray(spread.reference.df)[:count]
        p_value = spread.reference.p_value(statistic)
        return {"statistic": statistic, "df": df, "p_value": p_value, "missing_share": self._share_between}

    @readable
    def glance(self) -> pd.Series:
        """The cases, the imputations, and the largest share of a parameter's variance that missing values cause."""
        entries = {"n": self._spec.case_count, "imputations": len(self.fits)}
        return pd.Series(entries | {"missing_share": pd.Series(self._share_between).max()}, dtype=float)

    def draws(self) -> pd.DataFrame:
        """Every posterior's draws, under an added index level ``imputation``."""
        return pd.concat({k: fit.draws() for k, fit in enumerate(self.fits)}, names=["imputation"])  # type: ignore[attr-defined]

    @readable
    def hypothesis(self, statement: str | list[str], level: float = 0.95, *, interval: str = EQUAL_TAILED) -> Any:
        """As for one fit. Several equalities together get the pooled Wald test D1."""
        restrictions, summary = read_restrictions(self._spec, statement), self._pooled.summary(level, interval)
        if self._pooled.has_draws:
            return summarize_restrictions(self._pooled.sample, restrictions, summary)
        return pooled_test([fit._fit for fit in self.fits], restrictions, summary.level)  # type: ignore[attr-defined]

    def _fit_with_residuals(self) -> None:
        raise BayesregError(f"A report cannot show pooled fits: {ONE_DATA_SET.cause}. Report one of the fits.")

    def _derived_priors(self, *, joint: bool) -> NoReturn:
        raise BayesregError(f"Pooled fits give no priors: {ONE_DATA_SET.cause}. Use one of the fits.")

    def _facts(self) -> dict[str, str]:
        return {}

    def _cautions(self) -> list[str]:
        found = [(number, words) for number, fit in enumerate(self.fits) for words in fit._cautions() if words]
        if not found:
            return []
        count, (number, words) = len(dict(found)), found[0]
        return [f"{counted(count, 'fit')} of {len(self.fits):,} came with a warning. That of fits[{number}]: {words}"]


def pool(fits: Iterable[Result]) -> PooledFits:
    """Combine one model's fits to imputed data sets: classical fits by Rubin's rules, and posteriors by their draws.

    ``fits`` is a list of the results of ``ols``, ``glm``, ``reml`` or ``sample``. The pooled result has ``tidy``,
    ``hypothesis``, ``predict`` at new rows, ``means``, ``marginal_effects`` and the plots of estimates, and goes into
    ``br.compare``. In ``tidy``, ``missing_share`` is the part of the variance that the missing values cause.
    """
    if isinstance(fits, str | Result) or not isinstance(fits, Iterable):
        raise BayesregError(f"pool takes a list of fits, one for each imputed data set; got a {type(fits).__name__}.")
    listed = list(fits.values() if isinstance(fits, dict) else fits)
    for number, fit in enumerate(listed):
        if not isinstance(fit, ClassicalFit | Posterior) or not fit._spec.has_formula:
            raise BayesregError(
                f"pool takes the results of a formula's ols, glm, reml or sample; fits[{number}] is not one."
            )
    if not 2 <= len(listed) <= MAX_IMPUTATIONS:
        raise BayesregError(f"pool needs from 2 to {MAX_IMPUTATIONS:,} fits; got {len(listed):,}.")
    return PooledFits(listed)
