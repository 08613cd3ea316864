"""Hypotheses on quantities with a bounded range, such as ratios and probabilities, worked out where it has no ends.

A table's interval for a ratio is symmetric on the log scale. Tested on that same line, ``"B / A > 1.2"`` agrees with
the interval, and no limit leaves the range.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesreg.analysis.hypothesis.arithmetic import Expression, difference, number
from bayesreg.analysis.hypothesis.by_theory import delta_test
from bayesreg.analysis.hypothesis.restrictions import FLIPPED, Bound, Restrictions
from bayesreg.analysis.sample import Sample
from bayesreg.analysis.spread import COLUMNS, Summary
from bayesreg.analysis.spread_on_line import Stretch, spread_within_range
from bayesreg.analysis.summaries import function_spread
from bayesreg.arguments import Array
from bayesreg.classical.estimates import Estimates
from bayesreg.errors import BayesregError

Function = Callable[[Array], Array]  # From draws by values, to draws by quantities.
_STEP = 1e-4  # In standard deviations.


def _on_line(function: Function, stretch: Stretch) -> Function:
    def stretched(values: Array) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            return stretch.forward(function(values).T).T

    return stretched


def line_test(
    fit: Estimates, function: Function, restrictions: Restrictions, stretch: Stretch, level: float
) -> pd.Series:
    """By theory, where each expression is w q + c for a single quantity q."""
    assert restrictions.linear is not None
    places = np.abs(restrictions.linear[:, :-1]).argmax(axis=1)
    weights, constants = restrictions.linear[np.arange(len(places)), places], restrictions.linear[:, -1]
    quantities = [Expression("quantity", "", value=place) for place in places]

    def where_equal(row: int, value: float) -> float:
        """The point on the line at which this expression has the ``value``."""
        low, high = stretch.ends
        if not low < (wanted := (value - constants[row]) / weights[row]) < high:
            raise BayesregError(
                f"{restrictions.name!r} needs no test: it compares {wanted + 0:g} with what always lies between "
                f"{low:g} and {high:g}."
            )
        return float(stretch.forward(np.array([[wanted]])).item())

    bounds = tuple(
        Bound(
            each.row,
            each.relation if weights[each.row] > 0 else FLIPPED[each.relation],
            where_equal(each.row, each.value),
        )
        for each in restrictions.bounds
    )
    if not bounds:
        quantities = [difference(each, number(where_equal(row, 0), "")) for row, each in enumerate(quantities)]
    found = delta_test(
        fit, _on_line(function, stretch), replace(restrictions, expressions=quantities, bounds=bounds), level
    )
    if len(places) == 1:
        spread = spread_within_range(fit, lambda values: function(values)[:, places].T, stretch)
        estimate, error, *limits = spread.numbers(Summary(level))[0] * weights[0]
        shown = estimate + constants[0], abs(error), *np.sort(limits) + constants[0]
        found[COLUMNS] = [float(each) for each in shown]
    return found


def widened_expressions(sample: Sample, function: Function, restrictions: Restrictions, stretch: Stretch) -> Array:
    """Expressions by draws, from a cluster bootstrap, whose resamples vary too little.

    What is widened is an expression's tangent, and the quantities follow it by their regression on it. So the draws
    stay possible, and ``exp(x) < 0.8`` holds in the same ones as ``x < log(0.8)``.
    """
    assert sample.widening is not None
    on_line, used = _on_line(function, stretch), restrictions.used
    resampled, estimate = on_line(sample.widening.resampled), on_line(sample.widening.fit.values[None])
    gaps = resampled[:, used] - resampled[:, used].mean(axis=0)
    steps = np.zeros((len(used), resampled.shape[1]))
    steps[np.arange(len(used)), used] = sizes = _STEP * np.maximum(gaps.std(axis=0), np.finfo(float).tiny ** 0.5)
    ahead, behind = (restrictions.evaluate(stretch.inverse((estimate + move).T).T) for move in (steps, -steps))
    gradients = (ahead - behind) / (2 * sizes[:, None])
    tangents = np.asarray(function_spread(sample, lambda values: on_line(values)[:, used] @ gradients).draws)
    draws = []
    for expression, gradient, tangent in zip(restrictions.expressions, gradients.T, tangents, strict=True):
        moved, along = resampled.copy(), gaps @ gradient
        if along.any():
            moved[:, used] += np.outer(tangent - resampled[:, used] @ gradient, along @ gaps / (along @ along))
        draws.append(expression.evaluate(stretch.inverse(moved.T).T))
    return np.array(draws)
