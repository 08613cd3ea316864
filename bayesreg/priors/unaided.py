"""What the data say without the default priors' aid, which is what those priors must not overrule."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from bayesreg.arguments import Array, Mask
from bayesreg.design.factorization import upper_triangle
from bayesreg.design.matrix import MEAN
from bayesreg.errors import FitError
from bayesreg.families.thresholds import FAR
from bayesreg.likelihood.inside import moved_inside
from bayesreg.likelihood.likelihoods import Basis, Likelihoods
from bayesreg.likelihood.maxima import best_maximum
from bayesreg.likelihood.penalized import EffectColumn, NormalPrior, PenalizedFit, Regression, fit_penalized
from bayesreg.priors.defaults import Defaults
from bayesreg.priors.distributions import Distribution
from bayesreg.priors.in_force import PriorsInForce

# Under separation the defaults may cost this much log likelihood, and this share of all that separation gains.
SEPARATION_ALLOWANCE, SEPARATION_SHARE = 2.0, 0.2
NEARLY_FLAT, NEARLY_FIXED = 1e6, 1e-3  # Times a usual width.
MOST_DOUBLINGS = 40
# The information about log(theta) is the squared z of 1 / theta. With less than this, the flat edge fits as well.
CLEAR_OF_EDGE = 4.0
_MOVED_SHARE = 1e-4
_ROUGH = 0.02  # The squared last step of a rough climb, in standard errors.
# Down an endless slope, Newton's steps in eta are 1 under a log link, and as short as 0.2 under others.
_SETTLED_STEP, _SETTLED_LOG_STEP = 0.1, 0.5


@dataclass(frozen=True)
class UnaidedFit:
    """Near its top the log likelihood of the coefficients b is ``-|rows @ b - target|^2 / 2``.

    ``scales`` holds an estimate of each later parameter, or NaN. ``widths`` are the usual ones, except that
    those of the ``separating`` slopes, which have no finite estimate, are final. It is ``aliased`` if the data leave
    some other combination of coefficients open.
    """

    rows: Array
    target: Array
    scales: Array
    widths: Array
    separating: Mask
    aliased: bool


@dataclass(frozen=True)
class BasisPriors:
    """One predictor's usual priors, beside the orthonormal ``columns`` in which it is fitted.

    ``to_basis`` times coefficients in the priors' coordinates is their coordinates there.
    """

    columns: Array
    to_basis: Array
    center: Array
    widths: Array

    @classmethod
    def of(cls, number: int, priors: PriorsInForce, defaults: Defaults, usual: list[Distribution]) -> "BasisPriors":
        predictor, matrix = defaults.parts.predictors[number], defaults.encoded.predictors[number].matrix
        columns = weighted = defaults.factorizations[number].independent_basis(matrix)
        if predictor.parameter == MEAN and defaults.family.takes_weights:
            weighted = columns * defaults.response.weights[:, None]
        if np.ndim(defaults.response.frequencies):
            weighted = weighted * defaults.response.frequencies[:, None]
        center, widths = np.reshape([prior.arguments for prior in usual[predictor.coefficients.places]], (-1, 2)).T
        if (qr := defaults.factorizations[number]).implied_constant:
            matrix = matrix - qr.shift
        return cls(columns, priors.reduced_columns(weighted.T @ matrix, predictor.parameter), center, widths)

    def moved_by(self, directions: Array) -> Mask:
        """Which coefficients any of these directions moves. They are columns, in the basis' coordinates."""
        if not directions.any():
            return np.zeros(len(self.widths), dtype=bool)
        moves = np.abs(np.linalg.lstsq(self.to_basis * self.widths, directions, rcond=None)[0])
        return np.asarray(np.any(moves > _MOVED_SHARE * moves.max(axis=0), axis=1))

    def nearly_flat(self, separating: Mask, factor: float) -> NormalPrior:
        """Nearly flat priors, but for the usual ones times ``factor`` on the coefficients that separate."""
        root = upper_triangle((self.to_basis * self.widths * np.where(separating, factor, NEARLY_FLAT)).T).T
        whitener = solve_triangular(root, np.eye(len(root)), lower=True, check_finite=False)
        return NormalPrior(self.to_basis @ self.center, whitener)


def affordable_loss(gain: float) -> float:
    """The log likelihood that the defaults may cost, where separation has this much to gain."""
    return SEPARATION_ALLOWANCE + SEPARATION_SHARE * gain


def square_root(information: Array) -> Array:
    """R with R'R the information, of which any negative part is dropped."""
    sizes, axes = np.linalg.eigh(information)
    return np.sqrt(np.maximum(sizes, 0))[:, None] * axes.T


def fit_one_formula(priors: PriorsInForce, defaults: Defaults, usual: list[Distribution]) -> UnaidedFit | None:
    """``usual`` has every parameter's default before any widening. None if the data give no fit."""
    if not defaults.family.normal_errors or defaults.encoded.groups:
        return _maximum_likelihood(priors, defaults, usual)
    qr = defaults.factorizations[0]
    if qr.fits_perfectly:
        return None
    widths = np.array([prior.arguments[1] for prior in usual[priors.blocks.coefficients]])
    sigma = qr.residual_norm / math.sqrt(defaults.case_count - qr.rank)
    triangle, none = qr.raw_triangle / sigma, np.zeros(len(widths), dtype=bool)
    rows = priors.columns(triangle[:, :-1])
    return UnaidedFit(rows, triangle[:, -1], np.array([sigma]), widths, none, qr.rank < len(widths))


def _maximum_likelihood(priors: PriorsInForce, defaults: Defaults, usual: list[Distribution]) -> UnaidedFit | None:
    """The fit that ``glm()`` gives; with group terms, followed by a rough one that has their effects."""
    family, qr, basis = defaults.family, defaults.factorizations[0], BasisPriors.of(0, priors, defaults, usual)
    rows = Regression(
        family,
        basis.columns,
        defaults.encoded.mean.offset,
        defaults.response,
        np.ones(qr.rows) * defaults.response.frequencies,
    )
    start, count = basis.to_basis @ basis.center, len(basis.center)
    if family.link.is_bounded:
        start = moved_inside(family, rows.columns, rows.offset, start, rows.linked_outcome)
    fit, drift, has_estimate = _without_priors(defaults, rows, start)
    separating = basis.moved_by(drift[:, None]) & (qr.constant == 0)

    def fit_under(factor: float, start: Array, effects: Sequence[EffectColumn] = ()) -> PenalizedFit:
        parameters = fit.parameters
        if family.thresholds_replace_intercept:  # Those of the last fit may have run off with its coefficients.
            parameters = rows.parameters_at(rows.columns @ start + rows.offset)
        return fit_penalized(rows, basis.nearly_flat(separating, factor), start, parameters, effects)

    scales, factor = np.full(len(usual) - count, np.nan), 1.0
    if separating.any():
        best = rows.log_likelihood(fit.eta, fit.parameters)
        fit = fit_under(NEARLY_FIXED, start)
        affordable = affordable_loss(best - rows.log_likelihood(fit.eta, fit.parameters))
        for factor in 2.0 ** np.arange(MOST_DOUBLINGS):
            fit = fit_under(factor, fit.coefficients)
            if best - rows.log_likelihood(fit.eta, fit.parameters) <= affordable:
                break
    if defaults.encoded.groups:
        effects = effect_columns(MEAN, defaults, usual)
        fit = fit_under(factor, fit.coefficients, list(effects.values()))
        scales[np.array(list(effects)) - count] = [column.sd for column in fit.effects]
        has_estimate = has_estimate | family.noise_can_vanish  # Whatever the fit without groups made of it.
    if family.thresholds_replace_intercept and separating.any():
        has_estimate = np.ones_like(has_estimate)  # They are now those of the fit that the priors have tamed.
    scales[: len(fit.parameters)] = np.where(has_estimate, fit.parameters, np.nan)
    if not np.isfinite(fit.information).all():
        return None
    root, widths = square_root(fit.information), np.where(separating, factor * basis.widths, basis.widths)
    return UnaidedFit(root @ basis.to_basis, root @ fit.coefficients, scales, widths, separating, qr.rank < count)


def _without_priors(defaults: Defaults, rows: Regression, start: Array) -> tuple[PenalizedFit, Array, Mask]:
    """The fit, the direction in which separation would take it on, and which scalars have an estimate."""
    family, count = rows.family, len(start)
    no_drift, every_scalar = np.zeros(count), np.ones(len(family.parameters), dtype=bool)
    if family.resists_outliers:  # The usual widths already suit least squares; it is the resistant fit that may not.
        point = defaults.resistant_fits[0]
        eta = rows.columns @ point + rows.offset
        scalars = rows.parameters_at(eta)
        information = (rows.columns.T * rows.weights_and_scores(eta, scalars)[0]) @ rows.columns
        return PenalizedFit(point, scalars, (), eta, information), no_drift, every_scalar
    problem = Likelihoods.of(family, [Basis(None, rows.columns, rows.offset)], rows.response)
    try:
        maximum, _ = best_maximum(problem, tolerance=_ROUGH)
        # Separation and a far row both keep some row moving a whole step, and only full precision tells them apart.
        next_step = np.abs(rows.columns @ maximum.drift[0, :count]).max()
        longest = _SETTLED_LOG_STEP if family.link.name == "log" and family.discrete else _SETTLED_STEP
        unsettled = family.can_separate and (family.eta_has_own_unit or next_step > longest)
        if unsettled:
            maximum, _ = best_maximum(problem)
    except FitError:
        flat = NormalPrior(start, np.zeros((0, count)))
        return (
            fit_penalized(rows, flat, start, rows.parameters_at(rows.columns @ start + rows.offset)),
            no_drift,
            ~every_scalar,
        )
    point, linear = maximum.points[0, :count], problem.linear(maximum.points)
    eta, information = rows.columns @ point + rows.offset, problem.information_at(maximum.points)
    fit = PenalizedFit(point, np.ravel(problem.at(linear).parameters), (), eta, information[:count, :count])
    drift = maximum.drift[0, :count] if unsettled and maximum.separated[0] else no_drift
    # A rough climb can stop anywhere on its way to an edge, and then has a whole step still to take.
    still_rising = np.abs(maximum.drift[0, count:]) > _SETTLED_LOG_STEP
    at_edge = np.array([problem.at_edge(linear, number).item() for number in range(1, len(linear))], dtype=bool)
    levels_off = np.array([parameter.levels_off for parameter in family.parameters], dtype=bool)
    near_edge = levels_off & (np.diag(information)[count:] < CLEAR_OF_EDGE)
    return fit, drift, ~(at_edge | still_rising | near_edge | (np.abs(fit.parameters) == FAR))


def effect_columns(described: str, defaults: Defaults, usual: list[Distribution]) -> dict[int, EffectColumn]:
    """One predictor's effects, by the place of their sd. The default's mean is the least sd of interest."""
    columns = {}
    for index, parameter in enumerate(defaults.parts.blocks.parameters):
        if parameter.role == "sd" and parameter.describes == described:
            rows = defaults.encoded.groups[parameter.group]
            assert rows is not None
            values, mean = rows.values[:, parameter.position], 1 / usual[index].arguments[0]
            effects = np.zeros(rows.levels.max() + 1)
            columns[index] = EffectColumn(rows.levels, values, effects, sd=3 * mean, least_sd=mean)
    return columns
