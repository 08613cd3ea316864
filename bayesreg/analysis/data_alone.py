"""What the data say without the given priors, in the priors' own coordinates."""

from dataclasses import dataclass, replace

import numpy as np

from bayesreg.analysis.free_normal import FreeNormal, natural_bounds, normal_of_estimates, with_log_gaps
from bayesreg.analysis.spread import Spread, t_spread
from bayesreg.bayes.propriety import check_posterior_is_proper
from bayesreg.bayes.request import Request
from bayesreg.bayes.search import Peak, find_peaks
from bayesreg.classical.maximum_likelihood import fit_maximum_likelihood
from bayesreg.errors import FitError
from bayesreg.families.thresholds import THRESHOLD
from bayesreg.parts.transforms import Bounds
from bayesreg.priors.prior_set import PriorSet
from bayesreg.spec import Spec

_DRAWS = 1000
_FEWEST_DF = 3


@dataclass(frozen=True)
class DataAlone:
    """``spreads`` has one entry for each parameter that the data say something of; ``normal`` has them together,
    on the scales of a joint prior.

    The estimates of those ``at_edge`` are at an end of their range, as nu's is for normal errors.
    """

    normal: FreeNormal
    df: float
    spreads: dict[int, Spread]
    at_edge: tuple[int, ...] = ()


def data_alone(spec: Spec) -> DataAlone | None:
    """Maximum likelihood; or with group terms or an empty category, Laplace's approximation under the defaults."""
    if not spec.design.has_outcome:
        return None
    try:
        if spec.groups or empty_categories(spec):
            return under_defaults(spec, without_given_priors(spec))
        return _maximum_likelihood(spec)
    except FitError:
        return None


def empty_categories(spec: Spec) -> list[int]:
    """The numbers of those that no row has."""
    if not spec.family.has_categories or not spec.design.has_outcome:
        return []
    return np.flatnonzero(np.bincount(spec.y.astype(np.intp), minlength=len(spec.family.categories)) == 0).tolist()


def _in_priors_coordinates(spec: Spec, normal: FreeNormal) -> FreeNormal:
    return FreeNormal(spec.priors.centered(normal.mean), spec.priors.centered(normal.factor.T).T)


def _t_spread(spec: Spec, normal: FreeNormal, index: int, df: float) -> Spread:
    """A t on the free scale. A correlation must be given by its own logit, rather than by its partial's."""
    parameter, center = spec.parameters[index], normal.mean[[index]]
    spread, bounds = t_spread(center, normal.sd[[index]], df), Bounds(parameter.lower, parameter.upper)
    return spread if parameter.column else spread.mapped(bounds.from_free, bounds.slope(bounds.from_free(center)))


def _maximum_likelihood(spec: Spec) -> DataAlone | None:
    fit = fit_maximum_likelihood(spec)
    if fit.separated or (spec.least_squares and spec.factorization.fits_perfectly):
        return None
    normal = _in_priors_coordinates(spec, normal_of_estimates(fit))

    def spread(index: int) -> Spread:
        if spec.parameters[index].column or spec.parameters[index].role == THRESHOLD:
            return _t_spread(spec, normal, index, fit.df)
        return Spread(fit.values[[index]], fit.std_errors[[index]], lambda p: fit.quantiles(p)[[index]])

    spreads = {index: spread(index) for index in range(len(spec.parameters)) if index not in fit.unbounded}
    return DataAlone(with_log_gaps(spec, normal), fit.df, spreads, fit.unbounded)


def without_given_priors(spec: Spec) -> Spec:
    return replace(spec, given=PriorSet(), frozen_priors=None)


def main_peak(spec: Spec) -> Peak:
    return find_peaks(spec, Request("laplace", _DRAWS, 1, 0), likelihood=True).peaks[0]


def under_defaults(spec: Spec, weak: Spec) -> DataAlone:
    """Laplace's approximation for ``weak``, the same model with default priors, in the coordinates of ``spec``."""
    check_posterior_is_proper(weak)
    peak, rng = main_peak(weak), np.random.default_rng(0)
    values = weak.priors.reported(peak.values_at(rng.standard_normal((_DRAWS, peak.problem.target.dimension)), rng))
    draws = spec.priors.centered(values[:, : len(spec.parameters)])
    df = max(_FEWEST_DF, min((len(group.term.levels) for group in spec.groups), default=spec.case_count) - 1)
    # Beyond the draws' range their quantiles say nothing, so each parameter follows a t on its free scale.
    each_alone = FreeNormal.with_moments_of(natural_bounds(spec).to_free(draws))
    spreads = {index: _t_spread(spec, each_alone, index, df) for index in range(len(spec.parameters))}
    return DataAlone(FreeNormal.with_moments_of(spec.blocks.to_free(draws)), df, spreads)
