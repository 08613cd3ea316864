"""The only functions a formula may call. ``function_arguments`` says what each is given."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from bayesreg.arguments import Array, Mask, check_cells
from bayesreg.design import bases, cutting
from bayesreg.design.columns import Labels
from bayesreg.design.factor_functions import CONTRASTS, FACTOR_FUNCTIONS, ON_FACTORS
from bayesreg.design.function_arguments import (
    MAX_BASIS_COLUMNS,
    Learn,
    items,
    numbers,
    one_column,
    one_number,
    row_by_row,
    true_or_false,
    whole_number,
)
from bayesreg.design.summaries import SUMMARIES, average, variance

__all__ = ["CONSTANTS", "FACTOR_FUNCTIONS", "FUNCTIONS", "LEARN_FROM_VALUES", "SUMMARIES", "Learn", "numbers"]

LEARN_FROM_VALUES = ("center", "scale", "poly", "bs", "ns", "cut", *SUMMARIES)


def _constants(value: Any) -> Array | None:
    return None if value is None else np.array([one_number(item, "each knot") for item in items(value)])


def _elementwise(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda _learn, x: function(numbers(x))


def _log(_learn: Learn, x: Any, base: Any = None) -> Any:
    return np.log(numbers(x)) if base is None else np.log(numbers(x)) / np.log(one_number(base, "base"))


def _scale(learn: Learn, x: Any, center: Any = True, scale: Any = True) -> Any:
    def compute() -> dict[str, Any]:
        values = one_column(x)
        if isinstance(center, bool | np.bool_):
            middle = average(values, learn.counts(values)) if center else 0.0
        else:
            middle = one_number(center, "center")
        if not isinstance(scale, bool | np.bool_):
            return {"center": float(middle), "scale": one_number(scale, "scale")}
        spread = np.sqrt(variance(values, learn.counts(values), middle)) if scale else 1.0
        if scale and np.ptp(values) == 0:
            raise ValueError("the column is constant, so it has no scale")
        return {"center": float(middle), "scale": float(spread)}

    state = learn(compute)
    return (one_column(x) - state["center"]) / state["scale"]


def _basis_input(x: Any, width: int) -> Array:
    values = one_column(x)
    check_cells("The basis", len(values), width, "Lower its degree.")
    return values


def _poly(learn: Learn, x: Any, degree: Any = 1, raw: Any = False) -> Array:
    count = whole_number(degree, "degree")
    values = _basis_input(x, count)
    if true_or_false(raw, "raw") if learn.rules.strict else raw:
        return values[:, None] ** np.arange(1, count + 1)
    return bases.polynomial(values, **learn(lambda: bases.learn_polynomial(values, learn.counts(values), count)))


def _knots(learn: Learn, x: Any, df: Any, fixed: int, knots: Any, boundary: Any) -> dict[str, Any]:
    inner = 0 if df is None else whole_number(df, "df") - fixed
    width = fixed + (inner if knots is None else len(items(knots)))
    if width > MAX_BASIS_COLUMNS and learn.rules.strict:
        raise ValueError(f"it would have {width:,} columns; the limit is {MAX_BASIS_COLUMNS}")
    values = _basis_input(x, width)
    return learn(lambda: bases.learn_knots(values, inner, _constants(knots), _constants(boundary)))


def _bs(
    learn: Learn, x: Any, df: Any = None, knots: Any = None, degree: Any = 3, intercept: Any = False,
    boundary_knots: Any = None,
) -> Array:  # fmt: skip
    power, constant = whole_number(degree, "degree"), bool(one_number(intercept, "intercept"))
    state = _knots(learn, x, df, power + constant, knots, boundary_knots)
    return bases.b_spline(one_column(x), degree=power, intercept=constant, **state)


def _ns(
    learn: Learn, x: Any, df: Any = None, knots: Any = None, intercept: Any = False, boundary_knots: Any = None
) -> Array:
    constant = bool(one_number(intercept, "intercept"))
    state = _knots(learn, x, df, 1 + constant, knots, boundary_knots)
    return bases.natural_spline(one_column(x), intercept=constant, **state)


def _combine(_learn: Learn, *members: Any) -> list[Any]:
    return [item for member in members for item in items(member)]


def _choose_labels(chosen: Mask, yes: Labels | str, no: Labels | str) -> Labels:
    """R's ``ifelse`` gives text, so the levels are sorted whatever order a branch had."""
    first, second = (Labels(np.zeros(1, np.intp), (each,)) if isinstance(each, str) else each for each in (yes, no))
    levels = tuple(sorted({*first.levels, *second.levels}))
    codes = np.where(chosen, first.recoded(levels).codes, second.recoded(levels).codes)
    return Labels(codes, levels, second.origin if first.origin == "declared" else first.origin)


def _ifelse(learn: Learn, test: Any, yes: Any, no: Any) -> Any:
    if isinstance(yes, Labels | str) and isinstance(no, Labels | str):
        return _choose_labels(one_column(test) != 0, yes, no)
    if any(isinstance(branch, Labels | str) for branch in (yes, no)) and not len(one_column(test)):
        return Labels(np.empty(0, np.intp), ())  # With no row left, a column's type is not known.
    condition, first, second = row_by_row(test, yes, no)
    if not condition.ndim and (first.ndim or second.ndim) and learn.rules.strict:
        raise ValueError("the test must vary by row")  # R would take the first row's value for all.
    chosen = np.where(np.isnan(condition), np.nan, np.where(condition != 0, first, second))
    logical = all(np.asarray(branch).dtype == bool for branch in (yes, no)) and not np.isnan(chosen).any()
    return chosen.astype(bool) if logical and learn.rules.logicals_are_factors else chosen


def _round(learn: Learn, x: Any, digits: Any = 0.0) -> Any:
    """R takes the nearer of the two candidates as they are stored: 0.15 is a little under, and becomes 0.1."""
    values, wanted = numbers(x), float(np.clip(one_number(digits, "digits"), -300, 300))
    if not learn.rules.as_r:
        return np.round(values, int(wanted))
    power = 10.0 ** np.floor(wanted + 0.5)
    scaled = values * power
    down, up = np.floor(scaled) / power, np.ceil(scaled) / power
    if power < 1:  # Powers of ten are exact, and their inverses are not.
        down, up = np.floor(scaled) * np.round(1 / power), np.ceil(scaled) * np.round(1 / power)
    below, above = values - down, up - values
    nearer = np.where((below < above) | ((below == above) & (np.floor(scaled) % 2 == 0)), down, up)
    return np.where(np.abs(scaled) < 1e15, nearer, values)


CONSTANTS: dict[str, Any] = {
    **dict.fromkeys(("TRUE", "True", "T"), True),
    **dict.fromkeys(("FALSE", "False", "F"), False),
    **dict.fromkeys(("pi", "np.pi"), np.float64(np.pi)),
    **dict.fromkeys(("Inf", "np.inf"), np.float64(np.inf)),
    **CONTRASTS,
}
_ELEMENTWISE = {
    "log2": np.log2, "log10": np.log10, "log1p": np.log1p, "exp": np.exp, "expm1": np.expm1, "sqrt": np.sqrt,
    "abs": np.abs, "sign": np.sign, "floor": np.floor, "ceiling": np.ceil, "ceil": np.ceil, "square": np.square,
    "sin": np.sin, "cos": np.cos, "tan": np.tan, "asin": np.arcsin, "atan": np.arctan, "tanh": np.tanh,
    "asinh": np.arcsinh, "qlogis": special.logit, "logit": special.logit, "plogis": special.expit,
}  # fmt: skip
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _elementwise(function) for name, function in _ELEMENTWISE.items()},
    **SUMMARIES,
    **ON_FACTORS,
    "I": lambda _learn, x: x,
    "log": _log,
    "round": _round,
    "pmin": lambda _learn, x, y: np.minimum(*row_by_row(x, y)),
    "pmax": lambda _learn, x, y: np.maximum(*row_by_row(x, y)),
    "power": lambda _learn, x, y: np.power(*row_by_row(x, y)),
    "ifelse": _ifelse,
    "c": _combine,
    "seq": cutting.seq,
    "cut": cutting.cut,
    "center": lambda learn, x: _scale(learn, x, scale=False),
    "scale": _scale,
    "poly": _poly,
    "bs": _bs,
    "ns": _ns,
}
