"""Links between the linear predictor and the mean, and the arithmetic that densities are written in."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayesreg.arguments import Array


@dataclass(frozen=True)
class Math:
    """Elementary functions. A formula written in these runs on NumPy arrays and on PyTensor variables."""

    exp: Callable[..., Any]
    log: Callable[..., Any]
    log1p: Callable[..., Any]
    softplus: Callable[..., Any]
    sigmoid: Callable[..., Any]
    log1mexp: Callable[..., Any]
    log_ndtr: Callable[..., Any]
    gammaln: Callable[..., Any]
    where: Callable[..., Any]


def _log1mexp(x: Array) -> Array:
    with np.errstate(divide="ignore"):
        return np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x)))


NUMERIC = Math(
    exp=np.exp,
    log=np.log,
    log1p=np.log1p,
    softplus=lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
    sigmoid=special.expit,
    log1mexp=_log1mexp,
    log_ndtr=special.log_ndtr,
    gammaln=special.gammaln,
    where=np.where,
)


@functools.cache
def symbolic() -> Math:
    import pytensor.tensor as pt

    def log_ndtr(x: Any) -> Any:
        # Each branch sees only its own half of the line, so that neither gradient overflows.
        below, above = pt.switch(x < 0, x, 0.0), pt.switch(x < 0, 0.0, x)
        lower_tail = pt.log(pt.erfcx(-below * np.sqrt(0.5)) / 2) - below**2 / 2
        return pt.switch(x < 0, lower_tail, pt.log1p(-pt.erfc(above * np.sqrt(0.5)) / 2))

    return Math(pt.exp, pt.log, pt.log1p, pt.softplus, pt.sigmoid, pt.log1mexp, log_ndtr, pt.gammaln, pt.switch)


class Link:
    """``forward`` takes a mean to the linear predictor, ``inverse`` back; ``slope`` is the inverse's derivative."""

    name: str
    ratio: str | None = None  # What the exponential of a coefficient is called, where it means something.

    def forward(self, mean: Array) -> Array:
        raise NotImplementedError

    def inverse(self, eta: Array) -> Array:
        raise NotImplementedError

    def slope(self, eta: Array) -> Array:
        raise NotImplementedError

    def column_spread(self, column: Array, sd: float) -> float:
        """The change in a predictor against which its default prior is scaled."""
        return sd


class Identity(Link):
    name = "identity"

    def forward(self, mean: Array) -> Array:
        return mean

    def inverse(self, eta: Array) -> Array:
        return eta

    def slope(self, eta: Array) -> Array:
        return np.ones_like(eta)
