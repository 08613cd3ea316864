"""Posteriors with a formula for more than the mean, against references, closed forms and quadrature."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from support import ERRORS, assert_draws_agree, reference_cases, reference_data, simulated, unwarned

import bayesreg as br


@pytest.mark.parametrize("case", reference_cases("richer-posterior", "predictors"))
def test_reference_posteriors(case):
    data = reference_data(case["data"], case.get("query"))
    posterior = br.Model(case["formula"], data, case["family"], priors=case["priors"]).sample(seed=1)
    assert posterior.diagnose().ok
    summaries = (case[name] for name in ("mean", "sd", "q025", "q975", "ess"))
    assert_draws_agree(posterior.draws()[case["terms"]], *summaries)


def test_a_mean_and_a_sigma_for_each_level_give_the_closed_form():
    """Under flat priors each mean is a t, and each variance an inverse chi-squared, whatever the scales are."""
    data = simulated(rows=45).assign(y=lambda d: d.y * d.g.map({"a": 1e-3, "b": 1, "c": 1e4}))
    model = br.Model("y ~ 0 + g; sigma ~ 0 + g", data, priors={"*": "flat()", "sigma_*": "flat()"})
    mean, sd, df = data.groupby("g").y.mean(), data.groupby("g").y.std(), 14
    log_sigma = np.log(sd) + (np.log(df / 2) - special.digamma(df / 2)) / 2
    sds = [*sd / np.sqrt(15) * np.sqrt(df / (df - 2)), *[np.sqrt(special.polygamma(1, df / 2)) / 2] * 3]
    assert_draws_agree(model.sample(seed=1).draws(), [*mean, *log_sigma], sds)


@pytest.mark.parametrize("varying", ["", " + (1 | site)"])
def test_the_mean_follows_the_level_that_holds_the_mass(varying):
    """One mean for two levels that disagree: it can follow either, and least squares lands nearer the wrong one."""
    rng = np.random.default_rng(3)
    y = np.append(rng.normal(0, 1, 60), rng.normal(10, 0.002, 40))
    data = pd.DataFrame({"y": y, "g": np.repeat(["a", "b"], [60, 40]), "site": np.arange(100) % 5})
    priors = {"Intercept": "normal(0, 20)", "sigma_*": "normal(0, 10)"} | (
        {"sd(site)": "constant(1e-6)"} if varying else {}
    )
    with unwarned(br.PriorWarning):
        posterior = br.Model(f"y ~ 1{varying}; sigma ~ 0 + g", data, priors=priors).sample(seed=1)
    grid = np.append(np.linspace(-2, 9.99, 600), np.linspace(9.995, 10.005, 600))
    log_sigma = np.linspace(-9, 5, 500)[:, None]
    log_density = stats.norm.logpdf(grid, 0, 20) + np.log(np.gradient(grid))
    for _, level in data.groupby("g").y:
        squares = ((level.to_numpy()[:, None] - grid) ** 2).sum(axis=0)
        joint = -len(level) * log_sigma - squares / (2 * np.exp(2 * log_sigma)) + stats.norm.logpdf(log_sigma, 0, 10)
        log_density += special.logsumexp(joint, axis=0)
    weights = special.softmax(log_density)
    mean = weights @ grid
    assert_draws_agree(posterior.draws()[["Intercept"]], [mean], [np.sqrt(weights @ (grid - mean) ** 2)])


@pytest.mark.parametrize("varying", ["", " + (1 | site)"])
def test_a_level_with_no_noise_is_refused(varying):
    data = simulated(rows=60).assign(y=lambda d: d.y.where(d.g != "b", 3.0))
    with pytest.raises(br.FitError, match="20 rows.*formula for sigma lets their noise shrink to nothing"):
        br.Model(f"y ~ g; sigma ~ g{varying}", data).sample(seed=1)


def test_a_flat_prior_where_the_likelihood_levels_off_is_refused():
    model = br.Model("y ~ x; theta ~ g", simulated("poisson"), "negative_binomial", priors={"theta_*": "flat()"})
    with pytest.raises(br.FitError, match="improper.*theta_g"):
        model.sample(seed=1)


def test_a_constant_that_settles_an_alias_needs_no_warning():
    data = simulated(rows=40).assign(twice=lambda d: 2 * d.x)
    fixed = br.Model("y ~ x + twice", data, priors={"twice": "constant(0.1)", "x": "flat()"}).sample(seed=1)
    slope = br.Model("y ~ x", data).ols().tidy().loc["x"]
    assert abs(fixed.tidy().estimate["x"] - (slope.estimate - 0.2)) < ERRORS * slope.std_error / np.sqrt(1000)
