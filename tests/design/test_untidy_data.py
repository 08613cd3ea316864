import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import simulated, unwarned

import bayesreg as br

DATA = simulated(rows=60).assign(w=np.linspace(1, 4, 60), k=np.resize([1, 5, 100, 7], 60))
METHODS = {
    "ols": lambda model: model.ols(),
    "bootstrap": lambda model: model.bootstrap(200, seed=1),
    "prior": lambda model: model.sample_prior(seed=1),
    "posterior": lambda model: model.sample(seed=1),
}


@pytest.mark.parametrize("method", METHODS)
def test_missing_values_lose_just_their_rows_and_warn_once(method):
    holes = DATA.assign(unused=np.nan).set_axis([0] * 60)
    for row, name in enumerate(["y", "x", "g", "z", "w"]):
        holes.iloc[row, holes.columns.get_loc(name)] = np.nan
    formula = "y ~ scale(x) + g + offset(z)"
    with pytest.warns(br.DataWarning, match="Dropped 5 of 60 rows") as caught:
        table = METHODS[method](br.Model(formula, holes, weights="w")).tidy()
    assert len(caught) == 1
    assert caught[0].filename == __file__
    pd.testing.assert_frame_equal(table, METHODS[method](br.Model(formula, DATA[5:], weights="w")).tidy())


@pytest.mark.parametrize(
    ("formula", "data", "words"),
    [
        ("y ~ log(v)", {"v": [1, 2, 0, -1, 3]}, r"2 rows, the first at index 2"),
        ("y ~ v", {"v": [1, 2, np.inf, 4, 3]}, r"infinite in 1 row, at index 2"),
        ("y ~ v", {"v": ["12,5", "3", "4", "5", "6"]}, "'12,5'"),
        ("y ~ v", {"v": ["1,200", "1,300", "900", "5", "6"]}, "'1,200'"),
        ("y ~ v", {"v": ["$3", "$4", "$5", "$6", "$3"]}, r"'\$3'"),
        ("y ~ v", {"v": ["40%", "41%", "5%", "40%", "9%"]}, "'40%'"),
        ("y ~ v", {"v": [1.5, 2.5, "n/a", 4, 5]}, "'n/a'"),
        ("y ~ v", {"v": ["1.5", "2.5", "<0.5", "4.1", "5"]}, "'<0.5'"),
        ("y ~ log(v)", {"v": ["1", "2", "3", "4", "5"]}, "numbers as text"),
        ("v ~ y", {"v": ["1", "2", "?", "4", "5"]}, r"'\?'"),
        ("v ~ y", {"v": list("abcab")}, "labels where numbers"),
        ("y ~ v", {"v": ["Male", "male", "male ", "Female", "Female"]}, "differ only in case"),
        ("y ~ v", {"v": pd.date_range("2020-01-01", periods=5)}, r"\.dt\.days"),
        ("y ~ v", {"v": [f"2020-01-0{k}" for k in range(1, 6)]}, r"\.dt\.days"),
        ("y ~ v", {"v": list("aaaaa")}, "two levels"),
        ("y ~ v", {"v": [np.nan] * 5}, "No row is complete"),
        ("y ~ v", {"v": [[1]] * 5}, "one value"),
        ("y ~ v", {"v": [1, 2]}, "differ in length"),
    ],
)
def test_data_that_would_give_a_wrong_answer_are_refused(formula, data, words):
    with pytest.raises(br.DataError, match=words):
        br.Model(formula, {"y": [1.0, 3, 2, 5, 4], **data})


@pytest.mark.parametrize("data", [pd.DataFrame(), pd.DataFrame({"y": [], "x": []}), {}])
def test_an_empty_frame_is_refused(data):
    with pytest.raises(br.DataError, match="empty"):
        br.Model("y ~ x", data)


def test_an_outcome_that_is_nowhere_is_named():
    with pytest.raises(br.DataError, match="no column 'height'"):
        br.Model("height ~ x", DATA)


@pytest.mark.parametrize("levels", [["40-79", "<25", "120+"], ["0", "1", "2+"]])
def test_ranges_and_bounds_are_labels(levels):
    assert len(br.Model("y ~ v", DATA.assign(v=np.resize(levels, 60))).ols().tidy()) == 4


def test_factor_overrides_the_checks_on_text():
    assert len(br.Model("y ~ factor(v)", DATA.assign(v=np.resize(["1,200", "3"], 60))).ols().tidy()) == 3
    with pytest.warns(br.DataWarning, match="'AA', 'Aa', 'aa'"):
        br.Model("y ~ factor(v)", DATA.assign(v=np.resize(["AA", "Aa", "aa"], 60)))


def test_a_categorical_declares_its_baseline_and_unused_levels_make_no_column():
    arm = pd.Categorical(np.resize(["drug", "placebo"], 60), ["unused", "placebo", "drug"])
    model = br.Model("y ~ arm", DATA.assign(arm=arm))
    assert list(model.ols().tidy().index) == ["Intercept", "arm[T.drug]", "sigma"]
    assert "baseline placebo" in repr(model)


def test_text_levels_sort_by_code_point_and_are_learnt_on_the_rows_kept():
    data = DATA.assign(v=["A", *np.resize(["b", "Z", "é"], 59)], y=[np.nan, *DATA.y[1:]])
    with unwarned():
        assert list(br.Model("y ~ v", data).ols().tidy().index[1:3]) == ["v[T.b]", "v[T.é]"]


@pytest.mark.parametrize(
    "kind", ["Int64", "Float64", "int64[pyarrow]", "double[pyarrow]", "float32", "int8", "uint8", object]
)
def test_every_numeric_storage_gives_the_float64_result(kind):
    formula = "y ~ k + I(k^2) + I(k * k * k)"
    expected = br.Model(formula, DATA.astype({"k": float})).ols().tidy()
    pd.testing.assert_frame_equal(br.Model(formula, DATA.astype({"k": kind})).ols().tidy(), expected)


@pytest.mark.parametrize("kind", [bool, "boolean", "bool[pyarrow]", object])
def test_flags_are_zeros_and_ones(kind):
    flags = DATA.z > 0
    expected = br.Model("y ~ x * f", DATA.assign(f=flags * 1.0)).ols().tidy()
    pd.testing.assert_frame_equal(br.Model("y ~ x * f", DATA.assign(f=flags.astype(kind))).ols().tidy(), expected)


def test_polars_and_dicts_give_the_pandas_result():
    expected = br.Model("y ~ x + g", DATA).ols()
    reversed_polars = pl.from_pandas(DATA[::-1]).with_columns(pl.col("g").cast(pl.Categorical))
    for data in (pl.from_pandas(DATA), reversed_polars, DATA.to_dict("list")):
        pd.testing.assert_frame_equal(br.Model("y ~ x + g", data).ols().tidy(), expected.tidy())
    pd.testing.assert_frame_equal(expected.predict(pl.from_pandas(DATA)), expected.predict())


@pytest.mark.parametrize(
    ("formula", "rows", "words"),
    [
        ("y ~ a + b", 60, "'b' is a combination of 'Intercept', 'a'"),
        ("y ~ x + c", 60, "'c' is a combination of 'Intercept'"),
        ("y ~ x + z + w + k + site", 4, "6 coefficients for 4 rows"),
    ],
)
def test_aliased_columns_stop_theory_and_the_bootstrap_but_not_the_posterior(formula, rows, words):
    a = (DATA.z > 0) * 1.0
    model = br.Model(formula, DATA.assign(a=a, b=1 - a, c=0.1)[:rows])
    for method in ("ols", "bootstrap"):
        with pytest.raises(br.FitError, match=words):
            METHODS[method](model)
    with pytest.warns(br.PriorWarning, match=words):
        assert model.sample(seed=1).diagnose().ok


@pytest.mark.parametrize("method", ["ols", "bootstrap", "posterior"])
@pytest.mark.parametrize("right", ["k", "0 + g + k"])
def test_a_predictor_near_a_billion_loses_no_accuracy(method, right):
    near, far = (METHODS[method](br.Model(f"y ~ {right}", DATA.assign(k=DATA.k + shift))) for shift in (0, 1e9))
    exact, new = method != "posterior", {"g": "a", "k": 50}
    first, second = near.tidy().loc["k"], far.tidy().loc["k"]
    assert second.estimate == pytest.approx(first.estimate, abs=first.std_error * (1e-10 if exact else 0.1))
    assert second.std_error == pytest.approx(first.std_error, rel=1e-10 if exact else 0.1)
    first, second = near.predict(new), far.predict(new | {"k": 50 + 1e9})
    np.testing.assert_allclose(
        second.iloc[0, :4].astype(float), first.iloc[0, :4].astype(float), atol=1e-7 if exact else 0.06
    )


def test_a_tiny_slope_is_not_printed_as_zero():
    fit = br.Model("y ~ I(x * 5e6)", DATA).ols()
    shown = next(line for line in repr(fit).splitlines() if line.startswith("  I(")).split()[3]
    assert float(shown) == pytest.approx(fit.tidy().estimate.iloc[1], rel=0.01)


def test_the_model_and_the_users_frame_are_independent():
    values = DATA[["y", "x"]].to_numpy(copy=True)
    data = pd.DataFrame(values, columns=["y", "x"], copy=False)
    model = br.Model("y ~ center(x)", data)
    pd.testing.assert_frame_equal(data, DATA[["y", "x"]])
    values[:] = 0
    pd.testing.assert_frame_equal(model.with_priors({}).ols().tidy(), br.Model("y ~ center(x)", DATA).ols().tidy())
    with pytest.raises(AttributeError, match="never changes"):
        model.formula = "y ~ 1"


@pytest.mark.parametrize(
    ("family", "y", "words"),
    [
        ("poisson", [1, -1, 2], "whole number"),
        ("negative_binomial", [1, 2.5, 2], "it is 2.5"),
        ("beta", [0.5, 0, 0.2], "strictly between 0 and 1"),
        ("gamma", [1, 0, 2], "above 0"),
        ("binomial", [0, 2, 1], "0 or 1"),
        ("binomial", ["a", "b", "c"], "two levels"),
    ],
)
def test_an_outcome_outside_the_familys_range_is_refused(family, y, words):
    with pytest.raises(br.DataError, match=words):
        br.Model("y ~ 1", {"y": y}, family)


@pytest.mark.parametrize(("no", "yes"), [(False, True), ("no", "yes"), (0, 1)])
def test_a_binary_outcome_models_true_or_the_second_level_and_says_so(no, yes):
    model = br.Model("y ~ 1", {"y": [yes, yes, yes, no]}, "binomial")
    assert f"probability that y is {yes}" in repr(model)
    assert f"models y = {yes}" in repr(model.glm())
    assert model.glm().predict({}).estimate.item() == pytest.approx(0.75)


@pytest.mark.parametrize("family", ["gaussian", "student", "gamma"])
def test_scaling_all_weights_changes_no_coefficients_interval(family):
    data = simulated(family).assign(w=np.linspace(1, 4, 200))
    small, large = (br.Model("y ~ x + g", data.assign(w=data.w * k), family, weights="w") for k in (1, 100))
    for fit in (lambda m: m.glm(), METHODS["bootstrap"], METHODS["prior"], METHODS["posterior"]):
        first, second = fit(small).tidy()[:4], fit(large).tidy()[:4]
        slack = 0.3 if "r_hat" in first else 1e-3  # Chains diverge from rounding, leaving Monte Carlo error.
        assert (first - second)[["lower", "upper"]].abs().div(first.std_error, axis=0).max(axis=None) < slack


def test_weights_are_checked():
    with pytest.raises(br.BayesregError, match="takes no weights"):
        br.Model("k ~ x", DATA, "poisson", weights="w")
    with pytest.raises(br.DataError, match="must be positive"):
        br.Model("y ~ x", DATA, weights="z")
    fit = br.Model("y ~ x", DATA, weights=DATA.w.to_numpy()).ols()
    pd.testing.assert_frame_equal(fit.tidy(), br.Model("y ~ x", DATA, weights="w").ols().tidy())
    with pytest.raises(br.DataError, match="its own weight"):
        fit.predict({"x": 0}, kind="prediction")
