"""Survival, hazard ratios and the data's own curve, against R's survival package and closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesreg as br
from bayesreg.analysis.observed_survival import observed_survival

LUNG = br.datasets.load("lung")
MODEL = br.Model("Surv(time, status) ~ age + sex", LUNG, "weibull")
NEW = pd.DataFrame({"age": [60, 70], "sex": ["male", "female"]}, index=["a", "b"])
ENDS = ["estimate", "lower", "upper"]


def test_theory_agrees_with_survreg():
    """survreg(Surv(time, status) ~ age + sex, lung), with the delta method on its vcov."""
    fit = MODEL.glm()
    ratios = [[1.01638773, 0.99824822, 1.03485686], [1.6598214, 1.1963393, 2.3028642]]
    np.testing.assert_allclose(fit.hazard_ratios()[ENDS], ratios, rtol=1e-5)
    at_a_year = [[0.37842544, 0.30605039, 0.45044346], [0.50218783, 0.39394403, 0.60092721]]
    np.testing.assert_allclose(fit.survival(365, NEW)[ENDS], at_a_year, rtol=1e-5)


@pytest.mark.parametrize("method", ["sample", "sample_prior", "bootstrap"])
def test_draws_give_the_quantiles_of_the_closed_forms(method):
    result = getattr(MODEL, method)(**{"resamples": 60} if method == "bootstrap" else {}, seed=1)
    draws = result.draws()
    scale = np.exp(draws["Intercept"] + 70 * draws["age"])
    lasting = stats.weibull_min.sf(200, draws["shape"], scale=scale)
    found = result.survival([100, 200], NEW, 0.8).loc[("b", 200), ["lower", "upper"]]
    np.testing.assert_allclose(found, np.quantile(lasting, [0.1, 0.9]), atol=1e-12)
    ratios = np.exp(-draws["shape"] * draws["age"])
    np.testing.assert_allclose(result.hazard_ratios(0.8).loc["age", ENDS[1:]], np.quantile(ratios, [0.1, 0.9]))


def test_a_cluster_bootstrap_stays_between_zero_and_one():
    rows = LUNG.assign(site=np.arange(len(LUNG)) % 5)
    result = MODEL.with_data(rows).bootstrap(60, seed=1, cluster="site")
    table = result.survival([5, 365, 2000], NEW)
    assert ((table.lower >= 0) & (table.lower <= table.estimate) & (table.upper <= 1)).all()
    assert (result.hazard_ratios().lower > 0).all()


def test_every_row_and_time_has_its_line():
    table = MODEL.glm().survival([-1, 0, 1e9], NEW.assign(age=[60, np.nan]))
    assert table.index.names == ["row", "time"]
    np.testing.assert_array_equal(table.loc["a", ENDS].T, [[1, 1, 0]] * 3)
    assert table.loc["b"].isna().all(axis=None)
    assert len(MODEL.glm().survival([100, 200])) == 2 * len(LUNG)


def test_survival_counts_from_the_origin_and_needs_no_entry():
    rows = LUNG.assign(entry=np.where(LUNG.time > 100, 100, 0))
    fit = br.Model("Surv(entry, time, status) ~ 1; sigma ~ sex", rows, "lognormal").glm()
    values = fit.tidy().estimate
    expected = stats.lognorm.sf(50, np.exp(values["sigma_Intercept"]), scale=np.exp(values["Intercept"]))
    assert fit.survival(50, {"sex": ["female"]}).estimate.item() == pytest.approx(expected)
    assert fit.survival(50).estimate[(rows.sex == "female").to_numpy()].to_numpy() == pytest.approx(expected)


def test_a_count_lasts_if_it_is_strictly_above():
    fit = br.Model("I(time %/% 100) | cens(status == 1) ~ 1", LUNG, "poisson").glm()
    expected = stats.poisson.sf([-1, 0, 2, 2], np.exp(fit.tidy().estimate.item()))
    np.testing.assert_allclose(fit.survival([-1, 0, 2, 2.5], {}).estimate, expected)


def test_a_level_without_events_has_no_interval_and_costs_the_others_nothing():
    rows = LUNG.assign(kind=np.where((LUNG.status == 1) & (LUNG.age < 50), "spared", "other"))
    with pytest.warns(br.ConvergenceWarning):
        fit = br.Model("Surv(time, status) ~ kind + age", rows, "weibull").glm()
    rest = br.Model("Surv(time, status) ~ age", rows[rows.kind == "other"], "weibull").glm()
    table = fit.survival(365, {"kind": ["other", "spared"], "age": [60, 60]})
    np.testing.assert_allclose(table.iloc[0], rest.survival(365, {"age": [60]}).iloc[0], rtol=1e-3)
    np.testing.assert_allclose(fit.hazard_ratios().loc["age"], rest.hazard_ratios().loc["age"], rtol=1e-3)
    assert np.isnan([table.lower.iloc[1], fit.hazard_ratios().lower.iloc[0]]).all()


@pytest.mark.parametrize(
    ("formula", "family", "ask", "words"),
    [
        ("time ~ age", "gamma", lambda fit: fit.survival, "needs a time to an event"),
        ("time ~ age", "lognormal", lambda fit: fit.hazard_ratios, "only under the weibull"),
        ("time ~ age; shape ~ sex", "weibull", lambda fit: fit.hazard_ratios, "shape has a formula"),
        ("time ~ 0 + sex", "weibull", lambda fit: fit.hazard_ratios(), "no coefficient of this formula does"),
        ("time ~ age", "weibull", lambda fit: fit.survival(NEW), "New rows come second"),
        ("time ~ age", "weibull", lambda fit: fit.survival([1, np.nan]), "finite number"),
        ("time ~ age", "weibull", lambda fit: fit.plot.survival("age"), "at most 36 values"),
    ],
)
def test_refusals(formula, family, ask, words):
    with pytest.raises(br.BayesregError, match=words):
        ask(br.Model(formula, LUNG, family).glm())


def observed(left, rows, times):
    response = br.Model(f"{left} ~ 1", rows, "weibull")._spec.response
    return observed_survival(response, discrete=False, least=0).at(np.array(times))


def test_kaplan_meier_agrees_with_survfit():
    expected = [0.86396897, 0.40924162, 0.14239151]  # survfit(Surv(time, status) ~ 1, lung)
    np.testing.assert_allclose(observed("Surv(time, status)", LUNG, [100, 365, 700]), expected, rtol=1e-7)
    # survfit(Surv(entry, time, status) ~ 1, lung, weights = age)
    late = LUNG.assign(entry=np.where(LUNG.age % 2, LUNG.time // 2, 0))
    found = observed("Surv(entry, time, status) | weights(age)", late, [100, 365, 700])
    np.testing.assert_allclose(found, [0.762825319, 0.321627760, 0.107655489], rtol=1e-7)


def test_turnbull_agrees_with_survfit():
    """survfit(Surv(start, end, type = "interval2") ~ 1), which stops once a step moves it by less than 5e-5."""
    width, died = 60 + 30 * (LUNG.age % 3), LUNG.status == 2
    start = np.where(died, LUNG.time // width * width, LUNG.time)
    kind = np.select([~died, start == 0], ["right", "left"], "interval")
    rows = pd.DataFrame({"start": np.where(start == 0, width, start), "end": start + width, "kind": kind})
    found = observed("start | cens(kind, end)", rows, [120, 360, 720])
    np.testing.assert_allclose(found, [0.84676721, 0.42663609, 0.11878279], atol=1e-3)
