"""The scales on which a joint prior is normal, and the prior that this makes of each parameter by itself."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesreg.arguments import Array
from bayesreg.families.thresholds import THRESHOLD
from bayesreg.parts.parameters import Parameter
from bayesreg.parts.transforms import Bounds
from bayesreg.priors.distributions import Distribution, FisherZ, LogitNormal, LogNormal, Normal

_LONG_TAIL = 1.5  # As a ratio of sd to mean. An exponential's is 1.
_WIDEST_GAP = 1.0  # As the sd of its log. Much more, and the categories between most thresholds would be empty.


@dataclass(frozen=True)
class Scale:
    """A parameter between ``lower`` and ``upper`` that is normal on this scale has a prior of this ``kind``.

    The free value is ``stretch`` times the value on this scale: the logit of a share is twice Fisher's z.
    """

    name: str
    kind: type[Normal | LogNormal | LogitNormal | FisherZ]
    lower: float
    upper: float
    stretch: float = 1.0

    def margin(self, free_mean: float, free_sd: float) -> Distribution:
        return self.kind(free_mean / self.stretch, free_sd / self.stretch)

    def free_moments(self, margin: Distribution) -> tuple[float, float]:
        """The inverse of ``margin``."""
        mean, sd = margin.arguments
        return mean * self.stretch, sd * self.stretch

    def to_free(self, values: Array) -> Array:
        return Bounds(self.lower, self.upper).to_free(values)

    def widened(self, free_mean: float, free_sd: float, factor: float) -> tuple[float, float]:
        return self.free_moments(self.margin(free_mean, free_sd).widen(factor))

    def matching(self, free: Array) -> tuple[float, float]:
        """The normal that keeps these draws' natural mean and sd, unless a long upper tail decides those."""
        if self.kind is Normal:
            return free.mean(), free.std(ddof=1)
        if self.kind is not LogNormal:  # A probability, or a correlation's share.
            shares = special.expit(free)
            matched = LogitNormal.nearest(shares.mean(), shares.std(ddof=1))
            return matched.mu, matched.sd
        relative = np.exp(free - free.max())
        mean, sd = relative.mean(), relative.std(ddof=1)
        # Gaps add up, and so would any errors in their means.
        if self == LOG and (np.mean((free - free.mean()) ** 3) > 0 or sd > _LONG_TAIL * mean):
            return free.mean(), free.std(ddof=1)
        lognormal = LogNormal.from_moments(mean, sd)
        return lognormal.mu + free.max(), lognormal.sd


class _GapScale(Scale):
    """The log of a threshold's distance from the one before. Its ``margin`` is that of the gap."""

    def widened(self, free_mean: float, free_sd: float, factor: float) -> tuple[float, float]:
        """The gap keeps its mean, so that every threshold does."""
        widest = max(free_sd, _WIDEST_GAP)
        sd = min(math.sqrt(math.log1p(factor * factor * math.expm1(min(free_sd**2, 700)))), widest)
        return free_mean + (free_sd**2 - sd**2) / 2, sd


IDENTITY = Scale("identity", Normal, -math.inf, math.inf)
LOG = Scale("log", LogNormal, 0.0, math.inf)
LOGIT = Scale("logit", LogitNormal, 0.0, 1.0)
FISHER_Z = Scale("fisher_z", FisherZ, -1.0, 1.0, stretch=2.0)
LOG_GAP = _GapScale("log_gap", LogNormal, -math.inf, math.inf)
_BY_RANGE = {(scale.lower, scale.upper): scale for scale in (IDENTITY, LOG, LOGIT, FISHER_Z)}
SCALES = {scale.name: scale for scale in (*_BY_RANGE.values(), LOG_GAP)}


def scale_of(parameter: Parameter) -> Scale:
    if parameter.role == THRESHOLD and parameter.position:
        return LOG_GAP
    return _BY_RANGE[parameter.lower, parameter.upper]
