"""CR2 errors and their degrees of freedom, against R's clubSandwich and against their definitions."""

import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import linalg, stats
from support import ERRORS, FAMILIES, ROOT, simulated, unwarned

import bayesreg as br
from bayesreg import memory
from bayesreg.classical import satterthwaite

# club_sandwich.R, beside this file, has the calls.
CLUB = json.loads((ROOT / "tests/classical/club_sandwich.json").read_text())
SITES = pd.DataFrame(CLUB["data"])


@pytest.mark.parametrize("case", CLUB["cases"], ids=lambda case: " ".join(case["model"]))
def test_errors_degrees_of_freedom_and_tests_match_club_sandwich(case):
    formula, family, link, weights = [*case["model"], None][:4]
    fit = br.Model(formula, SITES, family, link, weights=weights).glm(cluster="site")
    table, tolerance = fit.tidy().loc[case["terms"]], 1e-8 if family == "gaussian" else 1e-5
    assert_allclose(table.std_error, case["std_error"], rtol=tolerance)
    assert_allclose(table.df, case["df"], rtol=tolerance)
    for statement, name in ((case["terms"], "joint"), ("x = z", "x = z")):
        test = fit.hypothesis(statement)
        assert_allclose([test.statistic, test.df_residual, test.p_value], case[name], rtol=tolerance)


def by_definition(x, y, codes, contrast):
    """CR2's standard error, its df, and true over expected variance under cluster effects, from full matrices."""
    weights, rest = contrast @ np.linalg.pinv(x), np.eye(len(x)) - x @ np.linalg.pinv(x)
    scores = np.array(
        [
            weights[g] @ np.linalg.inv(linalg.sqrtm(rest[np.ix_(g, g)])) @ rest[g]
            for g in codes == np.unique(codes)[:, None]
        ]
    )
    products, covariance = scores @ scores.T, np.eye(len(x)) + (codes[:, None] == codes)
    ratio = weights @ covariance @ weights / np.trace(scores @ covariance @ scores.T)
    return np.linalg.norm(scores @ y), np.trace(products) ** 2 / np.sum(products**2), ratio


@pytest.mark.parametrize("seed", range(4))
def test_every_linear_combination_has_the_interval_that_the_definitions_give(seed):
    rng = np.random.default_rng(seed)
    codes = np.repeat(np.arange(9), [*rng.integers(1, 9, 8), 30 * seed + 2])
    data = pd.DataFrame(
        {"g": codes, "x": rng.normal(size=len(codes)), "t": codes % 2, "y": rng.normal(size=len(codes))}
    )
    fit = br.Model("y ~ x + t", data).ols(cluster="g")
    row = data.iloc[-1]
    for found, contrast in [
        (fit.tidy().loc["t"], [0, 0, 1]),
        (fit.marginal_effects("x").iloc[0], [0, 1, 0]),
        (fit.hypothesis("2*x - t = 0"), [0, 2, -1]),
        (fit.predict(data[-1:]).iloc[0], [1, row.x, row.t]),
        (fit.predict().iloc[-1], [1, row.x, row.t]),  # Many rows at once go by another route.
    ]:
        error, df, ratio = by_definition(fit.design_matrix().to_numpy(), data.y.to_numpy(), codes, np.array(contrast))
        reach = error * stats.t.ppf(0.975, df) * max(1, np.sqrt(ratio) / 1.2)
        assert_allclose([found.std_error, found.upper - found.estimate], [error, reach], rtol=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_has_degrees_of_freedom_and_keeps_them_when_saved(family, tmp_path):
    with unwarned():
        fit = br.Model("y ~ x + g", simulated(family, rows=240), family).glm(cluster="site")
    assert fit.tidy().df[:4].between(5, 11).all()
    pd.testing.assert_frame_equal(br.load(fit.save(tmp_path / "fit.bayesreg")).tidy(), fit.tidy())


def test_intervals_cover_beside_a_cluster_that_dwarfs_the_rest():
    """CR2 with Satterthwaite's df alone covers the slope about 60% of the time here, and the classical sigma less."""
    rng, codes, held = np.random.default_rng(0), np.repeat(np.arange(20), [300] + [4] * 19), np.zeros(2)
    for _ in range(200):
        y = rng.normal(size=20)[codes] + rng.normal(size=len(codes))
        table = br.Model("y ~ t", {"y": y, "t": codes % 2, "g": codes}).ols(cluster="g").tidy()[1:]
        held += ((table.lower < [0, np.sqrt(2)]) & (table.upper > [0, np.sqrt(2)])).to_numpy()
    assert (held / 200 > 0.95 - ERRORS * np.sqrt(0.95 * 0.05 / 200)).all()


def test_anova_and_glance_are_the_joint_test():
    small, large = (br.Model(f"y ~ {right}", SITES).ols(cluster="site") for right in ("1", "x + z + treated"))
    joint = CLUB["cases"][0]["joint"]
    assert_allclose(br.anova(large, small).iloc[1][["statistic", "df_residual", "p_value"]], joint, rtol=1e-8)
    assert_allclose(large.glance()[["f_statistic", "p_value"]], joint[::2], rtol=1e-8)
    assert br.anova(large).p_value["treated"] == pytest.approx(large.tidy().p_value["treated"])


CLUSTERED = {
    "ols": lambda model: model.ols(cluster="site"),
    "cases": lambda model: model.bootstrap(400, seed=1, cluster="site"),
    "wild": lambda model: model.bootstrap(400, "wild", 1, cluster="site"),
}
BY_ROW = {"HC2": lambda model: model.ols("HC2"), "wild by row": lambda model: model.bootstrap(400, "wild", 1)}


@pytest.mark.parametrize("method", [*CLUSTERED, *BY_ROW])
def test_what_one_cluster_or_row_decides_has_no_interval(method):
    run, data = (CLUSTERED | BY_ROW)[method], SITES.assign(lone=1 * (SITES.site == (9 if method in CLUSTERED else 1)))
    with pytest.raises(br.FitError, match="no interval or test for 'lone'"):
        run(br.Model("y ~ lone", data))
    with pytest.warns(br.DataWarning, match="no interval or test for 'lone'"):
        result = run(br.Model("y ~ x + lone", data))
    assert list(result.tidy().lower.isna()) == [False, False, True, False]
    assert list(result.marginal_effects().upper.isna()) == [False, True]
    for kind in ("mean", "prediction"):
        assert list(result.predict({"x": [0, 0], "lone": [0, 1]}, kind).lower.isna()) == [False, True]
    for call in (lambda: result.hypothesis("lone > x"), result.to_priors):
        with pytest.raises(br.FitError, match="'lone'"):
            call()


def test_hc1_keeps_its_standard_error_where_it_has_no_interval():
    data = SITES.assign(lone=1 * (SITES.site == 9))
    with pytest.warns(br.DataWarning, match="'lone'"):
        table = br.Model("y ~ lone", data).ols("HC1", cluster="site").tidy()
    assert_allclose(
        table.std_error[:2], smf.ols("y ~ lone", data).fit(cov_type="cluster", cov_kwds={"groups": data.site}).bse
    )
    assert table.loc["lone", ["lower", "upper", "p_value"]].isna().all()


@pytest.mark.parametrize("method", CLUSTERED)
def test_cluster_fixed_effects_give_the_interval_of_the_demeaned_data(method):
    within = SITES[["x", "y"]] - SITES.groupby("site")[["x", "y"]].transform("mean")
    found = CLUSTERED[method](br.Model("y ~ x + factor(site)", SITES))
    expected = CLUSTERED[method](br.Model("y ~ 0 + x", within.assign(site=SITES.site)))
    assert_allclose(found.tidy().loc["x"][:4], expected.tidy().loc["x"][:4], rtol=1e-6)
    for plot in ["halfeye"] if method == "ols" else ["histogram", "density", "pairs"]:
        getattr(found.plot, plot)(["Intercept", "x"])


def test_each_wild_resample_is_studentised_by_its_own_cr2_error():
    model = br.Model("y ~ x + treated", SITES)
    fit, resamples = model.ols(cluster="site"), model.bootstrap(50, "wild", 1, cluster="site")._resamples
    estimate, error = fit.tidy().iloc[1, :2]
    found = resamples.widening._studentised(resamples.table[:, 1:2].T, np.array([estimate]), fit._fit.gradients[1:2])
    for draw, y in zip(found[0], resamples.first_data(4)[0], strict=False):
        refit = model.with_data(SITES.assign(y=y)).ols(cluster="site").tidy().loc["x"]
        assert draw == pytest.approx(estimate + error * (refit.estimate - estimate) / refit.std_error)


@pytest.mark.parametrize("method", ["cases", "wild"])
def test_all_that_a_cluster_bootstrap_shows_agrees_with_its_intervals(method, tmp_path):
    model = br.Model("y ~ x + few", SITES.assign(few=1 * (SITES.site > 8)))
    with unwarned():
        result = CLUSTERED[method](model)
    table, theory, ends = result.tidy(), model.ols(cluster="site").tidy(), ["lower", "upper"]
    assert_allclose(result.draws().quantile([0.025, 0.975]).T, table[ends])
    assert_allclose(table.std_error * 2 * stats.norm.ppf(0.975), table.upper - table.lower)
    assert_allclose(result.to_priors().tidy().std_error[:3], table.std_error[:3])
    assert_allclose(result.hypothesis("few = 0")[ends], table.loc["few", ends], rtol=1e-6)
    assert_allclose(result.marginal_effects("few").iloc[0][ends], table.loc["few", ends], rtol=1e-6)
    origin = {"x": [0], "few": [0]}
    assert_allclose(result.predict(origin)[ends].iloc[0], table.loc["Intercept", ends], rtol=1e-6)
    assert_allclose(np.quantile(result.predict_draws(origin), [0.025, 0.975]), table.loc["Intercept", ends], rtol=1e-6)
    assert (table.upper - table.lower > 0.995 * (theory.upper - theory.lower)).all()
    pd.testing.assert_frame_equal(br.load(result.save(tmp_path / "b.bayesreg")).tidy(), table)


def test_a_sample_of_the_clusters_gives_nearly_the_same_degrees_of_freedom(monkeypatch):
    data = simulated(rows=3000).assign(site=np.minimum(np.arange(3000) // 2, 1400))
    fit = br.Model("y ~ x + z + g", data).ols(cluster="site")
    exact = fit.tidy().df[:5], fit.hypothesis("x, z").df_residual
    monkeypatch.setattr(satterthwaite, "_NARROW", 0)
    monkeypatch.setattr(satterthwaite, "_JOINT_OPERATIONS", 1e4)
    fit = br.Model("y ~ x + z + g", data).ols(cluster="site")
    for found, expected in zip((fit.tidy().df[:5], fit.hypothesis("x, z").df_residual), exact, strict=True):
        assert_allclose(stats.t.ppf(0.975, found), stats.t.ppf(0.975, expected), rtol=1e-3)


@pytest.mark.parametrize("size", [2, 10_000])
def test_memory_is_linear_in_the_rows(size):
    model = br.Model("y ~ x", simulated("poisson", rows=40_000).assign(site=np.arange(40_000) // size), "poisson")
    tracemalloc.start()
    try:
        model.glm(cluster="site").predict()
        assert tracemalloc.get_traced_memory()[1] < 2_000 * 40_000
    finally:
        tracemalloc.stop()


def test_what_would_not_fit_in_memory_is_refused_at_once(monkeypatch):
    assert memory.memory_limit() > 1e8
    monkeypatch.setattr(memory, "memory_limit", lambda: 1e8)
    model = br.Model("y ~ x", simulated(rows=4000))
    for call in (
        lambda: model.bootstrap(10**7),
        model.ols().hat_matrix,
        model.bootstrap(2000, "parametric").predict_draws,
    ):
        with pytest.raises(br.BayesregError, match="room for 0.1 GB"):
            call()


@pytest.mark.parametrize(("formula", "family"), [("log(y) ~ x", "gaussian"), ("y ~ x", "gamma")])
def test_a_bootstraps_new_observation_is_no_surer_than_theorys_and_its_error_is_of_its_size(formula, family):
    rng, site = np.random.default_rng(3), np.arange(100) // 20
    x = rng.normal(size=5)[site] + rng.normal(size=100) / 2
    data = {"x": x, "site": site, "y": np.exp(x / 2 + rng.normal(size=5)[site] / 2 + rng.normal(size=100) / 2)}
    model, options = br.Model(formula, data, family), {"kind": "prediction", "back_transform": family == "gaussian"}
    fits = model.glm(cluster="site"), model.bootstrap(500, seed=1, cluster="site")
    theory, resampled = (fit.predict({"x": [0]}, **options).iloc[0] for fit in fits)
    assert resampled.lower <= theory.lower < theory.upper <= resampled.upper
    assert resampled.std_error < resampled.upper - resampled.lower
