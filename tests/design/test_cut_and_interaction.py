"""``cut``, ``interaction`` and ``ordered`` give R's factors, and keep them for new rows."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import simulated, unwarned

import bayesreg as br
from bayesreg.design.cutting import cut
from bayesreg.design.function_arguments import Learn

SMALL = {"u": [3, 8, 1, 40, 6, 2, 9, 5], "a": list("pqrpqrqp"), "b": list("tssststt"), "y": [1, 4, 2, 8, 5, 7, 3, 6]}
DATA = simulated()
# From R 4.2: the levels that occur, and each row's.
IN_R = [
    ("cut(u, 3)", "(0.961,14] (27,40]", "11121111"),
    ("cut(u, c(0, 3, 8, Inf))", "(0,3] (3,8] (8,Inf]", "12132132"),
    ("cut(u, c(40, 1, 3, 8), right = FALSE, include.lowest = TRUE)", "[1,3) [3,8) [8,40]", "23132132"),
    ("cut(u, quantile(u), include.lowest = TRUE)", "[1,2.75] (2.75,5.5] (5.5,8.25] (8.25,40]", "23143142"),
    ("cut(u, seq(0, 40, 5))", "(0,5] (5,10] (35,40]", "12132121"),
    ("cut(u, seq(from = -4, to = 44, length.out = 7))", "(-4,4] (4,12] (36,44]", "12132122"),
    ("cut(u * 1000, c(0, 3001, 3002, 1e+05))", "(0,3001] (3002,1e+05]", "12122122"),
    ("cut(u/7, 2, dig.lab = 1)", "(0.1,3] (3,6]", "11121111"),
    ("cut(u, c(-Inf, 2, 5, 99), labels = c('lo', 'mid', 'lo'))", "lo mid", "21111112"),
    ("interaction(a, b)", "p.s q.s r.s p.t q.t", "42315354"),
    ("interaction(a, b, sep = '_', lex.order = TRUE)", "p_s p_t q_s q_t r_s", "23514542"),
    ("relevel(interaction(a, b), 4)", "p.t p.s q.s r.s q.t", "13425451"),
    ("ordered(a, levels = c('r', 'p', 'q'))", "r p q", "23123132"),
]


@pytest.mark.parametrize(("term", "levels", "codes"), IN_R)
def test_the_factor_is_rs(term, levels, codes):
    with unwarned():
        matrix = br.Model(f"y ~ 0 + {term}", SMALL).ols().design_matrix()
    assert list(matrix.columns) == [f"{term}[{level}]" for level in levels.split()]
    assert "".join(map(str, matrix.to_numpy().argmax(axis=1) + 1)) == codes


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.integers(-9, 9), min_size=1, max_size=6, unique=True), st.booleans())
def test_values_on_the_breaks_fall_where_pandas_puts_them(inner, right):
    values, breaks = np.arange(-10.0, 11), [-np.inf, *sorted(inner), np.inf]
    ours = cut(Learn({}, "cut"), values, breaks, labels=False, right=right)
    assert_array_equal(ours, pd.cut(values, breaks, right=right, labels=False) + 1)


@pytest.mark.parametrize("term", ["cut(x, 3)", "cut(x, quantile(x), include.lowest = TRUE)", "interaction(g, z > 0)"])
def test_a_new_row_is_predicted_alone_as_among_the_data_and_priors_carry_the_coding(term, tmp_path):
    fit = br.load(br.Model(f"y ~ {term}", DATA).ols().save(tmp_path / "fit"))
    assert_allclose(fit.predict(DATA.iloc[[7]]).estimate, fit.predict().estimate.iloc[7])
    priors = br.Priors.load(fit.to_priors().save(tmp_path / "priors.toml"))
    later = br.Model(f"y ~ {term}", simulated(seed=1).query("abs(x) < 1.5"), priors=priors).sample_prior(10, seed=1)
    assert list(later.tidy().index) == list(fit.tidy().index)


@pytest.mark.parametrize("term", ["cut(x, 3)", "cut(x, c(-Inf, 0, 0.1, Inf))", "interaction(site, g)", "ordered(site)"])
def test_partitions_give_the_same_fit(term):
    in_parts = br.Model(f"y ~ {term}", dd.from_pandas(DATA, npartitions=3)).ols()
    pd.testing.assert_frame_equal(in_parts.tidy(), br.Model(f"y ~ {term}", DATA).ols().tidy())


def test_an_intervals_coefficient_can_be_named_in_priors_and_hypotheses():
    term = "cut(x, c(-Inf, 0, Inf))"
    model = br.Model(f"y ~ {term}", DATA, priors={f"{term}[T.(0,Inf]]": "constant(3)"})
    assert model.sample_prior(10, seed=1).tidy().estimate.iloc[1] == 3
    step = DATA.y[DATA.x > 0].mean() - DATA.y[DATA.x <= 0].mean()
    assert_allclose(model.ols().hypothesis(f"{term}[T.(0,Inf]] = 0").estimate, step)


def test_a_step_has_no_slope_but_two_values_can_be_compared():
    fit = br.Model("y ~ cut(x, c(-Inf, 0, Inf))", DATA).ols()
    with pytest.raises(br.BayesregError, match="values="):
        fit.marginal_effects("x")
    assert_allclose(fit.marginal_effects("x", values=[-1, 1]).estimate, fit.tidy().estimate.iloc[1])


def test_an_interaction_has_the_means_of_the_crossed_factors():
    data = DATA.assign(half=DATA.site % 2)
    joined, crossed = (br.Model(f"y ~ {right}", data).ols() for right in ("interaction(g, half)", "g * factor(half)"))
    assert_allclose(joined.means("half").tidy(), crossed.means("half").tidy())


@pytest.mark.parametrize("outcome", ["ordered(round(y / 2))", "cut(y, c(-Inf, 1, 3, Inf), ordered_result = TRUE)"])
def test_either_makes_an_ordinal_outcome(outcome):
    data = DATA.assign(y=DATA.y.clip(0, 4))
    ours = br.Model(f"{outcome} ~ x", data, "ordinal").glm().tidy()
    assert_allclose(ours, br.Model("y ~ x", data.assign(y=np.digitize(data.y, [1, 3])), "ordinal").glm().tidy())


def test_missing_values_are_dropped_before_the_breaks_are_placed():
    with unwarned():
        gappy = br.Model("y ~ cut(x, 3)", DATA.assign(x=DATA.x.mask(DATA.index < 50))).ols()
    assert_allclose(gappy.tidy(), br.Model("y ~ cut(x, 3)", DATA[50:]).ols().tidy())


@pytest.mark.parametrize(
    ("term", "words"),
    [
        ("cut(u, c(1, 5, 50))", "1 is in none of the intervals.*include.lowest"),
        ("cut(u, c(0, 5, 10))", "40 is in none.*-Inf and Inf"),
        ("cut(u, c(0, 5, 5, 50))", "different numbers"),
        ("I(u * c(1, 2))", "needs constants"),
        ("cut(u, c(0, 9, 50) + c(1, 2))", "differ in length"),
        ("cut(u, 1)", "at least 2"),
        ("cut(a, 2)", "needs numbers"),
        ("cut(u, 2, labels = c('a', 'b', 'c'))", "2 intervals, and labels= has 3"),
        ("cut(u, seq(0, 50, -1))", "must lead from 0 to 50"),
        ("cut(u, quantile(u, c(0, 2)))", "from 0 to 1"),
        ("I(u + Inf)", "not a finite number"),
        ("ordered(a)", "no order of its own"),
        ("interaction(ifelse(u > 4, 'a', 'a.b'), ifelse(y > 4, 'c', 'b.c'))", "another sep="),
    ],
)
def test_what_would_lose_rows_or_merge_levels_is_refused(term, words):
    with pytest.raises(br.BayesregError, match=words):
        br.Model(f"y ~ {term}", SMALL)


@pytest.mark.parametrize(
    "formula", ["y ~ gp(x)", "y ~ mo(g)", "y ~ te(x, z)", "mvbind(y, z) ~ x", "y ~ (1 | mm(g, site))"]
)
def test_a_word_of_brms_or_mgcv_is_named_with_the_nearest_thing(formula):
    with pytest.raises(br.FormulaError, match="does not have. The nearest thing is"):
        br.Model(formula, DATA)


@pytest.mark.parametrize("breaks", ["0:4 * 10", "seq(0, by = 10, length.out = 5)", "seq(0, 40, length = 5)"])
def test_breaks_can_be_worked_out(breaks):
    ours, plain = (br.Model(f"y ~ cut(u, {each})", SMALL).ols().tidy() for each in (breaks, "c(0, 10, 20, 30, 40)"))
    assert_array_equal(ours, plain)


def test_a_float32_on_a_break_falls_where_it_was_typed():
    data = DATA.assign(x=DATA.x.round(1))
    single, double = (br.Model("y ~ cut(x, c(-9, 0.1, 0.7, 9))", data.astype({"x": kind})).ols() for kind in "fd")
    assert_array_equal(single.tidy(), double.tidy())


@pytest.mark.parametrize("step", ["cut(x, c(-9, 0, 9))", "factor(x > 0)"])
def test_means_weigh_the_levels_of_a_step_equally_inside_an_interaction_too(step):
    joined, crossed = (br.Model(f"y ~ {right}", DATA).ols() for right in (f"interaction({step}, g)", f"{step} * g"))
    assert_allclose(joined.means("g").tidy(), crossed.means("g").tidy())
