"""Tests of types II and III, in which the order of the terms and the coding of the factors make no difference.

Type III tests that a term's ``pieces`` are zero, given all the others. Type II first sets to zero the pieces of the
terms that contain it, as ``a:b`` contains ``a``. With empty cells, only what can be estimated is tested.
"""

from dataclasses import astuple, dataclass

import numpy as np
import pandas as pd
from scipy import special
from scipy.linalg import block_diag, null_space

from bayesreg.arguments import Array
from bayesreg.classical.anova import fitted_misfit, misfit_on, variance_table
from bayesreg.classical.estimates import Estimates
from bayesreg.classical.maximum_likelihood import has_pearson_dispersion, pearson_dispersion
from bayesreg.classical.points import likelihood_of
from bayesreg.classical.quality import WaldTest, wald_test
from bayesreg.classical.robust_anova import warn_of_untested
from bayesreg.design.matrix import Layout
from bayesreg.design.pieces import pieces_by_term
from bayesreg.errors import FitError, listing
from bayesreg.likelihood.likelihoods import Likelihoods
from bayesreg.parts.predictors import Predictor
from bayesreg.spec import Spec

_ROUNDING = 1e-8
_LOWER_PEAK = 0.02  # A larger model's misfit can pass a smaller one's by rounding, but not by this much.
_NOTHING_TO_TEST = "Each of its comparisons needs a cell that has no rows. type=2 tests what the other cells show."
_NO_PEAK = "No highest peak was found for the likelihood with it, or for that without it. Simplify the formulas."


@dataclass(frozen=True)
class _Term:
    """Restrictions are rows that multiply one predictor's coefficients.

    The larger model obeys those ``assumed``, and the smaller one obeys those ``tested`` as well. Under the categorical
    family there are several ``predictors``, all restricted alike.
    """

    name: str
    predictors: tuple[Predictor, ...]
    assumed: Array
    tested: Array
    lost: int  # Degrees of freedom that empty cells take away.

    @property
    def df(self) -> int:
        return len(self.tested) * len(self.predictors)


def adjusted_table(fit: Estimates, kind: int) -> pd.DataFrame:
    """``kind`` is 2 or 3."""
    spec, terms = fit.spec, _terms(fit.spec, kind)
    failures = {term.name: _NOTHING_TO_TEST for term in terms if not term.df}
    if fit.sandwich is not None or spec.groups:
        table = _wald_tests(fit, terms, failures)
    elif spec.least_squares:
        table = variance_table(spec, _index(terms), [term.df for term in terms], _sums_of_squares(spec, terms))
    else:
        table = _likelihood_ratios(fit, terms, failures)
    warn_of_untested(failures)
    return table.rename_axis(columns=_heading(spec, terms, kind))


def _index(terms: list[_Term]) -> pd.Index:
    return pd.Index([term.name for term in terms], name="term", dtype=str)


def _terms(spec: Spec, kind: int) -> list[_Term]:
    together = [spec.predictors] if spec.family.predictor_for_each_category else [(each,) for each in spec.predictors]
    found = []
    for predictors in together:
        layout, prefix = predictors[0].coefficients.layout, predictors[0].prefix if len(together) > 1 else ""
        pieces = pieces_by_term(layout)
        for term, rows in pieces.items():
            containing = [pieces[other] for other in pieces if kind == 2 and set(term) < set(other)]
            assumed, tested = _estimable(layout, np.vstack([rows[:0], *containing]), rows)
            found.append(_Term(prefix + ":".join(term), predictors, assumed, tested, len(rows) - len(tested)))
    return found


def _estimable(layout: Layout, assumed: Array, tested: Array) -> tuple[Array, Array]:
    """The combinations of the restrictions that the data can judge, on the columns that were fitted."""
    if not layout.left_out:
        return assumed, tested
    count, both = len(layout.columns), np.vstack([assumed, tested])
    unseen = np.linalg.qr(np.vstack([-layout.left_out_weights, np.eye(len(layout.left_out))]))[0]

    def blind_to_unseen(rows: Array) -> Array:
        axes, lengths, _ = np.linalg.svd(rows @ unseen)
        return np.asarray(axes[:, np.count_nonzero(lengths > _ROUNDING) :].T)

    of_assumed, of_both = np.pad(blind_to_unseen(assumed), [(0, 0), (0, len(tested))]), blind_to_unseen(both)
    added = null_space(of_assumed @ of_both.T).T @ of_both if len(of_assumed) else of_both
    return of_assumed @ both[:, :count], added @ both[:, :count]


def _axes(spec: Spec, term: _Term) -> tuple[Array, Array, Array]:
    """Orthonormal columns in the coordinates of Q: those assumed to be zero, those tested, and the rest."""
    in_q = np.vstack([term.assumed, term.tested]) @ spec.factorizations[term.predictors[0].number].inverse
    assumed, tested, free = np.hsplit(np.linalg.qr(in_q.T, mode="complete")[0], [len(term.assumed), len(in_q)])
    return assumed, tested, free


def _sums_of_squares(spec: Spec, terms: list[_Term]) -> list[float]:
    outcome_in_q = spec.factorization.triangle[:-1, -1]
    return [float(np.sum((outcome_in_q @ _axes(spec, term)[1]) ** 2)) if term.df else np.nan for term in terms]


def _likelihood_ratios(fit: Estimates, terms: list[_Term], failures: dict[str, str]) -> pd.DataFrame:
    spec, problem, gains = fit.spec, likelihood_of(fit.spec), []
    for term in terms:
        _, tested, free = _axes(spec, term)
        larger = _misfit(fit, problem, term, np.hstack([free, tested])) if len(term.assumed) else fitted_misfit(fit)
        gain = _misfit(fit, problem, term, free) - larger if term.df else np.nan
        if not gain > -_LOWER_PEAK:
            failures.setdefault(term.name, _NO_PEAK)
        gains.append(np.nan if term.name in failures else max(gain, 0))
    df, gain_by_term = np.array([term.df for term in terms]), np.array(gains)
    table = pd.DataFrame({"df": df}, _index(terms))
    if not has_pearson_dispersion(spec):
        return table.assign(statistic=gain_by_term, p_value=special.chdtrc(df, gain_by_term))
    statistic = gain_by_term / df / pearson_dispersion(spec, fit.eta)
    p_value = special.fdtrc(df, fit.df_residual, statistic)
    return table.assign(df_residual=fit.df_residual, statistic=statistic, p_value=p_value)


def _misfit(fit: Estimates, problem: Likelihoods, term: _Term, axes: Array) -> float:
    number = term.predictors[0].number
    return misfit_on(fit, problem, number, problem.formulas[number] @ axes)


def _wald_tests(fit: Estimates, terms: list[_Term], failures: dict[str, str]) -> pd.DataFrame:
    tests = {}
    for term in terms:
        try:
            if term.df:
                tests[term.name] = astuple(_wald_test(fit, term))
        except FitError as error:
            failures[term.name] = str(error)
    if not fit.loses_intervals and tests:  # No one expects a test of the clusters' own effects.
        for name in {fit.spec.parameters[index].term for index in fit.decided}:
            failures.pop(name, None)
    table = pd.DataFrame.from_dict(tests, orient="index", columns=["statistic", "df", "df_residual", "p_value"])
    table = table.reindex(_index(terms)).assign(df=[term.df for term in terms])
    return table[["df", "df_residual", "statistic", "p_value"]].astype({"statistic": float, "p_value": float})


def _wald_test(fit: Estimates, term: _Term) -> WaldTest:
    """The restrictions tested are first made uncorrelated with those assumed."""
    spec, count = fit.spec, fit.spec.coefficient_count
    places = slice(term.predictors[0].coefficients.places.start, term.predictors[-1].coefficients.places.stop)

    def on_all_coefficients(rows: Array) -> Array:
        return np.pad(block_diag(*[rows] * len(term.predictors)), [(0, 0), (places.start, count - places.stop)])

    tested, assumed = on_all_coefficients(term.tested), on_all_coefficients(term.assumed)
    if np.any(np.abs(np.vstack([assumed, tested])[:, [k for k in fit.unbounded if k < count]]) > _ROUNDING):
        raise FitError(fit.trouble)
    if len(assumed):
        root = fit.root[:count]
        # A few clusters leave that covariance singular. lmerTest, too, takes the design's in its place.
        if fit.clusters is not None or (spec.groups and spec.least_squares):
            root = block_diag(*(qr.inverse for qr in spec.factorizations))
        sizes = np.linalg.norm(assumed @ root, axis=1, keepdims=True)
        tested = tested - np.linalg.lstsq((assumed @ root / sizes).T, (tested @ root).T)[0].T @ (assumed / sizes)
    return wald_test(fit, tested @ fit.values[:count], tested)


def _heading(spec: Spec, terms: list[_Term], kind: int) -> str:
    remarks = [f"type {'I' * kind}"]
    if kind == 3 and (zeroed := _numbers_at_zero(spec)):
        remarks.append(f"lower terms where {' and '.join(f'{name} = 0' for name in zeroed)}")
    if partial := [term.name for term in terms if term.lost and term.df]:
        remarks.append(f"only what the filled cells show of {listing(partial)}")
    return "; ".join(remarks)


def _numbers_at_zero(spec: Spec) -> list[str]:
    """The numbers whose interaction with a term leaves that term's own test at their zero."""
    names = []
    for layout in (predictor.coefficients.layout for predictor in spec.predictors):
        terms = {frozenset(column.term) for column in layout.columns}
        for column in layout.columns:
            numbers = (part.label for part in column.parts if not layout.factor(part.atom))
            names += [name for name in numbers if frozenset(column.term) - {name} in terms]
    return list(dict.fromkeys(names))
