"""Refuse priors and posteriors that are not distributions."""

import numpy as np

from bayesreg.arguments import Array
from bayesreg.classical.far_rows import far_column
from bayesreg.classical.points import likelihood_of
from bayesreg.classical.trouble import advise_on_exact_rows
from bayesreg.design.factorization import factorize
from bayesreg.errors import FitError, PriorError, counted, listing
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.likelihood.maxima import best_maximum
from bayesreg.likelihood.resistant import rests_on_few_rows
from bayesreg.parts.parameters import Parameter
from bayesreg.parts.predictors import Predictor
from bayesreg.spec import Spec

_NO_NOISE, _LITTLE_NOISE = 1e-5, 1e-3  # Beside the outcome's scatter.
_NARROWEST_NECK = 1e-8  # Likewise. The square of a smaller ratio is lost in rounding.
_NO_RESIDUAL = 0.05  # Beside a row's noise.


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
    basis = np.linalg.qr(spec.priors.columns(spec.encoded.mean.matrix)[:, columns])[0]
    return bool(best_maximum(likelihood_of(spec, basis))[0].separated[0])


def _noise_over_scatter(spec: Spec, dispersion: Array | float) -> Array:
    """Each row's noise at this value of the family's first parameter, over the outcome's own scatter."""
    family, gaps = spec.family, np.abs(spec.y - np.median(spec.y))
    scatter = np.median(gaps[gaps > 0]) if gaps.any() else abs(spec.y[0])
    parameters = [dispersion, *family.neutral_parameters()[1:]]
    with np.errstate(divide="ignore", invalid="ignore"):
        return family.at(family.start_eta(spec.response), parameters, spec.response).spread() / scatter


def noise_has_collapsed(spec: Spec, dispersion: Array | float) -> bool:
    """Whether this value of the family's first parameter leaves most rows next to no noise."""
    if not spec.family.noise_can_vanish or (spec.least_squares and not spec.groups):
        return False  # Least squares is judged exactly, in advance.
    return bool(np.median(_noise_over_scatter(spec, dispersion)) < _NO_NOISE)


def is_spike(spec: Spec, values: Array) -> bool:
    """Where a climb ran off towards no noise at all, either that spike holds no mass or the posterior is improper.

    It is improper, and is refused, if the fit passes through many more rows than it has coefficients and effects.
    """
    outcome, fitted_count = spec.distribution(values), spec.factorization.rank + sum(g.count for g in spec.mean.groups)
    if fitted_count >= spec.case_count:
        return bool(np.median(_noise_over_scatter(spec, outcome.parameters[0])) < _NO_NOISE)
    if spec.family.resists_outliers and rests_on_few_rows((spec.y - outcome.mean()) / outcome.spread(), fitted_count):
        return True
    if noise_has_collapsed(spec, outcome.parameters[0]):
        raise collapse_error(spec)
    return False


def check_each_row_has_noise(spec: Spec, outcome: OutcomeDistribution) -> None:
    """Under a formula for the dispersion, it can run off in just those rows that the mean fits exactly.

    Only its prior then holds it up. Rows that are merely precise have residuals as large as their noise. Nor is there
    a collapse in rows that the mean could fit whatever their outcomes: as their density grows, the room left for the
    mean's coefficients shrinks as fast. That is a funnel, which the diagnosis reports; it is refused only where far
    rows make its neck so narrow that no run could leave it.
    """
    name, dispersion = spec.family.parameters[0].name, outcome.parameters[0]
    noise = _noise_over_scatter(spec, dispersion)
    noiseless = noise < _LITTLE_NOISE
    if not outcome.varies_by_row(dispersion) or not noiseless.any():
        return
    number, columns = spec.predictor(name).number, spec.priors.columns(spec.encoded.mean.matrix)[noiseless]
    fits_any_outcomes = np.linalg.matrix_rank(columns / (np.abs(columns).max(axis=0) + 1e-300)) == len(columns)
    if fits_any_outcomes:
        refused = noise.min() < _NARROWEST_NECK and far_column(spec, number, noiseless) is not None
    else:
        refused = np.median((np.abs(spec.y - outcome.mean()) / outcome.spread())[noiseless]) < _NO_RESIDUAL
    if refused:
        raise FitError(
            f"The model fits some rows exactly ({spec.table.locate(noiseless)}), and the formula for {name} lets their "
            f"noise shrink to nothing. {advise_on_exact_rows(spec, number, noiseless)}"
        )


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
    name = spec.family.parameters[0].name
    other_family = ", or use family='gaussian' or a family for counts" if spec.family.resists_outliers else ""
    return FitError(
        f"{cause}. The {spec.family.name} family can fit those rows perfectly, so the posterior of {name} collapses. "
        f"Give {name} a tight prior, such as a lognormal, that keeps some noise{other_family}."
    )


def _among(indices: list[int], predictor: Predictor) -> list[int]:
    """The columns of this predictor whose coefficients are among the ``indices``."""
    return [column for column, index in enumerate(predictor.coefficients.indices) if index in indices]


def _check_flat_scales(spec: Spec, flat: list[int]) -> None:
    """Under flat(), a scale needs a likelihood that falls faster than 1 / scale as it grows."""
    family_parameters = {each.name: each for each in spec.family.parameters}
    for index in flat:
        parameter, cause = spec.parameters[index], ""
        described = family_parameters.get(parameter.describes)
        if described and parameter.role == "family":
            if np.isfinite(described.edge[1]) and described.upper > 1:
                cause = f"the likelihood levels off as {parameter.name} grows"
        elif described and described.at_edge:
            cause = f"the likelihood levels off as {parameter.name} takes {described.name} to an end of its range"
        elif parameter.role == "sd" and _groups_to_spare(spec, parameter, flat) < 2:
            cause = f"too few groups of {parameter.grouping} can bound {parameter.name}"
        if cause:
            raise FitError(
                f"The posterior is improper: {cause}, and its prior is flat(). Give it a proper prior, or leave it out "
                "for the default."
            )


def _groups_to_spare(spec: Spec, sd: Parameter, flat: list[int]) -> int:
    """The groups whose effect the data bound on both sides, less one for each flat coefficient that can stand in."""
    rows = spec.group_rows(spec.groups[sd.group])
    values = rows.values[:, sd.position]
    bounding = np.bincount(rows.levels, values**2) > 0
    if spec.family.discrete:
        bounding &= np.bincount(rows.levels, spec.y) > 0
    if spec.family.takes_trials:
        bounding &= np.bincount(rows.levels, spec.response.trials - spec.y) > 0
    standing_in = 0
    predictor = spec.predictor(sd.describes)
    matrix = spec.priors.columns(spec.encoded.predictors[predictor.number].matrix, sd.describes)
    for column in matrix[:, _among(flat, predictor)].T:
        by_level = np.bincount(rows.levels, values * column) / np.maximum(np.bincount(rows.levels, values**2), 1e-300)
        standing_in += np.allclose(by_level[rows.levels] * values, column, atol=1e-9 * np.abs(column).max())
    return int(bounding.sum() - standing_in)


def _first_of_dispersion(spec: Spec) -> int:
    """The index of the family's first parameter, or of the first coefficient in its formula."""
    return [parameter.describes for parameter in spec.parameters].index(spec.family.parameters[0].name)


def _check_repeated_rows(spec: Spec) -> None:
    """With a coefficient for each distinct row, a repeated row says that there is no noise at all."""
    count = spec.mean.coefficients.count
    if not spec.family.noise_can_vanish or not spec.in_memory or not 1 < len(spec) <= 2 * count:
        return
    first_prior = _first_of_dispersion(spec)
    if first_prior not in spec.priors.defaults and spec.priors.marginal(first_prior).distribution.order_at_zero >= len(
        spec
    ):
        return
    rows = np.column_stack([spec.encoded.mean.matrix, spec.encoded.mean.offset, spec.y])
    _, first, inverse = np.unique(rows, axis=0, return_index=True, return_inverse=True)
    repeats = np.flatnonzero(first[inverse] != np.arange(len(spec)))
    distinct = spec.encoded.mean.matrix[first]
    if not len(repeats) or np.linalg.matrix_rank(distinct / (np.abs(distinct).max(axis=0) + 1e-300)) < len(first):
        return
    index = spec.table.index.tolist()
    pairs = [f"row {index[row]!r} repeats row {index[first[inverse[row]]]!r}" for row in repeats[:5]]
    more = f", and {len(repeats) - 5:,} more" if len(repeats) > 5 else ""
    raise FitError(
        f"With {counted(count, 'coefficient')} the model can fit all {len(first):,} distinct rows perfectly, and "
        f"{', '.join(pairs)}{more}, outcome included. Exact repeats say that there is no noise, so the posterior of "
        f"{spec.family.parameters[0].name} would collapse. Drop the repeats, as data.drop_duplicates() does."
    )


def _has_no_noise(spec: Spec) -> bool:
    """Whether the outcome is constant within groups, or is on the link's scale a function of the predictors."""
    linked = spec.family.link.forward(spec.y) - spec.encoded.mean.offset
    for rows in map(spec.group_rows, spec.mean.groups):
        by_level = np.empty(rows.levels.max() + 1)
        by_level[rows.levels] = linked
        has_intercept = np.all(rows.values == 1, axis=0).any()
        spare = spec.case_count - np.count_nonzero(np.bincount(rows.levels))
        if has_intercept and spare >= spec.mean.coefficients.count and np.array_equal(by_level[rows.levels], linked):
            return True
    if spec.family.link.name == "identity" and not spec.family.link.is_bounded:  # The spec's own least squares tell.
        return False
    fit = factorize(spec.encoded.mean.matrix, linked, None, spec.factorization.constant)
    return len(spec) > fit.rank and fit.residual_norm < _NO_NOISE**2 * np.sqrt(len(spec))


def check_posterior_is_proper(spec: Spec) -> None:
    spec.require_outcome()
    flat = _flat(spec)
    for predictor, factorization in zip(spec.predictors, spec.factorizations, strict=True):
        if (chosen := _among(flat, predictor)) and factorization.rank < predictor.coefficients.count:
            columns = spec.priors.reduced_columns(factorization.raw_triangle[:, :-1], predictor.parameter)[:, chosen]
            if factorize(columns, np.zeros(len(columns)), None, np.zeros(len(chosen))).rank < len(chosen):
                raise FitError(
                    f"The posterior is improper: {spec.describe_aliases()}, and their priors are flat(). "
                    "Drop a column, or give them proper priors."
                )
    unbounded = _among(flat, spec.mean)
    if unbounded and spec.family.can_separate and _separates(spec, unbounded):
        raise FitError(
            "The posterior is improper: the data show separation, and the priors that would have to bound it are "
            f"flat(). Give {listing(spec.priors.names[k] for k in unbounded)} proper priors, or leave them "
            "out for the defaults."
        )
    _check_flat_scales(spec, flat)
    _check_repeated_rows(spec)
    if spec.family.noise_can_vanish and spec.in_memory and _first_of_dispersion(spec) in spec.priors.defaults:
        exact_under_formula = (
            len(spec.predictors) > 1 and spec.factorization.fits_perfectly and spec.case_count > spec.factorization.rank
        )
        if exact_under_formula or _has_no_noise(spec):
            raise collapse_error(spec)
    scales = [spec.blocks.places(scalar.name).start for scalar in spec.scalars if scalar.in_outcome_units]
    spare = spec.case_count - spec.factorization.rank
    for index in scales if spec.family.noise_can_vanish else ():
        name, prior = spec.labels[index], spec.priors.marginal(index)
        if index in flat and spec.case_count - len(unbounded) < 2:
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
