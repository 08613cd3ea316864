"""Densities to draw, from draws or from a quantile function."""

import numpy as np
from scipy import special

from bayesreg.analysis import arviz_stats
from bayesreg.analysis.spread import Spread
from bayesreg.arguments import Array
from bayesreg.plots.figures import theme
from bayesreg.plots.figures.distributions import Curve, Eye

_PROBABILITIES = special.ndtr(np.linspace(-3.2, 3.2, 81))
INNER_LEVEL = 0.66


def _window(quantile: Array) -> tuple[float, float]:
    """From the 0, 5, 95 and 100% points: a range that a Cauchy's tails cannot stretch to nothing."""
    first, low, high, last = quantile
    return (max(first, low - (high - low)), min(last, high + (high - low))) if high > low else (first, last)


def smooth(draws: Array) -> tuple[Array, Array, float]:
    """A grid, the density on it, and the share of the draws that lie off it."""
    draws = draws[~np.isnan(draws)]
    usable = draws[np.abs(draws) <= theme.LARGEST]
    if not len(usable) or not np.ptp(usable):
        return (
            usable[:1].repeat(2),
            np.array([0.0, 1.0])[: 2 * len(usable)],
            (len(draws) - len(usable)) / max(1, len(draws)),
        )
    low, high = _window(np.quantile(usable, [0, 0.05, 0.95, 1]))
    inside = usable[(usable >= low) & (usable <= high)]
    share = len(inside) / len(draws)
    # On a unit scale, since ArviZ takes a very small range for none.
    grid, density = arviz_stats.kde((inside - low) / (high - low))
    return low + grid * (high - low), np.nan_to_num(density) / (high - low) * share, 1 - share


def curves(spread: Spread, name: str, color: str, *, dashed: bool = False) -> list[Curve]:
    """One for each quantity."""
    if spread.draws is not None:
        return [Curve(name, color, *smooth(draws), dashed=dashed) for draws in spread.draws]
    if spread.count_cdf is not None:
        found = []
        for row, ends in enumerate(spread.quantile(np.array([_PROBABILITIES[0], 0.05, 0.95, _PROBABILITIES[-1]]))):
            low, high = _window(np.minimum(ends, theme.LARGEST))
            counts = np.unique(np.linspace(low - 1, high, 120).round())
            below = spread.count_cdf(row, counts)
            mass = np.diff(below) / np.diff(counts) if len(counts) > 1 else np.zeros(0)
            x, height = np.r_[low - 0.5, counts[1:], high + 0.5], np.r_[mass[:1].sum(), mass, mass[-1:].sum()]
            found.append(Curve(name, color, x, height, _unusual(1 - below[-1] + below[0]), steps=True))
        return found
    found = []
    for points in np.clip(spread.quantile(_PROBABILITIES), -theme.LARGEST, theme.LARGEST):
        with np.errstate(all="ignore"):
            x, density = (points[1:] + points[:-1]) / 2, np.diff(_PROBABILITIES) / np.diff(points)
        low, high = _window(np.interp([0, 0.05, 0.95, 1], _PROBABILITIES, points))
        inside = ~((x < low) | (x > high))
        shown, beyond = inside & np.isfinite(density), _unusual(1 - np.diff(_PROBABILITIES)[inside].sum())
        found.append(Curve(name, color, x[shown], density[shown], beyond, dashed=dashed))
    return found


def _unusual(beyond: float) -> float:
    """Every unbounded density has to stop somewhere; only what it loses past the usual ends is a cut."""
    return beyond if beyond > 2.001 * _PROBABILITIES[0] else 0.0


def eyes(spread: Spread, name: str, color: str, level: float, interval: str) -> list[Eye]:
    inner, outer = spread.limits(inner_level(level), interval), spread.limits(level, interval)
    return [Eye(*parts) for parts in zip(curves(spread, name, color), spread.estimate, inner, outer, strict=True)]


def inner_level(level: float) -> float:
    return INNER_LEVEL if level > 0.75 else level / 2
