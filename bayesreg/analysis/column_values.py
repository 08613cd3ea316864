"""What a column of the data holds: its levels, or a typical value at which to hold it."""

from typing import Any

import numpy as np

from bayesreg.analysis.formulas_read import FormulasRead
from bayesreg.arguments import Mask
from bayesreg.design.columns import Labels, as_labels, gaps_in
from bayesreg.spec import Spec


def is_factor(spec: Spec, name: str) -> bool:
    """Whether the model knows only the values that the column has, and none between them."""
    column, design = spec.table.columns[name], spec.design
    if isinstance(column, Labels) or column.dtype == bool:
        return True
    if name in spec.numeric_ranges:  # One formula may have x, and another factor(x).
        return spec.several_formulas and FormulasRead.every(design).has_level_for_each_value(name, column)
    return name in (*design.predictor_columns, *design.grouping_columns)


def level_values(spec: Spec, name: str) -> list[Any]:
    """A value of the column for each of its levels, in their order."""
    column = spec.table.columns[name]
    return column.present() if isinstance(column, Labels) else np.unique(np.ma.compressed(column)).tolist()


def has_two_values(spec: Spec, name: str) -> bool:
    """Of a column of numbers; or only one."""
    column = np.ma.compressed(spec.table.columns[name])
    return bool(len(column) and np.all((column == column.min()) | (column == column.max())))


def typical(spec: Spec, name: str, among: Mask | bool = True) -> Any:
    """Over the cases: the mean; or the commonest value of a factor, or of a column with only two.

    Trials, bounds and known errors take their median, which is whole or finite wherever most of them are.
    """
    column = spec.table.columns[name]
    present = ~gaps_in(column)
    counts = (present & among) * spec.response.frequencies
    column, counts = column[present], counts[present]
    if not counts.any():
        return None
    if is_factor(spec, name) or has_two_values(spec, name):
        labels = as_labels(column if isinstance(column, Labels) else np.asarray(column))
        totals = np.bincount(labels.codes, counts, len(labels.levels))
        return level_values(spec, name)[int(np.argmax(totals[labels.counts() > 0]))]
    if name in spec.design.known_columns and name not in spec.design.inputs(spec.design.groupings):
        return float(np.quantile(np.asarray(column), 0.5, weights=counts, method="inverted_cdf"))
    return float(np.average(column, weights=counts))
