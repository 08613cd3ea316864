"""A hypothesis on a bootstrap, a prior or a posterior: an interval, and the share of draws in which it holds."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesreg.analysis.heavy_tails import with_median_where_unstable
from bayesreg.analysis.hypothesis.arithmetic import Edge
from bayesreg.analysis.hypothesis.on_line import widened_expressions
from bayesreg.analysis.hypothesis.restrictions import Restrictions
from bayesreg.analysis.sample import Sample, is_classical
from bayesreg.analysis.spread import Spread, Summary
from bayesreg.analysis.spread_on_line import Stretch, stretch_between
from bayesreg.analysis.summaries import function_spread, sample_spread
from bayesreg.arguments import Array, Mask, tails
from bayesreg.errors import BayesregError, FitError


def summarize_restrictions(sample: Sample, restrictions: Restrictions, summary: Summary) -> pd.Series | pd.DataFrame:
    """Of a hypothesis about the parameters."""
    moments = None
    if sample.widening is not None and restrictions.used.min() >= sample.spec.coefficient_count:
        sample = replace(sample, widening=None)  # The draws of the family's own parameters are already wide enough.
    if sample.moments is not None and restrictions.linear is not None:
        # A sum has only the moments that all of its terms have.
        moments = np.where(restrictions.linear[:, :-1] != 0, sample.moments, np.inf).min(axis=1)
        sample = replace(sample, moments=None)
    stretch = None
    if sample.widened and restrictions.linear is None:
        stretch = stretch_between(*np.transpose([(each.lower, each.upper) for each in sample.spec.parameters]))
    return summarize_quantities(sample, lambda values: values, restrictions, summary, stretch, moments)


def summarize_quantities(
    sample: Sample,
    function: Callable[[Array], Array],
    restrictions: Restrictions,
    summary: Summary,
    stretch: Stretch | None,
    moments: Array | None = None,
) -> pd.Series | pd.DataFrame:
    """The interval of each expression; for inequalities, also their ``probability``, which is all that several get.

    ``stretch`` takes the quantities to the whole line, if they are not on it already.
    """
    values = sample.values if sample.widening is None else sample.widening.resampled
    quantities = function(values)

    def expressions(at: Array) -> Array:
        return restrictions.evaluate(quantities if at is values else function(at))

    if sample.widening is not None:
        fit = sample.widening.fit
        gradients = fit.linearized(expressions)[2]
        if gradients is not None and fit.is_decided(gradients).any():
            raise FitError(f"This hypothesis cannot be tested. {fit.describe_decided()}")
    if np.isnan(quantities[:, restrictions.used]).any():
        raise BayesregError(f"{restrictions.name!r} cannot be tested: it names a quantity that has no estimate.")
    if (poles := _crosses_pole(sample, function, restrictions, summary.level)).any():
        moments = np.where(poles, 0, np.inf)
    if sample.widened and (restrictions.linear is None or (stretch and restrictions.is_of_single_quantities)):
        draws = widened_expressions(sample, function, restrictions, stretch or stretch_between(-np.inf, np.inf))
        spread = sample_spread(sample, expressions, draws, moments)
    else:
        spread = function_spread(sample, expressions, moments)
    evaluated = np.asarray(spread.draws).T
    if restrictions.bounds and len(restrictions.expressions) > 1:
        return pd.Series({"probability": restrictions.hold(evaluated).mean()}, name=restrictions.name)
    spread = with_median_where_unstable(spread, sample, summary.point, unbounded=restrictions.linear is None)
    table = spread.table(summary, pd.Index(restrictions.texts, name="hypothesis"))
    if restrictions.bounds:
        table["probability"] = restrictions.hold(evaluated).mean()
    return table.iloc[0] if len(table) == 1 else table


def _crosses_pole(sample: Sample, function: Callable[[Array], Array], restrictions: Restrictions, level: float) -> Mask:
    """Which expressions divide by something that takes both signs, and so have a median but no mean or variance.

    A posterior's quantiles are right even so. A bootstrap's are not, once zero is inside the denominator's interval.
    """
    crosses = np.zeros(len(restrictions.expressions), dtype=bool)
    for row, expression in enumerate(restrictions.expressions):
        for edge in (edge for edge in expression.edges() if edge.is_pole):
            denominator = _denominator(sample, function, edge)
            least, lower, upper, most = denominator.quantile(np.array([0, *tails(level), 1]))[0]
            crosses[row] |= least <= 0 <= most
            if is_classical(sample) and lower <= 0 <= upper:
                raise edge.refusal("The bootstrap", level)
    return crosses


def _denominator(sample: Sample, function: Callable[[Array], Array], pole: Edge) -> Spread:
    return function_spread(sample, lambda values: pole.argument.evaluate(function(values))[:, None])
