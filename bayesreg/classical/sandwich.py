"""Covariances that do not trust the model's variance: HC0 to HC3, and clustered."""

from dataclasses import dataclass, replace

import numpy as np

from bayesreg.arguments import Array, Indices, Mask, check_choice
from bayesreg.classical.absorbed_noise import other_coefficients
from bayesreg.classical.cluster_effects import Shortfall, VarianceParts, shortfall, variance_parts
from bayesreg.classical.clusters import Clusters
from bayesreg.classical.counting import has_other_formulas, residual_df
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
        return max(1 / float(np.sum((self.clusters.cases / self.clusters.cases.sum()) ** 2)) - 1, 1.0)

    def contrasts(self, gradients: Array) -> Array:
        """Beside thresholds, a gradient may have one more entry: that in a constant added to the linear predictor."""
        return gradients @ self.coordinates[: gradients.shape[1]]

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
        contrasts = self.contrasts(gradients)
        return np.sum((contrasts @ self.decided.T) ** 2, axis=1) > _DECIDED_SHARE * np.sum(contrasts**2, axis=1)

    def reference(self, gradients: Array, df: float) -> tuple[Array | float, Array | float]:
        """Each row's degrees of freedom and widening. ``df`` serves where there is no correction."""
        if self.satterthwaite is None and not len(self.decided):
            return df, 1.0
        each, widening = np.where(self.is_decided(gradients), np.nan, df), np.ones(len(gradients))
        if self.satterthwaite is not None and self.shortfall is not None:
            contrasts = self.contrasts(gradients)
            sizes = np.abs(contrasts).max(axis=1, initial=0)
            known = np.isfinite(each + sizes) & (sizes > 0)
            if known.any():
                contrasts = contrasts[known] / sizes[known, None]
                each[known] = np.minimum(self.satterthwaite.each(contrasts), self.most_df(contrasts))
                widening[known] = self.shortfall.each(contrasts)
        return each, widening


def unit_scores(spec: Spec, rows: WeightedRows, cov: str, clusters: Clusters | None) -> tuple[Sandwich, Array]:
    """Each unit's score in the coordinates of Q, scaled so that their cross-products are the sandwich's meat."""
    if residual_df(spec) <= 0:
        raise FitError("Robust errors need more rows than coefficients.")
    basis = rows.basis
    if clusters is None:
        alone = rows.leverage > FULL_LEVERAGE * _stacked_counts(spec, rows)
        decided = basis[alone] / np.sqrt(rows.leverage[alone])[:, None]
        sandwich = Sandwich(cov, None, rows.coordinates, decided, np.flatnonzero(alone) % len(spec))
        return sandwich, _row_scores(spec, rows, cov)
    stacked = (
        clusters if rows.layers == 1 else Clusters(clusters.name, np.tile(clusters.codes, rows.layers), clusters.count)
    )
    adjustment = adjust(basis, stacked, rows.variances if cov == "CR2" else None)
    parts = variance_parts(basis, rows.residuals, clusters, rows.weights) if spec.least_squares else None
    sandwich = Sandwich(cov, clusters, rows.coordinates, adjustment.decided, adjustment.deciders, variance_parts=parts)
    if cov in UNCORRECTED:
        return sandwich, stacked.totals(basis * (rows.residuals * cluster_factor(spec, clusters, cov))[:, None])
    scores = stacked.totals(adjustment.basis * rows.residuals[:, None])
    missed = shortfall(basis, adjustment, stacked, rows.loadings(spec.case_count))
    if has_other_formulas(spec):
        sandwich = replace(sandwich, others=other_coefficients(spec))
    return replace(sandwich, satterthwaite=Satterthwaite(adjustment), shortfall=missed, cluster_scores=scores), scores


def _stacked_counts(spec: Spec, rows: WeightedRows) -> Array | float:
    return 1.0 if spec.frequencies is None else np.tile(spec.frequencies, rows.layers)


def _row_scores(spec: Spec, rows: WeightedRows, cov: str) -> Array:
    """A row's w cases are w units, so its score is that of one case times the root of w."""
    if rows.chances is None or cov in UNCORRECTED:
        residuals = rows.residuals * score_factor(spec, rows, cov, None)
    else:  # The leverage of a row is a matrix, between its categories.
        by_row = rows.basis.reshape(rows.layers, len(spec), -1).swapaxes(0, 1)
        leverages, axes = np.linalg.eigh(by_row @ by_row.mT / np.reshape(spec.response.frequencies, (-1, 1, 1)))
        room = np.where(leverages > FULL_LEVERAGE, np.inf, 1 - leverages)
        along = np.einsum("ikj,ki->ij", axes, rows.residuals.reshape(rows.layers, -1))
        residuals = np.einsum("ikj,ij->ki", axes, along / (np.sqrt(room) if cov == "HC2" else room)).ravel()
    scores = rows.basis * (residuals / np.sqrt(_stacked_counts(spec, rows)))[:, None]
    # A row's scores in its several predictors are not independent of each other.
    return scores if rows.layers == 1 else scores.reshape(rows.layers, len(spec), -1).sum(axis=0)


def score_factor(spec: Spec, rows: WeightedRows, cov: str, clusters: Clusters | None) -> Array | float:
    """What multiplies each row's score in R's sandwich. Under CR2 it serves for the scalars."""
    if clusters is not None:
        return cluster_factor(spec, clusters, cov)
    if cov in UNCORRECTED:
        return np.sqrt(spec.case_count / residual_df(spec)) if cov == "HC1" else 1.0
    leverage = rows.leverage / _stacked_counts(spec, rows)
    room = np.where(leverage > FULL_LEVERAGE, np.inf, 1 - leverage)
    return 1 / (np.sqrt(room) if cov == "HC2" else room)


def cluster_factor(spec: Spec, clusters: Clusters, cov: str = "HC1") -> float:
    for_rows = 1 if cov == "HC0" else (spec.case_count - 1) / residual_df(spec)
    return float(np.sqrt(clusters.count / (clusters.count - 1) * for_rows))


def meat_root(scores: Array) -> Array:
    """A root of the cross-products of ``scores``, which are where the information is 1."""
    variances, axes = np.linalg.eigh(scores.T @ scores)
    return axes * np.sqrt(np.where(variances > 1e-14 * variances[-1], variances, 0))
