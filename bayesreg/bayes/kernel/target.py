"""Bind arrays to compiled densities, giving a log density that both Python and nutpie can call."""

import copy
import ctypes
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bayesreg.arguments import Array, Indices
from bayesreg.bayes.kernel.bound_effects import BoundEffects
from bayesreg.bayes.kernel.layout import (
    ALONE,
    BLOCK,
    IN_MIXTURE,
    LAST_IN_MIXTURE,
    FactorRecord,
    InputRecord,
    KernelRecord,
    RowsCall,
    TargetRecord,
    ThetaLayout,
    VarianceSplit,
)
from bayesreg.bayes.kernel.native import NativeFunction, fixed_function
from bayesreg.bayes.kernel.tables import RecordTable, call_from_python
from bayesreg.parts.transforms import Bounds

_POINTER, _INTEGER = ctypes.c_void_p, ctypes.c_int64
_LogDensity = ctypes.CFUNCTYPE(_INTEGER, _INTEGER, *[_POINTER] * 4)
_Expand = ctypes.CFUNCTYPE(_INTEGER, _INTEGER, _INTEGER, *[_POINTER] * 3)
_CACHE_LINE_BYTES = 64


@dataclass(frozen=True)
class LinearInput:
    """One linear predictor: in row i, ``matrix[i] @ theta[places] + offset[i]``.

    Without a matrix there is a place for each row, and the predictor is ``theta[places[i]] + offset[i]``.
    ``sparse`` holds further places and their values, each rows by k, and adds ``values[i] @ theta[places[i]]``.
    """

    places: ArrayLike
    matrix: Array | None = None
    offset: ArrayLike = 0.0
    sparse: tuple[Indices, Array] | None = None

    def __getitem__(self, rows: Indices | slice) -> "LinearInput":
        """Some of the rows of one that has a matrix."""
        assert self.matrix is not None
        offset = np.broadcast_to(self.offset, len(self.matrix))[rows]
        sparse = self.sparse and (self.sparse[0][rows], self.sparse[1][rows])
        return LinearInput(self.places, self.matrix[rows], offset, sparse)

    def record(self) -> InputRecord:
        places = np.array(self.places, dtype=np.int64)
        matrix = np.empty((len(places), 0)) if self.matrix is None else self.matrix
        rows = len(matrix)
        sparse_places, sparse_values = self.sparse or (np.empty((rows, 0), dtype=np.int64), np.empty((rows, 0)))
        if self.matrix is None:  # Each row's place is one more sparse entry, of value 1.
            sparse_places = np.column_stack([places, sparse_places])
            sparse_values = np.column_stack([np.ones(rows), sparse_values])
            places = places[:0]
        if places.shape != matrix.shape[1:]:
            raise ValueError(f"A matrix of shape {matrix.shape} cannot multiply {places.size} places.")
        if sparse_places.shape != sparse_values.shape or len(sparse_places) != rows:
            raise ValueError(f"The sparse places and values must have the same shape, with {rows} rows.")
        return InputRecord(
            places=places,
            matrix=_in_blocks(matrix),
            offset=np.full(rows, self.offset, dtype=np.float64),
            sparse_count=sparse_places.shape[1],
            sparse_places=sparse_places.T.ravel(),
            sparse_values=sparse_values.T.ravel(),
        )


def _in_blocks(matrix: Array) -> Array:
    """Each block of rows, column by column, in one run of memory."""
    rows, width = matrix.shape
    whole = rows - rows % BLOCK
    # Vector loads should not straddle cache lines, so the run starts where one does.
    spare = np.empty(rows * width + _CACHE_LINE_BYTES)
    packed = spare[-spare.ctypes.data % _CACHE_LINE_BYTES // spare.itemsize :][: rows * width]
    head = matrix[:whole].reshape(whole // BLOCK, BLOCK, width)
    packed[: whole * width].reshape(len(head), width, BLOCK)[...] = head.transpose(0, 2, 1)
    packed[whole * width :] = matrix[whole:].T.ravel()
    return packed


class Factor:
    """A density summed over rows, row i counting ``counts[i]`` times.

    The density gets, for each row, a value from each of ``data``, a linear predictor from each of ``inputs``, and the
    scalars ``theta[shared]``. A number among the data or as the counts stands for every row.
    """

    def __init__(
        self,
        density: NativeFunction,
        data: Sequence[ArrayLike],
        inputs: Sequence[LinearInput],
        *,
        counts: ArrayLike = 1.0,
        shared: ArrayLike = (),
    ) -> None:
        self.density = density  # Its machine code lives as long as it does.
        shared, shape = np.array(shared, dtype=np.int64), density.shape
        given = (len(inputs), len(data), len(shared))
        if shape is None or given != (shape.predictors, shape.data, shape.shared):
            raise ValueError(f"The density was compiled for {shape}, but the inputs, data and shared number {given}.")
        records = [linear.record() for linear in inputs]
        lengths = {len(record.offset) for record in records} or {max(np.size(line) for line in [counts, *data])}
        if len(lengths) > 1:
            raise ValueError(f"A factor's inputs must have the same number of rows, not {sorted(lengths)}.")
        rows = lengths.pop()

        lines, nothing = np.empty((shape.data_lines, rows)), np.empty(0)
        for number, values in enumerate([counts, *data]):
            lines[number] = values
        call_from_python(density.address, RowsCall(True, rows, rows, nothing, lines.ravel(), nothing, nothing))

        self.record = FactorRecord(density.address, rows, lines.ravel(), RecordTable(*records), shared, ALONE, 0.0)
        self.work_size = 2 * shape.shared + shape.predictors * BLOCK
        places = [shared, *(record.places for record in records), *(record.sparse_places for record in records)]
        # Counting is linear in the rows, where sorting is not. It also refuses a negative place.
        self.places_read = np.flatnonzero(np.bincount(np.concatenate([np.asarray(each) for each in places])))


def as_mixture(components: Sequence[Factor], log_weights: Sequence[float]) -> list[Factor]:
    """Factors that together give the log of the weighted sum of these densities. They may read only the parameters."""
    factors = [copy.copy(each) for each in components]
    for factor, log_weight in zip(factors, log_weights, strict=True):
        role = LAST_IN_MIXTURE if factor is factors[-1] else IN_MIXTURE
        factor.record = factor.record._replace(role=role, log_weight=log_weight)
    return factors


@dataclass(frozen=True)
class Whitening:
    """The change of variables ``free = center + scale @ z``, where ``free`` is unbounded."""

    center: Array
    scale: Array

    def distance(self, free: Array) -> float:
        """From the centre, in standard deviations."""
        return float(np.linalg.norm(np.linalg.solve(self.scale, free - self.center)))


class Target:
    """A sum of factors over parameters that lie between ``lower`` and ``upper``; ``layout`` says where each value is.

    A parameter whose bounds are equal is that constant. It keeps its coordinate, which is standard normal and changes
    nothing else. The parameters ``without_jacobian`` have their prior stated on the free scale, so the map into their
    bounds adds nothing to the density.
    """

    def __init__(
        self,
        factors: Sequence[Factor],
        lower: ArrayLike,
        upper: ArrayLike,
        groups: BoundEffects | None = None,
        split: VarianceSplit | None = None,
        *,
        without_jacobian: Iterable[int] = (),
    ) -> None:
        self.factors, self.groups, self.split = factors, groups, split
        self.lower, self.upper = np.array(lower, dtype=np.float64), np.array(upper, dtype=np.float64)
        self.bounds = Bounds(self.lower, self.upper)
        self.dimension, self.fixed = len(self.lower), self.lower == self.upper
        self.layout = groups.layout if groups else ThetaLayout(self.dimension)
        theta_size = self.layout.x(groups.size if groups else 0)
        self._check(theta_size)
        takes_jacobian = np.ones(self.dimension, dtype=bool)
        takes_jacobian[list(without_jacobian)] = False
        record = TargetRecord(
            theta_size=theta_size,
            work_size=max((factor.work_size for factor in factors), default=0),
            lower=self.lower,
            upper=self.upper,
            takes_jacobian=takes_jacobian | self.fixed,
            split=RecordTable(split) if split else RecordTable(),
            effects=groups.table if groups else RecordTable(),
            factors=RecordTable(*(factor.record for factor in factors)),
        )
        self.table = RecordTable(record)

    def _check(self, theta_size: int) -> None:
        """Compiled code checks nothing, and would read a wrong place without a sign."""
        if self.layout.dimension != self.dimension or self.upper.shape != self.lower.shape:
            raise ValueError("The lower bounds, the upper bounds and the effects disagree on the number of parameters.")
        if np.any(np.isinf(self.lower) & np.isfinite(self.upper)):
            raise ValueError("A parameter with an upper bound must have a lower bound.")
        readable = np.ones(theta_size, dtype=bool)
        readable[self.layout.free(np.flatnonzero(self.fixed))] = False
        places_read = [factor.places_read for factor in self.factors]
        if self.groups:
            places_read.append(self.groups.outer_places)
        for places in places_read:
            if np.any(places >= theta_size):
                raise ValueError(f"Place {places.max()} is read, but theta holds {theta_size} values.")
            if not readable[places].all():
                raise ValueError("A fixed parameter's free value is read, but that has no meaning.")

    def unconstrain(self, theta: Array) -> tuple[Array, Array]:
        """The sampler's coordinates, before whitening, of parameters strictly within their bounds.

        They are the free values, but for a variance split. Also gives the slope of the map into the bounds.
        """
        free = self.bounds.to_free(theta)
        if split := self.split:
            log_noise = (free[..., split.noise] - split.shift) / split.power
            log_sd = free[..., split.group_sd].copy()
            free[..., split.noise] = np.logaddexp(2 * log_noise, 2 * log_sd) / 2
            free[..., split.group_sd] = log_sd - log_noise
        return free, self.bounds.slope(theta)

    def solve_effects(self, parameters: Array, z: Array) -> Array:
        """The effects' x for each row of ``parameters`` and ``z``."""
        assert self.groups is not None
        return self.groups.solve(parameters, self.bounds.to_free(parameters), z)

    def whitened(self, whitening: Whitening, *, with_effects: bool = False) -> "Kernel":
        """Without ``with_effects`` the groups' z stays at zero, which is Laplace's approximation or better."""
        return Kernel(self, whitening, self.groups.sampled_z if self.groups and with_effects else 0)


class Kernel:
    """A target in whitened coordinates. Through its table it holds every array that the compiled code reads."""

    def __init__(self, target: Target, whitening: Whitening, sampled_z: int) -> None:
        if (whitening.center.shape, whitening.scale.shape) != ((target.dimension,), (target.dimension,) * 2):
            raise ValueError(f"The whitening is not one of {target.dimension} parameters.")
        self.target, self.dimension = target, target.dimension + sampled_z
        self.log_density, self.expand = fixed_function("driver", "log_density"), fixed_function("driver", "expand")
        self._draws_done = np.zeros(1, dtype=np.int64)
        self.table = RecordTable(
            KernelRecord(target.table, whitening.center, whitening.scale.ravel(), self._draws_done)
        )

    @property
    def draws_done(self) -> int:
        return int(self._draws_done[0])

    def evaluate(self, points: Array) -> tuple[Array, Array]:
        """The log density and its gradient at each row of ``points``; minus infinity where either fails."""
        points = self._checked(points)
        values, gradients = np.empty(len(points)), np.empty_like(points)
        call = _LogDensity(self.log_density.address)
        for k, addresses in enumerate(_row_addresses(points, gradients, values)):
            if call(self.dimension, *addresses, self.table.address):
                values[k], gradients[k] = -np.inf, np.nan
        return values, gradients

    def parameters(self, points: Array) -> Array:
        """The parameters at each row of ``points``."""
        points = self._checked(points)
        draws, call = np.empty_like(points), _Expand(self.expand.address)
        for point, draw in _row_addresses(points, draws):
            call(self.dimension, self.dimension, point, draw, self.table.address)
        return draws

    def _checked(self, points: Array) -> Array:
        if points.shape[1:] != (self.dimension,):
            raise ValueError(f"Points must be rows of {self.dimension} numbers, not of shape {points.shape}.")
        return np.ascontiguousarray(points, dtype=np.float64)


def _row_addresses(*arrays: Array) -> Iterator[tuple[int, ...]]:
    """Row by row, the address in each of some contiguous arrays of the same length."""
    addresses = [itertools.count(array.ctypes.data, array[:1].nbytes) for array in arrays]
    return itertools.islice(zip(*addresses, strict=False), len(arrays[0]))
