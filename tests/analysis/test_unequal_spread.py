import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from support import simulated, unwarned

import bayesreg as br

TEST = "unequal spread"


def rows(count=300, seed=0):
    rng = np.random.default_rng(seed)
    columns = {"x": rng.normal(size=count), "z": rng.normal(size=count), "w": rng.lognormal(size=count)}
    return pd.DataFrame(columns | {"f": np.resize(list("abc"), count), "g": np.arange(count) // 10}), rng


def advised(checks):
    """The formula in the first piece of advice."""
    return json.loads(re.search(r'"\w+ ~ .*"', checks.advice[0]).group())


def is_quiet(checks, test=TEST):
    return checks.table.p_value.get(test, 1.0) > 1e-3


OUTCOMES = {
    ("gaussian", "sigma"): lambda d, rng: d.x + np.exp(0.6 * d.z) * rng.normal(size=len(d)),
    ("student", "sigma"): lambda d, rng: d.x + np.exp(0.6 * d.z) * rng.standard_t(4, len(d)),
    ("gamma", "shape"): lambda d, rng: rng.gamma(8 * np.exp(d.z), np.exp(d.x / 2 - d.z)),
    ("beta", "phi"): lambda d, rng: rng.beta(10 * np.exp(d.z), 15 * np.exp(d.z)),
    ("negative_binomial", "theta"): lambda d, rng: rng.poisson(rng.gamma(4 * np.exp(d.z), 10 * np.exp(-d.z))),
    ("zero_inflated_poisson", "zero_prob"): lambda d, rng: (
        rng.poisson(np.exp(1.5 + d.x / 2)) * (rng.random(len(d)) > special.expit(1.5 * d.z - 1))
    ),
}


@pytest.mark.parametrize(("family", "parameter"), OUTCOMES)
def test_the_first_advice_is_a_formula_that_mends_it(family, parameter):
    data, rng = rows()
    data["y"] = OUTCOMES[family, parameter](data, rng)
    model = br.Model("y ~ x + z + f", data, family)
    assert advised(model.glm().check_residuals(simulations=200)) == f"{parameter} ~ z"
    mended = br.Model(f"y ~ x + z + f; {parameter} ~ z", data, family).glm().check_residuals(simulations=200)
    assert mended.table.p_value.min() > 1e-3


@pytest.mark.parametrize(
    ("right", "log_sigma", "expected"),
    [
        ("x + f", lambda d: 1.0 * (d.f == "b"), "f"),
        ("x + factor(k)", lambda d: 1.0 * (d.f == "b"), "factor(k)"),
        ("x + log(w)", lambda d: np.log(d.w) / 2, "log(w)"),
        ("poly(x, 2) + z", lambda d: d.x / 2, "x"),
        (". - w - k - g - z", lambda d: d.z / 2, "`body mass`"),
        ('x + I(f == "b")', lambda d: 1.0 * (d.f == "b"), 'I(f == "b")'),
        ("x + z", lambda d: 0.7 * d.x + 0.4 * d.z, "x + z"),
        ("x + z; sigma ~ z", lambda d: d.x / 2 + d.z / 2, "z + x"),
    ],
)
def test_the_advice_is_spelt_as_a_formula_needs(right, log_sigma, expected):
    data, rng = rows(600)
    data = data.assign(k=np.arange(600) % 3, **{"body mass": data.z})
    data["y"] = data.x + np.exp(log_sigma(data)) * rng.normal(size=600)
    formula = advised(br.Model(f"y ~ {right}", data).glm().check_residuals())
    assert formula == f"sigma ~ {expected}"
    assert is_quiet(br.Model(f"y ~ {right.split(';')[0]}; {formula}", data).glm().check_residuals())


def test_spread_that_follows_many_predictors_is_found_along_the_prediction():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(500, 30))).add_prefix("x")
    mean = data.sum(axis=1)
    data["y"] = mean + np.exp(0.04 * mean) * rng.normal(size=500)
    checks = br.Model("y ~ .", data).ols().check_residuals()
    assert set(advised(checks).removeprefix("sigma ~ ").split(" + ")) == set(data.columns[:30])
    assert "rises with the prediction" in checks.advice[0]


def test_groups_that_differ_in_spread_get_a_group_term():
    data, rng = rows()
    data["y"] = data.x + rng.normal(size=30)[data.g] + rng.lognormal(0, 0.7, 30)[data.g] * rng.normal(size=300)
    assert advised(br.Model("y ~ x + (1 | g)", data).sample(seed=1).check_residuals()) == "sigma ~ (1 | g)"
    mended = br.Model("y ~ x + (1 | g); sigma ~ (1 | g)", data).sample(seed=1).check_residuals()
    assert mended.table.p_value.min() > 1e-3
    assert '"sigma ~ (1 | factor(g))"' in br.Model("y ~ x + factor(g)", data).ols().check_residuals().advice[0]


def test_weights_are_allowed_for_and_wrong_ones_are_found():
    data, rng = rows()
    noise = rng.normal(size=300)
    right, wrong = (br.Model("y ~ x + w", data.assign(y=noise / data.w**k), weights="w") for k in (0.5, 0))
    assert is_quiet(right.ols().check_residuals())
    assert is_quiet(right.sample(seed=1).check_residuals())
    assert advised(br.Model("y ~ x", data.assign(y=noise), weights="w").ols().check_residuals()) == "sigma ~ log(w)"
    assert not is_quiet(wrong.sample(seed=1).check_residuals())


EQUAL_SPREAD = {
    "far rows": (20, "y ~ I(w^3) + x", lambda d, rng: rng.normal(size=20), None),
    "pairs": (40, "y ~ x + factor(floor(row / 2))", lambda d, rng: rng.normal(size=40), None),
    "heavy tails": (80, "y ~ w + f", lambda d, rng: rng.standard_t(2, 80), None),
    "a typo": (60, "y ~ x + z", lambda d, rng: rng.normal(size=60) + 500 * (d.row == 0), None),
    "clusters": (200, "y ~ x + g", lambda d, rng: rng.normal(size=200) + 2 * rng.normal(size=20)[d.g], "g"),
}


@pytest.mark.parametrize("case", EQUAL_SPREAD)
@pytest.mark.study
def test_equal_spread_is_not_rejected_too_often(case):
    count, formula, errors, cluster = EQUAL_SPREAD[case]
    rejected = 0
    for seed in range(80):
        data, rng = rows(count, seed)
        data["row"] = data.index
        with unwarned():
            fit = br.Model(formula, data.assign(y=errors(data, rng))).ols(cluster=cluster)
        rejected += fit.check_residuals().table.p_value[TEST] < 0.05
    assert stats.binomtest(int(rejected), 80, 0.05, alternative="greater").pvalue > 1e-4


def test_with_many_rows_it_is_levenes_test():
    data, rng = rows(6000)
    data["y"] = np.exp(0.05 * (data.f == "b")) * rng.normal(size=6000)
    table = br.Model("y ~ f", data).ols().check_residuals().table
    expected = stats.levene(*(group for _, group in data.groupby("f").y), center="mean").statistic
    # The cap changes 0.7% of the sizes, which moves the root of F by about 0.05.
    assert np.sqrt(table.observed[TEST]) == pytest.approx(np.sqrt(expected), abs=0.2)


def test_among_many_rows_a_skewed_or_rare_predictor_is_still_followed():
    data, rng = rows(6000)
    data["rare"] = 1.0 * (data.index % 200 == 1)
    for column, log_sigma in (("w", 0.1 * np.log(data.w)), ("rare", data.rare)):
        fit = br.Model("y ~ x + w + rare", data.assign(y=np.exp(log_sigma) * rng.normal(size=6000))).ols()
        assert advised(fit.check_residuals()) == f"sigma ~ {column}"


def test_a_real_curve_comes_before_the_spread_that_it_mimics():
    data, rng = rows()
    data["y"] = np.exp(data.x) + 0.1 * rng.normal(size=300)
    advice = br.Model("y ~ x", data.query("x < 2")).ols().check_residuals().advice
    assert advice[0].startswith("Curvature")


@pytest.mark.parametrize(("formula", "family"), [("y ~ x", "poisson"), ("y ~ x", "binomial"), ("y ~ 1", "gaussian")])
def test_it_does_not_apply_without_a_spread_or_a_direction(formula, family):
    assert TEST not in br.Model(formula, simulated(family), family).glm().check_residuals(simulations=200).table.index


@pytest.mark.parametrize(
    ("present", "advised"),
    [
        ("", "ns(x, 3)"),
        ("; sigma ~ x", "ns(x, 3)"),
        ("; sigma ~ z + x", "z + ns(x, 3)"),
        ("; sigma ~ x * z", "x * z + I(x^2)"),
    ],
)
@pytest.mark.parametrize("count", [300, 3000])
def test_a_spread_that_rises_and_falls_is_given_a_curve(present, advised, count):
    rng = np.random.default_rng(0)
    x, z = rng.uniform(-2, 2, (2, count))
    data = {"x": x, "z": z, "y": x + rng.normal(0, np.exp(-(x**2) / 2))}
    advice = " ".join(br.Model("y ~ x" + present, data).glm().check_residuals(seed=1).advice)
    assert "rises and then falls with x" in advice
    assert f'"sigma ~ {advised}"' in advice
    assert br.Model(f"y ~ x; sigma ~ {advised}", data).glm().check_residuals(seed=1).ok


def test_a_note_says_when_no_direction_is_left():
    x, y = np.random.default_rng(0).normal(size=(2, 100))
    checks = br.Model("y ~ x; sigma ~ ns(x, 3)", {"x": x, "y": y}).glm().check_residuals(seed=1)
    assert "no test of unequal spread" in str(checks)
