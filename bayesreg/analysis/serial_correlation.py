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

from bayesreg.analysis.residuals import PlugIn
from bayesreg.analysis.row_order import Succession
from bayesreg.arguments import Array, Indices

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
    from scipy import sparse

    rows, pairs = len(scores), len(succession.earlier)
    basis = _fitted_columns(model) if succession.groups is None else _group_indicators(succession.groups)
    df = rows - basis.shape[1]
    residuals = scores - basis @ (basis.T @ scores)
    total = float(residuals @ residuals)
    if df < _FEWEST_DEGREES_OF_FREEDOM or total <= _ROUNDING * rows:
        return None
    forward = sparse.csr_array((np.full(pairs, 0.5), (succession.earlier, succession.later)), shape=(rows, rows))
    neighbours = (forward + forward.T) @ basis  # AQ
    projected = basis.T @ neighbours  # Q'AQ
    expected = -float(projected.trace()) / df
    square = (pairs / 2 - 2 * (neighbours**2).sum() + (projected**2).sum()) / df
    if square - expected**2 <= _ROUNDING:
        return None
    observed = float(residuals[succession.earlier] @ residuals[succession.later]) / total
    score = (observed - expected) / np.sqrt(2 * (square - expected**2) / (df + 2))
    return LagOne(succession, observed, expected, float(2 * special.ndtr(-abs(score))))


def _fitted_columns(model: PlugIn) -> Array:
    """An orthonormal basis of the design's columns, each row weighted by its information."""
    columns = model.weighted_columns
    sizes, axes = np.linalg.eigh(columns.T @ columns)
    informed = sizes > _ROUNDING * sizes.max(initial=0)
    return np.asarray(columns @ (axes[:, informed] / np.sqrt(sizes[informed])))


def _group_indicators(groups: Indices) -> Any:
    """Taking out each group's mean takes out the noise in the one posterior draw of its effect."""
    from scipy import sparse

    return sparse.csr_array((np.bincount(groups)[groups] ** -0.5, (np.arange(len(groups)), groups)))
