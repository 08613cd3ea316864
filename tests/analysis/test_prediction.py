import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats
from support import ERRORS, FAMILIES, assert_rate, outcome, simulated

import bayesreg as br

DATA = simulated(rows=60)
POSTERIOR = br.Model("y ~ x + g + offset(z)", DATA).sample(seed=1)
NEW = pd.DataFrame({"x": [0.0, 5.0], "g": ["a", "c"], "z": [0.0, 100.0]}, index=["near", "far"])


def test_a_new_observations_limits_are_the_mixtures_quantiles():
    found, sigma = POSTERIOR.predict(NEW, "prediction", 0.9), POSTERIOR.draws()["sigma"].to_numpy()
    for name, means in zip(NEW.index, POSTERIOR.predict_draws(NEW).to_numpy().T, strict=True):
        row = found.loc[name]
        assert_allclose(
            [stats.norm.cdf(end, means, sigma).mean() for end in (row.lower, row.upper)], [0.05, 0.95], atol=1e-8
        )
        assert row.std_error == pytest.approx(np.sqrt(means.var() + np.mean(sigma**2)))
    assert found.estimate["far"] > 90


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("method", [br.Model.sample, br.Model.sample_prior])
def test_limits_agree_with_simulated_observations(family, method):
    result = method(br.Model("y ~ x", simulated(family, rows=40), family), seed=1)
    new = {"x": [-2, 0, 3]}
    found, draws = (
        result.predict(new, "prediction", 0.8, point="median"),
        result.predict_draws(new, "prediction").to_numpy(),
    )
    for column, probability in (("lower", 0.1), ("estimate", 0.5), ("upper", 0.9)):
        slack, end = ERRORS * np.sqrt(probability * (1 - probability) / 4000), found[column].to_numpy()
        assert np.all((draws < end * (1 - 1e-9 * np.sign(end)) - 1e-290).mean(axis=0) <= probability + slack)
        assert np.all((draws <= end * (1 + 1e-9 * np.sign(end)) + 1e-290).mean(axis=0) >= probability - slack)


def test_highest_density_intervals_of_a_skewed_prediction():
    priors = {"Intercept": "normal(0, 1e-6)", "shape": "normal(3, 1e-6)"}
    found = (
        br.Model("y ~ 1", {"y": [1, 2]}, "gamma", priors=priors)
        .sample_prior(seed=1)
        .predict({}, "prediction", interval="hdi")
    )
    law = stats.gamma(3, scale=1 / 3)
    start = optimize.minimize_scalar(
        lambda p: law.ppf(p + 0.95) - law.ppf(p), bounds=(0, 0.05), options={"xatol": 1e-9}
    ).x
    assert_allclose([found.lower.item(), found.upper.item()], law.ppf([start, start + 0.95]), atol=2e-3)


@pytest.mark.parametrize("family", ["gamma", "beta", "student"])
@pytest.mark.study
def test_glm_prediction_intervals_cover(family):
    hits, rng = 0, np.random.default_rng(0)
    for _ in range(300):
        x = rng.normal(size=151)
        y = outcome(family, 0.5 * x, rng)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("bayesreg.model.warn", lambda *_: None)
            row = (
                br.Model("y ~ x", {"x": x[1:], "y": y[1:]}, family)
                .glm()
                .predict({"x": x[0]}, "prediction", 0.8)
                .iloc[0]
            )
        hits += row.lower < y[0] < row.upper
    assert_rate(hits, 300, 0.8)


def test_new_rows_keep_their_index_and_missing_ones_their_place():
    new = pd.DataFrame({"x": [0, np.nan, 1], "g": ["a", "b", None], "z": 0}, index=[7, 7, 3])
    for kind in ("link", "mean", "prediction"):
        found = POSTERIOR.predict(new, kind)
        assert list(found.index) == [7, 7, 3]
        assert (
            list(found.estimate.isna())
            == list(np.isnan(POSTERIOR.predict_draws(new, kind, draws=5)).all("draw"))
            == [False, True, True]
        )
    assert POSTERIOR.predict(new[:0]).empty
    assert POSTERIOR.predict(new[1:]).lower.isna().all()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: POSTERIOR.predict(NEW.assign(g="q")), "no level 'q'; the model knows 'a', 'b', 'c'"),
        (lambda: POSTERIOR.predict(NEW.drop(columns="z")), "lack 'z'"),
        (lambda: POSTERIOR.predict(NEW.assign(x="1,5")), "numbers as text"),
        (lambda: POSTERIOR.predict(NEW, interval="prediction"), "write kind='prediction'"),
        (lambda: POSTERIOR.predict(NEW, level=95), "between 0 and 1"),
        (lambda: POSTERIOR.predict(NEW, back_transform=True), "is neither"),
        (lambda: POSTERIOR.predict_draws(NEW, draws=5000), "more than the 4,000"),
        (lambda: POSTERIOR.predict_draws(NEW.iloc[[0] * 300_000]), "limit"),
        (lambda: br.Model("y ~ x", DATA).ols().tidy(interval="hdi"), "needs draws"),
    ],
)
def test_bad_requests_are_refused(call, words):
    with pytest.raises(br.BayesregError, match=words):
        call()


def test_extrapolation_is_marked_in_range_and_in_combination():
    fit = br.Model("y ~ x + v", DATA.eval("v = x + z / 10")).ols()
    assert list(fit.predict({"x": [0, 9, 1], "v": [0, 9, -1]}).extrapolates) == [False, True, True]
    assert not fit.predict(DATA.eval("v = x + z / 10")).extrapolates.any()


def test_trials_are_needed_only_for_a_new_count():
    fit = br.Model("cbind(y, n - y) ~ x", simulated("poisson").assign(n=40), "binomial").glm()
    chance = fit.predict({"x": 0}).estimate.item()
    assert fit.predict({"x": 0, "n": 1000}, "prediction").estimate.item() == pytest.approx(1000 * chance)
    with pytest.raises(br.DataError, match="trials"):
        fit.predict({"x": 0}, "prediction")


@pytest.mark.parametrize(
    ("left", "undo"),
    [("log(v)", np.exp), ("log10(v + 2)", lambda t: 10**t - 2), ("log1p(v)", np.expm1), ("sqrt(v)", np.square)],
)
@pytest.mark.parametrize("method", [br.Model.ols, lambda m: m.bootstrap(1000, seed=1), lambda m: m.sample(seed=1)])
def test_back_transforms_give_the_mean_and_the_quantiles_in_own_units(left, undo, method):
    rng = np.random.default_rng(0)
    x = rng.normal(size=20_000)
    result, new = (
        method(br.Model(f"{left} ~ x", {"x": x, "v": undo(3 + 0.2 * x + rng.normal(0, 0.4, len(x)))})),
        {"x": 1},
    )
    true_mean = integrate.quad(lambda t: undo(t) * stats.norm.pdf(t, 3.2, 0.4), -1, 8)[0]
    mean, single = (result.predict(new, kind, back_transform=True).iloc[0] for kind in ("mean", "prediction"))
    assert abs(mean.estimate - true_mean) < ERRORS * mean.std_error < abs(undo(3.2) - true_mean) * 2
    assert mean.upper - mean.lower == pytest.approx(3.92 * mean.std_error, rel=0.1)
    assert single.estimate == pytest.approx(mean.estimate, rel=1e-3)
    assert_allclose(
        [single.lower, single.upper], undo(result.predict(new, "prediction")[["lower", "upper"]].to_numpy()[0])
    )
    assert result.predict(new, "link", back_transform=True).estimate.item() == pytest.approx(undo(3.2), rel=0.03)


@pytest.mark.study
def test_the_interval_of_a_back_transformed_mean_covers():
    rng, hits = np.random.default_rng(0), 0
    for _ in range(600):
        row = (
            br.Model("log(y) ~ 1", {"y": rng.lognormal(0, 1, 60)})
            .ols()
            .predict({}, back_transform=True, level=0.9)
            .iloc[0]
        )
        hits += row.lower < np.exp(0.5) < row.upper
    assert_rate(hits, 600, 0.9)


@pytest.mark.parametrize("formula", ["y ~ x + g", "y ~ 0 + g + x", "y ~ 0 + x"])
def test_bayesian_r_squared_is_gelmans(formula):
    posterior = br.Model(formula, DATA).sample(seed=1)
    signal, draws = posterior.predict_draws().var("row").to_numpy(), posterior.draws(r_squared=True)
    assert_allclose(draws.r_squared, signal / (signal + draws["sigma"] ** 2))


def test_a_hypothesis_on_draws_gives_an_interval_and_a_probability():
    gaps, found = POSTERIOR.draws().eval("x - sigma / 2"), POSTERIOR.hypothesis("x > sigma / 2")
    assert_allclose(found[["estimate", "lower", "probability"]], [gaps.mean(), gaps.quantile(0.025), (gaps > 0).mean()])


def test_a_wide_design_is_predicted_a_portion_at_a_time(monkeypatch):
    new = DATA.assign(x=DATA.x.mask(DATA.index % 7 == 0)).set_axis(np.arange(60) % 9)
    whole = POSTERIOR.predict(new)
    monkeypatch.setattr("bayesreg.analysis.prediction._PORTION_CELLS", 30)
    monkeypatch.setattr("bayesreg.arguments.MAX_CELLS", 30)
    pd.testing.assert_frame_equal(POSTERIOR.predict(new), whole)
