"""The evidence, against closed forms, quadrature with SciPy's densities, and R's bridgesampling."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from outcomes import KINDS
from scipy import special, stats
from support import ERRORS, simulated, unwarned

import bayesreg as br
from bayesreg.analysis.bridging import on_kernel
from bayesreg.bayes import search
from bayesreg.bayes.grouped import system
from bayesreg.bayes.kernel.native import KernelUnavailable

TOLERANCE = 0.03
DATA = simulated(rows=30, group_sd=0.5).assign(w=lambda d: 1.0 + np.arange(30) % 3, site=np.arange(30) % 6)
COLUMNS = np.column_stack([np.ones(30), DATA.x])
NORMALS = {"Intercept": "normal(1, 2)", "x": "normal(0, 0.5)"}
MEANS, SDS = np.array([1, 0]), np.array([2, 0.5])


def assert_close(found, expected):
    assert found.std_error < TOLERANCE
    assert abs(found.estimate - expected) < min(TOLERANCE, ERRORS * found.std_error + 1e-3)


def normal_evidence(y, mean, covariance, noise, sigmas=None, sigma_prior=None):
    """Of y ~ normal(mean, covariance + sigma² diag(noise)); with sigma 1, or by quadrature over evenly spaced logs."""
    root = np.sqrt(noise)
    variances, axes = np.linalg.eigh(covariance / np.outer(root, root))
    scales = np.sqrt(np.maximum(variances, 0) + np.square(1.0 if sigmas is None else sigmas[:, None]))
    heights = stats.norm.logpdf((y - mean) / root @ axes, 0, scales).sum(axis=-1) - np.log(root).sum()
    if sigmas is None:
        return heights
    return special.logsumexp(heights + sigma_prior.logpdf(sigmas) + np.log(sigmas * np.log(sigmas[1] / sigmas[0])))


SIGMAS = np.geomspace(1e-4, 30, 600)


def regression_evidence(y=DATA.y, columns=COLUMNS, means=MEANS, sds=SDS, noise=None, extra=0.0):
    noise = np.ones(len(y)) if noise is None else noise
    covariance = columns * sds**2 @ columns.T + extra
    return normal_evidence(np.asarray(y), columns @ means, covariance, noise, SIGMAS, stats.halfnorm(scale=2))


PRIORS = NORMALS | {"sigma": "normal(0, 2)"}


def test_a_normal_with_known_sigma():
    posterior = br.Model("y ~ x", DATA, priors=NORMALS | {"sigma": "constant(0.9)"}).sample(seed=1)
    expected = stats.multivariate_normal(COLUMNS @ MEANS, COLUMNS * SDS**2 @ COLUMNS.T + 0.81 * np.eye(30)).logpdf(
        DATA.y
    )
    assert_close(posterior.log_evidence(), expected)


@pytest.mark.parametrize("sampler", ["nutpie", "laplace"])
def test_a_normal_with_a_half_normal_sigma_and_weights(sampler, tmp_path):
    posterior = br.Model("y ~ x", DATA, priors=PRIORS, weights="w").sample(seed=1, sampler=sampler)
    found = posterior.log_evidence()
    assert_close(found, regression_evidence(noise=1 / DATA.w.to_numpy()))
    posterior.save(tmp_path / "fit.bayesreg")
    assert dict(br.load(tmp_path / "fit.bayesreg").log_evidence()) == pytest.approx(dict(found))


def test_frequencies_count_as_repeated_rows():
    repeated = np.repeat(np.arange(30), DATA.w.astype(int))
    found = br.Model("y | weights(w) ~ x", DATA, priors=PRIORS).sample(seed=1).log_evidence()
    assert_close(found, regression_evidence(DATA.y[repeated], COLUMNS[repeated]))


@pytest.mark.parametrize(("rows", "count"), [(12, 20), (12, 6), (300, 60)])
def test_many_columns(rows, count):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(rows, count))).add_prefix("x").assign(y=rng.normal(size=rows))
    with unwarned():
        posterior = br.Model("y ~ 0 + .", data, priors={"*": "normal(0, 0.2)", "sigma": "normal(0, 2)"}).sample(seed=1)
    expected = regression_evidence(data.y, data.to_numpy()[:, :-1], np.zeros(count), np.full(count, 0.2))
    assert_close(posterior.log_evidence(), expected)


def test_nothing_unknown_leaves_the_likelihood():
    priors = {"Intercept": "constant(1)", "sigma": "constant(2)"}
    found = br.Model("y ~ 1", DATA, priors=priors).sample(seed=1).log_evidence()
    assert found.estimate == pytest.approx(stats.norm.logpdf(DATA.y, 1, 2).sum())


def test_poisson_gamma():
    y = np.array([3, 0, 4, 4, 2, 3, 7, 3, 3, 1])
    model = br.Model("y ~ 1", pd.DataFrame({"y": y}), "poisson", "identity", priors={"Intercept": "gamma(2, 0.5)"})
    expected = (
        special.gammaln(2 + y.sum()) + 2 * np.log(0.5) - (2 + y.sum()) * np.log(10.5) - special.gammaln(y + 1).sum()
    )
    assert_close(model.sample(seed=1).log_evidence(), expected)


def test_beta_binomial():
    data = pd.DataFrame({"y": [3, 5, 5, 1], "n": [10, 12, 12, 9]})
    model = br.Model("y | trials(n) ~ 1", data, "binomial", "identity", priors={"Intercept": "beta(2, 3)"})
    expected = np.log(special.comb(data.n, data.y)).sum() + special.betaln(16, 32) - special.betaln(2, 3)
    assert_close(model.sample(seed=1).log_evidence(), expected)


def grouped_evidence():
    same, sds = np.equal.outer(*[DATA.site.to_numpy()] * 2), (np.arange(200) + 0.5) * 0.02
    heights = [regression_evidence(extra=sd**2 * same) for sd in sds]
    return special.logsumexp(heights + stats.expon.logpdf(sds, scale=0.5)) + np.log(0.02)


def test_gaussian_groups_with_and_without_the_kernel(monkeypatch):
    model = br.Model("y ~ x + (1 | site)", DATA, priors=PRIORS | {"sd(site)": "exponential(2)"})
    posterior, expected = model.sample(seed=1), grouped_evidence()
    assert_close(posterior.log_evidence(), expected)

    def unavailable(_):
        raise KernelUnavailable

    monkeypatch.setattr(on_kernel, "KernelCoordinates", unavailable)
    found = posterior.log_evidence()
    assert abs(found.estimate - expected) < ERRORS * found.std_error < 0.15


def on_grid(log_joint, posterior, lower):
    """Quadrature over the parameters, on the log scale where they have a ``lower`` bound of zero."""
    axes, log_cell = [], 0.0
    for name, draws in posterior.draws().items():
        free = np.log(draws) if name in lower else draws
        points = np.linspace(free.min() - 2 * free.std(), free.max() + 2 * free.std(), 40)
        axes.append(np.exp(points) if name in lower else points)
        log_cell += np.log(points[1] - points[0])
    grid = dict(zip(posterior.draws(), (each.ravel() for each in np.meshgrid(*axes)), strict=True))
    with np.errstate(all="ignore"):
        heights = log_joint(*grid.values()) + sum(np.log(grid[name]) for name in grid if name in lower)
    return special.logsumexp(heights[np.isfinite(heights)]) + log_cell


def with_zeros(y, counts, share):
    return np.log(share * (y == 0) + (1 - share) * np.exp(counts))


def negative_binomial(y, eta, theta):
    return stats.nbinom.logpmf(y, theta, theta / (theta + np.exp(eta)))


GAMMA_PRIOR, SHARE_PRIOR = ("gamma(4, 1)", stats.gamma(4)), ("beta(2, 5)", stats.beta(2, 5))
# The family, the one that simulates for it, its further priors, and its density.
FAMILIES = [
    ("student", "student", ["sigma", "nu"], lambda y, eta, sigma, nu: stats.t.logpdf(y, nu, eta, sigma)),
    ("binomial", "binomial", [], lambda y, eta: stats.bernoulli.logpmf(y, special.expit(eta))),
    ("poisson", "poisson", [], lambda y, eta: stats.poisson.logpmf(y, np.exp(eta))),
    ("negative_binomial", "negative_binomial", ["theta"], negative_binomial),
    ("gamma", "gamma", ["shape"], lambda y, eta, shape: stats.gamma.logpdf(y, shape, scale=np.exp(eta) / shape)),
    ("lognormal", "gamma", ["sigma"], lambda y, eta, sigma: stats.lognorm.logpdf(y, sigma, scale=np.exp(eta))),
    ("weibull", "gamma", ["shape"], lambda y, eta, shape: stats.weibull_min.logpdf(y, shape, scale=np.exp(eta))),
    ("beta", "beta", ["phi"], lambda y, eta, phi: stats.beta.logpdf(y, *phi * special.expit([eta, -eta]))),
    (
        "zero_inflated_poisson", "zero_inflated_poisson", ["zero_prob"],
        lambda y, eta, share: with_zeros(y, stats.poisson.logpmf(y, np.exp(eta)), share),
    ),
    (
        "zero_inflated_negative_binomial", "zero_inflated_negative_binomial", ["theta", "zero_prob"],
        lambda y, eta, theta, share: with_zeros(y, negative_binomial(y, eta, theta), share),
    ),
    (
        "hurdle_poisson", "zero_inflated_poisson", ["zero_prob"],
        lambda y, eta, share: np.where(
            y == 0, np.log(share),
            np.log1p(-share) + stats.poisson.logpmf(y, np.exp(eta)) - stats.poisson.logsf(0, np.exp(eta)),
        ),
    ),
]  # fmt: skip


@pytest.mark.parametrize(("family", "like", "scalars", "density"), FAMILIES, ids=[each[0] for each in FAMILIES])
def test_each_family_by_quadrature(family, like, scalars, density):
    data = simulated(like, rows=25)
    chosen = {name: SHARE_PRIOR if name == "zero_prob" else GAMMA_PRIOR for name in scalars}
    priors = {"Intercept": "student_t(4, 0, 2)"} | {name: prior[0] for name, prior in chosen.items()}
    posterior = br.Model("y ~ 1", data, family, priors=priors).sample(seed=1)

    def log_joint(eta, *others):
        of_priors = sum(prior[1].logpdf(value) for prior, value in zip(chosen.values(), others, strict=True))
        return density(data.y.to_numpy()[:, None], eta, *others).sum(axis=0) + stats.t.logpdf(eta, 4, 0, 2) + of_priors

    assert_close(posterior.log_evidence(), on_grid(log_joint, posterior, scalars))


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind.family not in ("ordinal", "categorical")], ids=str)
def test_each_other_outcome_by_quadrature_over_its_intercept(kind):
    data, prior = kind.data(40), br.Normal(kind.level, kind.unit)
    priors = {name: br.Constant(value) for name, value in kind.scalars.items()} | {"Intercept": prior}
    with unwarned():
        posterior = kind.model("1", data, priors=priors).sample(seed=1)
    draws = posterior.draws().Intercept
    grid = np.linspace(draws.min() - 2 * draws.std(), draws.max() + 2 * draws.std(), 40)
    with np.errstate(all="ignore"):
        heights = [np.sum(kind.score(data, np.full(40, eta))) for eta in grid] + stats.norm.logpdf(
            grid, *prior.arguments
        )
    assert_close(posterior.log_evidence(), special.logsumexp(heights[np.isfinite(heights)]) + np.log(grid[1] - grid[0]))


def test_choices_by_quadrature():
    data = pd.DataFrame({"y": np.repeat(list("abc"), [8, 15, 9])})
    posterior = br.Model("y ~ 1", data, "categorical", priors={"Intercept": "normal(0, 2)"}).sample(seed=1)

    def log_joint(*etas):
        return [8, 15, 9] @ special.log_softmax([0 * etas[0], *etas], axis=0) + stats.norm.logpdf(etas, 0, 2).sum(0)

    assert_close(posterior.log_evidence(), on_grid(log_joint, posterior, []))


@pytest.mark.parametrize("centers", [(0, 0), (1, -0.5)])
def test_ordered_thresholds(centers):
    data = pd.DataFrame({"y": np.repeat([1, 2, 3], [8, 15, 9])})
    priors = {f"threshold[{k + 1}|{k + 2}]": br.Normal(center, 1.5) for k, center in enumerate(centers)}
    posterior = br.Model("y ~ 1", data, "ordinal", priors=priors).sample(seed=1)

    def log_joint(low, high):
        chances = np.diff([0 * low, special.expit(low), special.expit(high), 0 * low + 1], axis=0)
        in_order = stats.norm.logsf(0, centers[1] - centers[0], 1.5 * np.sqrt(2))
        return (
            [8, 15, 9] @ np.log(chances) + stats.norm.logpdf([low, high], np.c_[list(centers)], 1.5).sum(0) - in_order
        )

    assert_close(posterior.log_evidence(), on_grid(log_joint, posterior, []))


def test_two_peaks():
    data = pd.DataFrame({"y": [-1.6, -1.5, 1.5, 1.7]})
    priors = {"Intercept": "normal(0, 5)", "sigma": "constant(0.8)", "nu": "constant(1)"}
    with unwarned():
        found = br.Model("y ~ 1", data, "student", priors=priors).sample(2000, seed=1).log_evidence()
    grid = np.arange(-20, 20, 0.01)
    heights = stats.cauchy.logpdf(data.to_numpy(), grid, 0.8).sum(axis=0) + stats.norm.logpdf(grid, 0, 5)
    assert_close(found, special.logsumexp(heights) + np.log(0.01))


@pytest.mark.parametrize(
    ("formula", "family", "priors"),
    [
        ("y ~ x + (x + z | g)", "gaussian", {"sigma": "gamma(8, 8)", "cor(g)": "lkj(2)"}),
        (
            "y ~ x + (1 | g); sigma ~ z + (1 | g)",
            "gaussian",
            {
                "sigma_Intercept": "normal(0, 0.3)",
                "sigma_z": "normal(0, 0.3)",
                "sd(sigma_Intercept|g)": "normal(0, 0.3)",
            },
        ),
        ("y ~ x + (x | g)", "poisson", {"x": "student_t(5, 0, 0.3)", "cor(g)": "fisher_z(0.3, 0.5)"}),
        ("y ~ x + (1 | row)", "negative_binomial", {"theta": "gamma(4, 1)"}),
        ("y ~ x + (1 | row)", "gaussian", {"sigma": "gamma(8, 8)", "x": "constant(0.4)"}),
    ],
)
def test_the_evidence_is_the_mean_likelihood_over_the_prior(formula, family, priors):
    data = simulated(family, rows=6).assign(row=np.arange(6))
    priors = {
        "centered_intercept": "normal(1.5, 0.4)",
        "x": "normal(0.3, 0.4)",
        f"sd({formula.split('| ')[1].split(')')[0]})": "normal(0, 0.4)",
    } | priors
    with unwarned():
        model = br.Model(formula, data, family, priors=priors)
        found = model.sample(seed=1).log_evidence()
    draws = model.sample_prior(25_000, seed=1)._inference.sample.values
    likelihood = np.exp(model._spec.distribution(draws).log_density(data.y.to_numpy()[:, None]).sum(axis=0))
    error = np.hypot(found.std_error, likelihood.std() / likelihood.mean() / np.sqrt(len(draws)))
    assert abs(found.estimate - np.log(likelihood.mean())) < ERRORS * error < 0.15


def test_the_stated_error_is_the_spread_over_seeds():
    data = simulated("poisson", rows=36, group_sd=0.6)
    model = br.Model("y ~ x + (1 | site)", data, "poisson", priors=NORMALS | {"sd(site)": "exponential(1)"})
    with unwarned():
        found = np.array([list(model.sample(250, seed=seed).log_evidence()) for seed in range(30)])
    ratio = found[:, 0].std(ddof=1) / np.sqrt(np.mean(found[:, 1] ** 2))
    assert abs(np.log(ratio)) < ERRORS / np.sqrt(2 * 29)


def test_what_would_decide_the_evidence_is_refused():
    with pytest.raises(br.PriorError, match="default prior of 'sigma'"):
        br.Model("y ~ x", DATA, priors=NORMALS).sample(seed=1).log_evidence()
    with pytest.raises(br.PriorError, match="'x' is flat"):
        br.Model("y ~ x", DATA, priors=PRIORS | {"x": "flat()"}).sample(seed=1).log_evidence()
    with unwarned():
        stuck = br.Model("y ~ x", DATA, priors=PRIORS).sample(200, seed=1, step_size=50.0)
        short = br.Model("y ~ x", DATA, priors=PRIORS).sample(20, seed=1, sampler="laplace")
    with pytest.raises(br.FitError, match="did not converge"):
        stuck.log_evidence()
    with pytest.raises(br.FitError, match="at least 200 draws"):
        short.log_evidence()


def test_grouped_models_agree_with_bridgesampling():
    in_r = json.loads(Path(__file__).with_name("bridgesampling.json").read_text())
    sleep = {
        "Intercept": "normal(250, 50)", "Days": "normal(0, 20)", "sigma": "normal(0, 50)",
        "sd(Intercept|Subject)": "normal(0, 50)", "sd(Days|Subject)": "normal(0, 10)", "cor(Subject)": "lkj(2)",
    }  # fmt: skip
    herds = {"Intercept": "normal(0, 2)", "*": "student_t(4, 0, 1)", "sd(herd)": "exponential(1)"}
    cbpp = pd.DataFrame(in_r["cbpp"]["data"]).astype(int)
    models = {
        "sleepstudy": br.Model("Reaction ~ Days + (Days | Subject)", br.datasets.load("sleepstudy"), priors=sleep),
        "cbpp": br.Model("incidence | trials(size) ~ factor(period) + (1 | herd)", cbpp, "binomial", priors=herds),
    }
    for name, model in models.items():
        found, expected = model.sample(seed=1).log_evidence(), in_r[name]
        limit = min(0.1, ERRORS * np.hypot(found.std_error, expected["error"]))
        assert abs(found.estimate - expected["log_evidence"]) < limit


def test_crossed_terms_too_large_to_integrate_out(monkeypatch):
    monkeypatch.setattr(system, "_LEAST_BUDGET", -1e9)
    rng = np.random.default_rng(0)
    a, b = rng.integers(0, 40, (2, 200))
    data = pd.DataFrame({"a": a, "b": b, "y": rng.normal(size=40)[a] + rng.normal(size=40)[b] + rng.normal(size=200)})
    priors = {"Intercept": "normal(0, 2)", "sigma": "normal(0, 2)", "sd(a)": "constant(1)", "sd(b)": "constant(1)"}
    found = br.Model("y ~ (1 | a) + (1 | b)", data, priors=priors).sample(seed=1).log_evidence()
    among = 1.0 * np.equal.outer(a, a) + np.equal.outer(b, b)
    assert_close(found, regression_evidence(data.y, np.ones((200, 1)), np.zeros(1), np.array([2]), extra=among))


def test_the_general_engine_gives_a_bayes_factor_without_the_kernel(monkeypatch):
    def unavailable(*_):
        raise KernelUnavailable("No kernel.")

    monkeypatch.setattr(on_kernel, "KernelCoordinates", unavailable)
    monkeypatch.setattr(search, "problems_for", unavailable)
    posterior = br.Model("y ~ x", DATA, priors=PRIORS).sample(seed=1, sampler="general")
    with pytest.warns(br.BayesregWarning, match="general engine took its place"):
        found = posterior.bayes_factor("x = Intercept")
    variance = 1 / np.sum(1 / SDS**2)
    null = regression_evidence(
        columns=COLUMNS.sum(axis=1)[:, None], means=np.array([variance / 4]), sds=np.sqrt([variance])
    )
    assert_close(found, null - regression_evidence())
