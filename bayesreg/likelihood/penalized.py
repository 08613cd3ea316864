"""A quick fit under a normal prior, with group effects if there are any: a guide for default priors and for starts.

It is penalised iteratively reweighted least squares. Each column of each group term is taken as a set of
independent effects, and is updated in turn together with the coefficients. With weights w and working response z,
the effect of level j is

    u[j] = sum(w v (z - X b)) / (sum(w v^2) + 1 / sd^2),    summing over that level's rows,

and putting this back leaves a small least-squares problem in the coefficients b alone.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from bayesreg.arguments import Array, Indices, Mask
from bayesreg.families.base import Family
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.families.response import Response
from bayesreg.likelihood.inside import barrier_curvature_and_slope, is_inside, log_barrier, moved_inside
from bayesreg.likelihood.likelihoods import row_scores
from bayesreg.likelihood.newton import FAIR_SHARE

_MAX_SWEEPS = 40
_MAX_HALVINGS = 30
_BARRIER_CASES = 3.0  # In all it weighs as much as this many cases, and so hardly moves the fit.
_SETTLED = 0.05  # A sweep that gains less log likelihood than this, for each hundred effects, is the last.
_SETTLED_LEAST_SQUARES = 2.0  # A quadratic has no long slope to be crept down.


@dataclass(frozen=True)
class Regression:
    """Rows of a likelihood, row i counting ``counts[i]`` times. ``columns`` should be well conditioned."""

    family: Family
    columns: Array
    offset: Array
    response: Response
    counts: Array

    @property
    def y(self) -> Array:
        return self.response.y

    @property
    def linked_outcome(self) -> Array:
        """The outcome on the scale of the linear predictor."""
        return self.family.start_eta(self.response)

    def only(self, rows: Mask) -> "Regression":
        return Regression(self.family, self.columns[rows], self.offset[rows], self.response[rows], self.counts[rows])

    def at(self, eta: Array, parameters: Iterable[Any]) -> OutcomeDistribution:
        return self.family.at(eta, list(parameters), self.response)

    @property
    def barrier(self) -> float:
        """Under a bounded link: the weight, in each case, of a term that lets a climb slide along the boundary."""
        return _BARRIER_CASES / max(float(self.counts.sum()), 100.0)

    def log_likelihood(self, eta: Array, parameters: Iterable[Any]) -> float:
        total = float(self.counts @ self.at(eta, parameters).log_density(self.y))
        if self.family.link.is_bounded:
            with np.errstate(all="ignore"):
                total += self.barrier * float(self.counts @ log_barrier(self.family, eta))
        return total if math.isfinite(total) else -math.inf

    def weights_and_scores(self, eta: Array, parameters: Iterable[Any]) -> tuple[Array, Array]:
        """The curvature and slope of each row's log density. An outlier that the family discounts weighs less."""
        fit = self.at(eta, parameters)
        weights, scores = fit.information(), row_scores(self.family, fit, self.y)
        if self.family.resists_outliers:
            residuals = self.y - eta
            far = np.abs(residuals) > fit.spread()
            weights = np.where(far, np.clip(scores / np.where(far, residuals, 1.0), 0, weights), weights)
        if np.ndim(trust := self.family.start_trust(self.y)):
            written_off = (trust < 1) & (np.abs(scores) < 0.01 * weights)
            weights = np.where(written_off, np.abs(scores), weights)
        if self.family.link.is_bounded:
            curvature, slope = barrier_curvature_and_slope(self.family, eta)
            weights, scores = weights + self.barrier * curvature, scores + self.barrier * slope
        return self.counts * weights, self.counts * scores

    def parameters_at(self, eta: Array) -> Array:
        """Rough values of the family's parameters, as if all rows shared them."""
        with np.errstate(all="ignore"):
            parameters = self.family.start_parameters(self.response, eta, self.counts)
        pairs = zip(self.family.parameters, parameters, strict=True)
        return np.array([value if each.lower + 1e-150 < value < 1e150 else 1.0 for each, value in pairs])


@dataclass(frozen=True)
class EffectColumn:
    """One column of a group term. Its effects are normal about zero, with an ``sd`` of at least ``least_sd``."""

    levels: Indices
    values: Array
    effects: Array
    sd: float
    least_sd: float

    @property
    def contribution(self) -> Array:
        return self.effects[self.levels] * self.values

    @property
    def log_prior(self) -> float:
        return -float(self.effects @ self.effects) / (2 * self.sd**2)


@dataclass(frozen=True)
class NormalPrior:
    """``whitener @ (coefficients - center)`` is standard normal."""

    center: Array
    whitener: Array

    def log_density(self, coefficients: Array) -> float:
        return -float(np.sum((self.whitener @ (coefficients - self.center)) ** 2)) / 2


@dataclass(frozen=True)
class PenalizedFit:
    """``information`` is the data's about the coefficients, allowing for the last column of effects."""

    coefficients: Array
    parameters: Array
    effects: tuple[EffectColumn, ...]
    eta: Array
    information: Array


def fit_penalized(
    rows: Regression, prior: NormalPrior, coefficients: Array, parameters: Array, effects: Sequence[EffectColumn] = ()
) -> PenalizedFit:
    """Climb from the values given. Effects absorb some scatter, so with them ``parameters`` are estimated anew."""
    eta = rows.columns @ coefficients + rows.offset + sum(column.contribution for column in effects)
    if not is_inside(rows.family, eta):
        effects = [replace(column, effects=np.zeros_like(column.effects)) for column in effects]
        coefficients = moved_inside(rows.family, rows.columns, rows.offset, coefficients, rows.linked_outcome)
        eta = rows.columns @ coefficients + rows.offset
    fit = PenalizedFit(coefficients, parameters, tuple(effects), eta, np.eye(len(coefficients)))
    enough = (_SETTLED_LEAST_SQUARES if rows.family.normal_errors else _SETTLED) * max(
        1, sum(len(column.effects) for column in effects) / 100
    )
    if rows.family.link.is_bounded:  # Near the boundary the steps are short, however far there is to go.
        enough /= 50
    with np.errstate(all="ignore"):
        if effects and rows.family.link.name != "identity" and not rows.family.has_categories:
            fit = _from_the_rows(rows, prior, fit)
        for _ in range(_MAX_SWEEPS):
            gains = []
            for number in range(max(1, len(effects))):
                fit, gain = penalized_step(rows, prior, fit, number, *rows.weights_and_scores(fit.eta, fit.parameters))
                gains.append(gain)
            if sum(gains) < enough:
                break
            if rows.family.thresholds_replace_intercept:
                fit = replace(fit, parameters=rows.parameters_at(fit.eta))
            elif effects:
                fit = replace(fit, parameters=_parameters_beside_effects(rows, fit))
    return fit


def _from_the_rows(rows: Regression, prior: NormalPrior, fit: PenalizedFit) -> PenalizedFit:
    """Least squares on the linked outcome, with the effects hardly shrunk, if that fits better.

    Under a log link Newton's method would close a gap of many orders of magnitude by only one e-fold a step.
    """
    linked = rows.linked_outcome
    weights = rows.counts * rows.at(linked, rows.family.neutral_parameters()).information()
    tried = replace(fit, effects=tuple(replace(column, sd=10 * column.sd) for column in fit.effects))
    for number in range(len(fit.effects)):
        tried = penalized_step(rows, prior, tried, number, weights, weights * (linked - tried.eta), must_gain=False)[0]
    tried = replace(tried, parameters=_parameters_beside_effects(rows, tried))
    return max(fit, tried, key=lambda each: rows.log_likelihood(each.eta, each.parameters))


def _parameters_beside_effects(rows: Regression, fit: PenalizedFit) -> Array:
    """With about an effect for each row the residuals can vanish, and then say nothing of the dispersion."""
    if sum(len(column.effects) for column in fit.effects) > 0.6 * rows.counts.sum():
        return fit.parameters
    return rows.parameters_at(fit.eta)


def penalized_step(
    rows: Regression,
    prior: NormalPrior,
    fit: PenalizedFit,
    number: int,
    weights: Array,
    scores: Array,
    must_gain: bool = True,
) -> tuple[PenalizedFit, float]:
    """One Newton step in the coefficients and in effect column ``number``, if there is one; and the height gained."""
    information, gradient = (rows.columns.T * weights) @ rows.columns, scores @ rows.columns
    prior_precision = prior.whitener.T @ prior.whitener
    gradient -= prior_precision @ (fit.coefficients - prior.center)
    column = fit.effects[number] if fit.effects else None
    if column is not None:
        count, places = len(column.effects), np.arange(len(weights) + 1)
        totals = sparse.csc_array((weights * column.values, column.levels, places), shape=(count, len(weights)))
        evidence, shared = totals @ column.values, totals @ rows.columns
        precision = evidence + column.sd**-2
        pull = np.bincount(column.levels, scores * column.values, count) - column.effects / column.sd**2
        information -= (shared.T / precision) @ shared
        gradient -= (pull / precision) @ shared
    if not (np.isfinite(information).all() and np.isfinite(gradient).all()):
        return fit, 0.0
    change = np.linalg.lstsq(information + prior_precision, gradient, rcond=1e-15)[0]

    def moved(length: float) -> PenalizedFit:
        eta, effects = fit.eta + length * (rows.columns @ change), list(fit.effects)
        if column is not None:
            effects[number] = replace(column, effects=column.effects + length * (pull - shared @ change) / precision)
            eta += effects[number].contribution - column.contribution
        return PenalizedFit(fit.coefficients + length * change, fit.parameters, tuple(effects), eta, information)

    def height(at: PenalizedFit) -> float:
        log_prior = prior.log_density(at.coefficients) + sum(each.log_prior for each in at.effects)
        return rows.log_likelihood(at.eta, at.parameters) + log_prior

    before, promised = height(fit), float(gradient @ change)
    if column is not None:
        promised += float(np.sum(pull**2 / precision))
    for halving in range(_MAX_HALVINGS):
        tried = moved(0.5**halving)
        gain = height(tried) - before
        if not must_gain or gain >= FAIR_SHARE * promised * 0.5**halving - 1e-6:
            break
    else:
        return replace(fit, information=information), 0.0
    if column is None:
        return tried, gain
    # MacKay's (1992) update: the effects' sum of squares, over how many of them the data determine.
    effects = list(tried.effects)
    sd = math.sqrt(np.sum(effects[number].effects ** 2) / max(float(np.sum(evidence / precision)), 1.0))
    effects[number] = replace(effects[number], sd=max(sd, column.least_sd))
    return replace(tried, effects=tuple(effects)), gain
