"""What changes if each cluster has an effect of its own, which CR2's working model of independent rows leaves out."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesreg.arguments import Array
from bayesreg.classical.clusters import Clusters
from bayesreg.classical.cr2 import Adjustment

# CR2 intervals still cover about 93% when the error is this many times its estimate; see docs/clusters.md.
TOLERATED_SHORTFALL = 1.2
_NO_FREEDOM = 1e-6


@dataclass(frozen=True)
class Shortfall:
    """The coefficients' ``true`` covariance, and the ``expected`` value of CR2, with effects as large as the errors.

    They agree for clusters of equal size. But a cluster that dwarfs the rest pulls the fit through its own effect,
    which then moves the estimate and leaves almost no residual.
    """

    true: Array
    expected: Array

    def each(self, contrasts: Array) -> Array:
        """The factor by which each contrast's interval must be widened."""
        true, expected = (np.einsum("ij,ij->i", contrasts @ part, contrasts) for part in (self.true, self.expected))
        return _widening(true / expected)

    def together(self, contrasts: Array) -> float:
        """The same for a joint test, from the mean of its statistic."""
        basis = np.linalg.qr(contrasts.T)[0]
        ratios = np.linalg.solve(basis.T @ self.expected @ basis, basis.T @ self.true @ basis)
        return float(_widening(np.trace(ratios) / len(ratios)))


def _widening(variance_ratio: Array) -> Array:
    return np.maximum(np.sqrt(variance_ratio) / TOLERATED_SHORTFALL, 1.0)


def shortfall(basis: Array, adjustment: Adjustment, clusters: Clusters, loadings: Iterable[Array]) -> Shortfall:
    """A unit effect of cluster g moves the coefficients by s_g = Q_g' j, where j is one of the ``loadings``.

    It adds Z_g' j to that cluster's score, and takes Z_h' Q_h s_g from the score of every cluster h. Each loading
    belongs to an independent effect.
    """
    count, pairs = basis.shape[1], []
    for loading in loadings:
        pairs.append([clusters.totals(each * loading[:, None]) for each in (basis, adjustment.basis)])
    moves, direct = np.stack(pairs, axis=-1)  # Clusters by coefficients by effects.
    spread, expected = (np.tensordot(each, each, axes=([0, 2], [0, 2])) for each in (moves, direct))
    for block in adjustment.blocks:
        unadjusted, adjusted = block.unadjusted, block.adjusted
        returned = adjusted.mT @ (unadjusted @ moves[block.members])
        cross = np.tensordot(direct[block.members], returned, axes=([0, 2], [0, 2]))
        taken = (unadjusted.reshape(-1, count) @ spread).reshape(unadjusted.shape) @ unadjusted.mT @ adjusted
        expected += adjusted.reshape(-1, count).T @ taken.reshape(-1, count) - cross - cross.T
    return Shortfall(np.eye(count) + spread, np.eye(count) + expected)


@dataclass(frozen=True)
class VarianceParts:
    """Sigma squared as a sum of independent mean squares, between and within clusters, each with its ``df``."""

    parts: Array
    df: Array

    @property
    def log_error(self) -> float:
        """The standard error of log(sigma)."""
        return float(np.sqrt(np.sum(self.parts**2 / (2 * self.df))) / self.parts.sum())

    def sigma_quantiles(self, sigma: float, probabilities: Array) -> Array:
        """Graybill and Wang's (1980) limits, which add each part's exact distance from its limit in quadrature."""
        total, df = float(self.parts.sum()), self.df[:, None]
        distances = self.parts[:, None] / total * (df / special.chdtri(df, probabilities) - 1)
        squares = np.sum(distances * np.abs(distances), axis=0)
        # The parts count clusters equally, and sigma counts rows. Each limit starts from the one nearer to it.
        scores = special.ndtri(probabilities)
        start = sigma**2 + (total - sigma**2) * np.clip(scores * np.sign(total - sigma**2), 0, 1)
        return np.sqrt(start * (1 + np.sign(squares) * np.sqrt(np.abs(squares))))


def variance_parts(basis: Array, residuals: Array, clusters: Clusters, weights: Array) -> VarianceParts | None:
    """From the clusters' unweighted means (Burdick and Graybill, 1984). None if the residuals are all zero."""
    unit = np.sqrt(weights / clusters.totals(weights)[clusters.codes])
    squares = clusters.totals(residuals * unit) ** 2
    freedom = np.maximum(1 - np.sum(clusters.totals(basis * unit[:, None]) ** 2, axis=1), 0)
    df = np.array([freedom.sum(), clusters.cases.sum() - basis.shape[1] - freedom.sum()])
    # The variance of a cluster's mean already holds this share of the variance within clusters.
    counted = np.sum(freedom / clusters.cases) / df[0] if df[0] > _NO_FREEDOM else 0.0
    sums = np.array([np.sum(squares / clusters.cases), (1 - counted) * (residuals @ residuals - squares.sum())])
    kept = (df > _NO_FREEDOM) & (sums > 0)
    return VarianceParts(sums[kept] / df[kept], np.maximum(df[kept], 1)) if kept.any() else None
