import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import FAMILIES, simulated, unwarned

import bayesreg as br

COUNTS = simulated("poisson")
FIT = br.Model("y ~ x + g", COUNTS, "poisson").glm()


@pytest.mark.parametrize(
    ("stat", "expected"),
    [
        ("mean", COUNTS.y.mean()),
        ("sd", COUNTS.y.std()),
        ("min", COUNTS.y.min()),
        ("max", COUNTS.y.max()),
        (max, COUNTS.y.max()),
        ("zeros", (COUNTS.y == 0).mean()),
        (3, (COUNTS.y == 3).mean()),
        (np.std, COUNTS.y.std(ddof=0)),
        (stats.skew, stats.skew(COUNTS.y)),
    ],
)
def test_a_statistic_of_a_true_model_is_unremarkable(stat, expected):
    check = FIT.predictive_check(stat, draws=300)
    assert check.observed == pytest.approx(expected)
    assert check.replicated.shape == (300,)
    assert 0.005 < check.p_value < 0.995


def test_a_statistic_may_use_the_mean_and_go_by_group():
    named, own = (FIT.predictive_check(stat, "g") for stat in ("dispersion", lambda y, mu: np.mean((y - mu) ** 2 / mu)))
    pd.testing.assert_frame_equal(named.replicated, own.replicated)
    assert_allclose(named.replicated.mean(), 1, atol=0.03)
    assert_allclose(FIT.predictive_check("mean", "site").observed, COUNTS.groupby("site").y.mean())
    with pytest.raises(br.BayesregError, match="one number"):
        FIT.predictive_check(np.sort)


@pytest.mark.parametrize("family", FAMILIES)
def test_quantile_residuals_of_a_true_model_are_uniform_and_repeat(family):
    fit = br.Model("y ~ x + g", simulated(family, rows=5000), family).glm()
    residuals = fit.residuals("quantile")
    assert stats.kstest(residuals, "uniform").pvalue > 1e-4
    assert residuals.equals(fit.residuals("quantile"))
    assert residuals.equals(fit.residuals("quantile", seed=5)) != (
        family in ("binomial",) or "poisson" in family or "binomial" in family
    )


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "negative_binomial"])
@pytest.mark.study
def test_no_residual_test_rejects_a_true_model_too_often(family):
    with unwarned(br.ConvergenceWarning):
        tables = [
            br.Model("y ~ x + g", simulated(family, seed=seed), family)
            .glm()
            .check_residuals(simulations=200, seed=seed)
            .table
            for seed in range(150)
        ]
    rejections = sum(table.p_value < 0.05 for table in tables)
    assert stats.binomtest(int(rejections.max()), 150, 0.05, alternative="greater").pvalue > 1e-4


@pytest.mark.parametrize(
    ("family", "fault", "test", "remedy"),
    [
        ("poisson", lambda x, rng: rng.negative_binomial(np.exp(1.5 + x / 2), 0.5), "dispersion", "negative_binomial"),
        ("poisson", lambda x, rng: rng.poisson(5, 200) * (rng.random(200) > 0.2), "zeros", "zero_inflated_poisson"),
        ("poisson", lambda x, rng: rng.poisson(np.exp(1.5 + x / 2 - x**2 / 4)), "curvature", "poly(x, 2)"),
        ("gaussian", lambda x, rng: x + rng.normal(size=200) + 8 * (np.arange(200) < 5), "outliers", "student"),
        ("gaussian", lambda x, rng: x + rng.lognormal(size=200), "uniformity", "log()"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_planted_fault_is_found_with_its_remedy(family, fault, test, remedy):
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    model = br.Model("y ~ x", {"x": x, "y": fault(x, rng)}, family)
    for result in (model.glm(), model.sample(seed=1)):
        checks = result.check_residuals()
        assert not checks.ok
        assert any(words.startswith(test.capitalize()) and remedy in words for words in checks.advice)
