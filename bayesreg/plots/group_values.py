"""What naming a group settles besides its effects: a subject has one sex, and a room lies in one ward."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.arguments import Indices
from bayesreg.design.columns import Labels, as_labels, label
from bayesreg.design.expressions import columns_in
from bayesreg.spec import Spec


def group_values(spec: Spec, rows: pd.DataFrame, naming: Sequence[str], wanted: Sequence[str]) -> dict[str, list[Any]]:
    """Each row's value of those ``wanted`` columns that are constant within the groups that ``naming`` columns give.

    It is None for a row whose group the data lack.
    """
    found: dict[str, list[Any]] = {}
    for key in _keys(spec, naming):
        first_in_group, examples = _examples(spec, rows, key)
        for name in wanted:
            column = spec.table.columns[name]
            numbers = column.codes if isinstance(column, Labels) else column
            if not np.array_equal(numbers[first_in_group], numbers):
                continue
            for place, example in examples.items():
                values = found.setdefault(name, [None] * len(rows))
                if values[place] is None:
                    values[place] = column[[example]].present()[0] if isinstance(column, Labels) else column[example]
    return found


def _keys(spec: Spec, naming: Sequence[str]) -> Iterator[list[str]]:
    """The columns that together name a group: those of a grouping such as ward:room, and each one alone."""
    for term in spec.design.groups:
        names = columns_in(term.factors, spec.table.columns)
        if len(names) > 1 and set(names) <= set(naming):
            yield names
    yield from ([name] for name in naming)


def _examples(spec: Spec, rows: pd.DataFrame, key: list[str]) -> tuple[Indices, dict[int, int]]:
    """The first row of the data in the same group: for each row of the data, and for those ``rows`` that have one."""
    factors = [as_labels(spec.table.columns[name]) for name in key]
    groups = np.zeros(len(spec), dtype=np.intp)
    for factor in factors:
        groups = pd.factorize(groups * len(factor.levels) + factor.codes)[0]
    firsts = np.unique(groups, return_index=True)[1]
    known = {tuple(factor.levels[factor.codes[row]] for factor in factors): int(row) for row in firsts}
    named = zip(*(map(label, rows[name]) for name in key), strict=True)
    return firsts[groups], {place: known[labels] for place, labels in enumerate(named) if labels in known}
