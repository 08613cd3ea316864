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
    "power": ".3f",
    "wrong_sign": ".3f",
    "exaggeration": ".2f",
    "log_lik": ",.2f",
    "reml_criterion": ",.2f",
    "aic": ",.2f",
    "bic": ",.2f",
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
    """The table with every cell as text. A user may have added columns of any kind."""
    columns = [(name, column.tolist()) for name, column in table.items()]
    errors = dict(columns).get("std_error", [None] * len(table))
    cells = [[cell(name, *each) for each in zip(values, errors, strict=True)] for name, values in columns]
    return pd.DataFrame(np.array(cells, dtype=object).reshape(table.shape[::-1]).T, table.index, table.columns)


def cell(name: object, value: object, error: object = None) -> str:
    """A value as it is shown in the column ``name``. What does not apply is blank, but a missing estimate says so."""
    if not isinstance(value, Real) or isinstance(value, bool):
        return "" if value is pd.NA else number(value)
    if name == "estimate" and math.isnan(value):
        return "NaN"
    if name == "p_value":
        return p_value(float(value))
    if name in _FORMATS:
        return "" if math.isnan(value) else format(value, _FORMATS[str(name)])
    return number(value, float(error) if name in _TO_THEIR_ERROR and isinstance(error, Real) else None)
