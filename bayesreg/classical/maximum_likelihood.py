"""Maximum likelihood for any family."""

import math
from dataclasses import replace

import numpy as np

from bayesreg.arguments import Array
from bayesreg.classical.clusters import Clusters
from bayesreg.classical.estimates import Estimates, check_estimable, check_some_interval
from bayesreg.classical.least_squares import fit_least_squares
from bayesreg.classical.sandwich import choose_covariance, describe_errors, meat_root, plain_factor, unit_scores
from bayesreg.classical.weighted_rows import weighted_rows
from bayesreg.errors import listing
from bayesreg.likelihood.free_scale import extras_from_free, extras_to_free
from bayesreg.likelihood.maxima import best_maximum
from bayesreg.likelihood.newton import Likelihoods, Maxima, hold, inverse_root
from bayesreg.spec import Spec


def likelihood_of(spec: Spec, basis: Array | None = None) -> Likelihoods:
    """The spec's likelihood, over its own columns or over another orthonormal ``basis``."""
    if basis is None:
        basis = spec.factorization.orthonormal(spec.encoded.mean.matrix)
    return Likelihoods(
        spec.family, basis, spec.encoded.mean.offset, spec.response.compact(), spec.y[None], np.ones((1, 1))
    )


def reported_values(spec: Spec, points: Array) -> Array:
    """Points over the spec's orthonormal basis, as the parameters users see."""
    qr, count = spec.factorization, spec.coefficient_count
    return np.hstack([qr.uncenter(points[:, :count] @ qr.inverse.T), extras_from_free(spec.family, points[:, count:])])


def point_of(fit: Estimates) -> Array:
    """The inverse of ``reported_values``."""
    qr, count = fit.spec.factorization, fit.spec.coefficient_count
    centered = fit.values[:count] + (fit.values[:count] @ qr.shift) * qr.constant
    return np.append(qr.triangle[:-1, :-1] @ centered, extras_to_free(fit.spec.family, fit.values[count:]))


def pearson_dispersion(spec: Spec, eta: Array) -> float:
    fit = spec.family.at(eta, [1.0], spec.response)
    return float(np.sum((spec.y - fit.expected()) ** 2 / fit.variance())) / (len(spec) - spec.coefficient_count)


def fit_maximum_likelihood(spec: Spec, cov: str = "classical", clusters: Clusters | None = None) -> Estimates:
    fitter = fit_least_squares if spec.least_squares else _maximize
    fit = fitter(spec, choose_covariance(cov, clusters), clusters)
    check_some_interval(fit)
    return fit


def _maximize(spec: Spec, cov: str, clusters: Clusters | None) -> Estimates:
    family, count = spec.family, spec.coefficient_count
    check_estimable(spec)
    problem = likelihood_of(spec)
    maximum, _ = best_maximum(problem)
    values = reported_values(spec, maximum.points)[0]

    eta, free = problem.split(maximum.points)
    with np.errstate(all="ignore"):
        derivatives = problem.derivatives(eta, free, problem.rows(eta, free))
    information = problem.gradient_and_information(derivatives)[1][0]
    low, high = problem.edges()
    # A likelihood that is flat this close to an edge is still rising towards it.
    at_edge = (maximum.points[0] < low + 2) | (maximum.points[0] > high - 2)
    root = inverse_root(hold(information, at_edge), count) * ~at_edge[:, None]
    sandwich = None
    if cov != "classical":
        rows = weighted_rows(spec, values)
        sandwich, scores = unit_scores(spec, rows, cov, clusters)
        factor = plain_factor(spec, rows, cov, clusters)
        of_extras = [score[0] * factor for score in derivatives.scores[1:]]
        if clusters is not None:
            of_extras = [clusters.totals(score) for score in of_extras]
        root = root @ meat_root(np.column_stack([scores @ rows.triangle, *of_extras]) @ root)
    elif family.pearson_dispersion:
        root[:count] *= math.sqrt(pearson_dispersion(spec, eta[0]) * values[count])
    root[:count] = spec.factorization.inverse @ root[:count]
    df = len(spec) - count if family.pearson_dispersion else math.inf
    fit = Estimates(
        spec, values, root, clusters.count - 1 if clusters else df, describe_errors(cov, clusters), sandwich=sandwich
    )
    return _with_trouble(fit, maximum, np.flatnonzero(at_edge).tolist())


def _with_trouble(fit: Estimates, maximum: Maxima, at_edge: list[int]) -> Estimates:
    spec, count = fit.spec, fit.spec.coefficient_count
    causes = [
        f"{extra.name} has no estimate inside its range: {extra.at_edge}."
        for extra in (spec.scalars[index - count] for index in at_edge)
    ]
    diverging: list[int] = []
    if maximum.separated[0]:
        qr = spec.factorization
        moves = np.abs(reported_values(spec, maximum.drift)[0, :count]) * np.linalg.norm(
            qr.raw_triangle[:, :-1], axis=0
        )
        diverging = np.flatnonzero(moves > 1e-4 * moves.max()).tolist()
        causes.append(
            "The data show separation: some rows can be predicted perfectly, so "
            f"{listing(spec.labels[k] for k in diverging)} "
            f"{'has' if len(diverging) == 1 else 'have'} no finite estimate. Use sample(), where the priors "
            "keep it finite."
        )
    return replace(fit, unbounded=(*diverging, *at_edge), trouble=" ".join(causes))
