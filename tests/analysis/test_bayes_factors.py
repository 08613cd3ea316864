"""Bayes factors, against the conjugate normal and quadrature."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from support import ERRORS, simulated, unwarned

import bayesreg as br

DATA = simulated(rows=200, group_sd=0.4)
COLUMNS = np.column_stack([np.ones(200), DATA.x, DATA.z, DATA.g == "b", DATA.g == "c"])
SDS = np.array([3, 1, 0.5, 0.7, 0.7])
PRIORS = {"Intercept": "normal(0, 3)", "x": "normal(0, 1)", "z": "normal(0, 0.5)", "g": "normal(0, 0.7)"}
KNOWN = PRIORS | {"sigma": "constant(0.9)"}
SITES = np.equal.outer(*[DATA.site.to_numpy()] * 2)


@pytest.fixture(scope="module")
def known():
    return br.Model("y ~ x + z + g", DATA, priors=KNOWN).sample(seed=1)


def conjugate(prior=None, extra=0.0, center=0.0):
    """The posterior's mean and covariance, where sigma is known."""
    prior = np.diag(SDS**2.0) if prior is None else prior
    weighted = np.linalg.solve(0.81 * np.eye(200) + extra, COLUMNS).T
    covariance = np.linalg.inv(weighted @ COLUMNS + np.linalg.inv(prior))
    return covariance @ (weighted @ DATA.y + np.linalg.solve(prior, center + np.zeros(5))), covariance


def savage_dickey(weights, values, prior=None, extra=0.0, center=0.0):
    weights, prior = np.atleast_2d(weights), np.diag(SDS**2.0) if prior is None else prior
    after, before = (
        stats.multivariate_normal(weights @ mean, weights @ covariance @ weights.T).logpdf(values)
        for mean, covariance in (conjugate(prior, extra, center), (center + np.zeros(5), prior))
    )
    return after - before


def assert_close(found, expected, most_error=0.03):
    assert found.std_error < most_error
    assert abs(found.estimate - expected) < ERRORS * found.std_error + 1e-3


X, Z, B, C = np.eye(5)[1:]


@pytest.mark.parametrize(
    ("statement", "weights", "values"),
    [
        ("z = 0", Z, 0),
        ("x = 0", X, 0),
        ("x = -1", X, -1),
        ("g", [B, C], [0, 0]),
        ("x = z", X - Z, 0),
        ("2 * x - g[T.c] = 0.4", 2 * X - C, 0.4),
        (["g[T.b] = -g[T.c]", "z = 0.1"], [B + C, Z], [0, 0.1]),
        ("x = z = g[T.c]", [X - Z, Z - C], [0, 0]),
        ("x = z, x + z = 1", [X, Z], [0.5, 0.5]),
    ],
)
def test_equalities_give_the_savage_dickey_ratio(known, statement, weights, values):
    assert_close(known.bayes_factor(statement), savage_dickey(weights, values))


def test_an_intercept_whose_prior_is_centred():
    priors = {name.replace("Intercept", "centered_intercept"): prior for name, prior in KNOWN.items()}
    uncenter = np.eye(5)
    uncenter[0, 1:] = -COLUMNS[:, 1:].mean(axis=0)
    found = br.Model("y ~ x + z + g", DATA, priors=priors).sample(seed=1).bayes_factor("Intercept = 1.3")
    assert_close(found, savage_dickey(np.eye(5)[0], 1.3, uncenter * SDS**2 @ uncenter.T))


@pytest.mark.parametrize(("statement", "weights"), [("x = 0", X), ("x = g[T.c]", X - C)])
def test_with_group_terms(statement, weights):
    posterior = br.Model("y ~ x + z + g + (1 | site)", DATA, priors=KNOWN | {"sd(site)": "constant(0.4)"}).sample(
        seed=1
    )
    assert_close(posterior.bayes_factor(statement), savage_dickey(weights, 0, extra=0.16 * SITES))


def test_a_joint_prior_is_conditioned_on_the_null():
    earlier = br.Model("y ~ x + z + g", simulated(rows=30, seed=4)).ols()
    priors = earlier.to_priors() | {"sigma": "constant(0.9)"}
    posterior = br.Model("y ~ x + z + g", DATA, priors=priors).sample(seed=1)
    joint = posterior._spec.priors.joint
    for statement, weights in (("g[T.b] = 0", B), ("x = g[T.c]", X - C)):
        expected = savage_dickey(weights, 0, joint.root @ joint.root.T, center=joint.mean)
        assert_close(posterior.bayes_factor(statement), expected)


def test_widening_part_of_a_joint_prior_leaves_the_null_alone():
    earlier = br.Model("y ~ x + z + g", simulated(rows=30, seed=4)).ols()
    posterior = br.Model("y ~ x + z + g", DATA, priors=earlier.to_priors() | {"sigma": "constant(0.9)"}).sample(seed=1)
    joint, curve = posterior._spec.priors.joint, posterior.bayes_factor("g[T.b] = 0").sensitivity()
    prior = joint.root @ joint.root.T
    for width in (0.25, 4.0):
        widened = prior + (width**2 - 1) * np.outer(prior @ B, prior @ B) / (B @ prior @ B)
        assert_close(curve.loc[width], savage_dickey(B, 0, widened, center=joint.mean), most_error=0.05)


def test_two_heavy_tailed_coefficients_are_set_equal():
    priors = {"x": "cauchy(0, 0.3)", "z": "student_t(3, 0, 1)", "sigma": "constant(2)"}
    posterior = br.Model("y ~ 0 + x + z", DATA[:40], priors=priors).sample(seed=1)
    grid, y, columns = np.arange(-3, 3, 0.02), DATA.y[:40].to_numpy(), COLUMNS[:40, 1:3]
    pairs = np.stack(np.meshgrid(grid, grid, indexing="ij"), axis=-1)
    joint = np.exp(stats.norm.logpdf(y, pairs @ columns.T, 2).sum(axis=-1))
    joint *= np.outer(stats.cauchy.pdf(grid, 0, 0.3), stats.t.pdf(grid, 3))
    before = integrate.quad(lambda t: stats.cauchy.pdf(t, 0, 0.3) * stats.t.pdf(t, 3), -np.inf, np.inf)[0]
    assert_close(posterior.bayes_factor("x = z"), np.log(np.trace(joint) / joint.sum() / 0.02 / before))


def log_odds(weights, low, high, prior=None):
    """Of the interval, after the data and less those before."""
    prior, total = np.diag(SDS**2.0) if prior is None else prior, 0.0
    for sign, (mean, covariance) in ((1, conjugate(prior)), (-1, (np.zeros(5), prior))):
        normal = stats.norm(weights @ mean, np.sqrt(weights @ covariance @ weights))
        outside = np.logaddexp(normal.logcdf(low), normal.logsf(high))
        inside = normal.cdf(high) - normal.cdf(low) if high < normal.mean() else normal.sf(low) - normal.sf(high)
        total += sign * (np.log(inside) - outside)
    return total


@pytest.mark.parametrize(
    ("statement", "weights", "low", "high", "sign"),
    [
        ("z > 0", Z, 0, np.inf, 1),
        ("-0.1 < z < 0.1", Z, -0.1, 0.1, 1),
        ("exp(z) < 1.05", Z, -np.inf, np.log(1.05), 1),
        ("x > 0", X, 0, np.inf, 1),
        ("x < z", X - Z, -np.inf, 0, 1),
        ("abs(x) > 0.1", X, -0.1, 0.1, -1),
        ("abs(z) < 0.0005", Z, -0.0005, 0.0005, 1),
        ("abs(z) < 0.4", Z, -0.4, 0.4, 1),
    ],
)
def test_inequalities_give_posterior_over_prior_odds_even_in_a_tail(known, statement, weights, low, high, sign):
    assert_close(known.bayes_factor(statement), sign * log_odds(weights, low, high), 0.1)


def test_a_tail_that_is_heavier_than_the_normal():
    y = np.random.default_rng(0).normal(1.2, 1, 25)
    priors = {"Intercept": "cauchy(0, 0.7)", "sigma": "exponential(1)"}
    posterior = br.Model("y ~ 1", pd.DataFrame({"y": y}), priors=priors).sample(seed=1)
    means, sigmas = np.arange(-4, 4, 0.005)[:, None] + 0.0025, np.arange(0.2, 8, 0.02)

    def log_likelihood(mean):
        return special.logsumexp(stats.norm.logpdf(y[:, None, None], mean, sigmas).sum(axis=0) - sigmas, axis=1)

    heights = log_likelihood(means) + stats.cauchy.logpdf(means[:, 0], 0, 0.7) + np.log(0.005)
    expected = special.logsumexp(heights[800:]) - special.logsumexp(heights[:800])
    assert_close(posterior.bayes_factor("Intercept > 0"), expected, 0.1)
    assert_close(posterior.bayes_factor("Intercept = 0"), log_likelihood(0.0)[0] - special.logsumexp(heights))


def widened(width, *places):
    return np.diag((SDS * np.where(np.isin(np.arange(5), places), width, 1)) ** 2)


@pytest.mark.parametrize(
    ("statement", "exact"),
    [
        ("x = 0", lambda width: savage_dickey(X, 0, widened(width, 1))),
        ("g[T.b] = g[T.c]", lambda width: savage_dickey(B - C, 0, widened(width, 3, 4))),
        ("x > 0", lambda width: log_odds(X, 0, np.inf, widened(width, 1))),
        ("abs(z) < 0.05", lambda width: log_odds(Z, -0.05, 0.05, widened(width, 2))),
    ],
)
def test_the_curve_is_right_at_every_width(known, statement, exact):
    found = known.bayes_factor(statement)
    table = found.sensitivity()
    assert table.std_error.max() < 0.1
    assert np.all(np.abs(table.estimate - table.index.map(exact)) < ERRORS * table.std_error + 1e-3)
    assert_allclose(found.plot().axes[0].lines[0].get_ydata(), table.estimate)


def test_two_models_may_share_default_priors():
    small, large = (
        br.Model(f, DATA, priors=p).sample(seed=1) for f, p in (("y ~ x", {}), ("y ~ x + z", {"z": PRIORS["z"]}))
    )
    found, null = br.bayes_factor(small, large), large.bayes_factor("z = 0")
    assert abs(found.estimate - null.estimate) < ERRORS * np.hypot(found.std_error, null.std_error)
    assert br.bayes_factor(large, small)["estimate"] == -found.estimate == -found.tidy().estimate.item()
    assert f"{found.factor:.2g} times as likely under the first model as under the second" in repr(found)
    assert np.all(np.diff(found.sensitivity().estimate[1.0:]) > 0)


def test_a_log_outcome_takes_its_jacobian():
    data, priors = simulated("gamma", rows=40), {"Intercept": "normal(0, 3)", "sigma": "exponential(1)"}
    logged, lognormal = (
        br.Model(f, data, family, priors=priors).sample(seed=1)
        for f, family in (("log(y) ~ 1", "gaussian"), ("y ~ 1", "lognormal"))
    )
    assert_close(br.bayes_factor(logged, lognormal), 0.0)


def test_a_family_parameter_and_a_correlation_can_be_given_values():
    priors = {"sigma": "exponential(1)", "cor(site)": "lkj(2)"}
    fixed = {"sigma": "constant(0.8)", "cor(site)": "constant(0)"}
    with unwarned():
        free, null = (br.Model("y ~ x + (x | site)", DATA, priors=each).sample(seed=1) for each in (priors, fixed))
        found, expected = free.bayes_factor("sigma = 0.8, cor(site) = 0"), br.bayes_factor(null, free)
    assert abs(found.estimate - expected.estimate) < ERRORS * np.hypot(found.std_error, expected.std_error)
    with pytest.raises(br.BayesregError, match=r"without that group term.*br.bayes_factor\(a, b\)"):
        free.bayes_factor("sd(x|site) = 0")


def test_default_priors_may_not_decide():
    def fit(formula, family="gaussian", data=DATA, **priors):
        return br.Model(formula, data, family, priors=priors).sample(250, seed=1, sampler="laplace")

    plain = fit("y ~ x + z")
    refused = [
        ("'z'", lambda: plain.bayes_factor("z = 0")),
        ("'z'", lambda: plain.bayes_factor("abs(z) < 0.1")),
        ("'z'", lambda: br.bayes_factor(fit("y ~ x"), plain)),
        ("'z'", lambda: br.bayes_factor(fit("y ~ x + z", z="normal(0, 1)"), plain)),
        ("'z'", lambda: br.bayes_factor(fit("y ~ x + z", data=DATA.assign(z=-DATA.z)), plain)),
        ("'x'", lambda: fit("y ~ x", centered_intercept="normal(0, 3)").bayes_factor("Intercept = 0")),
    ]
    for name, call in refused:
        with pytest.raises(br.PriorError, match=f"default prior of {name}"):
            call()
    # Either sign has even prior odds, whatever the width.
    assert plain.bayes_factor("z > 0").estimate == pytest.approx(special.logit(plain.hypothesis("z > 0").probability))
    with pytest.raises(br.BayesregError, match="bayes_factor needs fits to the same rows"):
        br.bayes_factor(plain, fit("y ~ x + z", data=DATA[1:]))
    with pytest.raises(br.BayesregError, match="bayes_factor needs one outcome"):
        br.bayes_factor(plain, fit("x ~ z"))


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("exp(x) = 1", "not linear"),
        ("sigma = 1", "constant"),
        ("x = 0, sigma = 1", "constant"),
        ("exp(x) > 1", "too few on one side"),
        ("x^2 > -1", "all but settle"),
    ],
)
def test_what_cannot_be_weighed_is_refused(known, statement, words):
    with pytest.raises(br.BayesregError, match=words):
        known.bayes_factor(statement)


def test_defaults_that_differ_only_slightly_count_as_shared():
    data = DATA[:20].assign(y=lambda rows: rows.y - rows.z * np.polyfit(rows.z, rows.y, 1)[0])
    small, large = br.Model("y ~ 1", data), br.Model("y ~ z", data, priors={"z": "normal(0, 1)"})
    assert small.priors["sigma"] != large.priors["sigma"]
    posterior = large.sample(seed=1)
    found, expected = br.bayes_factor(small.sample(seed=1), posterior), posterior.bayes_factor("z = 0")
    assert abs(found.estimate - expected.estimate) < ERRORS * np.hypot(found.std_error, expected.std_error)


def test_a_joint_prior_beside_a_constant_is_conditioned_on_the_nulls_value():
    earlier = br.Model("y ~ x + z + g", simulated(rows=30, seed=4)).ols().to_priors()
    priors = earlier | {"Intercept": "constant(1.5)", "sigma": "constant(0.9)"}
    posterior = br.Model("y ~ x + z + g", DATA, priors=priors).sample(seed=1)
    joint = posterior._spec.priors.joint
    prior = np.diag([1e-12, 0, 0, 0, 0])
    prior[1:, 1:] = joint.root @ joint.root.T
    assert_close(
        posterior.bayes_factor("g[T.c] = 0.6"), savage_dickey(C, 0.6, prior, center=np.append(1.5, joint.mean))
    )
