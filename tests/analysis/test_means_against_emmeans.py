"""Means and contrasts against emmeans, and lmerTest's degrees of freedom; see emmeans.R."""

import functools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import ERRORS, reference_cases, reference_data, unwarned

import bayesreg as br
from bayesreg.analysis import multiplicity

R = json.loads(Path(__file__).with_name("emmeans.json").read_text())
DATA = {name: br.datasets.load(name) for name in ("quine", "chickweight", "wine", "housing", "lung")}
DATA["plots"] = pd.DataFrame(R["plots"])


@functools.cache
def fit(formula, data, family="gaussian", **options):
    model = br.Model(formula, DATA[data], family)
    return model.reml() if family == "gaussian" and "|" in formula else model.glm(**options)


def absences(**options):
    return fit("Days ~ Eth * Age + Sex + Lrn", "quine", **options)


def curves():
    return fit("weight ~ factor(Diet) * poly(Time, 2)", "chickweight")


def counts():
    return fit("Days ~ Eth * Sex + Age", "quine", "poisson").means("Age")


def shares():
    return fit("cbind(k, n - k) ~ main * sub + x", "plots", "binomial").means("main")


def split_plot():
    return fit("y ~ main * sub + (1 | block/main)", "plots")


def growth():
    return fit("weight ~ Time * factor(Diet) + (Time | Chick)", "chickweight")


RATES = "count ~ main + sub + offset(log(exposure))"
SATISFIED = "I(Sat == 'High') | weights(Freq) ~ Infl + Type + Cont"
CASES = {
    "unbalanced": lambda: absences().means("Age"),
    "unbalanced, tukey": lambda: absences().means("Age", by="Eth").contrasts("pairwise", adjust="tukey"),
    "unbalanced, holm": lambda: absences().means("Age", by="Eth").contrasts("pairwise", adjust="holm"),
    "unbalanced, consecutive": lambda: absences().means("Age").contrasts("consecutive", adjust="bonferroni"),
    "unbalanced, interaction": lambda: absences().means("Age", by="Eth").contrasts("reference").contrasts("pairwise"),
    "unbalanced, weights": lambda: absences().means("Age").contrasts({"trend": [-3, -1, 1, 3], "first": {"F0": 1}}),
    "robust": lambda: absences(cov="HC3").means("Age").contrasts("pairwise", adjust="tukey"),
    "polynomial": lambda: curves().means("Diet"),
    "polynomial, at": lambda: curves().means("Diet", by="Time", at={"Time": [4, 20]}).contrasts("pairwise"),
    "log covariate": lambda: fit("y ~ main * log(x) + sub", "plots").means("main"),
    "poisson, differences": lambda: counts().contrasts("pairwise", adjust="tukey"),
    "poisson, ratios": lambda: counts().contrasts("pairwise", "ratio", "tukey"),
    "binomial, odds ratios": lambda: shares().contrasts("pairwise", "odds_ratio", "holm"),
    "gamma": lambda: fit("y ~ main + sub + x", "plots", "gamma").means("sub").contrasts("pairwise"),
    "split plot": lambda: split_plot().means("main"),
    "split plot, whole plots": lambda: split_plot().means("main").contrasts("pairwise", adjust="tukey"),
    "split plot, within": lambda: split_plot().means("sub", by="main").contrasts("pairwise", adjust="tukey"),
    "split plot, across": lambda: split_plot().means("main", by="sub").contrasts("pairwise", adjust="holm"),
    "growth": lambda: growth().means("Diet", at={"Time": 18}),
}
# emmeans's intervals for these are symmetric, and ours stay inside the range.
BOUNDED = {
    "poisson": counts,
    "binomial": shares,
    "rates": lambda: fit(RATES, "plots", "poisson").means("main", at={"exposure": 1}),
    "ordinal": lambda: fit("rating ~ temp + contact", "wine", "ordinal").means("temp"),
    "frequencies": lambda: fit(SATISFIED, "housing", "binomial").means("Infl", at={"Infl": ["High", "Low", "Medium"]}),
    "hurdle": lambda: fit("Days ~ Eth + Age; zero_prob ~ Sex", "quine", "hurdle_poisson").means("Eth"),
    "two values": lambda: fit("Surv(time, status) ~ age + sex", "lung", "weibull").means(parameter="mu"),
    "grouped counts": lambda: fit(f"{RATES} + (1 | block)", "plots", "poisson").means("main", at={"exposure": 1}),
}


def assert_agrees(table, theirs, columns=("estimate",)):
    errors = np.array(theirs["std_error"])
    for column in columns:
        assert_allclose((table[column] - theirs[column]) / errors, 0, atol=0.01, err_msg=column)
    assert_allclose(table.std_error, errors, rtol=0.002)


@pytest.mark.parametrize("name", CASES)
def test_tables_agree_with_emmeans(name):
    table, theirs = CASES[name]().tidy(), R[name]
    assert_agrees(table, theirs, ("estimate", "lower", "upper"))
    assert_allclose(table.get("df", 1e9), theirs["df"], rtol=0.002)
    if "p_value" in table:  # R's ptukey has an absolute error of about 1e-8.
        assert_allclose(table.p_value, theirs["p_value"], rtol=0.01, atol=1e-7)


@pytest.mark.parametrize("name", BOUNDED)
def test_means_on_the_outcomes_scale_agree_with_emmeans(name):
    assert_agrees(BOUNDED[name]().tidy(), R[name])


def test_slopes_by_subgroup_agree_with_emtrends():
    table = growth().marginal_effects("Time", by="Diet", over="grid")
    assert list(table.index) == [("Time", "slope", diet) for diet in "1234"]
    assert_agrees(table, R["growth, slopes"], ("estimate", "lower", "upper"))


def test_a_nest_counts_the_same_however_many_levels_it_holds():
    """Only the priors tell the coefficients apart, and under vague ones a mean's posterior is about its estimate."""
    with unwarned():
        posterior = br.Model("y ~ main + class + x", DATA["plots"], priors={"*": "normal(0, 200)"}).sample(seed=1)
    means = posterior.means("main")
    assert "class is nested in main" in repr(means)
    assert_allclose((means.tidy().estimate - R["nested"]["estimate"]) / R["nested"]["std_error"], 0, atol=ERRORS / 30)
    assert_allclose(posterior.means().draws().squeeze(), means.draws().mean(axis=1))
    assert len(posterior.means("class", by="main").contrasts("pairwise").tidy()) == 1 + 6 + 6


@pytest.mark.parametrize("case", reference_cases("richer-classical", "means"))
def test_the_reference_cases(case):
    model = br.Model(case["formula"], reference_data(case["data"]))
    result = model.reml() if "|" in case["formula"] else model.ols()
    table = eval(case["call"], {"fit": result})  # noqa: S307
    assert list(table.index) == case["terms"]
    assert_agrees(table, case)


@pytest.mark.parametrize("means", [2, 3, 10, 100])
def test_tukeys_distribution_agrees_with_scipy(means):
    df, t = np.array([1, 2.5, 12, 300, np.inf]), np.array([9.0, 4.0, 0.5, 3.5, 4.5])
    expected = stats.studentized_range.sf(np.sqrt(2) * t, means, df)
    assert_allclose(multiplicity._tukey_tail(means, t, df), expected, rtol=2e-5)
    critical = multiplicity._tukey_critical(means, np.full(5, 0.05), df)
    assert_allclose(stats.studentized_range.sf(np.sqrt(2) * critical, means, df), 0.05, rtol=2e-5)
