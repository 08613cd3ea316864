"""Average slopes and contrasts on the outcome's scale: move one column in every row, and average the change."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.analysis.by_category import probability_slopes, with_category_level
from bayesreg.analysis.formulas_read import FormulasRead
from bayesreg.analysis.heavy_tails import with_median_where_unstable
from bayesreg.analysis.new_rows import read_new_rows
from bayesreg.analysis.open_directions import holding_open_directions, open_rows
from bayesreg.analysis.predicted_by_theory import rows_run_off, still_moving
from bayesreg.analysis.quantities import Quantity
from bayesreg.analysis.sample import Sample, Uncertainty
from bayesreg.analysis.slopes import compare_values_instead, design_slopes, reads
from bayesreg.analysis.spread import COLUMNS, Spread, Summary
from bayesreg.analysis.summaries import function_spread
from bayesreg.arguments import Array, blocks
from bayesreg.classical.estimates import Estimates
from bayesreg.design.columns import Labels, label, read_column
from bayesreg.design.encoded import EncodedRows, PredictorRows
from bayesreg.errors import BayesregError, counted, listing, suggestion
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.families.response import Response
from bayesreg.parallel import sum_over_rows
from bayesreg.spec import Spec

# Takes draws by parameters to an average effect, as draws by 1 or draws by categories.
Effect = Callable[[Array], Array]
_DRAWS_AT_ONCE = 100_000
_VANISHED = 1e-4  # A mean that has run off, and is below this, is on its way to zero.


def marginal_effects(
    uncertainty: Uncertainty, columns: Any, values: object, quantity: Quantity, summary: Summary, groups: object
) -> pd.DataFrame:
    spec = uncertainty.spec
    names = _chosen_columns(quantity, columns)
    if values is not None and (len(names) > 1 or not isinstance(values, list | tuple) or len(values) < 2):
        raise BayesregError(
            "values= takes two or more values of one column, such as marginal_effects('x', values=[0, 10])."
        )
    used, seed = read_new_rows(quantity, None, groups), uncertainty.seed if isinstance(uncertainty, Sample) else 0
    averages = _Averages(spec, used.encoded, used.response, quantity, seed)
    separated = uncertainty if isinstance(uncertainty, Estimates) and uncertainty.separated else None
    if separated is not None:
        uncertainty = holding_open_directions(separated)
    rows, any_blank = {}, False
    for name in names:
        for contrast, effect, compared in _effects(averages, name, values):
            if separated is not None and _is_infinite(separated, quantity, compared):
                rows[name, contrast], any_blank = np.full((quantity.width, len(COLUMNS)), np.nan), True
                continue
            spread = function_spread(uncertainty, effect).blanked(quantity.at_edge(uncertainty))
            if separated is not None and _rests_on_an_edge(separated, quantity, compared):
                spread, any_blank = spread.blanked(np.array([True])), True
            if quantity.is_unbounded and _overflowed(spread, uncertainty):
                raise BayesregError(
                    f"The effect of {name!r} cannot be worked out: the predictions on both sides of it overflow. "
                    "Narrow the priors, or compare values nearer to the data."
                )
            if not quantity.is_linear:
                spread = with_median_where_unstable(spread, uncertainty, summary.point, quantity.is_unbounded)
            rows[name, contrast] = spread.numbers(summary)
    index = _index(list(rows))
    if quantity.by_category:
        index = with_category_level(index, quantity.categories)
    table = pd.DataFrame(np.vstack(list(rows.values())), index, COLUMNS)
    remarks = [quantity.units, _describe_left_out(quantity) if columns is None else ""]
    if quantity.at_edge(uncertainty).any():
        remarks.append("NaN for a category with no rows")
    if any_blank:
        remarks.append("NaN where a coefficient has no finite estimate")
    table.columns.name = "; ".join(filter(None, remarks)) or None
    return table


def _index(labels: list[tuple[str, str]]) -> pd.MultiIndex:
    """As ``MultiIndex.from_tuples``, which takes longer than all the rest on a small model."""
    levels = [sorted({pair[side] for pair in labels}) for side in (0, 1)]
    places = [{text: place for place, text in enumerate(level)} for level in levels]
    codes = [[places[side][pair[side]] for pair in labels] for side in (0, 1)]
    return pd.MultiIndex(levels, codes, names=["term", "contrast"], verify_integrity=False)


@dataclass(frozen=True)
class _Compared:
    """The rows at which an effect is worked out: one set and its ``slopes``, or those before and after a change."""

    sides: tuple[EncodedRows, ...]
    slopes: EncodedRows | None = None

    def change(self, number: int) -> Array:
        """In one predictor's design."""
        if self.slopes is not None:
            return self.slopes.predictors[number].matrix
        before, after = (side.predictors[number].matrix for side in self.sides)
        return after - before


def _is_infinite(fit: Estimates, quantity: Quantity, compared: _Compared) -> bool:
    """Whether the quantity itself has run to infinity in some row, as theta does for Poisson counts."""
    if not quantity.is_unbounded:
        return False
    predictor = fit.spec.predictor(quantity.subject)
    # A mean count runs only downwards in the data, but a row that was changed may go the other way.
    ceiling = max(fit.eta.max(), 0) if predictor is fit.spec.mean else 0
    if predictor is fit.spec.mean and _has_no_limit(fit, quantity):
        ceiling = -np.inf
    return any(
        np.any(predictor.linear(side, fit.values[None])[rows_run_off(fit, side, quantity, predictor)] > ceiling)
        for side in compared.sides
    )


def _has_no_limit(fit: Estimates, quantity: Quantity) -> bool:
    """Whether it has not settled in the data's own open rows: those that are all censored, or a hurdle's zeros."""
    spec = fit.spec
    if spec.family.exponential:
        return False
    if quantity.is_of_outcome:
        return bool(still_moving(fit, spec.encoded, fit.distribution).any())
    return bool(np.any(quantity.link.inverse(fit.eta[open_rows(fit, spec.mean, spec.encoded.mean.matrix)]) > _VANISHED))


def _rests_on_an_edge(fit: Estimates, quantity: Quantity, compared: _Compared) -> bool:
    """Whether the change moves a row along a direction with no finite estimate, or moves only rows that have run off.

    The delta method sees no error in such rows. Rows that stay at their edge beside others only add zeros.
    """
    for predictor in quantity.predictors:
        run_off = np.any([rows_run_off(fit, side, quantity, predictor) for side in compared.sides], axis=0)
        along = open_rows(fit, predictor, compared.change(predictor.number), are_changes=True)
        if run_off.all() or np.any(run_off & along):
            return True
    return False


def _overflowed(spread: Spread, uncertainty: Uncertainty) -> bool:
    """Infinity less infinity is undefined. A classical fit or a bootstrap has a fit of its own to judge by."""
    if isinstance(uncertainty, Sample) and uncertainty.original is None and spread.draws is not None:
        return bool(np.isnan(spread.draws).any())
    return bool(np.isnan(spread.estimate).any())


def _columns_read(formulas: FormulasRead) -> list[str]:
    return list(dict.fromkeys([*formulas.predictor_columns, *formulas.offset_columns]))


def _parameters_moved(spec: Spec, name: str) -> list[str]:
    """Those whose formula has the column, other than to group by."""
    parameters = [predictor.parameter for predictor in spec.predictors]
    return [each for each in parameters if name in _columns_read(FormulasRead(spec.design, (each,)))]


def _chosen_columns(quantity: Quantity, columns: Any) -> list[str]:
    spec, formulas = quantity.spec, quantity.formulas
    if not formulas.predictors:
        raise BayesregError(
            f"{quantity.name} has no formula, so it is the same in every row and no column has an effect on it. "
            f"Give it one, as in '{spec.design.formula}; {quantity.name} ~ x'."
        )
    if columns is None:
        columns = formulas.predictor_columns
        if not columns and (quantity.parameter is not None or spec.design.predictor_columns):
            raise BayesregError(_describe_no_columns(quantity))
    names = list(columns) if isinstance(columns, list | tuple) else [columns]
    known = _columns_read(formulas)
    for name in names:
        if name in known:
            continue
        if name not in formulas.inputs(spec.design.groupings) and (moved := _parameters_moved(spec, name)):
            raise BayesregError(
                f"{name!r} has no effect on {quantity.name}: it is only in the formula for {' and '.join(moved)}. "
                f"For its effect on that, use marginal_effects({name!r}, parameter={moved[0]!r})."
            )
        if name in spec.design.grouping_columns:
            raise BayesregError(f"{name!r} only says which group a row is in. group_effects() compares the groups.")
        raise BayesregError(f"{name!r} is not a column among the predictors. {suggestion(str(name), known)}")
    if not names:
        raise BayesregError("The model has no predictors, so there are no effects to average.")
    return names


def _describe_no_columns(quantity: Quantity) -> str:
    words = f"The formula for {quantity.name} has no predictors, so there are no effects to average."
    if quantity.formulas.groups:
        return f"{words} group_effects() compares its groups."
    for name in quantity.spec.design.predictor_columns:
        if moved := _parameters_moved(quantity.spec, name):
            return f"{words} For the effects on {moved[0]}, use marginal_effects(parameter={moved[0]!r})."
    return words


def _describe_left_out(quantity: Quantity) -> str:
    """Words for the columns that have no row, since they leave the mean alone."""
    spec = quantity.spec
    if quantity.parameter is not None or not spec.several_formulas:
        return ""
    read = quantity.formulas.inputs(spec.design.groupings)
    names = [name for name in spec.design.predictor_columns if name not in read]
    if not names:
        return ""
    moved = " and ".join(dict.fromkeys(each for name in names for each in _parameters_moved(spec, name)))
    return f"{names[0]} moves only {moved}" if len(names) == 1 else f"{counted(len(names), 'column')} move only {moved}"


@dataclass(frozen=True)
class _Averages:
    """Averages over the training rows, which are ``encoded`` without the group terms that are left out.

    ``seed`` fixes the effects of groups that the data lacked, as in ``predict``.
    """

    spec: Spec
    encoded: EncodedRows
    response: Response
    quantity: Quantity
    seed: int

    @property
    def groupings(self) -> list[str]:
        """Those whose effects count."""
        pairs = zip(self.spec.design.groups, self.encoded.groups, strict=True)
        return [term.name for term, rows in pairs if rows is not None]

    @cached_property
    def weights(self) -> Array:
        """A row of a binomial outcome stands for all its trials, and any row for as many cases as its frequency."""
        share = self.response.trials * self.response.frequencies
        return share / share.sum()

    def slope(self, slopes: EncodedRows) -> Effect:
        """The mean over rows of the sum over predictors k of (d quantity / d eta_k) (d eta_k / dx).

        ``slopes`` gives the second factors.
        """
        quantity = self.quantity
        if quantity.is_linear:
            return _linear_effect(*self._linear_form(slopes))
        moving = [each for each in quantity.predictors if _moves(slopes.predictors[each.number])]

        def steepness(outcome: OutcomeDistribution) -> list[Array]:
            return [quantity.slope(outcome, each.parameter) for each in moving]

        def by_row(block: slice, values: Array) -> Array:
            if quantity.by_category:
                rates = [each.linear(slopes[block], values) for each in quantity.predictors]
                return probability_slopes(quantity.family, self._outcome(self.encoded, block, values), rates)
            if not moving:
                return np.zeros((len(self.weights[block]), len(values)))
            paths = zip(steepness(self._outcome(self.encoded, block, values)), moving, strict=True)
            return reduce(np.add, (steep * each.linear(slopes[block], values) for steep, each in paths))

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
        return self.quantity.distribution(values, rows[block], self.response[block])

    def _linear_form(self, encoded: EncodedRows) -> tuple[Array, float]:
        """The average linear predictor is that of the average row: a multiplier for each value, and a constant."""
        (predictor,) = self.quantity.predictors
        rows, multipliers = encoded.predictors[predictor.number], np.zeros(self.spec.blocks.size)
        multipliers[predictor.coefficients.places] = self.weights @ rows.matrix
        for group, part in zip(predictor.groups, rows.groups, strict=True):
            if part is None:
                continue
            count = len(group.term.levels)
            by_level = [np.bincount(part.levels, column * self.weights, count) for column in part.values.T]
            multipliers[group.effects] = np.transpose(by_level).ravel()
        return multipliers, float(self.weights @ rows.offset)

    def _averaged(self, by_row: Callable[[slice, Array], Array]) -> Effect:
        width = self.quantity.width

        def average(values: Array) -> Array:
            def total(block: slice) -> Array:
                with np.errstate(over="ignore", invalid="ignore"):
                    return self.weights[block] @ by_row(block, values)

            with np.errstate(over="ignore", invalid="ignore"):
                return sum_over_rows("Averaging over the rows", total, len(self.spec), len(values) * width)

        def effect(values: Array) -> Array:
            parts = [average(values[part]) for part in blocks(len(values), width, _DRAWS_AT_ONCE)]
            return np.atleast_2d(np.concatenate(parts, axis=-1)).T

        return effect


def _linear_effect(multipliers: Array, constant: float) -> Effect:
    return lambda values: (values @ multipliers + constant)[:, None]


def _effects(averages: _Averages, name: str, values: Any) -> Iterator[tuple[str, Effect, _Compared]]:
    """Each effect of one column under its label; one at a time, since each holds a whole design matrix."""
    spec, formulas = averages.spec, averages.quantity.formulas

    def everywhere(value: Any) -> EncodedRows:
        single, missing = read_column(pd.DataFrame({name: [value]}), name)
        if missing.any():
            raise BayesregError(f"values= cannot hold a missing value; got {values!r}.")
        columns = {**spec.table.columns, name: single[np.zeros(len(spec), dtype=np.intp)]}
        return formulas.encode(replace(spec.table, columns=columns), averages.groupings, averages.seed)

    if values is None:
        values = _levels(spec, formulas, name)
    if values is None:
        slopes = _moving_slopes(spec, formulas, name, averages.groupings)
        yield "slope", averages.slope(slopes), _Compared((averages.encoded,), slopes)
        return
    baseline = everywhere(values[0])
    for value in values[1:]:
        sides = baseline, everywhere(value)
        yield f"{label(value)} - {label(values[0])}", averages.contrast(*sides), _Compared(sides)


def _levels(spec: Spec, formulas: FormulasRead, name: str) -> list[Any] | None:
    """The values to contrast, baseline first; None for a column that varies continuously."""
    column = spec.table.columns[name]
    if isinstance(column, Labels):
        present = column.present()
        return next((levels for levels in formulas.factor_levels(name) if set(levels) == set(present)), present)
    distinct = pd.unique(column)
    if len(distinct) == 2 or formulas.has_level_for_each_value(name, distinct):
        return np.sort(distinct).tolist()
    return None


def _moves(slopes: PredictorRows) -> bool:
    groups = [rows.values for rows in slopes.groups if rows is not None]
    return any(part.any() for part in (slopes.matrix, slopes.offset, *groups))


def _moving_slopes(spec: Spec, formulas: FormulasRead, name: str, groupings: list[str]) -> EncodedRows:
    """A slope of exactly 0 would say that the column has no effect, where it only has no slope."""
    slopes = design_slopes(spec, formulas, name, groupings)
    if any(map(_moves, slopes.predictors)):
        return slopes
    layouts = [each.layout for each in formulas.predictors]
    layouts += [term.layout for term in formulas.groups if term.name in groupings]
    steps = {node.text: None for layout in layouts for node in layout.terms.nodes if reads(node, name)}
    if not steps:  # It acts only through group terms that were left out, so it truly has no effect.
        return slopes
    raise BayesregError(
        f"The prediction moves with {name!r} only by steps, in {listing(steps)}, so it has no slope. "
        + compare_values_instead(name)
    )
