"""Compare columns with constants and with each other, whatever way their numbers are stored."""

from typing import Any

import numpy as np

from bayesreg.arguments import Array, Mask
from bayesreg.design.columns import Labels, as_labels, is_long_integer, label
from bayesreg.design.function_arguments import numbers, row_by_row
from bayesreg.design.rules import Rules

_LOGICAL_WORDS = {"TRUE": True, "True": True, "FALSE": False, "False": False}


def check_sides(symbol: str, left: Any, right: Any) -> None:
    """Refuse what R reads in a way that is almost never meant."""
    if symbol == "%in%" and (isinstance(left, str) or isinstance(right, Labels)):
        raise ValueError("%in% takes a column and then constants, as in g %in% c('a', 'b'). To compare by row, use ==")
    if symbol != "%in%" and any(isinstance(side, list) and len(side) != 1 for side in (left, right)):
        raise ValueError(f"{symbol} compares with one value. For any of several, write %in% c(...)")


def comparable(left: Any, right: Any) -> tuple[Any, Any]:
    """Two sides, as numbers that compare as they were written."""
    first, second = row_by_row(left, right)
    if is_long_integer(left) or is_long_integer(right):  # Python compares its own numbers exactly.
        return np.asarray(left, dtype=object), np.asarray(right, dtype=object)
    return _snapped(first, second), _snapped(second, first)


def _snapped(column: Array, constant: Array) -> Array:
    """0.1 that was once held as float32 is equal to 0.1, and not above it."""
    if constant.ndim or not column.ndim or float(constant).is_integer():
        return column
    single = float(np.float32(constant))
    return np.where(column == single, constant, column) if label(single) == label(float(constant)) else column


def as_levels(constants: list[Any]) -> dict[str, None]:
    return dict.fromkeys(map(label, constants))


def is_among(column: Array, constants: list[Any], rules: Rules) -> Mask:
    """For numbers or logicals. As in R, TRUE is 1, and a number equals the text that names it."""
    if not rules.as_r:
        return np.asarray(as_labels(numbers(column), rules).recoded(as_levels(constants)).codes >= 0)
    if column.dtype == bool:
        if stray := [each for each in constants if isinstance(each, str) and each not in _LOGICAL_WORDS]:
            raise ValueError(f"a logical is TRUE or FALSE, and never {stray[0]!r}")
        column, constants = numbers(column), [_LOGICAL_WORDS.get(each, each) for each in constants]
    levels = as_levels([int(each) if isinstance(each, bool) else each for each in constants])
    return np.asarray(as_labels(column).recoded(levels).codes >= 0)
