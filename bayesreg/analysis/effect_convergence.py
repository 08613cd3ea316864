"""Convergence of the groups' own effects, of which there may be a hundred thousand.

A quick pass over all of them picks the few that look worst, and those get the full diagnostics. The worst of many
looks worse by chance, so the limits are eased by how much a chi-squared's maximum grows with the number looked at.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesreg.analysis import arviz_stats
from bayesreg.arguments import Array, Indices, blocks
from bayesreg.spec import Spec

_BATCHES = 10  # In each chain.
_MOST_SUSPECTS = 8
_SUSPECT_ESS = 1000
_CHANCE = 0.01


@dataclass(frozen=True)
class EffectConvergence:
    """``convergence`` has a row for each suspect effect. The limits on it are ``allowance`` times easier."""

    places: Indices
    names: list[str]
    convergence: Array
    allowance: float


def effect_name(spec: Spec, place: int) -> str:
    """For the effect at this place among the values, such as ``Days|Subject[308]``."""
    group = next(group for group in spec.groups if place < group.effects.stop)
    level, column = divmod(place - group.effects.start, group.term.width)
    return f"{group.term.columns[column]}|{group.term.name}[{':'.join(group.term.levels[level])}]"


def check_effects(spec: Spec, values: Array) -> EffectConvergence:
    """``values`` is chains by draws by all values."""
    first = len(spec.parameters)
    effects, count = values[:, :, first:], values.shape[2] - first
    if not count or values.shape[1] < 2 * _BATCHES:
        return EffectConvergence(np.arange(0), [], np.empty((0, 3)), 1.0)
    sizes = np.concatenate([_rough_ess(effects[:, :, part]) for part in blocks(count, 1, 64)])
    worst = np.argsort(sizes)[:_MOST_SUSPECTS]
    places = first + worst[sizes[worst] < _SUSPECT_ESS]
    names, convergence = [effect_name(spec, place) for place in places], arviz_stats.convergence(values[:, :, places])
    return EffectConvergence(places, names, convergence, allowance_for(count, len(values)))


def allowance_for(count: int, chains: int) -> float:
    """How many times easier the limits are on the worst of ``count`` quantities."""
    df = 2 * chains - 1  # R-hat compares the half chains.
    return float(special.chdtri(df, _CHANCE / count) / special.chdtri(df, _CHANCE))


def _rough_ess(effects: Array) -> Array:
    """By batch means: the smaller effective sample size of each effect's mean, and of its distance from that.

    Chains that stay apart make whole runs of batches agree, and so count as slow too. NaN counts as none.
    """
    chains, length = len(effects), effects.shape[1] // _BATCHES
    kept = effects[:, : length * _BATCHES]
    deviations = (kept - kept.mean(axis=(0, 1))).reshape(chains * _BATCHES, length, -1)
    squares = np.einsum("bij,bij->j", deviations, deviations) / (len(deviations) * length)
    means, distances = deviations.mean(axis=1), np.abs(deviations, out=deviations).mean(axis=1)

    def size(variance: Array, batches: Array) -> Array:
        by_chain = batches.reshape(chains, _BATCHES, -1).mean(axis=1)
        return variance / np.maximum(batches.var(axis=0) / len(batches), by_chain.var(axis=0) / (2 * chains))

    with np.errstate(all="ignore"):
        sizes = np.minimum(size(squares, means), size(squares - distances.mean(axis=0) ** 2, distances))
    return np.nan_to_num(sizes)
