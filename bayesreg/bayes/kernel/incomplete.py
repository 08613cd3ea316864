"""The incomplete gamma and beta functions as log odds, like those of ``families.tails``, for the kernel's loops.

Each works out the smaller tail by a series or a continued fraction (Abramowitz and Stegun 6.5.29, 6.5.31 and 26.5.8),
and the larger from that. They iterate, so a loop that calls them is not vectorised.
"""

from bayesreg.bayes.kernel.vector_math import exp, gammaln, gammaln_remainder, inlined, log, log1mexp, log1p, softplus

_MOST_TERMS = 100_000  # They need a few times the root of the shape.
_SETTLED, _TINY = 1e-15, 1e-300
_SURELY_BELOW = 690.0  # The log of a point past which its exponential would overflow.


@inlined
def _next_convergent(numerator: float, denominator: float, c: float, d: float) -> tuple[float, float]:
    """One step of Lentz's method. The fraction's value is multiplied by the product of the two results."""
    c, d = denominator + numerator / c, denominator + numerator * d
    return (c if abs(c) > _TINY else _TINY), 1.0 / (d if abs(d) > _TINY else _TINY)


@inlined
def gamma_log_odds(shape: float, log_x: float) -> float:
    log_x = min(log_x, _SURELY_BELOW)
    x = exp(log_x)
    front = shape * log_x - x - gammaln(shape)
    if x < shape + 1.0:
        term = total = 1.0 / shape
        for k in range(1, _MOST_TERMS):
            term *= x / (shape + k)
            total += term
            if not term > _SETTLED * total:
                break
        below = front + log(total)
        return below - log1mexp(below)
    fraction = c = x + 1.0 - shape
    d = 0.0
    for k in range(1, _MOST_TERMS):
        c, d = _next_convergent(k * (shape - k), x + 1.0 - shape + 2.0 * k, c, d)
        fraction *= c * d
        if not abs(c * d - 1.0) > _SETTLED:
            break
    above = front - log(fraction)
    return log1mexp(above) - above


@inlined
def beta_log_odds(a: float, b: float, logit_x: float) -> float:
    sign = 1.0
    if logit_x > log(a + 1.0) - log(b + 1.0):  # The fraction converges quickly only below about the mean.
        sign, a, b, logit_x = -1.0, b, a, -logit_x
    log_x = -softplus(-logit_x)
    x = exp(log_x)
    fraction, c, d = 1.0, 1.0, 0.0
    for k in range(_MOST_TERMS):
        c, d = _next_convergent(-x * (a + k) * (a + b + k) / ((a + 2.0 * k) * (a + 2.0 * k + 1.0)), 1.0, c, d)
        change = c * d
        c, d = _next_convergent(x * (k + 1.0) * (b - k - 1.0) / ((a + 2.0 * k + 1.0) * (a + 2.0 * k + 2.0)), 1.0, c, d)
        fraction *= change * c * d
        if not abs(change * c * d - 1.0) > _SETTLED:
            break
    below = a * log_x - b * softplus(logit_x) - _log_beta(a, b) - log(a * fraction)
    return sign * (below - log1mexp(below))


@inlined
def _log_beta(a: float, b: float) -> float:
    """Where one shape is vast, as theta is near the Poisson, the usual form would cancel."""
    small, large = min(a, b), max(a, b)
    remainders = gammaln_remainder(large + small) - gammaln_remainder(large)
    return gammaln(small) - remainders - small * (log(large + small + 8.0) - 1.0) - large * log1p(small / (large + 8.0))
