"""Which entries the Cholesky factor of a grouped model's precision can have."""

import numpy as np
from scipy import sparse

from bayesreg.arguments import Array, Indices
from bayesreg.bayes.kernel.bound_effects import Pattern


def filled_pattern(effects: sparse.csc_array, tails: Indices, size: int, budget: float) -> Pattern | None:
    """The pattern with its fill, or None if factorising it would take more than ``budget`` operations.

    ``effects`` is the lower triangle among the effects. Column j also has every row from ``tails[j]`` on,
    and the columns after the effects are full.
    """
    count = effects.shape[0]
    columns: list[Indices] = []
    inherited: dict[int, list[Indices]] = {}
    for j in range(count):
        rows = effects.indices[effects.indptr[j] : effects.indptr[j + 1]]
        if j in inherited:
            rows = np.unique(np.concatenate([rows, *inherited.pop(j)]))
        if len(rows) > 1:  # Eliminating j links all its other rows, which its first one then passes on.
            inherited.setdefault(int(rows[1]), []).append(rows[1:])
        budget -= (len(rows) + size - tails[j]) ** 2 / 2
        if budget < 0:
            return None
        columns.append(rows)
    everything = np.arange(size)
    pieces = [piece for rows, tail in zip(columns, tails, strict=True) for piece in (rows, everything[tail:])]
    lengths = [
        *(len(rows) + size - tail for rows, tail in zip(columns, tails, strict=True)),
        *range(size - count, 0, -1),
    ]
    return Pattern(np.cumsum([0, *lengths]), np.concatenate([*pieces, *(everything[j:] for j in range(count, size))]))


def on_pattern(pattern: Pattern, among_effects: sparse.sparray, border: Array) -> Array:
    """A symmetric matrix's values on the pattern; any that it has no room for are dropped.

    ``among_effects`` is its leading block, and ``border`` all its later columns.
    """
    count = among_effects.shape[0]
    columns = np.repeat(np.arange(pattern.size), np.diff(pattern.starts))
    values, later = np.zeros(len(columns)), pattern.rows >= count
    values[later] = border[columns[later], pattern.rows[later] - count]
    entries = among_effects.tocoo()
    keys, wanted = columns * pattern.size + pattern.rows, entries.col.astype(np.int64) * pattern.size + entries.row
    places = np.searchsorted(keys, wanted)
    present = keys[places] == wanted
    values[places[present]] = entries.data[present]
    return values
