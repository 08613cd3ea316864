"""Classical fits in which some coefficients have no finite estimate."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesreg as br

UNCERTAINTY = ["std_error", "lower", "upper"]


def rows(count=300):
    rng = np.random.default_rng(0)
    return rng, pd.DataFrame({"x": rng.normal(size=count), "g": np.resize(list("abc"), count)})


def words_of(figure):
    return " ".join(" ".join(each.get_text() for each in figure.findobj(lambda a: hasattr(a, "get_text"))).split())


def fitted(formula, data, family, **options):
    with pytest.warns(br.BayesregWarning, match="no finite estimate"):
        return br.Model(formula, data, family).glm(**options)


def test_no_extra_zeros_anywhere_is_the_poisson_fit():
    rng, data = rows()
    data["y"] = 1 + rng.poisson(np.exp(1 + 0.4 * data.x))
    fit = fitted("y ~ x; zero_prob ~ g", data, "zero_inflated_poisson")
    poisson = br.Model("y ~ x", data, "poisson").glm()
    # A limit from 2,000 draws has an error of 1.5% of the width, and here are two of them.
    expected = poisson.r_squared(seed=1)
    np.testing.assert_allclose(fit.r_squared(seed=1), expected, atol=0.09 * (expected.upper - expected.lower))
    np.testing.assert_allclose(fit.marginal_effects("x"), poisson.marginal_effects("x"), rtol=1e-4)
    assert fit.marginal_effects(parameter="zero_prob")[UNCERTAINTY].isna().all(axis=None)
    assert np.isinf(np.diag(fit.covariance())).tolist() == [False, False, True, True, True]


def test_an_infinite_theta_has_no_contrast_but_the_other_levels_do(tmp_path):
    rng, data = rows()
    data["y"] = np.where(data.g == "c", rng.binomial(10, 0.5, 300), rng.negative_binomial(2, 2 / 7, 300))
    fit = fitted("y ~ g; theta ~ g", data, "negative_binomial")
    effects = fit.marginal_effects(parameter="theta")
    without = br.Model("y ~ g; theta ~ g", data[data.g != "c"], "negative_binomial").glm()
    np.testing.assert_allclose(effects.iloc[:1], without.marginal_effects(parameter="theta"), rtol=1e-4)
    assert effects.iloc[1].isna().all()
    assert "no finite estimate" in effects.columns.name
    fit.save(tmp_path / "fit.bayesreg")
    pd.testing.assert_frame_equal(br.load(tmp_path / "fit.bayesreg").marginal_effects(parameter="theta"), effects)
    assert "band is missing" in words_of(fit.plot.fit("g", parameter="theta"))


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("cov", ["classical", "HC0"])
def test_a_separated_level_leaves_the_others_their_uncertainty(family, cov):
    rng, data = rows()
    data["y"] = rng.binomial(1, special.expit(data.x)) * (data.g != "c")
    fit = fitted("y ~ x + g", data, family, cov=cov)
    without = br.Model("y ~ x + g", data[data.g != "c"], family).glm(cov=cov)
    effects = fit.marginal_effects()
    np.testing.assert_allclose(effects.iloc[:1], without.marginal_effects("x") * 2 / 3, rtol=1e-4)
    assert effects[UNCERTAINTY].isna().all(axis=1).tolist() == [False, False, True]
    assert not fit.predict({"x": [0], "g": "c"}).upper.item() < 0.5
    # The standard deviation of 1,000 draws has an error of 2.2%, and here are two of them.
    spreads = [each.predictive_check("mean", seed=1).replicated.std() for each in (fit, without)]
    assert spreads[0] == pytest.approx(spreads[1] * 2 / 3, rel=0.13)
    assert np.ptp(fit.r_squared(seed=1)) > 0.05
    fit.plot.fit("x", by="g")


def test_under_complete_separation_nothing_varies_and_nothing_claims_an_interval():
    data = rows(90)[1].eval("y = x > 0")
    fit = fitted("y ~ x + g", data, "binomial")
    assert fit.r_squared(seed=1)[["lower", "upper"]].isna().all()
    assert fit.marginal_effects()[UNCERTAINTY].isna().all(axis=None)
    np.testing.assert_allclose(fit.predictive_check("mean", seed=1).replicated, data.y.mean())


def test_a_level_of_nothing_but_extra_zeros_has_no_interval_for_its_mean():
    rng, data = rows()
    data["y"] = rng.poisson(4, 300) * (rng.random(300) < 0.7) * (data.g != "c")
    fit = fitted("y ~ x; zero_prob ~ g", data, "zero_inflated_poisson")
    assert fit.predict({"x": 0, "g": list("abc")}).upper.isna().tolist() == [False, False, True]
    assert fit.marginal_effects().upper.isna().tolist() == [False, False, True]


def test_a_tiny_theta_beside_a_vast_one_keeps_its_density():
    spec = br.Model("y ~ 1", {"y": [0, 1, 5]}, "negative_binomial")._spec
    density = spec.family.at(np.array([-60.0, 1.0]), [np.array([1e-20, 1e12])], spec.response[:2]).log_density
    np.testing.assert_allclose(density(np.array([0.0, 2.0])), [0, stats.poisson.logpmf(2, np.e)], atol=1e-9)


def test_a_parameter_with_only_groups_has_no_effects_to_average():
    prior = br.Model("y ~ x; sigma ~ (1 | g)", rows(30)[1].eval("y = x ** 3")).sample_prior(100, seed=1)
    with pytest.raises(br.BayesregError, match=r"formula for sigma has no predictors.*group_effects"):
        prior.marginal_effects(parameter="sigma")


def test_the_curve_of_sigma_is_for_a_weight_of_one():
    rng, data = rows(60)
    data = data.assign(y=rng.normal(size=60), w=rng.uniform(1, 9, 60))
    figure = br.Model("y ~ x; sigma ~ x", data, weights="w").glm().plot.fit("x", parameter="sigma")
    words = words_of(figure)
    assert "sigma is for a weight of 1" in words
    assert "Held" not in words
