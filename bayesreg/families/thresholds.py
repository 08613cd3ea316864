"""Thresholds cut a latent scale into ordered categories: P(y <= k) = F(threshold k - eta)."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from bayesreg.arguments import Array
from bayesreg.families.base import FamilyParameter
from bayesreg.families.links import ProbabilityLink

THRESHOLD = "threshold"
FAR = 1e30  # Stands for the infinite thresholds at the two ends, which would leave NaN in a gradient.
_MOST_STEPS, _SETTLED = 60, 1e-2
_HALF_A_ROW = 0.5


def threshold_parameters(
    categories: Sequence[str], edge: tuple[float, float] = (-math.inf, math.inf), at_edge: str = ""
) -> tuple[FamilyParameter, ...]:
    return tuple(
        FamilyParameter(f"{THRESHOLD}[{low}|{high}]", "", lower=-math.inf, edge=edge, at_edge=at_edge, role=THRESHOLD)
        for low, high in itertools.pairwise(categories)
    )


def cumulative_shares(codes: Array, counts: Array, category_count: int) -> Array:
    """The share of the rows up to each category but the last. Half a row is added to each, so that none is empty."""
    totals = np.bincount(codes.astype(np.intp), counts, category_count) + _HALF_A_ROW * min(1.0, float(counts.mean()))
    return np.cumsum(totals)[:-1] / totals.sum()


def matching_thresholds(link: ProbabilityLink, eta: Array, counts: Array, shares: Array) -> list[float]:
    """The thresholds at which rows with this ``eta`` would have these cumulative ``shares``."""
    weights, wanted = counts / counts.sum(), link.forward(shares)
    if len(eta) > 2000:  # Evenly spread quantiles stand in for many rows.
        eta, weights = (
            np.quantile(eta, (np.arange(500) + 0.5) / 500, weights=counts, method="inverted_cdf"),
            np.full(500, 1 / 500),
        )
    low, high = wanted + eta.min(), wanted + eta.max()
    thresholds = wanted + weights @ eta
    for _ in range(_MOST_STEPS):
        distances = thresholds[:, None] - eta
        excess = link.inverse(distances) @ weights - shares
        low, high = np.where(excess < 0, thresholds, low), np.where(excess < 0, high, thresholds)
        by_newton = thresholds - excess / np.maximum(link.slope(distances) @ weights, 1e-300)
        before, thresholds = thresholds, np.where((low <= by_newton) & (by_newton <= high), by_newton, (low + high) / 2)
        if np.abs(thresholds - before).max() < _SETTLED:
            break
    least_gaps = np.diff(wanted) / 10
    return np.cumsum(np.append(thresholds[0], np.maximum(np.diff(thresholds), least_gaps))).tolist()
