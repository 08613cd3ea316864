"""Factorise many positive definite matrices of one pattern, solve with them, and find their inverses on that pattern.

The leading columns go to the compiled sparse Cholesky. Crossed terms fill the last ones in, and LAPACK is far quicker
on such a dense tail. A matrix that is all tail needs no compiled code.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from bayesreg.arguments import Array, Indices, Mask
from bayesreg.bayes.kernel.bound_effects import Pattern
from bayesreg.bayes.kernel.native import NativeFunction, fixed_function
from bayesreg.bayes.kernel.tables import Doubles, Integers, call_from_python

FACTORIZE, SOLVE, SOLVE_TRANSPOSED, PULL_BACK = range(4)


class CholeskyCall(NamedTuple):
    operation: int
    starts: Integers
    rows: Integers
    sparse_columns: int
    factors: Doubles  # One matrix after another.
    operands: Doubles  # For each matrix in turn: its right-hand sides, or its slopes.


def compiled_cholesky() -> NativeFunction:
    return fixed_function("many_factors", "cholesky")


@dataclass(frozen=True, eq=False)
class TailedPattern:
    """A ``pattern`` whose columns are full after the first ``sparse_columns``."""

    pattern: Pattern
    sparse_columns: int

    @classmethod
    def of(cls, starts: Indices, rows: Indices, size: int) -> "TailedPattern":
        """From the leading columns alone."""
        count = len(starts) - 1
        tail_starts = starts[-1] + np.cumsum(np.arange(size - count, 0, -1))
        tail_rows = count + np.triu_indices(size - count)[1]
        return cls(Pattern(np.append(starts, tail_starts), np.append(rows[: starts[-1]], tail_rows)), count)

    @cached_property
    def tail_entries(self) -> Mask:
        """Read row by row, the upper triangle is the lower one column by column."""
        return ~np.tri(self.pattern.size - self.sparse_columns, k=-1, dtype=bool)

    @cached_property
    def _keys(self) -> Indices:
        size = self.pattern.size
        return np.repeat(np.arange(size), np.diff(self.pattern.starts)) * size + self.pattern.rows

    def places(self, first: Indices, second: Indices) -> Indices:
        """Where the entries with these two indices stand, or -1 if they are not in the pattern."""
        wanted = np.minimum(first, second) * self.pattern.size + np.maximum(first, second)
        places = np.searchsorted(self._keys, wanted)
        return np.where(self._keys[places] == wanted, places, -1)

    def run(self, operation: int, factors: Array, operands: Array) -> None:
        if self.sparse_columns:
            pattern = self.pattern
            call = CholeskyCall(
                operation, pattern.starts, pattern.rows, self.sparse_columns, factors.ravel(), operands.ravel()
            )
            call_from_python(compiled_cholesky().address, call)


class Factors:
    """L with L L' = K for each row of ``values``, which it takes over. A K that is not positive definite gives NaN."""

    def __init__(self, shape: TailedPattern, values: Array) -> None:
        self.shape, self._values, self._tails = shape, np.ascontiguousarray(values), []
        self._tail_start = shape.pattern.starts[shape.sparse_columns]
        shape.run(FACTORIZE, self._values, np.empty(0))
        self.diagonal = self._values[:, shape.pattern.starts[:-1]]
        if shape.tail_entries.size:
            for packed, diagonal in zip(self._values, self.diagonal, strict=True):
                square = np.zeros(shape.tail_entries.shape)
                square[shape.tail_entries] = packed[self._tail_start :]
                tail, failed = lapack.dpotrf(square.T, lower=True, clean=False, overwrite_a=True)
                self._tails.append(tail + np.nan if failed else tail)
                diagonal[shape.sparse_columns :] = self._tails[-1].diagonal()

    def solve(self, right: Array) -> Array:
        """K^-1 times each vector of ``right``, which is matrices by vectors by entries."""
        x = np.array(right, order="C")
        self.shape.run(SOLVE, self._values, x)
        self._solve_tails(x, transposed=False)
        return self.solve_transposed(x)

    def solve_transposed(self, right: Array) -> Array:
        """Likewise L'^-1. It turns standard normals into vectors whose covariance is K^-1."""
        x = np.array(right, order="C")
        self._solve_tails(x, transposed=True)
        self.shape.run(SOLVE_TRANSPOSED, self._values, x)
        return x

    def _solve_tails(self, x: Array, *, transposed: bool) -> None:
        for tail, vectors in zip(self._tails, x[..., self.shape.sparse_columns :], strict=False):
            if len(vectors):
                vectors[:] = lapack.dtrtrs(tail, vectors.T, lower=True, trans=transposed)[0].T

    @cached_property
    def inverse(self) -> Array:
        """K^-1 on the pattern. It is the slope of log det K, but that an entry off the diagonal there counts twice."""
        shape, slopes = self.shape, np.zeros_like(self._values)
        diagonal, count = shape.pattern.starts[:-1], shape.sparse_columns
        for tail, packed in zip(self._tails, slopes, strict=False):
            packed[self._tail_start :] = lapack.dpotri(tail, lower=True)[0].T[shape.tail_entries]
        slopes[:, diagonal[count:]] /= 2
        slopes[:, diagonal[:count]] = 1 / self.diagonal[:, :count]
        shape.run(PULL_BACK, self._values, slopes)
        slopes[:, diagonal] *= 2
        return slopes
