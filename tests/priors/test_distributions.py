import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from support import assert_draws_agree, simulated

import bayesreg as br

AS_IN_STAN = {
    "normal(1, 2)": stats.norm(1, 2),
    "student_t(7, 1, 2)": stats.t(7, 1, 2),
    "cauchy(1, 2)": stats.cauchy(1, 2),
    "laplace(1, 2)": stats.laplace(1, 2),
    "uniform(-1, 3)": stats.uniform(-1, 4),
    "exponential(4)": stats.expon(scale=0.25),
    "gamma(3, 4)": stats.gamma(3, scale=0.25),
    "lognormal(1, 0.5)": stats.lognorm(0.5, scale=np.e),
    "beta(20, 30)": stats.beta(20, 30),
    "logit_normal(-1, 0.2)": stats.johnsonsb(5, 5),
}
DATA = simulated(rows=30)


@pytest.mark.parametrize("text", AS_IN_STAN)
def test_text_means_what_it_does_in_stan_and_is_cut_on_a_bounded_parameter(text):
    theirs = AS_IN_STAN[text]
    model = br.Model("y ~ x", DATA, priors={"x": text, "sigma": text})
    table, draws = model.priors.tidy(0.8), model.sample_prior(seed=1).draws()
    assert repr(model.priors["x"]) == text
    assert_allclose(table.loc["x", ["lower", "upper"]].astype(float), theirs.ppf([0.1, 0.9]))
    assert stats.kstest(draws["x"], theirs.cdf).pvalue > 1e-4
    assert stats.kstest(draws["sigma"], lambda v: 1 - theirs.sf(v) / theirs.sf(0)).pvalue > 1e-4
    if "cauchy" not in text:
        assert table.estimate["sigma"] == pytest.approx(
            theirs.expect(lb=max(0, theirs.support()[0]), conditional=True), rel=1e-4
        )


@pytest.mark.parametrize("text", [text for text in AS_IN_STAN if "cauchy" not in text])
def test_nuts_with_the_likelihood_off_draws_the_same_prior(text):
    theirs = AS_IN_STAN[text]
    prior = br.Model("y ~ x", DATA, priors={"x": text}).sample_prior(sampler="nutpie", seed=1)
    assert prior.diagnose().ok
    assert_draws_agree(prior.draws()[["x"]], [theirs.mean()], [theirs.std()], [theirs.ppf(0.025)], [theirs.ppf(0.975)])


NARROW = ["gamma(900, 4)", "lognormal(1, 0.03)", "beta(400, 900)", "logit_normal(-1, 0.05)", "fisher_z(0.5, 0.03)"]


@pytest.mark.parametrize("factor", [0.5, 3])
@pytest.mark.parametrize("text", [*list(AS_IN_STAN)[:5], *NARROW])
def test_widening_multiplies_the_spread_about_the_same_centre(text, factor):
    priors = br.Priors({"x": text})
    before, after = priors.tidy().iloc[0], priors.widen(factor).tidy().iloc[0]
    width = factor * (before.upper - before.lower)
    assert after.upper - after.lower == pytest.approx(width, rel=0.01 if text in NARROW else 1e-9)
    assert after.estimate == pytest.approx(before.estimate, abs=width * (0.03 if text in NARROW else 1e-9))


@pytest.mark.parametrize("text", ["exponential(4)", "gamma(3, 4)", "gamma(0.6, 4)", "beta(1, 100)", "beta(0.7, 30)"])
def test_widening_a_prior_that_leans_on_zero_multiplies_its_standard_deviation(text):
    priors = br.Priors({"x": text})
    assert priors.widen(3).tidy().std_error["x"] == pytest.approx(3 * priors.tidy().std_error["x"])


@pytest.mark.parametrize("factor", [3, 10, 1e6])
@pytest.mark.parametrize("text", ["gamma(3, 10)", "lognormal(-1, 0.6)", "beta(2, 5)", "logit_normal(-1, 0.8)"])
def test_widening_piles_no_mass_at_zero(text, factor):
    assert br.Priors({"x": text}).widen(factor).tidy(0.8).lower["x"] > 0.025


@given(
    st.floats(0.01, 0.5),
    st.floats(1.05, 1.9),
    st.floats(0.5, 0.99),
    st.sampled_from([br.Normal, br.Cauchy, br.Laplace, br.LogNormal, br.Gamma, br.Beta, br.LogitNormal, br.FisherZ]),
)
def test_a_statement_becomes_a_prior_with_that_interval(lower, ratio, level, kind):
    row = br.Priors({"x": kind.from_interval(lower, lower * ratio, level)}).tidy(level).iloc[0]
    assert_allclose([row.lower, row.upper], [lower, lower * ratio], rtol=1e-6)


def test_a_student_statement_needs_its_degrees_of_freedom():
    assert br.StudentT.from_interval(100, 200, nu=3).sd == pytest.approx(50 / stats.t.ppf(0.975, 3))
    with pytest.raises(br.PriorError, match="nu"):
        br.StudentT.from_interval(100, 200)


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("normal(0, -1)", "sd must be a positive number; got -1"),
        ("normal(nan, 1)", "finite"),
        ("normal(0)", r"normal\(mu, sd\)"),
        ("nromal(0, 1)", "Did you mean 'normal'"),
        ("half_normal(1)", "already cut"),
        ("normal(0, 1/2)", "plain numbers"),
        ("uniform(2, 1)", "below"),
        (3.0, "Expected a distribution"),
        ("lkj(2)", "only they do"),
        ("uniform(-2, -1)", "no mass"),
    ],
)
def test_an_invalid_prior_is_refused_by_name(value, words):
    with pytest.raises(br.PriorError, match=words) as caught:
        br.Model("y ~ x", DATA, priors={"sigma": value})
    assert "'sigma'" in str(caught.value)


def test_a_prior_without_a_mean_is_summarised_by_its_median():
    prior = br.Model("y ~ I(x + 5)", DATA, priors={"*": "cauchy(0, 1)"}).sample_prior(seed=1)
    table, draws = prior.tidy(), prior.draws()
    assert_allclose(table.estimate, [*draws.median()[:2], draws["sigma"].mean()])
    assert list(np.isinf(table.std_error)) == [True, True, False]
