"""Newton's method, for many likelihoods at once."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from bayesreg.arguments import Array, Mask
from bayesreg.design.factorization import upper_triangle
from bayesreg.likelihood.inside import distance_inside
from bayesreg.likelihood.likelihoods import Likelihoods, Linear, eta_unit

_MAX_STEPS = 200
_MAX_SHORTENINGS = 40
_LARGEST_STEP = 3.0  # In the linear predictor of any parameter but the mean.
_NEARLY_THERE = 1e-6
DRIFTING = 1e-2
_BARRIERS = (1e-2, 1e-4, 1e-6)
_PRESSED = 0.3  # A row that only the barrier holds inside keeps less of its distance as that is lowered.
_VANISHED = 1e-6  # Of the largest outcome.
UNSEEN = 1e-9  # A unit direction that moves the settled rows by less than this does not move them.
_RIDGE = 1e-14
FAIR_SHARE = 0.1


@dataclass(frozen=True)
class Maxima:
    """``drift`` is the step still to take where the likelihood has stopped rising.

    In the mean's linear predictor it is the mark of separation. ``on_boundary`` is problems by rows, or by one column,
    and marks where the maximum is at an end of a bounded link's range.
    """

    points: Array
    converged: Mask
    drift: Array
    separated: Mask
    on_boundary: Mask

    def only(self, problem: int) -> "Maxima":
        return Maxima(*(part[problem : problem + 1] for part in vars(self).values()))


def units(information: Array, together: Iterable[slice]) -> Array:
    """A rough standard error for each coordinate. Those of one basis go ``together``, and share theirs."""
    diagonal = np.abs(np.diagonal(information, axis1=-2, axis2=-1))
    for places in together:
        if (shared := diagonal[..., places]).shape[-1] > 1:
            shared[...] = shared.mean(axis=-1, keepdims=True)
    return 1 / np.sqrt(np.maximum(diagonal, 1e-200))


def inverse_root(information: Array, together: Iterable[slice] = (slice(None),)) -> Array:
    """R with R R' the inverse of each matrix, whose eigenvalues are first made positive."""
    unit = units(information, together)
    values, vectors = np.linalg.eigh(information * unit[..., :, None] * unit[..., None, :])
    return unit[..., :, None] * vectors / np.sqrt(np.maximum(np.abs(values), 1e-15))[..., None, :]


def hold(information: Array, held: Mask) -> Array:
    """The information with the ``held`` coordinates cut loose from the others."""
    return np.where(held[..., :, None] | held[..., None, :], np.eye(held.shape[-1]), information)


def drifting_rows(problems: Likelihoods, points: Array, drift: Array, number: int) -> Mask:
    """Problems by rows: where one linear predictor would still move, though the likelihood has stopped rising."""
    with np.errstate(all="ignore"):
        moves = problems.bases[number].times(drift[:, problems.places[number]])
        if number == 0 and problems.family.thresholds_replace_intercept:  # Moving along with the thresholds is no move.
            edges = problems.edges_in_use
            first = np.where(edges > 0, edges, edges.shape[1]).min(axis=1, keepdims=True)
            moves = moves - np.take_along_axis(np.pad(drift, [(0, 0), (0, 1)]), problems.bases[0].width - 1 + first, 1)
        moves = np.abs(moves)
        if number == 0 and problems.family.eta_has_own_unit:
            moves /= eta_unit(problems.family, problems.at(problems.linear(points)))
    return (moves > DRIFTING) & (problems.counts > 0)


def maximize(problems: Likelihoods, start: Array, tolerance: float = 1e-13) -> Maxima:
    """Newton's method with step halving. ``tolerance`` bounds the squared last step, in standard errors."""
    climb = _climb_within_range if problems.family.link.is_bounded else _climb
    points, converged, drift, on_boundary = climb(problems, start, tolerance)
    separated = np.zeros(len(points), dtype=bool)
    if problems.family.can_separate:
        if problems.family.eta_has_own_unit and problems.family.exponential and problems.family.link.ratio:
            _mark_vanished_means(problems, points, drift)
        for number in problems.locations:
            separated |= (drifting_rows(problems, points, drift, number) & ~on_boundary).any(axis=1)
    return Maxima(problems.completed(points), converged, drift, separated, on_boundary)


def _mark_vanished_means(problems: Likelihoods, points: Array, drift: Array) -> None:
    """Under a log link a mean can fall to 0 so fast that no step is left to show it. Put its way there in ``drift``."""
    sizes = np.abs(problems.y / problems.response.trials).max(axis=1, keepdims=True)
    with np.errstate(all="ignore"):
        vanished = np.exp(problems.linear(points)[0]) < _VANISHED * np.where(sizes > 0, sizes, 1.0)
    counts, columns, own = np.broadcast_to(problems.counts, vanished.shape), problems.formulas[0], problems.places[0]
    for problem in np.flatnonzero(np.any(vanished & (counts > 0), axis=1)):
        _, lengths, axes = np.linalg.svd(upper_triangle(columns[~vanished[problem] & (counts[problem] > 0)]))
        if len(unseen := axes[lengths < UNSEEN]):
            drift[problem, own] = unseen.T @ (unseen @ points[problem, own])


def _climb_within_range(problems: Likelihoods, start: Array, tolerance: float) -> tuple[Array, Mask, Array, Mask]:
    """An interior-point method. Without its barrier, a climb would stall wherever it first met the boundary."""
    points, distances = start, []
    for barrier in _BARRIERS:
        points, converged, drift, _ = _climb(replace(problems, barrier=barrier), points, 1e-5 * barrier)
        distances.append(distance_inside(problems.family, problems.linear(points)[0]))
    on_boundary = distances[-1] < _PRESSED * distances[-2]
    if len(free := np.flatnonzero(converged & ~on_boundary.any(axis=1))):
        points[free], converged[free], drift[free], _ = _climb(problems.only(free), points[free], tolerance)
    return points, converged, drift, on_boundary


def _newton_steps(problems: Likelihoods, gradient: Array, information: Array) -> tuple[Array, Array]:
    """Each problem's step, and its squared length in standard errors."""
    if problems.family.predictor_for_each_category and len(gradient) > 1:
        # No eigenvalue is negative, and with many categories finding them would take most of the time.
        unit = units(information, problems.places)
        scaled = information * unit[:, :, None] * unit[:, None, :] + _RIDGE * np.eye(gradient.shape[1])
        step = unit * np.linalg.solve(scaled, (unit * gradient)[..., None])[..., 0]
        return step, np.abs(np.sum(step * gradient, axis=1))
    root = inverse_root(information, problems.places)
    pull = np.einsum("bij,bi->bj", root, gradient)
    return np.einsum("bij,bj->bi", root, pull), (pull**2).sum(axis=1)


def _climb(problems: Likelihoods, start: Array, tolerance: float) -> tuple[Array, Mask, Array, Mask]:
    points = start.copy()
    converged, drift = np.zeros(len(points), dtype=bool), np.zeros_like(points)
    low, high = problems.bounds()
    active, previous = np.arange(len(points)), np.full(len(points), np.inf)
    with np.errstate(all="ignore"):
        current, linear = problems, problems.linear(points)
        rows = problems.rows(linear)
        for _ in range(_MAX_STEPS):
            here = points[active]
            gradient, information = current.gradient_and_information(current.derivatives(linear, rows))
            sound = np.isfinite(information).all(axis=(1, 2)) & np.isfinite(gradient).all(axis=1)
            held = ((here <= low) & (gradient < 0)) | ((here >= high) & (gradient > 0))
            if problems.several_formulas:
                sound &= ~current.noiseless(linear).any(axis=1)
            if problems.several_formulas or problems.family.thresholds_replace_intercept:
                held |= (gradient == 0) & (np.diagonal(information, axis1=1, axis2=2) == 0)  # Every row is at an edge.
            held |= ~sound[:, None]
            gradient = np.where(held, 0, gradient)
            step, gain = _newton_steps(problems, gradient, hold(information, held))
            # Rounding can stop the gain short of the tolerance, so stalling when nearly there also counts.
            done = sound & ((gain < tolerance) | ((gain < _NEARLY_THERE) & (gain > 0.9 * previous[active])))
            previous[active] = gain
            converged[active[done]], drift[active[done]] = True, step[done]
            going = sound & ~done
            if not going.any():
                break
            step /= np.maximum(1, _longest_move(current, linear, step) / _LARGEST_STEP)[:, None]
            height = current.total(rows)[going]
            if not going.all():
                active, current = active[going], current.only(np.flatnonzero(going))
            points[active], linear, rows = _step_uphill(
                current, here[going], step[going], height, gradient[going], (low, high)
            )
    return points, converged, drift, np.zeros((len(points), 1), dtype=bool)


def _longest_move(problems: Likelihoods, linear: Linear, step: Array) -> Array:
    """How far a step takes any parameter but the mean. Rows already at an edge may go as far as they like."""
    longest = np.zeros(len(step))
    if problems.family.has_one_peak:
        return longest
    for number, basis in enumerate(problems.bases[1:], start=1):
        moves = np.abs(basis.times(step[:, problems.places[number]]))
        if basis.columns is not None:
            moves *= ~problems.at_edge(linear, number) & (problems.counts > 0)
        longest = np.maximum(longest, moves.max(axis=1))
    return longest


def _step_uphill(
    problems: Likelihoods, points: Array, step: Array, height: Array, gradient: Array, bounds: tuple[Array, Array]
) -> tuple[Array, list[Array], Array]:
    """Shorten each step until it gains a fair share of what the gradient promises.

    Any gain at all would not do: a step can clear a steep wall, and land far down the gentle slope behind it.
    """
    floor = height - 1e-7 - 1e-11 * np.abs(height)
    for _ in range(_MAX_SHORTENINGS):
        tried = np.clip(points + step, *bounds)
        linear = problems.linear(tried)
        rows = problems.rows(linear)
        fell = problems.total(rows) < floor + FAIR_SHARE * np.maximum(np.sum(gradient * (tried - points), axis=1), 0)
        if not fell.any():
            break
        step[fell] /= 3
    return tried, linear, rows
