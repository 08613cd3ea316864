"""The one search for a posterior's peaks, with and without group terms. docs/sampler.md lists where it looks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from bayesreg.arguments import Array
from bayesreg.bayes.engine import WhitenedDensity
from bayesreg.bayes.few_rows import few_rows_problem
from bayesreg.bayes.general.problems import general_problems
from bayesreg.bayes.grouped.problems import grouped_problems
from bayesreg.bayes.kernel.native import KernelUnavailable
from bayesreg.bayes.modes import Mode, climb, find_modes, smoothed
from bayesreg.bayes.plan import SamplingPlan, Unknowns, choose_plan, reduced_rows
from bayesreg.bayes.problem import Problem
from bayesreg.bayes.propriety import check_each_row_has_noise, is_spike
from bayesreg.bayes.request import Request
from bayesreg.bayes.rows import with_constants_in_offsets
from bayesreg.bayes.ungrouped import kernel_target, posterior_problem, prior_problem
from bayesreg.errors import FitError
from bayesreg.spec import Spec

MINOR_SHARE = 0.01
_PROBES = 64


@dataclass(frozen=True, eq=False)
class Peak:
    """A mode, the problem whose change of variables suits it, and its share of the mass.

    A peak that differs from the main one only in some groups' effects has no share of its own: it is NaN.
    """

    problem: Problem
    mode: Mode
    share: float = 1.0

    def kernel(self, *, with_effects: bool = False) -> WhitenedDensity:
        return self.problem.target.whitened(self.mode.whitening, with_effects=with_effects)

    def values_at(self, points: Array, rng: np.random.Generator) -> Array:
        """All the model's values, in the priors' coordinates, at whitened points; any effects left out are drawn."""
        with_effects = points.shape[-1] > self.problem.target.dimension
        return self.problem.complete(self.kernel(with_effects=with_effects).parameters(points), rng)

    @cached_property
    def center_and_spread(self) -> tuple[Array, Array]:
        """Of each value, roughly."""
        rng = np.random.default_rng(0)
        points = rng.standard_normal((_PROBES // 2, self.problem.target.dimension))
        values = self.values_at(np.vstack([points, -points]), rng)
        return np.median(values, axis=0), values.std(axis=0)


@dataclass(frozen=True)
class Search:
    """``peaks`` each hold more than a minor share of the mass, and the greatest is first.

    ``engine`` is "kernel" or "general". ``kernel_fault`` says why, if the kernel was wanted and could not be had.
    """

    peaks: list[Peak]
    engine: str
    kernel_fault: str = ""


def find_peaks(spec: Spec, request: Request, *, likelihood: bool) -> Search:
    """This is the one place where an engine is chosen."""
    plan, fault = choose_plan(spec, request, likelihood=likelihood), ""
    if request.sampler != "general":
        try:
            return Search(_peaks_by(problems_for, spec, plan), "kernel")
        except KernelUnavailable as error:
            fault = str(error)
    return Search(_peaks_by(general_problems, spec, plan), "general", fault)


def _peaks_by(engine: Callable[[Spec, SamplingPlan], list[Problem]], spec: Spec, plan: SamplingPlan) -> list[Peak]:
    if plan.unknowns is Unknowns.RAW_EFFECTS:
        (problem,) = engine(spec, plan)  # It has no mode: the density is infinite in the funnel's neck.
        return [Peak(problem, Mode(problem.starts[0], 0.0, regular=False))]
    with np.errstate(all="ignore"):
        found = [peak for problem in engine(spec, plan) for peak in _peaks_of(problem)]
        if plan.unknowns is not Unknowns.PRIOR:
            found = _without_collapses(spec, found)
        peaks = _with_shares(_distinct(spec, found))
        split = peaks[0].problem.with_groups_moved(peaks[0].mode.whitening)
        if split is not None and (peak := _settled(split)) is not None:
            peaks.append(replace(peak, share=np.nan))
    return peaks


def problems_for(spec: Spec, plan: SamplingPlan) -> list[Problem]:
    """The kernel's."""
    if plan.unknowns is Unknowns.PRIOR:
        return [prior_problem(spec, kernel_target(spec, None))]
    rows = with_constants_in_offsets(spec, reduced_rows(spec))
    if plan.unknowns is Unknowns.PARAMETERS:
        return [posterior_problem(spec, rows, kernel_target(spec, rows))]
    if plan.unknowns is Unknowns.SIGMA_ALONE:
        return [few_rows_problem(spec, rows)]
    return grouped_problems(spec, rows, plan)


def _peaks_of(problem: Problem) -> list[Peak]:
    """A problem's change of variables suits the mode at its first start. Any other mode may need its own."""
    peaks = []
    for mode in find_modes(problem.target, problem.starts, problem.heavy_tailed):
        if problem.suited_to is None or problem.starts[0].distance(mode.whitening.center) < 1:
            peaks.append(Peak(problem, mode))
        elif (peak := _settled(problem.suited_to(mode.whitening))) is not None:
            peaks.append(peak)
    return peaks


def _settled(problem: Problem) -> Peak | None:
    mode = climb(problem.target, problem.starts[0])
    return None if mode is None else Peak(problem, smoothed(problem.target, mode))


def _without_collapses(spec: Spec, peaks: list[Peak]) -> list[Peak]:
    """Drop the spikes in which a climb ran off towards no noise at all, and refuse a posterior that collapses."""
    if not spec.family.noise_can_vanish or not spec.in_memory:
        return peaks
    kept = []
    for peak in peaks:
        if peak.mode.level and len(spec.predictors) == 1:
            kept.append(peak)
            continue
        center = np.zeros((1, peak.kernel(with_effects=True).dimension))
        values = spec.priors.reported(peak.values_at(center, np.random.default_rng(0)))[0]
        minor = peak.mode.log_mass < max(each.mode.log_mass for each in peaks) + np.log(MINOR_SHARE)
        if len(spec.predictors) > 1 and not minor:
            check_each_row_has_noise(spec, spec.distribution(values))
        if peak.mode.level or not is_spike(spec, values):
            kept.append(peak)
    if peaks and not kept:  # There is no mode, but there is a posterior; NUTS can find its way from the first start.
        return [Peak(peaks[0].problem, Mode(peaks[0].problem.starts[0], 0.0, regular=False))]
    return kept


def _distinct(spec: Spec, peaks: list[Peak]) -> list[Peak]:
    """One problem's modes are distinct already, but several problems may each have reached the same one."""

    def same(first: Peak, second: Peak) -> bool:
        if first.problem is second.problem:
            return False
        (center, spread), (other_center, other_spread) = first.center_and_spread, second.center_and_spread
        return bool(np.all((np.abs(center - other_center) <= spread + other_spread)[: len(spec.parameters)]))

    kept: list[Peak] = []
    for peak in sorted(peaks, key=lambda peak: -peak.mode.log_mass):
        minor = bool(kept) and peak.mode.log_mass < kept[0].mode.log_mass + np.log(MINOR_SHARE)
        if not minor and not any(same(peak, other) for other in kept):
            kept.append(peak)
    return kept


def _with_shares(peaks: list[Peak]) -> list[Peak]:
    if not peaks:
        raise FitError(
            "The posterior density is zero or not finite wherever sampling could start. "
            "Check that the priors allow the data, and rescale very large or small columns."
        )
    shares = special.softmax([peak.mode.log_mass for peak in peaks])
    return [replace(peak, share=float(share)) for peak, share in zip(peaks, shares, strict=True)]
