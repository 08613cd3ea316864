"""Least squares, from the spec's QR."""

import math

import numpy as np

from bayesreg.arguments import Array
from bayesreg.classical.clusters import Clusters
from bayesreg.classical.counting import residual_df
from bayesreg.classical.estimates import Estimates, check_estimable
from bayesreg.classical.sandwich import Meat, describe_errors, root_of, unit_scores
from bayesreg.classical.weighted_rows import weighted_rows
from bayesreg.spec import Spec


def beyond_least_squares(spec: Spec) -> str:
    """What it is about a model of one formula that least squares cannot fit."""
    additions, family = spec.design.additions, spec.family
    if additions.is_censored or additions.is_truncated:
        return f"a {'censored' if additions.is_censored else 'truncated'} outcome"
    if additions.errors is not None:
        return "a model with known standard errors"
    return f"the {family.name} family" + (
        "" if family.link.name == family.links[0].name else f" with the {family.link.name} link"
    )


def fit_least_squares(spec: Spec, cov: str, clusters: Clusters | None, meat: Meat) -> Estimates:
    check_estimable(spec)
    qr, count = spec.factorization, spec.coefficient_count
    df = residual_df(spec)
    sigma = qr.residual_norm / math.sqrt(df)
    values = np.append(qr.coefficients(qr.solution), sigma)
    root, sandwich = np.zeros((count + 1, count + 1)), None
    root[count, count] = 1 / math.sqrt(2 * df)
    if cov == "classical":
        root[:count, :count] = sigma * qr.inverse
    else:
        sandwich, scores = unit_scores(spec, weighted_rows(spec, values), cov, clusters)
        root[:count, :count] = sandwich.coordinates @ root_of(meat(scores))
        if sandwich.variance_parts is not None:
            root[count, count] = sandwich.variance_parts.log_error
    trouble = ""
    if qr.fits_perfectly:
        trouble = "The fit is perfect, so standard errors and tests only measure rounding error."
    errors = describe_errors(cov, clusters)
    return Estimates(spec, values, root, clusters.count - 1 if clusters else df, errors, (), trouble, sandwich)


def effects(spec: Spec) -> Array:
    """Q'y: the outcome's coordinates along each column in turn, given the earlier ones."""
    qr = spec.factorization
    return (qr.triangle if spec.design.mean.layout.terms.intercept else qr.raw_triangle)[:-1, -1]


def sums_of_squares(spec: Spec) -> tuple[float, int, float, float]:
    """Explained and residual sums of squares, each with its degrees of freedom.

    As in R they are about the mean if there is an intercept and about zero if not. An offset is not explained.
    """
    explained = effects(spec)[spec.design.mean.layout.terms.intercept :]
    residual = spec.factorization.residual_norm**2
    return float(explained @ explained), len(explained), residual, residual_df(spec)
