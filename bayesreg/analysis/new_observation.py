"""The spread of a new observation, given its distribution under each of many values of the parameters."""

from dataclasses import replace

import numpy as np

from bayesreg.analysis.heavy_tails import CENTRAL, unstable_means, with_medians
from bayesreg.analysis.mixture import OutcomeMixture
from bayesreg.analysis.quantities import Quantity
from bayesreg.analysis.spread import Spread, drawn_spread
from bayesreg.arguments import Array, Mask
from bayesreg.errors import BayesregError
from bayesreg.families.distribution import OutcomeDistribution


def new_observation(
    mixture: OutcomeMixture, quantity: Quantity, fitted: OutcomeDistribution | None, point: str | None,
    for_limits: OutcomeMixture | None = None,
) -> Spread:  # fmt: skip
    """``fitted`` is the estimate of a classical fit or a bootstrap; without it, the components are draws."""
    limits, components = mixture if for_limits is None else for_limits, mixture.components

    def quantile(probabilities: Array) -> Array:
        return quantity.back(limits.quantile(probabilities))

    count_cdf = (lambda row, y: limits.cdf(y, np.full(len(y), row))) if components.discrete else None
    try:
        with np.errstate(over="ignore", invalid="ignore"):
            means, noise = quantity(components), quantity.noise_variance(components)
            deviation = np.sqrt(noise.mean(axis=1) + means.var(axis=1))  # The law of total variance.
            estimate = means.mean(axis=1) if fitted is None else quantity(fitted)
    except BayesregError:  # The mean does not exist.
        return Spread(quantile(np.array([0.5]))[:, 0], np.full(len(mixture), np.inf), quantile, count_cdf=count_cdf)
    if quantity.spec.several_formulas and not quantity.is_unbounded:
        # The noise is then an exponential too, and in a new group one draw of it can outweigh all the others.
        deviation[unstable_means(drawn_spread(noise), unbounded=False)] = np.inf
    spread = Spread(estimate, or_infinite(deviation), quantile, count_cdf=count_cdf)
    if quantity.is_unbounded and point != "mean":
        unstable = _above_its_interval(spread, mixture, quantity)
        if fitted is None:
            unstable |= unstable_means(drawn_spread(means), unbounded=True)
        spread = with_medians(spread, unstable, unbounded=True)
    if point == "median":
        return replace(spread, estimate=quantile(np.array([0.5]))[:, 0])
    return spread


def new_category(probability: Spread) -> Spread:
    """Whether a new observation is in each category: 1 with that probability, and otherwise 0."""
    chance = probability.estimate

    def quantile(probabilities: Array) -> Array:
        return 1.0 * (probabilities > 1 - chance[:, None])

    def count_cdf(row: int, y: Array) -> Array:
        return np.where(y >= 1, 1.0, (1 - chance[row]) * (y >= 0))

    return Spread(chance, np.sqrt(np.maximum(chance * (1 - chance), 0)), quantile, count_cdf=count_cdf)


def _above_its_interval(spread: Spread, mixture: OutcomeMixture, quantity: Quantity) -> Mask:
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


def or_infinite(deviation: Array) -> Array:
    """A variance that overflowed comes out as inf - inf."""
    return np.where(np.isnan(deviation), np.inf, deviation)
