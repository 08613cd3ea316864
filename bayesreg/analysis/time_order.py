"""Refuse to take the order of the rows for that of time, where the data say that it is not."""

import numpy as np

from bayesreg.analysis.row_order import sorted_by_outcome
from bayesreg.analysis.successions import successions
from bayesreg.errors import DataError
from bayesreg.spec import Spec

_REMEDY = "Name the column of times or dates with order=, as in ols('HAC', order={!r})."


def check_rows_follow_time(spec: Spec) -> None:
    for name, column in spec.frame.select_dtypes(["datetime", "datetimetz"]).items():
        if not (column.dropna().is_monotonic_increasing or column.dropna().is_monotonic_decreasing):
            raise DataError(f"HAC errors need an order in time, and {name!r} is not sorted. {_REMEDY.format(name)}")
    for succession in successions(spec, None):
        if succession.time is not None and np.any(np.abs(succession.later - succession.earlier) != 1):
            raise DataError(
                f"HAC errors need an order in time, and the rows are not in order of {succession.time!r}. "
                + _REMEDY.format(succession.time)
            )
        if succession.is_every_row_in_turn and sorted_by_outcome(spec, succession):
            raise DataError(
                "HAC errors need an order in time, and the rows seem to be sorted by the outcome. "
                + _REMEDY.format("day")
            )
