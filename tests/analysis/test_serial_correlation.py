import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from support import ERRORS, FAMILIES, assert_rate, outcome, simulated, unwarned

import bayesreg as br

pytestmark = pytest.mark.filterwarnings("ignore::bayesreg.ConvergenceWarning")
TEST = "serial correlation"


def autoregressive(rng, correlation, runs, length):
    """Standard normal scores, in independent runs."""
    scores = rng.normal(size=(runs, length))
    for step in range(1, length):
        scores[:, step] = correlation * scores[:, step - 1] + np.sqrt(1 - correlation**2) * scores[:, step]
    return scores.ravel()


def series(family, correlation, runs=1, length=600, seed=0):
    """Each row takes the quantile of its own distribution that an autoregression picks."""
    rng, rows = np.random.default_rng(seed), runs * length
    x, run = rng.normal(size=rows), np.repeat(np.arange(runs), length)
    eta = 0.5 + 0.4 * x + 0.5 * rng.normal(size=runs)[run]
    candidates = np.sort(outcome(family, np.repeat(eta, 200), rng).reshape(rows, 200), axis=1)
    picks = (200 * special.ndtr(autoregressive(rng, correlation, runs, length))).astype(int)
    return pd.DataFrame({"y": candidates[np.arange(rows), picks], "x": x, "run": run, "t": np.arange(rows) % length})


def checked(result):
    return result.check_residuals(simulations=200)


def is_flagged(result):
    return any(words.startswith("Serial correlation") for words in checked(result).advice)


def test_the_figures_are_durbin_and_watsons():
    data = series("gaussian", 0.3, length=40)
    found = checked(br.Model("y ~ x + t", data).ols()).table.loc[TEST]
    columns = np.column_stack([np.ones(40), data.x, data.t])
    errors = np.column_stack([data.y, np.random.default_rng(1).normal(size=(40, 40_000))])
    residuals = errors - columns @ np.linalg.lstsq(columns, errors, rcond=None)[0]
    observed, *null = np.sum(residuals[1:] * residuals[:-1], axis=0) / np.sum(residuals**2, axis=0)
    assert found.observed == pytest.approx(observed)
    assert found.expected == pytest.approx(np.mean(null), abs=ERRORS * stats.sem(null))
    spread = abs(observed - found.expected) / stats.norm.isf(found.p_value / 2)
    assert spread == pytest.approx(np.std(null), rel=ERRORS / np.sqrt(2 * len(null)))


@pytest.mark.parametrize("family", FAMILIES)
def test_it_is_found_in_every_family_with_a_remedy(family):
    checks = checked(br.Model("y ~ x", series(family, 0.7), family).glm())
    assert not checks.ok
    assert any(words.startswith("Serial correlation") and "cov='HAC'" in words for words in checks.advice)


def test_a_negative_one_is_found():
    assert checked(br.Model("y ~ x", series("gaussian", -0.4)).sample(seed=1)).table.p_value[TEST] < 1e-6


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("order", [["run", "t"], ["t", "run"]])
def test_it_is_found_within_groups_however_they_are_interleaved(family, order):
    data = series(family, 0.7, runs=50, length=10).sort_values(order)
    assert "within run" in checked(br.Model("y ~ x + (1 | run)", data, family).sample(250, 1, seed=1)).advice[-1]


def test_it_is_found_across_groups_that_take_turns():
    data = series("gaussian", 0.5).eval("month = t % 12")
    assert is_flagged(br.Model("y ~ x + (1 | month)", data).sample(250, 1, seed=1))


@pytest.mark.parametrize("by", ["x", "y"])
def test_a_time_among_the_predictors_gives_the_order(by):
    data = series("gaussian", 0.5)
    ordered, other = (checked(br.Model("y ~ x + t", rows).ols()) for rows in (data, data.sort_values(by)))
    assert other.table.observed[TEST] == pytest.approx(ordered.table.observed[TEST])
    assert "in order of t" in other.advice[-1]


@pytest.mark.parametrize("predictor", ["t", "income"])
def test_a_series_that_only_grows_is_not_taken_for_a_sorted_one(predictor):
    rng = np.random.default_rng(0)
    growth = {"y": np.cumsum(rng.uniform(0, 1, 200)), "income": np.cumsum(rng.normal(1, 0.6, 200)), "t": range(200)}
    assert is_flagged(br.Model(f"y ~ {predictor}", growth).ols())


@pytest.mark.parametrize(
    ("family", "formula", "by"),
    [
        ("gaussian", "y ~ x", ["x"]),
        ("gaussian", "y ~ x + factor(pair)", ["pair"]),
        ("binomial", "y ~ x + g", ["g", "x"]),
        ("gamma", "y ~ x + g + factor(site)", ["site", "g"]),
    ],
)
@pytest.mark.study
def test_a_true_model_sorted_by_its_predictors_is_rejected_at_the_stated_level(family, formula, by):
    rejected, count = 0, 150
    for seed in range(count):
        data = simulated(family, rows=90, seed=seed).assign(pair=np.arange(90) // 3).sort_values(by)
        with unwarned():
            rejected += br.Model(formula, data, family).glm().check_residuals(seed=seed).table.p_value[TEST] < 0.2
    assert_rate(rejected, count, 0.2)


def test_a_true_model_with_groups_is_rejected_at_the_stated_level():
    rejected, count = 0, 40
    for seed in range(count):
        model = br.Model("y ~ x + (1 | run)", series("gaussian", 0, runs=40, length=4, seed=seed))
        rejected += checked(model.sample(50, 1, tune=100, seed=seed)).table.p_value[TEST] < 0.2
    assert_rate(rejected, count, 0.2)


@pytest.mark.parametrize(
    ("family", "by"),
    [
        *((family, ["y"]) for family in FAMILIES),
        *((family, ["g", "y"]) for family in ("gaussian", "binomial", "poisson")),
        ("binomial", ["y", "x"]),
        ("gaussian", ["site", "y"]),
        ("binomial", ["site", "y"]),
        ("poisson", ["site", "y"]),
    ],
)
@pytest.mark.parametrize("ascending", [True, False])
def test_rows_sorted_by_the_outcome_are_not_tested_and_it_is_said(family, by, ascending):
    checks = checked(br.Model("y ~ x + g", simulated(family).sort_values(by, ascending=ascending), family).glm())
    assert TEST not in checks.table.index
    assert "sorted by the outcome" in repr(checks)


def test_so_are_rows_sorted_by_a_rate_a_share_or_within_groups():
    rng = np.random.default_rng(0)
    n = rng.integers(5, 200, 200)
    data = pd.DataFrame({"n": n, "k": rng.binomial(n, 0.2), "x": rng.normal(size=200)}).eval("share = k / n")
    results = [
        br.Model("k ~ x + offset(log(n))", data.sort_values("share"), "poisson").glm(),
        br.Model("cbind(k, n - k) ~ x", data.sort_values("share"), "binomial").glm(),
        br.Model("y ~ x + (1 | site)", simulated(group_sd=1).sort_values("y")).sample(100, 1, seed=1),
    ]
    for result in results:
        assert TEST not in checked(result).table.index


def test_groups_of_two_leave_nothing_to_test():
    posterior = br.Model("y ~ x + (1 | run)", series("gaussian", 0.5, runs=50, length=2)).sample(100, 1, seed=1)
    assert not is_flagged(posterior)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize(
    ("formula", "cluster", "order"),
    [
        ("y ~ x + t + factor(run)", None, "in order of t"),
        ("y ~ x + factor(t) + factor(run)", None, "in order of t"),
        ("y ~ x + t", "run", "in order of t"),
        ("y ~ x", "run", "in the order of the rows"),
        ("y ~ x + factor(run)", None, "in the order of the rows"),
    ],
)
def test_it_is_found_in_a_panel_sorted_by_time_and_the_pairs_are_named(family, formula, cluster, order):
    data = series(family, 0.7, runs=30, length=12).sort_values(["t", "run"])
    advice = checked(br.Model(formula, data, family).glm(cluster=cluster)).advice[-1]
    assert f"within run, {order}" in advice
    assert ("clustered by run" if cluster else "cluster='run'") in advice


def test_the_figures_within_clusters_are_those_of_a_fit_with_their_indicators():
    data = series("gaussian", 0.6, runs=8, length=10)
    found = checked(br.Model("y ~ x", data).ols(cluster="run")).table.loc[TEST]
    columns = np.column_stack([data.x, np.eye(8)[data.run]])
    errors = np.column_stack([data.y, np.random.default_rng(1).normal(size=(80, 20_000))])
    residuals = errors - columns @ np.linalg.lstsq(columns, errors, rcond=None)[0]
    observed, *null = (np.diff(data.run) == 0) @ (residuals[1:] * residuals[:-1]) / np.sum(residuals**2, axis=0)
    assert found.observed == pytest.approx(observed)
    assert found.expected == pytest.approx(np.mean(null), abs=ERRORS * stats.sem(null))
    spread = abs(observed - found.expected) / stats.norm.isf(found.p_value / 2)
    assert spread == pytest.approx(np.std(null), rel=ERRORS / np.sqrt(2 * len(null)))


def with_zeros(family, seed):
    if family == "gaussian":
        return simulated(seed=seed).eval("y = (y - 1.3) * (y > 1.3)")
    return simulated("zero_inflated_poisson", seed=seed)


@pytest.mark.parametrize("family", ["gaussian", "negative_binomial"])
@pytest.mark.parametrize("by", [["zero"], ["g", "zero"], ["zero", "x"]])
@pytest.mark.study
def test_a_block_of_zeros_is_left_out_and_raises_no_more_alarms_than_stated(family, by):
    rejected, count = 0, 25
    for seed in range(count):
        data = with_zeros(family, seed).eval("zero = y == 0").sort_values(by, ascending=bool(seed % 2), kind="stable")
        with unwarned():
            checks = checked(br.Model("y ~ x + g", data, family).glm())
        assert "sorted by the outcome" in " ".join(repr(checks).split())
        rejected += checks.table.p_value.get(TEST, 1) < 0.05
    assert stats.binomtest(int(rejected), count, 0.05, alternative="greater").pvalue > 1e-4


def test_so_is_a_block_at_a_ceiling():
    data = simulated().eval("top = y > 2").assign(y=lambda frame: frame.y.clip(upper=2))
    checks = checked(br.Model("y ~ x", data.sort_values("top", kind="stable")).ols())
    assert "partly sorted" in repr(checks)


def test_a_series_that_begins_with_zeros_or_is_intermittent_is_still_tested():
    late = series("gaussian", 0.6).eval("y = (y + 10) * (t > 200)")
    assert is_flagged(br.Model("y ~ x", late).ols())
    intermittent = series("poisson", 0.95).assign(y=lambda frame: np.maximum(frame.y - 2, 0))
    checks = checked(br.Model("y ~ x", intermittent, "negative_binomial").glm())
    assert checks.table.p_value[TEST] < 1e-6
    assert "sorted" not in repr(checks)
