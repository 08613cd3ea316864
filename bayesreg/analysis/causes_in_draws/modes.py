"""Find peaks that chains seldom cross between."""

import numpy as np

from bayesreg.analysis import arviz_stats
from bayesreg.analysis.causes import (
    Cause,
    sizes_by_chain,
)
from bayesreg.analysis.causes_in_draws.draws import ChainDraws
from bayesreg.arguments import Array
from bayesreg.spec.outside import LONG_VECTOR

SEVERAL_MODES = "several modes"
_APART = 4.0  # Between peaks, in standard deviations of the wider. Halves of a uniform are 3.5 apart.
_LEAST_SHARE = 0.05  # Of the draws, in a peak.


def _peaks_of_chains(values: Array) -> list[float]:
    """The places of chains that each mix well, but far from each other; from chains by draws."""
    settled = values[sizes_by_chain(values[:, :, None])[:, 0] > values.shape[1] / 20]
    settled = settled[np.argsort(settled.mean(axis=1))]
    means, sds = settled.mean(axis=1), settled.std(axis=1)
    breaks = np.flatnonzero(np.diff(means) > _APART * np.maximum(sds[1:], sds[:-1])) + 1
    return [float(part.mean()) for part in np.split(means, breaks)] if len(breaks) else []


def _peaks_across_a_valley(values: Array) -> list[float]:
    """The places of two clumps of draws that chains cross between only now and then."""
    ordered = np.sort(values.ravel())
    below = np.arange(1, len(ordered))
    # The cut that leaves the least variance within the two sides.
    between = np.cumsum(ordered - ordered.mean())[:-1] ** 2 / (below * (len(ordered) - below))
    cut = int(np.argmax(between)) + 1
    low, high = ordered[:cut], ordered[cut:]
    width = max(low.std(), high.std())
    crossings = np.mean(np.diff(values > low[-1], axis=1))
    mixes_within = np.median(np.abs(np.diff(values, axis=1))) > min(low.std(), high.std()) / 5
    apart = high.mean() - low.mean() > (_APART + 1) * width and min(len(low), len(high)) > _LEAST_SHARE * len(ordered)
    return [float(low.mean()), float(high.mean())] if apart and mixes_within and crossings < _LEAST_SHARE else []


def _labels_switch(draws: ChainDraws, element: int) -> bool:
    """Whether the chains agree once the variable's elements are sorted within each draw."""
    if not 1 < draws.variable(element).size <= LONG_VECTOR:
        return False
    in_order = np.sort(draws.values[:, :, draws.spec.places[draws.spec.variable_numbers[element]]], axis=2)
    return bool(np.all(arviz_stats.convergence(in_order)[:, 0] < 1.05))


def find_modes(draws: ChainDraws) -> Cause | None:
    found = []
    for element in draws.suspects[draws.diagnostics.badness[draws.suspects] >= 1][:LONG_VECTOR]:
        values = draws.values[:, :, element]
        if peaks := _peaks_of_chains(values) or _peaks_across_a_valley(values):
            step = np.median(np.abs(np.diff(values, axis=1)))
            found.append((np.ptp(peaks) / step, int(element), peaks))
    if not found:
        return None
    _, element, peaks = max(found)
    evidence = (
        f"The posterior has separate peaks, with {draws.name(element)} near "
        f"{' and '.join(f'{peak:.4g}' for peak in peaks)}. Chains seldom cross, so the draws do not weigh the "
        "peaks correctly."
    )
    if _labels_switch(draws, element):
        name = draws.variable(element).name
        return Cause(
            SEVERAL_MODES,
            f"{evidence} They agree once {name} is sorted: its labels switch.",
            f"putting {name} in order, in PyMC by transform=pm.distributions.transforms.ordered with a rising initval",
        )
    remedy = "an order or a sign that picks one of several equivalent solutions; or if they differ, a prior to choose"
    return Cause(SEVERAL_MODES, evidence, remedy)
