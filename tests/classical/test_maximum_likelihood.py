import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from statsmodels.othermod.betareg import BetaModel
from statsmodels.tools.numdiff import approx_hess
from support import simulated, unwarned

import bayesreg as br


def scipy_log_likelihood(family, y, eta, extras):
    if family == "student":
        return stats.t.logpdf(y, extras[1], eta, extras[0]).sum()
    mean = np.exp(eta)
    counts = stats.poisson(mean) if len(extras) == 1 else stats.nbinom(extras[0], extras[0] / (extras[0] + mean))
    return np.log(extras[-1] * (y == 0) + (1 - extras[-1]) * counts.pmf(y)).sum()


@pytest.mark.parametrize("family", ["student", "zero_inflated_poisson", "zero_inflated_negative_binomial"])
def test_families_that_r_lacks_match_a_general_optimiser(family):
    data = simulated(family, rows=400)
    fit = br.Model("y ~ x + g", data, family).glm()
    x, table = fit.design_matrix().to_numpy(), fit.tidy()

    def loss(values):
        return -scipy_log_likelihood(family, data.y.to_numpy(), x @ values[:4], values[4:])

    bounds = [(None, None)] * 4 + [(0.01, 0.9 if name == "zero_prob" else 50) for name in table.index[4:]]
    best = optimize.minimize(loss, table.estimate * 0.9, bounds=bounds, options={"ftol": 1e-15, "gtol": 1e-9})
    assert_allclose((table.estimate - best.x) / table.std_error, 0, atol=1e-3)
    assert fit.glance().log_lik == pytest.approx(-best.fun, abs=1e-6)
    assert_allclose(table.std_error, np.sqrt(np.diag(np.linalg.inv(approx_hess(best.x, loss)))), rtol=2e-3)


def test_beta_regression_matches_statsmodels():
    data = simulated("beta")
    fit = br.Model("y ~ x + g", data, "beta").glm()
    theirs = BetaModel(data.y, fit.design_matrix()).fit(disp=False, method="newton")
    assert_allclose(fit.tidy().estimate, [*theirs.params[:4], np.exp(theirs.params.iloc[4])], rtol=1e-5)
    assert_allclose(fit.tidy().std_error[:4], theirs.bse[:4], rtol=1e-4)


def test_the_mean_is_bounded_on_the_link_scale_and_ratios_are_its_exponentials():
    data = simulated("binomial", rows=40)
    fit = br.Model("y ~ x", data, "binomial").glm()
    link, mean = fit.predict({"x": 6}, "link"), fit.predict({"x": 6})
    assert_allclose(mean[["estimate", "lower", "upper"]], special.expit(link[["estimate", "lower", "upper"]]))
    theirs = sm.Logit(data.y, fit.design_matrix()).fit(disp=False)
    assert_allclose(fit.tidy(exponentiate=True)[["lower", "upper"]], np.exp(theirs.conf_int()), rtol=1e-6)
    with pytest.raises(br.BayesregError, match="not a ratio"):
        br.Model("y ~ x", data, "binomial", "probit").glm().tidy(exponentiate=True)


@pytest.mark.parametrize("family", ["poisson", "negative_binomial", "beta"])
def test_anova_is_a_likelihood_ratio_test(family):
    small, large = (br.Model(formula, simulated(family), family).glm() for formula in ("y ~ x + g", "y ~ x + g + z"))
    statistic = 2 * (large.glance().log_lik - small.glance().log_lik)
    for table in (br.anova(large, small), br.anova(large)):
        assert_allclose(table.iloc[-1][["statistic", "p_value"]], [statistic, stats.chi2.sf(statistic, 1)], rtol=1e-6)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_separation_is_named_and_makes_no_priors(link):
    model = br.Model("y ~ x", {"x": [0, 0, 1, 1], "y": [0, 1, 1, 1]}, "binomial", link)
    with pytest.warns(br.ConvergenceWarning, match="separation.*so 'x' has no finite"):
        fit = model.glm()
    assert fit.tidy().std_error["x"] == np.inf
    assert "separation" in repr(fit)
    for call in (fit.to_priors, model.bootstrap, lambda: fit.hypothesis("x = 0")):
        with pytest.raises(br.FitError, match="separation"):
            call()


def test_complete_separation_and_a_level_of_zero_counts_are_found():
    with pytest.warns(br.ConvergenceWarning, match="separation"):
        br.Model("y ~ x", {"x": range(20), "y": np.arange(20) > 9}, "binomial").glm()
    with pytest.warns(br.ConvergenceWarning, match=r"'g\[T.b\]' has no finite"):
        br.Model("y ~ g", {"g": list("aaabbb"), "y": [3, 1, 4, 0, 0, 0]}, "poisson").glm()


def test_a_strong_predictor_is_not_taken_for_separation():
    x = np.linspace(-30, 30, 400)
    y = np.random.default_rng(0).random(400) < special.expit(x)
    assert np.isfinite(br.Model("y ~ x", {"x": x, "y": y}, "binomial").glm().tidy().std_error).all()


@pytest.mark.parametrize(
    ("family", "words"), [("negative_binomial", "no more than Poisson"), ("zero_inflated_poisson", "no extra zeros")]
)
def test_a_parameter_at_the_edge_says_so_and_leaves_the_simpler_fit(family, words):
    data = {"y": np.resize([3, 4, 5, 4], 40), "x": np.arange(40)}
    with pytest.warns(br.ConvergenceWarning, match=words):
        table = br.Model("y ~ x", data, family).glm().tidy()
    assert_allclose(table[:2], br.Model("y ~ x", data, "poisson").glm().tidy(), rtol=1e-3, atol=1e-6)


def test_a_likelihood_without_a_maximum_is_refused():
    with pytest.raises(br.FitError, match="did not converge"):
        br.Model("y ~ 1", {"y": [1.0] * 18 + [2, 5]}, "student").glm()


def test_student_errors_ignore_outliers_that_have_leverage():
    rng = np.random.default_rng(0)
    x = np.append(rng.normal(size=60), rng.normal(10, 0.3, 6))
    data = {"x": x, "y": np.where(x > 6, -10, 2 * x) + rng.normal(0, 0.2, 66)}
    with unwarned(br.PriorWarning):
        for fit in (br.Model("y ~ x", data, "student").glm(), br.Model("y ~ x", data, "student").sample(seed=1)):
            assert fit.tidy().estimate["x"] == pytest.approx(2, abs=0.15)


def test_ols_points_to_glm_for_other_families():
    with pytest.raises(br.BayesregError, match=r"glm\(\)"):
        br.Model("y ~ x", simulated("poisson"), "poisson").ols()
