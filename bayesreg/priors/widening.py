"""Widen a default prior wherever it would overrule clear data. docs/priors.md states the rule.

A default is scaled to a column's standard deviation, which one far row or a long tail can make far too large: with
doses from 0 to 1,000, a slope of 0.5 lies sixty prior standard deviations out. So the data are fitted without the
priors, and each default grows until it reaches that fit and no longer pulls on it.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular

from bayesreg.arguments import Array, Mask
from bayesreg.design.factorization import upper_triangle
from bayesreg.priors.defaults import Defaults
from bayesreg.priors.distributions import Distribution, Exponential, LogNormal, Normal, Spaced
from bayesreg.priors.in_force import PriorsInForce
from bayesreg.priors.spacing import REACH
from bayesreg.priors.unaided import NEARLY_FLAT, UnaidedFit, fit_one_formula
from bayesreg.priors.unaided_formulas import fit_several_formulas

# How many standard errors the defaults may move an estimate. With few rows for each coefficient, maximum likelihood
# overshoots and shrinking it helps, so the allowance grows (Peduzzi and others, 1996, ask for ten events).
LEAST_PULL, MOST_PULL, AMPLE_ROWS = 0.5, 2.0, 10
_FEWEST_SPARE_ROWS = 3
_MAX_ROUNDS = 40


def widen_defaults(priors: PriorsInForce, defaults: Defaults) -> PriorsInForce:
    qr, count = defaults.factorizations[0], priors.blocks.coefficients.stop
    has_dispersion = bool(defaults.family.parameters) and not defaults.family.has_categories
    no_dispersion = has_dispersion and defaults.case_count - qr.rank < _FEWEST_SPARE_ROWS
    has_columns = all(each.rank for each in defaults.factorizations)
    if defaults.response.values is None or not priors.defaults or not has_columns or no_dispersion:
        return priors
    usual = [
        priors.marginals[index].distribution if index in priors.defaults else defaults.prior(index, parameter)
        for index, parameter in enumerate(priors.blocks.parameters)
    ]
    fitter = fit_several_formulas if len(defaults.parts.predictors) > 1 else fit_one_formula
    if (alone := fitter(priors, defaults, usual)) is None:
        return priors
    center = np.array([prior.arguments[0] for prior in usual[:count]])
    is_default = np.array([index in priors.defaults for index in range(count)])
    widths = _yielding_widths(alone, center, is_default, _allowed_pull(defaults))
    wider = [*map(Normal, center, widths), *map(_reaching, usual[count:], alone.scales)]
    thresholds, estimates = priors.blocks.thresholds, np.append(center, alone.scales)
    wider[thresholds] = _reaching_thresholds(usual[thresholds], estimates[thresholds])
    changed = {index: replace(priors.marginals[index], distribution=wider[index]) for index in priors.defaults}
    return replace(priors, marginals={**priors.marginals, **changed})


def _allowed_pull(defaults: Defaults) -> float:
    rows, counts = defaults.case_count, defaults.response.frequencies
    if defaults.family.takes_trials and defaults.response.values is not None:
        successes = float(np.sum(counts * defaults.response.values))
        rows = max(1.0, min(successes, float(np.sum(counts * defaults.response.trials)) - successes))
    rank = sum(qr.rank for qr in defaults.factorizations)
    return min(MOST_PULL, LEAST_PULL * max(1.0, AMPLE_ROWS * rank / rows))


def _reaching(prior: Distribution, estimate: float) -> Distribution:
    """The prior of a positive parameter, with the estimate no further out than its own scale."""
    if isinstance(prior, Exponential) and estimate * prior.rate > 1:
        return Exponential(1 / estimate)
    if isinstance(prior, LogNormal) and estimate > 0:
        return LogNormal(prior.mu, max(prior.sd, abs(math.log(estimate) - prior.mu) / 2))
    return prior


def _reaching_thresholds(usual: list[Distribution], estimates: Array) -> list[Distribution]:
    """They keep one prior between them, wide enough for the farthest."""
    if not usual:
        return usual
    center, sd = usual[0].arguments
    distances = np.abs(estimates - center) / (REACH if isinstance(usual[0], Spaced) else 1.0)
    return [usual[0].widen(float(np.fmax.reduce(distances, initial=sd)) / sd)] * len(usual)


def _yielding_widths(alone: UnaidedFit, center: Array, is_default: Mask, allowed: float) -> Array:
    """Standard deviations under which no estimate moves by more than ``allowed`` standard errors."""
    # In units of the usual widths and about the priors' centre, so that the columns' units cannot matter.
    count = len(center)
    data = np.column_stack([alone.rows * alone.widths, alone.target - alone.rows @ center])
    flat = np.where(alone.separating, 1.0, NEARLY_FLAT if alone.aliased else NEARLY_FLAT**2)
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
        if alone.aliased and np.sum((data[:, :-1] @ (shrunk - estimates)) ** 2) > allowed**2 * count:
            pulls = np.vstack([pulls, np.abs(forces * shrunk)])  # Aliased coefficients have no errors of their own.
        culprits = np.any(pulls > pulls.max(axis=1, keepdims=True, initial=0) / 3, axis=0)
        if not culprits.any():
            break
        widths[culprits] *= 1.5
    return np.where(is_default, widths, 1.0) * alone.widths
