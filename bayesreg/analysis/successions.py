"""Which rows follow one another in time, as far as a model can tell."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from bayesreg.arguments import Array, Indices, Mask
from bayesreg.classical.clusters import Clusters
from bayesreg.design.columns import Labels, as_labels, has_gaps
from bayesreg.spec import Spec

FEWEST_PAIRS = 5
# A factor's levels take turns if neighbours share one this rarely, as a share of what a random order would give.
_RARELY = 0.1
_FEWEST_BY_CHANCE = 3


@dataclass(frozen=True, eq=False)
class Units:
    """What may each have been observed over time: the groups of a group term, clusters, or a factor's levels."""

    name: str
    codes: Indices
    source: Literal["group term", "clusters", "factor"]

    @cached_property
    def share_together(self) -> float:
        """The share of rows that belong to the same unit as the row above."""
        return float(np.mean(self.codes[1:] == self.codes[:-1]))

    @property
    def take_turns(self) -> bool:
        """As firms do in a panel that is sorted by year."""
        sizes, rows = np.bincount(self.codes), len(self.codes)
        by_chance = sizes @ (sizes - 1) / rows
        return bool(by_chance >= _FEWEST_BY_CHANCE and self.share_together * rows <= _RARELY * by_chance)


@dataclass(frozen=True, eq=False)
class Succession:
    """Pairs of rows: each of ``later`` comes next after the same place in ``earlier``.

    The order is that of the column ``time``, or else of the rows. No pair spans two ``units``. ``among`` marks the
    rows that take part, if not all do.
    """

    earlier: Indices
    later: Indices
    time: str | None
    units: Units | None
    among: Mask | None = None

    @property
    def is_every_row_in_turn(self) -> bool:
        return self.time is None and self.units is None and self.among is None

    def steps(self, column: Array | Labels) -> Array:
        """The sign of the column's change in each pair."""
        values = column.codes if isinstance(column, Labels) else column
        if self.is_every_row_in_turn:
            before, after = values[:-1], values[1:]
        else:
            before, after = values[self.earlier], values[self.later]
        return (after > before).astype(np.int8) - (after < before)

    def only(self, rows: Mask) -> "Succession":
        kept = rows[self.earlier] & rows[self.later]
        among = rows if self.among is None else rows & self.among
        return replace(self, earlier=self.earlier[kept], later=self.later[kept], among=among)

    def describe(self) -> str:
        order = "in the order of the rows" if self.time is None else f"in order of {self.time}"
        return order if self.units is None else f"within {self.units.name}, {order}"


def successions(spec: Spec, clusters: Clusters | None) -> Iterator[Succession]:
    """The order of the rows and of any predictor that counts time; within each kind of unit, and among all rows."""
    all_units, times = _units(spec, clusters), _whole_numbers(spec)
    # Where rows come group by group, their order within the groups is all there is to their order.
    grouped = any(units.source != "factor" and units.share_together > 0.5 for units in all_units)
    for units in [*all_units, None]:
        by_row = _succession(np.arange(len(spec)), None, units)
        if len(by_row.earlier) < FEWEST_PAIRS:
            continue
        row_order_counts = not grouped if units is None else units.source != "factor" or units.take_turns
        by_time = list(_by_time(spec, times, units))
        if row_order_counts and not any(abs(by_row.steps(times[str(each.time)][0]).mean()) == 1 for each in by_time):
            yield by_row
        yield from by_time


def _units(spec: Spec, clusters: Clusters | None) -> list[Units]:
    # A grouping in another parameter's formula alone gives its groups no level of their own, so it is as a factor.
    found = {group.term.name: Units(group.term.name, spec.group_rows(group).levels, "factor") for group in spec.groups}
    for group in spec.mean.groups:
        found[group.term.name] = replace(found[group.term.name], source="group term")
    if clusters is not None:
        found[clusters.name] = Units(clusters.name, clusters.codes, "clusters")
    for name in spec.design.predictor_columns:
        if name not in spec.numeric_ranges and name not in found:
            found[name] = Units(name, as_labels(spec.table.columns[name]).codes, "factor")
    return list(found.values())


def _whole_numbers(spec: Spec) -> dict[str, tuple[Array, int]]:
    """The predictors that could count periods, as numbers or in ``factor(year)``, and how many values each has."""
    columns = {name: spec.table.columns[name] for name in spec.design.predictor_columns}
    return {
        name: (values, len(np.unique(values)))
        for name, values in columns.items()
        if isinstance(values, np.ndarray) and values.dtype != bool and not (values.min() % 1 or values.max() % 1)
    }


def _by_time(spec: Spec, times: dict[str, tuple[Array, int]], units: Units | None) -> Iterator[Succession]:
    """A time never repeats within a unit, and is mostly evenly spaced."""
    longest = len(spec) if units is None else np.bincount(units.codes).max()
    for name, (values, distinct) in times.items():
        if distinct < longest or has_gaps(values):
            continue
        succession = _succession(np.argsort(values), name, units)
        gaps = values[succession.later] - values[succession.earlier]
        if gaps.min() > 0 and np.mean(gaps == np.median(gaps)) > 0.5:
            yield succession


def _succession(order: Indices, time: str | None, units: Units | None) -> Succession:
    if units is None:
        return Succession(order[:-1], order[1:], time, None)
    order = order[np.argsort(units.codes[order], kind="stable")]
    together = units.codes[order[1:]] == units.codes[order[:-1]]
    return Succession(order[:-1][together], order[1:][together], time, units)
