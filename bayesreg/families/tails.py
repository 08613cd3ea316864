"""The chances of outcomes below, above and between limits, on the log scale, where they keep their digits.

The incomplete gamma and beta functions are given as log odds, log P(below) - log P(above). That one number has both
tails in it.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from bayesreg.arguments import Array

NEVER = np.float64(-1e300)  # Stands for the log of zero, whose gradient would be NaN.
_UNDERFLOWS = 1e-290
_LOST_BESIDE_ONE = 1e-4  # Of a smaller x, 1 - x keeps too few digits.


class Tails(NamedTuple):
    """log P(Y <= y) and log P(Y > y)."""

    below: Any
    above: Any


def log_between(low: Tails, high: Tails, m: Any) -> Any:
    """log P(low < Y <= high), as a difference of whichever tails are the smaller."""
    in_upper_half = low.above < low.below
    larger, smaller = m.where(in_upper_half, low.above, high.below), m.where(in_upper_half, high.above, low.below)
    return larger + m.log1mexp(smaller - larger)


def tails_of_log_odds(log_odds: Any, m: Any) -> Tails:
    return Tails(-m.softplus(-log_odds), -m.softplus(log_odds))


def _log_or(chance: Array, far_out: Array) -> Array:
    return np.where(chance > _UNDERFLOWS, np.log(chance), far_out)


def gamma_log_odds(shape: Array, log_x: Array) -> Array:
    """Of a standard gamma variable being below x. A tail that underflows is its continued fraction's first term."""
    with np.errstate(all="ignore"):
        x = np.exp(log_x)
        front = shape * log_x - x - special.gammaln(shape)
        far_below = front - np.log(shape) - np.log1p(-x / (shape + 1))
        below = np.where(x > 0, special.gammainc(shape, x), 0.0)
        below = np.where(x > _UNDERFLOWS, _log_or(below, far_below), far_below)
        above = _log_or(special.gammaincc(shape, x), front - np.log(x + 1 - shape))
        return np.asarray(below - np.where(x > _UNDERFLOWS, above, np.log(-np.expm1(below))))


def beta_log_odds(a: Array, b: Array, logit_x: Array) -> Array:
    """Of a beta(a, b) variable being below x. It is worked out from the end that x is nearer to."""
    with np.errstate(all="ignore"):
        mirrored = logit_x > 0
        a, b, logit_x = np.where(mirrored, b, a), np.where(mirrored, a, b), -np.abs(logit_x)
        a, b, x = np.broadcast_arrays(a, b, special.expit(logit_x))
        rest, is_tiny = np.array(special.betainc(b, a, 1 - x)), x < _LOST_BESIDE_ONE
        rest[is_tiny] = special.betaincc(a[is_tiny], b[is_tiny], x[is_tiny])  # It is many times slower.
        front = a * special.log_expit(logit_x) + b * special.log_expit(-logit_x) - special.betaln(a, b)
        below = _log_or(special.betainc(a, b, x), front - np.log(a) - np.log1p(-x * (a + b) / (a + 1)))
        above = _log_or(rest, front - np.log(b) - np.log1p(-(1 - x) * (a + b) / (b + 1)))
        return np.asarray(np.where(mirrored, above - below, below - above))
