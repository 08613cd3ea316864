"""The prior, and the posterior of a model without group terms, as problems in which NUTS moves every parameter."""

import numpy as np
from scipy.linalg import block_diag, solve_triangular

from bayesreg.arguments import Array
from bayesreg.bayes.clusters import cluster_fits
from bayesreg.bayes.engine import Density
from bayesreg.bayes.factors import likelihood_factors, places_without_jacobian, prior_factors
from bayesreg.bayes.kernel.target import LinearInput, Target, Whitening
from bayesreg.bayes.likelihood_peaks import fits_at_peaks
from bayesreg.bayes.modes import peaks
from bayesreg.bayes.prior_draws import with_prior_effects
from bayesreg.bayes.problem import Problem, heavy_tailed_priors, start_at
from bayesreg.bayes.quadratics import first_quadratic, inside, quadratic_at, sampled_scalars
from bayesreg.bayes.rows import ReducedRows
from bayesreg.design.factorization import upper_triangle
from bayesreg.likelihood.penalized import NormalPrior, Regression
from bayesreg.likelihood.starts import resistant_starts, side_fits, trusting_fits
from bayesreg.spec import Spec

_FULL_TRUST = 1e4  # Beside data weighted this much, the priors do not count.
_MOST_HALVINGS_OF_TRUST = 40


def kernel_target(spec: Spec, rows: ReducedRows | None) -> Target:
    """Without ``rows`` the likelihood is off."""
    priors, places, factors = spec.priors, _places(spec), []
    if rows is not None:
        inputs = [
            LinearInput(predictor.coefficients.indices, part.matrix, part.offset)
            for predictor, part in zip(spec.predictors, rows.encoded.predictors, strict=True)
        ]
        factors += likelihood_factors(spec, rows, inputs, places)
    factors += prior_factors(priors.factors, places, len(places))
    free = places_without_jacobian(spec, places)
    return Target(factors, priors.bounds.lower, priors.bounds.upper, without_jacobian=free)


def _places(spec: Spec) -> dict[int, int]:
    """The target's parameters are the model's, in their order."""
    return {index: index for index in range(len(spec.parameters))}


def prior_problem(spec: Spec, target: Density) -> Problem:
    """The priors with the likelihood off."""
    center, whitener = spec.priors.normal_approximation
    later = range(spec.coefficient_count, target.dimension)
    centers, scales = np.reshape([spec.priors.marginal(index).location_and_scale for index in later], (-1, 2)).T
    centers[[spec.parameters[index].role == "cor" for index in later]] = 0.5  # The share of no correlation.
    theta, sizes = np.append(center, centers), np.append(center, scales)
    if len(gaps := np.diff(np.sort(theta[spec.blocks.thresholds]))):
        later_thresholds = slice(spec.blocks.thresholds.start + 1, spec.blocks.thresholds.stop)
        theta[later_thresholds] = sizes[later_thresholds] = gaps + sizes[later_thresholds] / len(gaps)
    start = start_at(target, theta, block_diag(np.linalg.inv(whitener), np.diag(sizes[len(center) :])))
    return Problem(target, [start], {}, lambda values, rng: with_prior_effects(spec, values, rng))


def posterior_problem(spec: Spec, rows: ReducedRows, target: Density) -> Problem:
    def complete(values: Array, _rng: np.random.Generator) -> Array:
        if spec.blocks.with_role("thresholds"):
            values = values.copy()
            spec.blocks.from_sampled_in_place(values)
        return values

    return Problem(target, _starts(spec, rows, target), _places(spec), complete, heavy_tailed_priors(spec))


def _starts(spec: Spec, rows: ReducedRows, target: Density) -> list[Whitening]:
    """Where to climb from.

    When prior and data conflict there can be a mode near the data and another near the prior, with the
    dispersion inflated. All such modes lie near the path traced by trusting the data less and less, so
    climb from both of its ends and from every peak between.
    """
    regression, of_mean = rows.regression(spec.family), spec.mean.coefficients.places
    center, whitener = spec.priors.normal_approximation
    prior, data = np.column_stack([whitener, whitener @ center]), first_quadratic(spec, rows)

    def start(data: Array, trust: float = 1.0, parameters: Array | None = None) -> tuple[Whitening, Array]:
        triangle = upper_triangle(np.vstack([data * trust, prior]))
        root = solve_triangular(triangle[:-1, :-1], np.eye(len(center)), check_finite=False)
        coefficients = root @ triangle[:-1, -1]
        coefficients[of_mean] = inside(regression, coefficients[of_mean])
        if parameters is None:
            parameters = regression.parameters_at(regression.columns @ coefficients[of_mean] + regression.offset)
        scalars, sizes = sampled_scalars(spec, parameters)
        whole = np.zeros((target.dimension,) * 2)
        whole[spec.blocks.coefficients, spec.blocks.coefficients] = root * max(1.0, trust)
        whole[spec.blocks.scalars, spec.blocks.scalars] = np.diag(sizes / np.sqrt(spec.case_count + 1))
        return start_at(target, np.append(coefficients, scalars), whole), coefficients

    if _passes_through_all_amounts(spec):
        neutral = np.array(spec.family.neutral_parameters())
        return [start(quadratic_at(spec, rows, center[of_mean], neutral), parameters=neutral)[0]]
    first, coefficients = start(data)
    fits = [*trusting_fits(regression, coefficients[of_mean]), *_resistant(spec, regression, coefficients[of_mean])]
    sides = side_fits(regression, coefficients[of_mean], [part.matrix for part in rows.encoded.predictors[1:]])
    sides += fits_at_peaks(spec, rows)
    others = [start(quadratic_at(spec, rows, fit))[0] for fit in fits]
    others += [start(quadratic_at(spec, rows, side.coefficients, side.parameters))[0] for side in sides]
    mean_prior = NormalPrior(center[of_mean], whitener[:, of_mean])
    for cluster in cluster_fits(spec, regression, mean_prior, fits):
        near_cluster = quadratic_at(spec, rows, cluster.coefficients, cluster.parameters)
        others.append(start(near_cluster, parameters=cluster.parameters)[0])
    if len(spec.priors.defaults) == len(spec.parameters):
        return [first, *others]
    path = [first]
    if sum(factorization.rank for factorization in spec.factorizations) == len(center):
        path.insert(0, start(data, _FULL_TRUST)[0])
    for halving in range(1, _MOST_HALVINGS_OF_TRUST):
        if np.linalg.norm(whitener @ (coefficients - center)) < 1:
            break
        whitening, coefficients = start(data, 0.5**halving)
        path.append(whitening)
    return [path[k] for k in sorted({0, *peaks(target, path), len(path) - 1})] + others


def _passes_through_all_amounts(spec: Spec) -> bool:
    """Whether so few rows lie between a hurdle's zeros, or the ends of a share, that a rough fit leaves them no spread.

    No climb returns from such a start, so that at the priors' centre takes its place.
    """
    if spec.family.discrete or spec.least_squares:
        return False
    at_an_end = (spec.y == spec.family.support[0]) | (spec.y == spec.family.support[1])
    return bool(at_an_end.any() and np.count_nonzero(~at_an_end) <= spec.mean.coefficients.count)


def _resistant(spec: Spec, rows: Regression, near: Array) -> list[Array]:
    """The default priors were checked against resistant fits, which serve again unless a coefficient is fixed."""
    qr = spec.factorization
    if not spec.family.resists_outliers or spec.priors.fixed.any() or not qr.rank == len(near) < len(spec):
        return resistant_starts(rows, near)
    fits = np.zeros((len(spec.defaults.resistant_fits), len(spec.parameters)))
    fits[:, spec.mean.coefficients.places] = qr.uncenter(spec.defaults.resistant_fits @ qr.inverse.T)
    return list(spec.priors.centered(fits)[:, spec.mean.coefficients.places])
