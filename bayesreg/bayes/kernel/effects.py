"""Group effects without a funnel: the change of variables that the driver applies before the factors.

Let x hold the effects, then the coefficients, then a constant 1. Given the variance parameters, the log
posterior of x is near -x'Kx / 2, with K = precision * (data's quadratic) + (priors' quadratic), and
exactly that for a Gaussian outcome. With K = LL', set L'x = z. Then z is about standard normal whatever
the variances are: a group with few rows comes out non-centred, and one with many centred.

For a Gaussian outcome z is exactly standard normal, so NUTS leaves it at 0, which integrates x out.
Entries of x past ``LATENT`` are not solved for: they are linear in parameters that NUTS samples itself.
"""

from typing import Any

from bayesreg.bayes.kernel import layout as at
from bayesreg.bayes.kernel import sparse_cholesky as sparse
from bayesreg.bayes.kernel.pointers import EFFECTS, advance, c_function, doubles_at, integers_at
from bayesreg.bayes.kernel.vector_math import exp, inlined, log, sqrt


@inlined
def covariance_root(term: Any, theta: Any, root: Any) -> None:
    """From the standard deviations and the partial correlations' shares, as in ``priors.correlations``."""
    width, share = term[at.WIDTH], term[at.FIRST_SD] + term[at.WIDTH]
    for i in range(width):
        left = theta[term[at.FIRST_SD] + i]
        for j in range(width):
            root[i * width + j] = left if j == i else 0.0
            if j < i:
                root[i * width + j] = left * (2.0 * theta[share] - 1.0)
                left *= 2.0 * sqrt(theta[share] * (1.0 - theta[share]))
                share += 1


@inlined
def pull_back_root(term: Any, theta: Any, root: Any, root_slopes: Any, gradient: Any) -> None:
    width, share = term[at.WIDTH], term[at.FIRST_SD] + term[at.WIDTH]
    for i in range(width):
        left, later = theta[term[at.FIRST_SD] + i], 0.0
        for j in range(i + 1):
            later += root_slopes[i * width + j] * root[i * width + j]
        gradient[term[at.FIRST_SD] + i] += later / left
        for j in range(i):
            room = theta[share] * (1.0 - theta[share])
            later -= root_slopes[i * width + j] * root[i * width + j]
            gradient[share] += 2.0 * left * root_slopes[i * width + j] + later * (0.5 - theta[share]) / room
            left *= 2.0 * sqrt(room)
            share += 1


@inlined
def multiply(result: Any, first: Any, first_transposed: bool, second: Any, second_transposed: bool, n: int) -> None:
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
def invert_covariance(term: Any, theta: Any, small: Any) -> float:
    """Fill ``small`` with the root, its inverse and the precision matrix; return the root's log determinant."""
    width = term[at.WIDTH]
    root, inverse, log_determinant = small, advance(small, width * width), 0.0
    covariance_root(term, theta, root)
    for i in range(width):
        log_determinant += log(root[i * width + i])
        for j in range(width):
            total = 1.0 if i == j else 0.0
            for k in range(j, i):
                total -= root[i * width + k] * inverse[k * width + j]
            inverse[i * width + j] = total / root[i * width + i]
    multiply(advance(small, 2 * width * width), inverse, True, inverse, False, width)
    return log_determinant


@inlined
def data_precision(record: Any, theta: Any) -> float:
    """How the data's quadratic scales with the family's first parameter: 1 / sigma^2 for a Gaussian."""
    numbers = doubles_at(record[at.NUMBERS])
    if record[at.DISPERSION] < 0:
        return 1.0
    noise = exp(-numbers[at.POWER] * log(theta[record[at.DISPERSION]] / numbers[at.REFERENCE]))
    return 1.0 / (numbers[at.FLOOR] + (1.0 - numbers[at.FLOOR]) * noise)


@inlined
def forward(record: Any, theta: Any, work: Any) -> float:
    """Fill x from z, and return x's log prior with the log Jacobian; if integrated, with the log likelihood."""
    size, latent, starts, rows = (
        record[at.SIZE],
        record[at.LATENT],
        integers_at(record[at.STARTS]),
        integers_at(record[at.ROW_LIST]),
    )
    entries, data, prior = starts[size], doubles_at(record[at.DATA_GRAM]), doubles_at(record[at.PRIOR_GRAM])
    factor, explicit, small = work, advance(work, entries), advance(work, 3 * entries)
    z, x = advance(theta, record[at.FIRST_Z]), advance(theta, record[at.FIRST_Z] + latent)

    precision = data_precision(record, theta)
    total = 0.5 * doubles_at(record[at.NUMBERS])[at.INTEGRATED_ROWS] * log(precision)
    counted = precision if record[at.INTEGRATED] else 0.0
    for a in range(entries):
        explicit[a] = prior[a] + counted * data[a]
    for t in range(record[at.TERM_COUNT]):
        term = advance(record, at.EFFECTS_HEADER + t * at.TERM_RECORD)
        width = term[at.WIDTH]
        total -= term[at.LEVELS] * invert_covariance(term, theta, small)
        for level in range(term[at.LEVELS]):
            for j in range(width):
                first = starts[term[at.FIRST_EFFECT] + level * width + j]
                for i in range(j, width):
                    explicit[first + i - j] += small[(2 * width + i) * width + j]
    for a in range(entries):
        factor[a] = explicit[a] + (precision - counted) * data[a]
    total -= sparse.factorize(starts, rows, size, latent, factor)

    outer, origin, mixing = size - latent - 1, doubles_at(record[at.ORIGIN]), doubles_at(record[at.MIXING])
    for i in range(outer):
        x[latent + i] = 0.0
        for k in range(outer):
            x[latent + i] += mixing[i * outer + k] * (theta[k] - origin[k])
    x[size - 1] = 1.0
    sparse.solve_transposed(starts, rows, latent, factor, z, x)
    for j in range(size):
        own = 0.5 * explicit[starts[j]] * x[j]
        for a in range(starts[j] + 1, starts[j + 1]):
            own += explicit[a] * x[rows[a]]
        total -= own * x[j]
    return total


@inlined
def backward(record: Any, theta: Any, gradient: Any, work: Any) -> None:
    """Given the factors' slopes with respect to x, add all slopes with respect to the parameters and z."""
    size, latent, starts, rows = (
        record[at.SIZE],
        record[at.LATENT],
        integers_at(record[at.STARTS]),
        integers_at(record[at.ROW_LIST]),
    )
    entries, data = starts[size], doubles_at(record[at.DATA_GRAM])
    factor, explicit, slopes, small = (
        work,
        advance(work, entries),
        advance(work, 2 * entries),
        advance(work, 3 * entries),
    )
    x, x_slopes = advance(theta, record[at.FIRST_Z] + latent), advance(gradient, record[at.FIRST_Z] + latent)

    data_slope = 0.0
    for j in range(size):
        own, fit = explicit[starts[j]] * x[j], 0.5 * data[starts[j]] * x[j]
        for a in range(starts[j] + 1, starts[j + 1]):
            own += explicit[a] * x[rows[a]]
            fit += data[a] * x[rows[a]]
            x_slopes[rows[a]] -= explicit[a] * x[j]
        x_slopes[j] -= own
        data_slope -= fit * x[j] * record[at.INTEGRATED]
    for a in range(starts[latent], entries):
        slopes[a] = 0.0
    sparse.pull_back_solution(starts, rows, latent, factor, x, x_slopes, slopes)
    sparse.pull_back(starts, rows, size, latent, factor, slopes)

    for j in range(latent):
        gradient[record[at.FIRST_Z] + j] = x_slopes[j]
    outer, mixing, numbers = size - latent - 1, doubles_at(record[at.MIXING]), doubles_at(record[at.NUMBERS])
    for i in range(outer):
        for k in range(outer):
            gradient[k] += mixing[i * outer + k] * x_slopes[latent + i]
    if record[at.DISPERSION] >= 0:
        for a in range(entries):
            data_slope += slopes[a] * data[a]
        precision = data_precision(record, theta)
        log_slope = (data_slope * precision + 0.5 * numbers[at.INTEGRATED_ROWS]) * (1.0 - numbers[at.FLOOR] * precision)
        gradient[record[at.DISPERSION]] += log_slope * numbers[at.POWER] / theta[record[at.DISPERSION]]
    for t in range(record[at.TERM_COUNT]):
        pull_back_term(
            advance(record, at.EFFECTS_HEADER + t * at.TERM_RECORD), starts, slopes, x, theta, gradient, small
        )


@inlined
def pull_back_term(term: Any, starts: Any, slopes: Any, x: Any, theta: Any, gradient: Any, small: Any) -> None:
    width = term[at.WIDTH]
    area = width * width
    invert_covariance(term, theta, small)
    pulls, product = advance(small, 3 * area), advance(small, 4 * area)
    # pulls = -2 * the slope with respect to the precision matrix Q; the root's is then Q pulls root^-T.
    for j in range(width):
        for i in range(j, width):
            total = 0.0
            for level in range(term[at.LEVELS]):
                column = term[at.FIRST_EFFECT] + level * width + j
                total += x[column] * x[column + i - j] - slopes[starts[column] + i - j] * (2.0 if i == j else 1.0)
            pulls[i * width + j], pulls[j * width + i] = total, total
    multiply(product, advance(small, 2 * area), False, pulls, False, width)
    multiply(pulls, product, False, advance(small, area), True, width)
    for i in range(width):
        pulls[i * width + i] -= term[at.LEVELS] / small[i * width + i]
    pull_back_root(term, theta, small, pulls, gradient)


def effects(record: Any, theta: Any, gradient: Any, work: Any, direction: int) -> float:
    if direction == at.FORWARD:
        return forward(record, theta, work)
    backward(record, theta, gradient, work)
    return 0.0


def compile_effects() -> tuple[Any, int]:
    return c_function(EFFECTS)(effects), 0
