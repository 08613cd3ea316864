"""Average slopes against derivatives worked out by hand, and contrasts against differences of predictions."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from support import FAMILY_LINKS, simulated, unwarned

import bayesreg as br
from bayesreg.analysis import slopes
from bayesreg.design.functions import CONTRASTS, FUNCTIONS

DATA = simulated(rows=60)
# Whole numbers, so that many rows lie exactly on a step or a kink.
WHOLE = DATA.assign(x=np.resize(np.arange(-4.0, 11), 60))
X, Z = WHOLE.x.to_numpy(), WHOLE.z.to_numpy()


def test_marginal_effects_match_statsmodels():
    data = simulated("binomial").assign(d=lambda frame: (frame.z > 0) * 1)
    model = br.Model("y ~ x + d", data, "binomial")
    theirs = smf.logit("y ~ x + d", data).fit(disp=False).get_margeff(dummy=True)
    ours = model.glm().marginal_effects()
    assert list(ours.index) == [("x", "slope"), ("d", "1 - 0")]
    assert_allclose(ours.estimate, theirs.margeff, rtol=1e-6)
    assert_allclose(ours.std_error, theirs.margeff_se, rtol=1e-5)
    for result in (model.bootstrap(seed=1), model.sample(seed=1)):
        assert_allclose((result.marginal_effects() - ours).div(ours.std_error, axis=0), 0, atol=0.35)


def test_marginal_effects_go_through_powers_interactions_and_levels():
    fit = br.Model("y ~ x * g + I(x^2)", DATA).ols()
    b, effects = fit.tidy().estimate, fit.marginal_effects().estimate
    slope = b["x"] + 2 * b["I(x^2)"] * DATA.x.mean() + (b["x:g[T.b]"] + b["x:g[T.c]"]) / 3
    assert_allclose(
        effects, [slope, *(b[f"g[T.{level}]"] + b[f"x:g[T.{level}]"] * DATA.x.mean() for level in "bc")], rtol=1e-7
    )
    assert fit.marginal_effects("x", values=[-1, 1]).estimate["x", "1 - -1"] == pytest.approx(
        2 * (slope - 2 * b["I(x^2)"] * DATA.x.mean())
    )
    with pytest.raises(br.BayesregError, match="no slope"):
        br.Model("y ~ I(x > 0)", DATA).ols().marginal_effects("x")


@pytest.mark.parametrize(
    ("term", "derivative"),
    [
        *((step, 0) for step in ("ifelse(x >= 3, 1, 0)", "floor(x / 2)", "sign(x)", "round(x / 2)", "ceiling(x / 3)")),
        *((step, 0) for step in ("as.integer(x / 4)", "I(x > 2)", "I(x %/% 4)", "factor(x > 2)", "I(1 * (x == 0))")),
        *((step, 0) for step in ("I(x %in% c(1, 2))", "ifelse(x > 1, 'a', 'b')", "poly(floor(x / 3), 1)", "I(!x)")),
        ("exp(sign(x)):z", 0),
        ("I(x %% 4)", 1),
        ("I(x * floor(x / 2))", np.floor(X / 2)),
        ("x:sign(x - 3)", np.sign(X - 3)),
        ("I((x - 3) * (x >= 3))", X >= 3),
        ("ifelse(x > 0, log(x), 0)", (X > 0) / np.maximum(X, 1)),
        ("ifelse(no = x^2, yes = ifelse(x < -2, z, -x), test = x < 2)", np.where(X < 2, -1.0 * (X >= -2), 2 * X)),
        ("abs(x - 3)", np.sign(X - 3)),
        ("pmax(x - 3, 0):z", np.heaviside(X - 3, 0.5) * Z),
        ("abs(pmin(x, 0))", -np.heaviside(-X, 0.5)),
        ("pmin(pmax(x, -4), 5)", np.heaviside(5 - X, 0.5)),  # At the lowest x, only the side with data counts.
        ("sqrt(pmax(x - 0.5, 0))", (X > 0) * 0.5 / np.sqrt(np.abs(X - 0.5))),
        ("log(x + 4.000001)", 1 / (X + 4.000001)),
        ("sin(1e5 * x)", 1e5 * np.cos(1e5 * X)),
        ("I((x - mean(x))^2 / sd(x))", 2 * (X - X.mean()) / X.std(ddof=1)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_row_has_the_slope_of_the_piece_that_it_lies_in(term, derivative):
    fit = br.Model(f"y ~ x + {term}", WHOLE).ols()
    gradient = np.array([0, 1, np.mean(derivative)])
    found = fit.marginal_effects("x").loc["x", "slope"]
    assert found.estimate == pytest.approx(gradient @ fit.tidy().estimate[:3], rel=1e-8)
    assert found.std_error == pytest.approx(np.sqrt(gradient @ fit.covariance().to_numpy() @ gradient), rel=1e-6)


def differenced(result, data, **options):
    """The average slope where no row is near a step."""
    above, below = (result.predict(data.assign(x=data.x + step), **options).estimate for step in (1e-6, -1e-6))
    return (above - below).mean() / 2e-6


@pytest.mark.parametrize(
    "term",
    [
        *(f"{function}(x / 10 + 0.5)" for function in slopes._DERIVATIVES),
        *("log(x + 5, 3)", "power(2, x)", "I((x + 5)^x)", "I(z / (x + 5))", "I(-x * z)", "I(9 %% (x + 5))"),
        *("scale(x^3)", "poly(x, 3)", "poly(degree = 2, x = exp(x), raw = TRUE)", "ns(x, 4):g", "bs(abs(x), 5)"),
        *("bs(x, knots = 0, degree = 1)", "poly(x, 2):poly(z, 2)", "x:log(x + 5):g", "z + offset(x^2 + floor(x))"),
    ],
)
def test_smooth_terms_have_the_slope_of_the_predictions(term):
    fit = br.Model(f"y ~ {term}", DATA).ols()
    assert fit.marginal_effects("x").estimate.item() == pytest.approx(differenced(fit, DATA), rel=1e-5)


def test_every_function_of_a_formula_has_a_rule_for_its_slope():
    ruled = {*slopes._DERIVATIVES, *slopes._FLAT, *slopes._KINKED, *slopes._POLYNOMIAL_PIECES, "ifelse", "log", "power"}
    assert set(FUNCTIONS) - ruled <= set(CONTRASTS)


@pytest.mark.parametrize(("family", "link"), FAMILY_LINKS)
def test_a_slope_between_steps_goes_through_every_link(family, link):
    data = simulated(family, link).assign(x=lambda frame: frame.x.round())
    fit = br.Model("y ~ x + ifelse(x >= 1, 1, 0) + offset(floor(x) / 10)", data, family, link).glm()
    held = data.assign(step=1.0 * (data.x >= 1), known=data.x / 10)
    twin = br.Model("y ~ x + step + offset(known)", held, family, link).glm()
    assert fit.marginal_effects("x").estimate.item() == pytest.approx(differenced(twin, held), rel=1e-5)


@pytest.mark.parametrize("left", ["log(v)", "log10(v + 1)", "sqrt(v)"])
def test_a_slope_in_the_outcomes_own_units(left):
    data = DATA.assign(v=1e4 * np.exp(DATA.y))
    fit = br.Model(f"{left} ~ x + floor(x)", data).ols()
    found = fit.marginal_effects("x", back_transform=True).estimate.item()
    assert found == pytest.approx(differenced(fit, data, back_transform=True), rel=1e-6)


def test_a_slope_at_dose_zero_does_not_depend_on_the_largest_dose():
    dose = np.repeat([0, 1, 2, 4, 1e7], 20)
    data = {"x": dose, "y": np.arange(100) % 20 < np.repeat([3, 8, 12, 18, 20], 20)}
    with unwarned():
        fit = br.Model("y ~ x", data, "binomial").glm()
    chance = fit.predict().estimate
    assert fit.marginal_effects().estimate.item() == pytest.approx(
        np.mean(chance * (1 - chance)) * fit.tidy().estimate.x
    )


@pytest.mark.parametrize(
    "right",
    [
        *("floor(x / 2)", "z * sign(x)", "factor(floor(x / 5))", "factor(x > 0)", "ifelse(x > 2, z, 0)"),
        *("I(x - x %% 5)", "z + offset(round(x))", "ns(round(x), 2)", "pmax(ceiling(x), 0)"),
    ],
)
def test_a_column_that_acts_only_through_steps_has_contrasts_but_no_slope(right):
    fit = br.Model(f"y ~ {right}", WHOLE).ols()
    with pytest.raises(br.BayesregError, match=r"'x' only by steps.*values=\[a, b\]"):
        fit.marginal_effects("x")
    low, high = (fit.predict(WHOLE.assign(x=x)).estimate.mean() for x in (-1, 7))
    assert fit.marginal_effects("x", values=[-1, 7]).estimate.item() == pytest.approx(high - low)


@pytest.mark.parametrize("term", ["sqrt(x + 4)", "sqrt(abs(x))", "sqrt(pmax(x, 0))", "I(sign(x) * (x + 4)^0.3)"])
def test_an_infinite_slope_is_refused(term):
    with pytest.raises(br.BayesregError, match="infinite in 4 rows"):
        br.Model(f"y ~ {term}", WHOLE).ols().marginal_effects("x")


def test_a_number_that_is_a_factor_anywhere_gets_contrasts():
    fit = br.Model("y ~ factor(x) + x:z", DATA.assign(x=np.resize([4, 6, 8], 60))).ols()
    assert list(fit.marginal_effects("x").index) == [("x", "6 - 4"), ("x", "8 - 4")]


def test_steps_in_a_group_term_leave_each_groups_slope():
    data = simulated(group_sd=1).assign(x=lambda frame: frame.x.round())
    with unwarned():
        posterior = br.Model("y ~ x + (x + sign(x) || site)", data).sample(200, seed=1)
    own = posterior.group_effects().estimate.xs("x", level="term")["site"]
    expected = posterior.tidy().estimate.x + own[data.site.astype(str)].mean()
    assert posterior.marginal_effects("x").estimate.item() == pytest.approx(expected)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "binomial"])
@pytest.mark.parametrize("complete", [True, False])
def test_the_contrast_of_a_column_that_also_groups_is_that_of_the_predictions(family, complete):
    data = simulated(family, rows=240, group_sd=0.5).assign(site=np.arange(240) // 30)
    data = data if complete else data.query("not (site < 3 and g == 'b') and not (site == 5 and g == 'a')")
    with unwarned():
        posterior = br.Model("y ~ x + g + (1 | site/g)", data, family).sample(200, seed=1)
    a, b, c = (posterior.predict_draws(data.assign(g=level)).to_numpy().mean(axis=1) for level in "abc")
    expected = [[gap.mean(), gap.std(ddof=1), *np.quantile(gap, [0.025, 0.975])] for gap in (b - a, c - a)]
    pd.testing.assert_frame_equal(posterior.marginal_effects("g"), posterior.marginal_effects().loc[["g"]])
    assert_allclose(posterior.marginal_effects("g"), expected)
    with pytest.raises(br.BayesregError, match="group_effects"):
        posterior.marginal_effects("site")


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("groups", [False, "site", True])
def test_groups_are_left_out_of_an_effect_as_they_are_of_a_prediction(family, groups):
    data = simulated(family, group_sd=0.5).assign(day=np.arange(200) % 7)
    with unwarned():
        posterior = br.Model("y ~ x + g + (x | site) + (x | day) + (1 | site:g)", data, family).sample(50, 1, seed=1)

    def mean(**changes):
        return posterior.predict_draws(data.assign(**changes), groups=groups).to_numpy().mean(axis=1)

    effects = posterior.marginal_effects(groups=groups, point="mean")
    slope = (mean(x=data.x + 1e-5) - mean(x=data.x - 1e-5)) / 2e-5
    for row, draws in ((("x", "slope"), slope), (("g", "b - a"), mean(g="b") - mean(g="a"))):
        assert_allclose(effects.loc[row], [draws.mean(), draws.std(ddof=1), *np.quantile(draws, [0.025, 0.975])], 1e-6)


def test_a_typical_groups_slope_is_the_coefficient():
    with unwarned():
        posterior = br.Model("y ~ x + (x + z | site)", simulated(group_sd=0.5)).sample(50, 1, seed=1)
    effects = posterior.marginal_effects(groups=False)
    assert_allclose(effects.loc["x", "slope"], posterior.tidy().loc["x", effects.columns].astype(float))
    assert_allclose(effects.loc["z", "slope"], 0)
    with pytest.raises(br.BayesregError, match="groups= takes"):
        posterior.marginal_effects(groups="sight")
