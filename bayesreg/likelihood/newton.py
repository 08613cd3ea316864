"""Maximise many likelihoods at once, so that a bootstrap costs a few array operations a step.

Each problem has the same columns but its own outcome or its own counts for the rows. A point is the
coefficients of an orthonormal basis, followed by the family's parameters on the log or logit scale.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from bayesreg.arguments import Array, Indices, Mask, blocks
from bayesreg.families.base import Family
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.families.response import Response
from bayesreg.likelihood.free_scale import extras_from_free, extras_to_free

_MAX_STEPS = 200
_DIFFERENCE = 1e-3
_LARGEST_STEP = 3.0
_FEW_CELLS = 10_000
FAIR_SHARE = 0.1


@dataclass(frozen=True)
class Derivatives:
    """Of each row's log density with respect to (eta, *free extras). ``curvature[a, b]`` is minus the Hessian's."""

    scores: list[Array]
    curvature: dict[tuple[int, int], Array]


@dataclass(frozen=True)
class Maxima:
    """``drift`` is the step still to take where the likelihood has stopped rising: the mark of separation."""

    points: Array
    converged: Mask
    drift: Array
    separated: Mask


def weighted_gram(basis: Array, weights: Array) -> Array:
    """``basis' diag(w) basis`` for each row w of ``weights``."""
    problems, count = len(weights), basis.shape[1]
    total = np.zeros((problems * count, count))
    for block in blocks(len(basis), problems * count, max(100_000, 200 * problems * count)):
        total += (weights[:, None, block] * basis[block].T).reshape(problems * count, -1) @ basis[block]
    return total.reshape(problems, count, count)


@dataclass(frozen=True)
class Likelihoods:
    """``y`` and ``counts`` are problems by rows; either may have one row that serves every problem."""

    family: Family
    basis: Array
    offset: Array
    response: Response
    y: Array
    counts: Array

    def only(self, problems: Indices) -> "Likelihoods":
        y, counts = (rows[problems] if len(rows) > 1 else rows for rows in (self.y, self.counts))
        return Likelihoods(self.family, self.basis, self.offset, self.response, y, counts)

    def split(self, points: Array) -> tuple[Array, Array]:
        count = self.basis.shape[1]
        return points[:, :count] @ self.basis.T + self.offset, points[:, count:]

    def extras(self, free: Array) -> list[Array]:
        return list(extras_from_free(self.family, free).T[:, :, None])

    def at(self, eta: Array, free: Array) -> OutcomeDistribution:
        return self.family.at(eta, self.extras(free), self.response)

    def rows(self, eta: Array, free: Array) -> Array:
        return self.at(eta, free).log_density(self.y)

    def total(self, rows: Array) -> Array:
        totals = (self.counts * rows).sum(axis=1)
        return np.where(np.isfinite(totals), totals, -np.inf)

    def heights(self, points: Array) -> Array:
        with np.errstate(all="ignore"):
            return self.total(self.rows(*self.split(points)))

    def derivatives(self, eta: Array, free: Array, rows: Array) -> Derivatives:
        """Fisher scoring for an exponential family's coefficients, as in R; central differences for the rest."""
        family, extras, fit = self.family, self.extras(free), self.at(eta, free)
        scores, curvature = {}, {}
        if family.exponential:
            scores[0], curvature[0, 0] = _exponential_scores(fit, self.y)
        axes = range(family.exponential, 1 + len(extras))
        steps = [_DIFFERENCE if axis else _DIFFERENCE * _eta_unit(family, fit) for axis in range(1 + len(extras))]

        directions = [(a,) for a in axes] + [(b, a) for a in axes for b in range(axes.start, a)]
        moves = [(sign, along) for along in directions for sign in (1, -1)]
        points = (
            (
                eta + sign * steps[0] if 0 in along else eta,
                free + [sign * _DIFFERENCE * (axis in along) for axis in range(1, 1 + len(extras))],
            )
            for sign, along in moves
        )
        moved, bends = iter(self._rows_at(points, len(moves) * eta.size)), {}
        for along in directions:
            ahead, behind = next(moved), next(moved)
            bend = 2 * rows - ahead - behind
            if len(along) == 1:
                (a,) = along
                scores[a], bends[a], curvature[a, a] = (ahead - behind) / (2 * steps[a]), bend, bend / steps[a] ** 2
            else:
                b, a = along
                curvature[along] = (bend - bends[a] - bends[b]) / (2 * steps[a] * steps[b])
        return Derivatives([scores[axis] for axis in sorted(scores)], curvature)

    def _rows_at(self, points: Iterable[tuple[Array, Array]], cells: int) -> Iterable[Array]:
        """``rows`` at each point. With few rows, NumPy's cost is per call, so the points go in together."""
        if not 0 < cells <= _FEW_CELLS or len(self.y) > 1:
            return (self.rows(*point) for point in points)
        etas, frees = zip(*points, strict=True)
        return np.split(self.rows(np.vstack(etas), np.vstack(frees)), len(etas))

    def gradient_and_information(self, derivatives: Derivatives) -> tuple[Array, Array]:
        count = self.basis.shape[1]
        weighted = [self.counts * score for score in derivatives.scores]
        gradient = np.column_stack([weighted[0] @ self.basis, *(score.sum(axis=1) for score in weighted[1:])])
        information = np.zeros((*gradient.shape, gradient.shape[1]))
        for (a, b), rows in derivatives.curvature.items():
            rows, last = self.counts * rows, count + b - 1
            if b == 0:
                information[:, :count, :count] = weighted_gram(self.basis, rows)
            elif a == 0:
                information[:, :count, last] = information[:, last, :count] = rows @ self.basis
            else:
                information[:, count + a - 1, last] = information[:, last, count + a - 1] = rows.sum(axis=1)
        return gradient, information

    def edges(self) -> tuple[Array, Array]:
        """The bounds on a point."""
        edges = np.reshape([extra.edge for extra in self.family.parameters], (-1, 2)).T
        low, high = extras_to_free(self.family, edges)
        if self.family.discrete:  # A negative binomial is only as good as a Poisson once theta is far above the counts.
            high = np.maximum(high, np.log(1e3 * self.y.mean() + 1))
        free = np.full(self.basis.shape[1], np.inf)
        return np.append(-free, low), np.append(free, high)

    def at_edge(self, point: Array) -> Mask:
        """A likelihood that is flat this close to an edge is still rising towards it."""
        low, high = self.edges()
        return (point < low + 2) | (point > high - 2)

    def information_at(self, points: Array) -> Array:
        """Minus the Hessian of the first problem."""
        eta, free = self.split(points)
        with np.errstate(all="ignore"):
            return self.gradient_and_information(self.derivatives(eta, free, self.rows(eta, free)))[1][0]


def _eta_unit(family: Family, fit: OutcomeDistribution) -> Array | float:
    """The linear predictor has a natural unit, unless it is in the outcome's."""
    if any(parameter.in_outcome_units for parameter in family.parameters):
        return fit.information() ** -0.5
    return 1.0


def _exponential_scores(fit: OutcomeDistribution, y: Array) -> tuple[Array, Array]:
    """Each row's score, (y - mean) (d mean / d eta) / variance, and its expected information."""
    information = fit.information()
    return (y - fit.expected()) * (information / np.maximum(fit.expected_slope(), 1e-300)), information


def row_scores(family: Family, fit: OutcomeDistribution, y: Array) -> Array:
    """The slope of each row's log density in the mean's linear predictor."""
    with np.errstate(all="ignore"):
        if family.exponential:
            return np.nan_to_num(_exponential_scores(fit, y)[0])
        step = _DIFFERENCE * _eta_unit(family, fit)
        ahead, behind = (fit.at(fit.eta + move).log_density(y) for move in (step, -step))
        return np.nan_to_num((ahead - behind) / (2 * step))


def inverse_root(information: Array, count: int) -> Array:
    """R with R R' the inverse of each matrix, whose eigenvalues are first made positive."""
    diagonal = np.abs(np.diagonal(information, axis1=-2, axis2=-1)).copy()
    diagonal[..., :count] = diagonal[..., :count].mean(axis=-1, keepdims=True)
    unit = 1 / np.sqrt(np.maximum(diagonal, 1e-200))
    values, vectors = np.linalg.eigh(information * unit[..., :, None] * unit[..., None, :])
    return unit[..., :, None] * vectors / np.sqrt(np.maximum(np.abs(values), 1e-15))[..., None, :]


def hold(information: Array, held: Mask) -> Array:
    """The information with the ``held`` coordinates cut loose from the others."""
    return np.where(held[..., :, None] | held[..., None, :], np.eye(held.shape[-1]), information)


def maximize(problems: Likelihoods, start: Array, tolerance: float = 1e-13) -> Maxima:
    """Newton's method with step halving. ``tolerance`` bounds the squared last step, in standard errors."""
    points, count = start.copy(), problems.basis.shape[1]
    converged, drift = np.zeros(len(points), dtype=bool), np.zeros_like(points)
    low, high = problems.edges()
    active, previous = np.arange(len(points)), np.full(len(points), np.inf)
    with np.errstate(all="ignore"):
        eta, free = problems.split(points)
        rows = problems.rows(eta, free)
        for _ in range(_MAX_STEPS):
            current, here = problems.only(active), points[active]
            gradient, information = current.gradient_and_information(current.derivatives(eta, here[:, count:], rows))
            sound = np.isfinite(information).all(axis=(1, 2)) & np.isfinite(gradient).all(axis=1)
            held = ((here <= low) & (gradient < 0)) | ((here >= high) & (gradient > 0)) | ~sound[:, None]
            root, gradient = inverse_root(hold(information, held), count), np.where(held, 0, gradient)
            pull = np.einsum("bij,bi->bj", root, gradient)
            step, gain = np.einsum("bij,bj->bi", root, pull), (pull**2).sum(axis=1)
            # Rounding can stop the gain short of the tolerance, so stalling when nearly there also counts.
            done = sound & ((gain < tolerance) | ((gain < 1e-6) & (gain > 0.9 * previous[active])))
            previous[active] = gain
            converged[active[done]], drift[active[done]] = True, step[done]
            going = sound & ~done
            if not going.any():
                break
            active, step = active[going], step[going]
            step /= np.maximum(1, np.abs(step[:, count:]).max(axis=1, initial=0) / _LARGEST_STEP)[:, None]
            height, slope = current.total(rows)[going], gradient[going]
            points[active], eta, rows = _step_uphill(
                problems.only(active), here[going], step, height, slope, (low, high)
            )
        drifting = np.abs(drift[:, :count] @ problems.basis.T) * (problems.counts > 0)
    return Maxima(points, converged, drift, (drifting.max(axis=1) > 1e-2) & problems.family.discrete)


def _step_uphill(
    problems: Likelihoods, points: Array, step: Array, height: Array, gradient: Array, bounds: tuple[Array, Array]
) -> tuple[Array, Array, Array]:
    """Shorten each step until it gains a fair share of what the gradient promises.

    Any gain at all would not do: a step can clear a steep wall, and land far down the gentle slope behind it.
    """
    floor = height - 1e-7 - 1e-11 * np.abs(height)
    for _ in range(40):
        tried = np.clip(points + step, *bounds)
        eta, free = problems.split(tried)
        rows = problems.rows(eta, free)
        fell = problems.total(rows) < floor + FAIR_SHARE * np.maximum(np.sum(gradient * (tried - points), axis=1), 0)
        if not fell.any():
            break
        step[fell] /= 3
    return tried, eta, rows
