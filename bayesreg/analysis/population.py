"""The rows that a mean averages over, sorted into cells. They are made a few at a time, and never held all at once.

A population is every combination of the rows of some small tables, its *margins*. For ``means("tension")`` over a
grid, one margin holds the 3 tensions, one the 2 wools, and one the numbers at their means: 6 rows in 3 cells. Over the
data, one margin holds the tensions and another the data's other columns.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesreg.arguments import Array, Indices, generator
from bayesreg.design.columns import Labels, Table, gaps_in, with_stand_ins
from bayesreg.errors import BayesregError

MAX_MEANS = 5_000_000
OVERALL = "overall"


class Key(NamedTuple):
    """A column that sorts rows into cells: each row's code, and what the codes stand for in tables.

    If those are not the column's own values, ``title`` is the expression that gives them, such as ``factor(x > 0)``.
    """

    codes: Indices
    values: list[Any]
    title: str = ""

    def at(self, rows: Indices) -> "Key":
        return self._replace(codes=self.codes[rows])


@dataclass(frozen=True)
class Margin:
    """Rows with ``weights``, which matter only beside those of rows that have the same ``keys``."""

    table: Table
    weights: Array
    keys: Mapping[str, Key] = field(default_factory=dict)

    def rows(self, chosen: Indices) -> "Margin":
        keys = {name: key.at(chosen) for name, key in self.keys.items()}
        return Margin(self.table.window(chosen), self.weights[chosen], keys)

    def merged(self) -> "Margin":
        """Equal rows become one."""
        columns = [key.codes for key in self.keys.values()]
        for column in self.table.columns.values():
            columns += [column.codes] if isinstance(column, Labels) else [with_stand_ins(column)]
            if np.ma.isMaskedArray(column):
                columns.append(gaps_in(column))
        count = len(self.table)
        # If merging would halve the rows, so many of them would hold about 10 equal pairs.
        some = generator(0, "merging").choice(count, min(count, math.isqrt(20 * count)), replace=False)
        if combination_codes([column[some] for column in columns], len(some)).max() + 1 == len(some):
            return self
        codes = combination_codes(columns, count)
        return replace(self.rows(first_rows(codes)), weights=np.bincount(codes, self.weights))


def combination_codes(columns: Sequence[Array], rows: int) -> Indices:
    """Number the distinct combinations of the columns' values, in the order in which they first occur."""
    codes = np.zeros(rows, dtype=np.intp)
    for column in columns:
        of_column, distinct = pd.factorize(column)
        codes, combinations = pd.factorize(codes * len(distinct) + of_column)
        if len(combinations) == rows:
            break
    return codes


def first_rows(codes: Indices) -> Indices:
    """For each code from 0 up, the first row that has it."""
    first = np.empty(codes.max() + 1, dtype=np.intp)
    first[codes[::-1]] = np.arange(len(codes))[::-1]
    return first


def table_of(columns: Mapping[str, Any], rows: int, bits: Mapping[str, int] | None = None) -> Table:
    return Table(columns, pd.RangeIndex(rows), np.ones(rows, dtype=bool), {}, bits=bits or {})


class _Sorted(NamedTuple):
    """A margin in runs of rows with the same keys. Each run's weights add up to 1."""

    margin: Margin
    starts: Indices
    sizes: Indices


def _sorted(margin: Margin) -> _Sorted:
    runs = combination_codes([key.codes for key in margin.keys.values()], len(margin.table))
    margin, sizes = replace(margin, weights=margin.weights / np.bincount(runs, margin.weights)[runs]), np.bincount(runs)
    if np.any(runs[1:] < runs[:-1]):
        margin = margin.rows(np.argsort(runs, kind="stable"))
    return _Sorted(margin, np.cumsum(sizes) - sizes, sizes)


class Portion(NamedTuple):
    """Some rows. ``cells`` rises, and gives each row's place among the cells that were asked for."""

    table: Table
    weights: Array
    cells: Indices


class Population:
    """Cells are in the order of the keys that ``names`` lists, with the last varying fastest."""

    def __init__(self, margins: Sequence[Margin], names: Sequence[str]) -> None:
        self._margins, self.names = [_sorted(margin) for margin in margins], list(names)
        counts = [len(each.sizes) for each in self._margins]
        if (cells := math.prod(counts)) > MAX_MEANS:
            raise BayesregError(
                f"That would be {cells:,} means; the limit is {MAX_MEANS:,}. Name fewer columns, or choose some of "
                "their values with at=."
            )
        runs, rest = [], np.arange(cells)
        for count in counts:
            rest, run = (rest, np.broadcast_to(0, cells)) if count == 1 else np.divmod(rest, count)
            runs.append(run)
        keys = {
            name: key.at(each.starts).at(run)
            for each, run in zip(self._margins, runs, strict=True)
            for name, key in each.margin.keys.items()
        }
        order = np.lexsort([keys[name].codes for name in names[::-1]]) if names else np.zeros(1, dtype=np.intp)
        self._runs = [run if count == 1 else run[order] for run, count in zip(runs, counts, strict=True)]
        self.keys = {name: keys[name].at(order) for name in names}
        self._cell_count = cells

    def __len__(self) -> int:
        return self._cell_count

    @cached_property
    def column_count(self) -> int:
        return sum(len(each.margin.table.columns) for each in self._margins)

    def rows_in(self, cells: Indices) -> "CellRows":
        sizes = np.ones(len(cells), dtype=np.int64)
        for each, runs in zip(self._margins, self._runs, strict=True):
            sizes *= each.sizes[runs[cells]]
        return CellRows(self, cells, np.append(0, np.cumsum(sizes)))

    def combinations(self, cells: Indices, places: Indices) -> tuple[Table, Array]:
        """Rows and their weights, given each one's cell and its place within that cell."""
        columns: dict[str, Any] = {}
        bits: dict[str, int] = {}
        weights, index = np.ones(len(cells)), None
        for each, runs in zip(self._margins, self._runs, strict=True):
            run = runs[cells]
            places, place = np.divmod(places, each.sizes[run])
            rows = each.starts[run] + place
            window = each.margin.table.window(_as_slice(rows))
            columns |= window.columns
            bits |= window.bits
            weights *= each.margin.weights[rows]
            index = window.index if index is None else index  # Messages about a row name it as the first margin does.
        return replace(table_of(columns, len(cells), bits), index=index), weights


def _as_slice(rows: Indices) -> Indices | slice:
    """Where it can be one, since a slice copies nothing."""
    return slice(rows[0], rows[-1] + 1) if np.all(np.diff(rows) == 1) else rows


@dataclass(frozen=True)
class CellRows:
    """The rows of some ``cells``, one cell after another. Cell k has those from ``starts[k]`` to ``starts[k + 1]``."""

    population: Population
    cells: Indices
    starts: Indices

    def __len__(self) -> int:
        return int(self.starts[-1])

    def __getitem__(self, part: slice) -> Portion:
        rows = np.arange(part.start, part.stop)
        among = np.searchsorted(self.starts, rows, side="right") - 1
        return Portion(*self.population.combinations(self.cells[among], rows - self.starts[among]), among)
