"""Predictions with their uncertainty, from a classical fit or from draws."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesreg.analysis.by_category import row_by_row, with_category_level
from bayesreg.analysis.heavy_tails import with_median_where_unstable, with_medians
from bayesreg.analysis.mixture import OutcomeMixture
from bayesreg.analysis.new_observation import new_category, new_observation
from bayesreg.analysis.new_rows import NewRows, extrapolates
from bayesreg.analysis.over_groups import averaged_quantity, in_new_groups, integrates
from bayesreg.analysis.predicted_by_theory import cells_per_row, rows_run_off, theory_spread
from bayesreg.analysis.quantities import Quantity
from bayesreg.analysis.sample import Sample, Uncertainty, decided_rows, theory_behind
from bayesreg.analysis.spread import COLUMNS, Spread, Summary, drawn_spread
from bayesreg.analysis.spread_on_line import evaluations, spread_within_range, stretch_of
from bayesreg.arguments import Array, Mask, blocks, check_cells, generator
from bayesreg.design.columns import snapshot
from bayesreg.design.encoded import EncodedRows
from bayesreg.errors import BayesregError
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.families.response import Response
from bayesreg.parallel import run_batches
from bayesreg.spec import Spec

_PORTION_CELLS = 25_000_000


def in_portions(spec: Spec, new: object) -> list[object]:
    """New rows, split so that a wide design never has to hold them all: a factor of 1,000 levels is 1,000 columns."""
    if new is None:
        return [None]
    frame, width = snapshot(new, copy=False), sum(len(layout.columns) for layout in spec.design.layouts)
    if len(frame) * width <= _PORTION_CELLS:
        return [frame]
    return [frame.iloc[part] for part in blocks(len(frame), width, _PORTION_CELLS)]


def prediction_table(
    uncertainty: Uncertainty, rows: NewRows, quantity: Quantity, summary: Summary,
    spread_at: Callable[[EncodedRows, Response], Spread] | None = None,
) -> pd.DataFrame:  # fmt: skip
    """``spread_at`` may stand in for the ``uncertainty``'s own predictions."""
    if summary.interval == "bca" and quantity.kind == "prediction":
        raise BayesregError(
            "BCa corrects the interval of an estimate, such as kind='mean'; a new observation has none."
        )
    spec = uncertainty.spec
    if isinstance(uncertainty, Sample):
        width = len(uncertainty) + len(spec) * (summary.interval == "bca")
        width *= max(quantity.width, len(quantity.predictors))
    elif integrates(rows.encoded):
        width = max(cells_per_row(uncertainty, quantity), evaluations(uncertainty) * quantity.width)
    else:
        width = cells_per_row(uncertainty, quantity)

    def summarize(block: slice) -> Array:
        encoded, response = rows.encoded[block], rows.response[block]
        if spread_at is not None:
            return spread_at(encoded, response).numbers(summary)
        return predictive_spread(uncertainty, encoded, response, quantity, summary.point).numbers(summary)

    parts = run_batches("Predicting", summarize, blocks(len(rows.table), width))
    numbers = rows.spread_out(np.vstack([np.empty((0, 4)), *parts]).reshape(-1, quantity.width, 4))
    index = with_category_level(rows.index, quantity.categories) if quantity.by_category else rows.index
    table = pd.DataFrame(numbers.reshape(-1, 4), index=index, columns=COLUMNS)
    table["extrapolates"] = np.repeat(rows.spread_out(extrapolates(quantity, rows), False), quantity.width)
    return table


def predictive_spread(
    uncertainty: Uncertainty, encoded: EncodedRows, response: Response, quantity: Quantity, point: str | None = None
) -> Spread:
    """Unless ``point`` is "mean", the median stands in for a mean that would mislead. Categories go row by row."""
    if uncertainty.spec.design.has_empty_cells and (in_empty_cells := _in_empty_cells(encoded)).any():
        filled = tuple(replace(rows, offset=np.nan_to_num(rows.offset)) for rows in encoded.predictors)
        spread = predictive_spread(uncertainty, replace(encoded, predictors=filled), response, quantity, point)
        unknown = np.repeat(in_empty_cells, quantity.width)
        return replace(spread.blanked(unknown), estimate=np.where(unknown, np.nan, spread.estimate))
    if quantity.is_of_categories and quantity.kind == "prediction":
        return new_category(predictive_spread(uncertainty, encoded, response, replace(quantity, kind="mean"), "mean"))
    if quantity.kind == "prediction":
        encoded = in_new_groups(encoded, np.zeros(len(encoded), dtype=np.intp))
    if isinstance(uncertainty, Sample):
        spread = _from_draws(uncertainty, encoded, response, quantity, point)
    elif _differs_from_typical(quantity, encoded):
        spread = _of_population(uncertainty, encoded, response, quantity)
        for predictor in quantity.predictors:
            spread = spread.blanked(np.repeat(rows_run_off(uncertainty, encoded, quantity, predictor), quantity.width))
    else:
        spread = theory_spread(uncertainty, encoded, response, quantity, point)
    fit = theory_behind(uncertainty)
    if fit is not None and fit.clusters is not None and quantity.kind == "prediction":
        if isinstance(uncertainty, Sample):
            spread = _holding_theory(spread, theory_spread(fit, encoded, response, quantity, point))
        spread = _holding_the_mean(spread, uncertainty, encoded, response, quantity)
    decided = decided_rows(uncertainty, encoded, quantity.predictors)
    return spread.blanked((decided[:, None] | quantity.at_edge(uncertainty)).ravel())


def _in_empty_cells(encoded: EncodedRows) -> Mask:
    return np.isnan([rows.offset for rows in encoded.predictors]).any(axis=0)


def _differs_from_typical(quantity: Quantity, encoded: EncodedRows) -> bool:
    return quantity.kind == "mean" and not quantity.is_linear and bool(quantity.predictors) and integrates(encoded)


def _of_population(uncertainty: Uncertainty, encoded: EncodedRows, response: Response, quantity: Quantity) -> Spread:
    """With group effects integrated out, the mean depends on their standard deviations too."""

    def means(values: Array) -> Array:
        found = averaged_quantity(quantity, values, encoded, response)
        return row_by_row(found) if quantity.by_category else found

    return spread_within_range(uncertainty, means, stretch_of(quantity, response))


def _holding_theory(resampled: Spread, theory: Spread) -> Spread:
    """A cluster bootstrap's limits, at least as wide as CR2's; and CR2's error, since its draws' tails have none."""

    def quantile(probabilities: Array) -> Array:
        limits, by_theory = resampled.quantile(probabilities), theory.quantile(probabilities)
        limits = np.where(probabilities < 0.5, np.fmin(limits, by_theory), limits)
        return np.where(probabilities > 0.5, np.fmax(limits, by_theory), limits)

    return replace(resampled, std_error=theory.std_error, quantile=quantile)


def _holding_the_mean(
    spread: Spread, uncertainty: Uncertainty, encoded: EncodedRows, response: Response, quantity: Quantity
) -> Spread:
    """Wherever the noise alone would carry a limit past the fitted mean, carry it at least to the mean's own limit.

    Far out in a t's tail, skewed noise would otherwise draw the limit in a little.
    """
    fit, family = theory_behind(uncertainty), uncertainty.spec.family
    assert fit is not None
    if quantity.transform is not None or family.takes_trials:  # The mean is then on another scale than the outcome.
        return spread
    mean = predictive_spread(uncertainty, encoded, response, replace(quantity, kind="mean"), "mean")
    at_mean = np.floor(mean.estimate) if family.discrete else mean.estimate
    rank_of_mean = OutcomeMixture(fit.spec.distribution(fit.values[None], encoded, response)).cdf(at_mean)

    def quantile(probabilities: Array) -> Array:
        limits, of_mean = spread.quantile(probabilities), mean.quantile(probabilities)
        lower, upper = (np.floor(of_mean), np.ceil(of_mean)) if family.discrete else (of_mean, of_mean)
        limits = np.where(probabilities > np.maximum(rank_of_mean, 0.5)[:, None], np.fmax(limits, upper), limits)
        return np.where(probabilities < np.minimum(rank_of_mean, 0.5)[:, None], np.fmin(limits, lower), limits)

    return replace(spread, quantile=quantile)


def _from_draws(
    sample: Sample, encoded: EncodedRows, response: Response, quantity: Quantity, point: str | None
) -> Spread:
    # Priors are often too wide for a mean to say much; but only the means of probabilities add up to 1.
    if sample.moments is not None and point is None and not (quantity.is_of_categories and quantity.is_of_outcome):
        point = "median"
    if quantity.kind == "prediction":
        drawn, original = _distributions(sample, encoded, response, quantity)
        return new_observation(OutcomeMixture(drawn), quantity, original, point)
    if _differs_from_typical(quantity, encoded):
        spread = _of_population(replace(sample, moments=None), encoded, response, quantity)
    else:
        spread = _of_rows(sample, encoded, response, quantity)
    if not quantity.is_linear:
        spread = with_median_where_unstable(spread, sample, point, quantity.is_unbounded)
    return with_medians(spread, np.full(len(spread.estimate), point == "median"), unbounded=False)


def _distributions(
    sample: Sample, encoded: EncodedRows, response: Response, quantity: Quantity
) -> tuple[OutcomeDistribution, OutcomeDistribution | None]:
    """Under the draws, and under the fit that a bootstrap resampled."""
    original = None if sample.original is None else quantity.distribution(sample.original, encoded, response)
    return quantity.drawn_distribution(sample, encoded, response), original


def _of_rows(sample: Sample, encoded: EncodedRows, response: Response, quantity: Quantity) -> Spread:
    def values(outcome: OutcomeDistribution) -> Array:
        return row_by_row(quantity(outcome)) if quantity.by_category else quantity(outcome)

    (drawn, original), leave_one_out = _distributions(sample, encoded, response, quantity), sample.jackknife
    return drawn_spread(
        values(drawn),
        original=None if original is None else values(original),
        jackknife=leave_one_out and (lambda: values(quantity.distribution(leave_one_out(), encoded, response))),
        widened=sample.widened,
    )


def prediction_draws(sample: Sample, rows: NewRows, quantity: Quantity, seed: int) -> Array:
    """Draws by rows, and then by any categories. A new observation of a category is its number."""
    categories = (quantity.width,) if quantity.by_category and quantity.kind != "prediction" else ()
    remedy = "Pass draws= or fewer rows; predict() has no such limit."
    check_cells("The draws", len(sample), math.prod((len(rows.index), *categories)), remedy)
    drawn = np.empty((len(rows.table), *categories, len(sample)))

    def fill(batch: tuple[int, slice]) -> None:
        number, block = batch
        encoded, response = rows.encoded[block], rows.response[block]
        if quantity.kind == "prediction":
            encoded = in_new_groups(encoded, np.arange(block.start, block.stop))
            outcome = quantity.drawn_distribution(sample, encoded, response)
            drawn[block] = quantity.back(outcome.simulate(generator(seed, "predict", number)))
            return
        if _differs_from_typical(quantity, encoded):
            means = averaged_quantity(quantity, sample.values, encoded, response)
        else:
            means = quantity(quantity.drawn_distribution(sample, encoded, response))
        drawn[block] = means.swapaxes(0, 1) if categories else means

    run_batches("Predicting", fill, list(enumerate(blocks(len(drawn), len(sample) * quantity.width))))
    return np.moveaxis(rows.spread_out(drawn), -1, 0)
