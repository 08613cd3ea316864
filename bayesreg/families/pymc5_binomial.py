"""PyMC 5's binomial density is minus infinity once a probability rounds to 1. This one is not, and nor is PyMC 6's."""

from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import binomln
from pytensor.tensor.random.basic import BinomialRV


class StableBinomialRV(BinomialRV):
    """A kind of its own, so that PyMC's binomial keeps its density."""


class StableBinomial(pm.Binomial):
    rv_op = StableBinomialRV()

    def logp(value: Any, n: Any, p: Any) -> Any:
        # p is a sigmoid, and PyTensor rewrites both logs to take its argument instead.
        density = binomln(n, value) + value * pt.log(p) + (n - value) * pt.log1p(-p)
        return pt.switch((value < 0) | (value > n), -float("inf"), density)
