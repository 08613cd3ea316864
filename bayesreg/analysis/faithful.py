"""A posterior as a joint prior that keeps its shape, where one normal would not."""

from dataclasses import astuple, replace

import numpy as np
from scipy import special

from bayesreg.analysis.normal_mixture import LogDensity, NormalMixture, fit_mixture
from bayesreg.analysis.prior_analysis import total_log_likelihood
from bayesreg.analysis.sample import Sample
from bayesreg.arguments import Array, Mask
from bayesreg.errors import FitError
from bayesreg.parts.transforms import Bounds
from bayesreg.priors.distributions import LogNormal
from bayesreg.priors.joint import Component, JointNormal, JointPrior, informed_part, mixed
from bayesreg.priors.rivals import rivals
from bayesreg.priors.scales import IDENTITY, scale_of

_MOST_VISITS = 20_000  # Rows times categories. With more, evaluating the posterior would take seconds.
_DRAWS_FOR_A_PART, _MOST_PARTS = 10, 4  # The first is for each dimension.
_CHECKED_DRAWS, _MOST_DISTORTION = 1000, 1.25
_FAR = 3  # In a column's standard deviations.
_SLIGHT = 0.02
_DEGENERATE = 1e-7  # The share of a standard deviation that is left, given the other parameters.


def shaped_like(sample: Sample, varies: Mask) -> JointPrior | None:
    """Of the parameters that are not fixed. None if one normal serves as well."""
    spec = sample.spec
    free = spec.blocks.to_free(sample.values[:, : len(spec.parameters)])
    draws = free[:, varies]
    if not varies.any() or len(draws) <= draws.shape[1] or not np.isfinite(draws).all():
        return None
    left = np.abs(np.linalg.qr(draws - draws.mean(axis=0), mode="r").diagonal()) / np.sqrt(len(draws))
    if np.any(left <= _DEGENERATE * draws.std(axis=0)):
        return None
    parameters = [spec.parameters[index] for index in np.flatnonzero(varies)]
    terms, scales = tuple(each.name for each in parameters), tuple(map(scale_of, parameters))
    is_log, parts = np.array([scale.kind is LogNormal for scale in scales]), list[NormalMixture]()
    for rival, own in _by_rival(sample, draws.shape[1]):
        with np.errstate(all="ignore"):
            shaped = None if parts else fit_mixture(draws[own], _log_density(rival, free[0], varies))
        part = _without_runaway_tails(shaped, draws[own], is_log) if shaped else NormalMixture.one_normal(draws[own])
        parts.append(replace(part, weights=part.weights * np.mean(own)))
    weights, means, roots = (np.concatenate(each) for each in zip(*map(astuple, parts), strict=True))
    if len(weights) == 1:
        return None
    # The priors' table then shows the coefficients just as the fit's own does. The first threshold must move with them.
    is_coefficient = np.array([scale == IDENTITY for scale in scales])
    found = NormalMixture(weights / weights.sum(), means, roots).with_moments_of(draws, is_coefficient)
    normals = (JointNormal(terms, scales, mean, root) for mean, root in zip(found.means, found.roots, strict=True))
    names = [informed_part(number) for number, part in enumerate(parts) for _ in part.weights]
    return mixed(map(Component, found.weights.tolist(), normals, names))


def _by_rival(sample: Sample, dimensions: int) -> list[tuple[Sample, Mask]]:
    """Under rival priors, the draws that fall to each, the most first. One with too few to describe is left out."""
    spec = sample.spec
    weights, priors = zip(*rivals(spec.priors), strict=True)
    if len(priors) == 1:
        return [(sample, np.ones(len(sample), dtype=bool))]
    centered = spec.priors.centered(sample.values)
    heights = np.transpose([each.normalized_log_density(centered) for each in priors]) + np.log(weights)
    sources = np.argmax(heights + np.random.default_rng(0).gumbel(size=heights.shape), axis=1)
    counts = np.bincount(sources, minlength=len(priors))
    least = min(counts.max(), _DRAWS_FOR_A_PART * (dimensions + 1))
    kept = [k for k in np.argsort(-counts)[:_MOST_PARTS] if counts[k] >= least]
    return [(replace(sample, spec=spec.with_priors_frozen(priors[k])), sources == k) for k in kept]


def check_group_terms_kept(sample: Sample, joint: JointPrior) -> None:
    """Far from zero, a slope's and the intercept's effects nearly cancel, along a ridge that normals may miss."""
    spec, rng = sample.spec, np.random.default_rng(0)
    groups = [group for group in spec.groups if _is_far_from_zero(spec.group_rows(group).values)]
    if not groups:
        return
    values = sample.thinned(_CHECKED_DRAWS).values[:, : len(spec.parameters)]
    weights, normals, _ = zip(*joint.components, strict=True)
    chosen = [normals[k] for k in rng.choice(len(weights), len(values), p=weights)]
    with np.errstate(all="ignore"):
        free = spec.blocks.to_free(values)
    places = [spec.labels.index(term) for term in joint.terms]
    free[:, places] = [each.mean + each.root @ rng.standard_normal(len(places)) for each in chosen]
    both = np.stack([values, spec.blocks.from_free(free)])
    for group in groups:
        effects = np.linalg.qr(spec.group_rows(group).values, mode="r") @ group.covariance_root(both)
        of_fit, of_prior = np.nanmedian(np.linalg.norm(effects, axis=(2, 3)), axis=1)
        if of_prior > _MOST_DISTORTION * of_fit:
            raise FitError(
                f"Priors from this fit would have the groups of {group.term.name!r} differ {of_prior / of_fit:.2g} "
                "times as much as it found, since a slope that varies is of a column far from zero. Centre that column "
                "in both fits, as in (center(x) | g)."
            )


def _is_far_from_zero(columns: Array) -> bool:
    sds = columns.std(axis=0)
    return columns.shape[1] > 1 and bool(np.any((sds > 0) & (np.abs(columns.mean(axis=0)) > _FAR * sds)))


def _without_runaway_tails(mixture: NormalMixture, draws: Array, is_log: Mask) -> NormalMixture:
    """A component that is wide to follow a log's long lower tail would reach as far up, and decide the natural mean.

    Its part in the mean square, w exp(2 m + 2 s²), comes from about m + 2 s². That must be among the draws, or slight.
    """
    logs, means = draws[:, is_log], mixture.means[:, is_log]
    log_mean_square = special.logsumexp(2 * logs, axis=0) - np.log(len(logs))
    slight = log_mean_square + np.log(_SLIGHT / mixture.weights)[:, None]
    allowed = np.maximum(logs.max(axis=0) - means, slight - 2 * means) / 2
    roots = mixture.roots.copy()
    roots[:, is_log] *= np.sqrt(np.clip(allowed / np.sum(roots[:, is_log] ** 2, axis=2), 0.25, 1))[:, :, None]
    return replace(mixture, roots=roots)


def _log_density(sample: Sample, example: Array, varies: Mask) -> LogDensity | None:
    """Of the free values that vary; the others are as in the ``example``. None where it would take long to find."""
    spec, saw_outcome = sample.spec, sample.moments is None
    visits = len(spec) * max(1, len(spec.family.categories))
    if saw_outcome and (spec.groups or (visits > _MOST_VISITS and not spec.least_squares)):
        return None
    ranges = Bounds(*np.transpose([each.sampled_range for each in spec.parameters]))

    def log_density(points: Array) -> Array:
        free = np.tile(example, (len(points), 1))
        free[:, varies] = points
        values = spec.blocks.from_free(free)
        total = spec.priors.normalized_log_density(spec.priors.centered(values))
        total += np.log(ranges.slope(ranges.from_free(free))).sum(axis=1)
        return total + total_log_likelihood(spec, values) if saw_outcome else total

    return log_density
