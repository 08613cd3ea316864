"""Priors that summarise a fit: a normal over all its parameters on their free scale, or a small mixture."""

import math
from dataclasses import replace
from typing import TypeGuard

import numpy as np
from scipy import special

from bayesreg.analysis.faithful import check_group_terms_kept, shaped_like
from bayesreg.analysis.free_normal import (
    FreeNormal,
    natural_bounds,
    normal_of_draws,
    normal_of_estimates,
    with_log_gaps,
)
from bayesreg.analysis.leaning_on_zero import leaning_margins
from bayesreg.analysis.sample import Sample, Uncertainty, is_classical, theory_behind
from bayesreg.analysis.spread import EQUAL_TAILED
from bayesreg.analysis.summaries import parameter_spread
from bayesreg.arguments import Array, Mask, tails
from bayesreg.classical.empty_cells import describe_empty_cells
from bayesreg.classical.estimates import Estimates
from bayesreg.errors import FitError
from bayesreg.mixed.estimates import GroupedEstimates
from bayesreg.priors.absent_levels import with_absent_levels
from bayesreg.priors.added_terms import column_moments
from bayesreg.priors.distributions import Constant, Distribution
from bayesreg.priors.joint import JointNormal
from bayesreg.priors.marginal_rates import has_canonical_rates
from bayesreg.priors.prior_set import FittedRows, PriorSet, Source
from bayesreg.priors.robust import WIDTH_BY_HAND, all_in_joint
from bayesreg.priors.scales import scale_of
from bayesreg.priors.shared_groups import hash_groups
from bayesreg.review.groupings import groups_in_rows
from bayesreg.review.outcome import coding_of
from bayesreg.review.shared_rows import case_fingerprint, identifying_columns
from bayesreg.review.subgroup import constant_columns
from bayesreg.spec import Spec

_MATCHED_LEVEL = 0.95
_DRAWS = 4000
_SINGULAR = 1e-13  # The share of a standard deviation that is left, given the other parameters.
_SLACK = 1e-6  # What is left to an intercept that is fixed at the predictors' means, in the same sense.
_CLUSTERS_FOR_CORRELATIONS = 10  # For each parameter. With fewer, a sandwich's correlations are largely noise.


def derive_priors(uncertainty: Uncertainty, method: str, *, joint: bool) -> PriorSet:
    """A parameter that was fixed, or that leans on zero, has a prior of its own. Without ``joint`` each has.

    Thresholds are the exception: they are one ordered set, and always stay together.
    """
    spec, fit = uncertainty.spec, theory_behind(uncertainty)
    if empty_cells := describe_empty_cells(spec):
        raise FitError(f"Priors cannot be made from this {method}. {empty_cells}")
    if fit is not None and len(fit.decided):
        raise FitError(f"Priors cannot be made from this {method}. {fit.describe_decided()}")
    if isinstance(uncertainty, Estimates) and uncertainty.trouble:
        raise FitError(f"Priors cannot be made from this fit. {uncertainty.trouble}")
    if spec.groups and is_classical(uncertainty):
        uncertainty, method = _off_the_boundary(uncertainty), method.replace("reml", "REML")
    fixed = spec.priors.fixed if _used_priors(uncertainty) else np.zeros(len(spec.parameters), dtype=bool)
    free = _free_normal(uncertainty, fixed)
    entries = _constants(spec) if fixed.any() else {}
    shaped = shaped_like(uncertainty, ~fixed) if joint and _used_priors(uncertainty) else None
    if fit is not None and fit.clusters is not None:
        free = _allowing_for_clusters(uncertainty, free, fit)
    elif isinstance(uncertainty, Sample) and shaped is None:
        leaning = leaning_margins(spec, uncertainty.values, free, ~fixed)
        entries |= {spec.parameters[index].name: margin for index, margin in leaning.items()}
    in_joint = np.array([name not in entries for name in spec.labels])
    normal = _joint_normal(spec, free, in_joint, must_be_regular=joint) if in_joint.any() else None
    priors = PriorSet(entries, shaped or normal, coding_of(spec), _source(uncertainty, method, free))
    if joint and priors.joint and isinstance(uncertainty, Sample) and uncertainty.moments is None and spec.groups:
        check_group_terms_kept(uncertainty, all_in_joint(priors).joint or priors.joint)
    if _used_priors(uncertainty):
        priors = with_absent_levels(priors, spec.given, spec.names, spec.matched)
    if joint or priors.joint is None:
        return priors
    together = _thresholds_alone(spec, whole := priors.joint.nearest)
    apart = {name: prior for name, prior in whole.margins().items() if not together or name not in together.terms}
    return replace(priors, entries={**apart, **priors.entries}, joint=together)


def _off_the_boundary(uncertainty: Uncertainty) -> Sample:
    """Draws of a classical fit with group terms, or of its bootstrap, in which no sd is exactly zero.

    A prior can have no mass at one point. Those draws only say that the sd is too small for the data to show, so they
    are spread evenly up to the median of the others.
    """
    spec = uncertainty.spec
    if isinstance(uncertainty, GroupedEstimates):
        uncertainty = Sample(spec, uncertainty.parameter_draws(_DRAWS, 0), spec.family, 0, uncertainty.values)
    assert isinstance(uncertainty, Sample)
    values = uncertainty.values[:, : len(spec.parameters)].copy()
    for parameter, draws in zip(spec.parameters, values.T, strict=True):
        if parameter.role == "sd" and 0 < (count := np.count_nonzero(draws == 0)) < len(draws):
            draws[draws == 0] = (np.arange(count) + 0.5) / count * np.median(draws[draws > 0])
    return replace(uncertainty, values=values)


def _thresholds_alone(spec: Spec, normal: JointNormal) -> JointNormal | None:
    names = [name for name in spec.labels[spec.blocks.thresholds] if name in normal.terms]
    if len(names) < 2:
        return None
    together = normal.of(names)
    return replace(together, root=np.diag(together.sd)) if _is_singular(together) else together


def _is_singular(normal: JointNormal) -> bool:
    return bool(np.any(np.diag(normal.root) <= _SINGULAR * normal.sd))


def _free_normal(uncertainty: Uncertainty, fixed: Mask) -> FreeNormal:
    spec = uncertainty.spec
    if isinstance(uncertainty, Estimates):
        return with_log_gaps(spec, normal_of_estimates(uncertainty))
    # Draws that were widened one parameter at a time have lost their correlations.
    values = uncertainty.values if uncertainty.widening is None else uncertainty.widening.resampled
    free = normal_of_draws(spec, values)
    if uncertainty.original is not None:
        free.mean[spec.blocks.coefficients] = uncertainty.original[spec.blocks.coefficients]
        return _with_thresholds_at(spec, free, uncertainty.original)
    # A fixed centred intercept ties the intercept to the slopes exactly, where a normal needs a little room.
    intercepts = [centering.levels.start for centering in spec.priors.centerings.values()]
    tied = [k for k in intercepts if isinstance(spec.priors.marginal(k).distribution, Constant) and not fixed[k]]
    if not tied:
        return free
    slack, thresholds = _SLACK * free.sd, spec.blocks.thresholds
    if thresholds.start in tied:  # Then the gaps do not vary at all.
        gaps = list(range(thresholds.start + 1, thresholds.stop))
        free.mean[gaps], slack[gaps] = np.log(np.diff(values[0, thresholds])), _SLACK
        tied += gaps
    return FreeNormal(free.mean, np.hstack([free.factor, np.diag(slack)[:, tied]]))


def _with_thresholds_at(spec: Spec, free: FreeNormal, values: Array) -> FreeNormal:
    """They must be centred as the slopes are: far from zero, a small shift in a slope is a large one in them."""
    mean, places = free.mean.copy(), spec.blocks.thresholds
    if places.start < places.stop:
        log_gaps = np.log(np.diff(values[places])) - free.sd[places][1:] ** 2 / 2
        mean[places] = np.append(values[places.start], log_gaps)
    return FreeNormal(mean, free.factor)


def _constants(spec: Spec) -> dict[str, Distribution]:
    priors = spec.priors
    margins = [priors.marginal(index).distribution for index in range(len(spec.parameters))]
    values = priors.reported(np.array([each.value if isinstance(each, Constant) else 0.0 for each in margins]))
    return {spec.parameters[index].name: Constant(values[index]) for index in np.flatnonzero(priors.fixed)}


def _joint_normal(spec: Spec, free: FreeNormal, varies: Mask, *, must_be_regular: bool) -> JointNormal:
    parameters = [spec.parameters[index] for index in np.flatnonzero(varies)]
    for parameter, sd in zip(parameters, free.sd[varies], strict=True):
        if not parameter.column and not _SINGULAR < sd < math.inf:
            raise FitError(f"{parameter.name} has no uncertainty in this fit, so no prior can be made for it.")
    names, scales = [parameter.name for parameter in parameters], list(map(scale_of, parameters))
    normal = JointNormal.from_factor(names, scales, free.mean[varies], free.factor[varies])
    if not normal.sd.all() or (must_be_regular and _is_singular(normal)):
        raise FitError(
            f"The {len(names)} parameters' covariance is singular, so it cannot be a prior: there are too few draws or "
            "clusters. Take more, or pass joint=False."
        )
    return normal


def _allowing_for_clusters(uncertainty: Uncertainty, free: FreeNormal, fit: Estimates) -> FreeNormal:
    """With few clusters a standard error understates the doubt, and a t may have no variance. So match intervals."""
    spec, coefficients = uncertainty.spec, uncertainty.spec.blocks.coefficients
    limits = parameter_spread(uncertainty, list(range(len(spec.parameters)))).limits(_MATCHED_LEVEL, EQUAL_TAILED)
    lower, upper = natural_bounds(spec).to_free(limits.T)
    with np.errstate(invalid="ignore"):
        sds = (upper - lower) / np.diff(special.ndtri(tails(_MATCHED_LEVEL)))
    if not np.isfinite(sds).all():
        name = spec.labels[int(np.argmin(np.isfinite(sds)))]
        raise FitError(f"These clusters are too few to bound {name}, so no prior can be made for it. Use sample().")
    growth, thresholds = sds / np.where(free.sd > 0, free.sd, 1.0), spec.blocks.thresholds
    if thresholds.start < thresholds.stop:  # All grow alike, since the gaps' errors partly cancel the first's.
        slopes = np.append(1.0, np.diff(fit.values[thresholds]))
        roots = np.cumsum(slopes[:, None] * free.factor[thresholds], axis=0)
        growth[thresholds] = np.mean(sds[thresholds] / np.linalg.norm(roots, axis=1))
    mean, factor = (lower + upper) / 2, free.factor * growth[:, None]
    mean[coefficients] = free.mean[coefficients]
    if spec.family.thresholds_replace_intercept:  # What a threshold owes to the slopes must grow as they do.
        grown_otherwise = factor[coefficients] - growth[thresholds.start] * free.factor[coefficients]
        factor[thresholds.start] += spec.column_means[0] @ grown_otherwise
    assert fit.clusters is not None
    if fit.clusters.count < _CLUSTERS_FOR_CORRELATIONS * len(spec.parameters):
        others = slice(coefficients.stop, thresholds.start)
        factor[others] = 0.0
        factor = np.hstack([factor, np.diag(sds)[:, others]])
    return _with_thresholds_at(spec, FreeNormal(mean, factor), fit.values)


def _used_priors(uncertainty: Uncertainty) -> TypeGuard[Sample]:
    return isinstance(uncertainty, Sample) and uncertainty.original is None


def _worth(spec: Spec, free: FreeNormal) -> float:
    """Mostly the cases. But one row may sum up a whole study, as its trials, its events or its known error."""
    if spec.family.takes_trials:
        return spec.total_size
    if spec.design.additions.errors is not None:
        return max(spec.case_count, WIDTH_BY_HAND**2)
    if spec.family.discrete and spec.family.link.name == "log":  # The precision of a log rate counts its events.
        variance = np.sum((spec.column_means[0] @ free.factor[spec.mean.coefficients.places]) ** 2)
        return max(spec.case_count, float(1 / variance) if variance > 0 else 0.0)
    return spec.case_count


def _source(uncertainty: Uncertainty, method: str, free: FreeNormal) -> Source:
    """All the rows and groups that have had a say: the fit's own, and those behind any priors that it used."""
    spec, design = uncertainty.spec, uncertainty.spec.design
    earlier = spec.given.source if _used_priors(uncertainty) else None
    fits, groups = (earlier.fits, earlier.groups) if earlier else ((), {})
    if isinstance(uncertainty, Sample) and uncertainty.moments is not None:  # Draws from a prior have seen no outcome.
        return Source(design.formula, method, 1.0, fits, hash_groups({term.name: [] for term in design.groups}, groups))
    moments = {}
    if (spec.least_squares or has_canonical_rates(spec.family)) and not spec.groups:
        moments = dict(zip(spec.labels, column_moments(spec.factorization).tolist(), strict=False))
    columns = identifying_columns(spec)
    count, fingerprint = max(1, round(spec.case_count)), case_fingerprint(spec, columns) or ()
    size, worth = (0 if round(each, 1) == count else each for each in (spec.total_size, _worth(spec, free)))
    rows = FittedRows(count, columns, fingerprint, moments, size, worth, constant_columns(spec))
    fit = theory_behind(uncertainty)
    clusters = (fit is not None and fit.sandwich is not None and fit.sandwich.cluster_columns) or list(groups)
    groups = hash_groups(groups_in_rows(spec, clusters), groups)
    # A column that this model has a term for no longer limits its priors.
    where = {name: value for name, value in earlier.where.items() if name not in design.columns} if earlier else {}
    return Source(design.formula, method, 1.0, (rows, *fits), groups, where=where)
