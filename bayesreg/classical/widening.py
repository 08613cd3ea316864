"""Make a cluster bootstrap's draws of any quantity as wide as few clusters require.

Resamples of a few clusters vary too little, and know nothing of how uncertain that variation is. So, for each quantity:

1. A wild resample is studentised: its distance from the estimate is measured in its own CR2 standard error, and
   multiplied by the data's.
2. The draws are ranked. Each moves outwards, if need be, to where the CR2 t distribution has the same rank.

The second step matters most where two or three clusters carry the quantity: when their residuals happen to be small,
every resample of them looks precise. With many clusters both steps change almost nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special
from scipy.linalg import solve_triangular

from bayesreg.arguments import Array, Indices, blocks
from bayesreg.classical.centering import center
from bayesreg.classical.estimates import Estimates, t_quantile
from bayesreg.classical.sandwich import cluster_factor
from bayesreg.design.encoded import EncodedRows
from bayesreg.design.matrix import MEAN

# Only the clusters of most leverage move a resample's standard error noticeably.
LEADING_CLUSTERS = 50
_KNOTS = 64
_TIE_BREAK = 1e-7


def leading_clusters(fit: Estimates) -> Indices:
    """The clusters whose part in a wild resample's standard error is worked out afresh."""
    if fit.sandwich is None or fit.sandwich.satterthwaite is None:
        return np.empty(0, dtype=np.intp)
    return np.sort(np.argsort(-fit.sandwich.satterthwaite.leverage, kind="stable")[:LEADING_CLUSTERS])


@dataclass(frozen=True, eq=False)
class Widening:
    """``resampled`` is resamples by parameters. A wild bootstrap has ``multipliers``, resamples by leading clusters.

    Without clusters nothing is widened, and the ``fit`` only tells which quantities one row decides.
    """

    fit: Estimates
    resampled: Array
    multipliers: Array | None = None

    @property
    def clustered(self) -> bool:
        return self.fit.clusters is not None

    def widen(self, draws: Array, estimate: Array, error: Array, gradients: Array) -> Array:
        """Quantities by draws, given their CR2 standard errors and their gradients in the centred coefficients."""
        if not self.clustered:
            return draws
        reference = self.fit.reference(gradients)
        return _at_least(
            self._studentised(draws, estimate, gradients),
            lambda probabilities: estimate[:, None] + error[:, None] * reference.quantile(probabilities),
        )

    def eta(self, encoded: EncodedRows, parameter: str = MEAN) -> Array:
        """Rows by draws: the linear predictor of this ``parameter``."""
        fit, predictor = self.fit, self.fit.spec.predictor(parameter)
        draws, matrix = predictor.linear(encoded, self.resampled), encoded.predictors[predictor.number].matrix
        if not self.clustered:
            return draws
        estimate = predictor.linear(encoded, fit.values[None])[:, 0]
        root, gradients = fit.eta_root(matrix, parameter), fit.eta_gradients(matrix, parameter)
        if not fit.spec.family.thresholds_replace_intercept:
            return self.widen(draws, estimate, np.linalg.norm(root, axis=1), gradients)
        # Only eta less a threshold matters. Widened alone they would drift apart, so measure from their mean.
        places = fit.spec.blocks.thresholds
        draws, estimate = draws - self.resampled[:, places].mean(axis=1), estimate - fit.values[places].mean()
        errors = np.linalg.norm(root - fit.root[places].mean(axis=0), axis=1)
        gradients = np.column_stack([gradients - fit.spec.factorization.shift, np.ones(len(matrix))])
        return self.widen(draws, estimate, errors, gradients) + self.values[:, places].mean(axis=1)

    @cached_property
    def values(self) -> Array:
        """Draws by parameters, each widened on its own, and NaN for those that one cluster or row decides."""
        fit, count, bounds = self.fit, self.fit.spec.coefficient_count, self.fit.spec.parts.scalar_bounds
        values = self.resampled.copy()
        values[:, fit.decided] = np.nan
        if not self.clustered:
            return values
        for part in blocks(count, len(values)):
            parts = values[:, part].T, fit.values[part], fit.std_errors[part], fit.gradients[part]
            values[:, part] = self.widen(*parts).T
        if fit.spec.family.thresholds_replace_intercept:
            values[:, count:] = self._thresholds()
            values[:, count:][:, fit.decided_thresholds] = np.nan
            return values
        with np.errstate(divide="ignore", invalid="ignore"):
            free = _at_least(
                bounds.to_free(values[:, count:]).T,
                lambda probabilities: bounds.to_free(fit.quantiles(probabilities)[count:].T).T,
            )
        values[:, count:] = bounds.from_free(free.T)
        values[:, fit.spec.blocks.thresholds].sort()
        return values

    def _thresholds(self) -> Array:
        """Their mean is widened as an intercept would be, and their distances from it as scalars are."""
        fit, places = self.fit, self.fit.spec.blocks.thresholds
        assert fit.sandwich is not None
        assert fit.threshold_gradient is not None
        parts = self.resampled[:, places].T, fit.values[places, None], fit.root[places]
        draws, estimate, root = (part.mean(axis=0, keepdims=True) for part in parts)
        gradient, df = fit.threshold_gradient, fit.sandwich.scalars_df
        level = self.widen(draws, estimate[0], np.linalg.norm(root, axis=1), gradient)
        errors = np.linalg.norm(parts[2] - root, axis=1, keepdims=True)
        distances = _at_least(parts[0] - draws, lambda ranks: parts[1] - estimate + errors * t_quantile(df, ranks))
        return np.sort(level + distances, axis=0).T

    def _studentised(self, draws: Array, estimate: Array, gradients: Array) -> Array:
        """With multipliers v and coefficients moved by m, cluster g's score is v_g Z_g' e_g - Z_g' Q_g m."""
        sandwich = self.fit.sandwich
        if self.multipliers is None or sandwich is None:
            return draws
        leading, others, overlaps, moves = self._wild_parts
        assert sandwich.satterthwaite is not None
        contrasts = gradients @ sandwich.coordinates @ sandwich.satterthwaite.open
        of_leading = contrasts @ leading.T
        steady = np.maximum(np.einsum("ij,ij->i", contrasts @ others, contrasts), 0)
        variances = np.zeros(draws.shape) + steady[:, None]
        for multiplier, score, overlap in zip(self.multipliers.T, of_leading.T, overlaps, strict=True):
            scores = np.column_stack([score, -contrasts @ overlap]) @ np.vstack([multiplier, moves])
            variances += np.square(scores, out=scores)
        observed = (steady + np.sum(of_leading**2, axis=1))[:, None]
        ratios = np.sqrt(np.divide(observed, variances, out=np.ones_like(variances), where=variances > 0))
        ratios[self.fit.is_decided(gradients)] = self._scale
        return estimate[:, None] + (draws - estimate[:, None]) * (ratios / self._scale)

    @cached_property
    def _scale(self) -> float:
        """The wild bootstrap's residuals are this many times the data's."""
        assert self.fit.sandwich is not None
        assert self.fit.sandwich.clusters is not None
        return cluster_factor(self.fit.spec, self.fit.sandwich.clusters)

    @cached_property
    def _wild_parts(self) -> tuple[Array, Array, Array, Array]:
        """The leading clusters' scores, the others' cross-products, the leading Z_g' Q_g, and each resample's m."""
        sandwich = self.fit.sandwich
        assert sandwich is not None
        assert sandwich.satterthwaite is not None
        leading, directions = leading_clusters(self.fit), sandwich.satterthwaite.open
        scores = sandwich.cluster_scores @ directions
        others = np.delete(scores, leading, axis=0)
        centered = center(self.fit.spec, self.resampled - self.fit.values)
        moves = directions.T @ solve_triangular(sandwich.coordinates, centered.T) / self._scale
        return scores[leading], others.T @ others, sandwich.satterthwaite.overlaps(leading), moves


def rank_probabilities(count: int) -> Array:
    """The probability at which each of ``count`` sorted draws is the quantile, kept short of 0 and 1."""
    return np.clip(np.arange(count) / (count - 1), 0.5 / count, 1 - 0.5 / count)


def _at_least(draws: Array, quantile: Callable[[Array], Array]) -> Array:
    """Centre each quantity's draws on the median of ``quantile``, and move each out to its quantile if it falls short.

    A quantity whose quantiles are unknown keeps its draws.
    """
    count = draws.shape[1]
    scores = special.ndtri(rank_probabilities(count))
    # A t quantile is slow, and the log of its ratio to the normal one is smooth, so that is interpolated.
    knots = np.linspace(scores[0], -scores[0], _KNOTS)
    middle, at_knots = np.hsplit(quantile(special.ndtr(np.append(0, knots))), [1])
    known = np.isfinite(at_knots).all(axis=1) & np.isfinite(draws).all(axis=1)
    widened = np.array(draws, order="C")
    for row in np.flatnonzero(known):
        ratios = np.maximum((at_knots[row] - middle[row]) / knots, 1e-300)
        least = scores * np.exp(np.interp(scores, knots, np.log(ratios)))
        gaps = widened[row] - np.median(widened[row])
        # Few clusters give the same resample many times. Its copies are ranked alike for every quantity.
        order = np.argsort(gaps * (1 + _TIE_BREAK * np.arange(count) / count))
        widened[row, order] = middle[row] + np.sign(scores) * np.maximum(np.abs(gaps[order]), np.abs(least))
    return widened
