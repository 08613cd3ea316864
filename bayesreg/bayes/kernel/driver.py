"""The two C functions that nutpie calls. They hold no density: only changes of variables and sums."""

from typing import Any

import numpy as np
from numba import types

from bayesreg.bayes.kernel import layout as at
from bayesreg.bayes.kernel.pointers import (
    DOUBLES,
    INTEGERS,
    advance,
    c_function,
    call_rows,
    doubles_at,
    free,
    integers_at,
    malloc,
)
from bayesreg.bayes.kernel.vector_math import accumulate, exp, inlined, log, sigmoid, softplus


@inlined
def dot(first: Any, second: Any, count: int) -> float:
    total = 0.0
    for i in range(count):
        total = accumulate(total, first[i] * second[i])
    return total


@inlined
def add_multiple(target: Any, factor: float, source: Any, count: int) -> None:
    for i in range(count):
        target[i] += factor * source[i]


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
def parameter(table: Any, z: Any, k: int) -> tuple[float, float, float, float]:
    size = table[at.DIMENSION]
    value = doubles_at(table[at.CENTER])[k] + dot(advance(doubles_at(table[at.SCALE]), k * size), z, size)
    return constrain(value, doubles_at(table[at.LOWER])[k], doubles_at(table[at.UPPER])[k])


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
            for j in range(width):
                add_multiple(eta, theta[columns[j]], advance(block, j * count), count)
        else:
            for i in range(count):
                eta[i] = theta[columns[start + i]]
        data = advance(doubles_at(record[at.DATA]), start)
        total += call_rows(record[at.FUNCTION], count, rows, eta, data, shared, shared_gradient)
        if record[at.MATRIX]:
            for j in range(width):
                gradient[columns[j]] += dot(advance(block, j * count), eta, count)
        else:
            for i in range(count):
                gradient[columns[start + i]] += eta[i]
        start += count
    for k in range(record[at.SHARED_COUNT]):
        gradient[shared_at[k]] += shared_gradient[k]
    return total


def log_density(_dimension: int, z: Any, z_gradient: Any, result: Any, table: Any) -> int:
    size = table[at.DIMENSION]
    # The chains share the table, so each call has its own scratch space.
    theta = malloc(8 * (4 * size + 2 * at.MAX_SHARED + at.BLOCK))
    gradient, slope, jacobian_slope = advance(theta, size), advance(theta, 2 * size), advance(theta, 3 * size)
    total = 0.0
    for k in range(size):
        theta[k], slope[k], log_jacobian, jacobian_slope[k] = parameter(table, z, k)
        gradient[k], z_gradient[k] = 0.0, 0.0
        total += log_jacobian
    for factor in range(table[at.FACTOR_COUNT]):
        total += add_factor(advance(table, at.HEADER + factor * at.RECORD), theta, gradient, advance(theta, 4 * size))
    for k in range(size):
        row = advance(doubles_at(table[at.SCALE]), k * size)
        add_multiple(z_gradient, gradient[k] * slope[k] + jacobian_slope[k], row, size)
    free(theta)
    result[0] = total
    # nutpie takes a positive status for a divergence.
    return 0 if abs(total) < np.inf and dot(z_gradient, z_gradient, size) < np.inf else 3


def expand(_dimension: int, _expanded: int, z: Any, theta: Any, table: Any) -> int:
    for k in range(table[at.DIMENSION]):
        theta[k] = parameter(table, z, k)[0]
    table[at.DRAWS_DONE] += 1  # Only for the progress line, so a lost update between threads is harmless.
    return 0


def compile_log_density() -> tuple[Any, int]:
    return c_function(types.int64(types.uint64, DOUBLES, DOUBLES, DOUBLES, INTEGERS))(log_density), 0


def compile_expand() -> tuple[Any, int]:
    return c_function(types.int64(types.uint64, types.uint64, DOUBLES, DOUBLES, INTEGERS))(expand), 0
