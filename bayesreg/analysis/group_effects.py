"""Summaries of group effects: each group's own, and the share of variance that lies between groups."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayesreg.analysis.by_category import row_by_row, with_category_level
from bayesreg.analysis.formulas_read import unread
from bayesreg.analysis.group_totals import Totals, add_up, effects_alone, group_totals
from bayesreg.analysis.quantities import check_parameter, moved
from bayesreg.analysis.sample import Sample, Uncertainty, as_sample
from bayesreg.analysis.spread import COLUMNS, Spread, Summary, t_spread
from bayesreg.analysis.summaries import function_spread
from bayesreg.arguments import Array, blocks
from bayesreg.classical.counting import has_other_formulas
from bayesreg.classical.estimates import Estimates
from bayesreg.design.encoded import EncodedRows, PredictorRows
from bayesreg.design.groups import GroupRows
from bayesreg.design.matrix import MEAN
from bayesreg.errors import BayesregError, suggestion
from bayesreg.families.base import Family
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.families.response import Response
from bayesreg.likelihood.likelihoods import row_scores
from bayesreg.mixed.estimates import GroupedEstimates
from bayesreg.parallel import sum_over_rows
from bayesreg.parts.predictors import Predictor
from bayesreg.parts.terms import GroupEffects
from bayesreg.spec import Spec

_CONFIDENCE_DRAWS = 4000
_NEWTON_STEPS = 30
_CONVERGED, _SETTLED = 1e-6, 1e-2  # Sizes of the last step: to stop at, and to accept.
_DIFFERENCE = 1e-3  # On a link's scale; large enough for a second derivative.
_UNINFORMATIVE = 1e-6  # Of the information in a row that shows all it can.
_RUN_OFF = 8.0  # A parameter that has moved this far on the log or logit scale is heading for its edge.


def chosen_groups(spec: Spec, name: str | None, parameter: str | None = None) -> list[GroupEffects]:
    """The group terms of one grouping, in one parameter's formula; None stands for all."""
    groups = list(spec.groups)
    if parameter is not None:
        in_family = check_parameter(spec.family, parameter)
        groups = [group for group in groups if group.term.parameter == in_family]
        if not groups:
            others = " and ".join(dict.fromkeys(group.term.parameter for group in spec.groups))
            raise BayesregError(f"{parameter} has no group terms. The model's are in the formula for {others}.")
    chosen = [group for group in groups if name in (None, group.term.name)]
    if not chosen:
        known = dict.fromkeys(group.term.name for group in groups)
        owner = "The model" if parameter is None else f"The formula for {parameter}"
        raise BayesregError(f"{owner} has no grouping {name!r}. {suggestion(str(name), known)}")
    return chosen


def effects_table(uncertainty: Uncertainty, name: str | None, summary: Summary, *, total: bool) -> pd.DataFrame:
    """With ``total``, each group's own coefficients in place of its effects."""
    spec, tables = uncertainty.spec, []
    for group in chosen_groups(spec, name):
        term = group.term
        totals = group_totals(spec, group) if total else effects_alone(group)
        index = pd.MultiIndex.from_product(
            [[term.name], term.level_names, totals.columns], names=["group", "level", "term"]
        )
        if isinstance(uncertainty, Sample):
            parts = blocks(len(term.levels), len(totals.columns) * len(uncertainty))
            numbers = [_drawn_totals(uncertainty, totals, levels).numbers(summary) for levels in parts]
            tables.append(pd.DataFrame(np.vstack(numbers), index, COLUMNS))
        else:
            assert isinstance(uncertainty, GroupedEstimates)
            spread, conditional_sd = _totals_by_theory(uncertainty, group, totals)
            tables.append(spread.table(summary, index).assign(conditional_sd=conditional_sd))
    return pd.concat(tables)


def _drawn_totals(sample: Sample, totals: Totals, levels: slice) -> Spread:
    def added(values: Array) -> Array:
        return add_up(totals.contributions, values, levels).reshape(-1, len(values)).T

    return function_spread(sample, added)


def _totals_by_theory(fit: GroupedEstimates, group: GroupEffects, totals: Totals) -> tuple[Spread, Array]:
    """Each total is a sum of coefficients and effects, as a row's linear predictor is. So it is made into a row."""
    spec, own = fit.spec, fit.spec.predictor(group.term.parameter)
    count = len(group.term.levels) * len(totals.columns)
    matrix, rows = np.zeros((count, own.coefficients.count)), dict[GroupEffects, GroupRows]()
    for each in totals.contributions:
        weights, place = np.outer(each.multipliers, each.weights).ravel(), int(each.places[0])
        if place < spec.coefficient_count:
            matrix[:, place - own.coefficients.places.start] += weights
            continue
        owner = next(other for other in own.groups if other.effects.start <= place < other.effects.stop)
        levels, columns = np.divmod(each.places - owner.effects.start, owner.term.width)
        empty = GroupRows(np.repeat(levels, len(totals.columns)), np.zeros((count, owner.term.width)))
        rows.setdefault(owner, empty).values[:, columns[0]] += weights
    predictors = [unread(design, count) for design in spec.design.predictors]
    predictors[own.number] = PredictorRows(matrix, np.zeros(count), tuple(map(rows.get, own.groups)))
    encoded = EncodedRows(tuple(predictors))
    root = fit.row_roots(encoded)[own.number]
    estimates = add_up(totals.contributions, fit.values[None], slice(None)).ravel()
    spread = t_spread(estimates, np.linalg.norm(root, axis=1), fit.row_reference(encoded))
    return spread, np.sqrt(fit.conditional_variance(encoded, own.number))


def intraclass_correlation(uncertainty: Uncertainty, summary: Summary) -> pd.DataFrame:
    """Each grouping's share of the variance on the link scale, given the predictors.

    With varying slopes a grouping's variance is averaged over the rows (Johnson, 2014), and so is the noise. Only the
    mean's group terms have a share: any others move the noise, and the table's heading names their parameter.
    Where each category has a predictor, each has its own shares.
    """
    spec = uncertainty.spec
    sample = uncertainty if isinstance(uncertainty, Sample) else _confidence_draws(uncertainty)

    def shares(values: Array) -> Array:
        return _shares(Sample(spec, values, spec.family, sample.seed)).T

    names = list(dict.fromkeys(group.term.name for group in spec.mean.groups))
    index = pd.Index([*names, "all groups"] if len(names) > 1 else names, name="group")
    spread = function_spread(sample, shares)
    if spec.family.predictor_for_each_category:
        return spread.table(summary, with_category_level(index, spec.family.categories[1:]))
    table = spread.table(summary, index)
    others = " and ".join(predictor.parameter for predictor in spec.predictors[1:] if predictor.groups)
    return table.rename_axis(columns=f"without the groups of {others}") if others else table


def _confidence_draws(fit: Estimates) -> Sample:
    """The delta method would fail near a share of zero. The effects matter only where they move the noise."""
    assert isinstance(fit, GroupedEstimates)
    spec, values = fit.spec, fit.parameter_draws(_CONFIDENCE_DRAWS, 0)
    if has_other_formulas(spec):
        values = np.hstack([values, as_sample(fit, len(values), 0).values[:, fit.parameter_count :]])
    return Sample(spec, values, spec.family, 0, original=fit.values)


def _shares(sample: Sample) -> Array:
    """Groupings, each with any categories, by draws."""
    spec, by_predictor = sample.spec, []
    for predictor in spec.predictors if spec.family.predictor_for_each_category else [spec.mean]:
        between = list(_variances_between(sample, predictor).values())
        whole = np.sum(between, axis=0)
        if len(between) > 1:
            between.append(whole)
        by_predictor.append(np.array(between) / (whole + _noise_on_link_scale(sample, whole)))
    return row_by_row(np.array(by_predictor))


def _case_shares(spec: Spec) -> Array:
    return np.broadcast_to(spec.response.frequencies / spec.case_count, len(spec))


def _variances_between(sample: Sample, predictor: Predictor) -> dict[str, Array]:
    """By grouping, a value for each draw."""
    between: dict[str, Array] = {}
    for group in predictor.groups:
        columns, root = sample.spec.group_rows(group).values, group.covariance_root(sample.values)
        variance = np.einsum("sik,sjk,ij->s", root, root, (columns.T * _case_shares(sample.spec)) @ columns)
        between[group.term.name] = between.get(group.term.name, 0) + variance
    return between


def _typical_error(spec: Spec) -> float:
    """Of rows with known errors, as Higgins and Thompson (2002) define it. A grouping's share is then their I²."""
    if spec.design.additions.errors is None:
        return 0.0
    precisions, count = spec.response.errors**-2.0, spec.case_count
    first, second = (spec.response.average(precisions**power) for power in (1, 2))
    beyond_one = count * first**2 - second
    return float(np.sqrt((count - 1) * first / beyond_one if count > 1 and beyond_one > 0 else 1 / first))


def _noise_on_link_scale(sample: Sample, between: Array) -> Array:
    """For each draw: an observation's variance at the mean's average linear predictor, averaged over the rows."""
    spec, values, response = sample.spec, sample.values, sample.spec.response
    typical = values[:, spec.mean.coefficients.places] @ spec.factorization.means[:-1]
    typical += response.average(spec.encoded.mean.offset)
    error = _typical_error(spec)
    # Rows then differ only in weight, or not at all on the latent scale of categories; so one can stand for all.
    if not spec.several_formulas or spec.family.has_categories:
        one = Response(weights=1 / response.average(1 / response.weights), errors=error)
        return spec.family.at(typical, list(values[:, spec.blocks.scalars].T), one).link_variance(between)
    response, shares = replace(response, errors=error), _case_shares(spec)

    def total(block: slice) -> Array:
        encoded = spec.encoded[block]
        eta = np.broadcast_to(typical, (len(encoded), len(typical)))
        return shares[block] @ sample.distribution(encoded, response[block], eta).link_variance(between)

    return sum_over_rows("Averaging the noise", total, len(spec), len(sample))


def unpooled_effects(spec: Spec, values: Array, group: GroupEffects) -> Array:
    """Levels by columns: what each group's rows alone make of its effects, with all else held at ``values``.

    It is NaN for a group whose rows are too few, or whose likelihood is highest at the edge of the range.
    """
    family, parameter, rows = spec.family, group.term.parameter, spec.group_rows(group)
    start, change = spec.distribution(values), np.zeros_like(group.of(values))
    count, width = change.shape

    def by_level(multipliers: Array) -> Array:
        counted = multipliers * spec.response.frequencies
        return np.transpose([np.bincount(rows.levels, counted * column, count) for column in rows.values.T])

    def by_row(effects: Array) -> Array:
        return np.sum(effects[rows.levels] * rows.values, axis=1)

    def largest(sizes: Array) -> Array:
        found = np.zeros(count)
        np.maximum.at(found, rows.levels, np.abs(sizes))
        return found

    # Newton's steps are then at most one unit on the link's scale.
    damped = family.can_separate or family.link.is_bounded or parameter != MEAN
    unit = start.eta_unit() if parameter == MEAN and family.eta_has_own_unit else 1.0
    for _ in range(_NEWTON_STEPS):
        scores, weights = _row_derivatives(family, moved(family, start, parameter, by_row(change)), parameter, spec.y)
        information = np.stack([by_level(weights * column) for column in rows.values.T], axis=1)
        step = (_uphill_inverse(information) @ by_level(scores)[:, :, None])[:, :, 0]
        sizes = largest(by_row(step) / unit if damped else by_row(step) * np.sqrt(weights))
        change += step / np.maximum(1, sizes)[:, None] if damped else step
        if sizes.max() < _CONVERGED:
            break
    settled = (sizes < _SETTLED) & (np.linalg.matrix_rank(information, hermitian=True) == width)
    if parameter != MEAN:
        settled &= largest(by_row(change)) < _RUN_OFF
    elif damped:  # Steps also die away where the rows say nothing, as when all of them are censored.
        settled &= largest(weights * unit**2) > _UNINFORMATIVE
    return np.where(settled[:, None], group.of(values) + change, np.nan)


def _row_derivatives(family: Family, fit: OutcomeDistribution, parameter: str, y: Array) -> tuple[Array, Array]:
    """Each row's score and information for a parameter on its link's scale: expected for the mean, else observed."""
    if parameter == MEAN:
        return row_scores(family, fit, y), fit.information()
    with np.errstate(all="ignore"):
        behind, here, ahead = (moved(family, fit, parameter, k * _DIFFERENCE).log_density(y) for k in (-1, 0, 1))
        scores, curvatures = (ahead - behind) / (2 * _DIFFERENCE), (2 * here - ahead - behind) / _DIFFERENCE**2
    return np.nan_to_num(scores), np.nan_to_num(curvatures)


def _uphill_inverse(information: Array) -> Array:
    """The pseudo-inverse with its eigenvalues made positive, so that a step climbs where the likelihood is convex."""
    eigenvalues, vectors = np.linalg.eigh(np.linalg.pinv(information, hermitian=True))
    return (vectors * np.abs(eigenvalues)[:, None, :]) @ vectors.mT
