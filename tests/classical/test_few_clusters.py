"""What is built on a fit with few clusters: new observations, R², priors and anova."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from support import ERRORS, FAMILIES, outcome, simulated, unwarned

import bayesreg as br

ENDS = ["lower", "upper"]
METHODS = {
    "theory": lambda model: model.glm(cluster="site"),
    "HC1": lambda model: model.glm("HC1", cluster="site"),
    "cases": lambda model: model.bootstrap(300, seed=1, cluster="site"),
}


def lopsided(family):
    """One site of eight holds most of the spread in x, so the slope has under two degrees of freedom."""
    rng, site = np.random.default_rng(0), np.repeat(np.arange(8), 15)
    x = rng.uniform(0, 1, len(site)) * np.where(site == 0, 4, 0.6)
    eta = 2 + (0.4 + rng.normal(0, 0.5, 8)[site]) * x + rng.normal(0, 0.3, 8)[site]
    return br.Model("y ~ x", {"y": outcome(family, eta, rng), "x": x, "site": site}, family)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("family", ["gaussian", "gamma", "poisson", "negative_binomial", "student"])
def test_a_new_observations_interval_holds_the_means(family, method):
    with unwarned():
        result = METHODS[method](lopsided(family))
    for level in (0.9, 0.95, 0.99):
        mean, new = (result.predict({"x": [0, 2, 4, 9]}, kind, level) for kind in ("mean", "prediction"))
        assert (new.lower <= mean.lower).all()
        assert (new.upper >= mean.upper).all()


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_new_observations_limits_are_those_of_a_t_plus_noise(family):
    fit, rng, draws = lopsided(family).glm(cluster="site"), np.random.default_rng(1), 40_000
    mean, df = fit.predict({"x": [4]}, "link").iloc[0], fit.hypothesis("Intercept + 4*x = 0").df_residual
    assert df < 3
    eta = mean.estimate + (mean.upper - mean.estimate) / stats.t.ppf(0.975, df) * rng.standard_t(df, draws)
    lower, upper = fit.predict({"x": [4]}, "prediction")[ENDS].iloc[0]
    error = ERRORS * np.sqrt(0.025 / draws)
    if family == "gaussian":
        y = eta + fit.glance().sigma * rng.standard_t(7, draws)
        assert np.mean(y > upper) == pytest.approx(0.025, abs=error)
    else:
        y = rng.poisson(np.exp(np.minimum(eta, 30)))
        assert np.mean(y > upper) - error < 0.025 < np.mean(y >= upper) + error
    assert np.mean(y < lower) - error < 0.025 < np.mean(y <= lower) + error


@pytest.mark.parametrize("joint", [True, False])
@pytest.mark.parametrize("method", ["theory", "HC1"])
@pytest.mark.parametrize("family", ["gaussian", "gamma", "poisson", "negative_binomial"])
def test_priors_have_the_fits_intervals(family, method, joint):
    fit = METHODS[method](lopsided(family))
    assert_allclose(fit.to_priors(joint=joint).tidy()[ENDS], fit.tidy()[ENDS], rtol=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_has_limits_for_r_squared_and_new_rows(family):
    with unwarned():
        fit = br.Model("y ~ x", simulated(family, rows=300), family).glm(cluster="site")
    share = fit.r_squared()
    assert 0 <= share.lower < share.estimate < share.upper < 1
    assert np.isfinite(fit.predict({"x": [0, 3]}, "prediction")[ENDS]).all(axis=None)


def test_the_limits_of_r_squared_are_a_jackknife_of_the_clusters():
    data = simulated(rows=120, group_sd=0.3).assign(site=np.arange(120) // 10)
    z = [np.arctanh(np.sqrt(smf.ols("y ~ x", data[data.site != k]).fit().rsquared)) for k in range(-1, 12)]
    corrected, reach = 12 * z[0] - 11 * np.mean(z[1:]), stats.t.ppf(0.975, 11) * np.sqrt(11 * np.var(z[1:]))
    expected = np.tanh([min(z[0], corrected) - reach, max(z[0], corrected) + reach]) ** 2
    model = br.Model("y ~ x", data)
    assert_allclose(model.ols(cluster="site").r_squared()[ENDS], expected)
    for method in ("cases", "wild"):
        lower, upper = model.bootstrap(401, method, 1, cluster="site").r_squared()[ENDS]
        assert lower <= expected[0] + 1e-9
        assert upper >= expected[1] - 1e-9


def test_r_squared_is_covered_when_the_predictor_varies_by_cluster():
    """Limits that take the rows as independent cover about half of the time here."""
    rng, site, held = np.random.default_rng(0), np.repeat(np.arange(8), 20), 0
    for _ in range(200):
        x = rng.normal(size=8)[site]
        y = x + np.sqrt(0.5) * (rng.normal(size=8)[site] + rng.normal(size=len(x)))
        share = br.Model("y ~ x", {"y": y, "x": x, "site": site}).ols(cluster="site").r_squared()
        held += share.lower <= 0.5 <= share.upper
    assert held / 200 > 0.95 - ERRORS * np.sqrt(0.95 * 0.05 / 200)


@pytest.mark.parametrize("method", METHODS)
def test_r_squared_has_no_limits_beside_the_clusters_own_effects(method):
    result = METHODS[method](br.Model("y ~ x + factor(site)", simulated()))
    assert result.r_squared()[ENDS].isna().all()
    assert 0 < result.r_squared().estimate == result.glance().r_squared


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("start", ["", "0 + "])
def test_anova_takes_the_clusters_own_effects_first(family, start):
    data = simulated(family, group_sd=0.5)
    first, last = (
        br.Model(f"y ~ {start}{right}", data, family).glm(cluster="site")
        for right in ("factor(site) + x + z", "x + z + factor(site)")
    )
    table = br.anova(last)
    pd.testing.assert_frame_equal(table, br.anova(first), rtol=1e-5)
    assert list(table.p_value.isna()) == [True, False, False]
    assert table.p_value["z"] == pytest.approx(last.tidy().p_value["z"])


def test_anova_says_why_a_row_has_no_test():
    data = simulated().assign(lone=lambda rows: 1 * (rows.site == 3), few=lambda rows: rows.site % 3)
    with unwarned():
        lone = br.Model("y ~ x + lone", data).ols(cluster="site")
    with pytest.warns(br.DataWarning, match="no test for 'lone'.*single cluster"):
        assert br.anova(lone).p_value["x"] == pytest.approx(lone.tidy().p_value["x"])
    with pytest.warns(br.DataWarning, match="no test for 'poly.*too few clusters"):
        br.anova(br.Model("y ~ poly(x, 4)", data).ols(cluster="few"))
    fits = [br.Model(f"y ~ {right}", data).ols(cluster="site") for right in ("1", "x", "x + factor(site)")]
    with pytest.warns(br.DataWarning, match=r"no test for 'y ~ x \+ factor\(site\)'"):
        assert br.anova(*fits).p_value["y ~ x"] == pytest.approx(fits[1].tidy().p_value["x"])


@pytest.mark.parametrize("run", [br.Model.glm, lambda model, cluster: model.bootstrap(50, seed=1, cluster=cluster)])
def test_cluster_is_one_column_alone_or_in_a_list(run):
    data = simulated()
    model = br.Model("y ~ x", data)
    pd.testing.assert_frame_equal(run(model, cluster=["site"]).tidy(), run(model, cluster="site").tidy())
    for cluster in ([], data.site, list(data.site)):
        with pytest.raises(br.DataError, match="takes the name of a column"):
            run(model, cluster=cluster)
