import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import special, stats
from support import ERRORS, assert_draws_agree, assert_rate, assert_same_distribution, outcome, simulated, unwarned

import bayesreg as br
from bayesreg import memory
from bayesreg.bayes.grouped import system

DATA = simulated(rows=120, group_sd=0.8)
SLEEP = br.datasets.load("sleepstudy")


@pytest.fixture(scope="module")
def sleep():
    return br.Model("Reaction ~ Days + (Days | Subject)", SLEEP).sample(seed=1)


@pytest.mark.parametrize(
    ("terms", "names"),
    [
        ("(1 | site)", "sd(Intercept|site)"),
        ("(x | site)", "sd(Intercept|site) sd(x|site) cor(Intercept,x|site)"),
        ("(x || site)", "sd(Intercept|site) sd(x|site)"),
        ("(0 + x | site)", "sd(x|site)"),
        ("(1 | g/site)", "sd(Intercept|g) sd(Intercept|g:site)"),
        ("(1 | g:site)", "sd(Intercept|g:site)"),
        ("(1 | g) + (1 | factor(site))", "sd(Intercept|g) sd(Intercept|factor(site))"),
        (
            "(0 + g | site)",
            "sd(g[a]|site) sd(g[b]|site) sd(g[c]|site) cor(g[a],g[b]|site) cor(g[a],g[c]|site) cor(g[b],g[c]|site)",
        ),
    ],
)
def test_lme4s_syntax_has_lme4s_meaning(terms, names):
    posterior = br.Model(f"y ~ x + {terms}", DATA).sample(seed=1)
    assert list(posterior.tidy().index) == ["Intercept", "x", "sigma", *names.split()]
    expected = {}
    for name in names.split():
        if name.startswith("sd("):
            column, grouping = name[3:-1].split("|")
            expected[grouping, column] = DATA.groupby(grouping.replace("factor(site)", "site").split(":")).ngroups
    assert posterior.group_effects().groupby(["group", "term"]).size().to_dict() == expected


@pytest.mark.parametrize(
    ("terms", "words"),
    [
        ("(1 | site) + (x | site)", "twice"),
        ("(1 | g + site)", "separate terms"),
        ("(0 | g)", "Nothing"),
        ("x:(1 | g)", "on its own"),
        ("(1 | one)", "same group"),
        ("(1 | Site)", "Did you mean"),
    ],
)
def test_a_bad_group_term_is_refused(terms, words):
    with pytest.raises(br.BayesregError, match=words):
        br.Model(f"y ~ x + {terms}", DATA.assign(one=1))


@pytest.mark.parametrize("call", [br.Model.ols, lambda model: model.permutation_test("x")])
def test_methods_that_take_no_group_terms_point_to_reml(call):
    with pytest.raises(br.BayesregError, match=r"takes no group terms.*reml\(\)"):
        call(br.Model("y ~ x + (1 | site)", DATA))


def test_nested_effects_are_recovered_at_both_levels():
    rng, room = np.random.default_rng(0), np.arange(600) // 10
    schools, rooms = 3 * rng.normal(size=12), rng.normal(size=60)
    data = {"school": room // 5, "room": room % 5, "y": schools[room // 5] + rooms[room] + 0.3 * rng.normal(size=600)}
    effects = br.Model("y ~ (1 | school/room)", data).sample(seed=1).group_effects()
    for found, truth in ((effects.loc["school"], schools), (effects.loc["school:room"], rooms)):
        assert (abs(found.estimate - truth) < ERRORS * found.std_error).all()
        assert np.corrcoef(found.estimate, truth)[0, 1] > 0.8


def test_a_gaussian_posterior_and_its_effects_match_quadrature():
    data = DATA[:40]
    priors = {"Intercept": "normal(0, 3)", "x": "normal(0, 2)", "sigma": "exponential(1)", "sd(site)": "exponential(1)"}
    posterior = br.Model("y ~ x + (1 | site)", data, priors=priors).sample(seed=1)
    columns = np.column_stack([np.ones(40), data.x, pd.get_dummies(data.site)]).astype(float)
    grid = np.array(np.meshgrid(np.linspace(0.3, 2, 60), (np.arange(80) + 0.5) / 20)).reshape(2, -1).T
    variances = np.column_stack([np.tile([9, 4], (len(grid), 1)), np.tile(grid[:, 1:] ** 2, columns.shape[1] - 2)])
    covariances = (columns * variances[:, None]) @ columns.T + grid[:, :1, None] ** 2 * np.eye(40)
    inverses = np.linalg.inv(covariances)
    mass = special.softmax(
        -np.linalg.slogdet(covariances)[1] / 2 - inverses @ data.y.to_numpy() @ data.y.to_numpy() / 2 - grid.sum(axis=1)
    )
    gains = variances[:, :, None] * columns.T @ inverses
    means = np.column_stack([gains @ data.y.to_numpy(), grid])
    squares = means**2 + np.pad(variances * (1 - np.einsum("sij,ji->si", gains, columns)), ((0, 0), (0, 2)))
    effects = posterior.to_arviz()["posterior"]["Intercept|site"].to_numpy().reshape(4000, -1)
    draws = posterior.draws()
    everything = pd.concat([draws.iloc[:, :2], pd.DataFrame(effects, draws.index), draws.iloc[:, 2:]], axis=1)
    assert_draws_agree(everything, mass @ means, np.sqrt(mass @ squares - (mass @ means) ** 2))
    assert_allclose(posterior.group_effects().estimate, effects.mean(axis=0))


@pytest.mark.parametrize(
    ("family", "right", "priors"),
    [
        ("gaussian", "x + (x + z | site) + (1 | g)", {"x": "student_t(4, 0, 1)", "sd(g)": "gamma(4, 10)"}),
        ("poisson", "x + (x | site)", {}),
    ],
)
@pytest.mark.study
def test_pymcs_plain_model_has_the_same_posterior(family, right, priors):
    model = br.Model(f"y ~ {right}", simulated(family, rows=80, group_sd=0.5), family, priors=priors)
    assert_same_distribution(model.sample(seed=1), model.sample(2000, sampler="pymc", target_accept=0.99, seed=1))


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_dropping_the_crossed_fill_changes_only_the_speed(family, monkeypatch):
    model = br.Model(
        "y ~ x + (1 | site) + (1 | h)", simulated(family, group_sd=0.5).assign(h=np.arange(200) % 17), family
    )
    exact, filled = model.sample(seed=1), system.filled_pattern
    monkeypatch.setattr(system, "filled_pattern", lambda *given: filled(*given) if given[-1] == np.inf else None)
    assert_same_distribution(model.sample(seed=2), exact)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "binomial"])
@pytest.mark.parametrize(
    ("sizes", "sd", "crossed"),
    [([10] * 40, 0.0, 0), ([20] * 5, 1.0, 0), ([1] * 80, 1.0, 0), ([1, 1, 2, 8] * 15, 1.0, 0), ([12] * 25, 0.7, 10)],
    ids=["no spread", "five groups", "one row each", "some with one row", "crossed"],
)
def test_hard_designs_pass_with_default_settings(family, sizes, sd, crossed):
    rng = np.random.default_rng(0)
    a = np.repeat(np.arange(len(sizes)), sizes)
    x, b = rng.normal(size=len(a)), rng.integers(0, 10, len(a))
    eta = 0.5 * x + sd * rng.normal(size=len(sizes))[a] + bool(crossed) * 0.5 * rng.normal(size=10)[b]
    model = br.Model(
        "y ~ x + (1 | a)" + " + (1 | b)" * bool(crossed),
        {"y": outcome(family, eta, rng), "x": x, "a": a, "b": b},
        family,
    )
    assert model.sample(seed=1).diagnose().ok


@pytest.mark.parametrize("sampler", ["direct", "nutpie"])
def test_prior_correlations_follow_lkj_and_effects_their_covariance(sampler):
    prior = br.Model(
        "y ~ 1 + (x + z | site)", DATA, priors={"cor(site)": "lkj(2)", "sd(site)": "gamma(50, 25)"}
    ).sample_prior(sampler=sampler, seed=1)
    margin = stats.beta(2.5, 2.5, -1, 2)
    assert_draws_agree(
        prior.draws().iloc[:, -3:], *([value] * 3 for value in (0, margin.std(), *margin.interval(0.95)))
    )
    effects = prior.to_arviz()["prior"]["Intercept + x + z|site"].to_numpy().reshape(4000, 12, 3)
    assert stats.linregress(
        prior.draws()["cor(x,z|site)"], (effects[:, :, 1] * effects[:, :, 2]).mean(axis=1)
    ).slope == pytest.approx(4, abs=0.25)


def test_effects_and_icc_agree_with_restricted_maximum_likelihood():
    posterior = br.Model("Reaction ~ Days + (1 | Subject)", SLEEP).sample(seed=1)
    theirs = smf.mixedlm("Reaction ~ Days", SLEEP, groups=SLEEP.Subject.astype(int)).fit()
    effects = posterior.group_effects()
    assert_allclose(
        (effects.estimate - [own.iloc[0] for own in theirs.random_effects.values()]) / effects.std_error, 0, atol=0.15
    )
    between = theirs.cov_re.iloc[0, 0]
    assert posterior.icc().estimate["Subject"] == pytest.approx(between / (between + theirs.scale), abs=0.02)
    assert_allclose(
        posterior.group_effects(total=True).estimate, effects.estimate + posterior.tidy().estimate["Intercept"]
    )


def test_predictions_for_known_groups_new_groups_and_the_population(sleep):
    draws, own = sleep.draws(), sleep.group_effects(total=True).estimate["Subject", "308"]
    assert sleep.predict({"Days": 4, "Subject": 308}).estimate.item() == pytest.approx(
        own["Intercept"] + 4 * own["Days"]
    )
    population = sleep.predict_draws({"Days": 4}, groups=False).to_numpy()
    assert_allclose(population[:, 0], draws["Intercept"] + 4 * draws["Days"])
    effects = sleep.predict_draws({"Days": 4, "Subject": ["new", "other", "new"]}).to_numpy() - population
    assert_allclose(effects[:, 0], effects[:, 2])
    assert abs(np.corrcoef(effects[:, 0], effects[:, 1])[0, 1]) < ERRORS / np.sqrt(4000)
    first, second, correlation = draws.iloc[:, 3:].to_numpy().T
    assert effects[:, 0].var() == pytest.approx(
        np.mean(first**2 + 16 * second**2 + 8 * correlation * first * second), rel=0.06
    )
    pd.testing.assert_frame_equal(
        sleep.predict({"Days": [4], "Subject": ["new"]}), sleep.predict({"Days": 4, "Subject": ["new", "other"]})[:1]
    )
    with pytest.raises(br.DataError, match="groups=False"):
        sleep.predict({"Days": 4})


def test_the_average_slope_includes_each_groups_own(sleep):
    slopes = sleep.group_effects(total=True).xs("Days", level="term").estimate
    assert sleep.marginal_effects("Days").estimate.item() == pytest.approx(slopes.mean())


def test_new_groups_are_harder_to_predict_than_new_rows(sleep):
    with unwarned(br.ConvergenceWarning):
        by_row, by_group = sleep.kfold(5), sleep.kfold(6, by="Subject")
    assert by_group.elpd < by_row.elpd - 30
    with pytest.raises(br.BayesregError, match="hold out different things"):
        br.compare_loo(rows=by_row, groups=by_group)


@pytest.mark.study
def test_residuals_of_a_true_model_show_no_trend_with_the_prediction():
    trends = []
    for seed in range(60):
        rng, group = np.random.default_rng(seed), np.arange(120) // 3
        model = br.Model(
            "y ~ 1 + (1 | group)", {"y": rng.normal(size=40)[group] + rng.normal(size=120), "group": group}
        )
        points = model.sample(seed=seed).plot.quantile_residuals().axes[0].collections[0].get_offsets()
        trends.append(np.corrcoef(*points.T)[0, 1])
    assert abs(np.mean(trends)) < ERRORS / np.sqrt(120 * 60)
    assert_rate(np.sum(np.abs(trends) > 1.645 / np.sqrt(120)), 60, 0.1)


def test_draws_that_would_not_fit_in_memory_are_refused_at_once(monkeypatch):
    monkeypatch.setattr(memory, "memory_limit", lambda: 4e9)
    model = br.Model("y ~ (1 | pair)", simulated(rows=60_000).assign(pair=np.arange(60_000) // 2))
    for sample in (model.sample, model.sample_prior):
        with pytest.raises(br.BayesregError, match="fewer draws"):
            sample()
