"""Densities to draw, from draws or from a quantile function."""

import numpy as np
from scipy import special

from bayesreg.analysis import arviz_stats
from bayesreg.analysis.spread import Spread
from bayesreg.arguments import Array
from bayesreg.plots.distributions import Curve, Eye

_PROBABILITIES = special.ndtr(np.linspace(-3.2, 3.2, 81))
INNER_LEVEL = 0.66


def _window(quantile: Array) -> tuple[float, float]:
    """From the 0, 5, 95 and 100% points: a range that a Cauchy's tails cannot stretch to nothing."""
    first, low, high, last = quantile
    return (max(first, low - (high - low)), min(last, high + (high - low))) if high > low else (first, last)


def smooth(draws: Array) -> tuple[Array, Array]:
    draws = draws[np.isfinite(draws)]
    if not len(draws) or not np.ptp(draws):
        return draws[:1].repeat(2), np.array([0.0, 1.0])[: 2 * len(draws)]
    low, high = _window(np.quantile(draws, [0, 0.05, 0.95, 1]))
    inside = draws[(draws >= low) & (draws <= high)]
    # On a unit scale, since ArviZ takes a very small range for none.
    grid, density = arviz_stats.kde((inside - low) / (high - low))
    return low + grid * (high - low), np.nan_to_num(density) / (high - low) * len(inside) / len(draws)


def curves(spread: Spread, name: str, color: str, *, dashed: bool = False) -> list[Curve]:
    """One for each quantity."""
    if spread.draws is not None:
        return [Curve(name, color, *smooth(draws), dashed=dashed) for draws in spread.draws]
    if spread.count_cdf is not None:
        found = []
        for row, ends in enumerate(spread.quantile(np.array([0.002, 0.05, 0.95, 0.998]))):
            low, high = _window(ends)
            counts = np.unique(np.linspace(low - 1, high, 120).round())
            mass = np.diff(spread.count_cdf(row, counts)) / np.diff(counts)
            found.append(
                Curve(name, color, np.r_[low - 0.5, counts[1:], high + 0.5], np.pad(mass, 1, "edge"), steps=True)
            )
        return found
    found = []
    for points in spread.quantile(_PROBABILITIES):
        with np.errstate(all="ignore"):
            x, density = (points[1:] + points[:-1]) / 2, np.diff(_PROBABILITIES) / np.diff(points)
        low, high = _window(np.interp([0, 0.05, 0.95, 1], _PROBABILITIES, points))
        shown = np.isfinite(density) & (x >= low) & (x <= high)
        found.append(Curve(name, color, x[shown], density[shown], dashed=dashed))
    return found


def eyes(spread: Spread, name: str, color: str, level: float, interval: str) -> list[Eye]:
    inner, outer = spread.limits(inner_level(level), interval), spread.limits(level, interval)
    return [Eye(*parts) for parts in zip(curves(spread, name, color), spread.estimate, inner, outer, strict=True)]


def inner_level(level: float) -> float:
    return INNER_LEVEL if level > 0.75 else level / 2
