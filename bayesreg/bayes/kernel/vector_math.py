"""Elementary functions without calls or branches, so that LLVM vectorises the loops around them.

The C library's ``exp`` and ``log`` take one value at a time and dominate a likelihood's cost.
Every conditional here chooses between values already computed, which compiles to a select.
"""

import math
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic
from scipy import special

inlined = numba.njit(
    forceinline=True,
    error_model="numpy",
    fastmath={"contract"},
    no_cpython_wrapper=True,
    no_cfunc_wrapper=True,
    no_rewrites=True,
    _nrt=False,
)


@intrinsic
def _bits(_context: Any, value: Any) -> Any:
    return numba.int64(numba.float64), lambda _c, builder, _s, args: builder.bitcast(args[0], ir.IntType(64))


@intrinsic
def _from_bits(_context: Any, bits: Any) -> Any:
    return numba.float64(numba.int64), lambda _c, builder, _s, args: builder.bitcast(args[0], ir.DoubleType())


@intrinsic
def accumulate(_context: Any, total: Any, term: Any) -> Any:
    """An addition LLVM may reorder: sums vectorise while all other arithmetic keeps its order."""
    signature = numba.float64(numba.float64, numba.float64)
    return signature, lambda _c, builder, _s, args: builder.fadd(*args, flags=("reassoc", "nsz"))


@intrinsic
def select(_context: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    """``chosen if condition else otherwise``, with no branch for the compiler to undo."""
    signature = numba.float64(numba.boolean, numba.float64, numba.float64)
    return signature, lambda _c, builder, _s, args: builder.select(*args)


@intrinsic
def sqrt(_context: Any, value: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.call(builder.module.declare_intrinsic("llvm.sqrt", [ir.DoubleType()]), args)

    return numba.float64(numba.float64), emit


def _polynomial(coefficients: Any) -> Any:
    """Horner's rule, unrolled, for coefficients given lowest power first."""
    highest_first = [float(value) for value in coefficients][::-1]

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        total = ir.Constant(ir.DoubleType(), highest_first[0])
        for value in highest_first[1:]:
            product = builder.fmul(total, args[0], flags=("contract",))
            total = builder.fadd(product, ir.Constant(ir.DoubleType(), value), flags=("contract",))
        return total

    return intrinsic(lambda _context, x: (numba.float64(numba.float64), emit))


_LN2, _LOG2_E = 0.6931471805599453, 1.4426950408889634
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # Their sum is log(2); k times the first is exact.
_HALF_LOG_2PI, _SQRT2_LESS_ONE = 0.9189385332046727, 0.41421356237309503
_MANTISSA_BITS, _EXPONENT_BIAS, _SMALLEST_NORMAL = 52, 1023, 2.2250738585072014e-308  # Of a double.
_BITS_OF_SQRT_HALF = 0x3FE6A09E667F3BCD
_EXP_IS_ZERO, _EXP_IS_INFINITE = -746.0, 710.0
_SERIES_REACH = 0.34  # Just under log(2) / 2, up to which the series for exp is exact to rounding.
_ROUNDER = 1.5 * 2.0**52  # Adding it leaves a small number's nearest integer in the low bits.
_expm1_over_x = _polynomial([1 / math.factorial(k + 1) for k in range(13)])
_atanh_over_x = _polynomial([1 / (2 * k + 1) for k in range(11)])
_BERNOULLI = special.bernoulli(16)[2::2]
_stirling = _polynomial([b / ((2 * k + 2) * (2 * k + 1)) for k, b in enumerate(_BERNOULLI)])
_stirling_slope = _polynomial([b / (2 * k + 2) for k, b in enumerate(_BERNOULLI)])


def _erfcx_coefficients() -> Any:
    """(1 + 2x) erfcx(x) is nearly flat in t = (x - 4) / (x + 4), so a polynomial in t fits all x >= 0."""

    def flattened(t: Any) -> Any:
        x = 4 * (1 + t) / (1 - t)
        return (1 + 2 * x) * special.erfcx(x)

    chebyshev = np.polynomial.chebyshev
    return chebyshev.cheb2poly(chebyshev.chebinterpolate(flattened, 23))


_flat_erfcx = _polynomial(_erfcx_coefficients())


@inlined
def exp(x: float) -> float:
    """exp(x) = 2^k exp(r), where x = k log(2) + r for a whole k."""
    x = select(x < _EXP_IS_ZERO, _EXP_IS_ZERO, select(x > _EXP_IS_INFINITE, _EXP_IS_INFINITE, x))
    rounded = x * _LOG2_E + _ROUNDER
    k = rounded - _ROUNDER
    r = (x - k * _LN2_HIGH) - k * _LN2_LOW
    # 2**k in two halves, each a normal number, so that overflow and underflow come out right.
    power = _bits(rounded) - _bits(_ROUNDER)
    half = power >> 1
    first_half = _from_bits((half + _EXPONENT_BIAS) << _MANTISSA_BITS)
    second_half = _from_bits((power - half + _EXPONENT_BIAS) << _MANTISSA_BITS)
    return (1.0 + r * _expm1_over_x(r)) * first_half * second_half


@inlined
def expm1(x: float) -> float:
    return select(abs(x) < _SERIES_REACH, x * _expm1_over_x(x), exp(x) - 1.0)


@inlined
def log(x: float) -> float:
    """log(2^k m) = k log(2) + 2 atanh(s), where s = (m - 1) / (m + 1)."""
    subnormal = x < _SMALLEST_NORMAL
    bits = _bits(select(subnormal, x * 2.0**54, x))
    power = (bits - _BITS_OF_SQRT_HALF) >> _MANTISSA_BITS  # Leaves a mantissa between sqrt(1/2) and sqrt(2).
    mantissa = _from_bits(bits - (power << _MANTISSA_BITS))
    k = _from_bits(_bits(_ROUNDER) + power) - _ROUNDER - select(subnormal, 54.0, 0.0)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    value = k * _LN2_HIGH + (2.0 * s * _atanh_over_x(s * s) + k * _LN2_LOW)
    return select(x > 0.0, select(x < np.inf, value, x), select(x == 0.0, -np.inf, np.nan))


@inlined
def log1p(x: float) -> float:
    rounded = 1.0 + x
    lost = (x - (rounded - 1.0)) / rounded
    return log(rounded) + select(abs(lost) < 1.0, lost, 0.0)


@inlined
def softplus(x: float) -> float:
    small = exp(-abs(x))
    # log(1 + u) = 2 atanh(u / (2 + u)); above sqrt(2) - 1, halve 1 + u first to keep the series short.
    halved = small > _SQRT2_LESS_ONE
    s = select(halved, small - 1.0, small) / (small + select(halved, 3.0, 2.0))
    return select(x > 0.0, x, 0.0) + (2.0 * s * _atanh_over_x(s * s) + select(halved, _LN2, 0.0))


@inlined
def sigmoid(x: float) -> float:
    small = exp(-abs(x))
    return select(x > 0.0, 1.0, small) * (1.0 / (1.0 + small))


@inlined
def log1mexp(x: float) -> float:
    return select(x < -_LN2, log1p(-exp(x)), log(-expm1(x)))


@inlined
def _rising(x: float) -> tuple[float, float]:
    """x (x + 1) ... (x + 7) and its derivative, by pairing the factors from the outside in."""
    a = x * (x + 7.0)
    outer, inner = a * (a + 12.0), (a + 6.0) * (a + 10.0)
    return outer * inner, (2.0 * x + 7.0) * ((2.0 * a + 12.0) * inner + outer * (2.0 * a + 16.0))


@inlined
def gammaln(x: float) -> float:
    """For x >= 0. Stirling's series, after stepping small arguments up by eight."""
    small = x < 8.0
    z = select(small, x + 8.0, x)
    inverse = 1.0 / z
    series = (z - 0.5) * (log(z) - 1.0) + (_HALF_LOG_2PI - 0.5) + inverse * _stirling(inverse * inverse)
    return select(x >= 0.0, series - log(select(small, _rising(x)[0], 1.0)), np.nan)


@inlined
def digamma(x: float) -> float:
    """For x >= 0. The derivative of ``gammaln``'s series."""
    small = x < 8.0
    z = select(small, x + 8.0, x)
    inverse = 1.0 / z
    product, slope = _rising(x)
    series = log(z) - 0.5 * inverse - inverse * inverse * _stirling_slope(inverse * inverse)
    return select(x >= 0.0, series - select(small, slope / product, 0.0), np.nan)


@inlined
def gammaln_remainder(x: float) -> float:
    """log gamma(x) - x log(x + 8) + x, for x from 0 to 1e38. Stirling's series at x + 8, less the eight steps."""
    inverse = 1.0 / (x + 8.0)
    fourth = (inverse * inverse) * (inverse * inverse)
    steps = _rising(x)[0] * (fourth * fourth) * sqrt(x + 8.0)
    return (_HALF_LOG_2PI - 8.0) + inverse * _stirling(inverse * inverse) - log(steps)


@inlined
def gammaln_remainder_slope(x: float) -> float:
    inverse = 1.0 / (x + 8.0)
    product, slope = _rising(x)
    return 7.5 * inverse - inverse * inverse * _stirling_slope(inverse * inverse) - slope / product


@inlined
def _erfcx_of_size(x: float) -> float:
    size = abs(x)
    return _flat_erfcx(1.0 - 8.0 / (size + 4.0)) / (1.0 + 2.0 * size)


@inlined
def erfcx(x: float) -> float:
    return select(x < 0.0, 2.0 * exp(x * x) - _erfcx_of_size(x), _erfcx_of_size(x))


@inlined
def erfc(x: float) -> float:
    tail = exp(-x * x) * _erfcx_of_size(x)
    return select(x < 0.0, 2.0 - tail, tail)
