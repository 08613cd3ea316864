"""A fit of any family as weighted least squares, which is how robust errors see it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from bayesreg.arguments import Array
from bayesreg.design.factorization import upper_triangle
from bayesreg.likelihood.newton import row_scores
from bayesreg.spec import Spec

_SMALLEST_WEIGHT = 1e-10  # As a share of the mean. Separated rows have less, and would leave the design singular.


@dataclass(frozen=True)
class WeightedRows:
    """``basis`` is the Q of the weighted design, and ``residuals`` are weighted too.

    ``coordinates`` times a point in Q's coordinates is the centred coefficients, and Q times ``triangle`` is the spec's
    own orthonormal basis, weighted. ``variances`` are the outcome's under the model, where R's glm has them.
    """

    basis: Array
    triangle: Array
    coordinates: Array
    residuals: Array
    weights: Array
    variances: Array | None

    @cached_property
    def leverage(self) -> Array:
        return np.einsum("ij,ij->i", self.basis, self.basis)


def rotated_rows(spec: Spec) -> tuple[Array, Array]:
    """The Q of the weighted design, and the weighted residuals of least squares."""
    qr = spec.factorization
    basis = qr.orthonormal(spec.predictors.matrix)
    residuals = spec.y - spec.predictors.offset - qr.outcome_shift - basis @ qr.triangle[:-1, -1]
    if spec.weights is None:
        return basis, residuals
    root = np.sqrt(spec.size)
    return basis * root[:, None], residuals * root


def weighted_rows(spec: Spec, values: Array) -> WeightedRows:
    family, qr = spec.family, spec.factorization
    if family.least_squares:
        basis, residuals = rotated_rows(spec)
        weights, variances = spec.size, None if spec.weights is None else 1 / spec.size
    else:
        eta, extras = spec.linear_predictor(spec.predictors, values[None])[:, 0], spec.extras(values)
        weights = np.broadcast_to(family.information(eta, extras, spec.size), len(spec))
        weights = np.maximum(weights, _SMALLEST_WEIGHT * weights.mean())
        basis = qr.orthonormal(spec.predictors.matrix) * np.sqrt(weights)[:, None]
        residuals = row_scores(family, spec.y, eta, values[spec.coefficient_count :], spec.size) / np.sqrt(weights)
        variances = None
        if family.exponential:
            variances = family.variance(eta, extras, spec.size) / (spec.size**2 if family.takes_trials else 1)
            variances = np.maximum(variances, 1e-300)
    # For least squares this only removes rounding error, which would hide a leverage of exactly 1.
    triangle = np.linalg.cholesky(basis.T @ basis).T if family.least_squares else upper_triangle(basis)
    inverse = solve_triangular(triangle, np.eye(len(triangle)))
    return WeightedRows(basis @ inverse, triangle, qr.inverse @ inverse, residuals, weights, variances)
