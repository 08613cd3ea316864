"""Maximum likelihood takes the fitted mean for the true one, and so misses the noise that the mean has absorbed."""

import numpy as np

from bayesreg.arguments import Array
from bayesreg.classical.points import likelihood_of, point_of
from bayesreg.spec import Spec

_STEP = 1e-4  # On a link's scale.


def absorption_bias(spec: Spec, values: Array, root: Array, leverage: Array) -> Array:
    """The bias that the mean's ``leverage`` h gives the other formulas' centred coefficients; zero for the rest.

    To first order it is V Z' (h * d log(w) / d eta) / 2, as in Cox and Reid's adjusted likelihood. Z and eta are a
    formula's columns and linear predictor, w is each row's information about the mean, and V = root root' is the
    model's covariance. For a constant log(sigma) that is -p / (2 n), the log of the root of (n - p) / n.
    """
    problem = likelihood_of(spec)
    linear, pull = problem.linear(point_of(spec, values)[None]), np.zeros(len(values))
    information = problem.at(linear).information()
    for predictor in spec.predictors[1:]:
        number = predictor.number
        moved = [eta + _STEP if k == number else eta for k, eta in enumerate(linear)]
        with np.errstate(divide="ignore", invalid="ignore"):
            slopes = np.log(problem.at(moved).information() / information).ravel() / _STEP
        columns = spec.encoded.predictors[number].matrix - spec.factorizations[number].shift
        pull[predictor.coefficients.places] = (leverage * np.where(np.isfinite(slopes), slopes, 0)) @ columns / 2
    bias, others = np.zeros(len(values)), other_coefficients(spec)
    bias[others] = root[others] @ (pull @ root)
    return bias


def other_coefficients(spec: Spec) -> slice:
    """The places of the coefficients of every formula but the mean's."""
    return slice(spec.mean.coefficients.count, spec.coefficient_count)
