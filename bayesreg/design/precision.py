"""Refuse, as labels, floating-point numbers too long to have kept their last digits."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np

from bayesreg.errors import DataError

_INTEGER = re.compile(r"-?\d{1,38}", re.ASCII)
# A long number with no more significant digits than this is round, by the bits that it is held in.
_ROUND_DIGITS = {16: 2, 32: 3, 64: 15}


def float_bits(dtype: Any) -> int:
    """16 or 32 for a column of short floats, whether NumPy's, nullable, Arrow's or sparse; otherwise 64."""
    plain = getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype))
    is_float = isinstance(plain, np.dtype) and plain.kind == "f"
    return min(8 * int(plain.itemsize), 64) if is_float else 64


def check_digits(name: str, values: Any, known: Collection[str] = (), bits: int = 64) -> None:
    """``values`` were held in so many ``bits``, and may since have been widened.

    A round one, such as 1e18, is taken at its word, unless it is what a ``known`` label would be rounded to.
    """
    if not isinstance(values, np.ndarray) or values.dtype != np.float64:
        return
    held = np.dtype(f"float{bits}").type
    limits = np.finfo(held)
    long = np.unique(values[np.abs(values) >= 2.0 ** (limits.nmant + 1)]).tolist()
    integers = [int(level) for level in known if _INTEGER.fullmatch(level)] if long else []
    with np.errstate(over="ignore"):
        rounded = {nearest for integer in integers if (nearest := float(held(float(integer)))) != integer}
        for value in long:
            is_round = float(held(f"{value:.{_ROUND_DIGITS[bits]}g}")) == value
            is_short = bits == 64 and float(np.float32(value)) == value  # Such as 2^60.
            if not (is_round or is_short) or value in rounded:
                raise DataError(
                    f"{name} holds labels such as {value:.0f} as floating-point numbers (float{bits}), which keep "
                    f"only {limits.precision} digits, so distinct labels may have merged. Read the column again as "
                    "text, or with dtype 'Int64'."
                )
