"""Priors in models that have a formula for another parameter than the mean."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import simulated, unwarned

import bayesreg as br


def unequal(seed, rows=300):
    """y = 1 + 0.5 x, with log(sigma) = -0.2 + 0.4 z."""
    rng = np.random.default_rng(seed)
    x, z, noise = rng.normal(size=(3, rows))
    data = {"x": x, "z": z, "g": np.resize(list("abc"), rows), "site": np.arange(rows) // 25 + 100 * seed}
    return pd.DataFrame(data | {"y": 1 + 0.5 * x + np.exp(-0.2 + 0.4 * z) * noise, "w": rng.uniform(1, 2, rows)})


EARLIER, LATER, FORMULA = unequal(1), unequal(2), "y ~ x; sigma ~ z + g"


def test_the_most_specific_name_wins_within_each_predictor():
    written = {"*": 1, "sigma_*": 2, "sigma_g": 3, "sigma_g[T.c]": 4, "sigma_Intercept": 5, "sigma_sd(site)": 6}
    formula = "y ~ x + g + (1 | site); sigma ~ z + g + (1 | site)"
    priors = br.Model(formula, LATER, priors={name: br.Normal(0, sd) for name, sd in written.items()}).priors
    names = ["g[T.b]", "sigma_z", "sigma_g[T.b]", "sigma_g[T.c]", "sigma_Intercept", "sd(sigma_Intercept|site)"]
    assert [priors[name].sd for name in names] == [1, 2, 3, 4, 5, 6]
    assert priors["sd(Intercept|site)"].kind == "exponential"


@pytest.mark.parametrize(
    ("formula", "name", "words"),
    [
        (FORMULA, "sigma", "has a formula.*'sigma_Intercept'"),
        ("y ~ x + sigma; sigma ~ z", "sigma", "has a formula"),
        (FORMULA, "sigma_G", "Did you mean 'sigma_g'"),
        ("y ~ x", "sigma_*", "sigma has no formula"),
        ("y ~ x", "sigma_Intercept", "sigma has no formula"),
        ("y ~ x; sigma ~ 0 + g", "sigma_Intercept", "formula for sigma has no intercept"),
    ],
)
def test_a_name_that_matches_nothing_is_explained(formula, name, words):
    with pytest.raises(br.PriorError, match=words):
        br.Model(formula, LATER.assign(sigma=LATER.w), priors={name: "normal(0, 1)"})


@pytest.mark.parametrize("fit", [lambda m: m.glm(), lambda m: m.bootstrap(300, seed=1), lambda m: m.sample(seed=1)])
def test_every_method_passes_on_every_predictor(fit, tmp_path):
    result = fit(br.Model(FORMULA, EARLIER))
    model = br.Model(FORMULA, LATER, priors=result.to_priors().save(tmp_path / "p.toml"))
    assert_allclose(model.priors.tidy().iloc[:, :2], result.tidy().iloc[:, :2], rtol=1e-6)
    assert list(model.priors.correlation()) == list(result.tidy().index)
    assert_allclose(model.prior_worth().rows, 300, rtol=0.5)


def test_an_intercept_and_a_whole_term_are_replaced_within_their_own_predictor():
    priors = br.Model("y ~ x + g; sigma ~ z + g", EARLIER).glm().to_priors()
    changed = priors | {"sigma_centered_intercept": "normal(0, 1)", "sigma_g": "normal(0, 1)"}
    assert set(priors) - set(changed) == {"sigma_Intercept", "sigma_g[T.b]", "sigma_g[T.c]"}
    assert set(priors) - set(priors | {"centered_intercept": "normal(0, 1)"}) == {"Intercept"}


@pytest.mark.parametrize("joint", [True, False])
@pytest.mark.parametrize(("family", "name"), [("gaussian", "sigma"), ("zero_inflated_poisson", "zero_prob")])
def test_a_formula_of_only_an_intercept_is_converted_exactly(family, name, joint):
    formulas = ["y ~ x", f"y ~ x; {name} ~ 1"]
    priors = [br.Model(formula, simulated(family), family).glm().to_priors(joint=joint) for formula in formulas]
    for formula, expected, other in zip(formulas, priors, priors[::-1], strict=True):
        found = br.Model(formula, simulated(family, seed=1), family, priors=other).priors.tidy()
        assert_allclose(found.iloc[:, :4], expected.tidy().iloc[:, :4], atol=2 / 200)  # Least squares divides by n - 2.


@pytest.mark.parametrize("joint", [True, False])
@pytest.mark.parametrize(
    ("before", "after", "weights"),
    [
        ("", "; sigma ~ z", None),
        ("", "; sigma ~ (1 | site)", None),
        ("; sigma ~ z", "", None),
        ("; sigma ~ z", "; sigma ~ z + g", None),
        ("; sigma ~ z + g", "; sigma ~ z", None),
        ("; sigma ~ z", "; sigma ~ z + offset(w)", None),
        ("; sigma ~ g", "; sigma ~ 0 + g", None),
        ("; sigma ~ z", "; sigma ~ z", "w"),
    ],
)
def test_another_formula_for_sigma_keeps_only_the_means_priors(before, after, weights, joint):
    priors = br.Model(f"y ~ x{before}", EARLIER).glm().to_priors(joint=joint).widen(2)
    with pytest.warns(br.PriorWarning) as caught:
        model = br.Model(f"y ~ x{after}", LATER, priors=priors, weights=weights)
    assert "default prior is used for 'sigma'" in str(caught[0].message)
    found, defaults = model.priors.tidy().iloc[:, :4], model.with_priors(None).priors.tidy().iloc[:, :4]
    assert_allclose(found[:2], priors.tidy().iloc[:2, :4])
    pd.testing.assert_frame_equal(found[2:], defaults[2:])


@pytest.mark.parametrize("joint", [True, False])
@pytest.mark.parametrize("right", ["1", "z"])
def test_priors_written_for_a_new_formula_are_taken_without_a_warning(right, joint):
    written = {"sigma_centered_intercept": "normal(0, 2)", "sigma_*": "normal(0, 1)"}
    priors = br.Model("y ~ x", EARLIER).ols().to_priors(joint=joint) | written
    assert br.Model(f"y ~ x; sigma ~ {right}", LATER, priors=priors).priors["sigma_centered_intercept"].sd == 2


def test_a_model_that_fell_back_is_saved_and_passed_on(tmp_path):
    with pytest.warns(br.PriorWarning, match="another formula for 'sigma'"):
        model = br.Model(FORMULA, LATER, priors=br.Model("y ~ x", EARLIER).ols().to_priors())
    loaded = br.load(model.sample(seed=1).save(tmp_path / "fit.bayesreg"))
    assert "600 rows" in repr(loaded.to_priors())
    assert list(model.with_priors(model.priors).priors) == list(model.priors)


@pytest.mark.parametrize(
    ("family", "before", "after", "words"),
    [
        ("gaussian", "y ~ x; sigma ~ z", "y ~ x + g; sigma ~ z", "lacked 'g'.*cannot be converted"),
        ("gaussian", "y ~ x + z; sigma ~ z", "y ~ x; sigma ~ z", "'z' matches no parameter"),
        ("gaussian", "y ~ x + sigma_z", "y ~ x; sigma ~ z", "a part of mu.*a part of sigma"),
        ("zero_inflated_poisson", "y ~ x", "y ~ x; zero_prob ~ x", "depends on zero_prob too"),
        ("zero_inflated_poisson", "y ~ x; zero_prob ~ x", "y ~ x", "depends on zero_prob too"),
    ],
)
def test_what_changes_the_means_coefficients_is_refused(family, before, after, words):
    priors = br.Model(before, simulated(family).eval("sigma_z = z"), family).glm().to_priors()
    with pytest.raises(br.PriorError, match=words):
        br.Model(after, simulated(family, seed=1), family, priors=priors)


def test_a_level_that_sigmas_formula_lacks_is_passed_on():
    first = br.Model(FORMULA, EARLIER).glm().to_priors()
    second = br.Model(FORMULA, LATER.query("g != 'b'"), priors=first).sample(seed=1).to_priors()
    assert set(second) == set(first)
    assert 0.7 < second["sigma_g[T.b]"].sd / first["sigma_g[T.b]"].sd < 1


@pytest.mark.parametrize("groups", ["", " + (1 | site)"])
def test_a_conflict_in_sigmas_formula_is_seen(groups):
    model = br.Model(f"y ~ x; sigma ~ z{groups}", LATER, priors={"sigma_z": "normal(-0.4, 0.05)"})
    with unwarned(br.ConvergenceWarning):
        with pytest.warns(br.PriorWarning, match=r"sigma_z: the prior says -0.4 ± 0.05, the data alone 0\.[34]"):
            posterior = model.sample(seed=1)
        assert posterior.sensitivity().reading["sigma_z"] == "prior and data both pull"
