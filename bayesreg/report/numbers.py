"""Round for reading, and only for reading: to the digits that a number's uncertainty supports."""

import math
from numbers import Real

import numpy as np
import pandas as pd

_TO_THEIR_ERROR = ("estimate", "std_error", "lower", "upper", "bias")
_FORMATS = {
    "r_hat": ".3f",
    "ess_bulk": ",.0f",
    "ess_tail": ",.0f",
    "weight": ".2f",
    "elpd": ",.1f",
    "elpd_diff": ",.1f",
}


def number(value: object, error: float | None = None) -> str:
    """Four significant digits, or as many decimals as show three digits of ``error``. Never a false 0.000."""
    if isinstance(value, bool | np.bool_) or not isinstance(value, Real):
        return "" if value is None else str(value)
    size = abs(float(value))
    if not math.isfinite(size):
        return "" if math.isnan(size) else str(float(value))
    if error is None or not 0 < error < math.inf:
        if float(value).is_integer() and size < 1e12:
            return f"{float(value) + 0.0:,.0f}"
        error = size / 10
    decimals = 2 - math.floor(math.log10(max(error, size * 1e-12)))
    if decimals > 7 or max(size, error) >= 1e12 or 0 < size < 10.0**-decimals:
        digits = decimals + math.floor(math.log10(size)) if size else 0
        return f"{value:.{min(max(digits, 1), 12)}e}" if size else "0"
    return f"{value:,.{max(decimals, 0)}f}"


def p_value(value: float) -> str:
    if math.isnan(value):
        return ""
    if value < 1e-300:
        return "<1e-300"
    return f"{value:#.3g}" if value >= 1e-4 else f"{value:.1e}"


def formatted(table: pd.DataFrame) -> pd.DataFrame:
    """The table with every cell as text."""
    errors = table["std_error"].tolist() if "std_error" in table else [None] * len(table)

    def cells(name: str) -> list[str]:
        values = table[name].tolist()
        if name == "p_value":
            return [p_value(value) for value in values]
        if name in _FORMATS:
            return ["" if math.isnan(value) else format(value, _FORMATS[name]) for value in values]
        return [
            number(value, error if name in _TO_THEIR_ERROR else None)
            for value, error in zip(values, errors, strict=True)
        ]

    return pd.DataFrame({name: cells(name) for name in table.columns}, index=table.index, columns=table.columns)
