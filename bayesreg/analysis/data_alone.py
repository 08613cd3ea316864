"""What the data say without the given priors, in the priors' own coordinates."""

from dataclasses import dataclass, replace

import numpy as np

from bayesreg.analysis.spread import Spread, drawn_spread, t_spread
from bayesreg.arguments import Array
from bayesreg.bayes.propriety import check_posterior_is_proper
from bayesreg.bayes.request import Request
from bayesreg.bayes.search import find_peaks
from bayesreg.classical.maximum_likelihood import fit_maximum_likelihood
from bayesreg.design.factorization import upper_triangle
from bayesreg.errors import FitError
from bayesreg.priors.prior_set import PriorSet
from bayesreg.spec import Spec


@dataclass(frozen=True)
class DataAlone:
    """``root`` is of the covariance, ``spreads`` has one entry for each parameter the data say something of."""

    estimate: Array
    root: Array
    df: float
    spreads: dict[int, Spread]


def data_alone(spec: Spec) -> DataAlone | None:
    """Maximum likelihood; or with group terms, Laplace's approximation under the weak default priors."""
    if not spec.design.has_outcome:
        return None
    try:
        return _under_defaults(spec) if spec.groups else _maximum_likelihood(spec)
    except FitError:
        return None


def _coefficients(spec: Spec, estimate: Array, root: Array, df: float) -> dict[int, Spread]:
    errors = np.linalg.norm(root, axis=1)
    return {k: t_spread(estimate[[k]], errors[[k]], df) for k in range(spec.coefficient_count)}


def _maximum_likelihood(spec: Spec) -> DataAlone | None:
    fit = fit_maximum_likelihood(spec)
    if fit.separated or (spec.least_squares and spec.factorization.fits_perfectly):
        return None
    estimate, root = spec.priors.centered(fit.values), spec.priors.centered(fit.reported_root.T).T

    def extra(index: int) -> Spread:
        return Spread(estimate[[index]], fit.std_errors[[index]], lambda p: fit.quantiles(p)[[index]])

    extras = {k: extra(k) for k in range(spec.coefficient_count, len(estimate)) if k not in fit.unbounded}
    return DataAlone(estimate, root, fit.df, _coefficients(spec, estimate, root, fit.df) | extras)


def _under_defaults(spec: Spec) -> DataAlone:
    weak = replace(spec, given=PriorSet(), frozen_priors=None)
    check_posterior_is_proper(weak)
    peak, rng = find_peaks(weak, Request("laplace", 1000, 1, 0), likelihood=True)[0], np.random.default_rng(0)
    values = weak.priors.reported(peak.values_at(rng.standard_normal((1000, peak.problem.target.dimension)), rng))
    draws = spec.priors.centered(values[:, : len(spec.parameters)])
    estimate = draws.mean(axis=0)
    root = upper_triangle(draws - estimate).T / np.sqrt(len(draws))
    df = max(3, min(len(group.term.levels) for group in spec.groups) - 1)

    def scale(index: int) -> Spread:
        # Beyond the draws' range their quantiles say nothing, so follow a t on the log scale.
        logs = drawn_spread(np.log(draws[None, :, index]))
        return t_spread(logs.estimate, logs.std_error, df).mapped(np.exp, np.exp(logs.estimate))

    scales = [k for k, parameter in enumerate(spec.parameters) if (parameter.lower, parameter.upper) == (0, np.inf)]
    return DataAlone(estimate, root, df, _coefficients(spec, estimate, root, df) | {k: scale(k) for k in scales})
