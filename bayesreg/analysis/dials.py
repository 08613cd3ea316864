"""What ``explore`` lets a user move of each prior, and over what range."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesreg.analysis.data_alone import data_alone
from bayesreg.arguments import Array
from bayesreg.parts.transforms import Bounds
from bayesreg.priors.adjusted import center_and_width
from bayesreg.priors.distributions import Constant, Distribution
from bayesreg.priors.marginal import Marginal, MixtureMarginal
from bayesreg.priors.robust import robust, robust_entry, vague_weight
from bayesreg.priors.scales import IDENTITY, Scale, scale_of
from bayesreg.spec import Spec

_ROLES = ("intercept", "coefficient", "family", "sd")
_ONE_SD = special.ndtr([-1.0, 0.0, 1.0])
_WIDTHS, _ERRORS = 3, 8  # How far the centre can go: from the prior's own, and from the data's estimate.
_STEPS = 100  # At least.


class Setting(NamedTuple):
    """``center`` is a median. ``width`` is a standard deviation, on the scale where the prior is normal."""

    center: float
    width: float
    robust: float


@dataclass(frozen=True)
class Dial:
    """``name`` is that of the prior, and ``term`` that of the parameter. The centre moves from ``low`` to ``high``."""

    name: str
    term: str
    scale: Scale
    in_joint: bool
    start: Setting
    low: float
    high: float
    label: str

    @property
    def decimals(self) -> int:
        """Of the centre."""
        return -math.floor(math.log10((self.high - self.low) / _STEPS))

    def prior(self, setting: Setting) -> Distribution:
        center = self.scale.to_free(np.array([setting.center])).item()
        return robust_entry(
            self.scale.margin(center if self.scale == IDENTITY else round(center, 3), setting.width), setting.robust
        )


def dials_of(spec: Spec) -> list[Dial]:
    """Slopes come first, since a question is mostly about one of them."""
    priors, alone, matched, dials = spec.priors, data_alone(spec), spec.matched, []
    informed = robust(spec.given, 0.0).joint
    joint_terms = dict(zip(matched.joint_indices, matched.joint.terms, strict=True)) if matched.joint else {}
    for index, parameter in sorted(enumerate(spec.parameters), key=lambda each: each[1].role != "coefficient"):
        if parameter.role not in _ROLES or isinstance(priors.marginal(index).distribution, Constant):
            continue
        scale, seen = scale_of(parameter), None
        if alone is not None and index in alone.spreads:
            seen = _on_free_scale(scale, alone.spreads[index].quantile(_ONE_SD)[0])
        if informed is not None and index in joint_terms:
            (center, width), weight = center_and_width(informed, joint_terms[index]), vague_weight(spec.given)
        else:
            marginal, weight = _informed_part(priors.marginal(index))
            is_proper = marginal.distribution.proper
            center, width = _on_free_scale(scale, marginal.quantile(_ONE_SD)) if is_proper else (0.0, 1.0)
            if seen and not is_proper:
                center, width = seen[0], seen[1] * math.sqrt(spec.case_count)
        reach = _WIDTHS * (width if scale == IDENTITY else min(width, 0.7))
        ends = [center - reach, center + reach]
        if seen and (scale == IDENTITY or seen[1] < 0.3):
            ends += [seen[0] - _ERRORS * seen[1], seen[0] + _ERRORS * seen[1]]
        low, start, high = Bounds(scale.lower, scale.upper).from_free(np.array([min(ends), center, max(ends)])).tolist()
        name = joint_terms.get(index, priors.names[index])
        was_converted = (
            index in joint_terms and bool(parameter.column) and priors.joint_indices != matched.joint_indices
        )
        label, setting = f"{name}, of the earlier model" if was_converted else name, Setting(start, width, weight)
        dials.append(Dial(name, parameter.name, scale, index in joint_terms, setting, low, high, label))
    return dials


def _on_free_scale(scale: Scale, quantiles: Array) -> tuple[float, float]:
    low, median, high = scale.to_free(np.clip(quantiles, scale.lower + 1e-12, scale.upper - 1e-12)).tolist()
    return median, (high - low) / 2


def _informed_part(prior: Marginal) -> tuple[Marginal, float]:
    """Of a mixture, its sharpest part and the weight of the others."""
    if not isinstance(prior, MixtureMarginal) or prior.exact:
        return prior, 0.0
    sharpest = int(np.argmin([each.location_and_scale[1] for each in prior.members]))
    return prior.members[sharpest], round(1 - prior.weights[sharpest], 9)
