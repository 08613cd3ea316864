"""Where a grouped posterior may have its peaks: rough fits to start from, and other places for single groups."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.arguments import Array, Indices, Mask
from bayesreg.bayes.clusters import cluster_fits
from bayesreg.bayes.rows import ReducedRows
from bayesreg.likelihood.penalized import EffectColumn, NormalPrior, PenalizedFit, Regression, fit_penalized
from bayesreg.likelihood.resistant import OUTLYING, resistant_changes
from bayesreg.likelihood.starts import resistant_starts, side_fits, trusting_fits
from bayesreg.spec import Spec

SCALE_JUMP = 4.0  # How far a start moves a scale, on the log scale.
SECOND_PEAK_LOG_ODDS = -4.0  # A group's second peak counts from about 2% of its mass.
NO_PRIOR = 1e-4  # A whitener this many times smaller leaves the fit to the data.
_NORMAL_MAD = 1.4826  # Times the median distance from the centre, this estimates a normal's standard deviation.
_SEPARATE = 3.0  # In log density: NUTS crosses a shallower valley by itself.


def rough_fits(rows: Regression, priors: Sequence[NormalPrior], columns: Sequence[EffectColumn]) -> list[PenalizedFit]:
    """Distinct fits, from least squares under each prior and, where there can be several peaks, from resistant starts.

    The coefficients are zero at the least-squares fit, and ``columns`` have the largest term first.
    """
    origin = np.zeros(rows.columns.shape[1])
    parameters = rows.parameters_at(rows.offset)
    fits = [fit_penalized(rows, prior, origin, parameters, columns) for prior in priors]
    fits += [fit_penalized(rows, priors[-1], fit, parameters, columns) for fit in trusting_fits(rows, origin)]
    if rows.family.several_peaks:
        for coefficients in _resistant_coefficients(rows, columns):
            for effects in _median_effects(rows, coefficients, columns):
                start = _parameters_off_the_medians(rows, coefficients, effects, parameters)
                fits.append(fit_penalized(rows, priors[-1], coefficients, start, effects))
    distinct: list[PenalizedFit] = []
    for fit in fits:
        if not any(_alike(rows, fit, other) for other in distinct):
            distinct.append(fit)
    return distinct


def partial_fits(
    spec: Spec, reduced: ReducedRows, rows: Regression, prior: NormalPrior, fits: Sequence[PenalizedFit]
) -> list[PenalizedFit]:
    """Fits that follow one side or one cluster of the rows, beside the effects of the first of the rough ``fits``."""
    first = fits[0]
    beside_effects = replace(rows, offset=first.eta - rows.columns @ first.coefficients)
    found = side_fits(beside_effects, first.coefficients, [part.matrix for part in reduced.encoded.predictors[1:]])
    found += cluster_fits(spec, beside_effects, prior, [fit.coefficients for fit in fits])
    return [
        replace(
            first,
            coefficients=fit.coefficients,
            parameters=fit.parameters,
            eta=beside_effects.offset + rows.columns @ fit.coefficients,
        )
        for fit in found
    ]


def _alike(rows: Regression, first: PenalizedFit, second: PenalizedFit) -> bool:
    """Whether no row's linear predictor is far apart in the two, for the noise that the tighter one has."""
    information = np.maximum(*(rows.at(fit.eta, fit.parameters).information() for fit in (first, second)))
    gaps = rows.counts * information * (first.eta - second.eta) ** 2
    effect_count = sum(len(column.effects) for column in first.effects)
    return bool(gaps.max() < OUTLYING**2 and gaps.sum() < OUTLYING**2 + effect_count / 4)


def _by_level(values: Array, levels: Indices) -> "pd.api.typing.DataFrameGroupBy":
    return pd.DataFrame(values).groupby(levels)


def _resistant_coefficients(rows: Regression, columns: Sequence[EffectColumn]) -> list[Array]:
    """From all rows together, and from the rows' distances from their groups' medians."""
    pooled = resistant_starts(rows, np.zeros(rows.columns.shape[1]))
    if not columns:
        return pooled
    table = np.column_stack([rows.columns, rows.linked_outcome - rows.offset - rows.columns @ pooled[0]])
    within = table - _by_level(table, columns[0].levels).transform("median").to_numpy()
    # What is left of a column that is constant within groups is rounding error.
    within[np.abs(within) < 1e-10 * np.abs(table).max(axis=0)] = 0
    varies = within.any(axis=1)
    if not within[:, :-1].any():
        return pooled
    changes = resistant_changes(
        within[varies, :-1], within[varies, -1], rows.response.weights[varies], rows.counts[varies]
    )
    return [*pooled, *(pooled[0] + changes)]


def _median_effects(rows: Regression, coefficients: Array, columns: Sequence[EffectColumn]) -> list[list[EffectColumn]]:
    """Each group's intercept at its median residual; and the same with outlying groups left to the errors' tails."""
    found: list[list[EffectColumn]] = []
    for limit in (math.inf, OUTLYING):
        residuals, effects, any_cut = rows.linked_outcome - rows.offset - rows.columns @ coefficients, [], False
        for column in columns:
            if column.values[0] and np.all(column.values == column.values[0]):
                medians = _by_level(residuals / column.values, column.levels).median()[0]
                medians = medians.reindex(range(len(column.effects)), fill_value=0.0).to_numpy()
                spread = max(_NORMAL_MAD * float(np.median(np.abs(medians))), 1e-150)
                cut = np.abs(medians) > limit * spread
                medians, any_cut = np.where(cut, 0.0, medians), any_cut or bool(cut.any())
                sd = max(math.sqrt(np.mean(medians**2)), 1e-150)
                column = replace(column, effects=medians, sd=sd, least_sd=sd / 100)
                residuals = residuals - column.contribution
            effects.append(column)
        if any_cut or not found:
            found.append(effects)
    return found


def _parameters_off_the_medians(
    rows: Regression, coefficients: Array, effects: list[EffectColumn], fallback: Array
) -> Array:
    """A row that is its group's median has no residual, and says nothing of the noise."""
    eta = rows.columns @ coefficients + rows.offset + sum(column.contribution for column in effects)
    telling = np.abs(rows.linked_outcome - eta) > 1e-12 * np.abs(eta)
    return rows.only(telling).parameters_at(eta[telling]) if telling.any() else fallback


@dataclass(frozen=True)
class OtherPlace:
    """For each level of one column of effects: the ``shift`` to its best other peak, and the log of that peak's mass
    over this one's, which is minus infinity where no deep valley leads to another."""

    shift: Array
    log_odds: Array

    def change_in_eta(self, column: EffectColumn, moving: Mask) -> Array:
        return np.where(moving, self.shift, 0.0)[column.levels] * column.values


def other_places(rows: Regression, eta: Array, parameters: Sequence[Any], column: EffectColumn) -> OtherPlace:
    """Under heavy-tailed errors a group's effect can follow some of its rows, or the others, or its prior."""
    count, residuals = len(column.effects), rows.y - eta
    best = OtherPlace(np.zeros(count), np.full(count, -np.inf))
    outlying = (np.abs(residuals) > OUTLYING * rows.at(eta, parameters).spread()) & (column.values != 0)
    shifts, levels = residuals[outlying] / column.values[outlying], column.levels[outlying]
    starts = [np.where(np.abs(column.effects) > 2 * column.sd, -column.effects, 0.0)]
    for side in (shifts > 0, shifts < 0):
        medians = _by_level(shifts[side], levels[side]).quantile(0.5, interpolation="lower")[0]
        starts.append(medians.reindex(range(count), fill_value=0.0).to_numpy())
    for start in starts:
        if start.any():
            members = start[column.levels] != 0
            part = replace(column, levels=column.levels[members], values=column.values[members])
            of_members = rows.at(eta, parameters)[members].parameters
            found = _climb_each_level(rows.only(members), eta[members], of_members, part, start)
            better = found.log_odds > best.log_odds
            best = OtherPlace(np.where(better, found.shift, best.shift), np.maximum(found.log_odds, best.log_odds))
    return best


def _climb_each_level(
    rows: Regression, eta: Array, parameters: Sequence[Any], column: EffectColumn, shift: Array
) -> OtherPlace:
    def total(by_row: Array) -> Array:
        return np.bincount(column.levels, by_row, len(shift))

    def moved(shift: Array) -> Array:
        return eta + shift[column.levels] * column.values

    def height(shift: Array) -> Array:
        densities = rows.at(moved(shift), parameters).log_density(rows.y)
        return total(rows.counts * densities) - ((column.effects + shift) / column.sd) ** 2 / 2

    def precision_and_slope(shift: Array) -> tuple[Array, Array]:
        weights, scores = rows.weights_and_scores(moved(shift), parameters)
        precision = total(weights * column.values**2) + column.sd**-2
        return precision, total(scores * column.values) - (column.effects + shift) / column.sd**2

    for _ in range(10):
        precision, slope = precision_and_slope(shift)
        shift = shift + slope / precision
    here, there = height(0 * shift), height(shift)
    valley = np.min([height(share * shift) for share in (0.1, 0.3, 0.5, 0.7, 0.9)], axis=0)
    log_odds = there - here + np.log(precision_and_slope(0 * shift)[0] / precision) / 2
    return OtherPlace(shift, np.where(np.minimum(here, there) - valley > _SEPARATE, log_odds, -np.inf))


def sds_under_given_correlations(spec: Spec) -> list[int]:
    """A correlation that the data contradict can be escaped by letting any one of its effects shrink to nothing."""
    given = [
        group for group in spec.groups if group.term.pairs and group.correlations.start not in spec.priors.defaults
    ]
    return [index for group in given for index in range(group.sds.start, group.sds.stop)]
