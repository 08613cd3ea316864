"""The audit and a result's header say what the outcome is, and how it was observed."""

import numpy as np
import pandas as pd
import pytest

import bayesreg as br

ROWS = pd.DataFrame(
    {
        "x": [0.3, 1.2, -0.5, 0.8, -1.1, 0.1, 1.9, -0.7],
        "t": [3.0, 5, 2, 8, 4, 6, 9, 7],
        "entry": [0.0, 1, 0, 2, 0, 0, 3, 0],
        "status": [2, 1, 2, 2, 1, 2, 2, 1],
        "kind": [0, 0, -1, 1, 1, 2, 0, 0],
        "w": [1, 2, 3, 4, 5, 6, 7, 1000],
        "rating": [1, 2, 4, 4, 2, 1, 2, 4],
        "mode": list("abcabcab"),
        "g": list("ppppqqqq"),
    }
).assign(
    end=lambda rows: rows.t + 1,
    level=pd.Categorical(["low", "high"] * 4, ["low", "middle", "high"], ordered=True),
)


def words(thing):
    return " ".join(repr(thing).split())


@pytest.mark.filterwarnings("ignore::bayesreg.DataWarning")
@pytest.mark.parametrize(
    ("formula", "family", "expected"),
    [
        ("rating ~ x", "ordinal", "logit(P(rating <= k)) = threshold[k|next] - eta eta = b0 * x"),
        ("rating ~ 1", "ordinal", "eta = 0"),
        ("rating | weights(w) ~ x", "ordinal", "3, in order: 1 (7) < 2 (14) < 4 (1,007)"),
        ("rating | weights(w) ~ x", "ordinal", "1,028, since each row counts w times"),
        ("rating ~ x", "ordinal", "No row has rating = 3, so the model has no such category"),
        ("rating ~ x", "ordinal", "is that threshold less eta at the predictors' means"),
        ("level ~ x", "ordinal", "No row has level = 'middle', so only the priors"),
        ("level ~ x", "categorical", "No row has level = 'middle', so the model leaves that out"),
        ("mode ~ x", "categorical", "log(P(mode = c) / P(mode = a)) = b2 + b3 * x"),
        ("mode ~ x + (1 | g)", "categorical", "2 of 4 rows; varying Intercept for each category"),
        (
            "Surv(t, status) ~ x",
            "weibull",
            "events 5, where status is 2 censored 3, whose event comes strictly after t",
        ),
        ("Surv(t, status == 1) | weights(w) ~ x", "weibull", "events 1,007, where status == 1 is True"),
        ("Surv(entry, t, status) ~ x", "weibull", "3 entered late"),
        ("t | cens(kind, end) ~ x", "gaussian", "4 exact 1 left-censored: the outcome is at most t 2 right-censored"),
        ("t | cens(kind, end) ~ x", "gaussian", "1 in an interval: the outcome is strictly above t and at most end"),
        ("t | trunc(lb = 1, ub = 9) ~ x", "poisson", "t ~ poisson(mu), given that 1 <= t <= 9"),
        ("x | se(t) ~ 1", "gaussian", "x ~ normal(mu, t)"),
        ("x | se(t / 2, sigma = TRUE) ~ 1", "gaussian", "normal(mu, sqrt(sigma^2 + (t / 2)^2))"),
        ("t | trials(end) ~ x", "binomial", "t ~ binomial(end, mu)"),
    ],
)
def test_the_audit(formula, family, expected):
    audit = words(br.Model(formula, ROWS, family))
    assert expected in audit
    assert "mu[" not in audit


def test_ratings_in_even_steps_skip_nothing():
    assert "No row has" not in words(br.Model("I(10 * rating) ~ x", ROWS.replace({"rating": {4: 3}}), "ordinal"))


def test_many_categories_are_cut_and_counted():
    rows = pd.DataFrame({"y": np.arange(90) % 30, "x": np.arange(90.0)})
    audit = words(br.Model("y ~ x", rows, "categorical"))
    assert "30, baseline 0" in audit
    assert "and 24 more, up to log(P(y = 29)" in audit


@pytest.mark.parametrize(
    ("formula", "family", "expected"),
    [
        ("rating | weights(w) ~ x", "ordinal", "8 rows for 1,028 cases; ordinal with the logit link; 1 < 2 < 4"),
        ("mode ~ x", "categorical", "logit link; log odds against mode = a; classical"),
        ("Surv(t, status) ~ x", "weibull", "5 events (status is 2), 3 censored"),
    ],
)
def test_a_results_header(formula, family, expected):
    assert expected in words(br.Model(formula, ROWS, family).glm())
