"""A family's own parameters on the unbounded scale where they are estimated, and back."""

import math

import numpy as np
from scipy import special

from bayesreg.arguments import Array
from bayesreg.families.base import Family


def extras_to_free(family: Family, extras: Array) -> Array:
    """The family's parameters (last axis) on the log scale, or the logit where they are probabilities."""
    if not family.parameters:
        return extras
    bounded = [extra.upper < math.inf for extra in family.parameters]
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(bounded, special.logit(extras), np.log(extras))


def extras_from_free(family: Family, free: Array) -> Array:
    if not family.parameters:
        return free
    bounded = [extra.upper < math.inf for extra in family.parameters]
    return np.where(bounded, special.expit(free), np.exp(np.minimum(free, 700)))
