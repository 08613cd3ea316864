"""Least squares, from the spec's QR."""

import math

import numpy as np

from bayesreg.arguments import Array
from bayesreg.classical.estimates import Estimates, check_estimable
from bayesreg.classical.sandwich import Clusters, describe_errors, meat_root
from bayesreg.spec import Spec


def fit_least_squares(spec: Spec, cov: str = "classical", clusters: Clusters | None = None) -> Estimates:
    errors = describe_errors(cov, clusters)
    check_estimable(spec)
    qr, count = spec.factorization, spec.coefficient_count
    df = len(spec) - count
    sigma = qr.residual_norm / math.sqrt(df)
    root = np.zeros((count + 1, count + 1))
    root[count, count] = 1 / math.sqrt(2 * df)
    if errors == "classical":
        root[:count, :count] = sigma * qr.inverse
    else:
        basis, residuals = rotated_rows(spec)
        leverage = np.einsum("ij,ij->i", basis, basis)
        basis *= residuals[:, None]
        root[:count, :count] = qr.inverse @ meat_root(spec, basis, leverage, cov, clusters)
    trouble = "The fit is perfect, so standard errors and tests only measure rounding error." * qr.fits_perfectly
    values = np.append(qr.coefficients(qr.solution), sigma)
    return Estimates(spec, values, root, clusters.count - 1 if clusters else df, errors, trouble=trouble)


def rotated_rows(spec: Spec) -> tuple[Array, Array]:
    """The Q of the weighted design, and the weighted residuals."""
    qr = spec.factorization
    basis = qr.orthonormal(spec.predictors.matrix)
    residuals = spec.y - spec.predictors.offset - qr.outcome_shift - basis @ qr.triangle[:-1, -1]
    if spec.weights is None:
        return basis, residuals
    root = np.sqrt(spec.size)
    return basis * root[:, None], residuals * root


def effects(spec: Spec) -> Array:
    """Q'y: the outcome's coordinates along each column in turn, given the earlier ones."""
    qr = spec.factorization
    return (qr.triangle if spec.design.layout.terms.intercept else qr.raw_triangle)[:-1, -1]


def sums_of_squares(spec: Spec) -> tuple[float, int, float, int]:
    """Explained and residual sums of squares, each with its degrees of freedom.

    As in R they are about the mean if there is an intercept and about zero if not. An offset is not explained.
    """
    explained = effects(spec)[spec.design.layout.terms.intercept :]
    residual = spec.factorization.residual_norm**2
    return float(explained @ explained), len(explained), residual, len(spec) - spec.coefficient_count
