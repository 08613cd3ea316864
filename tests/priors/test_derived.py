from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import ERRORS, FAMILIES, needs_reference, reference_data, simulated, unwarned

import bayesreg as br
from bayesreg.results.bayesian import Posterior

EARLIER, LATER = (simulated(rows=300, seed=seed).eval("x = x + 5") for seed in (1, 2))


@pytest.mark.parametrize("make", [lambda m: m.ols(), lambda m: m.bootstrap(seed=1), lambda m: m.sample(seed=1)])
def test_priors_keep_a_fits_estimates_errors_and_correlation(make):
    model = br.Model("y ~ x + g", EARLIER)
    result = make(model)
    table, priors = result.tidy(), result.to_priors(widen=3)
    assert_allclose(priors.tidy().estimate[:-1], table.estimate[:-1], rtol=0.01)
    assert_allclose(priors.tidy().std_error[:-1], 3 * table.std_error[:-1], rtol=0.01)
    assert np.exp(priors["sigma"].mu) == pytest.approx(table.estimate["sigma"], rel=0.01)
    assert priors["sigma"].sd == pytest.approx(3 * table.std_error["sigma"] / table.estimate["sigma"], rel=0.01)
    covariance = model.ols().covariance()
    expected = covariance.iloc[0, 1] / np.sqrt(covariance.iloc[0, 0] * covariance.iloc[1, 1])
    later = br.Model("y ~ x + g", LATER)
    assert later.with_priors(priors).sample_prior(seed=1).draws().corr().iloc[0, 1] == pytest.approx(expected, abs=0.02)
    apart = later.with_priors(result.to_priors(joint=False)).sample_prior(seed=1).draws().corr().iloc[0, 1]
    assert abs(apart) < ERRORS / np.sqrt(4000)


@pytest.mark.parametrize("family", FAMILIES)
def test_two_halves_in_turn_match_the_whole(family):
    data = simulated(family, rows=600)
    whole = br.Model("y ~ x + g", data, family)
    first = whole.with_data(data[:300]).sample(seed=1)
    second, expected = (
        br.Model("y ~ x + g", data[300:], family, priors=first.to_priors()).sample(seed=2).tidy(),
        whole.sample(seed=3).tidy(),
    )
    assert_allclose((second.estimate - expected.estimate) / expected.std_error, 0, atol=0.2)
    assert_allclose(second.std_error, expected.std_error, rtol=0.1)


def test_a_posterior_that_bends_is_followed_by_a_mixture():
    """Sigma and nu lie along a curved ridge, whose ends one normal would miss."""
    posterior = br.Model("y ~ x", simulated("student", rows=150), "student").sample(seed=1)
    drawn = br.Model("y ~ x", LATER, "student", priors=posterior.to_priors()).sample_prior(5000, seed=1).draws()

    def bend(draws):
        return np.mean(stats.zscore(np.log(draws.sigma)) * stats.zscore(np.log(draws.nu)) ** 2)

    error = np.sqrt(3 / 1500)  # Of a mean of about 1,500 effective draws, whose variance is near 3.
    assert abs(bend(posterior.draws())) > 2 * error
    assert bend(drawn) == pytest.approx(bend(posterior.draws()), abs=2 * error)


@pytest.mark.parametrize("joint", [True, False])
def test_overriding_a_term_leaves_the_others_their_joint_marginal(joint):
    priors = br.Model("y ~ x + g", EARLIER).ols().to_priors(joint=joint)
    changed = br.Model("y ~ x + g", LATER, priors=priors | {"g": "laplace(0, 1)"}).priors
    assert changed["g[T.b]"] == changed["g[T.c]"] == br.Laplace(0, 1)
    assert changed["x"].sd == pytest.approx(priors["x"].sd)
    kept = ["Intercept", "x", "sigma"] if joint else []
    assert_allclose(changed.correlation(), priors.correlation().loc[kept, kept])


@pytest.mark.parametrize(
    "right", ["center(x)", "scale(x)", "poly(x, 2)", "ns(x, 3)", "I(x - mean(x))", "x + g", "I(x + 1e9)"]
)
def test_priors_keep_their_meaning_through_a_file_and_onto_other_rows(right, tmp_path):
    fit = br.Model(f"y ~ {right}", EARLIER).ols()
    path = fit.to_priors().save(tmp_path / "new folder" / "priors.toml")
    other = LATER.assign(x=LATER.x * 2 + 3, g=pd.Categorical(LATER.g, list("cba")))
    new = {"x": [4, 6], "g": ["a", "c"]}
    expected, found = (
        fit.predict(new),
        br.Model(f"y ~ {right}", other, priors=path).sample_prior(seed=1).predict(new, point="mean"),
    )
    assert_allclose((found.estimate - expected.estimate) / expected.std_error, 0, atol=ERRORS / np.sqrt(4000))
    assert_allclose(found.std_error, expected.std_error, rtol=ERRORS / np.sqrt(8000))


def test_levels_may_come_and_go_but_not_the_baseline():
    priors = br.Model("y ~ g", EARLIER).ols().to_priors()
    later = br.Model("y ~ g", LATER.replace({"g": {"b": "A new one"}}), priors=priors).priors
    assert set(later) == {"Intercept", "g[T.c]", "g[T.A new one]", "sigma"}
    assert later["g[T.c]"].mu == priors["g[T.c]"].mu
    with pytest.raises(br.PriorError, match="'a' as the baseline"):
        br.Model("y ~ g", LATER.query("g != 'a'"), priors=priors)


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        (("y ~ x",), ("log(y + 9) ~ x",), "outcome"),
        (("y ~ x",), ("y ~ x", "student"), "family"),
        (("y ~ x",), ("y ~ x + offset(z)",), "offset"),
        (("y ~ x + z",), ("y ~ x",), "'z' matches no parameter"),
        (("y ~ g",), ("y ~ relevel(g, 'b')",), "matches no parameter"),
        (("y ~ poly(x, 2)",), ("y ~ poly(x, 2, raw = TRUE)",), "matches no parameter"),
        (("y ~ 0 + g",), ("y ~ g",), "matches no parameter"),
        (("y ~ x + x:g",), ("y ~ x:g",), "matches no parameter"),
        (("I(y > 4) ~ x", "binomial"), ("I(y > 4) ~ x", "binomial", "probit"), "link"),
        (("I(y - z) ~ x",), ("I(z - y) ~ x",), "outcome"),
    ],
)
def test_priors_are_never_applied_to_another_meaning(before, after, words):
    data = EARLIER.eval("y = y + 2.5")
    priors = br.Model(before[0], data, *before[1:]).glm().to_priors()
    with pytest.raises(br.PriorError, match=words), unwarned():
        br.Model(after[0], LATER, *after[1:], priors=priors)


def test_contrasts_over_other_levels_and_another_event_are_refused():
    with pytest.raises(br.PriorError, match="contrasts mean something else"):
        br.Model("y ~ C(g, Sum)", LATER.query("g != 'b'"), priors=br.Model("y ~ C(g, Sum)", EARLIER).ols().to_priors())
    answers = np.where(EARLIER.z > 0, "yes", "no")
    priors = br.Model("v ~ x", EARLIER.assign(v=answers), "binomial").glm().to_priors()
    with pytest.raises(br.PriorError, match="event yes, not no"):
        br.Model("v ~ x", LATER.assign(v=pd.Categorical(answers, ["yes", "no"])), "binomial", priors=priors)


@pytest.mark.parametrize(
    "rows",
    [
        EARLIER,
        EARLIER[::-1].round(12),
        EARLIER[:30],
        pd.concat([EARLIER[:150], LATER[:150]]),
        pd.concat([EARLIER, LATER]),
    ],
)
def test_fitting_the_priors_own_rows_again_is_warned_of(rows):
    with pytest.warns(br.PriorWarning, match="count twice"):
        br.Model("y ~ x + g", rows, priors=br.Model("y ~ x + g", EARLIER).ols().to_priors())


def test_rows_from_far_back_in_a_chain_are_warned_of(tmp_path):
    priors = None
    for rows in (EARLIER, LATER, simulated(seed=3).eval("x = x + 5")):
        model = br.Model("y ~ x + g", rows, priors=priors)
        priors = br.load(model.sample(seed=1).save(tmp_path / "fit.bayesreg")).to_priors().save(tmp_path / "p.toml")
    assert "800 rows" in repr(br.Priors.load(priors))
    for rows in (EARLIER, LATER):
        with pytest.warns(br.PriorWarning, match="About 300 of these 300 rows"):
            br.Model("y ~ x + g", rows, priors=priors)
    # Neither of these has seen the earlier rows' outcomes, and a warning would raise.
    br.Model("y ~ x + g", EARLIER, priors=model.ols().to_priors())
    br.Model("y ~ x", LATER, priors=br.Model("y ~ x", LATER).sample_prior(seed=1).to_priors())


def test_rows_shared_by_chance_are_not():
    samples = [simulated("poisson", rows=300, seed=seed) for seed in range(100)]
    priors = br.Model("y ~ g", samples[0], "poisson").glm().to_priors()
    assert all(br.Model("y ~ g", sample, "poisson", priors=priors) for sample in samples[1:])  # A warning would raise.
    with pytest.warns(br.PriorWarning, match="count twice"):
        br.Model("y ~ g", samples[0], "poisson", priors=priors)


@pytest.mark.parametrize(
    ("priors", "words"),
    [
        ({"x": "normal(-3, 0.2)"}, r"x: the prior says -3 ± 0.2, the data alone 0\.\d+ ± 0\.0\d+"),
        ({"x": "uniform(-2, -1)"}, "x: the prior says"),
        ({"sigma": "lognormal(2, 0.1)"}, "sigma: the prior says"),
    ],
)
def test_a_prior_far_from_the_data_is_warned_of_with_both_positions(priors, words):
    with unwarned(br.ConvergenceWarning), pytest.warns(br.PriorWarning, match=words):
        assert "conflict" in repr(br.Model("y ~ x", LATER, priors=priors).sample(seed=1))


def test_a_conflict_that_only_the_correlation_shows_is_warned_of():
    priors = br.Model("y ~ x", EARLIER).ols().to_priors()
    with pytest.warns(br.PriorWarning, match="joint prior; at the predictors' means"):
        assert br.Model("y ~ x", LATER.eval("y = y + 0.5"), priors=priors).sample(seed=1).diagnose().ok


def test_a_conflict_that_group_effects_could_absorb_is_warned_of():
    with pytest.warns(br.PriorWarning, match="Intercept: the prior says 20"):
        br.Model("y ~ x + (1 | site)", LATER, priors={"Intercept": "normal(20, 0.1)"}).sample(seed=1)


@needs_reference
@pytest.mark.parametrize("widen", [1, 3])
def test_priors_from_bikes_2011_conflict_with_2012(widen):
    priors = (
        br.Model("rides ~ I(temp - 21)", reference_data("bikes", "year == 2011")).bootstrap(seed=1).to_priors(widen)
    )
    with pytest.warns(br.PriorWarning, match="conflict.*Intercept"):
        br.Model("rides ~ I(temp - 21)", reference_data("bikes", "year == 2012"), priors=priors).sample(seed=1)


@pytest.mark.parametrize("prior", ["normal(1, 2)", "cauchy(1, 2)", "student_t(2, 1, 2)", "lognormal(0, 5)"])
def test_a_hypothesis_on_prior_draws_is_summarised_as_in_tidy(prior):
    draws = br.Model("y ~ x", simulated(), priors={"x": prior}).sample_prior(seed=1)
    for term in ("x", "sigma", "Intercept"):
        assert_allclose(draws.hypothesis(f"{term} = 0"), draws.tidy().loc[term])


def test_chains_that_failed_their_diagnosis_give_priors_with_a_warning_or_not_at_all():
    model = br.Model("y ~ x", EARLIER)
    with unwarned():
        short, sound = model.sample(40, seed=1), model.sample(seed=1)
    with pytest.warns(br.ConvergenceWarning, match=r"to_priors\(\) rests on draws that failed their diagnosis"):
        short.to_priors()
    trace = sound._chains.trace.copy()
    trace[0, :, 1] += 3
    with pytest.raises(br.FitError, match=r"to_priors\(\) needs.*did not converge"):
        Posterior(sound._spec, replace(sound._chains, trace=trace), sound._record).to_priors()
