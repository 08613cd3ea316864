"""Start chains apart, about each peak or where the user says, and run nutpie from there."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesreg.arguments import Array
from bayesreg.bayes.chains import Chains, Settings, join_chains
from bayesreg.bayes.engine import Density, WhitenedDensity
from bayesreg.bayes.kernel.target import Whitening
from bayesreg.bayes.nuts import run_nuts
from bayesreg.bayes.request import Request
from bayesreg.bayes.search import Peak
from bayesreg.design.factorization import upper_triangle
from bayesreg.errors import BayesregError
from bayesreg.spec import Spec

_START_REACH = 2.0  # In standard deviations.
_LEVEL = 1e-6


def _turn(peaks: list[Peak], chain: int) -> Peak:
    """The peaks take turns, so that chains disagree unless they can cross between them."""
    return peaks[chain % len(peaks)]


def _scattered(density: WhitenedDensity, rng: np.random.Generator) -> Array:
    """A start well away from the mode, so that R-hat still means something; but where the density is finite."""
    point = rng.uniform(-_START_REACH, _START_REACH, density.dimension)
    while not np.isfinite(density.evaluate(point[None])[0][0]) and point.any():
        point = point / 2
    return point


def _start(spec: Spec, peaks: list[Peak], chain: int, request: Request, rng: np.random.Generator) -> Array:
    """One row: the target's parameters at which a chain starts."""
    density, problem = _turn(peaks, chain).kernel(), _turn(peaks, chain).problem
    start = density.parameters(_scattered(density, rng)[None])
    if request.init is None:
        return start
    chosen = request.init[chain]
    for index in set(chosen) - set(problem.places):
        raise BayesregError(
            f"init cannot set {spec.labels[index]!r}: with group terms NUTS does not move it directly. "
            "Leave it out, or pass precondition=False."
        )
    values = spec.priors.reported(problem.complete(start, rng)[0])
    values[list(chosen)] = list(chosen.values())
    start[0, list(problem.places.values())] = spec.blocks.to_sampled(spec.priors.centered(values))[list(problem.places)]
    start[0, problem.target.fixed] = problem.target.lower[problem.target.fixed]
    for index, place in problem.places.items():
        if (
            not problem.target.fixed[place]
            and not problem.target.lower[place] < start[0, place] < problem.target.upper[place]
        ):
            raise BayesregError(
                f"init puts {spec.priors.names[index]!r} at {start[0, place]:g}, but its prior allows only values "
                f"strictly between {problem.target.lower[place]:g} and {problem.target.upper[place]:g}."
            )
    return start


def starting_values(spec: Spec, peaks: list[Peak], request: Request, rng: np.random.Generator) -> Array:
    """A row for each chain: all the model's values, in the priors' coordinates."""
    starts = [_start(spec, peaks, chain, request, rng) for chain in range(request.chains)]
    return np.vstack([_turn(peaks, chain).problem.complete(start, rng) for chain, start in enumerate(starts)])


def run_nutpie(
    spec: Spec, peaks: list[Peak], request: Request, settings: Settings, rng: np.random.Generator
) -> tuple[Chains, Array]:
    """Chains of all values in the priors' coordinates, and the draws of the target's own parameters."""

    def run(
        peak: Peak, density: WhitenedDensity, start: Callable[[int], Array], settings: Settings
    ) -> tuple[Chains, Array]:
        raw = run_nuts(density, start, settings, int(rng.integers(2**62)))
        parameters = raw.values[:, :, : peak.problem.target.dimension].copy()
        return replace(raw, trace=peak.problem.complete(raw.trace, rng)), parameters

    if len(peaks) == 1 and request.init is None and request.precondition:
        density = peaks[0].kernel(with_effects=True)
        return run(peaks[0], density, lambda seed: _scattered(density, np.random.default_rng(seed)), settings)

    # nutpie does not say which chain a start is for, so chains with starts of their own run one by one.
    def run_chain(peak: Peak, start: Array) -> tuple[Chains, Array]:
        target = peak.problem.target
        frame = peak.mode.whitening if request.precondition else _unwhitened(spec, target)
        density = target.whitened(frame, with_effects=True)
        point = np.linalg.solve(frame.scale, target.unconstrain(start[0])[0] - frame.center)
        point = _off_the_level(density, np.append(point, rng.standard_normal(density.dimension - len(point))), rng)
        return run(peak, density, lambda _: point, replace(settings, chains=1))

    starts = [_start(spec, peaks, chain, request, rng) for chain in range(request.chains)]
    chains, parameters = zip(*(run_chain(_turn(peaks, k), start) for k, start in enumerate(starts)), strict=True)
    return join_chains(chains), np.concatenate(parameters)


def _off_the_level(density: WhitenedDensity, point: Array, rng: np.random.Generator) -> Array:
    """nutpie scales its first steps by the gradient, so it cannot start where any slope is zero."""
    level = np.abs(density.evaluate(point[None])[1][0]) < _LEVEL
    return point + level * rng.choice([-0.1, 0.1], len(point))


def _unwhitened(spec: Spec, target: Density) -> Whitening:
    """The parameters as reported, with the intercept at zero rather than at the predictors' means."""
    identity = np.eye(target.dimension)
    free_of_bounds = not spec.groups and not np.isfinite(target.lower[: spec.coefficient_count]).any()
    return Whitening(np.zeros(target.dimension), spec.priors.centered(identity).T if free_of_bounds else identity)


def whitened_by_draws(peak: Peak, parameters: Array) -> Peak:
    """Whiten by the mean and covariance of a first run, which know more than the mode does."""
    target = peak.problem.target
    with np.errstate(all="ignore"):
        free = target.unconstrain(parameters.reshape(-1, target.dimension))[0]
    if not np.isfinite(free).all():
        return peak
    center, weight = free.mean(axis=0), 5 * target.dimension
    # A little of the old scale keeps the new one from being singular when the chains were stuck.
    stacked = np.vstack([free - center, np.sqrt(weight) * peak.mode.whitening.scale.T / 10])
    whitening = Whitening(center, upper_triangle(stacked).T / np.sqrt(len(free)))
    return replace(peak, mode=replace(peak.mode, whitening=whitening))
