"""Average slopes and contrasts on the outcome's scale: move one column in every row, and average the change."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.analysis.heavy_tails import with_median_where_unstable
from bayesreg.analysis.new_rows import read_new_rows
from bayesreg.analysis.quantities import Quantity
from bayesreg.analysis.sample import Sample, Uncertainty
from bayesreg.analysis.slopes import compare_values_instead, design_slopes, reads
from bayesreg.analysis.spread import COLUMNS, Spread, Summary
from bayesreg.analysis.summaries import function_spread
from bayesreg.arguments import Array, blocks
from bayesreg.design.columns import Labels, label, read_column
from bayesreg.design.encoded import EncodedRows
from bayesreg.errors import BayesregError, listing, suggestion
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.parallel import sum_over_rows
from bayesreg.spec import Spec

# Takes draws by parameters to an average effect, as draws by 1.
Effect = Callable[[Array], Array]
_DRAWS_AT_ONCE = 100_000


def marginal_effects(
    uncertainty: Uncertainty, columns: Any, values: object, quantity: Quantity, summary: Summary, groups: object
) -> pd.DataFrame:
    spec = uncertainty.spec
    names = _chosen_columns(spec, columns)
    if values is not None and (len(names) > 1 or not isinstance(values, list | tuple) or len(values) < 2):
        raise BayesregError(
            "values= takes two or more values of one column, such as marginal_effects('x', values=[0, 10])."
        )
    own_rows = read_new_rows(spec, None, sized=False, groups=groups).encoded
    averages = _Averages(spec, own_rows, quantity, uncertainty.seed if isinstance(uncertainty, Sample) else 0)
    rows = {}
    for name in names:
        for contrast, effect in _effects(averages, name, values):
            spread = function_spread(uncertainty, effect)
            if quantity.is_unbounded and _overflowed(spread, uncertainty):
                raise BayesregError(
                    f"The effect of {name!r} cannot be worked out: the predictions on both sides of it overflow. "
                    "Narrow the priors, or compare values nearer to the data."
                )
            if not quantity.is_linear:
                spread = with_median_where_unstable(spread, uncertainty, summary.point, quantity.is_unbounded)
            rows[name, contrast] = spread.numbers(summary)[0]
    return pd.DataFrame(list(rows.values()), pd.MultiIndex.from_tuples(rows, names=["term", "contrast"]), COLUMNS)


def _overflowed(spread: Spread, uncertainty: Uncertainty) -> bool:
    """Infinity less infinity is undefined. A classical fit or a bootstrap has a fit of its own to judge by."""
    if isinstance(uncertainty, Sample) and uncertainty.original is None and spread.draws is not None:
        return bool(np.isnan(spread.draws).any())
    return bool(np.isnan(spread.estimate).any())


def _chosen_columns(spec: Spec, columns: Any) -> list[str]:
    design = spec.design
    if columns is None:
        columns = design.predictor_columns
    names = list(columns) if isinstance(columns, list | tuple) else [columns]
    known = list(dict.fromkeys([*design.predictor_columns, *design.offset_columns]))
    for name in names:
        if name in known:
            continue
        if name in design.grouping_columns:
            raise BayesregError(f"{name!r} only says which group a row is in. group_effects() compares the groups.")
        raise BayesregError(f"{name!r} is not a column among the predictors. {suggestion(str(name), known)}")
    if not names:
        raise BayesregError("The model has no predictors, so there are no effects to average.")
    return names


@dataclass(frozen=True)
class _Averages:
    """Averages over the training rows, whose ``predictors`` lack the group terms that are left out.

    ``seed`` fixes the effects of groups that the data lacked, as in ``predict``.
    """

    spec: Spec
    encoded: EncodedRows
    quantity: Quantity
    seed: int

    @property
    def groupings(self) -> list[str]:
        """Those whose effects count."""
        pairs = zip(self.spec.design.groups, self.encoded.groups, strict=True)
        return [term.name for term, rows in pairs if rows is not None]

    @cached_property
    def weights(self) -> Array:
        """A row of a binomial outcome stands for all its trials."""
        share = self.spec.response.trials
        return share / share.sum()

    def slope(self, slopes: EncodedRows) -> Effect:
        """The mean of (d mean / d eta) (d eta / dx), where ``slopes`` gives the second factor."""
        spec = self.spec
        if self.quantity.is_linear:
            return _linear_effect(*self._linear_form(slopes))

        def by_row(block: slice, values: Array) -> Array:
            steepness = self.quantity.slope(self._outcome(self.encoded, block, values))
            return steepness * spec.mean.linear(slopes[block], values)

        return self._averaged(by_row)

    def contrast(self, before: EncodedRows, after: EncodedRows) -> Effect:
        new_groups = any(rows is not None and (rows.levels < 0).any() for rows in (*before.groups, *after.groups))
        if self.quantity.is_linear and not new_groups:
            (first, first_offset), (second, second_offset) = self._linear_form(before), self._linear_form(after)
            return _linear_effect(second - first, second_offset - first_offset)

        def by_row(block: slice, values: Array) -> Array:
            first, second = (self.quantity(self._outcome(rows, block, values)) for rows in (before, after))
            return second - first

        return self._averaged(by_row)

    def _outcome(self, rows: EncodedRows, block: slice, values: Array) -> OutcomeDistribution:
        return self.spec.distribution(values, rows[block], self.spec.response[block], family=self.quantity.family)

    def _linear_form(self, rows: EncodedRows) -> tuple[Array, float]:
        """The average linear predictor is that of the average row: a multiplier for each value, and a constant."""
        spec = self.spec
        multipliers = np.zeros(spec.blocks.size)
        multipliers[: spec.coefficient_count] = self.weights @ rows.mean.matrix
        for group, part in zip(spec.groups, rows.groups, strict=True):
            if part is None:
                continue
            count = len(group.term.levels)
            by_level = [np.bincount(part.levels, column * self.weights, count) for column in part.values.T]
            multipliers[group.effects] = np.transpose(by_level).ravel()
        return multipliers, float(self.weights @ rows.mean.offset)

    def _averaged(self, by_row: Callable[[slice, Array], Array]) -> Effect:
        def average(values: Array) -> Array:
            def total(block: slice) -> Array:
                with np.errstate(over="ignore", invalid="ignore"):
                    return self.weights[block] @ by_row(block, values)

            with np.errstate(over="ignore", invalid="ignore"):
                return sum_over_rows("Averaging over the rows", total, len(self.spec), len(values))

        def effect(values: Array) -> Array:
            return np.concatenate([average(values[part]) for part in blocks(len(values), 1, _DRAWS_AT_ONCE)])[:, None]

        return effect


def _linear_effect(multipliers: Array, constant: float) -> Effect:
    return lambda values: (values @ multipliers + constant)[:, None]


def _effects(averages: _Averages, name: str, values: Any) -> Iterator[tuple[str, Effect]]:
    """Each effect of one column under its label; one at a time, since each holds a whole design matrix."""
    spec = averages.spec

    def everywhere(value: Any) -> EncodedRows:
        single, missing = read_column(pd.DataFrame({name: [value]}), name)
        if missing.any():
            raise BayesregError(f"values= cannot hold a missing value; got {values!r}.")
        columns = {**spec.table.columns, name: single[np.zeros(len(spec), dtype=np.intp)]}
        return spec.design.encode(replace(spec.table, columns=columns), averages.groupings, averages.seed)

    if values is None:
        values = _levels(spec, name)
    if values is None:
        yield "slope", averages.slope(_moving_slopes(spec, name, averages.groupings))
        return
    baseline = everywhere(values[0])
    for value in values[1:]:
        yield f"{label(value)} - {label(values[0])}", averages.contrast(baseline, everywhere(value))


def _levels(spec: Spec, name: str) -> list[Any] | None:
    """The values to contrast, baseline first; None for a column that varies continuously."""
    column = spec.table.columns[name]
    factors = [
        factor["levels"]
        for layout in spec.design.layouts
        for atom in layout.terms.used
        if (factor := layout.factor(atom)) and reads(layout.terms.atoms[atom], name)
    ]
    if isinstance(column, Labels):
        present = column.present()
        return next((levels for levels in factors if set(levels) == set(present)), present)
    distinct = pd.unique(column)
    # factor(x) has a level for each value of x, while factor(x > 0) and factor(floor(x)) are steps along it.
    if len(distinct) == 2 or any(len(levels) >= len(distinct) > 1 for levels in factors):
        return np.sort(distinct).tolist()
    return None


def _moving_slopes(spec: Spec, name: str, groupings: list[str]) -> EncodedRows:
    """A slope of exactly 0 would say that the column has no effect, where it only has no slope."""
    slopes = design_slopes(spec, name, groupings)
    if (
        slopes.mean.matrix.any()
        or slopes.mean.offset.any()
        or any(rows.values.any() for rows in filter(None, slopes.groups))
    ):
        return slopes
    layouts = [spec.design.mean.layout, *(term.layout for term in spec.design.groups if term.name in groupings)]
    steps = {node.text: None for layout in layouts for node in layout.terms.nodes if reads(node, name)}
    if not steps:  # It acts only through group terms that were left out, so it truly has no effect.
        return slopes
    raise BayesregError(
        f"The prediction moves with {name!r} only by steps, in {listing(steps)}, so it has no slope. "
        + compare_values_instead(name)
    )
