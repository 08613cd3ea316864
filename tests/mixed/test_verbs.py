"""What can be done with a classical fit that has group terms, and with its bootstrap."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import ERRORS, assert_rate, simulated

import bayesreg as br
from bayesreg.cli import main
from bayesreg.mixed.bootstrap import GroupedBootstrap

SLEEP = br.datasets.load("sleepstudy")
MODEL = br.Model("Reaction ~ Days + (Days | Subject)", SLEEP)


def one_way(rng, groups=6, size=5):
    g, effects = np.arange(groups).repeat(size), rng.normal(size=groups + 1)
    return pd.DataFrame({"y": effects[g] + rng.normal(size=len(g)), "g": g}), effects


def test_a_balanced_design_has_the_t_intervals_of_its_mean_squares():
    data = one_way(np.random.default_rng(1))[0]
    fit, means = br.Model("y ~ 1 + (1 | g)", data).reml(), data.groupby("g").y.mean()
    between, within = 5 * means.var(), data.groupby("g").y.var().mean()
    exact = stats.ttest_1samp(means, 0).confidence_interval()
    assert fit.predict({}, groups=False)[["lower", "upper"]].iloc[0].to_numpy() == pytest.approx(exact, rel=1e-4)
    parts = np.array([between * (1 / 30 + 1 / 5), within * (1 - 1 / 5)])  # Of a new row in a new group.
    reach = stats.t.ppf(0.975, parts.sum() ** 2 / np.sum(parts**2 / [5, 24])) * np.sqrt(parts.sum())
    assert fit.predict({"g": [99]}, "prediction").upper.item() == pytest.approx(means.mean() + reach, rel=1e-4)
    icc = (between - within) / (between + 4 * within)
    assert fit.icc().estimate.item() == pytest.approx(icc, rel=1e-4)
    assert fit.icc().lower.item() < icc < fit.icc().upper.item()
    assert fit.hypothesis("exp(Intercept) = 1")["df_residual"] == pytest.approx(5, rel=1e-3)


@pytest.mark.study
def test_intervals_for_known_and_new_groups_cover():
    rng, hits = np.random.default_rng(0), np.zeros(2)
    for _ in range(200):
        data, effects = one_way(rng, groups=8)
        table = br.Model("y ~ 1 + (1 | g)", data).reml().predict({"g": [0, 8]})
        hits += (table.lower < effects[[0, 8]]) & (table.upper > effects[[0, 8]])
    for count in hits:
        assert_rate(count, 200, 0.95)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_the_delta_method_agrees_with_the_rows_own_errors(family):
    data = simulated(family, group_sd=0.6)
    fit = br.Model("y ~ x + (1 | site) + (1 | g)", data, family).glm()._fit
    encoded = fit.spec.encoded[:5]
    _, errors, _ = fit.linearized(lambda values: fit.spec.mean.linear(encoded, values).T)
    assert errors == pytest.approx(np.linalg.norm(fit.row_roots(encoded)[0], axis=1), rel=1e-4)


def test_a_bootstrap_says_what_it_did_and_agrees_with_theory():
    theory = MODEL.reml().tidy()
    for method, words in [(None, "new effects and noise"), ("cases", "whole clusters of Subject")]:
        result = MODEL.bootstrap(2000, method, seed=1)
        table, text = result.tidy(), " ".join(repr(result).split())
        assert words in text
        assert "REML" in text
        pd.testing.assert_series_equal(table.estimate, theory.estimate)
    balanced = br.Model("Reaction ~ center(Days) + (1 | Subject)", SLEEP)  # Each pivot is then exactly a t.
    parametric, theory = balanced.bootstrap(4000, seed=2).tidy()[:2], balanced.reml().tidy()
    # The error of a t's 97.5% quantile from 4,000 draws is 0.052 of its scale.
    assert (np.abs(parametric.upper - theory.upper[:2]) < ERRORS * 0.052 * theory.std_error[:2]).all()


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_cluster_that_is_drawn_twice_is_two_groups(family):
    data = simulated(family, rows=300, group_sd=0.6)
    model = br.Model("y ~ x + (1 | site/g)", data, family)
    resamples = model.bootstrap(20, "cases", seed=1)._resamples
    engine, counts = GroupedBootstrap(resamples.fit, resamples.plan), np.array([3, 0, 1, 2, 0, 1, 1, 0, 2, 1, 1, 0.0])
    ours = engine.table(engine.refitted(None, engine._copies(counts[None]), 1))[0]
    sites = np.arange(12).repeat(counts.astype(int))
    copied = model.with_data(pd.concat([data[data.site == site].assign(site=k) for k, site in enumerate(sites)]))
    expected = (copied.reml() if family == "gaussian" else copied.glm()).tidy().estimate
    assert ours[: len(expected)] == pytest.approx(expected.to_numpy(), abs=1e-3)


def test_the_plot_of_resamples_has_each_ones_own_fit():
    result = MODEL.bootstrap(50, seed=1)
    outcomes, fits = result._resamples.first_data(3)[0], result._resamples.first_fits(3)
    for y, values in zip(outcomes, fits, strict=True):
        assert values[:2] == pytest.approx(np.polyfit(SLEEP.Days, y, 1)[::-1])  # In a balanced design.
    assert len(result.plot.resamples(count=3).axes) >= 3


def test_an_executor_changes_no_draw():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pd.testing.assert_frame_equal(
            MODEL.bootstrap(300, seed=1, executor=pool).draws(), MODEL.bootstrap(300, seed=1).draws()
        )


def test_resamples_that_separate_are_counted():
    data = simulated("binomial", group_sd=0.5).assign(rare=np.arange(200) < 4)
    data.loc[:3, "y"] = [1, 0, 0, 0]
    with pytest.warns(br.DataWarning, match="separated"):
        result = br.Model("y ~ rare + (1 | site)", data, "binomial").bootstrap(200, seed=1)
    assert result.failed > 30
    assert result.draws().abs().max(axis=None) < 10


@pytest.mark.parametrize(("family", "method"), [("gaussian", "cases"), ("negative_binomial", None), ("ordinal", None)])
def test_fits_and_bootstraps_come_back_from_a_file(family, method, tmp_path):
    data = simulated("negative_binomial", group_sd=0.5)
    model = br.Model(
        "y ~ x + (1 | site)",
        data.assign(y=np.minimum(data.y // 4, 3)) if family == "ordinal" else data,
        family,
    )
    new = pd.DataFrame({"x": [0.0, 1.0], "site": [3, 99]})
    for result in (model.glm(), model.bootstrap(40, method, seed=1)):
        loaded = br.load(result.save(tmp_path / "result.bayesreg"))
        for verb in (lambda each: each.tidy(), lambda each: each.predict(new), lambda each: each.group_effects()):
            pd.testing.assert_frame_equal(verb(loaded), verb(result), check_exact=True)


def test_priors_from_a_fit_have_its_estimates_and_errors():
    fit = MODEL.reml()
    table = fit.tidy()
    draws = MODEL.with_data(SLEEP.assign(Subject=SLEEP.Subject.astype(int) + 1000, Days=SLEEP.Days + 0.5))
    prior = draws.with_priors(fit.to_priors()).sample_prior(seed=1).tidy()
    assert (np.abs(prior.estimate - table.estimate) < 0.3 * table.std_error).all()
    assert prior.std_error.to_numpy() == pytest.approx(table.std_error.to_numpy(), rel=0.2)


def test_r_squared_says_that_it_counts_the_effects():
    for result in (MODEL.reml(), MODEL.bootstrap(100, seed=1), MODEL.sample(seed=1)):
        series = result.r_squared()
        assert "r_squared (with group effects)" in repr(result)
        assert "counts the group effects" in repr(series)
        assert result.glance()["r_squared"] == pytest.approx(0.793, abs=0.01)
        assert series["lower"] < series["estimate"] < series["upper"]
    assert "group effects" not in repr(br.Model("Reaction ~ Days", SLEEP).ols().r_squared())


def test_residual_checks_pass_a_true_model_and_find_a_curve():
    data = simulated(rows=300, group_sd=1.0).assign(site=np.arange(300) // 3)
    data["y"] = 0.5 * data.x + data.z + np.random.default_rng(1).normal(size=100)[data.site]
    assert br.Model("y ~ x + (1 | site)", data).reml().check_residuals().ok
    curved = br.Model("y ~ x + (1 | site)", data.assign(y=data.y + data.x**2)).reml().check_residuals()
    assert curved.table.p_value["curvature"] < 1e-4


def test_what_cannot_be_done_says_why():
    data = simulated(group_sd=0.5)
    crossed, fit = br.Model("y ~ x + (1 | site) + (1 | g)", data), MODEL.reml()
    other = [br.Model(formula, data).glm() for formula in ("y ~ x + z + (1 | g)", "y ~ x + (1 | site)")]
    for call, words in [
        (lambda: crossed.bootstrap(method="cases"), "cross or enclose those of.*'parametric'"),
        (lambda: br.Model("y ~ x + (1 | g)", data).bootstrap(method="cases"), "3 clusters"),
        (lambda: MODEL.bootstrap(cluster="Days"), "cross or enclose those of 'Days'"),
        (lambda: MODEL.bootstrap(method="wild"), "no group terms"),
        (lambda: MODEL.bootstrap(20, "cases", 1).tidy(interval="bca"), "studentised"),
        (lambda: MODEL.glm("HC3"), "no cov= or cluster="),
        (lambda: MODEL.permutation_test("Days"), r"br.anova\(\)"),
        (lambda: br.anova(*other), "not nested"),
        (lambda: br.anova(fit, MODEL.glm()), "the same model"),
        (lambda: fit.hat_matrix, "REML fit has no hat_matrix"),
        (lambda: fit.sums_of_squares, "no projection"),
        (lambda: MODEL.sample_prior(seed=1).group_effects, "have not seen the groups"),
    ]:
        with pytest.raises(br.BayesregError, match=words):
            call()


def test_the_command_shows_all_four_methods(tmp_path, capsys):
    SLEEP.to_csv(tmp_path / "sleep.csv", index=False)
    arguments = ["report", str(tmp_path / "sleep.csv"), "Reaction ~ Days + (1 | Subject)", "--seed", "1"]
    assert main([*arguments, "-o", str(tmp_path / "page.html")]) == 0
    printed = capsys.readouterr().out
    assert all(f" {method} " in printed for method in ("reml", "bootstrap", "prior", "posterior"))
    assert "Intraclass correlation (reml)" in (tmp_path / "page.html").read_text()
