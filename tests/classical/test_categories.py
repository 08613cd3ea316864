"""Classical verbs on ratings and choices."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesreg as br
from tests.support import unwarned


def frame(rows=240):
    rng = np.random.default_rng(0)
    x, f = rng.normal(size=rows), rng.choice(list("abc"), rows)
    y = np.digitize(0.7 * x + rng.logistic(size=rows), [-1, 0, 1])
    return pd.DataFrame({"x": x, "f": f, "g": np.arange(rows) % 12, "y": y, "yes": 1 * (y > 1)})


DATA = frame()


@pytest.mark.parametrize("family", ["ordinal", "categorical"])
def test_two_categories_answer_as_the_binomial_does(family):
    def tables(model):
        for cov in ("HC1", "HC2", "HC3"):
            table = model.glm(cov).tidy()
            yield table.filter(regex="x|f", axis=0)
        fit = model.glm()
        yield from (br.anova(model.glm("HC3")), br.anova(fit)["p_value"], fit.glance()[["aic", "bic", "deviance"]])
        yield from (fit.influence()["leverage"], fit.influence()["studentized"].abs())
        yield model.permutation_test("f", 20, seed=1).null

    models = (br.Model("yes ~ x + f", DATA, each) for each in (family, "binomial"))
    for found, expected in zip(*map(tables, models), strict=True):
        assert_allclose(found, expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(("cov", "cluster"), [("HC3", None), ("CR2", "g")])
def test_robust_tests_of_a_term_do_not_depend_on_the_first_category(cov, cluster):
    found, expected = (br.Model("y ~ x + f", DATA.assign(y=y), "categorical") for y in (DATA["y"], (DATA["y"] + 1) % 4))
    table = br.anova(found.glm(cov, cluster=cluster))
    assert table["df"].to_dict() == {"x": 3, "f": 6}
    assert_allclose(table, br.anova(expected.glm(cov, cluster=cluster)), rtol=1e-5)


def test_a_permutation_test_of_all_categories_uses_pearsons_statistic_in_a_table():
    counts = pd.crosstab(DATA["f"], DATA["y"]).to_numpy()
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    model = br.Model("y ~ f", DATA, "categorical")
    assert model.permutation_test("f", 10, seed=1).statistic == pytest.approx(
        np.sum((counts - expected) ** 2 / expected)
    )
    with pytest.raises(br.BayesregError, match="in all of them, as 'f' does"):
        model.permutation_test(["1_f", "2_f"])


@pytest.mark.parametrize("family", ["ordinal", "categorical"])
def test_cooks_distance_is_near_that_of_a_refit(family):
    fit = br.Model("y ~ x", DATA, family).glm()
    distances = fit.influence()["cooks_distance"]
    refit = br.Model("y ~ x", DATA.drop(distances.idxmax()), family).glm()
    change = refit.tidy()["estimate"] - fit.tidy()["estimate"]
    assert distances.max() == pytest.approx(change @ np.linalg.solve(fit.covariance(), change) / len(change), rel=0.1)


@pytest.mark.parametrize("family", ["ordinal", "categorical"])
@pytest.mark.parametrize("cov", ["classical", "HC1"])
def test_nested_fits_are_tested_as_the_last_term_is(family, cov):
    small, large = (br.Model(formula, DATA, family).glm(cov) for formula in ("y ~ x", "y ~ x + f"))
    assert_allclose(br.anova(large, small).iloc[-1], br.anova(large).iloc[-1])


def test_moving_a_column_moves_only_the_thresholds():
    def answers(data):
        model = br.Model("y ~ x", data, "ordinal")
        fit, resampled = model.glm(cluster="g"), model.bootstrap(50, seed=1, cluster="g")
        return (
            fit.tidy().loc["x"],
            fit.predict(data[:3]).select_dtypes(float),
            resampled.predict(data[:3]).select_dtypes(float),
        )

    for found, expected in zip(answers(DATA.assign(x=DATA["x"] + 2000)), answers(DATA), strict=True):
        assert_allclose(found, expected, rtol=1e-3)


def test_thresholds_do_not_hide_that_one_cluster_decides():
    with pytest.warns(br.DataWarning, match="no interval or test for 'treated'"):
        table = br.Model("y ~ x + treated", DATA.assign(treated=DATA["g"] == 0), "ordinal").glm(cluster="g").tidy()
    assert table.index[table["lower"].isna()].tolist() == ["treated"]
    model = br.Model("y ~ x + factor(g)", DATA, "ordinal")
    for result in (model.glm(cluster="g"), model.bootstrap(20, seed=1, cluster="g")):
        assert result.tidy()["lower"].dropna().index.tolist() == ["x"]


def test_a_resample_may_lose_an_inner_category_but_not_an_outer_one():
    inner, outer = (DATA.assign(y=np.where(DATA.index == 0, rare, 2 * DATA["y"])) for rare in (3, 7))
    assert br.Model("y ~ x", inner, "ordinal").bootstrap(40, seed=1).failed == 0
    with pytest.warns(br.DataWarning, match="the lowest or highest category"):
        br.Model("y ~ x", outer, "ordinal").bootstrap(40, seed=1)


def test_an_empty_category_adds_no_parameter():
    with unwarned():
        fit = br.Model("y ~ x", DATA.assign(y=pd.Categorical(2 * DATA["y"], range(7), ordered=True)), "ordinal").glm()
    entries = ["df_residual", "aic", "bic"]
    assert_allclose(fit.glance()[entries], br.Model("y ~ x", DATA, "ordinal").glm().glance()[entries])


def test_separation_names_only_the_coefficient_that_runs_off():
    data = DATA.query("f != 'b' or y != 2")
    with pytest.warns(br.ConvergenceWarning, match=r"so '2_f\[T.b\]' has no finite estimate") as caught:
        table = br.Model("y ~ x + f", data, "categorical").glm().tidy()
    assert str(caught[0].message).count("separation") == 1
    assert table.index[np.isinf(table["std_error"])].tolist() == ["2_f[T.b]"]


def test_what_stays_finite_when_a_level_lacks_the_first_category_keeps_its_error():
    data = DATA.query("f != 'b' or y != 0")
    with unwarned():
        first, other = (
            br.Model("y ~ x + f", data.assign(y=pd.Categorical(data["y"], order)), "categorical").glm().tidy()
            for order in ([0, 1, 2, 3], [1, 0, 2, 3])
        )
    assert first.loc["1_x", "std_error"] == pytest.approx(other.loc["0_x", "std_error"], rel=1e-6)


def test_refusals_speak_of_categories():
    model = br.Model("y ~ x", DATA, "categorical")
    fit = model.glm()
    assert fit.design_matrix().columns.tolist() == ["Intercept", "x"]
    assert fit.design_matrix("2").columns.tolist() == ["2_Intercept", "2_x"]
    assert not hasattr(fit, "hat_matrix")
    with pytest.raises(br.BayesregError, match="categorical family"):
        model.bootstrap(10, "wild")


@pytest.mark.parametrize("family", ["ordinal", "categorical"])
def test_clustered_results_survive_saving(family, tmp_path):
    model = br.Model("y | weights(1 + yes) ~ x", DATA, family)
    for result in (model.glm(cluster="g"), model.bootstrap(20, seed=1, cluster="g")):
        result.save(tmp_path / "fit.bayesreg")
        loaded = br.load(tmp_path / "fit.bayesreg")
        pd.testing.assert_frame_equal(loaded.tidy(), result.tidy())
        pd.testing.assert_frame_equal(loaded.marginal_effects(), result.marginal_effects())
        assert "mu[" not in str(loaded)
