"""Residuals and checks of ratings, choices, censored outcomes, hurdles, known errors and tables of counts."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesreg as br
from bayesreg.analysis import calibration
from bayesreg.families.response import LEFT

ERRORS = 4.5
TIMES = pd.DataFrame({
    "t": [5, 8, 12, 3, 20, 15, 9, 30], "e": [1, 0, 1, 1, 0, 1, 1, 0], "x": [0, 0, 1, 0, 1, 1, 0, 1],
    "kind": [0, 1, 2, -1, 1, 2, 0, 0],
}).eval("end = 1.5 * t")  # fmt: skip


def predictors(rng, rows):
    return pd.DataFrame({"x": rng.normal(size=rows), "z": rng.normal(size=rows), "f": rng.choice(["a", "b"], rows)})


def lifetimes(rng, rows=150, curve=0.0, spread=0.0):
    """About three quarters are censored."""
    d = predictors(rng, rows)
    noise = np.log(rng.exponential(size=rows)) / 1.5 * np.exp(spread * (d.f == "b"))
    time, limit = np.exp(0.7 * d.x + curve * d.x**2 + noise), rng.exponential(0.5, rows)
    return br.Model("Surv(t, e) ~ x + f", d.assign(t=np.minimum(time, limit), e=time <= limit), "weibull")


def capped_counts(rng, rows=150, extra=0.0):
    d = predictors(rng, rows)
    y, limit = rng.poisson(np.exp(1 + 0.5 * d.x + extra * rng.normal(size=rows))), rng.integers(0, 5, rows)
    return br.Model("y | cens(c) ~ x", d.assign(y=np.minimum(y, limit), c=1 * (y > limit)), "poisson")


def amounts(rng, rows=150, spread=0.0, zeros=0.0):
    d = predictors(rng, rows)
    y = np.exp(0.5 * d.x + rng.normal(size=rows) * np.exp(spread * d.z))
    return br.Model("y ~ x + z", d.assign(y=y * (rng.random(rows) > special.expit(zeros * d.x))), "hurdle_lognormal")


def proportions(rng, rows=150):
    d = predictors(rng, rows)
    latent, mean = d.x + rng.logistic(size=rows), special.expit(d.x)
    y = np.select([latent < -1, latent > 1.5], [0, 1], rng.beta(8 * mean, 8 * (1 - mean)))
    return br.Model("y ~ x + z", d.assign(y=y), "ordered_beta")


def ratings(rng, rows=150, cuts=(-4, -3, 0, 1, 4), uneven=0.0, group_sd=0.0):
    d = predictors(rng, rows).assign(g=np.arange(rows) % 20)
    latent = d.x + group_sd * rng.normal(size=20)[d.g] + rng.logistic(size=rows) * np.exp(uneven * d.z)
    formula = "y ~ x + z + f + (1 | g)" if group_sd else "y ~ x + z + f"
    return br.Model(formula, d.assign(y=1 + np.digitize(latent, cuts)), "ordinal")


def choices(rng, rows=150, curve=0.0):
    d = predictors(rng, rows)
    utilities = np.column_stack([0 * d.x, d.x, d.z + curve * d.x**2]) + rng.gumbel(size=(rows, 3))
    return br.Model("y ~ x + z", d.assign(y=np.array(["bus", "car", "max"])[utilities.argmax(axis=1)]), "categorical")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(
    ("left", "family", "in_r"),
    [  # residuals(survreg(Surv(t, e) ~ x, dist = family), "deviance"), and with type = "interval"
        ("Surv(t, e)", "weibull", [-0.81601, 1.4718, -1.43333, -1.53897, 0.96657, -1.12901, 0.3563, 1.5031]),
        ("Surv(t, e)", "lognormal", [-0.4089, 1.48098, -1.11344, -1.3195, 1.04316, -0.71566, 0.63889, 1.54843]),
        ("t | cens(kind, end)", "lognormal",
         [-0.30551, 1.62603, -0.83234, -2.17319, 1.01532, -0.40308, 0.85582, 0.5549]),
    ],
)  # fmt: skip
def test_censored_deviance_residuals_are_those_of_survreg(left, family, in_r):
    np.testing.assert_allclose(br.Model(f"{left} ~ x", TIMES, family).glm().residuals("deviance"), in_r, atol=1e-4)


@pytest.mark.parametrize(
    ("make", "kind", "cause"),
    [
        (lifetimes, "response", "t is censored in"), (lifetimes, "pearson", "t is censored in"),
        (ratings, "response", "not numbers"), (choices, "deviance", "no order"), (amounts, "deviance", "has parts"),
    ],
)  # fmt: skip
def test_residuals_with_no_meaning_are_refused(make, kind, cause, rng):
    with pytest.raises(br.BayesregError, match=f"no {kind} residuals.*{cause}"):
        make(rng).glm().residuals(kind)


@pytest.mark.parametrize("make", [lifetimes, capped_counts, amounts, proportions, ratings, choices])
@pytest.mark.study
def test_the_tests_keep_their_size(make, rng):
    fits = 30
    tables = [make(rng).glm().check_residuals(simulations=200, seed=seed).table for seed in range(fits)]
    alarms = (pd.concat([table.p_value for table in tables], axis=1) < 0.05).sum(axis=1)
    assert alarms.max() <= stats.binom.isf(1e-5, fits, 0.05)


@pytest.mark.parametrize(
    ("make", "fault", "advice"),
    [
        (lifetimes, {"curve": 0.4}, r"Curvature: .* square of x"),
        (lifetimes, {"spread": 0.7}, r'Unequal spread: .*"shape ~ f"'),
        (capped_counts, {"extra": 0.8}, r"Dispersion: .*negative_binomial"),
        (amounts, {"spread": 0.4}, r'Unequal spread: .*"sigma ~ z"'),
        (amounts, {"zeros": 1.0}, r'Unequal zeros: .*"zero_prob ~ x"'),
        (ratings, {"uneven": 0.5}, r"Proportional odds: the effect of z .*family='categorical'"),
        (choices, {"curve": 0.7}, r"Curvature: the residuals of 'max' .* square of x"),
    ],
)
def test_the_first_advice_names_the_fault(make, fault, advice, rng):
    assert (
        pd.Series(make(rng, 1500, **fault).glm().check_residuals(simulations=200).advice[:1]).str.match(advice).item()
    )


def test_rows_sorted_by_their_status_are_not_taken_for_a_series(rng):
    frame = lifetimes(rng, 400)._spec.frame.sort_values("e")
    assert "seem to be sorted" in str(br.Model("Surv(t, e) ~ x + f", frame, "weibull").glm().check_residuals())


def test_heterogeneity_is_cochrans_q():
    d = pd.DataFrame({"y": [0.1, 0.5, -0.2, 0.9, 0.3, 0.05, 0.7], "s": [0.1, 0.2, 0.15, 0.3, 0.1, 0.25, 0.2]})
    checks = br.Model("y | se(s) ~ 1", d).glm().check_residuals()
    # rma(y, sei = s, method = "EE") in metafor gives QE and QEp.
    np.testing.assert_allclose(checks.table.loc["heterogeneity"], [23.235929 / 6, 1, 7.2119052e-4], rtol=1e-6)
    assert "se(s, sigma = TRUE)" in checks.advice[0]
    assert "(1 | study)" in checks.advice[0]
    assert "heterogeneity" not in br.Model("y | se(s, sigma = TRUE) ~ 1", d).glm().check_residuals().table.index


def test_proportional_odds_agree_with_the_likelihood_ratio():
    fit = br.Model("Sat | weights(Freq) ~ Infl + Type + Cont", br.datasets.load("housing"), "ordinal").glm()
    # nominal_test(clm(Sat ~ Infl + Type + Cont, weights = Freq)) gives Type 5.733737 on 3 df, and Cont much the same
    # p-value. The score and the likelihood ratio differ by a share of the order of sqrt(statistic / cases).
    checks = fit.check_residuals()
    found = checks.table.loc["proportional odds"]
    assert 3 * found.observed == pytest.approx(5.733737, rel=(5.733737 / 1681) ** 0.5)
    assert found.p_value == pytest.approx(3 * stats.chi2.sf(3 * found.observed, 3))
    assert "effect of Type" in str(checks)


def test_proportional_odds_are_tested_beside_group_terms(rng):
    model = ratings(rng, 600, (-1.5, 0, 1.5), uneven=0.7, group_sd=1.5)
    advice = model.sample(seed=1, sampler="laplace").check_residuals().advice
    assert any(each.startswith("Proportional odds: the effect of z") for each in advice)


def test_a_rating_is_named_by_its_label(rng):
    model = ratings(rng)
    fit, y = model.glm(), model._spec.frame.y
    for stat, observed in [(3, np.mean(y == 3)), ("3", np.mean(y == 3)), ("mean", y.mean()), (max, y.max())]:
        assert fit.predictive_check(stat, draws=20).observed == pytest.approx(observed)
    with pytest.raises(br.BayesregError, match="must be a category of y"):
        fit.predictive_check(0)


def test_a_label_comes_before_a_statistic_of_that_name(rng):
    model = choices(rng)
    fit, y = model.glm(), model._spec.frame.y
    assert fit.predictive_check("max", draws=20).observed == np.mean(y == "max")
    assert fit.predictive_check(lambda y: np.sum(y == "car"), draws=20).observed == np.sum(y == "car")
    with pytest.raises(br.BayesregError, match="'bus', 'car'"):
        fit.predictive_check("mean")


def test_replicates_are_censored_as_the_data_were(rng):
    d = predictors(rng, 200).eval("y = x + z")
    fit = br.Model("y | cens(c) ~ x", d.assign(y=d.y.clip(lower=0), c=-1 * (d.y < 0))).glm()
    assert np.all(fit.predictive_check("min", draws=50).replicated == 0)
    censored = fit.predictive_check("censored", draws=200)
    assert censored.observed == np.mean(d.y < 0)
    assert abs(censored.replicated.mean() - censored.observed) < censored.replicated.std()
    with pytest.raises(br.BayesregError, match="y is censored"):
        fit.predictive_check("dispersion")


def test_a_table_is_checked_as_its_cases_are():
    table = br.datasets.load("housing")
    cases = table.loc[table.index.repeat(table.Freq)]
    counted, repeated = (
        br.Model(f"{left} ~ Infl", d, "ordinal") for left, d in [("Sat | weights(Freq)", table), ("Sat", cases)]
    )
    tests = counted.glm().check_residuals().table
    pd.testing.assert_frame_equal(tests, repeated.glm().check_residuals().table.loc[tests.index], rtol=1e-4)
    pd.testing.assert_frame_equal(counted.prior_worth(), repeated.prior_worth(), rtol=1e-4)
    assert len(counted.glm().residuals("quantile")) == len(table)


@pytest.mark.parametrize("scale", [1, 0.03, 1e7])
def test_shares_are_simulated_for_any_frequencies(scale):
    """Both the estimate and the new cases add a binomial's variance."""
    table = br.datasets.load("housing").eval(f"w = Freq * {scale}")
    fit, draws = br.Model("Sat | weights(w) ~ 1", table, "categorical").glm(), 2000
    check, share = fit.predictive_check("High", draws=draws), 668 / 1681
    assert check.observed == pytest.approx(share)
    assert check.replicated.var() == pytest.approx(
        2 * share * (1 - share) / table.w.sum(), rel=ERRORS * (2 / draws) ** 0.5
    )
    if scale != 1:
        with pytest.raises(br.BayesregError, match=r"check_residuals\(\) needs single cases"):
            fit.check_residuals()


def test_the_priors_summary_gives_categories_by_label(rng):
    prior = choices(rng).sample_prior(draws=100, seed=1)
    assert prior.predictive_summary().index.tolist() == ["bus", "car", "max"]
    assert prior.predictive_summary().sum() == pytest.approx(1)
    with pytest.raises(br.BayesregError, match="has categories"):
        prior.predictive_summary((0, 1))


def test_the_priors_summary_counts_cases():
    d = pd.DataFrame({"x": [0, 1], "w": [3e9, 1e9]})
    priors = {"Intercept": "normal(0, 1)", "x": "normal(100, 1)", "sigma": "constant(1)"}
    summary = br.Model("y | weights(w) ~ x", d, priors=priors).sample_prior(seed=1).predictive_summary((None, 50))
    assert summary.share_above == pytest.approx(0.25)


@pytest.mark.parametrize("family", ["ordinal", "categorical"])
def test_priors_have_a_worth_under_separation(family):
    d = pd.DataFrame({"x": np.arange(30), "y": np.arange(30) // 10})
    assert np.isfinite(br.Model("y ~ x", d, family).prior_worth().rows.filter(regex="x$")).all()


def test_calibration_censors_each_data_set_at_the_studys_limit(rng):
    d = predictors(rng, 40).eval("y = x + z")
    spec = br.Model("y | cens(c) ~ x", d.assign(y=d.y.clip(lower=0), c=-1 * (d.y < 0)))._spec
    responses = [calibration._Simulation(spec, None)._simulate(rng)[1] for _ in range(10)]
    assert all(np.array_equal(each.censoring == LEFT, each.y == 0) for each in responses)
    assert len({each.censoring.sum() for each in responses}) > 1


def test_the_datas_curve_is_kaplan_meiers():
    (panel,) = br.Model("Surv(t, e) ~ x", TIMES, "weibull").glm().plot.ppc(draws=5).axes
    *simulated, data = panel.lines
    expected = stats.ecdf(stats.CensoredData.right_censored(TIMES.t, TIMES.e == 0)).sf
    assert len(simulated) == 5
    np.testing.assert_allclose(data.get_ydata()[1:], expected.evaluate(data.get_xdata()[1:]))
    assert data.get_xdata()[-1] == 30


def test_shares_are_drawn_by_label():
    fit = br.Model("Sat | weights(Freq) ~ Infl", br.datasets.load("housing"), "ordinal").glm()
    (panel,) = fit.plot.ppc().axes
    assert [label.get_text() for label in panel.get_yticklabels()] == ["Low", "Medium", "High"]
    np.testing.assert_allclose([bar.get_width() for bar in panel.patches], np.array([567, 446, 668]) / 1681)
    with pytest.raises(br.BayesregError, match="is for numbers.*try 'shares'"):
        fit.plot.ppc("rootogram")


def test_residual_plots_of_a_censored_outcome_are_of_quantile_residuals(rng):
    fit = lifetimes(rng).glm()
    drawn = fit.plot.residuals().axes[0].collections[0].get_offsets()[:, 1]
    np.testing.assert_allclose(drawn, special.ndtri(fit.residuals("quantile")))
    reference = fit.plot.quantile_residuals(reference=True).axes[1].collections[0].get_offsets()[:, 1]
    assert stats.kstest(np.asarray(reference), "uniform").pvalue > 1e-5
    with pytest.raises(br.BayesregError, match="one for each category"):
        choices(rng).glm().plot.residuals()
