import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import ERRORS, simulated

import bayesreg as br

DATA = simulated(rows=90)


def test_the_most_specific_name_wins():
    given = {"*": "normal(0, 1)", "g": "normal(0, 2)", "g[T.c]": "normal(0, 3)", "g : I(x ** 2)": "normal(0, 4)"}
    priors = br.Model("y ~ I(x^2) * g", DATA, priors=given).priors
    assert [priors[name].sd for name in list(priors)[1:-1]] == [1, 2, 3, 4, 4]
    assert priors["centered_intercept"].mu == pytest.approx(DATA.y.mean())


@pytest.mark.parametrize(
    ("formula", "priors", "words"),
    [
        ("y ~ x", {"X": "normal(0, 1)"}, "Did you mean 'x'"),
        ("y ~ x", {"Intercept": "normal(0, 1)", "centered_intercept": "normal(0, 1)"}, "same parameter"),
        ("y ~ 0 + x", {"Intercept": "normal(0, 1)"}, "no intercept"),
        ("y ~ x", ["normal(0, 1)"], "got list"),
        ("y ~ x + (x | site)", {"cor(site)": "normal(0, 1)"}, "take lkj"),
    ],
)
def test_a_prior_that_does_not_fit_is_refused(formula, priors, words):
    with pytest.raises(br.PriorError, match=words):
        br.Model(formula, DATA, priors=priors)


@pytest.mark.parametrize(("name", "where"), [("Intercept", 0), ("centered_intercept", 100)])
def test_an_intercepts_prior_is_where_it_says(name, where):
    data = DATA.assign(x=DATA.x - DATA.x.mean() + 100)
    found = br.Model("y ~ x", data, priors={name: "normal(0, 1)"}).sample_prior(seed=1).predict({"x": where})
    assert found.std_error.item() == pytest.approx(1, abs=ERRORS / np.sqrt(8000))


def test_a_flat_prior_cannot_be_drawn_from():
    with pytest.raises(br.PriorError, match="flat.*'x'"):
        br.Model("y ~ x", DATA, priors={"x": br.Flat()}).sample_prior()


def test_the_audit_shows_every_prior_in_force():
    shown = repr(br.Model("y ~ x + g", DATA, priors={"sigma": "normal(0, 2)"}))
    for words in (
        "y ~ normal(mu, sigma)",
        "90 used",
        "baseline a",
        "centered_intercept",
        "g[T.c]",
        "normal(0, 2), above 0  given",
    ):
        assert words in shown


@pytest.mark.parametrize("right", ["x * g", "0 + g + x", "x + (x | site)"])
def test_units_and_the_outcomes_origin_change_no_default(right):
    moved = DATA.assign(x=DATA.x * 1000, y=DATA.y / 50 + 1e4)
    first, second = (
        br.Model(f"y ~ {right}", data).sample_prior(seed=1).predict(kind="prediction") for data in (DATA, moved)
    )
    assert_allclose((second[["lower", "upper"]] - 1e4) * 50, first[["lower", "upper"]], atol=1e-4)


def test_with_and_without_an_intercept_the_predictions_agree():
    data = DATA.assign(y=DATA.y + 1000)
    first, second = (
        br.Model(formula, data).sample(seed=1).predict({"g": list("abc")}) for formula in ("y ~ g", "y ~ 0 + g")
    )
    assert_allclose((first.estimate - second.estimate) / first.std_error, 0, atol=ERRORS * np.sqrt(2 / 4000))


def test_defaults_leave_collinear_terms_to_the_data():
    year = np.arange(1990, 2021.0)
    model = br.Model(
        "y ~ year + I(year^2)", {"year": year, "y": (year - 2005) ** 2 + np.random.default_rng(0).normal(0, 5, 31)}
    )
    theory, posterior = model.ols().tidy()[:3], model.sample(seed=1).tidy()[:3]
    assert_allclose((posterior.estimate - theory.estimate) / theory.std_error, 0, atol=0.15)


def test_a_rare_dummy_keeps_prior_counts_plausible():
    data = simulated("poisson", rows=400).assign(rare=np.arange(400) == 0)
    found = br.Model("y ~ rare", data, "poisson").sample_prior(seed=1).predict({"rare": [False, True]}, "prediction")
    assert (found.upper < 2000 * data.y.mean()).all()
    assert_allclose(np.log(found.estimate / data.y.mean()), 0, atol=0.5)


def test_with_data_derives_defaults_again_and_keeps_explicit_priors():
    model = br.Model("y ~ x + z", DATA, priors={"z": "normal(0, 7)"})
    rescaled = model.with_data(DATA.assign(x=DATA.x * 10, z=DATA.z * 10))
    assert rescaled.priors["x"].sd == pytest.approx(model.priors["x"].sd / 10)
    assert rescaled.priors["z"] == br.Normal(0, 7)


def test_priors_can_be_explored_before_there_is_an_outcome():
    plan = pd.DataFrame({"dose": np.linspace(0, 1, 50)})
    priors = {"Intercept": "normal(10, 3)", "dose": "normal(0, 0.001)", "sigma": "normal(4, 0.001)"}
    model = br.Model("response ~ dose", plan, priors=priors)
    found = model.sample_prior(seed=1).predictive_summary(plausible=(5, None))
    assert found.share_outside == found.share_below == pytest.approx(0.1587, abs=ERRORS * np.sqrt(0.16 * 0.84 / 4000))
    assert model.prior_worth().rows["Intercept"] > 0
    with pytest.raises(br.DataError, match="only sample_prior"):
        model.sample()
    with pytest.raises(br.DataError, match="default prior for 'sigma'"):
        model.with_priors({"Intercept": "normal(10, 3)", "dose": "normal(0, 1)"})
    assert (
        br.Model("cbind(k, n - k) ~ dose", plan.assign(n=20), "binomial")
        .sample_prior(seed=1)
        .predictive_summary()
        .upper
        <= 20
    )


def test_the_summary_of_a_log_outcome_is_in_its_own_units():
    priors = {"Intercept": "normal(3, 0.001)", "sigma": "normal(1, 0.001)"}
    found = br.Model("log(y) ~ 1", {"y": np.ones(200)}, priors=priors).sample_prior(seed=1).predictive_summary()
    assert_allclose(found, np.exp([3, 3 - 1.96, 3 + 1.96]), rtol=0.02)


def test_a_priors_worth_is_the_rows_it_came_from_over_the_widening_squared():
    priors = br.Model("y ~ x", simulated(rows=4000, seed=1)).ols().to_priors(widen=2)
    assert_allclose(br.Model("y ~ x", simulated(rows=2000, seed=2), priors=priors).prior_worth().rows, 1000, rtol=0.15)
