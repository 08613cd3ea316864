"""Least-squares problems that resemble the likelihood of all the coefficients: where every search for modes begins.

Each is a triangle R, with a last column r, such that the log likelihood of b is about -|R b - r|^2 / 2.
"""

import numpy as np

from bayesreg.arguments import Array
from bayesreg.bayes.rows import ReducedRows
from bayesreg.design.factorization import upper_triangle
from bayesreg.likelihood.inside import moved_inside
from bayesreg.likelihood.penalized import Regression
from bayesreg.spec import Spec


def first_quadratic(spec: Spec, rows: ReducedRows) -> Array:
    """From weighted least squares on the linked outcome, with the family's parameters the same in every row."""
    regression = rows.regression(spec.family)
    linked = regression.linked_outcome
    stacked = np.column_stack([regression.columns, linked - regression.offset])

    def weighted(parameters: Array) -> Array:
        return upper_triangle(stacked * np.sqrt(rows.counts * regression.at(linked, parameters).information())[:, None])

    triangle = weighted(np.array(spec.family.neutral_parameters()))
    if not spec.family.parameters:
        return triangle
    sizes = np.linalg.norm(triangle[:, :-1], axis=0) + 1e-300
    coefficients = np.linalg.lstsq(triangle[:, :-1] / sizes, triangle[:, -1], rcond=1e-12)[0] / sizes
    # A fit with no rows to spare says nothing of the dispersion, so take it from the priors' centre.
    if spec.factorization.fits_perfectly:
        coefficients = spec.priors.normal_approximation[0][spec.mean.coefficients.places]
    parameters = regression.parameters_at(regression.columns @ inside(regression, coefficients) + regression.offset)
    return _with_other_predictors(spec, rows, weighted(parameters), parameters)


def quadratic_at(spec: Spec, rows: ReducedRows, coefficients: Array, parameters: Array | None = None) -> Array:
    """True to the likelihood near the mean's ``coefficients`` and the family's ``parameters``, which may be by row."""
    regression = rows.regression(spec.family)
    eta = regression.columns @ coefficients + regression.offset
    parameters = regression.parameters_at(eta) if parameters is None else parameters
    weights, scores = regression.weights_and_scores(eta, parameters)
    working_response = eta - regression.offset + scores / np.maximum(weights, 1e-300)
    triangle = upper_triangle(np.column_stack([regression.columns, working_response]) * np.sqrt(weights)[:, None])
    return _with_other_predictors(spec, rows, triangle, parameters)


def inside(rows: Regression, coefficients: Array) -> Array:
    """The mean's coefficients, moved if need be to where every row has a possible mean."""
    if not rows.family.link.is_bounded:
        return coefficients
    return moved_inside(rows.family, rows.columns, rows.offset, coefficients, rows.linked_outcome)


def linked_parameters(spec: Spec, parameters: Array) -> list[Array]:
    """Of the family's ``parameters``, those that have a formula, each on the scale of its link."""
    by_name = {each.name: values for each, values in zip(spec.family.parameters, parameters, strict=True)}
    return [predictor.link.forward(by_name[predictor.parameter]) for predictor in spec.predictors[1:]]


def scalar_parameters(spec: Spec, parameters: Array) -> Array:
    """Of the family's ``parameters``, those that have none."""
    pairs, names = zip(spec.family.parameters, parameters, strict=True), {scalar.name for scalar in spec.scalars}
    return np.array([np.mean(values) for each, values in pairs if each.name in names])


def sampled_scalars(spec: Spec, parameters: Array) -> tuple[Array, Array]:
    """The same, as samplers hold them; and for each a size, of which its uncertainty is likely to be a fraction."""
    scalars = spec.parts.scalar_blocks.to_sampled(scalar_parameters(spec, parameters))
    is_positive = [parameter.sampled_range[0] == 0 for parameter in spec.parts.scalar_blocks.parameters]
    return scalars, np.where(is_positive, scalars, 1.0)


def _with_other_predictors(spec: Spec, rows: ReducedRows, of_mean: Array, parameters: Array) -> Array:
    """On a log or logit scale, a row's information about a parameter is of the order of 1."""
    triangles = [of_mean]
    for part, linked in zip(rows.encoded.predictors[1:], linked_parameters(spec, parameters), strict=True):
        stacked = np.column_stack([part.matrix, linked - part.offset])
        triangles.append(upper_triangle(stacked * np.sqrt(rows.counts)[:, None]))
    whole = np.zeros((spec.coefficient_count + 1,) * 2)
    for predictor, triangle in zip(spec.predictors, triangles, strict=True):
        places = predictor.coefficients.places
        whole[places, places], whole[places, -1] = triangle[:-1, :-1], triangle[:-1, -1]
    return whole
