"""Read the rows to predict at, and say which lie outside the data."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.analysis.formulas_read import FormulasRead
from bayesreg.analysis.quantities import Quantity
from bayesreg.analysis.slopes import reads
from bayesreg.arguments import Array, Mask, blocks
from bayesreg.design.columns import Table, snapshot
from bayesreg.design.design import zero_weights
from bayesreg.design.encoded import EncodedRows
from bayesreg.design.matrix import MEAN
from bayesreg.design.usable_rows import RowReader
from bayesreg.errors import BayesregError, DataError, listing, suggestion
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
    spec, formulas = quantity.spec, quantity.formulas
    included = _groupings(spec, groups)
    if new is None:
        response = spec.response if quantity.additions.lower else replace(spec.response, lower=-np.inf)
        return NewRows(spec.table.index, spec.table, _with_groupings(spec, included), response)
    design, frame = replace(spec.design, additions=quantity.additions), snapshot(new, copy=False)
    if not frame.shape[1] and not len(frame):
        frame = pd.DataFrame(index=[0])  # predict({}) of a model with no predictors
    _check_columns(formulas, included, frame)
    known = _known_columns(quantity, frame) if quantity.needs_weights_or_trials else []
    reader = RowReader.of(formulas.input_nodes(included), [*formulas.inputs(included), *known], known, design.rules)
    table = reader.read(frame, design.state)
    response = unit_response(len(table))
    if quantity.needs_weights_or_trials:
        if not spec.family.takes_trials:  # With a weight of zero, a new observation could be anything.
            table = table.without_weightless(zero_weights(table, spec.weights))
        response = read_known_columns(design, table, spec.family, spec.weights)
    return NewRows(frame.index, table, formulas.encode(table, included, seed), response)


def _check_columns(formulas: FormulasRead, included: list[str], frame: pd.DataFrame) -> None:
    design = formulas.design
    absent = [name for name in formulas.inputs(included) if name not in frame.columns]
    if not absent:
        return
    needing = [
        each.parameter
        for each in formulas.predictors
        if not set(absent).isdisjoint(FormulasRead(design, (each.parameter,)).inputs(included))
    ]
    formula = "the formula" if MEAN in needing else f"the formula for {needing[0]}"
    message = f"The new rows lack {listing(absent)}, which {formula} needs; they have {listing(frame.columns)}."
    if not set(absent).isdisjoint(design.grouping_columns):
        message += " Pass groups=False to leave the group effects out."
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
