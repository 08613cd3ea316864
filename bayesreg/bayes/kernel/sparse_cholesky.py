"""A sparse Cholesky factorisation in place, and its reverse-mode derivative (Smith, 1995).

Column j's entries are ``starts[j]`` up to ``starts[j + 1]``, diagonal first, in the rows that ``rows`` lists.
The pattern already holds all fill. Only the first ``count`` columns are eliminated. Any later ones before ``reach``
are left holding what remains to be factorised, which is the Schur complement.
"""

from bayesreg.bayes.kernel.pointers import add_multiple, dot
from bayesreg.bayes.kernel.tables import Doubles, Integers
from bayesreg.bayes.kernel.vector_math import inlined, log, sqrt

# Pivots are multiplied together, to save logs, for as long as the product is far from underflow and overflow.
_SMALLEST_PRODUCT, _LARGEST_PRODUCT = 1e-100, 1e100


@inlined
def _seek(starts: Integers, rows: Integers, column: int, place: int, row: int) -> int:
    """Where ``row`` stands in ``column``, looking from ``place`` on."""
    if starts[column + 1] - starts[column] == len(starts) - 1 - column:  # The column is full.
        return starts[column] + row - column
    while rows[place] != row:
        place += 1
    return place


@inlined
def factorize(starts: Integers, rows: Integers, count: int, values: Doubles, reach: int = 0) -> float:
    """Returns the sum of the logs of the factor's diagonal."""
    total, product = 0.0, 1.0
    for j in range(count):
        first, end = starts[j], starts[j + 1]
        pivot = sqrt(values[first])
        values[first], inverse = pivot, 1.0 / pivot
        product *= pivot
        if not _SMALLEST_PRODUCT < product < _LARGEST_PRODUCT:
            total, product = total + log(product), 1.0
        for a in range(first + 1, end):
            values[a] *= inverse
        for a in range(first + 1, end):
            column = rows[a]
            if column >= max(count, reach):
                break
            place = starts[column]
            if starts[column + 1] - place == end - a:  # Both columns have the same rows from here on.
                add_multiple(values[place:], -values[a], values[a:], end - a)
            else:
                for b in range(a, end):
                    place = _seek(starts, rows, column, place, rows[b])
                    values[place] -= values[a] * values[b]
    return total + log(product)


@inlined
def pull_back(starts: Integers, rows: Integers, count: int, factor: Doubles, slopes: Doubles, reach: int = 0) -> None:
    """Turn slopes with respect to the factor's entries into slopes with respect to the matrix's."""
    for j in range(count - 1, -1, -1):
        first, end = starts[j], starts[j + 1]
        for a in range(first + 1, end):
            column = rows[a]
            if column >= max(count, reach):
                break
            place = starts[column]
            if starts[column + 1] - place == end - a:
                add_multiple(slopes[a:], -factor[a], slopes[place:], end - a)
                slopes[a] -= dot(slopes[place:], factor[a:], end - a)
            else:
                total = 0.0
                for b in range(a, end):
                    place = _seek(starts, rows, column, place, rows[b])
                    total += slopes[place] * factor[b]
                    slopes[b] -= slopes[place] * factor[a]
                slopes[a] -= total
        inverse, pivot_slope = 1.0 / factor[first], slopes[first]
        for a in range(first + 1, end):
            slopes[a] *= inverse
            pivot_slope -= slopes[a] * factor[a]
        slopes[first] = 0.5 * pivot_slope * inverse


@inlined
def solve(starts: Integers, rows: Integers, count: int, factor: Doubles, x: Doubles) -> None:
    """Replace the first ``count`` entries of x by the factor's inverse times x, and the others by what remains."""
    for j in range(count):
        x[j] /= factor[starts[j]]
        for a in range(starts[j] + 1, starts[j + 1]):
            x[rows[a]] -= factor[a] * x[j]


@inlined
def solve_transposed(starts: Integers, rows: Integers, count: int, factor: Doubles, right: Doubles, x: Doubles) -> None:
    """Fill the first ``count`` entries of x so that factor' x = right, given its later entries."""
    for j in range(count - 1, -1, -1):
        total = right[j]
        for a in range(starts[j] + 1, starts[j + 1]):
            total -= factor[a] * x[rows[a]]
        x[j] = total / factor[starts[j]]


@inlined
def pull_back_solution(
    starts: Integers, rows: Integers, count: int, factor: Doubles, x: Doubles, x_slopes: Doubles, slopes: Doubles
) -> None:
    """Leave in ``x_slopes`` those for ``right`` and x's later entries, and in ``slopes`` those for the factor.

    The latter include the slopes of minus what ``factorize`` returned.
    """
    for j in range(count):
        inverse = 1.0 / factor[starts[j]]
        right_slope = x_slopes[j] * inverse
        x_slopes[j], slopes[starts[j]] = right_slope, -right_slope * x[j] - inverse
        for a in range(starts[j] + 1, starts[j + 1]):
            x_slopes[rows[a]] -= factor[a] * right_slope
            slopes[a] = -right_slope * x[rows[a]]
