"""Refuse rows that summarise other rows.

"Total" is also a company, and "Mean" a method, so a label only says which statistic to try. The row's numbers decide:
they must equal that statistic of the rows above or below, more closely than they would by luck.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayesreg.arguments import Mask
from bayesreg.errors import DataError, DataWarning, warn

Statistic = Callable[[Any], Any]
_TOTAL, _MEAN = "(?:sub-?)?totals?|sums?", "means?|averages?|avg"
_STATISTICS: dict[str, Statistic] = {
    _TOTAL: np.sum,
    _MEAN: np.mean,
    r"sd|std|std?\.? ?dev|standard deviation": lambda values: np.std(values, ddof=min(1, len(values) - 1)),
    "median": np.median,
    "min|minimum": np.min,
    "max|maximum": np.max,
    "n|count": len,
}
_LUCK = 0.002  # An agreement that is less likely than this is no accident.
_FEWEST_TERMS = 5  # A value is seldom the sum of this many others, and larger than each, by accident.
_ROWS_TRIED = 10  # At each end of a column's labelled rows.
_ROWS_SEARCHED = 5_000  # A table with summaries has one near an end; others are spared a search of every row.
_COARSEST_ROUNDING = 0.25  # In standard deviations. A value with fewer digits than this must agree exactly.
_NEARLY_THE_SUM = 0.8  # A total may include rows that are not shown, or leave some out.
_NEARLY_THE_MEAN = 0.25  # In standard deviations. An average may be weighted.


@dataclass(frozen=True)
class _Table:
    """The columns of numbers, and which rows have numbers and no statistic's label."""

    numbers: list[Any]
    is_data: Mask

    def cells(self, row: int) -> Iterator[tuple[float, Any]]:
        """Each of the row's numbers, with its column."""
        return ((float(column[row]), column) for column in self.numbers if np.isfinite(column[row]))

    def neighbours(self, row: int) -> list[Any]:
        """What a row may summarise: the run of rows above it or below it, or all on one side, or all."""
        rows = np.flatnonzero(self.is_data)
        above, below = rows[rows < row], rows[rows > row]
        run_above = above[np.flatnonzero(np.diff(above) > 1).max(initial=-1) + 1 :]
        run_below = below[: np.flatnonzero(np.diff(below) > 1).min(initial=len(below)) + 1]
        spans = {(span[0], span[-1]): span for span in (run_above, run_below, above, below, rows) if len(span)}
        return list(spans.values())

    def luck(self, row: int, statistic: Statistic, spans: list[Any]) -> float:
        """Roughly, the chance that a row of data agrees this well with the statistic; 1 if it does not agree."""
        best = 1.0
        for span in spans:
            chances = [_luck(value, column[span], column, statistic) for value, column in self.cells(row)]
            agreeing = [chance for chance in chances if chance < 1]
            if 2 * len(agreeing) >= len(chances):
                best = min(best, math.prod(agreeing))
            elif agreeing and min(agreeing) * len(chances) < _LUCK:  # The others may be rates or identifiers.
                best = min(best, min(agreeing) * len(chances))
        return best


def check_no_summaries(frame: pd.DataFrame, texts: list[Any], set_apart: Mask) -> None:
    """``texts`` are the frame's columns of labels, as Arrow text. ``set_apart`` marks the rows below an empty one."""
    numbers = [column.to_numpy() for _, column in frame.items() if column.dtype in (np.int64, np.float64)]
    has_numbers = np.full(len(frame), not numbers)
    for column in numbers:
        has_numbers |= np.isfinite(column)
    filled = np.flatnonzero(has_numbers)
    if not len(filled):
        return
    for text in texts:
        if labels := _labels(text):
            is_data = has_numbers.copy()
            is_data[list(labels)] = False
            _check_labelled(_Table(numbers, is_data), labels, texts)
    # A row that no label gives away can be at the top, at the bottom, or the first of a few that are set apart there.
    for row in dict.fromkeys([*filled[-_ROWS_TRIED:].tolist(), int(filled[0])]):
        stands_out = set_apart[row] or _has_gap(texts, row)
        if stands_out or row in (filled[0], filled[-1]):
            others = filled[1:] if row == filled[0] else filled[filled < row]
            _check_unlabelled(_Table(numbers, has_numbers), row, others, stands_out)


def _naming(words: str) -> str:
    """The words at either end of a label, as in "Total sales" and Excel's "North Total"."""
    return rf"(?i)^\W*(?:{words})\b|\b(?:{words})\W*$"


def _statistic(label: str) -> Statistic:
    return next(each for words, each in _STATISTICS.items() if re.search(_naming(words), label, re.ASCII))


def _labels(text: Any) -> dict[int, str]:
    """The labels that name a statistic, by row. One such as "N" is ordinary if it outnumbers the totals and means."""
    pattern = _naming("|".join(_STATISTICS))
    ends = (text[:_ROWS_SEARCHED], text[-_ROWS_SEARCHED:])
    if not any(pc.any(pc.match_substring_regex(end, pattern)).as_py() for end in ends):
        return {}
    counts = pc.value_counts(text)
    counts = counts.filter(pc.match_substring_regex(counts.field(0), pattern))
    main = pc.match_substring_regex(counts.field(0), _naming(f"{_TOTAL}|{_MEAN}"))
    most = pc.sum(counts.field(1).filter(main)).as_py() or 1
    marked = pc.is_in(text, counts.field(0).filter(pc.or_(main, pc.less_equal(counts.field(1), pa.scalar(most)))))
    return dict(zip(np.flatnonzero(marked.to_numpy()).tolist(), text.filter(marked).to_pylist(), strict=True))


def _check_labelled(table: _Table, labels: dict[int, str], texts: list[Any]) -> None:
    rows, counts, data = list(labels), Counter(labels.values()), np.flatnonzero(table.is_data)
    if not len(data):
        return
    tried = dict.fromkeys(rows[:_ROWS_TRIED] + rows[-_ROWS_TRIED:])
    luck = {row: table.luck(row, _statistic(labels[row]), table.neighbours(row)) for row in tried}
    for row in tried:
        label = labels[row]
        if re.fullmatch(r"(?i)(?:grand |sub-?)totals?:?", label) and _has_gap(texts, row):
            raise _refusal(row, label)
        if counts[label] == 1 and re.fullmatch(rf"(?i)(?:grand )?(?:{_TOTAL}|{_MEAN}):?", label):
            if row < data[0] and luck[row] < 1:
                raise _refusal(row, label)
            if row > data[-1] and (luck[row] < 1 or _has_gap(texts, row) or _is_near_summary(table, row)):
                raise _refusal(row, label)
    agreeing = [row for row in tried if luck[row] < 1]
    if 2 * len(agreeing) < len(tried) or math.prod(luck.values()) >= _LUCK:
        agreeing = [row for row in agreeing if counts[labels[row]] == 1 and luck[row] * len(tried) < _LUCK]
    for row in agreeing:
        if counts[labels[row]] == 1 or _has_gap(texts, row) or labels[row].lower().startswith("sub"):
            raise _refusal(row, labels[row])
    if agreeing:  # A level like any other, as in official tables by sex: Female, Male, Total.
        warn(
            f"The rows labelled {labels[agreeing[0]]!r}, such as row {agreeing[0] + 1:,} of the data, summarise the "
            "rows beside them. Fit either those rows or the others, not both.",
            DataWarning,
        )


def _check_unlabelled(table: _Table, row: int, others: Any, stands_out: bool) -> None:
    """Without a known label, all of a row's numbers must be sums; or if it stands out, sums or means."""
    if len(others) < 2:
        return
    chances = []
    for value, column in table.cells(row):
        values = column[others]
        is_beyond = abs(value) > np.abs(values[np.isfinite(values)]).max(initial=0)
        chance = _luck(value, values, values, np.sum) if is_beyond else 1
        if chance == 1 and stands_out:
            chance = _luck(value, values, values, np.mean)
        if chance == 1:
            return
        chances.append(chance)
    if (stands_out or len(others) >= _FEWEST_TERMS) and math.prod(chances) < _LUCK:
        numbers = ", ".join(f"{value:.10g}" for value, _ in list(table.cells(row))[:3])
        raise DataError(
            f"Row {row + 1:,} of its data ({numbers}) holds the sums or means of the other rows, "
            "so it looks like a summary and not data. Delete it."
        )


def _luck(value: float, values: Any, column: Any, statistic: Statistic) -> float:
    """The value's rounding as a share of the column's spread, if it is the statistic of ``values``; or else 1."""
    values = values[np.isfinite(values)].astype(float)
    if len(values) < 2:
        return 1
    decimals = len(np.format_float_positional(value, trim="-").partition(".")[2])
    rounding, float_error = 0.5 * 10.0**-decimals, 1e-9 * abs(value)
    with np.errstate(over="ignore", invalid="ignore"):
        miss = abs(statistic(values) - value) - float_error
        if not miss <= rounding:
            return 1
        if statistic in (np.sum, len) and np.count_nonzero(values) >= _FEWEST_TERMS and value > 2 * values.max() > 0:
            return _LUCK**2
        spread = float(np.std(column[np.isfinite(column)]))
    if not spread > 0 or (miss > 0 and rounding > _COARSEST_ROUNDING * spread):
        return 1
    return min(0.9, max(rounding, float_error) / spread)


def _is_near_summary(table: _Table, row: int) -> bool:
    """Whether each number is about its column's sum or mean. So it is in a row whose formulas were never worked out."""
    for value, column in table.cells(row):
        values = column[table.is_data & np.isfinite(column)].astype(float)
        is_sum = not len(values) or abs(value) >= _NEARLY_THE_SUM * np.abs(values).sum()
        if not is_sum and abs(value - values.mean()) > _NEARLY_THE_MEAN * values.std():
            return False
    return True


def _has_gap(texts: list[Any], row: int) -> bool:
    """Whether the row lacks a label that the rows near it mostly have."""
    near = slice(max(0, row - _ROWS_TRIED), row + _ROWS_TRIED)
    return any(
        not text[row].as_py() and np.mean([bool(cell) for cell in text[near].to_pylist()]) > 0.5 for text in texts
    )


def _refusal(row: int, label: str) -> DataError:
    return DataError(
        f"Row {row + 1:,} of its data is labelled {label!r} and looks like a summary of other rows, not data. "
        "Delete it, and any others like it."
    )
