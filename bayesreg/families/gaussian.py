"""Normal errors of constant spread."""

import math
from typing import Any, ClassVar

import numpy as np
from scipy import special

from bayesreg.arguments import Array
from bayesreg.families.base import Extra, Extras, Family
from bayesreg.families.links import NUMERIC, Identity, Math

SIGMA = Extra("sigma", lambda spread, weight: f"exponential({1 / spread / math.sqrt(weight)!r})", in_outcome_units=True)


def outcome_spread(y: Array, weights: Array) -> float:
    """The weighted standard deviation; for a constant outcome, its size."""
    center = float(np.average(y, weights=weights))
    spread = math.sqrt(np.average((y - center) ** 2, weights=weights))
    return spread if spread > 1e-14 * abs(center) else abs(center) or 1.0


class Gaussian(Family):
    name = "gaussian"
    links = (Identity(),)
    extras = (SIGMA,)
    equation = "normal(mu, sigma{weight})"
    least_squares = True
    exponential = True
    pearson_dispersion = True
    takes_weights = True
    remedies: ClassVar = {
        "outliers": "try family='student'",
        "uniformity": "try log() of a skewed outcome, or family='student' for heavy tails",
    }

    def default_spread(self, y: Array | None, offset: Array, size: Array) -> float | None:
        return None if y is None else outcome_spread(y - offset, size)

    def start_extras(self, y: Array, eta: Array, size: Array, counts: Array) -> list[float]:
        return [math.sqrt(np.average(size * (y - eta) ** 2, weights=counts))]

    def variance(self, eta: Array, extras: Extras, size: Any) -> Array:
        return np.asarray(extras[0] ** 2 / size + np.zeros_like(eta))

    def exponential_moment(self, rate: float, extras: Extras, size: Any) -> Array:
        return np.exp((rate * extras[0]) ** 2 / (2 * size))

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
