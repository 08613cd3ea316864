"""Robust errors, tests, influence and the bootstrap, under a formula for any parameter."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from support import ERRORS, assert_rate, simulated

import bayesreg as br


def unequal_noise(seed=0, rows=200):
    rng = np.random.default_rng(seed)
    x, z, noise = rng.normal(size=(3, rows))
    columns = {"x": x, "z": z, "g": np.resize(list("abc"), rows), "site": np.arange(rows) // 8}
    return pd.DataFrame({"y": 1 + x + np.exp(0.5 * z) * noise, **columns})


DATA = unequal_noise()
MODEL = br.Model("y ~ x + g; sigma ~ z + x", DATA)
FIT = MODEL.glm()


def log_lik(formula):
    return br.Model(formula, DATA).glm().glance().log_lik


def test_uncorrected_errors_against_sandwich():
    """sandwich(z) and vcovCL(z, cluster, type = "HC0"), for z <- pscl::zeroinfl(Days ~ Sex + Eth | Eth)."""
    data = br.datasets.load("quine").assign(cluster=np.arange(1, 147) % 15)
    model = br.Model("Days ~ Sex + Eth; zero_prob ~ Eth", data, "zero_inflated_poisson")
    by_row, by_cluster = model.glm("HC0"), model.glm("HC0", cluster="cluster")
    assert_allclose(by_row.tidy().std_error, [0.14202169, 0.15414198, 0.15610313, 1.0073275, 1.0743392], rtol=1e-4)
    assert_allclose(by_cluster.tidy().std_error, [0.12389157, 0.10830703, 0.11688709, 1.0087989, 1.1426347], rtol=1e-4)


@pytest.mark.parametrize("options", [{"cov": "HC2"}, {"cov": "HC3"}, {"cluster": "site"}])
def test_under_a_constant_sigma_the_mean_has_the_robust_errors_of_least_squares(options):
    ours, theirs = (br.Model(formula, DATA).glm(**options).tidy()[:2] for formula in ("y ~ x; sigma ~ 1", "y ~ x"))
    assert_allclose(ours.std_error, theirs.std_error)
    if "cluster" in options:
        assert_allclose(ours, theirs)


@pytest.mark.study
def test_clustered_intervals_cover_the_slopes():
    site, hits = np.repeat(np.arange(40), 6), 0
    for seed in range(100):
        rng = np.random.default_rng(seed)
        x, z, noise = (rng.normal(size=(3, 40))[:, site] + rng.normal(size=(3, 240))) / np.sqrt(2)
        data = {"y": x + np.exp(0.4 * z) * noise, "x": x, "z": z, "site": site}
        table = br.Model("y ~ x; sigma ~ z", data).glm(cluster="site").tidy().loc[["x", "sigma_z"]]
        hits += (table.lower < [1, 0.4]) & (table.upper > [1, 0.4])
    for count in hits:
        assert_rate(count, 100, 0.95)


def test_a_sigma_that_one_cluster_decides_has_no_interval():
    with pytest.warns(br.DataWarning, match="no interval or test for 'sigma_treated"):
        table = br.Model("y ~ x; sigma ~ treated", DATA.assign(treated=DATA.site == 3)).glm(cluster="site").tidy()
    assert table.std_error.isna().tolist() == [False, False, False, True]


def test_nested_fits_are_compared_by_likelihood_ratio():
    """anova() of the two gls fits, with and without varExp(form = ~ Days), by method = "ML"."""
    data = br.datasets.load("sleepstudy")
    larger, smaller = br.Model("Reaction ~ Days; sigma ~ Days", data).glm(), br.Model("Reaction ~ Days", data).ols()
    row = br.anova(larger, smaller).iloc[1]
    assert_allclose(row[["df", "statistic", "p_value"]], [1, 22.860325, stats.chi2.sf(22.860325, 1)], rtol=1e-6)


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        ("y ~ x; sigma ~ z", "y ~ x + z; sigma ~ g", "not nested"),
        ("y ~ x; sigma ~ z", "y ~ x + z + g", "not nested"),
        ("y ~ x; sigma ~ offset(z)", "y ~ x; sigma ~ x", "not nested"),
        ("y ~ x", "y ~ x; sigma ~ 0 + z + x", "not nested"),
        ("y ~ x", "y ~ x; sigma ~ 1", "same model"),
    ],
)
def test_fits_that_cannot_be_compared(first, second, words):
    with pytest.raises(br.BayesregError, match=words):
        br.anova(br.Model(first, DATA).glm(), br.Model(second, DATA).glm())


def test_one_fit_has_each_formulas_terms_with_the_other_whole():
    table = br.anova(FIT)
    assert table.index.tolist() == ["Intercept", "x", "g", "sigma_Intercept", "sigma_z", "sigma_x"]
    of_mean = [log_lik(f"y ~ {terms}; sigma ~ z + x") for terms in ("1", "x", "x + g")]
    of_sigma = [log_lik(f"y ~ x + g; sigma ~ {terms}") for terms in ("1", "z", "z + x")]
    assert_allclose(table.log_lik, of_mean + of_sigma)
    assert_allclose(table.statistic.dropna(), 2 * np.r_[np.diff(of_mean), np.diff(of_sigma)], atol=1e-7)
    assert table.df.dropna().tolist() == [1, 2, 1, 1]


@pytest.mark.parametrize("options", [{"cov": "HC3"}, {"cluster": "site"}])
def test_robust_anova_is_the_wald_test_of_the_last_terms(options):
    fit = MODEL.glm(**options)
    for term in ("g", "sigma_x"):
        assert br.anova(fit).p_value[term] == pytest.approx(fit.hypothesis(term).p_value)
    together = br.anova(br.Model("y ~ x", DATA).glm(**options), fit).iloc[1]
    assert together.p_value == pytest.approx(fit.hypothesis(["g", "sigma_z", "sigma_x"]).p_value)


def test_a_hypothesis_across_formulas_uses_their_covariance():
    covariance, estimate = FIT.covariance(), FIT.tidy().estimate
    variance = covariance.x.x + covariance.sigma_x.sigma_x - 2 * covariance.x.sigma_x
    assert FIT.hypothesis("x = sigma_x").t == pytest.approx((estimate.x - estimate.sigma_x) / np.sqrt(variance))


def test_the_means_diagnostics_are_those_of_least_squares_with_the_fitted_weights():
    sigma = np.exp(FIT.design_matrix("sigma") @ FIT.tidy().estimate.filter(like="sigma_"))
    weighted = br.Model("y ~ x + g", DATA, weights=sigma**-2).ols()
    assert_allclose(FIT.design_matrix(), weighted.design_matrix())
    assert_allclose(FIT.hat_matrix(), weighted.hat_matrix(), atol=1e-10)
    assert_allclose(FIT.influence().leverage, weighted.influence().leverage)
    rescaled = weighted.influence().standardized * weighted.glance().sigma
    assert_allclose(FIT.influence().standardized, rescaled, atol=1e-6)
    assert_allclose(FIT.vif(), [*weighted.vif(), *br.Model("y ~ z + x", DATA).ols().vif()])
    signal = np.var(FIT.design_matrix() @ weighted.tidy().estimate[:4])
    assert FIT.glance().r_squared == pytest.approx(signal / (signal + np.mean(sigma**2)))
    with pytest.raises(br.BayesregError, match="parameter"):
        FIT.design_matrix("nu")


def test_cooks_distance_is_near_that_of_refitting():
    distances, precision = FIT.influence().cooks_distance.nlargest(5), np.linalg.inv(FIT.covariance())
    for row, distance in distances.items():
        move = MODEL.with_data(DATA.drop(row)).glm().tidy().estimate - FIT.tidy().estimate
        assert distance == pytest.approx(move @ precision @ move / 7, rel=0.3)  # It takes one Newton step only.


@pytest.mark.study
def test_permutation_tests_hold_their_level_and_find_effects():
    rejected = np.zeros(2)
    for seed in range(100):
        model = br.Model("y ~ x + z; sigma ~ z + x", unequal_noise(seed, 60))
        rejected += [model.permutation_test(term, 99, seed=seed).p_value <= 0.2 for term in ("z", "sigma_x")]
    for count in rejected:
        assert_rate(count, 100, 0.2)
    assert MODEL.permutation_test("sigma_z", 199, "greater", seed=1).p_value == 1 / 200
    with pytest.raises(br.BayesregError, match="terms of one formula"):
        MODEL.permutation_test(["x", "sigma_x"])
    with pytest.raises(br.BayesregError, match="overall level"):
        MODEL.permutation_test("sigma_Intercept")


@pytest.mark.parametrize(("family", "parameter"), [("gaussian", "sigma"), ("zero_inflated_poisson", "zero_prob")])
@pytest.mark.parametrize("method", ["cases", "parametric"])
def test_each_resample_is_a_fit_of_its_own_data(family, parameter, method):
    data = simulated(family)
    model = br.Model(f"y ~ x; {parameter} ~ z", data, family)
    boot = model.bootstrap(300, method, seed=1)
    (y,), (counts,) = boot._resamples.first_data(1)
    refit = model.with_data(data.assign(y=y).loc[data.index.repeat(counts.astype(int))]).glm()
    assert_allclose(boot.draws().iloc[0], refit.tidy().estimate, atol=1e-4)
    theory = model.glm("HC0" if method == "cases" else "classical").tidy()
    assert_allclose(boot.tidy().std_error, theory.std_error, rtol=ERRORS / np.sqrt(2 * 300))


def test_bca_against_the_formula_with_refitted_jackknife():
    data = DATA[:40]
    model = br.Model("y ~ x; sigma ~ z", data)
    boot = model.bootstrap(1000, seed=1)
    left_out = np.array([model.with_data(data.drop(row)).glm().tidy().estimate["sigma_z"] for row in data.index])
    gaps, draws = left_out.mean() - left_out, boot.draws()["sigma_z"]
    acceleration = np.sum(gaps**3) / (6 * np.sum(gaps**2) ** 1.5)
    bias = special.ndtri(np.mean(draws < boot.tidy().estimate["sigma_z"]))
    scores = bias + special.ndtri([0.025, 0.975])
    limits = np.quantile(draws, special.ndtr(bias + scores / (1 - acceleration * scores)))
    assert_allclose(boot.tidy(interval="bca").loc["sigma_z", ["lower", "upper"]], limits, atol=1e-3)


def test_a_cluster_bootstrap_is_no_narrower_than_cr2_and_survives_saving(tmp_path):
    boot, fit = MODEL.bootstrap(400, seed=1, cluster="site"), MODEL.glm(cluster="site")
    ours, theirs = boot.tidy(), fit.tidy()
    assert_allclose(np.maximum(ours.upper - ours.lower, theirs.upper - theirs.lower), ours.upper - ours.lower, 0.01)
    for result in (boot, fit):
        result.save(tmp_path / "saved.bayesreg")
        pd.testing.assert_frame_equal(br.load(tmp_path / "saved.bayesreg").tidy(), result.tidy())


def test_resamples_that_leave_a_level_without_noise_are_counted():
    model = br.Model("y ~ rare; sigma ~ rare", DATA[:60].assign(rare=np.arange(60) < 3))
    with pytest.warns(br.DataWarning, match="no finite estimate in some rows"):
        boot = model.bootstrap(200, seed=1)
    # A level needs two different rows, and each of its three is taken with this chance.
    assert_rate(boot.failed, 200, stats.binom.cdf(1, 3, 1 - (59 / 60) ** 60))
    assert boot.draws().abs().max().max() < 10
