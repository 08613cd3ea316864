"""Posteriors and fits of categories, times, hurdles and known errors, against references and closed forms."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from outcomes import FAMILIES
from scipy import special, stats
from support import ERRORS, assert_draws_agree, assert_same_distribution, reference_cases, reference_data, unwarned

import bayesreg as br
from bayesreg.bayes.kernel import native

ORDINAL = FAMILIES[0]


@pytest.mark.parametrize("case", reference_cases("richer-classical", "family"))
def test_reference_fits(case):
    fit = br.Model(case["formula"], reference_data(case["data"]), case["family"]).glm()
    table = fit.tidy().loc[case["terms"]]
    assert np.abs((table.estimate - case["estimate"]) / case["std_error"]).max() < 0.01
    assert_allclose(table.std_error, case["std_error"], rtol=1e-4)
    assert fit.glance().log_lik == pytest.approx(case["log_lik"], abs=0.01)
    if "shape" in case:
        assert fit.tidy().estimate["shape"] == pytest.approx(case["shape"], rel=1e-5)


@pytest.mark.parametrize("case", reference_cases("richer-posterior", "family"))
def test_reference_posteriors(case):
    posterior = br.Model(case["formula"], reference_data(case["data"]), case["family"], priors=case["priors"]).sample(
        seed=1
    )
    assert posterior.diagnose().ok
    summaries = (case[name] for name in ("mean", "sd", "q025", "q975", "ess"))
    assert_draws_agree(posterior.draws()[case["terms"]], *summaries)


def test_thresholds_alone_have_the_posterior_that_quadrature_gives():
    """The middle category is empty, so only the ordering keeps its two thresholds apart."""
    ratings = pd.Categorical(["low"] * 6 + ["high"] * 3, ["low", "middle", "high"], ordered=True)
    posterior = br.Model("y ~ 1", {"y": ratings}, "ordinal", priors={"threshold": "normal(0, 2)"}).sample(seed=1)
    first, gap = np.meshgrid(np.linspace(-6, 6, 600), np.arange(0.005, 8, 0.01))
    second = first + gap
    weights = (
        special.expit(first) ** 6 * special.expit(-second) ** 3 * stats.norm.pdf([first, second], 0, 2).prod(axis=0)
    )
    means = [np.average(each, weights=weights) for each in (first, second)]
    sds = [np.sqrt(np.cov(each.ravel(), aweights=weights.ravel())) for each in (first, second)]
    assert_draws_agree(posterior.draws(), means, sds)


@pytest.mark.parametrize(
    "priors",
    [None, {"threshold": "normal(0, 2)", "threshold[3|4]": "normal(2, 1)"}, {"threshold": "spaced(1, 2)"}],
    ids=str,
)
def test_exact_draws_of_the_thresholds_prior_are_those_of_nuts(priors):
    model = ORDINAL.model(priors=priors)
    exact = model.sample_prior(seed=1)
    assert (exact.draws().filter(like="threshold").diff(axis=1).iloc[:, 1:] > 0).all(axis=None)
    assert_same_distribution(model.sample_prior(sampler="nutpie", seed=1), exact)


def test_known_errors_give_the_conjugate_posterior():
    data = br.datasets.load("bcg")
    posterior = br.Model("yi | se(se) ~ 1", data, priors={"Intercept": "normal(0, 0.1)"}).sample
    precision = (data.se**-2).sum() + 100
    with unwarned(br.PriorWarning):
        assert_draws_agree(posterior(seed=1).draws(), [(data.yi / data.se**2).sum() / precision], [precision**-0.5])


def test_censored_exponential_times_give_the_gamma_posterior():
    """Under a flat prior on its log, the rate is gamma(events, total time)."""
    data = br.datasets.load("lung")[:25]
    priors = {"shape": "constant(1)", "Intercept": "flat()"}
    posterior = br.Model("Surv(time, status) ~ 1", data, "weibull", priors=priors).sample(seed=1)
    events = (data.status == 2).sum()
    mean, sd = np.log(data.time.sum()) - special.digamma(events), np.sqrt(special.polygamma(1, events))
    assert_draws_agree(posterior.draws()[["Intercept"]], [mean], [sd])


@pytest.mark.parametrize(
    ("family", "right"),
    [
        ("gaussian", "x"),
        ("gaussian", "x + (1 | site)"),
        ("student", "x"),
        ("ordinal", "x + (1 | site)"),
        ("poisson", "x"),
    ],
)
def test_frequencies_give_the_priors_and_the_posterior_of_repeated_rows(family, right):
    data = ORDINAL.data(60, group_sd=1).assign(w=np.arange(60) % 4, y=lambda d: d.y + (family == "student") * d.z)
    weighted = br.Model(f"y | weights(w) ~ {right}", data, family)
    repeated = br.Model(f"y ~ {right}", data.loc[data.index.repeat(data.w)], family)
    assert_allclose(weighted.priors.tidy().upper, repeated.priors.tidy().upper, rtol=0.02)
    assert_same_distribution(weighted.sample(seed=1), repeated.sample(seed=2))


@pytest.mark.parametrize("family", ["gaussian", "student", "ordinal"])
def test_frequencies_in_the_billions_cost_no_more(family):
    data = ORDINAL.data(60).assign(w=1e8 + 0.5, y=lambda d: d.y + (family == "student") * d.z)
    many = br.Model("y | weights(w) ~ x", data, family).sample(seed=1).tidy().loc["x"]
    assert 0 < many.std_error < 1e-4


def test_another_number_of_ordinal_levels_compiles_nothing():
    data = ORDINAL.data(300, group_sd=0.5)
    for right in ("x", "x + (1 | site)"):
        ORDINAL.model(right, data).sample(seed=1)
    before = set(native._loaded)
    for levels in (2, 7, 30):
        rated = data.assign(y=pd.qcut(data.eta + data.z, levels, labels=False))
        for right in ("x", "x + (1 | site)"):
            assert (
                len(ORDINAL.model(right, rated).sample(seed=1).draws().filter(like="threshold").columns) == levels - 1
            )
    assert set(native._loaded) == before


def test_thirty_choices_agree_with_maximum_likelihood():
    rng = np.random.default_rng(0)
    x, slopes = rng.normal(size=3000).round(), np.linspace(0, 1, 30)
    model = br.Model(
        "y ~ x", {"x": x, "y": np.argmax(np.outer(x, slopes) + rng.gumbel(size=(3000, 30)), axis=1)}, "categorical"
    )
    theory, posterior = model.glm().tidy(), model.sample(seed=1).tidy()
    assert (np.abs(theory.estimate[1::2] - slopes[1:]) < ERRORS * theory.std_error[1::2]).all()
    assert (np.abs(posterior.estimate - theory.estimate) < theory.std_error / 2).all()


def test_an_ordinal_predictor_far_from_zero_keeps_its_digits():
    data = ORDINAL.data().assign(x=lambda d: d.x.round(3))
    near, far = (ORDINAL.model("x", rows) for rows in (data, data.assign(x=data.x + 1e9)))
    assert_allclose(far.glm().tidy().loc["x"], near.glm().tidy().loc["x"], rtol=1e-4)
    slope = near.sample(seed=1).draws().x
    assert_draws_agree(far.sample(seed=2).draws()[["x"]], [slope.mean()], [slope.std()], reference_ess=2000)


def test_a_level_and_a_group_with_no_events_leave_a_sound_posterior():
    data = br.datasets.load("lung").assign(site=lambda d: d.index % 10)
    data = data.assign(spared=(data.status == 1) & (data.age < 55), status=data.status.where(data.site > 0, 1))
    with pytest.warns(br.ConvergenceWarning, match="'spared' has no finite estimate"):
        br.Model("Surv(time, status) ~ spared", data, "weibull").glm()
    posterior = br.Model("Surv(time, status) ~ spared + (1 | site)", data, "weibull").sample(seed=1)
    assert posterior.tidy().lower["spared"] > 0
    assert posterior.group_effects().estimate.argmax() == 0


def test_the_default_prior_of_many_thresholds_leaves_the_slope_alone(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=100)
    model = br.Model("y ~ x", {"x": x, "y": np.round(10 * (x + rng.logistic(size=100)))}, "ordinal")
    theory, posterior = model.glm().tidy().loc["x"], model.sample(seed=1)
    slope = posterior.tidy().loc["x"]
    assert abs(slope.estimate - theory.estimate) < theory.std_error / 2
    assert slope.std_error == pytest.approx(theory.std_error, rel=0.1)
    assert repr(br.load(posterior.save(tmp_path / "ratings")).priors) == repr(posterior.priors)
    assert repr(model.with_priors(model.priors).priors) == repr(model.priors)


def test_rare_events_in_large_populations_are_negative_binomial():
    """With mu phi for theta. So are their posteriors, whatever the default for phi."""
    rng = np.random.default_rng(0)
    data = {"y": rng.negative_binomial(1.5, 1.5 / (1.5 + 2), 60), "n": np.full(60, 2e7)}
    counts = br.Model("y ~ offset(log(n))", data, "negative_binomial").glm().tidy()
    model = br.Model("y | trials(n) ~ 1", data, "beta_binomial")
    theory, posterior = model.glm().tidy(), model.sample(seed=1).tidy()
    assert_allclose(theory.loc["Intercept"][:2], counts.loc["Intercept"][:2], rtol=1e-3)
    assert theory.estimate["phi"] * np.exp(theory.estimate["Intercept"]) == pytest.approx(
        counts.estimate["theta"], rel=1e-3
    )
    assert abs(posterior.estimate["Intercept"] - theory.estimate["Intercept"]) < theory.std_error["Intercept"] / 2


def test_a_billion_trials_give_the_beta_regression_of_the_shares():
    shares = np.random.default_rng(0).beta(3, 5, 80)
    data = {"y": np.round(1e9 * shares), "n": np.full(80, 1e9), "share": shares}
    ours, limit = br.Model("y | trials(n) ~ 1", data, "beta_binomial"), br.Model("share ~ 1", data, "beta")
    assert_allclose(ours.glm().tidy().iloc[:, :2], limit.glm().tidy().iloc[:, :2], rtol=1e-3)


@pytest.mark.parametrize("side", [1, -1])
def test_a_beta_binomial_chance_may_be_within_rounding_of_an_end(side):
    rng = np.random.default_rng(0)
    x, trials = rng.normal(0, 2, 60), rng.integers(2, 20, 60)
    data = {"y": rng.binomial(trials, special.ndtr(side * (4 + 1.5 * x))), "n": trials, "x": x}
    priors = {"Intercept": f"normal({4 * side}, 1)", "x": "normal(0, 2)", "phi": "lognormal(3, 0.7)"}
    posterior = br.Model("y | trials(n) ~ x", data, "beta_binomial", "probit", priors).sample(seed=1)
    assert posterior.diagnose().ok
    assert special.ndtr(side * posterior.predict(kind="link").estimate).max() == 1


@pytest.mark.parametrize("seed", range(4))
def test_one_share_between_the_ends_gives_no_false_peak_at_a_vast_phi(seed):
    x, z = np.random.default_rng(seed).normal(size=(2, 60))
    data = {"y": np.where(x == x.min(), 0.83, 1.0), "x": x, "z": z}
    priors = {"Intercept": "normal(0.5, 1.5)", "*": "normal(0, 1)", "phi": "lognormal(3, 0.7)"}
    with unwarned(br.PriorWarning):
        posterior = br.Model("y ~ x + z", data, "ordered_beta", priors=priors).sample(seed=1)
    assert 5 < posterior.tidy().estimate["phi"] < 60
