"""Derivatives of ordinal likelihoods. A row reads only the two thresholds beside its category, so they cost one pass.

With u = high threshold - eta and l = low threshold - eta, a row's probability is p = F(u) - F(l). Write A = f(u) / p
and B = f(l) / p, where f is the slope of F, and g for the slope of log f. Then log p has

    the scores      A in u                      -B in l
    the curvatures  A (A - g(u)) in u and u     B (B + g(l)) in l and l     -A B in u and l.

Edge k of a problem is the threshold below its category k; the first and the last edge are infinite.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesreg.arguments import Array, Indices
from bayesreg.families.distribution import SATURATED
from bayesreg.families.ordinal import OrdinalOutcome
from bayesreg.families.thresholds import FAR


def _totals(places: Indices, values: Array, size: int) -> Array:
    """Problems by places: the sum of each problem's ``values`` over the rows that are at each place."""
    flat = places + size * np.arange(len(values))[:, None]
    return np.bincount(flat.ravel(), values.ravel(), size * len(values)).reshape(-1, size)


def edges_in_use(y: Array, counts: Array, category_count: int) -> Indices:
    """Problems by edges: the edge that stands for each. At the maximum, a category with no rows has no width."""
    y, counts = np.broadcast_arrays(y, counts)
    occupied = _totals(y.astype(np.intp), counts, category_count) > 0
    numbers = np.arange(1, category_count + 1)
    edges = np.pad(np.maximum.accumulate(np.where(occupied, numbers, 0), axis=1), [(0, 0), (1, 0)])
    return np.where(edges == edges[:, -1:], category_count, edges)


def thresholds_in_use(thresholds: Array, edges: Indices) -> Array:
    """Problems by thresholds, each replaced by the one that stands for it."""
    padded = np.pad(thresholds, [(0, 0), (1, 1)], constant_values=(-FAR, FAR))
    return np.take_along_axis(padded, edges[:, 1:-1], axis=1)


def finite_thresholds(thresholds: Array, edges: Indices) -> Array:
    """The same, but one that no row lies beyond is merely far out."""
    found = thresholds_in_use(thresholds, edges)
    inside = np.where(np.abs(found) < FAR, found, np.nan)
    lowest, highest = (np.nan_to_num(end.reduce(inside, axis=1, keepdims=True)) for end in (np.fmin, np.fmax))
    return np.clip(found, lowest - SATURATED, highest + SATURATED)


@dataclass(frozen=True)
class OrdinalDerivatives:
    """Each array is problems by rows. ``low`` and ``high`` number the row's two edges."""

    low: Indices
    high: Indices
    low_score: Array
    high_score: Array
    low_curvature: Array
    high_curvature: Array
    cross_curvature: Array
    edge_count: int

    @classmethod
    def of(cls, fit: OrdinalOutcome, y: Array, log_chances: Array, edges: Indices) -> "OrdinalDerivatives":
        below, above, _ = fit.latent_limits(y)
        (log_f_low, g_low), (log_f_high, g_high) = fit.link.log_slope(below), fit.link.log_slope(above)
        possible = np.isfinite(log_chances)  # The others are rows that do not count, in a category of no width.
        a, b = (np.where(possible, np.exp(log_f - log_chances), 0.0) for log_f in (log_f_high, log_f_low))
        codes = y.astype(np.intp)
        low, high = (np.broadcast_to(np.take_along_axis(edges, each, axis=1), a.shape) for each in (codes, codes + 1))
        return cls(low, high, -b, a, b * (b + g_low), a * (a - g_high), -a * b, edges.shape[1])

    @cached_property
    def scores(self) -> list[Array]:
        """In eta, and then in each threshold."""
        edges = range(1, self.edge_count - 1)
        of_thresholds = (self.low_score * (self.low == k) + self.high_score * (self.high == k) for k in edges)
        return [-self.low_score - self.high_score, *of_thresholds]

    @cached_property
    def curvature(self) -> dict[tuple[int, int], Array]:
        """In eta alone."""
        return {(0, 0): self.low_curvature + self.high_curvature + 2 * self.cross_curvature}

    def of_thresholds(self, columns: Array, counts: Array) -> tuple[Array, Array, Array]:
        """Their gradient, their information with the coefficients of these ``columns``, and that among themselves."""
        size, low, high = self.edge_count, self.low, self.high

        def by_edge(of_low: Array, of_high: Array) -> Array:
            return _totals(low, counts * of_low, size) + _totals(high, counts * of_high, size)

        with_low, with_high = (-each - self.cross_curvature for each in (self.low_curvature, self.high_curvature))
        with_columns = np.empty((len(low), columns.shape[1], size))
        for number, column in enumerate(columns.T):
            with_columns[:, number] = by_edge(with_low * column, with_high * column)
        among = _totals(low * size + high, counts * self.cross_curvature, size**2).reshape(-1, size, size)
        among = among + among.mT + by_edge(self.low_curvature, self.high_curvature)[:, None] * np.eye(size)
        return by_edge(self.low_score, self.high_score)[:, 1:-1], with_columns[..., 1:-1], among[:, 1:-1, 1:-1]
