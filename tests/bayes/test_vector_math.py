import numba
import numpy as np
import pytest
from scipy import special

from bayesreg.bayes.kernel import vector_math

SIZES = np.concatenate([np.geomspace(5e-324, 1e308, 4000), np.linspace(0, 30, 6001), np.linspace(700, 750, 501)])
SPECIAL = [0.0, np.inf, -np.inf, np.nan]
LINE = np.concatenate([SIZES, -SIZES, SPECIAL])
POSITIVE = np.concatenate([SIZES[SIZES > 1e-300], [np.inf, np.nan]])


def log1mexp(x):
    return np.where(x < -0.7, np.log1p(-np.exp(x)), np.log(-np.expm1(x)))


@pytest.mark.parametrize(
    ("name", "expected", "points", "relative", "absolute"),
    [
        ("exp", np.exp, LINE, 5e-16, 1e-323),
        ("expm1", np.expm1, LINE, 2e-15, 0),
        ("log", np.log, LINE, 1e-15, 0),
        ("log1p", np.log1p, LINE, 1e-15, 1e-323),
        ("softplus", lambda x: np.logaddexp(0, x), LINE, 1e-15, 2e-323),
        ("sigmoid", special.expit, LINE, 1e-15, 1e-307),
        ("log1mexp", log1mexp, LINE, 3e-15, 2e-323),
        # These two cross zero, where only the absolute error means anything.
        ("gammaln", special.gammaln, POSITIVE, 2e-15, 2e-14),
        ("digamma", special.digamma, POSITIVE, 2e-15, 5e-15),
        # Rounding x * x before the exponential costs up to 700 units in the last place.
        ("erfc", special.erfc, LINE, 2e-13, 1e-307),
        ("erfcx", special.erfcx, LINE, 2e-13, 1e-307),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_accuracy_over_the_whole_range(name, expected, points, relative, absolute):
    function = getattr(vector_math, name)

    @numba.njit(error_model="numpy", fastmath={"contract"})
    def each(values):
        found = np.empty_like(values)
        for i in range(len(values)):
            found[i] = function(values[i])
        return found

    with np.errstate(all="ignore"):
        np.testing.assert_allclose(each(points), expected(points), rtol=relative, atol=absolute)
