"""Rows that lie far out in the columns of another formula than the mean's."""

import re
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import bayesreg as br
from bayesreg.bayes import sampling
from bayesreg.bayes.chains import MAX_TREE_DEPTH

FULL = "y ~ a + b; sigma ~ a + b"


def skewed(seed, rows=60):
    """The noise falls steeply along b, and a line suits the mean badly."""
    rng = np.random.default_rng(seed)
    a, b = np.exp(rng.normal(size=(2, rows)))
    return pd.DataFrame({"a": a, "b": b, "y": np.exp(0.3 * rng.normal(size=rows)) / b})


def one_far_row(distance, rows=100):
    rng = np.random.default_rng(0)
    x = rng.normal(size=rows)
    data = pd.DataFrame({"x": x, "y": np.exp(0.3 * x) * rng.normal(size=rows)})
    data.loc[7, "x"] = -distance
    return data


def height(formula, data, family="gaussian"):
    """The log likelihood, or infinity where the user is told that it has no true maximum."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            found = br.Model(formula, data, family).glm().glance().log_lik
        except br.BayesregError as error:
            caught.append(warnings.WarningMessage(error, UserWarning, "", 0))
    return np.inf if any(re.search("local peak|no maximum", str(each.message)) for each in caught) else found


def profile_height(data, rng):
    """By scipy, from random slopes of log sigma. The mean and the level of sigma have closed forms."""
    columns = np.column_stack([np.ones(len(data)), stats.zscore(data[["a", "b"]].to_numpy())])

    def depth(slopes):
        roots = np.exp(-np.clip(columns[:, 1:] @ slopes, -15, 15))
        weighted, y = columns * roots[:, None], data.y.to_numpy() * roots
        variance = np.mean((y - weighted @ np.linalg.lstsq(weighted, y)[0]) ** 2)
        return len(data) / 2 * (np.log(2 * np.pi * variance) + 1) - np.log(roots).sum()

    return -min(optimize.minimize(depth, start).fun for start in rng.normal(size=(8, 2)))


@pytest.mark.parametrize("seed", [*range(6), 29, 53])  # In the last two, only a tilted start leads to the top.
def test_no_higher_peak_is_passed_over_in_silence(seed):
    data = skewed(seed)
    assert height(FULL, data) >= profile_height(data, np.random.default_rng(seed)) - 1e-4


@pytest.mark.parametrize("seed", [0, 11, 19])  # Likewise.
def test_nu_can_be_low_at_one_end_of_a_column_alone(seed):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=300), rng.gamma(3, size=300)
    y = a + rng.standard_t(np.where(b < np.quantile(b, 0.04), 1, np.where(a > 1, 6, 100)))
    columns = np.column_stack([np.ones(300), a, b - b.min()])

    def depth(point):
        nu = np.exp(np.clip(columns @ point[3:6], -5, 12))
        return -stats.t.logpdf(y, nu, columns @ point[:3], np.exp(point[6])).sum()

    by_scipy = -optimize.minimize(depth, [0, 1, 0, 0, 0, 4, 0]).fun
    assert height("y ~ a + b; nu ~ a + b", pd.DataFrame({"a": a, "b": b, "y": y}), "student") >= by_scipy - 0.01


def test_a_peak_below_a_climb_without_end_is_called_local():
    rng = np.random.default_rng(0)
    x = np.append(rng.normal(size=39), 60.0)
    data = pd.DataFrame({"x": x, "y": np.append(rng.normal(size=39), -40.0)})
    with pytest.warns(br.BayesregWarning, match="local peak only.*index 39.*sigma_x's column is 60") as caught:
        br.Model("y ~ x; sigma ~ x", data).glm()
    assert "level" not in str(caught[0].message)


@pytest.mark.parametrize("verb", ["glm", "sample"])
def test_a_refusal_names_the_far_row_and_a_prior_that_works(verb):
    data, formula = one_far_row(1500), "y ~ x; sigma ~ x"
    with pytest.raises(br.BayesregError, match="index 7.*sigma_x's column is -1500") as caught:
        getattr(br.Model(formula, data), verb)()
    assert "level" not in str(caught.value)
    prior = re.search(r"'sigma_x': '(.*?)'", str(caught.value))[1]
    assert br.Model(formula, data, priors={"sigma_x": prior}).sample(seed=1).diagnose().ok


def test_the_diagnosis_of_a_funnel_names_the_far_row():
    with pytest.warns(br.ConvergenceWarning, match="Funnel. sigma_x rests on 1 row, at index 7") as caught:
        br.Model("y ~ x; sigma ~ x", one_far_row(25)).sample(seed=1, tune=300, draws=500)
    assert "level" not in str(caught[0].message)


def test_tries_stop_when_trees_stay_at_their_greatest_depth(monkeypatch):
    tries, run = [], sampling.run_nutpie

    def deep_and_diverging(spec, peaks, request, settings, rng):
        tries.append(settings)
        chains, moved = run(spec, peaks, request, settings, rng)
        depths = np.full_like(chains.statistics["tree_depth"], MAX_TREE_DEPTH)
        return replace(chains, statistics={**chains.statistics, "tree_depth": depths, "diverging": depths > 0}), moved

    monkeypatch.setattr(sampling, "run_nutpie", deep_and_diverging)
    with pytest.warns(br.ConvergenceWarning):
        br.Model("y ~ x", one_far_row(1)).sample(seed=1)
    assert [each.thin for each in tries] == [1, 1]


def test_two_rows_that_any_line_can_pass_through_are_no_collapse():
    rng = np.random.default_rng(0)
    x = np.append(rng.uniform(0, 6, 100), [11.0, 12.0])
    data = pd.DataFrame({"x": x, "y": np.exp(-x) * rng.normal(size=102)})
    slope = br.Model("y ~ x; sigma ~ x", data).sample(seed=1).tidy().loc["sigma_x"]
    assert abs(slope.estimate + 1) < 4 * slope.std_error
