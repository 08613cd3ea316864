"""Covariances that do not trust the model's variance: HC0 to HC3, and clustered."""

from dataclasses import dataclass, replace

import numpy as np

from bayesreg.arguments import Array, Indices, Mask, check_choice
from bayesreg.classical.absorbed_noise import other_coefficients
from bayesreg.classical.cluster_effects import Shortfall, VarianceParts, shortfall, variance_parts
from bayesreg.classical.clusters import Clusters
from bayesreg.classical.cr2 import FULL_LEVERAGE, adjust
from bayesreg.classical.satterthwaite import Satterthwaite
from bayesreg.classical.weighted_rows import WeightedRows
from bayesreg.errors import BayesregError, FitError, listing
from bayesreg.spec import Spec

COVARIANCES = ("classical", "HC0", "HC1", "HC2", "HC3", "CR2")
UNCORRECTED = ("HC0", "HC1")
# A larger share of a contrast in directions that one unit decides is no rounding error.
_DECIDED_SHARE = 1e-8
_SKEWED_DF_SHARE = 0.5  # Chosen by simulation; see docs/clusters.md.


def choose_covariance(cov: object, clusters: Clusters | None) -> str:
    cov = check_choice("cov", cov, COVARIANCES)
    if clusters is None:
        if cov == "CR2":
            raise BayesregError("cov='CR2' is for clusters: name their column with cluster=, or use 'HC2'.")
        return cov
    if cov == "HC3":
        raise BayesregError("cov='HC3' has no clustered form here; leave cov out for CR2, or use 'HC0' or 'HC1'.")
    return cov if cov in UNCORRECTED else "CR2"


def describe_errors(cov: str, clusters: Clusters | None) -> str:
    return cov if clusters is None else f"clustered by {clusters.name} ({clusters.count:,} clusters, {cov})"


@dataclass(frozen=True, eq=False)
class Sandwich:
    """What the independent units, clusters or else rows, can show of the error in each contrast.

    A gradient in the centred coefficients, times ``coordinates``, is a contrast in the coordinates of Q.
    The rows of ``decided`` are the directions there that one unit decides, and ``deciders`` are those units.
    ``cluster_scores`` are in those coordinates too, and ``others`` are the places of the formulas after the mean's.
    """

    cov: str
    clusters: Clusters | None
    coordinates: Array
    decided: Array
    deciders: Indices
    satterthwaite: Satterthwaite | None = None
    shortfall: Shortfall | None = None
    variance_parts: VarianceParts | None = None
    cluster_scores: Array | None = None
    others: slice | None = None

    @property
    def scalars_df(self) -> float:
        """For the scalars, which draw on every row alike: the effective clusters, less one."""
        if self.clusters is None:
            return np.inf
        return max(1 / float(np.sum((self.clusters.sizes / len(self.clusters.codes)) ** 2)) - 1, 1.0)

    def most_df(self, contrasts: Array) -> Array:
        """A limit to each contrast's degrees of freedom: none for the mean's, and half the scalars' for the others'.

        Satterthwaite's take the clusters' scores to be normal. Those of a spread are like squares, and tell less of
        their own variance. Their sample kurtosis is no guide, for it is lowest just when the error is too small.
        """
        if self.others is None:
            return np.full(len(contrasts), np.inf)
        share = np.sum(contrasts[:, self.others] ** 2, axis=1) / np.sum(contrasts**2, axis=1)
        with np.errstate(divide="ignore", over="ignore"):
            return max(_SKEWED_DF_SHARE * self.scalars_df, 1.0) / share**2

    def explain_decided(self, spec: Spec) -> str:
        if self.clusters is None:
            rows = spec.table.locate(np.isin(np.arange(len(spec)), self.deciders))
            return (
                f"The fit passes exactly through {rows}, as it does for a level seen once, so no residual shows the "
                "error there. Merge or drop such levels, or use classical errors."
            )
        name, levels = self.clusters.name, spec.labels_of(self.clusters.name).levels
        which = listing((levels[k] for k in self.deciders), 3)
        return (
            f"A single cluster of {name!r} ({which}) decides each, as when only one is treated or each has a dummy, "
            "and one cluster cannot show how clusters vary. To test a predictor, let it vary in more clusters, or "
            f"model the clusters with (1 | {name}) and sample()."
        )

    def is_decided(self, gradients: Array) -> Mask:
        if not len(self.decided):
            return np.zeros(len(gradients), dtype=bool)
        contrasts = gradients @ self.coordinates
        return np.sum((contrasts @ self.decided.T) ** 2, axis=1) > _DECIDED_SHARE * np.sum(contrasts**2, axis=1)

    def reference(self, gradients: Array, df: float) -> tuple[Array | float, Array | float]:
        """Each row's degrees of freedom and widening. ``df`` serves where there is no correction."""
        if self.satterthwaite is None and not len(self.decided):
            return df, 1.0
        each, widening = np.where(self.is_decided(gradients), np.nan, df), np.ones(len(gradients))
        if self.satterthwaite is not None and self.shortfall is not None:
            contrasts = gradients @ self.coordinates
            sizes = np.abs(contrasts).max(axis=1, initial=0)
            known = np.isfinite(each + sizes) & (sizes > 0)
            if known.any():
                contrasts = contrasts[known] / sizes[known, None]
                each[known] = np.minimum(self.satterthwaite.each(contrasts), self.most_df(contrasts))
                widening[known] = self.shortfall.each(contrasts)
        return each, widening


def unit_scores(spec: Spec, rows: WeightedRows, cov: str, clusters: Clusters | None) -> tuple[Sandwich, Array]:
    """Each unit's score in the coordinates of Q, scaled so that their cross-products are the sandwich's meat."""
    if len(spec) <= spec.coefficient_count:
        raise FitError("Robust errors need more rows than coefficients.")
    basis, residuals = rows.basis, rows.residuals * score_factor(spec, rows, cov, clusters)
    if clusters is None:
        alone = rows.leverage > FULL_LEVERAGE
        scores = basis * residuals[:, None]
        if spec.several_formulas:  # A row's scores in its several predictors are not independent of each other.
            scores = scores.reshape(len(spec.predictors), len(spec), -1).sum(axis=0)
        return Sandwich(cov, None, rows.coordinates, basis[alone], np.flatnonzero(alone) % len(spec)), scores
    stacked = (
        replace(clusters, codes=np.tile(clusters.codes, len(spec.predictors))) if spec.several_formulas else clusters
    )
    adjustment = adjust(basis, stacked, rows.variances if cov == "CR2" else None)
    parts = variance_parts(basis, rows.residuals, clusters, rows.weights) if spec.least_squares else None
    sandwich = Sandwich(cov, clusters, rows.coordinates, adjustment.decided, adjustment.deciders, variance_parts=parts)
    if cov in UNCORRECTED:
        return sandwich, stacked.totals(basis * residuals[:, None])
    scores = stacked.totals(adjustment.basis * rows.residuals[:, None])
    missed = shortfall(basis, adjustment, stacked, rows.relative_weights)
    if spec.several_formulas:
        sandwich = replace(sandwich, others=other_coefficients(spec))
    return replace(sandwich, satterthwaite=Satterthwaite(adjustment), shortfall=missed, cluster_scores=scores), scores


def score_factor(spec: Spec, rows: WeightedRows, cov: str, clusters: Clusters | None) -> Array | float:
    """What multiplies each row's score in R's sandwich. Under CR2 it serves for the scalars."""
    if clusters is not None:
        return cluster_factor(spec, clusters, cov)
    if cov in UNCORRECTED:
        return np.sqrt(len(spec) / (len(spec) - spec.coefficient_count)) if cov == "HC1" else 1.0
    room = np.where(rows.leverage > FULL_LEVERAGE, np.inf, 1 - rows.leverage)
    return 1 / (np.sqrt(room) if cov == "HC2" else room)


def cluster_factor(spec: Spec, clusters: Clusters, cov: str = "HC1") -> float:
    for_rows = 1 if cov == "HC0" else (len(spec) - 1) / (len(spec) - spec.coefficient_count)
    return float(np.sqrt(clusters.count / (clusters.count - 1) * for_rows))


def meat_root(scores: Array) -> Array:
    """A root of the cross-products of ``scores``, which are where the information is 1."""
    variances, axes = np.linalg.eigh(scores.T @ scores)
    return axes * np.sqrt(np.where(variances > 1e-14 * variances[-1], variances, 0))
