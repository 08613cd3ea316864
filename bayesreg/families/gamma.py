"""Positive outcomes whose spread grows in proportion to their mean."""

import math
from typing import Any

import numpy as np
from scipy import special

from bayesreg.arguments import Array
from bayesreg.families.base import Extra, Extras, Family
from bayesreg.families.links import NUMERIC, Log, Math, uncapped_mean

SHAPE = Extra("shape", lambda _, weight: f"lognormal({1 - math.log(weight)!r}, 2)", is_precision=True)


class Gamma(Family):
    name = "gamma"
    links = (Log(),)
    extras = (SHAPE,)
    equation = "gamma(mean mu, shape{weight})"
    weight_form = " * {}"
    support = (0.0, np.inf)
    exponential = True
    pearson_dispersion = True
    takes_weights = True
    bare_kernel = True

    def start_extras(self, y: Array, eta: Array, size: Array, counts: Array) -> list[float]:
        return [1 / float(np.average(self.deviance(y, eta, [1.0], size), weights=counts) + 1e-300)]

    def variance(self, eta: Array, extras: Extras, size: Any) -> Array:
        return self.link.inverse(eta) ** 2 / (extras[0] * size)

    def log_density(self, y: Any, eta: Any, extras: Extras, size: Any, m: Math = NUMERIC) -> Any:
        shape, log_ratio = extras[0] * size, m.log(y) - eta
        return shape * (log_ratio - m.exp(log_ratio)) + (shape * m.log(shape) - m.gammaln(shape)) - m.log(y)

    def cdf(self, y: Array, eta: Array, extras: Extras, size: Any) -> Array:
        shape = extras[0] * size
        return special.gammainc(shape, uncapped_mean(-eta, shape * np.maximum(y, 0)))

    def simulate(self, rng: np.random.Generator, eta: Array, extras: Extras, size: Any) -> Array:
        shape = extras[0] * size
        return np.maximum(uncapped_mean(eta, rng.standard_gamma(shape, eta.shape) / shape), 1e-300)

    def pymc(self, eta: Any, extras: Extras, size: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.Gamma, {"alpha": extras[0] * size, "beta": extras[0] * size * pm.math.exp(-eta)}
