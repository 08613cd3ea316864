"""Bind a grouped model's arrays to the compiled change of variables in ``effects``."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bayesreg.arguments import Array, Indices, blocks
from bayesreg.bayes.kernel.layout import NO_PLACE, EffectsCall, EffectsRecord, TermRecord, ThetaLayout
from bayesreg.bayes.kernel.native import fixed_function
from bayesreg.bayes.kernel.tables import RecordTable, call_from_python
from bayesreg.parallel import run_batches

_CELLS_IN_A_BATCH = 1_000_000
# The scratch space of ``effects``: arrays on the pattern, and square matrices as wide as a term.
_WORK_PATTERNS, _WORK_SQUARES = 3, 5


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
    rows: float
    dispersion: int = NO_PLACE
    reference: float = 1.0
    power: float = 0.0
    floor: float = 0.0


class BoundEffects:
    """The effects of a target with ``dimension`` parameters. Each of ``terms`` has the fields of a ``TermRecord``.

    The outer entries of x, which come last before its constant 1, are ``mixing @ (theta[outer_places] - origin)``.
    Those places may hold natural or free values. By default they are the first parameters.
    """

    def __init__(
        self,
        pattern: Pattern,
        data: Quadratic,
        prior: Array,
        terms: Sequence[Sequence[int]],
        origin: Array,
        mixing: Array,
        dimension: int,
        outer_places: ArrayLike | None = None,
    ) -> None:
        outer = len(origin)
        self._forward, self._backward = fixed_function("effects", "forward"), fixed_function("effects", "backward")
        self.dimension, self.size, self.latent = dimension, pattern.size, pattern.size - outer - 1
        self.layout = ThetaLayout(dimension, self.latent)
        self.sampled_z = 0 if data.rows else self.latent
        self.outer_places = np.array(range(outer) if outer_places is None else outer_places, dtype=np.int64)
        if len(self.outer_places) != outer or mixing.size != outer**2:
            raise ValueError(f"An origin of {outer} values needs as many outer places, and a square mixing matrix.")
        if np.any((self.outer_places < 0) | (self.outer_places >= self.layout.z(0))):
            raise ValueError("The outer entries can read only the parameters' natural and free values.")
        if not len(data.values) == len(prior) == len(pattern.rows):
            raise ValueError("The data's and the priors' quadratics must lie on the pattern.")
        term_records = [TermRecord(*term) for term in terms]
        widest = max((term.width for term in term_records), default=0)
        self._work_size = _WORK_PATTERNS * len(pattern.rows) + _WORK_SQUARES * widest**2
        record = EffectsRecord(
            forward=self._forward.address,
            backward=self._backward.address,
            work_size=self._work_size,
            first_z=self.layout.z(0),
            latent=self.latent,
            starts=pattern.starts,
            rows=pattern.rows,
            data_quadratic=data.values,
            prior_quadratic=prior,
            terms=RecordTable(*term_records),
            outer_places=self.outer_places,
            origin=origin,
            mixing=mixing.ravel(),
            exact_rows=data.rows,
            dispersion=data.dispersion,
            reference=data.reference,
            power=data.power,
            floor=data.floor,
        )
        self.table = RecordTable(record)

    def solve(self, parameters: Array, free: Array, z: Array) -> Array:
        """x for each row of the parameters, their free values and z. ``Target.solve_effects`` finds the free values."""
        x, first_x = np.empty((len(z), self.size)), self.layout.x(0)

        def fill(part: slice) -> None:
            thetas = np.empty((len(x[part]), first_x + self.size))
            np.concatenate([parameters[part], free[part], z[part]], axis=1, out=thetas[:, :first_x])
            arguments = EffectsCall(self.table, thetas.ravel(), np.empty(0), np.empty(self._work_size))
            call_from_python(self._forward.address, arguments)
            x[part] = thetas[:, first_x:]

        run_batches("Drawing the group effects", fill, blocks(len(z), first_x + self.size, _CELLS_IN_A_BATCH))
        return x
