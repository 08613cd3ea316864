"""The uncertainty of some quantities, in the one form that tables and plots are made from."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

from bayesreg.analysis import arviz_stats
from bayesreg.arguments import Array, Mask, tails
from bayesreg.classical.estimates import Reference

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
    count has ``count_cdf``, which takes its position and some counts. Draws that were ``widened`` to allow for
    few clusters no longer show the resamples' ``bias``, so it is kept beside them. Theory's limits come from a
    ``reference`` distribution.
    """

    estimate: Array
    std_error: Array
    quantile: Callable[[Array], Array]
    draws: Array | None = None
    jackknife: Callable[[], Array] | None = None
    count_cdf: Callable[[int, Array], Array] | None = None
    widened: bool = False
    bias: Array | None = None
    reference: Reference | None = None

    def limits(self, level: float, interval: str) -> Array:
        """Quantities by 2."""
        if interval == "hdi":
            return _shortest(self, level) if self.draws is None else _highest_density(self.draws, level)
        ends = np.array(tails(level))
        if interval == "bca" and self.draws is not None and self.jackknife is not None:
            if self.widened:
                return _lengthened(self, _acceleration(self.jackknife()), ends)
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

    def blanked(self, unknown: Mask) -> "Spread":
        """With no standard error, interval or draws for the ``unknown`` quantities."""
        if not unknown.any():
            return self
        blank = np.where(unknown, np.nan, 0.0)
        return replace(
            self,
            std_error=self.std_error + blank,
            quantile=lambda probabilities: self.quantile(probabilities) + blank[:, None],
            draws=None if self.draws is None else self.draws + blank[:, None],
            count_cdf=None,
            bias=None if self.bias is None else self.bias + blank,
        )


def t_spread(estimate: Array, std_error: Array, df: Reference | float) -> Spread:
    reference = df if isinstance(df, Reference) else Reference(df)
    spread = Spread(estimate, std_error, lambda p: estimate[:, None] + std_error[:, None] * reference.quantile(p))
    return replace(spread, reference=reference).blanked(reference.decided)


def drawn_spread(
    draws: Array,
    *,
    original: Array | None = None,
    jackknife: Callable[[], Array] | None = None,
    moments: Array | float | None = None,
    widened: bool = False,
) -> Spread:
    """From quantities by draws. The estimate is ``original``, or the mean where ``moments`` says there is one.

    Draws that were ``widened`` have the tails of a t, which may have no variance. Their standard error is that of the
    normal distribution with the same 95% width.
    """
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
    constant = ordered[:, 0] == ordered[:, -1]  # As under constant(), where rounding would leave an error of 1e-17.
    mean, sd = np.where(constant, ordered[:, 0], mean), np.where(constant & np.isfinite(sd), 0.0, sd)
    sd = np.where(np.isinf(ordered[:, 0]) | np.isinf(ordered[:, -1]), np.inf, sd)
    if moments is not None:
        mean = np.where(np.greater(moments, 1), mean, quantile(np.array([0.5]))[:, 0])
        sd = np.where(np.greater(moments, 2), sd, np.inf)
    if widened:
        ends = np.array(tails(0.95))
        with np.errstate(invalid="ignore"):
            sd = np.diff(quantile(ends))[:, 0] / np.diff(special.ndtri(ends))
    return Spread(mean if original is None else original, sd, quantile, draws, jackknife, widened=widened)


def _acceleration(jackknife: Array) -> Array:
    """Quantities by 1: a sixth of the skewness that the jackknife shows."""
    influence = jackknife.sum(axis=1, keepdims=True) / max(jackknife.shape[1], 1) - jackknife
    influence /= np.maximum(np.linalg.norm(influence, axis=1, keepdims=True), 1e-300)
    return (influence**3).sum(axis=1, keepdims=True) / 6


def _lengthened(spread: Spread, acceleration: Array, ends: Array) -> Array:
    """BCa for widened draws, which have no median bias: an end moves by 1 / (1 - a z), but only outwards.

    A few clusters show skew too poorly to draw an end in, and moving a percentile of a t's tail would overshoot.
    """
    middle = spread.quantile(np.array([0.5]))
    limits = middle + (spread.quantile(ends) - middle) / np.clip(1 - acceleration * special.ndtri(ends), 0.5, 1)
    return np.clip(limits, *spread.quantile(np.array([0.0, 1.0])).T[:, :, None])


def _bca_probabilities(draws: Array, estimate: Array, jackknife: Array, ends: Array) -> Array:
    """Efron (1987): move the percentiles for the draws' median bias and for the jackknife's skew."""
    below = ((draws < estimate[:, None]).mean(axis=1) + (draws <= estimate[:, None]).mean(axis=1)) / 2
    bias = special.ndtri(np.clip(below, 0.5 / draws.shape[1], 1 - 0.5 / draws.shape[1]))[:, None]
    acceleration = _acceleration(jackknife)
    shifted = bias + special.ndtri(ends)
    return special.ndtr(bias + shifted / np.maximum(1 - acceleration * shifted, 1e-9))


def _highest_density(draws: Array, level: float) -> Array:
    blank = np.isnan(draws).all(axis=1, keepdims=True)
    if not blank.any():
        return arviz_stats.hdi(draws, level)
    return np.where(blank, np.nan, arviz_stats.hdi(np.where(blank, 0, draws), level))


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
