"""Starts for a link under which only some linear predictors give a possible mean."""

import numpy as np

from bayesreg.arguments import Array
from bayesreg.families.base import Family
from bayesreg.families.distribution import SATURATED

_MARGIN = 0.05  # The share of the way from the anchor to the end of the range that is left free.


def distance_inside(family: Family, eta: Array) -> Array:
    """To the nearer end of the link's range; negative outside it."""
    low, high = family.eta_range
    return np.minimum(eta - low, high - eta)


def log_barrier(family: Family, eta: Array) -> Array:
    """Like the log of that distance, but it does not go on pushing a row that is far inside. NaN outside."""
    return np.log(-np.expm1(-distance_inside(family, eta)))


def barrier_curvature_and_slope(family: Family, eta: Array) -> tuple[Array, Array]:
    low, high = family.eta_range
    push = 1 / np.expm1(np.minimum(distance_inside(family, eta), SATURATED))
    return push * (1 + push), np.where(eta - low < high - eta, push, -push)


def is_inside(family: Family, eta: Array) -> bool:
    return not family.link.is_bounded or bool(np.all(distance_inside(family, eta) > 0))


def moved_inside(family: Family, columns: Array, offset: Array, coefficients: Array, linked_outcome: Array) -> Array:
    """The ``coefficients``, drawn towards a level fit until every row is well within the link's range."""
    low, high = family.eta_range
    if not family.link.is_bounded or not len(coefficients):
        return coefficients
    eta, level, sizes = columns @ coefficients + offset, linked_outcome.mean(), np.abs(columns).max(axis=0) + 1e-300
    anchor = np.linalg.lstsq(columns / sizes, level - offset + np.zeros(len(eta)), rcond=None)[0] / sizes
    at_anchor = columns @ anchor + offset
    if at_anchor.min() <= low or at_anchor.max() >= high:  # Then allow for the most extreme offset.
        needed = level - (np.min(offset) if np.isfinite(low) else np.max(offset))
        anchor = np.linalg.lstsq(columns / sizes, np.full(len(eta), needed), rcond=None)[0] / sizes
        at_anchor = columns @ anchor + offset
    room = (1 - _MARGIN) * np.where(eta > at_anchor, high - at_anchor, at_anchor - low)
    share = np.min(room / np.maximum(np.abs(eta - at_anchor), 1e-150))
    return anchor + float(np.clip(share, 0, 1)) * (coefficients - anchor)
