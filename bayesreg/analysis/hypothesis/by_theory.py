"""A hypothesis on a classical fit: exact where it is linear in the coefficients, and otherwise by the delta method.

An inequality is taken as the alternative. Several that must all hold have the largest of their p-values (the
intersection-union test), which for a range is the two one-sided tests of equivalence.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesreg.analysis.hypothesis.arithmetic import LARGEST
from bayesreg.analysis.hypothesis.by_limits import limits_test
from bayesreg.analysis.hypothesis.restrictions import Restrictions
from bayesreg.analysis.imputations import pooled_wald_test, rubins_rules
from bayesreg.analysis.spread import COLUMNS, Summary, t_spread
from bayesreg.analysis.summaries import function_spread
from bayesreg.arguments import Array, tails
from bayesreg.classical.estimates import Estimates, Reference
from bayesreg.classical.quality import WaldTest, wald_test
from bayesreg.errors import BayesregError, FitError, listing
from bayesreg.families.thresholds import THRESHOLD

_STEP = 1e-4  # For slopes, in standard errors.
_CURVATURE_STEP = 0.05
_DEPENDENT = 1e-7  # Numerical slopes that are this near to parallel are the same restriction.


@dataclass(frozen=True)
class _Linearized:
    """The expressions' estimates, a ``root`` of their covariance, and the t or z that each is referred to."""

    estimates: Array
    root: Array
    reference: Reference
    together: Callable[[], WaldTest]

    @property
    def errors(self) -> Array:
        return np.linalg.norm(self.root, axis=1)

    def reference_of(self, row: int) -> Reference:
        df, widening = np.broadcast_arrays(self.reference.df, self.reference.widening, self.estimates)[:2]
        return Reference(float(df[row]), float(widening[row]))


def classical_test(fit: Estimates, restrictions: Restrictions, level: float) -> pd.Series:
    """Of the parameters: F (or chi-squared) for equalities, and t (or z) for inequalities."""
    if (linearized := _linearize(fit, restrictions, level)) is not None:
        return _tested(linearized, restrictions, level)
    _check_inside_range(fit, restrictions)
    return limits_test(fit, restrictions, level)


def pooled_test(fits: Sequence[Estimates], restrictions: Restrictions, level: float) -> pd.Series:
    """As ``classical_test``, over the fits to several imputed data sets."""
    parts = [part for fit in fits if (part := _linearize(fit, restrictions, level)) is not None]
    if not parts:
        raise BayesregError(f"Pooled fits test only coefficients. For {restrictions.name!r}, see the limits in tidy().")
    estimates = np.array([part.estimates for part in parts])
    roots = [part.root * np.reshape(part.reference.widening, (-1, 1)) for part in parts]
    covariances = np.array([root @ root.T for root in roots])
    complete_df = np.min([np.broadcast_to(part.reference.df, estimates.shape[1]) for part in parts], axis=0)
    mean, variances, df = rubins_rules(estimates, np.diagonal(covariances, axis1=1, axis2=2), complete_df)
    root = np.diag(np.sqrt(variances))

    def together() -> WaldTest:
        if len(mean) == 1:
            return _plain_wald_test(mean, root, df.item())
        return pooled_wald_test(estimates, covariances, min(part.together().df_residual for part in parts))

    return _tested(_Linearized(mean, root, Reference(df), together), restrictions, level)


def _linearize(fit: Estimates, restrictions: Restrictions, level: float) -> _Linearized | None:
    """None for a hypothesis on a variance or the like, whose estimate is far from normal."""
    spec, used = fit.spec, restrictions.used
    scalars = [spec.parameters[index] for index in used if index >= spec.coefficient_count]
    if set(used) & set(fit.unbounded):
        raise FitError(f"This hypothesis cannot be tested by Wald's method. {fit.trouble}")
    if at_edge := [spec.labels[k] for k in used if spec.parameters[k].grouping and np.isnan(fit.std_errors[k])]:
        raise FitError(
            f"The estimate of {listing(at_edge)} is at the end of its range, where it has no standard error. See its "
            "interval in tidy(), or use sample()."
        )
    if any(scalar.role != THRESHOLD for scalar in scalars):
        return None
    if restrictions.linear is None:
        return _by_delta_method(fit, lambda values: values, restrictions, level)
    weights, gaps = restrictions.linear[:, :-1], restrictions.evaluate(fit.values)
    gradients = weights[:, : spec.coefficient_count] @ fit.gradients
    root = weights[:, used] @ fit.reported_root[used]
    _check_not_decided(fit, gradients)
    _check_finite(restrictions, gaps, root)
    if scalars:  # Against the distribution that the thresholds' own intervals use.
        df = np.inf if fit.sandwich is None else float(np.min(fit.sandwich.scalars_df))
        return _Linearized(gaps, root, Reference(df), lambda: _plain_wald_test(gaps, root, df))
    return _Linearized(gaps, root, fit.reference(gradients), lambda: wald_test(fit, gaps, gradients))


def _check_inside_range(fit: Estimates, restrictions: Restrictions) -> None:
    """That an sd is zero is a question about two models, and limits on its log never reach it."""
    if restrictions.linear is None or len(restrictions.used) > 1:
        return
    (index,) = restrictions.used
    parameter, (weight, constant) = fit.spec.parameters[index], restrictions.linear[0, [index, -1]]
    values = [(value - constant) / weight for value in [bound.value for bound in restrictions.bounds] or [0.0]]
    if not any(parameter.lower < value < parameter.upper for value in values):
        raise BayesregError(
            f"{parameter.name} lies between {parameter.lower:g} and {parameter.upper:g}, so {restrictions.name!r} has "
            "no test here. See its interval in tidy(), or compare a simpler fit with br.anova."
        )


@np.errstate(all="ignore")  # What overflows is refused.
def delta_test(
    fit: Estimates, function: Callable[[Array], Array], restrictions: Restrictions, level: float
) -> pd.Series:
    """Of the quantities that ``function`` computes from draws by values."""
    return _tested(_by_delta_method(fit, function, restrictions, level), restrictions, level)


@np.errstate(all="ignore")
def _by_delta_method(
    fit: Estimates, function: Callable[[Array], Array], restrictions: Restrictions, level: float
) -> _Linearized:
    steps = _STEP * np.eye(fit.root.shape[1])
    nearby = function(fit.drawn(np.vstack([steps[:1] * 0, steps, -steps])))
    if not np.isfinite(nearby[:, restrictions.used]).all():
        raise FitError(
            f"{restrictions.name!r} cannot be tested: it names a quantity that has no estimate. {fit.trouble}"
        )
    _check_smooth(fit, function, nearby[0], restrictions, level)
    gaps, _, gradients = fit.linearized(lambda values: restrictions.evaluate(function(values)))
    root = _slopes(restrictions.evaluate(nearby))
    _check_finite(restrictions, gaps, root)
    if restrictions.linear is None:
        _check_nearly_linear(nearby, restrictions, root)
    if gradients is not None:
        _check_not_decided(fit, gradients)
    reference = Reference(fit.df) if gradients is None else fit.reference(gradients)

    def together() -> WaldTest:
        plain = _plain_wald_test(gaps, root, float(np.min(reference.df)))
        count = fit.spec.coefficient_count
        if gradients is None:
            return plain
        # The fit's own test knows more about small samples, but only of what the coefficients alone decide.
        missed = np.linalg.norm(gradients[:, :count] @ fit.root[:count] - root, axis=1)
        if gradients.shape[1] == count and np.all(missed <= _STEP * np.linalg.norm(root, axis=1)):
            return wald_test(fit, gaps, gradients)
        return plain

    return _Linearized(gaps, root, reference, together)


def _slopes(nearby: Array) -> Array:
    """Quantities by directions, from their values at the estimate and then a step up and down each direction."""
    return np.subtract(*np.split(nearby[1:], 2)).T / (2 * _STEP)


def _check_finite(restrictions: Restrictions, gaps: Array, root: Array) -> None:
    if not np.all(np.abs(np.append(gaps, root)) <= LARGEST):
        raise FitError(f"{restrictions.name!r} cannot be tested: its estimate or error is not below {LARGEST:g}.")


def _check_not_decided(fit: Estimates, gradients: Array) -> None:
    if fit.is_decided(gradients).any():
        raise FitError(f"This hypothesis cannot be tested. {fit.describe_decided()}")


def _check_smooth(
    fit: Estimates, function: Callable[[Array], Array], estimates: Array, restrictions: Restrictions, level: float
) -> None:
    """Refuse a corner or a pole inside the interval. What can only be positive, as sigma, never reaches one at zero."""
    restrictions.evaluate(estimates[None])
    if not restrictions.edges:
        return

    def distances(values: Array) -> Array:
        return restrictions.edge_distances(function(values))

    ends = np.array(tails(level))
    limits = function_spread(fit, distances).quantile(ends)
    # A straight line may cross an edge that the argument itself only nears, so follow each to its interval's ends.
    steps = _STEP * np.eye(fit.root.shape[1])
    slopes = _slopes(distances(fit.drawn(np.vstack([steps[:1] * 0, steps, -steps]))))
    for number, edge in enumerate(restrictions.edges):
        if np.prod(np.sign(limits[number])) > 0:
            continue
        scores = np.outer(limits[number] - limits[number].mean(), slopes[number])
        scores /= max(float(slopes[number] @ slopes[number]), np.finfo(float).tiny)
        reached = edge.argument.evaluate(function(fit.drawn(np.nan_to_num(scores)))) - edge.at
        if np.prod(np.sign(reached)) <= 0:
            raise edge.refusal("The delta method", level)


def _check_nearly_linear(nearby: Array, restrictions: Restrictions, root: Array) -> None:
    """Refuse an expression that varies more by its curvature than by its slope, as x^2 does near zero.

    With slope g and curvature H in standard normal scores, those two variances are g'g and tr(HH) / 2.
    """
    axes, lengths, _ = np.linalg.svd(_slopes(nearby)[restrictions.used], full_matrices=False)
    steps = np.zeros((len(lengths), nearby.shape[1]))
    steps[:, restrictions.used] = _CURVATURE_STEP * (axes * lengths).T
    variance = np.zeros(len(root))
    for step in steps:
        corners = [nearby[0] + one * step + other * steps for one in (1, -1) for other in (1, -1)]
        up_up, up_down, down_up, down_down = map(restrictions.evaluate, corners)
        variance += np.sum(((up_up - up_down - down_up + down_down) / (2 * _CURVATURE_STEP) ** 2) ** 2, axis=0) / 2
    for expression, curved, straight in zip(restrictions.expressions, variance, np.sum(root**2, axis=1), strict=True):
        if curved > straight:
            raise BayesregError(
                f"The delta method fails for {expression.text}, which is far from straight within a standard error of "
                "the estimates. State the hypothesis on the terms' own scale, as in 'x < log(2)' for 'exp(x) < 2' or "
                "'abs(x) < 2' for 'x^2 < 4', or use sample()."
            )


def _plain_wald_test(gaps: Array, root: Array, df: float) -> WaldTest:
    count, sizes = len(gaps), np.maximum(np.linalg.norm(root, axis=1), 1e-300)
    if np.linalg.matrix_rank(root / sizes[:, None], tol=_DEPENDENT) < count:
        raise FitError(
            "This hypothesis cannot be tested: a restriction follows from the others or from the model itself, "
            "a category has no rows, or there are too few clusters."
        )
    statistic = float(np.sum(np.linalg.lstsq(root / sizes[:, None], gaps / sizes)[0] ** 2))
    return WaldTest.of(statistic, count, df)


def _tested(linearized: _Linearized, restrictions: Restrictions, level: float) -> pd.Series:
    alone = len(linearized.estimates) == 1
    wald = linearized.together() if alone or not restrictions.bounds else None
    if not linearized.errors.all():
        raise FitError(f"{restrictions.name!r} cannot be tested: a part of it has no standard error.")
    entries: dict[str, object] = {}
    if restrictions.bounds:
        statistic, df_residual, p_value = _one_sided_tests(linearized, restrictions)
        df, df_residual = 1, df_residual if wald is None else wald.df_residual
    else:
        assert wald is not None
        statistic, df, df_residual, p_value = wald.statistic, wald.df, wald.df_residual, wald.p_value
    signed, squared = ("t", "F") if df_residual < np.inf else ("z", "chi-squared")
    if alone:
        spread = t_spread(linearized.estimates, linearized.errors, linearized.reference)
        entries = dict(zip(COLUMNS, spread.numbers(Summary(level))[0].tolist(), strict=True))
        entries[signed] = statistic if restrictions.bounds else (spread.estimate / spread.std_error).item()
    test = restrictions.compound_test or (signed if restrictions.bounds else squared)
    entries |= {"test": test, "statistic": statistic, "df": df}
    if df_residual < np.inf:
        entries["df_residual"] = df_residual
    return pd.Series(entries | {"p_value": p_value}, name=restrictions.name, dtype=object)


def _one_sided_tests(linearized: _Linearized, restrictions: Restrictions) -> tuple[float, float, float]:
    """The statistic and degrees of freedom of the bound that decides, and the p-value."""
    tests = []
    for bound in restrictions.bounds:
        reference = linearized.reference_of(bound.row)
        statistic = float((linearized.estimates[bound.row] - bound.value) / linearized.errors[bound.row])
        tests.append((float(reference.p_value(statistic, bound.alternative)), statistic, float(reference.df)))
    if restrictions.outside:  # With the truth at an end, the chance of an estimate this far out on either side.
        (near, statistic, df), (_, far_statistic, _) = sorted(tests)
        return statistic, df, near + float(linearized.reference_of(0).p_value(abs(far_statistic), "greater"))
    p_value, statistic, df = max(tests)
    return statistic, df, p_value
