"""The correlation of each residual with the one before it, and what a true model would give.

With e = M z the normal scores less their projection on the columns of Q, the statistic is r = e'Ae / e'e, where A
has 1/2 for each pair of successive rows. Fitting makes neighbours differ, above all when the rows are sorted by a
factor, so r is not centred on zero. For independent normal z, with m the residual degrees of freedom, its exact
moments are those of Durbin and Watson's statistic:

    E r = tr(MA) / m,    var r = 2 (tr(MAMA) / m - (E r)²) / (m + 2).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayesreg.analysis.residuals import PlugIn, orthonormal_basis
from bayesreg.analysis.successions import Succession
from bayesreg.arguments import Array, Indices, Mask

_FEWEST_DEGREES_OF_FREEDOM = 5
_ROUNDING = 1e-10


@dataclass(frozen=True)
class LagOne:
    """``observed`` and ``expected`` are correlations; ``p_value`` is two-sided."""

    succession: Succession
    observed: float
    expected: float
    p_value: float


def lag_one(model: PlugIn, scores: Array, succession: Succession) -> LagOne | None:
    """None where the fit leaves the correlation no room to vary, as in groups of two rows."""
    earlier, later = succession.earlier, succession.later
    if succession.among is not None:
        places = np.cumsum(succession.among) - 1
        scores, earlier, later = scores[succession.among], places[earlier], places[later]
    rows, pairs, bases = len(scores), len(earlier), _bases(model, succession)
    df = rows - sum(basis.shape[1] for basis in bases)
    residuals = scores - sum(basis @ (basis.T @ scores) for basis in bases)
    total = float(residuals @ residuals)
    if df < _FEWEST_DEGREES_OF_FREEDOM or total <= _ROUNDING * rows:
        return None
    neighbours = [_neighbours(basis, earlier, later, succession.is_every_row_in_turn) for basis in bases]  # AQ
    projected = [[basis.T @ part for part in neighbours] for basis in bases]  # Q'AQ
    expected = -sum(float(blocks[k].trace()) for k, blocks in enumerate(projected)) / df
    projected_squares = sum((block**2).sum() for blocks in projected for block in blocks)
    square = (pairs / 2 - 2 * sum((part**2).sum() for part in neighbours) + projected_squares) / df
    if square - expected**2 <= _ROUNDING:
        return None
    observed = float(residuals[earlier] @ residuals[later]) / total
    score = (observed - expected) / np.sqrt(2 * (square - expected**2) / (df + 2))
    return LagOne(succession, observed, expected, float(2 * special.ndtr(-abs(score))))


def _neighbours(basis: Any, earlier: Indices, later: Indices, in_turn: bool) -> Any:
    """Half the sum of the rows before and after each row."""
    if not isinstance(basis, np.ndarray):
        from scipy import sparse

        forward = sparse.csr_array((np.full(len(earlier), 0.5), (earlier, later)), shape=(basis.shape[0],) * 2)
        return (forward + forward.T) @ basis
    before, after = (slice(-1), slice(1, None)) if in_turn else (earlier, later)
    sums = np.zeros_like(basis)
    sums[before] = basis[after]
    sums[after] += basis[before]
    sums *= 0.5
    return sums


def _bases(model: PlugIn, succession: Succession) -> list[Any]:
    """Q, in a sparse block for the units' own levels and a dense one for the design's columns.

    Taking out each group's mean takes out the noise in the one posterior draw of its effect. Taking out each
    cluster's leaves only what depends on the order, and not what all its rows share.
    """
    units = succession.units
    among: Mask | slice = slice(None) if succession.among is None else succession.among
    if units is not None and units.source == "group term":
        return [_indicators(units.codes[among], np.ones(len(units.codes))[among])]
    has_levels = units is not None and units.source != "factor"
    if succession.among is None and not has_levels:
        return [model.basis]
    columns = model.weighted_columns[among]
    size = float(np.sqrt(np.einsum("ij,ij->", columns, columns) / columns.size))
    if succession.among is not None:  # Rows that were chosen by their outcome have residuals that are off centre.
        columns = np.column_stack([columns, np.full(len(columns), size)])
    negligible = _ROUNDING * size**2 * columns.size
    if units is None or not has_levels:
        return [orthonormal_basis(columns, negligible)]
    levels = _indicators(units.codes[among], model.root_information[among])
    return [levels, orthonormal_basis(columns - levels @ (levels.T @ columns), negligible)]


def _indicators(codes: Indices, weights: Array) -> Any:
    """A column of unit length for each code that occurs."""
    from scipy import sparse

    codes, weights = np.unique(codes, return_inverse=True)[1], np.maximum(weights, _ROUNDING * weights.max())
    lengths = np.sqrt(np.bincount(codes, weights**2))
    return sparse.csr_array((weights / lengths[codes], (np.arange(len(codes)), codes)))
