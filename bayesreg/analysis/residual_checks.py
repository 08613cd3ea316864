"""Tests on quantile residuals and on simulated data, each with the size of the departure."""

from dataclasses import replace

import numpy as np
from scipy import special

from bayesreg.analysis.curvature_check import check_curvature
from bayesreg.analysis.directions import MAX_PREDICTORS, predictor_atoms
from bayesreg.analysis.efficient_scores import RowScores, Signal
from bayesreg.analysis.findings import HETEROGENEITY, Finding
from bayesreg.analysis.predictive_checks import Replicates, over_replicates
from bayesreg.analysis.proportional_odds import check_proportional_odds
from bayesreg.analysis.residuals import PlugIn, normal_scores
from bayesreg.analysis.row_order import outside_blocks, sorted_by_outcome
from bayesreg.analysis.serial_correlation import LagOne, lag_one
from bayesreg.analysis.successions import FEWEST_PAIRS, successions
from bayesreg.analysis.unequal_spread import check_unequal_spread
from bayesreg.arguments import Array, Mask
from bayesreg.classical.clusters import Clusters

_OUTLYING = 0.002
_SIZE_PER_SCORE = (1 - 2 / np.pi) / np.sqrt(2 / np.pi)  # The variance of a standard normal's size, over its mean.
_GENERAL_REMEDIES = {
    "uniformity": "look at plot.quantile_residuals() for the shape, and consider another family",
    "dispersion": "look for a missing predictor, or for groups among the rows",
    "zeros": "consider modelling whether the outcome is zero on its own",
    "outliers": "look at the rows with the most extreme residuals('quantile')",
}


def check_residuals(
    model: PlugIn, clusters: Clusters | None, simulations: int, seed: int
) -> tuple[list[Finding], list[str]]:
    """The tests that apply, and a sentence for each thing that was left untested.

    The parameters were fitted to these rows, so most of the tests err towards not rejecting.
    """
    if clusters is not None and model.spec.frequencies is not None:
        clusters = replace(clusters, codes=clusters.codes[model.spec.case_rows("check_residuals()")])
    is_table, model = model.spec.frequencies is not None, model.of_cases("check_residuals()")
    spec = model.spec
    uniform = model.uniform_residuals(seed)
    scores, zero = normal_scores(uniform), model.zeros(uniform)
    sharpest = RowScores(model, seed) if model.shows_ranges else scores
    findings = [_uniformity(model, uniform), *_spread_and_zeros(model, scores, sharpest, zero, simulations, seed)]
    if not spec.family.predictor_for_each_category:  # The first and last of those are no extremes.
        findings.append(_outliers(model, uniform))
    serial: list[Finding] = []
    if is_table:
        untested = ["Rows that count several cases have no order in time, so serial correlation is not tested."]
    else:
        serial, untested = _serial_correlation(model, clusters, scores)
    if spec.family.thresholds_replace_intercept:
        of_odds, left_out = check_proportional_odds(model, simulations, seed)
        findings, untested = findings + of_odds, untested + left_out
    if (numeric := len(spec.numeric_ranges)) > MAX_PREDICTORS:
        untested.append(f"Curvature is tested along the first {MAX_PREDICTORS} of {numeric:,} predictors.")
    unequal, without_directions = check_unequal_spread(model, sharpest, zero, clusters)
    untested += without_directions
    if unequal and (atoms := len(predictor_atoms(spec))) > MAX_PREDICTORS:
        untested.append(f"Unequal spread is looked for along the first {MAX_PREDICTORS} of {atoms:,} predictors.")
    return findings + check_curvature(model, sharpest) + unequal + serial, untested


def _spread_and_zeros(
    model: PlugIn, scores: Array, sharpest: Array | RowScores, zero: Mask, simulations: int, seed: int
) -> list[Finding]:
    spec, family, additions = model.spec, model.spec.family, model.spec.design.additions
    if family.has_categories or (family.takes_trials and spec.response.trials.max() == 1):
        return []  # The categories' chances fix all else.
    if family.discrete:
        return _counts(model, sharpest, zero, simulations, seed)
    if additions.errors is not None and not additions.keeps_sigma:
        return [_heterogeneity(model, scores, additions.errors.text)]
    return [_score_dispersion(model, scores)]


def _finding(model: PlugIn, name: str, observed: float, expected: float, p_value: float, departure: str) -> Finding:
    too_little = name in ("dispersion", "zeros") and observed < expected
    remedy = model.spec.family.remedies.get(name, _GENERAL_REMEDIES[name])
    if too_little:
        remedy = "the model allows more than the data show; check for overfitting, or for a bound on the outcome"
    return Finding(name, float(observed), float(expected), min(1.0, float(p_value)), departure, remedy)


def _uniformity(model: PlugIn, uniform: Array) -> Finding:
    """Kolmogorov and Smirnov's test, with Stephens's small-sample scaling."""
    rows = len(uniform)
    gaps = np.sort(uniform) - np.arange(rows) / rows
    distance, scale = max(gaps.max(), 1 / rows - gaps.min()), np.sqrt(rows) + 0.12 + 0.11 / np.sqrt(rows)
    words = f"the residuals' distribution is up to {distance:.1%} away from uniform"
    return _finding(
        model, "uniformity", distance, special.kolmogi(0.5) / scale, special.kolmogorov(distance * scale), words
    )


def _dispersion(model: PlugIn, ratio: float, p_value: float) -> Finding:
    return _finding(model, "dispersion", ratio, 1.0, p_value, f"the variance is {ratio:.3g} times the model's")


def _score_dispersion(model: PlugIn, scores: Array) -> Finding:
    total, df = float(scores @ scores), model.spare_rows
    # The family's own dispersion was fitted, by df or by n; either is as expected.
    p_value = 2 * min(special.chdtr(df, total), special.chdtrc(len(scores), total))
    return _dispersion(model, total / df, p_value)


def _censored_dispersion(model: PlugIn, sizes: Signal) -> Finding:
    """The ratio is one Newton step: a residual's size grows as the root of its variance."""
    everywhere = np.ones(len(sizes.values))
    score, total = sizes.score(everywhere), float(sizes.values.sum())
    log_ratio = 2 * _SIZE_PER_SCORE * score**2 / total if total else 0.0
    return _dispersion(model, float(np.exp(np.clip(log_ratio, -10, 10))), float(2 * special.ndtr(-abs(score))))


def _heterogeneity(model: PlugIn, scores: Array, errors: str) -> Finding:
    """Cochran's Q."""
    if model.spec.family.exponential:  # These are the scores, but not cut off far out.
        scores = model.residuals("pearson", 0)
    total, df = float(scores @ scores), model.spare_rows
    words = f"the variance is {total / df:.3g} times what the known errors explain (Q = {total:,.4g} on {df:,} df)"
    remedy = f"write se({errors}, sigma = TRUE), or give each row an effect, as in (1 | study)"
    return Finding(HETEROGENEITY, total / df, 1.0, float(special.chdtrc(df, total)), words, remedy)


def _two_sided(observed: float, simulated: Array) -> float:
    return 2 * (1 + min(np.sum(simulated >= observed), np.sum(simulated <= observed))) / (1 + len(simulated))


def _counts(model: PlugIn, scores: Array | RowScores, zero: Mask, simulations: int, seed: int) -> list[Finding]:
    spec = model.spec
    precision = 1 / np.maximum(model.distribution.variance(), 1e-300)

    def statistics(y: Array) -> Array:
        return np.column_stack([(y - model.expected) ** 2 @ precision, np.count_nonzero(y == 0, axis=1)])

    def of_replicates(replicates: Replicates) -> Array:
        return statistics(replicates.y)

    simulated = over_replicates(model.as_sample(simulations, seed), seed, of_replicates)
    if model.is_censored and isinstance(scores, RowScores):
        findings = [_censored_dispersion(model, scores.sizes())]
    else:
        ratio = statistics(spec.y[None])[0, 0] / model.spare_rows
        findings = [_dispersion(model, ratio, _two_sided(ratio, simulated[:, 0] / len(spec)))]
    if np.any(spec.response.lower <= 0):
        zeros, expected = int(zero.sum()), float(model.distribution.cdf(np.zeros(len(spec))).sum())
        words = f"{zeros:,.0f} zeros where {expected:,.1f} are expected"
        findings.append(_finding(model, "zeros", zeros, expected, _two_sided(zeros, simulated[:, 1]), words))
    return findings


def _outliers(model: PlugIn, uniform: Array) -> Finding:
    rows, count = len(uniform), int(np.count_nonzero(np.abs(uniform - 0.5) > 0.5 - _OUTLYING / 2))
    words = f"{count:,} outside the central {1 - _OUTLYING:.1%} where {rows * _OUTLYING:,.1f} are expected"
    return _finding(model, "outliers", count, rows * _OUTLYING, special.bdtrc(count - 1, rows, _OUTLYING), words)


def _serial_correlation(model: PlugIn, clusters: Clusters | None, scores: Array) -> tuple[list[Finding], list[str]]:
    """Does a residual resemble the one before it? Bonferroni over the orders that may be that of time."""
    spec, tests, is_sorted, in_blocks = model.spec, [], False, 0
    for whole in successions(spec, clusters):
        if sorted_by_outcome(spec, whole):
            is_sorted = True
            continue
        succession = outside_blocks(spec, whole)
        if succession.among is not None:
            if len(succession.earlier) < FEWEST_PAIRS or sorted_by_outcome(spec, succession):
                is_sorted = True
                continue
            in_blocks = max(in_blocks, int(np.count_nonzero(~succession.among)))
        if test := lag_one(model, scores, succession):
            tests.append(test)
    untested = []
    if is_sorted:
        untested.append(
            "The rows seem to be sorted by the outcome, so their order was not tested for serial correlation. If they "
            "were observed one after another, put them in that order and add their time as a predictor."
        )
    elif in_blocks:
        untested.append(
            f"The rows seem to be partly sorted by the outcome: {in_blocks:,} with equal outcomes are stored together. "
            "Only the order of the others was tested for serial correlation."
        )
    if not tests:
        return [], untested
    worst = min(tests, key=lambda test: test.p_value)
    words = (
        f"successive residuals have a correlation of {worst.observed:.2f} where {worst.expected:z.2f} is expected, "
        + worst.succession.describe()
    )
    p_value, remedy = min(1.0, len(tests) * worst.p_value), _serial_remedy(worst, clusters)
    return [Finding("serial correlation", worst.observed, worst.expected, p_value, words, remedy)], untested


def _serial_remedy(test: LagOne, clusters: Clusters | None) -> str:
    succession, units = test.succession, test.succession.units
    if test.observed < test.expected:
        return "check for an outcome that is a difference of successive values, or for a cycle that the model lacks"
    if clusters is not None and units is not None and not succession.steps(clusters.codes).any():
        return (
            f"the errors are clustered by {clusters.name}, which allows for this in the coefficients' intervals; a "
            "missing trend or lag might predict better"
        )
    if units is None:
        return (
            "the intervals may be too narrow unless they are those of glm(cov='HAC'); a missing trend, season or "
            "grouping may be the cause"
        )
    if units.source == "factor":
        return f"the intervals may be too narrow, so add a missing trend or use glm(cluster={units.name!r})"
    return (
        f"the intervals may be too narrow, so let the trend in time vary by group, as in (time | {units.name}), or "
        "drop the group terms and give the groups to glm(cluster=...)"
    )
