"""Which column or level of a formula sets some rows apart from all the others, and what a user can do about it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bayesreg.arguments import Mask
from bayesreg.spec import Spec

_FAR = 3.0  # From the column's median, in standard deviations of the other rows.
_HARMLESS_SD = 0.3  # Of one row's log sigma. With 1, its funnel can still make NUTS diverge.


@dataclass(frozen=True)
class FarColumn:
    """Some rows reach ``value`` in the column that ``coefficient`` multiplies, in the formula for ``parameter``."""

    parameter: str
    coefficient: str
    value: float
    median: float

    @property
    def evidence(self) -> str:
        return f"{self.coefficient}'s column is {self.value:.4g} there, against a median of {self.median:.4g}"

    @property
    def remedy(self) -> str:
        """The prior keeps the farthest row's parameter near a typical row's."""
        prior = f"normal(0, {_HARMLESS_SD / abs(self.value - self.median):.1g})"
        return (
            f"correcting or dropping what lies so far out, transforming that column or taking it out of the formula "
            f"for {self.parameter}, or sample() on a model with priors={{{self.coefficient!r}: {prior!r}}}"
        )


def far_column(spec: Spec, number: int, rows: Mask) -> FarColumn | None:
    """The numeric column of predictor ``number`` in which all of these ``rows`` lie farthest out, if any."""
    predictor, found, farthest = spec.predictors[number], None, _FAR
    if rows.all():
        return None
    for index, column in zip(predictor.coefficients.indices, spec.encoded.predictors[number].matrix.T, strict=True):
        if np.isin(column, (-1, 0, 1)).all() or not (spread := column[~rows].std()):  # It codes a factor.
            continue
        median = float(np.median(column))
        distances = np.abs(column[rows] - median)
        if distances.min() > farthest * spread:
            farthest, value = distances.min() / spread, float(column[rows][np.argmax(distances)])
            found = FarColumn(predictor.parameter, spec.labels[index], value, median)
    return found


def levels(spec: Spec, number: int) -> Iterator[tuple[str, Mask]]:
    """The rows of each level of each term of a predictor, where the term has about a column for each level."""
    matrix = spec.encoded.predictors[number].matrix
    terms = np.array([parameter.term for parameter in spec.parameters[spec.predictors[number].coefficients.places]])
    for term in dict.fromkeys(terms):
        columns = matrix[:, terms == term]
        key = np.einsum("ij,j->i", columns, np.random.default_rng(0).random(columns.shape[1]))
        if len(kinds := np.unique(key)) <= columns.shape[1] + 1:
            yield from ((str(term), key == kind) for kind in kinds)


def in_a_level(spec: Spec, number: int, rows: Mask) -> bool:
    """Whether these ``rows`` lie within a level of a factor in predictor ``number``, or take in the whole of one."""
    return any(not level.all() and (level[rows].all() or rows[level].all()) for _, level in levels(spec, number))
