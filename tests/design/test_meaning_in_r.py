"""Logicals, operators and arguments mean what they do in R 4.2, or are refused."""

import itertools

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import bayesreg as br

RNG = np.random.default_rng(5)
DATA = pd.DataFrame(RNG.normal(size=(96, 4)), columns=["y", "x", "z", "w"]).assign(
    on=RNG.random(96) < 0.5, up=RNG.random(96) < 0.5, a=RNG.choice(list("pqr"), 96), b=RNG.choice(list("st"), 96),
    k=np.resize([1, 2, 3, 4], 96), site=np.arange(96) // 12,
)  # fmt: skip
SMALL = {"u": [3, 8, 1, 40, 6, 2, 9, 5], "v": [2, 7, 1, 8, 2, 8, 1, 60], "y": [1, 4, 2, 8, 5, 7, 3, 6]}


def matrix(right, data=DATA):
    return br.Model(f"y ~ {right}", data).ols().design_matrix()


@pytest.mark.parametrize(
    ("right", "names"),
    [
        ("on * x", "Intercept on x on:x"),
        ("on * up", "Intercept on up on:up"),
        ("x + x:on", "Intercept x x:on"),
        ("a/on", "Intercept a[T.q] a[T.r] a[p]:on a[q]:on a[r]:on"),
        ("on/x", "Intercept on on[False]:x on[True]:x"),
        ("x:I(on)", "Intercept x:I(on)[False] x:I(on)[True]"),
        ("0 + on + b", "on[False] on[True] b[T.t]"),
        ("0 + ifelse(x>0,on,up)", "ifelse(x>0,on,up)[False] ifelse(x>0,on,up)[True]"),
        ("x:as.numeric(on)", "Intercept x:as.numeric(on)"),
        ("x %in% (z + w - w)", "Intercept x:z"),
        ("x %in% (z + w)", "Intercept x:z:w"),
        ("(x + z - z)/w", "Intercept x x:w"),
        ("(x + z + w)^7 - x:z:w", "Intercept x z w x:z x:w z:w"),
        (". - x - z - w - a - b - k - site + I(on|up)", "Intercept on up I(on|up)[T.True]"),
    ],
)
def test_columns_are_those_of_model_matrix(right, names):
    assert list(matrix(right).columns) == names.split()


def test_any_terms_span_what_all_their_indicators_do():
    """Whatever the coding, nothing is repeated and nothing is lost; and a logical is as good as two labels."""
    rng, atoms = np.random.default_rng(0), ["x", "on", "up", "a", "b"]
    full = {name: DATA[[name]] if name == "x" else pd.get_dummies(DATA[name], dtype=float) for name in atoms}
    for _ in range(40):
        terms = [rng.choice(atoms, rng.integers(1, 4), replace=False) for _ in range(rng.integers(1, 4))]
        intercept = rng.integers(2)
        ours = matrix(f"{intercept} + " + " + ".join(map(":".join, terms))).to_numpy()
        products = [itertools.product(*(full[name].to_numpy().T for name in term)) for term in terms]
        whole = np.column_stack([np.full(96, intercept), *(np.prod(p, axis=0) for each in products for p in each)])
        rank = np.linalg.matrix_rank
        assert ours.shape[1] == rank(whole) == rank(np.hstack([ours, whole]))


def test_a_logical_takes_numbers_in_new_rows_and_rs_name_in_hypotheses():
    fit = br.Model("y ~ on/x", DATA).ols()
    slopes = [np.polyfit(rows.x, rows.y, 1)[0] for _, rows in DATA.groupby("on")]
    np.testing.assert_allclose(fit.tidy().estimate[2:4], slopes)
    pd.testing.assert_frame_equal(fit.predict(DATA.astype({"on": int})), fit.predict(DATA))
    assert fit.hypothesis("onTRUE = 0").p_value == pytest.approx(fit.tidy().p_value["on"])


@pytest.mark.parametrize(
    ("term", "varying"),
    [
        ("(a || site)", "Intercept a[T.q] a[T.r]"),
        ("(0 + a || site)", "a[p] a[q] a[r]"),
        ("(on || site)", "Intercept on"),
        ("(0 + on || site)", "on[False] on[True]"),
        ("(x * b || site)", "Intercept x b[T.t] x:b[T.t]"),
        ("(poly(x,2) || site)", "Intercept poly(x,2)[1] poly(x,2)[2]"),
    ],
)
def test_a_double_bar_has_the_single_bars_columns_and_no_correlation(term, varying):
    model = br.Model(f"y ~ {term}", DATA)
    assert list(model.priors.tidy().index[2:]) == [f"sd({name}|site)" for name in varying.split()]
    single = br.Model(f"y ~ {term.replace('||', '|')}", DATA)._spec.encoded.groups[0].values
    np.testing.assert_array_equal(np.hstack([rows.values for rows in model._spec.encoded.groups]), single)
    draws = model.sample_prior(20, 1, seed=1)
    pd.testing.assert_frame_equal(draws.predict(DATA), draws.predict())


@pytest.mark.parametrize(
    ("call", "in_r"),
    [
        ("mean(u, 0.2)", 5.5),
        ("mean(v, trim = 0.5)", 4.5),
        ("mean(u, na.rm = TRUE)", 9.25),
        ("var(u, v)", -14.75),
        ("max(u, v)", 60),
        ("min(u, v, 0.5)", 0.5),
        ("max(u, c(1, 99))", 99),
        ("median(u, TRUE)", 5.5),
    ],
)
def test_a_summary_takes_rs_arguments(call, in_r):
    np.testing.assert_allclose(matrix(f"I(u - {call})", SMALL).iloc[:, 1], np.subtract(SMALL["u"], in_r))


@pytest.mark.parametrize(
    ("values", "digits", "in_r"),
    [
        ([0.15, 0.25, 0.35, 0.45, 1.15, 2.5, -0.15, 0.65], 1, [0.1, 0.2, 0.3, 0.4, 1.1, 2.5, -0.1, 0.7]),
        ([15, 25, 35, 149, 151, 250, -15, 5], -1, [20, 20, 40, 150, 150, 250, -20, 0]),
    ],
)
def test_round_breaks_ties_as_r_does(values, digits, in_r):
    assert list(matrix(f"round(u, {digits})", SMALL | {"u": values}).iloc[:, 1]) == in_r


@pytest.mark.parametrize(
    ("term", "coding"),
    [
        ("C(k, contr.treatment(4))", np.eye(4)[:, 1:]),
        ("C(k, contr.treatment(4, 3))", np.eye(4)[:, [0, 1, 3]]),
        ("C(k, contr.sum(4))", [[1, 0, 0], [0, 1, 0], [0, 0, 1], [-1, -1, -1]]),
        ("C(k, contr.helmert)", [[-1, -1, -1], [1, -1, -1], [0, 2, -1], [0, 0, 3]]),
        ("C(k, contr.poly)", np.array([[-3, 1, -1], [-1, -1, 3], [1, -1, -3], [3, 1, 1]]) / np.sqrt([20, 4, 20])),
        ("as.numeric(k %in% 1:2.7)", [[1], [1], [0], [0]]),
        ("as.numeric((k > 3) %in% 1)", [[0], [0], [0], [1]]),
        ("as.numeric((k > 3) == 'TRUE')", [[0], [0], [0], [1]]),
    ],
)
def test_four_levels_are_coded_as_in_r(term, coding):
    np.testing.assert_allclose(matrix(term).iloc[:4, 1:], coding, atol=1e-12)


def test_an_ordered_factor_has_scores_and_positions_that_count_unused_levels(tmp_path):
    grades = ["none", "mild", "moderate", "severe", "fatal"]
    data = DATA.assign(grade=pd.Categorical.from_codes(np.resize([0, 1, 3, 4], 96), grades, ordered=True))
    assert list(matrix("as.numeric(grade)", data).iloc[:4, 1]) == [1, 2, 4, 5]
    assert matrix("relevel(grade, 4)", data).iloc[2, 1:].sum() == 0
    fit = br.load(br.Model("y ~ as.integer(grade)", data).ols().save(tmp_path / "fit"))
    assert fit.predict({"grade": ["moderate"]}).estimate.item() == pytest.approx(fit.tidy().estimate[:2] @ [1, 3])
    in_parts = br.Model("y ~ as.integer(grade)", dd.from_pandas(data, npartitions=2)).ols()
    pd.testing.assert_frame_equal(in_parts.tidy(), fit.tidy())


@pytest.mark.parametrize(
    ("right", "words"),
    [
        ("I(x - sd(x, z))", "na.rm must be TRUE or FALSE"),
        ("I(x - mean(x, z))", "trim must be a single number"),
        ("I(x - mean(x, TRUE))", "na.rm= by name"),
        ("C(k, contr.treatment(3))", "for 3 levels, and there are 4"),
        ("C(k, contr.sum, base = 2)", "only treatment"),
        ("poly(x, 2, 3)", "raw must be"),
        ("log(k, base = 2, base = 3)", "given twice"),
        ("I(a == c('p', 'q'))", "%in%"),
        ("I(a %in% b)", "use =="),
        ("I(0 < x < 1)", "chained"),
        ("ifelse(TRUE, x, z)", "vary by row"),
        ("ifelse(z > 0, log(x) > 0, 0)", "undefined"),
        ("as.numeric(factor(a))", "ordered"),
        ("x %in% (z - z)", "no terms"),
    ],
)
def test_what_r_would_read_otherwise_is_refused(right, words):
    with pytest.raises(br.BayesregError, match=words):
        br.Model(f"y ~ {right}", DATA)


@pytest.mark.parametrize("call", ["mean(x, 0.1)", "var(x, z)", "max(x, z)"])
def test_a_summary_that_partitions_cannot_give_is_refused(call):
    with pytest.raises(br.DataError, match="all rows in memory"):
        br.Model(f"y ~ I(x - {call})", dd.from_pandas(DATA, npartitions=2))


@pytest.mark.parametrize(
    ("right", "words"),
    [
        ("(1 | " + ":".join(["(a/b)"] * 30) + ")", "limit is 300"),
        ("(factor(x):a || site) + (factor(z):b || k)", "limit is 300"),
        ("C(x, contr.poly)", "inaccurate past 40"),
        ("bs(x, knots = -5000:5000)", "limit is 500"),
        ("I(k %in% c(" + ", ".join(["1:9999"] * 3000) + "))", "at most 100,000"),
        (" + ".join(f"factor(x + {k})" for k in range(2000)), "limit is 5,000"),
    ],
    ids=lambda value: value[:20],
)
def test_input_that_would_exhaust_memory_is_refused(right, words):
    with pytest.raises(br.FormulaError, match=words):
        br.Model(f"y ~ {right}", DATA)


def test_a_full_factorial_within_the_limit_is_expanded():
    flags = pd.DataFrame(np.random.default_rng(1).random((30, 10)) < 0.5).add_prefix("f").assign(y=DATA.y)
    assert br.Model("y ~ .^10", flags)._spec.coefficient_count == 2**10
