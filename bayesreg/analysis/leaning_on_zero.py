"""Priors for the parameters that no normal on the free scale can stand for, since their draws lean on zero.

A group sd that may well be zero has a long lower tail on the log scale. A lognormal that follows this tail invents a
far upper one, and a lognormal with the right mean and sd rules out zero. A gamma, or for a probability a beta, does
neither, but it is independent of the other parameters. So the two losses are weighed, as mean log densities:

    shape:        E log gamma(draw) - E log lognormal(draw), for the lognormal that makes this least
    correlation:  -log(1 - R^2) / 2, where R^2 is the share of its variance that the other parameters explain
"""

import math

import numpy as np

from bayesreg.analysis.free_normal import FreeNormal
from bayesreg.arguments import Array, Mask
from bayesreg.parts.parameters import Parameter
from bayesreg.parts.transforms import Bounds
from bayesreg.priors.distributions import Beta, Distribution, Gamma
from bayesreg.priors.marginal import Marginal
from bayesreg.priors.scales import scale_of
from bayesreg.spec import Spec

# By how much shape must outweigh correlation. A gamma of shape a gains about 1 / (12 a), and a half-normal 0.1.
_LEAST_GAIN = 0.03
_LEAST_SKEW = 0.5  # On the free scale. With less, the gain is far too small to be worth working out.


def leaning_margins(spec: Spec, values: Array, free: FreeNormal, varies: Mask) -> dict[int, Distribution]:
    """By index, the parameters that are better left out of the normal ``free``, with a prior for each."""
    found = {}
    for index, parameter in enumerate(spec.parameters):
        if parameter.lower != 0 or not varies[index]:
            continue
        margin, gain = _margin_and_gain(parameter, values[:, index])
        if margin is not None and gain > _LEAST_GAIN and gain > _LEAST_GAIN + _loss_of_correlation(free, index, varies):
            found[index] = margin
    return found


def _margin_and_gain(parameter: Parameter, draws: Array) -> tuple[Distribution | None, float]:
    draws = draws[(draws > 0) & (draws < parameter.upper)]
    free = Bounds(0.0, parameter.upper).to_free(draws[:, None])[:, 0]
    if len(free) < 2 or np.mean((free - free.mean()) ** 3) >= -_LEAST_SKEW * free.std() ** 3 or free.std() < 1e-9:
        return None, 0.0
    mean, sd = float(draws.mean()), float(draws.std())
    margin = Beta.from_moments(mean, sd) if parameter.upper == 1 else Gamma((mean / sd) ** 2, mean / sd / sd)
    normal = scale_of(parameter).margin(free.mean(), free.std())
    return margin, float(np.mean(Marginal(margin).log_density(draws) - Marginal(normal).log_density(draws)))


def _loss_of_correlation(free: FreeNormal, index: int, varies: Mask) -> float:
    others = varies & (free.sd > 0) & (np.arange(len(varies)) != index)
    target, basis = free.factor[index] / free.sd[index], (free.factor[others] / free.sd[others, None]).T
    unexplained = target - basis @ np.linalg.lstsq(basis, target, rcond=None)[0]
    return -math.log(max(float(unexplained @ unexplained), 1e-300)) / 2
