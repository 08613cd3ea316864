"""Average slopes and contrasts on the outcome's scale: move one column in every row, and average the change."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.analysis.quantities import Quantity
from bayesreg.analysis.sample import Uncertainty
from bayesreg.analysis.spread import COLUMNS, Summary
from bayesreg.analysis.summaries import function_spread
from bayesreg.arguments import Array
from bayesreg.design.columns import Labels, label, read_column
from bayesreg.design.design import Predictors
from bayesreg.errors import BayesregError, DataError, suggestion
from bayesreg.parallel import sum_over_rows
from bayesreg.spec import Spec

# A change to the data: its name, the rows before and after, and what each row's difference is divided by.
Change = tuple[str, Predictors, Predictors, Any]


def marginal_effects(
    uncertainty: Uncertainty, columns: Any, values: object, quantity: Quantity, summary: Summary
) -> pd.DataFrame:
    spec = uncertainty.spec
    known = spec.design.predictor_columns
    names = list(known) if columns is None else list(columns) if isinstance(columns, list | tuple) else [columns]
    for name in names:
        if name not in known:
            raise BayesregError(f"{name!r} is not a column among the predictors. {suggestion(str(name), known)}")
    if not names:
        raise BayesregError("The model has no predictors, so there are no effects to average.")
    if values is not None and (len(names) > 1 or not isinstance(values, list | tuple) or len(values) < 2):
        raise BayesregError(
            "values= takes two or more values of one column, such as marginal_effects('x', values=[0, 10])."
        )
    rows = {
        (name, contrast): function_spread(uncertainty, _Average(spec, quantity, before, after, step)).numbers(summary)[
            0
        ]
        for name in names
        for contrast, before, after, step in _changes(spec, name, values)
    }
    return pd.DataFrame(list(rows.values()), pd.MultiIndex.from_tuples(rows, names=["term", "contrast"]), COLUMNS)


class _Average:
    def __init__(self, spec: Spec, quantity: Quantity, before: Predictors, after: Predictors, step: Any) -> None:
        self.spec, self.quantity, self.before, self.after = spec, quantity, before, after
        # A row of a cbind outcome stands for all its trials.
        share = spec.size if spec.family.takes_trials else np.ones(len(spec))
        self.weights = share / share.sum() / step

    def _linear(self, values: Array) -> Array:
        """The average change of a linear predictor is the linear predictor of the average change."""
        spec, before, after = self.spec, self.before, self.after
        change = np.zeros(values.shape[1])
        change[: spec.coefficient_count] = self.weights @ (after.matrix - before.matrix)
        for group, first, second in zip(spec.groups, before.groups, after.groups, strict=True):
            assert first is not None
            assert second is not None
            if not np.array_equal(first.levels, second.levels):
                raise BayesregError(
                    f"That column also says which group of {group.term.name} a row is in; see group_effects()."
                )
            moved = (second.values - first.values) * self.weights[:, None]
            by_level = [np.bincount(first.levels, column, len(group.term.levels)) for column in moved.T]
            change[group.effects] = np.transpose(by_level).ravel()
        return (values @ change + self.weights @ (after.offset - before.offset))[:, None]

    def __call__(self, values: Array) -> Array:
        spec, extras = self.spec, self.spec.extras(values)
        if spec.family.link.name == "identity" and self.quantity.transform is None:
            return self._linear(values)

        def total(block: slice) -> Array:
            first, second = (
                self.quantity(spec.linear_predictor(rows[block], values), extras, spec.size[block, None])
                for rows in (self.before, self.after)
            )
            return self.weights[block] @ (second - first)

        return sum_over_rows("Averaging over the rows", total, len(spec), len(values))[:, None]


def _changes(spec: Spec, name: str, values: Any) -> list[Change]:
    column = spec.table.columns[name]

    def encoded(replacement: Any) -> Predictors:
        return spec.design.encode(replace(spec.table, columns={**spec.table.columns, name: replacement}))

    def everywhere(value: Any) -> Predictors:
        single, missing = read_column(pd.DataFrame({name: [value]}), name)
        if missing.any():
            raise BayesregError(f"values= cannot hold a missing value; got {values!r}.")
        return encoded(single[np.zeros(len(spec), dtype=np.intp)])

    factors = [
        (node, factor["levels"])
        for layout in spec.design.layouts
        for atom, node in enumerate(layout.terms.atoms)
        if (factor := layout.factor(atom)) and any(part.kind == "name" and part.value == name for part in node.walk())
    ]
    if values is None and isinstance(column, Labels):
        present = column.present()
        values = factors[0][1] if factors and set(factors[0][1]) == set(present) else present
    elif values is None and (name not in spec.numeric_ranges or len(np.unique(column)) == 2):
        values = np.unique(column).tolist()
    if values is not None:
        baseline = everywhere(values[0])
        return [(f"{label(value)} - {label(values[0])}", baseline, everywhere(value), 1.0) for value in values[1:]]

    remedy = f"Compare two values instead: marginal_effects({name!r}, values=[a, b])."
    if factors:
        raise BayesregError(f"The prediction jumps with {name!r} in {factors[0][0].text}, so it has no slope. {remedy}")
    size, span = np.abs(column), np.ptp(column) or 1.0
    reach = np.maximum(1e-5 * np.where(size > 1e-9 * span, np.minimum(size, span), span), 1e-13 * size)
    low, high = column - reach, column + reach
    try:
        return [("slope", encoded(low), encoded(high), high - low)]
    except DataError:
        raise BayesregError(
            f"The slope of {name!r} is infinite at the edge of its range, as sqrt's is at 0. {remedy}"
        ) from None
