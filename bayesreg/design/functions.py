"""The only functions a formula may call.

Each takes ``learn`` first: ``learn(compute)`` runs ``compute`` on the training rows and gives back
its frozen result ever after, so that no new row's value depends on the rows beside it.
A ``ValueError`` raised here reaches the user with the call underlined.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from bayesreg.arguments import Array, check_cells
from bayesreg.design import bases
from bayesreg.design.columns import Labels, as_labels, label
from bayesreg.errors import listing

MAX_BASIS_COLUMNS = 500
FACTOR_FUNCTIONS = ("factor", "as.factor", "relevel", "C")


@dataclass(frozen=True)
class Learn:
    """``weights`` is given where a few weighted points stand in for rows that are not in memory."""

    state: dict[str, dict[str, Any]]
    key: str
    weights: Array | None = None

    def __call__(self, compute: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        if self.key not in self.state:
            self.state[self.key] = compute()
        return self.state[self.key]

    def counts(self, values: Array) -> Array:
        return np.ones(len(values)) if self.weights is None else self.weights


@dataclass(frozen=True)
class Contrast:
    """A coding asked for in ``C()``. ``baseline`` is a level, or in R's spelling its position from 1."""

    name: str
    baseline: str | int | None = None


class NotNumbersError(ValueError):
    """Labels stand where numbers must."""


def numbers(value: Any) -> Any:
    """A value as float64, so that integers neither overflow nor mean XOR."""
    if isinstance(value, Labels | str | Contrast | list):
        raise NotNumbersError("it needs numbers, not labels or lists")
    return np.asarray(value, dtype=np.float64)


def _column(value: Any) -> Array:
    values: Array = numbers(value)
    if values.ndim != 1:
        raise ValueError("it needs one column")
    return values


def _single(value: Any, name: str) -> float:
    if numbers(value).ndim or not np.isfinite(value):
        raise ValueError(f"{name} must be a single number")
    return float(value)


def _whole(value: Any, name: str) -> int:
    if not _single(value, name).is_integer() or not 1 <= value <= MAX_BASIS_COLUMNS:
        raise ValueError(f"{name} must be a whole number from 1 to {MAX_BASIS_COLUMNS}")
    return int(value)


def items(value: Any) -> list[Any]:
    """The members of ``c(...)``, or a single constant as a list of one."""
    members = value if isinstance(value, list) else [value]
    if any(isinstance(member, Labels | Contrast | list) or np.ndim(member) for member in members):
        raise ValueError("it needs constants here, such as c(1, 2) or 'a'")
    return [member.item() if isinstance(member, np.generic | np.ndarray) else member for member in members]


def _constants(value: Any) -> Array | None:
    return None if value is None else np.array([_single(item, "each knot") for item in items(value)])


def _elementwise(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda _learn, x: function(numbers(x))


def _mean(x: Array, counts: Array) -> Any:
    return np.average(x, weights=counts)


def _variance(x: Array, counts: Array, about: Any = None) -> Any:
    return counts @ (x - (_mean(x, counts) if about is None else about)) ** 2 / (counts.sum() - 1)


def _summary(function: Callable[[Array, Array], Any]) -> Callable[..., Any]:
    def frozen(learn: Learn, x: Any, na_rm: Any = True) -> Any:
        return np.float64(learn(lambda: {"value": float(function(_column(x), learn.counts(_column(x))))})["value"])

    return frozen


def _log(_learn: Learn, x: Any, base: Any = None) -> Any:
    return np.log(numbers(x)) if base is None else np.log(numbers(x)) / np.log(_single(base, "base"))


def _scale(learn: Learn, x: Any, center: Any = True, scale: Any = True) -> Any:
    def compute() -> dict[str, Any]:
        values = _column(x)
        middle = _mean(values, learn.counts(values)) * center if isinstance(center, bool) else _single(center, "center")
        if not isinstance(scale, bool):
            return {"center": float(middle), "scale": _single(scale, "scale")}
        spread = np.sqrt(_variance(values, learn.counts(values), middle)) if scale else 1.0
        if scale and np.ptp(values) == 0:
            raise ValueError("the column is constant, so it has no scale")
        return {"center": float(middle), "scale": float(spread)}

    state = learn(compute)
    return (_column(x) - state["center"]) / state["scale"]


def _basis_input(x: Any, width: int) -> Array:
    values = _column(x)
    check_cells("The basis", len(values), width, "Lower its degree.")
    return values


def _poly(learn: Learn, x: Any, degree: Any = 1, raw: Any = False) -> Array:
    count = _whole(degree, "degree")
    values = _basis_input(x, count)
    if _single(raw, "raw"):
        return values[:, None] ** np.arange(1, count + 1)
    return bases.polynomial(values, **learn(lambda: bases.learn_polynomial(values, learn.counts(values), count)))


def _knots(learn: Learn, x: Any, df: Any, fixed: int, knots: Any, boundary: Any) -> dict[str, Any]:
    inner = 0 if df is None else _whole(df, "df") - fixed
    values = _basis_input(x, inner + fixed + len(items(knots)))
    return learn(lambda: bases.learn_knots(values, inner, _constants(knots), _constants(boundary)))


def _bs(
    learn: Learn, x: Any, df: Any = None, knots: Any = None, degree: Any = 3, intercept: Any = False,
    boundary_knots: Any = None,
) -> Array:  # fmt: skip
    power, constant = _whole(degree, "degree"), bool(_single(intercept, "intercept"))
    state = _knots(learn, x, df, power + constant, knots, boundary_knots)
    return bases.b_spline(_column(x), degree=power, intercept=constant, **state)


def _ns(
    learn: Learn, x: Any, df: Any = None, knots: Any = None, intercept: Any = False, boundary_knots: Any = None
) -> Array:
    constant = bool(_single(intercept, "intercept"))
    state = _knots(learn, x, df, 1 + constant, knots, boundary_knots)
    return bases.natural_spline(_column(x), intercept=constant, **state)


def _factor(_learn: Learn, x: Any, levels: Any = None, labels: Any = None) -> Labels:
    if not isinstance(x, Labels) and np.ndim(x) != 1:
        raise ValueError("it needs one column")
    column = replace(as_labels(x), origin="declared")
    if levels is not None:
        wanted = [label(level) for level in items(levels)]
        if stray := [level for level in column.present() if level not in wanted]:
            raise ValueError(f"the data also hold {listing(stray)}, which levels= does not list")
        column = column.recoded(wanted)
    if labels is not None:
        names = [label(name) for name in items(labels)]
        if levels is None or len(names) != len(column.levels):
            raise ValueError("labels= needs levels= of the same length")
        column = replace(column, levels=tuple(names)).recoded(dict.fromkeys(names))
    return column


def _with_baseline(learn: Learn, column: Labels, baseline: str | int) -> Labels:
    def compute() -> dict[str, Any]:
        present = column.present()
        by_position = isinstance(baseline, int) and baseline <= len(present)
        level = present[int(baseline) - 1] if by_position else baseline
        if level not in present:
            raise ValueError(f"{baseline!r} is not a level; the levels are {listing(present)}")
        return {"baseline": level}

    return column.recoded(dict.fromkeys([learn(compute)["baseline"], *column.levels]))


def _level_or_position(value: Any) -> str | int:
    """R reads text as a level and a number as a position."""
    return value if isinstance(value, str) else _whole(value, "the position of the level")


def _relevel(learn: Learn, x: Any, ref: Any) -> Labels:
    return _with_baseline(learn, _factor(learn, x), _level_or_position(ref))


def _coded(learn: Learn, x: Any, contr: Any = None, levels: Any = None, base: Any = None) -> Labels:
    column = _factor(learn, x, levels)
    contrast = Contrast("treatment") if contr is None else contr
    if not isinstance(contrast, Contrast):
        raise ValueError("the contrast must be contr.treatment, contr.sum, contr.helmert or contr.poly")
    baseline = contrast.baseline if base is None else _level_or_position(base)
    if baseline is not None:
        column = _with_baseline(learn, column, baseline)
    return replace(column, contrast=contrast.name)


def _treatment(_learn: Learn, reference: Any = None, base: Any = None) -> Contrast:
    if base is not None:
        return Contrast("treatment", _level_or_position(base))
    return Contrast("treatment", None if reference is None else label(items(reference)[0]))


def _combine(_learn: Learn, *members: Any) -> list[Any]:
    return [item for member in members for item in items(member)]


def _ifelse(_learn: Learn, test: Any, yes: Any, no: Any) -> Any:
    chosen = numbers(test) != 0
    if isinstance(yes, str) and isinstance(no, str):
        return Labels(_column(chosen).astype(np.intp), (no, yes)).recoded(sorted({no, yes}))
    return np.where(chosen, numbers(yes), numbers(no))


def _contrast(name: str) -> Callable[..., Contrast]:
    return lambda _learn: Contrast(name)


CONTRASTS = {
    spelling: Contrast(name)
    for name in ("treatment", "sum", "helmert", "poly")
    for spelling in (name, name.capitalize(), f"contr.{name}")
}
CONSTANTS: dict[str, Any] = {
    **dict.fromkeys(("TRUE", "True", "T"), True),
    **dict.fromkeys(("FALSE", "False", "F"), False),
    **dict.fromkeys(("pi", "np.pi"), np.float64(np.pi)),
    **CONTRASTS,
}
_ELEMENTWISE = {
    "log2": np.log2, "log10": np.log10, "log1p": np.log1p, "exp": np.exp, "expm1": np.expm1, "sqrt": np.sqrt,
    "abs": np.abs, "sign": np.sign, "floor": np.floor, "ceiling": np.ceil, "ceil": np.ceil, "square": np.square,
    "sin": np.sin, "cos": np.cos, "tan": np.tan, "asin": np.arcsin, "atan": np.arctan, "tanh": np.tanh,
    "asinh": np.arcsinh, "qlogis": special.logit, "logit": special.logit, "plogis": special.expit,
    "as.numeric": np.positive, "as.integer": np.trunc,
}  # fmt: skip
SUMMARIES: dict[str, Callable[[Array, Array], Any]] = {
    "mean": _mean,
    "var": _variance,
    "sd": lambda x, counts: np.sqrt(_variance(x, counts)),
    "median": lambda x, _: np.median(x),
    "min": lambda x, _: x.min(),
    "max": lambda x, _: x.max(),
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _elementwise(function) for name, function in _ELEMENTWISE.items()},
    **{name: _summary(function) for name, function in SUMMARIES.items()},
    **{name: _contrast(contrast.name) for name, contrast in CONTRASTS.items() if name != contrast.name},
    "I": lambda _learn, x: x,
    "log": _log,
    "round": lambda _learn, x, digits=0: np.round(numbers(x), int(np.clip(_single(digits, "digits"), -300, 300))),
    "pmin": lambda _learn, x, y: np.minimum(numbers(x), numbers(y)),
    "pmax": lambda _learn, x, y: np.maximum(numbers(x), numbers(y)),
    "power": lambda _learn, x, y: np.power(numbers(x), numbers(y)),
    "ifelse": _ifelse,
    "c": _combine,
    "center": lambda learn, x: _scale(learn, x, scale=False),
    "scale": _scale,
    "poly": _poly,
    "bs": _bs,
    "ns": _ns,
    "factor": _factor,
    "as.factor": _factor,
    "relevel": _relevel,
    "C": _coded,
    "Treatment": _treatment,
    "contr.treatment": _treatment,
}
