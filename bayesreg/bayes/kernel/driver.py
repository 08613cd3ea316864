"""The two C functions that nutpie calls. They hold no density: only changes of variables and sums.

    point  --whitening, variance split-->  free values  --bounds-->  parameters  --effects-->  x

All but the point stand in the vector theta (see ``layout.ThetaLayout``), from which each factor reads what it needs.
The gradient is then carried back along the same arrows.
"""

from typing import Any

import numpy as np
from numba import types

from bayesreg.bayes.kernel.layout import (
    ALONE,
    BLOCK,
    LAST_IN_MIXTURE,
    EffectsCall,
    FactorRecord,
    InputRecord,
    KernelRecord,
    RowsCall,
    TargetRecord,
)
from bayesreg.bayes.kernel.pointers import add_multiple, c_function, call, dot, free, malloc, pointer_to, span_at
from bayesreg.bayes.kernel.tables import Doubles, RecordTable
from bayesreg.bayes.kernel.vector_math import accumulate, exp, inlined, log, sigmoid, softplus

_SUCCESS, _NOT_FINITE = 0, 3  # nutpie takes any positive status for a divergence.
_BYTES_IN_A_DOUBLE = 8


@inlined
def constrain(value: float, lower: float, upper: float) -> tuple[float, float, float, float]:
    """The map of ``parts.transforms.Bounds``: the result, its slope, the log Jacobian, and the log Jacobian's slope.

    A fixed parameter has no use for its free value, which gets a standard normal density in the Jacobian's stead.
    """
    if lower == upper:
        return lower, 0.0, -0.5 * value * value, -value
    if lower == -np.inf:
        return value, 1.0, 0.0, 0.0
    if upper == np.inf:
        distance = exp(value)
        return lower + distance, distance, value, 1.0
    share, width = sigmoid(value), upper - lower
    return (
        lower + width * share,
        width * share * sigmoid(-value),
        log(width) + value - 2 * softplus(value),
        1 - 2 * share,
    )


@inlined
def unwhiten(kernel: KernelRecord, point: Doubles, free_values: Doubles) -> float:
    """Fill ``free_values``. Under a variance split, return the group term's share of the variance."""
    size, splits = len(free_values), kernel.target[0].split
    for k in range(size):
        free_values[k] = kernel.center[k] + dot(kernel.scale[k * size :], point, size)
    if len(splits) == 0:
        return 0.0
    split = splits[0]
    log_ratio = free_values[split.group_sd]
    log_noise = free_values[split.noise] - 0.5 * softplus(2.0 * log_ratio)  # s^2 = total^2 / (1 + ratio^2)
    free_values[split.group_sd] = log_noise + log_ratio
    free_values[split.noise] = split.shift + split.power * log_noise
    return sigmoid(2.0 * log_ratio)


@inlined
def pull_back_whitening(kernel: KernelRecord, group_share: float, slopes: Doubles, point_gradient: Doubles) -> None:
    """The reverse of ``unwhiten``: from the free values' ``slopes``, add the point's."""
    size, splits = len(slopes), kernel.target[0].split
    if len(splits):
        split = splits[0]
        slopes[split.noise] = split.power * slopes[split.noise] + slopes[split.group_sd]
        slopes[split.group_sd] -= group_share * slopes[split.noise]
    for k in range(size):
        add_multiple(point_gradient, slopes[k], kernel.scale[k * size :], size)


@inlined
def fill_predictor(linear: InputRecord, start: int, theta: Doubles, eta: Doubles) -> None:
    """eta = offset + matrix @ theta[places] + the sparse part, for the block of rows from ``start`` on."""
    places, count, width = linear.places, len(eta), len(linear.places)
    block = linear.matrix[start * width : (start + count) * width]
    for i in range(count):
        eta[i] = linear.offset[start + i]
    for j in range(0, width - 3, 4):  # Four columns at a time, which quarters the traffic to eta.
        x, a, b = block[j * count :], theta[places[j]], theta[places[j + 1]]
        c, d = theta[places[j + 2]], theta[places[j + 3]]
        for i in range(count):
            eta[i] += (a * x[i] + b * x[count + i]) + (c * x[2 * count + i] + d * x[3 * count + i])
    for j in range(width - width % 4, width):
        add_multiple(eta, theta[places[j]], block[j * count :], count)
    for entry in range(linear.sparse_count):
        first = entry * len(linear.offset) + start
        for i in range(count):
            eta[i] += linear.sparse_values[first + i] * theta[linear.sparse_places[first + i]]


@inlined
def pull_back_predictor(linear: InputRecord, start: int, slopes: Doubles, gradient: Doubles) -> None:
    """The transpose of ``fill_predictor``: gradient[places] += matrix' @ slopes, and likewise the sparse part."""
    places, count, width = linear.places, len(slopes), len(linear.places)
    block = linear.matrix[start * width : (start + count) * width]
    for j in range(0, width - 3, 4):
        x, a, b, c, d = block[j * count :], 0.0, 0.0, 0.0, 0.0
        for i in range(count):
            a, b = accumulate(a, slopes[i] * x[i]), accumulate(b, slopes[i] * x[count + i])
            c, d = accumulate(c, slopes[i] * x[2 * count + i]), accumulate(d, slopes[i] * x[3 * count + i])
        gradient[places[j]] += a
        gradient[places[j + 1]] += b
        gradient[places[j + 2]] += c
        gradient[places[j + 3]] += d
    for j in range(width - width % 4, width):
        gradient[places[j]] += dot(block[j * count :], slopes, count)
    for entry in range(linear.sparse_count):
        first = entry * len(linear.offset) + start
        for i in range(count):
            gradient[linear.sparse_places[first + i]] += linear.sparse_values[first + i] * slopes[i]


@inlined
def add_factor(factor: FactorRecord, theta: Doubles, gradient: Doubles, work: Doubles) -> float:
    """One factor's log density; its gradient is added to ``gradient``."""
    scalars = len(factor.shared)
    shared, shared_gradient, etas = work[:scalars], work[scalars : 2 * scalars], work[2 * scalars :]
    for k in range(scalars):
        shared[k], shared_gradient[k] = theta[factor.shared[k]], 0.0
    total = 0.0
    for block in range((factor.rows + BLOCK - 1) // BLOCK):
        start = block * BLOCK
        count = min(BLOCK, factor.rows - start)
        for k in range(len(factor.inputs)):
            fill_predictor(factor.inputs[k], start, theta, etas[k * BLOCK : k * BLOCK + count])
        arguments = RowsCall(0, count, factor.rows, etas, factor.data[start:], shared, shared_gradient)
        total += call(factor.function, arguments)
        for k in range(len(factor.inputs)):
            pull_back_predictor(factor.inputs[k], start, etas[k * BLOCK : k * BLOCK + count], gradient)
    for k in range(scalars):
        gradient[factor.shared[k]] += shared_gradient[k]
    return total


@inlined
def add_component(value: float, slopes: Doubles, log_sum: float, mean_slopes: Doubles) -> float:
    """Add exp(value) to a mixture's density. Its gradient is the mean of the components', weighted by their shares."""
    if value > -np.inf:
        log_sum = value if log_sum == -np.inf else max(log_sum, value) + softplus(-abs(value - log_sum))
        share = exp(value - log_sum)
        for k in range(len(slopes)):
            mean_slopes[k] += share * (slopes[k] - mean_slopes[k])
    for k in range(len(slopes)):
        slopes[k] = 0.0
    return log_sum


@inlined
def add_factors(target: TargetRecord, theta: Doubles, gradient: Doubles, of_mixture: Doubles, work: Doubles) -> float:
    """The sum of the factors' log densities. ``of_mixture`` starts as zeros, twice as many as priors can read."""
    half = len(of_mixture) // 2
    slopes, mean_slopes = of_mixture[:half], of_mixture[half:]
    total, log_sum = 0.0, -np.inf
    for number in range(len(target.factors)):
        factor = target.factors[number]
        value = add_factor(factor, theta, gradient if factor.role == ALONE else slopes, work)
        if factor.role == ALONE:
            total += value
            continue
        log_sum = add_component(value + factor.log_weight, slopes, log_sum, mean_slopes)
        if factor.role == LAST_IN_MIXTURE:
            total, log_sum = total + log_sum, -np.inf
            for k in range(half):
                gradient[k] += mean_slopes[k]
                mean_slopes[k] = 0.0
    return total


def log_density(
    dimension: int, point_at: Doubles, gradient_at: Doubles, result_at: Doubles, kernels: RecordTable[KernelRecord]
) -> int:
    """The arguments are nutpie's: bare pointers, which get their lengths here."""
    point, point_gradient = span_at(point_at, dimension), span_at(gradient_at, dimension)
    kernel = kernels[0]
    target = kernel.target[0]
    size, whole, grouped = len(target.lower), target.theta_size, len(target.effects) > 0

    # The chains share the records, so each call has scratch space to itself.
    first_slope = 2 * whole + 4 * size
    first_work = first_slope + size
    first_effects_work = first_work + target.work_size
    needed = first_effects_work + (target.effects[0].work_size if grouped else 0)
    memory = malloc(_BYTES_IN_A_DOUBLE * needed)
    scratch = span_at(memory, needed)
    theta, gradient, bound_slopes = scratch[:whole], scratch[whole : 2 * whole], scratch[first_slope:first_work]
    work, effects_work = scratch[first_work:first_effects_work], scratch[first_effects_work:]
    for k in range(first_slope):
        scratch[k] = 0.0
    free_values, free_gradient = theta[size : 2 * size], gradient[size : 2 * size]

    total = 0.0
    group_share = unwhiten(kernel, point, free_values)
    for k in range(size):
        theta[k], bound_slopes[k], log_jacobian, slope = constrain(free_values[k], target.lower[k], target.upper[k])
        if target.takes_jacobian[k]:
            total += log_jacobian
            free_gradient[k] = slope
    for k in range(size, dimension):
        theta[size + k] = point[k]  # z follows the parameters in the point, and the free values in theta.
    if grouped:
        total += call(target.effects[0].forward, EffectsCall(target.effects, theta, gradient, effects_work))

    total += add_factors(target, theta, gradient, scratch[2 * whole : first_slope], work)

    if grouped:
        call(target.effects[0].backward, EffectsCall(target.effects, theta, gradient, effects_work))
    for k in range(dimension):
        point_gradient[k] = 0.0 if k < size else gradient[size + k]
    for k in range(size):
        if target.lower[k] != target.upper[k]:  # Fixed at the edge of its range, a parameter may have no slope.
            free_gradient[k] += gradient[k] * bound_slopes[k]
    pull_back_whitening(kernel, group_share, free_gradient, point_gradient)
    free(memory)

    result_at[0] = total
    finite = abs(total) < np.inf and dot(point_gradient, point_gradient, dimension) < np.inf
    return _SUCCESS if finite else _NOT_FINITE


def expand(
    dimension: int, expanded: int, point_at: Doubles, draw_at: Doubles, kernels: RecordTable[KernelRecord]
) -> int:
    """Turn a point into a draw: the parameters, then z."""
    point, draw = span_at(point_at, dimension), span_at(draw_at, expanded)
    kernel = kernels[0]
    target = kernel.target[0]
    size = len(target.lower)
    unwhiten(kernel, point, draw[:size])
    for k in range(len(point)):
        draw[k] = constrain(draw[k], target.lower[k], target.upper[k])[0] if k < size else point[k]
    kernel.draws_done[0] += 1  # Only for the progress line, so a lost update between threads is harmless.
    return _SUCCESS


def compile_log_density() -> tuple[Any, None]:
    doubles = pointer_to(float)
    return c_function(types.int64(types.int64, doubles, doubles, doubles, pointer_to(KernelRecord)))(log_density), None


def compile_expand() -> tuple[Any, None]:
    doubles = pointer_to(float)
    return c_function(types.int64(types.int64, types.int64, doubles, doubles, pointer_to(KernelRecord)))(expand), None
