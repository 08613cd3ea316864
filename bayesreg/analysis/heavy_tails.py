"""Report the median of draws whose mean is decided by a few of them.

Exponentiating turns a modest tail into a vast one. With three groups, one draw of a new group's rate can outweigh the
other 3,999, and the mean then changes a thousandfold with the seed and lies above its own interval.
"""

from dataclasses import replace

import numpy as np

from bayesreg.analysis.sample import Uncertainty, is_classical
from bayesreg.analysis.spread import Spread
from bayesreg.arguments import Mask

CENTRAL = (0.025, 0.975)
_NORMAL_WIDTH = 3.92  # Of that range, in standard deviations.
# A tail is heavy if the standard deviation is this many times that of a normal with the same central range.
_HEAVY = 1.2
_ROUNDING = 1e-12


def unstable_means(spread: Spread, unbounded: Mask | bool) -> Mask:
    """Which means lie outside their draws' central 95%; or, if ``unbounded``, were dragged out of the middle half.

    The tail's weight alone would not do: it is so noisy that the choice itself would change with the seed.
    """
    assert spread.draws is not None
    low, first, third, high = spread.quantile(np.array([CENTRAL[0], 0.25, 0.75, CENTRAL[1]])).T
    with np.errstate(over="ignore", invalid="ignore"):
        mean = spread.draws.mean(axis=1)
        inside = np.abs(np.clip(mean, low, high) - mean) < _ROUNDING * np.abs(mean) + np.finfo(float).tiny
        typical = (first <= mean) & (mean <= third)
        heavy = spread.std_error > _HEAVY * (high - low) / _NORMAL_WIDTH + _ROUNDING * np.abs(mean)
    return ~inside | (unbounded & heavy & ~typical)


def with_medians(spread: Spread, chosen: Mask, unbounded: Mask | bool) -> Spread:
    """The median for the ``chosen``. Where the mean is lost in an unbounded tail, the variance is too."""
    if not chosen.any():
        return spread
    return replace(
        spread,
        estimate=np.where(chosen, spread.quantile(np.array([0.5]))[:, 0], spread.estimate),
        std_error=np.where(chosen & unbounded, np.inf, spread.std_error),
    )


def with_median_where_unstable(
    spread: Spread, uncertainty: Uncertainty, point: str | None, unbounded: Mask | bool
) -> Spread:
    """``unbounded`` marks the quantities that grow as the exponential of a parameter."""
    if is_classical(uncertainty) or point == "mean":
        return spread
    return with_medians(spread, unstable_means(spread, unbounded), unbounded)
