"""Rescale each group's effects, so that NUTS meets a funnel neither in groups with many rows nor in those with few.

``to_pymc()`` has one level's effects as u = R z, with z standard normal and R R' their covariance. If the level's rows
give them the information H, then z has the precision I + R'HR = M'M, for a lower triangle M. NUTS moves w = M z.
With no information w is z, which is the non-centred form; with much, w is u over its standard error, the centred form.

Any H gives the same posterior. Everything here is arithmetic on vectors with an entry for each level, so that it
serves NumPy arrays and PyTensor variables alike.
"""

from typing import Any

import numpy as np

from bayesreg.arguments import Array
from bayesreg.design.groups import GroupRows


def level_information(rows: GroupRows, weights: Array, levels: int) -> Array:
    """H, as levels by columns by columns, where ``weights`` are each row's information about its linear predictor."""
    columns = rows.values.T
    totals = [[np.bincount(rows.levels, weights * first * second, levels) for first in columns] for second in columns]
    return np.transpose(totals)


class EffectScaling:
    """M for each level of a term of ``width`` columns. ``prior_weight`` stands for the I in its precision."""

    def __init__(self, root: Any, information: Any, width: int, prior_weight: float) -> None:
        self.width, self.entries = width, dict[tuple[int, int], Any]()
        for i in reversed(range(width)):  # Cholesky's method, from the last row up.
            for j in reversed(range(i + 1)):
                precision = (information * (root[:, i, None] * root[None, :, j])).sum(axis=(1, 2))
                left = precision - sum(self.entries[k, i] * self.entries[k, j] for k in range(i + 1, width))
                self.entries[i, j] = (left + prior_weight) ** 0.5 if i == j else left / self.entries[i, i]

    @property
    def diagonal(self) -> list[Any]:
        return [self.entries[k, k] for k in range(self.width)]

    def scaled(self, z: Any) -> list[Any]:
        """The columns of w, from z as levels by columns."""
        return [sum(self.entries[i, j] * z[:, j] for j in range(i + 1)) for i in range(self.width)]

    def unscaled(self, w: Any) -> list[Any]:
        """The columns of z, from w as levels by columns."""
        z: list[Any] = []
        for i in range(self.width):
            z.append((w[:, i] - sum(self.entries[i, j] * z[j] for j in range(i))) / self.entries[i, i])
        return z
