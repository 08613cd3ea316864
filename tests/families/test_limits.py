"""A formula can take a family's parameter far towards the end of its range, where the family becomes another."""

import numpy as np
import pytest
from scipy import stats

from bayesreg.bayes.kernel import densities
from bayesreg.bayes.kernel.target import Factor, LinearInput, Target, Whitening
from bayesreg.families import make_family
from bayesreg.families.response import Response


@pytest.mark.parametrize("log_size", [25.0, 40.0, 80.0])
@pytest.mark.parametrize(
    ("name", "varying", "others", "limit"),
    [
        ("student", "nu", [1.0], stats.norm(0.5).logpdf(3)),
        ("negative_binomial", "theta", [], stats.poisson(np.exp(0.5)).logpmf(3)),
    ],
)
def test_a_huge_parameter_gives_the_limiting_density(name, varying, others, limit, log_size):
    family, point = make_family(name, None), np.array([0.5, log_size, *others])
    in_numpy = family.at(np.array([0.5]), [*others, np.exp([log_size])], Response()).log_density(np.array([3.0]))
    inputs, count = [LinearInput([0]), LinearInput([1])], len(point)
    factor = Factor(densities.likelihood(family, [varying], []), [3.0], inputs, shared=range(2, count))
    target = Target([factor], np.full(count, -np.inf), np.full(count, np.inf))
    (value,), (gradient,) = target.whitened(Whitening(np.zeros(count), np.eye(count))).evaluate(point[None])
    assert [in_numpy[0], value, gradient[1]] == pytest.approx([limit, limit, 0], abs=1e-8)
