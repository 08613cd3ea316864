"""What fitting needs of a likelihood whose group effects are integrated out.

A point holds the coordinates of ``classical.points``, which are the coefficients and then the free scalars, and last
theta. Its ``searched`` part is all that a criterion must be told: the Gaussian's solves for its coefficients.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesreg.arguments import Array, Indices, blocks
from bayesreg.bayes.kernel.bound_cholesky import Factors
from bayesreg.families.response import Response
from bayesreg.mixed.descent import Minima
from bayesreg.mixed.groupings import Groupings
from bayesreg.mixed.precision import Precision
from bayesreg.spec import Spec

_CELLS = 1_000_000
_LEAST_RESCALING = 0.3
DIFFERENCE = 1e-3  # In standard errors.


@dataclass(frozen=True, eq=False)
class EffectsGivenData:
    """The effects given the data and a point: u = Lambda v, where v has these ``modes`` and covariance scale^2 K^-1."""

    groupings: Groupings
    roots: list[Array]
    modes: Array
    factors: Factors
    scale: Array

    def effects(self) -> Array:
        return self.groupings.times(self.roots, self.modes)

    def deviations(self, scores: Array) -> Array:
        """From the effects' modes, at standard normal ``scores``, which are problems by vectors by effects."""
        return self.groupings.times(self.roots, self.factors.solve_transposed(scores)) * self.scale[:, None, None]

    def rescaled(self, theta: Array) -> Array:
        """A quick step towards the best theta: each column of Lambda grows until v is as large as the data allow."""
        diagonal = self.factors.inverse[:, self.factors.shape.pattern.starts[:-1]]
        found = theta.copy()
        for each in self.groupings.all:
            squares = np.sum(each.by_level(self.modes / self.scale[:, None]) ** 2, axis=1)
            ratios = np.sqrt(squares / np.maximum(np.sum(1 - each.by_level(diagonal), axis=1), 1e-12))
            found[:, each.theta] *= np.fmax(ratios, _LEAST_RESCALING)[:, each.entries[1]]
        return found


@dataclass(frozen=True, eq=False)
class Copies:
    """How often each problem takes each row and each effect, when whole clusters are resampled."""

    rows: Array
    effects: Array


class Criterion:
    """Minus the log likelihood, of the data or of a batch of resamples. ``method`` names how it is found."""

    spec: Spec
    groupings: Groupings
    precision: Precision
    method: str
    searched: slice
    copies: Copies | None = None

    @property
    def theta(self) -> slice:
        return slice(self.spec.blocks.scalars.stop, None)

    @property
    def location_count(self) -> int:
        """The coefficients, and any thresholds, since those stand for the intercept."""
        return self.theta.start if self.spec.family.thresholds_replace_intercept else self.spec.coefficient_count

    @property
    def cells(self) -> int:
        """About how many numbers one problem takes."""
        return len(self.precision.shape.pattern.rows) + self.precision.size

    def batches(self, count: int) -> list[slice]:
        return blocks(count, self.cells, _CELLS)

    def __call__(self, searched: Array, problems: Indices) -> tuple[Array, Array]:
        """The values and the gradients. With one data set, ``problems`` only tells the callers' searches apart."""
        parts = [self.evaluate(searched[part], problems[part]) for part in self.batches(len(searched))]
        return np.concatenate([values for values, _ in parts]), np.vstack([gradients for _, gradients in parts])

    def evaluate(self, searched: Array, problems: Indices) -> tuple[Array, Array]:
        raise NotImplementedError

    def starts(self, theta: Array) -> Array:
        """Whole points near the minimum, from some guesses at theta in units of the noise."""
        raise NotImplementedError

    def rough_root(self, points: Array) -> Array:
        """For each point, a guess at a root of the covariance of its ``searched`` part."""
        raise NotImplementedError

    def minimize(self, starts: Array, root: Array, tolerance: float) -> Minima:
        """From whole points to whole points, given a guess such as ``rough_root``."""
        raise NotImplementedError

    def conditional(self, points: Array) -> EffectsGivenData:
        raise NotImplementedError

    def coefficient_information(self, points: Array) -> Array:
        """The inverse of the covariance of the coefficients and any thresholds, were all else known."""
        raise NotImplementedError

    def resampled(self, response: Response | None, copies: Copies | None) -> Self:
        """With a problem for each new outcome, or for each set of clusters."""
        raise NotImplementedError

    def settled_at(self, point: Array) -> Self:
        """Ready for points near this one, and with no memory of any others."""
        return self

    def effect_slopes(self, point: Array, directions: Array) -> Array:
        """Directions by effects: how their modes follow the point."""

        def effects(points: Array) -> Array:
            found = [self.conditional(points[part]).effects() for part in self.batches(len(points))]
            return np.vstack(found)

        steps = DIFFERENCE * directions
        return (effects(point + steps) - effects(point - steps)) / (2 * DIFFERENCE)

    def theta_errors(self, point: Array) -> Array:
        return np.diag(self.rough_root(point[None])[0])[-self.groupings.theta_size :]

    def off_boundary(self, point: Array) -> Array:
        """A start near the point. A search that starts at a variance of zero has no slope to leave it by."""
        moved, places = point.copy(), self.theta.start + self.groupings.diagonal
        least = self.theta_errors(point)[self.groupings.diagonal]
        moved[places] = np.where(np.abs(point[places]) < least, least, point[places])
        return moved

    def rough_theta_errors(self, theta: Array, noise: Array) -> Array:
        """As if each level's effects were seen with the error of a mean, given one row's variance, ``noise``."""
        errors = np.empty(theta.shape)
        for each, root in zip(self.groupings.all, self.groupings.roots(theta), strict=True):
            variances = np.sum(root**2, axis=2) + noise[:, None] * each.levels / self.spec.case_count
            errors[:, each.theta] = np.sqrt(variances / (2 * each.levels))[:, each.entries[0]]
        return errors


def inverse_cholesky(matrices: Array) -> Array:
    """The inverse of each matrix's lower factor, or NaN if it is not positive definite."""
    try:
        return np.linalg.inv(np.linalg.cholesky(matrices))
    except np.linalg.LinAlgError:
        if len(matrices) == 1:
            return matrices + np.nan
        return np.concatenate([inverse_cholesky(half) for half in np.array_split(matrices, 2)])
