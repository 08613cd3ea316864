"""The outcome's side of some rows: the columns that a family reads, each under its own name."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesreg.arguments import Array


@dataclass(frozen=True, eq=False)
class Response:
    """Each column has a value for every row, or one number for all. ``values`` is None before there is an outcome."""

    values: Array | None = None
    weights: Any = 1.0  # Precisions: a row of weight w has 1 / w of the variance.
    trials: Any = 1.0

    @property
    def y(self) -> Array:
        assert self.values is not None
        return self.values

    def mapped(self, change: Callable[[Array], Array]) -> "Response":
        """With ``change`` made to every column that differs by row."""
        return Response(**{name: change(column) if np.ndim(column) else column for name, column in vars(self).items()})

    def __getitem__(self, rows: Any) -> "Response":
        return self.mapped(lambda column: column[rows])

    def known_columns(self) -> dict[str, Array]:
        """By name, the columns beside the outcome that are not 1 throughout."""
        return {name: column for name, column in vars(self).items() if name != "values" and np.any(column != 1)}

    def compact(self) -> "Response":
        """With a plain 1 for each column of ones, which spares a pass over the rows wherever it is used."""
        return Response(self.values, **self.known_columns())
