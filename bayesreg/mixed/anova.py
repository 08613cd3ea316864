"""Tests of nested fits of which some have group terms, and of one such fit's terms in turn."""

import itertools
from collections.abc import Sequence
from dataclasses import astuple

import numpy as np
import pandas as pd
from scipy import special

from bayesreg.arguments import Array
from bayesreg.classical.anova import check_nested, check_same_rows, likelihood_ratios
from bayesreg.classical.centering import center, to_bases
from bayesreg.classical.counting import coefficient_terms, parameter_count
from bayesreg.classical.estimates import Estimates
from bayesreg.classical.quality import log_likelihood, wald_test
from bayesreg.errors import BayesregError
from bayesreg.mixed.estimates import GroupedEstimates
from bayesreg.mixed.fitting import find_summit
from bayesreg.mixed.gaussian import restricted_without_groups
from bayesreg.mixed.quadrature import QUADRATURE
from bayesreg.parts.terms import GroupEffects
from bayesreg.spec import Spec

_TOLERANCE = 1e-7
_NO_GAIN = 1e-6


def grouped_anova(fits: Sequence[Estimates]) -> pd.DataFrame:
    if any(fit.errors != "classical" for fit in fits):
        raise BayesregError("A fit with group terms can be compared only with fits that have classical errors.")
    if len(fits) > 1:
        return _nested_fits(sorted(fits, key=lambda fit: len(fit.spec.parameters)))
    (fit,) = fits
    assert isinstance(fit, GroupedEstimates)
    return _sequential_ratios(fit) if fit.has_one_reference else _sequential_f_tests(fit)


def _sequential_f_tests(fit: GroupedEstimates) -> pd.DataFrame:
    """lmerTest's type I: the hypotheses that the sequential sums of squares would test without the group terms."""
    spec, qr, count = fit.spec, fit.spec.factorization, fit.spec.coefficient_count
    first, terms = int(spec.design.mean.layout.terms.intercept), np.array(coefficient_terms(spec))
    triangle = (qr.triangle if first else np.linalg.qr(qr.raw_triangle[:, :-1], mode="r"))[:count, :count]
    rows, tests = triangle / np.diag(triangle)[:, None], {}
    for term in dict.fromkeys(terms[first:].tolist()):
        tested = rows[terms == term]
        tests[term] = astuple(wald_test(fit, tested @ fit.values[:count], tested @ fit.gradients))
    table = pd.DataFrame.from_dict(tests, orient="index", columns=["statistic", "df", "df_residual", "p_value"])
    return table[["df", "df_residual", "statistic", "p_value"]].rename_axis("term")


def _sequential_ratios(fit: GroupedEstimates) -> pd.DataFrame:
    """Each formula's terms in turn, with the other formulas and every group term left whole."""
    spec, tables, terms = fit.spec, [], coefficient_terms(fit.spec)
    together = [spec.predictors] if spec.family.predictor_for_each_category else [(each,) for each in spec.predictors]
    for predictors in together:
        own = [index for each in predictors for index in each.coefficients.indices]
        names = list(dict.fromkeys(terms[index] for index in own))
        if not predictors[0].coefficients.layout.terms.intercept:
            names.insert(
                0, "Thresholds" if spec.family.thresholds_replace_intercept else f"{predictors[0].prefix}Nothing"
            )
        if len(names) > 1 or predictors[0] is spec.mean:
            left_out = [[index for index in own if terms[index] in names[k + 1 :]] for k in range(len(names))]
            counts = [fit.parameter_count - len(each) for each in left_out]
            heights = [_height_without(fit, each) for each in left_out]
            tables.append(likelihood_ratios(pd.Index(names, name="term"), counts, heights))
    return pd.concat(tables)


def _height_without(fit: GroupedEstimates, left_out: list[int]) -> float:
    """The peak where some coefficients are zero. A search never leaves the span of the root that it starts with."""
    summit, count = fit.summit, fit.spec.coefficient_count
    if not left_out:
        return summit.log_likelihood
    criterion = summit.criterion.settled_at(summit.point)
    kept = np.delete(to_bases(fit.spec, center(fit.spec, np.eye(count))), left_out, axis=0)
    span = np.linalg.qr(kept.T)[0]
    projection = np.eye(len(summit.point))
    projection[:count, :count] = span @ span.T
    start = projection @ criterion.off_boundary(summit.point)
    for _ in range(2):  # The first root is for a point far from the peak.
        found = criterion.minimize(start[None], projection @ criterion.rough_root(start[None]), _TOLERANCE)
        start = criterion.off_boundary(found.points[0])
    return -float(found.values[0]) if found.converged[0] else np.nan


def _lies_within(smaller: Spec, inner: GroupEffects, larger: Spec, outer: GroupEffects) -> bool:
    """Whether both terms group the rows alike, and the outer's columns span the inner's."""
    first, second = smaller.group_rows(inner), larger.group_rows(outer)
    if inner.term.parameter != outer.term.parameter or len(inner.term.levels) != len(outer.term.levels):
        return False
    if len(np.unique(first.levels * len(outer.term.levels) + second.levels)) != len(inner.term.levels):
        return False
    basis = np.linalg.qr(second.values)[0]
    outside = np.linalg.norm(first.values - basis @ (basis.T @ first.values), axis=0)
    return bool(np.all(outside <= 1e-6 * np.linalg.norm(first.values, axis=0)))


def _check_groups_nested(smaller: Spec, larger: Spec) -> None:
    for inner in smaller.groups:
        if not any(_lies_within(smaller, inner, larger, outer) for outer in larger.groups):
            raise BayesregError(
                f"{smaller.design.formula!r} and {larger.design.formula!r} are not nested term by term: the larger "
                f"lacks ({inner.term.label}). Compare them by the AIC of glm(), or by LOO."
            )


def _same_columns(first: Spec, second: Spec) -> bool:
    """Restricted likelihoods can be compared only then."""
    one, other = first.encoded.mean, second.encoded.mean
    return np.array_equal(one.matrix, other.matrix) and np.array_equal(one.offset, other.offset)


def _heights(fits: Sequence[Estimates]) -> tuple[list[float], str]:
    """Log likelihoods that can be compared, and what they are."""
    grouped = [fit for fit in fits if isinstance(fit, GroupedEstimates)]
    alike = all(_same_columns(fit.spec, fits[0].spec) and fit.spec.scalars == fits[0].spec.scalars for fit in fits)
    restricted = alike and all(fit.restricted for fit in grouped)
    by_quadrature = any(fit.method == QUADRATURE for fit in grouped)

    def height(fit: Estimates) -> float:
        if not isinstance(fit, GroupedEstimates):
            found = log_likelihood(fit)
            return restricted_without_groups(fit.spec, fit.root, found) if restricted else found
        if fit.restricted == restricted and (fit.method == QUADRATURE) == by_quadrature:
            return fit.summit.log_likelihood
        summit = find_summit(fit.spec, restricted=False, by_quadrature=by_quadrature)
        if by_quadrature and summit.criterion.method != QUADRATURE:
            raise BayesregError(
                f"The groups say too little for Laplace's approximation, and {fit.spec.design.formula!r} has too many "
                "group terms for quadrature, so its likelihood cannot be compared. Compare the posteriors by LOO."
            )
        return summit.log_likelihood

    words = "REML likelihoods" if restricted else "likelihoods by quadrature" if by_quadrature else ""
    if not restricted and any(fit.restricted for fit in grouped):
        words = "refitted by maximum likelihood"
    return [height(fit) for fit in fits], words


def _sd_count(spec: Spec) -> int:
    return sum(group.term.width for group in spec.groups)


def _nested_fits(ordered: Sequence[Estimates]) -> pd.DataFrame:
    """A variance of zero is at the end of its range, so its statistic follows an equal mixture of two chi-squareds.

    That is exact for one new variance with its correlations (Stram and Lee, 1994), and cautious for several.
    """
    specs = [fit.spec for fit in ordered]
    for smaller, larger in itertools.pairwise(specs):
        check_same_rows(smaller, larger, "anova")
        _check_groups_nested(smaller, larger)
        check_nested(smaller, larger)
    heights, kind = _heights(ordered)
    counts = [len(spec.parameters) if spec.groups else parameter_count(spec) for spec in specs]
    table = likelihood_ratios(pd.Index([spec.design.formula for spec in specs], name="model"), counts, heights)
    adds_variance = np.diff([_sd_count(spec) for spec in specs], prepend=np.inf) > 0
    table["p_value"] = np.where(adds_variance, _boundary_p_value(table["df"], table["statistic"]), table["p_value"])
    remarks = [kind, "p allows for sd ≥ 0" if adds_variance.any() else ""]
    return table.rename_axis(columns="; ".join(filter(None, remarks)) or None)


def _boundary_p_value(df: Array, statistic: Array) -> Array:
    fewer = np.where(df > 1, special.chdtrc(np.maximum(df - 1, 1), statistic), 0.0)
    return np.where(statistic < _NO_GAIN, 1.0, (fewer + special.chdtrc(df, statistic)) / 2)
