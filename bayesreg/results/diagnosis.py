"""What ``diagnose()`` gives."""

from collections.abc import Sequence
from functools import cached_property
from itertools import compress

import numpy as np
import pandas as pd

from bayesreg.analysis.causes import Cause, find_cause
from bayesreg.analysis.causes_in_draws import find_cause_in_draws
from bayesreg.analysis.diagnostics import Diagnostics
from bayesreg.bayes.chains import MAX_TREE_DEPTH, RunRecord
from bayesreg.errors import listing
from bayesreg.report.document import Block, Facts, Heading, Note, Printable, TableBlock
from bayesreg.report.outside import leading_rows
from bayesreg.report.tables import readable
from bayesreg.spec.outside import OutsideSpec


class Diagnosis(Printable):
    """Whether the sampler converged and, if not, why and what to do. It says nothing of whether the model fits."""

    def __init__(self, diagnostics: Diagnostics, record: RunRecord) -> None:
        self._diagnostics, self._record = diagnostics, record

    @cached_property
    def _cause(self) -> Cause | None:
        find = find_cause if self._diagnostics.spec.has_formula else find_cause_in_draws
        return find(self._diagnostics, self._record)

    @property
    def ok(self) -> bool:
        """R-hat below 1.01 and bulk and tail ESS of 400 on every term, no divergences, and E-BFMI of 0.3.

        Every group's own effect is held to the same, with allowance for how many there are. A parameter that
        ``constant()`` fixes is exempt. With no formula, the allowance goes to vectors of over 30 elements, and what is
        ``unchecked`` is not held against the draws.
        """
        return self._diagnostics.ok

    @property
    @readable
    def table(self) -> pd.DataFrame:
        """Each term's rank-normalised R-hat, bulk and tail ESS, and the Monte Carlo error of its mean.

        A parameter that ``constant()`` fixes has no R-hat or ESS, and an error of zero. With no formula, the worst
        come first.
        """
        diagnostics = self._diagnostics
        if diagnostics.spec.has_formula:
            return diagnostics.table()
        return diagnostics.table().iloc[np.argsort(-diagnostics.badness, kind="stable")]

    @property
    def divergences(self) -> int | None:
        """How many draws diverged, after the warm-up; None if the sampler did not say."""
        return None if "divergences" in self.unchecked else self._diagnostics.divergences

    @property
    def tree_depth(self) -> int | None:
        """The deepest tree of any draw; None if the sampler did not say."""
        if "tree depth" in self.unchecked:
            return None
        return int(self._diagnostics.chains.statistic("tree_depth").max())

    @property
    def bfmi(self) -> np.ndarray:
        """Each chain's E-BFMI; empty if the sampler recorded no energies."""
        return self._diagnostics.bfmi.copy()

    @property
    def unchecked(self) -> list[str]:
        """The checks for which the sampler's statistics are absent, and any variables that were left out."""
        return self._diagnostics.unchecked + [f"the variable {name}" for name in self._left_out]

    @property
    def _left_out(self) -> Sequence[str]:
        spec = self._diagnostics.spec
        return spec.origin.left_out if isinstance(spec, OutsideSpec) else ()

    @property
    def problems(self) -> list[str]:
        """Each criterion that failed."""
        return list(self._diagnostics.problems)

    @property
    def cause(self) -> str | None:
        """A short name for what went wrong, such as "ridge" or "funnel"; None if nothing did.

        With no formula, a ridge is named even if the chains converged.
        """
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

    def _describe_settings(self) -> str:
        settings, attempts = self._record.settings, self._record.attempts
        described = [f"{settings.tune:,} warm-up draws"]
        if settings.step_size is None:
            described.append(f"target acceptance {settings.target_accept:g}")
        else:
            described.append(f"step size {settings.step_size:g}")
        if settings.thin > 1:
            described.append(f"one draw in {settings.thin} kept")
        return ", ".join(described) + (f" (try {attempts})" if attempts > 1 else "")

    def _facts(self) -> dict[str, str]:
        diagnostics, spec, facts = self._diagnostics, self._diagnostics.spec, {}
        if isinstance(spec, OutsideSpec) and spec.origin.imported:
            facts["chains"] = f"{len(diagnostics.chains.trace):,} of {diagnostics.chains.values.shape[1]:,} draws"
        else:
            facts["settings"] = self._describe_settings()
        if self.divergences is not None:
            facts["divergences"] = f"{self.divergences:,} of {diagnostics.draws:,} draws"
        if self.tree_depth is not None:
            at_limit = f"{diagnostics.depth_hits:,} draws reached the limit of {MAX_TREE_DEPTH}"
            facts["tree depth"] = f"at most {self.tree_depth}; {at_limit}"
        if len(diagnostics.bfmi):
            facts["E-BFMI"] = f"at least {np.nan_to_num(diagnostics.bfmi).min():.2f}"
        if fixed := list(compress(spec.labels, spec.fixed)):
            facts["fixed"] = listing(fixed)
        return facts

    def _tables(self) -> list[Block]:
        diagnostics = self._diagnostics
        if not len(diagnostics.varying):
            return []
        if diagnostics.spec.has_formula:
            return [TableBlock(diagnostics.table().iloc[diagnostics.varying])]
        return leading_rows(diagnostics.table(), self._worst_first, "diagnose().table")

    def _worst_first(self, _indices: Sequence[int], most: int) -> list[int]:
        diagnostics = self._diagnostics
        shown = diagnostics.leading[: min(most, len(diagnostics.varying))]
        return shown[np.argsort(-diagnostics.badness[shown], kind="stable")].tolist()

    def _blocks(self) -> list[Block]:
        verdict = "the chains converged" if self.ok else "do not trust these draws yet"
        if self.ok and self.unchecked:
            verdict = "the chains passed the checks that could be made"
        blocks: list[Block] = [Heading(f"Diagnosis: {verdict}"), *self._tables(), Facts(self._facts())]
        blocks += [Note(f"{problem[0].upper()}{problem[1:]}.", warning=True) for problem in self.problems]
        if self.advice:
            blocks.append(Note(self.advice))
        if self._left_out:
            blocks.append(Note(f"Left out and not checked: {listing(self._left_out)}. If one failed, trust none."))
        if absent := self._diagnostics.unchecked:
            words = f"Could not check {', '.join(absent)}: the draws lack the sampler's statistics for that."
            if self.divergences is None:
                words += " Chains that all miss the neck of a funnel can agree with each other."
            blocks.append(Note(words))
        return blocks
