import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from support import assert_same_distribution, simulated, unwarned

import bayesreg as br

# Sorted, so that no partition holds every level or the whole range.
DATA = simulated(rows=900).sort_values(["g", "x"], ignore_index=True).assign(w=np.linspace(1, 3, 900))


@pytest.fixture(autouse=True)
def _in_this_process():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster, set_as_default=False) as made,
    ):
        yield made


@pytest.mark.parametrize(
    ("formula", "weights"),
    [
        ("y ~ x * g + offset(z)", None),
        ("y ~ .", "w"),
        ("scale(y) ~ scale(x) + poly(center(z), 4) + I(w / max(w))", None),
        ("y ~ 0 + relevel(g, 'c') + factor(site) + I(x > 1) + I(z + 1e6)", "w"),
        ("y ~ 0 + x + ns(z, knots = c(-1, 1))", None),
    ],
)
def test_a_partitioned_model_equals_the_one_in_memory(formula, weights):
    whole, parts = (br.Model(formula, data, weights=weights) for data in (DATA, dd.from_pandas(DATA, npartitions=7)))
    pd.testing.assert_frame_equal(parts.ols().tidy(), whole.ols().tidy(), rtol=1e-7)
    pd.testing.assert_series_equal(parts.ols().glance(), whole.ols().glance(), rtol=1e-9)
    pd.testing.assert_frame_equal(
        parts.ols().predict(DATA[:9], "prediction"), whole.ols().predict(DATA[:9], "prediction")
    )
    pd.testing.assert_frame_equal(parts.priors.tidy().iloc[:, :4], whole.priors.tidy().iloc[:, :4], rtol=1e-7)
    assert_same_distribution(parts.sample(seed=1), whole.sample(seed=2))


def test_missing_rows_and_empty_partitions_are_counted():
    holes = DATA.assign(x=DATA.x.where(DATA.index >= 150))
    with pytest.warns(br.DataWarning, match="Dropped 150 of 900"):
        model = br.Model("y ~ center(x) + g", dd.from_pandas(holes, npartitions=9))
    pd.testing.assert_frame_equal(model.ols().tidy(), br.Model("y ~ center(x) + g", DATA[150:]).ols().tidy())
    assert "750 used, 150 dropped" in repr(model)


def test_what_needs_the_rows_says_so():
    parts = dd.from_pandas(DATA, npartitions=3)
    model = br.Model("y ~ x", parts)
    posterior = model.sample(seed=1)
    needy = [model.bootstrap, model.to_pymc, posterior.predict, posterior.loo, posterior.residuals, posterior.plot.fit]
    needy += [
        lambda: model.ols("HC3"),
        lambda: br.Model("y ~ x", parts, "student"),
        lambda: br.Model("y ~ bs(x, 5)", parts),
    ]
    for call in needy:
        with pytest.raises(br.DataError, match="all rows in memory"):
            call()


def test_its_results_print_save_report_and_become_priors(tmp_path):
    model = br.Model("y ~ center(x) + g", dd.from_pandas(DATA, npartitions=3))
    posterior = model.sample(seed=1)
    loaded = br.load(posterior.save(tmp_path / "posterior.bayesreg"))
    assert repr(loaded) == repr(posterior)
    assert "900 used" in loaded.report(tmp_path / "page.html").read_text()
    with pytest.warns(br.PriorWarning, match="count twice"):
        model.with_priors(posterior.to_priors())


def test_parquet_is_reduced_on_worker_processes(client, tmp_path):
    dd.from_pandas(DATA, npartitions=5).to_parquet(tmp_path)
    with dask.config.set(scheduler=client):
        fit = br.Model("y ~ scale(x) + g", dd.read_parquet(tmp_path)).ols()
    pd.testing.assert_frame_equal(fit.tidy(), br.Model("y ~ scale(x) + g", DATA).ols().tidy())


def test_an_executor_changes_no_number(client):
    model, counts = br.Model("y ~ x + g", DATA), br.Model("y ~ x + g", simulated("poisson"), "poisson")
    outlier = br.Model("y ~ x", {"x": [1, 2, 3, 4, 5, 30], "y": [1, 3, 2, 5, 4, 0]}).sample(seed=1)
    calls = [
        lambda **on: model.bootstrap(1000, seed=1, **on).draws(),
        lambda **on: model.bootstrap(1000, "wild", seed=1, cluster="site", **on).draws(),
        lambda **on: counts.bootstrap(500, seed=1, **on).draws(),
        lambda **on: model.permutation_test("x", 2000, seed=1, **on).null,
        lambda **on: outlier.kfold(3, **on).pointwise,
        lambda **on: outlier.loo(**on).pointwise,
        lambda **on: counts.calibrate(20, seed=1, **on).ranks,
    ]
    assert len(outlier.loo().refitted)
    with unwarned():
        for call in calls:
            np.testing.assert_array_equal(call(executor=client.get_executor(pure=False)), call())
