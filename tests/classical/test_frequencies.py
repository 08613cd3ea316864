"""A row with a frequency of w answers as w rows do."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesreg as br


def frame(rows=60):
    rng = np.random.default_rng(0)
    x, group = rng.normal(size=rows), np.arange(rows) % 10
    y = x + rng.normal(size=rows)
    columns = {"x": x, "f": rng.choice(list("abc"), rows), "g": group, "y": y, "w": rng.integers(1, 5, rows)}
    columns |= {"rating": np.digitize(y, [-0.5, 0.5]), "time": np.exp(y), "count": rng.poisson(np.exp(0.5 + x / 2))}
    return pd.DataFrame(columns | {"lost": rng.random(rows) < 0.3, "precision": rng.uniform(0.5, 2, rows)})


DATA = frame()
REPEATED = DATA.loc[DATA.index.repeat(DATA["w"])]


def both(left, family, more="", **options):
    weighted = f"{left} {'+' if '|' in left else '|'} weights(w)"
    sides = ((weighted, DATA), (left, REPEATED.reset_index(drop=True)))
    return [br.Model(f"{side} ~ x + f{more}", data, family, **options) for side, data in sides]


@pytest.mark.parametrize(
    ("left", "family", "more", "options"),
    [
        ("y", "gaussian", "", {"weights": "precision"}),
        ("y", "gaussian", "; sigma ~ x", {}),
        ("count", "poisson", "", {}),
        ("count", "hurdle_poisson", "", {}),
        ("time", "gamma", "", {}),
        ("time | cens(lost)", "weibull", "", {}),
        ("rating", "ordinal", "", {}),
        ("rating", "categorical", "", {}),
    ],
)
def test_every_table_equals_that_of_the_repeated_rows(left, family, more, options):
    def tables(model, rows):
        fit, clustered = model.glm(), model.glm(cluster="g")
        yield from (fit.tidy(), fit.glance(), fit.vif(), br.anova(fit), fit.influence().iloc[rows])
        yield from (model.glm("HC1").tidy(), model.glm("HC3").tidy(), clustered.tidy(), br.anova(clustered))
        yield model.permutation_test("x", 20, seed=1).null

    weighted, repeated = both(left, family, more, **options)
    for found, expected in zip(tables(weighted, REPEATED.index), tables(repeated, slice(None)), strict=True):
        assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("family", "method", "cluster"),
    [
        ("gaussian", "residual", None),
        ("gaussian", "wild", "g"),
        ("gaussian", "cases", "g"),
        ("poisson", "parametric", None),
        ("poisson", "cases", "g"),
    ],
)
def test_bootstraps_draw_what_the_repeated_rows_do(family, method, cluster):
    found, expected = (each.bootstrap(30, method, 1, cluster=cluster).tidy() for each in both("count", family))
    assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_the_case_bootstrap_draws_cases_and_its_jackknife_drops_them(family):
    found, expected = (each.bootstrap(1000, seed=1) for each in both("count", family))
    assert_allclose(found.tidy()["std_error"], expected.tidy()["std_error"], rtol=4.5 / np.sqrt(1000))
    assert_allclose(*(np.sort(each._resamples.jackknife, axis=0) for each in (found, expected)), atol=1e-5)


def test_billions_of_cases_need_no_rows_of_their_own():
    model = br.Model("rating | weights(w) ~ x", DATA.assign(w=DATA["w"] * 1e8), "ordinal")
    errors = model.bootstrap(400, seed=1).tidy(interval="bca")["std_error"]
    assert_allclose(errors, model.glm("HC0").tidy()["std_error"], rtol=4.5 / np.sqrt(2 * 400))


@pytest.mark.parametrize("scale", [0.37, 1e9])
def test_scaling_the_frequencies_leaves_a_resistant_fit(scale):
    data = DATA.assign(y=DATA["y"] + 30 * (DATA["x"] > 1.2))
    found, expected = (
        br.Model("y | weights(w) ~ x", data.assign(w=data["w"] * each), "student").glm().tidy() for each in (scale, 1)
    )
    assert_allclose(found["estimate"], expected["estimate"], rtol=1e-4)


def test_parts_of_cases_cannot_be_resampled_unless_whole_clusters_are():
    model = br.Model("y | weights(precision) ~ x", DATA)
    for verb in (lambda: model.bootstrap(10), lambda: model.bootstrap(10, "wild"), lambda: model.permutation_test("x")):
        with pytest.raises(br.DataError, match=r"weights\(precision\) must be whole numbers"):
            verb()
    assert model.bootstrap(10, seed=1, cluster="g").failed == 0


def test_the_hat_matrix_still_gives_the_fitted_values():
    fit = br.Model("y | weights(w) ~ x", DATA).ols()
    assert_allclose(fit.hat_matrix() @ DATA["y"], fit.design_matrix() @ fit.tidy()["estimate"].iloc[:2])
