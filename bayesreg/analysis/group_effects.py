"""Summaries of group effects: each group's own, and the share of variance that lies between groups."""

import numpy as np
import pandas as pd

from bayesreg.analysis.group_totals import add_up, effects_alone, group_totals
from bayesreg.analysis.quantities import check_parameter, moved
from bayesreg.analysis.sample import Sample
from bayesreg.analysis.spread import COLUMNS, Summary, drawn_spread
from bayesreg.arguments import Array, blocks
from bayesreg.design.matrix import MEAN
from bayesreg.errors import BayesregError, suggestion
from bayesreg.families.base import Family
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.families.response import Response
from bayesreg.likelihood.likelihoods import row_scores
from bayesreg.parallel import sum_over_rows
from bayesreg.parts.terms import GroupEffects
from bayesreg.spec import Spec

_NEWTON_STEPS = 30
_CONVERGED, _SETTLED = 1e-6, 1e-2  # Sizes of the last step: to stop at, and to accept.
_DIFFERENCE = 1e-3  # On a link's scale; large enough for a second derivative.
_RUN_OFF = 8.0  # A parameter that has moved this far on the log or logit scale is heading for its edge.


def chosen_groups(spec: Spec, name: str | None, parameter: str | None = None) -> list[GroupEffects]:
    """The group terms of one grouping, in one parameter's formula; None stands for all."""
    groups = list(spec.groups)
    if parameter is not None:
        check_parameter(spec.family, parameter)
        groups = [group for group in groups if group.term.parameter == parameter]
        if not groups:
            others = " and ".join(dict.fromkeys(group.term.parameter for group in spec.groups))
            raise BayesregError(f"{parameter} has no group terms. The model's are in the formula for {others}.")
    chosen = [group for group in groups if name in (None, group.term.name)]
    if not chosen:
        known = dict.fromkeys(group.term.name for group in groups)
        owner = "The model" if parameter is None else f"The formula for {parameter}"
        raise BayesregError(f"{owner} has no grouping {name!r}. {suggestion(str(name), known)}")
    return chosen


def effects_table(sample: Sample, name: str | None, summary: Summary, *, total: bool) -> pd.DataFrame:
    """With ``total``, each group's own coefficients in place of its effects."""
    spec, tables = sample.spec, []
    for group in chosen_groups(spec, name):
        term = group.term
        totals = group_totals(spec, group) if total else effects_alone(group)
        numbers = [
            drawn_spread(add_up(totals.contributions, sample.values, levels).reshape(-1, len(sample))).numbers(summary)
            for levels in blocks(len(term.levels), len(totals.columns) * len(sample))
        ]
        index = pd.MultiIndex.from_product(
            [[term.name], term.level_names, totals.columns], names=["group", "level", "term"]
        )
        tables.append(pd.DataFrame(np.vstack(numbers), index, COLUMNS))
    return pd.concat(tables)


def intraclass_correlation(sample: Sample, summary: Summary) -> pd.DataFrame:
    """Each grouping's share of the variance on the link scale, given the predictors.

    With varying slopes a grouping's variance is averaged over the rows (Johnson, 2014), and so is the noise. Only the
    mean's group terms have a share: any others move the noise, and the table's heading names their parameter.
    """
    spec, values = sample.spec, sample.values
    others = " and ".join(predictor.parameter for predictor in spec.predictors[1:] if predictor.groups)
    between: dict[str, Array] = {}
    for group in spec.mean.groups:
        rows, root = spec.group_rows(group), group.covariance_root(values)
        variance = np.einsum("sik,sjk,ij->s", root, root, rows.values.T @ rows.values / len(spec))
        between[group.term.name] = between.get(group.term.name, 0) + variance
    whole = np.sum(list(between.values()), axis=0)
    if len(between) > 1:
        between["all groups"] = whole
    shares = np.array(list(between.values())) / (whole + _noise_on_link_scale(sample, whole))
    table = drawn_spread(shares).table(summary, pd.Index(list(between), name="group"))
    return table.rename_axis(columns=f"without the groups of {others}") if others else table


def _noise_on_link_scale(sample: Sample, between: Array) -> Array:
    """For each draw: an observation's variance at the mean's average linear predictor, averaged over the rows."""
    spec, values = sample.spec, sample.values
    typical = values[:, spec.mean.coefficients.places] @ spec.factorization.means[:-1] + spec.encoded.mean.offset.mean()
    if not spec.several_formulas:  # Rows then differ only in weight, so one row can stand for all.
        response = Response(weights=1 / float(np.mean(1 / spec.response.weights)))
        return spec.family.at(typical, list(values[:, spec.blocks.scalars].T), response).link_variance(between)

    def total(block: slice) -> Array:
        encoded = spec.encoded[block]
        eta = np.broadcast_to(typical, (len(encoded), len(typical)))
        return sample.distribution(encoded, spec.response[block], eta).link_variance(between).sum(axis=0)

    return sum_over_rows("Averaging the noise", total, len(spec), len(sample)) / len(spec)


def unpooled_effects(spec: Spec, values: Array, group: GroupEffects) -> Array:
    """Levels by columns: what each group's rows alone make of its effects, with all else held at ``values``.

    It is NaN for a group whose rows are too few, or whose likelihood is highest at the edge of the range.
    """
    family, parameter, rows = spec.family, group.term.parameter, spec.group_rows(group)
    start, change = spec.distribution(values), np.zeros_like(group.of(values))
    count, width = change.shape

    def by_level(multipliers: Array) -> Array:
        return np.transpose([np.bincount(rows.levels, multipliers * column, count) for column in rows.values.T])

    def by_row(effects: Array) -> Array:
        return np.sum(effects[rows.levels] * rows.values, axis=1)

    def largest(sizes: Array) -> Array:
        found = np.zeros(count)
        np.maximum.at(found, rows.levels, np.abs(sizes))
        return found

    damped = family.discrete or parameter != MEAN  # Newton's steps are then at most 1 on the link's scale.
    for _ in range(_NEWTON_STEPS):
        scores, weights = _row_derivatives(family, moved(family, start, parameter, by_row(change)), parameter, spec.y)
        information = np.stack([by_level(weights * column) for column in rows.values.T], axis=1)
        step = (_uphill_inverse(information) @ by_level(scores)[:, :, None])[:, :, 0]
        sizes = largest(by_row(step) if damped else by_row(step) * np.sqrt(weights))
        change += step / np.maximum(1, sizes)[:, None] if damped else step
        if sizes.max() < _CONVERGED:
            break
    settled = (sizes < _SETTLED) & (np.linalg.matrix_rank(information, hermitian=True) == width)
    if parameter != MEAN:
        settled &= largest(by_row(change)) < _RUN_OFF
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
