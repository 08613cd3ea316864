"""Priors that summarise a fit."""

import math
from dataclasses import replace

import numpy as np
from scipy import special

from bayesreg.analysis.sample import Sample, Uncertainty, normal_nodes, theory_behind
from bayesreg.analysis.spread import EQUAL_TAILED
from bayesreg.analysis.summaries import parameter_spread
from bayesreg.arguments import Array, tails
from bayesreg.classical.estimates import Estimates
from bayesreg.errors import FitError
from bayesreg.parts.parameters import Parameter
from bayesreg.priors.absent_levels import with_absent_levels
from bayesreg.priors.added_terms import column_moments
from bayesreg.priors.coding import record_coding
from bayesreg.priors.distributions import LKJ, Beta, Distribution, Gamma, LogNormal
from bayesreg.priors.marginal import Marginal
from bayesreg.priors.prior_set import FittedRows, JointNormal, PriorSet, Source
from bayesreg.priors.shared_groups import hash_groups
from bayesreg.review.groupings import groups_in_rows

_MATCHED_LEVEL = 0.95
_NODES = 512


def derive_priors(uncertainty: Uncertainty, method: str, *, joint: bool) -> PriorSet:
    """Normal priors with the coefficients' means and covariance, and a matching one for each other parameter."""
    spec, count = uncertainty.spec, uncertainty.spec.coefficient_count
    fit = theory_behind(uncertainty)
    if fit is not None and len(fit.decided):
        raise FitError(f"Priors cannot be made from this {method}. {fit.describe_decided()}")
    if isinstance(uncertainty, Estimates) and uncertainty.trouble:
        raise FitError(f"Priors cannot be made from this fit. {uncertainty.trouble}")
    mean, factor, others = _moments(uncertainty)
    precisions = [extra.name for extra in spec.scalars if extra.is_precision]
    if fit is not None and fit.clusters is not None:
        factor, others = _as_wide_as_intervals(uncertainty, factor)
        precisions = []  # A lognormal can match both limits, where a gamma of the same moments would not.
    normal = JointNormal.from_factor(spec.labels[:count], mean, factor)
    if np.any(np.diag(normal.root) <= 1e-13 * normal.sd) and (joint or not normal.sd.all()):
        raise FitError(
            f"The {count} coefficients' covariance is singular, so it cannot be a prior: there are too few draws or "
            "clusters. Take more, or pass joint=False."
        )
    entries: dict[str, Distribution] = {
        p.name: _resembling(p, draws, p.name in precisions)
        for p, draws in zip(spec.parameters[count:], others.T, strict=True)
    }
    for group in spec.groups:  # LKJ is centred on zero, so one matrix's prior can only carry how small its entries are.
        names = spec.labels[group.correlations]
        entries |= dict.fromkeys(
            names, min((entries[name] for name in names), key=lambda p: p.arguments, default=LKJ(1))
        )
    coding = record_coding(spec.design, spec.family, spec.weights, spec.event)
    priors = PriorSet(entries, normal, coding, _source(uncertainty, method))
    if _used_priors(uncertainty):
        priors = with_absent_levels(priors, spec.given, spec.names, spec.design)
    return priors if joint else _uncorrelated(priors)


def _uncorrelated(priors: PriorSet) -> PriorSet:
    assert priors.joint is not None
    marginals = {term: priors.joint.marginal(index) for index, term in enumerate(priors.joint.terms)}
    return replace(priors, entries={**marginals, **priors.entries}, joint=None)


def _moments(uncertainty: Uncertainty) -> tuple[Array, Array, Array]:
    """The coefficients' centre, a factor of their covariance, and draws of the other parameters."""
    spec, count = uncertainty.spec, uncertainty.spec.coefficient_count
    if isinstance(uncertainty, Estimates):
        reach = normal_nodes(_NODES, 1).T * np.linalg.norm(uncertainty.root[count:], axis=1)
        others = spec.parts.scalar_bounds.from_free(
            spec.parts.scalar_bounds.to_free(uncertainty.values[count:]) + reach
        )
        return uncertainty.values[:count], uncertainty.reported_root[:count], others
    # Draws that were widened one parameter at a time have lost their correlations.
    values = uncertainty.values if uncertainty.widening is None else uncertainty.widening.resampled
    coefficients, others = np.hsplit(values[:, : len(spec.parameters)], [count])
    mean = coefficients.mean(axis=0)
    factor = (coefficients - mean).T / math.sqrt(max(1, len(coefficients) - 1))
    return mean if uncertainty.original is None else uncertainty.original[:count], factor, others


def _as_wide_as_intervals(uncertainty: Uncertainty, factor: Array) -> tuple[Array, Array]:
    """With few clusters a standard error understates the doubt, and a t may have no variance. So match intervals."""
    spec, count = uncertainty.spec, uncertainty.spec.coefficient_count
    limits = parameter_spread(uncertainty, list(range(len(spec.parameters)))).limits(_MATCHED_LEVEL, EQUAL_TAILED)
    normal_width = np.diff(special.ndtri(tails(_MATCHED_LEVEL)))
    with np.errstate(divide="ignore", invalid="ignore"):
        lower, upper = np.hstack([limits[:count].T, spec.parts.scalar_bounds.to_free(limits[count:].T)])
        sds = (upper - lower) / normal_width
    if not np.isfinite(sds).all():
        name = spec.labels[int(np.argmin(np.isfinite(sds)))]
        raise FitError(f"These clusters are too few to bound {name}, so no prior can be made for it. Use sample().")
    scales = sds[:count] / np.maximum(np.linalg.norm(factor, axis=1), 1e-300)
    free = (lower + upper)[count:] / 2 + normal_nodes(_NODES, 1).T * sds[count:]
    return factor * scales[:, None], spec.parts.scalar_bounds.from_free(free)


def _used_priors(uncertainty: Uncertainty) -> bool:
    return isinstance(uncertainty, Sample) and uncertainty.original is None


def _source(uncertainty: Uncertainty, method: str) -> Source:
    """All the rows and groups that have had a say: the fit's own, and those behind any priors that it used."""
    spec, design = uncertainty.spec, uncertainty.spec.design
    earlier = spec.given.source if _used_priors(uncertainty) else None
    fits, groups = (earlier.fits, earlier.groups) if earlier else ((), {})
    if isinstance(uncertainty, Sample) and uncertainty.moments is not None:  # Draws from a prior have seen no outcome.
        return Source(design.formula, method, 1.0, fits, hash_groups({term.name: [] for term in design.groups}, groups))
    moments = {}
    if spec.least_squares and not spec.groups:
        moments = dict(zip(spec.labels, column_moments(spec.factorization).tolist(), strict=False))
    rows = FittedRows(len(spec), design.data_columns, spec.fingerprint(design.data_columns) or (), moments)
    fit = theory_behind(uncertainty)
    clusters = [fit.clusters.name] if fit is not None and fit.clusters is not None else list(groups)
    return Source(design.formula, method, 1.0, (rows, *fits), hash_groups(groups_in_rows(spec, clusters), groups))


def _resembling(parameter: Parameter, draws: Array, is_precision: bool) -> Distribution:
    if parameter.role == "cor":
        return LKJ(max(1.0, (1 / float(np.mean(draws**2)) - parameter.position + 1) / 2))
    draws = draws[draws > parameter.lower]
    if len(draws) < 2 or np.ptp(draws) <= 1e-12 * draws.mean():
        raise FitError(f"{parameter.name} has no uncertainty in this fit, so no prior can be made for it.")
    mean, sd = float(draws.mean()), float(draws.std())
    if parameter.upper == 1:
        return Beta.from_moments(mean, sd)
    logs = np.log(draws)
    lognormal = LogNormal(float(logs.mean()), float(logs.std()))
    gamma = Gamma((mean / sd) ** 2, mean / sd**2)
    if is_precision or lognormal.sd < 0.3:
        return gamma if is_precision else lognormal
    # A wide spread may lean towards zero, where a lognormal would invent a long upper tail.
    return max(lognormal, gamma, key=lambda prior: float(Marginal(prior).log_density(draws).sum()))
