"""groups="average" against closed forms, SciPy's quadrature, and groups simulated one by one."""

import functools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from support import ERRORS, simulated, unwarned

import bayesreg as br

NEW = pd.DataFrame({"x": [-1.0, 2.0]})
X = NEW.x.to_numpy()
GROUPS = 200_000


@functools.cache
def drawn(formula, family, link=None, count=6):
    """A few draws from the priors serve as any values of the parameters."""
    data = simulated("poisson", rows=60).assign(day=np.arange(60) % 5)
    data = data.assign(positive=data.y + 1, yes=data.y > 4, three=data.y % 3, four=data.y % 4, share=(data.y % 3) / 2)
    return br.Model(formula, data, family, link, {"*": "normal(0, 0.5)"}).sample_prior(count, 1, seed=3)


def averages(result, **options):
    return result.predict_draws(NEW, groups="average", **options).to_numpy()


def line(draws, prefix=""):
    return draws.get(f"{prefix}Intercept", draws[f"{prefix}x"] * 0).to_numpy()[:, None] + np.outer(
        draws[f"{prefix}x"], X
    )


def variance(draws):
    """Of (x | site) + (1 | day)."""
    a, b, r, day = (draws[[name]].to_numpy() for name in TERMS)
    return a**2 + 2 * r * a * b * X + (b * X) ** 2 + day**2


TERMS = ["sd(Intercept|site)", "sd(x|site)", "cor(Intercept,x|site)", "sd(Intercept|day)"]
RIGHT = "x + (x | site) + (1 | day)"


def normal_mean(function, means, variances):
    def one(mean, var):
        edge = [np.clip(-mean / np.sqrt(var), -11, 11)]
        return integrate.quad(lambda z: function(mean + np.sqrt(var) * z) * np.exp(-z * z / 2), -12, 20, points=edge)[0]

    return np.vectorize(one)(means, variances) / np.sqrt(2 * np.pi)


def test_closed_forms_with_random_slopes_and_two_terms():
    counts, shares = drawn(f"y ~ {RIGHT}", "poisson"), drawn(f"yes ~ {RIGHT}", "binomial", "probit")
    assert_allclose(averages(counts), np.exp(line(counts.draws()) + variance(counts.draws()) / 2))
    assert_allclose(averages(shares), special.ndtr(line(shares.draws()) / np.sqrt(1 + variance(shares.draws()))))
    assert_allclose(averages(counts, kind="link"), line(counts.draws()))
    logs = drawn(f"log10(positive) ~ {RIGHT}", "gaussian")
    total = variance(logs.draws()) + logs.draws()[["sigma"]].to_numpy() ** 2
    assert_allclose(averages(logs, back_transform=True), 10 ** (line(logs.draws()) + np.log(10) * total / 2))
    assert_allclose(averages(logs), line(logs.draws()))
    roots = drawn(f"sqrt(y) ~ {RIGHT}", "gaussian")
    total = variance(roots.draws()) + roots.draws()[["sigma"]].to_numpy() ** 2
    assert_allclose(averages(roots, back_transform=True), line(roots.draws()) ** 2 + total, rtol=1e-7)


@pytest.mark.parametrize(
    ("left", "family", "link", "mean"),
    [
        ("yes", "binomial", "logit", special.expit),
        ("yes", "binomial", "cloglog", lambda eta: -np.expm1(-np.exp(min(eta, 99)))),
        ("y | trunc(lb = 1)", "poisson", None, lambda eta: np.exp(eta) / -np.expm1(-np.exp(eta))),
    ],
)
def test_quadrature_agrees_with_scipys(left, family, link, mean):
    result = drawn(f"{left} ~ {RIGHT}".replace("y |", "positive |"), family, link)
    assert_allclose(averages(result), normal_mean(mean, line(result.draws()), variance(result.draws())), rtol=1e-5)


@pytest.mark.parametrize("sd", [0.01, 3, 40])
def test_quadrature_holds_for_any_spread_of_the_groups(sd):
    data, priors = simulated("binomial"), {"sd(Intercept|site)": f"constant({sd})"}
    result = br.Model("y ~ x + (1 | site)", data, "binomial", priors=priors).sample_prior(4, 1, seed=1)
    assert_allclose(averages(result), normal_mean(special.expit, line(result.draws()), sd**2), rtol=1e-5)


def test_effects_in_another_parameters_formula_are_averaged_too():
    result = drawn("y ~ x + (1 | site); zero_prob ~ x + (1 | site)", "hurdle_poisson")
    draws = result.draws()
    sd, zero_sd = (draws[[f"sd({name}Intercept|site)"]].to_numpy() for name in ("", "zero_prob_"))
    zeros = normal_mean(special.expit, line(draws, "zero_prob_"), zero_sd**2)
    positive = normal_mean(lambda eta: np.exp(eta) / -np.expm1(-np.exp(eta)), line(draws), sd**2)
    assert_allclose(averages(result, parameter="zero_prob"), zeros, rtol=1e-5)
    assert_allclose(averages(result, parameter="mu"), np.exp(line(draws) + sd**2 / 2))
    assert_allclose(averages(result), (1 - zeros) * positive, rtol=1e-5)


def test_ordered_categories():
    result = drawn(f"three ~ {RIGHT}", "ordinal")
    draws = result.draws()
    gaps = [draws[[name]].to_numpy() - line(draws) for name in ("threshold[0|1]", "threshold[1|2]")]
    below = np.stack([normal_mean(special.expit, gap, variance(draws)) for gap in gaps], axis=-1)
    assert_allclose(averages(result), np.diff(below, prepend=0, append=1), rtol=1e-5)


@pytest.mark.parametrize(("outcome", "count"), [("three", 3), ("four", 4)])
def test_categories_in_no_order_against_simulated_groups(outcome, count):
    result = drawn(f"{outcome} ~ x + (1 | site)", "categorical", count=2)
    draws, scores = result.draws(), np.random.default_rng(1).normal(size=(count, GROUPS, 1, 1))
    odds = [line(draws, f"{k}_") + draws[[f"sd({k}_Intercept|site)"]].to_numpy() * scores[k] for k in range(1, count)]
    chances = special.softmax(np.stack([0 * odds[0], *odds], axis=-1), axis=-1)
    assert np.all(np.abs(averages(result) - chances.mean(axis=0)) < ERRORS * chances.std(axis=0) / np.sqrt(GROUPS))


def test_survival_in_the_population():
    data = simulated("gamma").assign(day=np.arange(200) % 5)
    result = br.Model(f"y ~ {RIGHT}", data, "lognormal", priors={"sigma": "uniform(0.2, 1)"}).sample_prior(6, 1, seed=3)
    draws = result.draws()
    scale = np.sqrt(variance(draws) + draws[["sigma"]].to_numpy() ** 2)
    expected = special.ndtr((line(draws) - np.log(3)) / scale)
    assert_allclose(result.survival(3, NEW, groups="average", point="mean").estimate, expected.mean(axis=0), rtol=1e-5)


@pytest.mark.parametrize(
    ("left", "family"), [("y", "poisson"), ("yes", "binomial"), ("three", "ordinal"), ("y", "zero_inflated_poisson")]
)
def test_a_slope_in_the_population_is_that_of_its_mean(left, family):
    result = drawn(f"{left} ~ {RIGHT}", family)
    up, down = (result.predict_draws(NEW + step, groups="average").mean(["draw", "row"]) for step in (1e-5, -1e-5))
    found = result.marginal_effects("x", over=NEW, groups="average", point="mean")
    assert_allclose(found.estimate, np.ravel(up - down) / 2e-5, rtol=1e-4)
    assert_allclose(result.means(over=NEW, groups="average").draws(), averages(result).mean(axis=1).reshape(6, -1))


def test_theory_allows_for_the_error_in_the_groups_spread():
    data = simulated("poisson", rows=600, group_sd=0.7).assign(site=np.arange(600) % 60)
    data["y"] = np.random.default_rng(2).poisson(
        np.exp(0.5 * data.x + np.random.default_rng(3).normal(size=60)[data.site])
    )
    model = br.Model("y ~ x + (1 | site)", data, "poisson")
    fit = model.glm()
    table, found = fit.tidy(), fit.predict(NEW, groups="average")
    b, sd = table.estimate, table.estimate["sd(Intercept|site)"]
    assert_allclose(found.estimate, np.exp(b.Intercept + b.x * X + sd**2 / 2))
    with unwarned():
        posterior = model.sample(seed=1).predict(NEW, groups="average")
    assert_allclose(found.std_error / found.estimate, posterior.std_error / posterior.estimate, rtol=0.15)
    pd.testing.assert_frame_equal(
        fit.means("x", at={"x": X}, groups="average").tidy().reset_index(drop=True), found.iloc[:, :4], rtol=1e-5
    )


def test_a_new_observation_from_the_population_is_from_a_new_group():
    model = br.Model("y ~ x + (1 | site)", simulated(group_sd=2))
    fit, posterior = model.reml(), model.sample(seed=1)
    stranger = NEW.assign(site="new")
    assert_allclose(
        *(
            t.iloc[:, :4]
            for t in (fit.predict(NEW, "prediction", groups="average"), fit.predict(stranger, "prediction"))
        )
    )
    found = posterior.predict(NEW, "prediction", groups="average")
    assert_allclose(found.std_error, posterior.predict(stranger, "prediction").std_error, rtol=0.05)
    draws = posterior.predict_draws(NEW, "prediction", groups="average").to_numpy()
    assert_allclose(draws.std(axis=0), found.std_error, rtol=0.06)
    assert stats.pearsonr(*draws.T)[0] < 0.2  # Each row has a group of its own, and they share only the parameters.


@pytest.mark.parametrize(
    ("formula", "family", "link", "options"),
    [
        ("positive ~ x; sigma ~ (1 | site)", "lognormal", None, {}),
        ("log(positive) ~ x; sigma ~ (1 | site)", "gaussian", None, {"back_transform": True}),
        ("positive ~ x + (1 | site)", "gamma", "inverse", {}),
    ],
)
def test_a_population_with_no_mean_is_refused(formula, family, link, options):
    with pytest.raises(br.BayesregError, match="population of groups is infinite"):
        averages(drawn(formula, family, link), **options)


def test_new_rows_need_the_slopes_columns_but_no_labels():
    result = drawn("y ~ x + (z | site)", "poisson")
    with pytest.raises(br.BayesregError, match="lack 'z'"):
        averages(result)
    with pytest.raises(br.BayesregError, match="Did you mean 'average'"):
        result.predict(groups="averaged")
    rows = result.predict(groups="average")
    assert_allclose(rows.iloc[:, :4], result.predict(result._spec.frame[["x", "z"]], groups="average").iloc[:, :4])
