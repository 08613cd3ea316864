"""What group terms add to a result: two verbs, and the need to say what R² counts."""

import pandas as pd

from bayesreg.analysis.group_effects import effects_table, intraclass_correlation
from bayesreg.analysis.spread import EQUAL_TAILED
from bayesreg.parts.parameters import R_SQUARED
from bayesreg.report.tables import readable
from bayesreg.results.drawn import DrawnResult
from bayesreg.results.result import Result
from bayesreg.spec import Spec

_WITH_EFFECTS = f"{R_SQUARED} (with group effects)"


def has_effects_in_mean(spec: Spec) -> bool:
    return bool(spec.groups and spec.mean.groups)


class GroupVerbs(Result):
    """Without group terms these verbs are absent."""

    def _saying_what_counts(self, series: pd.Series) -> pd.Series:
        """R² keeps its key and its name, which programs read, so the words go in the index's heading."""
        return (
            series.rename_axis(f"{R_SQUARED} counts the group effects") if has_effects_in_mean(self._spec) else series
        )

    def _facts(self) -> dict[str, str]:
        renamed = {R_SQUARED: _WITH_EFFECTS} if has_effects_in_mean(self._spec) else {}
        return {renamed.get(name, name): text for name, text in super()._facts().items()}

    @readable
    def group_effects(
        self, group: str | None = None, level: float = 0.95, *, total: bool = False, interval: str = EQUAL_TAILED
    ) -> pd.DataFrame:
        """With group terms: how each group differs from a typical one.

        ``total`` gives each group's own coefficients instead, as ``predict`` has them. The effects in a formula for
        another parameter are named like its terms, as ``sigma_Intercept``, and are on the scale of its link.

        A classical fit gives the conditional modes, and lme4's ``conditional_sd``, which takes the parameters as known.
        Its ``std_error`` and interval allow for their uncertainty too.
        """
        inference = self._inference
        return effects_table(inference.uncertainty, group, inference.summary(level, interval), total=total)

    @readable
    def icc(self, level: float = 0.95, *, interval: str = EQUAL_TAILED) -> pd.DataFrame:
        """With group terms: each grouping's share of the variance that the predictors leave.

        This is the intraclass correlation. Where sigma or another parameter has a formula, the noise is averaged over
        the rows used. The group terms of that formula are part of the noise, and have no share of their own.
        """
        return intraclass_correlation(self._inference.uncertainty, self._inference.summary(level, interval))


class GroupedDraws(DrawnResult, GroupVerbs):
    """The same for a result that is made of draws."""

    @readable
    def r_squared(self, level: float = 0.95, *, interval: str = EQUAL_TAILED) -> pd.Series:
        """The bootstrap or Bayesian R², with its interval. Any group effects count as explained."""
        return self._saying_what_counts(super().r_squared(level, interval=interval))

    @readable
    def glance(self) -> pd.Series:
        """The cases, the family's own parameters and R²."""
        return self._saying_what_counts(super().glance())
