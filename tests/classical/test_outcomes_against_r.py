"""Ratings, choices, times, hurdles, known errors and the further links. outcomes.R made the numbers."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesreg as br
from tests.support import unwarned

IN_R = json.loads(Path(__file__).with_name("outcomes.json").read_text())
MODELS = {
    "ordinal": ("rating ~ temp + contact", "wine", "ordinal"),
    "categorical": ("Sat | weights(Freq) ~ Infl + Cont", "housing", "categorical"),
    "weibull": ("Surv(time, status) ~ age + sex", "lung", "weibull"),
    "lognormal": ("Surv(time, status) ~ age + sex", "lung", "lognormal"),
    "gaussian": ("Surv(time, status) ~ age + sex", "lung", "gaussian"),
    "hurdle": ("Days ~ Eth + Sex", "quine", "hurdle_negative_binomial"),
    "hurdle_formula": ("Days ~ Eth + Sex; zero_prob ~ Eth", "quine", "hurdle_poisson"),
    "truncated": ("Days | trunc(lb = 1) ~ Eth + Sex", "quine", "negative_binomial"),
    "beta_binomial": ("cbind(Days, 100 - Days) ~ Eth + Sex", "quine", "beta_binomial"),
    "ordered_beta": ("I(pmin(Days, 40) / 40) ~ Eth + Sex", "quine", "ordered_beta"),
    "common_effect": ("yi | se(se) ~ latitude", "bcg", "gaussian"),
    "random_effects": ("yi | se(se, sigma = TRUE) ~ latitude", "bcg", "gaussian"),
    "no_heterogeneity": ("yi | se(4 * se, sigma = TRUE) ~ latitude", "bcg", "gaussian"),
    "gaussian_log": ("Species ~ log(Area)", "gala", "gaussian", "log"),
    "gamma_inverse": ("time ~ age + sex", "lung", "gamma", "inverse"),
    "gamma_identity": ("time ~ age + sex", "lung", "gamma", "identity"),
    "poisson_identity": ("Days ~ Eth + Sex", "quine", "poisson", "identity"),
    "binomial_log": ("I(status == 2) ~ age + sex", "lung", "binomial", "log"),
    "binomial_identity": ("I(status == 2) ~ age + sex", "lung", "binomial", "identity"),
}


def model(name):
    formula, source, *family = MODELS[name]
    data = br.datasets.load(source)
    if source == "lung":
        data["sex"] = pd.Categorical(data["sex"], ["female", "male"])
    if source == "housing":
        data["Infl"] = pd.Categorical(data["Infl"], ["Low", "Medium", "High"])
        data["Cont"] = pd.Categorical(data["Cont"], ["Low", "High"])
    return br.Model(formula, data.query("Days > 0") if name == "truncated" else data, *family)


@pytest.mark.parametrize("name", MODELS)
def test_estimates_errors_and_summaries(name):
    expected = IN_R[name]
    with unwarned():
        fit = model(name).glm()
    table, summary = fit.tidy().iloc[: len(expected["estimate"])], fit.glance()
    assert_allclose((table["estimate"] - expected["estimate"]) / expected["std_error"], 0, atol=1e-3)
    assert_allclose(table["std_error"], expected["std_error"], rtol=1e-3)
    for entry in {"log_lik", "aic", "bic", "deviance"} & set(expected):
        assert summary[entry] == pytest.approx(expected[entry], abs=1e-3)
    if "ratios" in expected:
        assert_allclose(br.anova(fit)["statistic"].iloc[1:], expected["ratios"], atol=1e-4)


@pytest.mark.parametrize("name", [name for name in MODELS if "HC0" in IN_R[name]])
def test_robust_errors(name):
    expected = IN_R[name]["HC0"]
    assert_allclose(model(name).glm("HC0").tidy()["std_error"].iloc[: len(expected)], expected, rtol=1e-3)


def test_clustered_errors_of_an_ordinal_fit():
    found = model("ordinal").glm("HC0", cluster="judge").tidy()
    assert_allclose(found["std_error"], IN_R["ordinal"]["clustered"], rtol=1e-3)


@pytest.mark.parametrize("name", ["weibull", "lognormal", "gaussian"])
def test_deviance_residuals_respect_censoring(name):
    table = model(name).glm().influence().iloc[:8]
    assert_allclose(table["standardized"] * np.sqrt(1 - table["leverage"]), IN_R[name]["residuals"], atol=1e-4)


def test_known_errors_have_z_tests_and_a_test_of_their_sigma():
    common, random = model("common_effect").glm(), model("random_effects").glm()
    assert common.hypothesis("latitude = 0")["test"] == random.hypothesis("latitude = 0")["test"] == "chi-squared"
    gain = 2 * (IN_R["random_effects"]["log_lik"] - IN_R["common_effect"]["log_lik"])
    assert_allclose(br.anova(random, common)[["df", "statistic"]].iloc[1], [1, gain], atol=1e-5)
    with pytest.warns(br.ConvergenceWarning, match="differ no more than their standard errors"):
        model("no_heterogeneity").glm()
