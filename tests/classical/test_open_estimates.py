"""Censored outcomes, hurdles and bounded links, where the likelihood has no ordinary maximum."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import bayesreg as br
from bayesreg.classical.points import likelihood_of
from bayesreg.likelihood.maxima import best_maximum
from bayesreg.likelihood.penalized import NormalPrior, Regression, fit_penalized
from tests.support import unwarned


def frame(rows=150):
    rng = np.random.default_rng(0)
    x, f = rng.normal(size=rows), rng.choice(list("abc"), rows)
    time, limit = np.exp(x / 2) * rng.weibull(2, rows), rng.uniform(0.2, 2, rows)
    columns = {"x": x, "f": f, "time": np.minimum(time, limit), "event": time < limit, "b": f == "b"}
    columns |= {"count": rng.poisson(np.exp(1 + x)), "yes": rng.random(rows) < 0.3, "heavy": rng.zipf(1.7, rows)}
    return pd.DataFrame(columns)


DATA = frame()


@pytest.mark.parametrize(
    ("left", "family", "cause"),
    [
        ("Surv(time, event & !b)", ["weibull"], "have no event"),
        ("Surv(time, event & !b)", ["lognormal"], "have no event"),
        ("I(count * !b)", ["hurdle_poisson"], "all 0, and leave .* undetermined"),
        ("I(time * !b)", ["hurdle_gamma"], "all 0, and leave .* undetermined"),
        ("ifelse(b, yes, count)", ["hurdle_poisson"], "no count is above 1"),
        ("I(yes & !b)", ["binomial", "log"], "separation"),
        ("ifelse(b, -0.1, time)", ["gaussian", "log"], "separation"),
    ],
)
def test_a_level_that_gives_no_estimate_is_named_with_its_cause(left, family, cause):
    with unwarned():
        model = br.Model(f"{left} ~ x + f", DATA, *family)
    with pytest.warns(br.ConvergenceWarning, match=rf"{cause}.* so 'f\[T.b\]' has no finite estimate"):
        table = model.glm().tidy()
    assert table.index[np.isinf(table["std_error"])].tolist() == ["f[T.b]"]
    with pytest.raises(br.FitError, match="no estimate to resample"):
        model.bootstrap(10)


def test_a_resample_with_only_zeros_in_a_level_is_left_out():
    positive = (DATA["event"] & ~DATA["b"]) | (DATA.index == DATA["b"].idxmax())
    data = DATA.assign(time=DATA["time"] * positive)
    for method in ("cases", "parametric"):
        with unwarned():
            model = br.Model("time ~ f; zero_prob ~ f", data, "hurdle_lognormal")
            assert model.bootstrap(40, method, seed=1).failed > 0


def test_no_event_at_all_is_refused():
    with unwarned(), pytest.raises(br.FitError, match="Every row is right-censored"):
        br.Model("Surv(time, event) ~ x", DATA.assign(event=0), "weibull").glm()


def test_one_event_after_all_the_censoring_leaves_no_maximum():
    data = DATA.assign(event=DATA["time"] == DATA["time"].max())
    with unwarned(), pytest.raises(br.FitError, match="no maximum"):
        br.Model("Surv(time, event) ~ 1", data, "weibull").glm()


def test_a_hurdles_theta_takes_the_intercept_with_it_to_zero():
    with pytest.warns(br.ConvergenceWarning, match="theta .* runs to 0.* so 'Intercept' has no finite estimate"):
        br.Model("I(heavy * event) ~ x", DATA, "hurdle_negative_binomial").glm()


def test_the_parametric_bootstrap_censors_its_outcomes():
    model = br.Model("Surv(time, event) ~ x", DATA, "weibull")
    found = model.bootstrap(1000, "parametric", seed=1).tidy()["std_error"]
    assert_allclose(found, model.glm().tidy()["std_error"], rtol=4.5 / np.sqrt(2 * 1000))
    with pytest.raises(br.BayesregError, match="for a censored outcome use"):
        br.Model("Surv(time, event) ~ x", DATA).bootstrap(10, "residual")


@pytest.mark.parametrize(
    ("left", "family", "link", "what"),
    [
        ("I(x + yes > 0)", "binomial", "log", "probability is 1"),
        ("I(x + yes > 0)", "binomial", "identity", "probability is 0 or 1"),
        ("count", "poisson", "identity", "mean is 0"),
    ],
)
def test_a_maximum_on_the_boundary_is_found_and_named(left, family, link, what):
    model = br.Model(f"{left} ~ x", DATA, family, link)
    with pytest.raises(br.FitError, match=f"on the boundary: the fitted {what} in"):
        model.glm()
    x, y = DATA["x"].to_numpy(), model._spec.y
    share = (x - x.min()) / np.ptp(x)

    def misfit(ends):
        """With the means at the two ends of x as parameters, the range is a box."""
        mean = ends[0] ** (1 - share) * ends[1] ** share if link == "log" else ends[0] + share * (ends[1] - ends[0])
        return -np.sum(stats.poisson.logpmf(y, mean) if family == "poisson" else stats.bernoulli.logpmf(y, mean))

    box = [(1e-9, None if family == "poisson" else 1 - 1e-9)] * 2
    best = optimize.minimize(misfit, [0.3, 0.7], bounds=box, tol=1e-12)
    assert best_maximum(likelihood_of(model._spec))[1] == pytest.approx(-best.fun, abs=1e-4)

    spec, flat = model._spec, NormalPrior(np.zeros(2), np.zeros((2, 2)))
    rows = Regression(spec.family, spec.encoded.mean.matrix, np.zeros(len(y)), spec.response, np.ones(len(y)))
    rough, (low, high) = fit_penalized(rows, flat, np.zeros(2), np.zeros(0)), spec.family.eta_range
    assert low + 1e-6 < rough.eta.min() < rough.eta.max() < high - 1e-6
    assert rows.at(rough.eta, []).log_density(y).sum() > -best.fun - 1
