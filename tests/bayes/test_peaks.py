"""The peak that holds the mass is found, with and without group terms; and what is not a posterior is refused."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats
from support import assert_draws_agree, assert_same_distribution, outcome, simulated, unwarned

import bayesreg as br
from bayesreg.analysis.diagnostics import diagnose

TERMS = pytest.mark.parametrize("terms", ["", " + (1 | site)"])


def with_sites(data, count=6):
    return pd.DataFrame(data).assign(site=lambda frame: np.arange(len(frame)) % count)


@TERMS
def test_leverage_points_do_not_turn_a_slope(terms):
    rng = np.random.default_rng(1)
    x, z = rng.normal(size=(2, 160))
    y = 2 * x - z + 0.3 * rng.normal(size=160)
    x[:24], y[:24] = rng.normal(-9, 0.5, 24), rng.normal(12, 0.5, 24)
    found = br.Model(f"y ~ x + z{terms}", with_sites({"x": x, "z": z, "y": y}), "student").sample(seed=1).tidy()
    assert abs(found.estimate["x"] - 2) < 4 * found.std_error["x"] < 0.2


@TERMS
def test_a_beta_likelihood_has_peaks_too(terms):
    """Rows far out in x, all near 1, either flatten the slope or are written off."""
    rng = np.random.default_rng(12)
    x = np.r_[rng.normal(size=300), 14, 15]
    mean = special.expit(np.r_[3 + 0.6 * x[:300], 1, 1])
    data = with_sites({"x": x, "y": rng.beta(400 * mean, 400 * (1 - mean))})

    def minus_log_likelihood(point):
        mean, phi = special.expit(point[0] + point[1] * x), np.exp(point[2])
        return -stats.beta.logpdf(data.y, mean * phi, (1 - mean) * phi).sum()

    climbs = [optimize.minimize(minus_log_likelihood, [3, slope, 4], method="Nelder-Mead") for slope in (-0.1, 0.6)]
    best = min(climbs, key=lambda climb: climb.fun).x[1]
    assert br.Model("y ~ x", data, "beta").glm().tidy().estimate["x"] == pytest.approx(best, abs=1e-3)
    found = br.Model(f"y ~ x{terms}", data, "beta").sample(seed=1).tidy().loc["x"]
    assert abs(found.estimate - best) < found.std_error


@TERMS
@pytest.mark.parametrize("far", [60, 99_999])
@pytest.mark.parametrize("family", ["zero_inflated_poisson", "zero_inflated_negative_binomial"])
def test_a_far_zero_is_taken_for_an_extra_one(family, far, terms):
    data = with_sites(simulated(family, rows=300)[["x", "y"]])
    data.loc[0, ["x", "y"]] = far, 0
    for fit in (
        lambda rows: br.Model("y ~ x", rows, family).glm(),
        lambda rows: br.Model(f"y ~ x{terms}", rows, family).sample(seed=1),
    ):
        found, without = (fit(rows).tidy().loc["x"] for rows in (data, data[1:]))
        assert abs(found.estimate - without.estimate) < without.std_error / 2


def test_leverage_points_inside_widely_spread_groups():
    rng, site = np.random.default_rng(2), np.arange(180) // 9
    x = rng.normal(size=180)
    y = x + 0.1 * rng.normal(size=180)
    x[::18], y[::18] = 20, -10
    data = {"x": x, "site": site, "y": y + 30 * rng.normal(size=20)[site]}
    assert br.Model("y ~ x + (1 | site)", data, "student").sample(seed=1).tidy().estimate["x"] == pytest.approx(
        1, abs=0.05
    )


@TERMS
@pytest.mark.parametrize("larger", [-40, 500])
def test_the_larger_of_two_clusters_wins(larger, terms):
    y = np.random.default_rng(3).normal(np.r_[np.full(84, larger), np.full(66, 200)], 1)
    data = with_sites({"y": y})
    assert br.Model(f"y ~ 1{terms}", data, "student").sample(seed=1).tidy().estimate.iloc[0] == pytest.approx(
        larger, abs=1
    )
    assert br.Model("y ~ 1", data, "student").glm().tidy().estimate.iloc[0] == pytest.approx(larger, abs=1)


@pytest.mark.parametrize("typos", [[0], [4, 31, 77]])
def test_typos_move_no_group(typos):
    rng, site = np.random.default_rng(4), np.arange(90) // 3
    levels = 8 * rng.normal(size=30)
    y = levels[site] + 0.5 * rng.normal(size=90)
    y[typos] += 3e5
    posterior = br.Model("y ~ (1 | site)", {"y": y, "site": site}, "student").sample(seed=1)
    assert np.abs(posterior.predict({"site": range(30)}).estimate - levels).max() < 2


def test_a_group_torn_between_its_rows_fails_the_diagnosis_by_name():
    rng, site = np.random.default_rng(5), np.arange(200) // 10
    data = {
        "site": np.r_[site, 99, 99, 99, 99],
        "y": np.r_[50 * rng.normal(size=20)[site] + rng.normal(size=200), -30, -31, 30, 31],
    }
    with pytest.warns(br.ConvergenceWarning, match=r"Intercept\|site\[99\]"):
        assert br.Model("y ~ (1 | site)", data, "student").sample(seed=1).diagnose().cause == "two modes"


def test_a_level_torn_between_its_rows_fails_the_diagnosis():
    level = np.r_[np.zeros(60), np.ones(4)]
    y = np.random.default_rng(6).normal(np.r_[np.zeros(60), -200, -200, 200, 200])
    with pytest.warns(br.ConvergenceWarning, match="Two modes"):
        br.Model("y ~ level", {"y": y, "level": level}, "student").sample(seed=1)


@TERMS
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_each_heavy_tailed_prior_holds_or_lets_go_by_itself(family, terms):
    """By the areas under the peaks, z = 2 leaves a coefficient in this prior's spike, and z = 12 takes it out."""
    rng = np.random.default_rng(7)
    columns = np.linalg.qr(np.column_stack([np.ones(300), rng.normal(size=(300, 3))]))[0][:, 1:]
    unit = 0.8 if family == "gaussian" else np.exp(-2)
    data = with_sites(pd.DataFrame(columns, columns=["a", "b", "c"])).assign(
        y=outcome(family, 4 + columns @ [12 * unit, 0, -14 * unit], rng)
    )
    with unwarned(br.PriorWarning):
        draws = (
            br.Model(f"y ~ a + b + c{terms}", data, family, priors={"*": "student_t(2, 0, 1e-5)"})
            .sample(seed=1)
            .draws()
        )
    assert (draws["a"].median() / unit, draws["c"].median() / unit) == pytest.approx((12, -14), abs=4)
    assert abs(draws["b"].median()) < 1e-5


def test_slopes_within_and_between_groups_that_disagree_match_quadrature():
    """One peak has wide groups and the slope within them; the other has narrow groups and the slope between."""
    rng, site = np.random.default_rng(8), np.arange(400) // 40
    within = rng.normal(size=400)
    x, y = 60 * rng.normal(size=10)[site] + within, within + rng.normal(size=400)
    priors = {
        "Intercept": "normal(0, 100)",
        "x": "normal(0, 5)",
        "sigma": "lognormal(0, 1)",
        "sd(site)": "lognormal(0, 3)",
    }
    columns = np.column_stack([np.ones(400), x, np.eye(10)[site]])
    masses, slopes = [], []
    for sigma in np.exp(np.linspace(-0.4, 0.8, 40)):
        for sd in np.exp(np.linspace(-8, 7, 80)):
            variances = np.r_[1e4, 25, np.full(10, sd**2)]
            precision, pull = columns.T @ columns / sigma**2 + np.diag(1 / variances), columns.T @ y / sigma**2
            mean = np.linalg.solve(precision, pull)
            log_determinant = np.linalg.slogdet(precision)[1] + np.log(variances).sum() + 800 * np.log(sigma)
            log_prior = stats.norm.logpdf(np.log([sigma, sd]), 0, [1, 3]).sum()
            masses.append(log_prior - (log_determinant + y @ y / sigma**2 - pull @ mean) / 2)
            slopes.append(mean[1])
    with unwarned(br.PriorWarning):
        found = br.Model("y ~ x + (1 | site)", {"x": x, "y": y, "site": site}, priors=priors).sample(seed=1)
    assert found.tidy().estimate["x"] == pytest.approx(special.softmax(masses) @ slopes, abs=0.01)


@TERMS
def test_mostly_tied_outcomes_are_refused_under_heavy_tails(terms):
    data = simulated().assign(y=lambda frame: frame.y.where(frame.index % 4 == 0, 7.0))
    with pytest.raises(br.FitError, match="150 of 200 rows have the very same outcome, 7"):
        br.Model(f"y ~ x{terms}", data, "student").sample(seed=1)


@pytest.mark.parametrize("family", ["gaussian", "student", "gamma", "beta"])
def test_an_outcome_that_is_constant_within_groups_is_refused(family):
    data = simulated(rows=96).assign(y=lambda frame: (1 + frame.site) / 20)
    with pytest.raises(br.FitError, match="same throughout each group"):
        br.Model("y ~ x + (1 | site)", data, family).sample(seed=1)


@pytest.mark.parametrize("family", ["gamma", "beta"])
def test_a_constant_outcome_is_refused(family):
    with pytest.raises(br.FitError, match="very same outcome"):
        br.Model("y ~ x", simulated().assign(y=0.4), family).sample(seed=1)


@pytest.mark.parametrize("family", ["negative_binomial", "gamma", "beta"])
def test_an_effect_for_each_row_beside_a_dispersion(family):
    rng = np.random.default_rng(9)
    data = {"y": outcome(family, 1 + 0.6 * rng.normal(size=50), rng), "row": range(50)}
    assert br.Model("y ~ (1 | row)", data, family).sample(seed=1).diagnose().ok


@pytest.mark.parametrize(("mean", "theta"), [(3e5, np.inf), (1e8, 1e7)])
def test_a_negative_binomial_of_huge_counts_matches_quadrature(mean, theta):
    """At such counts the distribution is normal, with variance mu + mu^2 / theta."""
    rng = np.random.default_rng(10)
    y = np.round(rng.normal(mean, np.sqrt(mean + mean**2 / theta), 30))
    priors = {"Intercept": "flat()", "theta": "lognormal(14, 3)"}
    model = br.Model("y ~ 1", {"y": y}, "negative_binomial", priors=priors)
    logs = np.linspace(5, 35, 3000)
    variances = y.mean() + y.mean() ** 2 / np.exp(logs)
    mass = special.softmax(stats.norm.logpdf(logs, 14, 3) - 14.5 * np.log(variances) - 15 * y.var() / variances)
    with unwarned(br.PriorWarning):
        draws = np.log(model.sample(seed=1).draws()[["theta"]])
    assert_draws_agree(draws, [mass @ logs], [np.sqrt(mass @ logs**2 - (mass @ logs) ** 2)])
    with unwarned():
        error = model.glm().tidy().std_error.iloc[0]
    assert error == pytest.approx(np.sqrt(max(y.var(), y.mean()) / 30) / y.mean(), rel=0.01)


@pytest.mark.parametrize(
    ("formula", "family", "rows"),
    [("y ~ x", "gaussian", 8), ("y ~ x", "binomial", 25), ("y ~ x + (1 | site)", "poisson", 60)],
)
def test_the_corrected_laplace_approximation_is_the_posterior_of_few_rows(formula, family, rows):
    model = br.Model(formula, simulated(family, rows=rows, group_sd=0.5), family)
    assert_same_distribution(model.sample(sampler="laplace", seed=1), model.sample(seed=1))


def test_a_laplace_approximation_that_cannot_be_corrected_is_refused():
    rng, pair = np.random.default_rng(11), np.arange(1000) // 2
    model = br.Model(
        "y ~ (1 | pair)", {"pair": pair, "y": outcome("binomial", 4 * rng.normal(size=500)[pair], rng)}, "binomial"
    )
    with pytest.raises(br.FitError, match="too far from this posterior"):
        model.sample(sampler="laplace", seed=1)


def test_chains_can_start_where_the_gradient_is_zero():
    model = br.Model("y ~ x", {"x": [-1, 1] * 6, "y": [0, 0, 1, 1] * 3}, "binomial")
    assert_same_distribution(model.sample(init={"Intercept": 0, "x": 0}, seed=1), model.sample(seed=2))


def test_a_fixed_step_stays_fixed():
    with unwarned():
        posterior = br.Model("y ~ x", simulated()).sample(step_size=0.4, seed=1)
    assert set(posterior.to_arviz(pointwise=False)["sample_stats"]["step_size"].to_numpy().ravel()) == {0.4}


def test_one_chain_is_refused_where_there_are_two_modes():
    with pytest.raises(br.FitError, match="one chain cannot"):
        br.teaching.pathology("two modes").model.sample(chains=1, seed=1)


@pytest.mark.parametrize(("rows", "columns", "terms"), [(24, 11, ""), (14, 5, ""), (24, 1, " + (1 | site)")])
def test_rows_that_any_fit_can_pass_through_are_no_collapse(rows, columns, terms):
    for seed in range(3):
        data = pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, columns + 1))).add_prefix("v")
        formula = "v0 ~ " + " + ".join(data.columns[1:])
        found = br.Model(formula + terms, with_sites(data, 12), "student").sample(seed=1).tidy()
        assert found.lower["sigma"] < br.Model(formula, data).ols().tidy().estimate["sigma"] < found.upper["sigma"]


def test_pairs_of_rounded_measurements_are_no_collapse():
    for seed in range(4):
        rng, pair = np.random.default_rng(seed), np.arange(20) // 2
        data = {
            "after": np.arange(20) % 2,
            "pair": pair,
            "y": (2 * rng.normal(size=10)[pair] + rng.normal(size=20)).round(1),
        }
        found = br.Model("y ~ after + (1 | pair)", data, "student").sample(seed=1).tidy().loc["sigma"]
        assert found.lower < np.diff(data["y"])[::2].std(ddof=1) / np.sqrt(2) < found.upper


def test_chains_that_all_miss_a_peak_fail_the_diagnosis():
    posterior = br.Model("y ~ x", simulated()).sample(seed=1)
    center = posterior.tidy().estimate.to_numpy()
    modes = (0.9, tuple(center)), (0.1, tuple(center + np.array([0, 5, 0])))
    assert (
        "holds about 10% of the mass, but 0% of the draws"
        in diagnose(posterior._spec, posterior._chains, modes).problems[0]
    )


def test_a_minor_peak_through_a_far_row_is_never_missed_quietly():
    rng = np.random.default_rng(13)
    x = np.r_[rng.uniform(0, 0.3, 40), 300, 400]
    y = np.r_[1.5 * x[:40] + rng.standard_cauchy(40), 300, 800]
    priors = {
        "Intercept": "normal(0, 0.001)",
        "x": "normal(0, 5)",
        "sigma": "normal(1, 0.001)",
        "nu": "normal(1, 0.001)",
    }
    model, slopes = br.Model("y ~ x", {"x": x, "y": y}, "student", priors=priors), np.linspace(-3, 6, 60_000)
    mass = special.softmax(stats.cauchy.logpdf(y - slopes[:, None] * x).sum(axis=1) - slopes**2 / 50)
    share = mass[slopes > 1.5].sum()
    assert 0.02 < share < 0.98
    for seed in range(3):
        with unwarned():
            posterior = model.sample(seed=seed)
        assert not posterior.diagnose().ok or (posterior.draws()["x"] > 1.5).mean() == pytest.approx(share, abs=0.1)


@pytest.mark.parametrize(
    ("formula", "family", "flat"),
    [
        ("y ~ x + (1 | half)", "gaussian", ["Intercept", "sd(half)"]),
        ("y ~ (1 | row)", "binomial", ["sd(row)"]),
        ("y ~ x", "student", ["nu"]),
        ("y ~ x", "negative_binomial", ["theta"]),
    ],
)
def test_a_flat_prior_on_a_scale_that_nothing_bounds_is_refused(formula, family, flat):
    data = simulated(family).assign(half=np.arange(200) % 2, row=range(200))
    with pytest.raises(br.FitError, match="improper.*flat"):
        br.Model(formula, data, family, priors=dict.fromkeys(flat, "flat()")).sample(seed=1)


def test_a_flat_prior_on_the_spread_of_many_groups_is_sampled():
    model = br.Model("y ~ x + (1 | site)", simulated(group_sd=1), priors={"Intercept": "flat()", "sd(site)": "flat()"})
    assert model.sample(seed=1).diagnose().ok


def test_proportions_within_rounding_of_zero_beside_a_group_term():
    rng = np.random.default_rng(14)
    x = rng.uniform(-9, 2, 400)
    data = with_sites({"x": x, "y": np.maximum(outcome("beta", x, rng), 1e-200)})
    plain, grouped = (
        br.Model(f"y ~ x{terms}", data, "beta").sample(seed=1).tidy().loc["x"] for terms in ("", " + (1 | site)")
    )
    assert abs(grouped.estimate - plain.estimate) < plain.std_error / 2


def test_a_correlation_that_the_data_contradict_lets_the_right_effect_vanish():
    """Against quadrature over the two scales, for a balanced design with the coefficients integrated out."""
    sleep, correlation = br.datasets.load("sleepstudy"), -0.99
    priors = {"cor(Subject)": f"constant({correlation})", "sd(Subject)": "exponential(0.02)", "sigma": "constant(26)"}
    priors |= {"Intercept": "flat()", "Days": "flat()"}
    with unwarned(br.PriorWarning):
        posterior = br.Model("Reaction ~ Days + (Days | Subject)", sleep, priors=priors).sample(seed=1)
    design = np.column_stack([np.ones(10), np.arange(10)])
    lines = np.linalg.lstsq(design, sleep.pivot(index="Days", columns="Subject", values="Reaction"))[0]
    scatter, noise = 17 * np.cov(lines), 26**2 * np.linalg.inv(design.T @ design)
    first, second = np.meshgrid(np.arange(0.025, 100, 0.05), np.arange(0.05, 30, 0.1))
    a, b, c = first**2 + noise[0, 0], correlation * first * second + noise[0, 1], second**2 + noise[1, 1]
    misfit = (c * scatter[0, 0] - 2 * b * scatter[0, 1] + a * scatter[1, 1]) / (a * c - b * b)
    weights = special.softmax(-(17 * np.log(a * c - b * b) + misfit) / 2 - 0.02 * (first + second))
    mean = np.sum(weights * second)
    assert_draws_agree(
        posterior.draws()[["sd(Days|Subject)"]], [mean], [np.sqrt(np.sum(weights * (second - mean) ** 2))]
    )
