"""Bind arrays to compiled densities, giving a log density that both Python and nutpie can call."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
from scipy import special

from bayesreg.arguments import Array
from bayesreg.bayes.kernel import layout as at
from bayesreg.bayes.kernel.native import NativeFunction, native

_POINTER, _INTEGER = ctypes.c_void_p, ctypes.c_int64
_LogDensity = ctypes.CFUNCTYPE(_INTEGER, _INTEGER, *[_POINTER] * 4)
_Expand = ctypes.CFUNCTYPE(_INTEGER, _INTEGER, _INTEGER, *[_POINTER] * 3)
_Rows = ctypes.CFUNCTYPE(ctypes.c_double, *[_INTEGER] * 3, *[_POINTER] * 4)


def fixed_function(module: str, name: str) -> NativeFunction:
    """One of the functions that no model changes. Its module imports Numba, so only if it must be compiled."""
    return native(name, lambda: getattr(import_module(f"bayesreg.bayes.kernel.{module}"), f"compile_{name}")())


class Factor:
    """A density summed over rows, row i counting ``counts[i]`` times.

    Row i's linear predictor is ``matrix[i] @ theta[columns] + offset[i]``, or without a matrix
    ``theta[columns[i]]``. ``shared`` are the parameters that every row also depends on.
    ``sparse`` holds places and values, each rows by k, and adds ``values[i] @ theta[places[i]]``.
    """

    def __init__(
        self,
        density: NativeFunction,
        data: Sequence[Any],
        columns: Any,
        *,
        matrix: Array | None = None,
        offset: Any = 0.0,
        counts: Any = 1.0,
        shared: Any = (),
        sparse: tuple[Any, Array] | None = None,
    ) -> None:
        self.density = density
        self.columns, self.shared = np.array(columns, dtype=np.int64), np.array(shared, dtype=np.int64)
        rows = len(self.columns if matrix is None else matrix)
        self.data = np.empty((density.data_lines, rows))
        for line, values in zip(self.data, [counts, *data], strict=False):
            line[:] = values
        _Rows(density.address)(1, rows, rows, None, self.data.ctypes.data, None, None)
        self.offset = np.empty(rows)
        self.offset[:] = offset
        self.blocks = None if matrix is None else _in_blocks(matrix)
        self.record = np.zeros(at.RECORD, dtype=np.int64)
        self.record[[at.FUNCTION, at.ROWS]] = density.address, rows
        self.record[[at.COLUMN_COUNT, at.SHARED_COUNT]] = len(self.columns), len(self.shared)
        places, values = sparse or (np.empty((rows, 0)), np.empty((rows, 0)))
        self.places, self.values = np.ascontiguousarray(places.T, dtype=np.int64), np.ascontiguousarray(values.T)
        self.record[[at.SPARSE_COUNT, at.SPARSE_PLACES]] = len(self.places), self.places.ctypes.data
        arrays = {at.SPARSE_VALUES: self.values, at.DATA: self.data, at.MATRIX: self.blocks, at.OFFSET: self.offset}
        for place, array in (arrays | {at.COLUMNS: self.columns, at.SHARED: self.shared}).items():
            self.record[place] = 0 if array is None else array.ctypes.data


def _in_blocks(matrix: Array) -> Array:
    """Each block of rows, column by column, in one run of memory."""
    rows, width = matrix.shape
    whole = rows - rows % at.BLOCK
    spare = np.empty(rows * width + 9)
    packed = spare[-spare.ctypes.data % 64 // 8 :][: rows * width + 1]  # Vector loads should not straddle cache lines.
    head = matrix[:whole].reshape(whole // at.BLOCK, at.BLOCK, width)
    packed[: whole * width].reshape(len(head), width, at.BLOCK)[...] = head.transpose(0, 2, 1)
    packed[whole * width : -1] = matrix[whole:].T.ravel()
    return packed


@dataclass(frozen=True)
class Whitening:
    """The change of variables ``free = center + scale @ z``, where ``free`` is unbounded."""

    center: Array
    scale: Array

    def distance(self, free: Array) -> float:
        """From the centre, in standard deviations."""
        return float(np.linalg.norm(np.linalg.solve(self.scale, free - self.center)))


@dataclass(frozen=True)
class Rivals:
    """Two parameters of which the data tell mainly a sum of variances: the noise's, and that of a group term.

    Sampling the total and the ratio straightens the bend between them. The log of the ``first`` is
    ``shift + power * log(the noise's standard deviation)``. If the two are the same, there are no rivals.
    """

    first: int = 0
    second: int = 0
    shift: float = 0.0
    power: float = 1.0


class Target:
    """A sum of factors over parameters that lie between ``lower`` and ``upper``.

    ``groups`` is a ``BoundEffects``, if the model has group effects.
    """

    def __init__(
        self,
        factors: Sequence[Factor],
        lower: Array,
        upper: Array,
        groups: Any = None,
        rivals: Rivals | None = None,
    ) -> None:
        self.factors, self.groups, self.rivals = factors, groups, rivals or Rivals()
        self.lower, self.upper = np.array(lower, dtype=np.float64), np.array(upper, dtype=np.float64)
        self.dimension = len(lower)

    def unconstrain(self, theta: Array) -> tuple[Array, Array]:
        """The free values of parameters strictly within their bounds, and the slope of the map back."""
        free, slope = theta.copy(), np.ones_like(theta)
        above, between = np.isfinite(self.lower), np.isfinite(self.upper)
        slope[..., above] = theta[..., above] - self.lower[above]
        free[..., above] = np.log(slope[..., above])
        share = slope[..., between] / (self.upper - self.lower)[between]
        free[..., between] = special.logit(share)
        slope[..., between] *= 1 - share
        first, second = self.rivals.first, self.rivals.second
        if first != second:
            free[..., first] = (free[..., first] - self.rivals.shift) / self.rivals.power
            free[..., second] -= free[..., first]
            free[..., first] += np.logaddexp(0, 2 * free[..., second]) / 2
        return free, slope

    def whitened(self, whitening: Whitening, *, with_effects: bool = False) -> "Kernel":
        """Without ``with_effects`` the groups' z stays at zero, which is Laplace's approximation or better."""
        return Kernel(self, whitening, self.groups.sampled_z if self.groups and with_effects else 0)


class Kernel:
    """A target in whitened coordinates. It holds every array that its table points to."""

    def __init__(self, target: Target, whitening: Whitening, sampled_z: int) -> None:
        self.target, self.dimension = target, target.dimension + sampled_z
        self.center = np.ascontiguousarray(whitening.center, dtype=np.float64)
        self.scale = np.ascontiguousarray(whitening.scale, dtype=np.float64)
        self.log_density, self.expand = fixed_function("driver", "log_density"), fixed_function("driver", "expand")
        self.table = np.concatenate([np.zeros(at.HEADER, dtype=np.int64), *(f.record for f in target.factors)])
        self.table[[at.DIMENSION, at.SAMPLED_Z, at.FACTOR_COUNT]] = target.dimension, sampled_z, len(target.factors)
        self.table[[at.RIVAL, at.OTHER_RIVAL]] = target.rivals.first, target.rivals.second
        self.rival_map = np.array([target.rivals.shift, target.rivals.power])
        self.table[at.THETA_SIZE] = target.groups.theta_size if target.groups else target.dimension
        self.table[at.GROUPS] = target.groups.record.ctypes.data if target.groups else 0
        arrays = {at.CENTER: self.center, at.SCALE: self.scale, at.LOWER: target.lower, at.UPPER: target.upper}
        for place, array in (arrays | {at.RIVAL_MAP: self.rival_map}).items():
            self.table[place] = array.ctypes.data

    @property
    def draws_done(self) -> int:
        return int(self.table[at.DRAWS_DONE])

    def evaluate(self, points: Array) -> tuple[Array, Array]:
        """The log density and its gradient at each row of ``points``; minus infinity where either fails."""
        points = np.ascontiguousarray(points, dtype=np.float64)
        values, gradients = np.empty(len(points)), np.empty_like(points)
        call, step, table = _LogDensity(self.log_density.address), 8 * self.dimension, self.table.ctypes.data
        z, gradient, value = points.ctypes.data, gradients.ctypes.data, values.ctypes.data
        for k in range(len(points)):
            if call(self.dimension, z + k * step, gradient + k * step, value + 8 * k, table):
                values[k], gradients[k] = -np.inf, np.nan
        return values, gradients

    def parameters(self, points: Array) -> Array:
        """The parameters at each row of ``points``."""
        points = np.ascontiguousarray(points, dtype=np.float64)
        theta = np.empty_like(points)
        call, step, table = _Expand(self.expand.address), 8 * self.dimension, self.table.ctypes.data
        z, out = points.ctypes.data, theta.ctypes.data
        for k in range(len(points)):
            call(self.dimension, self.dimension, z + k * step, out + k * step, table)
        return theta
