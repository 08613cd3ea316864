"""Limits for variances, and for what is made of them, where the data are few or the zero is far away."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import bayesreg as br

REACH = stats.norm.ppf(0.975)
BCG, SLEEP = br.datasets.load("bcg"), br.datasets.load("sleepstudy")


def minus_reml(y, x, covariance):
    solved = np.linalg.solve(covariance, x)
    left = y - x @ np.linalg.solve(x.T @ solved, solved.T @ y)
    sizes = np.linalg.slogdet(covariance)[1] + np.linalg.slogdet(x.T @ solved)[1]
    return (sizes + left @ np.linalg.solve(covariance, left) + (len(y) - x.shape[1]) * np.log(2 * np.pi)) / 2


def assert_at_profile(fall, row):
    assert fall(row.upper) == pytest.approx(REACH, abs=0.05)
    assert fall(0) < REACH + 0.05 if row.lower == 0 else fall(row.lower) == pytest.approx(REACH, abs=0.05)


@pytest.mark.parametrize("seed", range(12))
def test_the_scatter_of_studies_has_a_limit_on_each_side(seed):
    studies = BCG.sample(3 + seed % 10, random_state=seed)
    fit = br.Model("yi | se(se) ~ 1 + (1 | study)", studies).reml()
    y, ones, peak = studies.yi.to_numpy(), np.ones((len(studies), 1)), fit.glance()["log_lik"]

    def fall(sd):
        return np.sqrt(max(2 * (minus_reml(y, ones, np.diag(studies.se**2 + sd**2)) + peak), 0))

    assert_at_profile(fall, fit.tidy().iloc[1])


def test_i_squared_has_metafors_profile_limits():
    found = br.Model("yi | se(se) ~ 1 + (1 | study)", BCG).reml().icc().iloc[0]
    assert_allclose(found[["estimate", "lower", "upper"]], [0.9222, 0.8135, 0.9734], atol=1e-3)


@pytest.mark.parametrize("seed", range(8))
def test_one_variance_may_stand_in_for_another_that_is_estimated_as_zero(seed):
    rng, g, age = np.random.default_rng(seed), np.arange(6).repeat(4), np.tile([8.0, 10, 12, 14], 6)
    y = 0.6 * age + 2 * rng.normal(size=6)[g] + rng.normal(size=24)
    fit = br.Model("y ~ age + (age || g)", {"y": y, "age": age, "g": g}).reml()
    same, x = np.equal.outer(g, g), np.column_stack([np.ones(24), age])
    parts = np.array([np.eye(24), same, same * np.outer(age, age)])
    for place in (1, 2):

        def fall(sd, place=place):
            def height(others):
                return minus_reml(y, x, np.tensordot(np.insert(others, place, sd) ** 2, parts, 1))

            best = min(optimize.minimize(height, [1.0, start]).fun for start in (0.1, 2.0))
            return np.sqrt(max(2 * (best + fit.glance()["log_lik"]), 0))

        assert_at_profile(fall, fit.tidy().iloc[2 + place])


def test_the_intraclass_correlation_is_the_same_wherever_a_slope_has_its_zero():
    near, far = (br.Model("Reaction ~ Days + (Days | Subject)", SLEEP.assign(Days=SLEEP.Days + k)) for k in (0, 2000))
    assert_allclose(far.reml().icc(), near.reml().icc(), rtol=1e-4)


@pytest.fixture(scope="module")
def alike():
    """Six groups whose means agree far better than their rows would have it."""
    data = pd.DataFrame({"y": np.random.default_rng(0).normal(size=30), "g": np.arange(30) % 6})
    return br.Model("y ~ (1 | g)", data.assign(y=data.y - 0.8 * data.groupby("g").y.transform("mean")))


def test_a_variance_of_zero_does_not_make_the_groups_surely_equal(alike):
    fit = alike.reml()
    assert_allclose(fit.means("g").tidy().std_error, fit.predict({"g": range(6)}).std_error, rtol=1e-3)
    assert (fit.means("g").contrasts().tidy().std_error > 0.1).all()


def test_resamples_of_few_groups_reach_the_profiles_upper_limit(alike):
    resampled = alike.bootstrap(1000, "cases", seed=1).tidy()
    assert resampled.upper.iloc[-1] == pytest.approx(alike.reml().tidy().upper.iloc[-1], rel=0.02)


def test_a_comparison_says_whose_likelihood_is_restricted(alike):
    assert "REML's in first, and" in br.compare(first=alike.reml(), second=alike.glm()).glance().columns.name
