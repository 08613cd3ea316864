"""Correlation matrices of group effects, and their partial correlations.

A matrix is held as the entries below its diagonal, row by row. Its partial correlations (of i and j given
all before j) vary freely in (-1, 1), and under LKJ each is a scaled beta, independent of the others
(Lewandowski, Kurowicka and Joe, 2009). Samplers work with them as shares, between 0 and 1.
"""

import numpy as np

from bayesreg.arguments import Array


def share_shapes(eta: float, width: int) -> Array:
    """Under lkj(eta), each share is beta(b, b) with this b."""
    return eta + (width - 2 - np.tril_indices(width, -1)[1]) / 2


def root_from_shares(shares: Array, width: int) -> Array:
    """The matrices' lower Cholesky factors; the last axis of ``shares`` becomes two."""
    partial = np.zeros((*shares.shape[:-1], width, width))
    partial[(..., *np.tril_indices(width, -1))] = 2 * shares - 1
    left = np.cumprod(np.sqrt(1 - partial**2), axis=-1)
    return (partial + np.eye(width)) * np.concatenate([np.ones_like(left[..., :1]), left[..., :-1]], axis=-1)


def entries_from_root(root: Array) -> Array:
    return (root @ root.mT)[(..., *np.tril_indices(root.shape[-1], -1))]


def root_from_entries(entries: Array, width: int) -> Array:
    lower = np.zeros((*entries.shape[:-1], width, width))
    lower[(..., *np.tril_indices(width, -1))] = entries
    # A correlation drawn within rounding of 1 must not make the matrix singular.
    return np.linalg.cholesky(lower + lower.mT + (1 + 1e-12) * np.eye(width))
