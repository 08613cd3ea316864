"""A sparse Cholesky factorisation in place, and its reverse-mode derivative (Smith, 1995).

Column j's entries are ``starts[j]`` up to ``starts[j + 1]``, diagonal first, in the rows that ``rows`` lists.
The pattern already holds all fill. Only the first ``count`` of ``size`` columns are eliminated.
"""

from typing import Any

from bayesreg.bayes.kernel.pointers import add_multiple, advance, dot
from bayesreg.bayes.kernel.vector_math import inlined, log, sqrt


@inlined
def _seek(starts: Any, rows: Any, size: int, column: int, place: int, row: int) -> int:
    """Where ``row`` stands in ``column``, looking from ``place`` on."""
    if starts[column + 1] - starts[column] == size - column:
        return starts[column] + row - column
    while rows[place] != row:
        place += 1
    return place


@inlined
def factorize(starts: Any, rows: Any, size: int, count: int, values: Any) -> float:
    """Returns the sum of the logs of the factor's diagonal."""
    total, product = 0.0, 1.0
    for j in range(count):
        first, end = starts[j], starts[j + 1]
        pivot = sqrt(values[first])
        values[first], inverse = pivot, 1.0 / pivot
        product *= pivot
        if not 1e-100 < product < 1e100:
            total, product = total + log(product), 1.0
        for a in range(first + 1, end):
            values[a] *= inverse
        for a in range(first + 1, end):
            column = rows[a]
            if column >= count:
                break
            place = starts[column]
            if starts[column + 1] - place == end - a:
                add_multiple(advance(values, place), -values[a], advance(values, a), end - a)
            else:
                for b in range(a, end):
                    place = _seek(starts, rows, size, column, place, rows[b])
                    values[place] -= values[a] * values[b]
    return total + log(product)


@inlined
def pull_back(starts: Any, rows: Any, size: int, count: int, factor: Any, slopes: Any) -> None:
    """Turn slopes with respect to the factor's entries into slopes with respect to the matrix's."""
    for j in range(count - 1, -1, -1):
        first, end = starts[j], starts[j + 1]
        for a in range(first + 1, end):
            column = rows[a]
            if column >= count:
                break
            place = starts[column]
            if starts[column + 1] - place == end - a:
                add_multiple(advance(slopes, a), -factor[a], advance(slopes, place), end - a)
                slopes[a] -= dot(advance(slopes, place), advance(factor, a), end - a)
            else:
                total = 0.0
                for b in range(a, end):
                    place = _seek(starts, rows, size, column, place, rows[b])
                    total += slopes[place] * factor[b]
                    slopes[b] -= slopes[place] * factor[a]
                slopes[a] -= total
        inverse, own = 1.0 / factor[first], slopes[first]
        for a in range(first + 1, end):
            slopes[a] *= inverse
            own -= slopes[a] * factor[a]
        slopes[first] = 0.5 * own * inverse


@inlined
def solve_transposed(starts: Any, rows: Any, count: int, factor: Any, right: Any, x: Any) -> None:
    """Fill the first ``count`` entries of x so that factor' x = right, given its later entries."""
    for j in range(count - 1, -1, -1):
        total = right[j]
        for a in range(starts[j] + 1, starts[j + 1]):
            total -= factor[a] * x[rows[a]]
        x[j] = total / factor[starts[j]]


@inlined
def pull_back_solution(starts: Any, rows: Any, count: int, factor: Any, x: Any, x_slopes: Any, slopes: Any) -> None:
    """Leave in ``x_slopes`` those for ``right`` and x's later entries, and in ``slopes`` those for the factor.

    The latter include the slopes of minus what ``factorize`` returned.
    """
    for j in range(count):
        inverse = 1.0 / factor[starts[j]]
        own = x_slopes[j] * inverse
        x_slopes[j], slopes[starts[j]] = own, -own * x[j] - inverse
        for a in range(starts[j] + 1, starts[j + 1]):
            x_slopes[rows[a]] -= factor[a] * own
            slopes[a] = -own * x[rows[a]]
