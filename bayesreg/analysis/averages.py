"""Predictions, or their slopes in one column, averaged over each cell of a population."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from bayesreg.analysis.by_category import probability_slopes, row_by_row
from bayesreg.analysis.group_choice import GroupChoice
from bayesreg.analysis.new_rows import response_at
from bayesreg.analysis.over_groups import Scores, averaged_quantity, group_sds, over_groups, sd_slope
from bayesreg.analysis.population import Population, Portion
from bayesreg.analysis.quantities import Quantity
from bayesreg.analysis.slopes import design_slopes, moves
from bayesreg.arguments import Array, Indices, blocks
from bayesreg.design.encoded import EncodedRows
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.families.response import Response
from bayesreg.parallel import run_batches

Found = TypeVar("Found")
_ENCODED_AT_ONCE = 2_000_000  # Numbers in a portion's design.
_PREDICTED_IN_A_BATCH = 8_000_000
_PREDICTED_AT_ONCE = 100_000  # So that they stay in cache.
MOST_KEPT = 4_000_000  # Numbers. With no more than this, all cells are worked out together and remembered.
_REMEMBERED = 4


class LinearForm(NamedTuple):
    """Quantities that are ``multipliers`` times the values, plus ``constants``."""

    multipliers: sparse.csr_array
    constants: Array

    def __call__(self, values: Array) -> Array:
        used = np.unique(self.multipliers.indices)
        multipliers = self.multipliers[:, used]
        if 4 * multipliers.nnz > multipliers.shape[0] * len(used):
            multipliers = multipliers.toarray()
        return np.asarray(multipliers @ values[:, used].T + self.constants[:, None])


def cell_totals(cells: Indices, weights: Array, values: Array) -> Array:
    """Weighted sums of the rows in each cell from the first to the last. Rows are the second axis from the end."""
    if cells[0] == cells[-1]:
        return np.asarray(weights[None] @ values)
    return np.add.reduceat(values * weights[:, None], np.flatnonzero(np.diff(cells, prepend=-1)), axis=-2)


def span(cells: Indices) -> slice:
    return slice(cells[0], cells[-1] + 1)


@dataclass(frozen=True, eq=False)
class Averages:
    """One quantity for each cell, or for each of its categories. With ``slope_of``, they are slopes in that column.

    ``seed`` fixes the effects of groups that the data lacked, as in ``predict``. ``evaluations`` is at how many
    values of the parameters the averages will be wanted.
    """

    quantity: Quantity
    population: Population
    choice: GroupChoice
    seed: int
    evaluations: int
    slope_of: str | None = None
    _remembered: list[tuple[Array, Array]] = field(default_factory=list, init=False)

    def __len__(self) -> int:
        return len(self.population) * self.quantity.width

    @property
    def _is_small(self) -> bool:
        return len(self) * max(self.evaluations, self.quantity.spec.coefficient_count) <= MOST_KEPT

    def __call__(self, values: Array, which: Indices) -> Array:
        """Those numbered ``which``, by draws."""
        if (form := self.linear_form(which)) is not None:
            return form(values)
        if not self._is_small:
            cells, places = np.unique(which // self.quantity.width, return_inverse=True)
            return self._of_cells(values, cells)[places * self.quantity.width + which % self.quantity.width]
        for earlier, found in self._remembered:
            if earlier is values or np.array_equal(earlier, values):
                return found[which]
        found = self._of_cells(values, np.arange(len(self.population)))
        self._remembered[:] = [*self._remembered[1 - _REMEMBERED :], (values, found)]
        return found[which]

    # The rows.

    def encode(self, portion: Portion) -> EncodedRows:
        return self.choice.encode(self.quantity.formulas, portion.table, self.seed)

    def slopes(self, portion: Portion) -> EncodedRows:
        assert self.slope_of is not None
        slopes = design_slopes(self.quantity.spec, self.quantity.formulas, self.slope_of, self.choice, portion.table)
        return replace(slopes, seed=self.seed)

    def _parts(self, rows: int, each: int = 0) -> list[slice]:
        """Portions that are small enough to encode, and to predict ``each`` numbers a row for."""
        width = self.population.column_count + sum(len(layout.columns) for layout in self.quantity.formulas.layouts)
        return blocks(rows, max(width, each * _ENCODED_AT_ONCE // _PREDICTED_IN_A_BATCH), _ENCODED_AT_ONCE)

    def portions(self, cells: Indices | None = None) -> Iterator[Portion]:
        rows = self.population.rows_in(np.arange(len(self.population)) if cells is None else cells)
        return (rows[part] for part in self._parts(len(rows)))

    def _for_portions(self, work: Callable[[Portion], Found], cells: Indices, each: int = 0) -> list[Found]:
        rows = self.population.rows_in(cells)
        return run_batches("Averaging over the rows", lambda part: work(rows[part]), self._parts(len(rows), each))

    @cached_property
    def widest_bounds(self) -> Response:
        """Under truncation, those that hold every row's mean."""
        if not self.quantity.is_truncated:
            return Response()
        lines = (self.quantity.range_line(response_at(self.quantity, each.table)) for each in self.portions())
        lows, highs = zip(*((line.low.min(), line.high.max()) for line in lines), strict=True)
        return Response(lower=min(lows), upper=max(highs))

    # Under the identity link, the average prediction is that of the average row.

    def linear_form(self, which: Indices) -> LinearForm | None:
        """None unless the quantity is linear, and every row's effects are among the values."""
        if not self.quantity.is_linear:
            return None
        cells, places = (None, which) if self._is_small else np.unique(which, return_inverse=True)
        form = self._whole_linear_form if cells is None else self._linear_form(cells)
        return None if form is None else LinearForm(form.multipliers[places], form.constants[places])

    @cached_property
    def _whole_linear_form(self) -> LinearForm | None:
        return self._linear_form(np.arange(len(self.population)))

    def _linear_form(self, cells: Indices) -> LinearForm | None:
        (predictor,), shape = self.quantity.predictors, (len(cells), self.quantity.spec.blocks.size)

        def of_portion(portion: Portion) -> tuple[slice, Array, Array, list[sparse.csr_array]] | None:
            encoded = self.encode(portion) if self.slope_of is None else self.slopes(portion)
            rows, of_effects = encoded.predictors[predictor.number], []
            for group, part in zip(predictor.groups, rows.groups, strict=True):
                if part is None:
                    continue
                if np.any(part.levels < 0):
                    return None
                width = group.term.width
                places = group.effects.start + part.levels[:, None] * width + np.arange(width)
                entries = (part.values * portion.weights[:, None]).ravel()
                of_effects.append(sparse.csr_array((entries, (portion.cells.repeat(width), places.ravel())), shape))
            matrix, offset = (
                cell_totals(portion.cells, portion.weights, x) for x in (rows.matrix, rows.offset[:, None])
            )
            return span(portion.cells), matrix, offset[:, 0], of_effects

        dense, constants, parts = np.zeros((len(cells), predictor.coefficients.places.stop)), np.zeros(len(cells)), []
        for found in self._for_portions(of_portion, cells):
            if found is None:
                return None
            dense[found[0], predictor.coefficients.places] += found[1]
            constants[found[0]] += found[2]
            parts += found[3]
        multipliers = sparse.csr_array(dense)
        multipliers.resize(shape)
        return LinearForm(sum(parts, multipliers), constants)

    # Otherwise each row is predicted.

    def _of_cells(self, values: Array, cells: Indices) -> Array:
        width = self.quantity.width

        def of_portion(portion: Portion) -> tuple[slice, Array]:
            encoded, response = self.encode(portion), response_at(self.quantity, portion.table)
            slopes = None if self.slope_of is None else self.slopes(portion)
            places = portion.cells - portion.cells[0]
            totals = np.zeros((width, places[-1] + 1, len(values)))
            with np.errstate(over="ignore", invalid="ignore"):
                for block in blocks(len(encoded), len(values) * width, _PREDICTED_AT_ONCE):
                    if slopes is None:
                        by_row = averaged_quantity(self.quantity, values, encoded[block], response[block])
                    else:
                        by_row = _slopes(self.quantity, values, encoded[block], slopes[block], response[block])
                    totals[:, span(places[block])] += cell_totals(places[block], portion.weights[block], by_row)
            return span(portion.cells), totals

        averages = np.zeros((width, len(cells), len(values)))
        with np.errstate(invalid="ignore"):
            for part, totals in self._for_portions(of_portion, cells, len(values) * width):
                averages[:, part] += totals
        return row_by_row(averages)


def _slopes(quantity: Quantity, values: Array, encoded: EncodedRows, slopes: EncodedRows, response: Response) -> Array:
    """Rows by draws: the sum over predictors k of (d quantity / d eta_k) (d eta_k / dx).

    In a group that is Z standard deviations out, eta_k is greater by s_k Z, and a random slope makes s_k move too.
    """
    moving = [each for each in quantity.predictors if quantity.by_category or moves(slopes.predictors[each.number])]
    if not moving:
        return np.zeros((len(encoded), len(values)))
    sds = {} if quantity.is_linear else group_sds(quantity, values, encoded)
    typical_rates = {each.parameter: each.linear(slopes, values) for each in moving}
    sd_rates = {
        each.parameter: sd_slope(each, values, encoded, slopes, sds[each.parameter])
        for each in moving
        if each.parameter in sds
    }

    def of_group(outcome: OutcomeDistribution, scores: Scores) -> Array:
        rates = {name: rate + scores[name] * sd_rates[name] if name in sd_rates else rate
                 for name, rate in typical_rates.items()}  # fmt: skip
        if quantity.by_category:
            return probability_slopes(quantity.family, outcome, list(rates.values()))
        return reduce(np.add, (quantity.slope(outcome, name) * rate for name, rate in rates.items()))

    return over_groups(of_group, quantity, quantity.distribution(values, encoded, response), sds)
