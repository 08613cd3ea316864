"""A Student posterior has a peak for each cluster of rows. Both engines find them, with the masses of quadrature."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from support import unwarned

import bayesreg as br
from bayesreg.bayes import search, ungrouped
from bayesreg.bayes.request import Request

ENGINES = pytest.mark.parametrize("sampler", ["nutpie", "general"])
LAPLACE_ERROR = 0.07  # In a peak's share. It is the approximation's own, at ten to thirty rows a cluster.


def assert_peaks(model, sampler, place, centers, shares, near):
    """Each centre that has mass has a peak ``near`` it, of that share."""
    peaks = search.find_peaks(model._spec, Request(sampler, 1, 4, 0), likelihood=True).peaks
    found = [sum(p.share for p in peaks if abs(p.center_and_spread[0][place] - c) < near) for c in centers]
    assert np.sum(shares > LAPLACE_ERROR) > 1 or shares.sum() < 1 - LAPLACE_ERROR
    assert_allclose(found, shares, atol=LAPLACE_ERROR)


def nodes(prior, low, high):
    """Of a fixed value or of a SciPy distribution; with their log weights."""
    if np.isscalar(prior):
        return np.array([prior]), np.zeros(1)
    values = np.geomspace(max(low, prior.ppf(1e-9)), min(high, prior.isf(1e-9)), 24)
    return values, prior.logpdf(values) + np.log(values)


def spelt(prior):
    return f"constant({prior})" if np.isscalar(prior) else f"lognormal({np.log(prior.median())}, {prior.args[0]})"


WIDE, TIGHT_AT_ONE = stats.lognorm(3, scale=5), stats.lognorm(0.03)


@ENGINES
@pytest.mark.parametrize(
    ("centers", "sizes", "sigma", "nu"),
    [
        ([-20, 20], [15, 15], WIDE, 0.5),
        ([-20, 20], [15, 15], WIDE, stats.lognorm(0.03, scale=0.5)),
        ([-500, 500], [15, 15], WIDE, stats.lognorm(1.5, scale=5)),
        ([-30, 0, 50], [12, 11, 7], WIDE, 0.4),
        ([-20, 20], [15, 15], 1, 4),
        ([-20, 20], [15, 15], TIGHT_AT_ONE, 2),
        ([-60, -20, 20, 60], [8, 8, 8, 8], 1, 1),
    ],
)
def test_clusters_of_outcomes(centers, sizes, sigma, nu, sampler):
    y = np.random.default_rng(0).normal(np.repeat(centers, sizes))
    means = np.unique([np.linspace(y.min(), y.max(), 81), *(np.linspace(c - 4, c + 4, 81) for c in centers)])
    (sigmas, of_sigmas), (nus, of_nus) = nodes(sigma, 0.1, 2 * np.ptp(y)), nodes(nu, 0.1, 100)
    heights = np.array([stats.t.logpdf(y, each, means[:, None, None], sigmas[:, None]).sum(axis=2) for each in nus])
    of_means = stats.norm.logpdf(means, 0, 1000) + np.log(np.gradient(means))
    mass = special.softmax(heights + of_nus[:, None, None] + of_means[:, None] + of_sigmas).sum(axis=(0, 2))
    shares = np.array([mass[np.abs(means - center) < 4].sum() for center in centers])
    priors = {"Intercept": "normal(0, 1000)", "sigma": spelt(sigma), "nu": spelt(nu)}
    assert_peaks(br.Model("y ~ 1", {"y": y}, "student", priors=priors), sampler, 0, centers, shares, near=4)


def crossing_lines():
    rng = np.random.default_rng(0)
    x = np.repeat(rng.normal(size=30), 2)
    y = x * np.resize([3, -3], 60) + np.repeat(rng.normal(0, 0.1, 30), 2)
    return {"x": x, "y": y, "site": np.arange(60) // 20}


@pytest.mark.parametrize(("nu", "sampler"), [(0.4, "nutpie"), (0.7, "nutpie"), (0.4, "general")])
def test_crossing_lines_beside_group_effects(nu, sampler):
    """Given the slope and the scales, each site's effect is an integral of its own."""
    data, sd = crossing_lines(), 0.2
    slopes, effects = np.add.outer([-3, 3], np.linspace(-0.4, 0.4, 33)), np.linspace(-0.8, 0.8, 65)
    sigmas, of_sigmas = nodes(WIDE, 0.03, 1)
    residuals = data["y"] - slopes[..., None, None] * data["x"] - effects[:, None]
    by_site = [stats.t.logpdf(residuals, nu, 0, each).reshape(2, 33, 65, 3, 20).sum(axis=4) for each in sigmas]
    heights = special.logsumexp(by_site + stats.norm.logpdf(effects, 0, sd)[:, None], axis=3).sum(axis=3)
    shares = special.softmax(heights + of_sigmas[:, None, None]).sum(axis=(0, 2))
    priors = {"x": "normal(0, 100)", "sigma": spelt(WIDE), "nu": spelt(nu), "sd(site)": spelt(sd)}
    model = br.Model("y ~ 0 + x + (1 | site)", data, "student", priors=priors)
    assert_peaks(model, sampler, 0, [-3, 3], shares, near=0.2)


@pytest.mark.parametrize("formula", ["y ~ 1; sigma ~ x", "y ~ x + (1 | site); sigma ~ x", "y ~ x + (x | site)"])
def test_mirrored_clusters_have_half_each(formula):
    x, noise = np.repeat(np.random.default_rng(0).normal(size=(2, 30)), 2, axis=1)
    data = {"x": x, "y": np.resize([-1, 1], 60) * (20 + noise), "site": np.arange(60) // 12}
    model = br.Model(formula, data, "student", priors={"Intercept": "normal(0, 100)", "nu": spelt(0.5)})
    assert_peaks(model, "nutpie", 0, [-20, 20], np.array([0.5, 0.5]), near=4)


@pytest.mark.parametrize(
    ("formula", "data", "nu"),
    [
        ("y ~ 1", {"y": np.random.default_rng(0).normal(np.resize([-20, 20], 30))}, 0.5),
        ("y ~ x + (1 | site)", crossing_lines(), 0.7),
    ],
)
def test_two_clusters_fail_the_diagnosis(formula, data, nu):
    with unwarned(br.PriorWarning), pytest.warns(br.ConvergenceWarning, match="Two modes"):
        br.Model(formula, data, "student", priors={"nu": spelt(nu)}).sample(seed=1)


@pytest.mark.parametrize("errors", ["normal", "heavy", "rounded", "often zero"])
def test_ordinary_data_cost_no_further_climbs(errors, monkeypatch):
    found, cluster_fits = [], ungrouped.cluster_fits
    monkeypatch.setattr(ungrouped, "cluster_fits", lambda *arguments: found.extend(cluster_fits(*arguments)) or [])
    rng = np.random.default_rng(1)
    for rows in (40, 100, 1000):
        x = rng.normal(size=rows)
        y = x + rng.standard_t(2 if errors == "heavy" else 100, rows)
        y = {"rounded": y.round(), "often zero": np.where(rng.random(rows) < 0.3, 0, y + 3)}.get(errors, y)
        model = br.Model("y ~ x", {"x": x, "y": y}, "student")
        assert len(search.find_peaks(model._spec, Request("nutpie", 1, 4, 0), likelihood=True).peaks) == 1
    assert not found
