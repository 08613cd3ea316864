"""What each verb promises of any result: one function a verb, under the verb's name."""

import re
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

SUMMARY = ["estimate", "std_error", "lower", "upper"]
COEFFICIENTS = ["Intercept", "x", "g[T.b]", "g[T.c]"]
OWN_PARAMETERS = {
    "gaussian": ["sigma"],
    "student": ["sigma", "nu"],
    "binomial": [],
    "poisson": [],
    "negative_binomial": ["theta"],
    "gamma": ["shape"],
    "beta": ["phi"],
    "zero_inflated_poisson": ["zero_prob"],
    "zero_inflated_negative_binomial": ["theta", "zero_prob"],
}
GROUP_PARAMETERS = ["sd(Intercept|site)", "sd(x|site)", "cor(Intercept,x|site)"]
NEW = pd.DataFrame({"x": [0.0, 1.0], "g": ["a", "c"], "site": [3, 99]}, index=["first", "second"])


@dataclass
class Fit:
    """A result of ``y ~ x + g``, with ``(x | site)`` if it is grouped."""

    result: Any
    data: pd.DataFrame
    family: str
    method: str
    grouped: bool

    @property
    def terms(self):
        return COEFFICIENTS + OWN_PARAMETERS[self.family] + (GROUP_PARAMETERS if self.grouped else [])

    @property
    def is_prior(self):
        return self.method.startswith("prior")

    @property
    def is_bootstrap(self):
        return self.method in ("cases", "parametric")

    @property
    def is_classical(self):
        return self.method in ("glm", "robust")

    @property
    def draw_count(self):
        return 200 - self.result.failed if self.is_bootstrap else 1000

    @property
    def is_discrete(self):
        return "binomial" in self.family or "poisson" in self.family

    @property
    def support(self):
        if self.family in ("gaussian", "student"):
            return -np.inf, np.inf
        return (0, 1) if self.family in ("binomial", "beta") else (0, np.inf)

    @property
    def matrix(self):
        return np.column_stack([np.ones(len(self.data)), self.data.x, self.data.g == "b", self.data.g == "c"])


def labelled(table, rows, columns=None):
    """It has just these rows, and no cell of these columns (by default all) is missing or infinite."""
    assert list(table.index) == list(rows)
    assert np.isfinite(np.asarray(table if columns is None else table[columns], dtype=float)).all()


def summarises(table, rows, *, heavy_tails=False):
    """With ``heavy_tails``, as of a prior under a log link, a standard deviation may be infinite."""
    assert list(table.columns[:4]) == SUMMARY
    labelled(table, rows, ["estimate", "lower", "upper"] if heavy_tails else SUMMARY)
    assert (table.std_error > 0).all()
    assert (table.lower < table.upper).all()
    assert table.estimate.between(table.lower, table.upper).all()


def within(values, low, high):
    assert np.all((low <= np.asarray(values)) & (np.asarray(values) <= high))


def prints(thing, *words):
    text, html = " ".join(repr(thing).split()), thing._repr_html_()
    assert html.startswith("<div")
    for each in words:
        assert each in text
        assert escape(each) in html
    assert not re.search(r"\b(nan|None|inf)\b", text)


def shows_its_numbers(text, table):
    for term, row in table[SUMMARY].iterrows():
        cells = re.search(rf"^  {re.escape(term)} +(.*)", text, re.MULTILINE)[1].replace(",", "").split()
        assert_allclose(np.array(cells[:4], dtype=float), row, atol=row.std_error / 100, rtol=1e-11)


# Every result


def formula(fit):
    assert fit.result.formula == ("y ~ x + g + (x | site)" if fit.grouped else "y ~ x + g")


def tidy(fit):
    table = fit.result.tidy()
    summarises(table, fit.terms)
    labelled(table.loc[COEFFICIENTS], COEFFICIENTS, table.columns.difference(["df"]))
    within(table.lower.drop([*COEFFICIENTS, GROUP_PARAMETERS[-1]], errors="ignore"), 0, np.inf)


def summary(fit):
    prints(fit.result.summary(0.8), fit.result.formula, "80%", *fit.terms)
    shows_its_numbers(repr(fit.result.summary(0.8)), fit.result.tidy(0.8))


def glance(fit):
    found = fit.result.glance()
    assert np.isfinite(found).all()
    assert found.n == len(fit.data)
    assert found.r_squared == pytest.approx(fit.result.r_squared().estimate)
    if fit.is_classical:
        assert found.aic == pytest.approx(2 * len(fit.terms) - 2 * found.log_lik)
    else:
        assert_allclose(found[fit.terms[4:]], fit.result.tidy().estimate[4:])


def r_squared(fit):
    found, narrow = fit.result.r_squared(), fit.result.r_squared(0.5)
    assert 0 <= found.lower < narrow.lower < narrow.upper <= found.upper <= 1
    assert found.lower < found.estimate < found.upper


def predict(fit):
    link, mean, new = (fit.result.predict(NEW, kind) for kind in ("link", "mean", "prediction"))
    summarises(link, NEW.index)
    summarises(mean, NEW.index, heavy_tails=fit.is_prior)
    labelled(new, NEW.index, ["estimate", "lower", "upper"])
    within(pd.concat([mean, new])[["estimate", "lower", "upper"]], *fit.support)
    assert not link.extrapolates["first"]
    if not fit.is_discrete and not fit.is_prior:
        assert ((new.lower < mean.lower) & (mean.upper < new.upper)).all()
    fitted = fit.result.predict(kind="link", groups=False) if fit.grouped else fit.result.predict(kind="link")
    summarises(fitted, fit.data.index)
    if not fit.is_prior:  # Whose estimates are medians.
        assert_allclose(fitted.estimate, fit.matrix @ fit.result.tidy().estimate[COEFFICIENTS], atol=1e-9)


def marginal_effects(fit):
    table = fit.result.marginal_effects()
    summarises(table, [("x", "slope"), ("g", "b - a"), ("g", "c - a")], heavy_tails=fit.is_prior)
    if not fit.is_prior:
        assert list(np.sign(table.estimate)) == list(np.sign(fit.result.tidy().estimate[COEFFICIENTS[1:]]))


def hypothesis(fit):
    found, row = fit.result.hypothesis("x > 0"), fit.result.tidy().loc["x"]
    same = SUMMARY[1:] if fit.is_prior else SUMMARY  # A prior's tidy() has medians.
    assert_allclose(found[same].astype(float), row[same].astype(float), rtol=1e-6)
    if fit.is_classical:
        assert found.p_value == pytest.approx(row.p_value / 2, rel=1e-6, abs=0)
    else:
        assert found.probability == pytest.approx((fit.result.draws().x > 0).mean())


def to_priors(fit):
    found, table = fit.result.to_priors(), fit.result.tidy()
    summarises(found.tidy(), fit.terms)
    assert set(COEFFICIENTS) <= set(found.correlation().index) <= set(fit.terms)
    kept = ["lower", "upper"] if "df" in table else ["std_error"]  # With clusters, priors keep the interval.
    assert_allclose(found.tidy().loc[COEFFICIENTS, kept], table.loc[COEFFICIENTS, kept], rtol=1e-6)
    prints(found, "Derived from", *fit.terms)


# Results that simulate, or have residuals


def predictive_check(fit):
    check = fit.result.predictive_check("median", "g", draws=50)
    pd.testing.assert_series_equal(check.observed, fit.data.groupby("g").y.median(), check_names=False)
    assert list(check.replicated.columns) == list(check.p_value.index) == ["a", "b", "c"]
    labelled(check.replicated, range(50))
    within(check.replicated, *fit.support)
    within(check.p_value, 0, 1)
    prints(check, "median", "50 simulated")
    within(fit.result.predictive_check("dispersion", draws=50).p_value, 0, 1)


def residuals(fit):
    found = {kind: fit.result.residuals(kind) for kind in ("response", "pearson", "deviance", "quantile")}
    for values in found.values():
        labelled(values, fit.data.index)
    assert (np.sign(found["response"]) == np.sign(found["pearson"])).all()
    assert (found["response"] * found["deviance"] >= 0).all()
    assert stats.kstest(found["quantile"], "uniform").pvalue > 1e-5
    if fit.is_classical:
        assert_allclose(found["response"], fit.data.y - fit.result.predict().estimate, atol=1e-9)


def check_residuals(fit):
    checks = fit.result.check_residuals(simulations=200)
    spread = [] if fit.family == "binomial" else ["dispersion", "zeros"] if fit.is_discrete else ["dispersion"]
    tests = ["uniformity", *spread, "outliers", "curvature", "serial correlation"]
    labelled(checks.table, tests, ["observed", "expected", "p_value"])
    within(checks.table.p_value, 1e-5, 1)  # The model is true.
    assert len(checks.advice) == (checks.table.p_value < 0.01).sum()
    assert checks.ok == (not checks.advice)
    prints(checks, *tests)


# Classical fits


def design_matrix(fit):
    expected = pd.DataFrame(fit.matrix, fit.data.index, COEFFICIENTS)
    pd.testing.assert_frame_equal(fit.result.design_matrix(), expected, check_names=False)


def covariance(fit):
    found = fit.result.covariance()
    assert list(found.index) == list(found.columns) == COEFFICIENTS
    assert_allclose(found, found.T, atol=1e-15)
    assert np.linalg.eigvalsh(found).min() > 0
    assert_allclose(np.sqrt(np.diag(found)), fit.result.tidy().std_error[COEFFICIENTS])


def hat_matrix(fit):
    found = fit.result.hat_matrix()
    assert list(found.index) == list(found.columns) == list(fit.data.index)
    assert_allclose(found.to_numpy() @ fit.matrix, fit.matrix, atol=1e-9)
    assert np.trace(found) == pytest.approx(4)


def influence(fit):
    table = fit.result.influence()
    labelled(table, fit.data.index, ["leverage", "standardized", "studentized", "cooks_distance"])
    assert_allclose(table.leverage, np.diag(fit.result.hat_matrix()))
    within(table.cooks_distance, 0, np.inf)


def vif(fit):
    labelled(fit.result.vif(), ["x", "g"])
    within(fit.result.vif(), 1 - 1e-9, np.inf)


def sums_of_squares(fit):
    table = fit.result.sums_of_squares()
    labelled(table, ["model", "residual", "total"])
    assert list(table.df) == [3, 236, 239]
    assert table.sum_sq["residual"] == pytest.approx((fit.result.residuals() ** 2).sum())
    assert table.mean_sq["total"] == pytest.approx(fit.data.y.var())


# Draws


def seed(fit):
    assert fit.result.seed == 1


def failed(fit):
    assert fit.result.failed == 200 - len(fit.result.draws())


def draws(fit):
    table = fit.result.draws(r_squared=True)
    assert list(table.columns) == [*fit.terms, "r_squared"]
    chains = 1 if fit.is_bootstrap else 4
    labelled(table, pd.MultiIndex.from_product([range(chains), range(fit.draw_count // chains)]))
    assert table.index.names == ["chain", "draw"]
    assert_allclose(table[COEFFICIENTS].std(), fit.result.tidy().std_error[COEFFICIENTS], rtol=1e-6)
    within(table.r_squared, 0, 1)


def predict_draws(fit):
    found = fit.result.predict_draws(NEW, "prediction")
    assert dict(found.sizes) == {"draw": fit.draw_count, "row": 2}
    assert list(found.row) == list(NEW.index)
    assert np.isfinite(found).all()
    within(found, *fit.support)
    assert not fit.is_discrete or (found % 1 == 0).all()
    if not fit.grouped:
        assert_allclose(fit.result.predict_draws(NEW, "link")[:, 0], fit.result.draws().Intercept, atol=1e-12)


def priors(fit):
    names = ["centered_intercept", *fit.terms[1:]]
    summarises(fit.result.priors.tidy(), names)
    prints(fit.result.priors, *names)


def to_arviz(fit):
    found = fit.result.to_arviz()
    sampled = found["prior" if fit.is_prior else "posterior"]
    for term in fit.terms:
        assert_allclose(sampled[term], fit.result.draws()[term].to_numpy().reshape(4, 250))
    if not fit.is_prior:
        assert_allclose(found["observed_data"]["y"], fit.data.y)
        assert found["log_likelihood"]["y"].shape == (4, 250, 240)
        assert np.isfinite(found["log_likelihood"]["y"]).all()


def predictive_summary(fit):
    found = fit.result.predictive_summary((0, 1))
    labelled(found, ["median", "lower", "upper", "share_below", "share_above", "share_outside"])
    assert fit.support[0] <= found.lower <= found["median"] <= found.upper <= fit.support[1]
    assert found.lower < found.upper
    assert found.share_outside == pytest.approx(found.share_below + found.share_above)


def diagnose(fit):
    found = fit.result.diagnose()
    labelled(found.table.loc[fit.terms], fit.terms, ["r_hat", "ess_bulk", "ess_tail", "mcse"])
    assert_allclose(found.table.r_hat[fit.terms], fit.result.tidy().r_hat)
    assert found.ok == (not found.problems) == (found.cause is None) == (not found.advice)
    if (
        (found.table.r_hat[fit.terms] >= 1.01).any()
        or (found.table.ess_bulk[fit.terms] < 400).any()
        or found.divergences
    ):
        assert not found.ok
    assert found.bfmi.shape == (4,)
    prints(found, "converged" if found.ok else "do not trust", *fit.terms)


def _scores_every_row(found, fit):
    labelled(found.pointwise, fit.data.index)
    labelled(found.pit, fit.data.index)
    within(found.pit, 0, 1)
    assert not fit.is_discrete or (found.pointwise < 0).all()
    assert found.elpd == pytest.approx(found.pointwise.sum())
    assert found.std_error == pytest.approx(np.sqrt(240) * found.pointwise.std(), rel=0.01)
    prints(found, fit.result.formula, f"{found.elpd:,.1f}")


def loo(fit):
    found = fit.result.loo()
    _scores_every_row(found, fit)
    labelled(found.pareto_k, fit.data.index)
    assert set(found.refitted) <= set(fit.data.index)
    assert found.p_loo > 0


def kfold(fit):
    _scores_every_row(fit.result.kfold(2), fit)


def sensitivity(fit):
    table = fit.result.sensitivity()
    labelled(table, fit.terms, ["prior", "likelihood"])
    within(table[["prior", "likelihood"]], 0, np.inf)
    assert ((table.reading == "the data decide") == (table.prior < 0.05)).all()


# Groups


def group_effects(fit):
    own, total = fit.result.group_effects(), fit.result.group_effects(total=True)
    for table in (own, total):
        summarises(table, [("site", str(site), term) for site in range(12) for term in ("Intercept", "x")])
    assert_allclose(total.estimate - own.estimate, np.tile(fit.result.tidy().estimate[["Intercept", "x"]], 12))


def icc(fit):
    summarises(fit.result.icc(), ["site"])
    within(fit.result.icc()[["lower", "upper"]], 0, 1)
