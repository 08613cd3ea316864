"""The prior ``spaced(mu, sd)``, for many thresholds.

Sorted draws of one normal pin down how far K thresholds spread as firmly as K rows would, and every slope scales with
that spread. Here the gaps share one uncertain scale instead, so the prior weighs no more as categories are added:

    log gap k = log(4 sd / gaps) + u + e[k] - var(e) / 2,    first threshold = mu - 2 sd (1 + u) + sd z,

where u, each e[k] and z are independent normals. So the thresholds typically run from mu - 2 sd to mu + 2 sd.
"""

import math
from collections.abc import Sequence

import numpy as np

from bayesreg.priors.distributions import Distribution
from bayesreg.priors.joint import JointNormal
from bayesreg.priors.scales import IDENTITY, LOG_GAP

REACH = 2.0  # In sd, from mu to either end.
_SHARED_SD, _OWN_SD = 0.7, 1.5  # Of u, and of each e.


def spaced_normal(prior: Distribution, names: Sequence[str]) -> JointNormal:
    """Of the first threshold and the logs of the gaps."""
    (center, sd), gaps = prior.arguments, len(names) - 1
    log_gap = math.log(2 * REACH * sd / max(gaps, 1)) - _OWN_SD**2 / 2
    mean = np.append(center - REACH * sd * bool(gaps), np.full(gaps, log_gap))
    shared = _SHARED_SD * np.append(-REACH * sd, np.ones(gaps))
    factor = np.column_stack([np.diag(np.append(sd, np.full(gaps, _OWN_SD))), shared])
    return JointNormal.from_factor(names, [IDENTITY, *[LOG_GAP] * gaps], mean, factor)
