"""One prior over all the parameters, normal on their free scale."""

import numpy as np
import pandas as pd
import pytest
import tomli_w
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats
from support import ERRORS, assert_draws_agree, simulated, unwarned

import bayesreg as br

INVERSES = {br.LogitNormal: special.expit, br.FisherZ: np.tanh}


def varying(seed, first_group=0):
    """Thirty groups, whose intercepts and two slopes are all correlated."""
    rng, site = np.random.default_rng(seed), np.arange(300) // 10
    effects = rng.multivariate_normal([0, 0, 0], [[1, 0.7, 0.6], [0.7, 1, 0.3], [0.6, 0.3, 1]], 30)[site]
    x, z, noise = rng.normal(size=(3, 300))
    y = effects[:, 0] + effects[:, 1] * x + effects[:, 2] * z + noise / 2
    return pd.DataFrame({"y": y, "x": x, "z": z, "site": site + first_group})


THREE, LATER = "y ~ x + z + (x + z | site)", varying(2, 100)
CORRELATIONS = ["cor(Intercept,x|site)", "cor(Intercept,z|site)", "cor(x,z|site)"]


@pytest.fixture(scope="module")
def posterior():
    return br.Model(THREE, varying(1)).sample(seed=1)


@pytest.mark.parametrize("kind", INVERSES)
def test_a_bounded_normal_has_the_quantiles_and_moments_of_its_definition(kind):
    row, inverse = br.Priors({"p": repr(kind(0.7, 0.9))}).tidy().iloc[0], INVERSES[kind]
    assert_allclose([row.lower, row.upper], inverse(stats.norm(0.7, 0.9).interval(0.95)))
    assert row.estimate == pytest.approx(stats.norm(0.7, 0.9).expect(inverse))
    assert row.std_error**2 == pytest.approx(stats.norm(0.7, 0.9).expect(lambda v: (inverse(v) - row.estimate) ** 2))


@settings(max_examples=30, deadline=None)
@given(st.sampled_from(list(INVERSES)), st.floats(-4, 4), st.floats(0.001, 2), st.floats(1, 1000))
def test_widening_a_bounded_normal_adds_up_and_tends_to_the_uniform(kind, mu, sd, factor):
    prior = kind(mu, sd)
    assert 1 - 1e-9 < prior.widen(factor).sd / sd < factor * (1 + 1e-9)
    assert_allclose(prior.widen(factor).widen(2).arguments, prior.widen(2 * factor).arguments, atol=1e-9)
    widest = br.Priors({"p": kind(mu, sd / 3)}).widen(1e9).tidy(0.8).iloc[0]
    assert_allclose([widest.lower, widest.upper], np.interp([0.1, 0.9], [0, 1], prior.support), atol=0.03)


def test_every_parameter_is_in_the_joint_prior_with_its_mean_and_sd(posterior, tmp_path):
    table, priors = posterior.tidy(), posterior.to_priors()
    loaded = br.Priors.load(priors.save(tmp_path / "p.toml"))
    assert list(loaded.correlation()) == list(loaded) == list(table.index)
    assert_allclose((loaded.tidy().estimate - table.estimate) / table.std_error, 0, atol=0.05)
    assert_allclose(loaded.tidy().std_error, table.std_error, rtol=0.05)
    assert "fisher_z" in repr(loaded)
    assert "given Intercept" in repr(loaded)
    assert len(loaded.plot().axes) >= 6
    apart = posterior.to_priors(joint=False)
    assert apart.correlation().empty
    assert {name: apart[name].kind for name in apart} == {name: priors[name].kind for name in priors}
    assert_allclose((apart.tidy().estimate - table.estimate) / table.std_error, 0, atol=0.05)
    assert_allclose(apart.tidy().std_error, table.std_error, rtol=0.05)


@pytest.mark.parametrize("joint", [True, False])
@pytest.mark.parametrize("sampler", ["direct", "nutpie"])
def test_draws_from_the_prior_are_as_its_table_says(joint, sampler, posterior):
    model = br.Model(THREE, LATER, priors=posterior.to_priors(joint=joint))
    table, draws = model.priors.tidy(), model.sample_prior(sampler=sampler, seed=1).draws()
    assert_draws_agree(draws, table.estimate.to_numpy(), table.std_error.to_numpy(), reference_ess=4000)


def test_widening_keeps_centres_and_correlations(posterior):
    priors, widened = posterior.to_priors(), posterior.to_priors(2)
    for name in set(priors) - set(CORRELATIONS):
        assert_allclose(widened[name].arguments, [priors[name].mu, 2 * priors[name].sd])
    assert_allclose(widened.correlation(), priors.correlation(), atol=1e-12)
    assert_allclose(priors.widen(1000)["sigma"].arguments, [priors["sigma"].mu, 2])


@pytest.mark.parametrize(
    ("formula", "family", "data", "name"),
    [
        ("y ~ x + g + (1 | site)", "gaussian", simulated(), "sd(Intercept|site)"),
        ("y ~ x + g", "zero_inflated_poisson", simulated("poisson"), "zero_prob"),
    ],
)
def test_a_posterior_that_leans_on_zero_keeps_both_of_its_tails(formula, family, data, name):
    posterior = br.Model(formula, data, family).sample(seed=1)
    found, expected = posterior.to_priors().tidy().loc[name], posterior.tidy().loc[name]
    assert 0.8 < found.upper / expected.upper < 1.3
    assert found.lower - expected.lower < 0.2 * expected.std_error


def test_one_lkj_replaces_its_matrix_and_one_fisher_z_only_itself(posterior, tmp_path):
    loaded = br.Priors.load(posterior.to_priors().save(tmp_path / "p.toml"))
    for priors in (loaded, posterior.to_priors(joint=False), br.Model(THREE, LATER).priors):
        for name in (CORRELATIONS[1], "cor(site)"):
            changed = priors | {name: "lkj(3)"}
            assert set(changed) & {*CORRELATIONS, name} == {name}
            in_force = br.Model(THREE, LATER, priors=changed).priors
            assert {in_force[each] for each in CORRELATIONS} == {br.LKJ(3)}
    in_force = br.Model(THREE, LATER, priors=loaded | {CORRELATIONS[0]: "fisher_z(-1, 0.1)"}).priors
    assert in_force[CORRELATIONS[0]] == br.FisherZ(-1, 0.1)
    assert_allclose(in_force[CORRELATIONS[1]].arguments, loaded[CORRELATIONS[1]].arguments)
    with pytest.raises(br.PriorError, match="part of a matrix"):
        br.Model(THREE, LATER, priors={CORRELATIONS[0]: "fisher_z(0, 1)"})


@pytest.mark.parametrize("joint", [True, False])
def test_correlations_are_carried_only_where_they_mean_the_same(joint, posterior):
    priors = posterior.to_priors(joint=joint)
    swapped = br.Model("y ~ x + z + (z + x | site)", LATER, priors=priors).priors
    assert_allclose(swapped["cor(z,x|site)"].arguments, priors["cor(x,z|site)"].arguments)
    fewer = br.Model("y ~ x + z + (x | site) + (0 + z | site)", LATER, priors=priors).priors
    assert_allclose(fewer[CORRELATIONS[0]].arguments, priors[CORRELATIONS[0]].arguments)
    regrouped = "y ~ x + z + (1 | site) + (0 + x + z | site)"
    with pytest.raises(br.PriorError, match=r"given 'Intercept'.*given no other.*lkj"):
        br.Model(regrouped, LATER, priors=priors)
    br.Model(regrouped, LATER, priors=priors | {"cor(site)": "lkj(1)"})
    with pytest.raises(br.PriorError, match="term is dropped"):
        br.Model("y ~ x + z + (x | site)", LATER, priors=priors)


def joint_file(path, scales, mean, sd, correlation):
    normal = {"kind": "normal", "mean": mean, "sd": sd, "correlation": correlation}
    joint = {"terms": list(scales), "scales": list(scales.values()), "components": [normal]}
    path.write_text(tomli_w.dumps({"format": 2, "joint": joint}))
    return path


@pytest.mark.parametrize("family", ["gaussian", "student"])
@pytest.mark.parametrize("grouped", [False, True])
def test_a_prior_that_ties_scales_to_a_coefficient_gives_the_posterior_of_quadrature(family, grouped, tmp_path):
    """The Student's nu is so large that it is normal, but its group effects are sampled and not integrated out."""
    rng, site = np.random.default_rng(3), np.arange(24) // 4
    y, count = 1 + 0.7 * rng.normal(size=6)[site] + rng.normal(size=24), 2 + grouped
    scales = dict(list({"Intercept": "identity", "sigma": "log", "sd(Intercept|site)": "log"}.items())[:count])
    mean, sd = np.array([0.6, 0.1, -0.4])[:count], np.array([0.4, 0.3, 0.4])[:count]
    correlation = np.array([[1, 0.8, -0.6], [0.8, 1, -0.3], [-0.6, -0.3, 1]])[:count, :count]

    grid = np.stack(np.meshgrid(*(mean + np.linspace(-6, 6, 61)[:, None] * sd).T), axis=-1).reshape(-1, count)
    values = np.column_stack([grid[:, 0], np.exp(grid[:, 1:])])
    within, means = values[:, 1] ** 2, y.reshape(6, 4).mean(axis=1)
    between = within + 4 * (values[:, 2] ** 2 if grouped else 0)
    deviance = 18 * np.log(within) + np.sum((y - means[site]) ** 2) / within
    deviance += 6 * np.log(between) + 4 * np.sum((means - values[:, :1]) ** 2, axis=1) / between
    weights = special.softmax(
        stats.multivariate_normal(mean, correlation * np.outer(sd, sd)).logpdf(grid) - deviance / 2
    )
    expected = weights @ values

    priors = br.Priors.load(joint_file(tmp_path / "p.toml", scales, mean.tolist(), sd.tolist(), correlation.tolist()))
    if family == "student":
        priors = priors | {"nu": "constant(1e6)"}
    formula = "y ~ 1 + (1 | site)" if grouped else "y ~ 1"
    draws = br.Model(formula, {"y": y, "site": site}, family, priors=priors).sample(2000, seed=1).draws()
    assert_draws_agree(draws[list(scales)], expected, np.sqrt(weights @ (values - expected) ** 2))


def test_a_conflict_between_sigma_and_a_coefficient_is_seen_on_the_free_scale(tmp_path):
    data = simulated(rows=2000)
    slope, sigma = br.Model("y ~ x", data).ols().tidy().estimate[["x", "sigma"]]

    def sample(correlation):
        mean, matrix = [slope + 0.4, np.log(sigma) + 0.4], [[1, correlation], [correlation, 1]]
        path = joint_file(tmp_path / "p.toml", {"x": "identity", "sigma": "log"}, mean, [0.3, 0.3], matrix)
        return br.Model("y ~ x", data, priors=path).sample(seed=1)

    sample(0.95)  # A warning would raise.
    with pytest.warns(br.PriorWarning, match="from their joint prior"):
        sample(-0.95)


def test_the_correlation_of_a_familys_parameters_is_passed_on():
    with unwarned(br.ConvergenceWarning):
        posterior = br.Model("y ~ x + g", simulated("student", rows=400), "student").sample(seed=1)
    expected = np.log(posterior.draws()[["sigma", "nu"]]).corr().iloc[0, 1]
    assert expected > 0.5
    assert posterior.to_priors().correlation().loc["sigma", "nu"] == pytest.approx(expected, abs=ERRORS / np.sqrt(4000))


@pytest.mark.parametrize(
    ("formula", "family", "priors"),
    [
        ("Reaction ~ (Days | Subject)", "gaussian", {"cor(Subject)": "fisher_z(0.5, 0.2)"}),
        ("Days ~ 1", "zero_inflated_poisson", {"zero_prob": "logit_normal(1, 0.4)"}),
    ],
)
def test_the_general_engine_has_a_bounded_normal_on_its_free_scale(formula, family, priors):
    from bayesreg.bayes.general.log_density import ModelDensity

    spec = br.Model(formula, br.datasets.load("sleepstudy"), family, priors=priors)._spec
    density, free = ModelDensity(spec, likelihood=False), np.zeros(len(spec.parameters))
    for logit in (-2.0, 0.5, 3.0):
        free[-1] = logit
        assert density(free)[1][-1] == pytest.approx((1 - logit) / 0.4**2)


def test_a_varying_slope_far_from_zero_is_refused_and_not_distorted():
    rng, g, x = np.random.default_rng(0), np.arange(120) // 4, np.tile([-3.0, -1, 1, 3], 30)
    y = 2 * rng.normal(size=30)[g] + 0.15 * rng.normal(size=30)[g] * x + rng.normal(size=120)
    data = {"y": y, "year": x + 2000, "g": g}
    with pytest.raises(br.FitError, match=r"groups of 'g' differ.*center\(x\)"):
        br.Model("y ~ year + (year | g)", data).reml().to_priors()
    assert len(br.Model("y ~ center(year) + (center(year) | g)", data).reml().to_priors()) == 6
