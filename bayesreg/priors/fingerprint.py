"""Tell whether rows were already used for the priors, without keeping the rows.

Rows are hashed into a fixed number of bins, and only the counts are kept. Two independent samples,
even of discrete data that share rows by accident, differ in their counts by sampling noise.
Samples that share rows differ by less, which is the lower tail of a test of homogeneity.
"""

import zlib
from collections.abc import Sequence

import numpy as np

from bayesreg.arguments import Array
from bayesreg.design.columns import Labels, Table

BINS = 1024
_SIMULATIONS = 4000


def fingerprint(table: Table, columns: Sequence[str], frequencies: Array | None = None) -> tuple[int, ...]:
    state = np.zeros(len(table), dtype=np.uint64)
    for name in columns:
        column = table.columns[name]
        if isinstance(column, Labels):
            cells = np.array([_label_code(level) for level in column.levels], dtype=np.uint32)[column.codes]
        else:
            cells = _number_codes(column)
        state = (state + cells + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
        state ^= state >> np.uint64(29)
    bins = ((state * np.uint64(0xBF58476D1CE4E5B9)) >> np.uint64(40)) % np.uint64(BINS)
    return tuple(np.bincount(bins.astype(np.intp), frequencies, BINS).astype(np.int64).tolist())


def _number_codes(values: Array) -> Array:
    # Single precision, so that a trip through a text file changes nothing.
    with np.errstate(over="ignore"):
        return (np.asarray(values, dtype=np.float32) + np.float32(0)).view(np.uint32)


def _label_code(level: str) -> int:
    try:
        return int(_number_codes(np.array([float(level)]))[0])
    except ValueError:
        return zlib.crc32(level.encode(errors="replace"))


def shared_rows(earlier: Sequence[int], current: Sequence[int]) -> int:
    """About how many rows two samples share, or 0 if chance could explain how alike they are."""
    first, second = np.array(earlier), np.array(current)
    used = first + second > 0
    first, totals = first[used], (first + second)[used]
    size, total = int(first.sum()), int(totals.sum())
    if not 0 < size < total or len(totals) < 2:
        return 0
    share = size / total

    def distance(counts: Array) -> Array:
        return np.asarray(((counts - share * totals) ** 2 / totals).sum(axis=-1) / (share * (1 - share)))

    observed, expected = float(distance(first)), (len(totals) - 1) * total / (total - 1)
    if observed > max(1e-9, expected - 2.5 * np.sqrt(2 * np.sum(1 - 1 / totals))):
        return 0
    null = np.random.default_rng(0).multivariate_hypergeometric(totals, size, _SIMULATIONS)
    if np.count_nonzero(distance(null) <= observed + 1e-9) > _SIMULATIONS // 2000:
        return 0
    # Each shared row takes 2 / (n1 n2) from the expected squared gap between the bins' shares.
    gap = np.sum((first / size - (totals - first) / (total - size)) ** 2)
    chance = (1 - np.sum(totals * (totals - 1.0)) / (total * (total - 1.0))) * total / (size * (total - size))
    return int(np.clip(round(total / 2 * (1 - gap / chance)), 1, min(size, total - size)))
