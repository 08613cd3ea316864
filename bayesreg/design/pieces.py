"""Split a linear predictor into pieces that no choice of contrasts changes.

Write a factor's part in a column as its mean over the levels, plus its deviations from that mean. Multiplying out, a
column of ``a:b`` is then a constant, plus deviations by ``a``, plus deviations by ``b``, plus deviations by both. These
are the pieces of the classical analysis of variance, with every level weighted alike. Numbers are carried along:
``a:x`` has a piece for the mean slope of ``x``, and one for the deviations of that slope by ``a``.

A piece belongs to the first term that has it, and the constant to none.
"""

import functools
import itertools
from collections.abc import Iterator

import numpy as np

from bayesreg.arguments import Array
from bayesreg.design.matrix import Column, Layout, Part

# The factors that deviate, and the numeric columns as (atom, index).
Piece = tuple[tuple[int, ...], tuple[tuple[int, int], ...]]
_CONSTANT: Piece = ((), ())


def pieces_by_term(layout: Layout) -> dict[tuple[str, ...], Array]:
    """For each term, a matrix that takes the coefficients to orthonormal coordinates of the term's pieces.

    Its columns are the layout's, followed by those that are ``left_out``.
    """
    columns = [*layout.columns, *layout.left_out]
    coordinates: dict[Piece, Array] = {}
    owners: dict[Piece, tuple[str, ...]] = {}
    for place, column in sorted(enumerate(columns), key=lambda each: len(each[1].term)):
        for piece, values in _split(layout, column):
            if piece not in coordinates:
                coordinates[piece], owners[piece] = np.zeros((len(values), len(columns))), column.term
            coordinates[piece][:, place] = values
    by_term: dict[tuple[str, ...], list[Array]] = {column.term: [] for column in columns}
    for piece, owner in owners.items():
        if piece != _CONSTANT:
            by_term[owner].append(coordinates[piece])
    return {term: np.vstack(parts) for term, parts in by_term.items() if parts}


def _split(layout: Layout, column: Column) -> Iterator[tuple[Piece, Array]]:
    parts = sorted(column.parts, key=lambda part: part.atom)
    factors = [part for part in parts if layout.factor(part.atom)]
    numbers = tuple((part.atom, part.index) for part in parts if part not in factors)
    halves = [_mean_and_deviations(layout, part) for part in factors]
    for deviates in itertools.product((False, True), repeat=len(factors)):
        chosen = [half[flag] for half, flag in zip(halves, deviates, strict=True)]
        atoms = tuple(part.atom for part in itertools.compress(factors, deviates))
        yield (atoms, numbers), functools.reduce(np.multiply.outer, chosen, np.ones(1)).ravel()


def _mean_and_deviations(layout: Layout, part: Part) -> tuple[Array, Array]:
    """The deviations are Helmert's: each level against the mean of those before it, scaled to be orthonormal."""
    values = layout.at_each_level(part)
    before = np.arange(1, len(values))
    return values.mean(keepdims=True), (before * values[1:] - np.cumsum(values)[:-1]) / np.sqrt(before * (before + 1))
