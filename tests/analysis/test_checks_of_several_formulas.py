"""Cross-validation, residuals and diagnoses where sigma has a formula, or parameters are fixed or tied by a prior."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from support import ERRORS, simulated, unwarned

import bayesreg as br
from bayesreg.analysis.bridging.without_kernel import log_evidence
from bayesreg.analysis.cross_validation.refits import Refitter
from bayesreg.analysis.prior_analysis import total_log_likelihood
from bayesreg.bayes.prior_draws import draw_from_priors
from bayesreg.priors.joint import JointNormal
from bayesreg.priors.scales import scale_of

ZERO, ONE = "constant(0)", "constant(1)"


def assert_exact(result, expected):
    assert result.mcse < 0.5
    assert_allclose(result.pointwise, expected, atol=ERRORS * result.mcse + 1e-9)
    assert abs(result.elpd - np.sum(expected)) < ERRORS * result.mcse + 1e-9


def held_out_on_a_grid(log_prior, log_rows, folds):
    """log p(y_i | the other folds), from each row's log density at each point of a grid."""
    found = np.empty(len(folds))
    for fold in np.unique(folds):
        weights = special.log_softmax(log_prior + log_rows[folds != fold].sum(axis=0))
        found[folds == fold] = special.logsumexp(weights + log_rows[folds == fold], axis=1)
    return found


@pytest.mark.filterwarnings("ignore::bayesreg.PriorWarning")
@pytest.mark.parametrize("slip", [0, 60])
def test_a_formula_for_sigma_agrees_with_a_grid(slip):
    rng = np.random.default_rng(1)
    z = rng.normal(size=25)
    y = np.exp(0.5 * z) * rng.normal(size=25) + slip * (np.arange(25) == 3)
    priors = {"Intercept": "normal(0, 1)", "sigma_Intercept": "normal(0, 2)", "sigma_z": "normal(0, 0.5)"}
    posterior = br.Model("y ~ 1; sigma ~ z", {"y": y, "z": z}, priors=priors).sample(seed=1)
    axes = np.linspace(-4, 4, 49), np.linspace(-1.5, 4.5, 49), np.linspace(-3, 3, 49)
    mean, level, slope = (each.ravel() for each in np.meshgrid(*axes))
    log_rows = stats.norm.logpdf(y[:, None], mean, np.exp(level + slope * z[:, None]))
    log_prior = -(mean**2 + (level / 2) ** 2 + (slope / 0.5) ** 2) / 2
    for result in (posterior.loo(), posterior.kfold(3)):
        assert_exact(result, held_out_on_a_grid(log_prior, log_rows, result._scores.held_out.folds))


@pytest.mark.filterwarnings("ignore::bayesreg.PriorWarning")
@pytest.mark.parametrize(("family", "in_the_mean"), [("gaussian", False), ("gaussian", True), ("student", True)])
def test_effects_in_sigmas_formula_are_integrated_out(family, in_the_mean):
    """With every parameter fixed the groups are independent, and each is an integral over its two effects."""
    rng, g = np.random.default_rng(2), np.repeat(np.arange(6), [1, 1, 1, 2, 2, 3])
    y = 2 * in_the_mean * rng.normal(size=6)[g] + rng.lognormal(0, 0.7, 6)[g] * rng.normal(size=10)
    priors = {"Intercept": ZERO, "sigma_Intercept": ZERO, "sd(sigma_Intercept|g)": "constant(0.7)"}
    priors |= {"sd(Intercept|g)": "constant(2)"} if in_the_mean else {}
    priors |= {"nu": "constant(5)"} if family == "student" else {}
    formula = "y ~ (1 | g); sigma ~ (1 | g)" if in_the_mean else "y ~ 1; sigma ~ (1 | g)"
    with unwarned():
        posterior = br.Model(formula, {"y": y, "g": g}, family, priors=priors).sample(seed=1)
        loo, by_group = posterior.loo(), posterior.kfold(2, by="g")
    t, s = (each.ravel() for each in np.meshgrid(np.linspace(-6, 6, 801), np.linspace(-6, 6, 41)))
    errors = (
        stats.t(5, 2 * t, np.exp(0.7 * s)) if family == "student" else stats.norm(2 * in_the_mean * t, np.exp(0.7 * s))
    )
    log_rows, below, log_prior = errors.logpdf(y[:, None]), errors.cdf(y[:, None]), -(t**2 + s**2) / 2
    others = np.equal.outer(g, g) & ~np.eye(10, dtype=bool)
    for result, given in ((loo, others), (by_group, 0 * others)):
        weights = special.log_softmax(log_prior + given @ log_rows, axis=1)
        assert_exact(result, special.logsumexp(weights + log_rows, axis=1))
        assert_allclose(result.pit, np.sum(np.exp(weights) * below, axis=1), atol=ERRORS * 0.015)
    assert not len(loo.refitted)


def test_with_everything_fixed_each_row_has_its_own_density():
    data, priors = simulated(rows=20), {"Intercept": ONE, "x": ZERO, "sigma": ONE}
    with unwarned(br.PriorWarning):
        posterior = br.Model("y ~ x", data, priors=priors).sample(seed=1)
    for result in (posterior.loo(), posterior.kfold(2)):
        assert_exact(result, stats.norm.logpdf(data.y, 1))
    checks = posterior.check_residuals().table
    assert checks.observed["dispersion"] == pytest.approx(np.mean((data.y - 1) ** 2))
    assert checks.notna().all(axis=None)


def test_with_sigma_fixed_a_gross_outlier_has_its_normal_density():
    y = np.append(np.random.default_rng(0).normal(size=14), 40)
    with unwarned(br.PriorWarning):
        posterior = br.Model("y ~ 1", {"y": y}, priors={"Intercept": "flat()", "sigma": ONE}).sample(seed=1)
    assert_exact(posterior.loo(), stats.norm.logpdf(y, (y.sum() - y) / 14, np.sqrt(15 / 14)))


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + (x | g)", "y ~ x; sigma ~ z + (1 | g)"])
def test_the_evidence_under_a_joint_prior_is_the_mean_likelihood_over_that_prior(formula):
    spec = br.Model(formula, simulated(rows=6))._spec
    count, rng = len(spec.parameters), np.random.default_rng(1)
    mean = np.array([{"intercept": 1.5, "sd": -1.0, "cor": 1.0}.get(each.role, 0.4) for each in spec.parameters])
    root = 0.4 * np.linalg.cholesky(0.3 * np.eye(count) + 0.7)
    joint = JointNormal(tuple(spec.labels), tuple(map(scale_of, spec.parameters)), mean, root)
    tied = replace(spec.priors, marginals={}, joint=joint, joint_indices=tuple(range(count)), centerings={})
    spec = spec.with_priors_frozen(replace(tied, names=tuple(spec.labels), defaults=frozenset()))
    fit = Refitter(spec, 1, 0)._fit(np.ones(6, dtype=bool), rng)
    found = log_evidence(fit, partial(total_log_likelihood, spec), rng)
    likelihood = np.exp(total_log_likelihood(spec, draw_from_priors(spec, (100_000,), rng)))
    error = np.hypot(found.error, likelihood.std() / likelihood.mean() / np.sqrt(len(likelihood)))
    assert error < 0.03
    assert abs(found.value - np.log(likelihood.mean())) < ERRORS * error


def test_folds_by_a_list_keep_each_combination_together():
    data = simulated(rows=40).assign(half=np.arange(40) // 20).assign(cell=lambda d: d.g + d.half.astype(str))
    posterior = br.Model("y ~ x", data).sample(seed=1)
    both, cells = posterior.kfold(2, by=["g", "half"]), posterior.kfold(2, by="cell")
    pd.testing.assert_series_equal(both.pointwise, cells.pointwise)
    assert "by g:half" in repr(both)
    for wrong, words in [([], "list of names"), (data.g, "got Series"), (["g", "haf"], "'half'")]:
        with pytest.raises(br.BayesregError, match=words):
            posterior.kfold(2, by=wrong)


def test_residuals_and_replicates_use_each_rows_sigma():
    rng = np.random.default_rng(1)
    data = simulated(rows=400).assign(y=lambda d: d.x + np.exp(d.z) * rng.normal(size=400))
    model = br.Model("y ~ x; sigma ~ z", data)
    for fit in (model.glm(), model.sample(seed=1)):
        level, slope, log_level, log_slope = fit._inference.uncertainty.values.reshape(-1, 4).mean(axis=0)
        gap, sigma = data.y - level - slope * data.x, np.exp(log_level + log_slope * data.z)
        expected = {"response": gap, "pearson": gap / sigma, "deviance": gap / sigma}
        for kind, values in (expected | {"quantile": special.ndtr(gap / sigma)}).items():
            assert_allclose(fit.residuals(kind), values, atol=1e-6)
        assert fit.check_residuals().table.p_value.min() > 1e-3
        for stat in ("dispersion", lambda y: np.std(y[data.z < 0]), lambda y: np.std(y[data.z > 0])):
            assert 0.001 < fit.predictive_check(stat, draws=300).p_value < 0.999


def test_a_level_of_one_row_in_sigmas_formula_is_named():
    data = simulated(rows=40)
    data.loc[7, "g"] = "rare"
    model = br.Model("y ~ g; sigma ~ g", data, priors={"sigma_*": "normal(0, 5)"})
    with pytest.warns(br.ConvergenceWarning, match=r"Funnel. sigma_g\S*rare\S* rests on"):
        model.sample(seed=1, target_accept=0.8)
