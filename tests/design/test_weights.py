"""Weights as trials, and rows that count for nothing. The numbers are R 4.2's."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import bayesreg as br

ASSAY = pd.DataFrame({"dose": range(1, 9), "n": [12, 20, 0, 15, 9, 30, 25, 7], "k": [1, 4, 0, 6, 5, 21, 22, 6]})
ASSAY["p"] = (ASSAY.k / ASSAY.n).fillna(0)
CURVE = pd.DataFrame(
    {
        "x": [1, 2, 4, 5, 7, 8, 11, 12, 15, 30],
        "y": [2.1, 2.9, 5.2, 4.8, 8.1, 7.7, 9.9, 12.4, 11.0, 3],
        "w": [1, 2, 0, 1, 3, 1, 2, 1, 1, 0],
    }
)


@pytest.mark.parametrize(("outcome", "weights"), [("p", "n"), ("k / n", "n"), ("cbind(k, n - k)", None)])
def test_proportions_and_zero_trials(outcome, weights, tmp_path):
    # glm(p ~ dose, binomial, weights = n)
    model = br.Model(f"{outcome} ~ dose", ASSAY, "binomial", weights=weights)
    fit = br.load(model.glm().save(tmp_path / "fit"))
    np.testing.assert_allclose(fit.tidy().iloc[:, :2], [[-2.8551544591, 0.6239354137], [0.6364009641, 0.1183060326]])
    np.testing.assert_allclose(fit.glance()[["deviance", "aic"]].astype(float), [0.8913452967, 24.1110437755])
    assert "7 used, none dropped; 1 left out for having no trials" in repr(model)
    assert fit.predict(ASSAY, "prediction").upper[2] == 0


@pytest.mark.parametrize("ill", [[0, 1, 0, 1], [False, True, False, True], ["no", "yes", "no", "yes"]])
def test_a_table_of_counts(ill):
    # glm(ill ~ smokes, binomial, weights = n)
    table = {"ill": ill, "smokes": [0, 0, 1, 1], "n": [80, 11, 45, 23]}
    fit = br.Model("ill ~ smokes", table, "binomial", weights="n").glm()
    np.testing.assert_allclose(fit.tidy().iloc[:, :2], [[-1.984131362, 0.3215728392], [1.312963088, 0.4112293448]])
    np.testing.assert_allclose(fit.glance()[["deviance", "aic"]].astype(float), [154.1191625, 158.1191625])


@pytest.mark.parametrize(
    "method", [lambda m: m.bootstrap(50, "parametric", 1), lambda m: m.sample_prior(seed=1), lambda m: m.sample(seed=1)]
)
def test_weights_and_cbind_are_one_model(method):
    weighted = method(br.Model("p ~ dose", ASSAY.astype({"p": "float32"}), "binomial", weights="n"))
    counted = method(br.Model("cbind(k, n - k) ~ dose", ASSAY[ASSAY.n > 0], "binomial"))
    pd.testing.assert_frame_equal(weighted.tidy(), counted.tidy())
    pd.testing.assert_frame_equal(weighted.predict(ASSAY, "prediction"), counted.predict(ASSAY, "prediction"))


@pytest.mark.parametrize(
    ("formula", "changes", "weights", "words"),
    [
        ("k ~ dose", {}, "n", "a proportion from 0 to 1"),
        ("p ~ dose", {"p": 0.37}, "n", "whole number of successes"),
        ("p ~ dose", {"n": 2.5}, "n", "whole number from 0 up"),
        ("p ~ dose", {"n": 0}, "n", "zero in every row"),
        ("cbind(k, n - k) ~ dose", {}, "n", "already gives the trials"),
        ("cbind(k, n - k) ~ dose", {"k": 1}, None, "a count"),
    ],
)
def test_weights_that_are_no_trials_are_refused(formula, changes, weights, words):
    with pytest.raises(br.BayesregError, match=words):
        br.Model(formula, ASSAY.assign(**changes), "binomial", weights=weights)


def test_a_row_of_zero_weight_places_knots_and_nothing_else(tmp_path):
    # lm(y ~ ns(x, 2), weights = w)
    fit = br.load(br.Model("y ~ ns(x, 2)", CURVE, weights="w").ols().save(tmp_path / "fit"))
    in_r = [[1.778252194, 0.6959610269], [17.836622742, 2.7266755952], [3.476131118, 7.3567108618]]
    np.testing.assert_allclose(fit.tidy().iloc[:3, :2], in_r)
    assert fit.tidy().estimate["sigma"] == pytest.approx(1.088043836)
    assert list(fit.predict(CURVE, "prediction").upper.isna()) == list(CURVE.w == 0)


def test_zero_weights_in_partitions_and_a_level_that_only_they_have():
    data = CURVE.assign(g=list("abzabababz"))
    whole, parts = (br.Model("y ~ center(x) + g", d, weights="w") for d in (data, dd.from_pandas(data, npartitions=3)))
    assert list(whole.ols().tidy().index) == ["Intercept", "center(x)", "g[T.b]", "sigma"]
    pd.testing.assert_frame_equal(parts.ols().tidy(), whole.ols().tidy())
    assert "8 used, none dropped; 2 left out for having a weight of zero" in repr(parts)
