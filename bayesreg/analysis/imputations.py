"""Combine what fits to several imputed data sets say of the same quantities.

Draws are merged. Estimates from theory follow Rubin's rules: with m imputations, the variance is the mean variance
within them plus (1 + 1/m) times the variance between them.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayesreg.analysis.spread import Spread, drawn_spread, t_spread
from bayesreg.analysis.spread_on_line import Stretch
from bayesreg.arguments import Array
from bayesreg.classical.estimates import Reference
from bayesreg.classical.quality import WaldTest


def _observed_df(complete_df: Array | float, share_between: Array) -> Array:
    """What the gaps leave of the degrees of freedom. Written so that infinitely many stay so."""
    return complete_df * (1 - 2 / (complete_df + 3)) * (1 - share_between)


def rubins_rules(estimates: Array, variances: Array, complete_df: Array | float) -> tuple[Array, Array, Array]:
    """From imputations by quantities: the estimate, its variance, and Barnard and Rubin's (1999) df."""
    count = len(estimates)
    with np.errstate(divide="ignore", invalid="ignore"):
        between = (1 + 1 / count) * estimates.var(axis=0, ddof=1)
        total = variances.mean(axis=0) + between
        share_between = np.where(total == 0, 0.0, between / total)
        observed_df = _observed_df(complete_df, share_between)
        return estimates.mean(axis=0), total, 1 / (share_between**2 / (count - 1) + 1 / observed_df)


def pooled_spread(spreads: Sequence[Spread], stretch: Stretch | None, complete_df: float) -> Spread:
    """Theory is pooled on the line that ``stretch`` leads to. ``complete_df`` is for a spread that has none."""
    if spreads[0].draws is not None:
        return drawn_spread(np.hstack([np.asarray(each.draws) for each in spreads]))
    references = [each.reference or Reference(complete_df) for each in spreads]
    estimates = np.array([each.estimate for each in spreads])
    errors = np.array([each.std_error * known.widening for each, known in zip(spreads, references, strict=True)])
    least_df = np.min([np.broadcast_to(each.df, estimates.shape[1]) for each in references], axis=0)
    with np.errstate(all="ignore"):
        on_line = estimates if stretch is None else stretch.forward(estimates.T).T
        errors = errors if stretch is None else errors / stretch.inverse_slope(on_line.T).T
        estimate, variance, df = rubins_rules(on_line, errors**2, least_df)
        known = np.isfinite(variance)
        pooled = t_spread(estimate, np.sqrt(variance), Reference(np.where(known, df, np.nan)))
        if stretch is not None:
            pooled = pooled.mapped(stretch.inverse, stretch.inverse_slope(estimate))
    # An estimate at the end of its range, as a standard deviation of zero, lies nowhere on the line.
    return replace(pooled, estimate=np.where(known, pooled.estimate, estimates.mean(axis=0)))


def pooled_wald_test(estimates: Array, covariances: Array, complete_df: float) -> WaldTest:
    """That several quantities are all zero: D1 of Li, Raghunathan and Rubin (1991); from imputations by quantities."""
    count, size = estimates.shape
    mean, within = estimates.mean(axis=0), covariances.mean(axis=0)
    increase = (1 + 1 / count) * np.trace(np.linalg.solve(within, np.cov(estimates.T))) / size
    chi_squared = float(mean @ np.linalg.solve(within, mean) / (1 + increase))
    t = size * (count - 1)
    with np.errstate(divide="ignore"):
        if t > 4:
            large_sample_df = 4 + (t - 4) * (1 + (1 - 2 / t) / increase) ** 2
        else:
            large_sample_df = t * (1 + 1 / size) * (1 + 1 / increase) ** 2 / 2
        # Few rows are allowed for as Barnard and Rubin do for one quantity.
        observed_df = _observed_df(complete_df, increase / (1 + increase))
        df = float(1 / (1 / large_sample_df + 1 / observed_df))
    return WaldTest.of(chi_squared, size, df)
