"""What ``diagnose()`` gives."""

from functools import cached_property
from itertools import compress

import numpy as np
import pandas as pd

from bayesreg.analysis.causes import Cause, find_cause
from bayesreg.analysis.diagnostics import Diagnostics
from bayesreg.bayes.chains import MAX_TREE_DEPTH, RunRecord
from bayesreg.errors import listing
from bayesreg.report.document import Block, Facts, Heading, Note, Printable, TableBlock
from bayesreg.report.tables import readable


class Diagnosis(Printable):
    """Whether the sampler converged and, if not, why and what to do. It says nothing of whether the model fits."""

    def __init__(self, diagnostics: Diagnostics, record: RunRecord) -> None:
        self._diagnostics, self._record = diagnostics, record

    @cached_property
    def _cause(self) -> Cause | None:
        return find_cause(self._diagnostics, self._record)

    @property
    def ok(self) -> bool:
        """R-hat below 1.01 and bulk and tail ESS of 400 on every term, no divergences, and E-BFMI of 0.3.

        Every group's own effect is held to the same, with allowance for how many there are. A parameter that
        ``constant()`` fixes is exempt.
        """
        return self._diagnostics.ok

    @property
    @readable
    def table(self) -> pd.DataFrame:
        """Each term's rank-normalised R-hat, bulk and tail ESS, and the Monte Carlo error of its mean.

        A parameter that ``constant()`` fixes has no R-hat or ESS, and an error of zero.
        """
        return self._diagnostics.table()

    @property
    def divergences(self) -> int:
        """How many draws diverged, after the warm-up."""
        return self._diagnostics.divergences

    @property
    def tree_depth(self) -> int:
        """The deepest tree of any draw."""
        return int(self._diagnostics.chains.statistic("tree_depth").max())

    @property
    def bfmi(self) -> np.ndarray:
        """Each chain's E-BFMI."""
        return self._diagnostics.bfmi.copy()

    @property
    def problems(self) -> list[str]:
        """Each criterion that failed."""
        return list(self._diagnostics.problems)

    @property
    def cause(self) -> str | None:
        """A short name for what went wrong, such as "ridge" or "funnel"; None if nothing did."""
        return self._cause.name if self._cause else None

    @property
    def advice(self) -> str:
        """The evidence for the cause, and the call that would mend it."""
        cause = self._cause
        return f"{cause.name.capitalize()}. {cause.evidence} Try {cause.remedy}." if cause else ""

    def _warning(self) -> str:
        if self.ok:
            return ""
        return f"Do not trust these draws yet: {self.problems[0]}. {self.advice} diagnose() has the details."

    def _blocks(self) -> list[Block]:
        diagnostics, record = self._diagnostics, self._record
        settings = record.settings
        described = [f"{settings.tune:,} warm-up draws"]
        if settings.step_size is None:
            described.append(f"target acceptance {settings.target_accept:g}")
        else:
            described.append(f"step size {settings.step_size:g}")
        if settings.thin > 1:
            described.append(f"one draw in {settings.thin} kept")
        attempt = f" (try {record.attempts})" if record.attempts > 1 else ""
        at_limit = f"{diagnostics.depth_hits:,} draws reached the limit of {MAX_TREE_DEPTH}"
        facts = {
            "settings": ", ".join(described) + attempt,
            "divergences": f"{self.divergences:,} of {diagnostics.draws:,} draws",
            "tree depth": f"at most {self.tree_depth}; {at_limit}",
            "E-BFMI": f"at least {np.nan_to_num(diagnostics.bfmi).min():.2f}",
        }
        if fixed := list(compress(diagnostics.spec.labels, diagnostics.spec.priors.fixed)):
            facts["fixed"] = listing(fixed)
        blocks: list[Block] = [
            Heading("Diagnosis: the chains converged" if self.ok else "Diagnosis: do not trust these draws yet"),
            *([TableBlock(self.table.iloc[diagnostics.varying])] if len(diagnostics.varying) else []),
            Facts(facts),
            *(Note(f"{problem[0].upper()}{problem[1:]}.", warning=True) for problem in self.problems),
        ]
        if not self.ok:
            blocks.append(Note(self.advice))
        return blocks
