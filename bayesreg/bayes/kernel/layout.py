"""What the compiled code reads: the places in its vector theta, and the records that describe a model.

Python fills these records with NumPy arrays, ``tables`` packs them, and compiled code reads them by the same names.
"""

from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from bayesreg.arguments import Indices
from bayesreg.bayes.kernel.tables import Doubles, Integers, RecordTable

# Rows are taken a block at a time, so that X is read from memory once for both of its products.
ALONE, IN_MIXTURE, LAST_IN_MIXTURE = 0, 1, 2
BLOCK = 256
NO_PLACE = -1

Places = TypeVar("Places", int, Indices)


@dataclass(frozen=True)
class ThetaLayout:
    """The places in theta, the vector that factors read. Each method takes one index or an array of them.

    ==========  =============  ============================================================
    natural     ``dimension``  the parameters within their bounds; parameter k is at place k
    ``free``    ``dimension``  the same parameters before the map into their bounds
    ``z``       ``latent``     with group effects, the standard normal scores of ``effects``
    ``x``       the rest       and what it makes of them: the effects and the coefficients
    ==========  =============  ============================================================
    """

    dimension: int
    latent: int = 0

    def free(self, index: Places) -> Places:
        return self.dimension + index

    def z(self, index: Places) -> Places:
        return 2 * self.dimension + index

    def x(self, index: Places) -> Places:
        return 2 * self.dimension + self.latent + index


class InputRecord(NamedTuple):
    """One linear predictor of a factor."""

    places: Integers  # In theta, of the matrix's columns.
    matrix: Doubles  # Block after block of rows, each column by column.
    offset: Doubles
    sparse_count: int  # Entries in each row.
    sparse_places: Integers  # Every row's first entry, then every row's second, and so on.
    sparse_values: Doubles


class FactorRecord(NamedTuple):
    function: int  # The address of the row loop.
    rows: int
    data: Doubles  # Lines of ``rows`` numbers: the counts, the data, and what the loop has prepared from them.
    inputs: RecordTable[InputRecord]
    shared: Integers  # Places in theta.
    role: int  # ALONE, IN_MIXTURE, or LAST_IN_MIXTURE. A mixture's components stand one after another.
    log_weight: float  # Of a component.


class RowsCall(NamedTuple):
    """The arguments of a row loop, for one block of rows."""

    prepare: int  # If true, only fill the lines that depend on the data alone.
    rows: int
    stride: int  # From one line of data to the next.
    etas: Doubles  # Predictor k starts at k * BLOCK. The loop replaces each value by the slope with respect to it.
    data: Doubles
    shared: Doubles
    shared_gradient: Doubles


class TermRecord(NamedTuple):
    """A group term. Its ``width`` standard deviations are followed in theta by its correlations' shares."""

    width: int
    levels: int
    first_effect: int  # In x, where the effects lie level by level.
    first_sd: int


class EffectsRecord(NamedTuple):
    """A model's group effects, in the terms of ``effects`` and ``bound_effects``."""

    forward: int  # The addresses of its two functions.
    backward: int
    work_size: int
    first_z: int  # In theta.
    latent: int
    starts: Integers
    rows: Integers
    data_quadratic: Doubles
    prior_quadratic: Doubles
    terms: RecordTable[TermRecord]
    outer_places: Integers
    origin: Doubles
    mixing: Doubles
    exact_rows: float  # How many rows the data's quadratic is the exact log likelihood of; 0 if it approximates.
    dispersion: int  # A place in theta, or NO_PLACE.
    reference: float
    power: float
    floor: float


class EffectsCall(NamedTuple):
    effects: RecordTable[EffectsRecord]  # Just one.
    thetas: Doubles  # Going forward, any number of vectors theta, one after another.
    gradient: Doubles
    work: Doubles


class VarianceSplit(NamedTuple):
    """Two parameters of which the data tell mainly a sum of variances: the noise's, and that of a group term.

    The posterior of their logs bends around a corner. With s the noise's standard deviation, the sampler's coordinates
    are instead log sqrt(s^2 + sd^2) in the place ``noise``, and log(sd / s) in the place ``group_sd``, which makes it
    straight. The log of the parameter ``noise`` is ``shift + power * log(s)``: a precision has the power -2.
    """

    noise: int
    group_sd: int
    shift: float = 0.0
    power: float = 1.0


class TargetRecord(NamedTuple):
    """A log posterior."""

    theta_size: int
    work_size: int  # The scratch space of the factor that needs most.
    lower: Doubles
    upper: Doubles
    takes_jacobian: Integers  # True or false, for each parameter.
    split: RecordTable[VarianceSplit]  # None or one.
    effects: RecordTable[EffectsRecord]  # None or one.
    factors: RecordTable[FactorRecord]


class KernelRecord(NamedTuple):
    """What nutpie hands the driver. Its point holds the whitened parameters, then z unless that is left at zero."""

    target: RecordTable[TargetRecord]  # Just one.
    center: Doubles
    scale: Doubles  # Row by row.
    draws_done: Integers  # One counter.
