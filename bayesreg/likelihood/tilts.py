"""Starts for several formulas, in which another parameter than the mean rises or falls steeply along one column.

Under ``sigma ~ x`` the rows at one end of x can be read as precise, and the mean then follows them, or as noisy, and
it ignores them. Each reading has its peak, and a climb from a level sigma finds only one.
"""

from collections.abc import Iterator

import numpy as np

from bayesreg.arguments import Array
from bayesreg.likelihood.likelihoods import Basis, Likelihoods, weighted_gram

_MOST_COLUMNS, _MOST_ROWS = 4, 3  # Of each formula; the farthest out.
_FEW_ROWS = 2000  # With more, a column is tilted only if one row has some leverage in it.
_SOME_LEVERAGE, _HIGH_LEVERAGE = 0.005, 0.05
_GENTLE, _STEEP = 4.0, 12.0  # On the link's scale, between the average row and the farthest.
_RISE_TO_EDGE = 6.0  # On the link's scale, for each standard deviation of the column.


def _leverage(column: Array) -> float:
    """Of the farthest row, in a centred column that is 1 there."""
    return float(1 / (column @ column))


def columns_to_tilt(matrix: Array) -> list[Array]:
    """Centred, and with the farthest row at a distance of 1. Columns of two values are left to ``side_fits``."""
    found = []
    for column in matrix.T:
        if np.any((column > column.min()) & (column < column.max())):
            centered = column - column.mean()
            centered /= np.abs(centered).max()
            if len(column) <= _FEW_ROWS or _leverage(centered) > _SOME_LEVERAGE:
                found.append(centered)
    return sorted(found, key=_leverage, reverse=True)[:_MOST_COLUMNS]


def _moves(basis: Basis, level: Array) -> Iterator[Array]:
    """Changes, row by row, to a linear predictor that stands at ``level``."""
    assert basis.parameter is not None
    assert basis.columns is not None
    tilted = columns_to_tilt(basis.columns if basis.matrix is None else basis.matrix)
    noise_slope = basis.parameter.log_noise_slope
    for column in (sign * each for each in tilted for sign in (1, -1)):
        yield _GENTLE * column
        if not noise_slope:  # Such as nu, which can be low at one end and at its edge in all the other rows.
            yield _RISE_TO_EDGE * (column - column.min()) / column.std() - level
        elif _leverage(column) > _HIGH_LEVERAGE:
            yield _STEEP * column
    if noise_slope and len(tilted) > 1:
        # A row can be far out in no single column. Its column of the hat matrix makes it precise at the least cost.
        leverages = np.einsum("ij,ij->i", basis.columns, basis.columns)
        for row in np.argsort(-leverages)[:_MOST_ROWS]:
            if leverages[row] > _HIGH_LEVERAGE:
                yield -_STEEP * noise_slope * (basis.columns @ basis.columns[row]) / leverages[row]


def _tilts(problem: Likelihoods, level: Array) -> Iterator[Array]:
    """Changes to the point ``level``."""
    for number in range(1, len(problem.formulas)):
        basis, places = problem.bases[number], problem.places[number]
        if basis.parameter is None or basis.parameter.stands_apart:
            continue
        for move in _moves(basis, basis.linear(level[places])):
            change = np.zeros(len(level))
            change[places] = problem.projected(number, move)
            yield change


def tilted_starts(problem: Likelihoods, level: Array, linked_outcome: Array) -> Array:
    """The point ``level`` under each tilt, with the mean refitted by least squares to the rows it then trusts."""
    points = level + np.reshape(list(_tilts(problem, level)), (-1, len(level)))
    if not len(points) or not problem.bases[0].width or problem.family.discrete:
        return points
    columns, linear = problem.formulas[0], problem.linear(points)
    with np.errstate(all="ignore"):
        weights = np.nan_to_num(problem.counts * problem.at(linear).information(), posinf=0.0)
    weights = np.broadcast_to(weights, linear[0].shape)
    pulls = (weights * (linked_outcome - linear[0])) @ columns
    points[:, problem.places[0]] += np.einsum("bij,bj->bi", np.linalg.pinv(weighted_gram(columns, weights)), pulls)
    return points
