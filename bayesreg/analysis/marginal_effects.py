"""Average slopes and contrasts on the outcome's scale: move one column in every row, and average the change."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.analysis.quantities import Quantity
from bayesreg.analysis.sample import Uncertainty
from bayesreg.analysis.spread import Summary
from bayesreg.analysis.summaries import function_spread
from bayesreg.arguments import Array, blocks
from bayesreg.design.columns import Labels, label, read_column
from bayesreg.design.design import Predictors
from bayesreg.errors import BayesregError, DataError, suggestion
from bayesreg.parallel import run_batches
from bayesreg.spec import Spec

# A change to the data: its name, the rows before and after, and what each row's difference is divided by.
Change = tuple[str, Predictors, Predictors, Any]


def marginal_effects(
    uncertainty: Uncertainty, columns: object, values: object, quantity: Quantity, summary: Summary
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
    tables = []
    for name in names:
        for contrast, before, after, step in _changes(spec, name, values):
            spread = function_spread(uncertainty, _Average(spec, quantity, before, after, step))
            tables.append(
                spread.table(summary, pd.MultiIndex.from_tuples([(name, contrast)], names=["term", "contrast"]))
            )
    return pd.concat(tables)


class _Average:
    def __init__(self, spec: Spec, quantity: Quantity, before: Predictors, after: Predictors, step: Any) -> None:
        self.spec, self.quantity, self.before, self.after = spec, quantity, before, after
        # A row of a cbind outcome stands for all its trials.
        share = spec.size if spec.family.takes_trials else np.ones(len(spec))
        self.weights = share / share.sum() / step

    def __call__(self, values: Array) -> Array:
        spec, extras = self.spec, self.spec.extras(values)
        if spec.family.link.name == "identity" and self.quantity.transform is None:
            return spec.linear_predictor(self.after.minus(self.before).weighted_sum(self.weights), values).T

        def total(block: slice) -> Array:
            first, second = (
                self.quantity(spec.linear_predictor(rows[block], values), extras, spec.size[block, None])
                for rows in (self.before, self.after)
            )
            return self.weights[block] @ (second - first)

        parts = blocks(len(spec), len(values), max(250_000, len(values) * len(spec) // 500))
        return np.sum(
            run_batches("Averaging over the rows", lambda part: _in_blocks(total, part, len(values)), parts), 0
        )[:, None]


def _in_blocks(total: Any, part: slice, width: int) -> Array:
    return sum(
        total(slice(part.start + b.start, part.start + b.stop)) for b in blocks(part.stop - part.start, width, 60_000)
    )


def _changes(spec: Spec, name: str, values: Any) -> list[Change]:
    column, layout = spec.table.columns[name], spec.design.layout

    def encoded(replacement: Any) -> Predictors:
        return spec.design.encode(replace(spec.table, columns={**spec.table.columns, name: replacement}))

    def everywhere(value: Any) -> Predictors:
        single, missing = read_column(pd.DataFrame({name: [value]}), name)
        if missing.any():
            raise BayesregError(f"values= cannot hold a missing value; got {values!r}.")
        return encoded(single[np.zeros(len(spec), dtype=np.intp)])

    atoms = [
        a for a in layout.terms.used if any(n.kind == "name" and n.value == name for n in layout.terms.atoms[a].walk())
    ]
    factors = [atom for atom in atoms if layout.factor(atom)]
    if values is None and isinstance(column, Labels):
        factor = layout.factor(factors[0]) if factors else None
        present = column.present()
        values = factor["levels"] if factor and set(factor["levels"]) == set(present) else present
    elif values is None and (name not in spec.numeric_ranges or len(np.unique(column)) == 2):
        values = np.unique(column).tolist()
    if values is not None:
        baseline = everywhere(values[0])
        return [(f"{label(value)} - {label(values[0])}", baseline, everywhere(value), 1.0) for value in values[1:]]

    remedy = f"Compare two values instead: marginal_effects({name!r}, values=[a, b])."
    if factors:
        raise BayesregError(
            f"The prediction jumps with {name!r} in {layout.terms.atoms[factors[0]].text}, so it has no slope. {remedy}"
        )
    size, span = np.abs(column), np.ptp(column) or 1.0
    reach = np.maximum(1e-5 * np.where(size > 1e-9 * span, np.minimum(size, span), span), 1e-13 * size)
    low, high = column - reach, column + reach
    try:
        return [("slope", encoded(low), encoded(high), high - low)]
    except DataError:
        raise BayesregError(
            f"The slope of {name!r} is infinite at the edge of its range, as sqrt's is at 0. {remedy}"
        ) from None
