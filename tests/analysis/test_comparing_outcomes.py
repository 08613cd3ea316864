"""Which models ``compare_loo`` takes to be of the same events."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import ERRORS, unwarned

import bayesreg as br
from bayesreg.analysis.cross_validation.same_data import common_scale


def outcomes():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=60), "event": np.arange(60) % 4 > 0, "w": np.resize([1, 2], 60)})
    time, rating = np.exp(2 + data.x / 2) * rng.weibull(3, 60), np.digitize(data.x + rng.logistic(size=60), [-1, 0, 1])
    words = np.array(["low", "fair", "good", "top"])[rating]
    return data.assign(
        time=time,
        end=2 * time,
        entry=time * rng.uniform(0.1, 0.5, 60),
        kind=np.resize([0, 1, -1, 2], 60),
        rating=rating + 1,
        word=words,
        graded=pd.Categorical(words, ["low", "fair", "good", "top"], ordered=True),
        count=rng.poisson(2, 60),
        spent=time * (rating > 0),
        share=np.clip(time / 10 - 0.3, 0, 1),
    )


DATA = outcomes()


def scale_of(*models):
    """Each model is "family: left side"."""
    with unwarned():
        built = [br.Model(f"{left} ~ x", DATA, family) for family, left in (each.split(": ") for each in models)]
    return common_scale({name: model._spec for name, model in zip("abc", built, strict=False)})


@pytest.mark.parametrize(
    "models",
    [
        ("ordinal: graded", "categorical: word", "ordinal: rating"),
        ("ordinal: rating", "poisson: rating", "binomial: rating | trials(4)"),
        ("ordinal: rating", "binomial: I(rating - 1) | trials(3)"),
        ("ordinal: rating", "poisson: rating | trunc(lb = 1, ub = 4)"),
        ("binomial: event", "categorical: event"),
        ("weibull: Surv(time, event)", "lognormal: Surv(time, event)", "gamma: time | cens(1 - event)"),
        ("weibull: Surv(entry, time, event)", "lognormal: time | cens(1 - event) + trunc(lb = entry)"),
        ("hurdle_poisson: count", "zero_inflated_poisson: count", "negative_binomial: count"),
        ("hurdle_gamma: spent", "hurdle_lognormal: spent"),
        ("hurdle_gamma: time", "gamma: time"),
        ("gaussian: time | trunc(lb = 0)", "gamma: time"),
        ("poisson: rating | trunc(ub = 4)", "binomial: rating | trials(4)"),
        ("gaussian: time | se(entry)", "gaussian: time", "student: time | weights(1 + 0 * w)"),
    ],
    ids=" / ".join,
)
def test_the_same_events_compare_as_they_are(models):
    assert not np.any(scale_of(*models))


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        ("ordinal: rating", "gaussian: rating", "probabilities and the other densities"),
        ("hurdle_gamma: spent", "gaussian: spent", "end of its range.*densities"),
        ("ordered_beta: share", "gaussian: share", "end of its range.*densities"),
        ("ordered_beta: share", "hurdle_gamma: share", "end of its range.*densities"),
        ("weibull: Surv(time, event)", "weibull: time", "censored differently in 15 rows"),
        ("weibull: Surv(time, event)", "weibull: time | cens(event)", "censored differently"),
        ("weibull: Surv(time, event)", "weibull: time | cens(event - 1)", "censored differently in 15 rows"),
        ("gamma: time | cens(kind, time + 1)", "gamma: time | cens(kind, time + 2)", "censored differently"),
        ("gaussian: I(-time) | cens(1 - event)", "weibull: Surv(time, event)", "censored differently"),
        ("poisson: rating | cens(1 - event)", "ordinal: rating", "censored differently"),
        ("weibull: Surv(entry, time, event)", "weibull: Surv(time, event)", "truncated differently"),
        ("poisson: rating | trunc(lb = 1)", "poisson: rating", "truncated differently"),
        ("gaussian: time | trunc(ub = 90)", "gamma: time | trunc(ub = 99)", "truncated differently"),
        ("poisson: rating | trunc(ub = rating + 1)", "ordinal: rating", "truncated differently"),
        ("ordinal: rating | weights(w)", "ordinal: rating", "frequencies differ in 30 rows"),
        ("binomial: rating | trials(4)", "beta_binomial: rating | trials(5)", "trials differ"),
        ("ordinal: rating", "poisson: count", "same categories"),
        ("ordinal: rating", "ordinal: pmin(rating, 3)", "same categories"),
        ("weibull: Surv(time, event)", "weibull: Surv(entry, event)", "one outcome"),
    ],
)
def test_other_events_are_refused(first, second, words):
    for pair in ((first, second), (second, first)):
        with pytest.raises(br.BayesregError, match=words):
            scale_of(*pair)


@pytest.mark.parametrize(
    ("transformed", "plain", "log_jacobian"),
    [
        ("gaussian: log(time) | cens(kind, log(end))", "weibull: time | cens(kind, end)", "-log(time) * (kind == 0)"),
        ("gaussian: Surv(log(entry), log(time), event)", "weibull: Surv(entry, time, event)", "-log(time) * event"),
        ("gaussian: I(-2 * time) | cens(event - 1)", "weibull: Surv(time, event)", "log(2) * event"),
        ("hurdle_gamma: log1p(spent)", "hurdle_gamma: spent", "-log1p(spent)"),
        ("hurdle_gamma: I(spent / 10)", "hurdle_gamma: spent", "-log(10) * (spent > 0)"),
    ],
)
def test_the_jacobian_is_for_densities_only(transformed, plain, log_jacobian):
    assert_allclose(scale_of(transformed, plain), [DATA.eval(log_jacobian), np.zeros(60)], atol=1e-12)


@pytest.mark.parametrize(
    ("first", "second", "priors"),
    [
        (("log(time) | cens(1 - event)", "gaussian"), ("Surv(time, event)", "lognormal"), {"sigma": "exponential(1)"}),
        (("word", "categorical"), ("graded", "categorical"), {}),
    ],
)
def test_one_model_in_two_spellings_has_one_score(first, second, priors):
    priors = priors | {"Intercept": "flat()", "*": "flat()"}
    a, b = (br.Model(f"{left} ~ x", DATA, family, priors=priors).sample(seed=1) for left, family in (first, second))
    table = br.compare_loo(a=a, b=b)
    assert abs(table.elpd_diff.min()) < ERRORS * np.linalg.norm(table.mcse)
