"""Any function that gives a log density and its gradient, as a ``Density``."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from bayesreg.arguments import Array
from bayesreg.bayes.kernel.target import Whitening
from bayesreg.parts.transforms import Bounds

LogDensity = Callable[[Array], tuple[float, Array]]


@dataclass(frozen=True)
class Following:
    """Latent values that follow the free parameters: ``origin + slopes @ free + z``, with z about standard normal."""

    origin: Array
    slopes: Array


class GeneralTarget:
    """``log_density`` takes the parameters' free values, then any ``latent`` values."""

    def __init__(self, log_density: LogDensity, bounds: Bounds, latent: Following | None = None) -> None:
        self.log_density, self.bounds = log_density, bounds
        self.lower, self.upper = np.asarray(bounds.lower), np.asarray(bounds.upper)
        self.dimension, self.fixed = len(self.lower), self.lower == self.upper
        self.latent = latent or Following(np.empty(0), np.empty((0, self.dimension)))

    def unconstrain(self, theta: Array) -> tuple[Array, Array]:
        return self.bounds.to_free(theta), self.bounds.slope(theta)

    def whitened(self, whitening: Whitening, *, with_effects: bool = False) -> "GeneralDensity":
        return GeneralDensity(self, whitening, len(self.latent.origin) if with_effects else 0)


class GeneralDensity:
    """A general target in whitened coordinates, with ``sampled_z`` of its latent values free to move: all or none."""

    def __init__(self, target: GeneralTarget, whitening: Whitening, sampled_z: int) -> None:
        self.target, self.whitening, self.dimension = target, whitening, target.dimension + sampled_z
        self.draws_done = 0

    def at(self, point: Array) -> tuple[float, Array]:
        """``evaluate`` for one point."""
        count, latent, scale = self.target.dimension, self.target.latent, self.whitening.scale
        with np.errstate(all="ignore"):
            free = self.whitening.center + scale @ point[:count]
            values = np.concatenate([free, latent.origin + latent.slopes @ free])
            values[count : self.dimension] += point[count:]
            height, slopes = self.target.log_density(values)
            of_parameters = (slopes[:count] + slopes[count:] @ latent.slopes) @ scale
        gradient = np.concatenate([of_parameters, slopes[count : self.dimension]])
        if np.isfinite(height) and np.isfinite(gradient).all():
            return float(height), gradient
        return -np.inf, np.full(self.dimension, np.nan)

    def evaluate(self, points: Array) -> tuple[Array, Array]:
        heights, gradients = np.empty(len(points)), np.empty(points.shape)
        for row, point in enumerate(points):
            heights[row], gradients[row] = self.at(point)
        return heights, gradients

    def parameters(self, points: Array) -> Array:
        count = self.target.dimension
        free = self.whitening.center + points[..., :count] @ self.whitening.scale.T
        return np.concatenate([self.target.bounds.from_free(free), points[..., count:]], axis=-1)


class FreeDensity:
    """A log density that is sampled just as it is."""

    def __init__(self, log_density: Callable[[Array], Sequence[Array]], dimension: int) -> None:
        self.log_density, self.dimension = log_density, dimension
        self.draws_done = 0

    def at(self, point: Array) -> tuple[float, Array]:
        """nutpie takes any value that is not finite for a divergence."""
        try:
            height, gradient = self.log_density(point)
        except (np.linalg.LinAlgError, ZeroDivisionError):
            return -np.inf, np.full(self.dimension, np.nan)
        return float(height), gradient

    def parameters(self, points: Array) -> Array:
        return points
