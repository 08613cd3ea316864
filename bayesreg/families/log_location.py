"""What the lognormal and Weibull families share: log(y) = eta + noise, as in R's ``survreg``."""

import numpy as np

from bayesreg.arguments import Array
from bayesreg.families.base import Family
from bayesreg.families.links import Log
from bayesreg.families.response import Response


class LogOfTime(Log):
    """The exponential of a coefficient multiplies the outcome itself, such as a time, and not a rate."""

    ratio = "ratio"


class LogLocationFamily(Family):
    links = (LogOfTime(),)
    has_tails = True
    is_for_times = True
    mean_is_linked = False

    @property
    def eta_has_own_unit(self) -> bool:
        return True

    def default_center(self, response: Response, offset: Array) -> float | None:
        return None if response.values is None else response.average(np.log(response.y) - offset)
