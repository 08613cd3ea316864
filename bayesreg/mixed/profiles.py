"""Profile-likelihood limits for the standard deviations and correlations of group terms.

A limit is the furthest that a parameter h goes while the signed root z(x) = sqrt(2 (peak - log likelihood)) stays at a
normal quantile q. It is found in one search, as the minimum of -h(x) + stiffness (z(x) - q)^2 / 2. That minimum is on
the profile curve, a little past q, where h has the slope stiffness (z - q) in z; so one linear step leads back to q.
"""

import numpy as np
from scipy import special

from bayesreg.arguments import Array, Indices
from bayesreg.mixed.descent import descend
from bayesreg.mixed.summit import Summit

_WELL_KNOWN = 0.08  # With a smaller error in the log of an sd, or in Fisher's z, a profile adds nothing.
_KNOTS, _NEAREST_KNOT = np.array([-4.0, -3.0, -1.96, -1.0, 1.0, 1.96, 3.0, 4.0]), 0.1
_VAST = 1e100
_STIFFNESS = 10.0  # Where h is in its standard errors.
_TOLERANCE = 2e-5
_DIFFERENCE = 1e-5
_AT_END = 2e-3  # A limit this close to the end of its range, in standard errors, is that end.
_NO_LIMIT = 14.0  # The log of a variance, beside that at the peak.


def scaled_chi(sd: Array | float, log_error: Array | float, probabilities: Array) -> Array:
    """Limits for an sd whose square is a multiple of a chi-squared, given the standard error of its log."""
    df = 1 / (2 * log_error**2)
    return sd * np.sqrt(df / special.chdtri(df, probabilities))


def group_quantiles(summit: Summit, std_errors: Array, probabilities: Array) -> Array:
    """The sds and correlations, by probabilities. One that is well known needs no profile."""
    spec, first, scores = summit.criterion.spec, summit.criterion.theta.start, special.ndtri(probabilities)
    values = summit.criterion.groupings.reported(summit.theta)[:, None]
    is_sd = np.array([each.role == "sd" for each in spec.parameters[first:]])[:, None]
    with np.errstate(all="ignore"):
        errors = std_errors[:, None] / np.where(is_sd, values, 1 - values**2)
        by_fisher = np.tanh(np.arctanh(values) + errors * scores)
        limits = np.where(is_sd, scaled_chi(values, errors, probabilities), by_fisher)
    if len(profiled := np.flatnonzero(~(errors[:, 0] < _WELL_KNOWN))):
        limits[profiled] = _profile_curves(summit, profiled, values[profiled], scores)
    for group in spec.groups:  # Where an sd may be zero, its correlations may be anything.
        is_zero = limits[group.sds.start - first : group.sds.stop - first] == 0
        for k, (i, j) in enumerate(group.term.pairs, start=group.correlations.start - first):
            reach = np.abs(scores[(is_zero[i] | is_zero[j]) & (scores < 0)]).min(initial=np.inf)
            limits[k] = np.where(np.abs(scores) > reach - 1e-9, np.sign(scores), limits[k])
    return limits


def _profile_curves(summit: Summit, parameters: Indices, estimates: Array, scores: Array) -> Array:
    """At a few scores each limit is searched for. Many are read off a curve through some knots."""
    knots, found = np.unique(scores[scores != 0]), np.zeros((len(parameters), 0))
    if len(knots) > len(_KNOTS) or np.any(np.abs(knots) < _NEAREST_KNOT):
        knots = _KNOTS
    if len(knots):
        found = _limits(summit, np.repeat(parameters, len(knots)), np.tile(knots, len(parameters)))
        found = found.reshape(len(parameters), -1)
    found, middle = np.where(knots < 0, np.fmin(found, estimates), np.fmax(found, estimates)), np.searchsorted(knots, 0)
    knots, found = np.insert(knots, middle, 0.0), np.insert(found, middle, estimates[:, 0], axis=1)
    if np.isin(scores, knots).all():
        return found[:, np.searchsorted(knots, scores)]
    from scipy.interpolate import PchipInterpolator  # It is slow to import.

    rising = np.minimum(np.maximum.accumulate(found, axis=1), _VAST)
    curves = PchipInterpolator(knots, rising, axis=1)(np.clip(scores, knots[0], knots[-1]))
    return np.clip(curves, rising[:, :1], rising[:, -1:])


def _limits(summit: Summit, parameters: Indices, scores: Array) -> Array:
    """For each pair of a parameter, numbered among the sds and correlations, and a standard normal score."""
    criterion, root = summit.criterion.settled_at(summit.point), summit.searched_root
    groupings, peak, size = criterion.groupings, summit.point[criterion.searched], len(root)
    theta_root, labels = root[-groupings.theta_size :], criterion.spec.parameters[criterion.theta]
    is_sd = np.array([labels[k].role == "sd" for k in parameters])
    sides, reaches = np.sign(scores), np.abs(scores)

    def natural(moves: Array, problems: Indices) -> Array:
        """At problems by steps by axes of ``root``."""
        found = groupings.reported(summit.theta + moves @ theta_root.T)
        return found[np.arange(len(problems)), :, parameters[problems]]

    everyone, axes = np.arange(len(parameters)), np.vstack([np.eye(size), -np.eye(size)])
    estimates, nearby = (
        groupings.reported(summit.theta)[parameters],
        natural(np.tile(axes, (len(scores), 1, 1)), everyone),
    )
    errors = np.sqrt(np.sum((nearby - estimates[:, None]) ** 2, axis=1) / 2)

    # An sd is taken as log(sd^2 + error^2), which is smooth at zero and about linear in z far from it.
    def line(values: Array, problems: Indices) -> Array:
        return np.where(is_sd[problems, None], np.log(values**2 + errors[problems, None] ** 2), values)

    centers = line(estimates[:, None], everyone)[:, 0]
    units = np.where(is_sd, line((estimates + errors)[:, None], everyone)[:, 0] - centers, np.maximum(errors, 1e-3))
    probes = np.vstack([np.zeros(size), _DIFFERENCE * axes])

    def pulled(moves: Array, problems: Indices) -> tuple[Array, Array]:
        """h, signed so that it is to rise, and its gradient."""
        heights = line(natural(moves[:, None] + probes, problems), problems) - centers[problems, None]
        heights = np.minimum(heights, _NO_LIMIT) * (sides / units)[problems, None]
        return heights[:, 0], np.subtract(*np.hsplit(heights[:, 1:], 2)) / (2 * _DIFFERENCE)

    def signed_roots(moves: Array, problems: Indices) -> tuple[Array, Array]:
        values, gradients = criterion(peak + moves @ root.T, problems)
        z = np.sqrt(np.maximum(2 * (values + summit.log_likelihood), 1e-12))
        return z, gradients @ root / z[:, None]

    def objective(moves: Array, problems: Indices) -> tuple[Array, Array]:
        (height, slopes), (z, z_slopes) = pulled(moves, problems), signed_roots(moves, problems)
        excess = z - reaches[problems]
        return _STIFFNESS * excess**2 / 2 - height, _STIFFNESS * excess[:, None] * z_slopes - slopes

    # Start along the slope; or on a boundary, where there is none, along the axis that leads furthest.
    slopes = pulled(np.zeros((len(scores), size)), everyone)[1]
    lengths = np.linalg.norm(slopes, axis=1, keepdims=True)
    furthest = axes[np.argmax(sides[:, None] * nearby, axis=1)] + 0.1
    directions = np.where(lengths > 1e-3, slopes, furthest)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    radial = directions[:, :, None] * directions[:, None]
    inverse = radial / _STIFFNESS + np.minimum(reaches, 1.0)[:, None, None] * (np.eye(size) - radial)
    # A lower limit stops short of where the sd would pass through zero and grow again.
    distances = np.where(is_sd & (sides < 0), np.clip(0.7 * estimates / errors, 0.1, reaches), reaches)
    found = descend(objective, directions * distances[:, None], inverse, _TOLERANCE).points
    with np.errstate(all="ignore"):
        heights, excess = pulled(found, everyone)[0], signed_roots(found, everyone)[0] - reaches
        ends = centers + sides * units * (heights - _STIFFNESS * np.maximum(excess, 0) ** 2)
        squares = np.where(ends - centers > _NO_LIMIT - 1, np.inf, np.exp(ends) - errors**2)
        sds = np.where(squares < _AT_END * errors**2, 0.0, np.sqrt(squares))
    return np.where(is_sd, sds, np.where(np.abs(ends) > 1 - _AT_END * units, np.sign(ends), ends))
