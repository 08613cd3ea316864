"""The normal distribution, on the parameters' free scale, that stands for a fit."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesreg.analysis.sample import normal_scores
from bayesreg.arguments import Array
from bayesreg.classical.estimates import Estimates
from bayesreg.design.factorization import upper_triangle
from bayesreg.parts.transforms import Bounds
from bayesreg.priors.scales import IDENTITY, scale_of
from bayesreg.spec import Spec

_FURTHEST = 700.0  # A draw on an end of its range is put here, where the exponential is still finite.
_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class FreeNormal:
    """``factor`` times its transpose is the covariance."""

    mean: Array
    factor: Array

    @classmethod
    def with_moments_of(cls, draws: Array) -> "FreeNormal":
        """``draws`` is draws by parameters."""
        draws = np.nan_to_num(draws, posinf=_FURTHEST, neginf=-_FURTHEST)
        mean = draws.mean(axis=0)
        return cls(mean, upper_triangle(draws - mean).T / math.sqrt(max(1, len(draws) - 1)))

    @cached_property
    def sd(self) -> Array:
        return np.asarray(np.linalg.norm(self.factor, axis=1))


def natural_bounds(spec: Spec) -> Bounds:
    """Each parameter's own range, whatever its prior is."""
    return Bounds(*np.transpose([(parameter.lower, parameter.upper) for parameter in spec.parameters]))


def with_log_gaps(spec: Spec, normal: FreeNormal) -> FreeNormal:
    """From a normal that has the thresholds as they are, by the delta method. Each keeps its mean."""
    places = spec.blocks.thresholds
    later = slice(places.start + 1, places.stop)
    mean, factor, gaps = normal.mean.copy(), normal.factor.copy(), np.diff(normal.mean[places])
    with np.errstate(all="ignore"):  # A gap of a fit with no finite estimate means nothing.
        factor[later] = np.diff(factor[places], axis=0) / gaps[:, None]
        mean[later] = np.log(gaps) - np.sum(factor[later] ** 2, axis=1) / 2
    return FreeNormal(mean, factor)


def normal_of_estimates(fit: Estimates) -> FreeNormal:
    """Wald's approximation, with each parameter freed of its ``natural_bounds``. Thresholds stay as they are."""
    bounds = natural_bounds(fit.spec)
    slopes = bounds.slope(fit.values)
    return FreeNormal(bounds.to_free(fit.values), fit.reported_root / np.where(slopes > 0, slopes, 1.0)[:, None])


def normal_of_draws(spec: Spec, values: Array) -> FreeNormal:
    """Coefficients keep their means and covariance. A bounded parameter's draws are first made normal, by rank.

    Its long tail towards an end of the range would otherwise decide its correlations with the rest.
    """
    free = spec.blocks.to_free(values[:, : len(spec.parameters)])
    for index, parameter in enumerate(spec.parameters):
        if (scale := scale_of(parameter)) is IDENTITY:
            continue
        draws = np.clip(free[:, index], -_FURTHEST, _FURTHEST)
        if np.ptp(draws) <= _ROUNDING:
            free[:, index] = 0.0
            continue
        (mean, sd), scores = scale.matching(draws), normal_scores(len(draws))
        free[np.argsort(draws), index] = mean + sd * scores / scores.std(ddof=1)
    return FreeNormal.with_moments_of(free)
