"""Priors from rows that were all of one kind, such as historical controls."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special
from support import assert_rate, outcome, unwarned

import bayesreg as br


def patients(rows, seed, arms=("control",), family="gaussian", age_effect=0.08):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"arm": np.resize(arms, rows), "age": rng.normal(60, 10, rows)})
    eta = -0.8 + age_effect * (data.age - 60) + 0.7 * (data.arm != "control")
    return data.assign(y=outcome(family, eta.to_numpy(), rng))


HISTORY = patients(150, 0)
# "control" sorts after "active", so only in the first trial is it the baseline.
TRIALS = [patients(80, 1, ("control", "drug")), patients(80, 1, ("control", "active"))]


@pytest.mark.parametrize("trial", TRIALS)
@pytest.mark.parametrize("by_where", [False, True])
def test_it_is_as_if_the_controls_had_been_in_the_trial(trial, by_where):
    priors = br.Model("y ~ age", HISTORY.drop(columns="arm") if by_where else HISTORY).sample(seed=1).to_priors()
    model = br.Model("y ~ arm + age", trial, priors=priors.where(arm="control") if by_where else priors)
    found, pooled = model.sample(seed=1).tidy(), br.Model(model.formula, pd.concat([HISTORY, trial])).ols().tidy()
    assert_allclose((found.estimate - pooled.estimate) / pooled.std_error, 0, atol=0.2)
    assert_allclose(found.std_error, pooled.std_error, rtol=0.1)
    assert "for the rows with arm = control" in " ".join(repr(model).split())
    assert_allclose(model.with_priors(model.priors).priors.tidy().iloc[:, :4], model.priors.tidy().iloc[:, :4])


@pytest.mark.parametrize("family", ["binomial", "negative_binomial", "gamma"])
def test_without_new_covariates_it_is_exact_in_any_family(family):
    history, trial = patients(400, 0, family=family), patients(200, 1, ("control", "active"), family)
    priors = br.Model("y ~ age", history, family).sample(seed=1).to_priors()
    found = br.Model("y ~ arm * age", trial, family, priors=priors).sample(seed=1).tidy()
    pooled = br.Model("y ~ arm * age", pd.concat([history, trial]), family).sample(seed=1).tidy()
    assert_allclose((found.estimate - pooled.estimate) / pooled.std_error, 0, atol=0.3)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_with_new_covariates_the_prior_stays_on_the_controls_average(family):
    """So the average rate is the earlier one, though the rate at the average age is not."""
    history, trial = patients(4000, 0, family=family), patients(4000, 1, ("control", "active"), family)
    earlier = br.Model("y ~ 1", history, family).glm()
    with pytest.warns(br.PriorWarning, match="those here with arm = control"):
        model = br.Model("y ~ arm + age", trial, family, priors=earlier.to_priors())
    prior, fit = model.sample_prior(5000, seed=1).draws().iloc[:, :3], model.glm().tidy().estimate[:3]
    # The prior's line, where the added terms are at their estimates.
    slopes = np.linalg.lstsq(prior.assign(Intercept=1.0), prior.Intercept)[0]
    eta = slopes @ [1, *fit[1:]] + fit.iloc[1] + fit.age * trial.age[trial.arm == "control"]
    rate = {"gaussian": eta, "binomial": special.expit(eta), "poisson": np.exp(eta)}[family].mean()
    assert rate == pytest.approx(history.y.mean(), abs=0.003)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
@pytest.mark.study
def test_intervals_for_the_treatment_cover(family):
    hits = []
    for seed in range(150):
        priors = br.Model("y ~ 1", patients(400, 2 * seed, family=family), family).glm().to_priors()
        trial = patients(160, 2 * seed + 1, ("control", "drug"), family)
        with unwarned(br.PriorWarning):
            table = br.Model("y ~ arm + age", trial, family, priors=priors).sample(seed=seed).tidy(0.8)
        hits.append(table.lower.iloc[1] < 0.7 < table.upper.iloc[1])
    assert_rate(sum(hits), len(hits), 0.8)


@pytest.mark.parametrize("trial", TRIALS)
@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ age"])
def test_the_worth_is_in_control_patients_and_never_more_than_there_were(trial, formula):
    fit = br.Model(formula, HISTORY).ols()
    with unwarned(br.PriorWarning):
        plain, robust = (
            br.Model("y ~ arm + age", trial, priors=fit.to_priors(robust=w)).prior_worth() for w in (0, 0.2)
        )
    assert plain.index[0] == "arm = control"
    assert plain.rows.max() <= 150
    assert plain.rows.iloc[0] > (100 if formula == "y ~ age" else 25)
    assert 0.5 * plain.rows.iloc[0] < robust.rows.iloc[0] < 0.9 * plain.rows.iloc[0]


def test_a_published_count_is_worth_its_patients():
    counted = br.Model("cbind(y, n - y) ~ 1", {"y": [30], "n": [100]}, "binomial").glm().to_priors()
    trial = pd.DataFrame({"arm": ["control", "drug"], "y": [12, 20], "n": [40, 40]})
    worth = br.Model("cbind(y, n - y) ~ arm", trial, "binomial", priors=counted.where(arm="control")).prior_worth()
    assert worth.trials.iloc[0] == pytest.approx(100, rel=0.01)


def test_a_mixtures_worth_is_its_expected_local_information():
    data = pd.DataFrame({"y": np.linspace(-1, 1, 50)})
    grid = np.linspace(-12, 12, 200_001)
    density = 0.8 * np.exp(-((grid / 0.1) ** 2) / 2) / 0.1 + 0.2 * np.exp(-((grid / 2) ** 2) / 2) / 2
    curvature = -np.gradient(np.gradient(np.log(density), grid), grid)
    model = br.Model("y ~ 1", data, priors={"Intercept": "0.8 * normal(0, 0.1) + 0.2 * normal(0, 2)"})
    expected = np.average(curvature, weights=density) * data.y.var()
    assert model.prior_worth().rows.iloc[0] == pytest.approx(expected, rel=0.01)


def test_a_file_keeps_the_part_but_not_the_earlier_values(tmp_path):
    priors = br.Model("y ~ age", HISTORY.assign(hospital="St Elsewhere")).ols().to_priors()
    path = priors.save(tmp_path / "p.toml")
    assert not any(word in path.read_text() for word in ("Elsewhere", "hospital", "control"))
    assert "arm = control" in br.Model("y ~ arm + age", TRIALS[1], priors=path).prior_worth().index
    said = br.Priors.load(priors.where({"arm": "usual"}).save(path))
    assert (
        "arm = usual"
        in br.Model("y ~ arm + age", TRIALS[1].replace("control", "usual"), priors=said).prior_worth().index
    )
    posterior = br.Model("y ~ age", patients(30, 5), priors=priors.where(arm="control")).sample(seed=1)
    assert br.load(posterior.save(tmp_path / "fit.bayesreg")).report(tmp_path / "page.html").exists()


def test_what_cannot_keep_its_meaning_is_refused():
    priors = br.Model("y ~ age", HISTORY).ols().to_priors()
    for formula, data, given, words in [
        ("y ~ arm + age", TRIALS[0].replace("control", "placebo"), priors, r"which no row here has.*where\("),
        ("y ~ arm + age", TRIALS[0], priors.where(arm="placebo"), "here arm is 'control', 'drug'"),
        ("y ~ arm + age", TRIALS[0], priors.where(Arm="control"), "no column 'Arm'"),
        ("y ~ arm + age", TRIALS[0], priors.where(arm="drug"), "all had arm = control"),
        ("y ~ age", TRIALS[0], priors.where(arm="control"), "treats the others alike"),
    ]:
        with pytest.raises(br.PriorError, match=words):
            br.Model(formula, data, priors=given)
    with pytest.raises(br.PriorError, match="already tell its values apart"):
        priors.where(age=60)
    with pytest.raises(br.PriorError, match="one value for each column"):
        priors.where(arm=["a", "b"])
    with pytest.raises(br.PriorError, match="is for priors that to_priors"):
        br.Priors({"x": "normal(0, 1)"}).where(arm="control")
    gamma = br.Model("y ~ 1", patients(100, 0, family="gamma"), "gamma").glm().to_priors()
    with pytest.raises(br.PriorError, match="same covariates"):
        br.Model("y ~ arm + age", patients(80, 1, ("control", "drug"), "gamma"), "gamma", priors=gamma)


def test_the_pooled_conversion_says_what_it_assumes():
    priors = br.Model("y ~ age", HISTORY.drop(columns="arm")).ols().to_priors()
    with pytest.warns(br.PriorWarning, match=r"all of one kind.*priors.where"):
        br.Model("y ~ arm + age", TRIALS[0], priors=priors)


def converted(formula, data, family, priors):
    with pytest.warns(br.PriorWarning, match="were converted"):
        return br.Model(formula, data, family, priors=priors)


@pytest.mark.parametrize("formula", ["y ~ arm + age", "y ~ arm * age"])
@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_controls_without_events_cannot_raise_their_rate(formula, family):
    history = pd.DataFrame({"y": [1] * 41 + [0] * 199, "arm": "control"})
    trial = pd.concat([patients(20, 1, family=family).assign(y=0), patients(150, 2, ("drug",), family, 0.03)])
    with unwarned(br.PriorWarning):
        posterior = br.Model(
            formula, trial, family, priors=br.Model("y ~ 1", history, family).glm().to_priors()
        ).sample(seed=1)
    # The controls together have 41 events in 260, with a standard error of 0.023.
    assert posterior.predict_draws(trial[:20]).mean() == pytest.approx(41 / 260, abs=0.012)


def test_the_worth_does_not_depend_on_the_priors_of_new_covariates():
    priors = br.Model("y ~ 1", patients(240, 0, family="binomial", age_effect=0.02), "binomial").glm().to_priors()
    trial = patients(300, 1, ("control", "active"), "binomial", 0.02)
    models = [converted("y ~ arm + age", trial, "binomial", priors | own) for own in ({}, {"age": "normal(0, 0.03)"})]
    worths = [model.prior_worth().rows.iloc[0] for model in models]
    assert 180 < worths[0] == pytest.approx(worths[1], rel=0.05)
    panel = models[0].sample(seed=1).plot.update().axes[0]
    assert panel.get_title("left").startswith("arm = control")
    prior, _, posterior = (line.get_xdata()[line.get_ydata().argmax()] for line in panel.lines)
    assert prior == pytest.approx(posterior, abs=0.25)


def test_trials_borrow_as_their_single_cases_do():
    priors = br.Model("y ~ 1", patients(3000, 0, family="binomial"), "binomial").glm().to_priors()
    cases = patients(3000, 1, ("control", "drug"), "binomial").eval("old = age > 60")
    cells = cases.groupby(["arm", "old"], as_index=False).y.agg(["sum", "count"]).rename(columns={"sum": "y"})
    tables = [
        converted(f"{left} ~ arm + old", data, "binomial", priors).priors.tidy().iloc[:, :2]
        for left, data in [("y", cases), ("y | trials(count)", cells)]
    ]
    assert_allclose(*tables, rtol=0.03)
