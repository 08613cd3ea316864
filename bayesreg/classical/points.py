"""A model's likelihood over orthonormal bases, and its points as the values that users see."""

import numpy as np

from bayesreg.arguments import Array
from bayesreg.classical.centering import center, from_bases, to_bases, uncenter
from bayesreg.design.matrix import MEAN
from bayesreg.likelihood.likelihoods import Basis, Likelihoods
from bayesreg.spec import Spec


def likelihood_of(spec: Spec, mean_columns: Array | None = None) -> Likelihoods:
    """The spec's likelihood, over its own columns or with other orthonormal ones for the mean."""
    by_name, bases = {parameter.name: parameter for parameter in spec.family.parameters}, []
    for predictor, qr, rows in zip(spec.predictors, spec.factorizations, spec.encoded.predictors, strict=True):
        if predictor is spec.mean and mean_columns is not None:
            columns = mean_columns
        else:
            columns = qr.independent_basis(rows.matrix)
        bases.append(Basis(by_name.get(predictor.parameter), columns, rows.offset, rows.matrix))
    spec.require_outcome()
    return Likelihoods.of(spec.family, bases, spec.response)


def with_thresholds_moved(spec: Spec, values: Array, sign: int = 1) -> Array:
    """The likelihood's thresholds are for centred columns, and a ``sign`` of 1 gives those for the columns as they are.

    The last axis has coefficients and then scalars; or differences of those.
    """
    if not spec.family.thresholds_replace_intercept:
        return values
    moved, shift = values.copy(), values[..., spec.blocks.coefficients] @ spec.factorization.shift
    moved[..., spec.blocks.thresholds] += sign * shift[..., None]
    return moved


def reported_values(spec: Spec, points: Array) -> Array:
    scalars = spec.parts.scalar_bounds.from_free(points[:, spec.blocks.scalars])
    return with_thresholds_moved(spec, np.hstack([uncenter(spec, from_bases(spec, points)), scalars]))


def point_of(spec: Spec, values: Array) -> Array:
    """The inverse of ``reported_values``, for one vector of values."""
    values = with_thresholds_moved(spec, values, -1)
    scalars = spec.parts.scalar_bounds.to_free(values[spec.blocks.scalars])
    return np.append(to_bases(spec, center(spec, values)), scalars)


def own_basis(spec: Spec, number: int = 0) -> Array:
    """A predictor's columns, orthonormal under its factorization's weights. Thresholds add a constant, at the end."""
    qr = spec.factorizations[number]
    basis = qr.orthonormal(spec.encoded.predictors[number].matrix)
    return np.column_stack([basis, np.full(len(spec), qr.total_weight**-0.5)]) if qr.implied_constant else basis


def span_of(spec: Spec, parameter: str) -> tuple[Array, Array]:
    """The basis and the offset of one parameter of the family. A scalar's basis is a constant column."""
    for predictor, rows in zip(spec.predictors, spec.encoded.predictors, strict=True):
        if predictor.parameter == parameter:
            return own_basis(spec, predictor.number), rows.offset
    return np.full((len(spec), 1), spec.case_count**-0.5), np.zeros(len(spec))


def span_weights(spec: Spec, parameter: str) -> Array:
    """The rows' weights under which that basis is orthonormal."""
    precisions = spec.response.weights if parameter == MEAN else 1.0
    return np.broadcast_to(precisions * spec.response.frequencies, len(spec))
