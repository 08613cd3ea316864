"""Outcomes that are estimates with known standard errors, as in a meta-analysis."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from bayesreg.arguments import Array
from bayesreg.families.base import Family
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.families.response import Response
from bayesreg.families.tails import Tails
from bayesreg.families.wrapper import WrappedFamily, WrappedOutcome

_NEGLIGIBLE = 1e-4  # A sigma that is this share of the smallest known error is as good as zero.


class KnownErrorOutcome(WrappedOutcome):
    """The inner family, with the known error s as its sigma; or with sqrt(sigma^2 + s^2), if it keeps a sigma."""

    family: "KnownErrorFamily"

    @property
    def inner(self) -> OutcomeDistribution:
        scale, others = self.response.errors, self.parameters
        if self.family.keeps_sigma:
            scale, others = (others[0] ** 2 + scale**2) ** 0.5, others[1:]
        return self.family.inner.at(self.eta, [scale, *others], self.response, self.math)

    def log_density(self, y: Any) -> Any:
        return self.inner.log_density(y)

    def log_tails(self, y: Any) -> Tails:
        return self.inner.log_tails(y)

    def cdf(self, y: Array) -> Array:
        return self.inner.cdf(y)

    def variance(self) -> Array:
        return self.inner.variance()

    def spread(self) -> Array:
        return self.inner.spread()

    def information(self) -> Array:
        return self.inner.information()

    def exponential_moment(self, rate: float) -> Array:
        return self.inner.exponential_moment(rate)

    def simulate(self, rng: np.random.Generator) -> Array:
        return self.inner.simulate(rng)

    def pymc(self) -> tuple[Any, dict[str, Any]]:
        return self.inner.pymc()


class KnownErrorFamily(WrappedFamily):
    """The inner family's first parameter must be its scale, in the outcome's units."""

    distribution = KnownErrorOutcome

    def __init__(self, inner: Family, *, keeps_sigma: bool) -> None:
        super().__init__(inner)
        self.keeps_sigma, self.takes_weights, self.remedies = keeps_sigma, False, {}
        sigma, *others = inner.parameters
        at_edge = "the estimates differ no more than their standard errors explain"
        kept = replace(sigma, edge=(_NEGLIGIBLE, math.inf), at_edge=at_edge)
        self.parameters = (kept, *others) if keeps_sigma else tuple(others)
        self.exponential = inner.exponential
        scale = f"sqrt({sigma.name}^2 + {{errors}}^2)" if keeps_sigma else "{errors}"
        self.equation = inner.equation.replace(f"{sigma.name}{{weight}}", scale)

    def default_spread(self, response: Response, offset: Array) -> float | None:
        return self.noise_unit(response, offset) if self.link.name == "identity" else 1.0

    def noise_unit(self, response: Response, offset: Array) -> float | None:
        """Estimates that happen to agree are still no surer than their errors."""
        if response.values is None:
            return None
        spread = self.inner.noise_unit(response, offset) if np.ptp(response.y - offset) else 0.0
        return math.hypot(spread or 0.0, math.exp(response.average(np.log(response.errors))))

    def start_parameters(self, response: Response, eta: Array, counts: Array) -> list[float]:
        scale, *others = self.inner.start_parameters(response, eta, counts)
        known = float(np.median(response.errors))
        return [math.sqrt(max(scale**2 - known**2, known**2 / 4)), *others] if self.keeps_sigma else others
