"""Laplace's approximation, corrected by importance sampling, or refused where that cannot be trusted.

Points are drawn about the mode and weighed by the posterior's density over the proposal's. If the weights are even
enough, resampling by them gives draws of the posterior itself (Vehtari and others, 2024).
"""

from dataclasses import replace

import numpy as np
from scipy import special

from bayesreg.analysis import arviz_stats
from bayesreg.arguments import Array, blocks, generator
from bayesreg.bayes.chains import Chains, RunRecord, Settings
from bayesreg.bayes.kernel.target import Whitening
from bayesreg.bayes.propriety import check_posterior_is_proper
from bayesreg.bayes.request import Request
from bayesreg.bayes.search import Peak, find_peaks
from bayesreg.errors import FitError
from bayesreg.parallel import run_batches, single_threaded_blas
from bayesreg.spec import Spec

MAX_PARETO_K = 0.7
LEAST_EFFICIENCY = 0.04  # Effective draws for each point drawn. Below this NUTS is also the quicker.
_TRIAL_POINTS, _TRIALS, _WIDENINGS = 2000, 2, 2


class _Proposal:
    """In a peak's whitened coordinates: a t for the parameters, whose tails cover skew, and a normal for effects."""

    def __init__(self, peak: Peak, df: float | None = None) -> None:
        self.peak, self.kernel = peak, peak.kernel(with_effects=True)
        self.parameter_count = peak.problem.target.dimension
        self.df = df or 4 + self.parameter_count  # In many dimensions, heavy tails would waste most points.

    def points(self, seed: int, part: slice) -> Array:
        """The same points for the same seed and part, so that only their weights need be kept."""
        rng, count = generator(seed, "proposal", part.start), part.stop - part.start
        points = rng.standard_normal((count, self.kernel.dimension))
        points[:, : self.parameter_count] *= np.sqrt(self.df / rng.chisquare(self.df, (count, 1)))
        return points

    def parts(self, count: int) -> list[slice]:
        return blocks(count, max(self.kernel.dimension, 500))

    def log_weights(self, seed: int, count: int) -> Array:
        def weigh(part: slice) -> Array:
            points = self.points(seed, part)
            parameters, effects = (np.sum(side**2, axis=1) for side in np.hsplit(points, [self.parameter_count]))
            log_density = -(self.df + self.parameter_count) / 2 * np.log1p(parameters / self.df) - effects / 2
            return self.kernel.evaluate(points)[0] - log_density

        return np.concatenate(run_batches("Weighing the approximation", weigh, self.parts(count)))

    def heavier(self) -> "_Proposal":
        """For a posterior with a tail that this one reaches too seldom, as the Student's nu has."""
        whitening = replace(
            self.peak.mode.whitening, scale=self.peak.mode.whitening.scale * (1 + 0.4 / self.parameter_count**0.5)
        )
        return _Proposal(replace(self.peak, mode=replace(self.peak.mode, whitening=whitening)), self.df / 2)

    def recentred(self, seed: int, log_weights: Array) -> "_Proposal":
        """With the mean and covariance that a trial's weights give the parameters, as far as the trial can tell."""
        points = np.vstack(
            [self.points(seed, part)[:, : self.parameter_count] for part in self.parts(len(log_weights))]
        )
        weights, whitening = special.softmax(log_weights), self.peak.mode.whitening
        trust = 1 / (1 + self.parameter_count**2 * (weights @ weights))
        mean = weights @ points
        covariance = trust * ((points - mean).T * weights) @ (points - mean) + (1 - trust) * np.eye(len(mean))
        moved = Whitening(
            whitening.center + trust * whitening.scale @ mean, whitening.scale @ np.linalg.cholesky(covariance)
        )
        return _Proposal(replace(self.peak, mode=replace(self.peak.mode, whitening=moved)))


def _efficiency(log_weights: Array) -> float:
    weights = special.softmax(log_weights)
    return float(np.nan_to_num(1 / (weights @ weights) / len(weights)))


def sample_laplace(spec: Spec, request: Request) -> tuple[Chains, RunRecord]:
    rng, wanted = generator(request.seed, "sample"), request.chains * request.draws
    with single_threaded_blas(), np.errstate(all="ignore"):
        check_posterior_is_proper(spec)
        search = find_peaks(spec, request, likelihood=True)
        peak, *others = search.peaks
        if others:
            raise FitError(
                "This posterior has several modes, so no one quadratic describes it. Use the default sampler."
            )
        proposal = _Proposal(peak)
        for trial in range(_TRIALS + 1):
            seed = int(rng.integers(2**62))
            log_weights = proposal.log_weights(seed, _TRIAL_POINTS)
            efficiency = _efficiency(log_weights)
            if trial == _TRIALS or not 0 < efficiency < 0.7:
                break
            proposal = proposal.recentred(seed, log_weights)
        for widenings in range(_WIDENINGS + 1):
            _check(efficiency)
            seed = int(rng.integers(2**62))
            log_weights = proposal.log_weights(seed, int(max(wanted, _TRIAL_POINTS) / efficiency))
            efficiency, pareto_k = _efficiency(log_weights), arviz_stats.pareto_shape(log_weights)
            if pareto_k <= MAX_PARETO_K or widenings == _WIDENINGS:
                break
            proposal, efficiency = proposal.heavier(), max(efficiency / 2, min(efficiency, LEAST_EFFICIENCY))
        _check(efficiency, pareto_k)
        # Evenly spaced picks add the least noise, and leave a point's repeats side by side, where ESS sees them.
        picks = np.searchsorted(
            np.cumsum(special.softmax(log_weights))[:-1], (np.arange(wanted) + rng.random()) / wanted
        )
        kept = [(part, picks[(part.start <= picks) & (picks < part.stop)]) for part in proposal.parts(len(log_weights))]
        points = np.vstack([proposal.points(seed, part)[chosen - part.start] for part, chosen in kept])
        values = spec.priors.reported(proposal.peak.values_at(points, rng))
    settings = Settings(request.draws, request.chains)
    record = RunRecord(request.sampler, request.seed, settings, engine=search.engine, kernel_fault=search.kernel_fault)
    return Chains(values.reshape(request.chains, request.draws, -1)), record


def _check(efficiency: float, pareto_k: float = 0.0) -> None:
    if efficiency >= LEAST_EFFICIENCY and pareto_k <= MAX_PARETO_K:
        return
    if efficiency < LEAST_EFFICIENCY:
        evidence = f"only {efficiency:.1%} of its draws count"
    else:
        evidence = f"its weights have a Pareto k of {pareto_k:.2f}"
    raise FitError(
        f"The Laplace approximation is too far from this posterior for importance sampling to correct it: {evidence}. "
        "Use the default sampler, which is exact."
    )
