"""Limits for the population's R² when rows come in clusters, by leaving out one cluster at a time.

The jackknife works on Fisher's z = atanh(R), whose variance hardly depends on R, and takes t with one degree of freedom
less than the effective number of clusters. R² is biased upwards, so each limit starts from the estimate with or
without the jackknife's correction, whichever puts it further out.
"""

from dataclasses import replace

import numpy as np

from bayesreg.arguments import Array
from bayesreg.classical.bootstrap import engine_for
from bayesreg.classical.estimates import Estimates, t_quantile
from bayesreg.classical.quality import r_squared
from bayesreg.classical.resampling import Plan

_NEARLY_ONE = 1 - 1e-15


def r_squared_quantiles(fit: Estimates, probabilities: Array) -> Array:
    """NaN where the clusters cannot show the error: if one decides a coefficient, or the fit fails without one."""
    assert fit.sandwich is not None
    if ways := fit.sandwich.ways:
        first, second = (r_squared_quantiles(replace(fit, sandwich=way.sandwich), probabilities) for way in ways)
        return np.where(probabilities < 0.5, np.minimum(first, second), np.maximum(first, second))
    unknown = np.full(len(probabilities), np.nan)
    if len(fit.decided):
        return unknown
    left_out = engine_for(fit, Plan("cases", 0, 0, fit.clusters)).jackknife()[:, -1]
    if not np.isfinite(left_out).all():
        return unknown
    estimate, others, count = _fisher_z(np.array(r_squared(fit))), _fisher_z(left_out), len(left_out)
    error, bias = np.sqrt((count - 1) * others.var()), (count - 1) * (others.mean() - estimate)
    reach = t_quantile(fit.sandwich.scalars_df, probabilities)
    correction = -bias * np.clip(-reach * np.sign(bias), 0, 1)
    return np.tanh(np.maximum(estimate + correction + error * reach, 0)) ** 2


def _fisher_z(share: Array) -> Array:
    return np.arctanh(np.sqrt(np.clip(share, 0, _NEARLY_ONE)))
