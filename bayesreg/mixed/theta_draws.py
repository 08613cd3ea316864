"""Give draws of theta the skew of the profile likelihood, which a normal approximation or a few groups' resamples lack.

Each standard deviation is moved to the profile's quantile of the same rank. That is done for the scaled columns, where
a varying intercept is at the centre of the data. At year zero, the intercept's sd and the slope's all but cancel each
other, and moving them one at a time would undo that.
"""

import numpy as np

from bayesreg.arguments import Array
from bayesreg.mixed.groupings import ScaledTerm
from bayesreg.mixed.profiles import group_quantiles
from bayesreg.mixed.summit import Summit

_NEARLY_PERFECT = 0.999


def as_profiled(summit: Summit, theta: Array) -> Array:
    """``theta`` is draws by its entries. A term's one correlation is moved too; several might then not fit together."""
    _, profiled = _drawn_and_profiled(summit, theta)
    return _with_parameters(summit, theta, profiled)


def no_lower_than_profiled(summit: Summit, theta: Array) -> Array:
    """Only the upper half of each sd's draws is moved, and only up."""
    drawn, profiled = _drawn_and_profiled(summit, theta)
    parameters = summit.criterion.spec.parameters[summit.criterion.theta]
    may_rise = (profiled > np.median(profiled, axis=0)) & np.array([each.role == "sd" for each in parameters])
    return _with_parameters(summit, theta, np.where(may_rise, np.maximum(drawn, profiled), drawn))


def _drawn_and_profiled(summit: Summit, theta: Array) -> tuple[Array, Array]:
    """Each is draws by the scaled columns' sds and correlations."""
    drawn = summit.criterion.groupings.reported(theta, scaled=True)
    limits = group_quantiles(summit, (np.arange(len(theta)) + 0.5) / len(theta), scaled=True).T
    ranks = np.argsort(np.argsort(drawn, axis=0, kind="stable"), axis=0)
    return drawn, np.take_along_axis(limits, ranks, axis=0)


def _with_parameters(summit: Summit, theta: Array, wanted: Array) -> Array:
    moved, first = theta.copy(), summit.criterion.theta.start
    for term in summit.criterion.groupings.terms:
        own = wanted[:, term.group.sds.start - first : term.group.correlations.stop - first]
        root = own[:, : term.width, None] * _directions(term, theta, own[:, term.width :])
        moved[:, term.theta] = root[:, term.entries[0], term.entries[1]]
    return moved


def _directions(term: ScaledTerm, theta: Array, correlations: Array) -> Array:
    """The rows of Lambda, each of length 1. An effect that did not vary is independent of the others."""
    root = term.root(theta)
    lengths = np.linalg.norm(root, axis=2, keepdims=True)
    directions = np.where(lengths > 0, root / np.where(lengths > 0, lengths, 1.0), np.eye(term.width))
    if term.width == 2:
        correlation = np.clip(correlations[:, 0], -_NEARLY_PERFECT, _NEARLY_PERFECT)
        directions[:, 0, 0], directions[:, 1] = 1.0, np.column_stack([correlation, np.sqrt(1 - correlation**2)])
    return directions
