"""Find a scale that squeezes another variable."""

import numpy as np

from bayesreg.analysis.causes import (
    FUNNEL_SD,
    Cause,
)
from bayesreg.analysis.causes_in_draws.draws import ChainDraws
from bayesreg.arguments import Array
from bayesreg.spec.outside import LONG_VECTOR

FUNNEL = "funnel"
_NECK_CORRELATION = 0.5  # Of a variable's log spread with the energy.
_SLOW = 0.15  # Effective draws, as a share of the draws.


def _correlation(first: Array, second: Array) -> float:
    return float(np.nan_to_num(np.corrcoef(first, second)[0, 1]))


def _log_spread(values: Array) -> Array:
    """In each draw, how far a variable's elements are from each other; or if it has one, from its median."""
    center = values.mean(axis=1, keepdims=True) if values.shape[1] > 1 else np.median(values)
    spread = np.sqrt(np.mean((values - center) ** 2, axis=1))
    return np.log(np.maximum(spread, np.median(spread) * 1e-9))


def _log_spreads(draws: ChainDraws) -> dict[str, Array]:
    """Of each variable that might be squeezed, and of each of its columns, which may have scales of their own."""
    spreads = {}
    for number in np.unique(draws.spec.variable_numbers[draws.suspects]):
        variable, values = draws.spec.variables[number], draws.pooled(draws.spec.places[number])
        if variable.size == 1 and values.min() > 0:
            continue  # It may be a scale itself.
        spreads[variable.name] = _log_spread(values)
        if len(variable.dims) == 2 and 1 < min(variable.shape) <= LONG_VECTOR:
            axis, by_column = int(np.argmin(variable.shape)), values.reshape(-1, *variable.shape)
            for position, column in enumerate(variable.coords[axis]):
                name = f"{variable.name}[{f':, {column}' if axis else f'{column}, :'}]"
                spreads[name] = _log_spread(by_column.take(position, axis + 1))
    return spreads


def find_funnel(draws: ChainDraws) -> Cause | None:
    """A scale moves the spread of another variable by a large factor, and the density is highest where it is least.

    A non-centred model's deterministic effects shrink with their scale too, but its density does not rise there.
    """
    found = []
    scales = [element for element in draws.suspects if not draws.spec.in_long_vector[element]]
    for squeezed, spread in _log_spreads(draws).items():
        if draws.energies is not None and _correlation(spread, draws.energies) < _NECK_CORRELATION:
            continue
        for element in scales:
            if squeezed.partition("[")[0] == draws.variable(element).name:
                continue
            values = draws.pooled(slice(element, element + 1))[:, 0]
            slow = draws.diagnostics.convergence[element, 1] < _SLOW * draws.diagnostics.draws
            correlation = _correlation(np.log(values) if values.min() > 0 else values, spread)
            moves = abs(correlation) > _NECK_CORRELATION and abs(correlation) * spread.std() > FUNNEL_SD
            if moves and (slow or draws.energies is not None):
                found.append(
                    (draws.variable(element).size == 1 and slow, abs(correlation), correlation, element, squeezed)
                )
    if not found:
        return None
    *_, correlation, element, squeezed = max(found)
    scale, positive = draws.name(element), draws.values[:, :, element].min() > 0
    if correlation > 0:
        motion, factor = ("nears zero", scale) if positive else ("falls", "its scale")
        remedy = (
            f"writing {squeezed} non-centred, as its mean + {factor} * z with z standard normal; or a prior that keeps "
            f"{scale} from the neck"
        )
    else:
        motion = "grows"
        remedy = f"writing {squeezed} non-centred if {scale} is its precision, or centred if {scale} multiplies it"
    return Cause(
        FUNNEL, f"As {scale} {motion} it squeezes {squeezed} into a neck too narrow for one step size.", remedy
    )
