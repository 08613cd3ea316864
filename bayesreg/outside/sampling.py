"""Sample any PyMC model: by NUTS where it has a gradient, and otherwise by PyMC's own samplers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from bayesreg.analysis.causes_in_draws import NOT_FOR_RETRIES, find_cause_in_draws
from bayesreg.analysis.causes_in_draws.ridges import RIDGE
from bayesreg.analysis.diagnostics import Diagnostics, diagnose
from bayesreg.arguments import Array, generator
from bayesreg.bayes.chains import Chains, RunRecord, Settings, join_chains
from bayesreg.bayes.general.target import FreeDensity
from bayesreg.bayes.nuts import run_nuts
from bayesreg.bayes.pymc_sampler import sample_by_pymc
from bayesreg.bayes.request import Request
from bayesreg.bayes.sampling import LONG_WARM_UP, is_mostly_cut_short, later_tries, thinning_for
from bayesreg.errors import BayesregError, listing
from bayesreg.outside.graph import ModelGraph, working_on_graph
from bayesreg.outside.imported import check_room_for_elements
from bayesreg.outside.pymc_source import ModelSource
from bayesreg.outside.starts import Starts, chosen_starts, scattered_starts, scouted_starts
from bayesreg.progress import stage, unannounced
from bayesreg.spec.outside import Origin, OutsideSpec, RecordedOutcome

_WARM_UP = 400  # nutpie's own default. Here no peak has been found to start from.


class OutsideRun(NamedTuple):
    """``points`` are the chains as the sampler held them."""

    spec: OutsideSpec
    chains: Chains
    record: RunRecord
    diagnostics: Diagnostics
    points: Chains


@dataclass(frozen=True, eq=False)
class Sampler:
    """Of the density that is the sum of the ``terms``. ``report`` takes points to the reported elements."""

    source: ModelSource
    graph: ModelGraph
    terms: tuple[str, ...]
    report: Callable[[Array], Array]

    def run(self, request: Request, init: Sequence[Mapping[str, Any]] | None = None) -> OutsideRun:
        """Try again with more care while that may help, unless the user chose any of the settings."""
        rng, density = generator(request.seed, "sample"), self._density(request)
        tune = (LONG_WARM_UP if density is None else _WARM_UP) if request.tune is None else max(request.tune, 1)
        first = Settings(request.draws, request.chains, tune, request.target_accept or 0.8, request.step_size)
        check_room_for_elements(first.chains * (tune + first.draws), self.source.width + self.graph.size)
        starts = self._starts(density, first, init, rng)
        is_automatic = init is None and replace(request, precondition=True).automatic
        later = later_tries(first) if is_automatic else []
        record = RunRecord("pymc" if density is None else "nutpie", request.seed, first, 1, request.precondition)
        while True:
            run = self._attempt(density, starts, replace(record, engine="general"), rng)
            cause = _cause_to_mend(run, by_nuts=density is not None) if later else None
            if cause == RIDGE and density is not None and not record.preconditioned:
                record = replace(run.record, preconditioned=True, attempts=record.attempts + 1)
                # That straightens a ridge, but does worse on a curved one.
                return min(run, self._attempt(density, starts, record, rng), key=_how_far_from_passing)
            if cause is None or cause in NOT_FOR_RETRIES or is_mostly_cut_short(run.chains):
                return run
            settings = later.pop(0)
            if not later and density is not None:
                cells = run.points.trace.size
                settings = replace(settings, thin=thinning_for(run.diagnostics.shortfall, cells))
            record = replace(record, settings=settings, attempts=record.attempts + 1)

    def _density(self, request: Request) -> FreeDensity | None:
        density = None if request.sampler == "pymc" else self.graph.density(self.terms)
        if density is None and (self.terms != self.graph.all_terms or request.step_size or request.precondition):
            raise BayesregError(
                f"This is sampled by PyMC's own samplers{self._why_pymc(request)}, which here draw only from the "
                "posterior, and take neither step_size nor precondition."
            )
        return density

    def _why_pymc(self, request: Request) -> str:
        if request.sampler == "pymc":
            return ""
        return (
            f", since {listing(self.graph.discrete)} is discrete" if self.graph.discrete else ", for want of a gradient"
        )

    def _starts(
        self,
        density: FreeDensity | None,
        first: Settings,
        init: Sequence[Mapping[str, Any]] | None,
        rng: np.random.Generator,
    ) -> Starts:
        if init is not None:
            return chosen_starts(self.graph, self.terms, init)
        scattered = scattered_starts(self.graph, self.terms, density)
        return scattered if density is None else scouted_starts(density, scattered, first.chains, rng)

    def _attempt(
        self, density: FreeDensity | None, starts: Starts, record: RunRecord, rng: np.random.Generator
    ) -> OutsideRun:
        if density is None:
            points = self._by_pymc(starts, record.settings, rng)
            drawn_by = "PyMC's own samplers" if self.graph.discrete or not points.statistics else "NUTS by pymc"
        else:
            points, drawn_by = _by_nutpie(density, starts, record, rng), f"NUTS by {record.nuts_by}"
        chains = replace(points, trace=self.report(points.trace))
        origin = Origin(self.source.title, drawn_by, imported=False)
        spec = OutsideSpec(origin, self.source.variables, RecordedOutcome(), chains.values)
        return OutsideRun(spec, chains, record, diagnose(spec, chains), points)

    def _by_pymc(self, starts: Starts, settings: Settings, rng: np.random.Generator) -> Chains:
        graph, seeds = self.graph, rng.integers(2**62, size=settings.chains)
        initial = [graph.by_name(starts.of_chain(chain, int(seed))) for chain, seed in enumerate(seeds)]
        with working_on_graph("PyMC cannot sample this model"):
            smooth_size = _smooth_size(graph)
            draws_of, statistics = sample_by_pymc(
                graph.model, initial, settings, int(rng.integers(2**30)), smooth_size, compiles=True
            )
        shape = (settings.chains, settings.tune + settings.draws, -1)
        trace = np.concatenate(
            [np.reshape(draws_of(value.name), shape) for value in graph.values], axis=2, dtype=np.float64
        )
        statistics = {name: values for name, values in statistics.items() if values.ndim == 2}
        return Chains(trace, statistics, settings.tune, unrecorded=not statistics)


def _smooth_size(graph: ModelGraph) -> int:
    """How many values PyMC will give to NUTS."""
    import pytensor.tensor as pt
    from pytensor.gradient import NullTypeGradError

    height, size = graph.log_density(graph.all_terms), 0
    for value, places in zip(graph.values, graph.places, strict=True):
        if value.name not in graph.discrete:
            try:
                pt.grad(height, value)
            except (NotImplementedError, NullTypeGradError):
                continue
            size += places.stop - places.start
    return size


def _by_nutpie(density: FreeDensity, starts: Starts, record: RunRecord, rng: np.random.Generator) -> Chains:
    settings, low_rank, density.draws_done = record.settings, record.preconditioned, 0
    if starts.by_chain is None:
        return run_nuts(density, starts.by_seed, settings, int(rng.integers(2**62)), low_rank=low_rank)

    # nutpie does not say which chain a start is for, so chains with starts of their own run one by one.
    def run_chain(start: Array) -> Chains:
        return run_nuts(
            density, lambda _: start, replace(settings, chains=1), int(rng.integers(2**62)), low_rank=low_rank
        )

    total = settings.chains * (settings.tune + settings.draws * settings.thin)
    with stage("Sampling with the general engine", lambda: density.draws_done / total), unannounced():
        return join_chains([run_chain(start) for start in starts.by_chain])


def _how_far_from_passing(run: OutsideRun) -> tuple[bool, float]:
    return not run.diagnostics.ok, float(run.diagnostics.badness.max())


def _cause_to_mend(run: OutsideRun, *, by_nuts: bool) -> str | None:
    diagnostics = run.diagnostics
    if not diagnostics.shortfall or not (by_nuts or diagnostics.divergences):
        return None
    cause = find_cause_in_draws(diagnostics, run.record)
    return None if cause is None else cause.name
