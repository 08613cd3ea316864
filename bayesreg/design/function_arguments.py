"""What a formula's functions are given, and how they read it.

Each takes ``learn`` first: ``learn(compute)`` runs ``compute`` on the training rows and gives back
its frozen result ever after, so that no new row's value depends on the rows beside it.
A ``ValueError`` raised in one reaches the user with the call underlined.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesreg.arguments import Array
from bayesreg.design.columns import Labels
from bayesreg.design.rules import TODAY, Rules

MAX_BASIS_COLUMNS = 500
MAX_CONSTANTS = 10_000


@dataclass(frozen=True)
class Learn:
    """``weights`` is given where a few weighted points stand in for rows that are not in memory."""

    state: dict[str, dict[str, Any]]
    key: str
    rules: Rules = TODAY
    weights: Array | None = None

    def __call__(self, compute: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        if self.key not in self.state:
            self.state[self.key] = compute()
        return self.state[self.key]

    def counts(self, values: Array) -> Array:
        return np.ones(len(values)) if self.weights is None else self.weights


@dataclass(frozen=True)
class Contrast:
    """A coding asked for in ``C()``. ``baseline`` is a level, or in R's spelling its position from 1.

    ``count`` is the number of levels that it was written for, as in ``contr.sum(4)``.
    """

    name: str
    baseline: str | int | None = None
    count: int | None = None


class NotNumbersError(ValueError):
    """Labels stand where numbers must."""


def numbers(value: Any) -> Any:
    """A value as float64, so that integers neither overflow nor mean XOR."""
    if isinstance(value, Labels | str | Contrast | list):
        raise NotNumbersError("it needs numbers, not labels or lists")
    return np.asarray(value, dtype=np.float64)


def row_by_row(*values: Any) -> list[Array]:
    """Values as numbers that can be combined within each row."""
    arrays = [numbers(value) for value in values]
    if {1, 2} <= {array.ndim for array in arrays}:
        raise ValueError("a basis of several columns cannot be combined with one column; use ':'")
    return arrays


def one_column(value: Any) -> Array:
    values: Array = numbers(value)
    if values.ndim != 1:
        raise ValueError("it needs one column")
    return values


def one_number(value: Any, name: str) -> float:
    if numbers(value).ndim or not np.isfinite(numbers(value)):
        raise ValueError(f"{name} must be a single number")
    return float(value)


def true_or_false(value: Any, name: str) -> bool:
    if isinstance(value, Labels | str | Contrast | list) or np.ndim(value) or value not in (0, 1):
        raise ValueError(f"{name} must be TRUE or FALSE")
    return bool(value)


def whole_number(value: Any, name: str, most: int = MAX_BASIS_COLUMNS) -> int:
    if not one_number(value, name).is_integer() or not 1 <= value <= most:
        raise ValueError(f"{name} must be a whole number from 1 to {most:,}")
    return int(value)


def items(value: Any) -> list[Any]:
    """The members of ``c(...)``, or a single constant as a list of one."""
    members = value if isinstance(value, list) else [value]
    if any(isinstance(member, Labels | Contrast | list) or np.ndim(member) for member in members):
        raise ValueError("it needs constants here, such as c(1, 2) or 'a'")
    return [member.item() if isinstance(member, np.generic | np.ndarray) else member for member in members]
