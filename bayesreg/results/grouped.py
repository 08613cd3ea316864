"""The verbs of results that have estimated each group's effects."""

import pandas as pd

from bayesreg.analysis.group_effects import effects_table, intraclass_correlation
from bayesreg.analysis.spread import EQUAL_TAILED
from bayesreg.results.result import Result


class GroupVerbs(Result):
    """A result that has seen the outcome. Without group terms these verbs are absent."""

    def group_effects(
        self, group: str | None = None, level: float = 0.95, *, total: bool = False, interval: str = EQUAL_TAILED
    ) -> pd.DataFrame:
        """With group terms: how each group differs from a typical one.

        ``total`` gives each group's own coefficients instead, as ``predict`` has them. The effects in a formula for
        another parameter are named like its terms, as ``sigma_Intercept``, and are on the scale of its link.
        """
        inference = self._inference
        return effects_table(inference.sample, group, inference.summary(level, interval), total=total)

    def icc(self, level: float = 0.95, *, interval: str = EQUAL_TAILED) -> pd.DataFrame:
        """With group terms: each grouping's share of the variance that the predictors leave.

        This is the intraclass correlation. Where sigma or another parameter has a formula, the noise is averaged over
        the rows used. The group terms of that formula are part of the noise, and have no share of their own.
        """
        return intraclass_correlation(self._inference.sample, self._inference.summary(level, interval))
