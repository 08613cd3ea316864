"""Which cases are held out together. Without ``weights()`` each row is one case."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesreg.arguments import Array, Indices, check_count, generator
from bayesreg.errors import BayesregError
from bayesreg.spec import Spec
from bayesreg.spec.spec import MAX_CASES

DEFAULT_FOLDS = 10
_ROUNDING = 1e-9  # A frequency this near to a whole number is one.


@dataclass(frozen=True, eq=False)
class HeldOut:
    """An entry for each row and each fold that has cases of it, in the rows' order.

    The fold's fit lacks ``removed`` cases of the row, and the score of one such case counts ``counts`` times.
    """

    rows: Indices
    folds: Indices
    removed: Array
    counts: Array

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, entries: Indices) -> "HeldOut":
        return HeldOut(*(column[entries] for column in vars(self).values()))

    def by_row(self, values: Array) -> Array:
        """The sum over each row's entries."""
        return np.bincount(self.rows, values)

    def same_as(self, other: "HeldOut") -> bool:
        return (
            np.array_equal(self.rows, other.rows)
            and np.array_equal(pd.factorize(self.folds)[0], pd.factorize(other.folds)[0])
            and np.allclose(self.removed, other.removed, rtol=_ROUNDING, atol=0)
        )


def cases_in_rows(spec: Spec) -> Array:
    if (frequencies := spec.frequencies) is None:
        return np.ones(len(spec))
    whole = np.round(frequencies)
    return np.where(np.abs(frequencies - whole) <= _ROUNDING * whole, whole, frequencies)


def _check_enough_cases(spec: Spec) -> None:
    if spec.frequencies is not None and spec.case_count < 2 - _ROUNDING:
        raise BayesregError(
            f"Cross-validation needs at least 2 cases, and the weights() add up to {spec.case_count:.3g}. They say how "
            "many times each row counts, so they must not be scaled to shares."
        )


def one_case_at_a_time(spec: Spec) -> HeldOut:
    """A row's cases are alike, so one stands for all. A row of less than one case is left out whole."""
    _check_enough_cases(spec)
    rows, cases = np.arange(len(spec)), cases_in_rows(spec)
    return HeldOut(rows, rows, np.minimum(cases, 1.0), cases)


def assign_folds(spec: Spec, folds: object, by: tuple[str, ...], seed: int) -> HeldOut:
    """Rows that agree in all the columns ``by`` stay together. Otherwise each case goes its own way."""
    _check_enough_cases(spec)
    cases, rng = cases_in_rows(spec), generator(seed, "folds")
    groups = np.zeros(len(spec), dtype=np.intp)
    # Groups are numbered as they first appear, so that the order of a factor's levels changes nothing.
    for labels in map(spec.labels_of, by):
        groups = pd.factorize(groups * len(labels.levels) + labels.codes)[0]
    available = int(groups.max()) + 1 if by else int(np.ceil(cases).sum())
    if available < 2:
        raise BayesregError("K-fold needs at least two rows or groups to hold out in turn.")
    count = check_count("folds", min(DEFAULT_FOLDS, available) if folds is None else folds, 2, available)
    if by:
        return HeldOut(np.arange(len(spec)), (rng.permutation(available) % count)[groups], cases, cases)
    if available > max(MAX_CASES, len(spec)):
        return _in_bulk(cases, count, rng)
    return _one_by_one(cases, count, rng)


def _one_by_one(cases: Array, count: int, rng: np.random.Generator) -> HeldOut:
    """The very folds that the repeated rows would get. What a row has beyond whole cases goes as one more."""
    pieces = np.ceil(cases).astype(np.intp)
    rows = np.repeat(np.arange(len(cases)), pieces)
    sizes = np.ones(len(rows))
    sizes[np.cumsum(pieces) - 1] = cases - (pieces - 1)
    pairs, places = np.unique(rows * count + rng.permutation(len(rows)) % count, return_inverse=True)
    held = np.bincount(places, sizes)
    return HeldOut(pairs // count, pairs % count, held, held)


def _in_bulk(cases: Array, count: int, rng: np.random.Generator) -> HeldOut:
    """For too many cases to list: each falls into any fold with the same chance."""
    whole = np.floor(cases)
    held = rng.multinomial(whole.astype(np.int64), np.full(count, 1 / count)).astype(np.float64)
    held[np.arange(len(cases)), rng.integers(count, size=len(cases))] += cases - whole
    rows, folds = np.nonzero(held)
    return HeldOut(rows, folds, held[rows, folds], held[rows, folds])
