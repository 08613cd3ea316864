"""Summaries of group effects: each group's own, and the share of variance that lies between groups."""

import numpy as np
import pandas as pd

from bayesreg.analysis.group_totals import add_up, effects_alone, group_totals
from bayesreg.analysis.sample import Sample
from bayesreg.analysis.spread import COLUMNS, Summary, drawn_spread
from bayesreg.arguments import Array, blocks
from bayesreg.errors import BayesregError, suggestion
from bayesreg.families.response import Response
from bayesreg.likelihood.likelihoods import row_scores
from bayesreg.parts.terms import GroupEffects
from bayesreg.spec import Spec


def chosen_groups(spec: Spec, name: str | None) -> list[GroupEffects]:
    chosen = [group for group in spec.groups if name in (None, group.term.name)]
    if not chosen:
        known = dict.fromkeys(group.term.name for group in spec.groups)
        raise BayesregError(f"The model has no grouping {name!r}. {suggestion(str(name), known)}")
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

    With varying slopes a grouping's variance is averaged over the rows (Johnson, 2014).
    """
    spec, values = sample.spec, sample.values
    between: dict[str, Array] = {}
    for group in spec.groups:
        rows, root = spec.group_rows(group), group.covariance_root(values)
        variance = np.einsum("sik,sjk,ij->s", root, root, rows.values.T @ rows.values / len(spec))
        between[group.term.name] = between.get(group.term.name, 0) + variance
    whole = np.sum(list(between.values()), axis=0)
    typical = values[:, : spec.coefficient_count] @ spec.factorization.means[:-1] + spec.encoded.mean.offset.mean()
    weight = 1 / float(np.mean(1 / spec.response.weights))
    noise = spec.family.at(typical, list(values[:, spec.blocks.scalars].T), Response(weights=weight)).link_variance(
        whole
    )
    if len(between) > 1:
        between["all groups"] = whole
    shares = np.array(list(between.values())) / (whole + noise)
    return drawn_spread(shares).table(summary, pd.Index(list(between), name="group"))


def unpooled_effects(spec: Spec, values: Array, group: GroupEffects) -> Array:
    """Levels by columns: what each group's rows alone make of its effects, with all else held at ``values``.

    It is NaN for a group whose rows are too few, or all at the edge of the outcome's range.
    """
    family, fit, rows = spec.family, spec.distribution(values), spec.group_rows(group)
    eta, effects = fit.eta, group.of(values).copy()
    count, width = effects.shape

    def by_level(multipliers: Array) -> Array:
        return np.transpose([np.bincount(rows.levels, multipliers * column, count) for column in rows.values.T])

    for _ in range(30):
        weights = fit.at(eta).information()
        scores = row_scores(family, fit.at(eta), spec.y)
        information = np.stack([by_level(weights * column) for column in rows.values.T], axis=1)
        pull = by_level(scores)
        step = (np.linalg.pinv(information, hermitian=True) @ pull[:, :, None])[:, :, 0]
        change = np.sum(step[rows.levels] * rows.values, axis=1)
        moved = np.zeros(count)
        np.maximum.at(moved, rows.levels, np.abs(change) / (1.0 if family.discrete else np.sqrt(1 / weights)))
        damping = 1 / np.maximum(1, moved if family.discrete else 0)
        effects, eta = (
            effects + step * np.reshape(damping, (-1, 1)),
            eta + change * np.broadcast_to(damping, count)[rows.levels],
        )
        if moved.max() < 1e-6:
            break
    settled = (moved < 1e-2) & (np.linalg.matrix_rank(information, hermitian=True) == width)
    return np.where(settled[:, None], effects, np.nan)
