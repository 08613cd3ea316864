"""Read the rows to predict at, and say which lie outside the data."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.analysis.formulas_read import FormulasRead
from bayesreg.analysis.group_choice import GroupChoice, choose_groups
from bayesreg.analysis.quantities import Quantity
from bayesreg.analysis.slopes import reads
from bayesreg.arguments import Array, Mask, blocks
from bayesreg.design.columns import Table, snapshot
from bayesreg.design.design import zero_weights
from bayesreg.design.encoded import EncodedRows
from bayesreg.design.matrix import MEAN
from bayesreg.design.usable_rows import RowReader
from bayesreg.errors import DataError, listing
from bayesreg.families.response import Response
from bayesreg.spec import Spec
from bayesreg.spec.building import read_known_columns, unit_response

_ROUNDING = 1e-6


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


def read_new_rows(quantity: Quantity, new: object, groups: object = True, seed: int = 0) -> NewRows:
    """Only the columns that the quantity reads are needed. ``groups`` says whose effects count."""
    spec, choice = quantity.spec, choose_groups(quantity, groups)
    if new is None:
        response = spec.response if quantity.additions.lower else replace(spec.response, lower=-np.inf)
        return NewRows(spec.table.index, spec.table, _with_groupings(spec, choice), response)
    frame = as_frame(new)
    table = read_new_table(quantity, frame, choice)
    return NewRows(frame.index, table, choice.encode(quantity.formulas, table, seed), response_at(quantity, table))


def inputs_of(quantity: Quantity, new: object, groups: object) -> dict[str, Any]:
    """The columns that the quantity is predicted from, in every row given."""
    names = [*choose_groups(quantity, groups).inputs(quantity.formulas), *quantity.known_columns]
    if new is None:
        return {name: quantity.spec.table.columns[name] for name in names}
    frame = as_frame(new)
    return {name: frame[name].array.copy() for name in names if name in frame.columns}


def as_frame(new: object) -> pd.DataFrame:
    frame = snapshot(new, copy=False)
    return frame if frame.shape[1] or len(frame) else pd.DataFrame(index=[0])  # {} is one row with no predictors.


def read_new_table(quantity: Quantity, frame: pd.DataFrame, choice: GroupChoice) -> Table:
    spec, formulas = quantity.spec, quantity.formulas
    _check_columns(formulas, choice, frame)
    known = _known_columns(quantity, frame) if quantity.needs_weights_or_trials else []
    reader = RowReader.of(choice.nodes(formulas), [*choice.inputs(formulas), *known], known, spec.design.rules)
    table = reader.read(frame, spec.design.state)
    if quantity.needs_weights_or_trials and not spec.family.takes_trials:
        return table.without_weightless(zero_weights(table, spec.weights))  # Such an observation could be anything.
    return table


def response_at(quantity: Quantity, table: Table) -> Response:
    """The weights, trials, known errors and bounds of new rows, if the quantity depends on them."""
    if not quantity.needs_weights_or_trials:
        return unit_response(len(table))
    spec = quantity.spec
    return read_known_columns(replace(spec.design, additions=quantity.additions), table, spec.family, spec.weights)


def _check_columns(formulas: FormulasRead, choice: GroupChoice, frame: pd.DataFrame) -> None:
    design = formulas.design
    absent = [name for name in choice.inputs(formulas) if name not in frame.columns]
    if not absent:
        return
    needing = [
        each.parameter
        for each in formulas.predictors
        if not set(absent).isdisjoint(choice.inputs(FormulasRead(design, (each.parameter,))))
    ]
    formula = "the formula" if MEAN in needing else f"the formula for {needing[0]}"
    message = f"The new rows lack {listing(absent)}, which {formula} needs; they have {listing(frame.columns)}."
    if not set(absent).isdisjoint(design.grouping_columns):
        message += " Pass groups=False to leave the group effects out, or groups='average' to average over them."
    raise DataError(message)


def _known_columns(quantity: Quantity, frame: pd.DataFrame) -> list[str]:
    """Those that give each row's weight, trials, known error and bounds."""
    spec, additions, names = quantity.spec, quantity.additions, quantity.known_columns
    for name in names:
        if name in frame.columns:
            continue
        needed = "number of trials" if spec.family.takes_trials else "weight"
        remedy = ""
        if additions.errors is not None and reads(additions.errors, name):
            needed = "standard error"
            if quantity.kind == "prediction":
                remedy = " For a new study's true effect, use kind='mean' and a new label for its group."
        elif any(bound is not None and reads(bound, name) for bound in (additions.lower, additions.upper)):
            needed, remedy = "bounds", " An infinite bound cuts nothing off."
        raise DataError(f"A new observation needs its own {needed}: give the new rows a column {name!r}.{remedy}")
    if len(spec.design.outcome_parts) > 1:
        names += [name for name in spec.design.outcome_columns if name in frame.columns and frame[name].notna().any()]
    return names


def _with_groupings(spec: Spec, choice: GroupChoice) -> EncodedRows:
    """The training rows, without the group terms of other groupings."""
    predictors = []
    for design, rows in zip(spec.design.predictors, spec.encoded.predictors, strict=True):
        terms = zip(design.groups, rows.groups, strict=True)
        groups = tuple(part if term.name in choice.included else None for term, part in terms)
        integrated = tuple(None if part is None else part.values for part in rows.groups if choice.averaged)
        predictors.append(replace(rows, groups=groups, integrated=integrated))
    return EncodedRows(tuple(predictors))


def extrapolates(quantity: Quantity, rows: NewRows) -> Mask:
    """In a new group, outside a numeric predictor's range, or a combination further out than any row of the data.

    Only the formulas that the quantity reads count.
    """
    spec = quantity.spec
    outside = np.zeros(len(rows.table), dtype=bool)
    if spec.in_memory and rows.table is spec.table:
        return outside
    for group in rows.encoded.groups:
        if group is not None:
            outside |= group.levels < 0
    for name, (low, high) in spec.numeric_ranges.items():
        if isinstance(values := rows.table.columns.get(name), np.ndarray):
            outside |= np.ma.filled((values < low) | (values > high), False)
    for predictor in quantity.predictors:
        columns = FormulasRead(spec.design, (predictor.parameter,)).predictor_columns
        qr, matrix = spec.factorizations[predictor.number], rows.encoded.predictors[predictor.number].matrix
        if len(columns) > 1 and not spec.numeric_ranges.keys().isdisjoint(columns) and qr.rank == matrix.shape[1]:
            furthest = spec.largest_distances[predictor.number] * (1 + _ROUNDING)
            for block in blocks(*matrix.shape):
                outside[block] |= qr.distances(matrix[block]) > furthest
    return outside
