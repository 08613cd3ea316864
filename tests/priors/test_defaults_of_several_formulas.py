"""Every formula's default priors leave clear data alone, tame what has no estimate, and predict sensibly."""

import numpy as np
import pandas as pd
import pytest
from scipy import special
from support import unwarned

import bayesreg as br

RNG = np.random.default_rng(0)
X, Z, NOISE = RNG.normal(size=(3, 240))
SITE = np.arange(240) // 8
ROWS = pd.DataFrame({"x": X, "z": Z, "g": list("abc") * 80, "site": SITE, "dose": 10 ** RNG.uniform(-2, 4, 240)})
IN_B, EFFECTS = (ROWS.g == "b").to_numpy(), RNG.normal(size=(2, 30))[:, SITE]
COUNTS = 1 + RNG.poisson(7, 240)
CLEAR = {
    "levels 1,000 times apart": ("x", "sigma ~ g", "gaussian", X + NOISE * np.where(IN_B, 1e-3, 1)),
    "tiny noise": ("x", "sigma ~ z", "gaussian", X + 1e-6 * NOISE * np.exp(2 * Z)),
    "a slope in the precise rows": (
        "dose", "sigma ~ I(dose < 1)", "gaussian", np.where(ROWS.dose < 1, 5 * ROWS.dose + 1e-5 * NOISE, NOISE)
    ),
    "heavy tails": ("x", "sigma ~ g", "student", X + RNG.standard_t(3, 240) * np.where(IN_B, 1e-4, 1)),
    "a precise shape": ("x", "shape ~ g", "gamma", np.where(IN_B, 1 + 1e-3 * NOISE, RNG.exponential(size=240))),
    "a skewed column": (
        "x", "zero_prob ~ dose", "zero_inflated_poisson", COUNTS * (RNG.random(240) > special.expit(1 - ROWS.dose))
    ),
}  # fmt: skip


def pulls(model, fit):
    """How many standard errors the priors move each coefficient, where the likelihood is normal."""
    covariance = fit.covariance()
    priors, count = model._spec.priors, len(covariance)
    center, whitener = (part[..., :count] for part in priors.normal_approximation)
    to_priors = priors.centered(np.eye(len(priors.names)))[:count, :count].T
    estimate, root = fit.tidy().estimate.to_numpy()[:count], fit._fit.reported_root[:count]
    # In coordinates u, with coefficients = estimate + root u, the likelihood is standard normal.
    rows = np.vstack([whitener @ to_priors @ root, np.eye(root.shape[1])])
    gaps = np.append(whitener @ (center - to_priors @ estimate), np.zeros(root.shape[1]))
    return abs(root @ np.linalg.lstsq(rows, gaps)[0]) / np.sqrt(np.diag(covariance))


@pytest.mark.parametrize("groups", ["", "+ (1 | site)"])
@pytest.mark.parametrize("case", CLEAR)
def test_clear_data_are_not_overruled(case, groups):
    mean, other, family, y = CLEAR[case]
    fit = br.Model(f"y ~ {mean}; {other}", ROWS.assign(y=y), family).glm()
    assert pulls(br.Model(f"y ~ {mean} {groups}; {other} {groups}", ROWS.assign(y=y), family), fit).max() < 1


def test_the_posterior_of_few_rows_is_within_a_standard_error():
    model = br.Model("y ~ x; sigma ~ g", ROWS.assign(y=CLEAR["levels 1,000 times apart"][-1])[:30])
    fit = model.glm().tidy()
    assert (abs(model.sample(seed=1).tidy().estimate - fit.estimate) < fit.std_error).all()


def test_ordinary_data_keep_the_usual_priors():
    priors = br.Model("y ~ x; sigma ~ g + (1 | site)", ROWS.assign(y=X + NOISE * np.exp(0.3 * EFFECTS[0]))).priors
    assert priors["sigma_g[T.b]"].sd == pytest.approx(1)
    assert priors["sd(sigma_Intercept|site)"].rate == pytest.approx(1)


def test_noise_that_only_shows_within_groups():
    y = EFFECTS[0] + 1e-4 * NOISE * np.where(IN_B, 1e-2, 1)
    priors = br.Model("y ~ (1 | site); sigma ~ g", ROWS.assign(y=y)).priors
    assert priors["sigma_g[T.b]"].sd == pytest.approx(np.log(100), rel=0.2)
    assert priors["sigma_centered_intercept"].sd > np.log(1e4)


def test_a_wide_spread_of_sigmas_is_reached():
    data = ROWS.assign(y=EFFECTS[0] + NOISE * np.exp(4 * EFFECTS[1]))
    prior = br.Model("y ~ (1 | site); sigma ~ (1 | site)", data).priors["sd(sigma_Intercept|site)"]
    assert 1 / prior.rate == pytest.approx(4 * EFFECTS[1].std(), rel=0.2)


@pytest.mark.parametrize("size", [1, 2])
def test_small_groups_do_not_pass_for_vanishing_noise(size):
    unit = np.arange(240) // size
    with unwarned():
        model = br.Model("y ~ (1 | unit); sigma ~ z + (1 | site)", ROWS.assign(y=3 * X[unit] + NOISE, unit=unit))
    assert model.priors["sigma_centered_intercept"].sd < 3
    assert model.priors["sd(sigma_Intercept|site)"].rate == pytest.approx(1)


@pytest.mark.parametrize("tied", [1, 4])
def test_a_level_without_noise_keeps_its_prior_and_the_others_still_yield(tied):
    data = ROWS.assign(y=NOISE * np.where(IN_B, 1e-3, 1))
    data.loc[: tied - 1, ["g", "y"]] = "d", 0.5
    priors = br.Model("y ~ g; sigma ~ g", data).priors
    assert priors["sigma_g[T.d]"].sd == pytest.approx(1)
    assert priors["sigma_g[T.b]"].sd > 5


@pytest.mark.parametrize(
    ("family", "parameter", "usual"), [("zero_inflated_poisson", "zero_prob", 2.5), ("negative_binomial", "theta", 1)]
)
def test_a_level_at_an_edge_is_still_tamed(family, parameter, usual):
    data = ROWS.assign(y=np.where(IN_B, 5 + (Z > 0), COUNTS * (X > -0.5)))
    assert br.Model(f"y ~ 1; {parameter} ~ g", data, family).priors[f"{parameter}_g[T.b]"].sd <= 2 * usual


def test_separation_by_a_skewed_column_is_neither_overruled_nor_endless():
    model = br.Model("y ~ 1; zero_prob ~ dose", ROWS.assign(y=COUNTS * (ROWS.dose > 1)), "zero_inflated_poisson")
    assert 0.05 < model.priors["zero_prob_dose"].sd < 50


def test_the_prior_of_sigma_stays_near_the_outcomes_spread():
    data = ROWS.assign(y=1e3 * (X + NOISE))
    draws = br.Model("y ~ x; sigma ~ z + g", data).sample_prior(500, seed=1).draws()
    sigma = np.exp(draws["sigma_Intercept"] + draws["sigma_z"] + draws["sigma_g[T.b]"])
    low, high = np.quantile(sigma / data.y.std(), [0.025, 0.975])
    assert 0.005 < low < 0.1
    assert 2 < high < 50


def test_the_defaults_of_nu_are_never_widened():
    priors = br.Model("rides ~ temp; nu ~ temp", br.datasets.load("bikes"), "student").priors
    assert priors["nu_centered_intercept"].sd < 1
    assert priors["nu_temp"].sd < 0.1


@pytest.mark.parametrize(
    ("family", "parameter"), [("zero_inflated_poisson", "zero_prob"), ("negative_binomial", "theta")]
)
def test_poisson_counts_do_not_draw_a_default_towards_the_flat_edge(family, parameter):
    for seed in range(8):
        data = ROWS.assign(y=np.random.default_rng(seed).poisson(3, 240))
        priors = br.Model(f"y ~ 1; {parameter} ~ x", data, family).priors
        assert priors[f"{parameter}_centered_intercept"].sd < 2.01
        assert priors[f"{parameter}_x"].sd < 2.51 / X.std()
        assert br.Model("y ~ 1", data, "negative_binomial").priors["theta"].sd == 2
