"""Each family states its distribution for NumPy, for PyMC and for the kernel. All must be SciPy's."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from pytensor.compile import Mode
from scipy import special, stats
from support import ERRORS, FAMILY_LINKS, TRUE_EXTRAS

from bayesreg.bayes.kernel import densities
from bayesreg.bayes.kernel.target import Factor, LinearInput, Target, Whitening
from bayesreg.families import make_family
from bayesreg.families.links import symbolic
from bayesreg.families.response import Response

pytestmark = pytest.mark.parametrize(
    "family", [make_family(*each) for each in FAMILY_LINKS], ids=lambda family: family.key
)
OUTCOMES = {
    "gaussian": [-1e3, 0.3, 50], "student": [-1e6, 0.3, 50], "binomial": [0, 2, 5], "gamma": [1e-12, 0.7, 1e6],
    "beta": [1e-12, 0.4, 1 - 1e-9],
}  # fmt: skip


def size_of(family):
    return 5.0 if family.takes_trials else 2.5 if family.takes_weights else 1.0


def known_of(family):
    return {"trials": 5.0} if family.takes_trials else {"weights": 2.5} if family.takes_weights else {}


def bound(family, eta):
    return family.at(eta, extras_of(family), Response(**known_of(family)))


def extras_of(family):
    return [TRUE_EXTRAS[extra.name] for extra in family.parameters]


def scipy_distribution(family, eta):
    """And the chance of an extra zero."""
    sigma, nu, theta, shape, phi, zero_prob = TRUE_EXTRAS.values()
    size, mean = size_of(family), np.exp(eta)
    chance = {"probit": special.ndtr(eta), "cloglog": -np.expm1(-mean)}.get(family.link.name, special.expit(eta))
    return {
        "gaussian": stats.norm(eta, sigma / np.sqrt(size)),
        "student": stats.t(nu, eta, sigma / np.sqrt(size)),
        "binomial": stats.binom(int(size), chance),
        "poisson": stats.poisson(mean),
        "negative_binomial": stats.nbinom(theta, theta / (theta + mean)),
        "gamma": stats.gamma(shape * size, scale=mean / (shape * size)),
        "beta": stats.beta(chance * phi, special.expit(-eta) * phi),
    }[family.name.removeprefix("zero_inflated_")], zero_prob * family.name.startswith("zero")


def grid(family, etas):
    return (each.ravel() * 1.0 for each in np.meshgrid(OUTCOMES.get(family.name, [0, 3, 5000]), etas))


def test_density_cdf_and_moments_are_scipys(family):
    y, eta = grid(family, [-4, -0.3, 0, 1.2])
    theirs, zeros = scipy_distribution(family, eta)
    ours = bound(family, eta)
    density = theirs.logpmf(y) if family.discrete else theirs.logpdf(y)
    if zeros:
        density = np.where(y == 0, np.log(zeros + (1 - zeros) * theirs.pmf(0)), np.log1p(-zeros) + density)
    assert_allclose(ours.log_density(y), density, rtol=1e-9, atol=1e-12)
    assert_allclose(ours.cdf(y), zeros + (1 - zeros) * theirs.cdf(y), rtol=1e-9, atol=1e-300)
    assert_allclose(ours.expected(), (1 - zeros) * theirs.mean(), rtol=1e-12)
    assert_allclose(ours.variance(), (1 - zeros) * (theirs.var() + zeros * theirs.mean() ** 2), rtol=1e-9)


def test_simulation_has_no_ceiling_short_of_overflow(family):
    if family.link.name == "log":
        y = bound(family, np.repeat([500.0, 800.0], 50)).simulate(np.random.default_rng(0))
        assert np.log(np.median(y[:50])) == pytest.approx(500, abs=2)
        assert set(y[50:]) <= {0, np.inf}
    else:
        assert np.isfinite(bound(family, np.array([-800.0, 800.0])).simulate(np.random.default_rng(0))).all()


def test_simulation_follows_the_cdf(family):
    y = bound(family, np.full(40_000, 0.4)).simulate(np.random.default_rng(0))
    points = np.quantile(y, [0.05, 0.3, 0.6, 0.95], method="nearest")
    assert_allclose((y[:, None] <= points).mean(axis=0), bound(family, np.full(4, 0.4)).cdf(points), atol=ERRORS / 400)


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:PyTensor could not link to a BLAS")
def test_pymcs_density_is_the_same_even_at_extremes(family):
    y, eta = grid(
        family,
        [-40, -15, -0.3, 0, 1.2, 15, 40] if family.link.name in ("logit", "identity") else [-25, -3, 0, 1.2, 3, 25],
    )
    predictor = pt.dvector()
    # Left to itself, PyTensor keeps a constant such as 0.25 in single precision.
    size, *extras = (pt.constant(value, dtype="float64") for value in (size_of(family), *extras_of(family)))
    distribution, parameters = family.at(
        predictor, extras, Response(**dict.fromkeys(known_of(family), size)), symbolic()
    ).pymc()
    theirs = pm.logp(distribution.dist(**parameters), y).eval(
        {predictor: eta}, mode=Mode("py", "fast_run").excluding("fusion", "inplace", "BlasOpt")
    )
    # PyMC's negative binomial rounds theta / (theta + mu) before taking 1 minus it, which loses digits at tiny means.
    tolerance = 1e-6 if "negative_binomial" in family.name else 1e-9
    ours = bound(family, eta).log_density(y)
    assert_allclose(ours, theirs, rtol=tolerance, atol=1e-10)


def test_the_kernel_is_the_same_with_a_true_gradient_even_at_extremes(family):
    extras, known = extras_of(family), known_of(family)
    count = 1 + len(extras)
    for y, eta in zip(*grid(family, [-200, -40, -3, 0, 1.2, 40, 200]), strict=True):
        data = [y, *known.values()]
        factor = Factor(densities.likelihood(family, [], list(known)), data, [LinearInput([0])], shared=range(1, count))
        kernel = Target([factor], np.full(count, -np.inf), np.full(count, np.inf)).whitened(
            Whitening(np.zeros(count), np.eye(count))
        )
        point = np.array([eta, *extras])
        (value,), (gradient,) = kernel.evaluate(point[None])

        def ours(at, y=y):
            return family.at(at[0], list(at[1:]), Response(**known)).log_density(np.array(y))

        assert value == pytest.approx(ours(point), rel=1e-11, abs=1e-10), (y, eta)
        slopes = [(ours(point + step) - ours(point - step)) / 2e-5 for step in 1e-5 * np.eye(count)]
        rounded = max(abs(value), abs(y * eta))  # The differences lose digits to the largest term.
        assert_allclose(gradient, slopes, rtol=1e-6, atol=1e-6 + 1e-10 * rounded, err_msg=f"{y} {eta}")
