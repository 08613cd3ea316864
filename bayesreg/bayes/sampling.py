"""Sample a prior or a posterior: find the modes, whiten, run NUTS, and run again if it went badly."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesreg.arguments import Array, generator
from bayesreg.bayes import marginalized
from bayesreg.bayes.chains import Chains, RunRecord, Settings, join_chains
from bayesreg.bayes.grouped import grouped_problem
from bayesreg.bayes.kernel.target import Kernel, Target, Whitening
from bayesreg.bayes.modes import Mode, find_modes
from bayesreg.bayes.nuts import run_nuts
from bayesreg.bayes.prior_draws import draw_from_priors
from bayesreg.bayes.problem import Problem, posterior_problem, prior_problem
from bayesreg.bayes.propriety import check_posterior_is_proper, check_prior_is_proper
from bayesreg.bayes.pymc_model import run_pymc
from bayesreg.bayes.request import Request
from bayesreg.design.factorization import upper_triangle
from bayesreg.errors import BayesregError, FitError
from bayesreg.parallel import single_threaded_blas
from bayesreg.spec import Spec

SHORT_WARM_UP, LONG_WARM_UP = 150, 1000
# Warm-up and target acceptance of each further try. A longer warm-up alone does not cure divergences.
_RETRIES = ((300, 0.95), (LONG_WARM_UP, 0.99))
_START_REACH = 2.0
# The last try may run longer and keep every few draws, if the one before it mixed slowly.
_MAX_THIN, _MAX_THINNED_CELLS = 8, 50_000_000


def sample(
    spec: Spec, request: Request, *, likelihood: bool, shortfall: Callable[[Chains], float]
) -> tuple[Chains, RunRecord]:
    """Draws of the reported values.

    ``shortfall`` judges a run made with our own settings: 0 to accept it, or else how many times more
    effective draws it needed.
    """
    record = RunRecord(request.sampler, request.seed, Settings(request.draws, request.chains))
    rng, shape = generator(request.seed, "sample"), (request.chains, request.draws)
    with single_threaded_blas():
        (check_posterior_is_proper if likelihood else check_prior_is_proper)(spec)
        if request.sampler == "direct":
            return Chains(draw_from_priors(spec, shape, rng)), record
        problem, shares, modes = _explore(spec, request, likelihood)

        def reported(values: Array) -> Array:
            return spec.priors.reported(problem.complete(values, rng))

        if len(modes) > 1:
            peaks = [reported(_center(problem.target, mode))[: len(spec.parameters)].tolist() for mode in modes]
            record = replace(record, modes=tuple(zip(shares, map(tuple, peaks), strict=True)))
        if request.sampler == "laplace":
            return Chains(reported(_laplace(problem.target, modes, shape, rng))), record

        whitening, tries = modes[0].whitening, _tries(request, modes[0])
        for attempt, settings in enumerate(tries, start=1):
            if request.sampler == "pymc":
                starts = problem.complete(_chain_starts(spec, problem, modes, request, rng), rng)
                own = run_pymc(spec, starts, settings, int(rng.integers(2**30)), likelihood=likelihood)
                chains = replace(own, trace=spec.priors.reported(own.trace))
            else:
                own = _run_kernel(spec, problem, whitening, modes, request, settings, rng)
                chains = replace(own, trace=reported(own.trace))
            if attempt == len(tries) or not (lacking := shortfall(chains)):
                break
            if len(modes) == 1 and request.sampler != "pymc":
                whitening = _from_draws(problem.target, own.values[:, :, : problem.target.dimension], whitening)
                room = max(1, _MAX_THINNED_CELLS // own.trace.size)
                tries[-1] = replace(tries[-1], thin=int(min(np.ceil(lacking), _MAX_THIN, room)))
    return chains, replace(record, settings=settings, attempts=attempt, preconditioned=request.precondition)


def _tries(request: Request, mode: Mode) -> list[Settings]:
    short = request.sampler == "nutpie" and request.precondition and mode.regular
    tune = (SHORT_WARM_UP if short else LONG_WARM_UP) if request.tune is None else request.tune
    tune = max(tune, request.sampler == "nutpie")  # nutpie cannot run with none.
    first = Settings(request.draws, request.chains, tune, request.target_accept or 0.8, request.step_size)
    later = [replace(first, tune=max(tune, least), target_accept=acceptance) for least, acceptance in _RETRIES]
    return [first, *later * request.automatic]


def _explore(spec: Spec, request: Request, likelihood: bool) -> tuple[Problem, list[float], list[Mode]]:
    """The problem to sample, and its modes with their shares of the mass."""
    ours = request.sampler != "pymc"
    if not likelihood:
        problem = prior_problem(spec)
    elif spec.groups and ours and not request.precondition:
        problem = grouped_problem(spec, plain=True)  # It has no mode: the density is infinite in the funnel's neck.
        return problem, [1.0], [Mode(problem.starts[0], 0.0, regular=False)]
    elif spec.groups:
        problem = grouped_problem(spec)
    elif ours and request.precondition and request.init is None and marginalized.suits(spec):
        problem = marginalized.marginalized_problem(spec)
    else:
        problem = posterior_problem(spec)
    found = find_modes(problem.target, problem.starts)
    return problem, [share for share, _ in found], [mode for _, mode in found]


def _center(target: Target, mode: Mode) -> Array:
    return np.asarray(target.whitened(mode.whitening).parameters(np.zeros((1, target.dimension)))[0])


def _laplace(target: Target, modes: list[Mode], shape: tuple[int, int], rng: np.random.Generator) -> Array:
    if len(modes) > 1:
        raise FitError("This posterior has several modes, so no one quadratic describes it. Use the default sampler.")
    points = rng.standard_normal((shape[0] * shape[1], target.dimension))
    return target.whitened(modes[0].whitening).parameters(points).reshape(*shape, -1)


def _scattered(kernel: Kernel, rng: np.random.Generator) -> Array:
    """A start well away from the mode, so that R-hat still means something; but where the density is finite."""
    point = rng.uniform(-_START_REACH, _START_REACH, kernel.dimension)
    while not np.isfinite(kernel.evaluate(point[None])[0][0]) and point.any():
        point = point / 2
    return point


def _chain_starts(spec: Spec, problem: Problem, modes: list[Mode], request: Request, rng: np.random.Generator) -> Array:
    """The target's parameters at which each chain starts. The modes take turns."""
    kernels = [problem.target.whitened(modes[chain % len(modes)].whitening) for chain in range(request.chains)]
    starts = np.vstack([kernel.parameters(_scattered(kernel, rng)[None]) for kernel in kernels])
    for start, chosen in zip(starts, request.init or (), strict=False):
        for index in set(chosen) - set(problem.places):
            raise BayesregError(
                f"init cannot set {spec.labels[index]!r}: with group terms NUTS does not move it directly. "
                "Leave it out, or pass precondition=False."
            )
        values = spec.priors.reported(problem.complete(start[None], rng)[0])
        values[list(chosen)] = list(chosen.values())
        start[list(problem.places.values())] = spec.priors.own(values)[list(problem.places)]
        for index, place in problem.places.items():
            if not problem.target.lower[place] < start[place] < problem.target.upper[place]:
                raise BayesregError(
                    f"init puts {spec.priors.names[index]!r} at {start[place]:g}, but its prior allows only values "
                    f"strictly between {problem.target.lower[place]:g} and {problem.target.upper[place]:g}."
                )
    return starts


def _run_kernel(
    spec: Spec, problem: Problem, whitening: Whitening, modes: list[Mode], request: Request, settings: Settings,
    rng: np.random.Generator,
) -> Chains:  # fmt: skip
    target = problem.target
    if len(modes) == 1 and request.init is None and request.precondition:
        kernel = target.whitened(whitening, with_effects=True)
        return run_nuts(
            kernel, lambda seed: _scattered(kernel, np.random.default_rng(seed)), settings, int(rng.integers(2**62))
        )

    # nutpie does not say which chain a start is for, so chains with starts of their own run one by one.
    def run_chain(chain: int, start: Array) -> Chains:
        frame = modes[chain % len(modes)].whitening if request.precondition else _unwhitened(spec, target)
        kernel, point = (
            target.whitened(frame, with_effects=True),
            np.linalg.solve(frame.scale, target.unconstrain(start)[0] - frame.center),
        )
        point = np.append(point, rng.standard_normal(kernel.dimension - target.dimension))
        return run_nuts(kernel, lambda _: point, replace(settings, chains=1), int(rng.integers(2**62)))

    return join_chains([run_chain(*each) for each in enumerate(_chain_starts(spec, problem, modes, request, rng))])


def _unwhitened(spec: Spec, target: Target) -> Whitening:
    """The parameters as reported, with the intercept at zero rather than at the predictors' means."""
    identity = np.eye(target.dimension)
    free_of_bounds = not spec.groups and not np.isfinite(target.lower[: spec.coefficient_count]).any()
    return Whitening(np.zeros(target.dimension), spec.priors.own(identity).T if free_of_bounds else identity)


def _from_draws(target: Target, values: Array, before: Whitening) -> Whitening:
    """Whiten by the mean and covariance of a first run, which know more than the mode does."""
    with np.errstate(all="ignore"):
        free = target.unconstrain(values.reshape(-1, target.dimension))[0]
    if not np.isfinite(free).all():
        return before
    center, weight = free.mean(axis=0), 5 * target.dimension
    # A little of the old scale keeps the new one from being singular when the chains were stuck.
    stacked = np.vstack([free - center, np.sqrt(weight) * before.scale.T / 10])
    return Whitening(center, upper_triangle(stacked).T / np.sqrt(len(free)))
