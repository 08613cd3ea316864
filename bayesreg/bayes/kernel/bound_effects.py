"""Bind a grouped model's arrays to the compiled change of variables in ``effects``."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayesreg.arguments import Array, Indices, blocks
from bayesreg.bayes.kernel import layout as at
from bayesreg.bayes.kernel.target import fixed_function
from bayesreg.parallel import run_batches

_Effects = ctypes.CFUNCTYPE(ctypes.c_double, *[ctypes.c_void_p] * 4, ctypes.c_int64)


@dataclass(frozen=True)
class Pattern:
    """The lower triangle of a sparse matrix, column by column, with room for its Cholesky factor."""

    starts: Indices
    rows: Indices

    @property
    def size(self) -> int:
        return len(self.starts) - 1


@dataclass(frozen=True)
class Quadratic:
    """The data's quadratic in x, on a pattern, for the family's first parameter at ``reference``.

    Elsewhere it is divided by ``floor + (1 - floor) * (theta[dispersion] / reference) ** -power``: the floor is the
    share of the noise that stays whatever that parameter is, as a negative binomial's Poisson part does.

    ``rows`` is the number of rows if this is the exact log likelihood, and 0 if it only approximates one.
    """

    values: Array
    rows: int
    dispersion: int = -1
    reference: float = 1.0
    power: float = 0.0
    floor: float = 0.0


class BoundEffects:
    """The first ``len(origin)`` parameters give x's last entries, as ``mixing @ (theta - origin)``.

    ``terms`` has a row for each group term: its width, levels, first place in x, and first place in theta.
    """

    def __init__(
        self, pattern: Pattern, data: Quadratic, prior: Array, terms: Sequence[Sequence[int]], origin: Array,
        mixing: Array, dimension: int,
    ) -> None:  # fmt: skip
        self.function = fixed_function("effects", "effects")
        self.dimension, self.size, self.latent = dimension, pattern.size, pattern.size - len(origin) - 1
        self.sampled_z = 0 if data.rows else self.latent
        self.theta_size = dimension + self.latent + self.size
        self.arrays = {
            at.STARTS: np.ascontiguousarray(pattern.starts, dtype=np.int64),
            at.ROW_LIST: np.ascontiguousarray(pattern.rows, dtype=np.int64),
            at.DATA_GRAM: np.ascontiguousarray(data.values),
            at.PRIOR_GRAM: np.ascontiguousarray(prior),
            at.ORIGIN: np.ascontiguousarray(origin),
            at.MIXING: np.ascontiguousarray(mixing),
            at.NUMBERS: np.array([data.power, data.reference, data.floor, data.rows], dtype=np.float64),
        }
        numbers = {
            at.EFFECTS_FUNCTION: self.function.address,
            at.WORK_SIZE: 3 * len(pattern.rows) + 5 * max(term[at.WIDTH] for term in terms) ** 2,
            at.SIZE: self.size,
            at.LATENT: self.latent,
            at.FIRST_Z: dimension,
            at.DISPERSION: data.dispersion,
            at.INTEGRATED: data.rows > 0,
            at.TERM_COUNT: len(terms),
        } | {place: array.ctypes.data for place, array in self.arrays.items()}
        self.record = np.array(
            [*(numbers[place] for place in range(at.EFFECTS_HEADER)), *np.ravel(terms)], dtype=np.int64
        )

    def solve(self, parameters: Array, z: Array) -> Array:
        """x for each row of ``parameters`` and ``z``."""
        x, call, record = np.empty((len(z), self.size)), _Effects(self.function.address), self.record.ctypes.data

        def fill(part: slice) -> None:
            theta, work = np.empty((part.stop - part.start, self.theta_size)), np.empty(self.record[at.WORK_SIZE])
            theta[:, : self.dimension], theta[:, self.dimension : -self.size] = parameters[part], z[part]
            first, scratch = theta.ctypes.data, work.ctypes.data
            for row in range(first, first + theta.nbytes, 8 * self.theta_size):
                call(record, row, None, scratch, at.FORWARD)
            x[part] = theta[:, -self.size :]

        run_batches("Drawing the group effects", fill, blocks(len(z), self.theta_size, 1_000_000))
        return x
