"""Shrink the data to as few rows as give the same likelihood."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesreg.arguments import Array
from bayesreg.design.groups import GroupRows
from bayesreg.families.base import Family
from bayesreg.likelihood.penalized import Regression
from bayesreg.spec import Spec


@dataclass(frozen=True)
class Rows:
    """Rows of a likelihood, row i counting ``counts[i]`` times. The matrix is in the priors' coordinates."""

    matrix: Array
    offset: Array
    y: Array
    size: Array
    counts: Array
    groups: tuple[GroupRows, ...] = ()

    @property
    def sized(self) -> bool:
        return bool(np.any(self.size != 1))

    def regression(self, family: Family) -> Regression:
        return Regression(family, self.matrix, self.offset, self.y, self.size, self.counts)


def reduced_rows(spec: Spec) -> Rows:
    return _rotated(spec) if spec.family.least_squares and not spec.groups else _collapsed(spec)


def _rotated(spec: Spec) -> Rows:
    """Normal errors stay normal under rotation: all rows past the first p have mean zero, and count as one."""
    factorization, count = spec.factorization, spec.coefficient_count
    triangle = factorization.raw_triangle
    centering = spec.priors.centering
    if centering is not None and np.array_equal(centering, factorization.shift):
        matrix = factorization.triangle[:, :-1]  # The same columns, without subtracting the means twice.
    else:
        matrix = spec.priors.columns(triangle[:, :-1])
    y, spare = triangle[:, -1].copy(), len(spec) - count
    if spare <= 0:
        root = np.sqrt(spec.size)
        matrix = spec.priors.columns(spec.predictors.matrix) * root[:, None]
        y = (spec.y - spec.predictors.offset) * root
        return Rows(matrix, np.zeros(len(y)), y, np.ones(len(y)), np.ones(len(y)))
    y[-1] /= np.sqrt(spare)
    return Rows(matrix, np.zeros(count + 1), y, np.ones(count + 1), np.append(np.ones(count), spare))


def _collapsed(spec: Spec) -> Rows:
    """Identical rows become one."""
    rows = spec.predictors
    groups = tuple(term for term in rows.groups if term is not None)
    columns = [*rows.matrix.T, rows.offset, spec.y, spec.size]
    columns += [column for term in groups for column in (term.levels.astype(np.float64), *term.values.T)]
    key = np.zeros(len(spec), dtype=np.uint64)
    for column in columns:
        key = (key ^ key >> np.uint64(31)) * np.uint64(0x9E3779B97F4A7C15) + column.view(np.uint64)
    _, first, inverse, counts = np.unique(key, return_index=True, return_inverse=True, return_counts=True)
    kept: Any = first
    if len(first) > 0.9 * len(spec) or not all(np.array_equal(column[first][inverse], column) for column in columns):
        # Neighbours in one group would each wait for the other's update of its gradient, so scatter them.
        kept, counts = np.argsort(key) if groups else slice(None), np.ones(len(spec), dtype=np.intp)
    matrix = spec.priors.columns(rows.matrix[kept])
    return Rows(matrix, rows.offset[kept], spec.y[kept], spec.size[kept], counts * 1.0, tuple(g[kept] for g in groups))
