"""Conflicts that no standard error shows: the likelihood is flat on one side of the estimate and steep on the other."""

import numpy as np
import pytest
from support import unwarned

import bayesreg as br
from bayesreg.analysis.held_parameters import _log_mass

QUINE, BIKES, SLEEP = map(br.datasets.load, ["quine", "bikes", "sleepstudy"])
ZEROS = "Days ~ Eth", QUINE, "zero_inflated_negative_binomial"
TAILS = "rides ~ temp", BIKES, "student"
SLOPES = "Reaction ~ Days + (Days | Subject)", SLEEP, "gaussian"


def sample(arguments, priors):
    with unwarned(br.ConvergenceWarning):
        br.Model(*arguments, priors=priors).sample(100, chains=1, seed=1)


@pytest.mark.parametrize(
    ("arguments", "name", "wrong", "plausible"),
    [
        (ZEROS, "zero_prob", "constant(0.8)", "constant(0.0001)"),
        (ZEROS, "zero_prob", "beta(800, 200)", "beta(2, 2)"),
        (TAILS, "nu", "constant(1)", "constant(1000)"),
        (SLOPES, "cor(Subject)", "constant(-0.99)", "constant(-0.55)"),
    ],
)
def test_a_gross_conflict_is_named_and_a_plausible_prior_is_not(arguments, name, wrong, plausible):
    with pytest.warns(br.PriorWarning, match=rf"conflict with the data\. {name[:2]}"):
        sample(arguments, {name: wrong})
    sample(arguments, {name: plausible})


def test_the_ratio_is_that_of_the_profile_likelihood():
    from scipy import optimize, stats

    def profile(nu):
        def loss(b):
            return -stats.t.logpdf(BIKES.rides, nu, 1e3 * b[0] + 100 * b[1] * BIKES.temp, np.exp(b[2])).sum()

        return -optimize.minimize(loss, [1.6, 1.2, 6.5]).fun

    spec = br.Model(*TAILS)._spec
    low, high = (_log_mass(spec, [3], np.array([0, 0, 1, nu])) for nu in (3.0, 30.0))
    assert high - low == pytest.approx(profile(30) - profile(3), abs=0.5)  # Integrating is not quite maximising.
