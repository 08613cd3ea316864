"""Predictions, effects, R² and tests where the outcome is a category."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import bayesreg as br
from tests.support import ERRORS, unwarned

WINE, HOUSING = br.datasets.load("wine"), br.datasets.load("housing")
WARM = {"temp": ["warm"], "contact": "no"}
FAMILIES = ["ordinal", "categorical"]
LABELS = ["none", "not.work", "a lot"]


def choices(rows=150):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=rows), "f": rng.choice(list("abc"), rows), "g": np.arange(rows) % 10})
    codes = np.digitize(data.x + rng.logistic(size=rows), [-1, 1])
    return data.assign(y=pd.Categorical.from_codes(codes, LABELS, ordered=True))


@pytest.fixture(scope="module", params=FAMILIES)
def posterior(request):
    with unwarned():
        return br.Model("y ~ x + (1 | g)", choices(), request.param).sample(draws=200, chains=2, seed=1)


def test_ordinal_probabilities_and_their_intervals_are_those_of_clm():
    """predict(clm(rating ~ temp + contact, data = wine), new, se.fit = TRUE, interval = TRUE)"""
    table = br.Model("rating ~ temp + contact", WINE, "ordinal").glm().predict(WARM)
    assert table.index.tolist() == [(0, label) for label in "12345"]
    assert_allclose(table.estimate, [0.020887709, 0.20141572, 0.50157554, 0.20049402, 0.075627008], rtol=1e-5)
    assert_allclose(table.std_error, [0.013191469, 0.072332046, 0.07498381, 0.067610123, 0.03777829], rtol=1e-4)
    assert_allclose(table.lower, [0.0059897866, 0.094588587, 0.35857236, 0.09886604, 0.027585992], rtol=1e-4)
    assert_allclose(table.upper, [0.07022233, 0.37846082, 0.64432143, 0.3643505, 0.19090648], rtol=1e-4)


def test_categorical_probabilities_are_those_of_multinom():
    """predict(multinom(Sat ~ Infl + Cont, housing, weights = Freq), new, "probs")"""
    fit = br.Model("Sat | weights(Freq) ~ Infl + Cont", HOUSING, "categorical").glm()
    new = {"Infl": ["High"], "Cont": "Low"}
    wide = fit.predict(new).estimate.unstack("category")
    assert wide.columns.tolist() == ["Low", "Medium", "High"]
    assert_allclose(wide.iloc[0], [0.22726268, 0.21654854, 0.55618878], rtol=1e-5)
    links = fit.predict(new, "link").loc[0]
    assert_allclose(links.estimate, np.log(wide.iloc[0, 1:] / wide.iloc[0, 0]))
    assert_allclose(
        links.loc["High"].iloc[:4].astype(float), fit.predict(new, parameter="High").iloc[0, :4].astype(float)
    )
    with pytest.raises(br.BayesregError, match="one of 'Medium', 'High'"):
        fit.predict(new, parameter="mu")


@pytest.mark.parametrize("family", FAMILIES)
def test_with_no_predictors_each_probability_is_a_binomial_share(family):
    data = choices()
    table, shares = br.Model("y ~ 1", data, family).glm().predict({}), data.y.value_counts(normalize=True, sort=False)
    assert_allclose(table.estimate, shares, rtol=1e-6)
    assert_allclose(table.std_error, np.sqrt(shares * (1 - shares) / len(data)), rtol=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_two_categories_are_a_binomial(family):
    data = choices().assign(y=lambda d: 1 * (d.y == "a lot"))
    fit, binomial = (br.Model("y ~ x + f", data, name).glm() for name in (family, "binomial"))
    for verb in (lambda result: result.predict().iloc[:, :4], lambda result: result.marginal_effects()):
        assert_allclose(verb(fit).xs("1", level="category"), verb(binomial), rtol=1e-4)
    assert_allclose(fit.r_squared()["estimate"], binomial.r_squared()["estimate"], rtol=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
def test_slopes_are_those_of_the_predictions(family):
    data = choices()
    fit = br.Model("y ~ x * f", data, family).glm()
    ahead, behind = (fit.predict(data.assign(x=data.x + step)).estimate.unstack().mean() for step in (1e-4, -1e-4))
    effects = fit.marginal_effects("x")
    assert effects.index.names == ["term", "contrast", "category"]
    assert_allclose(effects.estimate, (ahead - behind) / 2e-4, rtol=1e-6)


def test_the_r_squared_of_unordered_categories_ignores_their_order():
    data = choices()
    shuffled = data.assign(y=data.y.cat.reorder_categories(["not.work", "a lot", "none"]))
    first, second = (br.Model("y ~ x", each, "categorical").glm().r_squared()["estimate"] for each in (data, shuffled))
    assert_allclose(first, second, rtol=1e-6)


def test_draws_are_probabilities_by_category_or_labels(posterior):
    new = pd.DataFrame({"x": [0.5, np.nan], "g": ["new", 1]}, index=["u", "v"])
    table, drawn = posterior.predict(new), posterior.predict_draws(new)
    assert drawn.dims == ("draw", "row", "category")
    assert drawn.category.values.tolist() == LABELS
    assert_allclose(drawn.values.mean(axis=0).ravel(), table.estimate)
    assert_allclose(drawn.values[:, 0].sum(axis=1), 1)
    assert table.loc["u"].extrapolates.all()

    labels, chances = posterior.predict_draws(new, "prediction").values, posterior.predict(new, "prediction").loc["u"]
    assert pd.isna(labels[:, 1]).all()
    shares = np.array([np.mean(labels[:, 0] == label) for label in LABELS])
    assert np.all(np.abs(shares - chances.estimate) < ERRORS * chances.std_error / np.sqrt(len(labels)))
    assert_allclose(posterior.marginal_effects().estimate.sum(), 0, atol=1e-12)


def test_one_category_is_a_quantity_of_its_own(posterior):
    for result in (posterior, br.Model("y ~ x", choices(), posterior._spec.family.name).glm()):
        inference, new = result._inference, {"x": [-1.0, 2.0], "g": 1}
        for label, quantity in inference.quantity("mean", False).each_category().items():
            alone = inference.predict(new, quantity, inference.summary(0.95), True)
            pd.testing.assert_frame_equal(
                alone, result.predict(new).xs(label, level="category"), check_index_type=False
            )


def test_the_intraclass_correlation_is_on_the_latent_scale(posterior):
    variances = posterior.draws().filter(like="sd(") ** 2
    assert_allclose(posterior.icc().estimate, (variances / (variances + np.pi**2 / 3)).mean())


def test_a_priors_probabilities_add_up_to_one():
    prior = br.Model("y ~ x", choices(), "categorical").sample_prior(draws=200, seed=1)
    assert_allclose(prior.predict({"x": [1.0]}).estimate.sum(), 1)


def test_hypotheses_name_thresholds_and_categories():
    ordinal, categorical = (br.Model("y ~ x", choices(), family).glm() for family in FAMILIES)
    row = ordinal.tidy().loc["threshold[none|not.work]"]
    assert_allclose(ordinal.hypothesis("threshold[none|not.work] = 0")["z"], row.estimate / row.std_error)
    assert ordinal.hypothesis("threshold[not.work|a lot] - threshold[none|not.work] > 1")["p_value"] < 0.01
    slopes = categorical.tidy().estimate
    assert_allclose(
        categorical.hypothesis("not.work_x = a lot_x")["estimate"], slopes["not.work_x"] - slopes["a lot_x"]
    )
    assert categorical.hypothesis("x = 0")["df"] == 2


def test_exponentiating_leaves_the_thresholds_and_says_so():
    fit = br.Model("y ~ x", choices(), "ordinal").glm()
    plain, ratios = fit.tidy().estimate, fit.tidy(exponentiate=True)
    assert_allclose(ratios.estimate, [np.exp(plain["x"]), *plain.iloc[1:]])
    assert ratios.columns.name == "exp of the coefficients only"


def test_a_category_with_no_rows_has_no_classical_interval():
    data = choices().assign(y=lambda d: d.y.cat.set_categories(["none", "few", "not.work", "a lot"]))
    with unwarned():
        fit = br.Model("y ~ x", data, "ordinal").glm()
    for table in (fit.predict({"x": [0.0]}), fit.marginal_effects()):
        assert table.upper.isna().tolist() == [False, True, False, False]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("level", ["a", "c"])
def test_a_separated_level_leaves_the_other_answers_alone(family, level):
    data = choices()
    data.loc[data.f == level, "y"] = "a lot"
    with unwarned():
        fit = br.Model("y ~ x + f", data, family).glm()
    rest = br.Model("y ~ x + f", data[data.f != level], family).glm()
    effects = fit.marginal_effects()
    assert_allclose(effects.xs("x"), rest.marginal_effects("x") * np.mean(data.f != level), atol=1e-5)
    assert effects.xs("c - a", level="contrast").std_error.isna().all()
    new = {"x": [0.0], "f": "b"}
    assert_allclose(fit.predict(new).iloc[:, :4], rest.predict(new).iloc[:, :4], atol=1e-4)


def test_far_rows_keep_their_limits_in_order():
    fit = br.Model("y ~ x", choices(), "ordinal").glm()
    table, link = (fit.predict({"x": [-60.0, 60.0]}, kind) for kind in ("mean", "link"))
    assert ((table.lower >= 0) & (table.lower <= table.estimate) & (table.upper <= 1)).all()
    assert_allclose(table.estimate[1, "none"], special.expit(fit.tidy().estimate.iloc[1] - link.estimate[1]))


def test_ratings_can_be_compared_with_numbers():
    model = br.Model("rating ~ temp + contact", WINE)
    both = br.compare(numbers=model.ols(), ratings=br.Model("rating ~ temp + contact", WINE, "ordinal").glm())
    for table in (both.predict(WARM), both.marginal_effects("temp")):
        assert table.index.get_level_values("category").tolist() == ["", *"12345"]
