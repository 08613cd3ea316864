"""What ``loo()`` and ``kfold()`` give."""

from typing import Any

import numpy as np
import pandas as pd

from bayesreg.analysis.cross_validation.scores import Scores, total_and_error
from bayesreg.errors import counted
from bayesreg.report.document import Block, Facts, Heading, Note, Printable
from bayesreg.spec.outside import OutsideSpec


class CrossValidation(Printable):
    """How well a posterior predicts rows it has not seen. Higher ``elpd`` is better."""

    def __init__(self, scores: Scores, doubt: str) -> None:
        self._scores, self._doubt, self._spec = scores, doubt, scores.posterior.spec

    def _by_row(self, values: Any, name: str) -> pd.Series:
        return pd.Series(values, index=self._spec.row_labels, name=name, copy=True)

    @property
    def elpd(self) -> float:
        """The sum over rows of the log predictive density when held out."""
        return total_and_error(self._scores.elpd, self._scores.held_out.counts)[0]

    @property
    def std_error(self) -> float:
        """The standard error of ``elpd``: how much it would change with other rows like these."""
        return total_and_error(self._scores.elpd, self._scores.held_out.counts)[1]

    @property
    def mcse(self) -> float:
        """The Monte Carlo error of ``elpd``: how much it would change with other draws. NaN if rows are unreliable."""
        return self._scores.mcse

    @property
    def p_loo(self) -> float:
        """The effective number of parameters: how much worse rows are predicted when held out."""
        return self._scores.p_loo

    @property
    def pointwise(self) -> pd.Series:
        """Each row's share of ``elpd``; under ``weights()``, that of all its cases together."""
        held_out = self._scores.held_out
        return self._by_row(held_out.by_row(held_out.counts * self._scores.elpd), "elpd")

    @property
    def pit(self) -> pd.Series:
        """Where each row falls in its held-out predictive distribution; uniform for a calibrated model.

        A discrete or censored outcome falls at random within the ranks that it shows.
        """
        return self._by_row(self._scores.pit(np.arange(len(self._spec))), "pit")

    def plot(self, *, ax: Any = None) -> Any:
        """The held-out ``pit`` values against a uniform distribution; under ``weights()``, one for each case."""
        from bayesreg.plots.figures import residuals, theme

        pit = self._scores.pit(self._spec.case_rows("A plot of the PIT"))
        return residuals.uniform_qq(pit, f"{self._scores.method} PIT", theme.BLUE, ax)

    def _unrefitted(self) -> str:
        """What to say of the rows that were left unreliable to save time."""
        return ""

    def _caution(self) -> str:
        scores, sentences = self._scores, [self._unrefitted(), self._doubt]
        if (unsteady := scores.rows_with(scores.unreliable & scores.refitted)).any():
            sentences.append(
                f"The model predicts {self._spec.table.locate(unsteady)} so badly that no steady score was found, and "
                "elpd is too low. Use refit=True if there are very many, or a family that allows for outliers."
            )
        if isinstance(self._spec, OutsideSpec):
            sentences.append(self._spec.outcome.caution)
        if scores.failed_refits:
            sentences.append(f"{counted(scores.failed_refits, 'refit')} failed the sampler's diagnostics.")
        return " ".join(filter(None, sentences))

    def _facts(self) -> dict[str, str]:
        return {
            "elpd": f"{self.elpd:,.1f} ± {self.std_error:,.1f}",
            "Monte Carlo error": "unknown" if self._scores.unreliable.any() else f"{self.mcse:.2g}",
            "p_loo": f"{self.p_loo:,.1f}",
        }

    def _blocks(self) -> list[Block]:
        heading = Heading(f"{self._scores.method} cross-validation: {self._spec.title}")
        blocks: list[Block] = [heading, Facts(self._facts())]
        if caution := self._caution():
            blocks.append(Note(caution, warning=True))
        return blocks


class LeaveOneOut(CrossValidation):
    """Cross-validation by Pareto-smoothed importance sampling, with refits where that is unreliable."""

    @property
    def pareto_k(self) -> pd.Series:
        """Each row's Pareto k, once any effects of its own are integrated out. Above 0.7, it has to be refitted."""
        return self._by_row(self._scores.pareto_k, "pareto_k")

    @property
    def refitted(self) -> pd.Index:
        """The rows whose value comes from a refit."""
        return self._spec.row_labels[self._scores.refitted]

    def plot_pareto_k(self, *, ax: Any = None) -> Any:
        """Each row's Pareto k."""
        from bayesreg.plots.figures import residuals

        return residuals.pareto_shapes(self.pareto_k.to_numpy(), self._scores.refitted, self._scores.threshold, ax)

    def _unrefitted(self) -> str:
        if not (count := int((self._scores.unreliable & ~self._scores.refitted).sum())):
            return ""
        if not self._spec.has_formula:
            return (
                f"Pareto k is above {self._scores.threshold:.2g} in {counted(count, 'row')}, so elpd is unreliable, "
                "and likely too high. Such a row sways the fit, as an outlier or a group's only row does."
            )
        return (
            f"Pareto k is above {self._scores.threshold:.2g} in {counted(count, 'row')} that were not "
            "refitted, so elpd is too high. Use loo(refit=True) or kfold()."
        )

    def _facts(self) -> dict[str, str]:
        high = int((self.pareto_k > self._scores.threshold).sum())
        words = f"at most {self.pareto_k.max():.2f}; {counted(high, 'row')} above {self._scores.threshold:.2g}"
        if high and self._spec.has_formula:
            words += f", {len(self.refitted):,} refitted"
        return super()._facts() | {"Pareto k": words}
