"""Classical fits with group terms, against lmerTest, glmer, glmmTMB, clmm and metafor."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import reference_cases, reference_data

import bayesreg as br

R = json.loads(Path(__file__).with_name("mixed_models.json").read_text())
SLEEP = br.datasets.load("sleepstudy")
SLOPES = "Reaction ~ Days + (Days | Subject)"


def frame(name):
    return pd.DataFrame(R["frames"][name]) if name in R["frames"] else br.datasets.load(name)


def assert_agrees(fit, case, errors=0.002):
    table = fit.tidy()
    coefficients, sds = table.iloc[: len(case["estimate"])], table.estimate[table.index.str.startswith("sd(")]
    assert np.abs((coefficients.estimate - case["estimate"]) / case["std_error"]).max() < 0.01
    assert coefficients.std_error.to_numpy() == pytest.approx(case["std_error"], rel=errors)
    assert np.sort(sds) == pytest.approx(np.sort(np.ravel(case["sd"])), rel=0.002, abs=1e-4)
    assert fit.glance()["log_lik"] == pytest.approx(case["log_lik"], abs=0.002)
    if "df" in case:
        assert coefficients.df.to_numpy() == pytest.approx(case["df"], rel=errors)
        assert table.estimate["sigma"] == pytest.approx(case["sigma"], rel=1e-4)


@pytest.mark.parametrize("case", reference_cases("richer-classical", "mixed"))
def test_reference_cases(case):
    model = br.Model(case["formula"], reference_data(case["data"]), case["family"])
    assert_agrees(model.reml() if case["family"] == "gaussian" else model.glm(), case, errors=0.02)


@pytest.mark.parametrize("name", R["linear"])
def test_linear_models_agree_with_lmertest(name):
    case = R["linear"][name]
    fit = getattr(br.Model(case["formula"], frame(case["data"]), weights=case["weights"]), case["verb"])()
    assert_agrees(fit, case)
    assert fit.glance()[["aic", "bic"]].to_numpy() == pytest.approx([case["aic"], case["bic"]], abs=0.002)
    assert fit.predict().estimate[:5].to_numpy() == pytest.approx(case["fitted"], abs=1e-3)
    assert ("on its boundary" in repr(fit)) == case["singular"]
    tests = br.anova(fit)
    assert tests.statistic.to_numpy() == pytest.approx(case["f_values"], rel=0.002)
    assert tests.df_residual.to_numpy() == pytest.approx(case["f_df"], rel=0.002)


@pytest.mark.parametrize("name", R["laplace"])
def test_laplace_agrees_with_r(name):
    case = R["laplace"][name]
    assert_agrees(br.Model(case["formula"], frame(case["data"]), case["family"], case.get("link")).glm(), case)


def test_binary_pairs_are_fitted_by_quadrature():
    fit = br.Model("y ~ x + (1 | g)", frame("pairs"), "binomial").glm()
    assert_agrees(fit, R["quadrature"])
    assert "adaptive quadrature" in repr(fit)


def test_known_errors_agree_with_metafor():
    table, case = br.Model("y | se(s) ~ ablat + (1 | study)", frame("studies")).reml().tidy(), R["known_errors"]
    assert table.estimate.to_numpy() == pytest.approx([*case["estimate"], case["sd"]], rel=1e-4)
    assert table.std_error[:2].to_numpy() == pytest.approx(case["std_error"], rel=1e-4)


def test_effects_and_influence_agree_with_lme4():
    fit, case = br.Model(SLOPES, SLEEP).reml(), R["sleepstudy"]
    effects, totals = (fit.group_effects(total=total).unstack("term", sort=False) for total in (False, True))
    for ours, theirs in [
        (effects.estimate, "modes"),
        (effects.conditional_sd, "conditional_sd"),
        (totals.estimate, "totals"),
    ]:
        assert ours.to_numpy().T.ravel() == pytest.approx(case[theirs], abs=2e-3)
    assert (effects.std_error > effects.conditional_sd).all(axis=None)
    assert fit.influence().cooks_distance[:10].to_numpy() == pytest.approx(case["cooks"], rel=1e-3)
    assert fit.influence().leverage[:10].to_numpy() == pytest.approx(case["leverage"], rel=1e-3)


def test_limits_of_sds_and_correlations_are_the_profiles():
    table = br.Model(SLOPES, SLEEP).glm().tidy()
    assert table[["lower", "upper"]].to_numpy()[3:] == pytest.approx(np.array(R["sleepstudy"]["profile"]), rel=0.005)


def test_likelihood_ratios_agree_with_lme4():
    formulas = (SLOPES, "Reaction ~ (Days | Subject)", "Reaction ~ Days + (1 | Subject)", "Reaction ~ Days")
    whole, no_days, no_slopes, no_groups = (br.Model(formula, SLEEP).reml() for formula in formulas)
    case, of_days = R["sleepstudy"], br.anova(whole, no_days)
    assert of_days.statistic.iloc[1] == pytest.approx(case["of_days"], rel=1e-4)
    assert of_days.p_value.iloc[1] == pytest.approx(stats.chi2.sf(case["of_days"], 1), rel=1e-3)
    assert of_days.columns.name == "refitted by maximum likelihood"
    of_groups = br.anova(no_slopes, whole, no_groups)
    assert of_groups.statistic[1:].to_numpy() == pytest.approx([case["of_subjects"], case["of_slopes"]], rel=1e-4)
    halves = [stats.chi2.sf(case["of_subjects"], 1) / 2, stats.chi2.sf(case["of_slopes"], [1, 2]).mean()]
    assert of_groups.p_value[1:].to_numpy() == pytest.approx(halves, rel=1e-2, abs=0)
    in_turn = br.anova(br.Model("yes ~ x + f + (1 | a)", frame("simulated"), "binomial").glm())
    assert in_turn.statistic[1:].to_numpy() == pytest.approx(R["sequential"], abs=1e-3)
