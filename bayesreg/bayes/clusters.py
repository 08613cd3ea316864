"""Peaks of a Student posterior that follow one cluster of rows, and leave all the others to the tails.

With a share p of the rows close to a fit and the others far away, the log likelihood of n rows goes as

    n ((1 - p) (nu + 1) - 1) log(sigma),

so it favours the cluster's own small sigma as soon as nu < p / (1 - p). A prior that holds sigma small does the same at
any nu. Resistant fits take their scale from the median residual, and so cannot see a cluster of half the rows or fewer.
Here each candidate gets the sigma and nu that suit it and the priors, and is reweighted under those.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesreg.arguments import Array
from bayesreg.likelihood.penalized import NormalPrior, Regression
from bayesreg.likelihood.resistant import (
    MOST_COLUMNS_FOR_SUBSETS,
    OUTLYING,
    least_alike,
    orthonormal_basis,
    subset_fits,
    weighted_fits,
)
from bayesreg.likelihood.starts import SideFit
from bayesreg.priors.marginal import Marginal
from bayesreg.spec import Spec

_ROWS, _ROWS_PER_COLUMN = 100, 20  # More rows than this are thinned.
_BANDS, _MOST_CANDIDATES = 8, 8
_CORE = 1 / 8  # The share of the rows, nearest to a fit, that says how tight its cluster is.
_CONCENTRATIONS, _REWEIGHTINGS, _SETTLED = 2, 20, 0.1  # The last is in standard errors.
_BULK, _SIGMAS = 2 / 3, 4  # So many sigmas are tried, from the core's distance to that of this share of the rows.
_NUS = (0.25, 0.6, 2.0, 10.0)
_HOPELESS, _HOPELESS_PER_ROW = 7.0, 0.2  # In log mass. Thinned rows and a coarse grid both err by the row.
_SAME_PEAK = 2.5  # A known fit's median residual may be this many times a sigma, and its climb still end there.
_EXACT = 1e-9  # A residual that is this share of the average one is rounding error.


def cluster_fits(spec: Spec, rows: Regression, prior: NormalPrior, known: list[Array]) -> list[SideFit]:
    """Those that may hold mass, and that a climb from none of the ``known`` coefficients would reach."""
    if not rows.family.resists_outliers or not 0 < rows.columns.shape[1] <= MOST_COLUMNS_FOR_SUBSETS:
        return []
    origin, roots = known[0], np.sqrt(np.broadcast_to(rows.response.weights, len(rows.y)))
    residuals = (rows.y - rows.offset - rows.columns @ origin) * roots
    ranked = np.argsort(residuals, kind="stable")
    reached = np.cumsum(rows.counts[ranked])
    kept_count = min(round(reached[-1]), _ROWS + _ROWS_PER_COLUMN * len(origin))
    kept = ranked[np.searchsorted(reached, (np.arange(kept_count) + 0.5) * reached[-1] / max(kept_count, 1), "right")]
    columns = rows.columns[kept] * roots[kept, None]
    basis, to_coefficients = orthonormal_basis(columns)
    if not 0 < basis.shape[1] < kept_count or not residuals[kept].any():
        return []

    sample = _RankedRows(spec, basis, residuals[kept], rows.y[kept], kept_count / reached[-1])
    known_fits = (np.array(known) - origin) @ columns.T @ basis
    known_scales = sample.nearest(known_fits, 1 / 2)
    fits = np.vstack([known_fits, sample.candidates()])
    sigmas, nus, heights = sample.best_noise(fits)
    # A row's log density is concave out to sigma sqrt(nu). Where that takes in most rows, no cluster is left out.
    narrow = sigmas * np.sqrt(nus) < sample.nearest(fits, _BULK)
    if not narrow.any():
        return []
    fits[narrow] = sample.reweighted(fits[narrow], sigmas[narrow], nus[narrow])
    sigmas[narrow], nus[narrow], heights[narrow] = sample.best_noise(fits[narrow])
    heights[sample.collapses(fits, sigmas, nus)] = -np.inf
    coefficients = origin + fits @ to_coefficients
    # The coefficients' prior is only roughly normal, so it may speak for a fit but not against one.
    with_prior = heights + sample.share * np.array([prior.log_density(each) for each in coefficients])
    margin = _HOPELESS + _HOPELESS_PER_ROW * kept_count
    hopeful = narrow & ((heights > heights.max() - margin) | (with_prior > with_prior.max() - margin))

    found, reach = [], OUTLYING + 2 * np.sqrt(basis.shape[1])
    for k in filter(hopeful.__getitem__, np.argsort(-heights, kind="stable")):
        near = np.linalg.norm(known_fits - fits[k], axis=1) < reach * sigmas[k]
        if not np.any(near & (known_scales < _SAME_PEAK * sigmas[k])):
            found.append(SideFit(coefficients[k], np.array([sigmas[k], nus[k]])))
            known_fits, known_scales = np.vstack([known_fits, fits[k]]), np.append(known_scales, sigmas[k])
    return found


@dataclass(frozen=True)
class _RankedRows:
    """A ``share`` of the rows, in the order of ``y``, which is what a first fit leaves of their ``outcomes``.

    Each row of ``fits`` has coefficients of the ``basis``.
    """

    spec: Spec
    basis: Array
    y: Array
    outcomes: Array
    share: float

    @property
    def _rounding(self) -> float:
        return _EXACT * float(np.abs(self.y).mean())

    def distances(self, fits: Array) -> Array:
        return np.abs(self.y - fits @ self.basis.T)

    def _rank(self, share: float) -> int:
        """Any fit can pass through a row for each column, so the share is of the other rows."""
        count, width = self.basis.shape
        return width + int(share * (count - width))

    def nearest(self, fits: Array, share: float) -> Array:
        """How far from each fit this share of the rows lies."""
        return np.partition(self.distances(fits), self._rank(share), axis=1)[:, self._rank(share)]

    def concentrated(self, fits: Array) -> Array:
        """Least squares on each fit's nearest rows: the C-step of Rousseeuw and Van Driessen (2006)."""
        core = self.distances(fits) <= self.nearest(fits, _CORE)[:, None]
        return weighted_fits(self.basis, self.y, core * 1.0, fits)

    def candidates(self) -> Array:
        """The tightest distinct fits, from small subsets and from bands of the outcome."""
        count, width = self.basis.shape
        bands = np.arange(count) * _BANDS // count == np.arange(_BANDS)[:, None]
        of_bands = weighted_fits(self.basis, self.y, bands * 1.0, np.zeros((_BANDS, width)))
        fits = np.vstack([of_bands, subset_fits(self.basis, self.y, np.zeros(width))])
        for _ in range(_CONCENTRATIONS):
            fits = self.concentrated(fits)
        return least_alike(self.basis, fits, self.nearest(fits, _CORE), _MOST_CANDIDATES)

    def _prior(self, name: str) -> Marginal | None:
        """None if this parameter of the family has a formula."""
        names = [parameter.name for parameter in self.spec.scalars]
        return self.spec.priors.marginal(self.spec.blocks.scalars.start + names.index(name)) if name in names else None

    def best_noise(self, fits: Array) -> tuple[Array, Array, Array]:
        """For each fit, sigma and nu at the narrowest peak on a coarse grid; and that peak's rough log mass.

        A wider peak may be higher, but the search has other starts for those.
        """
        distances, each = np.sort(self.distances(fits), axis=1), np.arange(len(fits))
        ends = distances[:, [self._rank(_CORE), self._rank(_BULK)]]
        ends = np.where(ends > self._rounding, ends, np.maximum(distances[:, -1:], self._rounding))
        tried = ends[:, :1] * (ends[:, 1:] / ends[:, :1]) ** np.linspace(0, 1, _SIGMAS)
        sigmas, sigma_priors = _with_prior(self._prior("sigma"), tried)
        (nus,), (nu_priors,) = _with_prior(self._prior("nu"), np.array([_NUS]))
        # The axes are fits, sigmas, nus and rows.
        spreads = sigmas[:, :, None] ** 2 * nus
        tails = np.log1p(distances[:, None, None] ** 2 / spreads[..., None]).sum(axis=3)
        heights = -len(self.y) * (np.log(spreads) / 2 + special.betaln(nus / 2, 0.5)) - (nus + 1) / 2 * tails
        volumes = self.basis.shape[1] * np.log(sigmas)  # Each coefficient's standard error goes as sigma.
        heights += self.share * ((sigma_priors + volumes)[:, :, None] + nu_priors)
        by_sigma = heights.max(axis=2)
        falls = by_sigma > np.pad(by_sigma[:, 1:], [(0, 0), (0, 1)], constant_values=-np.inf)
        top = falls.argmax(axis=1)
        return sigmas[each, top], nus[heights[each, top].argmax(axis=1)], by_sigma[each, top]

    def reweighted(self, fits: Array, sigmas: Array, nus: Array) -> Array:
        """The EM algorithm for Student errors, which never steps downhill."""
        for _ in range(_REWEIGHTINGS):
            weights = 1 / (nus[:, None] + (self.distances(fits) / sigmas[:, None]) ** 2)
            before, fits = fits, weighted_fits(self.basis, self.y, weights, fits)
            if np.all(np.linalg.norm(fits - before, axis=1) < _SETTLED * sigmas):
                break
        return fits

    def collapses(self, fits: Array, sigmas: Array, nus: Array) -> Array:
        """Whether sigma is small only because outcomes are tied, so that a climb would take it on to zero."""
        if (prior := self._prior("sigma")) is not None and prior.bounds[0] > 0:
            return np.zeros(len(fits), dtype=bool)
        close = self.distances(fits) < OUTLYING * sigmas[:, None]
        exact = np.sum(self.distances(self.concentrated(fits)) < self._rounding, axis=1)
        # Beside group effects, tied outcomes no longer have tied residuals.
        kinds = np.unique(self.outcomes, return_inverse=True)[1]
        tied = np.array([np.bincount(kinds, rows).max() for rows in close])
        spare = np.maximum(exact, tied) - self.basis.shape[1]
        return (spare > len(self.y) * nus / (nus + 1)) | (spare > close.sum(axis=1) / 2)


def _with_prior(prior: Marginal | None, tried: Array) -> tuple[Array, Array]:
    """Each row of values with the prior's centre added; and the prior's log density of their logarithms."""
    if prior is None:
        return tried, np.zeros(tried.shape)
    if prior.distribution.proper:
        center, width = prior.location_and_scale
        centers = np.full((len(tried), 1), center)
        tried = np.sort(np.hstack([tried, centers])) if width else centers
    return tried, prior.log_density(tried) + np.log(tried)
