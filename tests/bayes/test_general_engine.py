"""The general engine: against PyTensor's own evaluation, against SciPy, and in the kernel's place."""

import json
import os
import signal
import threading
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import ERRORS, assert_draws_agree, run_python, simulated, unwarned

import bayesreg as br
from bayesreg.bayes import search
from bayesreg.bayes.general.effects import EffectScaling
from bayesreg.bayes.general.evaluator import NumpyFunction
from bayesreg.bayes.general.target import GeneralDensity
from bayesreg.bayes.kernel.native import KernelUnavailable
from bayesreg.bayes.request import Request

KNOWN_SIGMA = {"Intercept": "flat()", "x": "flat()", "sigma": "constant(880)"}


@pytest.fixture
def no_kernel(monkeypatch):
    def refuse(*_):
        raise KernelUnavailable("The kernel could not be loaded (no executable memory).")

    monkeypatch.setattr(search, "problems_for", refuse)


def peaks_of(model):
    return search.find_peaks(model._spec, Request("general", 1, 4, 0), likelihood=True).peaks


@pytest.mark.filterwarnings("ignore::UserWarning:pytensor")
def test_numpy_gives_what_pytensor_does():
    family = "zero_inflated_negative_binomial"
    model = br.Model("y ~ x + (x | g); zero_prob ~ z", simulated(family, rows=30), family).to_pymc()
    outputs = [model.logp(), model.dlogp()]
    ours, theirs = NumpyFunction(model.value_vars, outputs), model.compile_fn(outputs, mode="FAST_COMPILE")
    rng, shapes = np.random.default_rng(0), model.eval_rv_shapes()
    point = {each.name: rng.normal(size=shapes[each.name]) for each in model.value_vars}
    for found, expected in zip(ours(*point.values()), theirs(point), strict=True):
        assert_allclose(found, expected, rtol=1e-9)


@pytest.mark.parametrize("width", [1, 2, 4])
def test_effects_are_scaled_by_a_root_of_their_precision(width):
    rng = np.random.default_rng(width)
    root, half, z = (
        np.tril(rng.normal(size=(width, width))),
        rng.normal(size=(5, width, 2)),
        rng.normal(size=(5, width)),
    )
    scaling, precision = EffectScaling(root, half @ half.mT, width, 1.0), np.eye(width) + root.T @ half @ half.mT @ root
    w = np.column_stack(scaling.scaled(z))
    assert_allclose((w**2).sum(axis=1), np.einsum("li,lij,lj->l", z, precision, z))
    assert_allclose(np.prod(scaling.diagonal, axis=0) ** 2, np.linalg.det(precision))
    assert_allclose(np.column_stack(scaling.unscaled(w)), z)


def test_with_groups_the_density_is_the_posterior_in_other_coordinates():
    """Against SciPy's densities of the values, times the Jacobian of the map to them, taken numerically."""
    data = simulated(rows=24, group_sd=0.5).assign(site=np.arange(24) % 3)
    model = br.Model("y ~ x + (x | site); sigma ~ z + (1 | g)", data)
    spec, (peak,) = model._spec, peaks_of(model)
    density, gaps = peak.kernel(with_effects=True), []
    for point in np.random.default_rng(0).normal(size=(3, density.dimension)) / 2:
        steps = 1e-5 * np.eye(len(point))
        (values,) = spec.priors.reported(peak.values_at(point[None], None))
        jacobian = (peak.values_at(point + steps, None) - peak.values_at(point - steps, None)) / 2e-5
        expected = spec.priors.log_density(values) + np.linalg.slogdet(jacobian)[1]
        outcome = spec.distribution(values)
        expected += stats.norm.logpdf(data.y, outcome.eta, outcome.parameters[0]).sum()
        for group in spec.groups:
            root = group.covariance_root(values)
            expected += stats.multivariate_normal(cov=root @ root.T).logpdf(group.of(values)).sum()
        (height,), (gradient,) = density.evaluate(point[None])
        gaps.append(height - expected)
        slopes = (density.evaluate(point + steps)[0] - density.evaluate(point - steps)[0]) / 2e-5
        assert_allclose(gradient, slopes, atol=1e-5)
    assert_allclose(gaps, gaps[0], atol=1e-5)


@pytest.mark.parametrize("groups", ["", " + (1 | site)"])
def test_it_finds_both_peaks_of_two_clusters(groups):
    rng = np.random.default_rng(0)
    x = np.repeat(rng.normal(size=30), 2)
    data = pd.DataFrame({"x": x, "y": x * np.resize([3, -3], 60) + np.repeat(rng.normal(0, 0.1, 30), 2)})
    model = br.Model("y ~ x" + groups, data.assign(site=np.arange(60) // 20), "student", priors={"nu": "constant(0.7)"})
    slopes = sorted(peak.center_and_spread[0][1] for peak in peaks_of(model) if peak.share > 0)
    assert_allclose(slopes, [-3, 3], atol=0.2)


def test_a_far_zero_is_taken_for_an_extra_one():
    data = simulated("zero_inflated_poisson", rows=100)
    data.loc[0, ["x", "y"]] = 99_999, 0
    (peak,) = peaks_of(br.Model("y ~ x", data, "zero_inflated_poisson", priors={"x": "normal(0, 1)"}))
    center, spread = peak.center_and_spread
    assert abs(center[1] - 0.5) < ERRORS * spread[1]


def test_chains_do_not_start_in_the_spike_of_a_perfect_fit():
    (peak,) = peaks_of(br.Model("y ~ x * z * g", simulated(rows=8)))
    assert peak.center_and_spread[0][-1] > 0.01


def test_it_refuses_a_collapse():
    data = simulated(rows=60).assign(y=lambda frame: frame.y.where(frame.index % 4 == 0, 5.0))
    with pytest.raises(br.FitError, match="collapses"):
        br.Model("y ~ x", data, "student").sample(sampler="general", seed=1)


WITHOUT_NUMBA = """
import json, sys, warnings
import bayesreg as br
data = br.datasets.load("bikes").eval("x = temp + 1000").rename(columns={"rides": "y"})
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always", br.BayesregWarning)
    br.Model("y ~ x", data, priors=json.loads(sys.argv[2])).sample(500, seed=1).save(sys.argv[1])
    print(json.dumps([str(each.message) for each in caught if issubclass(each.category, br.BayesregWarning)]))
    br.Model("y ~ x; sigma ~ x", data[:30], priors={"x": "constant(0)"}).sample(2, 1, 2, "pymc", seed=1)
"""


def test_with_no_compiler_at_all_sampling_goes_on_and_says_so(tmp_path):
    path, settings = tmp_path / "result", {"NUMBA_DISABLE_JIT": "1", "PYTENSOR_FLAGS": "cxx="}
    done = run_python(WITHOUT_NUMBA, path, json.dumps(KNOWN_SIGMA), BAYESREG_CACHE=str(tmp_path / "none"), **settings)
    (notice,) = json.loads(done.stdout)
    assert "NUMBA_DISABLE_JIT" in notice
    assert "general engine" in notice
    posterior, data = br.load(path), br.datasets.load("bikes")
    assert "general engine" in " ".join(repr(posterior).split())
    matrix = np.column_stack([np.ones(len(data)), data.temp + 1000])
    errors = 880 * np.sqrt(np.diag(np.linalg.inv(matrix.T @ matrix)))
    assert_draws_agree(posterior.draws()[["Intercept", "x"]], np.linalg.lstsq(matrix, data.rides)[0], errors)


def test_each_verb_that_samples_says_so_once(no_kernel, monkeypatch):
    monkeypatch.setattr("bayesreg.analysis.cross_validation.refits.REFIT_DRAWS", 100)
    model = br.Model("y ~ 1", simulated("poisson", rows=20), "poisson")

    def notices(verb):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            result = verb()
        assert sum("no executable memory" in str(each.message) for each in caught) == 1
        return result

    assert "general engine" in " ".join(repr(notices(lambda: model.sample_prior(50, 1, "nutpie", seed=1))).split())
    approximate = notices(lambda: model.sample(100, sampler="laplace", seed=1))
    notices(lambda: approximate.kfold(2))


def test_seeds_starts_and_ctrl_c(monkeypatch):
    model = br.Model("y ~ x + (1 | g)", simulated(rows=30))
    options = {"draws": 3, "chains": 2, "tune": 1, "step_size": 1e-3, "init": {"x": 7.0}, "sampler": "general"}
    monkeypatch.setattr("bayesreg.bayes.nuts.MAX_TREE_DEPTH", 1)
    with unwarned():
        first, second = (model.sample(seed=1, **options).draws() for _ in range(2))
    assert first.equals(second)
    assert_allclose(first.x, 7.0, atol=0.1)

    expand, once = GeneralDensity.parameters, threading.Lock()

    def interrupting(density, points):
        if density.draws_done > 5 and once.acquire(blocking=False):
            os.kill(os.getpid(), signal.SIGINT)
        return expand(density, points)

    monkeypatch.setattr(GeneralDensity, "parameters", interrupting)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background jobs ignore it.
    with pytest.raises(KeyboardInterrupt):
        br.Model("y ~ x", simulated(rows=30)).sample(100_000, sampler="general", seed=1)


@pytest.mark.parametrize(
    "options", [{"sampler": "laplace"}, {"init": {"sigma_z": 1.0, "Intercept": 9.0}}, {"precondition": False}], ids=str
)
def test_every_option_takes_several_formulas_and_a_fixed_parameter(options):
    model = br.Model("y ~ x + g; sigma ~ z", simulated(), priors={"x": "constant(0.5)"})
    found, usual = model.sample(seed=1, **options).draws(), model.sample(seed=2).draws()
    assert (found.pop("x") == 0.5).all()
    usual = usual.drop(columns="x")
    assert_draws_agree(found, usual.mean().to_numpy(), usual.std().to_numpy(), reference_ess=2000)
