"""Blocks and their transforms, against closed forms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import simulated

import bayesreg as br
from bayesreg.parts.transforms import Bounds, CorrelationMatrix

SEEDS = st.integers(0, 2**32)
FORMULA = "y ~ x + (x + z | site); zero_prob ~ g + (1 | site)"
BLOCKS = br.Model(FORMULA, simulated("poisson"), "zero_inflated_negative_binomial")._spec.blocks


def test_blocks_are_named_and_coefficients_come_first():
    assert {name: part.shape for name, part in BLOCKS.split(np.zeros(BLOCKS.size)).items()} == {
        "coefficients": (2,),
        "zero_prob_coefficients": (3,),
        "theta": (),
        "sd(Intercept + x + z|site)": (3,),
        "cor(Intercept + x + z|site)": (3,),
        "sd(zero_prob_Intercept|site)": (1,),
        "Intercept + x + z|site": (12, 3),
        "zero_prob_Intercept|site": (12, 1),
    }
    assert (BLOCKS.coefficients, BLOCKS.scalars, len(BLOCKS.parameters)) == (slice(0, 5), slice(5, 6), 13)


@given(SEEDS)
def test_any_free_values_are_in_range_and_come_back(seed):
    free = np.random.default_rng(seed).normal(0, 2, (2, 3, BLOCKS.size))
    values = BLOCKS.from_free(free)
    for place, parameter in enumerate(BLOCKS.parameters):
        assert np.all((parameter.lower < values[..., place]) & (values[..., place] < parameter.upper))
    assert_allclose(BLOCKS.to_free(values), free, atol=1e-4)  # The roots are kept from singularity by 1e-12.
    assert_array_equal(BLOCKS.join(BLOCKS.split(values)), values)


@given(SEEDS)
def test_the_slope_of_bounds_is_their_derivative(seed):
    bounds = Bounds(np.array([-np.inf, 2.0, -1.0]), np.array([np.inf, np.inf, 4.0]))
    free = np.random.default_rng(seed).normal(0, 2, 3)
    slopes = (bounds.from_free(free + 1e-6) - bounds.from_free(free - 1e-6)) / 2e-6
    assert_allclose(bounds.slope(bounds.from_free(free)), slopes, rtol=1e-5)


def test_equal_bounds_fix_a_value():
    assert Bounds(3.0, 3.0).from_free(np.array([-9.0, 9.0])).tolist() == [3, 3]
    assert Bounds(3.0, 3.0).to_free(np.array([3.0])).tolist() == [0]


def test_a_share_is_half_of_one_plus_the_partial_correlation():
    ab, ac, bc = 0.5, -0.3, 0.4
    partial = (bc - ab * ac) / np.sqrt((1 - ab**2) * (1 - ac**2))
    assert 2 * CorrelationMatrix(3).to_sampled(np.array([ab, ac, bc])) - 1 == pytest.approx([ab, ac, partial])
