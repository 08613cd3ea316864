"""A formula for each parameter of the family: how it is read, named and refused."""

import numpy as np
import pytest
from support import simulated

import bayesreg as br

DATA = simulated(rows=60)


def terms(formula, data=DATA, family="gaussian", **more):
    return br.Model(formula, data, family, **more)._spec.labels


def test_terms_are_named_as_in_brms():
    assert terms("y ~ x + (1 | site); sigma ~ g + (z | site)") == [
        "Intercept", "x", "sigma_Intercept", "sigma_g[T.b]", "sigma_g[T.c]", "sd(Intercept|site)",
        "sd(sigma_Intercept|site)", "sd(sigma_z|site)", "cor(sigma_Intercept,sigma_z|site)",
    ]  # fmt: skip


@pytest.mark.parametrize(
    "formula", ["y ~ x; nu ~ z; sigma ~ x", ["y ~ x", "sigma ~ x", "nu ~ z"], "y ~ x;\n sigma ~ x;\n nu ~ z;"]
)
def test_order_lists_and_layout_make_no_difference(formula):
    assert terms(formula, family="student") == ["Intercept", "x", "sigma_Intercept", "sigma_x", "nu_Intercept", "nu_z"]


def test_a_semicolon_in_quotes_is_text_and_a_column_may_share_a_parameters_name():
    data = DATA.assign(**{"a;b": DATA.z, "sigma": DATA.x, "g": DATA.g + ";"})
    expected = ["Intercept", "a;b", "`sigma`", "sigma_Intercept", "sigma_`sigma`", "sigma_I(g == 'a;')[T.True]"]
    assert terms("y ~ `a;b` + sigma; sigma ~ sigma + I(g == 'a;')", data) == expected


def test_a_gap_in_a_column_of_any_formula_drops_the_row():
    with pytest.warns(br.DataWarning, match="Dropped 3 of 60 rows.*3 in 'z'"):
        br.Model("y ~ x; sigma ~ z", DATA.assign(z=np.where(DATA.index < 3, np.nan, DATA.z)))


@pytest.mark.parametrize(
    ("formula", "family", "words"),
    [
        ("y ~ x; tau ~ z", "gaussian", "'tau' is none.*has 'sigma'"),
        ("y ~ x; log(sigma) ~ z", "gaussian", "the link is implied"),
        ("y ~ x; sigma ~ z", "poisson", "no parameter beside its mean"),
        ("y ~ x; sigma ~ z; sigma ~ x", "gaussian", "two formulas"),
        ("y ~ x; mu ~ z", "gaussian", "already that of the mean"),
        ("sigma ~ z; y ~ x", "gaussian", "outcome's formula comes first"),
        ("y ~ x; sigma", "gaussian", "After ';' comes a formula"),
        ("y ~ x\nsigma ~ z", "gaussian", "Put ';' between"),
        ("y ~ x, sigma ~ z", "gaussian", "Put ';' between"),
        ("y ~ x + sigma ~ z", "gaussian", "Put ';' between"),
        ("y ~ x; sigma ~ 0", "gaussian", "formula for sigma has no coefficients"),
        ("y ~ x; sigma ~ y", "gaussian", "outcome cannot also be a predictor"),
        ("y ~ x; sigma ~ zz", "gaussian", "zz"),
        ("y ~ sigma_x; sigma ~ x", "gaussian", "both be called 'sigma_x'"),
    ],
)
def test_a_faulty_formula_is_refused_by_name(formula, family, words):
    with pytest.raises(br.BayesregError, match=words):
        br.Model(formula, DATA.assign(sigma_x=DATA.z), family)


def test_dask_refuses_a_second_formula():
    frame = pytest.importorskip("dask.dataframe").from_pandas(DATA, npartitions=2)
    with pytest.raises(br.DataError, match="formula for sigma needs all rows in memory"):
        br.Model("y ~ x; sigma ~ z", frame)
