"""How the family's first parameter, such as sigma, bears on the change of variables, where all rows share it."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bayesreg.arguments import Array
from bayesreg.bayes.kernel.bound_effects import Quadratic
from bayesreg.bayes.kernel.layout import VarianceSplit
from bayesreg.likelihood.penalized import Regression
from bayesreg.spec import Spec

_GROUPS_PER_ROW = 0.7  # From here up, hardly any group has two rows.
_NUDGE, _HUGE = 0.99, 1e12
_LOW_PRECISION, _HIGH_PRECISION = 20.0, 40.0


def scaled_with_dispersion(data: Quadratic, rows: Regression, eta: Array, scalars: Array, place: int) -> Quadratic:
    """``data``, with the power and the floor by which the rows' information follows the first of the ``scalars``."""

    def information(factor: float) -> float:
        return float(rows.counts @ rows.at(eta, [scalars[0] * factor, *scalars[1:]]).information())

    if (first := rows.family.parameters[0]).lower < 0:
        return data
    if first.log_noise_slope and not first.levels_off:
        return replace(data, dispersion=place, reference=float(scalars[0]), power=-2 * first.log_noise_slope)
    here = information(1.0)
    power, floor = round(np.log(information(_NUDGE) / here) / np.log(_NUDGE), 6), 0.0
    if power > 0 and rows.family.discrete:  # Counts keep their Poisson noise, however large the precision.
        floor = min(here / information(_HUGE), 0.999)
        power /= 1 - floor
    elif power < 0 and first.in_outcome_units:  # Known errors remain, however small sigma is.
        power, floor = -2.0, min(here / information(1 / _HUGE), 0.999)
    return replace(data, dispersion=place, reference=float(scalars[0]), power=power, floor=floor)


def variance_split(spec: Spec, rows: Regression, place_of: Mapping[int, int]) -> VarianceSplit | None:
    """With hardly more rows than groups, the dispersion and the groups' spread explain the same scatter."""
    largest = max(spec.groups, key=lambda group: group.count)
    if not spec.scalars or len(spec.predictors) > 1 or len(largest.term.levels) <= _GROUPS_PER_ROW * spec.case_count:
        return None
    if spec.scalars[0].governs != "spread" or not (spec.family.discrete or spec.family.noise_can_vanish):
        return None
    indices = [spec.blocks.scalars.start, largest.sds.start]
    if np.isfinite(spec.priors.bounds.upper[indices]).any():
        return None
    dispersion, sd = (place_of[index] for index in indices)
    if spec.scalars[0].in_outcome_units:
        return VarianceSplit(dispersion, sd)
    if abs(power := spec.scalars[0].noise_power) == 1:  # It is the noise of log(y), or about its reciprocal.
        return VarianceSplit(dispersion, sd, power=power)
    # A precision p adds about c / p to the variance on the link scale.
    low, high = (
        np.median(1 / rows.at(rows.offset, [precision, *spec.family.neutral_parameters()[1:]]).information())
        for precision in (_LOW_PRECISION, _HIGH_PRECISION)
    )
    c = (low - high) / (1 / _LOW_PRECISION - 1 / _HIGH_PRECISION)
    return VarianceSplit(dispersion, sd, float(np.log(np.clip(c, 1e-6, 1e6))), power=-2.0)
