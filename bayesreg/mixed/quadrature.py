"""Adaptive Gauss-Hermite quadrature, which says how far Laplace's approximation is off, and can take its place.

About its mode, a level's v has the precision B = L L'. Put v = mode + L'^-1 z, and let h(z) be the log density's rise
from the mode. Laplace takes h = -|z|^2 / 2, so the log likelihood lacks log E exp(h(z) + |z|^2 / 2) for each level.
With one grouping that is exact. With several, each is corrected with the others held at their modes.
"""

import functools
import itertools

import numpy as np
from scipy import special

from bayesreg.arguments import Array, Indices
from bayesreg.mixed.criterion import inverse_cholesky
from bayesreg.mixed.groupings import Grouping, by_rows
from bayesreg.mixed.laplace import AtMode, LaplaceCriterion

QUADRATURE = "quadrature"
# Along each axis, by the number of a level's effects: to check Laplace, to fit, and to check that fit.
FEW_NODES = {1: 9, 2: 5, 3: 3, 4: 3}
MANY_NODES = {1: 25, 2: 11, 3: 7}
MOST_NODES = {1: 61, 2: 21, 3: 11}
_DIFFERENCE = 1e-3  # In rough standard errors.


@functools.cache
def _rule(width: int, count: int) -> tuple[Array, Array]:
    """Nodes by axes, and the log of each node's weight times exp(|z|^2 / 2)."""
    scores, weights = special.roots_hermitenorm(count)
    grid = np.array(list(itertools.product(range(count), repeat=width)))
    return scores[grid], (np.log(weights / weights.sum()) + scores**2 / 2)[grid].sum(axis=1)


def _level_corrections(criterion: LaplaceCriterion, mode: AtMode, grouping: Grouping, count: int) -> Array:
    """Problems by levels."""
    precision, number = criterion.precision, criterion.groupings.all.index(grouping)
    own = next(each for each in precision.pairs if each.first == each.second == number)
    spread = inverse_cholesky(own.blocks(precision.turned(mode.cross_products, mode.roots)) + np.eye(grouping.width))
    v, likelihoods = grouping.by_level(mode.v), mode.likelihoods
    # For each predictor, how a row moves with its level's z.
    in_rows = (spread @ mode.roots[number].mT[:, None])[:, grouping.codes]
    moves = {
        axis: np.einsum("pnij,nj->ipn", in_rows, grouping.columns * (grouping.axes == axis))
        for axis in set(grouping.axes.tolist())
    }
    by_level = by_rows(np.ones((len(grouping.codes), 1)), grouping.codes, grouping.levels).T
    total = np.full(v.shape[:2], -np.inf)
    for z, log_weight in zip(*_rule(grouping.width, count), strict=True):
        linear = [part + np.tensordot(z, moves[k], 1) if k in moves else part for k, part in enumerate(mode.linear)]
        rises, step = likelihoods.counts * (likelihoods.rows(linear) - mode.rows), z @ spread
        rise = (by_level @ np.where(np.isnan(rises), -np.inf, rises).T).T - np.sum(step * (v + step / 2), axis=2)
        total = np.logaddexp(total, rise + log_weight)
    return total


def corrections(criterion: LaplaceCriterion, mode: AtMode, problems: Indices, nodes: dict[int, int]) -> Array:
    """Problems by the levels of every grouping that is narrow enough: what each adds to the log likelihood."""
    found = [np.zeros((len(problems), 0))]
    for each in criterion.groupings.all:
        if each.width in nodes:
            found.append(_level_corrections(criterion, mode, each, nodes[each.width]))
            if criterion.copies:
                found[-1] *= criterion.copies.effects[problems, each.places][:, :: each.width]
    return np.hstack(found)


def correction_slopes(
    criterion: LaplaceCriterion, points: Array, problems: Indices, axes: Array, nodes: dict[int, int]
) -> Array:
    """Problems by ``axes``: the slope of the whole correction along each of those columns."""
    steps = _DIFFERENCE * np.vstack([axes.T, -axes.T])
    moved, owners = (points[:, None] + steps).reshape(-1, points.shape[1]), np.repeat(problems, len(steps))
    totals = [
        corrections(criterion, criterion.mode(moved[part], owners[part], keep=False), owners[part], nodes).sum(axis=1)
        for part in criterion.batches(len(moved))
    ]
    return np.subtract(*np.hsplit(np.concatenate(totals).reshape(len(points), -1), 2)) / (2 * _DIFFERENCE)


class QuadratureCriterion(LaplaceCriterion):
    """For one grouping. Its gradient is Laplace's, and the correction's by differences along some ``axes``."""

    method = QUADRATURE

    def __init__(self, laplace: LaplaceCriterion, axes: Array) -> None:
        vars(self).update(vars(laplace.resampled(None, None)))
        unmoved = ~axes.any(axis=0)  # A scalar at its edge has no column.
        self.axes = axes[:, ~unmoved]

    def evaluate(self, searched: Array, problems: Indices) -> tuple[Array, Array]:
        values, gradients = super().evaluate(searched, problems)
        values -= corrections(self, self.mode(searched, problems), problems, MANY_NODES).sum(axis=1)
        slopes = correction_slopes(self, searched, problems, self.axes, MANY_NODES)
        return values, gradients - slopes @ np.linalg.pinv(self.axes)
