"""Predictions with their uncertainty, from a classical fit or from draws."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayesreg.analysis.heavy_tails import (
    CENTRAL,
    unstable_means,
    with_median_where_unstable,
    with_medians,
)
from bayesreg.analysis.mixture import Mixture
from bayesreg.analysis.new_rows import NewRows, extrapolates
from bayesreg.analysis.quantities import Quantity
from bayesreg.analysis.sample import Sample, Uncertainty, decided_rows, normal_nodes, normal_scores, theory_behind
from bayesreg.analysis.spread import COLUMNS, Spread, Summary, drawn_spread, t_spread
from bayesreg.arguments import Array, Mask, blocks, check_cells, generator
from bayesreg.classical.estimates import Estimates, Reference
from bayesreg.design.columns import snapshot
from bayesreg.design.encoded import EncodedRows
from bayesreg.errors import BayesregError
from bayesreg.families.base import Family
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.families.response import Response
from bayesreg.parallel import run_batches
from bayesreg.spec import Spec

_NODES = 256
_HEAVY_TAIL_NODES = 1024  # In the tail of a t with few degrees of freedom, 256 nodes are far apart.
_FEW_DF = 10
_LARGEST_ETA = 300.0  # A mean of exp(300) can still be squared.
_PORTION_CELLS = 25_000_000
_DIFFERENCE = 1e-5


def in_portions(spec: Spec, new: object) -> list[object]:
    """New rows, split so that a wide design never has to hold them all: a factor of 1,000 levels is 1,000 columns."""
    if new is None:
        return [None]
    frame, width = snapshot(new, copy=False), sum(len(layout.columns) for layout in spec.design.layouts)
    if len(frame) * width <= _PORTION_CELLS:
        return [frame]
    return [frame.iloc[part] for part in blocks(len(frame), width, _PORTION_CELLS)]


def prediction_table(uncertainty: Uncertainty, rows: NewRows, quantity: Quantity, summary: Summary) -> pd.DataFrame:
    if summary.interval == "bca" and quantity.kind == "prediction":
        raise BayesregError(
            "BCa corrects the interval of an estimate, such as kind='mean'; a new observation has none."
        )
    spec = uncertainty.spec
    if isinstance(uncertainty, Sample):
        width = len(uncertainty) + len(spec) * (summary.interval == "bca")
    else:
        width = spec.coefficient_count
        if quantity.kind == "prediction" and not spec.least_squares:
            width += _node_count(uncertainty)

    def summarize(block: slice) -> Array:
        spread = predictive_spread(uncertainty, rows.encoded[block], rows.response[block], quantity, summary.point)
        return spread.numbers(summary)

    parts = run_batches("Predicting", summarize, blocks(len(rows.table), width))
    table = pd.DataFrame(rows.spread_out(np.vstack([np.empty((0, 4)), *parts])), index=rows.index, columns=COLUMNS)
    table["extrapolates"] = rows.spread_out(extrapolates(spec, rows), False)
    return table


def predictive_spread(
    uncertainty: Uncertainty, predictors: EncodedRows, response: Response, quantity: Quantity, point: str | None = None
) -> Spread:
    """Unless ``point`` is "mean", the median stands in for a mean that would mislead."""
    if isinstance(uncertainty, Sample):
        spread = _from_draws(uncertainty, predictors, response, quantity, point)
    else:
        spread = _from_theory(uncertainty, predictors, response, quantity, point)
    fit = theory_behind(uncertainty)
    if fit is not None and fit.clusters is not None and quantity.kind == "prediction":
        if isinstance(uncertainty, Sample):
            spread = _holding_theory(spread, _from_theory(fit, predictors, response, quantity, point))
        spread = _holding_the_mean(spread, uncertainty, predictors, response, quantity)
    return spread.blanked(decided_rows(uncertainty, predictors))


def _holding_theory(resampled: Spread, theory: Spread) -> Spread:
    """A cluster bootstrap's limits, at least as wide as CR2's; and CR2's error, since its draws' tails have none."""

    def quantile(probabilities: Array) -> Array:
        ours, theirs = resampled.quantile(probabilities), theory.quantile(probabilities)
        return np.where(
            probabilities < 0.5, np.fmin(ours, theirs), np.where(probabilities > 0.5, np.fmax(ours, theirs), ours)
        )

    return replace(resampled, std_error=theory.std_error, quantile=quantile)


def _holding_the_mean(
    spread: Spread, uncertainty: Uncertainty, predictors: EncodedRows, response: Response, quantity: Quantity
) -> Spread:
    """Wherever the noise alone would carry a limit past the fitted mean, carry it at least to the mean's own limit.

    Far out in a t's tail, skewed noise would otherwise draw the limit in a little.
    """
    fit, family = theory_behind(uncertainty), uncertainty.spec.family
    assert fit is not None
    if quantity.transform is not None or family.takes_trials:  # The mean is then on another scale than the outcome.
        return spread
    mean = predictive_spread(uncertainty, predictors, response, replace(quantity, kind="mean"), "mean")
    at_mean = np.floor(mean.estimate) if family.discrete else mean.estimate
    rank_of_mean = Mixture(fit.spec.distribution(fit.values[None], predictors, response)).cdf(at_mean)

    def quantile(probabilities: Array) -> Array:
        limits, of_mean = spread.quantile(probabilities), mean.quantile(probabilities)
        lower, upper = (np.floor(of_mean), np.ceil(of_mean)) if family.discrete else (of_mean, of_mean)
        limits = np.where(probabilities > np.maximum(rank_of_mean, 0.5)[:, None], np.fmax(limits, upper), limits)
        return np.where(probabilities < np.minimum(rank_of_mean, 0.5)[:, None], np.fmin(limits, lower), limits)

    return replace(spread, quantile=quantile)


def _from_theory(
    fit: Estimates, predictors: EncodedRows, response: Response, quantity: Quantity, point: str | None
) -> Spread:
    family, count = fit.spec.family, fit.spec.coefficient_count
    fitted = fit.spec.distribution(fit.values, predictors, response)
    eta = fitted.eta
    root, reference = fit.eta_root(predictors.mean.matrix), fit.eta_reference(predictors.mean.matrix)
    free = fit.spec.parts.scalar_bounds.to_free(fit.values[count:])
    if quantity.kind != "prediction":
        line = eta
        if quantity.uses_parameters:  # The delta method, on the scale where it works best.

            def moved(step: Array) -> Array:
                parameters = list(fit.spec.parts.scalar_bounds.from_free(free + step[1:]))
                return quantity.to_line(quantity(family.at(eta + step[0], parameters, response)))

            slopes = [(moved(step) - moved(-step)) / (2 * _DIFFERENCE) for step in _DIFFERENCE * np.eye(1 + len(free))]
            line = moved(np.zeros(1 + len(free)))
            root = root * slopes[0][:, None] + np.transpose(slopes[1:]) @ fit.root[count:]
        error = np.sqrt(np.einsum("ij,ij->i", root, root))
        return t_spread(line, error, reference).mapped(quantity.from_line, quantity.line_slope(line))

    error = np.sqrt(np.einsum("ij,ij->i", root, root))
    if fit.spec.least_squares:
        noise = fitted.spread()
        spread = _plus_noise(eta, error, reference, noise, Reference(fit.df))
        if quantity.transform is None:
            return spread
        spread = spread.mapped(quantity.back, np.ones(1))
        with np.errstate(over="ignore", invalid="ignore"):
            deviation = np.sqrt(quantity.noise_variance(family.at(eta, [spread.std_error], Response())))
        spread = replace(spread, estimate=quantity(fitted), std_error=_or_infinite(deviation))
        if point == "mean":
            return spread
        return with_medians(spread, spread.estimate > spread.quantile(np.array(CENTRAL))[:, 1], unbounded=True)
    scores = normal_nodes(_node_count(fit), 1 + len(free))
    errors = np.linalg.norm(fit.root[count:], axis=1)
    extras = fit.spec.parts.scalar_bounds.from_free(free + scores[1:].T * np.minimum(errors, 1.0))
    # Under separation the normal approximation means nothing, so such rows keep their fitted value.
    error = np.where(error > 1e3, 0, error) if fit.separated else error
    reach = scores[0] * np.reshape(reference.widening * np.sqrt(1 + 2 / np.fmax(reference.df - 2, 1)), (-1, 1))
    mixture = Mixture(family.at(eta[:, None] + error[:, None] * reach, list(extras.T.copy()), response[:, None]))
    if fit.clusters is None:
        return _new_observation(mixture, quantity, fitted, point)
    # The limits need the t's own tails. The standard error keeps the normal's, since the exponential of a t has none.
    reach = np.nan_to_num(reference.at_scores(normal_scores(len(extras))))
    heavy = Mixture(mixture.components.at(np.clip(eta[:, None] + error[:, None] * reach, *_eta_range(family))))
    return _new_observation(mixture, quantity, fitted, point, heavy)


def _node_count(fit: Estimates) -> int:
    if fit.clusters is not None and np.any(np.less(fit.coefficient_reference.df, _FEW_DF)):
        return _HEAVY_TAIL_NODES
    return _NODES


def _eta_range(family: Family) -> tuple[float, float]:
    return (-np.inf, np.inf) if family.support[0] == -np.inf else (-_LARGEST_ETA, _LARGEST_ETA)


def _plus_noise(eta: Array, error: Array, reference: Reference, noise: Array, noise_reference: Reference) -> Spread:
    """The mean's and the noise's distances to a limit add in quadrature (Banerjee, 1961).

    That is exact where they share their degrees of freedom, and otherwise errs a little on the wide side. Pooling the
    degrees of freedom instead would lose the heavy tails of a mean that few clusters carry.
    """

    def quantile(probabilities: Array) -> Array:
        of_mean = error[:, None] * reference.quantile(probabilities)
        of_noise = np.reshape(noise, (-1, 1)) * noise_reference.quantile(probabilities)
        return eta[:, None] + np.sign(probabilities - 0.5) * np.hypot(of_mean, of_noise)

    return Spread(eta, np.hypot(error, noise), quantile).blanked(reference.decided)


def _from_draws(
    sample: Sample, predictors: EncodedRows, response: Response, quantity: Quantity, point: str | None
) -> Spread:
    spec = sample.spec
    if sample.moments is not None and point is None:  # Priors are often too wide for a mean to say much.
        point = "median"
    original = None
    if sample.original is not None:
        original = spec.distribution(sample.original, predictors, response, family=sample.noise)
    if quantity.kind == "prediction":
        mixture = Mixture(sample.distribution(predictors, response))
        return _new_observation(mixture, quantity, original, point)

    def at(values: Array) -> Array:
        return quantity(spec.distribution(values, predictors, response, family=sample.noise))

    leave_one_out = sample.jackknife
    spread = drawn_spread(
        quantity(sample.distribution(predictors, response)),
        original=None if original is None else quantity(original),
        jackknife=leave_one_out and (lambda: at(leave_one_out())),
        widened=sample.widened,
    )
    if not quantity.is_linear:
        spread = with_median_where_unstable(spread, sample, point, quantity.is_unbounded)
    return with_medians(spread, np.full(len(predictors), point == "median"), unbounded=False)


def _new_observation(
    mixture: Mixture, quantity: Quantity, fitted: OutcomeDistribution | None, point: str | None,
    for_limits: Mixture | None = None,
) -> Spread:  # fmt: skip
    """``fitted`` is the estimate of a classical fit or a bootstrap; without it, the components are draws."""
    limits = mixture if for_limits is None else for_limits

    def quantile(probabilities: Array) -> Array:
        return quantity.back(limits.quantile(probabilities))

    count_cdf = (lambda row, y: limits.cdf(y, np.full(len(y), row))) if mixture.components.discrete else None
    components = mixture.components
    try:
        with np.errstate(over="ignore", invalid="ignore"):
            means = quantity(components)
            deviation = np.sqrt(quantity.noise_variance(components).mean(axis=1) + means.var(axis=1))
            estimate = means.mean(axis=1) if fitted is None else quantity(fitted)
    except BayesregError:  # The mean does not exist.
        return Spread(quantile(np.array([0.5]))[:, 0], np.full(len(mixture), np.inf), quantile, count_cdf=count_cdf)
    spread = Spread(estimate, _or_infinite(deviation), quantile, count_cdf=count_cdf)
    if quantity.is_unbounded and point != "mean":
        unstable = _above_its_interval(spread, mixture, quantity)
        if fitted is None:
            unstable |= unstable_means(drawn_spread(means), unbounded=True)
        spread = with_medians(spread, unstable, unbounded=True)
    if point == "median":
        return replace(spread, estimate=quantile(np.array([0.5]))[:, 0])
    return spread


def _above_its_interval(spread: Spread, mixture: Mixture, quantity: Quantity) -> Mask:
    """A count's mean may pass its upper limit by less than one: 0.01 is a fine summary of "nearly always 0"."""
    above = ~np.isfinite(spread.estimate)
    # Only a very skewed outcome can do this, so the other rows are spared the work.
    rows = np.flatnonzero(~above & (spread.std_error > np.abs(spread.estimate)))
    mean = spread.estimate[rows]
    if quantity.transform is not None:
        with np.errstate(divide="ignore"):
            mean = quantity.transform.forward(mean)
    above[rows] = mixture.cdf(np.floor(mean) - 1 if mixture.components.discrete else mean, rows) > CENTRAL[1]
    return above


def _or_infinite(deviation: Array) -> Array:
    """A variance that overflowed comes out as inf - inf."""
    return np.where(np.isnan(deviation), np.inf, deviation)


def prediction_draws(sample: Sample, rows: NewRows, quantity: Quantity, seed: int) -> Array:
    """Draws by rows."""
    check_cells("The draws", len(sample), len(rows.index), "Pass draws= or fewer rows; predict() has no such limit.")
    drawn = np.empty((len(rows.table), len(sample)))

    def fill(batch: tuple[int, slice]) -> None:
        number, block = batch
        outcome = sample.distribution(rows.encoded[block], rows.response[block])
        if quantity.kind == "prediction":
            drawn[block] = quantity.back(outcome.simulate(generator(seed, "predict", number)))
        else:
            drawn[block] = quantity(outcome)

    run_batches("Predicting", fill, list(enumerate(blocks(len(drawn), len(sample)))))
    return rows.spread_out(drawn).T
