"""Mixtures as priors: written by hand, against closed forms, and on every engine."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats
from support import assert_draws_agree, assert_same_distribution, simulated

import bayesreg as br

WEIGHTS, SDS, ROWS = np.array([0.8, 0.2]), np.array([0.1, 2.0]), 25
ROBUST = "0.8 * normal(0, 0.1) + 0.2 * normal(0, 2)"


def normal_mean(mean, prior=ROBUST):
    scores = np.random.default_rng(0).normal(size=ROWS)
    data = pd.DataFrame({"y": mean + scores - scores.mean()})
    return br.Model("y ~ 1", data, priors={"Intercept": prior, "sigma": "constant(1)"})


def closed_form(mean):
    """Each part's weight, mean and sd after the data."""
    weights = special.softmax(np.log(WEIGHTS) + stats.norm.logpdf(mean, 0, np.sqrt(SDS**2 + 1 / ROWS)))
    variances = 1 / (1 / SDS**2 + ROWS)
    return weights, variances * ROWS * mean, np.sqrt(variances)


# From agreement, through two modes of about equal weight, to plain conflict.
@pytest.mark.parametrize("sampler", ["nutpie", "laplace"])
@pytest.mark.parametrize("mean", [0.0, 0.3, 0.5, 0.6, 0.7, 0.9, 3.0])
def test_the_posterior_and_its_weights_match_the_closed_form(mean, sampler):
    weights, means, sds = closed_form(mean)
    posterior = normal_mean(mean).sample(sampler=sampler, seed=1)
    center, grid = weights @ means, np.linspace(-2, 5, 70_001)
    spread = np.sqrt(weights @ (sds**2 + (means - center) ** 2))
    lower, upper = np.interp([0.025, 0.975], stats.norm.cdf(grid[:, None], means, sds) @ weights, grid)
    assert_draws_agree(posterior.draws()[["Intercept"]], [center], [spread], [lower], [upper])
    # A mean of 4,000 numbers between 0 and 1, of which at least 1,000 are effective.
    assert_allclose(posterior.borrowing(), [0.8, weights[0]], atol=4.5 * np.sqrt(weights.prod() / 1000) + 1e-6)
    assert sampler == "laplace" or posterior.diagnose().ok


def test_a_spike_far_from_a_slab_keeps_its_weight():
    prior = "0.5 * normal(-0.4, 0.001) + 0.5 * normal(0.5, 0.001)"
    chance = special.expit(np.diff(stats.norm.logpdf(0.02, [-0.4, 0.5], np.hypot(0.2, 0.001)))[0])
    posterior = normal_mean(0.02, prior).sample(seed=1)
    assert posterior.hypothesis("Intercept > 0").probability == pytest.approx(chance, abs=0.005)
    assert posterior.diagnose().ok


def test_the_evidence_is_the_mixture_of_the_parts():
    model = normal_mean(0.6)
    y, each = model._spec.y, []
    for sd in SDS:
        each.append(stats.multivariate_normal.logpdf(y, np.zeros(ROWS), np.eye(ROWS) + sd**2))
    assert model.sample(seed=1).log_evidence().estimate == pytest.approx(special.logsumexp(each, b=WEIGHTS), abs=0.03)


MIXED = {"x": "0.7 * normal(0.2, 0.1) + 0.3 * student_t(3, 0, 1)", "sigma": "0.5 * normal(0, 1) + 0.5 * gamma(50, 70)"}


@pytest.mark.parametrize("sampler", ["general", "pymc"])
def test_every_engine_agrees(sampler):
    model = br.Model("y ~ x", simulated(rows=30), priors=MIXED)
    assert_same_distribution(model.sample(500, sampler=sampler, seed=1), model.sample(seed=2))


def test_draws_from_the_prior_are_as_its_table_says():
    model = br.Model("y ~ x", simulated(rows=30), priors=MIXED | {"x": ROBUST})
    table = model.priors.tidy().loc[["x", "sigma"]]
    for sampler in ("direct", "nutpie"):
        draws = model.sample_prior(sampler=sampler, seed=1).draws()[["x", "sigma"]]
        assert_draws_agree(draws, *table[["estimate", "std_error", "lower", "upper"]].to_numpy().T)


@pytest.mark.study
def test_calibration_passes_under_a_mixture():
    priors = {"x": "0.6 * normal(1, 0.1) + 0.4 * normal(0, 1)", "Intercept": "normal(0, 1)", "sigma": "gamma(4, 4)"}
    calibration = br.Model("y ~ x", simulated(rows=10), priors=priors).calibrate(200, seed=1, draws=300)
    assert calibration.ok
    assert not calibration.refused


def test_a_file_and_a_saved_result_keep_a_mixture(tmp_path):
    model = normal_mean(0.6)
    assert br.Priors.load(model.priors.save(tmp_path / "p.toml"))["Intercept"] == model.priors["Intercept"]
    posterior = model.sample(seed=1)
    assert br.load(posterior.save(tmp_path / "fit.bayesreg")).borrowing().equals(posterior.borrowing())


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.floats(0.05, 1), st.floats(-1e6, 1e6), st.floats(1e-3, 1e3)), min_size=2, max_size=5))
def test_its_text_reads_back_and_its_moments_are_exact(parts):
    weights, means, sds = np.transpose(parts)
    weights = weights / weights.sum()
    mixture = br.Mixture(zip(weights.tolist(), map(br.Normal, means.tolist(), sds.tolist()), strict=True))
    priors = br.Priors({"x": repr(mixture)})
    assert priors["x"] == mixture
    center = weights @ means
    expected = [center, np.sqrt(weights @ (sds**2 + (means - center) ** 2))]
    assert_allclose(priors.tidy().iloc[0, :2].astype(float), expected, rtol=1e-9, atol=1e-6)


@pytest.mark.parametrize(
    ("priors", "words"),
    [
        ({"x": "0.8 * normal(0, 1) + 0.8 * normal(0, 2)"}, "add up to 1"),
        ({"x": "1 * normal(0, 1)"}, "from 2 to 32"),
        ({"x": "normal(0, 1) * 0.5 + normal(0, 2) * 0.5"}, "a mixture is written as"),
        ({"x": "0.5 * constant(0) + 0.5 * normal(0, 2)"}, "bayes_factor"),
        ({"x": "0.5 * flat() + 0.5 * normal(0, 2)"}, "cannot be a part"),
        ({"x": "0.5 * gamma(1, 1) + 0.5 * normal(0, 2)"}, "same range"),
        ({"*": ROBUST}, "combine in 64 ways"),
    ],
)
def test_a_bad_mixture_is_refused_with_the_cause(priors, words):
    with pytest.raises(br.PriorError, match=words):
        br.Model("y ~ x * g + I(x^2)", simulated(), priors=priors).sample()
