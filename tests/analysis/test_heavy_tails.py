"""Estimates from draws with heavy tails, and numbers too large for ordinary arithmetic."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import ERRORS, outcome, simulated, unwarned

import bayesreg as br
from bayesreg.analysis.heavy_tails import unstable_means
from bayesreg.analysis.spread import drawn_spread


def test_the_choice_of_the_median_does_not_change_with_the_seed():
    rng, shape = np.random.default_rng(0), (100, 4000)
    steady = [rng.lognormal(0, 1, shape), rng.gamma(0.3, size=shape), rng.standard_t(3, shape), np.full(shape, 0.1)]
    assert not any(unstable_means(drawn_spread(draws), True).any() for draws in steady)
    wild = [rng.lognormal(0, 2, shape), -rng.lognormal(0, 2, shape), np.exp(1.5 * rng.standard_t(4, shape))]
    assert all(unstable_means(drawn_spread(draws), True).all() for draws in wild)


def few_groups(family):
    rng, site = np.random.default_rng(2), np.arange(60) % 4
    x = rng.normal(size=60)
    eta = 3 + 0.3 * x + np.array([-2.5, -1, 1, 2.5])[site]
    left = "log(y)" if family == "gaussian" else "y"
    y = np.exp(outcome(family, eta, rng)) if family == "gaussian" else outcome(family, eta, rng)
    with unwarned():
        return br.Model(f"{left} ~ x + (1 | site)", {"y": y, "x": x, "site": site}, family).sample(500, seed=1)


@pytest.mark.parametrize("family", ["gaussian", "gamma", "negative_binomial", "zero_inflated_poisson"])
def test_a_new_group_gets_the_median_and_a_known_one_the_mean(family):
    posterior, new, options = few_groups(family), {"x": 0, "site": [3, 9]}, {"back_transform": family == "gaussian"}
    draws = posterior.predict_draws(new, **options).to_numpy()
    found = posterior.predict(new, **options)
    assert_allclose(found.estimate, [draws[:, 0].mean(), np.median(draws[:, 1])])
    assert_allclose(found.std_error, [draws[:, 0].std(ddof=1), np.inf])
    single = posterior.predict(new, "prediction", **options).estimate
    assert_allclose(
        single, [draws[:, 0].mean(), posterior.predict(new, "prediction", point="median", **options).estimate[1]]
    )
    for kind in ("mean", "prediction"):
        assert_allclose(posterior.predict(new, kind, point="mean", **options).estimate, draws.mean(axis=0))


def test_far_predictions_contrasts_and_ratios_get_the_median():
    data = simulated("poisson", rows=40).eval("x = z / 100")
    posterior = br.Model("y ~ x", data, "poisson").sample(seed=1)
    intercept, slope = posterior.draws().to_numpy().T
    far, near = np.exp(intercept + slope), np.exp(intercept)
    assert posterior.predict({"x": 1}).estimate.item() == pytest.approx(np.median(far))
    assert posterior.marginal_effects("x", values=[0, 1]).estimate.item() == pytest.approx(np.median(far - near))
    assert posterior.marginal_effects("x", values=[0, 1], point="mean").estimate.item() == pytest.approx(
        np.mean(far - near)
    )
    assert_allclose(posterior.tidy(exponentiate=True).estimate, [np.median(near), np.median(np.exp(slope))])
    beyond = posterior.predict({"x": 1000}).iloc[0]
    assert (beyond.lower, beyond.upper) == (0, np.inf)


def test_a_probability_keeps_its_mean_while_that_lies_in_its_interval():
    posterior = br.Model("y ~ x", simulated("binomial", rows=800), "binomial").sample(seed=1)
    new = {"x": [-25, -200]}
    draws = posterior.predict_draws(new).to_numpy()
    assert_allclose(posterior.predict(new).estimate, [draws[:, 0].mean(), np.median(draws[:, 1])])


@pytest.mark.parametrize("method", [br.Model.ols, lambda m: m.bootstrap(500, seed=1), lambda m: m.sample(seed=1)])
def test_a_back_transformed_observation_lies_in_its_interval(method):
    result = method(br.Model("log(y) ~ 1", {"y": np.random.default_rng(0).lognormal(0, 12, 3000)}))
    found = result.predict({}, "prediction", back_transform=True).iloc[0]
    assert found.estimate == pytest.approx(np.exp(result.predict({}, "prediction", point="median").estimate.item()))
    assert found.lower < found.estimate < found.upper


@pytest.mark.parametrize("center", [30, 235, 500])
def test_a_wild_prior_shows_counts_as_large_as_they_are(center):
    prior = br.Model("y ~ 1", {"y": [1, 2]}, "poisson", priors={"Intercept": f"normal({center}, 2)"}).sample_prior(
        seed=1
    )
    expected = stats.norm(center, 2).ppf([0.5, 0.025, 0.975])
    error = 2 * np.sqrt(0.025 * 0.975 / 4000) / stats.norm.pdf(1.96)
    tables = [prior.predict({}, kind).iloc[0][["estimate", "lower", "upper"]] for kind in ("mean", "prediction")]
    for found in (prior.predictive_summary(), *tables):
        assert_allclose(np.log(found.astype(float)), expected, atol=ERRORS * error)


def test_huge_counts_keep_their_poisson_noise():
    prior = br.Model("y ~ 1", {"y": [1]}, "poisson", priors={"Intercept": "normal(45, 1)"}).sample_prior(seed=1)
    rate, count = (prior.predict_draws({}, kind).to_numpy().ravel() for kind in ("mean", "prediction"))
    assert stats.kstest((count - rate) / np.sqrt(rate), "norm").pvalue > 1e-4


def test_a_classical_prediction_far_out_is_not_capped():
    fit = br.Model("y ~ x", simulated("poisson"), "poisson").glm()
    new = pd.DataFrame({"x": [1000]})
    assert_allclose(np.log(fit.predict(new).iloc[:, [0, 2, 3]]), fit.predict(new, "link").iloc[:, [0, 2, 3]])


@pytest.mark.parametrize("family", ["poisson", "negative_binomial", "gamma"])
def test_what_overflows_is_infinite_or_refused(family):
    prior = br.Model("y ~ x", simulated(family), family, priors={"x": "normal(0, 400)"}).sample_prior(100, seed=1)
    found = prior.predict({"x": 3}, "prediction").iloc[0]
    assert found.lower < 1e-100
    assert found.upper == np.inf
    with pytest.raises(br.BayesregError, match="overflow"):
        prior.marginal_effects("x", values=[2, 3])


def test_a_negative_binomial_limit_is_found_from_far_above():
    priors = {"Intercept": "normal(100, 100)"}
    prior = br.Model("y ~ 1", {"y": [1, 2]}, "negative_binomial", priors=priors).sample_prior(seed=1)
    found, rate = (np.log(prior.predict({}, kind).upper.item()) for kind in ("prediction", "mean"))
    assert found == pytest.approx(rate, rel=0.05)  # The count's own noise is a few units on this scale.
