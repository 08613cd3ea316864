"""What ``Model.calibrate()`` gives."""

from typing import Any

import pandas as pd

from bayesreg.analysis.calibration import DRAWS_RANKED, FALSE_ALARMS, POINTS, Ranks
from bayesreg.arguments import check_level
from bayesreg.errors import counted, listing
from bayesreg.report.document import Block, Heading, Note, Printable, TableBlock
from bayesreg.report.tables import readable

_MOST_PANELS = 36


class Calibration(Printable):
    """Whether the sampler recovers parameters drawn from this model's own priors."""

    def __init__(self, ranks: Ranks, formula: str, seed: int) -> None:
        self._ranks, self._formula, self.seed = ranks, formula, seed

    @property
    def ok(self) -> bool:
        """Whether every quantity's ranks are uniform. A right sampler fails this once in a hundred times."""
        return not self._ranks.failing.any()

    @property
    @readable
    def table(self) -> pd.DataFrame:
        """For each quantity, the p-value of uniform ranks, and what any departure says of the posterior."""
        columns = {"p_value": self._ranks.p_values, "posterior": self._ranks.readings()}
        return pd.DataFrame(columns, index=pd.Index(self._ranks.names, name="term"))

    @property
    def ranks(self) -> pd.DataFrame:
        """For each simulation, how many of 199 posterior draws lie below the true value."""
        return pd.DataFrame(self._ranks.ranks, columns=self._ranks.names, copy=True).rename_axis("simulation")

    @property
    def flagged(self) -> int:
        """How many fits failed their diagnostics. They are counted in the ranks all the same."""
        return self._ranks.flagged

    @property
    def refused(self) -> int:
        """How many simulated data sets the sampler refused to fit."""
        return self._ranks.refused

    def plot(self, level: float = 0.95) -> Any:
        """Each quantity's rank ECDF less the uniform's, in a band that holds a whole curve with chance ``level``."""
        from bayesreg.plots.figures import chains

        ranks, total = self._ranks, len(self._ranks.ranks)
        worst = sorted(ranks.p_values.argsort(kind="stable")[:_MOST_PANELS])
        curves = {ranks.names[k]: (ranks.counts[k] / total - POINTS, bool(ranks.failing[k])) for k in worst}
        return chains.rank_ecdfs(
            POINTS, curves, ranks.band(check_level(level)) / total - POINTS, level, total=len(ranks.names)
        )

    def _blocks(self) -> list[Block]:
        ranks = self._ranks
        failing = [name for name, failed in zip(ranks.names, ranks.failing, strict=True) if failed]
        verdict = f"Not calibrated for {listing(failing)}." if failing else "Calibrated: the ranks are uniform."
        details = (
            f"{counted(len(ranks.ranks), 'simulation')}, seed {self.seed}; "
            f"each truth ranked among {DRAWS_RANKED} draws. "
            f"Fits that failed their diagnostics: {self.flagged:,}; refused: {self.refused:,}. "
            f"A quantity fails below p = {FALSE_ALARMS / len(ranks.names):.2g}."
        )
        return [
            Heading(f"Calibration: {self._formula}"),
            Note(verdict, warning=bool(failing)),
            TableBlock(self.table),
            Note(details),
        ]
