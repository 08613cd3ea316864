"""Allow for making several comparisons at once: Tukey's, Holm's and Bonferroni's adjustments."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from bayesreg.arguments import Array, Indices, blocks
from bayesreg.classical.estimates import t_p_value, t_quantile

ADJUSTMENTS = ("tukey", "holm", "bonferroni")
_WIDEST_RANGE, _RANGE_STEP, _SCORE_STEP = 52.0, 0.05, 0.1  # A wider range of normals has a chance below 1e-290.
_NODES = 400
_AS_IF_INFINITE = 1e7  # Degrees of freedom.
_SECANTS = 8


@dataclass(frozen=True)
class Multiplicity:
    """For each contrast: its family, and how many means that family compares."""

    method: str
    families: Indices
    sizes: Indices

    @functools.cached_property
    def tests(self) -> Indices:
        return np.bincount(self.families)[self.families]

    @property
    def words(self) -> str:
        counts = self.sizes if self.method == "tukey" else self.tests
        count = f"{counts.min():,}" if counts.min() == counts.max() else f"{counts.min():,} to {counts.max():,}"
        within = " in each family" if self.families.any() else ""
        if self.method == "holm":
            return (
                f"P-values are adjusted by Holm's method for {count} tests{within}. It has no intervals, so those are "
                "Bonferroni's."
            )
        what = "means" if self.method == "tukey" else "tests"
        return f"P-values and intervals are adjusted by {self.method.title()}'s method for {count} {what}{within}."

    def p_values(self, unadjusted: Array, df: Array) -> Array:
        if self.method == "tukey":
            statistics = -t_quantile(df, np.maximum(unadjusted / 2, np.finfo(float).tiny))
            tails = _for_each_size(_tukey_tail, self.sizes, statistics, df)
            return np.clip(tails, unadjusted, np.minimum(unadjusted * self.tests, 1))
        if self.method == "bonferroni":
            return np.minimum(unadjusted * self.tests, 1)
        ranked = pd.Series(unadjusted).sort_values(kind="stable")
        families = self.families[ranked.index]
        remaining = self.tests[ranked.index] - ranked.groupby(families).cumcount()
        return np.minimum((ranked * remaining).groupby(families).cummax().sort_index().to_numpy(), 1)

    def single_tails(self, level: float, df: Array, which: Indices) -> Array:
        """The chance that each interval may miss, so that all of a family's hold with probability ``level``."""
        if self.method != "tukey":
            return (1 - level) / self.tests[which]
        distinct, places = np.unique(np.column_stack([self.sizes[which], np.nan_to_num(df, nan=1, posinf=np.inf)]),
                                     axis=0, return_inverse=True)  # fmt: skip
        sizes, each_df = distinct.T
        critical = _for_each_size(_tukey_critical, sizes, np.full(len(sizes), 1 - level), each_df)
        return t_p_value(each_df, critical)[places.ravel()]


def _for_each_size(function: Callable[[int, Array, Array], Array], sizes: Array, given: Array, df: Array) -> Array:
    found = np.full(len(sizes), np.nan)
    for size in np.unique(sizes):
        rows = np.flatnonzero((sizes == size) & ~np.isnan(given + df))
        for part in blocks(len(rows), _NODES):
            found[rows[part]] = function(int(size), given[rows[part]], df[rows[part]])
    return found


@functools.lru_cache(maxsize=32)
def _log_range_tail(size: int) -> Callable[[Array], Array]:
    """The log of the chance that k standard normals span more than w. With z the largest of them, that chance is

    k ∫ φ(z) [Φ(z)^(k-1) - (Φ(z) - Φ(z - w))^(k-1)] dz.
    """
    from scipy.interpolate import CubicSpline  # Slow to import.

    ranges = np.arange(0, _WIDEST_RANGE + _RANGE_STEP, _RANGE_STEP)
    z = ranges[:, None] / 2 + np.arange(-9, 9, _SCORE_STEP)
    log_below = special.log_ndtr(z)
    with np.errstate(divide="ignore"):
        too_low = -np.expm1((size - 1) * np.log1p(-np.exp(special.log_ndtr(z - ranges[:, None]) - log_below)))
    logs = special.logsumexp((size - 1) * log_below - z**2 / 2, b=too_low, axis=1)
    spline = CubicSpline(ranges, logs + np.log(size * _SCORE_STEP / np.sqrt(2 * np.pi)))
    return lambda spans: np.asarray(spline(np.minimum(spans, _WIDEST_RANGE)))


def _tukey_tail(size: int, statistics: Array, df: Array) -> Array:
    """The chance that the largest |t| among all pairs is greater: the range's tail at √2 t s, averaged over s.

    Here s is the estimated standard deviation over the true one. SciPy's version takes milliseconds for each value.
    """
    df, t = np.minimum(df, _AS_IF_INFINITE)[:, None], np.minimum(statistics, 1e100)[:, None]
    # The nodes are in log s, about the integrand's peak. Its left tail falls only as s^df.
    reach = 8 / np.sqrt(2 * df)
    low, high = -reach - 20 / df, reach + np.log(size) / df
    u = np.log(df / (df + t**2)) / 2 + low + (high - low) * np.linspace(0, 1, _NODES)
    log_density = np.log(2) + df / 2 * np.log(df / 2) - special.gammaln(df / 2) + df * (u - np.exp(2 * u) / 2)
    integrand = np.exp(log_density + _log_range_tail(size)(np.sqrt(2) * t * np.exp(u)))
    return integrand.sum(axis=1) * (high - low)[:, 0] / (_NODES - 1)


def _tukey_critical(size: int, chance: Array, df: Array) -> Array:
    """It lies between the t quantile and Bonferroni's, and the log of the tail is nearly straight in its log."""
    pairs = size * (size - 1) / 2
    older, newer = (np.log(-t_quantile(df, each / 2)) for each in (chance, chance / pairs))
    low, high = older, newer
    older_gap = np.log(_tukey_tail(size, np.exp(older), df) / chance)
    for _ in range(_SECANTS):
        gap = np.log(_tukey_tail(size, np.exp(newer), df) / chance)
        step = np.divide(gap * (newer - older), gap - older_gap, out=np.zeros(len(gap)), where=gap != older_gap)
        older, older_gap, newer = newer, gap, np.clip(newer - step, low, high)
    return np.exp(newer)
