"""One fit's evidence, by bridge sampling on the kernel.

In the kernel's coordinates the posterior is near normal, and a Gaussian model's effects are integrated out. Half of
each chain shapes a normal likeness there, and the other half is bridged to it. That gives the integral of the kernel's
density, which leaves constants out. They are found by setting it against the whole joint density at a few draws.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import solve_triangular

from bayesreg.analysis.bridging import without_kernel
from bayesreg.analysis.bridging.bridge import UNKNOWN, bridge
from bayesreg.analysis.bridging.draws import Estimate, Fit
from bayesreg.analysis.joint_density import LOG_ROOT_TWO_PI, full_log_likelihood, log_prior
from bayesreg.arguments import Array, blocks
from bayesreg.bayes.coordinates import KernelCoordinates
from bayesreg.bayes.kernel.native import KernelUnavailable
from bayesreg.design.factorization import upper_triangle
from bayesreg.errors import FitError

MOST_ERROR = 0.5  # Past this the stated error cannot itself be trusted.
LEAST_DRAWS, _DRAWS_PER_PARAMETER = 200, 4
_LEAST_LIKENESS_DRAWS, _CONSTANT_DRAWS = 4000, 5
_MOST_CELLS = 40_000_000  # Of the points that are held at once.
# Above this error, the likeness takes on the correlations of up to so many effects, from differences of this step.
_FINE_ERROR, _MOST_TIED_EFFECTS, _STEP = 0.03, 5000, 0.5


def log_evidence(fit: Fit, rng: np.random.Generator) -> Estimate:
    spec = fit.sample.spec
    with np.errstate(all="ignore"):
        try:
            found = _on_kernel(fit, KernelCoordinates(spec), rng)
        except KernelUnavailable:
            _check_enough_draws(fit, len(spec.parameters))
            found = without_kernel.log_evidence(fit, partial(full_log_likelihood, spec), rng)
        except np.linalg.LinAlgError:  # The draws are too degenerate to have a likeness.
            found = UNKNOWN
    return checked(found, f"The evidence of {spec.design.formula!r}", "its posterior is too far from normal")


def checked(found: Estimate, what: str, cause: str) -> Estimate:
    if found.error <= MOST_ERROR and np.isfinite(found.value):
        return found
    size = f"{found.error:.2g}" if np.isfinite(found.error) else "unbounded"
    raise FitError(
        f"{what} cannot be found steadily from these draws: {cause}, and the Monte Carlo error of the log is {size}. "
        "Sample again with more draws, or compare models by br.compare_loo()."
    )


def _check_enough_draws(fit: Fit, parameter_count: int) -> None:
    least = max(LEAST_DRAWS, _DRAWS_PER_PARAMETER * parameter_count, 8 * fit.chain_count)
    if len(fit.sample) < least:
        raise FitError(f"The evidence needs at least {least:,} draws, and there are {len(fit.sample):,}. Draw more.")


def _on_kernel(fit: Fit, coordinates: KernelCoordinates, rng: np.random.Generator) -> Estimate:
    spec, values, dimension = fit.sample.spec, fit.sample.values, coordinates.dimension
    some = fit.sample.thinned(_CONSTANT_DRAWS).values
    centered = spec.priors.centered(some)
    constants = full_log_likelihood(spec, some) + log_prior(spec, centered) + coordinates.log_volumes(centered)
    constants -= coordinates.evaluate(coordinates.points(centered))[0]
    constant, rounding = float(np.median(constants)), float(np.median(np.abs(constants - np.median(constants))))
    if not dimension:
        return Estimate(constant + float(coordinates.evaluate(np.empty((1, 0)))[0][0]), rounding)

    _check_enough_draws(fit, coordinates.parameter_count)
    numbers = np.arange(len(values)).reshape(fit.chain_count, -1)
    numbers = numbers[:, :: max(1, min(values.size // _MOST_CELLS, len(values) // _LEAST_LIKENESS_DRAWS * 2))]
    shaping, bridged = (
        coordinates.points(spec.priors.centered(values[half.ravel()])) for half in np.array_split(numbers, 2, axis=1)
    )
    by_chain = bridged.reshape(fit.chain_count, -1, dimension)
    found = _bridged(_Likeness.of(shaping, coordinates), by_chain, coordinates, rng)
    effect_count = dimension - coordinates.parameter_count
    if not found.error <= _FINE_ERROR and len(spec.groups) > 1 and 0 < effect_count <= _MOST_TIED_EFFECTS:
        ties = _ties(shaping.mean(axis=0), coordinates)
        found = _bridged(_Likeness.of(shaping, coordinates, ties), by_chain, coordinates, rng)
    return Estimate(found.value + constant, float(np.hypot(found.error, rounding)))


def _bridged(
    likeness: "_Likeness", by_chain: Array, coordinates: KernelCoordinates, rng: np.random.Generator
) -> Estimate:
    """The log integral of the kernel's density. ``by_chain`` is chains by draws by coordinates."""

    def log_ratio(points: Array, scores: Array) -> Array:
        return coordinates.evaluate(points)[0] + np.sum(scores**2, axis=1) / 2 + likeness.log_volume

    drawn, at_likeness = by_chain.reshape(-1, coordinates.dimension), []
    for part in blocks(max(2 * len(drawn), _LEAST_LIKENESS_DRAWS), coordinates.dimension, _MOST_CELLS // 10):
        scores = rng.standard_normal((part.stop - part.start, coordinates.dimension))
        at_likeness.append(log_ratio(likeness.points(scores), scores))
    at_posterior = log_ratio(drawn, likeness.scores(drawn)).reshape(len(by_chain), -1)
    middle = float(np.median(at_posterior))
    found = bridge(np.concatenate(at_likeness)[None] - middle, at_posterior - middle)
    return Estimate(found.value + middle, found.error)


def _ties(point: Array, coordinates: KernelCoordinates) -> Array:
    """The Cholesky factor of z's precision at a point. With large crossed terms the kernel leaves z correlated."""
    count = coordinates.parameter_count
    steps = _STEP * np.eye(coordinates.dimension)[count:]
    precision = (coordinates.evaluate(point - steps)[1] - coordinates.evaluate(point + steps)[1])[:, count:] / (
        2 * _STEP
    )
    return np.linalg.cholesky((precision + precision.T) / 2)


@dataclass(frozen=True)
class _Likeness:
    """With standard normal scores s and t: parameters = center + s @ root, and z = (1, s) @ slopes + t * spreads.

    If there are ``ties``, that is true of z @ ties.
    """

    center: Array
    root: Array
    slopes: Array
    spreads: Array
    ties: Array | None = None

    @classmethod
    def of(cls, points: Array, coordinates: KernelCoordinates, ties: Array | None = None) -> "_Likeness":
        """In many dimensions the noise in the draws' own moments would add up, so their gradients g correct it.

        For a normal with variance v, sd(x) / sd(g) is v and x + v g is the mean, whichever points were drawn.
        """
        count, draws = coordinates.parameter_count, len(points)
        parameters, z = np.hsplit(points, [count])
        center = parameters.mean(axis=0)
        root = upper_triangle(parameters - center) / np.sqrt(draws) if count else np.eye(0)
        if not z.size:
            if count**2 > draws / 2:
                gradients = coordinates.evaluate(points)[1] @ root.T
                variances, axes = np.linalg.eigh(np.cov(gradients.T))
                half = axes * variances**-0.25 @ axes.T
                center, root = center + gradients.mean(axis=0) @ half @ half @ root, half @ root
            return cls(center, root, np.empty((count + 1, 0)), np.empty(0))
        gradients = coordinates.evaluate(points)[1][:, count:]
        if ties is not None:
            z, gradients = z @ ties, solve_triangular(ties, gradients.T, lower=True, check_finite=False).T
        scores = np.column_stack([np.ones(draws), np.linalg.solve(root.T, (parameters - center).T).T])
        of_z, of_gradients = scores.T @ z / draws, scores.T @ gradients / draws  # The scores are orthonormal.
        variances = (z - scores @ of_z).std(axis=0) / (gradients - scores @ of_gradients).std(axis=0)
        return cls(center, root, of_z + variances * of_gradients, np.sqrt(variances), ties)

    @property
    def log_volume(self) -> float:
        dimension = len(self.center) + len(self.spreads)
        spreads = self.spreads if self.ties is None else self.spreads / self.ties.diagonal()
        return float(np.linalg.slogdet(self.root)[1] + np.log(spreads).sum() + dimension * LOG_ROOT_TWO_PI)

    def points(self, scores: Array) -> Array:
        s, t = np.hsplit(scores, [len(self.center)])
        z = self.slopes[0] + s @ self.slopes[1:] + t * self.spreads
        if self.ties is not None:
            z = solve_triangular(self.ties, z.T, lower=True, trans="T", check_finite=False).T
        return np.hstack([self.center + s @ self.root, z])

    def scores(self, points: Array) -> Array:
        parameters, z = np.hsplit(points, [len(self.center)])
        s = np.linalg.solve(self.root.T, (parameters - self.center).T).T
        z = z if self.ties is None else z @ self.ties
        return np.hstack([s, (z - self.slopes[0] - s @ self.slopes[1:]) / self.spreads])
