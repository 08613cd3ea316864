"""Maximum likelihood for any family, with a formula for any of its parameters."""

import math
from dataclasses import replace

import numpy as np

from bayesreg.arguments import Array
from bayesreg.classical import trouble
from bayesreg.classical.centering import from_bases
from bayesreg.classical.cluster_jackknife import jackknifed_root
from bayesreg.classical.clusters import Clusters
from bayesreg.classical.counting import case_total, residual_df
from bayesreg.classical.estimates import Estimates, check_estimable, check_some_interval, has_small_sample_widening
from bayesreg.classical.least_squares import fit_least_squares
from bayesreg.classical.points import likelihood_of, reported_values, with_thresholds_moved
from bayesreg.classical.sandwich import (
    Sandwich,
    choose_covariance,
    describe_errors,
    meat_root,
    score_factor,
    unit_scores,
)
from bayesreg.classical.weighted_rows import weighted_rows
from bayesreg.likelihood.curvature import Curvature, curvature_at
from bayesreg.likelihood.maxima import all_maxima
from bayesreg.spec import Spec


def has_pearson_dispersion(spec: Spec) -> bool:
    """Whether errors are scaled as in R's glm, with t and F tests. A formula for the dispersion has no such scale."""
    return spec.family.pearson_dispersion and not spec.several_formulas


def pearson_dispersion(spec: Spec, eta: Array) -> float:
    fit = spec.family.at(eta, [1.0], spec.response)
    return case_total(spec, (spec.y - fit.expected()) ** 2 / fit.variance()) / residual_df(spec)


def fit_maximum_likelihood(spec: Spec, cov: str = "classical", clusters: Clusters | None = None) -> Estimates:
    fitter = fit_least_squares if spec.least_squares else _maximize
    fit = fitter(spec, choose_covariance(cov, clusters), clusters)
    check_some_interval(fit)
    return fit


def _maximize(spec: Spec, cov: str, clusters: Clusters | None) -> Estimates:
    check_estimable(spec)
    problem = likelihood_of(spec)
    found, heights = all_maxima(problem)
    if not np.isfinite(heights).any():
        raise trouble.no_maximum(spec, problem, found)
    maximum = found.only(int(np.argmax(heights)))
    trouble.check_noise_ratio(spec, problem, maximum.points)
    values, curvature = reported_values(spec, maximum.points)[0], curvature_at(problem, maximum)
    unbounded, causes = trouble.unbounded_parameters(spec, problem, curvature)
    if spec.family.thresholds_replace_intercept:
        unbounded, causes = trouble.with_open_thresholds(spec, problem, maximum, unbounded, causes)
    if spec.several_formulas and not spec.family.has_one_peak:
        causes += trouble.describe_other_peaks(spec, problem, found, heights, curvature.root)

    root, sandwich = curvature.root, None
    if cov != "classical":
        scores, sandwich = _robust_scores(spec, values, curvature, cov, clusters)
        root = root @ meat_root(scores @ root)
    elif has_pearson_dispersion(spec):
        (precision,) = values[spec.blocks.scalars]
        root[spec.blocks.coefficients] *= math.sqrt(pearson_dispersion(spec, curvature.linear[0][0]) * precision)
    df = math.inf
    if has_pearson_dispersion(spec) or has_small_sample_widening(spec, cov):
        df = max(residual_df(spec), 1)
    if clusters is not None:
        df = clusters.count - 1
    errors = describe_errors(cov, clusters)
    root = with_thresholds_moved(spec, from_bases(spec, root.T)).T
    fit = Estimates(spec, values, root, df, errors, unbounded, " ".join(causes), sandwich)
    if cov == "CR2" and spec.several_formulas and not fit.separated:
        return replace(fit, root=jackknifed_root(fit, curvature, scores))
    return fit


def _robust_scores(
    spec: Spec, values: Array, curvature: Curvature, cov: str, clusters: Clusters | None
) -> tuple[Array, Sandwich]:
    """S, with each row's or cluster's scores. The covariance is V S'S V, where V is the model's own."""
    rows = weighted_rows(spec, values)
    sandwich, scores = unit_scores(spec, rows, cov, clusters)
    factor = np.atleast_1d(score_factor(spec, rows, cov, clusters))[: len(spec)]  # Scalars take the mean's.
    of_scalars = [score[0] * factor for score in curvature.derivatives.scores[len(spec.predictors) :]]
    if clusters is not None:
        of_scalars = [clusters.totals(score) for score in of_scalars]
    return np.column_stack([scores @ rows.triangle, *of_scalars]), sandwich
