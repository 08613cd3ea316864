"""Normal errors of constant spread."""

import math
from typing import Any

import numpy as np
from scipy import special

from bayesreg.arguments import Array
from bayesreg.families.base import Extra, Extras, Family
from bayesreg.families.links import NUMERIC, Identity, Math

SIGMA = Extra("sigma", lambda spread: f"exponential({1 / spread!r})", in_outcome_units=True)


class Gaussian(Family):
    name = "gaussian"
    links = (Identity(),)
    extras = (SIGMA,)
    equation = "normal(mu, sigma{size})"
    least_squares = True
    takes_weights = True

    def link_scale(self, y: Array | None, offset: Array, size: Array) -> tuple[float | None, float | None]:
        if y is None:
            return None, None
        center = float(np.average(y - offset, weights=size))
        spread = math.sqrt(np.average((y - offset - center) ** 2, weights=size))
        return center, spread if spread > 1e-14 * abs(center) else abs(center) or 1.0

    def start_extras(self, y: Array, eta: Array, size: Array, counts: Array) -> list[float]:
        return [math.sqrt(np.average(size * (y - eta) ** 2, weights=counts))]

    def variance(self, eta: Array, extras: Extras, size: Any) -> Array:
        return np.asarray(extras[0] ** 2 / size + np.zeros_like(eta))

    def log_density(self, y: Any, eta: Any, extras: Extras, size: Any, m: Math = NUMERIC) -> Any:
        sigma = extras[0]
        return (y - eta) ** 2 * size * (-0.5 / sigma**2) - m.log(sigma) + 0.5 * m.log(size / (2 * math.pi))

    def cdf(self, y: Array, eta: Array, extras: Extras, size: Any) -> Array:
        return np.asarray(special.ndtr((y - eta) * (np.sqrt(size) / extras[0])))

    def simulate(self, rng: np.random.Generator, eta: Array, extras: Extras, size: Any) -> Array:
        return np.asarray(eta + rng.standard_normal(eta.shape) * extras[0] / np.sqrt(size))

    def pymc(self, eta: Any, extras: Extras, size: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.Normal, {"mu": eta, "sigma": extras[0] * size**-0.5}
