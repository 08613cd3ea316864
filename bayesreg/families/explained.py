"""The R² that every family has: the variance of the fitted means, over that plus the modelled noise.

Gelman, Goodrich, Gabry and Vehtari (2019), "R-squared for Bayesian regression models".
"""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesreg.arguments import Array
from bayesreg.families.base import Family
from bayesreg.families.categories import CategoryOutcome
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.families.response import EXACT, Response


def _has_fixed_variance(family: Family) -> bool:
    """A single trial's variance is right whatever the data, but a Poisson's is an assumption."""
    return family.discrete and not family.takes_trials and all(each.upper <= 1 for each in family.parameters)


def explained_share(
    family: Family, y: Array | None, fit: OutcomeDistribution, counts: Any = None, *, fitted: bool = True
) -> Array:
    """``fit`` is draws by rows. ``counts`` say how often each row is taken; by default, as its frequency says.

    Where the modelled noise has no variance, that of the residuals stands in. It also does for ``fitted`` counts with
    no dispersion of their own: they often vary far more than the family allows. A censored row has no residual, so
    with any of those it never does.

    A row of several trials counts as that many rows of one, so that the model is not credited with their number. Nor
    is it with bounds that differ by row, such as times of entry: R² is then of the outcome before it is cut off.
    """
    shape, response = fit.eta.shape, fit.response
    counts = response.frequencies if counts is None else counts
    weights = np.broadcast_to(counts * response.weights * response.trials, shape)
    total = weights.sum(axis=1)

    def average(values: Array) -> Array:
        return np.einsum("ij,ij->i", weights, np.broadcast_to(values, shape)) / total

    def scatter(values: Array) -> Array:
        return average((values - average(values)[:, None]) ** 2)

    with np.errstate(over="ignore", invalid="ignore"):
        if (chances := _yes_or_no_chances(family, fit)) is not None:
            signal, noise = sum(map(scatter, chances)), average(np.sum(chances * (1 - chances), axis=0))
            return np.nan_to_num(signal / (signal + noise))
        if np.any(response.censoring != EXACT) or _bounds_differ(response):
            y = None
        kept = Response(weights=response.weights, errors=response.errors)
        if not _bounds_differ(response):
            kept = replace(kept, lower=response.lower, upper=response.upper)
        fit = replace(fit, response=kept)
        expected = fit.expected()
        signal = scatter(expected)
        if y is not None and fitted and _has_fixed_variance(family):
            noise = average((y - expected) ** 2)
        else:
            noise = average(fit.variance())
        if y is not None and not np.isfinite(noise).all():
            noise = np.where(np.isfinite(noise), noise, average((y - expected) ** 2))
        return np.nan_to_num(signal / (signal + noise))


def _bounds_differ(response: Response) -> bool:
    return any(np.min(bound) < np.max(bound) for bound in (response.lower, response.upper))


def _yes_or_no_chances(family: Family, fit: OutcomeDistribution) -> Array | None:
    """Categories are not numbers, so their variance is the sum of those of some questions, along the first axis.

    Those are "is it this category?", as in Goodman and Kruskal's tau; or if the categories have an order, "is it at
    most this one?". With two categories both give the binomial's R². A truncated binomial's one question is a trial.
    """
    if isinstance(fit, CategoryOutcome):
        chances = fit.probabilities()
        return chances if family.predictor_for_each_category else np.cumsum(chances[:-1], axis=0)
    if family.takes_trials and not family.mean_is_linked and not _bounds_differ(fit.response):
        return fit.mean()[None]
    return None
