"""Default priors leave clear data alone, and still keep separation finite."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special
from support import FAMILY_LINKS, level_of, outcome, unwarned

import bayesreg as br


def pull(model, reference=None):
    """How many standard errors each posterior mean lies from maximum likelihood."""
    posterior, alone = model.sample(seed=1).tidy(), (reference or model).glm().tidy()
    shared = posterior.index.intersection(alone.index).difference(["Intercept"] if reference else [])
    return (abs(posterior.estimate - alone.estimate) / alone.std_error)[shared]


def long_tailed(family, link, rows=600):
    """A concentration that spans six orders of magnitude, and that switches the outcome off."""
    rng = np.random.default_rng(3)
    x = 10 ** rng.uniform(-2, 4, rows)
    if family in ("gamma", "beta"):  # These cannot come near zero, so the far rows are a separate plateau.
        x = np.minimum(x, 3.0)
    eta = np.maximum(level_of(family) + 1 - 0.8 * x, -700)
    return pd.DataFrame({"x": x, "y": outcome(family, eta, rng, link), "site": rng.integers(0, 8, rows)})


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize(("family", "link"), FAMILY_LINKS[2:])
def test_a_long_tailed_predictor(family, link, grouped):
    plain = br.Model("y ~ x", long_tailed(family, link), family, link)
    model = br.Model("y ~ x + (1 | site)", long_tailed(family, link), family, link) if grouped else plain
    assert pull(model, plain)["x"] < 1


@pytest.mark.parametrize("terms", ["x", "x + (1 | site)"])
@pytest.mark.parametrize("family", ["binomial", "student"])
def test_one_far_row(family, terms):
    rng = np.random.default_rng(4)
    x = rng.normal(size=300)
    data = pd.DataFrame({"x": x, "y": outcome(family, x, rng), "site": rng.integers(0, 6, 300)})
    data.loc[0, ["x", "y"]] = 99_999, 1
    assert pull(br.Model(f"y ~ {terms}", data, family), br.Model("y ~ x", data, family))["x"] < 1


@pytest.mark.parametrize("right", ["step", "0 + step"])
@pytest.mark.parametrize("family", ["gamma", "negative_binomial"])
def test_levels_orders_of_magnitude_apart(family, right):
    step = np.repeat(np.arange(4), 8)
    data = {"step": [f"s{k}" for k in step], "y": outcome(family, 2 + 6.0 * step, np.random.default_rng(5))}
    assert pull(br.Model(f"y ~ {right}", data, family)).filter(like="step").max() < 1


def test_groups_orders_of_magnitude_apart():
    rng, group = np.random.default_rng(6), np.repeat(np.arange(8), 6)
    levels = rng.normal(0, 8, 8)
    posterior = br.Model("y ~ (1 | group)", {"group": group, "y": outcome("gamma", levels[group], rng)}, "gamma")
    spread = posterior.sample(seed=1).tidy().loc["sd(Intercept|group)"]
    assert abs(spread.estimate - levels.std(ddof=1)) < spread.std_error


def test_many_contrasts_do_not_drag_a_rare_baseline():
    level = np.r_[np.zeros(6, int), np.repeat(np.arange(1, 41), 120)]
    y = np.r_[1, np.zeros(5), np.random.default_rng(7).random(4800) < 0.7]
    assert pull(br.Model("y ~ factor(level)", {"level": level, "y": y}, "binomial")).max() < 1


def test_very_precise_measurements_keep_their_shape():
    y = np.random.default_rng(8).gamma(1e9, 1e-9, 24)
    model = br.Model("y ~ 1", {"y": y}, "gamma")
    assert pull(model)["shape"] < 1


def test_separation_stays_tame_beside_a_clear_slope():
    data = long_tailed("binomial", None).assign(rare=np.arange(600) < 12)
    data.loc[data.rare, "y"] = 0
    model = br.Model("y ~ x + rare", data, "binomial")
    assert model.priors["rare"].sd == 2.5
    assert pull(model, br.Model("y ~ x", data[~data.rare], "binomial"))["x"] < 1


def test_separation_along_a_long_tail_is_followed():
    dose = np.repeat([0, 1, 2, 5, 20, 50, 500, 5000], 15)
    posterior = br.Model("dead ~ dose", {"dose": dose, "dead": dose > 10}, "binomial").sample(seed=1)
    low, high = posterior.predict({"dose": [0, 50]}).estimate
    assert low < 0.1
    assert high > 0.95


def test_widened_defaults_depend_on_neither_units_nor_order():
    rng = np.random.default_rng(9)
    x, z = rng.lognormal(0, 3, (2, 500))
    data = pd.DataFrame({"x": x, "z": z, "y": rng.random(500) < special.expit(0.5 * x - 0.9 * z)})
    first = br.Model("y ~ x + z", data, "binomial").priors
    second = br.Model("y ~ z + x", data.assign(x=x / 1e4)[::-1], "binomial").priors
    assert first["x"].sd > 0.3
    assert_allclose([second["x"].sd / 1e4, second["z"].sd], [first["x"].sd, first["z"].sd], rtol=1e-5)


def spectra(rows):
    """Smooth curves at 40 wavelengths, so that the columns are nearly collinear."""
    rng, grid = np.random.default_rng(10), np.linspace(0, 1, 40)
    amounts = rng.normal(size=(rows, 6))
    curves = amounts @ np.exp(-((grid - np.linspace(0, 1, 6)[:, None]) ** 2) / 0.1) + rng.normal(0, 1e-4, (rows, 40))
    return pd.DataFrame(curves).add_prefix("w").assign(y=20 + 2 * amounts[:, 2] + rng.normal(0, 0.3, rows))


@pytest.mark.parametrize("family", ["gaussian", "student", "gamma"])
def test_repeated_rows_of_a_wide_design_are_named(family):
    data = spectra(25)
    with pytest.raises(br.FitError, match="row 25 repeats row 3"):
        br.Model("y ~ .", pd.concat([data, data.iloc[[3, 7]]], ignore_index=True), family).sample(seed=1)


def test_a_wide_design_with_replicates_ignores_column_order():
    data = spectra(25)
    data = pd.concat([data, data[:5].assign(y=data.y[:5] + np.array([0.3, -0.4, 0.2, 0.5, -0.3]))], ignore_index=True)
    first, second = (br.Model("y ~ .", data[columns]) for columns in (data.columns, data.columns[::-1]))
    assert_allclose(
        [second.priors[name].arguments[-1] for name in first.priors],
        [first.priors[name].arguments[-1] for name in first.priors],
        rtol=1e-6,
    )
    with unwarned(br.PriorWarning):
        assert 0.1 < first.sample(seed=1).tidy().estimate["sigma"] < 0.6
