"""Maximum likelihood under a formula for any parameter: its numbers, and what it says where there is no maximum."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from statsmodels.othermod.betareg import BetaModel
from statsmodels.tools.numdiff import approx_hess
from support import reference_cases, reference_data, simulated

import bayesreg as br

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame({"x": RNG.normal(size=120), "z": RNG.normal(size=120), "g": list("abc") * 40})
NOISE, IN_B = RNG.normal(size=120), (ROWS.g == "b").to_numpy()
# Level b varies less than a Poisson's counts and has no zeros; the others vary more, and have many.
COUNTS = np.where(IN_B, 1 + RNG.binomial(6, 0.5, 120), RNG.negative_binomial(2, 0.3, 120) * (RNG.random(120) > 0.2))


@pytest.mark.parametrize("case", reference_cases("richer-classical", "predictors"))
def test_reference_cases(case):
    fit = br.Model(case["formula"], reference_data(case["data"]), case["family"]).glm()
    table = fit.tidy().loc[case["terms"]]
    assert np.all(abs(table.estimate - case["estimate"]) < 0.01 * np.array(case["std_error"]))
    assert_allclose(table.std_error, case["std_error"], rtol=1e-3)
    assert fit.glance().log_lik == pytest.approx(case["log_lik"], abs=0.01)


@pytest.mark.parametrize(
    ("data", "formula", "family", "estimates", "log_lik", "errors"),
    [
        # gls(Reaction ~ Days, weights = varExp(form = ~ Days), method = "ML"); the errors are from mgcv's gaulss(b = 0)
        ("sleepstudy", "Reaction ~ Days; sigma ~ Days", "gaussian", [252.9436, 10.058025, 3.3891504, 0.090444882],
         -938.71637, [4.7723672, 1.1743573, 0.09887475, 0.018590371]),
        # gls(weight ~ Time, weights = varIdent(form = ~ 1 | Diet), method = "ML")
        ("chickweight", "weight ~ Time; sigma ~ factor(Diet)", "gaussian",
         [28.660592, 9.0368292, 3.7244701, -0.0015711117, 0.061414124, -0.56901149], -2912.928, None),
        # gam(list(weight ~ Time, ~ Time), family = gammals(link = list("identity", "identity"))), which has 1 / shape
        ("chickweight", "weight ~ Time; shape ~ Time", "gamma", [3.7262907, 0.091201566, 5.4511115, -0.19819449],
         -2545.4429, [0.0073784444, 0.0013195098, 0.13623324, 0.01132113]),
        # pscl::zeroinfl(Days ~ Sex + Eth | Eth, reltol = 1e-14)
        ("quine", "Days ~ Sex + Eth; zero_prob ~ Eth", "zero_inflated_poisson",
         [2.9709655, 0.20588108, -0.45306448, -4.2195093, 2.0648329], -1134.1726,
         [0.033339022, 0.040828673, 0.041843555, 1.0073269, 1.0743385]),
    ],
)  # fmt: skip
def test_against_r(data, formula, family, estimates, log_lik, errors):
    fit = br.Model(formula, br.datasets.load(data), family).glm()
    table, glance = fit.tidy(), fit.glance()
    assert np.all(abs(table.estimate - estimates) < 1e-3 * table.std_error)
    if errors is not None:
        assert_allclose(table.std_error, errors, rtol=1e-4)
    if family == "gaussian":
        assert_allclose(table.p_value, 2 * stats.t.sf(abs(table.statistic) / table.widening, glance.n - len(table)))
    else:
        assert_allclose(table.p_value, 2 * stats.norm.sf(abs(table.statistic)))
    assert glance.log_lik == pytest.approx(log_lik, abs=1e-3)
    assert glance.aic == pytest.approx(2 * len(estimates) - 2 * log_lik, abs=1e-2)
    assert glance.bic == pytest.approx(np.log(glance.n) * len(estimates) - 2 * log_lik, abs=1e-2)
    assert "deviance" not in glance


def test_beta_against_statsmodels():
    data = simulated("beta")
    fit = br.Model("y ~ x; phi ~ z", data, "beta").glm()
    theirs = BetaModel.from_formula("y ~ x", data, exog_precision_formula="z").fit(disp=0, method="newton")
    assert_allclose(fit.tidy().estimate, theirs.params, atol=1e-5)
    assert_allclose(fit.covariance(), theirs.cov_params(), rtol=1e-3)


def inflated(y, mean, theta, zero_prob):
    return np.log(zero_prob * (y == 0) + (1 - zero_prob) * stats.nbinom.pmf(y, theta, theta / (theta + mean)))


@pytest.mark.parametrize(
    ("family", "others", "density"),
    [
        ("student", "sigma ~ z", lambda d, eta, v: stats.t.logpdf(d.y, np.exp(v[2]), eta, np.exp(v[0] + v[1] * d.z))),
        ("student", "nu ~ z", lambda d, eta, v: stats.t.logpdf(d.y, np.exp(v[0] + v[1] * d.z), eta, np.exp(v[2]))),
        ("negative_binomial", "theta ~ z", lambda d, eta, v: inflated(d.y, np.exp(eta), np.exp(v[0] + v[1] * d.z), 0)),
        ("zero_inflated_negative_binomial", "zero_prob ~ z",
         lambda d, eta, v: inflated(d.y, np.exp(eta), np.exp(v[2]), special.expit(v[0] + v[1] * d.z))),
        ("zero_inflated_negative_binomial", "zero_prob ~ offset(z); theta ~ z",
         lambda d, eta, v: inflated(d.y, np.exp(eta), np.exp(v[0] + v[1] * d.z), special.expit(v[2] + d.z))),
    ],
)  # fmt: skip
def test_against_a_general_optimiser(family, others, density):
    data = simulated(family, rows=400)
    fit = br.Model(f"y ~ x; {others}", data, family).glm()
    table, columns = fit.tidy(), data[["y", "x", "z"]].to_records()

    def misfit(free):
        return -density(columns, free[0] + free[1] * columns.x, free[2:]).sum()

    best = optimize.minimize(misfit, [1.5, *np.zeros(len(table) - 1)], method="BFGS")
    covariance, count = np.linalg.inv(approx_hess(best.x, misfit, 1e-3)), len(fit.covariance())
    assert fit.glance().log_lik == pytest.approx(-best.fun, abs=1e-5)
    assert np.all(abs(table.estimate - best.x)[:count] < 0.01 * table.std_error[:count])
    assert_allclose(fit.covariance(), covariance[:count, :count], rtol=1e-2, atol=1e-6)
    assert_allclose(table.std_error[count:], np.exp(best.x[count:]) * np.diag(covariance)[count:] ** 0.5, rtol=1e-2)


def test_a_constant_formula_is_maximum_likelihood_with_weights():
    data = ROWS.assign(y=ROWS.x + NOISE, w=np.exp(ROWS.z))
    fit, least = br.Model("y ~ x; sigma ~ 1", data, weights="w").glm(), br.Model("y ~ x", data, weights="w").ols()
    ours, theirs, shrink = fit.tidy(), least.tidy(), np.sqrt(118 / 120)
    assert_allclose(ours.estimate, [*theirs.estimate[:2], np.log(theirs.estimate["sigma"] * shrink)])
    assert_allclose(ours.std_error, [*theirs.std_error[:2] * shrink, 240**-0.5])
    assert fit.glance().log_lik == pytest.approx(least.glance().log_lik)


def test_far_columns_and_tiny_noise_lose_no_digits():
    near = br.Model("y ~ x; sigma ~ z", ROWS.assign(y=NOISE)).glm().tidy()
    far = br.Model("y ~ x; sigma ~ z", ROWS.assign(y=ROWS.x + 1e-6 * NOISE, z=ROWS.z + 1e9)).glm().tidy()
    assert_allclose(far.loc["sigma_z"], near.loc["sigma_z"], rtol=1e-4)
    assert far.std_error["x"] == pytest.approx(1e-6 * near.std_error["x"], rel=1e-4)


@pytest.mark.parametrize("ratio", [1e3, 1e-6])
def test_levels_whose_noise_differs_vastly(ratio):
    data = ROWS.assign(y=NOISE * np.where(IN_B, ratio, 1))
    table, sds = br.Model("y ~ 0 + g; sigma ~ 0 + g", data).glm().tidy(), data.groupby("g").y.std(ddof=0)
    assert_allclose(table.estimate[3:], np.log(sds), atol=1e-5)
    assert_allclose(table.std_error[:3], sds / np.sqrt(40), rtol=1e-3)


def test_noise_that_differs_beyond_rounding_is_refused():
    with pytest.raises(br.BayesregError, match=r"millions of times smaller in some rows \(40 rows"):
        br.Model("y ~ g; sigma ~ g", ROWS.assign(y=NOISE * np.where(IN_B, 1e-9, 1))).glm()


@pytest.mark.parametrize(
    ("family", "parameter"), [("gaussian", "sigma"), ("student", "sigma"), ("gamma", "shape"), ("beta", "phi")]
)
@pytest.mark.parametrize("tied", [1, 5])
def test_a_level_without_noise_is_named(family, parameter, tied):
    data = ROWS.assign(y=special.expit(NOISE))
    data.loc[: tied - 1, ["g", "y"]] = "d", 0.3
    with pytest.raises(br.BayesregError, match=rf"no maximum.*level of '{parameter}_g' \({tied} row"):
        br.Model(f"y ~ g; {parameter} ~ g", data, family).glm()


def test_a_local_peak_beside_a_level_of_one_row_is_named():
    data = ROWS.assign(y=NOISE)
    data.loc[0, ["g", "y"]] = "d", 3.0
    with pytest.warns(br.DataWarning, match="local peak only.*'sigma_g'"):
        br.Model("y ~ x; sigma ~ g", data).glm()


@pytest.mark.parametrize(
    ("family", "parameter", "y", "words"),
    [
        ("negative_binomial", "theta", COUNTS, "theta runs to infinity in 40 rows"),
        ("zero_inflated_poisson", "zero_prob", COUNTS, "zero_prob runs to 0 in 40 rows"),
        ("zero_inflated_poisson", "zero_prob", COUNTS * ~IN_B, "zero_prob runs to 1 in 40 rows"),
        ("student", "nu", np.where(IN_B, np.resize([-1, 1], 120), NOISE / ROWS.z), "nu runs to infinity in 40 rows"),
    ],
)
def test_a_level_at_an_edge_is_named_and_the_others_keep_their_errors(family, parameter, y, words):
    model = br.Model(f"y ~ 1; {parameter} ~ g", ROWS.assign(y=y), family)
    with pytest.warns(br.ConvergenceWarning, match=words):
        table = model.glm().tidy()
    assert table.index[np.isinf(table.std_error)].tolist() == [f"{parameter}_g[T.b]"]
    assert table.std_error.drop(f"{parameter}_g[T.b]").max() < 2
    with pytest.raises(br.BayesregError, match=words):
        model.bootstrap(20)


def test_separation_in_the_mean_leaves_the_other_levels_as_they_are_without_it():
    data = ROWS.assign(y=COUNTS * ~IN_B)
    with pytest.warns(br.ConvergenceWarning, match=r"separation.*'g\[T.b\]'"):
        table = br.Model("y ~ g; theta ~ g", data, "negative_binomial").glm().tidy()
    rest = br.Model("y ~ g; theta ~ g", data[~IN_B], "negative_binomial").glm().tidy()
    assert_allclose(table.loc[rest.index], rest, rtol=1e-3)
    assert np.isinf(table.std_error.drop(rest.index)).all()


def test_far_rows_at_an_edge_are_no_trouble_under_a_finite_slope():
    rng = np.random.default_rng(1)
    dose = 10 ** rng.uniform(-2, 4, 400)
    y = rng.poisson(8, 400) * (rng.random(400) > special.expit(1 - 0.8 * dose))
    row = br.Model("y ~ 1; zero_prob ~ dose", {"y": y, "dose": dose}, "zero_inflated_poisson").glm().tidy().iloc[-1]
    assert abs(row.estimate + 0.8) < 4 * row.std_error < 1


def test_the_higher_of_two_peaks_is_found_and_a_close_second_is_named():
    noise = (NOISE[:40] - NOISE[:40].mean()) / NOISE[:40].std()
    # The larger level draws a first fit its way, but the likelihood is higher beside the tighter one.
    data = {"y": np.r_[5 + noise, 5 - noise, -5 + 0.01 * noise], "g": ["a"] * 80 + ["b"] * 40}
    assert br.Model("y ~ 1; sigma ~ g", data).glm().tidy().estimate["Intercept"] == pytest.approx(-5, abs=0.01)
    with pytest.warns(br.DataWarning, match="second peak, only 0.00 lower, where 'Intercept'"):
        br.Model("y ~ 1; sigma ~ g", {"y": np.r_[5 + noise, -5 + noise], "g": ["a"] * 40 + ["b"] * 40}).glm()


def test_refusals():
    data = ROWS.assign(y=NOISE)
    model, grouped = br.Model("y ~ x; sigma ~ z", data), br.Model("y ~ x; sigma ~ (1 | g)", data)
    for call, words in [
        (model.ols, r"one for sigma.*glm\(\)"),
        (lambda: model.bootstrap(method="residual"), "one for sigma.*'cases' or 'parametric'"),
        (lambda: model.bootstrap(method="wild"), "one for sigma.*'cases' or 'parametric'"),
        (grouped.reml, r"formula for sigma. Use glm\(\)"),
        (br.Model("y ~ x; sigma ~ x + z", data[:4]).glm, "5 parameters in all"),
    ]:
        with pytest.raises(br.BayesregError, match=words):
            call()
