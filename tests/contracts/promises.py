"""What each verb promises of any result: one function a verb, under the verb's name."""

import re
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import special, stats
from support import ERRORS, LOGISTIC_SCALE, TRUE_EXTRAS, level_of

import bayesreg as br

SUMMARY = ["estimate", "std_error", "lower", "upper"]
COEFFICIENTS = ["Intercept", "x", "g[T.b]", "g[T.c]"]
OWN_PARAMETERS = {
    "gaussian": ["sigma"],
    "student": ["sigma", "nu"],
    "logistic": ["scale"],
    "binomial": [],
    "poisson": [],
    "negative_binomial": ["theta"],
    "gamma": ["shape"],
    "beta": ["phi"],
    "zero_inflated_poisson": ["zero_prob"],
    "zero_inflated_negative_binomial": ["theta", "zero_prob"],
}
UNEQUAL = dict.fromkeys(["sigma", "scale", "theta", "shape", "phi"], "unequal spread") | {"zero_prob": "unequal zeros"}
CORRELATION = "cor(Intercept,x|site)"
# Plots of the parameters alone cannot depend on the family.
PLOTS_OF_THE_FAMILY = {"fit", "lines", "ppc", "residuals", "quantile_residuals", "resamples", "update", "shrinkage"}
NEW = pd.DataFrame({"x": [0.0, 1.0], "g": ["a", "c"], "site": [3, 99]}, index=["first", "second"])


@dataclass
class Fit:
    """A result of a model of one of the ``forms``."""

    result: Any
    data: pd.DataFrame
    family: str
    method: str
    form: Any

    @property
    def grouped(self):
        return bool(self.form.effects)

    @property
    def coefficients(self):
        return [*COEFFICIENTS, *self.form.coefficients]

    @property
    def scalars(self):
        return [name for name in OWN_PARAMETERS[self.family] if name != self.form.varying]

    @property
    def fixed(self):
        return dict(self.form.fixed)

    @property
    def free(self):
        return [term for term in self.terms if term not in self.fixed]

    @property
    def terms(self):
        terms = [*self.coefficients, *self.scalars, *(f"sd({column}|site)" for column in self.form.effects)]
        return [*terms, CORRELATION] if len(self.form.effects) > 1 else terms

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
        if self.family in ("gaussian", "student", "logistic"):
            return -np.inf, np.inf
        return (0, 1) if self.family in ("binomial", "beta") else (0, np.inf)

    @property
    def matrix(self):
        return np.column_stack([np.ones(len(self.data)), self.data.x, self.data.g == "b", self.data.g == "c"])


def labelled(table, rows, columns=None):
    """It has just these rows, and no cell of these columns (by default all) is missing or infinite."""
    assert list(table.index) == list(rows)
    assert np.isfinite(np.asarray(table if columns is None else table[columns], dtype=float)).all()


def summarises(table, rows, *, heavy_tails=False, fixed=None):
    """With ``heavy_tails``, as of a prior under a log link, a standard deviation may be infinite.

    ``fixed`` has the values of the rows that cannot vary.
    """
    assert list(table.columns[:4]) == SUMMARY
    labelled(table, rows, ["estimate", "lower", "upper"] if heavy_tails else SUMMARY)
    for row, value in (fixed or {}).items():
        assert_allclose(table.loc[row, SUMMARY].astype(float), [value, 0, value, value], atol=1e-9)
        table = table.drop([row])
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
        assert_allclose(np.array(cells[:4], dtype=float), row, atol=row.std_error / 100 + 1e-12, rtol=1e-11)


def public(thing):
    return [name for name in dir(thing) if not name.startswith("_")]


def keeps_every_promise(fit):
    for name in set(public(fit.result)) - {"plot", "save", "report"}:
        globals()[name](fit)  # A new verb needs a promise.
    prints(fit.result, fit.result.formula, "240 rows", "95%", *fit.terms)
    shows_its_numbers(repr(fit.result), fit.result.tidy())


def recovers_the_truth(fit):
    if fit.is_prior:
        return
    truth = {"Intercept": level_of(fit.family), "x": 0.5, "g[T.b]": -0.4, "g[T.c]": 0.3}
    truth |= TRUE_EXTRAS | {"scale": LOGISTIC_SCALE}
    if name := fit.form.varying:
        link = special.logit if name == "zero_prob" else np.log
        truth |= {f"{name}_Intercept": link(truth[name]), f"{name}_x": 0.0}
    table = fit.result.tidy()
    for term in truth.keys() & fit.free:
        assert abs(table.estimate[term] - truth[term]) < ERRORS * table.std_error[term], term


def survives_saving(fit, folder):
    loaded = br.load(fit.result.save(folder / "result"))
    assert repr(loaded) == repr(fit.result)
    pd.testing.assert_frame_equal(loaded.predict(NEW, "prediction"), fit.result.predict(NEW, "prediction"))


def makes_every_plot(result, among=None):
    for name in public(result.plot):
        if among is None or name in among:
            figure = getattr(result.plot, name)()
            assert isinstance(figure, Figure), name
            assert figure.axes, name
            assert all(axes.has_data() and np.isfinite(axes.viewLim.bounds).all() for axes in figure.axes), name
    assert result.plot.halfeye(at={"x": 1}).axes[0].has_data()


# Every result


def formula(fit):
    assert fit.result.formula == fit.form.formula


def tidy(fit):
    table = fit.result.tidy()
    summarises(table, fit.terms, fixed=fit.fixed)
    varying = [term for term in fit.coefficients if term in fit.free]
    labelled(table.loc[varying], varying, table.columns.difference(["df"]))
    within(table.lower.drop([*fit.coefficients, CORRELATION], errors="ignore"), 0, np.inf)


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
        others = fit.terms[len(fit.coefficients) :]
        assert_allclose(found[others], fit.result.tidy().estimate[others])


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
    fixed = {("g", "c - a"): fit.fixed["g[T.c]"]} if "g[T.c]" in fit.fixed else {}
    summarises(table, [("x", "slope"), ("g", "b - a"), ("g", "c - a")], heavy_tails=fit.is_prior, fixed=fixed)
    if not fit.is_prior:
        assert list(np.sign(table.estimate)) == list(np.sign(fit.result.tidy().estimate[COEFFICIENTS[1:]]))


def means(fit):
    found = fit.result.means("g")
    table, pairs = found.tidy(), found.contrasts("pairwise").tidy()
    summarises(table, ["a", "b", "c"], heavy_tails=fit.is_prior)
    within(table[["estimate", "lower", "upper"]], *fit.support)
    assert list(pairs.index) == ["b - a", "c - a", "c - b"]
    assert "Held at x = " in repr(found)
    typical = fit.result.predict({"g": list("abc"), "x": fit.data.x.mean()}, groups=False)
    assert_allclose(table[SUMMARY], typical[SUMMARY], rtol=1e-4)
    over_data = fit.result.means("g", over="data").contrasts("reference").tidy()
    assert_allclose(over_data[SUMMARY], fit.result.marginal_effects("g"))
    assert hasattr(found, "draws") != fit.is_classical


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
    summarises(found.tidy(), fit.terms, fixed=fit.fixed)
    assert set(fit.coefficients) - set(fit.fixed) <= set(found.correlation().index) <= set(fit.free)
    kept = ["lower", "upper"] if "df" in table else ["std_error"]  # With clusters, priors keep the interval.
    assert_allclose(found.tidy().loc[COEFFICIENTS, kept], table.loc[COEFFICIENTS, kept], rtol=1e-6, atol=1e-12)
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
    unequal = [UNEQUAL[name] for name in OWN_PARAMETERS[fit.family] if name != "nu"]
    tests = ["uniformity", *spread, "outliers", "curvature", *unequal, "serial correlation"]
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
    assert list(found.index) == list(found.columns) == fit.coefficients
    assert_allclose(found, found.T, atol=1e-15)
    assert np.linalg.eigvalsh(found).min() > 0
    assert_allclose(np.sqrt(np.diag(found)), fit.result.tidy().std_error[fit.coefficients])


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
    labelled(fit.result.vif(), ["x", "g", *fit.form.coefficients[1:]])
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
    assert_allclose(table[COEFFICIENTS].std(), fit.result.tidy().std_error[COEFFICIENTS], rtol=1e-6, atol=1e-12)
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
    names = [re.sub(r"^(\w+_)?Intercept$", r"\1centered_intercept", term) for term in fit.terms]
    summarises(fit.result.priors.tidy(), names, fixed=fit.fixed)
    prints(fit.result.priors, *names)


def to_arviz(fit):
    found = fit.result.to_arviz()
    sampled = found["prior" if fit.is_prior else "posterior"]
    for term, value in fit.fixed.items():
        assert_allclose(found["constant_data"][term], value)
    for term in fit.free:
        assert_allclose(sampled[term], fit.result.draws()[term].to_numpy().reshape(4, 250))
    if not fit.is_prior:
        assert_allclose(found["observed_data"]["y"], fit.data.y)
        assert found["log_likelihood"]["y"].shape == (4, 250, 240)
        assert np.isfinite(found["log_likelihood"]["y"]).all()


def pymc_draws(fit):
    found = fit.result.pymc_draws()
    assert (found.sizes["chain"], found.sizes["draw"]) == (4, 250)
    assert_allclose(found["x"], fit.result.draws()["x"].to_numpy().reshape(4, 250))


def predictive_summary(fit):
    found = fit.result.predictive_summary((0, 1))
    labelled(found, ["median", "lower", "upper", "share_below", "share_above", "share_outside"])
    assert fit.support[0] <= found.lower <= found["median"] <= found.upper <= fit.support[1]
    assert found.lower < found.upper
    assert found.share_outside == pytest.approx(found.share_below + found.share_above)


def diagnose(fit):
    found = fit.result.diagnose()
    labelled(found.table.loc[fit.free], fit.free, ["r_hat", "ess_bulk", "ess_tail", "mcse"])
    assert_allclose(found.table.r_hat[fit.free], fit.result.tidy().r_hat[fit.free])
    assert found.ok == (not found.problems) == (found.cause is None) == (not found.advice)
    if (found.table.r_hat[fit.free] >= 1.01).any() or (found.table.ess_bulk[fit.free] < 400).any() or found.divergences:
        assert not found.ok
    assert found.bfmi.shape == (4,)
    prints(found, "converged" if found.ok else "do not trust", *fit.free)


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
    table = fit.result.sensitivity().drop(list(fit.fixed), errors="ignore")
    labelled(table, fit.free, ["prior", "likelihood"])
    within(table[["prior", "likelihood"]], 0, np.inf)
    assert ((table.reading == "the data decide") == (table.prior < 0.05)).all()


def log_evidence(fit):
    with pytest.raises(br.BayesregError, match=r"default|did not converge"):  # These models have default priors.
        fit.result.log_evidence()


def bayes_factor(fit):
    with pytest.raises(br.BayesregError, match=r"default|did not converge"):
        fit.result.bayes_factor("x = 0")


# Groups


def group_effects(fit):
    own, total = fit.result.group_effects(), fit.result.group_effects(total=True)
    for table in (own, total):
        summarises(table, [("site", str(site), term) for site in range(12) for term in fit.form.effects])
    assert_allclose(total.estimate - own.estimate, np.tile(fit.result.tidy().estimate[list(fit.form.effects)], 12))


def icc(fit):
    summarises(fit.result.icc(), ["site"])
    within(fit.result.icc()[["lower", "upper"]], 0, 1)
