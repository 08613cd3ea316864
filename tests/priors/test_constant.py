"""``constant()``, against closed forms and in everything that reads priors."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import assert_draws_agree, assert_same_distribution, simulated, unwarned

import bayesreg as br

DATA = simulated(rows=96, group_sd=0.5)
LATER = simulated(rows=96, seed=1, group_sd=0.5).eval("site = site + 12")
NORMALS = {"Intercept": "normal(1, 0.5)", "x": "normal(0.3, 0.2)"}


@pytest.mark.parametrize("group_sd", [0, 0.5])
def test_known_scales_give_the_posterior_of_generalised_least_squares(group_sd):
    matrix, same_site = np.column_stack([np.ones(96), DATA.x]), np.equal.outer(*[DATA.site.to_numpy()] * 2)
    weighted = np.linalg.solve(0.9**2 * np.eye(96) + group_sd**2 * same_site, matrix)
    covariance = np.linalg.inv(matrix.T @ weighted + np.diag([4, 25]))
    mean = covariance @ (weighted.T @ DATA.y + [4 * 1, 25 * 0.3])
    formula, priors = "y ~ x", NORMALS | {"sigma": br.Constant(0.9)}
    if group_sd:
        formula, priors = "y ~ x + (1 | site)", priors | {"sd(site)": br.Constant(group_sd)}
    draws = br.Model(formula, DATA, priors=priors).sample(seed=1).draws()
    assert_draws_agree(draws[["Intercept", "x"]], mean, np.sqrt(np.diag(covariance)))
    assert set(draws.sigma) == {0.9}


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("groups", ["", " + (1 | site)"])
def test_a_fixed_slope_is_an_offset(family, groups):
    data = simulated(family, rows=96, group_sd=0.5 if groups else 0)
    offset = br.Model(f"y ~ g + offset(0.5 * x){groups}", data, family, priors={"Intercept": "normal(1, 1)"})
    fixed = br.Model(f"y ~ g + x{groups}", data, family, priors=offset.priors | {"x": "constant(0.5)"})
    expected = offset.sample(seed=1).tidy()
    draws = fixed.sample(seed=2).draws()[expected.index]
    summaries = expected.estimate.to_numpy(), expected.std_error.to_numpy()
    assert_draws_agree(draws, *summaries, reference_ess=expected.ess_tail.min())


def test_correlations_fixed_at_zero_are_a_double_bar():
    apart = br.Model("y ~ x + (x || site)", DATA)
    fixed = br.Model("y ~ x + (x | site)", DATA, priors=apart.priors | {"cor(site)": "constant(0)"}).sample(seed=1)
    assert_same_distribution(apart.sample(seed=2), fixed)
    assert fixed.to_priors()["cor(Intercept,x|site)"] == br.Constant(0)
    br.Model("y ~ x + (x || site)", LATER, priors=fixed.to_priors())


def test_a_constant_stays_one_in_everything_that_reads_priors(tmp_path):
    model = br.Model("y ~ x + g + (1 | site)", DATA, priors={"x": "constant(0.5)", "sigma": "constant(0.8)"})
    posterior, fixed = model.sample(seed=1), ["x", "sigma"]
    for result in (model.sample_prior(seed=1), br.load(posterior.save(tmp_path / "fit.bayesreg"))):
        assert set(result.draws().x) == {0.5}
        priors = br.Priors.load(result.to_priors(widen=3).save(tmp_path / "p.toml"))
        assert (priors["x"], priors["sigma"]) == (br.Constant(0.5), br.Constant(0.8))
        assert list(priors.tidy().loc["x"]) == [0.5, 0, 0.5, 0.5, "constant(0.5)"]
        assert set(priors.correlation()).isdisjoint(fixed)
    assert "constant(0.8)" in repr(priors)
    priors.plot()
    assert set(br.Model(model.formula, LATER, priors=priors).sample(seed=1).draws().sigma) == {0.8}
    worth, sensitivity = model.prior_worth(), posterior.sensitivity()
    assert worth.notna().all(axis=None)
    assert worth.loc[fixed, ["rows", "share"]].to_numpy().tolist() == [[np.inf, 1]] * 2
    assert sensitivity.loc[fixed].to_numpy().tolist() == [[0, 0, "fixed by the prior"]] * 2


def test_classical_fits_ignore_a_constant():
    assert br.Model("y ~ x", DATA, priors={"x": "constant(0.5)"}).ols().to_priors()["x"].kind == "normal"


def test_a_fixed_centred_intercept_stays_fixed_at_the_earlier_means():
    earlier = DATA.eval("x = x + 3")
    priors = (
        br.Model("y ~ x", earlier, priors={"centered_intercept": br.Constant(DATA.y.mean())}).sample(seed=1).to_priors()
    )
    draws = br.Model("y ~ x", LATER, priors=priors).sample_prior(seed=1).draws()
    assert_allclose(draws.Intercept + earlier.x.mean() * draws.x, DATA.y.mean(), atol=1e-4)
    both = {"centered_intercept": "constant(2)", "x": "constant(0.5)"}
    priors = br.Model("y ~ x", earlier, priors=both).sample_prior(seed=1).to_priors()
    assert priors["Intercept"].value == pytest.approx(2 - 0.5 * earlier.x.mean())


def test_a_fit_with_a_fixed_slope_is_not_converted_for_added_terms():
    priors = br.Model("y ~ x", DATA, priors={"x": "constant(0.5)"}).sample(seed=1).to_priors()
    with pytest.raises(br.PriorError, match="held 'x' constant"):
        br.Model("y ~ x + z", LATER, priors=priors)


@pytest.mark.parametrize(
    ("formula", "family", "name", "value"),
    [
        ("y ~ x", "gaussian", "x", 0),
        ("y ~ x", "gaussian", "sigma", 0.4),
        ("y ~ x", "negative_binomial", "theta", 1000),
        ("y ~ x", "zero_inflated_poisson", "zero_prob", 0.001),
        ("y ~ x + (1 | site)", "gaussian", "sigma", 3),
    ],
)
def test_a_constant_that_the_data_contradict_is_warned_of(formula, family, name, value):
    model = br.Model(formula, simulated(family, rows=400), family, priors={name: br.Constant(value)})
    with (
        unwarned(br.ConvergenceWarning),
        pytest.warns(br.PriorWarning, match=f"{name}: the prior fixes it at {value},"),
    ):
        model.sample(200, seed=1)


@pytest.mark.parametrize(
    ("formula", "family", "truth", "priors"),
    [
        ("y ~ x + g", "gaussian", "gaussian", {"x": "constant(0.5)", "sigma": "constant(0.8)"}),
        ("y ~ x + g", "negative_binomial", "poisson", {"theta": "constant(1e6)"}),
        ("y ~ x + g", "student", "gaussian", {"nu": "constant(1e6)"}),
        ("y ~ x + g", "zero_inflated_poisson", "poisson", {"zero_prob": "constant(1e-9)"}),
        ("y ~ x + g + (1 | site)", "gaussian", "gaussian", {"sd(site)": "constant(1e-6)"}),
    ],
)
def test_a_constant_that_is_true_or_that_the_data_cannot_judge_is_not(formula, family, truth, priors):
    for seed in range(4):
        with unwarned(br.ConvergenceWarning), unwarned(br.DataWarning):
            br.Model(formula, simulated(truth, seed=seed), family, priors=priors).sample(100, 1, seed=1)


def test_a_constant_is_judged_where_the_estimate_is_at_an_end_of_its_range():
    counts = {"y": np.random.default_rng(0).binomial(10, 0.5, 100)}  # Less scattered than any negative binomial.
    with pytest.warns(br.PriorWarning, match="theta: the prior fixes it at 1, the data alone put it at an end"):
        br.Model("y ~ 1", counts, "negative_binomial", priors={"theta": "constant(1)"}).sample(seed=1)
    br.Model("y ~ 1", counts, "negative_binomial", priors={"theta": "constant(1000)"}).sample(seed=1)


def test_a_constant_that_tells_aliased_columns_apart_is_no_conflict():
    with unwarned(br.PriorWarning):
        posterior = br.Model("y ~ x + I(2 * x)", DATA, priors={"x": "constant(1)"}).sample(seed=1)
    assert "conflict" not in repr(posterior)


def test_known_standard_errors_beside_an_effect_for_each_row_raise_no_alarm():
    for seed in range(4):
        rng = np.random.default_rng(seed)
        errors = rng.uniform(0.1, 0.5, 15)
        studies = pd.DataFrame({"y": rng.normal(1, np.hypot(errors, 0.3)), "w": errors**-2, "study": range(15)})
        with unwarned(br.ConvergenceWarning), unwarned(br.DataWarning):
            br.Model("y ~ 1 + (1 | study)", studies, priors={"sigma": "constant(1)"}, weights="w").sample(100, seed=1)
