"""The two C functions that nutpie calls. They hold no density: only changes of variables and sums."""

from typing import Any

import numpy as np
from numba import types

from bayesreg.bayes.kernel import layout as at
from bayesreg.bayes.kernel.pointers import (
    DOUBLES,
    INTEGERS,
    add_multiple,
    advance,
    c_function,
    call_effects,
    call_rows,
    dot,
    doubles_at,
    free,
    integers_at,
    malloc,
)
from bayesreg.bayes.kernel.vector_math import accumulate, exp, inlined, log, sigmoid, softplus


@inlined
def constrain(value: float, lower: float, upper: float) -> tuple[float, float, float, float]:
    """PyMC's map into the bounds: the result, its slope, the log Jacobian, and the log Jacobian's slope."""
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
def unwhiten(table: Any, z: Any, unbounded: Any) -> float:
    """Fill ``unbounded``. Two rival scales are given as their total and their log ratio; returns the second's share."""
    size, first, second = table[at.DIMENSION], table[at.RIVAL], table[at.OTHER_RIVAL]
    for k in range(size):
        unbounded[k] = doubles_at(table[at.CENTER])[k] + dot(advance(doubles_at(table[at.SCALE]), k * size), z, size)
    if first == second:
        return 0.0
    ratio = unbounded[second]
    unbounded[first] -= 0.5 * softplus(2.0 * ratio)
    unbounded[second] += unbounded[first]
    unbounded[first] = doubles_at(table[at.RIVAL_MAP])[0] + doubles_at(table[at.RIVAL_MAP])[1] * unbounded[first]
    return sigmoid(2.0 * ratio)


@inlined
def parameter(table: Any, unbounded: Any, k: int) -> tuple[float, float, float, float]:
    return constrain(unbounded[k], doubles_at(table[at.LOWER])[k], doubles_at(table[at.UPPER])[k])


@inlined
def add_product(eta: Any, block: Any, theta: Any, columns: Any, width: int, count: int) -> None:
    """Four columns at a time, which quarters the traffic to ``eta``."""
    for j in range(0, width - 3, 4):
        x, a, b = advance(block, j * count), theta[columns[j]], theta[columns[j + 1]]
        c, d = theta[columns[j + 2]], theta[columns[j + 3]]
        for i in range(count):
            eta[i] += (a * x[i] + b * x[count + i]) + (c * x[2 * count + i] + d * x[3 * count + i])
    for j in range(width - width % 4, width):
        add_multiple(eta, theta[columns[j]], advance(block, j * count), count)


@inlined
def add_transposed_product(gradient: Any, block: Any, slopes: Any, columns: Any, width: int, count: int) -> None:
    for j in range(0, width - 3, 4):
        x, a, b, c, d = advance(block, j * count), 0.0, 0.0, 0.0, 0.0
        for i in range(count):
            a, b = accumulate(a, slopes[i] * x[i]), accumulate(b, slopes[i] * x[count + i])
            c, d = accumulate(c, slopes[i] * x[2 * count + i]), accumulate(d, slopes[i] * x[3 * count + i])
        gradient[columns[j]] += a
        gradient[columns[j + 1]] += b
        gradient[columns[j + 2]] += c
        gradient[columns[j + 3]] += d
    for j in range(width - width % 4, width):
        gradient[columns[j]] += dot(advance(block, j * count), slopes, count)


@inlined
def sparse_column(record: Any, first: int) -> tuple[Any, Any]:
    return advance(integers_at(record[at.SPARSE_PLACES]), first), advance(doubles_at(record[at.SPARSE_VALUES]), first)


@inlined
def add_factor(record: Any, theta: Any, gradient: Any, work: Any) -> float:
    """One factor's log density; its gradient is added to ``gradient``."""
    rows, width = record[at.ROWS], record[at.COLUMN_COUNT]
    columns, shared_at = integers_at(record[at.COLUMNS]), integers_at(record[at.SHARED])
    shared, shared_gradient, eta = work, advance(work, at.MAX_SHARED), advance(work, 2 * at.MAX_SHARED)
    for k in range(record[at.SHARED_COUNT]):
        shared[k], shared_gradient[k] = theta[shared_at[k]], 0.0
    total, start = 0.0, 0
    while start < rows:
        count = min(at.BLOCK, rows - start)
        block = advance(doubles_at(record[at.MATRIX]), start * width)
        if record[at.MATRIX]:
            offset = advance(doubles_at(record[at.OFFSET]), start)
            for i in range(count):
                eta[i] = offset[i]
            add_product(eta, block, theta, columns, width, count)
        else:
            for i in range(count):
                eta[i] = theta[columns[start + i]]
        for k in range(record[at.SPARSE_COUNT]):
            places, values = sparse_column(record, k * rows + start)
            for i in range(count):
                eta[i] += values[i] * theta[places[i]]
        data = advance(doubles_at(record[at.DATA]), start)
        total += call_rows(record[at.FUNCTION], (0, count, rows, eta, data, shared, shared_gradient))
        if record[at.MATRIX]:
            add_transposed_product(gradient, block, eta, columns, width, count)
        else:
            for i in range(count):
                gradient[columns[start + i]] += eta[i]
        for k in range(record[at.SPARSE_COUNT]):
            places, values = sparse_column(record, k * rows + start)
            for i in range(count):
                gradient[places[i]] += values[i] * eta[i]
        start += count
    for k in range(record[at.SHARED_COUNT]):
        gradient[shared_at[k]] += shared_gradient[k]
    return total


def log_density(_dimension: int, z: Any, z_gradient: Any, result: Any, table: Any) -> int:
    size, whole, sampled = table[at.DIMENSION], table[at.THETA_SIZE], table[at.DIMENSION] + table[at.SAMPLED_Z]
    groups = integers_at(table[at.GROUPS])
    # The chains share the table, so each call has its own scratch space.
    own = 2 * whole + 2 * size + 2 * at.MAX_SHARED + at.BLOCK
    theta = malloc(8 * (own + (groups[at.WORK_SIZE] if table[at.GROUPS] else 0)))
    gradient, slope, jacobian_slope = advance(theta, whole), advance(theta, 2 * whole), advance(theta, 2 * whole + size)
    total = 0.0
    for k in range(whole):
        theta[k], gradient[k] = z[k] if k < sampled else 0.0, 0.0
    share = unwhiten(table, z, theta)
    for k in range(size):
        theta[k], slope[k], log_jacobian, jacobian_slope[k] = parameter(table, theta, k)
        total += log_jacobian
    if table[at.GROUPS]:
        total += call_effects(groups[at.EFFECTS_FUNCTION], (groups, theta, gradient, advance(theta, own), at.FORWARD))
    for factor in range(table[at.FACTOR_COUNT]):
        record = advance(table, at.HEADER + factor * at.RECORD)
        total += add_factor(record, theta, gradient, advance(jacobian_slope, size))
    if table[at.GROUPS]:
        call_effects(groups[at.EFFECTS_FUNCTION], (groups, theta, gradient, advance(theta, own), at.BACKWARD))
    for k in range(sampled):
        z_gradient[k] = 0.0 if k < size else gradient[k]
    for k in range(size):
        gradient[k] = gradient[k] * slope[k] + jacobian_slope[k]
    if table[at.RIVAL] != table[at.OTHER_RIVAL]:
        gradient[table[at.RIVAL]] *= doubles_at(table[at.RIVAL_MAP])[1]
        gradient[table[at.RIVAL]] += gradient[table[at.OTHER_RIVAL]]
        gradient[table[at.OTHER_RIVAL]] -= share * gradient[table[at.RIVAL]]
    for k in range(size):
        add_multiple(z_gradient, gradient[k], advance(doubles_at(table[at.SCALE]), k * size), size)
    free(theta)
    result[0] = total
    # nutpie takes a positive status for a divergence.
    return 0 if abs(total) < np.inf and dot(z_gradient, z_gradient, sampled) < np.inf else 3


def expand(_dimension: int, _expanded: int, z: Any, theta: Any, table: Any) -> int:
    unwhiten(table, z, theta)
    for k in range(table[at.DIMENSION] + table[at.SAMPLED_Z]):
        theta[k] = parameter(table, theta, k)[0] if k < table[at.DIMENSION] else z[k]
    table[at.DRAWS_DONE] += 1  # Only for the progress line, so a lost update between threads is harmless.
    return 0


def compile_log_density() -> tuple[Any, int]:
    return c_function(types.int64(types.uint64, DOUBLES, DOUBLES, DOUBLES, INTEGERS))(log_density), 0


def compile_expand() -> tuple[Any, int]:
    return c_function(types.int64(types.uint64, types.uint64, DOUBLES, DOUBLES, INTEGERS))(expand), 0
