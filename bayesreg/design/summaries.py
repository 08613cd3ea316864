"""The formula's functions that reduce columns to one number, which keeps its training value."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from bayesreg.arguments import Array
from bayesreg.design.function_arguments import Learn, items, numbers, one_column, one_number, true_or_false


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
    "min": _extreme(np.min),
    "max": _extreme(np.max),
}
