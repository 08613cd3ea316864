"""R's ``cut``, and the ``seq`` that often gives its breaks."""

import itertools
from typing import Any

import numpy as np

from bayesreg.arguments import Array
from bayesreg.design.columns import Labels, label
from bayesreg.design.function_arguments import (
    MAX_CONSTANTS,
    Learn,
    items,
    numbers,
    one_column,
    one_number,
    true_or_false,
    whole_number,
)

_MOST_DIGITS = 17  # They tell any two floats apart.


def cut(
    learn: Learn, x: Any, breaks: Any, labels: Any = None, include_lowest: Any = False, right: Any = True,
    dig_lab: Any = 3, ordered_result: Any = False,
) -> Labels | Array:  # fmt: skip
    values = one_column(x)
    closes_right, closes_both = true_or_false(right, "right"), true_or_false(include_lowest, "include.lowest")
    edges = _edges(learn, values, items(breaks))
    values = _snapped_to(edges, values)
    codes = np.searchsorted(edges, values, side="left" if closes_right else "right") - 1
    if closes_both:
        codes = np.where(values == edges[0], 0, np.where(values == edges[-1], len(edges) - 2, codes))
    intervals = _interval_names(edges, whole_number(dig_lab, "dig.lab", _MOST_DIGITS), closes_right, closes_both)
    if (outside := (codes < 0) | (codes > len(edges) - 2)).any():
        first = values[outside][0]
        remedy = "Add include.lowest = TRUE" if first in edges else "Give breaks that cover it, such as -Inf and Inf"
        raise ValueError(f"{first:g} is in none of the intervals from {intervals[0]} to {intervals[-1]}. {remedy}")
    if labels is False:
        return codes + 1.0
    names = intervals if labels is None else [label(name) for name in items(labels)]
    if len(names) != len(intervals):
        raise ValueError(f"there are {len(intervals)} intervals, and labels= has {len(names)}")
    column = Labels(codes, tuple(names), ordered=true_or_false(ordered_result, "ordered_result"))
    return column.recoded(dict.fromkeys(names))


def _edges(learn: Learn, values: Array, breaks: list[Any]) -> Array:
    """One number asks for that many intervals of equal length, over the training rows."""
    if len(breaks) != 1:
        edges = np.sort([numbers(each) for each in breaks])
        if not len(edges) or not np.all(edges[1:] > edges[:-1]):
            raise ValueError("the breaks must be different numbers")
        return edges
    if (count := whole_number(breaks[0], "the number of intervals", MAX_CONSTANTS)) < 2:
        raise ValueError("it needs at least 2 intervals")

    def compute() -> dict[str, Any]:
        if not np.ptp(values):
            raise ValueError("the column is constant")
        return {"range": [float(values.min()), float(values.max())]}

    low, high = learn(compute)["range"]
    edges = np.linspace(low, high, count + 1)
    edges[[0, -1]] += (high - low) / 1000 * np.array([-1, 1])  # As in R, so that the extremes lie inside.
    return edges


def _snapped_to(edges: Array, values: Array) -> Array:
    """A value that was once held as float32 lies on the break that it was typed as."""
    singles = edges.astype(np.float32).astype(np.float64)
    nearest = np.minimum(np.searchsorted(singles, values), len(edges) - 1)
    typed_alike = np.array([label(single) == label(edge) for single, edge in zip(singles, edges, strict=True)])
    return np.where((values == singles[nearest]) & typed_alike[nearest], edges[nearest], values)


def _interval_names(edges: Array, least_digits: int, closes_right: bool, closes_both: bool) -> list[str]:
    """Such as ``(0,10]``, with enough digits to tell the breaks apart."""
    for digits in range(least_digits, _MOST_DIGITS + 1):
        spelt = [f"{edge + 0.0:.{digits}g}".replace("inf", "Inf") for edge in edges]
        if len(set(spelt)) == len(spelt):
            break
    names = [f"({low},{high}]" if closes_right else f"[{low},{high})" for low, high in itertools.pairwise(spelt)]
    if closes_both:
        end = 0 if closes_right else -1
        names[end] = f"[{names[end][1:-1]}]"
    return names


def seq(
    _learn: Learn, from_: Any, to: Any = None, by: Any = None, length_out: Any = None, *, length: Any = None
) -> list[float]:
    start, length = one_number(from_, "from"), length if length_out is None else length_out
    has_too_many = to is not None and by is not None and length is not None
    if has_too_many or (to is None and length is None):
        raise ValueError("it takes from and to, with by= or length.out=; or from, by= and length.out=")
    if length is not None:
        count = whole_number(length, "length.out", MAX_CONSTANTS)
        if to is None:
            return (start + np.arange(count) * (1.0 if by is None else one_number(by, "by"))).tolist()
        return np.linspace(start, one_number(to, "to"), count).tolist()
    end = one_number(to, "to")
    step = (1.0 if end >= start else -1.0) if by is None else one_number(by, "by")
    if not step or not 0 <= (end - start) / step <= MAX_CONSTANTS:
        raise ValueError(f"by= must lead from {start:g} to {end:g} in at most {MAX_CONSTANTS:,} steps")
    members = start + step * np.arange(int((end - start) / step + 1e-10) + 1)
    return np.clip(members, min(start, end), max(start, end)).tolist()
