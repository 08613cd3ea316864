"""Learn a design from a Dask DataFrame, a partition at a time.

Means, scales and polynomials are learnt from a few weighted points that share each partition's moments.
Levels and ranges are learnt from a skeleton: real rows, between them holding every level and every extreme.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.arguments import Array
from bayesreg.design import bases
from bayesreg.design.arrow import decoded
from bayesreg.design.columns import Labels, Table, as_labels, snapshot
from bayesreg.design.design import zero_weights
from bayesreg.design.expressions import Evaluator, State
from bayesreg.design.factor_functions import FACTOR_FUNCTIONS
from bayesreg.design.functions import LEARN_FROM_VALUES
from bayesreg.design.summaries import SUMMARIES
from bayesreg.design.syntax import Node
from bayesreg.design.usable_rows import RowReader
from bayesreg.errors import DataError

_POINTS = 16  # They match moments up to order 31, enough for polynomials of degree 15.
_MAX_SKELETON_ROWS = 20_000


def is_partitioned(data: object) -> bool:
    return hasattr(data, "to_delayed") and hasattr(data, "npartitions") and hasattr(data, "columns")


@dataclass(frozen=True)
class Partitions:
    """What ``reader`` reads of a Dask DataFrame; or until its deciding calls have a ``state``, its candidates."""

    frame: Any
    reader: RowReader
    state: State | None = None

    def map(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """``function(frame, table, *arguments)`` of each partition, on the workers. Its result must be small."""
        import dask

        originals = {str(name): name for name in self.frame.columns}
        task = dask.delayed(_Task(function, self.reader, self.state, arguments), traverse=False)
        parts = self.frame[[originals[name] for name in self.reader.names]].to_delayed()
        return list(dask.compute(*map(task, parts)))


@dataclass(frozen=True)
class _Task:
    function: Callable[..., Any]
    reader: RowReader
    state: State | None
    arguments: tuple[Any, ...]

    def __call__(self, part: pd.DataFrame) -> Any:
        frame = snapshot(part, copy=False)
        table = self.reader.candidates(frame) if self.state is None else self.reader.read(frame, dict(self.state))
        return self.function(frame, table, *self.arguments)


def _argument(call: Node) -> Node:
    if not call.children or call.children[0].kind == "keyword":
        raise call.error(f"With a Dask DataFrame, the column comes first in {call.value}(), and without a name.")
    return call.children[0]


def learn_partitions(data: Any, reader: RowReader, inherited: State) -> tuple[Partitions, State]:
    """The usable rows, and what the formula's calls learn from them."""
    candidates = Partitions(data, reader)
    deciding = _learn_moments(candidates, reader.deciding_calls, inherited)
    partitions = replace(candidates, state=deciding)
    return partitions, _learn_moments(partitions, reader.roots, deciding)


def _learn_moments(partitions: Partitions, nodes: list[Node], inherited: State) -> State:
    """What calls such as ``center`` would learn from all rows: a pass for each depth at which they nest."""
    state = {key: value for key, value in inherited.items() if not key.startswith(("levels:", "compared:"))}
    calls = {node.key: node for root in nodes for node in root.walk() if node.kind == "call" and node.key not in state}
    for call in calls.values():
        keywords = {child.value.lower() for child in call.children if child.kind == "keyword"}
        is_quantile = call.value in ("median", "quantile")
        if is_quantile or (call.value in ("bs", "ns") and "knots" not in keywords):
            remedy = "a number in its place" if is_quantile else "knots=c(...) in place of df"
            raise DataError(call.underlined(f"{call.text} needs quantiles, and so all rows in memory. Give {remedy}."))
        if call.value in SUMMARIES and any(
            part.kind != "keyword" or part.value in ("trim", "y") for part in call.children[1:]
        ):
            raise DataError(call.underlined(f"{call.text} needs all rows in memory. Give a number in its place."))
    pending = {key: call for key, call in calls.items() if call.value in LEARN_FROM_VALUES}
    while pending:
        ready = [call for call in pending.values() if not any(part.key in pending for part in list(call.walk())[1:])]
        parts = partitions.map(_weighted_points, [_argument(call) for call in ready], state)
        for position, call in enumerate(ready):
            points, weights = np.hstack([part[position] for part in parts])
            if not len(points):
                raise DataError("No row is complete.")
            table = Table({}, pd.RangeIndex(len(points)), np.ones(len(points), dtype=bool), {})
            Evaluator(table, state, learning=True).learn_from(call, points, weights)
            state.setdefault(call.key, {})  # A raw polynomial learns nothing.
            del pending[call.key]
    return {key: value for key, value in state.items() if value}


def _weighted_points(_frame: pd.DataFrame, table: Table, arguments: list[Node], state: State) -> list[Array]:
    evaluator = Evaluator(table, dict(state), learning=False)
    found = []
    for node in arguments:
        present = evaluator.on(table[~evaluator.gaps.of(node)]) if table.has_gaps else evaluator
        found.append(bases.gauss_points(present.numeric(node), _POINTS) if len(present.table) else np.empty((2, 0)))
    return found


def skeleton(partitions: Partitions, nodes: list[Node], state: State, weights: str | None) -> pd.DataFrame:
    parts = partitions.map(_skeleton_rows, nodes, state, weights)
    if any(isinstance(kind, pd.CategoricalDtype) for kind in parts[0].dtypes):
        parts = _with_common_categories(parts)
    return pd.concat([part for part in parts if len(part)] or parts, ignore_index=True)


def _with_common_categories(parts: list[pd.DataFrame]) -> list[pd.DataFrame]:
    """Partitions may each list only their own categories, in which case none declares an order."""
    kinds = {}
    for name, kind in parts[0].dtypes.items():
        if not isinstance(kind, pd.CategoricalDtype):
            continue
        listed = [part[name].dtype for part in parts if len(part[name].cat.categories)] or [kind]
        if all(each.categories.equals(listed[0].categories) for each in listed):
            kinds[name] = listed[0]
        else:
            kinds[name] = pd.CategoricalDtype(sorted({level for each in listed for level in each.categories}))
    return [part.astype(kinds) for part in parts]


def _skeleton_rows(
    frame: pd.DataFrame, table: Table, nodes: list[Node], state: State, weights: str | None
) -> pd.DataFrame:
    table = table.without_weightless(zero_weights(table, weights))
    evaluator, rows = Evaluator(table, dict(state), learning=False), set()
    for column in table.columns.values():
        if isinstance(column, np.ndarray) and len(column):
            rows |= {int(column.argmin()), int(column.argmax())}
        elif isinstance(column, Labels):  # Every spelling, even of a column that is only compared.
            rows |= _first_of_each(column)
    for node in nodes if len(table) else ():
        as_factor = False
        while node.kind == "call" and node.value in FACTOR_FUNCTIONS and node.value != "interaction":
            node, as_factor = _argument(node), True
        value = evaluator.value(node)
        if as_factor or isinstance(value, Labels) or np.asarray(value).dtype == bool:
            rows |= _first_of_each(as_labels(value))
    chosen = np.flatnonzero(table.kept)[sorted(rows)]
    return pd.DataFrame({name: decoded(series).iloc[chosen] for name, series in frame.items()})


def _first_of_each(column: Labels) -> set[int]:
    return set(pd.Series(column.codes).drop_duplicates().index[:_MAX_SKELETON_ROWS])
