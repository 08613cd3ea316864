"""Sample a prior or a posterior: find the modes, whiten, run NUTS, and run again if it went badly."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesreg.arguments import Array, generator
from bayesreg.bayes import marginalized
from bayesreg.bayes.chains import Chains, RunRecord, Settings, join_chains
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


def sample(
    spec: Spec, request: Request, *, likelihood: bool, worth_retrying: Callable[[Chains], bool]
) -> tuple[Chains, RunRecord]:
    """Draws of the reported parameters. ``worth_retrying`` judges a run made with our own settings."""
    (check_posterior_is_proper if likelihood else check_prior_is_proper)(spec)
    record = RunRecord(request.sampler, request.seed, Settings(request.draws, request.chains))
    rng, shape = generator(request.seed, "sample"), (request.chains, request.draws)
    if request.sampler == "direct":
        return Chains(draw_from_priors(spec, shape, rng)), record
    with single_threaded_blas():
        problem = _problem(spec, request, likelihood)
        found = find_modes(problem.target, problem.starts)

        def reported(values: Array) -> Array:
            return spec.priors.reported(problem.complete(values, rng))

        if len(found) > 1:
            peaks = [reported(_center(problem.target, mode)) for _, mode in found]
            record = replace(
                record, modes=tuple((s, tuple(p.tolist())) for (s, _), p in zip(found, peaks, strict=True))
            )
        modes = [mode for _, mode in found]
        if request.sampler == "laplace":
            return Chains(reported(_laplace(problem.target, modes, shape, rng))), record

        whitening = modes[0].whitening
        short = request.sampler == "nutpie" and request.precondition and modes[0].regular
        tune = (SHORT_WARM_UP if short else LONG_WARM_UP) if request.tune is None else request.tune
        tries = [(tune, request.target_accept or 0.8), *_RETRIES * request.automatic]
        for attempt, (least_tune, target_accept) in enumerate(tries, start=1):
            settings = Settings(request.draws, request.chains, max(tune, least_tune), target_accept, request.step_size)
            if request.sampler == "pymc":
                starts = _chain_starts(spec, problem.target, modes, request, rng)
                own = run_pymc(spec, starts, settings, int(rng.integers(2**30)), likelihood=likelihood)
            else:
                own = _run_kernel(spec, problem.target, whitening, modes, request, settings, rng)
            chains = replace(own, trace=reported(own.trace))
            if attempt == len(tries) or not worth_retrying(chains):
                break
            if len(modes) == 1:
                whitening = _from_draws(problem.target, own.values, whitening)
    return chains, replace(record, settings=settings, attempts=attempt, preconditioned=request.precondition)


def _problem(spec: Spec, request: Request, likelihood: bool) -> Problem:
    if not likelihood:
        return prior_problem(spec)
    if request.sampler != "pymc" and request.precondition and request.init is None and marginalized.suits(spec):
        return marginalized.marginalized_problem(spec)
    return posterior_problem(spec)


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


def _chain_starts(spec: Spec, target: Target, modes: list[Mode], request: Request, rng: np.random.Generator) -> Array:
    """A start for each chain, in the priors' coordinates. The modes take turns."""
    starts = []
    for chain in range(request.chains):
        kernel = target.whitened(modes[chain % len(modes)].whitening)
        start = kernel.parameters(_scattered(kernel, rng)[None])[0]
        if request.init is not None:
            start = spec.priors.reported(start)
            start[list(request.init[chain])] = list(request.init[chain].values())
            start = spec.priors.own(start)
            for index in np.flatnonzero((start <= target.lower) | (start >= target.upper)):
                raise BayesregError(
                    f"init puts {spec.priors.names[index]!r} at {start[index]:g}, but its prior allows only values "
                    f"strictly between {target.lower[index]:g} and {target.upper[index]:g}."
                )
        starts.append(start)
    return np.array(starts)


def _run_kernel(
    spec: Spec, target: Target, whitening: Whitening, modes: list[Mode], request: Request, settings: Settings,
    rng: np.random.Generator,
) -> Chains:  # fmt: skip
    if len(modes) == 1 and request.init is None and request.precondition:
        kernel = target.whitened(whitening)
        return run_nuts(
            kernel, lambda seed: _scattered(kernel, np.random.default_rng(seed)), settings, int(rng.integers(2**62))
        )
    # nutpie does not say which chain a start is for, so chains with starts of their own run one by one.
    parts = []
    for chain, start in enumerate(_chain_starts(spec, target, modes, request, rng)):
        free = target.unconstrain(start)[0]
        frame = modes[chain % len(modes)].whitening
        if not request.precondition:
            frame = _unwhitened(spec, target)
        point = np.linalg.solve(frame.scale, free - frame.center)
        one = replace(settings, chains=1)
        parts.append(run_nuts(target.whitened(frame), lambda _, z=point: z, one, int(rng.integers(2**62))))  # type: ignore[misc]
    return join_chains(parts)


def _unwhitened(spec: Spec, target: Target) -> Whitening:
    """The parameters as reported, with the intercept at zero rather than at the predictors' means."""
    identity = np.eye(target.dimension)
    free_of_bounds = not np.isfinite(target.lower[: spec.coefficient_count]).any()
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
