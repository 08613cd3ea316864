"""Default fits against answers known in other ways."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from support import assert_draws_agree, assert_same_distribution, reference_cases, reference_data, simulated, unwarned

import bayesreg as br
from bayesreg.bayes import nuts

DATA = simulated(rows=40)


@pytest.mark.parametrize("case", reference_cases("posterior"))
def test_reference_posteriors(case):
    model = br.Model(
        case["formula"], reference_data(case["data"], case.get("query")), case["family"], priors=case["priors"]
    )
    for sampler in ["nutpie"] + ["pymc"] * ("|" in case["formula"]):
        with unwarned(br.PriorWarning):
            posterior = model.sample(sampler=sampler, seed=1)
        assert list(posterior.draws().columns) == case["terms"]
        assert posterior.diagnose().divergences == 0
        assert_draws_agree(posterior.draws(), case["mean"], case["sd"], case["q025"], case["q975"], case["ess"])


def test_flat_priors_give_the_closed_form():
    model = br.Model("y ~ x + g", DATA, priors=dict.fromkeys(["Intercept", "*", "sigma"], "flat()"))
    fit, df = model.ols().tidy(), 40 - 4 - 1  # A flat prior on sigma costs one degree of freedom.
    margins = [stats.t(df, row.estimate, row.std_error * np.sqrt(36 / df)) for row in fit[:4].itertuples()]
    variance = stats.invgamma(df / 2, scale=36 * fit.estimate["sigma"] ** 2 / 2)
    mean = variance.expect(np.sqrt)
    assert_draws_agree(
        model.sample(seed=1).draws(),
        [*(each.mean() for each in margins), mean],
        [*(each.std() for each in margins), np.sqrt(variance.mean() - mean**2)],
        *([*(each.ppf(p) for each in margins), np.sqrt(variance.ppf(p))] for p in (0.025, 0.975)),
    )


def test_the_two_samplers_agree_and_so_do_direct_and_nuts_prior_draws():
    derived = br.Model("y ~ I(x + 3) + g", simulated(seed=1)).ols().to_priors(2) | {
        "g": "student_t(9, 0, 1)",
        "sigma": "normal(1, 1)",
    }
    model = br.Model("y ~ I(x + 3) + g", DATA, priors=derived)
    assert_same_distribution(model.sample(seed=1), model.sample(sampler="pymc", seed=1))
    for sampler in ("nutpie", "pymc"):
        assert_same_distribution(model.sample_prior(sampler=sampler, seed=1), model.sample_prior(10_000, seed=1))


def test_the_laplace_approximation_is_labelled_and_close_with_many_rows():
    model = br.Model("y ~ x + g", simulated(rows=20_000))
    approximate = model.sample(sampler="laplace", seed=1)
    assert "Laplace approximation" in repr(approximate)
    assert not hasattr(approximate, "diagnose")
    assert_same_distribution(approximate, model.sample(seed=1))


def by_quadrature(log_density, *axes):
    """Each axis's mean, standard deviation and central 95% under a density on their grid."""
    with np.errstate(all="ignore"):
        mass = special.softmax(log_density(*np.meshgrid(*axes, indexing="ij", sparse=True)))
    found = []
    for number, axis in enumerate(axes):
        own = mass.sum(axis=tuple(k for k in range(len(axes)) if k != number))
        mean = own @ axis
        found.append(
            [mean, np.sqrt(own @ (axis - mean) ** 2), *np.interp([0.025, 0.975], own.cumsum() - own / 2, axis)]
        )
    return np.transpose(found)


def between(low, high, count=1500):
    return low + (np.arange(count) + 0.5) * (high - low) / count


def scipy_prior(prior):
    name, arguments = prior.scipy()
    return getattr(stats, name)(*arguments).logpdf


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("rows", "center", "priors", "mean_range", "sigma_range"),
    [
        (100, 30, {"Intercept": "normal(0, 1)"}, (-5, 35), (0, 45)),
        (100, 30, {"Intercept": "normal(0, 1)", "sigma": "cauchy(0, 2.5)"}, (-5, 35), (0, 45)),
        (100, 30, {"Intercept": "normal(0, 1)", "sigma": "uniform(0, 3)"}, (20, 35), (0, 3)),
        (100, 30, {"Intercept": "cauchy(0, 0.01)"}, (29, 31), (0, 2)),
        (50, 1, {"Intercept": "uniform(-1, 0)"}, (-1, 0), (0, 4)),
        (50, 1, {"sigma": "uniform(0, 0.3)"}, (0, 2), (0.28, 0.3)),
        (50, 0.2, {"Intercept": "laplace(0, 0.02)"}, (-0.5, 0.8), (0, 3)),
        (3, 1, {"Intercept": "normal(0, 5)", "sigma": "exponential(1)"}, (-15, 15), (0, 15)),
    ],
    ids=lambda value: ", ".join(value.values()) if isinstance(value, dict) else "",
)
def test_hard_gaussian_posteriors_match_quadrature(rows, center, priors, mean_range, sigma_range, seed):
    y = np.random.default_rng(0).normal(center, 1, rows)
    model = br.Model("y ~ 1", {"y": y}, priors=priors)
    first, second = (scipy_prior(model.priors[name]) for name in model.priors)

    def log_density(mu, sigma):
        return (
            first(mu) + second(sigma) - rows * np.log(sigma) - rows * (y.var() + (y.mean() - mu) ** 2) / (2 * sigma**2)
        )

    with unwarned(br.PriorWarning):
        posterior = model.sample(seed=seed)
    assert_draws_agree(posterior.draws(), *by_quadrature(log_density, between(*mean_range), between(*sigma_range)))


@pytest.mark.parametrize(
    ("family", "x", "y"),
    [
        ("binomial", [0, 0, 1, 1], [0, 1, 1, 1]),
        ("binomial", np.linspace(-1, 1, 40), np.arange(40) >= 20),
        ("binomial", np.linspace(-1, 1, 40), np.zeros(40)),
        ("poisson", np.linspace(-1, 1, 40), np.zeros(40)),
        ("poisson", [0, 0, 0, 1, 1, 1], [4, 6, 5, 0, 0, 0]),
    ],
    ids=["quasi-separation", "separation", "all failures", "all zeros", "a level of zeros"],
)
def test_posteriors_without_a_maximum_likelihood_match_quadrature(family, x, y):
    x, y = np.array(x, float), np.array(y, float)
    model = br.Model("y ~ center(x)", {"x": x, "y": y}, family)
    first, second = (scipy_prior(model.priors[name]) for name in model.priors)

    def log_density(a, b):
        etas = (a + b * each for each in x - x.mean())
        return (
            first(a)
            + second(b)
            + sum(
                own * eta - (np.exp(eta) if family == "poisson" else np.logaddexp(0, eta))
                for own, eta in zip(y, etas, strict=True)
            )
        )

    assert_draws_agree(
        model.sample(seed=1).draws(), *by_quadrature(log_density, between(-25, 15, 700), between(-30, 30, 700))
    )


def test_heavy_tailed_errors_match_quadrature():
    y = np.random.default_rng(0).standard_cauchy(12)
    model = br.Model(
        "y ~ 1",
        {"y": y},
        "student",
        priors={"Intercept": "normal(0, 5)", "sigma": "exponential(1)", "nu": "uniform(0.5, 3)"},
    )

    def log_density(mu, sigma, nu):
        return -(mu**2) / 50 - sigma + sum(stats.t.logpdf(each, nu, mu, sigma) for each in y)

    expected = by_quadrature(log_density, between(-8, 8, 320), between(0, 8, 240), between(0.5, 3, 40))
    assert_draws_agree(model.sample(seed=1).draws(), *expected)


@pytest.mark.parametrize("prior", ["normal(0, 1)", "student_t(1e6, 0, 1)"], ids=["integrated out", "sampled jointly"])
def test_more_columns_than_rows_match_the_marginal_likelihood(prior):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(8, 15)), rng.normal(0, 4, 8)
    model = br.Model(
        "y ~ 0 + .", pd.DataFrame(x).add_prefix("v").assign(y=y), priors={"*": prior, "sigma": "lognormal(0, 0.5)"}
    )
    sigmas = between(0, 12, 600)
    covariances = x @ x.T + sigmas[:, None, None] ** 2 * np.eye(8)
    mass = special.softmax(
        [stats.multivariate_normal.logpdf(y, cov=each) for each in covariances] + stats.lognorm.logpdf(sigmas, 0.5)
    )
    gains = x.T @ np.linalg.inv(covariances)
    means = np.column_stack([gains @ y, sigmas])
    squares = means**2 + np.pad(1 - np.einsum("sij,ji->si", gains, x), ((0, 0), (0, 1)))
    with pytest.warns(br.PriorWarning, match="15 coefficients for 8 rows"):
        posterior = model.sample(5000, seed=1)  # In a funnel, a short run understates its own Monte Carlo error.
    assert_draws_agree(posterior.draws(), mass @ means, np.sqrt(mass @ squares - (mass @ means) ** 2))


@pytest.mark.parametrize("family", ["gaussian", "student"])
@pytest.mark.parametrize("y", [np.arange(20) * 0.1 + 3, np.zeros(20)], ids=["a line", "all zeros"])
def test_a_perfect_fit_is_refused_unless_sigma_is_kept_from_zero(family, y):
    model = br.Model("y ~ x", {"x": np.arange(20), "y": y}, family)
    with pytest.raises(br.FitError, match="perfectly"):
        model.sample()
    with unwarned(br.PriorWarning):
        posterior = model.with_priors({"sigma": "lognormal(-2, 0.2)"}).sample(seed=1)
    if family == "gaussian":  # The likelihood is sigma ** -18, which shifts the lognormal by 18 of its variances.
        shifted = stats.lognorm(0.2, scale=np.exp(-2 - 18 * 0.04))
        assert_draws_agree(posterior.draws()[["sigma"]], [shifted.mean()], [shifted.std()])


def test_an_improper_posterior_is_refused():
    with pytest.raises(br.FitError, match="improper.*flat"):
        br.Model("y ~ x + I(2 * x)", DATA, priors={"*": "flat()"}).sample()
    with pytest.raises(br.FitError, match="improper.*flat"):
        br.Model("y ~ x", DATA[:3], priors=dict.fromkeys(["Intercept", "x", "sigma"], "flat()")).sample()
    with pytest.raises(br.FitError, match="improper.*flat"):
        br.Model(
            "y ~ x", {"x": [0, 0, 1, 1], "y": [0, 1, 1, 1]}, "binomial", priors={"Intercept": "flat()", "x": "flat()"}
        ).sample()


def test_two_modes_that_both_hold_mass_fail_the_diagnosis():
    with unwarned(br.PriorWarning), pytest.warns(br.ConvergenceWarning, match="Two modes"):
        assert not br.teaching.pathology("two modes").model.sample(seed=1).diagnose().ok


def test_one_seed_gives_one_posterior_whatever_the_cores(monkeypatch):
    model = br.Model("y ~ x + (1 | site)", DATA)
    unseeded = model.sample()
    monkeypatch.setattr(nuts, "available_cores", lambda: 1)
    pd.testing.assert_frame_equal(model.sample(seed=unseeded.seed).draws(), unseeded.draws(), check_exact=True)


def test_settings_that_the_user_chose_are_never_retried():
    model = br.Model("y ~ x", DATA)
    with pytest.warns(br.ConvergenceWarning):
        chosen = model.sample(target_accept=0.05, seed=1)
    assert "target acceptance 0.05" in repr(chosen.diagnose())
    with unwarned():
        assert model.sample(draws=20, tune=0, seed=1).draws().shape == (80, 3)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"draws": 0}, "draws must"),
        ({"draws": 10**9}, "draws must"),
        ({"chains": 2.5}, "chains must"),
        ({"sampler": "stan"}, "one of"),
        ({"target_accept": 1}, "below 1"),
        ({"init": {"sigma": -1}}, "strictly between"),
        ({"init": [{}]}, "list of 4"),
        ({"init": {"X": 0}}, "Did you mean"),
        ({"sampler": "laplace", "tune": 5}, "no chains"),
    ],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(br.BayesregError, match=words):
        br.Model("y ~ x", DATA).sample(**options)
