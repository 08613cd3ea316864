"""HAC errors and two-way clusters, against R's sandwich and by their coverage."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import signal
from support import ERRORS

import bayesreg as br

R = json.loads(Path(__file__).with_name("adjusted_tests.json").read_text())
BIKES, CHICKS = br.datasets.load("bikes"), br.datasets.load("chickweight").astype({"Diet": int})
GROWTH = "weight ~ Time + I(Diet > 2)"


def errors(fit):
    return fit.tidy().std_error.drop("sigma", errors="ignore")


@pytest.mark.parametrize(
    ("name", "right", "family"),
    [("gaussian", "temp + I(temp^2)", "gaussian"), ("level", "1", "gaussian"), ("poisson", "temp", "poisson")],
)
def test_hac_errors_are_those_of_sandwich(name, right, family):
    assert_allclose(errors(br.Model(f"rides ~ {right}", BIKES, family).glm("HAC")), R["hac"][name], rtol=1e-4)


def test_two_way_errors_are_those_of_sandwich():
    ways = ["Chick", "Time"]
    assert_allclose(errors(br.Model(GROWTH, CHICKS).ols("HC1", cluster=ways)), R["two_way"]["HC1"], rtol=1e-6)
    assert_allclose(errors(br.Model(GROWTH, CHICKS, "poisson").glm("HC0", cluster=ways)), R["two_way"]["HC0"], 1e-4)
    fixed = br.Model("weight ~ I(Time * (Diet > 2)) + factor(Chick) + factor(Time)", CHICKS).ols("HC1", cluster=ways)
    assert errors(fixed).iloc[1] == pytest.approx(R["two_way"]["fixed"])
    assert errors(fixed).iloc[2:].isna().all()


def test_two_way_intervals_hold_those_of_each_way():
    model = br.Model(GROWTH, CHICKS)
    both = model.ols(cluster=["Time", "Chick"]).tidy()[:3]
    for name in ("Chick", "Time"):
        assert (both.upper >= model.ols(cluster=name).tidy().upper[:3] - 1e-9).all()


def test_a_negative_two_way_variance_gives_way_to_that_by_cells():
    a, b = np.divmod(np.arange(36), 6)
    chequered = pd.DataFrame({"y": (-1.0) ** (a + b) + 0.01 * a, "a": a, "b": b})  # Each way's totals all but cancel.
    model = br.Model("y ~ 1", chequered)
    assert errors(model.ols("HC1", cluster=["a", "b"])).item() == pytest.approx(chequered.y.sem())


def test_a_panels_fixed_effects_do_not_shrink_its_errors_to_nothing():
    rng, (unit, year) = np.random.default_rng(0), np.divmod(np.arange(160), 20)
    fits = []
    for _ in range(60):  # Each unit drifts, so its dummy's scores ask for the widest of bandwidths.
        y = rng.normal(size=8)[unit] * year / 5 + rng.normal(size=160)
        data = {"y": y, "x": rng.normal(size=160) / 10, "unit": unit, "year": year}
        fits.append(br.Model("y ~ x + factor(unit)", data).ols("HAC", order="year"))
    slopes = pd.DataFrame([fit.tidy().loc["x"] for fit in fits])
    assert slopes.std_error.median() > 0.6 * slopes.estimate.std()
    assert_covers([covers(fit)[1:] for fit in fits])


def test_nested_ways_are_the_coarser_one():
    model = br.Model("weight ~ Time", CHICKS)
    pd.testing.assert_frame_equal(model.ols(cluster=["Chick", "Diet"]).tidy(), model.ols(cluster="Diet").tidy())


def test_order_undoes_a_shuffle_and_may_be_dates():
    dated = BIKES.assign(date=pd.Timestamp("2011-01-01") + pd.to_timedelta(BIKES.day, "D"))
    shuffled = br.Model("rides ~ temp", dated.sample(frac=1, random_state=0))
    for order in ("day", "date"):
        assert_allclose(shuffled.ols("HAC", order=order).tidy(), br.Model("rides ~ temp", dated).ols("HAC").tidy())
    with pytest.raises(br.DataError, match="'date' is not sorted"):
        shuffled.ols("HAC")


@pytest.mark.parametrize("dates", [pd.date_range, pd.period_range])
def test_dates_in_the_index_are_read_as_time(dates):
    dated = BIKES[["rides", "temp"]].set_axis(dates("2011-01-01", periods=len(BIKES), name="date"))
    shuffled = br.Model("rides ~ temp", dated.sample(frac=1, random_state=0))
    assert_allclose(shuffled.ols("HAC", order="date").tidy(), br.Model("rides ~ temp", dated).ols("HAC").tidy())
    with pytest.raises(br.DataError, match="in the index are not sorted"):
        shuffled.ols("HAC")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: br.Model("rides ~ day", BIKES.sample(frac=1, random_state=0)).ols("HAC"), "not in order of 'day'"),
        (lambda: br.Model("rides ~ temp", BIKES.sort_values("rides")).ols("HAC"), "sorted by the outcome"),
        (lambda: br.Model("rides ~ temp", BIKES).ols("HAC", order="weather"), "no order in time"),
        (lambda: br.Model("rides ~ temp", BIKES).ols("HAC", order=["year", "day"]), "one column of times"),
        (lambda: br.Model("rides ~ temp", BIKES).ols(order="day"), "no other errors use it"),
        (lambda: br.Model("rides ~ temp", BIKES).ols("HAC", cluster="weather"), "takes no cluster"),
        (lambda: br.Model("rides ~ temp", BIKES[:6]).ols("HAC"), "at least 10 periods"),
        (lambda: br.Model(GROWTH, CHICKS).bootstrap(cluster=["Chick", "Time"]), "no resample can keep both"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(br.BayesregError, match=message):
        call()


@pytest.mark.parametrize("options", [{"cov": "HAC", "order": "Time"}, {"cluster": ["Chick", "Time"]}], ids=str)
@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("weight ~ Time + z", "gaussian"),
        ("weight ~ Time + z", "negative_binomial"),
        ("weight ~ Time + z; sigma ~ Time", "gaussian"),
        ("grade ~ Time + z", "ordinal"),
    ],
)
def test_the_verbs_agree_and_survive_saving(formula, family, options, tmp_path):
    data = CHICKS.assign(grade=CHICKS.weight % 3, z=np.random.default_rng(0).normal(size=len(CHICKS)))
    fit = br.Model(formula, data, family).glm(**options)
    row, test = fit.tidy().loc["z"], fit.hypothesis("z = 0")
    assert_allclose(
        [test.p_value, test.lower, br.anova(fit, type=2).p_value["z"]], [row.p_value, row.lower, row.p_value]
    )
    loaded = br.load(fit.save(tmp_path / "fit.bayesreg"))
    for verb in (lambda each: each.tidy(), lambda each: each.predict(data[:3]), lambda each: each.marginal_effects()):
        assert np.isfinite(verb(fit).upper).all()
        pd.testing.assert_frame_equal(verb(loaded), verb(fit))
    assert fit.r_squared().lower < fit.r_squared().upper
    assert len(fit.to_priors()) == len(fit.tidy())


def covers(fit):
    table = fit.tidy()[:2]
    return (table.lower < 0) & (table.upper > 0)


def assert_covers(hits):
    least = 0.95 - ERRORS * np.sqrt(0.95 * 0.05 / len(hits))
    assert (np.mean(hits, axis=0) > least).all()


def test_hac_intervals_cover_in_a_persistent_series():
    series = signal.lfilter([1], [1, -0.8], np.random.default_rng(0).normal(size=(300, 2, 150)))[..., 50:]
    assert_covers(
        [covers(br.Model("y ~ x", {"y": y, "x": x, "t": range(100)}).ols("HAC", order="t")) for y, x in series]
    )


def test_two_way_intervals_cover_with_few_clusters():
    rng, (a, b) = np.random.default_rng(0), np.divmod(np.arange(96), 12)

    def draw():
        return rng.normal(size=8)[a] + rng.normal(size=12)[b] + rng.normal(size=96)

    models = (br.Model("y ~ x", {"y": draw(), "x": draw(), "a": a, "b": b}) for _ in range(200))
    assert_covers([covers(model.ols(cluster=["a", "b"])) for model in models])
