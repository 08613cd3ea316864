"""Intervals under several formulas, where maximum likelihood has few clusters or few rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import assert_rate

import bayesreg as br

FORMULA = "y ~ x; sigma ~ z"


def clustered(seed, sizes=(6,) * 10, correlation=0.8):
    rng, site = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    x, z, noise = (
        np.sqrt(share) * rng.normal(size=len(sizes))[site] + np.sqrt(1 - share) * rng.normal(size=len(site))
        for share in (0.5, 0.5, correlation)
    )
    return pd.DataFrame({"y": x + np.exp(0.4 * z) * noise, "x": x, "z": z, "site": site})


@pytest.mark.study
def test_the_intercept_of_sigma_is_covered_with_ten_clusters():
    """CR2 alone covers about 78% here."""
    fits = (br.Model(FORMULA, clustered(seed)).glm(cluster="site") for seed in range(120))
    rows = [fit.tidy().loc["sigma_Intercept"] for fit in fits]
    assert_rate(sum(row.lower < 0 < row.upper for row in rows), len(rows), 0.95)


@pytest.mark.parametrize(("family", "parameter"), [("gaussian", "sigma"), ("gamma", "shape")])
def test_clustered_errors_against_refits(family, parameter):
    data = clustered(0)
    model = br.Model(f"y ~ x; {parameter} ~ z", data.assign(y=np.exp(data.y / 3)), family)
    fit, rows = model.glm(cluster="site"), data.assign(y=np.exp(data.y / 3))
    table = fit.tidy()[2:]
    refits = [model.with_data(rows[rows.site != site]).glm().tidy().estimate[2:] for site in range(10)]
    moves = np.array(refits) - table.estimate.to_numpy()
    assert_allclose(table.std_error**2, 0.9 * np.sum(moves**2, axis=0) + (9 * moves.mean(axis=0)) ** 2, rtol=1e-3)
    assert table.df.max() == pytest.approx(4.5)
    at_zero = fit.predict({"x": [0.0], "z": [0.0]}, parameter=parameter)
    assert_allclose(np.log(at_zero[["lower", "upper"]]), table[["lower", "upper"]][:1])
    for term in table.index:
        assert fit.hypothesis(f"{term} = 0").p_value == pytest.approx(table.p_value[term])


def test_the_noise_that_fixed_effects_absorb_counts_in_the_error():
    data = clustered(0, sizes=(4,) * 60, correlation=0)
    row = br.Model("y ~ x + factor(site); sigma ~ z", data).glm(cluster="site").tidy().loc["sigma_Intercept"]
    assert row.std_error > 1 / 8  # p / (2 n), where the sampling error alone is about 0.05.
    assert row.lower < 0 < row.upper


@pytest.mark.study
def test_few_rows_are_covered():
    """Maximum likelihood's z intervals cover about 82% here."""
    hits = 0
    for seed in range(150):
        table = br.Model(FORMULA, clustered(seed, sizes=(1,) * 14)).glm().tidy()
        hits += (table.lower < [0, 1, 0, 0.4]) & (table.upper > [0, 1, 0, 0.4])
    for count in hits:
        assert_rate(count, 150, 0.95)


def test_the_widening_of_few_rows_reaches_every_verb(tmp_path):
    fit = br.Model("y ~ x; sigma ~ 1", clustered(0, sizes=(1,) * 20)).glm()
    table, limits = fit.tidy(), ["lower", "upper"]
    # The bias of log(sigma) is -p / (2 n), and its variance 1 / (2 n).
    assert_allclose(table.widening, [20 / 17, 20 / 17, np.hypot(20 / 17, (2 / 40) * np.sqrt(40))], rtol=1e-5)
    assert_allclose(table.upper - table.estimate, table.widening * table.std_error * stats.t.ppf(0.975, 17))
    assert_allclose(fit.predict({"x": [0.0]})[limits], table.loc[["Intercept"], limits])
    assert_allclose(np.log(fit.predict({"x": [0.0]}, parameter="sigma")[limits]), table[limits][2:])
    assert_allclose(fit.marginal_effects("x")[limits], table.loc[["x"], limits], rtol=1e-5)
    for term in table.index:
        assert fit.hypothesis(f"{term} = 0").p_value == pytest.approx(table.p_value[term])
    fit.save(tmp_path / "fit.bayesreg")
    pd.testing.assert_frame_equal(br.load(tmp_path / "fit.bayesreg").tidy(), table)
