"""``back_transform`` of a scaled and shifted column, against the same fit to a column worked out beforehand."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import simulated, unwarned

import bayesreg as br

DATA = simulated("gamma", rows=80)
Y, NEW = DATA.y, {"x": [-1.0, 0.5]}
METHODS = {
    "ols": lambda model: model.ols(),
    "bootstrap": lambda model: model.bootstrap(200, seed=1),
    "sample": lambda model: model.sample(100, 1, seed=1),
}


def in_own_units(table, scale, shift):
    ends = np.sort((table[["lower", "upper"]].to_numpy() - shift) / scale, axis=1)
    return np.column_stack([(table.estimate - shift) / scale, table.std_error / abs(scale), ends])


def both_ways(function, argument, scale, shift, method="ols"):
    with unwarned():
        return [
            METHODS[method](br.Model(f"{function}({inside}) ~ x", DATA.assign(w=scale * Y + shift)))
            for inside in (argument, "w")
        ]


def assert_undone(ours, plain, scale, shift):
    for kind in ("link", "mean", "prediction"):
        found, expected = (result.predict(NEW, kind, back_transform=True) for result in (ours, plain))
        assert found.columns.name is None
        assert_allclose(found.iloc[:, :4], in_own_units(expected, scale, shift), rtol=1e-5)
    found, expected = (result.marginal_effects(back_transform=True) for result in (ours, plain))
    assert_allclose(found, in_own_units(expected, scale, 0), rtol=1e-4)


@pytest.mark.parametrize(
    ("function", "argument", "scale", "shift"),
    [
        ("log", "y + 1/2", 1, 0.5),
        ("sqrt", "3/8 + y", 1, 0.375),
        ("log10", "y + min(y) / 2", 1, Y.min() / 2),
        ("log1p", "y / 1000", 0.001, 0),
        ("log2", "2 * (y + exp(1)) - 1", 2, 2 * np.e - 1),
        ("log", "I(pi * y + y)", np.pi + 1, 0),
        ("log", "-y + 100", -1, 100),
        ("sqrt", "max(y + 1) - y", -1, Y.max() + 1),
        ("log", "5 + scale(y)", 1 / Y.std(), 5 - Y.mean() / Y.std()),
    ],
)
def test_constants_are_undone_however_they_are_written(function, argument, scale, shift):
    assert_undone(*both_ways(function, argument, scale, shift), scale, shift)


@pytest.mark.parametrize("method", METHODS)
def test_a_falling_transform_swaps_the_limits_by_every_method(method, tmp_path):
    ours, plain = both_ways("log", "100 - 2 * y", -2, 100, method)
    assert_undone(br.load(ours.save(tmp_path / "fit")), plain, -2, 100)
    if method != "ols":
        found, expected = (result.predict_draws(NEW, "prediction", back_transform=True) for result in (ours, plain))
        assert_allclose(found, (100 - expected) / 2, rtol=1e-5, atol=1e-6)


def test_plots_show_the_column_itself():
    fit = br.Model("log(max(y) + 1 - y) ~ x", DATA).ols()
    panel = fit.plot.fit("x", back_transform=True).axes[0]
    assert panel.get_ylabel() == "y"
    expected = fit.predict({"x": [DATA.x.max()]}, back_transform=True).iloc[0]
    assert any(line.get_ydata()[-1] == pytest.approx(expected.estimate) for line in panel.lines)
    low, high = fit.plot.halfeye(at={"x": DATA.x.max()}, back_transform=True).axes[0].get_xlim()
    assert low < expected.lower < expected.upper < high


@pytest.mark.parametrize(
    ("argument", "name"), [("y / pi + 1", "y / pi"), ("100 * (y / pi)", "100 * (y / pi)"), ("y^2", "y^2")]
)
def test_any_other_quantity_is_named(argument, name):
    data = DATA.assign(pi=np.exp(DATA.z))
    fit = br.Model(f"log({argument}) ~ x", data).ols()
    both = br.compare(ratio=fit, plain=br.Model("log(y) ~ x", data).ols())
    for result in (fit, both):
        for table in (result.predict(NEW, back_transform=True), result.marginal_effects(back_transform=True)):
            assert f"in units of {name}" in repr(table)
    assert fit.plot.fit("x", back_transform=True).axes[0].get_ylabel() == name


def test_densities_are_compared_in_the_columns_own_units():
    outcomes = {"y": 0, "I(y / 10)": np.log(0.1), "log(y + min(y))": -np.log(Y + Y.min()).mean()}
    outcomes["log(100 - 2 * y)"] = np.log(2 / (100 - 2 * Y)).mean()
    with unwarned():
        fits = {f"m{k}": METHODS["sample"](br.Model(f"{left} ~ x", DATA)) for k, left in enumerate(outcomes)}
        table = br.compare_loo(**fits)
        for (name, fit), jacobian in zip(fits.items(), outcomes.values(), strict=True):
            assert table.elpd[name] == pytest.approx(fit.loo().elpd + len(Y) * jacobian)


def test_a_priors_predictions_are_summarised_in_them():
    shifted, plain = (
        br.Model(f"log({inside}) ~ x", DATA.assign(w=Y.max() + 1 - Y)).sample_prior(200, seed=1).predictive_summary()
        for inside in ("max(y) + 1 - y", "w")
    )
    assert shifted.name == "y"
    assert_allclose(shifted[["median", "lower", "upper"]], Y.max() + 1 - plain[["median", "upper", "lower"]], rtol=0.01)
