"""``model.plan``, against R's power functions and closed forms."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import outcomes
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats
from support import ERRORS, FAMILIES, assert_rate, simulated, unwarned

import bayesreg as br
from bayesreg.analysis.planning.designs import Size, resampled

WEAK = {"Intercept": "normal(0, 100)", "arm": "normal(0, 100)", "sigma": "lognormal(0, 5)"}
TRIAL = br.Model("y ~ arm", {"arm": [0, 1]}, priors=WEAK)
TRUTH = {"Intercept": 0, "arm": 0.5, "sigma": 1}


def known_sigma(prior):
    return br.Model("y ~ 0 + one", {"one": [1.0]}, priors={"one": prior, "sigma": "constant(1)"})


def assert_power(plan, expected):
    count = len(plan.simulations()) // len(plan.tidy())
    for power, rate in zip(plan.tidy().power, expected, strict=True):
        assert_rate(round(power * count), count, rate)


@pytest.mark.study
def test_it_matches_power_t_test():
    plan = TRIAL.plan([20, 50, 100, 200], "arm > 0", truth=TRUTH, simulations=400, seed=1)
    assert_power(plan, [0.1838375, 0.4099896, 0.6968888, 0.9404272])
    table = plan.tidy()
    assert list(table) == ["power", "mcse", "width", "wrong_sign", "exaggeration"]
    df = table.index.to_numpy() - 2
    widths = 2 * stats.t.ppf(0.975, df) * np.sqrt(4 / (df + 2) * stats.chi2.median(df) / df)
    assert table.width.to_numpy() == pytest.approx(widths, rel=0.04)


def test_the_plot_shows_power_and_width():
    plan = TRIAL.plan([20, 50], "arm > 0", truth=TRUTH, simulations=20, seed=1)
    assert [panel.get_title("left") for panel in plan.plot().axes[:2]] == ["power", "width of the interval"]


@pytest.mark.study
def test_it_matches_power_prop_test():
    model = br.Model("y ~ arm", {"arm": [0, 1]}, "binomial", priors={"Intercept": "normal(0, 9)", "*": "normal(0, 9)"})
    truth = {"Intercept": special.logit(0.3), "arm": -special.logit(0.3)}
    assert_power(model.plan(200, "arm > 0", truth=truth, seed=1), [0.8281094])


@pytest.mark.study
def test_wrong_signs_and_exaggeration_match_their_closed_forms():
    """An effect of 0.3 standard errors, tested at 90% in each direction."""
    row = known_sigma("flat()").plan(4, "one > 0", 0.9, {"one": 0.15}, 1500, seed=1).tidy().iloc[0]
    edge = stats.norm.ppf(0.9)
    right, wrong = stats.norm.sf(edge - 0.3), stats.norm.sf(edge + 0.3)
    sure = 1500 * (right + wrong)
    size = 0.3 * (right - wrong) + stats.norm.pdf(edge - 0.3) + stats.norm.pdf(edge + 0.3)
    assert row.wrong_sign == pytest.approx(wrong / (right + wrong), abs=ERRORS * 0.45 / np.sqrt(sure))
    assert row.exaggeration == pytest.approx(size / (right + wrong) / 0.3, abs=ERRORS * 1.5 / np.sqrt(sure))


@pytest.mark.study
def test_assurance_and_the_cost_of_borrowing_match_their_closed_forms():
    """Under normal(0.3, 0.2), which is worth 25 rows, 25 more pass when their mean is above this."""
    model, least = known_sigma("normal(0.3, 0.2)"), (1.96 * np.sqrt(50) - 7.5) / 25
    assurance = model.plan(25, "one > 0", seed=1)
    assert_power(assurance, [stats.norm.sf(least, 0.3, np.hypot(0.2, 0.2))])
    assert "power is assurance" in " ".join(repr(assurance).split())
    null = model.plan(25, "one > 0", truth={"one": 0}, seed=1)
    assert_power(null, [stats.norm.sf(least, 0, 0.2)])
    assert "false-positive rate" in " ".join(repr(null).split())
    assert null.tidy()[["wrong_sign", "exaggeration"]].isna().all(axis=None)


def test_a_range_is_an_equivalence_test():
    plan = known_sigma("flat()").plan(100, "-0.3 < one < 0.3", 0.95, {"one": 0}, 300, seed=1)
    assert_power(plan, [2 * stats.norm.cdf(3 - 1.645) - 1])


@pytest.mark.parametrize("arms", [("control", "drug"), ("active", "control")])
@pytest.mark.study
def test_historical_controls_raise_the_power_and_drift_costs_less_if_robust(arms):
    scores = stats.zscore(np.random.default_rng(0).normal(size=400))
    history, term = br.Model("y ~ 1", {"y": scores, "arm": ["control"] * 400}).ols(), f"arm[T.{arms[1]}]"
    sign = 1 if arms[0] == "control" else -1
    test, given = f"{sign} * {term} > 0", {term: "normal(0, 10)"}
    model = br.Model("y ~ arm", {"arm": arms}, priors=history.to_priors() | given)
    borrowed = model.plan(40, test, truth={term: sign * 0.5}, simulations=300, seed=1)
    assert_power(borrowed, [stats.norm.sf(1.96 - 0.5 / np.sqrt(1 / 20 + 1 / 420))])
    drifted = {"Intercept": 1.0, term: 0, "sigma": 1}
    plain = model.plan(40, test, truth=drifted, simulations=60, seed=1)
    robust = model.with_priors(history.to_priors(robust=0.2) | given).plan(40, test, 0.975, drifted, 60, seed=1)
    assert robust.tidy().power.iloc[0] < 0.15 < 0.9 < plain.tidy().power.iloc[0]


def schools():
    design = pd.DataFrame({"school": np.repeat(["a", "b"], 10), "arm": np.repeat([0, 1], 10)})
    known = {"sigma": "constant(1)", "sd(school)": "constant(0.5)"}
    return br.Model("y ~ arm + (1 | school)", design, priors=WEAK | known)


@pytest.mark.study
def test_more_clusters_give_the_power_of_a_t_test_on_their_means():
    plan = schools().plan(test="arm > 0", truth=TRUTH, groups={"school": [10, 40]}, simulations=150, seed=1)
    assert plan.tidy().index.tolist() == [(10, 100), (40, 400)]
    assert_power(plan, stats.norm.sf(1.96 - 0.5 / np.sqrt(4 * (0.25 + 1 / 10) / np.array([10, 40]))))
    assert plan.plot().axes[0].get_xlabel() == "groups of school"


def test_a_plan_with_groups_names_them():
    model = schools()
    both = model.plan([40, 80], "arm > 0", truth=TRUTH, groups={"school": [10, 20]}, simulations=20, seed=1)
    assert [text.get_text() for text in both.plot().legends[0].texts] == ["10 of school", "20 of school"]
    assert "same groups of 'school'" in " ".join(repr(model.plan(40, "arm > 0", 0.9, TRUTH, 20, 1)).split())


def test_nested_groups_are_copied_and_crossed_ones_kept():
    data = pd.DataFrame({"school": np.repeat([1, 2], 12), "pupil": np.arange(24) // 3, "item": np.arange(24) % 3})
    model = br.Model("y ~ (1 | school) + (1 | pupil) + (1 | item)", data.assign(y=np.sin(np.arange(24))))
    larger = resampled(model._spec, Size(None, {"school": 6}), np.random.default_rng(0))
    assert {term.name: len(term.levels) for term in larger.design.groups} == {"school": 6, "pupil": 24, "item": 3}


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(1, 30), st.integers(2, 100), st.integers(0, 1000))
def test_resampled_arms_stay_balanced(pairs, half, seed):
    rng = np.random.default_rng(seed)
    data = {"x": rng.normal(size=2 * pairs), "arm": rng.permutation([0, 1] * pairs)}
    spec = br.Model("y ~ x + arm", data, priors=WEAK | {"x": "normal(0, 1)"})._spec
    assert resampled(spec, Size(2 * half, {}), rng).column("arm").sum() == half


def test_what_truth_leaves_out_comes_from_the_pilot_and_keeps_its_level():
    pilot = simulated("binomial", rows=2000).eval("x = x + 2000")
    plan = br.Model("y ~ x", pilot, "binomial").plan(100, "x > 0", truth={"x": 0}, simulations=200, seed=1)
    assert_power(plan, [0.025])
    share = special.expit(plan._study.truths.values[:, 0])
    assert share.mean() == pytest.approx(pilot.y.mean(), abs=0.03)


def test_truth_may_be_a_result():
    model = br.Model("y ~ x", simulated(rows=50))
    fit = model.ols()
    drawn = model.plan(30, "x > 0", truth=fit, simulations=200, seed=1).simulations().truth
    assert drawn.mean() == pytest.approx(fit.tidy().estimate["x"], abs=ERRORS * drawn.std() / np.sqrt(200))
    with pytest.raises(br.BayesregError, match="also has 'z'"):
        model.plan(30, "x > 0", truth=br.Model("y ~ x + z", simulated()).ols())
    with pytest.raises(br.BayesregError, match=r"center\(x\) was worked out from other rows"):
        br.Model("y ~ center(x)", simulated()).plan(
            30, "center(x) > 0", truth=br.Model("y ~ center(x)", simulated(seed=1)).ols()
        )


@pytest.mark.parametrize(
    "kind", [*FAMILIES, *(pytest.param(kind, marks=pytest.mark.study) for kind in outcomes.KINDS)], ids=str
)
def test_every_outcome_can_be_planned(kind):
    model = br.Model("y ~ x", simulated(kind), kind) if isinstance(kind, str) else kind.model("x", kind.data(200))
    posterior = model.sample(seed=1)
    term = next(name for name in posterior.tidy().index if name.endswith("x"))
    with unwarned():
        table = model.plan(800, f"{term} > 0", truth=posterior, simulations=20, seed=1).tidy()
    cases = model._spec.case_count
    assert table.width.iloc[0] == pytest.approx(
        3.92 * posterior.tidy().std_error[term] * np.sqrt(cases / 800), rel=0.25
    )


def test_a_seed_gives_the_same_on_any_executor():
    arguments = [10, 20], "arm > 0", 0.9, TRUTH, 20, 3
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        assert TRIAL.plan(*arguments, executor=pool).simulations().equals(TRIAL.plan(*arguments).simulations())


def test_defaults_as_the_truth_and_failed_fits_are_warned_of():
    with pytest.warns(br.PriorWarning, match="'x', 'sigma' are drawn from default priors"):
        br.Model("y ~ x", simulated()).plan(30, "x > 0", simulations=20, seed=1)
    model = br.Model("y ~ arm", {"arm": [0, 1]}, "binomial", priors={"Intercept": "normal(0, 2)", "arm": "flat()"})
    with pytest.warns(br.BayesregWarning, match="could not be fitted, and count as not passing"):
        model.plan(10, "arm > 0", truth={"Intercept": 0, "arm": 2}, simulations=20, seed=1)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"test": None}, "needs the claim"),
        ({"test": "arm = 0"}, "must have a direction"),
        ({"test": "dose > 0"}, "no term 'dose'"),
        ({"probability": 0.05}, "between 0.5 and 0.9999"),
        ({"probability": 0.999999}, "rarer tail"),
        ({"rows": []}, "empty"),
        ({"rows": [10, 2.5]}, "rows must be"),
        ({"rows": 10**9}, "rows must be"),
        ({"groups": {"school": [3]}}, "no group term for 'school'"),
        ({"truth": {"sigma": -1}}, "between 0 and inf"),
        ({"truth": {"dose": 1}}, "dose"),
        ({"truth": 0.5}, "truth must be a dict"),
    ],
)
def test_bad_arguments_are_refused_by_name(arguments, words):
    with pytest.raises(br.BayesregError, match=words):
        TRIAL.plan(**{"rows": 20, "test": "arm > 0", "truth": TRUTH} | arguments)


@pytest.mark.study
def test_a_strict_test_takes_enough_draws():
    plan = known_sigma("flat()").plan(100, "one > 0", 0.9999, {"one": 0.3}, 20, seed=1).simulations()
    tails, expected = 1 - plan.probability, stats.norm.sf(10 * plan.estimate)
    assert (abs(tails - expected) < ERRORS * np.sqrt(expected / 50_000) + 0.03 * expected + 2e-5).all()


@pytest.mark.parametrize("priors", [None, {"Intercept": "normal(0, 1000)", "*": "normal(0, 10)"}])
def test_neither_an_origin_nor_a_vague_prior_changes_what_is_left_out_of_the_truth(priors):
    pilot, rates = simulated("binomial", rows=600).eval("arm = z > 0"), []
    for origin in (0, 20):
        model = br.Model("y ~ arm * x", pilot.eval(f"x = x + {origin}"), "binomial", priors=priors)
        plan = model.plan(100, "arm:x > 0", truth={"arm:x": 0.7}, simulations=100, seed=1)
        intercept, arm, slope, interaction = plan._study.truths.values.mean(axis=0)
        rates.append([intercept + origin * slope, arm + origin * interaction])
    assert rates[0] == pytest.approx(rates[1], abs=0.15)


def test_nobody_is_followed_for_longer_than_in_the_pilot():
    """Of times with a mean of 100, 5% end by the fifth day, so 2,000 patients give about 100 events."""
    pilot = {"time": [4.8] * 4 + [5.0] * 36, "status": [0] * 4 + [1] * 36, "arm": [0, 1] * 20}
    model = br.Model("Surv(time, status) ~ arm", pilot, "weibull", priors={"shape": "constant(1)"})
    truth = {"Intercept": np.log(100), "arm": 0, "shape": 1}
    width = model.plan(2000, "arm > 0", truth=truth, simulations=20, seed=1).tidy().width.item()
    assert width == pytest.approx(3.92 * np.sqrt(4 / 97), rel=0.1)
