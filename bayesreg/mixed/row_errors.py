"""The covariance of rows' linear predictors that comes from their groups' effects, given the parameters."""

import numpy as np

from bayesreg.arguments import Array, Indices, blocks
from bayesreg.design.encoded import EncodedRows
from bayesreg.mixed.criterion import EffectsGivenData
from bayesreg.mixed.groupings import Groupings


def _inverse_entries(conditional: EffectsGivenData, first: Indices, second: Indices) -> Array:
    """Of K^-1. Those for levels that share no row of the data are outside its pattern, and take a solve."""
    factors, size = conditional.factors, conditional.groupings.size
    places = factors.shape.places(first, second)
    found, missing = factors.inverse[0, places], np.flatnonzero(places < 0)
    columns, which = np.unique(np.maximum(first, second)[missing], return_inverse=True)
    for part in blocks(len(columns), size):
        solved = factors.solve((columns[part, None] == np.arange(size))[None] * 1.0)[0]
        chosen = (which >= part.start) & (which < part.stop)
        found[missing[chosen]] = solved[which[chosen] - part.start, np.minimum(first, second)[missing[chosen]]]
    return found


def known_covariance(conditional: EffectsGivenData, encoded: EncodedRows) -> Array:
    """Rows by predictors by predictors, from the levels that the data had."""
    groupings, loadings = conditional.groupings, []
    for grouping, term, rows in groupings.term_rows(encoded.groups):
        own = grouping.term_indices(term, np.zeros(1, dtype=np.intp))[0] - grouping.start
        root = conditional.roots[groupings.all.index(grouping)][0][np.ix_(own, own)] * conditional.scale[0]
        values = rows.values @ root * (rows.levels >= 0)[:, None]
        indices = grouping.term_indices(term, np.maximum(rows.levels, 0))
        loadings += [(term.axis, *each) for each in zip(indices.T, values.T, strict=True)]
    found = np.zeros((len(encoded), len(encoded.predictors), len(encoded.predictors)))
    for number, (j, first, left) in enumerate(loadings):
        found[:, j, j] += left**2 * _inverse_entries(conditional, first, first)
        for k, second, right in loadings[:number]:
            shared = left * right * _inverse_entries(conditional, first, second)
            found[:, j, k] += shared
            found[:, k, j] += shared
    return found


def new_variance(groupings: Groupings, theta: Array, encoded: EncodedRows) -> Array:
    """Values of ``theta`` by rows by predictors, from the levels that the data lacked."""
    found = np.zeros((len(theta), len(encoded), len(encoded.predictors)))
    for _, term, rows in groupings.term_rows(encoded.groups):
        if (new := rows.levels < 0).any():
            found[:, new, term.axis] += np.sum((rows.values[new] @ term.root(theta)) ** 2, axis=2)
    return found
