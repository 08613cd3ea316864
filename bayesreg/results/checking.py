"""What ``predictive_check()`` and ``check_residuals()`` give."""

from typing import Any

import numpy as np
import pandas as pd

from bayesreg.analysis.findings import FLAG_BELOW, Finding, failures
from bayesreg.analysis.predictive_checks import CheckedStatistic
from bayesreg.report.document import Block, Heading, Note, Printable, TableBlock
from bayesreg.report.tables import readable


class PredictiveCheck(Printable):
    """A statistic of the data, beside its values in data simulated from the model."""

    def __init__(self, checked: CheckedStatistic, method: str, by: str | None) -> None:
        self._checked, self._method = checked, method
        self._index = None if by is None else pd.Index(checked.groups, name=by)

    def _labelled(self, values: Any) -> Any:
        if self._index is None:
            return float(values[0]) if values.ndim == 1 else values[:, 0].copy()
        return pd.Series(values, self._index) if values.ndim == 1 else pd.DataFrame(values, columns=self._index)

    @property
    def observed(self) -> Any:
        """The data's statistic, averaged over the draws if it depends on the parameters. By group, a Series."""
        return self._labelled(self._checked.observed_estimate)

    @property
    def replicated(self) -> Any:
        """The statistic of each simulated data set. By group, a column each."""
        return self._labelled(self._checked.replicated)

    @property
    def p_value(self) -> Any:
        """The share of simulated statistics above the data's, ties counting half. Near 0 or 1, the model fails."""
        return self._labelled(self._checked.p_values)

    def plot(self, *, bins: int | None = None, ax: Any = None) -> Any:
        """The simulated statistics, with the data's marked."""
        from bayesreg.plots.checks import plot_statistic

        return plot_statistic(self._checked, self._method, bins, ax)

    def _blocks(self) -> list[Block]:
        checked = self._checked
        lower, median, upper = np.quantile(checked.replicated, [0.025, 0.5, 0.975], axis=0, method="inverted_cdf")
        columns = {"observed": checked.observed_estimate, "simulated": median, "lower": lower, "upper": upper}
        table = pd.DataFrame(
            columns | {"share_above": checked.p_values}, ["all rows"] if self._index is None else self._index
        )
        tail = 0.025 / len(table)  # Bonferroni's allowance for the number of groups.
        extreme = bool(np.any(np.abs(checked.p_values - 0.5) > 0.5 - tail))
        verdict = (
            "The model rarely produces a value like the data's."
            if extreme
            else "The data's value is one the model could produce."
        )
        blocks: list[Block] = [
            Heading(f"Predictive check of the {checked.name}"),
            Note(f"Median and central 95% of {len(checked.replicated):,} simulated data sets"),
            TableBlock(table),
        ]
        if np.isfinite(checked.p_values).any():
            blocks.append(Note(verdict, warning=extreme))
        return blocks


class ResidualChecks(Printable):
    """Tests of whether the data could have come from the fitted model."""

    def __init__(self, findings: list[Finding], untested: list[str]) -> None:
        self._findings, self._untested = findings, untested

    @property
    @readable
    def table(self) -> pd.DataFrame:
        """One row a test: what was ``observed``, what is ``expected``, and the ``p_value``."""
        rows = {each.name: (each.observed, each.expected, each.p_value) for each in self._findings}
        return pd.DataFrame.from_dict(rows, orient="index", columns=["observed", "expected", "p_value"]).rename_axis(
            "test"
        )

    @property
    def ok(self) -> bool:
        """Whether no test has a p-value below 0.01."""
        return not self.advice

    @property
    def advice(self) -> list[str]:
        """For each failed test, what is wrong and what to try next. Mend the first one first: it may cause the rest."""
        return [f"{each.name.capitalize()}: {each.departure}; {each.remedy}." for each in failures(self._findings)]

    def _blocks(self) -> list[Block]:
        table = self.table[["p_value"]]
        table.insert(0, "departure", [each.departure for each in self._findings])
        verdicts = [Note(words, warning=True) for words in self.advice] or [
            Note(f"No test has a p-value below {FLAG_BELOW}.")
        ]
        return [Heading("Residual checks"), TableBlock(table), *verdicts, *map(Note, self._untested)]
