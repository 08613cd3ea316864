"""Any PyMC model: right posteriors, the causes of wrong ones, priors, checks and calibration."""

import functools
import os
import signal
import threading
import time

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pytensor.compile import ops
from scipy import stats
from support import ERRORS, assert_draws_agree, reference_cases, simulated, unwarned

import bayesreg as br
from bayesreg.bayes.general.compiled import CompiledDensity

EFFECTS, SE = np.array([28.0, 8, -3, 7, -1, 1, 18, 12]), np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
RNG = np.random.default_rng(0)
Y = RNG.normal(2, 1, 30)


@functools.cache
def schools(centred):
    with pm.Model(coords={"school": list("ABCDEFGH")}) as model:
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
        if centred:
            theta = pm.Normal("theta", mu, tau, dims="school")
        else:
            theta = pm.Deterministic("theta", mu + tau * pm.Normal("z", dims="school"), dims="school")
        pm.Normal("y", theta, pm.Data("se", SE, dims="school"), observed=EFFECTS, dims="school")
    return br.from_pymc(model)


@functools.cache
def non_centred():
    return schools(False).sample(seed=1)


def normal_mean(y=Y):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 2), 1, observed=pm.Data("data", y))
    return model


@functools.cache
def conjugate():
    return br.from_pymc(normal_mean())


def failed(sample, **options):
    with pytest.warns(br.ConvergenceWarning, match="Do not trust"):
        return sample(**options)


def cause_without_statistics(result):
    with unwarned():
        return br.from_arviz(result.draws()).diagnose().cause


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_the_centred_schools_are_a_funnel(seed):
    result = failed(schools(True).sample, seed=seed)
    diagnosis = result.diagnose()
    assert diagnosis.cause == cause_without_statistics(result) == "funnel"
    assert "As tau nears zero it squeezes theta" in diagnosis.advice
    assert "writing theta non-centred" in diagnosis.advice


def test_the_non_centred_schools_pass_and_are_the_class_of_any_posterior():
    result = non_centred()
    assert result.diagnose().ok
    assert result.diagnose().cause is None
    assert type(result) is type(br.Model("y ~ 1", {"y": Y}).sample(seed=1))
    assert list(result.tidy(terms="theta").index) == [f"theta[{school}]" for school in "ABCDEFGH"]


@pytest.mark.parametrize(
    "case", [each for each in reference_cases("richer-posterior") if each.id in (None, "schools-se")]
)
def test_the_non_centred_schools_match_the_reference(case):
    summaries = (case[key] for key in ("mean", "sd", "q025", "q975"))
    assert_draws_agree(non_centred().draws(terms=["mu", "tau"]), *summaries, reference_ess=case["ess"])


def test_short_non_centred_chains_are_not_called_a_funnel():
    assert failed(schools(False).sample, draws=60, target_accept=0.99, seed=1).diagnose().cause == "too few draws"


def mixture(**order):
    y = np.append(Y - 5, Y[::-1] + 1)
    with pm.Model() as model:
        pm.NormalMixture("y", pm.Dirichlet("w", [2, 2]), pm.Normal("mu", 0, 10, shape=2, **order), 1, observed=y)
    return br.from_pymc(model)


def test_a_mixture_whose_labels_switch_has_several_modes_whatever_the_seed():
    model = mixture()
    for seed in range(8):  # Four random starts would all agree under one of these seeds, two times in three.
        result = failed(model.sample, draws=300, seed=seed)
        assert result.diagnose().cause == cause_without_statistics(result) == "several modes"
    assert "once mu is sorted: its labels switch" in result.diagnose().advice


def test_the_remedy_for_switching_works_and_the_prior_obeys_it():
    model = mixture(transform=pm.distributions.transforms.ordered, initval=[-1, 1])
    assert model.sample(seed=1).diagnose().ok
    low = model.sample_prior(250, seed=1).draws()["mu[0]"]
    assert abs(low.mean() + 10 / np.sqrt(np.pi)) < ERRORS * low.std() / np.sqrt(len(low))  # The lesser of two normals.


def test_a_sum_of_two_unknowns_is_a_ridge():
    with pm.Model() as model:
        total = pm.Deterministic("total", pm.Normal("a", 0, 10) + pm.Normal("b", 0, 10))
        pm.Normal("y", total, 1, observed=Y)
    model = br.from_pymc(model)
    with unwarned():
        result = model.sample(seed=1, tune=400)  # A chosen setting leaves out the retry.
    assert result.diagnose().cause == cause_without_statistics(result) == "ridge"
    assert "combination of 'a', 'b' is" in result.diagnose().advice
    straightened = model.sample(seed=1)
    assert straightened.diagnose().ok
    assert straightened.diagnose().cause == "ridge"
    assert_draws_agree(straightened.draws(terms="a"), [Y.sum() * 100 / 6001], [np.sqrt(100 - 1e4 * 30 / 6001)])


def test_the_posterior_loo_and_predictions_are_the_closed_forms():
    result, precision = conjugate().sample(seed=1), len(Y) + 1 / 4
    assert_draws_agree(result.draws(), [Y.sum() / precision], [precision**-0.5])
    held_out = stats.norm((Y.sum() - Y) / (precision - 1), np.sqrt(1 + 1 / (precision - 1)))
    loo = result.loo()
    assert abs(loo.elpd - held_out.logpdf(Y).sum()) < ERRORS * loo.mcse
    assert_allclose(loo.pit, held_out.cdf(Y), atol=ERRORS * 0.5 / np.sqrt(2000))
    means = result.predictive_check("mean", draws=4000).replicated
    assert abs(means.var() / (1 / precision + 1 / len(Y)) - 1) < ERRORS * np.sqrt(2 / 2000)


def test_the_prior_and_its_predictions_are_the_closed_forms():
    prior = conjugate().sample_prior(seed=1)
    assert stats.kstest(prior.draws()["mu"], stats.norm(0, 2).cdf).pvalue > 1e-4
    share = prior.predictive_summary((-2, 2))["share_outside"]
    assert abs(share - 2 * stats.norm.sf(2 / np.sqrt(5))) < ERRORS * 0.5 / np.sqrt(4000)
    assert not hasattr(prior, "diagnose")
    assert prior.plot.ppc().axes


def test_one_seed_gives_one_result_and_later_data_are_not_seen():
    plain = normal_mean()
    model = br.from_pymc(plain)
    first = model.sample(seed=3)
    pm.set_data({"data": Y + 100}, model=plain)
    assert_array_equal(first.draws(), model.sample(seed=first.seed).draws())
    assert first.loo().elpd > -60
    assert not np.array_equal(first.draws(), model.sample(seed=4).draws())


def test_a_run_with_divergences_is_tried_again():
    tries = [str(schools(False).sample(seed=seed).diagnose()) for seed in range(4)]
    assert any("(try " in each for each in tries)


def test_ctrl_c_stops_sampling():
    graph = schools(False)._source.graph
    density = graph.density(graph.all_terms)
    density.draws_done = 0

    def interrupt_once_under_way():
        while density.draws_done < 2000:
            time.sleep(0.001)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt_once_under_way, daemon=True).start()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background jobs ignore it.
    with pytest.raises(KeyboardInterrupt):
        schools(False).sample(500_000, seed=1)
    assert density.draws_done < 2_000_000


def test_init_places_each_chain():
    result = conjugate().sample(chains=2, init=[{"mu": 500}, {"mu": -500}], seed=1)
    first = result.to_arviz().warmup_posterior["mu"].values[:, 0]
    assert first[0] > 2 > first[1]
    with pytest.raises(br.BayesregError, match="Did you mean 'mu'"):
        conjugate().sample(init={"muu": 1})


def test_discrete_unknowns_go_to_pymcs_own_samplers():
    with pm.Model() as model:
        pm.Binomial("seen", pm.Poisson("count", 8), 0.4, observed=5)
    with unwarned():
        result = br.from_pymc(model).sample(2000, seed=1)
    assert "PyMC's own samplers" in str(result)
    assert result.diagnose().unchecked == ["divergences", "tree depth", "E-BFMI"]
    assert_draws_agree(result.draws(), [5 + 4.8], [np.sqrt(4.8)])


def test_a_model_with_no_gradient_goes_there_too():
    wrap_py = getattr(ops, "wrap_py", None) or ops.as_op

    @wrap_py([pt.dscalar], [pt.dscalar])
    def doubled(x):
        return np.asarray(2 * x)

    with pm.Model() as model:
        pm.Normal("y", doubled(pm.Normal("x")), 1, observed=1.0)
    with unwarned():
        result = br.from_pymc(model).sample(seed=1)
    assert_draws_agree(result.draws(), [0.4], [0.2**0.5])


def test_our_own_model_comes_back_the_same_and_compares_with_an_extension():
    model = br.Model("y ~ x + g", simulated(rows=60))
    ours, theirs = model.sample(seed=1), br.from_pymc(model.to_pymc()).sample(seed=1)
    shared = ["Intercept", "x", "g[T.b]", "sigma"]
    assert set(shared) <= set(theirs.tidy().index)
    summary = ours.tidy(terms=shared)
    assert_draws_agree(theirs.draws(terms=shared), *summary.to_numpy().T[:4], reference_ess=summary.ess_tail.min())
    table = br.compare_loo(ours=ours, theirs=theirs)
    assert abs(table.elpd_diff).max() < ERRORS * np.hypot(*table.mcse)


def test_calibration_passes_a_right_model_and_fails_one_whose_density_and_simulator_disagree():
    assert conjugate().calibrate(60, seed=1, draws=100, chains=2).ok
    with pm.Model() as model:
        pm.CustomDist(
            "y",
            pm.Normal("mu"),
            logp=lambda y, mu: pm.logp(pm.Normal.dist(mu, 1), y),
            random=lambda mu, rng, size: rng.normal(mu, 4, size),
            observed=Y,
        )
    calibration = br.from_pymc(model).calibrate(60, seed=1, draws=100, chains=2)
    assert calibration.table.loc["mu", "posterior"] == "too narrow"


def test_a_potential_is_never_silently_ignored():
    with normal_mean() as plain:
        pm.Potential("tilt", plain["mu"] + 1)
    model = br.from_pymc(plain)
    for verb in (model.sample_prior, model.calibrate):
        with pytest.raises(br.PriorError, match="ignore the potential 'tilt'"):
            verb()
    prior = model.sample_prior(sampler="nutpie", seed=1)
    assert_draws_agree(prior.draws(), [4], [2])
    with pytest.warns(br.DataWarning, match="simulations ignore it"):
        prior.predictive_check("mean")


def test_a_potential_that_reads_the_outcome_leaves_no_loo():
    with normal_mean() as plain:
        pm.Potential("twice", pm.logp(pm.Normal.dist(plain["mu"]), Y).sum())
    with pytest.raises(br.BayesregError, match="'twice' reads the outcome"):
        br.from_pymc(plain).sample(seed=1).loo()


def test_another_observed_variable_keeps_its_data_in_the_outcomes_simulations():
    with pm.Model() as model:
        x = pm.Normal("x", 0, 5, observed=Y)
        pm.Normal("y", pm.Normal("b") * x, 0.01, observed=2 * Y)
    check = br.from_pymc(model, outcome="y").sample(seed=1).predictive_check(lambda y: y[0])
    assert abs(check.replicated.mean() - 2 * Y[0]) < ERRORS * 0.02 / np.sqrt(1000)


def test_censoring_at_a_limit_is_not_ranked_against_a_density():
    y = np.maximum(Y, 2)
    with pm.Model() as tobit:
        pm.Censored("y", pm.Normal.dist(pm.Normal("mu", 0, 5), 1), lower=2, upper=None, observed=y)
    censored, plain = br.from_pymc(tobit).sample(seed=1), br.Model("y ~ 1", {"y": y}).sample(seed=1)
    with pytest.raises(br.BayesregError, match="one gives probabilities and the other densities"):
        br.compare_loo(tobit=censored, plain=plain)
    groups = censored.to_arviz()
    bare = br.from_arviz({name: groups[name] for name in ("posterior", "log_likelihood", "observed_data")})
    with pytest.warns(br.DataWarning, match="compare only if censoring"):
        br.compare_loo(tobit=bare, plain=plain)


def censored_by_row():
    with pm.Model() as model:
        pm.Censored("y", pm.Normal.dist(pm.Normal("mu")), lower=None, upper=np.where(Y > 2, Y, np.inf), observed=Y)
    return model


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (censored_by_row, "not be censored as the data were"),
        (br.Model("Surv(y, seen) ~ 1", {"y": np.exp(Y), "seen": Y < 2}, "weibull").to_pymc, "not be censored"),
        (br.Model("y | weights(n) ~ 1", {"y": [0, 1, 2], "n": [9, 5, 2]}, "poisson").to_pymc, "reads the outcome"),
    ],
    ids=["pm.Censored", "Surv", "weights"],
)
def test_simulations_that_are_unlike_the_data_check_nothing(make, words):
    model = br.from_pymc(make())
    with pytest.raises(br.BayesregError, match=words):
        model.sample_prior(10, seed=1).predictive_check("mean")
    with pytest.raises(br.BayesregError, match=words):
        model.calibrate()


def test_an_added_likelihood_that_ignores_the_formulas_left_side_is_warned_of():
    with br.Model("y | weights(n) ~ 1", {"y": [0, 1, 2], "n": [9, 5, 2]}, "poisson").to_pymc(False) as model:
        pm.Poisson("y", model["mu"], observed=model["observed"])
    with pytest.warns(br.DataWarning, match="'frequencies', and the likelihood that was added does not read"):
        br.from_pymc(model)


def test_choosing_variables_hides_no_unknown_from_the_diagnosis():
    prior = br.from_pymc(schools(False)._source.model, variables="mu").sample_prior(10, seed=1)
    assert {name.partition("[")[0] for name in prior.tidy().index} == {"mu", "tau", "z"}


def test_an_improper_posterior_is_an_error_or_a_failed_diagnosis_and_never_a_panic():
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Flat("b") * np.array([-1.0, -2, 1, 2]), observed=[0, 0, 1, 1])
    with pytest.raises((br.FitError, br.ConvergenceWarning)):
        br.from_pymc(model).sample(seed=1)


def test_bad_models_are_refused_by_name():
    with pytest.raises(br.BayesregError, match="takes a pm.Model; got a dict"):
        br.from_pymc({})
    with pytest.raises(br.BayesregError, match="no unknowns"):
        br.from_pymc(pm.Model())
    with pytest.raises(br.BayesregError, match="Did you mean 'mu'"):
        br.from_pymc(normal_mean(), variables=["mue"])
    with pm.Model() as impossible:
        pm.Poisson("count", pt.exp(pm.Flat("rate")), observed=[-1, 2])
    with pytest.raises(br.FitError, match="log density of 'count' is not finite"):
        br.from_pymc(impossible).sample(sampler="pymc")
    with pytest.raises(br.PriorError, match="'rate' is flat"):
        br.from_pymc(impossible).sample_prior()


def test_a_saved_result_keeps_its_loo_and_checks(tmp_path):
    result = non_centred()
    loaded = br.load(result.save(tmp_path / "schools.bayesreg"))
    assert str(loaded) == str(result)
    assert str(loaded.diagnose()) == str(result.diagnose())
    assert str(loaded.predictive_check("max", by="school")) == str(result.predictive_check("max", by="school"))
    with unwarned():
        assert loaded.loo().elpd == result.loo().elpd


def test_nutpie_calls_the_compiled_density_without_python():
    graph = conjugate()._source.graph
    assert isinstance(graph.density(graph.all_terms), CompiledDensity)


def test_without_numba_the_posterior_is_the_same(monkeypatch):
    monkeypatch.setattr("bayesreg.outside.graph._by_numba", None)
    precision = len(Y) + 1 / 4
    assert_draws_agree(br.from_pymc(normal_mean()).sample(seed=1).draws(), [Y.sum() / precision], [precision**-0.5])
