"""Hypotheses on expressions and ranges, against the delta method and the tests of equivalence worked by hand."""

import contextlib

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats
from support import assert_rate, simulated, unwarned

import bayesreg as br
from bayesreg.analysis.hypothesis import answer_hypothesis
from bayesreg.analysis.spread import Summary

RNG = np.random.default_rng(5)
DATA = pd.DataFrame(RNG.normal(size=(60, 3)), columns=["a", "b", "idle"]).assign(site=np.arange(60) % 12)
DATA["y"] = 1 + 0.8 * DATA.a + 0.6 * DATA.b + RNG.normal(size=60)
DATA["y"] -= DATA.idle * (br.Model("y ~ a + b + idle", DATA).ols().tidy().estimate["idle"] - 0.01)
MODEL = br.Model("y ~ a + b + idle", DATA)
FIT = MODEL.ols()
DF = 56


@pytest.fixture(scope="module")
def posterior():
    return MODEL.sample(seed=1)


@pytest.mark.parametrize("options", [{}, {"cov": "HC3"}, {"cluster": "site"}])
def test_a_ratio_has_the_delta_methods_error_and_its_tangents_degrees_of_freedom(options):
    fit = MODEL.ols(**options)
    a, b = fit.tidy().estimate[["a", "b"]]
    found, tangent = fit.hypothesis("a / b = 1"), fit.hypothesis(f"a / {b} - b * {a / b**2} = {1 - a / b}")
    gradient = np.array([1 / b, -a / b**2])
    error = np.sqrt(gradient @ fit.covariance().loc[["a", "b"], ["a", "b"]] @ gradient)
    assert_allclose([found.estimate, found.std_error], [a / b - 1, error], rtol=1e-7)
    assert list(found.index) == list(tangent.index)
    assert_allclose(found.drop("test").astype(float), tangent.drop("test").astype(float), rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"cluster": "site"}])
def test_several_nonlinear_equalities_are_tested_as_their_tangents_are(options):
    fit = MODEL.ols(**options)
    a, b = fit.tidy().estimate[["a", "b"]]
    found = fit.hypothesis("exp(a) = 2, b^2 = 0.3")
    tangent = fit.hypothesis([f"{np.exp(a)} * (1 + a - {a}) = 2", f"{b * b} + {2 * b} * (b - {b}) = 0.3"])
    assert_allclose(found.drop("test").astype(float), tangent.drop("test").astype(float), rtol=1e-6)


@pytest.mark.parametrize(
    "statement", ["-0.3 < idle < 0.3", "0.3 >= idle >= -0.3", "abs(idle) < 0.3", "idle > -0.3 & idle < 0.3"]
)
def test_a_range_is_two_one_sided_tests(statement):
    row, found = FIT.tidy().loc["idle"], FIT.hypothesis(statement)
    p_values = stats.t.sf((0.3 + np.array([1, -1]) * row.estimate) / row.std_error, DF)
    assert found.test == "equivalence"
    assert_allclose([found.estimate, found.lower, found.p_value], [row.estimate, row.lower, p_values.max()])


def test_the_outside_of_a_range_counts_both_tails():
    row = FIT.tidy().loc["b"]
    expected = stats.t.sf((row.estimate + np.array([0.05, -0.05])) / row.std_error, DF).sum()
    assert FIT.hypothesis("abs(b) > 0.05").p_value == pytest.approx(expected)
    assert FIT.hypothesis("abs(-b) > 0.05").p_value == pytest.approx(expected)


def test_an_order_has_the_larger_p_value():
    expected = max(FIT.hypothesis("idle < b").p_value, FIT.hypothesis("b < a").p_value)
    assert FIT.hypothesis("idle < b < a").p_value == pytest.approx(expected)


def test_a_standardised_effect_allows_for_sigmas_error():
    row, sigma = FIT.tidy().loc["a"], FIT.tidy().estimate["sigma"]
    expected = np.sqrt((row.std_error / sigma) ** 2 + (row.estimate / sigma) ** 2 / (2 * DF))
    assert FIT.hypothesis("a / sigma > 0.2").std_error == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("statement", ["sigma < 1.2", "sigma^2 < 1.44", "log(sigma) < log(1.2)", "1 / sigma > 1 / 1.2"])
def test_a_variance_has_the_chi_squared_test_however_it_is_written(statement):
    expected = stats.chi2.cdf(DF * (FIT.tidy().estimate["sigma"] / 1.2) ** 2, DF)
    assert FIT.hypothesis(statement).p_value == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("options", [{"cluster": "site"}, {"cov": "HAC"}], ids=str)
def test_a_variance_is_tested_at_the_level_of_its_interval(options):
    fit = MODEL.ols(**options)
    upper = fit.tidy(0.9).upper["sigma"]
    assert fit.hypothesis(f"sigma^2 = {upper**2}").p_value == pytest.approx(0.1, abs=1e-3)
    assert fit.hypothesis(f"0.01 < sigma < {upper}").p_value == pytest.approx(0.05, abs=1e-3)


@pytest.mark.study
def test_tests_of_an_intraclass_correlation_keep_their_level():
    rng, g, rejected = np.random.default_rng(0), np.arange(40) % 8, []
    for _ in range(150):
        with unwarned():
            fit = br.Model("y ~ (1 | g)", {"y": rng.normal(size=8)[g] + rng.normal(size=40), "g": g}).reml()
        with contextlib.suppress(br.FitError):  # The sd is estimated as zero.
            rejected.append(fit.hypothesis("sd(Intercept|g)^2 / (sd(Intercept|g)^2 + sigma^2) = 0.5").p_value < 0.05)
    assert len(rejected) > 140
    assert_rate(sum(rejected), len(rejected), 0.05)


@pytest.mark.parametrize("method", ["cases", "wild"])
def test_a_cluster_bootstrap_gives_one_event_one_probability(method):
    boot = br.Model("y ~ a + b", DATA.assign(site=DATA.site % 6)).bootstrap(1000, method, cluster="site", seed=1)
    plain, bent = boot.hypothesis("a < 0.6"), boot.hypothesis("exp(8 * a) < exp(4.8)")
    assert 0 < bent.probability == plain.probability == (boot.draws().a < 0.6).mean()
    assert bent.lower + np.exp(4.8) == pytest.approx(np.exp(8 * (plain.lower + 0.6)), rel=1e-3)
    assert boot.hypothesis("exp(a) / exp(b) > 1").probability == boot.hypothesis("a > b").probability


@pytest.mark.parametrize("method", ["glm", "bootstrap"])
def test_ratios_and_probabilities_are_tested_as_their_intervals_are_found(method):
    model = br.Model("y ~ g", simulated("binomial", rows=90), "binomial")
    result = model.glm() if method == "glm" else model.bootstrap(1000, cluster="site", seed=1)
    ratios, verdict = result.means("g").contrasts("reference", "ratio"), "p_value" if method == "glm" else "probability"
    for rows, label in ((ratios, "b / a"), (result.means("g"), "b")):
        row = rows.tidy().loc[label]
        found = rows.hypothesis(f"{row.upper} > {label}")
        assert found[verdict] == pytest.approx(0.025 if method == "glm" else 0.975, abs=1.1e-3)
        assert_allclose([found.lower, found.upper], [0, row.upper - row.lower], atol=1e-4)
    assert ratios.hypothesis("b / a").estimate == pytest.approx(ratios.tidy().estimate["b / a"] - 1)
    if method == "glm":
        assert ratios.hypothesis("b / a").p_value == pytest.approx(ratios.tidy().p_value["b / a"])
        with pytest.raises(br.BayesregError, match="always lies between 0 and inf"):
            ratios.hypothesis("b / a = 0")


def test_whole_terms_pair_up_only_by_their_levels():
    data = simulated().assign(h=np.resize(list("uvwuw"), 200), k=np.resize(list("abcc"), 200))
    fit = br.Model("y ~ g + h + k", data).ols()
    assert fit.hypothesis("g = k").p_value == fit.hypothesis("g[T.b] = k[T.b], g[T.c] = k[T.c]").p_value
    with pytest.raises(br.BayesregError, match="different levels"):
        fit.hypothesis("g = h")


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("a / idle = 1", "interval of idle includes zero"),
        ("log(idle) < 0", "needs log\\(idle\\) to be smooth"),
        ("log(-a) < 0", "log\\(-a\\) has no value"),
        ("abs(idle) = 0.1", "to be smooth"),
        ("idle^2 < 0.01", "far from straight"),
        ("1 < a < 0", "Nothing lies"),
        ("sigma = 0", "lies between 0 and inf"),
        ("sigma = 1, a = 0", "one at a time"),
        ("sigma / idle > 1", "interval of idle includes zero"),
        ("a != 0", "Cannot read"),
        ("open(a) > 0", "functions that a hypothesis may use"),
        ("a / 0 > 1", "divides by zero"),
        ("log(a, b) > 0", "one argument"),
        ("exp(a) = 2, exp(a) = 3", "follows from the others"),
        ("(a > 0) * 2 > 1", "Cannot read"),
    ],
)
def test_what_theory_cannot_answer_is_refused(statement, words):
    with pytest.raises(br.BayesregError, match=words):
        FIT.hypothesis(statement)


@pytest.mark.parametrize(
    ("statement", "holds"),
    [
        ("exp(a) < 2", lambda d: np.exp(d.a) < 2),
        ("-0.1 <= idle <= 0.1", lambda d: d.idle.abs() < 0.1),
        ("abs(idle) > 0.1", lambda d: d.idle.abs() > 0.1),
        ("a**2 / (a^2 + sigma^2) > 0.4", lambda d: d.a**2 / (d.a**2 + d.sigma**2) > 0.4),
        (
            "plogis(Intercept + a) - plogis(Intercept) > .12",
            lambda d: special.expit(d.Intercept + d.a) - special.expit(d.Intercept) > 0.12,
        ),
        ("idle < b < a", lambda d: (d.idle < d.b) & (d.b < d.a)),
        ("(a > 0.7) & (max(b, idle) > 0.6)", lambda d: (d.a > 0.7) & (np.maximum(d.b, d.idle) > 0.6)),
        ("-a^2 < -2^-1", lambda d: d.a**2 > 0.5),
        ("a / idle > 1", lambda d: d.a / d.idle > 1),
    ],
)
def test_draws_give_the_share_in_which_it_holds(posterior, statement, holds):
    assert 0 < posterior.hypothesis(statement).probability == holds(posterior.draws()).mean() < 1


def test_a_ratio_over_both_signs_has_a_median_and_no_error(posterior):
    found, ratios = posterior.hypothesis("a / idle = 0"), posterior.draws().eval("a / idle")
    assert_allclose(found[["estimate", "std_error", "lower"]], [ratios.median(), np.inf, ratios.quantile(0.025)])
    with pytest.raises(br.BayesregError, match="includes zero"):
        MODEL.bootstrap(200, seed=1).hypothesis("a / idle = 0")
    with pytest.raises(br.BayesregError, match=r"log\(idle\) has no value in .* of 4,000 draws"):
        posterior.hypothesis("log(idle) < 0")


@pytest.mark.parametrize(
    ("ours", "of_terms"),
    [
        ("B - A = Golden Rain", "a + b = a"),
        ("`2` * 2 > `B - A`", "(a - b) * 2 > a + b"),
        ("<25 < 1", "b < 1"),
        ("B - A, <25", "a + b, b"),
        ("0 < log(B - A) < 1", "0 < log(a + b) < 1"),
    ],
)
def test_any_named_quantities_give_what_their_terms_give(posterior, ours, of_terms):
    labels, weights = ["Golden Rain", "B - A", "2", "<25"], np.array([[1, 0], [1, 1], [1, -1], [0, 1]])
    for result in (FIT, MODEL.ols(cluster="site"), MODEL.bootstrap(200, "wild", cluster="site", seed=1), posterior):
        found = answer_hypothesis(
            ours, labels, result._inference.uncertainty, lambda v: v[:, 1:3] @ weights.T, Summary()
        )
        expected = result.hypothesis(of_terms)
        numbers = [np.array(each.drop("test", errors="ignore"), dtype=float) for each in (found, expected)]
        assert_allclose(*numbers, rtol=1e-6)


def test_a_variance_on_its_boundary_is_refused():
    level = DATA.assign(y=DATA.y - DATA.groupby("site").y.transform("mean"))
    with unwarned():
        fit = br.Model("y ~ (1 | site)", level).reml()
    with pytest.raises(br.FitError, match="end of its range"):
        fit.hypothesis("sd(Intercept|site) < sigma / 10")


EXPRESSIONS = st.recursive(
    st.sampled_from(["a", "b", "idle", "sigma", "0", "2", "0.5", "1e90"]),
    lambda inner: st.one_of(
        st.builds("({} {} {})".format, inner, st.sampled_from("+-*/^"), inner),
        st.builds("{}({})".format, st.sampled_from(["-", "abs", "exp", "log", "sqrt", "plogis", "qlogis"]), inner),
        st.builds("max({}, {})".format, inner, inner),
    ),
    max_leaves=4,
)


@settings(max_examples=250)
@given(st.sampled_from(["{} = {}", "{} < {}", "0 < {} < {}", "{} > 0 & {} > 1", "{}, {}"]), EXPRESSIONS, EXPRESSIONS)
def test_any_expression_gives_a_probability_or_our_error(posterior, form, left, right):
    statement = form.format(left, right)
    with contextlib.suppress(br.BayesregError):
        assert 0 <= FIT.hypothesis(statement).p_value <= 1
    with contextlib.suppress(br.BayesregError):
        assert 0 <= posterior.hypothesis(statement).get("probability", 0) <= 1
