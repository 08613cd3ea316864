"""Tests of types II and III, against car, lmerTest and emmeans, under any coding."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesreg as br

R = json.loads(Path(__file__).with_name("adjusted_tests.json").read_text())
QUINE, CHICKS, HOUSING = map(br.datasets.load, ["quine", "chickweight", "housing"])
RATED = HOUSING.assign(Sat=pd.Categorical(HOUSING.Sat, ["Low", "Medium", "High"], ordered=True))
GROWTH = "weight ~ Time * factor(Diet)"
FITS = {
    "three_way": lambda: br.Model("Days ~ Eth * Sex * Age", QUINE).ols(),
    "slopes": lambda: br.Model(GROWTH, CHICKS).ols(),
    "weighted": lambda: br.Model(GROWTH, CHICKS, weights=1 / (CHICKS.Time + 1)).ols(),
    "nested": lambda: br.Model("Days ~ Eth / Age + Sex", QUINE).ols(),
    "robust": lambda: br.Model("Days ~ Eth * Age + Sex", QUINE).ols("HC3"),
    "poisson": lambda: br.Model("Days ~ Eth * Age + Sex", QUINE, "poisson").glm(),
    "gamma": lambda: br.Model(GROWTH, CHICKS, "gamma").glm(),
    "ordinal": lambda: br.Model("Sat | weights(Freq) ~ Infl * Type + Cont", RATED, "ordinal").glm(),
    "categorical": lambda: br.Model("Sat | weights(Freq) ~ Infl * Cont + Type", HOUSING, "categorical").glm(),
    "mixed": lambda: br.Model("weight ~ factor(Diet) * factor(Time > 10) + (1 | Chick)", CHICKS).reml(),
    "mixed_binomial": lambda: br.Model("I(Days > 10) ~ Eth * Sex + (1 | Age)", QUINE, "binomial").glm(),
    "weibull": lambda: br.Model("Surv(time, status) ~ age * factor(sex)", br.datasets.load("lung"), "weibull").glm(),
}


def of_terms(fit, kind):
    return br.anova(fit, type=kind).drop("Residuals", errors="ignore")


@pytest.mark.parametrize("name", FITS)
def test_against_car(name):
    fit = FITS[name]()
    for kind, expected in R[name].items():
        table = of_terms(fit, kind)
        assert table.df.tolist() == expected["df"]
        assert_allclose(table.statistic, expected["statistic"], rtol=2e-3 if "mixed" in name else 1e-4)
        if "df_residual" in expected:
            assert_allclose(table.df_residual, expected["df_residual"], rtol=0.02)
        assert_allclose(table.p_value, expected["p_value"], rtol=1e-2, atol=1e-12)


@pytest.mark.parametrize("kind", [2, 3])
@pytest.mark.parametrize("options", [{}, {"cov": "HC3"}, {"cluster": "Chick"}, {"cluster": ["Chick", "Time"]}], ids=str)
@pytest.mark.parametrize(
    "right",
    [
        "late * C(Diet, contr.sum)",
        "0 + factor(Diet) * late",
        "C(late, contr.helmert) * C(Diet, contr.poly)",
        "relevel(factor(Diet), ref = '3') * I(Time > 5)",
    ],
)
def test_coding_and_order_change_nothing(right, options, kind):
    data = CHICKS.assign(late=np.where(CHICKS.Time > 5, "yes", "no"))
    usual, other = (
        of_terms(br.Model(f"weight ~ {each}", data).ols(**options), kind).sort_values("statistic")
        for each in ("factor(Diet) * late", right)
    )
    assert_allclose(other, usual, rtol=1e-6)


def test_in_a_balanced_design_all_types_agree():
    rng = np.random.default_rng(0)
    data = pd.MultiIndex.from_product([list("abc"), list("uv"), range(4)], names=["a", "b", "k"]).to_frame(index=False)
    fit = br.Model("y ~ a * b", data.assign(y=rng.normal(size=24))).ols()
    for kind in ("II", "III"):
        assert_allclose(br.anova(fit, type=kind), br.anova(fit))


def test_a_last_term_of_each_formula_is_tested_as_two_fits_are():
    whole = br.Model("Days ~ Eth + Sex; sigma ~ Eth + Lrn", QUINE).glm()
    table = br.anova(whole, type=2)
    for term, formula in {"Eth": "Days ~ Sex; sigma ~ Eth + Lrn", "sigma_Eth": "Days ~ Eth + Sex; sigma ~ Lrn"}.items():
        expected = br.anova(br.Model(formula, QUINE).glm(), whole).statistic.iloc[-1]
        assert table.statistic[term] == pytest.approx(expected, rel=1e-5)


def test_a_number_far_from_zero_keeps_its_digits():
    near, far = (br.Model("weight ~ t + factor(Diet)", CHICKS.assign(t=CHICKS.Time + s)).ols() for s in (0, 1e9))
    assert_allclose(br.anova(far, type=2), br.anova(near, type=2), rtol=1e-6)


def test_type_three_says_where_it_holds_a_number():
    assert "where Time = 0" in br.anova(FITS["slopes"](), type=3).columns.name


def test_bad_types_are_refused():
    fit = FITS["slopes"]()
    with pytest.raises(br.BayesregError, match="1, 2 or 3"):
        br.anova(fit, type=4)
    with pytest.raises(br.BayesregError, match="terms of one fit"):
        br.anova(fit, br.Model("weight ~ Time", CHICKS).ols(), type=2)
