"""Which rows and which columns carry a classical fit."""

import numpy as np
import pandas as pd

from bayesreg.arguments import Array
from bayesreg.classical.cr2 import FULL_LEVERAGE
from bayesreg.classical.estimates import Estimates
from bayesreg.classical.maximum_likelihood import has_pearson_dispersion, pearson_dispersion
from bayesreg.classical.points import likelihood_of, point_of
from bayesreg.design.factorization import upper_triangle
from bayesreg.errors import BayesregError
from bayesreg.likelihood.curvature import curvature_at
from bayesreg.likelihood.likelihoods import weighted_gram
from bayesreg.likelihood.newton import inverse_root, maximize
from bayesreg.memory import check_memory
from bayesreg.parts.predictors import Predictor

_LEAST_ROOM = 1e-6  # With less, there is no fit without the row. Differences give the curvature no more closely.


def _weighted_basis(fit: Estimates) -> Array:
    """An orthonormal basis of the design, weighted by each row's information."""
    spec = fit.spec
    basis, weights = spec.factorization.orthonormal(spec.encoded.mean.matrix), _weights(fit)
    if not spec.least_squares:  # Its QR was made with these very weights.
        basis = basis @ inverse_root(weighted_gram(basis, weights[None])[0])
    basis *= np.sqrt(weights)[:, None]
    return basis


def _weights(fit: Estimates) -> Array:
    spec = fit.spec
    return spec.response.weights if spec.least_squares else fit.distribution.information()


def hat_matrix(fit: Estimates) -> Array:
    """H, such that H y is the fitted y (less the offset; for a GLM, on the working scale)."""
    check_memory("The hat matrix", len(fit.spec), len(fit.spec), 1, "influence() gives its diagonal.")
    basis, root = _weighted_basis(fit), np.sqrt(_weights(fit))[:, None]
    return (basis / root) @ (basis * root).T


def influence_table(fit: Estimates) -> pd.DataFrame:
    """R's hatvalues, rstandard, rstudent and cooks.distance."""
    spec = fit.spec
    basis = _weighted_basis(fit)
    leverage = np.minimum(np.einsum("ij,ij->i", basis, basis), 1.0)
    room = np.where(leverage < FULL_LEVERAGE, 1 - leverage, np.nan)
    fitted = fit.distribution.as_in_glm()
    gap = spec.y - fitted.expected()
    squared = gap**2 * spec.response.weights if spec.least_squares else fitted.deviance(spec.y)
    with np.errstate(divide="ignore", invalid="ignore"):
        pearson = (gap / fitted.spread()) ** 2
        dispersion, without_row = 1.0, np.ones(1)
        if has_pearson_dispersion(spec):
            dispersion = pearson_dispersion(spec, fit.eta)
            without_row = (squared.sum() - squared / room) / (fit.df_residual - 1)
        columns = {
            "leverage": leverage,
            "standardized": np.sign(gap) * np.sqrt(squared / room / dispersion),
            "studentized": np.sign(gap) * np.sqrt((squared + leverage * pearson / room) / without_row),
            "cooks_distance": pearson * leverage / room**2 / (dispersion * spec.coefficient_count),
        }
    if spec.several_formulas:
        columns["cooks_distance"] = _cooks_distance_in_all_formulas(fit)
    return pd.DataFrame(columns, index=spec.table.index)


def _cooks_distance_in_all_formulas(fit: Estimates) -> Array:
    """d'I d / P, where I is the information about all P parameters, and d one Newton step to the fit without the row.

    The mean's part alone would miss a row that makes room for itself by raising its own sigma. Where I is the identity,
    let the row have the design A (a line for each linear predictor), the scores s and the curvature C. Then by
    Woodbury's identity d = A'(1 - C H)^-1 s, with H = A A'.
    """
    spec, problem = fit.spec, likelihood_of(fit.spec)
    curvature = curvature_at(problem, maximize(problem, point_of(spec, fit.values)[None]))
    designs = [
        np.broadcast_to(basis.times(curvature.root[places].T).T, (len(spec), len(curvature.root)))
        for basis, places in zip(problem.bases, problem.places, strict=True)
    ]
    hat, bends = np.empty((2, len(spec), len(designs), len(designs)))
    for (j, k), (rows,) in curvature.derivatives.curvature.items():
        bends[:, j, k] = bends[:, k, j] = rows
        hat[:, j, k] = hat[:, k, j] = np.einsum("ij,ij->i", designs[j], designs[k])
    room = np.eye(len(designs)) - bends @ hat
    has_fit = np.abs(np.linalg.det(room)) > _LEAST_ROOM
    room[~has_fit] = np.eye(len(designs))
    steps = np.linalg.solve(room, np.vstack(curvature.derivatives.scores).T[:, :, None])
    return np.where(has_fit, (steps.mT @ hat @ steps)[:, 0, 0], np.nan) / len(spec.parameters)


def variance_inflation(fit: Estimates) -> pd.Series:
    """One factor a term; for a term of several columns the generalised one (Fox and Monette, 1992)."""
    predictors = [
        each for each in fit.spec.predictors if each.coefficients.layout.terms.intercept and each.coefficients.count > 1
    ]
    if not predictors:
        raise BayesregError(
            "Variance inflation compares predictors about their means: it needs an intercept and a term."
        )
    factors = {term: factor for predictor in predictors for term, factor in _inflation(fit, predictor).items()}
    return pd.Series(factors, name="vif").rename_axis("term")


def _inflation(fit: Estimates, predictor: Predictor) -> dict[str, float]:
    spec, qr = fit.spec, fit.spec.factorizations[predictor.number]
    triangle = qr.triangle[1:-1, 1:-1]
    if predictor is spec.mean and not spec.least_squares:
        triangle = upper_triangle((spec.encoded.mean.matrix - qr.shift) * np.sqrt(_weights(fit))[:, None])[1:, 1:]
    inverse = np.linalg.inv(triangle)
    terms = np.array([parameter.term for parameter in spec.parameters[predictor.coefficients.places][1:]])

    def log_volume(columns: Array) -> float:
        return float(np.log(np.abs(np.diag(upper_triangle(columns)))).sum())

    return {
        str(term): np.exp(2 * (log_volume(triangle[:, terms == term]) + log_volume(inverse[terms == term].T)))
        for term in dict.fromkeys(terms)
    }
