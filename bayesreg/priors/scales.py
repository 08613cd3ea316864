"""The scales on which a joint prior is normal, and the prior that this makes of each parameter by itself."""

import math
from dataclasses import dataclass

from bayesreg.parts.parameters import Parameter
from bayesreg.priors.distributions import Distribution, FisherZ, LogitNormal, LogNormal, Normal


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


IDENTITY = Scale("identity", Normal, -math.inf, math.inf)
LOG = Scale("log", LogNormal, 0.0, math.inf)
LOGIT = Scale("logit", LogitNormal, 0.0, 1.0)
FISHER_Z = Scale("fisher_z", FisherZ, -1.0, 1.0, stretch=2.0)
SCALES = {scale.name: scale for scale in (IDENTITY, LOG, LOGIT, FISHER_Z)}
_BY_RANGE = {(scale.lower, scale.upper): scale for scale in SCALES.values()}


def scale_of(parameter: Parameter) -> Scale:
    return _BY_RANGE[parameter.lower, parameter.upper]
