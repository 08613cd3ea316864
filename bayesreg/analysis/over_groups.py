"""Average a quantity over the population of groups, which is what ``groups="average"`` asks for.

In one row, a predictor's group terms add z'u to its linear predictor. Over the groups that is normal, with mean 0 and
variance s² = the sum over the terms of z' Sigma z. Different predictors' effects are independent. So the population's
value of a quantity f is E f(eta + s Z), with a standard normal Z for each predictor.
"""

import functools
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
from scipy import special

from bayesreg.analysis.quantities import Quantity
from bayesreg.arguments import Array, Indices
from bayesreg.design.encoded import EncodedRows, PredictorRows
from bayesreg.design.groups import GroupRows
from bayesreg.errors import BayesregError
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.families.response import Response
from bayesreg.families.wrapper import WrappedFamily
from bayesreg.parts.predictors import Predictor

# By parameter, each predictor's standard normal score.
Scores = Mapping[str, float]

_REACH = 6.25  # Scores further out hold less than 1e-9 of the groups.
_MOST_GROWTH = 30.0  # An exponential moves the mass out to Z = s. Past this, its mean overflows anyway.
_FIRST_STEP, _HALVINGS = 1.25, 6
# Halving the trapezoid rule's step about squares its error, so a change this small leaves about 1e-8.
_SETTLED, _NEGLIGIBLE = 1e-4, 1e-4
_MOST_NESTED = 2  # More predictors than this share one set of Sobol points.
_SOBOL_POINTS = 2048


def integrates(encoded: EncodedRows) -> bool:
    return any(values is not None for rows in encoded.predictors for values in rows.integrated)


def averaged_quantity(quantity: Quantity, values: Array, encoded: EncodedRows, response: Response) -> Array:
    """Rows by draws, after any categories. Group terms that the rows mark as ``integrated`` are averaged over."""
    outcome = quantity.distribution(values, encoded, response)
    if quantity.is_linear or quantity.kind == "link" or not integrates(encoded):
        return quantity(outcome)
    sds = group_sds(quantity, values, encoded)
    if quantity.subject in sds and (eta := _equivalent_eta(quantity, outcome.eta, sds[quantity.subject])) is not None:
        outcome = outcome.at(eta)
        del sds[quantity.subject]
    return over_groups(lambda of_group, _: quantity(of_group), quantity, outcome, sds)


def _equivalent_eta(quantity: Quantity, eta: Array, sd: Array) -> Array | None:
    """Where there is a closed form: the linear predictor at which a typical group has the population's value."""
    link, transform, family = quantity.link, quantity.transform, quantity.family
    if quantity.is_truncated or quantity.is_of_categories or link.is_bounded:
        return None
    if transform is not None:  # E exp(r (eta + s Z)) = exp(r (eta + r s² / 2))
        return eta + transform.rate * sd**2 / 2 if transform.rate is not None and link.name == "identity" else None
    # The counts beyond a hurdle are never zero, so their mean is not proportional to exp(eta).
    counts_beyond_hurdle = family.discrete and any(each.stands_apart for each in family.parameters)
    if link.name == "log" and (quantity.follows_link or not counts_beyond_hurdle):
        return eta + sd**2 / 2
    if link.name == "probit" and quantity.follows_link:
        return eta / np.sqrt(1 + sd**2)
    return None


def _loadings(predictor: Predictor, values: Array, encoded: EncodedRows) -> list[Array]:
    """For each term that is integrated out, z' L as columns by rows by draws, where L L' is its effects' covariance."""
    terms = zip(predictor.groups, encoded.predictors[predictor.number].integrated, strict=False)
    return [z @ group.covariance_root(values).transpose(2, 1, 0) for group, z in terms if z is not None]


def group_sds(quantity: Quantity, values: Array, encoded: EncodedRows) -> dict[str, Array]:
    """By parameter, s as rows by draws."""
    return {
        predictor.parameter: np.sqrt(sum(np.sum(each**2, axis=0) for each in loadings))
        for predictor in quantity.predictors
        if (loadings := _loadings(predictor, values, encoded))
    }


def sd_slope(predictor: Predictor, values: Array, encoded: EncodedRows, slopes: EncodedRows, sd: Array) -> Array:
    """How fast s moves when z moves at the rate of its ``slopes``."""
    pairs = zip(_loadings(predictor, values, encoded), _loadings(predictor, values, slopes), strict=True)
    return sum(np.sum(loading * rate, axis=0) for loading, rate in pairs) / np.where(sd > 0, sd, 1.0)


def over_groups(
    function: Callable[[OutcomeDistribution, Scores], Array], quantity: Quantity, typical: OutcomeDistribution,
    sds: Mapping[str, Array],
) -> Array:  # fmt: skip
    """The mean of ``function``, which takes one group's distribution and the scores of that group."""

    def at(scores: Scores) -> Array:
        outcome = typical
        for parameter, score in scores.items():
            outcome = quantity.moved(outcome, parameter, score * sds[parameter])
        return function(outcome, scores)

    def nested(scores: Scores) -> Array:
        if len(scores) == len(sds):
            return at(scores)
        parameter = list(sds)[len(scores)]
        growth = min(float(np.nanmax(sds[parameter], initial=0)), _MOST_GROWTH) if quantity.is_unbounded else 0.0
        return _normal_mean(lambda score: nested({**scores, parameter: score}), _REACH + growth)

    with np.errstate(over="ignore", invalid="ignore"):
        if len(sds) <= _MOST_NESTED:
            return nested({})
        points = _sobol_scores(len(sds))
        return np.asarray(sum(at(dict(zip(sds, point, strict=True))) for point in points)) / len(points)


def _normal_mean(function: Callable[[float], Array], reach: float) -> Array:
    """By the trapezoid rule, with ever finer steps. Gauss and Hermite's nodes are too far apart for a large s."""

    def weighted(scores: Array) -> tuple[Array, float]:
        weights = np.exp(-(scores**2) / 2)
        terms = (weight * function(score) for weight, score in zip(weights, scores, strict=True))
        return functools.reduce(np.add, terms), weights.sum()

    count, step = int(np.ceil(reach / _FIRST_STEP)), _FIRST_STEP
    total, mass = weighted(step * np.arange(-count, count + 1))
    for _ in range(_HALVINGS):
        before = total / mass
        between, mass_between = weighted(step * (np.arange(-count, count) + 0.5))
        total, mass, count, step = total + between, mass + mass_between, 2 * count, step / 2
        sizes = np.abs(total / mass)
        floor = _NEGLIGIBLE * min(np.max(sizes, initial=0, where=np.isfinite(sizes)), 1.0)
        if not np.any(np.abs(total / mass - before) > _SETTLED * (sizes + floor)):
            break
    return total / mass


@functools.cache
def _sobol_scores(dimensions: int) -> Array:
    """Points by dimensions, with a mean of exactly 0 and a covariance of exactly the identity."""
    from scipy.stats import qmc  # Slow to import.

    half = special.ndtri(qmc.Sobol(dimensions, seed=0).random(_SOBOL_POINTS // 2))
    scores = np.vstack([half, -half])
    return np.linalg.solve(np.linalg.cholesky(scores.T @ scores / len(scores)), scores.T).T


def check_finite_average(quantity: Quantity) -> None:
    """Refuse a mean that some groups make so large that the population has none."""
    if quantity.kind != "mean":
        return
    family = quantity.family
    while isinstance(family, WrappedFamily):
        family = family.inner
    of_log = family.is_for_times or (quantity.transform is not None and quantity.transform.rate is not None)
    spreads = [each.name for each in family.parameters if each.governs == "spread"]
    for predictor in quantity.predictors:
        if not predictor.groups or (quantity.is_truncated and quantity.additions.upper is not None):
            continue
        if predictor.parameter == quantity.subject and quantity.falls_with_eta:
            cause = "under the inverse link some groups' linear predictors reach zero"
        elif predictor.parameter != quantity.subject and predictor.parameter in spreads and of_log:
            cause = f"it grows too fast with {predictor.parameter}, which has group effects"
        else:
            continue
        raise BayesregError(
            f"The mean over the population of groups is infinite: {cause}. Use groups=False for a typical group."
        )


def in_new_groups(encoded: EncodedRows, labels: Indices) -> EncodedRows:
    """A new observation from the population is from a new group. Rows with one of the ``labels`` share theirs."""

    def changed(rows: PredictorRows) -> PredictorRows:
        if not rows.integrated:
            return rows
        terms = zip(rows.groups, rows.integrated, strict=True)
        groups = tuple(part if z is None else GroupRows(-1 - labels, z) for part, z in terms)
        return replace(rows, groups=groups, integrated=())

    return replace(encoded, predictors=tuple(map(changed, encoded.predictors)))
