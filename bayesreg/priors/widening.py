"""Widen a default prior wherever it would overrule clear data. docs/priors.md states the rule.

A default is scaled to a column's standard deviation, which one far row or a long tail can make far too large: with
doses from 0 to 1,000, a slope of 0.5 lies sixty prior standard deviations out. So the data are fitted without the
priors, and each default grows until it reaches that fit and no longer pulls on it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solve_triangular

from bayesreg.arguments import Array, Mask
from bayesreg.design.factorization import upper_triangle
from bayesreg.errors import FitError
from bayesreg.likelihood.likelihoods import Basis, Likelihoods
from bayesreg.likelihood.maxima import best_maximum
from bayesreg.likelihood.penalized import EffectColumn, NormalPrior, PenalizedFit, Regression, fit_penalized
from bayesreg.likelihood.resistant import resistant_fits
from bayesreg.parts.parameters import Parameter
from bayesreg.priors.defaults import Defaults
from bayesreg.priors.distributions import Distribution, Exponential, LogNormal, Normal
from bayesreg.priors.in_force import PriorsInForce

# How many standard errors the defaults may move an estimate. With few rows for each coefficient, maximum likelihood
# overshoots and shrinking it helps, so the allowance grows (Peduzzi and others, 1996, ask for ten events).
LEAST_PULL, MOST_PULL, AMPLE_ROWS = 0.5, 2.0, 10
# Under separation the defaults may cost this much log likelihood, and this share of all that separation gains.
SEPARATION_ALLOWANCE, SEPARATION_SHARE = 2.0, 0.2
_FEWEST_SPARE_ROWS = 3
_NEARLY_FLAT = 1e6
_MAX_ROUNDS = 40
_ROUGH = 0.02  # The squared last step of a rough climb, in standard errors.
# Down an endless slope, Newton's steps in eta are 1 under a log link, and as short as 0.2 under others.
_SETTLED_STEP, _SETTLED_LOG_STEP = 0.1, 0.5


@dataclass(frozen=True)
class _DataAlone:
    """Near its top the log likelihood of the coefficients b is ``-|rows @ b - target|^2 / 2``.

    ``scales`` holds an estimate of each later parameter, or NaN. ``widths`` are the usual ones, except that
    those of the ``separating`` slopes, which have no finite estimate, are final.
    """

    rows: Array
    target: Array
    scales: Array
    widths: Array
    separating: Mask


def widen_defaults(priors: PriorsInForce, defaults: Defaults) -> PriorsInForce:
    if len(defaults.parts.predictors) > 1:
        return priors
    parameters = priors.blocks.parameters
    qr, count = defaults.factorizations[0], len(defaults.factorizations[0].constant)
    no_dispersion = bool(defaults.family.parameters) and qr.rows - qr.rank < _FEWEST_SPARE_ROWS
    if defaults.response.values is None or not priors.defaults or not qr.rank or no_dispersion:
        return priors
    usual = [
        priors.marginals[index].distribution if index in priors.defaults else defaults.prior(index, parameter)
        for index, parameter in enumerate(parameters)
    ]
    center, widths = np.transpose([prior.arguments for prior in usual[:count]])
    if defaults.family.normal_errors and not defaults.encoded.groups:
        alone = _least_squares(priors, defaults, widths)
    else:
        alone = _maximum_likelihood(priors, parameters, defaults, usual)
    if alone is None:
        return priors
    is_default = np.array([index in priors.defaults for index in range(count)])
    widths = _yielding_widths(alone, center, is_default, _allowed_pull(defaults), aliased=qr.rank < count)
    wider = [*map(Normal, center, widths), *map(_reaching, usual[count:], alone.scales)]
    changed = {index: replace(priors.marginals[index], distribution=wider[index]) for index in priors.defaults}
    return replace(priors, marginals={**priors.marginals, **changed})


def _allowed_pull(defaults: Defaults) -> float:
    rows = float(defaults.factorizations[0].rows)
    if defaults.family.takes_trials and defaults.response.values is not None:
        successes = float(defaults.response.values.sum())
        rows = max(1.0, min(successes, float(defaults.response.trials.sum()) - successes))
    return min(MOST_PULL, LEAST_PULL * max(1.0, AMPLE_ROWS * defaults.factorizations[0].rank / rows))


def _reaching(prior: Distribution, estimate: float) -> Distribution:
    """The prior of a positive parameter, with the estimate no further out than its own scale."""
    if isinstance(prior, Exponential) and estimate * prior.rate > 1:
        return Exponential(1 / estimate)
    if isinstance(prior, LogNormal) and estimate > 0:
        return LogNormal(prior.mu, max(prior.sd, abs(math.log(estimate) - prior.mu) / 2))
    return prior


def _yielding_widths(alone: _DataAlone, center: Array, is_default: Mask, allowed: float, *, aliased: bool) -> Array:
    """Standard deviations under which no estimate moves by more than ``allowed`` standard errors."""
    # In units of the usual widths and about the priors' centre, so that the columns' units cannot matter.
    count = len(center)
    data = np.column_stack([alone.rows * alone.widths, alone.target - alone.rows @ center])
    flat = np.where(alone.separating, 1.0, _NEARLY_FLAT if aliased else _NEARLY_FLAT**2)
    is_default = is_default & ~alone.separating

    def fit_under(widths: Array) -> tuple[Array, Array]:
        """The coefficients, and a root of their covariance."""
        triangle = upper_triangle(np.vstack([data, np.eye(count, count + 1) / widths[:, None]]))
        root = solve_triangular(triangle[:-1, :-1], np.eye(count), check_finite=False)
        return root @ triangle[:-1, -1], root

    estimates, root = fit_under(flat)
    errors = np.linalg.norm(root, axis=1)
    # A prior as wide as an estimate is far moves it by z / (1 + z^2) standard errors, which is at most a half.
    widths = np.sqrt(np.maximum(1, estimates**2 - (allowed * errors) ** 2))
    # But pulls add up, as when every level of a factor is a contrast with one rare baseline.
    for _ in range(_MAX_ROUNDS):
        shrunk, root = fit_under(np.where(is_default, widths, flat))
        forces = is_default * shrunk / widths**2
        moved = np.abs(shrunk - estimates) > allowed * errors
        # Row j says how far each prior moves coefficient j.
        pulls = np.abs(root[moved] @ root.T * forces)
        if aliased and np.sum((data[:, :-1] @ (shrunk - estimates)) ** 2) > allowed**2 * count:
            pulls = np.vstack([pulls, np.abs(forces * shrunk)])  # Aliased coefficients have no errors of their own.
        culprits = np.any(pulls > pulls.max(axis=1, keepdims=True, initial=0) / 3, axis=0)
        if not culprits.any():
            break
        widths[culprits] *= 1.5
    return np.where(is_default, widths, 1.0) * alone.widths


def _least_squares(priors: PriorsInForce, defaults: Defaults, widths: Array) -> _DataAlone | None:
    qr = defaults.factorizations[0]
    if qr.fits_perfectly:
        return None
    sigma = qr.residual_norm / math.sqrt(qr.rows - qr.rank)
    triangle = qr.raw_triangle / sigma
    return _DataAlone(
        priors.columns(triangle[:, :-1]), triangle[:, -1], np.array([sigma]), widths, np.zeros(len(widths), dtype=bool)
    )


def _maximum_likelihood(
    priors: PriorsInForce, parameters: tuple[Parameter, ...], defaults: Defaults, usual: list[Distribution]
) -> _DataAlone | None:
    """The fit that ``glm()`` gives; with group terms, followed by a rough one that has their effects."""
    family, qr, predictors, y = (
        defaults.family,
        defaults.factorizations[0],
        defaults.encoded.mean,
        defaults.response.values,
    )
    assert y is not None
    center, widths = np.transpose([prior.arguments for prior in usual[: len(qr.constant)]])
    independent = predictors.matrix if qr.rank == len(center) else predictors.matrix[:, qr.independent]
    basis = qr.full_rank.orthonormal(independent)
    weighted = basis * defaults.response.weights[:, None] if family.takes_weights else basis
    to_basis = priors.columns(weighted.T @ predictors.matrix)
    rows = Regression(family, basis, predictors.offset, defaults.response, np.ones(len(y)))
    fit, drift, has_estimate = _without_priors(rows, to_basis @ center)
    moves = np.abs(np.linalg.lstsq(to_basis * widths, drift, rcond=None)[0]) if drift.any() else np.zeros(len(widths))
    separating = (moves > 1e-4 * moves.max()) & (qr.constant == 0)

    def fit_under(factor: float, start: Array, effects: Sequence[EffectColumn] = ()) -> PenalizedFit:
        """With nearly flat priors, but for the usual ones times ``factor`` on the slopes that separate."""
        root = upper_triangle((to_basis * widths * np.where(separating, factor, _NEARLY_FLAT)).T).T
        prior = NormalPrior(to_basis @ center, solve_triangular(root, np.eye(qr.rank), lower=True, check_finite=False))
        return fit_penalized(rows, prior, start, fit.parameters, effects)

    scales, factor = np.full(len(parameters) - len(center), np.nan), 1.0
    if separating.any():
        best = rows.log_likelihood(fit.eta, fit.parameters)
        fit = fit_under(1e-3, to_basis @ center)
        affordable = SEPARATION_ALLOWANCE + SEPARATION_SHARE * (best - rows.log_likelihood(fit.eta, fit.parameters))
        for factor in 2.0 ** np.arange(_MAX_ROUNDS):
            fit = fit_under(factor, fit.coefficients)
            if best - rows.log_likelihood(fit.eta, fit.parameters) <= affordable:
                break
    if predictors.groups:
        places, effects = _effect_columns(parameters, defaults, usual)
        fit = fit_under(factor, fit.coefficients, effects)
        scales[np.array(places) - len(center)] = [column.sd for column in fit.effects]
        has_estimate = has_estimate | (not family.discrete)  # Whatever the fit without groups made of it.
    scales[: len(fit.parameters)] = np.where(has_estimate, fit.parameters, np.nan)
    if not np.isfinite(fit.information).all():
        return None
    sizes, axes = np.linalg.eigh(fit.information)
    root = np.sqrt(np.maximum(sizes, 0))[:, None] * axes.T
    widths = np.where(separating, factor * widths, widths)
    return _DataAlone(root @ to_basis, root @ fit.coefficients, scales, widths, separating)


def _without_priors(rows: Regression, start: Array) -> tuple[PenalizedFit, Array, Mask]:
    """The fit, the direction in which separation would take it on, and which extras have an estimate."""
    family, count = rows.family, len(start)
    no_drift, every_extra = np.zeros(count), np.ones(len(family.parameters), dtype=bool)
    if family.resists_outliers:  # The usual widths already suit least squares; it is the resistant fit that may not.
        roots = np.sqrt(rows.response.weights)
        point = resistant_fits(rows.columns * roots[:, None], (rows.y - rows.offset) * roots)[0]
        eta = rows.columns @ point + rows.offset
        extras = rows.parameters_at(eta)
        information = (rows.columns.T * rows.weights_and_scores(eta, extras)[0]) @ rows.columns
        return PenalizedFit(point, extras, (), eta, information), no_drift, every_extra
    problem = Likelihoods.of(family, [Basis(None, rows.columns, rows.offset)], rows.response)
    try:
        maximum, _ = best_maximum(problem, tolerance=_ROUGH)
        # Separation and a far row both keep some row moving a whole step, and only full precision tells them apart.
        next_step = np.abs(rows.columns @ maximum.drift[0, :count]).max()
        unsettled = family.discrete and next_step > (_SETTLED_STEP if family.takes_trials else _SETTLED_LOG_STEP)
        if unsettled:
            maximum, _ = best_maximum(problem)
    except FitError:
        flat = NormalPrior(start, np.zeros((0, count)))
        return (
            fit_penalized(rows, flat, start, rows.parameters_at(rows.columns @ start + rows.offset)),
            no_drift,
            ~every_extra,
        )
    point, linear = maximum.points[0, :count], problem.linear(maximum.points)
    eta, information = rows.columns @ point + rows.offset, problem.information_at(maximum.points)[:count, :count]
    fit = PenalizedFit(point, np.ravel(problem.at(linear).parameters), (), eta, information)
    drift = maximum.drift[0, :count] if unsettled and maximum.separated[0] else no_drift
    # A rough climb can stop anywhere on its way to an edge, and then has a whole step still to take.
    still_rising = np.abs(maximum.drift[0, count:]) > _SETTLED_LOG_STEP
    at_edge = np.array([problem.at_edge(linear, number).item() for number in range(1, len(linear))], dtype=bool)
    return fit, drift, ~(at_edge | still_rising)


def _effect_columns(
    parameters: tuple[Parameter, ...], defaults: Defaults, usual: list[Distribution]
) -> tuple[list[int], list[EffectColumn]]:
    """The place of each group standard deviation, and its effects. The default's mean is the least sd of interest."""
    places = [index for index, parameter in enumerate(parameters) if parameter.role == "sd"]
    columns = []
    for index in places:
        rows = defaults.encoded.groups[parameters[index].group]
        assert rows is not None
        values, mean = rows.values[:, parameters[index].position], 1 / usual[index].arguments[0]
        columns.append(EffectColumn(rows.levels, values, np.zeros(rows.levels.max() + 1), sd=3 * mean, least_sd=mean))
    return places, columns
