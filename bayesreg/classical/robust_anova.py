"""The analysis of variance under robust errors, by Wald tests in the largest fit.

As in the classical table, each row tests what a term or a model adds to those before it: the fit's coordinates along
the directions of Q that it adds. Under several formulas Q is block diagonal, so a term comes after the earlier terms
of its own formula only.

Those directions must be clear of what a single cluster decides. So terms with such coefficients, above all the
clusters' own fixed effects, are taken first, wherever the formula has them.
"""

import itertools
from collections.abc import Sequence
from dataclasses import astuple

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from bayesreg.arguments import Array
from bayesreg.classical.counting import coefficient_terms
from bayesreg.classical.estimates import Estimates
from bayesreg.classical.points import span_of, span_weights
from bayesreg.classical.quality import wald_test
from bayesreg.classical.weighted_rows import WeightedRows, weighted_rows
from bayesreg.errors import BayesregError, DataWarning, FitError, listing, warn
from bayesreg.spec import Spec

_COLUMNS = ["statistic", "df", "df_residual", "p_value"]
_ROUNDING = 1e-8
_ORDER = ["df", "df_residual", "statistic", "p_value"]


def wald_tests_of_terms(fit: Estimates) -> pd.DataFrame:
    rows = weighted_rows(fit.spec, fit.values)
    terms = coefficient_terms(fit.spec)
    decided = {terms[index] for index in fit.decided}
    added = _added_axes(fit, rows, terms, [])
    if any(fit.is_decided(_gradients(rows, axes)).any() for term, axes in added.items() if term not in decided):
        added = _added_axes(fit, rows, terms, [term for term in added if term in decided])
    tests, failures = {}, {}
    for term, axes in added.items():
        try:
            tests[term] = _test(fit, rows, axes, fit.spec)
        except FitError as error:
            tests[term], failures[term] = _no_test(axes), str(error)
    if not fit.loses_intervals and len(failures) < len(tests):  # No one expects a test of the clusters' own effects.
        failures = {term: cause for term, cause in failures.items() if term not in decided}
    warn_of_untested(failures)
    return pd.DataFrame(list(tests.values()), pd.Index(list(tests), name="term"), _COLUMNS)[_ORDER]


def _added_axes(fit: Estimates, rows: WeightedRows, terms: list[str], leading: list[str]) -> dict[str, Array]:
    """What each term adds to those before it, with the ``leading`` terms moved to the front."""
    intercepts = [parameter.role == "intercept" for parameter in fit.spec.parameters[: len(terms)]]
    # Without an intercept the columns may still have been centred, which would put a constant before the first.
    coordinates = np.vstack([fit.gradients @ rows.coordinates[: len(terms)], rows.coordinates[len(terms) :]])
    if fit.spec.family.thresholds_replace_intercept:
        intercepts, terms = [*intercepts, True], [*terms, ""]
    coordinates[intercepts] = rows.coordinates[intercepts]
    order = sorted(range(len(terms)), key=lambda k: (not intercepts[k], terms[k] not in leading, terms.index(terms[k])))
    first = sum(intercepts)
    axes = np.linalg.qr(np.linalg.inv(coordinates)[:, order])[0].T[first:]
    ordered = np.array(terms)[order[first:]]
    return {str(term): axes[ordered == term] for term in dict.fromkeys(ordered)}


def wald_tests_of_models(ordered: Sequence[Estimates]) -> pd.DataFrame:
    """The fits are nested, and the smallest is first."""
    largest = ordered[-1]
    if len({len(fit.spec.family.parameters) for fit in ordered}) > 1:
        raise BayesregError("Robust errors can test coefficients, but not whether there is a sigma. Leave cov out.")
    rows = weighted_rows(largest.spec, largest.values)
    tests, failures = [(np.nan,) * len(_COLUMNS)], {}
    for smaller, larger in itertools.pairwise(ordered):
        judge, judged_rows, axes = largest, rows, _axes_between(largest.spec, rows, smaller.spec, larger.spec)
        if larger is not largest and largest.is_decided(_gradients(rows, axes)).any():
            # A later model's cluster effects hide this step, which its own larger fit can still test.
            judge, judged_rows = larger, weighted_rows(larger.spec, larger.values)
            axes = _axes_between(larger.spec, judged_rows, smaller.spec, larger.spec)
        try:
            tests.append(_test(judge, judged_rows, axes, smaller.spec))
        except FitError as error:
            tests.append(_no_test(axes))
            failures[larger.spec.design.formula] = str(error)
    warn_of_untested(failures)
    return pd.DataFrame(tests, pd.Index([fit.spec.design.formula for fit in ordered], name="model"), _COLUMNS)[_ORDER]


def _axes_between(judge: Spec, rows: WeightedRows, smaller: Spec, larger: Spec) -> Array:
    """What ``larger`` adds to ``smaller``, in the Q of the ``judge``, whose ``rows`` these are."""
    inner, outer = (
        np.linalg.qr(_in_q(judge, rows, [span_of(spec, each.parameter)[0] for each in judge.predictors]))[0]
        for spec in (smaller, larger)
    )
    return (outer @ np.linalg.qr(outer.T @ inner, mode="complete")[0][:, inner.shape[1] :]).T


def _in_q(spec: Spec, rows: WeightedRows, by_predictor: list[Array]) -> Array:
    """The coordinates in Q of some columns for each predictor, which lie in the span of its own."""
    names = [each.parameter for each in spec.predictors]
    weighted = (span_of(spec, name)[0].T * span_weights(spec, name) for name in names)
    return rows.triangle @ block_diag(*(basis @ columns for basis, columns in zip(weighted, by_predictor, strict=True)))


def _gradients(rows: WeightedRows, axes: Array) -> Array:
    return np.linalg.solve(rows.coordinates.T, axes.T).T


def _test(fit: Estimates, rows: WeightedRows, axes: Array, null: Spec) -> tuple[float, ...]:
    spec, gradients = fit.spec, _gradients(rows, axes)
    if spec.several_formulas or not spec.family.exponential:
        for places in (predictor.coefficients.places for predictor in spec.predictors):
            tested = np.abs(axes[:, places]).max(initial=0) > _ROUNDING
            if tested and any(places.start <= index < places.stop for index in fit.unbounded):
                raise FitError(fit.trouble)
    offsets = {each.parameter: null.encoded.predictors[each.number].offset for each in null.predictors}
    linear = [
        each.linear(spec.encoded, fit.values[None])[:, 0] - offsets.get(each.parameter, 0) for each in spec.predictors
    ]
    gaps = axes @ _in_q(spec, rows, [each[:, None] for each in linear]).sum(axis=1)
    return astuple(wald_test(fit, gaps, gradients[:, : spec.coefficient_count]))


def _no_test(axes: Array) -> tuple[float, ...]:
    return np.nan, len(axes), np.nan, np.nan


def warn_of_untested(failures: dict[str, str]) -> None:
    """``failures`` has the cause for each row of the table that has no test."""
    for cause in dict.fromkeys(failures.values()):
        names = listing(name for name in failures if failures[name] == cause)
        warn(f"anova has no test for {names}. {cause}", DataWarning)
