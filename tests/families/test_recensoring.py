"""Simulated outcomes are hidden as the study would have hidden them."""

import numpy as np
import pytest
from scipy import stats

from bayesreg.families import FAMILIES
from bayesreg.families.censoring import CensoredFamily
from bayesreg.families.response import EXACT, INTERVAL, LEFT, RIGHT, Response


def observe(outcomes, y, kinds, family="gaussian", **columns):
    seen = Response(np.array(y, dtype=float), censoring=np.array(kinds, dtype=float), **columns)
    censored = CensoredFamily(FAMILIES[family], np.unique(kinds))
    return censored.observe(np.array(outcomes, dtype=float), seen, np.random.default_rng(0))


def test_fixed_limits_come_out_as_they_are():
    real, simulated = np.split(np.random.default_rng(1).normal(size=(21, 60)), [1])
    found = observe(simulated, np.clip(real[0], -0.5, 1), 1.0 * (real[0] > 1) - (real[0] < -0.5))
    np.testing.assert_array_equal(found.y, np.clip(simulated, -0.5, 1))
    np.testing.assert_array_equal(found.censoring, 1.0 * (simulated > 1) - (simulated < -0.5))


def test_a_count_at_a_right_limit_is_exact_and_at_a_left_one_is_not():
    found = observe(np.arange(7)[:, None] + np.zeros(4), [1, 2, 4, 4], [LEFT, EXACT, EXACT, RIGHT], "poisson")
    assert (found.y.T == [1, 1, 2, 3, 4, 4, 4]).all()
    assert (found.censoring.T == [LEFT, LEFT, EXACT, EXACT, EXACT, RIGHT, RIGHT]).all()


@pytest.mark.parametrize("side", [RIGHT, LEFT])
@pytest.mark.parametrize(
    ("frequencies", "chances"), [(1.0, [1 / 4, 3 / 8, 3 / 8]), (np.array([1.0, 3, 1, 1, 1]), [1 / 2, 1 / 4, 1 / 4])]
)
def test_an_exact_row_draws_its_limit_from_the_reverse_kaplan_meier(side, frequencies, chances):
    y, kinds = side * np.arange(1, 6), side * np.array([0, 1, 0, 1, 0])
    found = side * observe(np.full((4000, 5), side * 9), y, kinds, frequencies=frequencies).y
    assert (found[:, [1, 3, 4]] == [2, 4, 9]).all()
    assert set(found[:, 2]) == {4, 9}
    counts = [np.sum(found[:, 0] == limit) for limit in (2, 4, 9)]
    assert stats.chisquare(counts, 4000 * np.array(chances)).pvalue > 1e-5


def test_a_row_that_has_not_entered_is_not_at_risk_of_censoring():
    found = observe(np.full((50, 4), 9), [1, 2, 4, 5], [0, 1, 0, 1], lower=np.array([0.0, 0, 3, 3]))
    assert (found.y == [2, 2, 5, 5]).all()


def test_shared_brackets_come_out_as_they_are():
    outcomes = np.array([5, 15, 20, 35, 70])[:, None] + np.zeros(4)
    found = observe(
        outcomes, [10, 10, 20, 50], [LEFT, INTERVAL, INTERVAL, RIGHT], interval_end=np.array([0, 20, 50, 0])
    )
    assert (found.censoring.T == [LEFT, INTERVAL, INTERVAL, INTERVAL, RIGHT]).all()
    assert (found.y.T == [10, 10, 10, 20, 50]).all()
    assert (found.interval_end[1:4].T == [20, 20, 50]).all()


def test_rows_that_were_looked_at_once_keep_that_time():
    found = observe([5, 0, 1], [1, 2, 3], [LEFT, RIGHT, LEFT])
    assert found.y.tolist() == [1, 2, 3]
    assert found.censoring.tolist() == [RIGHT, LEFT, LEFT]


def test_censoring_of_every_kind_at_once_is_not_informative():
    """Then a rank drawn within what each row shows is uniform."""
    rng = np.random.default_rng(2)
    y, outcomes = rng.normal(size=40), rng.normal(size=(500, 40))
    found = observe(outcomes, y, rng.choice([-1, 0, 1, 2], 40), interval_end=y + rng.exponential(size=40))
    family = CensoredFamily(FAMILIES["gaussian"], [])
    low, high = family.at(np.zeros(40), [1.0], found).rank_range(found.y)
    assert np.all((low <= stats.norm.cdf(outcomes) + 1e-12) & (stats.norm.cdf(outcomes) <= high + 1e-12))
    assert stats.kstest(rng.uniform(low, high).ravel(), "uniform").pvalue > 1e-5
