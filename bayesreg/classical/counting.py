"""How many cases and parameters a classical fit has. A row with a frequency of w counts as w cases."""

import numpy as np

from bayesreg.arguments import Array
from bayesreg.spec import Spec


def case_total(spec: Spec, by_row: Array) -> float:
    return float(np.sum(by_row if spec.frequencies is None else by_row * spec.frequencies))


def threshold_count(spec: Spec) -> int:
    """Of the thresholds that stand in for an intercept. As in R's clm, an empty category has none."""
    if not spec.family.thresholds_replace_intercept:
        return 0
    return int(np.count_nonzero(np.bincount(spec.y.astype(np.intp)))) - 1


def parameter_count(spec: Spec) -> int:
    if spec.family.thresholds_replace_intercept:
        return spec.coefficient_count + threshold_count(spec)
    return len(spec.parameters)


def residual_df(spec: Spec) -> float:
    return spec.case_count - spec.coefficient_count - threshold_count(spec)


def coefficient_terms(spec: Spec) -> list[str]:
    """Each coefficient's term. One term has coefficients in every category's predictor."""
    coefficients = spec.parameters[: spec.coefficient_count]
    return [(each if each.category is None else each.unprefixed()).term for each in coefficients]


def has_other_formulas(spec: Spec) -> bool:
    """Whether a parameter such as sigma has a formula. The predictors of categories all come from the first."""
    return spec.several_formulas and not spec.family.predictor_for_each_category
