"""Sample a prior or a posterior by NUTS: find the peaks, run, and run again with more care when asked to.

One sequence of tries serves every engine, plan and sampler. Whether a try is good enough is for the caller to judge.
"""

from dataclasses import dataclass, replace

import numpy as np

from bayesreg.arguments import Array, generator
from bayesreg.bayes.chain_starts import run_nutpie, starting_values, whitened_by_draws
from bayesreg.bayes.chains import MAX_TREE_DEPTH, Chains, Modes, RunRecord, Settings
from bayesreg.bayes.modes import Mode
from bayesreg.bayes.prior_draws import draw_from_priors
from bayesreg.bayes.propriety import (
    check_posterior_is_proper,
    check_prior_is_proper,
    collapse_error,
    noise_has_collapsed,
)
from bayesreg.bayes.pymc_sampler import run_pymc
from bayesreg.bayes.request import Request, check_room_for_draws, draws_fit
from bayesreg.bayes.search import Peak, find_peaks
from bayesreg.errors import BayesregWarning, FitError, warn
from bayesreg.parallel import single_threaded_blas
from bayesreg.spec import Spec

SHORT_WARM_UP, LONG_WARM_UP = 150, 1000
# Warm-up and target acceptance of each further try. A longer warm-up alone does not cure divergences.
_RETRIES = ((300, 0.95), (LONG_WARM_UP, 0.99))
_HOPELESS_SHORTFALL = 10
_MOSTLY = 0.5  # A share of the draws.
# The last try may run longer and keep every few draws, if the one before it mixed slowly.
_MAX_THIN, _MAX_THINNED_CELLS = 8, 50_000_000


def draw_directly(spec: Spec, request: Request) -> tuple[Chains, RunRecord]:
    """Independent draws from the priors."""
    check_prior_is_proper(spec)
    with single_threaded_blas():
        values = draw_from_priors(spec, (request.chains, request.draws), generator(request.seed, "sample"))
    return Chains(values), RunRecord(request.sampler, request.seed, Settings(request.draws, request.chains))


@dataclass(frozen=True, eq=False)
class _Job:
    """What all tries share. ``record`` lacks only a try's own settings and number."""

    spec: Spec
    request: Request
    likelihood: bool
    record: RunRecord
    rng: np.random.Generator

    def attempt(self, number: int, peaks: list[Peak], tries: list[Settings]) -> "Attempt":
        """Make the first of the ``tries``."""
        spec, settings, moved = self.spec, tries[0], None
        with single_threaded_blas():
            if self.request.sampler == "pymc":
                starts, seed = starting_values(spec, peaks, self.request, self.rng), int(self.rng.integers(2**30))
                compiles = self.record.engine == "kernel"
                chains = run_pymc(spec, starts, settings, seed, likelihood=self.likelihood, compiles=compiles)
            else:
                chains, moved = run_nutpie(spec, peaks, self.request, settings, self.rng)
            chains = replace(chains, trace=spec.priors.reported(chains.trace))
        return Attempt(chains, replace(self.record, settings=settings, attempts=number), self, peaks, tries[1:], moved)


@dataclass(frozen=True, eq=False)
class Attempt:
    """One run of NUTS. ``chains`` are of the reported values, and ``moved`` has the draws of what nutpie moved."""

    chains: Chains
    record: RunRecord
    job: _Job
    peaks: list[Peak]
    later: list[Settings]
    moved: Array | None

    def again(self, shortfall: float) -> "Attempt | None":
        """A more careful run, given how many times more effective draws are needed; None if none could do better."""
        spec, peaks, later = self.job.spec, self.peaks, list(self.later)
        if not later:
            return None
        if self.job.likelihood and _fell_to_no_noise(spec, self.chains):
            raise collapse_error(spec)
        if len(peaks) > 1 and shortfall > _HOPELESS_SHORTFALL:  # Smaller steps do not carry a chain between peaks.
            return None
        # Smaller steps only lengthen trees that are already cut short, and each try then costs the most that it can.
        # A better whitening may still shorten them, if the chains moved enough to show one.
        cut_short = is_mostly_cut_short(self.chains)
        if cut_short and (self.record.attempts > 1 or shortfall > _HOPELESS_SHORTFALL):
            return None
        if len(peaks) == 1 and self.moved is not None:
            peaks = [whitened_by_draws(peaks[0], self.moved)]
            cells = np.prod(self.chains.trace.shape[:2]) * peaks[0].kernel(with_effects=True).dimension
            later[-1] = replace(later[-1], thin=1 if cut_short else thinning_for(shortfall, int(cells)))
        return self.job.attempt(self.record.attempts + 1, peaks, later)


def is_mostly_cut_short(chains: Chains) -> bool:
    return "tree_depth" in chains.statistics and bool(
        np.mean(chains.statistic("tree_depth") >= MAX_TREE_DEPTH) > _MOSTLY
    )


def thinning_for(shortfall: float, cells: int) -> int:
    """For a last try, given the numbers that its draws would be without thinning."""
    return int(min(np.ceil(shortfall), _MAX_THIN, max(1, _MAX_THINNED_CELLS // cells)))


def later_tries(first: Settings) -> list[Settings]:
    return [replace(first, tune=max(first.tune, least), target_accept=acceptance) for least, acceptance in _RETRIES]


def first_attempt(spec: Spec, request: Request, *, likelihood: bool) -> Attempt:
    with single_threaded_blas():
        (check_posterior_is_proper if likelihood else check_prior_is_proper)(spec)
        search = find_peaks(spec, request, likelihood=likelihood)
        if len(search.peaks) > request.chains == 1:
            raise FitError(
                "This posterior has several modes, and one chain cannot show if it visits all. Use chains=4."
            )
        modes, tries = _describe(spec, search.peaks), _tries(spec, request, search.peaks[0].mode)
    record = RunRecord(
        request.sampler, request.seed, tries[0], 1, request.precondition, modes, search.engine, search.kernel_fault
    )
    return _Job(spec, request, likelihood, record, generator(request.seed, "sample")).attempt(1, search.peaks, tries)


def warn_of_fallback(*kernel_faults: str) -> None:
    """Each verb that samples calls this once, with the ``kernel_fault`` of every fit that it made."""
    if kernel_fault := next(filter(None, kernel_faults), None):
        warn(f"{kernel_fault} The general engine took its place; it is as exact, but slower.", BayesregWarning)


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
    short = request.sampler != "pymc" and request.precondition and mode.regular
    tune = (SHORT_WARM_UP if short else LONG_WARM_UP) if request.tune is None else request.tune
    tune = max(tune, request.sampler != "pymc")  # nutpie cannot run with none.
    first = Settings(request.draws, request.chains, tune, request.target_accept or 0.8, request.step_size)
    check_room_for_draws(spec, request.chains * (tune + request.draws))
    if not request.automatic:
        return [first]
    return [first, *(each for each in later_tries(first) if draws_fit(spec, each.chains * (each.tune + each.draws)))]
