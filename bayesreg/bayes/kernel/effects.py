"""Group effects without a funnel: the change of variables that the driver applies before the factors.

Take one effect u ~ normal(0, sd), and n rows of its group with mean m and noise sigma. Given sd and sigma, u is normal
with precision k = n / sigma^2 + 1 / sd^2 and mean (n m / sigma^2) / k. So the sampler is handed z, and

    u = (n m / sigma^2) / k + z / sqrt(k),    with the log Jacobian -log sqrt(k).

With n = 0 that is u = sd * z, the non-centred form; with many rows it is u = m + z * sigma / sqrt(n), the centred one.
Either way z is standard normal whatever sd is. With x = (u, 1), the same thing in matrices is

    K = | k               -n m / sigma^2  |      L = | sqrt(k)                     . |      (L'x)[0] = z.
        | -n m / sigma^2  y'y / sigma^2   |          | -n m / (sigma^2 sqrt(k))    . |

In general x holds the effects, then the coefficients, then the constant 1. Given the variance parameters, the log
posterior of x is near -x'Kx / 2, with K = precision * (data's quadratic) + (priors' quadratic). Factor K = LL', and
solve L'x = z for the first ``latent`` entries of x. The "outer" entries after them are not solved for: they are linear
in values that NUTS samples itself.

For a Gaussian outcome the quadratic is exact and z exactly standard normal, so NUTS leaves z at 0, which integrates
the latent entries out.
"""

from typing import Any, NamedTuple

from bayesreg.bayes.kernel import sparse_cholesky as sparse
from bayesreg.bayes.kernel.layout import NO_PLACE, EffectsCall, EffectsRecord, TermRecord
from bayesreg.bayes.kernel.pointers import record_function
from bayesreg.bayes.kernel.tables import Doubles, Integers, RecordTable
from bayesreg.bayes.kernel.vector_math import exp, inlined, log, sqrt

_ROOT, _INVERSE_ROOT, _PRECISION, _SLOPES, _PRODUCT = range(5)  # A term's square matrices.


class _Work(NamedTuple):
    """Scratch space, which ``forward`` leaves for ``backward``. The first three lie on K's pattern."""

    factor: Doubles  # L.
    counted: Doubles  # The part of K whose -x'Kx / 2 is added here: the priors', and the data's if that is exact.
    slopes: Doubles  # Of the log density, with respect to L's entries and then to K's.
    squares: Doubles  # Room for one term's five small matrices.


@inlined
def _divide_work(effects: EffectsRecord, work: Doubles) -> _Work:
    entries = len(effects.rows)
    return _Work(work[:entries], work[entries : 2 * entries], work[2 * entries : 3 * entries], work[3 * entries :])


@inlined
def _square(squares: Doubles, number: int, width: int) -> Doubles:
    return squares[number * width * width : (number + 1) * width * width]


@inlined
def covariance_root(term: TermRecord, theta: Doubles, root: Doubles) -> None:
    """The Cholesky factor of a term's covariance, from its standard deviations and its correlations' shares.

    Row i has length sd[i]. Each entry takes the fraction r = 2 * share - 1, a partial correlation, of the length that
    remains, and leaves sqrt(1 - r^2) of it to the later ones.
    """
    width, place = term.width, term.first_sd + term.width
    for i in range(width):
        remaining = theta[term.first_sd + i]
        for j in range(width):
            root[i * width + j] = remaining if j == i else 0.0
            if j < i:
                share = theta[place]
                root[i * width + j] = remaining * (2.0 * share - 1.0)
                remaining *= 2.0 * sqrt(share * (1.0 - share))
                place += 1


@inlined
def pull_back_root(term: TermRecord, theta: Doubles, root: Doubles, root_slopes: Doubles, gradient: Doubles) -> None:
    width, place = term.width, term.first_sd + term.width
    for i in range(width):
        # ``later`` is the slope with respect to the log of a factor common to the row's later entries.
        remaining, later = theta[term.first_sd + i], 0.0
        for j in range(i + 1):
            later += root_slopes[i * width + j] * root[i * width + j]
        gradient[term.first_sd + i] += later / remaining
        for j in range(i):
            share = theta[place]
            room = share * (1.0 - share)
            later -= root_slopes[i * width + j] * root[i * width + j]
            gradient[place] += 2.0 * remaining * root_slopes[i * width + j] + later * (0.5 - share) / room
            remaining *= 2.0 * sqrt(room)
            place += 1


@inlined
def multiply(
    result: Doubles, first: Doubles, first_transposed: bool, second: Doubles, second_transposed: bool, n: int
) -> None:
    for i in range(n):
        for j in range(n):
            total = 0.0
            for k in range(n):
                total += (
                    first[k * n + i if first_transposed else i * n + k]
                    * second[j * n + k if second_transposed else k * n + j]
                )
            result[i * n + j] = total


@inlined
def invert_covariance(term: TermRecord, theta: Doubles, squares: Doubles) -> float:
    """Fill in the term's root, its inverse and the precision matrix; return the root's log determinant."""
    width, log_determinant = term.width, 0.0
    root, inverse = _square(squares, _ROOT, width), _square(squares, _INVERSE_ROOT, width)
    covariance_root(term, theta, root)
    for i in range(width):
        log_determinant += log(root[i * width + i])
        for j in range(width):
            total = 1.0 if i == j else 0.0
            for k in range(j, i):
                total -= root[i * width + k] * inverse[k * width + j]
            inverse[i * width + j] = total / root[i * width + i]
    multiply(_square(squares, _PRECISION, width), inverse, True, inverse, False, width)
    return log_determinant


@inlined
def data_precision(effects: EffectsRecord, theta: Doubles) -> float:
    """What multiplies the data's quadratic: 1 / sigma^2 for a Gaussian. ``bound_effects.Quadratic`` has the rule."""
    if effects.dispersion == NO_PLACE:
        return 1.0
    noise = exp(-effects.power * log(theta[effects.dispersion] / effects.reference))
    return 1.0 / (effects.floor + (1.0 - effects.floor) * noise)


@inlined
def add_term_precision(term: TermRecord, starts: Integers, precision: Doubles, values: Doubles) -> None:
    """Add a term's precision matrix to each level's block on the diagonal."""
    width = term.width
    for level in range(term.levels):
        for j in range(width):
            diagonal = starts[term.first_effect + level * width + j]
            for i in range(j, width):
                values[diagonal + i - j] += precision[i * width + j]


@inlined
def fill_x(effects: EffectsRecord, theta: Doubles, work: _Work) -> float:
    """Fill x from z, and return x's log prior with the log Jacobian; if that is exact, with the log likelihood."""
    starts, rows, latent, data = effects.starts, effects.rows, effects.latent, effects.data_quadratic
    size, outer, counted = len(starts) - 1, len(effects.origin), work.counted
    z, x = theta[effects.first_z : effects.first_z + latent], theta[effects.first_z + latent :]

    precision = data_precision(effects, theta)
    total = 0.5 * effects.exact_rows * log(precision)
    counted_precision = precision if effects.exact_rows else 0.0
    for a in range(len(rows)):
        counted[a] = effects.prior_quadratic[a] + counted_precision * data[a]
    for t in range(len(effects.terms)):
        term = effects.terms[t]
        total -= term.levels * invert_covariance(term, theta, work.squares)
        add_term_precision(term, starts, _square(work.squares, _PRECISION, term.width), counted)
    for a in range(len(rows)):
        work.factor[a] = counted[a] + (precision - counted_precision) * data[a]
    total -= sparse.factorize(starts, rows, latent, work.factor)

    for i in range(outer):
        entry = 0.0
        for k in range(outer):
            entry += effects.mixing[i * outer + k] * (theta[effects.outer_places[k]] - effects.origin[k])
        x[latent + i] = entry
    x[size - 1] = 1.0
    sparse.solve_transposed(starts, rows, latent, work.factor, z, x)
    for j in range(size):  # x'Kx / 2, from the lower triangle.
        column_sum = 0.5 * counted[starts[j]] * x[j]
        for a in range(starts[j] + 1, starts[j + 1]):
            column_sum += counted[a] * x[rows[a]]
        total -= column_sum * x[j]
    return total


def forward(calls: RecordTable[EffectsCall]) -> float:
    call = calls[0]
    effects, total = call.effects[0], 0.0
    theta_size = effects.first_z + effects.latent + len(effects.starts) - 1
    for k in range(len(call.thetas) // theta_size):
        total += fill_x(effects, call.thetas[k * theta_size : (k + 1) * theta_size], _divide_work(effects, call.work))
    return total


def backward(calls: RecordTable[EffectsCall]) -> float:
    """Given the factors' slopes with respect to x, add all slopes with respect to the parameters and z."""
    call = calls[0]
    effects, theta, gradient = call.effects[0], call.thetas, call.gradient
    work = _divide_work(effects, call.work)
    starts, rows, latent, data = effects.starts, effects.rows, effects.latent, effects.data_quadratic
    size, outer, counted, slopes = len(starts) - 1, len(effects.origin), work.counted, work.slopes
    x, x_slopes = theta[effects.first_z + latent :], gradient[effects.first_z + latent :]

    misfit = 0.0  # x'(data's quadratic)x / 2
    for j in range(size):
        counted_sum, data_sum = counted[starts[j]] * x[j], 0.5 * data[starts[j]] * x[j]
        for a in range(starts[j] + 1, starts[j + 1]):
            counted_sum += counted[a] * x[rows[a]]
            data_sum += data[a] * x[rows[a]]
            x_slopes[rows[a]] -= counted[a] * x[j]
        x_slopes[j] -= counted_sum
        misfit += data_sum * x[j]
    for a in range(starts[latent], len(rows)):
        slopes[a] = 0.0
    sparse.pull_back_solution(starts, rows, latent, work.factor, x, x_slopes, slopes)
    sparse.pull_back(starts, rows, latent, work.factor, slopes)

    for j in range(latent):
        gradient[effects.first_z + j] += x_slopes[j]
    for i in range(outer):
        for k in range(outer):
            gradient[effects.outer_places[k]] += effects.mixing[i * outer + k] * x_slopes[latent + i]
    if effects.dispersion != NO_PLACE:
        precision_slope = -misfit if effects.exact_rows else 0.0
        for a in range(len(rows)):
            precision_slope += slopes[a] * data[a]
        precision = data_precision(effects, theta)
        # d log(precision) / d log(dispersion) = power * (1 - floor * precision)
        log_slope = (precision_slope * precision + 0.5 * effects.exact_rows) * (1.0 - effects.floor * precision)
        gradient[effects.dispersion] += log_slope * effects.power / theta[effects.dispersion]
    for t in range(len(effects.terms)):
        pull_back_term(effects.terms[t], starts, x, theta, gradient, work)
    return 0.0


@inlined
def pull_back_term(
    term: TermRecord, starts: Integers, x: Doubles, theta: Doubles, gradient: Doubles, work: _Work
) -> None:
    """With S = -2 * (the slope with respect to the term's precision matrix Q), its root R has the slope Q S R^-T."""
    width, squares = term.width, work.squares
    invert_covariance(term, theta, squares)
    root, slopes = _square(squares, _ROOT, width), _square(squares, _SLOPES, width)
    for j in range(width):
        for i in range(j, width):
            total, copies = 0.0, 2.0 if i == j else 1.0  # An entry below the diagonal also stands for its mirror.
            for level in range(term.levels):
                column = term.first_effect + level * width + j
                total += x[column] * x[column + i - j] - copies * work.slopes[starts[column] + i - j]
            slopes[i * width + j], slopes[j * width + i] = total, total
    product = _square(squares, _PRODUCT, width)
    multiply(product, _square(squares, _PRECISION, width), False, slopes, False, width)
    multiply(slopes, product, False, _square(squares, _INVERSE_ROOT, width), True, width)
    for i in range(width):
        slopes[i * width + i] -= term.levels / root[i * width + i]  # From the log determinant.
    pull_back_root(term, theta, root, slopes, gradient)


def compile_forward() -> tuple[Any, None]:
    return record_function(forward, EffectsCall), None


def compile_backward() -> tuple[Any, None]:
    return record_function(backward, EffectsCall), None
