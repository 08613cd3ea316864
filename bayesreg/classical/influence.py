"""Which rows and which columns carry a classical fit."""

import numpy as np
import pandas as pd

from bayesreg.arguments import Array
from bayesreg.classical.estimates import Estimates
from bayesreg.classical.maximum_likelihood import pearson_dispersion
from bayesreg.design.factorization import upper_triangle
from bayesreg.errors import BayesregError
from bayesreg.likelihood.likelihoods import weighted_gram
from bayesreg.likelihood.newton import inverse_root
from bayesreg.memory import check_memory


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
    spec, family = fit.spec, fit.spec.family
    basis = _weighted_basis(fit)
    leverage = np.minimum(np.einsum("ij,ij->i", basis, basis), 1.0)
    room = np.where(leverage < 1 - 1e-10, 1 - leverage, np.nan)
    fitted = fit.distribution.as_in_glm()
    gap = spec.y - fitted.expected()
    squared = gap**2 * spec.response.weights if spec.least_squares else fitted.deviance(spec.y)
    with np.errstate(divide="ignore", invalid="ignore"):
        pearson = (gap / fitted.spread()) ** 2
        dispersion, without_row = 1.0, np.ones(1)
        if family.pearson_dispersion:
            dispersion = pearson_dispersion(spec, fit.eta)
            without_row = (squared.sum() - squared / room) / (fit.df_residual - 1)
        columns = {
            "leverage": leverage,
            "standardized": np.sign(gap) * np.sqrt(squared / room / dispersion),
            "studentized": np.sign(gap) * np.sqrt((squared + leverage * pearson / room) / without_row),
            "cooks_distance": pearson * leverage / room**2 / (dispersion * spec.coefficient_count),
        }
    return pd.DataFrame(columns, index=spec.table.index)


def variance_inflation(fit: Estimates) -> pd.Series:
    """One factor a term; for a term of several columns the generalised one (Fox and Monette, 1992)."""
    spec = fit.spec
    if not spec.design.mean.layout.terms.intercept or spec.coefficient_count < 2:
        raise BayesregError(
            "Variance inflation compares predictors about their means: it needs an intercept and a term."
        )
    triangle = spec.factorization.triangle[1:-1, 1:-1]
    if not spec.least_squares:
        weighted = (spec.encoded.mean.matrix - spec.factorization.shift) * np.sqrt(_weights(fit))[:, None]
        triangle = upper_triangle(weighted)[1:, 1:]
    inverse = np.linalg.inv(triangle)
    terms = np.array([parameter.term for parameter in spec.parameters[1 : spec.coefficient_count]])

    def log_volume(columns: Array) -> float:
        return float(np.log(np.abs(np.diag(upper_triangle(columns)))).sum())

    factors = {
        str(term): np.exp(2 * (log_volume(triangle[:, terms == term]) + log_volume(inverse[terms == term].T)))
        for term in dict.fromkeys(terms)
    }
    return pd.Series(factors, name="vif").rename_axis("term")
