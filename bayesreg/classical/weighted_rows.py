"""A fit of any family as weighted least squares, which is how robust errors see it.

Under several formulas each row of data gives one working row for each predictor. They are stacked predictor by
predictor, so the design is block diagonal, and each predictor has leverages of its own. A categorical
outcome gives one for each category, and those of a row share their leverage. Thresholds enter as one more column, a
constant, which moves them all together.

A row with a frequency of w is multiplied by the root of w, which leaves every cross-product that of its w cases.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag, solve_triangular

from bayesreg.arguments import Array
from bayesreg.classical.points import likelihood_of, own_basis, point_of
from bayesreg.design.factorization import upper_triangle
from bayesreg.families.categorical import CategoricalOutcome
from bayesreg.likelihood.likelihoods import row_scores
from bayesreg.memory import check_memory
from bayesreg.spec import Spec

_SMALLEST_WEIGHT = 1e-10  # As a share of the mean. Separated rows have less, and would leave the design singular.


@dataclass(frozen=True)
class WeightedRows:
    """``basis`` is the Q of the weighted design, and ``residuals`` are weighted too.

    ``coordinates`` times a point in Q's coordinates is the centred coefficients, and Q times ``triangle`` is the spec's
    own orthonormal basis, weighted. ``variances`` are the outcome's under the model, where R's glm has them.
    Each row of data has ``layers`` working rows. ``chances`` are those of categories in no order, by rows.
    """

    basis: Array
    triangle: Array
    coordinates: Array
    residuals: Array
    weights: Array
    variances: Array | None
    layers: int = 1
    chances: Array | None = None

    @cached_property
    def leverage(self) -> Array:
        return np.einsum("ij,ij->i", self.basis, self.basis)

    def loadings(self, case_count: float) -> Iterator[Array]:
        """What a cluster's effect, as large as a typical case's error, adds to the working rows.

        Each category has an effect of its own.
        """
        weights = self.weights.reshape(self.layers, -1)
        if (chances := self.chances) is None:
            yield np.sqrt(weights * (case_count / weights.sum(axis=1, keepdims=True))).ravel()
            return
        roots = np.sqrt(weights * ((self.layers - 1) * case_count / np.sum(weights * (1 - chances))))
        for indicator, chance in zip(np.eye(self.layers), chances, strict=True):
            yield (roots * (indicator[:, None] - chance)).ravel()


def rotated_rows(spec: Spec) -> tuple[Array, Array]:
    """The Q of the weighted design, and the weighted residuals of least squares."""
    qr = spec.factorization
    basis = qr.orthonormal(spec.encoded.mean.matrix)
    residuals = spec.y - spec.encoded.mean.offset - qr.outcome_shift - basis @ qr.triangle[:-1, -1]
    if spec.weights is None and spec.frequencies is None:
        return basis, residuals
    root = np.sqrt(spec.response.weights * spec.response.frequencies)
    return basis * root[:, None], residuals * root


def weighted_rows(spec: Spec, values: Array) -> WeightedRows:
    if spec.family.predictor_for_each_category:
        return _category_rows(spec, values)
    parts = [mean_rows(spec, values)]
    if not spec.several_formulas:
        return parts[0]
    problem = likelihood_of(spec)
    derivatives = problem.derivatives_at(point_of(spec, values)[None])
    counts = np.broadcast_to(spec.response.frequencies, len(spec))
    for number, qr in enumerate(spec.factorizations[1:], start=1):
        # Every row tells as much about log(sigma) as any other. For the other parameters that is roughly so.
        weight = max(float(np.average(derivatives.curvature[number, number][0], weights=counts)), _SMALLEST_WEIGHT)
        root, columns = np.sqrt(weight), problem.formulas[number] * np.sqrt(counts)[:, None]
        triangle, residuals = root * np.eye(columns.shape[1]), derivatives.scores[number][0] * np.sqrt(counts) / root
        parts.append(WeightedRows(columns, triangle, qr.inverse / root, residuals, weight * counts, None))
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
    family, qr, counts = spec.family, spec.factorization, spec.response.frequencies
    if spec.least_squares:
        basis, residuals = rotated_rows(spec)
        weights, variances = spec.response.weights * counts, None if spec.weights is None else 1 / spec.response.weights
    else:
        fit = spec.distribution(values)
        weights = np.broadcast_to(fit.information(), len(spec))
        weights = np.maximum(weights, _SMALLEST_WEIGHT * weights.mean()) * counts
        basis = own_basis(spec) * np.sqrt(weights)[:, None]
        residuals = counts * row_scores(family, fit, spec.y) / np.sqrt(weights)
        variances = None
        if family.exponential:
            variances = fit.variance() / spec.response.trials**2
            variances = np.maximum(variances, 1e-300)
    # For least squares this only removes rounding error, which would hide a leverage of exactly 1.
    triangle = np.linalg.cholesky(basis.T @ basis).T if spec.least_squares else upper_triangle(basis)
    inverse = solve_triangular(triangle, np.eye(len(triangle)))
    to_centered = block_diag(qr.inverse, qr.total_weight**-0.5) if qr.implied_constant else qr.inverse
    return WeightedRows(basis @ inverse, triangle, to_centered @ inverse, residuals, weights, variances)


def _category_rows(spec: Spec, values: Array) -> WeightedRows:
    """Category k gives a row x the working row sqrt(p_k) (e_k - p) x, with the residual ([y = k] - p_k) / sqrt(p_k)."""
    fit, counts = spec.distribution(values), spec.response.frequencies
    assert isinstance(fit, CategoricalOutcome)
    chances = np.maximum(fit.probabilities(), _SMALLEST_WEIGHT)
    layers, weights = len(chances), chances * counts
    check_memory("This", layers * len(spec), spec.coefficient_count, 3, "Merge categories, or use bootstrap().")
    lines = np.sqrt(weights)[..., None] * (np.eye(layers)[:, None, 1:] - chances[1:].T)
    basis = (lines[..., None] * own_basis(spec)[:, None]).reshape(layers * len(spec), -1)
    residuals = counts * ((spec.y == np.arange(layers)[:, None]) - chances) / np.sqrt(weights)
    triangle = upper_triangle(basis)
    inverse = solve_triangular(triangle, np.eye(len(triangle)))
    coordinates = block_diag(*(qr.inverse for qr in spec.factorizations)) @ inverse
    return WeightedRows(
        basis @ inverse, triangle, coordinates, residuals.ravel(), weights.ravel(), None, layers, chances
    )
