"""Run a PyMC model forwards: draws from its prior, and simulation-based calibration."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesreg.analysis.calibration import (
    Ranked,
    Ranks,
    check_enough_to_rank,
    gather_ranks,
    rank_of_first,
    truth_and_draws,
)
from bayesreg.arguments import Array, evenly_spread, generator
from bayesreg.bayes.request import Request
from bayesreg.errors import BayesregError, FitError, PriorError, listing
from bayesreg.outside.graph import ModelGraph, frozen_copy, working_on_graph
from bayesreg.outside.pymc_source import ModelSource, at_each
from bayesreg.outside.sampling import Sampler
from bayesreg.parallel import run_in_turn
from bayesreg.progress import stage, unannounced
from bayesreg.spec.outside import LONG_VECTOR

_TRIAL_DRAWS, _LEAST_KEPT = 200, 0.03  # Below this share, NUTS is quicker than drawing again.
_TESTED_OF_LONG_VECTOR = 3
_THIN = 10  # Of a prior's Markov chains, for truths that are as good as independent.


def check_can_run_forwards(source: ModelSource, verb: str, *, with_potentials: bool = False) -> None:
    model = source.model
    if flat := [each.name for each in model.free_RVs if type(each.owner.op).__name__ in ("FlatRV", "HalfFlatRV")]:
        raise PriorError(f"{verb} needs proper priors, and that of {listing(flat)} is flat.")
    if source.doubts.potentials_of_prior and not with_potentials:
        remedy = " If it is part of the prior, use sample_prior(sampler='nutpie')." if verb == "sample_prior()" else ""
        raise PriorError(
            f"{verb} runs the model forwards, which would ignore the potential "
            f"{listing(source.doubts.potentials_of_prior)}.{remedy}"
        )


def forward_points(source: ModelSource, count: int, seed: int) -> Array | None:
    """Independent draws from the prior; None if too few meet its constraints.

    A transform such as ``ordered`` constrains the prior, and running forwards ignores it. A draw that breaks the
    constraint does not survive the transform and its inverse, and is drawn again.
    """
    import pytensor.tensor as pt
    from pymc.pytensorf import compile as compile_with_seed
    from pytensor.graph import graph_replace

    model = source.model
    points: list[Array] = []
    with working_on_graph("The prior cannot be drawn from. Try sample_prior(sampler='nutpie')"):
        parts, survives = [], pt.constant(np.True_)
        for variable in model.free_RVs:
            transform, inputs = model.rvs_to_transforms[variable], variable.owner.inputs
            parts.append(variable if transform is None else transform.forward(variable, *inputs))
            if transform is not None:
                restored = transform.backward(parts[-1], *inputs)
                survives = survives * pt.allclose(_unnamed(restored), _unnamed(variable), rtol=1e-6, atol=1e-12)
        data = {each: model.rvs_to_values[each] for each in model.observed_RVs}
        outputs = graph_replace([survives, *map(_unnamed, parts)], data, strict=False)
        function = compile_with_seed([], outputs, random_seed=int(generator(seed, "prior").integers(2**62)))
        with stage("Drawing from the prior", lambda: len(points) / count), np.errstate(all="ignore"):
            drawn = 0
            while len(points) < count:
                (kept, *values), drawn = function(), drawn + 1
                if kept:
                    points.append(np.concatenate(values, axis=None, dtype=np.float64))
                if drawn >= _TRIAL_DRAWS and len(points) < _LEAST_KEPT * drawn:
                    return None
    return np.array(points)


def _unnamed(variable: Any) -> Any:
    """A variable of ``pymc.dims`` as a plain tensor."""
    return variable.values if hasattr(variable.type, "dims") else variable


def _truths(source: ModelSource, count: int, request: Request) -> Array:
    if (points := forward_points(source, count, request.seed)) is not None:
        return points
    sampler = Sampler(source, source.graph, source.prior_terms, source.reporter(source.graph))
    run = sampler.run(Request("nutpie", max(1000, _THIN * count // 4 + 1), 4, request.seed, precondition=False))
    if not run.diagnostics.ok:
        raise FitError(f"The prior has to be sampled by NUTS, which failed: {run.diagnostics.problems[0]}.")
    pooled = run.points.pooled()
    return pooled[evenly_spread(count, len(pooled))]


def calibrate_source(source: ModelSource, request: Request, simulations: int) -> Ranks:
    check_can_run_forwards(source, "calibrate()")
    check_enough_to_rank(request)
    if not source.outcomes:
        raise BayesregError("calibrate() simulates the observed variables, and this model has none.")
    if doubt := next(filter(None, map(source.doubts.against_simulating, source.outcomes)), ""):
        raise BayesregError(f"calibrate() cannot simulate this model: {doubt}")
    if children := source.doubts.children_of_data:
        raise BayesregError(f"calibrate() draws the unknowns before the data, and {listing(children)} depends on data.")
    truths = _truths(source, simulations, request)
    simulate = source.simulator(source.outcomes, int(generator(request.seed, "replicate").integers(2**62)))
    with working_on_graph("This model cannot be fitted to other data"):
        graph = ModelGraph(frozen_copy(source.model), source.graph.start, exchangeable=True)
        log_likelihood = graph.function([graph.log_density(source.outcomes)])
    sampler, tested = Sampler(source, graph, graph.all_terms, source.reporter(graph)), _tested(source)

    def rank(number: int) -> Ranked:
        rng = generator(request.seed, "calibration", number)
        try:
            with working_on_graph("The outcome cannot be simulated"):
                graph.set_outcomes(simulate(truths[number]))
            with unannounced():
                run = sampler.run(replace(request, seed=int(rng.integers(2**62))))
        except FitError:
            return Ranked(None)
        points = truth_and_draws(truths[number], run.points)
        values = sampler.report(points)[:, list(tested.values())]
        values = np.column_stack([values, at_each("Calibrating", log_likelihood, points, 1)])
        return Ranked(rank_of_first(values, rng), run.diagnostics.ok)

    return gather_ranks(list(tested), run_in_turn("Calibrating", rank, range(simulations)))


def _tested(source: ModelSource) -> dict[str, int]:
    """The places of the elements to rank, by name: all, but for the later ones of a long vector."""
    tested: dict[str, int] = {}
    first = 0
    for variable in source.variables:
        names = variable.element_names[: _TESTED_OF_LONG_VECTOR if variable.size > LONG_VECTOR else None]
        tested |= {name: first + position for position, name in enumerate(names)}
        first += variable.size
    return tested
