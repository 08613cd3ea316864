"""Draw from a prior or a posterior, and try again while the diagnostics say so.

Under a mixture of rival priors the posterior is the mixture of their posteriors, with weights

    w_k p_k(y) / sum of w_j p_j(y),    where p_k(y) is the evidence under rival k.

Those posteriors may lie far apart, or one be a spike inside another, so that no chain would pass between them. Each is
sampled by itself, and every draw of the result is taken from one of them.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesreg.analysis.bridging.draws import Fit
from bayesreg.analysis.bridging.on_kernel import log_evidence
from bayesreg.analysis.diagnostics import Diagnostics, diagnose
from bayesreg.analysis.laplace import sample_laplace
from bayesreg.analysis.sample import Sample
from bayesreg.analysis.unconverged import plainly_unconverged
from bayesreg.arguments import Array, generator
from bayesreg.bayes.chains import Chains, RunRecord
from bayesreg.bayes.request import Request
from bayesreg.bayes.sampling import draw_directly, first_attempt
from bayesreg.errors import FitError
from bayesreg.priors.rivals import rivals
from bayesreg.spec import Spec

_LEAST_FOR_EVIDENCE, _FOR_EACH_PARAMETER = 1000, 8  # Draws.
_NEGLIGIBLE, _NOTICEABLE = 1e-4, 0.01  # Weights.


class Run(NamedTuple):
    """Independent draws have no ``diagnostics``."""

    chains: Chains
    record: RunRecord
    diagnostics: Diagnostics | None


def sample_and_diagnose(spec: Spec, request: Request, *, likelihood: bool) -> Run:
    if request.sampler == "direct":
        return Run(*draw_directly(spec, request), None)
    weights, priors = zip(*rivals(spec.priors), strict=True)
    if len(priors) == 1:
        return _under_one_prior(spec, request, likelihood)
    rng, least = generator(request.seed, "rivals"), max(_LEAST_FOR_EVIDENCE, _FOR_EACH_PARAMETER * len(spec.parameters))
    runs, log_weights = [], np.log(weights)
    for number, rival in enumerate(map(spec.with_priors_frozen, priors)):
        own = replace(request, draws=max(request.draws, -(-least // request.chains)), seed=int(rng.integers(2**62)))
        runs.append(_under_one_prior(rival, own, likelihood))
        if likelihood:
            log_weights[number] += _log_evidence(rival, runs[-1], rng)
    return _merged(spec, request, runs, special.softmax(log_weights), rng)


def _under_one_prior(spec: Spec, request: Request, likelihood: bool) -> Run:
    if request.sampler == "laplace":
        return Run(*sample_laplace(spec, request), None)
    attempt = first_attempt(spec, request, likelihood=likelihood)
    while True:
        diagnostics = diagnose(spec, attempt.chains, attempt.record.modes)
        if not diagnostics.shortfall or (better := attempt.again(diagnostics.shortfall)) is None:
            return Run(attempt.chains, attempt.record, diagnostics)
        attempt = better


def _log_evidence(spec: Spec, run: Run, rng: np.random.Generator) -> float:
    sample = Sample(spec, run.chains.pooled(), spec.family, run.record.seed)
    try:
        return log_evidence(Fit(sample, len(run.chains.trace), converged=True), rng).value
    except FitError as error:
        raise FitError(f"The parts of a mixture prior are weighed by their evidence. {error}") from None


def _merged(spec: Spec, request: Request, runs: list[Run], weights: Array, rng: np.random.Generator) -> Run:
    """Each place in a chain takes the draw that one rival has there. The warm-up is that of the greatest."""
    for run, weight in zip(runs, weights, strict=True):
        if weight > _NEGLIGIBLE and run.diagnostics is not None and plainly_unconverged(run.diagnostics, None):
            raise FitError(
                f"Under a part of the mixture prior that holds about {weight:.2%} of the posterior, the chains did not "
                f"converge: {run.diagnostics.problems[0]}. Sample under each part by itself, to see why."
            )
    greatest, count = runs[int(np.argmax(weights))], request.chains * request.draws
    evenly = np.searchsorted(np.cumsum(weights)[:-1], (np.arange(count) + rng.random()) / count)
    sources, tune = rng.permutation(evenly).reshape(request.chains, -1), greatest.chains.tune

    def merge(after_warm_up: list[Array], of_greatest: Array) -> Array:
        merged = of_greatest[:, : tune + request.draws].copy()
        for number, values in enumerate(after_warm_up):
            merged[:, tune:][sources == number] = values[:, : request.draws][sources == number]
        return merged

    statistics = {
        name: merge([run.chains.statistic(name) for run in runs], values)
        for name, values in greatest.chains.statistics.items()
    }
    for run, weight in zip(runs, weights, strict=True):
        if statistics and weight > _NOTICEABLE:  # A divergence taints its whole run, and not only the draws taken.
            statistics["diverging"][:, tune:] |= run.chains.statistic("diverging")[:, : request.draws]
    chains = Chains(merge([run.chains.values for run in runs], greatest.chains.trace), statistics, tune)
    record = replace(
        greatest.record,
        seed=request.seed,
        settings=replace(greatest.record.settings, draws=request.draws),
        modes=greatest.record.modes if weights.max() > 1 - _NOTICEABLE else (),
    )
    return Run(chains, record, diagnose(spec, chains, record.modes) if statistics else None)
