"""The distributions of categories, times, hurdles and wrapped families, against SciPy's."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose
from outcomes import KINDS, SLOW
from scipy import special, stats
from support import ERRORS, FAMILY_LINKS

from bayesreg.bayes.kernel import incomplete
from bayesreg.families import FAMILIES, make_family, tails
from bayesreg.families.response import Response

every_kind = pytest.mark.parametrize("kind", [*KINDS, *SLOW], ids=str)
compiled_gamma = numba.njit(lambda shape, log_x: incomplete.gamma_log_odds(shape, log_x))
compiled_beta = numba.njit(lambda a, b, logit_x: incomplete.beta_log_odds(a, b, logit_x))


def true_distribution(kind, data):
    spec = kind.model(data=data)._spec
    return spec, spec.distribution(np.array([kind.truth[name] for name in spec.labels]))


def test_the_lists_of_families_and_links_under_test_are_complete():
    tested = [*FAMILY_LINKS, *((kind.family, kind.link) for kind in KINDS)]
    tested += [("beta_binomial", "probit"), ("beta_binomial", "cloglog")]  # They enter just as the binomial's do.
    offered = {(name, link.name) for name, family in FAMILIES.items() for link in family.links}
    assert offered == {(name, make_family(name, link).link.name) for name, link in tested}


@every_kind
def test_the_likelihood_is_scipys(kind):
    data = kind.data()
    spec, ours = true_distribution(kind, data)
    assert_allclose(ours.log_density(spec.y), kind.score(data, data.eta.to_numpy()), rtol=1e-8, atol=1e-9)


@every_kind
def test_the_ranks_of_independently_simulated_rows_are_uniform(kind):
    spec, ours = true_distribution(kind, kind.data(rows=3000))
    assert stats.kstest(np.random.default_rng(1).uniform(*ours.rank_range(spec.y)), "uniform").pvalue > 1e-4


@every_kind
def test_simulation_has_the_stated_mean_variance_and_cdf(kind):
    _, ours = true_distribution(kind, kind.data())
    one_row = ours[[7]]
    y = ours[np.full(20_000, 7)].simulate(np.random.default_rng(0))
    assert abs(y.mean() - one_row.expected()[0]) < ERRORS * stats.sem(y)
    if kind.family != "student":  # Its squares have no variance to take an error from.
        assert abs(y.var() - one_row.variance()[0]) < ERRORS * stats.sem((y - y.mean()) ** 2) + 1e-3 * y.var()
    for point in np.quantile(y, [0.05, 0.4, 0.9], method="nearest"):
        assert abs(np.mean(y <= point) - one_row.cdf(np.array([point]))[0]) < ERRORS * 0.5 / np.sqrt(len(y))


@pytest.mark.parametrize("shape", [0.01, 0.5, 3.0, 400.0, 1e6])
def test_the_incomplete_gamma_function_keeps_both_tails(shape):
    theirs = stats.gamma(shape)
    for x in [*theirs.ppf([1e-3, 0.3, 0.5, 0.9]), theirs.isf(1e-200), max(theirs.ppf(1e-200), 1e-250)]:
        expected = theirs.logcdf(x) - theirs.logsf(x)
        for ours in (tails.gamma_log_odds, compiled_gamma):
            assert ours(shape, np.log(x)) == pytest.approx(expected, rel=1e-7, abs=1e-7)


@pytest.mark.parametrize(("a", "b"), [(0.05, 0.5), (2.0, 0.5), (3.0, 40.0), (900.0, 700.0), (1e6, 4.0)])
def test_the_incomplete_beta_function_keeps_both_tails(a, b):
    theirs = stats.beta(a, b)
    for x in theirs.ppf([1e-8, 1e-3, 0.3, 0.5, 0.9, 1 - 1e-3]):
        expected = np.log(special.betainc(a, b, x)) - np.log(special.betaincc(a, b, x))
        for ours in (tails.beta_log_odds, compiled_beta):
            assert ours(a, b, special.logit(x)) == pytest.approx(expected, rel=1e-7, abs=1e-7)


def test_a_tail_too_small_for_a_float_still_has_its_log():
    assert tails.gamma_log_odds(1.0, np.log(5000.0)) == pytest.approx(5000)
    assert tails.beta_log_odds(2000.0, 1.0, 0.0) == pytest.approx(-2000 * np.log(2), rel=1e-6)


@pytest.mark.parametrize("trials", [12, 1500, 40_000])
@pytest.mark.parametrize("phi", [0.7, 30.0, 1e6])
def test_the_beta_binomials_cdf_at_any_number_of_trials(trials, phi):
    theirs = stats.betabinom(trials, 0.3 * phi, 0.7 * phi)
    cumulative = np.cumsum(theirs.pmf(np.arange(trials + 1)))
    y = np.searchsorted(cumulative, [0.1, 0.5, 0.8])
    ours = make_family("beta_binomial", None).at(np.full(3, special.logit(0.3)), [phi], Response(trials=float(trials)))
    assert_allclose(ours.cdf(y * 1.0), cumulative[y], atol=1e-7 if trials < 2000 else 3e-3)


@pytest.mark.parametrize("family", ["hurdle_poisson", "hurdle_negative_binomial"])
def test_a_hurdles_counts_are_ones_where_their_mean_is_tiny(family):
    kind = make_family(family, None)
    ours = kind.at(np.array([-30.0, -400.0]), [2.0, 0.25][-len(kind.parameters) :], Response())
    assert_allclose(ours.log_density(np.ones(2)), np.log(0.75), atol=1e-9)
    assert_allclose(ours.mean(), 0.75)
