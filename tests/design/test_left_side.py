"""The outcome's additions, and the bad input that they refuse by name."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesreg as br

LUNG = br.datasets.load("lung").assign(
    died=lambda d: d.status == 2,
    word=lambda d: np.where(d.status == 2, "None", "Right"),
    three=lambda d: d.index % 3,
    n=9,
    zero=0.0,
    open_end=np.inf,
    gap=np.nan,
)


def fitted(left, family="weibull", data=LUNG):
    return br.Model(f"{left} ~ age", data, family).glm().tidy()[["estimate", "std_error"]]


@pytest.mark.parametrize(
    "left",
    [
        "Surv(time, status == 2)",
        "Surv(time, status - 1)",
        "Surv(time, died)",
        "Surv(time, event = status)",
        "survival::Surv(event = died, time = time)",
        "Surv(zero, time, status)",
        "time | cens(2 - status)",
        "time | cens(!died)",
        "time | cens(word)",
        "time | cens(word, gap)",
        "time | resp_cens(word) + trunc(lb = 0, ub = Inf)",
        "Surv(time, status) | trunc(ub = open_end)",
    ],
)
def test_every_spelling_of_right_censoring_is_one_model(left):
    assert_allclose(fitted(left), fitted("Surv(time, status)"), rtol=1e-6)


def test_an_interval_from_zero_is_left_censoring():
    early = LUNG.time < 100
    data = LUNG.assign(start=LUNG.time * ~early, end=LUNG.time.where(~early, 100), kind=2 * early, left=-1 * early)
    assert_allclose(fitted("start | cens(kind, end)", data=data), fitted("end | cens(left)", data=data))


def test_a_status_that_is_never_the_event_is_warned_of():
    with pytest.warns(br.DataWarning, match="Every row is censored.*Check word == 'Dead'"):
        br.Model("Surv(time, word == 'Dead') ~ age", LUNG.assign(word=["Died", "Alive"] * 114), "weibull")


def test_trials_are_cbinds_total():
    assert_allclose(fitted("three | trials(n)", "binomial"), fitted("cbind(three, n - three)", "binomial"))


def test_a_bar_with_no_addition_still_means_or():
    assert_allclose(fitted("died | (three > 1)", "binomial"), fitted("I(died | three > 1)", "binomial"))


def test_a_dot_leaves_out_the_additions_columns():
    model = br.Model("Surv(time, status) | weights(n) ~ .", LUNG[["time", "status", "n", "age"]], "weibull")
    assert model._spec.labels == ["Intercept", "age", "shape"]


def test_a_missing_status_drops_its_row():
    with pytest.warns(br.DataWarning, match="Dropped 2 of 228 rows.*'status'"):
        found = fitted("Surv(time, status)", data=LUNG.assign(status=LUNG.status.where(LUNG.index > 1)))
    assert_allclose(found, fitted("Surv(time, status)", data=LUNG[2:]))


def test_factor_can_give_an_order_as_in_r():
    words = LUNG.assign(word=np.array(["low", "mid", "high"])[LUNG.three])
    ordered = fitted("factor(word, levels = c('low', 'mid', 'high'), ordered = TRUE)", "ordinal", words)
    assert_allclose(ordered, fitted("three", "ordinal"))
    with pytest.raises(br.BayesregError, match="no order of its own"):
        fitted("factor(word, ordered = TRUE)", "ordinal", words)


def test_an_ordinal_model_has_no_intercept_to_remove():
    wine = br.datasets.load("wine")
    with_one, without = (
        br.Model(f"rating ~ {right}", wine, "cumulative").glm().tidy() for right in ("temp", "0 + temp")
    )
    pd.testing.assert_frame_equal(with_one, without)


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("sex ~ age", "ordinal", "needs to know the order of sex"),
        ("factor(sex) ~ age", "ordinal", "needs to know the order"),
        ("I(age / 7) ~ sex", "ordinal", "a whole number or an ordered category"),
        ("n ~ age", "ordinal", "needs two categories"),
        ("time ~ age", "categorical", "186 categories"),
        ("three ~ age; sigma ~ age", "ordinal", "no parameter beside its mean"),
        ("Surv(time, three) ~ age", "weibull", "status three must be 0/1 or 1/2.*holds 0, 1, 2"),
        ("Surv(time, age) ~ sex", "weibull", "status age must be"),
        ("Surv(time, sex) ~ age", "weibull", "status sex .* holds the labels"),
        ("Surv(time, satus) ~ age", "weibull", "no column 'satus'"),
        ("Surv(time - 5, status) ~ age", "weibull", "time - 5 to be above 0.*where it is 0"),
        ("Surv(time - 6, status) ~ age", "lognormal", "above 0"),
        ("Surv(time, time, status) ~ age", "weibull", "time must come after the entry"),
        ("Surv(time, status, type = 'left') ~ age", "weibull", "Surv is for right censoring"),
        ("Surv(time, status) | cens(word) ~ age", "weibull", "already says"),
        ("time | cens(status) ~ age", "weibull", r"upper ends are needed.*Surv\(time, status\)"),
        ("time | cens(sex) ~ age", "weibull", r"cens\(sex\) must hold"),
        ("time | cens(age) ~ sex", "weibull", r"cens\(age\) must hold"),
        ("time | cens(status, gap) ~ age", "weibull", "end gap is missing"),
        ("time | cens(status, age) ~ sex", "weibull", "end age must be above the outcome"),
        ("three | cens(died) ~ age", "ordinal", "ordinal family takes no censoring"),
        ("time | trunc(lb = 10) ~ age", "gaussian", "time must be within its truncation.*where it is 5"),
        ("time | trunc(lb = 9, ub = 2) ~ age", "gaussian", "no room"),
        ("time | trunc(low = 9) ~ age", "gaussian", "trunc takes 'lb', 'ub'"),
        ("three | trunc(lb = 1) ~ age", "hurdle_poisson", "cuts off the zeros"),
        ("time | se(three) ~ age", "gaussian", "standard error three must be above 0"),
        ("time | se(n) ~ age", "poisson", "takes no known standard errors"),
        ("time | se(n) ~ age; sigma ~ age", "gaussian", r"se\(n, sigma = TRUE\)"),
        ("time | se(n) + se(age) ~ sex", "gaussian", "says again"),
        ("time | trials(n) ~ age", "binomial", "at most its trials"),
        ("three | trials(n) ~ age", "poisson", "takes no trials"),
        ("died ~ age", "beta_binomial", "one trial a row"),
        ("time | weights(-n) ~ age", "gaussian", "must be 0 or above"),
        ("time | weights(zero) ~ age", "gaussian", "zero is zero in every row"),
        ("time | vint(n) ~ age", "gaussian", "After the outcome's bar come"),
        ("three ~ age", "ordered_beta", "a proportion from 0 to 1"),
        ("died ~ age", "ordered_beta", "nothing lies between"),
        ("I(three - 1) ~ age", "hurdle_gamma", "0 or above"),
        ("zero ~ age", "hurdle_poisson", "0 in every row"),
    ],
)
def test_bad_input_is_refused_by_name(formula, family, message):
    with pytest.raises(br.BayesregError, match=message):
        br.Model(formula, LUNG, family)
