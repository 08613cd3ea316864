"""A short version of the study in benchmarks/calibration.py."""

import numpy as np
import pytest
from support import FAMILY_LINKS, assert_rate, simulated

import bayesreg as br
from bayesreg.analysis.calibration import DRAWS_RANKED, Ranks
from bayesreg.bayes import factors

PRIORS = {"Intercept": "normal(0.5, 1)", "*": "normal(0, 0.5)"}


@pytest.mark.parametrize(("family", "link"), FAMILY_LINKS)
@pytest.mark.study
def test_every_family_is_calibrated(family, link):
    found = br.Model("y ~ x", simulated(family, link, rows=10), family, link, PRIORS).calibrate(100, seed=1, draws=250)
    assert found.table.p_value.min() > 1e-4
    assert found.refused == 0


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.study
def test_grouped_models_are_calibrated(family):
    model = br.Model("y ~ x + (x | g)", simulated(family, rows=15), family, priors=PRIORS | {"sd(g)": "normal(0, 0.5)"})
    assert model.calibrate(100, seed=1, draws=250).table.p_value.min() > 1e-4


@pytest.mark.parametrize(("weight", "term", "reading"), [(4.0, "x", "too narrow"), (1e-9, "log likelihood", "too low")])
@pytest.mark.study
def test_a_sampler_broken_on_purpose_is_caught(weight, term, reading, monkeypatch):
    """It counts each row four times, or not at all."""
    honest = factors.Factor
    monkeypatch.setattr(
        factors,
        "Factor",
        lambda *given, counts=1.0, **more: honest(*given, counts=counts * (weight if "shared" in more else 1), **more),
    )
    found = br.Model("y ~ x", simulated(rows=30), priors=PRIORS).calibrate(200, seed=1, draws=250)
    assert not found.ok
    assert found.table.posterior[term] == reading
    assert "Not calibrated" in repr(found)


def test_the_uniformity_test_holds_its_size_and_its_band():
    ranks = Ranks([""] * 2000, np.random.default_rng(1).integers(DRAWS_RANKED + 1, size=(300, 2000)), 0, 0)
    assert_rate((ranks.p_values < 0.05).sum(), 2000, 0.05)
    lower, upper = ranks.band(0.9)
    assert_rate(((ranks.counts >= lower) & (ranks.counts <= upper)).all(axis=1).sum(), 2000, 0.9)


def test_calibration_needs_no_outcome():
    model = br.Model("y ~ x", simulated(rows=10).drop(columns="y"), priors=PRIORS | {"sigma": "exponential(1)"})
    assert model.calibrate(50, seed=1, draws=250).table.p_value.min() > 1e-4


def test_a_fixed_parameter_has_no_rank():
    data, fixed = simulated(rows=10), {"x": "constant(0.5)", "sigma": "constant(1)"}
    table = br.Model("y ~ x", data, priors=PRIORS | fixed).calibrate(50, seed=1, draws=250).table
    assert list(table.index) == ["Intercept", "log likelihood"]
    assert table.p_value.min() > 1e-4
    with pytest.raises(br.PriorError, match="nothing to calibrate"):
        br.Model("y ~ x", data, priors=fixed | {"Intercept": "constant(0)"}).calibrate(50)
