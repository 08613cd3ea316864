"""Fits whose maximum is at an edge, or nowhere, against a search of the likelihood itself."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import assert_rate, unwarned

import bayesreg as br

RANDOM_EFFECTS = "y | se(s, sigma = TRUE) ~ 1"


def best_on_a_grid(y, s):
    """The highest log likelihood, and its sigma."""
    sigmas = np.append(0, np.geomspace(s.min() / 100, 10 * np.ptp(y) + s.max(), 600))
    spreads = np.hypot(s, sigmas[:, None])
    means = np.average(np.broadcast_to(y, spreads.shape), weights=spreads**-2, axis=1)
    heights = stats.norm.logpdf(y, means[:, None], spreads).sum(axis=1)
    return heights.max(), sigmas[heights.argmax()]


def test_few_studies_of_unequal_precision_reach_the_highest_peak():
    rng = np.random.default_rng(0)
    for _ in range(150):
        s = np.exp(rng.normal(0, 1.5, 4))
        y = rng.normal(0, 2 * s)
        with unwarned():
            fit = br.Model(RANDOM_EFFECTS, {"y": y, "s": s}).glm()
        assert fit.glance().log_lik > best_on_a_grid(y, s)[0] - 1e-5


def test_resamples_leave_an_edge_at_which_the_fit_lies():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"y": stats.norm.ppf(np.linspace(0.05, 0.95, 12)), "s": 1.0})
    with unwarned():
        sigma = br.Model(RANDOM_EFFECTS, data).bootstrap(400, seed=1).draws().sigma
    inside = np.mean(rng.choice(data.y, (20_000, 12)).var(axis=1) > 1)
    assert_rate((sigma > 0.01).sum(), len(sigma), inside)


def test_resamples_of_counts_with_no_overdispersion_can_have_some():
    y = np.repeat(np.arange(7), [3, 8, 10, 9, 6, 2, 2])
    assert y.var() < y.mean()
    with unwarned():
        theta = br.Model("y ~ 1", {"y": y}, "negative_binomial").bootstrap(400, seed=1).draws().theta
    resamples = np.random.default_rng(0).choice(y, (20_000, len(y)))
    assert_rate((theta < 1e4).sum(), len(theta), np.mean(resamples.var(axis=1) > resamples.mean(axis=1)))


@pytest.mark.parametrize("family", ["gaussian", "gamma"])
def test_a_tail_too_long_for_its_truncated_family_is_refused(family):
    y = 500 * stats.pareto(1.2).ppf(np.linspace(0.01, 0.97, 60))
    with pytest.raises(br.FitError, match="no maximum|did not converge"):
        br.Model("y | trunc(lb = 500) ~ 1", {"y": y}, family).glm()
