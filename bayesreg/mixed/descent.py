"""Minimise many smooth functions at once, given their gradients."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesreg.arguments import Array, Indices, Mask

# From some points, and the numbers of the problems that they belong to, to the values and gradients there.
Objective = Callable[[Array, Indices], tuple[Array, Array]]

_MOST_STEPS = 400
_FAIR_SHARE = 1e-4  # Of the fall that the slope promises, which a step must achieve.
_SHORTEST = 1e-7  # As a share of the full step.
_NEARLY_THERE = 1e-4
_GROWTH = 4.0
_SAME_BASIN = 0.25  # A squared distance, in standard errors.
_DIFFERENCES = (2e-3, 2e-2, 1e-1)  # In standard errors.
_ASYMMETRY = 5e-3


class Minima(NamedTuple):
    points: Array
    values: Array
    converged: Mask


def descend(
    objective: Objective, starts: Array, inverse_hessian: Array, tolerance: float, *, rivals: bool = False
) -> Minima:
    """By BFGS, from a guess at the inverse Hessian. ``tolerance`` bounds the squared last step, in standard errors.

    Each round evaluates one trial point for every problem still going. One that falls short is tried again nearer.
    ``rivals`` are starts for one problem, and each gives up once it is on the slope of a lower one's minimum.
    """
    count, size = starts.shape
    points, active = starts.copy(), np.arange(count)
    inverses = np.array(np.broadcast_to(inverse_hessian, (count, size, size)))
    lengths, converged = np.ones(count), np.zeros(count, dtype=bool)
    boldest = np.full(count, np.inf)  # The most that a step may promise. Past a saddle, BFGS would leap far away.
    with np.errstate(all="ignore"):
        values, gradients = objective(points, active)
        for _ in range(_MOST_STEPS):
            steps = -(inverses[active] @ gradients[active, :, None])[..., 0]
            promised, stuck = -(steps * gradients[active]).sum(axis=1), lengths[active] < _SHORTEST
            converged[active] = promised < np.where(stuck, max(tolerance, _NEARLY_THERE), tolerance)
            going = np.isfinite(promised) & ~converged[active] & ~stuck
            if rivals and len(active):
                going &= ~_follows_leader(points, values, inverses)[active]
            if not going.any():
                break
            active = active[going]
            lengths[active] = np.minimum(lengths[active], boldest[active] / promised[going])
            steps, promised = steps[going] * lengths[active, None], promised[going] * lengths[active]
            tried, slopes = objective(points[active] + steps, active)
            fall = values[active] - tried
            # So near the minimum that rounding may hide the fall, a gentler slope shows it.
            gentler = (np.abs(fall) < _NEARLY_THERE) & (np.abs((slopes * steps).sum(axis=1)) < 0.9 * promised)
            good = ((fall > _FAIR_SHARE * promised) | gentler) & np.isfinite(slopes).all(axis=1)
            # The lowest point of the parabola that has the two values and the first slope.
            nearer = np.fmin(np.fmax(promised / (2 * (promised - fall)), 0.1), 0.5)
            lengths[active] = np.where(good, 1.0, lengths[active] * nearer)
            moved = active[good]
            boldest[moved] = np.maximum(_GROWTH * promised[good], 1.0)
            inverses[moved] = _updated(inverses[moved], steps[good], slopes[good] - gradients[moved])
            points[moved], values[moved], gradients[moved] = points[moved] + steps[good], tried[good], slopes[good]
    return Minima(points, np.where(np.isfinite(values), values, np.inf), converged & np.isfinite(values))


def _follows_leader(points: Array, values: Array, inverses: Array) -> Mask:
    leader = np.argmin(np.where(np.isfinite(values), values, np.inf))
    gaps = points - points[leader]
    squares = np.sum(gaps.T * np.linalg.lstsq(inverses[leader], gaps.T)[0], axis=0)
    return (squares < _SAME_BASIN) & (values > values[leader])


def _updated(inverses: Array, steps: Array, changes: Array) -> Array:
    """BFGS's update. Where the function bent downwards there is none, and the next step along it is longer."""
    s, y = steps[:, :, None], changes[:, :, None]
    bend, pulled = s.mT @ y, inverses @ y
    update = ((1 + y.mT @ pulled / bend) * s * s.mT - pulled * s.mT - s * pulled.mT) / bend
    return np.where(bend > 0, inverses + update, 3 * inverses)


def hessian(objective: Objective, point: Array, axes: Array) -> tuple[float, Array, Array]:
    """The value, the gradient and the Hessian, in coordinates along ``axes``: columns about a standard error long.

    Rounding shows as asymmetry, and a longer difference is then tried. If none will do, the Hessian is NaN.
    """
    for difference in _DIFFERENCES:
        points = point + difference * np.vstack([np.zeros(len(point)), axes.T, -axes.T])
        with np.errstate(all="ignore"):
            values, gradients = objective(points, np.arange(len(points)))
        found = np.subtract(*np.split(gradients[1:], 2)) @ axes / (2 * difference)
        scales = np.sqrt(np.maximum(np.abs(np.diag(found)), 1))
        if np.all(np.abs(found - found.T) < _ASYMMETRY * np.outer(scales, scales)):
            return float(values[0]), gradients[0] @ axes, (found + found.T) / 2
    return float(values[0]), gradients[0] @ axes, found + np.nan
