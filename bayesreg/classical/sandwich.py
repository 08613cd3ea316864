"""Covariances that do not trust the model's variance: HC0 to HC3, clustered, and HAC."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bayesreg.arguments import Array, Indices, Mask, check_choice
from bayesreg.classical.absorbed_noise import other_coefficients
from bayesreg.classical.cluster_effects import Shortfall, VarianceParts, shortfall, variance_parts
from bayesreg.classical.clusters import Clusters
from bayesreg.classical.counting import has_other_formulas, residual_df
from bayesreg.classical.cr2 import FULL_LEVERAGE, adjust
from bayesreg.classical.satterthwaite import Satterthwaite
from bayesreg.classical.serial import Serial
from bayesreg.classical.weighted_rows import WeightedRows
from bayesreg.errors import BayesregError, FitError, listing
from bayesreg.spec import Spec

Meat = Callable[[Array], Array]  # From the units' scores.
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
class Way:
    """One of two ways of clustering, with the ``root`` and ``df`` that a fit clustered that way alone has."""

    sandwich: "Sandwich"
    root: Array
    df: float


@dataclass(frozen=True, eq=False)
class Sandwich:
    """What the independent units, clusters or else rows, can show of the error in each contrast.

    A gradient in the centred coefficients, times ``coordinates``, is a contrast in the coordinates of Q.
    The rows of ``decided`` are the directions there that one unit decides, and ``deciders`` are those units.
    ``cluster_scores`` are in those coordinates too, and ``others`` are the places of the formulas after the mean's.

    Clustered in two ``ways``, it has the fit's ``root``, and its ``clusters`` are the fewer. Those of ``serial`` errors
    are runs of successive rows.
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
    serial: Serial | None = None
    ways: tuple[Way, ...] = ()
    root: Array | None = None

    @property
    def cluster_columns(self) -> list[str]:
        if self.ways:
            return [name for way in self.ways for name in way.sandwich.cluster_columns]
        return [] if self.clusters is None or self.serial else [self.clusters.name]

    @property
    def has_own_df(self) -> bool:
        """Whether each contrast has its own degrees of freedom."""
        return self.cov in ("CR2", "HAC")

    @property
    def keeps_decided_errors(self) -> bool:
        """Whether, as R's sandwich does, it gives a standard error even where one unit decides the estimate."""
        return self.cov in UNCORRECTED and not self.ways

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
        if self.ways:
            return next(way.sandwich for way in self.ways if len(way.sandwich.decided)).explain_decided(spec)
        if self.clusters is None or self.serial:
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
            f"model the clusters with (1 | {name})."
        )

    def is_decided(self, gradients: Array) -> Mask:
        if not len(self.decided):
            return np.zeros(len(gradients), dtype=bool)
        contrasts = self.contrasts(gradients)
        return np.sum((contrasts @ self.decided.T) ** 2, axis=1) > _DECIDED_SHARE * np.sum(contrasts**2, axis=1)

    def reference(self, gradients: Array, df: float) -> tuple[Array | float, Array | float]:
        """Each row's degrees of freedom and widening. ``df`` serves where there is no correction."""
        if not self.has_own_df and not len(self.decided):
            return df, 1.0
        each, widening = np.where(self.is_decided(gradients), np.nan, df), np.ones(len(gradients))
        sizes = np.abs(self.contrasts(gradients)).max(axis=1, initial=0)
        known = np.isfinite(each + sizes) & (sizes > 0)
        if self.has_own_df and known.any():
            each[known], widening[known] = self._corrections(gradients[known] / sizes[known, None])
        return each, widening

    def _corrections(self, gradients: Array) -> tuple[Array, Array]:
        if self.ways:  # The fewer degrees of freedom, and the largest error (MacKinnon, Nielsen and Webb, 2024).
            dfs, widenings = np.array([way.sandwich._corrections(gradients) for way in self.ways]).swapaxes(0, 1)
            own = np.sum(self._along(self.root, gradients) ** 2, axis=1)
            ratios = np.sqrt([np.sum(self._along(way.root, gradients) ** 2, axis=1) / own for way in self.ways])
            return dfs.min(axis=0), np.maximum((widenings * ratios).max(axis=0), 1)
        contrasts = self.contrasts(gradients)
        if self.serial is not None:
            return self.serial.reference(contrasts)
        assert self.satterthwaite is not None
        assert self.shortfall is not None
        return np.minimum(self.satterthwaite.each(contrasts), self.most_df(contrasts)), self.shortfall.each(contrasts)

    def _along(self, root: Array | None, gradients: Array) -> Array:
        """Rows whose lengths are standard errors. The gradient of a constant stands for the first threshold's."""
        assert root is not None
        return np.asarray(gradients @ root[: gradients.shape[1]])

    def joint_reference(self, gradients: Array) -> tuple[float, float]:
        """Where contrasts have their own df: that of a joint F test, and what multiplies its statistic.

        The covariance is taken as Wishart, so that the statistic is Hotelling's. No test is possible unless df > 0.
        """
        count, contrasts = len(gradients), self.contrasts(gradients)
        if self.ways:
            dfs, factors = np.array([way.sandwich.joint_reference(gradients) for way in self.ways]).T
            whitening = np.linalg.pinv(self._along(self.root, gradients))
            ratios = [np.sum((whitening @ self._along(way.root, gradients)) ** 2) / count for way in self.ways]
            return float(dfs.min()), float(min((factors / ratios).min(), dfs.min() / (dfs.min() + count - 1)))
        if self.serial is not None:
            dfs, widenings = self.serial.reference(self.serial.principal(contrasts))
            wishart_df, widening, most = count / float(np.sum(1 / dfs)), math.sqrt(np.mean(widenings**2)), math.inf
        else:
            assert self.satterthwaite is not None
            assert self.shortfall is not None
            wishart_df, widening = self.satterthwaite.together(contrasts), self.shortfall.together(contrasts)
            most = self.most_df(contrasts).min()
        df = wishart_df - count + 1
        return float(min(df, most)), float(df / wishart_df / widening**2)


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


def cross_products(scores: Array) -> Array:
    """The meat of independent units."""
    return scores.T @ scores


def root_of(meat: Array) -> Array:
    """A root of a ``meat`` in coordinates where the information is 1, with any negative variance taken as zero."""
    variances, axes = np.linalg.eigh(meat)
    return axes * np.sqrt(np.where(variances > 1e-14 * abs(variances[-1]), variances, 0))
