"""``br.pool``: R's mice, closed forms, coverage, and what is refused."""

import functools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special
from support import assert_rate, simulated, unwarned

import bayesreg as br
from bayesreg.analysis.imputations import rubins_rules

DATA = simulated(rows=60)
IMPUTED = [
    DATA.assign(x=DATA.x.mask(DATA.index < 20, 0.5 * (DATA.y - 1.5) + np.random.default_rng(m).normal(0, 0.8, 60)))
    for m in range(5)
]


@functools.cache
def pooled(formula="y ~ x + g", family="gaussian", method="glm"):
    return br.pool(getattr(br.Model(formula, data, family), method)() for data in IMPUTED)


@functools.cache
def posteriors():
    return br.pool([br.Model("y ~ x + g", data).sample(seed=m) for m, data in enumerate(IMPUTED)])


def test_least_squares_are_pooled_as_by_mice():
    table = pooled().tidy(terms=["x", "g[T.b]"])[["estimate", "std_error", "df", "p_value", "missing_share"]]
    in_r = [
        [0.5697465326, 0.1500913694, 11.77640818, 2.632158766e-03, 0.4523828389],
        [-0.4252801921, 0.2743433403, 28.85926284, 1.319977365e-01, 0.2116936583],
    ]
    assert_allclose(table, in_r, rtol=1e-8)


def test_a_logistic_fit_is_pooled_as_by_mice_and_its_ratios_and_probabilities_on_the_logit():
    fit = pooled("I(y > 1.5) ~ x + g", "binomial")
    table = fit.tidy()
    # R's glm stops with errors good to about five digits.
    assert_allclose(table.loc["x", ["estimate", "std_error", "df"]], [1.6525265, 0.8427085, 9.187905], rtol=1e-4)
    ends = ["estimate", "lower", "upper"]
    assert_allclose(fit.tidy(exponentiate=True)[ends], np.exp(table[ends]))
    assert_allclose(fit.predict({"x": [0], "g": ["a"]})[ends], special.expit(table[ends][:1]))
    odds_ratios = fit.means("g").contrasts("reference", "odds_ratio").tidy()
    assert_allclose(odds_ratios[ends], np.exp(table[ends][2:]), rtol=1e-6)
    assert_allclose(odds_ratios.p_value, table.p_value[2:], rtol=1e-6)


def test_hypotheses_are_the_tables_tests_and_mitmls_d1():
    assert pooled().hypothesis("x = 0").p_value == pytest.approx(pooled().tidy().p_value["x"])
    assert pooled().hypothesis("x > 0").p_value == pytest.approx(pooled().tidy().p_value["x"] / 2)
    together = pooled().hypothesis(["g[T.b] = 0", "g[T.c] = 0"])
    assert together.statistic == pytest.approx(1.362109948)
    # mitml's large-sample df and relative increase in variance, and 56 residual df.
    assert together.df_residual == pytest.approx(1 / (1 / 136.5810263 + 1.1576560381 / (56 * 57 / 59)))


def test_each_data_sets_own_rows_are_averaged_over():
    """The mean prediction is the mean outcome in every fit, so imputing adds nothing to its variance."""
    mean = pooled().means(over="data").tidy()
    within = np.mean([fit.tidy().estimate["sigma"] ** 2 / len(DATA) for fit in pooled().fits])
    assert_allclose(mean[["estimate", "std_error"]], [[DATA.y.mean(), np.sqrt(within)]])
    assert_allclose(pooled().marginal_effects("x"), pooled().tidy(terms="x").iloc[:, :4], rtol=1e-6)


def test_posteriors_merge_their_draws():
    fits = posteriors().fits
    draws = pd.concat([fit.draws() for fit in fits])
    assert_allclose(posteriors().draws(), draws)
    assert_allclose(posteriors().tidy().lower, draws.quantile(0.025))
    assert posteriors().hypothesis("x > 0.5").probability == np.mean(draws.x > 0.5)
    assert_allclose(posteriors().means("g").draws(), pd.concat([fit.means("g").draws() for fit in fits]))
    assert_allclose(posteriors().predict({"x": [1], "g": ["a"]}).std_error, (draws.Intercept + draws.x).std())


@pytest.mark.parametrize(
    ("formula", "family", "fit"),
    [
        ("y ~ x", "gaussian", lambda model: model.ols(cluster="site")),
        ("y ~ x; sigma ~ z", "gaussian", br.Model.glm),
        ("y ~ x + (1 | site)", "gaussian", br.Model.reml),
        ("ordered(pmin(round(abs(y)), 2)) ~ x", "ordinal", br.Model.glm),
        ("g ~ x", "categorical", br.Model.glm),
    ],
)
def test_copies_of_one_fit_keep_its_estimates_and_errors(formula, family, fit):
    single = fit(br.Model(formula, simulated(group_sd=1), family))
    both, new = br.pool([single, single]), {"x": [0.5], "z": [0.0], "site": [1]}
    for verb in (lambda each: each.tidy(), lambda each: each.predict(new), lambda each: each.marginal_effects("x")):
        assert_allclose(verb(both).estimate, verb(single).estimate, rtol=1e-9, atol=1e-12)
    first = single.tidy().iloc[0]
    assert both.tidy().std_error.iloc[0] == pytest.approx(first.std_error * first.get("widening", 1))
    if "df" in first:  # Barnard and Rubin's, with nothing missing.
        assert both.tidy().df.iloc[0] == pytest.approx(first.df * (first.df + 1) / (first.df + 3))
    errors = (each.predict(new).std_error.iloc[0] for each in (both, single))
    assert "widening" in first or np.isclose(*errors)


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.integers(2, 30), st.floats(1, 1e6), st.floats(0, 10), st.integers(0, 99))
def test_gaps_only_add_variance_and_take_degrees_of_freedom(count, complete_df, disagreement, seed):
    rng = np.random.default_rng(seed)
    variances = rng.uniform(0.5, 2, (count, 3))
    _, total, df = rubins_rules(disagreement * rng.normal(size=(count, 3)), variances, complete_df)
    assert np.all((total >= variances.mean(axis=0)) & (df > 0) & (df < complete_df))


@pytest.mark.study
def test_intervals_cover_where_the_complete_rows_do_not():
    covered = {"pooled": 0, "complete": 0}
    for seed in range(200):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=200)
        y = x + rng.normal(size=200)
        gap = rng.random(200) < special.expit(3 * y - 1)
        # The exact posterior predictive of x given y, under flat priors.
        design, sets = np.column_stack([np.ones(200), y]), []
        slopes, (squares,), *_ = np.linalg.lstsq(design[~gap], x[~gap])
        for _ in range(10):
            variance = squares / rng.chisquare(np.sum(~gap) - 2)
            drawn = rng.multivariate_normal(slopes, variance * np.linalg.inv(design[~gap].T @ design[~gap]))
            sets.append({"y": y, "x": np.where(gap, rng.normal(design @ drawn, np.sqrt(variance)), x)})
        fits = {"pooled": br.pool(br.Model("y ~ x", data).ols() for data in sets)}
        fits["complete"] = br.Model("y ~ x", {"y": y[~gap], "x": x[~gap]}).ols()
        for name, fit in fits.items():
            covered[name] += fit.tidy().lower["x"] < 1 < fit.tidy().upper["x"]
    assert_rate(covered["pooled"], 200, 0.95)
    assert covered["complete"] < 100


def test_pooled_fits_are_saved_compared_and_plotted(tmp_path):
    comparison = br.compare(pooled=pooled(), posteriors=posteriors(), complete=br.Model("y ~ x + g", DATA[20:]).ols())
    loaded = br.load(comparison.save(tmp_path / "pooled"))
    assert str(loaded.means("g")) == str(comparison.means("g"))
    assert len(loaded.marginal_effects("x")) == 3
    assert loaded.plot.halfeye().axes
    assert pooled().means("g").contrasts().plot.forest().axes


def test_nothing_is_answered_from_the_first_data_set_alone(tmp_path):
    assert {name for name in dir(pooled().plot) if name[0] != "_"} == {"forest", "halfeye"}
    comparison = br.compare(pooled=pooled(), first=pooled().fits[0])
    calls = [
        lambda: pooled().check_residuals(),
        lambda: pooled().plot.halfeye(at={"x": 0}),
        lambda: br.meta_priors([pooled(), pooled("y ~ g + x"), pooled(method="ols")]),
        lambda: comparison.report(tmp_path / "page.html"),
        lambda: br.Model("y ~ x + g", DATA).plan(50, "x > 0", truth=pooled(), simulations=20),
        comparison.plot.fit,
        comparison.r_squared,
        pooled().predict,
    ]
    for call in calls:
        with pytest.raises(br.BayesregError, match="(?i)each imputation has its own"):
            call()


def test_a_fits_warning_prints_with_the_pooled_result():
    with unwarned():
        short = br.pool(br.Model("y ~ x", data).sample(draws=30, seed=1) for data in IMPUTED[:2])
    assert "2 fits of 2 came with a warning" in str(short)


def logistic(levels):
    y = pd.Categorical(np.where(DATA.y > 1.5, "yes", "no"), levels)
    return br.Model("y ~ x", DATA.assign(y=y), "binomial").glm()


def without_row(row):
    with unwarned():
        return br.Model("y ~ x", DATA.assign(x=DATA.x.mask(DATA.index == row))).ols()


def fits_of(formula, *data_sets):
    return [br.Model(formula, data).ols() for data in data_sets]


@pytest.mark.parametrize(
    ("fits", "words"),
    [
        (lambda: pooled().fits[0], "takes a list"),
        (lambda: pooled().fits[:1], "from 2 to"),
        (lambda: IMPUTED, r"fits\[0\] is not one"),
        (lambda: [pooled().fits[0], posteriors().fits[1]], "their method"),
        (lambda: [br.Model("y ~ x", DATA).ols(cov) for cov in ("HC3", "classical")], "their method"),
        (lambda: fits_of("y ~ x", DATA) + fits_of("y ~ z", DATA), "their formula"),
        (lambda: fits_of("y ~ x", DATA, DATA[1:]), "number of rows"),
        (lambda: [logistic(["no", "yes"]), logistic(["yes", "no"])], "which outcome is the event"),
        (lambda: [without_row(0), without_row(1)], "rows that were dropped"),
        (lambda: fits_of("y ~ scale(x)", *IMPUTED), "code 'scale.*differently"),
    ],
)
def test_what_is_not_one_analysis_of_imputed_data_is_refused(fits, words):
    with pytest.raises(br.BayesregError, match=words):
        br.pool(fits())
