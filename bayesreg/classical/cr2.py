"""Bell and McCaffrey's (2002) correction of clustered errors, in time and memory linear in the rows.

Q is an orthonormal basis of the weighted design, and Q_g a cluster's rows of it. Fitting shrinks that cluster's
weighted residuals e_g to a covariance of I - Q_g Q_g'. CR2 undoes this by taking Z_g' e_g as its score, where

    Z_g = (I - Q_g Q_g')^(-1/2) Q_g.

With Q_g = U S V', the root only divides each column of U by sqrt(1 - s^2), so no matrix of rows by rows is formed.
Each s^2 is a leverage. Where one is 1, the cluster alone decides that direction of V, and its residuals show nothing
of the error there.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesreg.arguments import Array, Indices
from bayesreg.classical.clusters import Clusters

FULL_LEVERAGE = 1 - 1e-10
_SMALLEST_VARIANCE = 1e-6  # As a share of the cluster's largest.
_QUADRATURE_ERROR = 1e-10


@dataclass(frozen=True)
class ClusterBlocks:
    """Clusters of like size, each cut to at most one row a coefficient: U'Q_g, and ``adjusted`` U'Z_g."""

    members: Indices
    unadjusted: Array
    adjusted: Array


@dataclass(frozen=True)
class Adjustment:
    """``basis`` is Z. The rows of ``decided`` are orthonormal directions, each decided by one of the ``deciders``."""

    basis: Array
    blocks: list[ClusterBlocks]
    decided: Array
    deciders: Indices


def adjust(basis: Array, clusters: Clusters, variances: Array | None) -> Adjustment:
    """``variances`` are the rows' own under the model, in any unit, or None to treat all rows alike."""
    adjusted_basis, blocks, decided, deciders = np.empty(basis.shape), [], [], []
    for members, rows in clusters.by_size():
        real = rows >= 0
        left, lengths, right = np.linalg.svd(basis[rows] * real[..., None], full_matrices=False)
        leverages = lengths**2
        full = leverages > FULL_LEVERAGE
        decided.append(right[full])
        deciders.append(members[full.any(axis=1)])
        leverages[full] = 0
        unadjusted = np.sqrt(leverages)[..., None] * right
        stretched = left / np.sqrt(1 - leverages)[:, None]
        if variances is not None:
            relative = variances[rows] * real
            relative = np.where(real, np.maximum(relative / relative.max(axis=1)[:, None], _SMALLEST_VARIANCE), 1)
            # Where a cluster has a coefficient of its own, only the even root gives an unbiased variance.
            uneven = (relative.min(axis=1) < 1) & ~full.any(axis=1)
            if uneven.any():
                stretched[uneven] = _uneven_root(left[uneven], leverages[uneven], relative[uneven])
        adjusted = stretched @ unadjusted
        adjusted_basis[rows[real]] = adjusted[real]
        blocks.append(ClusterBlocks(members, unadjusted, left.mT @ adjusted))
    return Adjustment(adjusted_basis, blocks, np.vstack(decided), np.sort(np.concatenate(deciders)))


def _uneven_root(left: Array, leverages: Array, variances: Array) -> Array:
    """Pustejovsky and Tipton's (2018) root for rows of unequal variance T: T M^(-1/2) U, with M = T (I - Q Q') T.

    M^(-1/2) is a weighted sum of (M + shift)^-1, and Woodbury's identity gives each, as M is diagonal less low rank.
    """
    lengths, room = np.sqrt(leverages)[:, None], np.eye(leverages.shape[1]) * (1 - leverages)[:, None]
    columns, variances, total = left * lengths, variances[..., None], np.zeros_like(left)
    smallest = float((variances.min(axis=(1, 2)) ** 2 * (1 - leverages[:, 0])).min())
    for shift, weight in zip(*_inverse_root_rule(smallest), strict=True):
        diagonal = 1 / (variances**2 + shift)
        scaled = columns * diagonal
        inner, outer = room + shift * (columns.mT @ scaled), scaled * variances
        total += weight * (diagonal * left + outer @ np.linalg.solve(inner, outer.mT @ left))
    return variances * total


def _inverse_root_rule(smallest: float) -> tuple[Array, Array]:
    """Shifts and weights such that sum(weight / (x + shift)) is 1 / sqrt(x), for x from ``smallest`` to 1.

    The midpoint rule after an elliptic change of variable (Hale, Higham and Trefethen, 2008).
    """
    half = math.ceil(math.log(16 / smallest) * math.log(4 / _QUADRATURE_ERROR) / (4 * math.pi**2))
    step = special.ellipkm1(smallest) / (2 * half)
    sn, cn, dn, _ = special.ellipj((np.arange(half) + 0.5) * step, 1 - smallest)
    shifts, weights = smallest * (sn / cn) ** 2, 2 / math.pi * math.sqrt(smallest) * step * dn / cn**2
    # The upper half mirrors the lower, and would lose digits if it were computed directly.
    return np.append(shifts, smallest / shifts), np.append(weights, weights * math.sqrt(smallest) / shifts)
