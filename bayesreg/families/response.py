"""The outcome's side of some rows: the columns that a family reads, each under its own name."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from bayesreg.arguments import Array

# The kinds of censoring, numbered as in brms.
LEFT, EXACT, RIGHT, INTERVAL = -1.0, 0.0, 1.0, 2.0


@dataclass(frozen=True, eq=False)
class Response:
    """Each column has a value for every row, or one number for all. ``values`` is None before there is an outcome."""

    values: Array | None = None
    weights: Any = 1.0  # Precisions: a row of weight w has 1 / w of the variance.
    trials: Any = 1.0
    frequencies: Any = 1.0  # How many times each row counts.
    errors: Any = 0.0  # Known standard errors.
    censoring: Any = EXACT  # The outcome is at most the value if LEFT, and above it if RIGHT or INTERVAL.
    interval_end: Any = 0.0  # Under INTERVAL, the outcome is at most this. In other rows it means nothing.
    lower: Any = -math.inf  # Only outcomes within these bounds could be in the data.
    upper: Any = math.inf

    @property
    def y(self) -> Array:
        assert self.values is not None
        return self.values

    def mapped(self, change: Callable[[Array], Array]) -> "Response":
        """With ``change`` made to every column that differs by row."""
        return Response(*(change(each) if getattr(each, "ndim", 0) else each for each in vars(self).values()))

    def __getitem__(self, rows: Any) -> "Response":
        return self.mapped(lambda column: column[rows])

    def average(self, by_row: Array) -> float:
        """Over the cases that the rows stand for."""
        return float(np.average(by_row, weights=self.frequencies) if np.ndim(self.frequencies) else np.mean(by_row))

    def known_columns(self) -> dict[str, Array]:
        """By name, the columns beside the outcome that do not have their neutral value throughout."""
        columns = ((name, getattr(self, name), neutral) for name, neutral in _NEUTRAL.items())
        return {
            name: column for name, column, neutral in columns if column is not neutral and np.any(column != neutral)
        }

    def compact(self) -> "Response":
        """With one plain number for each neutral column, which spares a pass over the rows wherever it is used."""
        return Response(self.values, **self.known_columns())


_NEUTRAL = {field.name: field.default for field in fields(Response)[1:]}
