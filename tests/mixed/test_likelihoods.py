"""The likelihoods with group terms, against dense matrices and plain quadrature; and what is refused."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats
from support import run_python, simulated

import bayesreg as br
from bayesreg.bayes.kernel.native import KernelUnavailable
from bayesreg.mixed import precision

SLEEP = br.datasets.load("sleepstudy").astype({"Subject": int})
SLOPES = "Reaction ~ Days + (Days | Subject)"


def crossed(rows, levels, seed):
    rng = np.random.default_rng(seed)
    a, b, x = rng.integers(0, levels[0], rows), rng.integers(0, levels[1], rows), rng.normal(size=rows)
    y = x + rng.normal(size=levels[0])[a] + 0.7 * rng.normal(size=levels[1])[b] + rng.normal(size=rows)
    return pd.DataFrame({"y": y, "x": x, "a": a, "b": b})


def dense_reml(data, sds):
    """Minus the restricted log likelihood of y ~ x + (1 | a) + (1 | b), at sigma and the two sds."""
    same = [np.eye(len(data)), *(np.equal.outer(*[data[name].to_numpy()] * 2) for name in "ab")]
    covariance, x = np.tensordot(np.square(sds), same, 1), np.column_stack([np.ones(len(data)), data.x])
    solved = np.linalg.solve(covariance, x)
    left = data.y.to_numpy() - x @ np.linalg.solve(x.T @ solved, solved.T @ data.y)
    sizes = np.linalg.slogdet(covariance)[1] + np.linalg.slogdet(x.T @ solved)[1]
    return (sizes + left @ np.linalg.solve(covariance, left) + (len(data) - 2) * np.log(2 * np.pi)) / 2


@pytest.mark.parametrize("seed", range(12))
def test_the_highest_peak_is_found_in_small_lopsided_designs(seed):
    rng, data = np.random.default_rng(seed), crossed(24, (5, 4), seed)
    data["a"] = np.minimum(rng.geometric(0.6, 24), 4) + (np.arange(24) == 0) * 9
    data.loc[0, "y"] += 4
    fit = br.Model("y ~ x + (1 | a) + (1 | b)", data).reml()
    assert -dense_reml(data, fit.tidy().estimate[2:]) == pytest.approx(fit.glance()["log_lik"], abs=1e-6)
    starts = [(1, 0.05, 0.05), (1, 5, 0.05), (1, 0.05, 5), (1, 2, 2)]
    best = min(optimize.minimize(lambda sds: dense_reml(data, sds), start).fun for start in starts)
    assert fit.glance()["log_lik"] > -best - 1e-5


def test_of_two_peaks_the_higher_is_taken():
    """One imprecise study far from many precise ones that agree."""
    for far in (3.0, 40.0):
        data = pd.DataFrame({"y": [0.001, -0.001, 0.0, far], "s": [0.01, 0.01, 0.01, 1.0], "study": range(4)})
        taus = np.append(0, np.geomspace(1e-3, 100, 20_000))[:, None]
        weights = 1 / (taus**2 + data.s.to_numpy() ** 2)
        left = data.y.to_numpy() - (weights @ data.y.to_numpy() / weights.sum(axis=1))[:, None]
        heights = np.sum(np.log(weights) - weights * left**2, axis=1) - np.log(weights.sum(axis=1))
        found = br.Model("y | se(s) ~ 1 + (1 | study)", data).reml().tidy().estimate.iloc[1]
        assert found == pytest.approx(taus[heights.argmax(), 0], rel=1e-3, abs=1e-4)


def test_sparse_and_dense_factors_agree_and_neither_needs_the_other(monkeypatch):
    model = br.Model("y ~ x + (1 | a) + (1 | b)", crossed(1500, (220, 130), 0))
    new = pd.DataFrame({"x": 0.0, "a": range(100), "b": range(100)})  # Most of these pairs share no row.
    compiled = model.reml()

    def unavailable():
        raise KernelUnavailable("There is no compiler.")

    monkeypatch.setattr(precision, "compiled_cholesky", unavailable)
    plain = model.reml()
    pd.testing.assert_frame_equal(compiled.tidy(), plain.tidy(), rtol=1e-5)
    pd.testing.assert_frame_equal(compiled.predict(new), plain.predict(new), rtol=1e-5)
    many = pd.DataFrame({"y": np.sin(np.arange(10_000)), "g": np.arange(10_000) // 2})
    with pytest.raises(br.FitError, match="no compiler.*4,000 group effects"):
        br.Model("y ~ 1 + (1 | g)", many).reml()


def test_a_small_fit_loads_no_compiler():
    code = (
        f"import sys, bayesreg as br; br.Model({SLOPES!r}, br.datasets.load('sleepstudy')).reml().tidy();"
        "assert not {'numba', 'llvmlite', 'pymc'} & set(sys.modules)"
    )
    run_python(code)


def test_units_and_origins_change_nothing():
    plain = br.Model(SLOPES, SLEEP).reml().tidy()
    wild = br.Model(SLOPES, SLEEP.assign(Days=1e9 + SLEEP.Days, Reaction=1e-7 * SLEEP.Reaction)).reml().tidy()
    terms, columns = ["Days", "sigma", "sd(Days|Subject)"], ["estimate", "std_error", "lower", "upper"]
    pd.testing.assert_frame_equal(wild.loc[terms, columns] * 1e7, plain.loc[terms, columns], rtol=1e-4)
    assert wild.df["Days"] == pytest.approx(17, rel=1e-4)


def test_frequencies_are_repeated_rows():
    data = simulated("poisson", group_sd=0.5).assign(n=np.resize([1, 2, 3], 200))
    for family in ("gaussian", "poisson"):
        counted = br.Model("y | weights(n) ~ x + (1 | site)", data, family).glm()
        repeated = br.Model("y ~ x + (1 | site)", data.loc[data.index.repeat(data.n)], family).glm()
        pd.testing.assert_frame_equal(counted.tidy(), repeated.tidy(), rtol=1e-3)


def test_at_a_variance_of_zero_the_coefficients_are_those_of_least_squares():
    data = simulated()
    data["y"] -= 0.9 * (data.y - 0.5 * data.x).groupby(data.site).transform("mean")
    fit = br.Model("y ~ x + (1 | site)", data).reml()
    table, plain = fit.tidy(), br.Model("y ~ x", data).reml().tidy()
    pd.testing.assert_frame_equal(table[plain.columns][:3], plain, rtol=1e-4)
    assert "sd(Intercept|site) is 0" in " ".join(repr(fit).split())
    assert table.lower.iloc[3] == 0 < table.upper.iloc[3]
    assert (fit.group_effects().std_error > 0).all()
    assert fit.to_priors().tidy().upper["sd(Intercept|site)"] == pytest.approx(table.upper.iloc[3], rel=0.5)


def test_censored_times_and_a_formula_for_sigma_agree_with_plain_quadrature():
    rng, g = np.random.default_rng(3), np.arange(20).repeat(30)
    scores, weights = special.roots_hermitenorm(150)
    times = np.exp(0.5 * rng.normal(size=20)[g]) * rng.weibull(1.5, 600)
    noise = np.exp(0.5 * rng.normal(size=20)[g]) * rng.normal(size=600)

    def of_times(level, shape, sd):
        each = stats.weibull_min(shape, scale=np.exp(level + sd * scores[:, None]))
        return np.where(times < 1.5, each.logpdf(times), each.logsf(1.5))

    def of_noise(mean, level, sd):
        return stats.norm(mean, np.exp(level + sd * scores[:, None])).logpdf(noise)

    data = {"t": np.minimum(times, 1.5), "event": times < 1.5, "y": noise, "g": g}
    for model, rows in [
        (br.Model("Surv(t, event) ~ 1 + (1 | g)", data, "weibull"), of_times),
        (br.Model("y ~ 1; sigma ~ (1 | g)", data), of_noise),
    ]:

        def depth(values, rows=rows):
            by_group = rows(*values).reshape(-1, 20, 30).sum(axis=2)
            return -special.logsumexp(by_group, axis=0, b=weights[:, None] / weights.sum()).sum()

        table = model.glm().tidy()
        exact = optimize.minimize(depth, table.estimate, method="BFGS", options={"gtol": 1e-3}).x
        assert np.abs((exact - table.estimate) / table.std_error).max() < 0.1


def test_counts_in_the_millions_and_a_dispersion_at_its_edge():
    rng, g = np.random.default_rng(0), np.arange(30).repeat(5)
    effects, x = 2 * rng.normal(size=30), rng.normal(size=150)
    noise = rng.gamma(5, 0.2, 150)
    data = {"y": rng.poisson(np.exp(14 + x + effects[g]) * noise), "x": x, "g": g}
    counts, sizes = (br.Model("y ~ x + (1 | g)", data, each).glm().tidy() for each in ("negative_binomial", "gamma"))
    assert counts.to_numpy()[:, :2] == pytest.approx(sizes.to_numpy()[:, :2], rel=1e-3)  # Its limit is the gamma.
    data["y"] = rng.binomial(12, special.expit(effects[g] / 4))
    with pytest.warns(br.ConvergenceWarning, match="no more than Poisson"):
        narrow = br.Model("y ~ x + (1 | g)", data, "negative_binomial").glm().tidy()
    poisson = br.Model("y ~ x + (1 | g)", data, "poisson").glm().tidy()
    pd.testing.assert_frame_equal(narrow.drop("theta"), poisson, rtol=2e-3)


def test_laplace_warns_where_quadrature_cannot_take_over():
    rng, g = np.random.default_rng(0), np.arange(400).repeat(2)
    h = rng.integers(0, 12, 800)
    data = {"y": rng.logistic(size=800) < 2.5 * rng.normal(size=400)[g] + h / 6 - 1, "g": g, "h": h}
    with pytest.warns(br.ConvergenceWarning, match="Laplace's approximation is off"):
        br.Model("y ~ 1 + (1 | g) + (1 | h)", data, "binomial").glm()


ROWS = SLEEP.assign(
    row=range(180),
    twin=SLEEP.Subject + 1,
    level=SLEEP.groupby("Subject").Reaction.transform("mean"),
    late=SLEEP.Days > 4,
    slow=SLEEP.Subject > 350,
    twice=2 * SLEEP.Days,
)


@pytest.mark.parametrize(
    ("formula", "family", "verb", "words"),
    [
        ("Reaction ~ Days + (1 | row)", "gaussian", "reml", "'row' has one row"),
        ("late ~ Reaction + (1 | row)", "binomial", "glm", "'row' has one row"),
        ("Reaction ~ Days + (1 | Subject) + (1 | twin)", "gaussian", "reml", "do not determine.*twin"),
        ("Reaction ~ Days + (slow | Subject)", "gaussian", "glm", "do not determine"),
        ("Reaction ~ factor(Subject) + (1 | Subject)", "gaussian", "glm", "already give each group"),
        ("Reaction ~ Days + (Days + twice | Subject)", "gaussian", "reml", "'twice' is zero or a combination"),
        ("Reaction ~ Days + twice + (1 | Subject)", "gaussian", "reml", "cannot tell the coefficients apart"),
        ("level ~ Days + (1 | Subject)", "gaussian", "reml", "sigma runs to zero"),
        ("late ~ Days + (1 | Subject)", "binomial", "glm", "separation"),
        ("slow ~ Days + (1 | Subject)", "binomial", "glm", r"no approximation.*sample\(\)"),
        ("Reaction ~ Days + (1 | Subject)", "student", "glm", r"several peaks.*sample\(\)"),
        ("Reaction ~ Days + (1 | Subject)", "gamma", "reml", r"gamma family. Use glm\(\)"),
        ("Reaction ~ Days + (1 | Subject); sigma ~ Days", "gaussian", "reml", "formula for sigma"),
        ("Reaction ~ Days + (1 | Subject)", "gaussian", "ols", r"Use reml\(\)"),
    ],
)
def test_refusals(formula, family, verb, words):
    with pytest.raises(br.BayesregError, match=words):
        getattr(br.Model(formula, ROWS, family), verb)()


@pytest.mark.parametrize("seed", range(8))
def test_the_limits_of_an_sd_are_where_its_profile_has_fallen_enough(seed):
    data, level = crossed(30, (2 + seed // 2, 6), seed), [0.95, 0.8][seed % 2]
    fit = br.Model("y ~ x + (1 | a) + (1 | b)", data).reml()
    table, peak = fit.tidy(level), fit.glance()["log_lik"]

    def fall(sd):
        found = optimize.minimize(lambda others: dense_reml(data, [others[0], sd, others[1]]), [1.0, 0.7])
        return np.sqrt(max(2 * (found.fun + peak), 0))

    (lower, upper), reach = table.loc["sd(Intercept|a)", ["lower", "upper"]], stats.norm.ppf((1 + level) / 2)
    assert fall(upper) == pytest.approx(reach, abs=0.02)
    assert fall(0) < reach + 0.02 if lower == 0 else fall(lower) == pytest.approx(reach, abs=0.02)
