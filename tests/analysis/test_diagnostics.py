import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from arviz_stats.base import array_stats
from numpy.testing import assert_allclose
from support import simulated, unwarned

import bayesreg as br
from bayesreg.analysis import arviz_stats
from bayesreg.analysis.causes import find_cause
from bayesreg.analysis.diagnostics import diagnose
from bayesreg.analysis.unconverged import plainly_unconverged

POSTERIOR = br.Model("y ~ I(x / 2) + g", simulated()).sample(seed=1)


@pytest.mark.parametrize("shape", [(4, 1000), (2, 51)])
def test_the_diagnostics_are_arvizs(shape):
    rng = np.random.default_rng(0)
    noise = rng.normal(size=shape)
    values = np.stack([noise, noise.cumsum(axis=1), noise.round(), rng.standard_cauchy(shape) * 1e-20], axis=2)
    expected = [
        array_stats.rhat(values, 0, 1),
        array_stats.ess(values, 0, 1, method="bulk"),
        array_stats.ess(values, 0, 1, method="tail", prob=0.05),
    ]
    assert_allclose(
        arviz_stats.convergence(values),
        np.transpose(expected),
        rtol=1e-10,
    )


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda run: replace(run, trace=np.ones_like(run.trace)), "undefined"),
        (lambda run: replace(run, trace=run.trace + np.arange(4)[:, None, None] / 10), "R-hat reaches"),
        (lambda run: replace(run, trace=np.repeat(run.trace, 20, axis=1)[:, -1150:]), "ESS falls"),
        (
            lambda run: replace(run, statistics=run.statistics | {"diverging": np.eye(4, 1150, 1149, dtype=bool)}),
            "1 of 4,000",
        ),
        (
            lambda run: replace(run, statistics=run.statistics | {"energy": run.statistics["energy"].cumsum(axis=1)}),
            "E-BFMI",
        ),
    ],
)
def test_each_criterion_fails_the_diagnosis(change, words):
    assert diagnose(POSTERIOR._spec, POSTERIOR._chains).ok
    found = diagnose(POSTERIOR._spec, change(POSTERIOR._chains))
    assert not found.ok
    assert words in " ".join(found.problems)


def test_too_few_draws_warn_and_the_advice_mends_it():
    model = br.Model("y ~ x", simulated())
    with pytest.warns(br.ConvergenceWarning, match=r"Try sample\(draws=1000\)"):
        assert model.sample(draws=50, seed=1).diagnose().cause == "too few draws"
    with pytest.warns(br.ConvergenceWarning, match="undefined"):
        assert not model.sample(draws=2, chains=1, seed=1).diagnose().ok


@pytest.mark.parametrize("name", br.teaching.PATHOLOGIES)
def test_each_pathology_is_named_and_its_repair_passes(name):
    for seed in range(3):
        case = br.teaching.pathology(name, seed)
        assert case.broken.diagnose().cause == name
        assert case.repaired.diagnose().ok
    assert "Try " in case.broken.diagnose().advice
    assert "Try" in repr(case)


def test_causes_are_told_in_the_formulas_terms():
    assert "Chain 3 is stuck, with x near" in br.teaching.pathology("stuck chain").broken.diagnose().advice
    assert "'left_leg', 'right_leg'" in br.teaching.pathology("ridge").broken.diagnose().advice
    assert "sd(Intercept|group)" in br.teaching.pathology("funnel").broken.diagnose().advice
    assert "Chain 3" in br.teaching.pathology("stuck chain").broken.diagnose().advice


def test_r_hat_worked_by_hand_ends_at_the_reported_value():
    broken = br.teaching.pathology("stuck chain").broken
    worked = br.teaching.r_hat_steps(broken, "x")
    assert worked.steps.value["R-hat"] == pytest.approx(broken.diagnose().table.r_hat["x"])
    assert worked.steps.value["split R-hat"] == pytest.approx(
        array_stats.rhat(broken.draws()["x"].to_numpy().reshape(4, -1), method="split")
    )
    assert worked.steps.value["W"] == pytest.approx(worked.chains.variance.mean())


def test_sensitivity_tells_who_decides():
    data = simulated().eval("z = z / 1e4")
    with unwarned(br.PriorWarning):
        table = (
            br.Model("y ~ x + z", data, priors={"x": "normal(0, 0.05)", "z": "normal(0, 1)"})
            .sample(seed=1)
            .sensitivity()
        )
    assert list(table.reading[["x", "z"]]) == ["prior and data both pull", "the prior decides"]
    assert set(POSTERIOR.sensitivity().reading) == {"the data decide"}


# Fixed parameters

ALL_FIXED = {"Intercept": "constant(1.5)", "x": "constant(0.5)", "sigma": "constant(0.8)"}


@pytest.mark.parametrize(
    ("formula", "priors"),
    [
        ("y ~ x", {"sigma": "constant(0.8)"}),
        ("y ~ x + z", {"x": "constant(0.5)"}),
        ("y ~ x", ALL_FIXED),
        ("y ~ x + (1 | site)", ALL_FIXED | {"sd(Intercept|site)": "constant(0.3)"}),
        ("y ~ x + (x | site)", {"cor(Intercept,x|site)": "constant(0.2)"}),
    ],
)
def test_a_fixed_parameter_has_no_r_hat_and_is_no_failure(formula, priors):
    with unwarned(br.PriorWarning):
        posterior = br.Model(formula, simulated(group_sd=0.3), priors=priors).sample(seed=1)
    diagnosis = posterior.diagnose()
    assert diagnosis.ok
    assert set(diagnosis.table.index[diagnosis.table.r_hat.isna()]) == set(priors)
    assert set(diagnosis.table.index[diagnosis.table.mcse == 0]) == set(priors)
    assert "fixed" in repr(diagnosis)
    assert "nan" not in repr(diagnosis).lower()
    assert not plainly_unconverged(posterior._diagnostics, None)


def test_beside_a_fixed_parameter_a_stuck_chain_is_still_found():
    posterior = br.Model("y ~ z + x", simulated(), priors={"z": "constant(0)"}).sample(seed=1)
    spec, chains = posterior._spec, posterior._chains
    trace = chains.trace.copy()
    trace[2] = trace[2, -1] + [0, 0, 5, 0]
    cause = find_cause(diagnose(spec, replace(chains, trace=trace)), posterior._record)
    assert cause.evidence.startswith("Chain 2 is stuck, with x near")
    frozen = diagnose(spec, replace(chains, trace=np.broadcast_to(trace[0, -1], trace.shape)))
    assert "undefined for Intercept and 2 other terms" in frozen.problems[0]
    assert plainly_unconverged(frozen, None)


def test_a_fixed_coefficient_is_no_ridge():
    model = br.Model("y ~ x + z", simulated(), priors={"z": "constant(0)"})
    with pytest.warns(br.ConvergenceWarning):
        assert model.sample(60, seed=1, precondition=False).diagnose().cause == "too few draws"


def test_diagnosing_in_threads_leaves_the_warning_filters_alone():
    draws, before = np.random.default_rng(0).normal(size=(2, 2000, 5)), list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: (arviz_stats.convergence(draws), arviz_stats.mean_ess(draws)), range(40)))
    assert warnings.filters == before
