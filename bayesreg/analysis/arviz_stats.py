"""The one door to arviz-stats. Arrays go in, and every level is passed, since ArviZ's defaults change."""

import functools
import os
import threading
import warnings
from typing import Any

import numpy as np
from scipy import special

from bayesreg.arguments import Array, blocks

_SHORTEST_TAIL = 20  # PSIS smooths at least this many of 100 or more weights.
# arviz-stats swaps the warning filters in each autocovariance. Two threads doing so can leave all warnings ignored.
_filters_lock = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_filters_lock.acquire, after_in_parent=_filters_lock.release, after_in_child=_filters_lock.release
    )


def _stats() -> Any:
    from arviz_stats.base import array_stats

    return array_stats


def hdi(draws: Array, level: float) -> Array:
    """Quantities by 2, from quantities by draws."""
    return _stats().hdi(draws, level, axis=-1).reshape(len(draws), 2)


def kde(draws: Array) -> tuple[Array, Array]:
    with _filters_lock, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        grid, density, _ = _stats().kde(draws, grid_len=256, bw="silverman")
    return grid, density


@functools.lru_cache(maxsize=4)
def _normal_scores(count: int) -> Array:
    """Blom's score for each whole and half rank."""
    return special.ndtri((np.arange(2 * count - 1) / 2 + 1 - 3 / 8) / (count + 1 / 4))


def rank_normalized(values: Array) -> tuple[Array, Array]:
    """Each draw's normal score among all chains, and the sorted draws. Tied draws share their average rank."""
    flat = values.ravel()
    order = np.argsort(flat)
    ordered = flat[order]
    starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
    lengths = np.diff(np.append(starts, len(flat)))
    scores = np.empty(len(flat))
    scores[order] = np.repeat(_normal_scores(len(flat))[2 * starts + lengths - 1], lengths)
    return scores.reshape(values.shape), ordered


def split_chains(values: Array) -> Array:
    half = values.shape[1] // 2
    return np.concatenate([values[:, :half], values[:, values.shape[1] - half :]])


def convergence(values: Array) -> Array:
    """Parameters by (R-hat, bulk ESS, tail ESS), from chains by draws by parameters (Vehtari et al., 2021).

    These equal ArviZ's rank methods, which would each rank the draws anew through ``scipy.stats``.
    What cannot be computed, as for a constant chain, is missing rather than perfect.
    """
    found = np.full((values.shape[2], 3), np.nan)
    if values.shape[1] < 8:
        return found
    splits = np.ascontiguousarray(np.moveaxis(split_chains(values), 2, 0))
    usable = np.flatnonzero(np.isfinite(splits).all(axis=(1, 2)))
    usable = usable[np.ptp(splits[usable], axis=2).any(axis=1)]
    # Each call of arviz-stats has a fixed cost near that of one parameter's work, so several go in together.
    for part in blocks(len(usable), splits[0].size if len(splits) else 1):
        series = np.array([_compared_series(splits[index], values[:, :, index]) for index in usable[part]])
        with np.errstate(all="ignore"), _filters_lock:
            r_hat = _stats().rhat(series[:, :2], method="identity")
            sizes = _stats().ess(series[:, 1:], method="identity")
        # Draws that take two values may all be equally far from their median, which leaves only the bulk's R-hat.
        found[usable[part]] = np.column_stack([np.fmax(*r_hat.T), sizes[:, 0], sizes[:, 1:].min(axis=1)])
    return found


def _compared_series(split: Array, whole: Array) -> list[Array]:
    """Normal scores of the distances from the median and of the draws, and whether each draw is below either tail."""
    scores, ordered = rank_normalized(split)
    low, median, high = np.interp(np.array([0.05, 0.5, 0.95]) * (split.size - 1), np.arange(split.size), ordered)
    if whole.size > split.size:  # Splitting drops the middle draw of an odd number, but ArviZ's tails count it.
        low, high = np.quantile(whole, [0.05, 0.95])
    return [rank_normalized(np.abs(split - median))[0], scores, split <= low, split <= high]


def mean_ess(values: Array) -> Array:
    """The effective sample size of each parameter's mean, from chains by draws by parameters."""
    if values.shape[1] < 8:
        return np.full(values.shape[2], np.nan)
    # ArviZ takes draws that span less than 1e-15 for constant, so the units must not matter.
    with np.errstate(all="ignore"), _filters_lock:
        standard = np.nan_to_num((values - values.mean(axis=(0, 1))) / values.std(axis=(0, 1)))
        return np.atleast_1d(_stats().ess(standard, chain_axis=0, draw_axis=1, method="mean"))


def bfmi(energy: Array) -> Array:
    """E-BFMI of each chain."""
    if energy.shape[1] < 2:  # NumPy would warn, and to silence that is not safe among threads.
        return np.full(len(energy), np.nan)
    with np.errstate(all="ignore"):
        return np.atleast_1d(_stats().bfmi(energy))


def pareto_shape(log_weights: Array) -> float:
    """How heavy the tail of importance weights is. Weights that are all near their mean have none."""
    if np.max(special.softmax(log_weights)) * len(log_weights) < 10:
        return 0.0
    with np.errstate(all="ignore"):
        shape = _stats().psislw(-np.maximum(log_weights, log_weights.max() - 700), r_eff=1.0, axis=-1)[1]
    return float(np.nan_to_num(shape, nan=np.inf))


def autocorrelation(values: Array) -> Array:
    """Along the last axis."""
    with np.errstate(all="ignore"), _filters_lock:
        return _stats().autocorr(values, axis=-1)


def smoothed_loo_weights(log_likelihood: Array, relative_ess: float) -> tuple[Array, Array]:
    """PSIS: normalised log weights that leave each row out, and Pareto k; from rows by draws."""
    weights = np.full(log_likelihood.shape, -np.log(log_likelihood.shape[1]))
    shapes = np.zeros(len(weights))
    # A row that every draw fits equally well has no tail to smooth.
    worst = log_likelihood.min(axis=1)
    varied = ~(log_likelihood.max(axis=1) <= worst + 1e-9)
    # Nor has one whose worst fit is impossible, or is a draw that a chain kept repeating; but that one is unreliable.
    repeated = np.count_nonzero(log_likelihood == worst[:, None], axis=1) >= _SHORTEST_TAIL
    tailless = ~np.isfinite(worst) | (varied & repeated)
    shapes[tailless] = np.inf
    varied &= ~tailless
    if varied.any():
        with np.errstate(all="ignore"):
            weights[varied], shapes[varied] = _stats().psislw(log_likelihood[varied], r_eff=relative_ess, axis=-1)
    return weights, np.where(np.isnan(shapes), np.inf, shapes)


def power_scaling(values: Array, log_factor: Array, delta: float = 0.01) -> Array:
    """How far each parameter moves when a factor of the posterior is raised to a power (Kallioinen et al., 2024)."""
    stats, powers = _stats(), (1 / (1 + delta), 1 + delta)
    if np.ptp(log_factor) < 1e-9:
        return np.zeros(values.shape[1])
    # A draw that a chain kept repeating leaves no tail to smooth; weights this mild are sound without.
    ends = log_factor.min(), log_factor.max()
    tailless = any(np.count_nonzero(log_factor == end) >= _SHORTEST_TAIL for end in ends)

    def weights(power: float) -> Array:
        logs = (power - 1) * log_factor if tailless else stats.power_scale_lw(log_factor, alpha=power)
        return special.softmax(logs)[None]

    with np.errstate(all="ignore"), _filters_lock, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        lower, upper = map(weights, powers)
        return np.array([float(stats.power_scale_sense(column[None], lower, upper, *powers)) for column in values.T])
