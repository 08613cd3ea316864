"""Other places to climb from, for likelihoods on which a first least-squares fit can lead to the wrong peak."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayesreg.arguments import Array, Mask
from bayesreg.likelihood.penalized import Regression
from bayesreg.likelihood.resistant import resistant_changes

FAR_APART = 3.0  # Two starts whose linear predictors differ by less in every row lead to one peak.
_MOST_SIDES = 12
_ELSEWHERE = 1e-9  # The weight of the other rows, which settles only what a side's own leave open.
_DISAGREEMENT = 16.0  # In chi-squared, beyond two for each coefficient.


def _refitted(rows: Regression, coefficients: Array, trust: Array) -> Array:
    """The change that weighted least squares on the linked outcome makes, with each row trusted this much."""
    linked = rows.linked_outcome
    roots = np.sqrt(trust * rows.counts * rows.at(linked, rows.family.neutral_parameters()).information())
    weighted, residuals = rows.columns * roots[:, None], linked - rows.offset - rows.columns @ coefficients
    sizes = np.linalg.norm(weighted, axis=0) + 1e-300
    return np.linalg.lstsq(weighted / sizes, residuals * roots, rcond=None)[0] / sizes


def trusting_fits(rows: Regression, coefficients: Array, apart: float = FAR_APART) -> list[Array]:
    """The fit to the rows that the family trusts, if it doubts some and that fit is far from ``coefficients``."""
    if not np.ndim(trust := rows.family.start_trust(rows.y)):
        return []
    change = _refitted(rows, coefficients, np.asarray(trust))
    return [coefficients + change] if np.abs(rows.columns @ change).max() > apart else []


def resistant_starts(rows: Regression, coefficients: Array) -> list[Array]:
    """A fit to each set of rows that agree among themselves, if the family can have a peak for each."""
    if not rows.family.several_peaks:
        return []
    residuals = rows.linked_outcome - rows.offset - rows.columns @ coefficients
    weights = np.broadcast_to(rows.response.weights, len(residuals))
    return list(coefficients + resistant_changes(rows.columns, residuals, weights, rows.counts))


@dataclass(frozen=True)
class SideFit:
    """The mean's ``coefficients``, and rough values of each of the family's ``parameters``, which may be by row."""

    coefficients: Array
    parameters: Array


def side_fits(rows: Regression, coefficients: Array, matrices: Sequence[Array]) -> list[SideFit]:
    """Fits that follow one side of the data, and leave the other side's misfit to its noise.

    Under ``sigma ~ g``, a line that cannot suit both groups has a peak for each that it might follow. ``matrices`` are
    the columns of the predictors beside the mean's, which say what sides there can be.
    """
    if not matrices or rows.family.has_one_peak or all(each.stands_apart for each in rows.family.parameters):
        return []
    found, eta = [], rows.columns @ coefficients + rows.offset
    for side in _sides(np.hstack(matrices)):
        change = _refitted(rows, coefficients, np.where(side, 1.0, _ELSEWHERE))
        moved, followed = eta + rows.columns @ change, rows.only(side)
        inside, outside = followed.parameters_at(moved[side]), rows.only(~side).parameters_at(moved[~side])
        information = followed.counts * followed.at(moved[side], inside).information()
        has_spare_rows = followed.counts.sum() > len(coefficients) + 1
        if has_spare_rows and information @ (moved - eta)[side] ** 2 > _DISAGREEMENT + 2 * len(coefficients):
            found.append(SideFit(coefficients + change, np.where(side, inside[:, None], outside[:, None])))
    return found


def _sides(matrix: Array) -> list[Mask]:
    """Each kind of row, if there are few kinds; otherwise the lowest and the highest third of each column."""
    key = matrix / (np.abs(matrix).max(axis=0) + 1e-300) @ np.random.default_rng(0).random(matrix.shape[1])
    kinds = np.unique(key.round(12))
    if len(kinds) <= _MOST_SIDES:
        sides = [key.round(12) == kind for kind in kinds]
    else:
        sides = []
        for column in matrix.T[: _MOST_SIDES // 2]:
            low, high = np.quantile(column, [1 / 3, 2 / 3])
            sides += [column <= low, column >= high if high > column.min() else column > high]
    return [side for side in sides if side.any() and not side.all()]
