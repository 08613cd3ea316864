"""One QR of the weighted [X y]: all that least squares, a Gaussian posterior and the default priors need.

When the design spans a constant, the columns are centred first. That keeps every digit of a
predictor near 1e9, which the QR of the raw columns would lose. X'X is never formed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack, solve_triangular

from bayesreg.arguments import Array, Indices, blocks

_ALIASED = 1e-10
_ROUNDING = 1e-15


@dataclass(frozen=True)
class Factorization:
    """``triangle`` is the R of ``sqrt(w) * [X - shift, y - outcome_shift]``, square even with few rows.

    "Centred coefficients" belong to those shifted columns; ``uncenter`` gives the ones users see.
    A design with an ``implied_constant``, as beside thresholds, is centred though none of its columns make one.
    """

    triangle: Array
    constant: Array
    means: Array
    rows: int
    total_weight: float
    implied_constant: bool = False

    @cached_property
    def shift(self) -> Array:
        return np.asarray(self.means[:-1] * (1 - self.constant) * (self.implied_constant or self.constant.any()))

    def centered_rows(self, matrix: Array) -> Array:
        """Times the centred coefficients, these give the rows' linear predictor."""
        return matrix if self.implied_constant else matrix - self.shift

    @cached_property
    def outcome_shift(self) -> float:
        return float(self.means[-1] * self.constant.any())

    def uncenter(self, centered: Array) -> Array:
        """Differences of coefficients (last axis), from centred to reported."""
        return np.asarray(centered - (centered @ self.shift)[..., None] * self.constant)

    def coefficients(self, centered: Array) -> Array:
        """Coefficients (last axis), from centred to reported."""
        return self.uncenter(centered) + self.outcome_shift * self.constant

    @cached_property
    def raw_triangle(self) -> Array:
        """A square matrix with the same cross-products as the weighted, uncentred [X y]."""
        return self.triangle + np.outer(self.triangle[:, :-1] @ self.constant, [*self.shift, self.outcome_shift])

    @cached_property
    def _noise(self) -> Array:
        """For each column, the size below which what is left of it counts as rounding error."""
        sizes = np.linalg.norm(self.raw_triangle, axis=0)
        if self.implied_constant:
            sizes = sizes + np.sqrt(self.total_weight * self.rows) * np.abs(self.means)
        return np.asarray(_ALIASED * np.linalg.norm(self.triangle, axis=0) + _ROUNDING * sizes)

    @cached_property
    def independent(self) -> Indices:
        """The columns that earlier columns do not already span."""
        count = len(self.constant)
        if np.all(np.abs(np.diag(self.triangle)[:count]) > self._noise[:count]):
            return np.arange(count)
        # Past a dependent column the diagonal says nothing, so test each against those kept.
        kept: list[int] = []
        basis = np.zeros((count + 1, count))
        for index in np.argsort(-self.constant, kind="stable"):
            rest, span = self.triangle[:, index], basis[:, : len(kept)]
            for _ in range(2):
                rest = rest - span @ (span.T @ rest)
            if (size := np.linalg.norm(rest)) > self._noise[index]:
                basis[:, len(kept)] = rest / size
                kept.append(int(index))
        return np.array(sorted(kept), dtype=np.intp)

    @property
    def rank(self) -> int:
        return len(self.independent)

    @cached_property
    def full_rank(self) -> "Factorization":
        """The factorization of the independent columns alone."""
        if self.rank == len(self.constant):
            return self
        kept = [*self.independent, -1]
        triangle = upper_triangle(self.triangle[:, kept])
        return replace(self, triangle=triangle, constant=self.constant[self.independent], means=self.means[kept])

    def alias_weights(self) -> Array:
        """All columns by the dependent ones: how much of each independent column goes into each of those."""
        dependent = np.setdiff1d(np.arange(len(self.constant)), self.independent)
        centered = np.zeros((len(dependent), len(self.constant)))
        basis = self.triangle[:, self.independent]
        centered[:, self.independent] = np.linalg.lstsq(basis, self.triangle[:, dependent], rcond=None)[0].T
        weights = self.uncenter(centered) + np.outer(self.shift[dependent], self.constant)
        sizes = np.abs(weights) * np.linalg.norm(self.raw_triangle[:, :-1], axis=0)
        return np.where(sizes > 1e-7 * sizes.max(axis=1, initial=0, keepdims=True), weights, 0).T

    def aliases(self) -> dict[int, list[int]]:
        """Each dependent column, with the independent ones it is made from."""
        dependent = np.setdiff1d(np.arange(len(self.constant)), self.independent).tolist()
        return {k: np.flatnonzero(each).tolist() for k, each in zip(dependent, self.alias_weights().T, strict=True)}

    @cached_property
    def inverse(self) -> Array:
        """R's inverse, for a design of full rank: times its transpose it is the centred (X'WX)^-1."""
        return np.asarray(solve_triangular(self.triangle[:-1, :-1], np.eye(len(self.constant)), check_finite=False))

    @cached_property
    def solution(self) -> Array:
        """The centred least-squares coefficients, for a design of full rank."""
        return np.asarray(solve_triangular(self.triangle[:-1, :-1], self.triangle[:-1, -1], check_finite=False))

    @property
    def residual_norm(self) -> float:
        return abs(float(self.full_rank.triangle[-1, -1]))

    @property
    def fits_perfectly(self) -> bool:
        """Whether the residuals are no more than rounding error."""
        rounding = _ROUNDING * (100 * np.linalg.norm(self.triangle[:, -1]) + np.linalg.norm(self.raw_triangle[:, -1]))
        return bool(self.residual_norm <= rounding)

    def orthonormal(self, matrix: Array) -> Array:
        """Rows of X in the coordinates where the weighted training columns are orthonormal."""
        rotated = np.empty(matrix.shape, order="F")
        for block in blocks(len(matrix), max(1, len(self.shift)), 100_000):
            np.matmul(self.inverse.T, (matrix[block] - self.shift).T, out=rotated[block].T)
        return rotated

    def independent_basis(self, matrix: Array) -> Array:
        """The same for a design of any rank, with a column for each independent one."""
        return self.full_rank.orthonormal(matrix if self.full_rank is self else matrix[:, self.independent])

    def distances(self, matrix: Array) -> Array:
        """Each row's leverage, were its weight 1."""
        rotated = self.orthonormal(matrix)
        return np.einsum("ij,ij->i", rotated, rotated)


def factorize(
    matrix: Array, outcome: Array, weights: Array | None, constant: Array, *, implied_constant: bool = False
) -> Factorization:
    """Reduce the rows block by block (a tall-skinny QR), so that each block stays in cache."""
    rows, count = matrix.shape
    total = float(rows if weights is None else weights.sum())
    sums = matrix.sum(axis=0) if weights is None else weights @ matrix
    means = np.append(sums, outcome.sum() if weights is None else weights @ outcome) / (total or 1.0)
    shift = means * np.append(1 - constant, constant.any()) * (implied_constant or constant.any())
    triangle = np.zeros((0, count + 1))
    for block in blocks(rows, count + 1, max(40_000, 8 * count**2)):
        stacked = np.empty((len(triangle) + block.stop - block.start, count + 1), order="F")
        stacked[: len(triangle)] = triangle
        fresh = stacked[len(triangle) :]
        np.subtract(matrix[block], shift[:-1], out=fresh[:, :-1])
        fresh[:, -1] = outcome[block] - shift[-1]
        if weights is not None:
            fresh *= np.sqrt(weights[block])[:, None]
        triangle = upper_triangle(stacked)
    return Factorization(triangle if rows else upper_triangle(triangle), constant, means, rows, total, implied_constant)


def merge(parts: Sequence[Factorization]) -> Factorization:
    """The factorization of all the parts' rows: move each to the common means, stack them, and reduce again."""
    constant, total = parts[0].constant, sum(part.total_weight for part in parts)
    means = np.sum([part.means * part.total_weight for part in parts], axis=0) / (total or 1.0)
    centered = np.append(1 - constant, 1) * constant.any()
    moved = [
        part.triangle + np.outer(part.triangle[:, :-1] @ constant, (part.means - means) * centered) for part in parts
    ]
    return Factorization(upper_triangle(np.vstack(moved)), constant, means, sum(part.rows for part in parts), total)


def upper_triangle(matrix: Array) -> Array:
    """The square R of a QR decomposition, padded with zero rows if there are too few."""
    rows, count = matrix.shape
    triangle = np.zeros((count, count))
    if rows and count:
        reflected = lapack.dgeqrt(min(rows, count, 8 if count < 64 else 32), matrix)[0]
        triangle[:rows] = np.triu(reflected[:count])
    return triangle
