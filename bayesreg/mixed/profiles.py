"""Profile-likelihood limits for the standard deviations and correlations of group terms.

A limit is the furthest that a parameter h goes while the signed root z(x) = sqrt(2 (peak - log likelihood)) stays at a
normal quantile q. It is found in one search, as the minimum of -h(x) + stiffness (z(x) - q)^2 / 2. That minimum is on
the profile curve, a little past q, where h has the slope stiffness (z - q) in z; so one linear step leads back to q.
If that step would be long, the search is first aimed again, and made stiffer.
Near a boundary several starts are tried.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import special

from bayesreg.arguments import Array, Indices, Mask, generator
from bayesreg.mixed.descent import descend
from bayesreg.mixed.summit import Summit

Report = Callable[[Array], Array]  # From theta, to some sds and correlations.

_PERFECT = 1 - 1e-12
_WELL_KNOWN = 0.08  # With a smaller error in the log of an sd, or in Fisher's z, a profile adds nothing.
_KNOTS, _NEAREST_KNOT = np.array([-4.0, -3.0, -1.96, -1.0, 1.0, 1.96, 3.0, 4.0]), 0.1
_VAST = 1e100
_STIFFNESS, _STIFFENING = 10.0, 3.0  # Where h is in its standard errors.
_TOLERANCE = 2e-5
_ROUNDS = 3
_OTHER_STARTS, _CANDIDATES = 4, 8
_CLEAR_OF_ZERO = 2.5  # In rough standard errors.
_FAR_SIDE = 0.1  # In h.
_LINEAR_REACH, _PAST_THE_END = 0.1, 0.01  # In z.
_LEAST_UNIT, _LEAST_ROOM = 1e-3, 1e-9
_DIFFERENCE = 1e-5
_AT_END = 2e-3  # A limit this close to the end of its range, in standard errors, is that end.
_NO_LIMIT = 14.0  # The log of a variance, beside that at the peak.


def scaled_chi(sd: Array | float, log_error: Array | float, probabilities: Array) -> Array:
    """Limits for an sd whose square is a multiple of a chi-squared, given the standard error of its log."""
    df = 1 / (2 * log_error**2)
    return sd * np.sqrt(df / special.chdtri(df, probabilities))


def group_quantiles(summit: Summit, probabilities: Array, *, scaled: bool = False) -> Array:
    """The sds and correlations, or the ``scaled`` columns', by probabilities. A well-known one needs no profile."""
    spec, first, scores = summit.criterion.spec, summit.criterion.theta.start, special.ndtri(probabilities)
    report = partial(summit.criterion.groupings.reported, scaled=scaled)
    values, steps = report(summit.theta)[:, None], _DIFFERENCE * summit.root[first:].T
    std_errors = np.linalg.norm(report(summit.theta + steps) - report(summit.theta - steps), axis=0) / (2 * _DIFFERENCE)
    is_sd = np.array([each.role == "sd" for each in spec.parameters[first:]])[:, None]
    with np.errstate(all="ignore"):
        errors = std_errors[:, None] / np.where(is_sd, values, 1 - values**2)
        by_fisher = np.tanh(np.arctanh(values) + errors * scores)
        limits = np.where(is_sd, scaled_chi(values, errors, probabilities), by_fisher)
    at_end = np.where(is_sd, values == 0, np.abs(values) > _PERFECT) | (errors == 0)
    if len(profiled := np.flatnonzero(at_end | ~(errors < _WELL_KNOWN))):
        limits[profiled] = _profile_curves(summit, report, profiled, values[profiled], scores)
    for group in spec.groups:  # Where an sd may be zero, its correlations may be anything.
        is_zero = limits[group.sds.start - first : group.sds.stop - first] == 0
        for k, (i, j) in enumerate(group.term.pairs, start=group.correlations.start - first):
            reach = np.abs(scores[(is_zero[i] | is_zero[j]) & (scores < 0)]).min(initial=np.inf)
            limits[k] = np.where(np.abs(scores) > reach - 1e-9, np.sign(scores), limits[k])
    return limits


def _profile_curves(summit: Summit, report: Report, parameters: Indices, estimates: Array, scores: Array) -> Array:
    """At a few scores each limit is searched for. Many are read off a curve through some knots."""
    knots, found = np.unique(scores[scores != 0]), np.zeros((len(parameters), 0))
    if len(knots) > len(_KNOTS) or np.any(np.abs(knots) < _NEAREST_KNOT):
        knots = _KNOTS
    if len(knots):
        found = _limits(summit, report, np.repeat(parameters, len(knots)), np.tile(knots, len(parameters)))
        found = found.reshape(len(parameters), -1)
    found, middle = np.where(knots < 0, np.fmin(found, estimates), np.fmax(found, estimates)), np.searchsorted(knots, 0)
    knots, found = np.insert(knots, middle, 0.0), np.insert(found, middle, estimates[:, 0], axis=1)
    if np.isin(scores, knots).all():
        return found[:, np.searchsorted(knots, scores)]
    from scipy.interpolate import PchipInterpolator  # It is slow to import.

    rising = np.minimum(np.maximum.accumulate(found, axis=1), _VAST)
    curves = PchipInterpolator(knots, rising, axis=1)(np.clip(scores, knots[0], knots[-1]))
    return np.clip(curves, rising[:, :1], rising[:, -1:])


def _limits(summit: Summit, report: Report, parameters: Indices, scores: Array) -> Array:
    """For each pair of a parameter, numbered among the sds and correlations, and a standard normal score."""
    count, tries = len(scores), 1 + _OTHER_STARTS * _is_near_boundary(summit)
    parameters, scores = np.tile(parameters, tries), np.tile(scores, tries)
    search, reaches = _LimitSearch(summit, report, parameters, np.sign(scores)), np.abs(scores)
    with np.errstate(all="ignore"):
        moves, inverses = search.starts(reaches)
        if tries > 1:
            moves[count:], inverses[count:] = search.scattered_starts(np.arange(count, len(scores)), reaches)
        heights, z = _furthest(search, reaches, moves, inverses)
        heights[count:][~(z - reaches < _LINEAR_REACH)[count:]] = -np.inf  # Those searches ended outside the region.
        limits = search.natural(np.tile(np.fmax.reduce(heights.reshape(tries, count)), tries))
    limits = np.where(search.starts_at_end, search.estimates, limits)
    return np.where(search.is_at_end(limits), np.where(search.is_sd, 0.0, np.sign(limits)), limits)[:count]


def _is_near_boundary(summit: Summit) -> bool:
    """A variance near zero has no slope to leave by, and may stand in for another, so one search is not enough."""
    diagonal = summit.criterion.groupings.diagonal
    errors = summit.criterion.theta_errors(summit.point)[diagonal]
    return len(summit.theta) > 1 and bool(np.any(np.abs(summit.theta[diagonal]) < _CLEAR_OF_ZERO * errors))


def _furthest(search: "_LimitSearch", reaches: Array, moves: Array, inverses: Array) -> tuple[Array, Array]:
    """From these starts: how high h goes where z has its ``reaches``, and the z at which each search ended."""
    targets = np.maximum(reaches - 1 / _STIFFNESS, reaches / 2)  # A search ends that far past, if h's slope is 1.
    going, stiffness = np.arange(len(reaches)), _STIFFNESS
    heights, z, slopes = np.empty((3, len(reaches)))
    for _ in range(_ROUNDS + 1):
        moves[going] = search.minima(going, targets[going], stiffness, moves[going], inverses[going])
        heights[going], z[going] = search.heights(moves[going], going)[0], search.z(moves[going], going)[0]
        slopes[going] = stiffness * np.maximum(z - targets, 0)[going]
        # At the end of its range h is stuck, and the slope says nothing. Aim so that the search comes off it.
        excess, stuck = z - reaches, search.is_at_end(search.natural(heights))
        is_long = np.abs(excess) * np.maximum(slopes, 1) > _LINEAR_REACH  # In z or in h.
        going = np.flatnonzero(np.where(stuck, excess > _PAST_THE_END, is_long))
        if not len(going):
            break
        stiffness *= _STIFFENING  # Where the profile bends upwards, a soft search jumps to and fro across its aim.
        targets[going] = (reaches - np.where(stuck, _LINEAR_REACH, slopes / stiffness))[going]
        moves[going] *= np.where(stuck[going], 0.8, 1.0)[:, None]
    return heights - slopes * np.maximum(z - reaches, -_LINEAR_REACH), z


class _LimitSearch:
    """A problem for each limit. Its moves are along the columns of the summit's root, and its h is to rise.

    An sd's h is log(sd^2 + error^2), which is smooth at zero, and about linear in z far from it. A correlation's
    is likewise atanh(r / (1 + error)).
    """

    def __init__(self, summit: Summit, report: Report, parameters: Indices, sides: Array) -> None:
        self.summit, self.report, self.parameters, self.sides = summit, report, parameters, sides
        self.criterion, self.root = summit.criterion.settled_at(summit.point), summit.searched_root
        labels, everyone = self.criterion.spec.parameters[self.criterion.theta], np.arange(len(sides))
        self.is_sd = np.array([labels[k].role == "sd" for k in parameters])
        self.axes = np.vstack([np.eye(len(self.root)), -np.eye(len(self.root))])
        self.estimates = self.report(summit.theta)[parameters]
        self.nearby = self._values(np.tile(self.axes, (len(sides), 1, 1)), everyone)
        self.errors = np.sqrt(np.sum((self.nearby - self.estimates[:, None]) ** 2, axis=1) / 2)
        inwards = self.estimates + np.where(self.is_sd | (self.estimates < 0), 1, -1) * self.errors
        self.centers, inside = self._line(np.column_stack([self.estimates, inwards]), everyone).T
        self.units = np.maximum(np.abs(inside - self.centers), _LEAST_UNIT)

    def _values(self, moves: Array, problems: Indices) -> Array:
        """At problems by steps by axes."""
        theta = self.summit.theta + moves @ self.root[-len(self.summit.theta) :].T
        return self.report(theta)[np.arange(len(problems)), :, self.parameters[problems]]

    def _line(self, values: Array, problems: Indices) -> Array:
        errors, is_sd = self.errors[problems, None], self.is_sd[problems, None]
        by_fisher = np.arctanh(np.where(is_sd, 0.0, values) / (1 + errors + _LEAST_ROOM))
        return np.where(is_sd, np.log(values**2 + errors**2), by_fisher)

    def heights(self, moves: Array, problems: Indices) -> tuple[Array, Array]:
        """h, from the estimate and in its standard errors, and its gradient."""
        probes = moves[:, None] + np.vstack([np.zeros(len(self.root)), _DIFFERENCE * self.axes])
        heights = self._line(self._values(probes, problems), problems) - self.centers[problems, None]
        heights = np.minimum(heights, _NO_LIMIT) * (self.sides / self.units)[problems, None]
        return heights[:, 0], np.subtract(*np.hsplit(heights[:, 1:], 2)) / (2 * _DIFFERENCE)

    def natural(self, heights: Array) -> Array:
        line = self.centers + self.sides * self.units * heights
        squares = np.where(line - self.centers > _NO_LIMIT - 1, np.inf, np.exp(line) - self.errors**2)
        return np.where(self.is_sd, np.sqrt(np.maximum(squares, 0)), (1 + self.errors + _LEAST_ROOM) * np.tanh(line))

    def is_at_end(self, values: Array) -> Mask:
        return np.where(self.is_sd, values**2 < _AT_END * self.errors**2, np.abs(values) > 1 - _AT_END * self.errors)

    @property
    def starts_at_end(self) -> Mask:
        """Which limits have nowhere to go, since the estimate is at that end of its range."""
        return self.is_at_end(self.estimates) & (self.sides == np.where(self.is_sd, -1, np.sign(self.estimates)))

    def z(self, moves: Array, problems: Indices) -> tuple[Array, Array]:
        """The signed root, and its gradient."""
        values, gradients = self.criterion(self.summit.point[self.criterion.searched] + moves @ self.root.T, problems)
        z = np.sqrt(np.maximum(2 * (values + self.summit.log_likelihood), 1e-12))
        return z, gradients @ self.root / z[:, None]

    def starts(self, reaches: Array) -> tuple[Array, Array]:
        """With guesses at the inverse Hessians. A boundary has no slope, so take the axis that leads furthest."""
        size = len(self.root)
        slopes = self.heights(np.zeros((len(reaches), size)), np.arange(len(reaches)))[1]
        furthest = self.axes[np.argmax(self.sides[:, None] * self.nearby, axis=1)] + 0.1
        directions = np.where(np.linalg.norm(slopes, axis=1, keepdims=True) > _LEAST_UNIT, slopes, furthest)
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        radial = directions[:, :, None] * directions[:, None]
        inverses = radial / _STIFFNESS + np.minimum(reaches, 1.0)[:, None, None] * (np.eye(size) - radial)
        # A lower limit starts short of where the sd would pass through zero and grow again.
        short = np.clip(0.7 * self.estimates / np.maximum(self.errors, 1e-300), 0.1, reaches)
        return directions * np.where(self.is_sd & (self.sides < 0), short, reaches)[:, None], inverses

    def scattered_starts(self, problems: Indices, reaches: Array) -> tuple[Array, Array]:
        """For each problem, the highest of a few random points about as far off as its limit, in rough errors."""
        rough = np.linalg.lstsq(self.root, self.criterion.rough_root(self.summit.point[None])[0])[0]
        scores = generator(0, "profile").standard_normal((len(problems), _CANDIDATES, len(rough)))
        candidates = reaches[problems, None, None] * scores @ rough.T / np.sqrt(len(rough))
        heights = self.sides[problems, None] * self._values(candidates, problems)
        best = candidates[np.arange(len(problems)), heights.argmax(axis=1)]
        return best, rough @ rough.T

    def minima(self, problems: Indices, targets: Array, stiffness: float, starts: Array, inverses: Array) -> Array:
        # z reaches its target on the far side of the peak too, and a long step must not settle there.
        floors = np.minimum(self.heights(starts, problems)[0], 0) - _FAR_SIDE

        def objective(moves: Array, which: Indices) -> tuple[Array, Array]:
            (height, slopes), (z, z_slopes) = self.heights(moves, problems[which]), self.z(moves, problems[which])
            excess = z - targets[which]
            values = np.where(height < floors[which], np.inf, stiffness * excess**2 / 2 - height)
            return values, stiffness * excess[:, None] * z_slopes - slopes

        return descend(objective, starts, inverses, _TOLERANCE).points
