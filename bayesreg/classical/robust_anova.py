"""The analysis of variance under robust errors, by Wald tests in the largest fit.

As in the classical table, each row tests what a term or a model adds to those before it: the fit's coordinates along
the directions of Q that it adds.
"""

import itertools
from collections.abc import Sequence
from dataclasses import astuple

import numpy as np
import pandas as pd

from bayesreg.arguments import Array
from bayesreg.classical.estimates import Estimates
from bayesreg.classical.quality import wald_test
from bayesreg.classical.weighted_rows import WeightedRows, weighted_rows
from bayesreg.errors import FitError
from bayesreg.spec import Spec

_COLUMNS = ["statistic", "df", "df_residual", "p_value"]
_ORDER = ["df", "df_residual", "statistic", "p_value"]


def wald_tests_of_terms(fit: Estimates) -> pd.DataFrame:
    spec, first = fit.spec, int(fit.spec.design.layout.terms.intercept)
    rows = weighted_rows(spec, fit.values)
    # Without an intercept the columns may still have been centred, which would put a constant before the first.
    columns = np.eye(spec.coefficient_count) if first else np.linalg.inv(fit.gradients @ rows.coordinates)
    axes = np.linalg.qr(columns)[0].T[first:]
    terms = np.array([parameter.term for parameter in spec.parameters[first : spec.coefficient_count]])
    tests = {str(term): _test(fit, rows, axes[terms == term], spec) for term in dict.fromkeys(terms)}
    return pd.DataFrame(list(tests.values()), pd.Index(list(tests), name="term"), _COLUMNS)[_ORDER]


def wald_tests_of_models(ordered: Sequence[Estimates]) -> pd.DataFrame:
    """The fits are nested, and the smallest is first."""
    largest = ordered[-1]
    rows = weighted_rows(largest.spec, largest.values)
    weighted = rows.basis.T * np.sqrt(rows.weights)
    spans = [
        np.linalg.qr(weighted @ fit.spec.factorization.orthonormal(fit.spec.predictors.matrix))[0] for fit in ordered
    ]
    tests = [(np.nan,) * len(_COLUMNS)]
    for fit, (smaller, larger) in zip(ordered, itertools.pairwise(spans), strict=False):
        added = np.linalg.qr(larger.T @ smaller, mode="complete")[0][:, smaller.shape[1] :]
        tests.append(_test(largest, rows, (larger @ added).T, fit.spec))
    return pd.DataFrame(tests, pd.Index([fit.spec.design.formula for fit in ordered], name="model"), _COLUMNS)[_ORDER]


def _test(fit: Estimates, rows: WeightedRows, axes: Array, null: Spec) -> tuple[float, ...]:
    gaps = axes @ (((fit.eta - null.predictors.offset) * np.sqrt(rows.weights)) @ rows.basis)
    try:
        return astuple(wald_test(fit, gaps, np.linalg.solve(rows.coordinates.T, axes.T).T))
    except FitError:  # One cluster decides it, or there are too few to test so many directions.
        return np.nan, len(axes), np.nan, np.nan
