"""A fit of any family as weighted least squares, which is how robust errors see it.

Under several formulas each row of data gives one working row for each predictor. They are stacked predictor by
predictor, so the design is block diagonal, and each predictor has leverages of its own.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag, solve_triangular

from bayesreg.arguments import Array
from bayesreg.classical.points import likelihood_of, point_of
from bayesreg.design.factorization import upper_triangle
from bayesreg.likelihood.likelihoods import row_scores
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
    predictor_count: int = 1

    @cached_property
    def leverage(self) -> Array:
        return np.einsum("ij,ij->i", self.basis, self.basis)

    @property
    def relative_weights(self) -> Array:
        """With a mean of 1 for each predictor."""
        weights = self.weights.reshape(self.predictor_count, -1)
        return (weights / weights.mean(axis=1, keepdims=True)).ravel()


def rotated_rows(spec: Spec) -> tuple[Array, Array]:
    """The Q of the weighted design, and the weighted residuals of least squares."""
    qr = spec.factorization
    basis = qr.orthonormal(spec.encoded.mean.matrix)
    residuals = spec.y - spec.encoded.mean.offset - qr.outcome_shift - basis @ qr.triangle[:-1, -1]
    if spec.weights is None:
        return basis, residuals
    root = np.sqrt(spec.response.weights)
    return basis * root[:, None], residuals * root


def weighted_rows(spec: Spec, values: Array) -> WeightedRows:
    parts = [mean_rows(spec, values)]
    if not spec.several_formulas:
        return parts[0]
    problem = likelihood_of(spec)
    derivatives = problem.derivatives_at(point_of(spec, values)[None])
    for number, qr in enumerate(spec.factorizations[1:], start=1):
        # Every row tells as much about log(sigma) as any other. For the other parameters that is roughly so.
        weight = max(float(derivatives.curvature[number, number].mean()), _SMALLEST_WEIGHT)
        root, columns = np.sqrt(weight), problem.formulas[number]
        triangle, residuals = root * np.eye(columns.shape[1]), derivatives.scores[number][0] / root
        parts.append(WeightedRows(columns, triangle, qr.inverse / root, residuals, np.full(len(spec), weight), None))
    return WeightedRows(
        block_diag(*(part.basis for part in parts)),
        block_diag(*(part.triangle for part in parts)),
        block_diag(*(part.coordinates for part in parts)),
        np.concatenate([part.residuals for part in parts]),
        np.concatenate([part.weights for part in parts]),
        None,
        len(parts),
    )


def mean_rows(spec: Spec, values: Array) -> WeightedRows:
    """The mean's part alone."""
    family, qr = spec.family, spec.factorization
    if spec.least_squares:
        basis, residuals = rotated_rows(spec)
        weights, variances = spec.response.weights, None if spec.weights is None else 1 / spec.response.weights
    else:
        fit = spec.distribution(values)
        weights = np.broadcast_to(fit.information(), len(spec))
        weights = np.maximum(weights, _SMALLEST_WEIGHT * weights.mean())
        basis = qr.orthonormal(spec.encoded.mean.matrix) * np.sqrt(weights)[:, None]
        residuals = row_scores(family, fit, spec.y) / np.sqrt(weights)
        variances = None
        if family.exponential:
            variances = fit.variance() / spec.response.trials**2
            variances = np.maximum(variances, 1e-300)
    # For least squares this only removes rounding error, which would hide a leverage of exactly 1.
    triangle = np.linalg.cholesky(basis.T @ basis).T if spec.least_squares else upper_triangle(basis)
    inverse = solve_triangular(triangle, np.eye(len(triangle)))
    return WeightedRows(basis @ inverse, triangle, qr.inverse @ inverse, residuals, weights, variances)
