"""The R² that every family has: the variance of the fitted means, over that plus the modelled noise.

Gelman, Goodrich, Gabry and Vehtari (2019), "R-squared for Bayesian regression models".
"""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesreg.arguments import Array
from bayesreg.families.base import Family
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.families.response import Response


def _has_fixed_variance(family: Family) -> bool:
    """A single trial's variance is right whatever the data, but a Poisson's is an assumption."""
    return family.discrete and not family.takes_trials and all(each.upper <= 1 for each in family.parameters)


def explained_share(
    family: Family, y: Array | None, fit: OutcomeDistribution, counts: Any = 1.0, *, fitted: bool = True
) -> Array:
    """``fit`` is draws by rows. Where the modelled noise has no variance, that of the residuals stands in.

    It also does for ``fitted`` counts with no dispersion of their own: they often vary far more than the family allows.

    A row of several trials counts as that many rows of one, so that the model is not credited with their number.
    """
    shape = fit.eta.shape
    weights = np.broadcast_to(counts * fit.response.weights * fit.response.trials, shape)
    fit = replace(fit, response=Response(weights=fit.response.weights))
    total = weights.sum(axis=1)

    def average(values: Array) -> Array:
        return np.einsum("ij,ij->i", weights, np.broadcast_to(values, shape)) / total

    with np.errstate(over="ignore", invalid="ignore"):
        expected = fit.expected()
        signal = average((expected - average(expected)[:, None]) ** 2)
        noise = average(fit.variance())
        if y is not None and fitted and _has_fixed_variance(family):
            noise = average((y - expected) ** 2)
        elif y is not None and not np.isfinite(noise).all():
            noise = np.where(np.isfinite(noise), noise, average((y - expected) ** 2))
        return np.nan_to_num(signal / (signal + noise))
