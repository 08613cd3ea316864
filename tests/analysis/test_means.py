"""Means and contrasts against averages of predictions made by hand."""

import functools
import itertools
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from support import ERRORS, simulated, unwarned

import bayesreg as br
from bayesreg.analysis import answers, averages

SUMMARY = ["estimate", "std_error", "lower", "upper"]


def data_of(family="gaussian", **options):
    rng = np.random.default_rng(5)
    data = simulated(family, **options)
    return data.assign(h=rng.choice(["u", "v"], len(data), p=[0.8, 0.2]), n=rng.integers(1, 9, len(data)))


@functools.cache
def result_of(formula="y ~ g * h + x", family="poisson", method="sample_prior"):
    model = br.Model(formula, data_of(family, group_sd=0.5 * ("|" in formula)), family)
    if method in ("glm", "reml"):
        return getattr(model, method)()
    with unwarned():
        return model.bootstrap(100, seed=1) if method == "bootstrap" else getattr(model, method)(50, 2, seed=1)


def by_hand(result, rows, weights=None, **options):
    return np.average(result.predict_draws(rows, **options), axis=1, weights=weights)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "binomial", "zero_inflated_poisson"])
def test_each_way_of_averaging_is_that_of_the_predictions(family):
    result, data = result_of(family=family), data_of(family)
    census = data[["g", "h", "n"]].assign(x=data.x.round())
    for level in "abc":
        grid = {"g": level, "h": ["u", "v"], "x": data.x.mean()}
        own = census[census.g == level]
        expected = {
            "grid": (result.means("g"), by_hand(result, grid)),
            "at": (result.means("g", at={"x": [0, 2], "h": "v"}), by_hand(result, {"g": level, "h": "v", "x": [0, 2]})),
            "data": (result.means("g", over="data"), by_hand(result, data.assign(g=level))),
            "subgroups": (result.means(by="g", over="data"), by_hand(result, data[data.g == level])),
            "census": (result.means("g", over=census, weights="n"), by_hand(result, own, own.n)),
            "standardised": (
                result.means("g", over=census.drop(columns="g"), weights=census.n),
                by_hand(result, census.assign(g=level), census.n),
            ),
        }
        for name, (found, draws) in expected.items():
            assert_allclose(found.draws()[level], draws, rtol=1e-9, err_msg=name)
    within = result.means("g", by="h", over="data").draws()
    assert_allclose(within["v", "b"], by_hand(result, data[data.h == "v"].assign(g="b")))
    assert_allclose(result.means(over="data").draws()["overall"], by_hand(result, data))


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_small_portions_give_the_same_table(family, monkeypatch):
    result = result_of("y ~ g * h + x + (x | site)", family)

    def tables():
        means = result.means(["g", "h"], by="site", over="data")
        return means.tidy(), means.contrasts("consecutive").tidy(), result.marginal_effects(by="h", over="data")

    whole = tables()
    for module, name, size in (
        (averages, "MOST_KEPT", 0),
        (answers, "MOST_KEPT", 2000),
        (averages, "_ENCODED_AT_ONCE", 900),
    ):
        monkeypatch.setattr(module, name, size)
    for found, expected in zip(tables(), whole, strict=True):
        pd.testing.assert_frame_equal(found, expected, rtol=1e-8)


def test_poststratification_draws_an_effect_for_a_group_that_the_data_lack():
    result = result_of("y ~ g + (1 | site)", "binomial")
    census = pd.DataFrame(itertools.product([0, 1, 99], "abc"), columns=["site", "g"]).assign(n=np.arange(9))
    found = result.means("site", over=census.assign(region="all"), by="region", weights="n").draws()["all"]
    for site, rows in census.groupby("site"):
        assert_allclose(found[site], by_hand(result, rows, rows.n))


def test_a_grid_has_group_effects_only_of_a_grouping_that_is_named():
    data = data_of(group_sd=1).assign(size=lambda frame: frame.site**2.0, kind=lambda frame: frame.site % 2 == 0)
    result = br.Model("y ~ g + size + kind + (1 | site/g)", data).sample_prior(20, 1, seed=1)
    typical = {"g": "b", "size": data["size"].mean(), "kind": [False, True]}
    assert_allclose(result.means("g").draws()["b"], by_hand(result, typical, groups=False))
    own = {"g": list("abc"), "site": 3, "size": 9, "kind": False}
    assert_allclose(result.means("site").draws()[3], by_hand(result, own, groups="site"))
    assert_allclose(result.means("site", over="data").draws()[3], by_hand(result, data[data.site == 3]))
    assert "typical group, with no effect of site" in " ".join(repr(result.means("g")).split())


def test_levels_keep_the_models_order_and_a_factor_of_a_number_has_equal_levels():
    data = data_of().assign(dose=np.resize([4, 6, 8, 8], 200))
    fit = br.Model("y ~ relevel(g, 'c') + relevel(factor(dose), '8') + factor(floor(abs(x)) > 0)", data).ols()
    assert list(fit.means("g").contrasts("pairwise").tidy().index) == ["a - c", "b - c", "b - a"]
    assert list(fit.means("dose").tidy().index) == [8, 4, 6]
    assert list(fit.means("x").tidy().index) == ["False", "True"]
    by_step = fit.predict().estimate.groupby(data.x.abs() >= 1).mean()
    assert_allclose(fit.means(by="x", over="data").tidy().estimate, by_step)
    grid = pd.DataFrame(itertools.product("abc", [4, 6, 8], [0, 2]), columns=["g", "dose", "x"])
    assert fit.means().tidy().estimate.item() == pytest.approx(fit.predict(grid).estimate.mean())


def test_frequencies_count_as_repeated_rows():
    data = data_of("poisson")
    repeated = br.Model("y ~ g + x", data.loc[data.index.repeat(data.n)], "poisson").glm()
    counted = br.Model("y | weights(n) ~ g + x", data, "poisson").glm()
    for over in ("grid", "data"):
        assert_allclose(counted.means("g", over=over).tidy(), repeated.means("g", over=over).tidy(), rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"cov": "HC3"}, {"cluster": "site"}])
def test_a_contrast_that_is_a_coefficient_has_its_whole_row(options):
    linear, counts = (br.Model("y ~ g + x", data_of(each), each).glm(**options) for each in ("gaussian", "poisson"))
    for found, expected in (
        (linear.means("g").contrasts("reference").tidy(), linear.tidy()),
        (counts.means("g").contrasts("reference", "ratio").tidy(), counts.tidy(exponentiate=True)),
    ):
        shared = found.columns.intersection(expected.columns)
        assert "p_value" in shared
        assert_allclose(found[shared], expected.loc[["g[T.b]", "g[T.c]"], shared], rtol=1e-5)


def test_a_cluster_bootstraps_contrast_is_as_wide_as_its_coefficient():
    boot = br.Model("y ~ g + x", data_of(group_sd=1)).bootstrap(200, cluster="site", seed=1)
    assert_allclose(boot.means("g").contrasts("reference").tidy(), boot.tidy().loc[["g[T.b]", "g[T.c]"], SUMMARY], 1e-5)


def test_bca_intervals_of_a_ratio_are_those_of_the_coefficient():
    boot = result_of("y ~ g + x", "poisson", "bootstrap")
    found = boot.means("g").contrasts("reference", "ratio").tidy(interval="bca")
    assert_allclose(found, boot.tidy(interval="bca", exponentiate=True).loc[["g[T.b]", "g[T.c]"], SUMMARY], rtol=1e-6)


@pytest.mark.parametrize(("family", "comparison"), [("poisson", "ratio"), ("binomial", "odds_ratio")])
@pytest.mark.parametrize("method", ["glm", "sample"])
def test_effects_as_ratios_are_the_exponentiated_coefficients(family, comparison, method):
    result = result_of("y ~ g + x", family, method)
    found = result.marginal_effects(over={"g": "a", "x": 0.3}, comparison=comparison)
    assert list(found.index) == [("g", "b / a"), ("g", "c / a"), ("x", f"{comparison} per unit".replace("_", " "))]
    assert_allclose(found, result.tidy(exponentiate=True).iloc[1:, :4], rtol=1e-5)


def test_an_exponentiated_table_agrees_with_the_plain_one():
    posterior = result_of("y ~ g + x", "poisson", "sample")
    assert_allclose(posterior.tidy(exponentiate=True).estimate, np.exp(posterior.tidy(point="median").estimate), 1e-5)
    assert_allclose(posterior.tidy(exponentiate=True, point="mean").estimate, np.exp(posterior.draws()).mean())


def test_effects_by_subgroup_and_at_chosen_rows():
    fit, data = result_of("y ~ g * h + x * h + I(x^2)", "gaussian", "glm"), data_of()
    b = fit.tidy().estimate
    slopes = b.x + (data.h == "v") * b["x:h[T.v]"] + 2 * b["I(x^2)"] * data.x
    assert_allclose(fit.marginal_effects("x", by="h").estimate, slopes.groupby(data.h).mean())
    assert_allclose(fit.marginal_effects("x", by="site").estimate, slopes.groupby(data.site).mean())
    found = fit.marginal_effects("x", by="x", at={"x": [0, 3], "h": "u"})
    assert_allclose(found.estimate, b.x + 2 * b["I(x^2)"] * np.array([0, 3]))
    assert list(fit.marginal_effects(by="h").index.unique("term")) == ["g", "x"]
    curved = result_of("y ~ poly(x, 3)", "gaussian", "glm")
    ends = curved.predict({"x": [1 - 1e-5, 1 + 1e-5]}).estimate
    assert curved.marginal_effects("x", over={"x": 1}).estimate.item() == pytest.approx(ends.diff()[1] / 2e-5)


@pytest.mark.parametrize("left", ["log(v)", "sqrt(v)", "log(200 - v)"])
def test_means_in_the_outcomes_own_units_have_predicts_intervals(left):
    fit = br.Model(f"{left} ~ g", data_of().assign(v=lambda frame: np.exp(frame.y))).ols()
    expected = fit.predict({"g": list("abc")}, back_transform=True)
    assert_allclose(fit.means("g", back_transform=True).tidy()[SUMMARY], expected[SUMMARY], rtol=1e-5)


def test_a_mean_near_a_billion_keeps_its_digits():
    data = data_of()
    near, far = (
        br.Model("y ~ g + x", data.assign(x=data.x + k, y=data.y + k)).ols().means("g").tidy() for k in (0, 1e9)
    )
    assert_allclose(far.std_error, near.std_error, rtol=1e-6)


def test_four_methods_agree_on_a_split_plot():
    data = data_of(rows=240, group_sd=1)
    model = br.Model("y ~ g * h + (1 | site/g)", data)
    with unwarned():
        results = {
            "reml": model.reml(),
            "bootstrap": model.bootstrap(200, "parametric", seed=1),
            "posterior": model.sample(seed=1),
        }
    compared = br.compare(**results, prior=model.sample_prior(50, seed=1))
    for table in (compared.means("g").contrasts("pairwise").tidy(), compared.means("site", over="data").tidy()):
        fit = table.loc["reml"]
        for method in ("bootstrap", "posterior"):
            assert_allclose((table.loc[method].estimate - fit.estimate) / fit.std_error, 0, atol=0.3)
            assert_allclose(table.loc[method].std_error / fit.std_error, 1, atol=ERRORS / np.sqrt(2 * 200))


def test_an_interval_stays_inside_the_range():
    data = pd.DataFrame({"g": np.repeat(["a", "b"], 20), "h": np.resize(["u", "v"], 40)})
    table = (
        br.Model("y ~ g + h", data.assign(y=np.isin(data.index, [0, *range(21, 40)])), "binomial")
        .glm()
        .means("g")
        .tidy()
    )
    assert table.estimate["a"] < 1.96 * table.std_error["a"]
    assert_allclose(special.logit(table.lower) + special.logit(table.upper), 2 * special.logit(table.estimate))


def test_a_level_with_no_finite_estimate_blanks_only_what_rests_on_it():
    data = data_of("poisson").assign(y=lambda frame: frame.y * (frame.g != "c"))
    with unwarned():
        fit = br.Model("y ~ g + h", data, "poisson").glm()
    rest = br.Model("y ~ g + h", data[data.g != "c"], "poisson").glm()
    means, pairs = fit.means("g").tidy(), fit.means("g").contrasts("pairwise", adjust="holm").tidy()
    assert_allclose(means[:2], rest.means("g").tidy(), rtol=1e-5)
    assert list(means.lower.isna()) == [False, False, True]
    assert list(pairs.p_value.isna()) == [False, True, True]
    with pytest.raises(br.BayesregError, match="no estimate"):
        fit.means("g").hypothesis("c < a")
    assert fit.means("g").hypothesis("b < a").p_value == pytest.approx(
        rest.means("g").hypothesis("b < a").p_value, 1e-4
    )


def many_factors(count, rows=300):
    rng = np.random.default_rng(1)
    return pd.DataFrame({f"f{k}": rng.choice(["p", "q"], rows) for k in range(count)}).assign(y=rng.poisson(3, rows))


def test_a_grid_of_a_trillion_rows_is_quick_if_linear_and_otherwise_refused():
    fit = br.Model("y ~ . + f0:f1 + f1:f2 + f3:f4", many_factors(40)).ols()
    b = fit.tidy().estimate.drop("sigma")
    shares = np.array([0.5 ** (name.count("[") - name.startswith("f0[")) for name in b.index])
    assert fit.means("f0").tidy().estimate["q"] == pytest.approx(b @ shares)
    with pytest.raises(br.BayesregError, match=r"1,099,511,627,776 rows.*over='data'"):
        br.Model("y ~ .", many_factors(40), "poisson").glm().means("f0")


def test_a_large_grid_is_never_held_whole():
    result = br.Model("y ~ .", many_factors(17), "poisson").sample_prior(400, 1, seed=1)
    tracemalloc.start()
    found = result.means("f0").draws()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**17 * 400 * 8 / 4
    b = result.draws()
    assert_allclose(found["p"], np.exp(b.Intercept) * ((1 + np.exp(b.iloc[:, 2:])) / 2).prod(axis=1))


def test_hypotheses_name_the_rows():
    posterior, fit = result_of(method="sample"), result_of(method="glm")
    draws = posterior.means("g").draws()
    assert posterior.means("g").hypothesis("c / a > 1.3").probability == (draws.c / draws.a > 1.3).mean()
    pairs = fit.means("g", by="h").contrasts("pairwise")
    assert pairs.hypothesis("v, c - a = 0").p_value == pytest.approx(pairs.tidy().p_value["v", "c - a"])
    assert fit.means("g", by="h").hypothesis("v, c = v, a").p_value == pytest.approx(pairs.tidy().p_value["v", "c - a"])


def test_holms_p_values_step_down_within_each_family():
    pairs = result_of(method="glm").means("g", by="h").contrasts
    for level in "uv":
        plain, holm = (pairs("pairwise", adjust=how).tidy().p_value[level].sort_values() for how in (None, "holm"))
        assert_allclose(holm, np.minimum(np.maximum.accumulate(plain * [3, 2, 1]), 1))
    tukey = pairs("pairwise", adjust="tukey").tidy(0.9)
    assert_allclose(
        (tukey.upper - tukey.estimate) / tukey.std_error, stats.studentized_range.ppf(0.9, 3, np.inf) / 2**0.5, 1e-6
    )


def test_each_category_has_its_own_contrasts():
    fit = br.Model("rating ~ temp * contact", br.datasets.load("wine"), "ordinal")
    with unwarned():
        means = fit.sample_prior(20, 1, seed=1).means("temp", by="contact")
    draws, twice = means.draws(), means.contrasts("pairwise").contrasts("pairwise").draws()
    assert list(twice.columns) == [("warm - cold", "yes - no", category) for category in "12345"]
    assert_allclose(twice, draws["yes", "warm"] - draws["yes", "cold"] - draws["no", "warm"] + draws["no", "cold"])


def test_a_comparison_gives_one_table():
    results = {method: result_of(method=method) for method in ("glm", "bootstrap", "sample_prior", "sample")}
    pairs = br.compare(**results).means("g").contrasts("pairwise", adjust="tukey")
    table = pairs.tidy(interval="hdi")
    assert table.index.names == ["method", "contrast"]
    assert_allclose(table.loc["glm"], results["glm"].means("g").contrasts("pairwise", adjust="tukey").tidy())
    assert_allclose(table.loc["sample", SUMMARY], results["sample"].means("g").contrasts().tidy(interval="hdi"))
    assert pairs["sample"].draws().shape == (100, 3)
    assert list(pairs.hypothesis("b - a < 0").index.get_level_values("method")) == list(results)
    text = " ".join(repr(pairs).split())
    assert "levels of h. Held at x = " in text
    assert "Tukey's method for 3 means. Those of bootstrap, sample_prior, sample are not adjusted." in text
    assert repr(pickle.loads(pickle.dumps(pairs["sample"]))) == repr(pairs["sample"])  # noqa: S301


@pytest.mark.parametrize(
    ("ask", "words"),
    [
        (lambda fit: fit.means("G"), "Did you mean 'g'"),
        (lambda fit: fit.means("site"), "by='site' with over='data'"),
        (lambda fit: fit.means("x"), r"200 values.*at="),
        (lambda fit: fit.means("g", by="g"), "named twice"),
        (lambda fit: fit.means(parameter="sigma"), "has no formula"),
        (lambda fit: fit.means(3), "a column's name"),
        (lambda fit: fit.means("g", over="rows"), "'grid', 'data' or a frame"),
        (lambda fit: fit.means("g", weights="n"), "grid weighs all levels equally"),
        (lambda fit: fit.means("g", at={"X": 1}), "Did you mean 'x'"),
        (lambda fit: fit.means("g", at={"x": [np.nan]}), "missing value"),
        (lambda fit: fit.means("g", at={"x": [1, 1]}), "repeats"),
        (lambda fit: fit.means("g", at={"h": "w"}), "no level 'w'"),
        (lambda fit: fit.means("g", at=[1]), "takes a dict"),
        (lambda fit: fit.means("g", over={"x": 1}), "lack 'h'"),
        (lambda fit: fit.means("g", over={"x": [1, None], "h": "u"}), "lacks 'x' in 1 row"),
        (lambda fit: fit.means("g", over=data_of()[:0]), "no rows"),
        (lambda fit: fit.means("g", over=data_of(), weights="x"), "from 0 up"),
        (lambda fit: fit.means("g", over=data_of(), weights="m"), "no column 'm'"),
        (lambda fit: fit.means().contrasts("pairwise"), "nothing to contrast"),
        (lambda fit: fit.means("g", at={"g": "a"}).contrasts("pairwise"), "only one mean"),
        (lambda fit: fit.means("g").contrasts("all"), "kind must be one of"),
        (lambda fit: fit.means("g").contrasts({"mine": [1, -1]}), "each of the 3 levels"),
        (lambda fit: fit.means("g").contrasts({"a": 1, "B": -1}), "Did you mean 'b'"),
        (lambda fit: fit.means("g").contrasts("reference", adjust="tukey"), "for all pairs"),
        (lambda fit: fit.means("g").contrasts("pairwise", "odds_ratio"), "Only probabilities have odds"),
        (lambda fit: fit.means("g", at={"x": -9}).contrasts("pairwise", "ratio"), "means above zero"),
        (lambda fit: fit.means("g").contrasts().contrasts("pairwise", "ratio"), "by their differences"),
        (lambda fit: fit.means("g").draws(), "needs draws"),
        (lambda fit: fit.marginal_effects("g", at={"g": "a"}), "values="),
        (lambda _: result_of().means("g").contrasts("pairwise", adjust="holm"), "has no p-values"),
    ],
)
def test_bad_input_is_refused_with_its_remedy(ask, words):
    with pytest.raises(br.BayesregError, match=words):
        ask(result_of(family="gaussian", method="glm"))


def test_a_stepped_number_is_listed_under_its_expression_and_set_by_its_labels():
    fit = br.Model("y ~ g * factor(x < -0.5)", data_of()).ols()
    assert fit.means("g", by="x").tidy().index.names == ["factor(x < -0.5)", "g"]
    assert "levels of factor(x < -0.5)" in str(fit.means("x").contrasts())
    for chosen in (True, "True"):
        assert_allclose(fit.means("g", at={"x": chosen}).tidy(), fit.means("g", at={"x": -1}).tidy())
    with pytest.raises(br.BayesregError, match="levels of factor"):
        fit.means("g", at={"x": "low"})


def test_a_list_of_weights_is_refused_where_results_order_their_levels_differently():
    fits = {name: br.Model(f"y ~ {term}", data_of()).ols() for name, term in (("a", "g"), ("c", "relevel(g, 'c')"))}
    means = br.compare(**fits).means("g")
    with pytest.raises(br.BayesregError, match="by label"):
        means.contrasts({"trend": [-1, 0, 1]})
    assert_allclose(*means.contrasts({"trend": {"a": -1, "c": 1}}).tidy().to_numpy())


def test_a_log_outcome_has_ratios_of_means_or_of_geometric_means():
    data = data_of("gamma")
    plain, logged = (br.Model(f"{outcome} ~ g", data).ols() for outcome in ("y", "log(y)"))
    with pytest.raises(br.BayesregError, match="back_transform=True"):
        logged.means("g").contrasts("reference", "ratio")
    geometric = data.groupby("g").y.agg(stats.gmean)
    assert_allclose(logged.means("g").tidy(exponentiate=True).estimate, geometric)
    ratios = logged.means("g").contrasts("reference").tidy(exponentiate=True)
    assert_allclose(ratios[[*SUMMARY, "p_value"]], logged.tidy(exponentiate=True)[[*SUMMARY, "p_value"]][1:3])
    with pytest.raises(br.BayesregError, match="natural log"):
        plain.means("g").tidy(exponentiate=True)

    both = br.compare(plain=plain, logged=logged)
    for table in (both.means("g").tidy(), both.marginal_effects()):
        assert table.columns.name == "of y in plain, log(y) in logged"
    undone = both.means("g", back_transform=True).tidy()
    assert undone.columns.name is None
    assert_allclose(undone.loc["logged"], logged.means("g", back_transform=True).tidy())
    assert_allclose(undone.loc["plain"].estimate, data.groupby("g").y.mean())


def test_effects_say_when_they_are_for_these_very_groups():
    def heading(formula, **options):
        return result_of(formula, "gaussian", "reml").marginal_effects("x", **options).columns.name

    assert heading("y ~ x + (x || site)") == "in these very groups"
    assert heading("y ~ x + (x || site)", groups=False) is None
    assert heading("y ~ x + (1 | site)") is None
