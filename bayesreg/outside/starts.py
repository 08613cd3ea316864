"""Where the chains of a PyMC model start.

Four chains from random starts all fall into one of two equal peaks once in eight times, and then agree perfectly. So a
dozen short chains scout first, and if they end far apart, the real chains start at the ends that differ most.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesreg.arguments import Array
from bayesreg.bayes.chains import Settings
from bayesreg.bayes.general.target import FreeDensity
from bayesreg.bayes.nuts import run_nuts
from bayesreg.errors import BayesregError, FitError, listing, suggestion
from bayesreg.outside.graph import ModelGraph, working_on_graph
from bayesreg.progress import stage, unannounced

_REACH = 2.0  # On the unconstrained scale, as in Stan.
_TRIES = 60
_SCOUTS = Settings(draws=25, chains=12, tune=75)
_MOST_TO_SCOUT = 100  # Unknowns.
_NEGLIGIBLE = 15.0  # In the log of a peak's mass, beside what a rough estimate of that can miss by.
_APART = 6.0  # In standard deviations.


@dataclass(frozen=True)
class Starts:
    """A random start for any seed; or else one for each chain."""

    by_seed: Callable[[int], Array]
    by_chain: Sequence[Array] | None = None

    def of_chain(self, chain: int, seed: int) -> Array:
        return self.by_seed(seed) if self.by_chain is None else self.by_chain[chain]


def _possibility(graph: ModelGraph, terms: Sequence[str], density: FreeDensity | None) -> Callable[[Array], bool]:
    if density is not None:
        return lambda point: all(np.isfinite(part).all() for part in density.at(point))
    with working_on_graph("The model's log density cannot be worked out"):
        height = graph.function([graph.log_density(terms)])
    return lambda point: bool(np.isfinite(height(point)[0]))


def _impossible(graph: ModelGraph, terms: Sequence[str], point: Array, where: str) -> FitError:
    with working_on_graph("The model's log density cannot be worked out"):
        heights = graph.function([graph.log_density([name]) for name in terms])(point)
    failing = [name for name, height in zip(terms, heights, strict=True) if not np.isfinite(height)]
    what = f"The log density of {listing(failing)}" if failing else "The gradient"
    return FitError(
        f"{what} is not finite {where}. Look for NaN in the data, an outcome that its distribution rules out, or a "
        "scale that can be negative; or give a start with init=. The outcome of pymc_data() cannot be fitted."
    )


def scattered_starts(graph: ModelGraph, terms: Sequence[str], density: FreeDensity | None) -> Starts:
    """About the model's initial point, and ever nearer to it while the density is not finite."""
    center, is_possible = graph.as_point(graph.start), _possibility(graph, terms, density)
    reach = _REACH * graph.as_point(
        {name: np.full(np.shape(value), name not in graph.discrete) for name, value in graph.start.items()}
    )

    def scattered(seed: int) -> Array | None:
        rng = np.random.default_rng(seed)
        points = (center + rng.uniform(-reach, reach) / 2 ** (attempt // 5) for attempt in range(_TRIES))
        return next(filter(is_possible, points), None)

    if (fallback := scattered(0)) is None:
        raise _impossible(graph, terms, center, "at the model's initial point, or near it")
    return Starts(lambda seed: fallback if (point := scattered(seed)) is None else point)


def chosen_starts(graph: ModelGraph, terms: Sequence[str], init: Sequence[Mapping[str, Any]]) -> Starts:
    """What ``init`` leaves out stays at the model's initial point."""
    from pymc.initial_point import make_initial_point_fn

    names, points = [each.name for each in graph.model.free_RVs], []
    is_possible = _possibility(graph, terms, None)
    for given in init:
        for name in set(given) - set(names):
            raise BayesregError(f"init names {name!r}, which is not an unknown. {suggestion(str(name), names)}")
        rest = {
            value.name: graph.start[value.name]
            for name, value in zip(names, graph.values, strict=True)
            if name not in given
        }
        with working_on_graph("init does not fit the model's variables"):
            chosen = {name: np.asarray(value, dtype=graph.model[name].dtype) for name, value in given.items()}
            by_name = make_initial_point_fn(model=graph.model, overrides=rest | chosen, jitter_rvs=set())(0)
            points.append(graph.as_point(by_name).reshape(graph.size))
        if not is_possible(points[-1]):
            raise _impossible(graph, terms, points[-1], "at init")
    # nutpie scales its first steps by the gradient, so it cannot start where any slope is zero.
    nudged = [point + _nudge(graph, point) for point in points]
    return Starts(
        lambda _: nudged[0], [new if is_possible(new) else old for new, old in zip(nudged, points, strict=True)]
    )


def _nudge(graph: ModelGraph, point: Array) -> Array:
    return np.zeros(len(point)) if graph.discrete else 1e-4 * np.random.default_rng(0).standard_normal(len(point))


def scouted_starts(density: FreeDensity, scattered: Starts, chains: int, rng: np.random.Generator) -> Starts:
    if density.dimension > _MOST_TO_SCOUT:
        return scattered
    density.draws_done, total = 0, _SCOUTS.chains * (_SCOUTS.tune + _SCOUTS.draws)
    with stage("Looking for peaks", lambda: density.draws_done / total), unannounced():
        scouts = run_nuts(density, scattered.by_seed, _SCOUTS, int(rng.integers(2**62)))
    means, sds = scouts.values.mean(axis=1), scouts.values.std(axis=1)
    with np.errstate(divide="ignore"):
        log_mass = scouts.statistic("lp").mean(axis=1) + np.log(sds).sum(axis=1)
    if not np.isfinite(log_mass).any():
        return scattered
    kept = np.argsort(-log_mass)[: np.count_nonzero(log_mass > log_mass.max() - _NEGLIGIBLE - density.dimension / 2)]
    means, sds, ends = means[kept], sds[kept], scouts.values[kept, -1]
    distances = np.max(np.abs(means[:, None] - means) / np.maximum(sds[:, None], sds), axis=2)
    if distances.max() < _APART:
        return Starts(lambda seed: ends[seed % len(ends)])
    chosen = [0]
    while len(chosen) < len(ends):
        chosen.append(int(np.argmax(distances[chosen].min(axis=0))))
    return Starts(scattered.by_seed, [ends[chosen[chain % len(chosen)]] for chain in range(chains)])
