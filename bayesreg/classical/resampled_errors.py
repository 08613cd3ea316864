"""Errors shaped like the residuals: what a bootstrap of least squares assumes of a new observation."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayesreg.arguments import Array
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.families.gaussian import GaussianFamily, GaussianOutcome
from bayesreg.families.links import NUMERIC, Math
from bayesreg.families.response import Response

_MOST_POINTS = 2000
_SMEARING_SCALES = 257


@dataclass(frozen=True, eq=False)
class ResampledErrorsOutcome(GaussianOutcome):
    """The errors, in units of their scale, have a cdf that rises linearly through ``heights`` at ``points``."""

    points: Array = field(kw_only=True)
    heights: Array = field(kw_only=True)

    @property
    def scale(self) -> Array:
        return self.sigma / np.sqrt(self.response.weights)

    def exponential_moment(self, rate: float) -> Array:
        """Duan's smearing estimate."""
        scales = rate * self.scale
        grid = np.linspace(np.min(scales), np.max(scales), _SMEARING_SCALES)
        return np.exp(np.interp(scales, grid, np.log(np.exp(np.outer(grid, self.points[1:-1])).mean(axis=1))))

    def cdf(self, y: Array) -> Array:
        return np.interp((y - self.eta) / np.maximum(self.scale, 1e-300), self.points, self.heights)

    def simulate(self, rng: np.random.Generator) -> Array:
        return self.eta + np.interp(rng.random(self.eta.shape), self.heights, self.points) * self.scale


class ResampledErrorsFamily(GaussianFamily):
    def __init__(self, residuals: Array) -> None:
        super().__init__()
        self.heights = np.linspace(0, 1, min(len(residuals), _MOST_POINTS) + 2)
        # A new error falls between each pair of ranked residuals, and beyond each end, equally often.
        inner = np.quantile(residuals / max(float(residuals.std()), 1e-300), self.heights[1:-1], method="weibull")
        self.points = np.concatenate([[inner[0] - 0.5], inner, [inner[-1] + 0.5]])

    def at(self, eta: Any, parameters: Sequence[Any], response: Response, math: Math = NUMERIC) -> OutcomeDistribution:
        return ResampledErrorsOutcome(self.link, eta, parameters, response, points=self.points, heights=self.heights)
