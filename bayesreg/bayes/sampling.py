"""Sample a prior or a posterior: find the modes, whiten, run NUTS, and run again if it went badly."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesreg.arguments import Array, generator
from bayesreg.bayes.chains import Chains, Modes, RunRecord, Settings, join_chains
from bayesreg.bayes.kernel.target import Kernel, Target, Whitening
from bayesreg.bayes.modes import Mode
from bayesreg.bayes.nuts import run_nuts
from bayesreg.bayes.prior_draws import draw_from_priors
from bayesreg.bayes.propriety import (
    check_posterior_is_proper,
    check_prior_is_proper,
    collapse_error,
    noise_has_collapsed,
)
from bayesreg.bayes.pymc_model import run_pymc
from bayesreg.bayes.request import Request, check_room_for_draws, draws_fit
from bayesreg.bayes.search import Peak, find_peaks
from bayesreg.design.factorization import upper_triangle
from bayesreg.errors import BayesregError, FitError
from bayesreg.parallel import single_threaded_blas
from bayesreg.spec import Spec

SHORT_WARM_UP, LONG_WARM_UP = 150, 1000
# Warm-up and target acceptance of each further try. A longer warm-up alone does not cure divergences.
_RETRIES = ((300, 0.95), (LONG_WARM_UP, 0.99))
_START_REACH = 2.0
_LEVEL = 1e-6
_HOPELESS_SHORTFALL = 10
# The last try may run longer and keep every few draws, if the one before it mixed slowly.
_MAX_THIN, _MAX_THINNED_CELLS = 8, 50_000_000


def sample(
    spec: Spec, request: Request, *, likelihood: bool, shortfall: Callable[[Chains, RunRecord], float]
) -> tuple[Chains, RunRecord]:
    """Draws of the reported values.

    ``shortfall`` judges a run made with our own settings: 0 to accept it, or else how many times more
    effective draws it needed.
    """
    record = RunRecord(request.sampler, request.seed, Settings(request.draws, request.chains))
    rng = generator(request.seed, "sample")
    with single_threaded_blas():
        (check_posterior_is_proper if likelihood else check_prior_is_proper)(spec)
        if request.sampler == "direct":
            return Chains(draw_from_priors(spec, (request.chains, request.draws), rng)), record
        peaks = find_peaks(spec, request, likelihood=likelihood)
        if len(peaks) > request.chains == 1:
            raise FitError(
                "This posterior has several modes, and one chain cannot show if it visits all. Use chains=4."
            )
        record, tries = replace(record, modes=_describe(spec, peaks)), _tries(spec, request, peaks[0].mode)
        for attempt, settings in enumerate(tries, start=1):
            if request.sampler == "pymc":
                starts = _starting_values(spec, peaks, request, rng)
                chains = run_pymc(spec, starts, settings, int(rng.integers(2**30)), likelihood=likelihood)
            else:
                chains, parameters = _run_kernel(spec, peaks, request, settings, rng)
            chains = replace(chains, trace=spec.priors.reported(chains.trace))
            if attempt == len(tries) or not (lacking := shortfall(chains, record)):
                break
            if likelihood and _fell_to_no_noise(spec, chains):
                raise collapse_error(spec)
            if len(peaks) > 1 and lacking > _HOPELESS_SHORTFALL:  # Smaller steps do not carry a chain between peaks.
                break
            if len(peaks) == 1 and request.sampler != "pymc":
                peaks = [_whitened_by_draws(peaks[0], parameters)]
                cells = request.chains * chains.trace.shape[1] * peaks[0].kernel(with_effects=True).dimension
                room = max(1, _MAX_THINNED_CELLS // cells)
                tries[-1] = replace(tries[-1], thin=int(min(np.ceil(lacking), _MAX_THIN, room)))
    return chains, replace(record, settings=settings, attempts=attempt, preconditioned=request.precondition)


def _fell_to_no_noise(spec: Spec, chains: Chains) -> bool:
    """Among many tied outcomes, a chain can find a bottomless well that the search for peaks passed by."""
    if not spec.family.resists_outliers or len(np.unique(spec.y)) == len(spec):
        return False
    medians = np.median(chains.values, axis=1)
    return any(noise_has_collapsed(spec, spec.distribution(values).parameters[0]) for values in medians)


def _describe(spec: Spec, peaks: list[Peak]) -> Modes:
    """Each share and its parameters, if several peaks differ in those."""
    weighed = [peak for peak in peaks if not np.isnan(peak.share)]
    if len(weighed) == 1:
        return ()
    centers = [spec.priors.reported(peak.center_and_spread[0])[: len(spec.parameters)] for peak in weighed]
    return tuple((peak.share, tuple(center.tolist())) for peak, center in zip(weighed, centers, strict=True))


def _tries(spec: Spec, request: Request, mode: Mode) -> list[Settings]:
    short = request.sampler == "nutpie" and request.precondition and mode.regular
    tune = (SHORT_WARM_UP if short else LONG_WARM_UP) if request.tune is None else request.tune
    tune = max(tune, request.sampler == "nutpie")  # nutpie cannot run with none.
    first = Settings(request.draws, request.chains, tune, request.target_accept or 0.8, request.step_size)
    later = [replace(first, tune=max(tune, least), target_accept=acceptance) for least, acceptance in _RETRIES]
    check_room_for_draws(spec, request.chains * (tune + request.draws))
    if not request.automatic:
        return [first]
    return [first, *(each for each in later if draws_fit(spec, each.chains * (each.tune + each.draws)))]


def _turn(peaks: list[Peak], chain: int) -> Peak:
    """The peaks take turns, so that chains disagree unless they can cross between them."""
    return peaks[chain % len(peaks)]


def _scattered(kernel: Kernel, rng: np.random.Generator) -> Array:
    """A start well away from the mode, so that R-hat still means something; but where the density is finite."""
    point = rng.uniform(-_START_REACH, _START_REACH, kernel.dimension)
    while not np.isfinite(kernel.evaluate(point[None])[0][0]) and point.any():
        point = point / 2
    return point


def _start(spec: Spec, peaks: list[Peak], chain: int, request: Request, rng: np.random.Generator) -> Array:
    """One row: the target's parameters at which a chain starts."""
    kernel, problem = _turn(peaks, chain).kernel(), _turn(peaks, chain).problem
    start = kernel.parameters(_scattered(kernel, rng)[None])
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
    start[0, list(problem.places.values())] = spec.priors.centered(values)[list(problem.places)]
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


def _starting_values(spec: Spec, peaks: list[Peak], request: Request, rng: np.random.Generator) -> Array:
    """A row for each chain: all the model's values, in the priors' coordinates."""
    starts = [_start(spec, peaks, chain, request, rng) for chain in range(request.chains)]
    return np.vstack([_turn(peaks, chain).problem.complete(start, rng) for chain, start in enumerate(starts)])


def _run_kernel(
    spec: Spec, peaks: list[Peak], request: Request, settings: Settings, rng: np.random.Generator
) -> tuple[Chains, Array]:
    """Chains of all values in the priors' coordinates, and the draws of the target's own parameters."""

    def run(peak: Peak, kernel: Kernel, start: Callable[[int], Array], settings: Settings) -> tuple[Chains, Array]:
        raw = run_nuts(kernel, start, settings, int(rng.integers(2**62)))
        parameters = raw.values[:, :, : kernel.target.dimension].copy()
        return replace(raw, trace=peak.problem.complete(raw.trace, rng)), parameters

    if len(peaks) == 1 and request.init is None and request.precondition:
        kernel = peaks[0].kernel(with_effects=True)
        return run(peaks[0], kernel, lambda seed: _scattered(kernel, np.random.default_rng(seed)), settings)

    # nutpie does not say which chain a start is for, so chains with starts of their own run one by one.
    def run_chain(peak: Peak, start: Array) -> tuple[Chains, Array]:
        target = peak.problem.target
        frame = peak.mode.whitening if request.precondition else _unwhitened(spec, target)
        kernel = target.whitened(frame, with_effects=True)
        point = np.linalg.solve(frame.scale, target.unconstrain(start[0])[0] - frame.center)
        point = _off_the_level(kernel, np.append(point, rng.standard_normal(kernel.dimension - len(point))), rng)
        return run(peak, kernel, lambda _: point, replace(settings, chains=1))

    starts = [_start(spec, peaks, chain, request, rng) for chain in range(request.chains)]
    chains, parameters = zip(*(run_chain(_turn(peaks, k), start) for k, start in enumerate(starts)), strict=True)
    return join_chains(chains), np.concatenate(parameters)


def _off_the_level(kernel: Kernel, point: Array, rng: np.random.Generator) -> Array:
    """nutpie scales its first steps by the gradient, so it cannot start where any slope is zero."""
    level = np.abs(kernel.evaluate(point[None])[1][0]) < _LEVEL
    return point + level * rng.choice([-0.1, 0.1], len(point))


def _unwhitened(spec: Spec, target: Target) -> Whitening:
    """The parameters as reported, with the intercept at zero rather than at the predictors' means."""
    identity = np.eye(target.dimension)
    free_of_bounds = not spec.groups and not np.isfinite(target.lower[: spec.coefficient_count]).any()
    return Whitening(np.zeros(target.dimension), spec.priors.centered(identity).T if free_of_bounds else identity)


def _whitened_by_draws(peak: Peak, parameters: Array) -> Peak:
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
