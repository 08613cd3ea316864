"""Read the rows to predict at, and say which lie outside the data."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.arguments import Array, Mask, blocks
from bayesreg.design.columns import Table, snapshot
from bayesreg.design.design import zero_weights
from bayesreg.design.encoded import EncodedRows
from bayesreg.design.usable_rows import RowReader
from bayesreg.errors import BayesregError, DataError, listing, suggestion
from bayesreg.families.response import Response
from bayesreg.spec import Spec
from bayesreg.spec.building import read_known_columns, unit_response


@dataclass(frozen=True)
class NewRows:
    """``index`` covers every row given; the rest only those that ``table.kept`` marks as complete."""

    index: pd.Index
    table: Table
    encoded: EncodedRows
    response: Response

    def spread_out(self, values: Array, filler: Any = np.nan) -> Array:
        """Values for the complete rows (first axis), among fillers for the others."""
        if len(values) == len(self.index):
            return values
        whole = np.full((len(self.index), *values.shape[1:]), filler, dtype=values.dtype)
        whole[self.table.kept] = values
        return whole


def read_new_rows(spec: Spec, new: object, *, sized: bool, groups: object = True, seed: int = 0) -> NewRows:
    """``sized`` says whether the rows must bring their weights or trials, and ``groups`` whose effects count."""
    included = _groupings(spec, groups)
    if new is None:
        return NewRows(spec.table.index, spec.table, _with_groupings(spec, included), spec.response)
    design, frame = spec.design, snapshot(new, copy=False)
    if not frame.shape[1] and not len(frame):
        frame = pd.DataFrame(index=[0])  # predict({}) of a model with no predictors
    names = design.inputs(included)
    if absent := [name for name in dict.fromkeys(names) if name not in frame.columns]:
        raise DataError(
            f"The new rows lack {listing(absent)}, which the formula needs; they have {listing(frame.columns)}."
            + " Pass groups=False to leave the group effects out." * bool(set(absent) & set(design.grouping_columns))
        )
    sizes = []
    if sized and spec.weights is not None:
        if spec.weights not in frame.columns:
            needed = "number of trials" if spec.family.takes_trials else "weight"
            raise DataError(f"A new observation needs its own {needed}: give the new rows a column {spec.weights!r}.")
        sizes.append(spec.weights)
    if sized and len(design.outcome_parts) > 1:
        sizes += [name for name in design.outcome_columns if name in frame.columns and frame[name].notna().any()]
    reader = RowReader.of(design.input_nodes(included), [*names, *sizes], sizes, design.rules)
    table = reader.read(frame, design.state)
    if sized and not spec.family.takes_trials:  # With a weight of zero, a new observation could be anything.
        table = table.without_weightless(zero_weights(table, spec.weights))
    response = read_known_columns(design, table, spec.family, spec.weights) if sized else unit_response(len(table))
    return NewRows(frame.index, table, design.encode(table, included, seed), response)


def _with_groupings(spec: Spec, included: list[str]) -> EncodedRows:
    """The training rows, without the group terms of other groupings."""
    predictors = []
    for design, rows in zip(spec.design.predictors, spec.encoded.predictors, strict=True):
        terms = zip(design.groups, rows.groups, strict=True)
        predictors.append(replace(rows, groups=tuple(part if term.name in included else None for term, part in terms)))
    return EncodedRows(tuple(predictors))


def _groupings(spec: Spec, groups: object) -> list[str]:
    known = spec.design.groupings
    if isinstance(groups, bool | np.bool_):
        return known if groups else []
    names = list(groups) if isinstance(groups, list | tuple) else [groups]
    for name in names:
        if name not in known:
            raise BayesregError(
                f"groups= takes True, False or groupings' names; got {name!r}. {suggestion(str(name), known)}"
            )
    return list(map(str, names))


def extrapolates(spec: Spec, rows: NewRows) -> Mask:
    """In a new group, outside a numeric predictor's range, or a combination further out than any row of the data."""
    outside = np.zeros(len(rows.table), dtype=bool)
    if spec.in_memory and rows.table is spec.table:
        return outside
    for group in rows.encoded.groups:
        if group is not None:
            outside |= group.levels < 0
    for name, (low, high) in spec.numeric_ranges.items():
        if isinstance(values := rows.table.columns.get(name), np.ndarray):
            outside |= np.ma.filled((values < low) | (values > high), False)
    if (
        len(spec.design.predictor_columns) > 1
        and spec.numeric_ranges
        and spec.factorization.rank == spec.coefficient_count
    ):
        matrix = rows.encoded.mean.matrix
        for block in blocks(len(matrix), spec.coefficient_count):
            outside[block] |= spec.factorization.distances(matrix[block]) > spec.largest_distance * (1 + 1e-6)
    return outside
