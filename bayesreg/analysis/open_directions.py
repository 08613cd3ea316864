"""What can still be said of a classical fit in which some coefficients have no finite estimate.

The likelihood then keeps rising, or is flat, along some *open* directions, and the search stopped at an arbitrary place
on them. The covariance there is either vast or zero, and means nothing. In every other direction it is sound.
"""

from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np
from scipy.linalg import block_diag, orth

from bayesreg.arguments import Array, Mask
from bayesreg.classical.centering import from_bases, to_bases
from bayesreg.classical.estimates import Estimates
from bayesreg.classical.points import likelihood_of, point_of
from bayesreg.design.factorization import upper_triangle
from bayesreg.likelihood.curvature import curvature_at
from bayesreg.likelihood.newton import maximize
from bayesreg.parts.predictors import Predictor

_UNSEEN = 1e-9  # A unit direction that moves the settled rows by less than this does not move them.
_NO_INFORMATION = 1e-10
_OUT_OF_REACH = 1e-7  # The latent density at a threshold that a row has left behind.
_OPEN_SHARE = 1e-6  # A row with less of its length in the open directions has it there by rounding.
_FOUND: WeakKeyDictionary[Estimates, Array] = WeakKeyDictionary()


def _open_directions(fit: Estimates) -> Array:
    """Orthonormal columns, over the predictors' bases and the scalars. A saved fit lacks them, so work them out."""
    if fit not in _FOUND and fit.spec.family.thresholds_replace_intercept:
        _FOUND[fit] = _open_beside_thresholds(fit)
    if fit not in _FOUND:
        problem = likelihood_of(fit.spec)
        curvature = curvature_at(problem, maximize(problem, point_of(fit.spec, fit.values)[None]))
        if curvature.separating is not None:
            return _FOUND.setdefault(fit, curvature.separating)
        blocks, (of_mean, *of_others) = [], curvature.running
        if of_mean.any():  # One step need not move every row that is already predicted perfectly.
            of_mean = of_mean | (fit.distribution.information() < _NO_INFORMATION)
        for basis, running in zip(problem.bases, [of_mean, *of_others], strict=True):
            if basis.columns is None or not running.any():
                blocks.append(np.zeros((basis.width, 0)))
            else:
                _, lengths, axes = np.linalg.svd(upper_triangle(basis.columns * ~running[:, None]))
                blocks.append(axes[lengths < _UNSEEN].T)
        directions = np.hstack([block_diag(*blocks), curvature.flat / np.linalg.norm(curvature.flat, axis=0)])
        _FOUND[fit] = orth(directions) if directions.size else directions
    return _FOUND[fit]


def _open_beside_thresholds(fit: Estimates) -> Array:
    """Those that keep every row's distance to each threshold of its category that still matters to it."""
    spec = fit.spec
    thresholds, codes = fit.values[spec.blocks.thresholds], spec.y.astype(np.intp)
    columns, moves = spec.encoded.mean.matrix @ spec.factorization.inverse, []
    for k, threshold in enumerate(thresholds):
        near = ((codes == k) | (codes == k + 1)) & (spec.family.link.slope(threshold - fit.eta) > _OUT_OF_REACH)
        moves.append(np.hstack([columns[near], np.tile(-np.eye(1, len(thresholds), k), (near.sum(), 1))]))
    _, lengths, axes = np.linalg.svd(upper_triangle(np.vstack([*moves, np.zeros((len(fit.values),) * 2)])))
    return np.asarray(axes[lengths < _UNSEEN].T)


def holding_open_directions(fit: Estimates) -> Estimates:
    """The fit with no variance in the open directions. What the data do determine keeps all of its own."""
    if not fit.separated:
        return fit
    directions, steps = _open_directions(fit), to_bases(fit.spec, fit.root.T)
    return replace(fit, root=from_bases(fit.spec, steps - steps @ directions @ directions.T).T)


def open_rows(fit: Estimates, predictor: Predictor, matrix: Array, *, are_changes: bool = False) -> Mask:
    """The rows of a design whose linear predictor has no finite estimate. They may be slopes or differences of rows."""
    if not fit.separated:
        return np.zeros(len(matrix), dtype=bool)
    qr = fit.spec.factorizations[predictor.number]
    directions, has_thresholds = _open_directions(fit), fit.spec.family.thresholds_replace_intercept
    rows = matrix @ qr.inverse if are_changes or has_thresholds else qr.orthonormal(matrix)
    along, lengths = rows @ directions[predictor.coefficients.places], np.linalg.norm(rows, axis=1)
    if has_thresholds and not are_changes:  # A row has run off if it has left every threshold behind.
        distances = [np.linalg.norm(along - threshold, axis=1) for threshold in directions[fit.spec.blocks.thresholds]]
        return np.asarray(np.min(distances, axis=0) > _OPEN_SHARE * np.hypot(lengths, 1))
    return np.asarray(np.linalg.norm(along, axis=1) > _OPEN_SHARE * lengths)
