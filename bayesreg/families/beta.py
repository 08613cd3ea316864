"""Proportions strictly between 0 and 1: the variance is mu (1 - mu) / (1 + phi)."""

from typing import Any

import numpy as np
from scipy import special

from bayesreg.arguments import Array
from bayesreg.families.base import Extra, Extras, Family
from bayesreg.families.links import NUMERIC, Logit, Math

PHI = Extra("phi", lambda *_: "lognormal(2, 2)", is_precision=True)


def _shapes(eta: Any, phi: Any, m: Math = NUMERIC) -> tuple[Any, Any]:
    return m.sigmoid(eta) * phi, m.sigmoid(-eta) * phi


class Beta(Family):
    name = "beta"
    links = (Logit(),)
    extras = (PHI,)
    equation = "beta(mean mu, precision phi)"
    support = (0.0, 1.0)
    several_peaks = True
    bare_kernel = True

    def start_eta(self, y: Array, size: Array) -> Array:
        return self.link.forward(np.clip(y, 1e-4, 1 - 1e-4))

    def start_extras(self, y: Array, eta: Array, size: Array, counts: Array) -> list[float]:
        noise = np.sum(counts * (y - self.link.inverse(eta)) ** 2)
        return [max(0.5, float(np.sum(counts * self.link.slope(eta)) / (noise + 1e-300)) - 1)]

    def information(self, eta: Array, extras: Extras, size: Any) -> Array:
        """(phi mu (1 - mu))^2 (trigamma(a) + trigamma(b)), which stays near 1 however small a shape gets."""
        a, b = _shapes(eta, extras[0])
        of_a, of_b = (1 + shape**2 * special.zeta(2, shape + 1) for shape in (a, b))
        return np.asarray((b**2 * of_a + a**2 * of_b) / extras[0] ** 2)

    def variance(self, eta: Array, extras: Extras, size: Any) -> Array:
        return self.link.slope(eta) / (1 + extras[0])

    def log_density(self, y: Any, eta: Any, extras: Extras, size: Any, m: Math = NUMERIC) -> Any:
        a, b = _shapes(eta, extras[0], m)
        return m.gammaln(extras[0]) - m.gammaln(a) - m.gammaln(b) + (a - 1) * m.log(y) + (b - 1) * m.log1p(-y)

    def cdf(self, y: Array, eta: Array, extras: Extras, size: Any) -> Array:
        return special.betainc(*np.maximum(_shapes(eta, extras[0]), 1e-300), np.clip(y, 0, 1))

    def simulate(self, rng: np.random.Generator, eta: Array, extras: Extras, size: Any) -> Array:
        return np.clip(rng.beta(*np.maximum(_shapes(eta, extras[0]), 1e-300)), 1e-300, 1 - 2.0**-53)

    def pymc(self, eta: Any, extras: Extras, size: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.Beta, {"alpha": pm.math.sigmoid(eta) * extras[0], "beta": pm.math.sigmoid(-eta) * extras[0]}
