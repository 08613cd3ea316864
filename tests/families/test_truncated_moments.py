"""A truncated outcome's moments and draws, against sums and integrals of its own density."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

from bayesreg.families import FAMILIES
from bayesreg.families.known_errors import KnownErrorFamily
from bayesreg.families.response import Response
from bayesreg.families.truncation import TruncatedFamily
from tests.support import ERRORS

INF = np.inf
CASES = [
    ("gaussian", [1.5], -1, 2), ("gaussian", [1.5], 60, INF), ("gaussian", [1.5], -INF, -20),
    ("student", [1.5, 5.0], 1, INF), ("student", [1.5, 1.0], -3, 9), ("student", [1.5, 2.0], -3, 9),
    ("student", [1.5, 0.6], 2, 9), ("gamma", [3.0], 1, 4), ("gamma", [3.0], 40, INF), ("beta", [6.0], 0.1, 0.5),
    ("lognormal", [0.6], 2, INF), ("lognormal", [40.0], 1, 5), ("weibull", [1.7], 30, INF), ("weibull", [0.7], -INF, 2),
    ("poisson", [], 1, INF), ("poisson", [], 50, INF), ("poisson", [], -INF, 1), ("negative_binomial", [2.0], 1, INF),
    ("negative_binomial", [2.0], 3, 9), ("binomial", [], 1, INF), ("binomial", [], 2, 5),
    ("zero_inflated_poisson", [0.3], -INF, 3), ("hurdle_negative_binomial", [2.0, 0.3], -INF, 4),
    ("hurdle_lognormal", [0.6, 0.3], -INF, 2), ("hurdle_gamma", [3.0, 0.3], -INF, 2),
]  # fmt: skip


def truncated(name, parameters, lower, upper, shape=(1,)):
    family = FAMILIES[name]
    response = Response(trials=12.0 if family.takes_trials else 1.0, lower=float(lower), upper=float(upper))
    return TruncatedFamily(family).at(np.full(shape, 0.4), list(map(np.float64, parameters)), response)


def moments(outcome):
    lower, upper = max(outcome.response.lower, outcome.support[0]), outcome.response.upper
    if outcome.discrete:
        y = np.arange(lower, min(upper, 12 if outcome.family.takes_trials else 400) + 1)
        return [np.exp(outcome.log_density(y)) @ y**k for k in (1, 2)]
    return [
        integrate.quad(lambda y, k=k: y**k * np.exp(outcome.log_density(np.array([y])))[0], lower, upper)[0]
        for k in (1, 2)
    ]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_moments_and_draws_are_those_of_the_density(case):
    outcome = truncated(*case)
    mean, square = moments(outcome)
    assert_allclose(outcome.expected(), mean, rtol=1e-5)
    assert_allclose(outcome.variance(), square - mean**2, rtol=1e-4)
    assert_allclose(outcome.mean() * outcome.response.trials, mean, rtol=1e-5)
    ahead, behind = (outcome.at(outcome.eta + step).expected() for step in (0.01, -0.01))
    assert_allclose(outcome.expected_slope(), (ahead - behind) / 0.02, rtol=1e-3)

    drawn = truncated(*case, shape=(40, 50)).simulate(np.random.default_rng(0))
    assert np.all((case[2] <= drawn) & (drawn <= case[3]))
    assert abs(drawn.mean() - mean) < ERRORS * np.sqrt((square - mean**2) / drawn.size)


def test_a_family_with_no_closed_form_has_moments_from_its_quantiles():
    outcome = truncated("gamma", [3.0], 1, INF)
    assert_allclose(outcome._moments_of_quantiles(), [outcome.expected(), outcome.variance()], rtol=1e-6)


def test_each_row_has_its_own_bounds_and_known_error():
    errors, lower = np.array([[0.5], [1.0], [2.0]]), np.array([[-INF], [0.0], [30.0]])
    family = TruncatedFamily(KnownErrorFamily(FAMILIES["gaussian"], keeps_sigma=False))
    outcome = family.at(np.zeros((3, 4)), [], Response(errors=errors, lower=lower))
    expected = stats.truncnorm(lower / errors + np.zeros(4), INF, scale=errors)
    assert_allclose(outcome.mean(), expected.mean(), atol=1e-9)
    assert_allclose(outcome.variance(), expected.var(), rtol=1e-6)
    assert_allclose(outcome.quantile(0.3), expected.ppf(0.3), rtol=1e-9)
    assert np.all(outcome.simulate(np.random.default_rng(0)) >= lower)


@pytest.mark.parametrize(("case", "end"), [(("weibull", [900.0], 5, INF), 5), (("gaussian", [1e-9], -3, -2), -2)])
def test_bounds_that_are_out_of_reach_hold_the_outcome_at_the_nearer(case, end):
    outcome = truncated(*case)
    assert outcome.mean() == outcome.simulate(np.random.default_rng(0)) == end
    assert outcome.variance() == 0
    assert outcome.cdf(np.array([end - 0.1, end + 0.1])).tolist() == [0, 1]


def test_heavy_tails_that_are_left_open_have_no_moments():
    assert truncated("student", [1.0, 1.5], 0, INF).variance() == INF
    assert truncated("student", [1.0, 0.8], -INF, 0).mean() == -INF
