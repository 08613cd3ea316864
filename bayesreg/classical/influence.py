"""Which rows and which columns carry a classical fit."""

import numpy as np
import pandas as pd

from bayesreg.arguments import Array
from bayesreg.classical.counting import case_total, coefficient_terms, parameter_count
from bayesreg.classical.cr2 import FULL_LEVERAGE
from bayesreg.classical.estimates import Estimates
from bayesreg.classical.maximum_likelihood import has_pearson_dispersion, pearson_dispersion
from bayesreg.classical.points import likelihood_of, own_basis, point_of
from bayesreg.classical.weighted_rows import weighted_rows
from bayesreg.design.factorization import upper_triangle
from bayesreg.errors import BayesregError
from bayesreg.families.response import EXACT
from bayesreg.likelihood.curvature import Curvature, curvature_at
from bayesreg.likelihood.likelihoods import Likelihoods, eta_unit, row_scores, weighted_gram
from bayesreg.likelihood.newton import inverse_root, maximize
from bayesreg.likelihood.ordinal import OrdinalDerivatives
from bayesreg.memory import check_memory
from bayesreg.parts.predictors import Predictor

_LEAST_ROOM = 1e-6  # With less, there is no fit without the row. Differences give the curvature no more closely.
_SEARCH_STEPS = 100


def _weighted_basis(fit: Estimates) -> Array:
    """A basis of the design, weighted by each row's information, that is orthonormal over the cases."""
    spec = fit.spec
    basis, weights = own_basis(spec), _weights(fit)
    if not spec.least_squares:  # Its QR was made with these very weights.
        basis = basis @ inverse_root(weighted_gram(basis, (weights * spec.response.frequencies)[None])[0])
    basis *= np.sqrt(weights)[:, None]
    return basis


def _weights(fit: Estimates) -> Array:
    spec = fit.spec
    return spec.response.weights if spec.least_squares else np.broadcast_to(fit.distribution.information(), len(spec))


def hat_matrix(fit: Estimates) -> Array:
    """H, such that H y is the fitted y (less the offset; for a GLM, on the working scale)."""
    spec = fit.spec
    check_memory("The hat matrix", len(spec), len(spec), 1, "influence() gives its diagonal.")
    basis, root = _weighted_basis(fit), np.sqrt(_weights(fit))[:, None]
    return (basis / root) @ (basis * root * np.reshape(spec.response.frequencies, (-1, 1))).T


def influence_table(fit: Estimates) -> pd.DataFrame:
    """R's hatvalues, rstandard, rstudent and cooks.distance; of one case, where a row has several."""
    spec, fitted = fit.spec, fit.distribution.as_in_glm()
    if spec.family.predictor_for_each_category:
        return _of_categories(fit)
    about_mean, leverage = _has_residuals_about_its_mean(fit), fit.own_leverage()
    if leverage is None:
        basis = _weighted_basis(fit)
        leverage = np.einsum("ij,ij->i", basis, basis)
    leverage = np.minimum(leverage, 1.0)
    room = np.where(leverage < FULL_LEVERAGE, 1 - leverage, np.nan)
    with np.errstate(divide="ignore", invalid="ignore"):
        if about_mean:
            gap = spec.y - fitted.expected()
            squared = gap**2 * spec.response.weights if spec.least_squares else fitted.deviance(spec.y)
            pearson = (gap / fitted.spread()) ** 2
        else:
            gap = row_scores(spec.family, fitted, spec.y)
            squared, pearson = _searched_deviance(fit), np.nan_to_num(gap**2 / _weights(fit))
            gap = -gap if spec.family.link.falls else gap
        dispersion, without_row = 1.0, np.ones(1)
        if spec.groups:  # The effects take an unknown share of the residuals, so the family's own estimate is used.
            dispersion = float(np.mean(fit.distribution.variance() / fitted.variance())) if about_mean else 1.0
            without_row = dispersion * without_row
            if spec.least_squares:
                without_row = (fit.df_residual * dispersion - squared / room) / (fit.df_residual - 1)
        elif has_pearson_dispersion(spec):
            dispersion = pearson_dispersion(spec, fit.eta)
            without_row = (case_total(spec, squared) - squared / room) / (fit.df_residual - 1)
        columns = {
            "leverage": leverage,
            "standardized": np.sign(gap) * np.sqrt(squared / room / dispersion),
            "studentized": np.sign(gap) * np.sqrt((squared + leverage * pearson / room) / without_row),
            "cooks_distance": pearson * leverage / room**2 / (dispersion * spec.coefficient_count),
        }
    if (spec.several_formulas or not about_mean) and not spec.groups:
        columns["cooks_distance"] = _cooks_distance_in_all_parameters(fit)
    return pd.DataFrame(columns, index=spec.table.index)


def _has_residuals_about_its_mean(fit: Estimates) -> bool:
    """Whether a row is fitted best where the inverse link of eta equals its outcome, as in R's glm."""
    family, response = fit.spec.family, fit.spec.response
    if np.any(response.censoring != EXACT) or fit.spec.design.additions.is_truncated:
        return False
    has_zero_prob = any(each.governs == "zeros" for each in family.parameters)
    return family.mean_is_linked or (has_zero_prob and not likelihood_of(fit.spec).silent.any())


def _searched_deviance(fit: Estimates) -> Array:
    """Twice what each row would gain from a linear predictor of its own. A step that gains grows; any other turns."""
    fitted, y = fit.distribution, fit.spec.y
    with np.errstate(all="ignore"):
        eta, start = fitted.eta, fitted.log_density(y)
        best, step = start, eta_unit(fit.spec.family, fitted) * np.ones(len(y))
        for _ in range(_SEARCH_STEPS):
            tried = fitted.at(eta + step).log_density(y)
            gains = tried > best + 1e-12
            eta, best = np.where(gains, eta + step, eta), np.where(gains, tried, best)
            step = step * np.where(gains, 1.5, -0.5)
    return 2 * (best - start)


def _of_categories(fit: Estimates) -> pd.DataFrame:
    """A row's leverage is the total over its categories. Those have no order, so a residual has no sign."""
    spec, rows = fit.spec, weighted_rows(fit.spec, fit.values)
    leverage = rows.leverage.reshape(rows.layers, -1).sum(axis=0) / spec.response.frequencies
    share, squared = leverage / (rows.layers - 1), fit.distribution.deviance(spec.y)
    with np.errstate(all="ignore"):
        room = np.where(share < FULL_LEVERAGE, 1 - share, np.nan)
        columns = {
            "leverage": leverage,
            "standardized": np.sqrt(squared / room),
            "studentized": np.sqrt(squared + share * np.expm1(squared / 2) / room),
            "cooks_distance": _cooks_distance_in_all_parameters(fit),
        }
    return pd.DataFrame(columns, index=spec.table.index)


def _cooks_distance_in_all_parameters(fit: Estimates) -> Array:
    """d'I d / P, where I is the information about all P parameters, and d one Newton step to the fit without the row.

    The mean's part alone would miss a row that makes room for itself by raising its own sigma. Where I is the identity,
    let the row have the design A (a line for each linear predictor), the scores s and the curvature C. Then by
    Woodbury's identity d = A'(1 - C H)^-1 s, with H = A A'.
    """
    spec, problem = fit.spec, likelihood_of(fit.spec)
    curvature = curvature_at(problem, maximize(problem, point_of(spec, fit.values)[None]))
    designs, scores, curvatures = _rows_in_their_predictors(problem, curvature)
    hat, bends = np.zeros((2, len(spec), len(designs), len(designs)))
    for (j, k), (rows,) in curvatures.items():
        bends[:, j, k] = bends[:, k, j] = rows
        hat[:, j, k] = hat[:, k, j] = np.einsum("ij,ij->i", designs[j], designs[k])
    room = np.eye(len(designs)) - bends @ hat
    has_fit = np.abs(np.linalg.det(room)) > _LEAST_ROOM
    room[~has_fit] = np.eye(len(designs))
    steps = np.linalg.solve(room, np.vstack(scores).T[:, :, None])
    return np.where(has_fit, (steps.mT @ hat @ steps)[:, 0, 0], np.nan) / parameter_count(spec)


def _rows_in_their_predictors(
    problem: Likelihoods, curvature: Curvature
) -> tuple[list[Array], list[Array], dict[tuple[int, int], Array]]:
    """A, s and C. An ordinal row has two linear predictors: each of its thresholds, less eta."""
    root, found = curvature.root, curvature.derivatives
    designs = [
        np.broadcast_to(basis.times(root[places].T).T, (problem.y.shape[1], len(root)))
        for basis, places in zip(problem.bases, problem.places, strict=True)
    ]
    if not isinstance(found, OrdinalDerivatives):
        return designs, found.scores, found.curvature
    edges = np.pad(root[problem.bases[0].width :], [(1, 1), (0, 0)])
    curvatures = {(0, 0): found.low_curvature, (0, 1): found.cross_curvature, (1, 1): found.high_curvature}
    return (
        [edges[each[0]] - designs[0] for each in (found.low, found.high)],
        [found.low_score, found.high_score],
        curvatures,
    )


def variance_inflation(fit: Estimates) -> pd.Series:
    """One factor a term; for a term of several columns the generalised one (Fox and Monette, 1992)."""
    spec = fit.spec
    if spec.family.thresholds_replace_intercept:
        predictors = [spec.mean] if spec.coefficient_count else []
    else:
        formulas = spec.predictors[:1] if spec.family.predictor_for_each_category else spec.predictors
        predictors = [
            each for each in formulas if each.coefficients.layout.terms.intercept and each.coefficients.count > 1
        ]
    if not predictors:
        raise BayesregError(
            "Variance inflation compares predictors about their means: it needs an intercept and a term."
        )
    factors = {term: factor for predictor in predictors for term, factor in _inflation(fit, predictor).items()}
    return pd.Series(factors, name="vif").rename_axis("term")


def _inflation(fit: Estimates, predictor: Predictor) -> dict[str, float]:
    spec, qr = fit.spec, fit.spec.factorizations[predictor.number]
    triangle, terms = qr.triangle[1:-1, 1:-1], np.array(coefficient_terms(spec)[predictor.coefficients.places])
    if spec.groups:  # Only the covariance knows what the effects leave of each column.
        slopes = fit.root[predictor.coefficients.places][int(not qr.implied_constant) :]
        triangle = np.linalg.inv(upper_triangle(slopes.T).T)
        terms = np.append("", terms) if qr.implied_constant else terms
    elif predictor is spec.mean and not spec.least_squares and predictor.category is None:
        matrix = spec.encoded.mean.matrix - qr.shift
        if qr.implied_constant:
            matrix, terms = np.column_stack([np.ones(len(spec)), matrix]), np.append("", terms)
        triangle = upper_triangle(matrix * np.sqrt(_weights(fit) * spec.response.frequencies)[:, None])[1:, 1:]
    inverse, terms = np.linalg.inv(triangle), terms[1:]

    def log_volume(columns: Array) -> float:
        return float(np.log(np.abs(np.diag(upper_triangle(columns)))).sum())

    return {
        str(term): np.exp(2 * (log_volume(triangle[:, terms == term]) + log_volume(inverse[terms == term].T)))
        for term in dict.fromkeys(terms)
    }
