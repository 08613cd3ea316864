"""``br.Priors``."""

import copy
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.analysis.spread import COLUMNS
from bayesreg.arguments import check_level, tails
from bayesreg.errors import PriorError, listing, suggestion
from bayesreg.files import PathLike, write_atomically
from bayesreg.priors.adjusted import adjusted
from bayesreg.priors.distributions import Distribution
from bayesreg.priors.marginal import Marginal
from bayesreg.priors.margins import margins
from bayesreg.priors.prior_file import read_prior_file, to_text
from bayesreg.priors.prior_set import Meaning, PriorSet, meanings_of, read_entries, uncentered
from bayesreg.priors.resolve import absent_levels
from bayesreg.priors.robust import check_weight, robust
from bayesreg.report.audit import describe_source
from bayesreg.report.document import Block, Heading, Note, Printable, TableBlock
from bayesreg.report.tables import readable
from bayesreg.spec import Spec


class Priors(Printable):
    """Priors by name: ``br.Priors({"x": "normal(0, 1)"})``, or from a result's ``to_priors()``.

    ``priors["x"]`` gives one, and ``priors | {"x": "normal(0, 2)"}`` a copy with some replaced.
    """

    def __init__(self, priors: "Priors | Mapping[str, Any] | PathLike | PriorSet | None" = None) -> None:
        self._set = as_prior_set(priors)
        # What each parameter can be, once a model or a file has said so.
        self._meanings: Mapping[str, Meaning] = priors._meanings if isinstance(priors, Priors) else self._set.meanings

    @classmethod
    def _of(cls, priors: PriorSet, spec: Spec) -> "Priors":
        made = cls(priors)
        absent = absent_levels(priors, spec.names)
        made._meanings = meanings_of(spec.parameters) | {name: priors.meanings[name] for name in sorted(absent)}
        return made

    def _with(self, priors: PriorSet) -> "Priors":
        changed = copy.copy(self)
        changed._set = priors
        return changed

    @classmethod
    def load(cls, path: PathLike) -> "Priors":
        """Read a TOML prior file."""
        return cls(read_prior_file(path))

    def save(self, path: PathLike) -> Path:
        """Write a TOML prior file, and return its path."""
        return write_atomically(path, to_text(self._set).encode())

    def widen(self, factor: float) -> "Priors":
        """A copy with every standard deviation multiplied by ``factor``. A bounded one tends to a weak prior."""
        return self._with(self._set.widen(factor))

    def robust(self, weight: float = 0.2) -> "Priors":
        """A copy in which this ``weight`` goes to a vague part, so that the priors let go if the data disagree.

        Derived priors let go together, for a part worth one of their rows; any that you set with ``|`` stay as written.
        Among priors that are all written by hand, each gets a part of its own that is ten times as wide.
        """
        return self._with(robust(self._set, check_weight(weight)))

    def adjust(self, name: str, *, center: float | None = None, width: float | None = None) -> "Priors":
        """A copy in which one parameter of the joint prior has this ``center`` and ``width``, or keeps its own.

        They are its median and its standard deviation; for a positive parameter, the width is that of its log. The
        others move with it as their correlations say, whereas ``|`` would cut it loose from them.
        """
        return self._with(adjusted(self._set, name, center, width))

    def where(self, values: Mapping[str, Any] | None = None, /, **named: Any) -> "Priors":
        """A copy for only those later rows that have these values, as in ``where(arm="control")``.

        Use it when the earlier rows were all of one kind, and the later formula has a term that tells the kinds apart.
        It is not needed if the earlier data had that column too, with that one value.
        """
        source, coding = self._set.source, self._set.coding
        if source is None or coding is None:
            raise PriorError("where() is for priors that to_priors() or br.meta_priors() made.")
        wanted = {**values, **named} if isinstance(values, Mapping) else named
        if not wanted or not all(isinstance(name, str) and np.isscalar(value) for name, value in wanted.items()):
            raise PriorError("where() takes one value for each column, as in where(arm='control').")
        if used := [name for name in wanted if any(name in fit.columns for fit in source.fits)]:
            raise PriorError(
                f"The earlier formula used {listing(used)}, so these priors already tell its values apart. To borrow "
                "only some rows, fit them by themselves, without that term."
            )
        labels = {name: str(value) for name, value in wanted.items()}
        return self._with(replace(self._set, source=replace(source, where={**source.where, **labels})))

    def for_new_groups(self, *groupings: str) -> "Priors":
        """A copy for other groups that merely reuse the labels, such as subjects 1 to 18 of a second study.

        Name the groupings that are new, as in ``for_new_groups("Subject")``; by default all are.
        """
        source, coding = self._set.source, self._set.coding
        known = list(dict.fromkeys([*(coding.groupings if coding else ()), *(source.groups if source else ())]))
        if source is None or not known:
            raise PriorError(
                "for_new_groups() is for priors that to_priors() made from a fit with group terms or clusters."
            )
        for name in groupings:
            if name not in known:
                raise PriorError(f"These priors have no grouping {name!r}. {suggestion(str(name), known)}")
        new_groups = tuple(dict.fromkeys([*source.new_groups, *(groupings or known)]))
        return self._with(replace(self._set, source=replace(source, new_groups=new_groups)))

    def __or__(self, other: "Priors | Mapping[str, Any]") -> "Priors":
        overrides = as_prior_set(other)
        if overrides.joint is not None or overrides.coding is not None:
            raise PriorError("Derived priors go on the left of |, and the ones that replace some of them on the right.")
        return self._with(self._set.overridden(overrides.entries, self._meanings))

    def __ror__(self, other: Mapping[str, Any]) -> "Priors":
        return self._with(as_prior_set(other)) | self

    def keys(self) -> list[str]:
        """The names. ``dict(priors)`` has each prior by itself, without the correlations or the coding."""
        return list(self)

    def _marginals(self) -> dict[str, Marginal]:
        found = margins(self._set.entries, self._set.joint, self._meanings)
        order = {name: position for position, name in enumerate(self._meanings)}
        return {name: found[name] for name in sorted(found, key=lambda name: order.get(uncentered(name), len(order)))}

    def __getitem__(self, name: str) -> Distribution:
        marginals = self._marginals()
        if name not in marginals:
            raise PriorError(f"There is no prior for {name!r}. {suggestion(str(name), marginals)}")
        return marginals[name].distribution

    def __iter__(self) -> Iterator[str]:
        return iter(self._marginals())

    def __len__(self) -> int:
        return len(self._marginals())

    @readable
    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        """Each prior's mean (or median, if it has none), standard deviation, central interval and exact text."""
        ends, marginals = tails(check_level(level)), self._marginals()
        rows = [
            [*m.mean_and_sd(), *m.quantile(ends)] if m.distribution.proper else [np.nan] * 4 for m in marginals.values()
        ]
        table = pd.DataFrame(rows, index=pd.Index(list(marginals), name="term"), columns=COLUMNS, dtype=float)
        return table.assign(prior=[repr(marginal.distribution) for marginal in marginals.values()])

    def correlation(self) -> pd.DataFrame:
        """The correlations within the joint prior, on its own scales (such as log sigma); empty if there is none."""
        if self._set.joint is None:
            return pd.DataFrame()
        joint = self._set.joint.nearest
        return pd.DataFrame(joint.unit_root @ joint.unit_root.T, index=list(joint.terms), columns=list(joint.terms))

    def plot(self, level: float = 0.95, *, ax: Any = None) -> Any:
        """Each prior's density, with its central intervals."""
        from bayesreg.plots.priors import plot_priors

        return plot_priors(self._marginals(), check_level(level), ax)

    def _blocks(self) -> list[Block]:
        table = self.tidy().assign(prior=[marginal.describe() for marginal in self._marginals().values()])
        notes = ["lower and upper hold 95% of each prior."]
        if self._set.joint is not None and len(self._set.joint.terms) > 1:
            notes.append("The parameters are correlated: see correlation().")
        if (source := self._set.source) is not None:
            notes.append(describe_source(source))
            if source.where:
                notes.append(f"They are for rows with {', '.join(map(' = '.join, source.where.items()))}.")
            if source.new_groups:
                notes.append(f"The groups of {listing(source.new_groups)} are taken as new, whatever their labels.")
        return [Heading("Priors"), TableBlock(table[["prior", *COLUMNS]]), Note(" ".join(notes))]


def as_prior_set(priors: object) -> PriorSet:
    if priors is None or isinstance(priors, PriorSet):
        return priors or PriorSet()
    if isinstance(priors, Priors):
        return priors._set
    if isinstance(priors, Mapping):
        return PriorSet(read_entries(priors))
    if isinstance(priors, str | os.PathLike):
        return read_prior_file(priors)
    raise PriorError(
        f"priors must be a br.Priors, the path of a prior file, or a dict such as {{'x': 'normal(0, 1)'}}; "
        f"got {type(priors).__name__}. A fit becomes priors by .to_priors()."
    )
