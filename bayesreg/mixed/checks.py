"""Refuse the models with group terms that a classical fit cannot answer, and say what is special about a fit."""

import numpy as np

from bayesreg.arguments import Array, blocks
from bayesreg.classical import trouble
from bayesreg.classical.counting import has_other_formulas
from bayesreg.classical.estimates import check_determined
from bayesreg.classical.least_squares import beyond_least_squares
from bayesreg.errors import BayesregError, FitError, listing
from bayesreg.likelihood.curvature import curvature_at
from bayesreg.likelihood.likelihoods import Likelihoods
from bayesreg.likelihood.maxima import all_maxima
from bayesreg.mixed.criterion import Criterion
from bayesreg.mixed.gaussian import GaussianCriterion, has_normal_errors
from bayesreg.mixed.groupings import Groupings, ScaledTerm
from bayesreg.spec import Spec

_ALL_OF_IT = 1 - 1e-9
_NO_RANK = 1e-9
_DEPENDENT, _INVOLVED = 1e-11, 1e-3


def check_suits_reml(spec: Spec) -> None:
    if has_normal_errors(spec):
        return
    additions = spec.design.additions
    if has_other_formulas(spec):
        cause = f"this model has a formula for {spec.predictors[1].parameter}"
    elif additions.keeps_sigma:
        cause = "this model has both known errors and a sigma (a term such as (1 | study) can take sigma's place)"
    elif additions.errors is not None and not (additions.is_censored or additions.is_truncated):
        cause = f"this model has the {spec.family.name} family with the {spec.family.link.name} link"
    else:
        cause = f"this model has {beyond_least_squares(spec)}"
    raise BayesregError(f"reml() is for normal errors with one formula, and {cause}. Use glm() or sample().")


def check_can_integrate(spec: Spec) -> None:
    """Before any fitting."""
    family = spec.family
    if family.resists_outliers:
        raise FitError(
            f"Under the {family.name} family a group's effect can have several peaks, which Laplace's approximation "
            "cannot follow. For group terms, use sample()."
        )
    if family.link.is_bounded:
        raise FitError(
            f"Under the {family.link.name} link of the {family.name} family, a normal group effect can give an "
            f"impossible mean, so glm() takes no group terms. Use the {family.links[0].name} link, or sample()."
        )
    check_determined(spec)
    if spec.least_squares and spec.factorization.fits_perfectly:
        raise FitError("The coefficients alone fit the outcome perfectly, so nothing is left to vary by group.")
    yes_or_no = family.has_categories or (family.takes_trials and np.max(spec.response.trials) == 1)
    has_own_noise = not family.discrete and spec.design.additions.errors is None and spec.row_weights is None
    for term in (group.term for group in spec.mean.groups):
        if len(term.levels) == spec.case_count and term.layout.terms.intercept and (yes_or_no or has_own_noise):
            raise FitError(
                f"Each group of {term.name!r} has one row, so the data cannot tell its effects from the noise. Drop "
                "that term. If each row has a known standard error, write y | se(error) on the left."
            )


def check_terms_are_free(criterion: Criterion, axis: int, basis: Array, weights: Array) -> None:
    """Coefficients that can do all that a term's effects can leave nothing to estimate its variance from.

    The ``basis`` is that of predictor number ``axis``, and is orthonormal under the ``weights``.
    """
    for grouping in criterion.groupings.all:
        for term in grouping.terms:
            if term.axis != axis or grouping.levels > basis.shape[1]:
                continue
            columns = criterion.spec.group_rows(term.group).values
            for name, column in zip(term.group.term.columns, columns.T, strict=True):
                sums = np.array([np.bincount(grouping.codes, each * column * weights) for each in basis.T])
                if np.sum(sums**2) > _ALL_OF_IT * (weights @ column**2):
                    raise FitError(
                        f"The coefficients already give each group of {grouping.name!r} its own {name}, so the data "
                        f"say nothing of sd({name}|{grouping.name}). Drop that group term, or the predictors that "
                        "tell the groups apart; or use sample()."
                    )


def undetermined(terms: list[ScaledTerm]) -> FitError:
    return FitError(
        f"The data do not determine the variances of {listing(f'({term.group.term.label})' for term in terms)}: many "
        "values fit equally well. Two terms may group the rows alike, a group may have no more rows than effects, or a "
        "slope's column may not vary within groups. Simplify the group terms, or use sample()."
    )


def check_variances_differ(criterion: Criterion) -> None:
    """Each variance and covariance adds its own matrix V to the rows' covariance. None may be a sum of the others.

    That of columns a and b is Z_a Z_b' + Z_b Z_a', so tr(V V') comes from the blocks of Z'Z. Sigma's is the identity.
    """
    groupings, precision, size = criterion.groupings, criterion.precision, criterion.groupings.theta_size
    if isinstance(criterion, GaussianCriterion):
        entries, has_sigma = criterion.cross_products, criterion.has_sigma
    else:
        counts, axes = np.broadcast_to(criterion.spec.response.frequencies, (1, len(criterion.spec))), groupings.axes
        entries, has_sigma = precision.cross_products({(j, k): counts * (j == k) for j in axes for k in axes}), False
    gram = np.diag(np.append(np.zeros(size), criterion.spec.case_count))
    for pairs in precision.pairs:
        first, second, every_block = groupings.all[pairs.first], groupings.all[pairs.second], pairs.blocks(entries)[0]
        (a, b), (c, d) = (each[:, None] for each in first.entries), second.entries
        for products in (every_block[part] for part in blocks(len(every_block), len(a) * len(c))):
            traces = products[:, a, c] * products[:, b, d] + products[:, a, d] * products[:, b, c]
            gram[first.theta, second.theta] += 2 * traces.sum(axis=0)
        if first is second and has_sigma:
            gram[first.theta, -1] = 2 * every_block[:, c, d].sum(axis=0)
    lengths = np.sqrt(np.diag(gram))
    lengths[lengths == 0] = 1.0
    sizes, directions = np.linalg.eigh(gram / lengths / lengths[:, None], UPLO="U")
    involved = np.any(np.abs(directions[:, sizes < _DEPENDENT]) > _INVOLVED, axis=1)
    if involved.any():
        raise undetermined([term for term in groupings.terms if involved[term.theta].any()])


def ungrouped_maximum(spec: Spec, problem: Likelihoods) -> Array:
    """A start. What has no finite estimate without the group terms has none with them."""
    found, heights = all_maxima(problem, tolerance=1e-10)
    if not np.isfinite(heights).any():
        if spec.several_formulas or spec.design.additions.is_truncated:
            raise trouble.no_maximum(spec, problem, found)
        return found.points[np.argmax(problem.heights(found.points))]  # The group terms may be just what it lacked.
    maximum = found.only(int(np.argmax(heights)))
    unbounded, causes = trouble.unbounded_parameters(spec, problem, curvature_at(problem, maximum))
    if spec.family.thresholds_replace_intercept:
        unbounded, causes = trouble.with_open_thresholds(spec, problem, maximum, unbounded, causes)
    if any(index < spec.coefficient_count for index in unbounded) or (causes and spec.family.has_categories):
        raise FitError(f"The model has no classical fit. {' '.join(causes)}")
    point, neutral = maximum.points[0], dict(zip(spec.family.parameters, spec.family.neutral_parameters(), strict=True))
    for index in unbounded:  # Nothing would pull it back from its edge.
        scalar = spec.scalars[index - spec.coefficient_count]
        point[index] = scalar.link.forward(np.array(neutral[scalar]))
    return point


def describe_boundary(groupings: Groupings, theta: Array) -> str:
    """In plain words, which variances are zero and which correlations are perfect."""
    labels, findings = groupings.spec.labels, []
    for term in sorted(groupings.terms, key=lambda term: term.group.sds.start):
        if np.diag(term.root(theta)).all():
            continue
        values, first = term.sds_and_correlations(theta), term.group.sds.start
        named = [f"{labels[first + k]} is 0" for k in np.flatnonzero(values[: term.width] == 0)]
        perfect = [k for k in range(term.width, len(values)) if abs(values[k]) > 1 - _NO_RANK]
        named += [f"{labels[first + k]} is {values[k]:+.0f}" for k in perfect]
        findings += named or [f"one of the effects in ({term.group.term.label}) is a combination of the others"]
    if not findings:
        return ""
    return (
        f"The fit is on its boundary (singular): {', and '.join(findings)}. The groups differ in no further way than "
        "chance explains, which does not show that they are alike: see the intervals. The coefficients' estimates and "
        "tests stand. For each group's own effect, sample() weighs the doubt better."
    )
