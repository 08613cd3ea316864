"""The random part of each bootstrap, in batches that depend on the seed alone and never on the cores."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bayesreg.arguments import Array, Indices, blocks, generator
from bayesreg.classical.centering import to_bases
from bayesreg.classical.clusters import Clusters
from bayesreg.classical.estimates import Estimates
from bayesreg.spec import Spec

METHODS = ("cases", "residual", "wild", "parametric")
_BATCH_CELLS = 150_000
JACKKNIFE_GROUPS = 500
_ANCHOR = 1e-9  # Enough to count as not singular, and too little to show in R².


@dataclass(frozen=True)
class Plan:
    method: str
    resamples: int
    seed: int
    clusters: Clusters | None = None

    def batches(self, width: int, least: int = 1) -> list[tuple[int, int]]:
        """The number and size of each batch, for resamples that each need ``width`` numbers."""
        parts = blocks(self.resamples, width, max(_BATCH_CELLS, least * width))
        return [(number, part.stop - part.start) for number, part in enumerate(parts)]

    def rng(self, batch: int) -> np.random.Generator:
        return generator(self.seed, "bootstrap", batch)

    def multipliers(self, batch: int, resamples: int, clusters: int) -> Array:
        """For a wild bootstrap's leading clusters. Signs would give few resamples, some with no standard error."""
        return generator(self.seed, "multipliers", batch).standard_normal((resamples, clusters))


def anchor(fit: Estimates) -> Array:
    """What to add to a resample's cross-products so that it may lose a cluster that has coefficients of its own.

    Those coefficients get no interval, and the others do not depend on them.
    """
    count, sandwich = fit.spec.coefficient_count, fit.sandwich
    if sandwich is None or sandwich.clusters is None:
        return np.zeros((count + fit.spec.family.thresholds_replace_intercept,) * 2)
    moves = to_bases(fit.spec, sandwich.decided @ sandwich.coordinates.T)
    moves[:, count:] *= np.sqrt(fit.spec.factorization.total_weight)  # The constant that stands for any thresholds.
    directions = np.linalg.qr(moves.T)[0]
    return _ANCHOR * directions @ directions.T


def picks(rng: np.random.Generator, resamples: int, units: int) -> Indices:
    """Resamples by units: which unit each place takes."""
    return rng.integers(0, units, (resamples, units))


def case_counts(rng: np.random.Generator, resamples: int, units: int) -> Array:
    """Resamples by units: how often each unit is taken."""
    counts = np.empty((resamples, units))
    for block in blocks(resamples, units, 30_000):
        taken = picks(rng, block.stop - block.start, units)
        taken += np.arange(0, taken.size, units)[:, None]
        counts[block] = np.bincount(taken.ravel(), minlength=taken.size).reshape(taken.shape)
    return counts


def multiplicities(rng: np.random.Generator, resamples: int, units: int, frequencies: Array | None) -> Array:
    """The same where a unit is a row of several cases: the cases taken from it, as a multiple of those it has."""
    if frequencies is None:
        return case_counts(rng, resamples, units)
    total = frequencies.sum()
    return rng.multinomial(round(total), frequencies / total, resamples) / frequencies


def cases_left_out(frequencies: Array, seed: int) -> Iterator[Array]:
    """A jackknife's multiplicities, with each case left out in turn; beyond a few hundred, random groups of them."""
    remaining, rng = np.round(frequencies).astype(np.int64), np.random.default_rng(seed)
    if remaining.sum() <= JACKKNIFE_GROUPS:
        yield from 1 - np.repeat(np.diag(1 / frequencies), remaining, axis=0)
        return
    for groups in range(JACKKNIFE_GROUPS, 0, -1):
        left_out = rng.binomial(remaining, 1 / groups)
        remaining -= left_out
        yield 1 - left_out / frequencies


def check_whole_cases(spec: Spec) -> None:
    """Cases can be drawn by their rows however many there are, but not if there are parts of cases."""
    if spec.frequencies is not None and np.any(spec.frequencies != np.round(spec.frequencies)):
        spec.case_rows("The case bootstrap")


def signs(rng: np.random.Generator, resamples: int, units: int) -> Array:
    """Resamples by units, each -1 or 1."""
    bits = np.unpackbits(np.frombuffer(rng.bytes(-(-resamples * units // 8)), dtype=np.uint8), count=resamples * units)
    return (bits.view(np.int8) * np.int8(2) - np.int8(1)).reshape(resamples, units).astype(np.float64)
