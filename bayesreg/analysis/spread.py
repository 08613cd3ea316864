"""The uncertainty of some quantities, in the one form that tables and plots are made from."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

from bayesreg.analysis import arviz_stats
from bayesreg.arguments import Array, tails
from bayesreg.classical.estimates import t_quantile

EQUAL_TAILED = "equal-tailed"
COLUMNS = ["estimate", "std_error", "lower", "upper"]


@dataclass(frozen=True)
class Summary:
    """How to summarise. ``point`` is "mean", "median", or None for the method's own choice."""

    level: float = 0.95
    interval: str = EQUAL_TAILED
    point: str | None = None


@dataclass(frozen=True)
class Spread:
    """One entry for each quantity.

    ``quantile`` takes probabilities, shared or a row of them for each quantity, and gives quantities by
    probabilities. ``draws`` and ``jackknife`` are quantities by draws, where they exist. A quantity that is a
    count has ``count_cdf``, which takes its position and some counts.
    """

    estimate: Array
    std_error: Array
    quantile: Callable[[Array], Array]
    draws: Array | None = None
    jackknife: Callable[[], Array] | None = None
    count_cdf: Callable[[int, Array], Array] | None = None

    def limits(self, level: float, interval: str) -> Array:
        """Quantities by 2."""
        if interval == "hdi":
            return _shortest(self, level) if self.draws is None else arviz_stats.hdi(self.draws, level)
        ends = np.array(tails(level))
        if interval == "bca" and self.draws is not None and self.jackknife is not None:
            ends = _bca_probabilities(self.draws, self.estimate, self.jackknife(), ends)
        return self.quantile(ends)

    def numbers(self, summary: Summary) -> Array:
        """Quantities by ``COLUMNS``."""
        estimate = self.estimate
        if summary.point == "median":
            estimate = self.quantile(np.array([0.5]))[:, 0]
        elif summary.point == "mean" and self.draws is not None:
            estimate = self.draws.mean(axis=1)
        return np.column_stack([estimate, self.std_error, self.limits(summary.level, summary.interval)])

    def table(self, summary: Summary, index: pd.Index) -> pd.DataFrame:
        return pd.DataFrame(self.numbers(summary), index=index, columns=COLUMNS)

    def mapped(self, rising: Callable[[Array], Array], slope: Array) -> "Spread":
        """The spread of a rising function of quantities known in closed form; ``slope`` is its derivative."""
        return replace(
            self,
            estimate=rising(self.estimate),
            std_error=self.std_error * slope,
            quantile=lambda probabilities: rising(self.quantile(probabilities)),
        )


def t_spread(estimate: Array, std_error: Array, df: float) -> Spread:
    return Spread(estimate, std_error, lambda p: estimate[:, None] + std_error[:, None] * t_quantile(df, p))


def drawn_spread(
    draws: Array,
    *,
    original: Array | None = None,
    jackknife: Callable[[], Array] | None = None,
    moments: Array | float | None = None,
) -> Spread:
    """From quantities by draws. The estimate is ``original``, or the mean where ``moments`` says there is one."""
    ordered = np.sort(draws, axis=1)

    def quantile(probabilities: Array) -> Array:
        place = np.broadcast_to(probabilities * (ordered.shape[1] - 1), (len(ordered), probabilities.shape[-1]))
        below = np.minimum(place.astype(np.intp), max(ordered.shape[1] - 2, 0))
        first = np.take_along_axis(ordered, below, axis=1)
        second = np.take_along_axis(ordered, np.minimum(below + 1, ordered.shape[1] - 1), axis=1)
        with np.errstate(invalid="ignore"):
            return np.where(first == second, first, first + (second - first) * (place - below))

    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        mean = draws.mean(axis=1)
        gaps = draws - mean[:, None]
        sd = np.sqrt(np.einsum("ij,ij->i", gaps, gaps) / (draws.shape[1] - 1))
    if moments is not None:
        mean = np.where(np.greater(moments, 1), mean, quantile(np.array([0.5]))[:, 0])
        sd = np.where(np.greater(moments, 2), sd, np.inf)
    return Spread(mean if original is None else original, sd, quantile, draws, jackknife)


def _bca_probabilities(draws: Array, estimate: Array, jackknife: Array, ends: Array) -> Array:
    """Efron (1987): move the percentiles for the draws' median bias and for the jackknife's skew."""
    below = ((draws < estimate[:, None]).mean(axis=1) + (draws <= estimate[:, None]).mean(axis=1)) / 2
    bias = special.ndtri(np.clip(below, 0.5 / draws.shape[1], 1 - 0.5 / draws.shape[1]))[:, None]
    influence = jackknife.mean(axis=1, keepdims=True) - jackknife
    influence /= np.maximum(np.linalg.norm(influence, axis=1, keepdims=True), 1e-300)
    acceleration = (influence**3).sum(axis=1, keepdims=True) / 6
    shifted = bias + special.ndtri(ends)
    return special.ndtr(bias + shifted / np.maximum(1 - acceleration * shifted, 1e-9))


def _shortest(spread: Spread, level: float) -> Array:
    """The shortest interval, by ever finer grids over the probability below it."""
    count, room = len(spread.estimate), 1 - level
    best, reach = np.full((count, 1), room / 2), room / 2
    for _ in range(7):
        starts = np.clip(best + reach * np.array([0, -2 / 3, 2 / 3]), room * 1e-4, room * (1 - 1e-4))
        ends = spread.quantile(np.hstack([starts, starts + level])).reshape(count, 2, 3)
        pick = np.argmin(ends[:, 1] - ends[:, 0], axis=1)[:, None]
        best, reach = np.take_along_axis(starts, pick, axis=1), reach / 2.5
    return np.take_along_axis(ends, pick[:, None], axis=2)[:, :, 0]
