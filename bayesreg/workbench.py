"""``br.from_pymc`` and ``br.from_arviz``: our sampler, tables, diagnosis and plots, for a model with no formula."""

from collections.abc import Mapping, Sequence
from typing import Any

from bayesreg.analysis.diagnostics import Diagnostics
from bayesreg.arguments import check_count
from bayesreg.bayes.chains import Chains, RunRecord, Settings
from bayesreg.bayes.request import Request, init_by_chain, read_options
from bayesreg.outside.containers import read_groups
from bayesreg.outside.imported import check_room_for_elements, import_draws
from bayesreg.outside.pymc_source import ModelSource
from bayesreg.outside.sampling import Sampler
from bayesreg.outside.simulation import calibrate_source, check_can_run_forwards, forward_points
from bayesreg.parallel import single_threaded_blas
from bayesreg.progress import stage
from bayesreg.report.document import Block, Printable
from bayesreg.report.outside import describe_variables
from bayesreg.results.bayesian import Posterior, PriorDraws, Sampled, warn_of_all
from bayesreg.results.calibration import Calibration
from bayesreg.spec.outside import Origin, OutsideSpec

_SAMPLERS = ("nutpie", "pymc")
Init = Mapping[str, Any] | Sequence[Mapping[str, Any]] | None


def from_arviz(
    draws: Any, group: str | None = None, *, variables: str | list[str] | None = None, outcome: str | None = None,
    observed: Any = None,
) -> Posterior | PriorDraws:  # fmt: skip
    """Anyone's draws as a result, with a warning if they fail their diagnosis.

    ``draws`` is an InferenceData, a DataTree, the path of a NetCDF file of one, a dict of arrays that are chains by
    draws by anything, a dict of such dicts under ArviZ's group names, or a frame with a column ``chain``.
    ``group`` is "posterior" or "prior"; by default, the first that is there. ``variables`` chooses some by name.

    ``loo()`` needs a log likelihood, and the predictive checks need simulated outcomes. ``outcome`` names the observed
    variable that these are for, if there are several. ``observed`` gives its values, if the draws lack them.
    """
    with stage("Reading the draws"):
        method, spec, chains, record = import_draws(read_groups(draws), group, variables, outcome, observed)
        result = (Posterior if method == "posterior" else PriorDraws)(spec, chains, record)
        cautions = result._warnings()
    warn_of_all(cautions)
    return result


def from_pymc(model: Any, *, variables: str | list[str] | None = None, outcome: str | None = None) -> "PyMCModel":
    """Any ``pm.Model``, ready to be sampled and checked. Later changes to it, as by ``pm.set_data``, are not seen.

    Results hold every unknown, and the Deterministics that ``variables`` names: by default each of up to 10,000
    elements, but for the ``eta``, ``mu`` and such of ``to_pymc()``. ``outcome`` names the observed variable for
    ``loo()`` and the predictive checks, if there are several.
    """
    return PyMCModel(ModelSource(model, variables, outcome))


class PyMCModel(Printable):
    """What ``br.from_pymc`` gives. Printing it lists the variables that its results will have."""

    def __init__(self, source: ModelSource) -> None:
        self._source = source

    def sample(
        self, draws: int = 1000, chains: int = 4, tune: int | None = None, sampler: str = "nutpie",
        seed: int | None = None, *, target_accept: float | None = None, step_size: float | None = None,
        init: Init = None, precondition: bool = False,
    ) -> Posterior:  # fmt: skip
        """Draw from the posterior, diagnose the draws, and warn if they fail.

        ``sampler`` is "nutpie" or "pymc". A model with discrete unknowns, or with no gradient, goes to PyMC's own
        samplers in any case. A run that smaller steps might mend is tried again, unless you chose ``tune``,
        ``target_accept``, ``step_size`` or ``init``. ``init`` gives starting values by variable, for all chains or as a
        list with one for each. With ``precondition``, the warm-up learns the strongest correlations too.
        """
        request = read_options(sampler, draws, chains, seed, tune, target_accept, step_size, precondition, _SAMPLERS)
        return self._by_chains(Posterior, request, None if init is None else init_by_chain(init, request.chains))

    def sample_prior(
        self, draws: int = 1000, chains: int = 4, sampler: str = "direct", seed: int | None = None
    ) -> PriorDraws:
        """Draw from the prior: by running the model forwards, or with ``sampler="nutpie"`` by NUTS.

        The draws obey any constraint that a transform imposes. Only NUTS can allow for a ``pm.Potential``, and it
        leaves out those that read the outcome.
        """
        source = self._source
        request = read_options(sampler, draws, chains, seed, None, None, None, False, ("direct", "nutpie"))
        check_can_run_forwards(source, "sample_prior()", with_potentials=sampler != "direct")
        count = request.chains * request.draws
        check_room_for_elements(count, source.width + source.graph.size)
        if sampler != "direct" or (points := forward_points(source, count, request.seed)) is None:
            return self._by_chains(PriorDraws, request, None)
        points = points.reshape(request.chains, request.draws, -1)
        record = RunRecord(sampler, request.seed, Settings(request.draws, request.chains))
        origin, reported = Origin(source.title, "", imported=False), Chains(source.reporter(source.graph)(points))
        return self._result(PriorDraws, origin, reported, Chains(points), record, None)

    def calibrate(
        self, simulations: int = 200, seed: int | None = None, *, draws: int = 500, chains: int = 4,
        sampler: str = "nutpie", tune: int | None = None, target_accept: float | None = None,
        step_size: float | None = None, precondition: bool = False,
    ) -> Calibration:  # fmt: skip
        """Simulation-based calibration: does ``sample``, given these options, recover draws from the prior?

        It also finds a custom distribution whose ``logp`` and ``random`` disagree.
        """
        request = read_options(sampler, draws, chains, seed, tune, target_accept, step_size, precondition, _SAMPLERS)
        with single_threaded_blas():
            ranks = calibrate_source(self._source, request, check_count("simulations", simulations, 20, 100_000))
        return Calibration(ranks, self._source.title, request.seed)

    def _by_chains(self, kind: type[Sampled], request: Request, init: Sequence[Mapping[str, Any]] | None) -> Sampled:
        source = self._source
        terms = source.graph.all_terms if kind._method == "posterior" else source.prior_terms
        with stage("Preparing to sample"), single_threaded_blas():
            run = Sampler(source, source.graph, terms, source.reporter(source.graph)).run(request, init)
        return self._result(kind, run.spec.origin, run.chains, run.points, run.record, run.diagnostics)

    def _result(
        self, kind: type[Sampled], origin: Origin, chains: Chains, points: Chains, record: RunRecord,
        diagnostics: Diagnostics | None,
    ) -> Sampled:  # fmt: skip
        source = self._source
        pooled = points.values.reshape(-1, source.graph.size)
        outcome = source.recorded(pooled, record.seed, likelihood=kind._method == "posterior")
        result = kind(OutsideSpec(origin, source.variables, outcome, chains.values), chains, record, diagnostics)
        warn_of_all(result._warnings())
        return result

    def _blocks(self) -> list[Block]:
        source = self._source
        outcome = source.recorded(source.graph.as_point(source.graph.start)[None], 0, likelihood=False)
        return describe_variables(source.title, source.variables, outcome.layout)
