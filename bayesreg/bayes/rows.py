"""Shrink the data to fewer rows with the same likelihood. ``plan`` says when each way is right."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesreg.arguments import Array
from bayesreg.design.encoded import EncodedRows, PredictorRows
from bayesreg.families.base import Family
from bayesreg.families.response import Response
from bayesreg.likelihood.penalized import Regression
from bayesreg.spec import Spec

_WORTH_MERGING = 0.9  # The share of the rows that may be left.
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # Multiplying by it spreads a hash's bits.


@dataclass(frozen=True)
class ReducedRows:
    """Rows of a likelihood, row i counting ``counts[i]`` times. The matrices are in the priors' coordinates."""

    encoded: EncodedRows
    response: Response
    counts: Array

    @property
    def y(self) -> Array:
        return self.response.y

    def regression(self, family: Family) -> Regression:
        """Of the mean alone, without its group terms."""
        return Regression(family, self.encoded.mean.matrix, self.encoded.mean.offset, self.response, self.counts)


def rotated_rows(spec: Spec) -> ReducedRows:
    """Normal errors stay normal under rotation: all rows past the first p have mean zero, and count as one."""
    factorization, count = spec.factorization, spec.coefficient_count
    spare = spec.case_count - count
    if spare <= 0:
        root = np.sqrt(spec.response.weights)
        matrix = spec.priors.columns(spec.encoded.mean.matrix) * root[:, None]
        return _unweighted(
            matrix, (spec.y - spec.encoded.mean.offset) * root, np.ones(len(spec)) * spec.response.frequencies
        )
    centering = spec.priors.centerings.get(spec.mean.parameter)
    if centering is not None and np.array_equal(centering.means, factorization.shift):
        matrix = factorization.triangle[:, :-1]  # The same columns, without subtracting the means twice.
    else:
        matrix = spec.priors.columns(factorization.raw_triangle[:, :-1])
    y = factorization.raw_triangle[:, -1].copy()
    y[-1] /= np.sqrt(spare)
    return _unweighted(matrix, y, np.append(np.ones(count), spare))


def _unweighted(matrix: Array, y: Array, counts: Array) -> ReducedRows:
    ones = np.ones(len(y))
    return ReducedRows(EncodedRows((PredictorRows(matrix, np.zeros(len(y))),)), Response(y, ones, ones), counts)


def merged_rows(spec: Spec) -> ReducedRows:
    """Identical rows become one."""
    response = replace(spec.response, frequencies=1.0)
    columns = [spec.y, *response.known_columns().values()]
    for rows in spec.encoded.predictors:
        columns += [*rows.matrix.T, rows.offset]
    for term in map(spec.group_rows, spec.groups):
        columns += [term.levels.astype(np.float64), *term.values.T]
    key = np.zeros(len(spec), dtype=np.uint64)
    for column in columns:
        key = (key ^ key >> np.uint64(31)) * _GOLDEN_RATIO + column.view(np.uint64)
    _, first, inverse = np.unique(key, return_index=True, return_inverse=True)
    kept: Any = first
    counts: Array = np.bincount(inverse, spec.frequencies) * 1.0
    few_repeats = len(first) > _WORTH_MERGING * len(spec)
    if few_repeats or not all(np.array_equal(column[first][inverse], column) for column in columns):
        # Neighbours in one group would each wait for the other's update of its gradient, so scatter them.
        kept = np.argsort(key) if spec.groups else slice(None)
        counts = np.broadcast_to(spec.response.frequencies, len(spec))[kept]
    predictors = tuple(
        replace(rows, matrix=spec.priors.columns(rows.matrix, predictor.parameter))
        for predictor, rows in zip(spec.predictors, spec.encoded[kept].predictors, strict=True)
    )
    return ReducedRows(EncodedRows(predictors), response[kept], counts * 1.0)


def with_constants_in_offsets(spec: Spec, rows: ReducedRows) -> ReducedRows:
    """The column of a coefficient that is ``constant()`` moves into the offset, and leaves zeros behind."""
    bounds, predictors = spec.priors.bounds, []
    for predictor, part in zip(spec.predictors, rows.encoded.predictors, strict=True):
        values = bounds.lower[predictor.coefficients.places]
        if (fixed := values == bounds.upper[predictor.coefficients.places]).any():
            part = replace(
                part, matrix=part.matrix * ~fixed, offset=part.offset + part.matrix[:, fixed] @ values[fixed]
            )
        predictors.append(part)
    return replace(rows, encoded=EncodedRows(tuple(predictors)))
