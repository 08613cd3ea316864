"""Predictions and summaries where a parameter beside the mean has a formula, or is fixed."""

import arviz
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import optimize, special, stats
from support import ERRORS, simulated, unwarned

import bayesreg as br
from bayesreg.analysis.group_effects import unpooled_effects

LIMITS = ["estimate", "std_error", "lower", "upper"]
PARAMETERS = {
    "gaussian": ["sigma"], "student": ["sigma", "nu"], "negative_binomial": ["theta"], "gamma": ["shape"],
    "beta": ["phi"], "zero_inflated_poisson": ["zero_prob"], "zero_inflated_negative_binomial": ["theta", "zero_prob"],
}  # fmt: skip


def make_data():
    rng = np.random.RandomState(3)  # Its stream is frozen, and R was given these very rows.
    x, z = rng.normal(size=150), rng.uniform(0, 2, 150)
    y = 1 + 0.5 * x + np.exp(-1 + 0.3 * x + 0.5 * z) * rng.normal(size=150)
    k = rng.poisson(np.exp(1 + 0.5 * x)) * (rng.uniform(size=150) > special.expit(-2 + 0.8 * x + z))
    g = np.arange(150) % 10
    grouped = rng.normal(size=10)[g] + y * np.exp(0.5 * rng.normal(size=10)[g])
    return pd.DataFrame({"x": x, "z": z, "y": y, "k": k, "g": g, "grouped": grouped, "size": np.exp(y)})


DATA = make_data()
NEW = pd.DataFrame({"x": [-1, 0.5, 2], "z": [0.2, 1, 1.8]})
SPREAD = br.Model("y ~ x; sigma ~ x + z", DATA)
ZEROS = br.Model("k ~ x; zero_prob ~ x + z", DATA, "zero_inflated_poisson")


@pytest.fixture(scope="module")
def posterior():
    return br.Model("grouped ~ x + (1 | g); sigma ~ z + (1 | g)", DATA).sample(seed=1)


def effects(posterior, name):
    """Draws by groups."""
    return posterior.to_arviz(pointwise=False).posterior[name].to_numpy().reshape(-1, 10)


def sigmas(posterior, rows):
    """Draws by rows."""
    draws = posterior.draws()
    fixed = draws[["sigma_Intercept"]].to_numpy() + np.outer(draws["sigma_z"], rows.z)
    return np.exp(fixed + effects(posterior, "sigma_Intercept|g")[:, rows.g])


def test_linear_predictors_agree_with_mgcv():
    # predict(gam(list(y ~ x, ~ x + z), family = gaulss(b = 0)), new, se.fit = TRUE)
    fit = SPREAD.glm()
    mean, link = fit.predict(NEW[["x"]]), fit.predict(NEW, "link", parameter="sigma")
    assert_allclose(mean.estimate, [0.476568807, 1.222092947, 1.967617087], rtol=1e-6)
    assert_allclose(mean.std_error, [0.0399698050, 0.0676578488, 0.1242798064], rtol=1e-4)
    assert_allclose(link.estimate, [-1.244075414, -0.262019105, 0.720037205], rtol=1e-6)
    assert_allclose(link.std_error, [0.1016296910, 0.0649087884, 0.1378950014], rtol=1e-4)
    ends = ["estimate", "lower", "upper"]
    assert_allclose(fit.predict(NEW, parameter="sigma")[ends], np.exp(link[ends]))


def test_zero_inflated_predictions_agree_with_pscl():
    # predict(zeroinfl(k ~ x | x + z), new, type = ); the errors are from its vcov and numerical gradients.
    fit = ZEROS.glm()
    assert_allclose(fit.predict(NEW).estimate, [1.73032991, 2.48426354, 1.28193383], rtol=1e-5)
    assert_allclose(fit.predict(NEW).std_error, [0.173841296, 0.250728240, 0.777079338], rtol=1e-3)
    assert_allclose(fit.predict(NEW[["x"]], parameter="mu").estimate, [1.82347965, 3.79284073, 7.88911506], rtol=1e-5)
    assert_allclose(fit.predict(NEW, parameter="zero_prob").estimate, [0.05108351, 0.34501243, 0.837506], rtol=1e-5)


def test_a_new_observation_by_theory_allows_for_both_predictors_and_their_correlation():
    fit, far = br.Model("y ~ x; sigma ~ x + z", DATA[:40]).glm(), {"x": [4.0], "z": [3.0]}
    b = np.random.default_rng(0).multivariate_normal(fit.tidy().estimate, fit.covariance(), 200_000)
    mean, sigma = b[:, :2] @ [1, 4], np.exp(b[:, 2:] @ [1, 4, 3])
    found = fit.predict(far, "prediction", 0.9).iloc[0]
    # The lattice's 256 nodes are worth several thousand random draws.
    assert_allclose([stats.norm.cdf(end, mean, sigma).mean() for end in found[LIMITS[2:]]], [0.05, 0.95], atol=2e-3)
    plugged_in = fit.predict(far, parameter="sigma").estimate.item()
    assert stats.norm.cdf(found.upper, found.estimate, plugged_in) > 0.96


def test_parameters_and_new_observations_follow_the_draws(posterior):
    rows, draws = DATA[:5], posterior.draws()
    sigma = sigmas(posterior, rows)
    assert_allclose(posterior.predict_draws(rows[["z", "g"]], parameter="sigma"), sigma)
    assert_allclose(posterior.predict_draws(rows, "link", parameter="sigma"), np.log(sigma))
    assert_allclose(posterior.predict(rows, parameter="sigma").upper, np.quantile(sigma, 0.975, axis=0))
    typical = np.exp(draws[["sigma_Intercept"]].to_numpy() + np.outer(draws["sigma_z"], rows.z))
    assert_allclose(posterior.predict_draws(rows[["z"]], parameter="sigma", groups=False), typical)
    mean = draws[["Intercept"]].to_numpy() + np.outer(draws["x"], rows.x) + effects(posterior, "Intercept|g")[:, rows.g]
    found = posterior.predict(rows, "prediction")
    assert_allclose(stats.norm.cdf(found.lower, mean, sigma).mean(axis=0), 0.025, atol=1e-7)
    assert_allclose(found.std_error, np.sqrt(mean.var(axis=0) + np.mean(sigma**2, axis=0)))


def test_a_new_group_gets_independent_effects_in_each_formula(posterior):
    new, draws = {"x": [0], "z": [0], "g": [99]}, posterior.draws()
    scores = [
        (posterior.predict_draws(new, "link", parameter=name).to_numpy()[:, 0] - draws[term]) / draws[f"sd({term}|g)"]
        for name, term in (("mu", "Intercept"), ("sigma", "sigma_Intercept"))
    ]
    assert_allclose(np.cov(scores), np.eye(2), atol=ERRORS / np.sqrt(len(draws)))
    assert posterior.predict(new, parameter="sigma").extrapolates.all()


def test_new_rows_need_only_the_columns_that_are_read():
    spread, zeros = SPREAD.glm(), ZEROS.glm()
    odd = pd.DataFrame({"x": 0.0, "z": [1, np.nan, 50]})
    assert_frame_equal(spread.predict(odd), spread.predict(odd[["x"]]))
    for found in (spread.predict(odd, "prediction"), spread.predict(odd, parameter="sigma"), zeros.predict(odd)):
        assert found.estimate.isna().tolist() == [False, True, False]
        assert found.extrapolates.tolist() == [False, False, True]
    with pytest.raises(br.DataError, match="'z', which the formula for zero_prob needs"):
        zeros.predict({"x": [0]})
    counts = br.Model("k ~ x; theta ~ z", DATA, "zero_inflated_negative_binomial").sample_prior(seed=1)
    assert counts.predict({"x": [0]}).estimate.notna().all()


def test_an_unseen_combination_in_the_formula_for_sigma_extrapolates():
    fit = br.Model("y ~ 1; sigma ~ x + twin", DATA.assign(twin=DATA.x + 0.1 * DATA.z)).glm()
    assert fit.predict({"x": [1, 1], "twin": [1.1, -1]}, parameter="sigma").extrapolates.tolist() == [False, True]


@pytest.mark.parametrize("method", [br.Model.ols, lambda model: model.bootstrap(200, seed=1)])
def test_a_parameter_without_a_formula_is_its_row_of_tidy(method):
    result = method(br.Model("y ~ x", DATA))
    assert_allclose(result.predict(NEW[[]], parameter="sigma")[LIMITS], result.tidy().loc[["sigma"] * 3, LIMITS])
    assert result.predict({}, "link", parameter="sigma").estimate[0] == pytest.approx(
        np.log(result.tidy().estimate.iloc[-1])
    )
    assert_frame_equal(result.predict(NEW, parameter="mu"), result.predict(NEW))
    with pytest.raises(br.BayesregError, match="sigma has no formula"):
        result.marginal_effects(parameter="sigma")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"parameter": "theta"}, "'mu', 'sigma'; got 'theta'"),
        ({"parameter": "sigma", "kind": "prediction"}, "never observed"),
        ({"parameter": "sigma", "back_transform": True}, "only to the outcome"),
    ],
)
def test_what_a_parameter_cannot_be_asked(options, words):
    with pytest.raises(br.BayesregError, match=words):
        br.Model("log(size) ~ x; sigma ~ z", DATA).glm().predict(NEW, **options)


@pytest.mark.parametrize("family", PARAMETERS)
def test_every_parameter_of_every_family(family):
    names, data = PARAMETERS[family], simulated(family, rows=30)
    formula = ["y ~ x", *(f"{name} ~ z" for name in names)]
    priors = {f"{name}_*": "normal(0, 0.3)" for name in names} | {"x": "normal(0, 0.3)"}
    priors |= {f"{name}_Intercept": "normal(1, 0.3)" for name in names} | {"Intercept": "normal(1, 0.3)"}
    prior = br.Model(formula, data, family, priors=priors).sample_prior(seed=1)
    draws, rows = prior.draws(), data[:3]
    for name in names:
        eta = draws[[f"{name}_Intercept"]].to_numpy() + np.outer(draws[f"{name}_z"], rows.z)
        expected = special.expit(eta) if name == "zero_prob" else np.exp(eta)
        assert_allclose(prior.predict_draws(rows[["z"]], parameter=name), expected)
    limits, simulations = prior.predict(rows, "prediction", 0.8), prior.predict_draws(rows, "prediction").to_numpy()
    slack = ERRORS * np.sqrt(0.09 / len(draws))
    assert np.all((simulations < limits.upper.to_numpy()).mean(axis=0) < 0.9 + slack)
    assert np.all((simulations <= limits.upper.to_numpy()).mean(axis=0) > 0.9 - slack)


@pytest.mark.parametrize("cluster", [None, "g"])
def test_a_bootstrap_predicts_each_parameter(cluster):
    boot, fit = SPREAD.bootstrap(200, seed=1, cluster=cluster), SPREAD.glm()
    origin = {"x": [0], "z": [0]}
    link = boot.predict(origin, "link", parameter="sigma")
    assert_allclose(link[LIMITS], boot.tidy().loc[["sigma_Intercept"], LIMITS], rtol=1e-6)
    assert_allclose(boot.predict(NEW, parameter="sigma").estimate, fit.predict(NEW, parameter="sigma").estimate)
    widths = boot.predict(NEW, "prediction").eval("upper - lower")
    assert widths.is_monotonic_increasing
    both = br.compare(fit=fit, boot=boot).predict(NEW, parameter="sigma")
    assert_frame_equal(both.loc["fit"], fit.predict(NEW, parameter="sigma"))


def test_a_log_outcome_is_taken_back_with_each_rows_sigma():
    fit = br.Model("log(size) ~ x; sigma ~ x + z", DATA).glm()
    b, rows = fit.tidy().estimate.to_numpy(), np.column_stack([np.ones(3), NEW])
    variance = np.exp(2 * rows @ b[2:])
    mean = np.exp(rows[:, :2] @ b[:2] + variance / 2)
    gradients = mean[:, None] * np.hstack([rows[:, :2], variance[:, None] * rows])
    found = fit.predict(NEW, back_transform=True)
    assert_allclose(found.estimate, mean)
    assert_allclose(found.std_error**2, np.diag(gradients @ fit.covariance().to_numpy() @ gradients.T), rtol=1e-6)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (ZEROS, {}),
        (ZEROS, {"parameter": "zero_prob"}),
        (SPREAD, {"parameter": "sigma"}),
        (br.Model("log(size) ~ x; sigma ~ x + I(z^2)", DATA), {"back_transform": True}),
    ],
)
def test_marginal_effects_act_through_every_formula(model, options):
    for result in (model.glm(), model.bootstrap(50, seed=1)):
        found = result.marginal_effects(**options)
        for name in "xz":
            up, down = (result.predict(DATA.assign(**{name: DATA[name] + h}), **options) for h in (1e-5, -1e-5))
            assert found.estimate[name, "slope"] == pytest.approx((up.estimate - down.estimate).mean() / 2e-5, rel=1e-6)
        high, low = (result.predict(DATA.assign(z=z), **options).estimate.mean() for z in (2, 0))
        assert result.marginal_effects("z", values=[0, 2], **options).estimate.item() == pytest.approx(high - low)


def test_a_column_that_moves_only_sigma_is_said_to(posterior):
    found = posterior.marginal_effects()
    assert (found.index.tolist(), found.columns.name) == ([("x", "slope")], "z moves only sigma")
    assert_allclose(found.iloc[0], posterior.tidy().loc["x", LIMITS])
    with pytest.raises(br.BayesregError, match=r"no effect on the mean.*parameter='sigma'"):
        posterior.marginal_effects("z")
    slopes = sigmas(posterior, DATA).mean(axis=1) * posterior.draws()["sigma_z"]
    assert posterior.marginal_effects(parameter="sigma").estimate.item() == pytest.approx(slopes.mean())


def test_another_formulas_coding_does_not_change_the_means_effects():
    fit = br.Model("y ~ g + z; sigma ~ factor(g) + sqrt(z - min(z))", DATA).glm()
    assert_allclose(fit.marginal_effects().estimate, fit.tidy().estimate[["g", "z"]])


def test_only_log_ratios_are_exponentiated():
    spread, zeros = SPREAD.glm(), ZEROS.glm()
    found, b = spread.tidy(exponentiate=True), spread.tidy().estimate
    assert_allclose(found.estimate, [*b[:2], *np.exp(b[2:])])
    assert found.columns.name == "exp of sigma_* only"
    assert_allclose(zeros.tidy(exponentiate=True).upper, np.exp(zeros.tidy().upper))
    assert zeros.tidy(exponentiate=True).columns.name is None


def test_r_squared_icc_and_hypotheses_use_each_rows_sigma(posterior):
    draws, noise = posterior.draws(r_squared=True), np.mean(sigmas(posterior, DATA) ** 2, axis=1)
    signal = posterior.predict_draws().to_numpy().var(axis=1)
    assert_allclose(draws["r_squared"], signal / (signal + noise))
    between, icc = draws["sd(Intercept|g)"] ** 2, posterior.icc()
    assert icc.estimate["g"] == pytest.approx(np.mean(between / (between + noise)))
    assert icc.columns.name == "without the groups of sigma"
    assert posterior.hypothesis("sigma_z > x").probability == np.mean(draws["sigma_z"] > draws["x"])


def test_group_totals_stay_within_their_own_formula(posterior):
    totals = posterior.group_effects(total=True).estimate["g"]
    origin = pd.DataFrame({"x": 0, "z": 0, "g": range(10)})
    for parameter, term in (("mu", "Intercept"), ("sigma", "sigma_Intercept")):
        assert_allclose(totals[:, term], posterior.predict(origin, "link", parameter=parameter).estimate)


def test_a_groups_unpooled_sigma_maximises_its_rows_likelihood(posterior):
    spec, values = posterior._spec, posterior._uncertainty.values.mean(axis=0)
    group, fitted = spec.predictor("sigma").groups[0], spec.distribution(values)
    squares = pd.Series((spec.y - fitted.eta) / fitted.sigma) ** 2
    expected = group.of(values)[:, 0] + np.log(squares.groupby(DATA.g).mean()) / 2
    assert_allclose(unpooled_effects(spec, values, group)[:, 0], expected, atol=1e-5)


def test_a_group_without_zeros_has_no_unpooled_zero_prob():
    data = DATA.assign(k=np.where(DATA.g == 0, DATA.k + 1, np.where(DATA.g == 1, DATA.k * (DATA.z < 1), DATA.k)))
    spec = br.Model("k ~ 1; zero_prob ~ (1 | g)", data, "zero_inflated_poisson")._spec
    values = np.zeros(spec.blocks.size)
    values[0] = 1.0
    found, zeros = unpooled_effects(spec, values, spec.groups[0])[:, 0], np.mean(data.k[data.g == 1] == 0)
    assert np.isnan(found[0])
    extra = optimize.brentq(lambda p: p + (1 - p) * np.exp(-np.e) - zeros, 0, 1)
    assert found[1] == pytest.approx(special.logit(extra), abs=1e-5)


def test_the_audit_has_an_equation_for_each_formula():
    text = str(br.Model("k ~ x; zero_prob ~ factor(z > 1) + (1 | g)", DATA, "zero_inflated_poisson"))
    assert "log(mu) = b0 + b1 * x\n" in text
    assert "logit(zero_prob) = b2 + b3 * factor(z > 1)[T.True] + u0[g]\n" in text
    assert "2 levels, baseline False" in text
    assert "zero_prob_centered_intercept is logit(zero_prob)" in " ".join(text.split())


def test_fixed_parameters_are_exact_and_raise_no_alarm():
    with unwarned(br.PriorWarning):
        model = br.Model("y ~ x + z", DATA, priors={"z": "constant(0.1)", "sigma": "constant(0.7)"})
        result = model.sample(seed=1)
    for each in (result, model.sample_prior(seed=1)):
        assert each.tidy().loc["z", LIMITS].tolist() == [0.1, 0, 0.1, 0.1]
        assert "Fixed by a constant() prior: 'z', 'sigma'." in str(each)
        assert_allclose(each.predict({}, parameter="sigma")[LIMITS], [[0.7, 0, 0.7, 0.7]])
    assert "Fixed" not in str(model.ols())
    tree = result.to_arviz()
    assert arviz.summary(tree).index.tolist() == ["Intercept", "x"]
    assert tree.constant_data["sigma"].item() == 0.7


def test_a_parameter_that_ran_to_its_edge_has_no_interval_there():
    data = DATA.assign(k=DATA.k + (DATA.g < 3), arm=np.where(DATA.g < 3, "no zeros", "zeros"))
    with unwarned():
        fit = br.Model("k ~ x; zero_prob ~ arm", data, "zero_inflated_poisson").glm()
    new = {"x": [0, 0], "arm": ["no zeros", "zeros"]}
    assert fit.predict(new, parameter="zero_prob").upper.isna().tolist() == [True, False]
    assert fit.predict(new).upper.notna().all()


def test_a_grouping_of_the_mean_is_not_said_to_move_only_sigma():
    prior = br.Model("y ~ x + (1 | g); sigma ~ factor(g)", DATA).sample_prior(100, seed=1)
    assert prior.marginal_effects().columns.name is None
    with pytest.raises(br.BayesregError, match="which group a row is in"):
        prior.marginal_effects("g")
