"""Predictions where the mean does not follow the link, or rows are censored, cut off, weighted or of known error."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import bayesreg as br
from bayesreg.analysis.group_effects import intraclass_correlation, unpooled_effects
from bayesreg.analysis.prediction import prediction_table
from bayesreg.analysis.sample import Sample, as_sample
from bayesreg.analysis.spread import Summary
from bayesreg.analysis.summaries import bayesian_r_squared
from tests.support import unwarned

NEW = pd.DataFrame({"x": [-1.0, 1.0]})


def simulated(rows=300):
    rng = np.random.default_rng(0)
    x, g = rng.uniform(-1, 1, rows), np.arange(rows) % 6
    time, event = np.exp(1 + x / 2 + rng.normal(size=rows) / 2), rng.integers(0, 2, rows)
    count, y = rng.poisson(time), x + rng.normal(size=rows)
    columns = {"x": x, "g": g, "time": time, "event": event, "entry": time * rng.random(rows), "count": count, "y": y}
    columns |= {"spent": time * (rng.random(rows) > 0.3), "share": np.clip(0.5 + y / 3, 0, 1), "yes": 1 * (y > 1)}
    columns |= {"s": rng.uniform(0.5, 1, rows), "w": rng.integers(1, 5, rows), "n": 20, "low": y - rng.random(rows)}
    return pd.DataFrame(columns)


DATA = simulated()


def glm(formula, family="gaussian", link=None, data=DATA):
    with unwarned():
        return br.Model(formula, data, family, link).glm()


def drawn_at(model, values):
    """A sample that holds these values of the parameters, with every group effect at zero."""
    spec = model._spec
    row = np.pad([values[label] for label in spec.labels], (0, spec.blocks.size - len(spec.labels)))
    return Sample(spec, np.tile(row, (2, 1)), spec.family, 0)


def test_a_weibull_mean_carries_the_shapes_uncertainty():
    """By the delta method on the log, from survreg(Surv(time, status) ~ age, lung) and its vcov."""
    table = glm("Surv(time, status) ~ age", "weibull", data=br.datasets.load("lung")).predict({"age": [60]})
    assert_allclose(table.iloc[0, :4].astype(float), [398.78290, 25.753612, 351.37065, 452.59273], rtol=1e-4)


def test_a_hurdles_mean_is_that_of_pscl():
    """predict(hurdle(Days ~ Eth | Sex, data = quine, dist = "negbin"), new)"""
    fit = glm("Days ~ Eth; zero_prob ~ Sex", "hurdle_negative_binomial", data=br.datasets.load("quine"))
    assert_allclose(fit.predict({"Eth": ["A", "N"], "Sex": ["F", "M"]}).estimate, [20.736217, 12.358373], rtol=1e-5)


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("time ~ x; sigma ~ x", "lognormal"),
        ("count ~ x", "hurdle_poisson"),
        ("spent ~ x; zero_prob ~ x", "hurdle_gamma"),
        ("share ~ x", "ordered_beta"),
        ("I(count + 1) | trunc(lb = 1) ~ x", "negative_binomial"),
        ("share | trunc(lb = -0.1, ub = 1.1) ~ x", "gaussian"),
    ],
)
def test_theorys_errors_and_slopes_are_those_of_the_mean_itself(formula, family):
    fit = glm(formula, family)
    spec, rows = fit._spec, fit._inference.new_rows(NEW, fit._inference.quantity("mean", False))
    mean, error, _ = fit._fit.linearized(lambda values: spec.distribution(values, rows.encoded, rows.response).mean().T)
    assert_allclose(fit.predict(NEW)[["estimate", "std_error"]], np.column_stack([mean, error]), rtol=1e-4)
    ahead, behind = (fit.predict(DATA.assign(x=DATA.x + step)).estimate.mean() for step in (1e-4, -1e-4))
    assert_allclose(fit.marginal_effects().estimate, (ahead - behind) / 2e-4, rtol=1e-5)


def test_a_truncated_mean_stays_within_its_bounds():
    table = glm("share | trunc(lb = -0.1, ub = 1.1) ~ x").predict({"x": [-300.0, 300.0]})
    assert ((table.lower > -0.1) & (table.lower < table.estimate) & (table.upper < 1.1)).all()


def test_a_truncated_log_goes_back_to_its_own_units():
    fit = glm("log(time) | trunc(ub = 3) ~ 1", data=DATA[DATA.time < np.exp(3)])
    mu, sigma = fit.tidy().estimate
    expected = stats.truncnorm(-np.inf, (3 - mu) / sigma, mu, sigma).expect(np.exp)
    assert_allclose(fit.predict({}, back_transform=True).estimate, expected, rtol=1e-6)


@pytest.mark.parametrize(("formula", "family"), [("spent ~ x", "hurdle_lognormal"), ("share ~ x", "ordered_beta")])
@pytest.mark.parametrize("level", [0.3, 0.98])
def test_a_new_observations_limits_may_be_atoms(formula, family, level):
    fit = glm(formula, family)
    sample, quantity = as_sample(fit._fit, 50, 0), fit._inference.quantity("prediction", False)
    rows = fit._inference.new_rows(NEW, quantity)
    table = prediction_table(sample, rows, quantity, Summary(level))
    for end, rank in (("lower", (1 - level) / 2), ("upper", (1 + level) / 2)):
        ranks = sample.distribution(rows.encoded, rows.response).rank_range(table[[end]].to_numpy())
        before, reached = np.mean(ranks, axis=2)
        assert np.all((before < rank + 1e-6) & (reached > rank - 1e-6))


def test_the_mean_of_a_lifetime_ignores_its_entry():
    fit = glm("Surv(entry, time, event) ~ x", "weibull")
    intercept, slope, shape = fit.tidy().estimate
    expected = np.exp(intercept + slope * DATA.x) * special.gamma(1 + 1 / shape)
    for new in (None, DATA, DATA[["x"]]):
        assert_allclose(fit.predict(new).estimate, expected)
    assert_allclose(fit.marginal_effects().estimate, slope * expected.mean())
    assert "ratios of times" in fit.tidy(exponentiate=True).columns.name
    with pytest.raises(br.DataError, match="its own bounds"):
        glm("Surv(time, event) | trunc(lb = entry) ~ x", "weibull").predict(NEW)


@pytest.mark.parametrize(
    ("formula", "family", "column", "kinds"),
    [
        ("y | se(s) + weights(w) ~ x", "gaussian", "s", ["prediction"]),
        ("count | trials(n) ~ x", "beta_binomial", "n", ["prediction"]),
        ("y | trunc(lb = low) + cens(event) ~ x", "gaussian", "low", ["mean", "prediction"]),
    ],
)
def test_new_rows_need_only_the_columns_that_the_answer_depends_on(formula, family, column, kinds):
    fit = glm(formula, family)
    for kind in ("link", "mean", "prediction"):
        if kind in kinds:
            with pytest.raises(br.DataError, match=f"a column '{column}'"):
                fit.predict(NEW, kind)
        needed = DATA[["x", column] if kind in kinds else ["x"]].head(3)
        pd.testing.assert_frame_equal(fit.predict(needed, kind), fit.predict(DATA.head(3), kind))


def test_an_infinite_bound_cuts_nothing_off():
    fit = glm("y | trunc(lb = low) ~ x")
    table = fit.predict({"x": 0.0, "low": [-np.inf, np.nan]})
    assert_allclose(table.iloc[0, :4].astype(float), fit.predict({"x": [0.0]}, "link").iloc[0, :4].astype(float))
    assert np.isnan(table.estimate[1])


def test_a_new_study_has_its_own_effect_and_error():
    data = pd.DataFrame({"y": [0.1, 0.5, -0.2, 0.9], "s": [0.2, 0.3, 0.5, 1.0], "study": list("abcd")})
    prior = br.Model(
        "y | se(s) ~ 1 + (1 | study)", data, priors={"Intercept": "constant(1)", "sd(study)": "constant(0.4)"}
    ).sample_prior(draws=500, seed=1)
    assert_allclose(prior.predict({"study": ["new"]}).std_error, 0.4, rtol=0.01)
    assert_allclose(prior.predict({"study": ["new"], "s": 0.3}, "prediction").upper, 1 + 1.96 * 0.5, rtol=0.01)
    # rma(y, sei = s)$vt is the typical variance in metafor's I².
    assert_allclose(intraclass_correlation(prior._uncertainty, Summary()).estimate, 0.16 / (0.16 + 0.1333814))


def test_a_level_that_is_all_censored_has_no_finite_answer():
    fit = glm("Surv(time, event) ~ x + factor(g)", "weibull", data=DATA.assign(event=DATA.event * (DATA.g != 5)))
    assert fit.predict({"x": 0.0, "g": [0, 5]}, "prediction").upper.isna().tolist() == [False, True]
    assert fit.marginal_effects("g").estimate.isna().tolist() == [False] * 4 + [True]


def test_a_level_of_zeros_adds_nothing_to_a_hurdles_slope():
    data = DATA.assign(spent=DATA.spent * (DATA.g != 5))
    formula = "spent ~ x + factor(g); zero_prob ~ factor(g)"
    fit, rest = (glm(formula, "hurdle_lognormal", data=each) for each in (data, data[data.g != 5]))
    assert_allclose(fit.marginal_effects("x"), rest.marginal_effects("x") * 5 / 6, rtol=1e-4)
    assert fit.marginal_effects("x", parameter="mu").isna().all(axis=None)


@pytest.mark.parametrize(("left", "family"), [("Surv(time, event)", "lognormal"), ("spent", "hurdle_gamma")])
def test_a_group_whose_rows_say_nothing_has_no_unpooled_effect(left, family):
    data = DATA.assign(event=DATA.event * (DATA.g != 5), spent=DATA.spent * (DATA.g != 5))
    model = br.Model(f"{left} ~ 1 + (1 | g)", data, family)
    values = {"Intercept": 1.0, "sigma": 0.5, "shape": 3.0, "zero_prob": 0.3, "sd(Intercept|g)": 1.0}
    effects = unpooled_effects(model._spec, drawn_at(model, values).values[0], model._spec.groups[0])
    assert np.isnan(effects[:, 0]).tolist() == [False] * 5 + [True]


def test_r_squared_does_not_read_a_censored_row_as_exact():
    fit = glm("count | cens(event) ~ x", "poisson")
    means = fit.predict().estimate
    assert_allclose(fit.glance()["r_squared"], means.var(ddof=0) / (means.var(ddof=0) + means.mean()))


@pytest.mark.parametrize(("outcome", "family"), [("y", "gaussian"), ("count", "poisson"), ("event", "ordinal")])
@pytest.mark.parametrize("groups", ["", "+ (0 + x | g)"])
def test_averages_count_each_row_as_often_as_its_frequency(outcome, family, groups):
    values = {"Intercept": 1.0, "x": 0.5, "sigma": 0.7, "threshold[0|1]": 0.2, "sd(x|g)": 0.4}
    weighted = br.Model(f"{outcome} | weights(w) ~ x {groups}", DATA, family)
    repeated = br.Model(f"{outcome} ~ x {groups}", DATA.loc[DATA.index.repeat(DATA.w)], family)

    def answers(model):
        sample = drawn_at(model, values)
        yield bayesian_r_squared(sample)
        if groups:
            yield intraclass_correlation(sample, Summary())
            yield unpooled_effects(sample.spec, sample.values[0], sample.spec.groups[0])
        else:
            yield model.glm().marginal_effects()

    for first, second in zip(answers(weighted), answers(repeated), strict=True):
        assert_allclose(first, second, rtol=1e-5)


def test_a_falling_link_gives_limits_in_order():
    fit, new = glm("time ~ x", "gamma", "inverse"), {"x": [0.0, 2.1, 50.0]}
    mean, link = fit.predict(new), fit.predict(new, "link")
    with np.errstate(divide="ignore"):
        assert_allclose(mean[["lower", "upper"]], 1 / np.maximum(link[["upper", "lower"]], 0))
    assert mean.std_error[0] > 0
    assert fit.marginal_effects().estimate.item() > 0 > fit.tidy().estimate["x"]
    observed = fit.predict(new, "prediction")
    assert ((observed.lower > 0) & (observed.lower <= observed.upper)).all()


@pytest.mark.parametrize(
    ("formula", "family", "link", "most"),
    [
        ("yes ~ x", "binomial", "log", 1),
        ("event ~ x", "binomial", "identity", 1),
        ("count ~ x", "poisson", "identity", np.inf),
        ("time ~ x", "gamma", "identity", np.inf),
    ],
)
@pytest.mark.parametrize("kind", ["mean", "prediction"])
def test_limits_stay_inside_the_range_under_a_bounded_link(formula, family, link, most, kind):
    table = glm(formula, family, link).predict({"x": [-50.0, -2.0, 0.0, 2.0, 50.0]}, kind)
    assert ((table.lower >= 0) & (table.lower <= table.upper) & (table.upper <= most)).all()
    assert table.estimate.between(0, most).all()
