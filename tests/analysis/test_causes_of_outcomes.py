"""Failures that only some outcomes and links have are named for what they are."""

import numpy as np
import pandas as pd
import pytest

import bayesreg as br


def data(rows=200):
    rng = np.random.default_rng(0)
    x = rng.normal(size=rows)
    yes, rating = rng.binomial(1, np.clip(0.75 + 0.2 * x, 0, 1)), np.digitize(x + rng.logistic(size=rows), [-1, 0, 1])
    return pd.DataFrame({"x": x, "year": x + 300, "yes": yes, "rating": rating, "tail": rng.exponential(size=rows)})


def failed(model, **options):
    with pytest.warns(br.ConvergenceWarning):
        return model.sample(draws=300, tune=150, seed=1, **options).diagnose()


def test_a_probability_that_reaches_one():
    diagnosis = failed(br.Model("yes ~ x", data(), "binomial", "identity"))
    assert diagnosis.cause == "end of the link"
    assert "against 1 in" in diagnosis.advice


@pytest.mark.filterwarnings("ignore:The priors conflict")
def test_a_truncation_that_leaves_only_a_tail():
    priors = {"Intercept": "normal(0, 100)", "sigma": "exponential(0.05)"}
    assert failed(br.Model("tail | trunc(lb = 0) ~ x", data(), priors=priors)).cause == "deep truncation"


def test_thresholds_make_a_ridge_with_a_column_far_from_zero():
    model = br.Model("rating ~ year", data(), "ordinal", priors={"threshold": "normal(0, 1000)"})
    diagnosis = failed(model, precondition=False)
    assert diagnosis.cause == "ridge"
    assert "'year', 'threshold[0|1]'" in diagnosis.advice
