import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import ERRORS, assert_rate, simulated

import bayesreg as br
from bayesreg import parallel
from bayesreg.classical import linear_bootstrap
from bayesreg.classical.permutation import orders

DATA = simulated(rows=90, group_sd=0.7).assign(w=np.linspace(1, 4, 90))


def refit(model, data, y, counts):
    return model.with_data(data.assign(y=y).loc[data.index.repeat(counts.astype(int))]).glm()


@pytest.mark.parametrize(
    ("family", "formula", "options"),
    [
        ("gaussian", "y ~ x + g + offset(z)", {}),
        ("gaussian", "y ~ 0 + x + g", {}),
        ("gaussian", "y ~ 0 + x", {"cluster": "site"}),
        ("gaussian", "y ~ x + g", {"method": "residual"}),
        ("gaussian", "y ~ x + g", {"method": "parametric"}),
        ("poisson", "y ~ x + g", {"cluster": "site"}),
        ("gamma", "y ~ x + g", {}),
        ("negative_binomial", "y ~ x + g", {"method": "parametric"}),
        ("beta", "y ~ x + g", {}),
    ],
)
def test_each_resample_is_the_fit_to_its_data(family, formula, options):
    data = simulated(family, rows=90).assign(w=DATA.w)
    model = br.Model(formula, data, family, weights="w" if family in ("gaussian", "gamma") else None)
    result = model.bootstrap(50, seed=1, **options)
    # A cluster bootstrap's draws are widened; the table holds the resamples as they were fitted.
    table = result._resamples.table if "cluster" in options else result.draws(r_squared=True).to_numpy()
    for row, y, counts in zip(table, *result._resamples.first_data(4), strict=False):
        fit = refit(model, data, y, counts)
        assert_allclose(
            row,
            [*fit.tidy().estimate, fit.glance().r_squared],
            rtol=1e-9 if family == "gaussian" else 1e-3,
            atol=1e-5 * (family != "gaussian"),
        )


@pytest.mark.parametrize("cluster", [None, "site"])
def test_a_design_too_wide_to_keep_its_products_gives_the_same_numbers(cluster, monkeypatch):
    model = br.Model("y ~ x + g", DATA)
    expected = model.bootstrap(200, seed=1, cluster=cluster).tidy(interval="bca")
    monkeypatch.setattr(linear_bootstrap, "_MAX_PRODUCT_CELLS", 0)
    pd.testing.assert_frame_equal(model.bootstrap(200, seed=1, cluster=cluster).tidy(interval="bca"), expected)


@pytest.mark.parametrize(
    ("options", "theory"),
    [({"method": "residual"}, {}), ({"method": "parametric"}, {}), ({"method": "wild"}, {"cov": "HC2"})],
)
def test_fixed_design_bootstraps_have_the_variance_that_theory_gives_them(options, theory):
    model = br.Model("y ~ x + g", DATA)
    table = model.bootstrap(20_000, seed=1, **options).tidy()[:4]
    assert_allclose(table.std_error, model.ols(**theory).tidy().std_error[:4], rtol=ERRORS / np.sqrt(2 * 20_000))
    assert_allclose(table.bias / table.std_error, 0, atol=ERRORS / np.sqrt(20_000))


def test_bca_matches_scipy():
    y = np.random.default_rng(0).lognormal(size=30)
    ours = br.Model("y ~ 1", {"y": y}).bootstrap(100_000, seed=1)
    for term, statistic in [("Intercept", np.mean), ("sigma", lambda v, axis: np.std(v, axis=axis, ddof=1))]:
        theirs = stats.bootstrap((y,), statistic, n_resamples=100_000, method="BCa", rng=2)
        row = ours.tidy(interval="bca").loc[term]
        # BCa reads quantiles out to 99.9%, whose Monte Carlo error is about 0.03 standard errors.
        assert_allclose([row.lower, row.upper], theirs.confidence_interval, atol=ERRORS * 0.03 * row.std_error)
    assert_allclose(ours.predict({}, interval="bca").iloc[0, :4].astype(float), ours.tidy(interval="bca").iloc[0, :4])


def test_resamples_without_a_fit_are_counted_and_left_out():
    model = br.Model("y ~ x + v", DATA.assign(v=["rare"] * 2 + ["common"] * 88))
    with pytest.warns(br.DataWarning, match="of 2,000 resamples lost a level"):
        result = model.bootstrap(2000, seed=1)
    assert_rate(result.failed, 2000, (88 / 90) ** 90)
    assert len(result.draws()) == 2000 - result.failed
    assert (result.draws() != 0).all(axis=None)


def test_separated_resamples_are_counted_too():
    model = br.Model("y ~ 1", {"y": [1, 1] + [0] * 18}, "binomial")
    with pytest.warns(br.DataWarning, match="separated"):
        assert_rate(model.bootstrap(2000, seed=1).failed, 2000, 0.9**20)


def test_one_seed_gives_one_result_whatever_the_cores(monkeypatch):
    model = br.Model("y ~ x + g", DATA)
    unseeded = model.bootstrap(5000)
    monkeypatch.setattr(parallel, "available_cores", lambda: 1)
    pd.testing.assert_frame_equal(model.bootstrap(5000, seed=unseeded.seed).draws(), unseeded.draws(), check_exact=True)
    assert not model.bootstrap(5000).draws().equals(unseeded.draws())


def test_a_new_observations_interval_follows_skewed_residuals():
    errors = np.random.default_rng(0).exponential(size=5000)
    found = br.Model("y ~ 1", {"y": errors}).bootstrap(500, seed=1).predict({}, "prediction", 0.9)
    assert_allclose([found.lower.item(), found.upper.item()], np.quantile(errors, [0.05, 0.95]), atol=0.02)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda m: m.bootstrap(method="residual", cluster="site"), "'cases' or 'wild'"),
        (lambda m: m.bootstrap(100, "wild").tidy(interval="bca"), "case bootstrap"),
        (lambda m: m.bootstrap(100).predict(kind="prediction", interval="bca"), "new observation"),
        (lambda m: m.bootstrap(10**9), "from 2 to"),
        (lambda m: m.bootstrap(seed=-1), "seed"),
        (lambda m: m.permutation_test("Intercept"), "overall level"),
        (lambda m: m.permutation_test("g", alternative="less"), "one direction"),
        (lambda m: m.permutation_test("X"), "Did you mean 'x'"),
    ],
)
def test_requests_without_meaning_are_refused(call, words):
    with pytest.raises(br.BayesregError, match=words):
        call(br.Model("y ~ x + g", DATA))


def test_every_order_is_equally_likely():
    drawn = orders(np.random.default_rng(0), 24_000, 4)
    counts = np.unique(drawn, axis=0, return_counts=True)[1]
    assert len(counts) == 24
    assert stats.chisquare(counts).pvalue > 1e-4


def test_the_permutation_statistic_is_theorys_and_so_nearly_is_its_p_value():
    model = br.Model("y ~ x + z + g", simulated(rows=300, seed=3).eval("z = z + x"))
    fit = model.ols()
    for term, alternative, statement in [
        ("z", "two-sided", "z = 0"),
        ("z", "less", "z < 0"),
        ("z", "greater", "z > 0"),
    ]:
        test = model.permutation_test(term, alternative=alternative, seed=1)
        assert test.statistic == pytest.approx(fit.tidy().statistic["z"])
        assert_rate(round(test.p_value * 10_000), 10_000, fit.hypothesis(statement).p_value)
    assert model.permutation_test("g", seed=1).statistic == pytest.approx(fit.hypothesis("g").statistic)
    assert model.permutation_test("x", 99, seed=1).p_value >= 0.01


@pytest.mark.parametrize(
    ("family", "term"), [("gaussian", "z"), ("gaussian", "factor(h)"), ("poisson", "z"), ("binomial", "factor(h)")]
)
@pytest.mark.study
def test_the_permutation_test_holds_its_size_beside_a_correlated_predictor(family, term):
    rejected = 0
    for seed in range(300):
        data = simulated(family, rows=60, seed=seed).eval("z = z + 2 * x")
        model = br.Model(f"y ~ x + g + {term}", data.assign(h=pd.qcut(data.z, 3, labels=False)), family)
        rejected += model.permutation_test(term, 199, seed=seed).p_value <= 0.1
    assert_rate(rejected, 300, 0.1)
