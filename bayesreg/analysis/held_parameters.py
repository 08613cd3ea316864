"""A likelihood ratio for the parameters whose standard errors say little about values far from their estimates.

The likelihood of nu, theta or zero_prob is flat on one side and steep on the other, and a correlation's is steep near
its ends. So each is held first where the posterior has it and then where the data alone do, while Laplace's
approximation integrates out the rest under the default priors. Twice the log ratio is about chi-squared, or less.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from bayesreg.analysis.data_alone import DataAlone, main_peak, under_defaults, without_given_priors
from bayesreg.arguments import Array
from bayesreg.errors import FitError
from bayesreg.families.thresholds import THRESHOLD
from bayesreg.priors.distributions import Constant
from bayesreg.priors.marginal import FixedMarginal
from bayesreg.spec import Spec

_UNREMARKABLE = np.array([0.05, 0.95])  # Between these quantiles of the data's, a value is not worth two more fits.


def contradicted(
    spec: Spec, given: Collection[int], alone: DataAlone | None, posterior: Array, level: float
) -> dict[int, float]:
    """The data's estimate of each ``given`` parameter that they reject at this level. ``posterior`` has the draws."""
    sets = [members for members in _held_together(spec) if any(index in given for index in members)]
    if not sets or not spec.design.has_outcome:
        return {}
    found, weak = dict[int, float](), without_given_priors(spec)
    try:
        data = alone if spec.groups and alone is not None else under_defaults(spec, weak)
        free = spec.blocks.to_free(spec.priors.centered(posterior[:, : len(spec.parameters)]))
        held, best = spec.blocks.from_free(np.array([np.median(free, axis=0), data.normal.mean]))
        for members in sets:
            limits = {index: data.spreads[index].quantile(_UNREMARKABLE)[0] for index in members if index in given}
            if not (far := [index for index, (low, high) in limits.items() if not low < held[index] < high]):
                continue
            at_held, at_best = (_log_mass(weak, members, spec.priors.reported(values)) for values in (held, best))
            if 2 * (at_best - at_held) > special.chdtri(len(members), level):
                found |= {index: float(best[index]) for index in far}
    except FitError:
        pass  # Without a fit there is no evidence against the remaining priors.
    return found


def _held_together(spec: Spec) -> list[list[int]]:
    """The correlations of each matrix, and the value or the coefficients of each parameter that levels off."""
    levels_off = {parameter.name for parameter in spec.family.parameters if parameter.levels_off}
    sets: dict[int | str, list[int]] = {}
    for index, parameter in enumerate(spec.parameters):
        if parameter.role == "cor":
            sets.setdefault(parameter.group, []).append(index)
        elif parameter.role not in ("sd", THRESHOLD) and parameter.describes in levels_off:
            sets.setdefault(parameter.describes, []).append(index)
    return list(sets.values())


def _log_mass(weak: Spec, members: Sequence[int], reported: Array) -> float:
    """The log likelihood with ``members`` at their ``reported`` values, up to a constant. NaN if there is no peak."""
    priors, values = weak.priors, weak.priors.centered(reported)
    fixed = {index: FixedMarginal(Constant(values[index])) for index in members}
    holding = replace(priors, marginals={**priors.marginals, **fixed}, defaults=priors.defaults - set(members))
    mode = main_peak(weak.with_priors_frozen(holding)).mode
    return mode.log_mass if mode.regular or mode.level else np.nan
