"""Refuse to take the order of the rows for that of time, where the data say that it is not."""

import numpy as np
import pandas as pd

from bayesreg.analysis.row_order import sorted_by_outcome
from bayesreg.analysis.successions import successions
from bayesreg.errors import DataError
from bayesreg.spec import Spec

_REMEDY = "Name the column of times or dates with order=, as in ols('HAC', order={!r})."


def check_rows_follow_time(spec: Spec) -> None:
    for name, column in spec.frame.select_dtypes(["datetime", "datetimetz"]).items():
        if not _is_sorted(column):
            raise DataError(f"HAC errors need an order in time, and {name!r} is not sorted. {_REMEDY.format(name)}")
    for level in map(spec.frame.index.get_level_values, range(spec.frame.index.nlevels)):
        if isinstance(level, pd.DatetimeIndex | pd.PeriodIndex) and not _is_sorted(level):
            remedy = "Sort the data with sort_index()." if level.name is None else _REMEDY.format(level.name)
            raise DataError(f"HAC errors need an order in time, and the dates in the index are not sorted. {remedy}")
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


def _is_sorted(dates: pd.Series | pd.Index) -> bool:
    return bool(dates.dropna().is_monotonic_increasing or dates.dropna().is_monotonic_decreasing)
