"""Fits that outliers cannot drag: the places from which to climb a heavy-tailed likelihood.

Such a likelihood has a peak for each set of rows that agree among themselves. Fits through a few rows at a time
find those sets (Rousseeuw and Leroy, 1987), and reweighting under Cauchy errors takes each to its peak.
"""

import numpy as np

from bayesreg.arguments import Array
from bayesreg.design.factorization import upper_triangle
from bayesreg.likelihood.likelihoods import weighted_gram

OUTLYING = 4.0  # In units of the errors' scale.
MOST_COLUMNS_FOR_SUBSETS = 30
_SUBSETS, _BEST_SUBSETS = 60, 5
_REWEIGHTINGS, _SETTLED = 12, 0.5  # At most; or until no fit moves by this many standard errors.
_INFLUENTIAL, _MOST_INFLUENTIAL = 0.1, 5
_MOST_FITS = 5
_LEAST_SHARE = 0.3
_MOST_CASES, _LEAST_COUNT = 20_000, 1e-9
_HOPELESS = 15.0  # A peak this far below the best in log likelihood holds no mass.


def rests_on_few_rows(standardized: Array, fitted_count: int, frequencies: Array | float = 1.0) -> bool:
    """Whether a fit writes off most of the rows that its ``fitted_count`` coefficients and effects leave spare.

    Any fit can pass through a row for each of those. Under heavy enough tails the density then rises without end as
    the scale shrinks, in a spike too thin to hold any mass.
    """
    counts = np.broadcast_to(frequencies, len(standardized))
    close = counts[np.abs(standardized) < OUTLYING].sum()
    return bool(close - fitted_count <= _LEAST_SHARE * max(counts.sum() - fitted_count, 0))


def _whole_counts(counts: Array) -> Array:
    """Counts that are fractions or very large become whole numbers in about the same proportions."""
    whole, most = np.round(counts), max(_MOST_CASES, 2 * len(counts))
    if whole.sum() <= most and np.all(np.abs(counts - whole) < _LEAST_COUNT):
        return whole
    return np.diff(np.round(np.cumsum(counts) * (min(most, 20 * len(counts)) / counts.sum())), prepend=0)


def resistant_changes(matrix: Array, residuals: Array, weights: Array, counts: Array) -> Array:
    """``resistant_fits`` for any columns, with precision ``weights``, and row i counting ``counts[i]`` times."""
    rows = np.repeat(np.arange(len(residuals)), _whole_counts(counts).astype(np.intp))
    roots = np.sqrt(weights[rows])
    basis, to_coefficients = orthonormal_basis((matrix.T.take(rows, axis=1) * roots).T)
    if not 0 < basis.shape[1] < len(rows):
        return np.zeros((1, matrix.shape[1]))
    return resistant_fits(basis, residuals[rows] * roots) @ to_coefficients


def orthonormal_basis(matrix: Array) -> tuple[Array, Array]:
    """Of the columns; and what to multiply a row of its coefficients by, to have theirs."""
    units = np.abs(matrix).max(axis=0) + 1e-300
    _, lengths, axes = np.linalg.svd(upper_triangle(matrix / units))
    rank = int(np.sum(lengths > 1e-10 * lengths[0]))
    to_coefficients = axes[:rank] / lengths[:rank, None] / units
    return (to_coefficients @ matrix.T).T, to_coefficients  # Every pass over the basis goes column by column.


def resistant_fits(basis: Array, y: Array) -> Array:
    """Coefficients of the orthonormal ``basis``, a row for each distinct fit worth climbing from; best first."""
    leverage = np.einsum("ij,ij->i", basis, basis)
    trust = np.minimum(1, 2 * np.median(leverage) / np.maximum(leverage, 1e-300)) ** 2
    starts = weighted_fits(basis, y, np.vstack([trust, np.ones(len(y))]), np.zeros((2, basis.shape[1])))
    if basis.shape[1] <= MOST_COLUMNS_FOR_SUBSETS:
        starts = np.vstack([starts, _through_few_rows(basis, y, starts[0])])
    fits = _distinct(basis, y, _reweighted(basis, y, starts))
    others = _through_influential_outliers(basis, y, fits[0], leverage)
    return _distinct(basis, y, np.vstack([fits, _reweighted(basis, y, others)])) if len(others) else fits


def _residuals(basis: Array, y: Array, fits: Array) -> tuple[Array, Array]:
    """Fits by rows, in units of each fit's scale; and those scales. Any fit can pass through a row for each column."""
    residuals = y - fits @ basis.T
    middle = min(len(y) - 1, (len(y) + basis.shape[1]) // 2)
    scales = np.partition(np.abs(residuals), middle, axis=1)[:, middle]
    scales = np.maximum(scales, 1e-12 * np.abs(residuals).mean(axis=1) + 1e-150)
    return residuals / scales[:, None], scales


def weighted_fits(basis: Array, y: Array, weights: Array, near: Array) -> Array:
    """Weighted least squares for each row of ``weights``. What those rows leave open stays as in ``near``."""
    gram = weighted_gram(basis, weights)
    gram += (1e-14 * np.trace(gram, axis1=1, axis2=2) + 1e-300)[:, None, None] * np.eye(basis.shape[1])
    return near + np.linalg.solve(gram, ((weights * (y - near @ basis.T)) @ basis)[:, :, None])[:, :, 0]


def _reweighted(basis: Array, y: Array, fits: Array) -> Array:
    for _ in range(_REWEIGHTINGS):
        residuals, scales = _residuals(basis, y, fits)
        before, fits = fits, weighted_fits(basis, y, 1 / (1 + residuals**2), fits)
        if np.all(np.linalg.norm(fits - before, axis=1) < _SETTLED * scales):
            break
    return fits


def _through_few_rows(basis: Array, y: Array, near: Array) -> Array:
    """The best of many fits to small subsets. They are drawn by the outcome's rank, so the rows' order is no matter."""
    count = basis.shape[1]
    ranked = np.argsort(y, kind="stable")[:: max(1, len(y) // (300 + 20 * count))]
    basis, y = basis[ranked], y[ranked]
    fits = subset_fits(basis, y, near)
    residuals = np.abs(y - fits @ basis.T)
    # Scored by its closest third, a fit to either of two equal clusters ranks high.
    third = min(len(y) - 1, count + (len(y) - count) // 3)
    return least_alike(basis, fits, np.partition(residuals, third, axis=1)[:, third], _BEST_SUBSETS)


def subset_fits(basis: Array, y: Array, near: Array) -> Array:
    """Each passes through as many rows, drawn at random, as there are columns."""
    weights = np.zeros((_SUBSETS, len(y)))
    np.put_along_axis(weights, np.random.default_rng(0).integers(0, len(y), (_SUBSETS, basis.shape[1])), 1.0, axis=1)
    return weighted_fits(basis, y, weights, np.tile(near, (_SUBSETS, 1)))


def least_alike(basis: Array, fits: Array, scales: Array, most: int) -> Array:
    """The fits of smallest scale, but for those within a few scales of a better one in most rows."""
    chosen, fitted = [], fits @ basis.T
    for _ in range(most):
        best = int(np.argmin(scales))
        chosen.append(best)
        gaps = np.sort(np.abs(fitted - fitted[best]), axis=1)  # For rows this short, np.median is far slower.
        alike = (gaps[:, (len(basis) - 1) // 2] + gaps[:, len(basis) // 2]) / 2 <= 3 * scales[best]
        scales = np.where(alike, np.inf, scales)
        if np.isinf(scales).all():
            break
    return fits[chosen]


def _through_influential_outliers(basis: Array, y: Array, fit: Array, leverage: Array) -> Array:
    """The fit, bent to pass through each outlier that few other rows contradict, as in a level of two rows."""
    (residuals,), _ = _residuals(basis, y, fit[None])
    outliers = np.flatnonzero((np.abs(residuals) > OUTLYING) & (leverage > _INFLUENTIAL))
    outliers = outliers[np.argsort(-leverage[outliers])[:_MOST_INFLUENTIAL]]
    if not len(outliers):
        return np.empty((0, len(fit)))
    weights = np.tile(1 / (1 + residuals**2), (len(outliers), 1))
    weights[np.arange(len(outliers)), outliers] = 1e6
    return weighted_fits(basis, y, weights, np.tile(fit, (len(outliers), 1)))


def _distinct(basis: Array, y: Array, fits: Array) -> Array:
    residuals, scales = _residuals(basis, y, fits)
    heights = -len(y) * np.log(scales) - np.log1p(residuals**2).sum(axis=1)
    kept: list[int] = []
    for k in np.argsort(-heights, kind="stable"):
        # In an orthonormal basis, the distance between two fits is in standard errors once divided by the scale.
        apart = all(np.linalg.norm(fits[k] - fits[other]) > OUTLYING * scales[other] for other in kept)
        if not kept or (apart and heights[k] > heights[kept[0]] - _HOPELESS - 0.05 * len(y)):
            kept.append(int(k))
    return fits[kept[:_MOST_FITS]]
