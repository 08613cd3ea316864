"""Checks of the arguments that many verbs share, and the limits on their size."""

import itertools
import math
import secrets
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesreg.errors import BayesregError, listing

# The names say what an array holds. NumPy's own element types would only be lost in its arithmetic.
Array = NDArray[Any]
Indices = NDArray[Any]
Mask = NDArray[Any]

MAX_DRAWS = 10_000_000
MAX_CHAINS = 1_000
MAX_CELLS = 1_000_000_000
BLOCK_CELLS = 250_000


def check_level(level: object) -> float:
    """An interval's probability, strictly between 0 and 1."""
    if isinstance(level, Real) and 0 < float(level) < 1:
        return float(level)
    raise BayesregError(f"level must be between 0 and 1, such as 0.95; got {level!r}.")


def tails(level: float) -> tuple[float, float]:
    """The probabilities below the two ends of an equal-tailed interval."""
    return (1 - level) / 2, (1 + level) / 2


def check_count(name: str, value: object, least: int = 1, most: int = MAX_DRAWS) -> int:
    """A whole number within bounds. ``1e4`` counts as one, as it does in R."""
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if whole and isinstance(value, Real) and not isinstance(value, bool) and least <= float(value) <= most:
        return int(float(value))
    raise BayesregError(f"{name} must be a whole number from {least:,} to {most:,}; got {value!r}.")


def check_number(name: str, value: object, *, positive: bool = False) -> float:
    """A finite number."""
    if isinstance(value, Real) and math.isfinite(value) and (float(value) > 0 or not positive):
        return float(value)
    raise BayesregError(f"{name} must be a {'positive' if positive else 'finite'} number; got {value!r}.")


def check_choice(name: str, value: object, options: Iterable[str]) -> str:
    """One of a few words."""
    allowed = list(options)
    if isinstance(value, str) and value in allowed:
        return value
    raise BayesregError(f"{name} must be one of {listing(allowed, 20)}; got {value!r}.")


def check_cells(what: str, rows: int, columns: int, remedy: str) -> None:
    """Refuse an array too large to hold, before allocating it."""
    if rows * columns > MAX_CELLS:
        raise BayesregError(f"{what} would hold {rows:,} by {columns:,} numbers; the limit is {MAX_CELLS:,}. {remedy}")


def choose_seed(seed: object) -> int:
    """The seed given, or a fresh one to record."""
    if seed is None:
        return secrets.randbelow(2**31)
    if isinstance(seed, Integral) and not isinstance(seed, bool) and 0 <= int(seed) < 2**63:
        return int(seed)
    raise BayesregError(f"seed must be None or a whole number from 0 to 2**63 - 1; got {seed!r}.")


def generator(seed: int, purpose: str, part: int = 0) -> np.random.Generator:
    """A random stream of its own for each purpose, so that one seed can serve them all."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(*purpose.encode(), part)))


def evenly_spread(count: int, among: int) -> Indices:
    """``count`` positions, at even steps through ``among`` items: for thinning draws."""
    return np.arange(count) * among // count


def end_to_end(sizes: Iterable[int]) -> list[slice]:
    """Where parts of these sizes lie, one after another in a vector."""
    return list(itertools.starmap(slice, itertools.pairwise(itertools.accumulate(sizes, initial=0))))


def blocks(count: int, width: int, cells: int = BLOCK_CELLS) -> list[slice]:
    """Split ``count`` items of ``width`` numbers each into slices small enough to stay in cache."""
    step = max(1, cells // max(1, width))
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]
