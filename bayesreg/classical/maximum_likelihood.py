"""Maximum likelihood for any family, with a formula for any of its parameters."""

import math
from dataclasses import replace

import numpy as np

from bayesreg.arguments import Array
from bayesreg.classical import trouble
from bayesreg.classical.centering import from_bases
from bayesreg.classical.cluster_jackknife import jackknifed_root
from bayesreg.classical.clusters import Clusters
from bayesreg.classical.counting import case_total, has_other_formulas, residual_df
from bayesreg.classical.estimates import Estimates, check_estimable, check_some_interval, has_small_sample_widening
from bayesreg.classical.least_squares import fit_least_squares
from bayesreg.classical.points import likelihood_of, reported_values, with_thresholds_moved
from bayesreg.classical.sandwich import (
    Meat,
    Sandwich,
    choose_covariance,
    cross_products,
    describe_errors,
    root_of,
    score_factor,
    unit_scores,
)
from bayesreg.classical.weighted_rows import weighted_rows
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.likelihood.curvature import Curvature, curvature_at
from bayesreg.likelihood.likelihoods import Likelihoods
from bayesreg.likelihood.maxima import all_maxima
from bayesreg.spec import Spec


def has_pearson_dispersion(spec: Spec) -> bool:
    """Whether errors are scaled as in R's glm, with t and F tests. A formula for the dispersion has no such scale."""
    return spec.family.pearson_dispersion and not spec.several_formulas


def pearson_dispersion(spec: Spec, eta: Array) -> float:
    return _mean_squared_pearson(spec, spec.family.at(eta, [1.0], spec.response))


def _mean_squared_pearson(spec: Spec, fit: OutcomeDistribution) -> float:
    return case_total(spec, (spec.y - fit.expected()) ** 2 / fit.variance()) / residual_df(spec)


def fit_maximum_likelihood(
    spec: Spec, cov: str = "classical", clusters: Clusters | None = None, meat: Meat = cross_products
) -> Estimates:
    fitter = fit_least_squares if spec.least_squares else _maximize
    fit = fitter(spec, choose_covariance(cov, clusters), clusters, meat)
    check_some_interval(fit)
    return fit


def _maximize(spec: Spec, cov: str, clusters: Clusters | None, meat: Meat) -> Estimates:
    check_estimable(spec)
    problem = likelihood_of(spec)
    found, heights = all_maxima(problem)
    if not np.isfinite(heights).any():
        raise trouble.no_maximum(spec, problem, found)
    maximum = found.only(int(np.argmax(heights)))
    trouble.check_within_range(spec, problem, maximum)
    trouble.check_truncation_holds_mass(spec, problem, maximum.points)
    trouble.check_noise_ratio(spec, problem, maximum.points)
    values, curvature = reported_values(spec, maximum.points)[0], curvature_at(problem, maximum)
    unbounded, causes = trouble.unbounded_parameters(spec, problem, curvature)
    if spec.family.thresholds_replace_intercept:
        unbounded, causes = trouble.with_open_thresholds(spec, problem, maximum, unbounded, causes)
    if spec.several_formulas and not spec.family.has_one_peak:
        causes += trouble.describe_other_peaks(spec, problem, found, heights, curvature.root)

    root, sandwich = curvature.root, None
    if cov != "classical":
        scores, sandwich = _robust_scores(spec, problem, values, curvature, cov, clusters)
        root = root @ root_of(meat(scores @ root))
    elif has_pearson_dispersion(spec):
        root[spec.blocks.coefficients] *= math.sqrt(_mean_squared_pearson(spec, spec.distribution(values)))
    df = math.inf
    if has_pearson_dispersion(spec) or has_small_sample_widening(spec, cov):
        df = max(residual_df(spec), 1)
    if clusters is not None:
        df = clusters.count - 1
    errors = describe_errors(cov, clusters)
    root = with_thresholds_moved(spec, from_bases(spec, root.T)).T
    fit = Estimates(spec, values, root, df, errors, unbounded, " ".join(causes), sandwich)
    if cov == "CR2" and has_other_formulas(spec) and not fit.separated:
        return replace(fit, root=jackknifed_root(fit, curvature, scores))
    return fit


def _robust_scores(
    spec: Spec, problem: Likelihoods, values: Array, curvature: Curvature, cov: str, clusters: Clusters | None
) -> tuple[Array, Sandwich]:
    """S, with each row's or cluster's scores. The covariance is V S'S V, where V is the model's own."""
    rows = weighted_rows(spec, values)
    sandwich, scores = unit_scores(spec, rows, cov, clusters)
    factor = np.atleast_1d(score_factor(spec, rows, cov, clusters))[: len(spec)]  # Scalars take the mean's.
    factor = factor * (np.sqrt(problem.counts[0]) if clusters is None else problem.counts[0])
    of_scalars = [score[0] * factor for score in curvature.derivatives.scores[len(spec.predictors) :]]
    if clusters is not None:
        of_scalars = [clusters.totals(score) for score in of_scalars]
    scores = np.column_stack([scores @ rows.triangle, *of_scalars])
    if not spec.family.thresholds_replace_intercept:
        return scores, sandwich
    # The thresholds' scores add up to minus the constant's. Each takes its share of how that one was corrected.
    count = spec.coefficient_count
    of_coefficients, of_constant, of_thresholds = np.hsplit(scores, [count, count + 1])
    excess = of_constant * math.sqrt(spec.factorization.total_weight) + of_thresholds.sum(axis=1, keepdims=True)
    shares = problem.gradient_and_information(curvature.derivatives)[1][0, count:, count:].sum(axis=0)
    return np.hstack([of_coefficients, of_thresholds - excess * shares / shares.sum()]), sandwich
