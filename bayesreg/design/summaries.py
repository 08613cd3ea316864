"""The formula's functions that reduce columns to one number, which keeps its training value."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from bayesreg.arguments import Array
from bayesreg.design.function_arguments import (
    MAX_BASIS_COLUMNS,
    Learn,
    items,
    numbers,
    one_column,
    one_number,
    true_or_false,
)


def average(x: Array, counts: Array) -> Any:
    return np.average(x, weights=counts)


def variance(x: Array, counts: Array, about: Any = None) -> Any:
    return counts @ (x - (average(x, counts) if about is None else about)) ** 2 / (counts.sum() - 1)


def _frozen(learn: Learn, na_rm: Any, compute: Callable[[], Any]) -> Any:
    def checked() -> dict[str, Any]:
        true_or_false(na_rm, "na.rm")  # It changes nothing, since missing values are gone by now.
        return {"value": float(compute())}

    return np.float64(learn(checked)["value"])


def _mean(learn: Learn, x: Any, trim: Any = 0.0, na_rm: Any = True) -> Any:
    def compute() -> Any:
        values, share = one_column(x), one_number(trim, "trim")
        if isinstance(trim, bool):
            raise ValueError("the second argument is the share to trim from each end; write na.rm= by name")
        if share <= 0:
            return average(values, learn.counts(values))
        if share >= 0.5:
            return np.median(values)
        cut = math.floor(len(values) * share)
        return np.sort(values)[cut : len(values) - cut].mean()

    return _frozen(learn, na_rm, compute)


def _var(learn: Learn, x: Any, y: Any = None, na_rm: Any = True) -> Any:
    def compute() -> Any:
        values = one_column(x)
        return variance(values, learn.counts(values)) if y is None else np.cov(values, one_column(y))[0, 1]

    return _frozen(learn, na_rm, compute)


def _sd(learn: Learn, x: Any, na_rm: Any = True) -> Any:
    return _frozen(learn, na_rm, lambda: np.sqrt(variance(one_column(x), learn.counts(one_column(x)))))


def _median(learn: Learn, x: Any, na_rm: Any = True) -> Any:
    return _frozen(learn, na_rm, lambda: np.median(one_column(x)))


def _quantile(learn: Learn, x: Any, probs: Any = None, na_rm: Any = True) -> Any:
    """Several are a list, as for the breaks of ``cut`` or the knots of a spline."""
    shares = [0, 0.25, 0.5, 0.75, 1] if probs is None else [one_number(each, "each of probs") for each in items(probs)]
    if not shares or not 0 <= min(shares) <= max(shares) <= 1 or len(shares) > MAX_BASIS_COLUMNS:
        raise ValueError(f"probs must be up to {MAX_BASIS_COLUMNS} numbers from 0 to 1")
    if len(shares) == 1:
        return _frozen(learn, na_rm, lambda: np.quantile(one_column(x), shares[0]))
    true_or_false(na_rm, "na.rm")
    return learn(lambda: {"quantiles": np.quantile(one_column(x), shares).tolist()})["quantiles"]


def _extreme(pick: Callable[[Any], Any]) -> Callable[..., Any]:
    """Of everything in all the arguments; ``pmin`` and ``pmax`` go by row."""

    def extreme(learn: Learn, x: Any, *others: Any, na_rm: Any = True) -> Any:
        def compute() -> Any:
            flat = [value for each in (x, *others) for value in (items(each) if isinstance(each, list) else [each])]
            return pick([pick(numbers(value)) for value in flat])

        return _frozen(learn, na_rm, compute)

    return extreme


SUMMARIES: dict[str, Callable[..., Any]] = {
    "mean": _mean,
    "var": _var,
    "sd": _sd,
    "median": _median,
    "quantile": _quantile,
    "min": _extreme(np.min),
    "max": _extreme(np.max),
}
