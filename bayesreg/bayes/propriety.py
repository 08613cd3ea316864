"""Refuse priors and posteriors that are not distributions."""

import numpy as np

from bayesreg.classical.maximum_likelihood import likelihood_of
from bayesreg.design.factorization import factorize
from bayesreg.errors import FitError, PriorError, counted, listing
from bayesreg.likelihood.maxima import best_maximum
from bayesreg.parameters import Parameter
from bayesreg.spec import Spec

_NO_NOISE = 1e-5


def _flat(spec: Spec) -> list[int]:
    return [index for index, marginal in sorted(spec.priors.marginals.items()) if not marginal.distribution.proper]


def check_prior_is_proper(spec: Spec) -> None:
    if flat := _flat(spec):
        raise PriorError(
            f"There is nothing to draw from flat(), the prior for {listing(spec.priors.names[k] for k in flat)}. "
            "Give a proper prior, such as a wide normal, or leave it out for the default."
        )


def _separates(spec: Spec, columns: list[int]) -> bool:
    """Whether the likelihood never falls along some direction among these coefficients."""
    basis = np.linalg.qr(spec.priors.columns(spec.predictors.matrix)[:, columns])[0]
    return bool(best_maximum(likelihood_of(spec, basis))[0].separated[0])


def noise_has_collapsed(spec: Spec, dispersion: float) -> bool:
    """Whether this value of the family's first parameter leaves next to no noise, beside the outcome's own scatter."""
    family = spec.family
    if family.discrete or (family.least_squares and not spec.groups):  # Least squares is judged exactly, in advance.
        return False
    gaps = np.abs(spec.y - np.median(spec.y))
    scatter = np.median(gaps[gaps > 0]) if gaps.any() else abs(spec.y[0])
    noise = family.spread(family.start_eta(spec.y, spec.size), [dispersion, *family.neutral_extras()[1:]], spec.size)
    return bool(np.median(noise) < _NO_NOISE * scatter)


def collapse_error(spec: Spec) -> FitError:
    values, counts = np.unique(spec.y, return_counts=True)
    if counts.max() > len(spec) / 4:
        cause = (
            f"{counts.max():,} of {counted(len(spec), 'row')} have the very same outcome, {values[counts.argmax()]:g}"
        )
    elif spec.groups:
        cause = (
            "Is the outcome the same throughout each group, or computed from the predictors? Most rows show no noise"
        )
    else:
        cause = "Is the outcome computed from the predictors? Most rows show no noise"
    name = spec.family.extras[0].name
    other_family = ", or use family='gaussian' or a family for counts" if spec.family.resists_outliers else ""
    return FitError(
        f"{cause}. The {spec.family.name} family can fit those rows perfectly, so the posterior of {name} collapses. "
        f"Give {name} a tight prior, such as a lognormal, that keeps some noise{other_family}."
    )


def _check_flat_scales(spec: Spec, flat: list[int]) -> None:
    """Under flat(), a scale needs a likelihood that falls faster than 1 / scale as it grows."""
    count = spec.coefficient_count
    for index in flat:
        parameter, cause = spec.parameters[index], ""
        if (
            parameter.role == "family"
            and np.isfinite(spec.family.extras[index - count].edge[1])
            and parameter.upper > 1
        ):
            cause = f"the likelihood levels off as {parameter.name} grows"
        elif parameter.role == "sd" and _groups_to_spare(spec, parameter, [k for k in flat if k < count]) < 2:
            cause = f"too few groups of {parameter.grouping} can bound {parameter.name}"
        if cause:
            raise FitError(
                f"The posterior is improper: {cause}, and its prior is flat(). Give it a proper prior, or leave it out "
                "for the default."
            )


def _groups_to_spare(spec: Spec, sd: Parameter, flat_coefficients: list[int]) -> int:
    """The groups whose effect the data bound on both sides, less one for each flat coefficient that can stand in."""
    rows = spec.group_rows(spec.groups[sd.group])
    values = rows.values[:, sd.position]
    bounding = np.bincount(rows.levels, values**2) > 0
    if spec.family.discrete:
        bounding &= np.bincount(rows.levels, spec.y) > 0
    if spec.family.takes_trials:
        bounding &= np.bincount(rows.levels, spec.size - spec.y) > 0
    standing_in = 0
    for column in spec.priors.columns(spec.predictors.matrix)[:, flat_coefficients].T:
        by_level = np.bincount(rows.levels, values * column) / np.maximum(np.bincount(rows.levels, values**2), 1e-300)
        standing_in += np.allclose(by_level[rows.levels] * values, column, atol=1e-9 * np.abs(column).max())
    return int(bounding.sum() - standing_in)


def _check_repeated_rows(spec: Spec) -> None:
    """With a coefficient for each distinct row, a repeated row says that there is no noise at all."""
    count = spec.coefficient_count
    if spec.family.discrete or not spec.in_memory or not 1 < len(spec) <= 2 * count:
        return
    if count not in spec.priors.defaults and spec.priors.marginal(count).distribution.order_at_zero >= len(spec):
        return
    rows = np.column_stack([spec.predictors.matrix, spec.predictors.offset, spec.y])
    _, first, inverse = np.unique(rows, axis=0, return_index=True, return_inverse=True)
    repeats = np.flatnonzero(first[inverse] != np.arange(len(spec)))
    distinct = spec.predictors.matrix[first]
    if not len(repeats) or np.linalg.matrix_rank(distinct / (np.abs(distinct).max(axis=0) + 1e-300)) < len(first):
        return
    index = spec.table.index.tolist()
    pairs = [f"row {index[row]!r} repeats row {index[first[inverse[row]]]!r}" for row in repeats[:5]]
    more = f", and {len(repeats) - 5:,} more" if len(repeats) > 5 else ""
    raise FitError(
        f"With {counted(count, 'coefficient')} the model can fit all {len(first):,} distinct rows perfectly, and "
        f"{', '.join(pairs)}{more}, outcome included. Exact repeats say that there is no noise, so the posterior of "
        f"{spec.labels[count]} would collapse. Drop the repeats, as data.drop_duplicates() does."
    )


def _has_no_noise(spec: Spec) -> bool:
    """Whether the outcome is constant within groups, or is on the link's scale a function of the predictors."""
    linked = spec.family.link.forward(spec.y) - spec.predictors.offset
    for rows in map(spec.group_rows, spec.groups):
        by_level = np.empty(rows.levels.max() + 1)
        by_level[rows.levels] = linked
        has_intercept = np.all(rows.values == 1, axis=0).any()
        spare = len(spec) - np.count_nonzero(np.bincount(rows.levels))
        if has_intercept and spare >= spec.coefficient_count and np.array_equal(by_level[rows.levels], linked):
            return True
    if spec.family.link.name == "identity":  # The spec's own least squares tell.
        return False
    fit = factorize(spec.predictors.matrix, linked, None, spec.factorization.constant)
    return len(spec) > fit.rank and fit.residual_norm < _NO_NOISE**2 * np.sqrt(len(spec))


def check_posterior_is_proper(spec: Spec) -> None:
    spec.require_outcome()
    count, flat = spec.coefficient_count, _flat(spec)
    unbounded = [index for index in flat if index < count]
    if unbounded and spec.factorization.rank < count:
        columns = spec.priors.columns(spec.factorization.raw_triangle[:, :-1])[:, unbounded]
        if factorize(columns, np.zeros(len(columns)), None, np.zeros(len(unbounded))).rank < len(unbounded):
            raise FitError(
                f"The posterior is improper: {spec.describe_aliases()}, and their priors are flat(). "
                "Drop a column, or give them proper priors."
            )
    if unbounded and spec.family.discrete and _separates(spec, unbounded):
        raise FitError(
            "The posterior is improper: the data show separation, and the priors that would have to bound it are "
            f"flat(). Give {listing(spec.priors.names[k] for k in unbounded)} proper priors, or leave them "
            "out for the defaults."
        )
    _check_flat_scales(spec, flat)
    _check_repeated_rows(spec)
    if not spec.family.discrete and count in spec.priors.defaults and spec.in_memory and _has_no_noise(spec):
        raise collapse_error(spec)
    scales = [count + k for k, extra in enumerate(spec.family.extras) if extra.in_outcome_units]
    spare = len(spec) - spec.factorization.rank
    for index in scales:
        name, prior = spec.labels[index], spec.priors.marginal(index)
        if index in flat and len(spec) - len(unbounded) < 2:
            raise FitError(
                f"The posterior is improper: with flat() priors, {counted(len(spec), 'row')} cannot bound {name}. "
                f"Give {name} a proper prior."
            )
        # Near zero, the likelihood of a perfect fit grows like sigma ** -spare.
        if spec.factorization.fits_perfectly and spare >= 1 and prior.distribution.order_at_zero <= spare - 1:
            raise FitError(
                f"The model fits {spec.design.outcome_name} perfectly, so the posterior piles up at {name} = 0 and is "
                f"improper. Is the outcome constant, or computed from the predictors? If that is intended, give "
                f"{name} a prior that keeps it from zero, such as a lognormal."
            )
