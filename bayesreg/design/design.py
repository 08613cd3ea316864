"""The frozen recipe that turns rows of data into the linear predictors' inputs."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bayesreg.arguments import Array, Mask
from bayesreg.design.additions import Additions
from bayesreg.design.columns import Table
from bayesreg.design.encoded import EncodedRows, PredictorRows
from bayesreg.design.expressions import Evaluator, State, columns_in
from bayesreg.design.formula import Formula, outcome_parts
from bayesreg.design.functions import LEARN_FROM_VALUES
from bayesreg.design.groups import GroupTerm, learn_groups
from bayesreg.design.matrix import Layout, learn_layout, name_prefix
from bayesreg.design.rules import Rules
from bayesreg.design.syntax import Node, name_node
from bayesreg.errors import DataError, listing


@dataclass(frozen=True)
class PredictorDesign:
    """The columns and the group terms of one parameter's linear predictor."""

    parameter: str
    layout: Layout
    groups: tuple[GroupTerm, ...]
    category: str | None = None  # Whose log odds it is, under the categorical family.

    @property
    def prefix(self) -> str:
        return name_prefix(self.parameter, self.category)

    def input_nodes(self, groupings: Collection[str]) -> list[Node]:
        """What encoding evaluates, when only the ``groupings`` named are included."""
        included = [term for term in self.groups if term.name in groupings]
        nodes = [node for layout in (self.layout, *(term.layout for term in included)) for node in layout.terms.nodes]
        return [*nodes, *(factor for term in included for factor in term.factors)]

    def encode(self, evaluator: Evaluator, groupings: Collection[str]) -> PredictorRows:
        included = tuple(term.encode(evaluator) if term.name in groupings else None for term in self.groups)
        matrix, offset = self.layout.encode(evaluator), _offset(self.layout, evaluator)
        offset = self.layout.missing_in_empty_cells(offset, matrix, lambda layout: layout.encode(evaluator))
        return PredictorRows(matrix, offset, included)


@dataclass(frozen=True)
class Design:
    """The formulas, with everything that they learnt from the training rows."""

    formula: str
    outcome: Node
    predictors: tuple[PredictorDesign, ...]  # The mean's first.
    predictor_columns: tuple[str, ...]
    offset_columns: tuple[str, ...]
    outcome_columns: tuple[str, ...]
    columns: tuple[str, ...]  # Every column that is read.
    has_outcome: bool = field(kw_only=True)
    rules: Rules = field(kw_only=True)
    additions: Additions = field(kw_only=True)
    known_columns: tuple[str, ...] = field(kw_only=True)  # Those that ``additions.known`` read.

    @property
    def mean(self) -> PredictorDesign:
        return self.predictors[0]

    @cached_property
    def groups(self) -> tuple[GroupTerm, ...]:
        """The group terms of every predictor."""
        return tuple(term for predictor in self.predictors for term in predictor.groups)

    @property
    def has_empty_cells(self) -> bool:
        return any(predictor.layout.left_out for predictor in self.predictors)

    @property
    def groupings(self) -> list[str]:
        return list(dict.fromkeys(term.name for term in self.groups))

    @property
    def state(self) -> State:
        """All that was learnt, such as levels, means and knots. The predictors share it."""
        return self.mean.layout.state

    @property
    def layouts(self) -> list[Layout]:
        """Each predictor's layout, then each group term's."""
        return [each.layout for each in self.predictors] + [term.layout for term in self.groups]

    @property
    def grouping_columns(self) -> list[str]:
        nodes = (node for term in self.groups for factor in term.factors for node in factor.walk())
        return list(dict.fromkeys(node.value for node in nodes if node.kind == "name" and node.value in self.columns))

    @property
    def data_columns(self) -> tuple[str, ...]:
        """The columns that identify a row of the data, in an order that no formula changes."""
        used = {*self.outcome_columns, *self.predictor_columns, *self.offset_columns}
        return tuple(sorted(name for name in self.columns if name in used))

    def input_nodes(self, groups: Collection[str]) -> list[Node]:
        """What encoding evaluates, when of the groupings only those named are included."""
        return [node for predictor in self.predictors for node in predictor.input_nodes(groups)]

    def inputs(self, groups: Collection[str]) -> list[str]:
        """The columns that those pieces read."""
        return columns_in(self.input_nodes(groups), self.columns)

    @property
    def outcome_name(self) -> str:
        return self.outcome.value if self.outcome.kind == "name" else self.outcome.text

    @property
    def outcome_parts(self) -> tuple[Node, ...]:
        """The outcome, or the arguments of ``cbind``."""
        return outcome_parts(self.outcome)

    def evaluator(self, table: Table) -> Evaluator:
        return Evaluator(table, self.state, learning=False, rules=self.rules)

    def trials(self, table: Table) -> Array | None:
        """Those of ``trials()``, or the total of ``cbind``'s two counts; None if the formula has neither."""
        return _trials(self.outcome, self.additions, self.outcome_columns, self.evaluator(table))

    def encode(self, table: Table, groups: Collection[str] | None = None, seed: int = 0) -> EncodedRows:
        """``groups`` names the groupings to include; by default all."""
        evaluator, included = self.evaluator(table), self.groupings if groups is None else groups
        return EncodedRows(tuple(predictor.encode(evaluator, included) for predictor in self.predictors), seed)


def without_intercept(design: Design, encoded: EncodedRows) -> tuple[Design, EncodedRows]:
    """For a family whose thresholds do the intercept's job. Factors keep the contrasts that they had beside it."""
    layout, rows = design.mean.layout, encoded.mean
    layout = Layout(replace(layout.terms, intercept=False), layout.columns[1:], layout.state)
    predictors = (replace(design.mean, layout=layout),)
    return replace(design, predictors=predictors), EncodedRows((replace(rows, matrix=rows.matrix[:, 1:]),))


def for_each_category(
    design: Design, encoded: EncodedRows, parameters: Sequence[str], categories: Sequence[str]
) -> tuple[Design, EncodedRows]:
    """The first formula once for each of the ``parameters``, which are the log odds of these ``categories``."""
    predictors = []
    for parameter, category in zip(parameters, categories, strict=True):
        groups = tuple(replace(term, parameter=parameter, category=category) for term in design.mean.groups)
        predictors.append(PredictorDesign(parameter, design.mean.layout, groups, category))
    return replace(design, predictors=tuple(predictors)), EncodedRows(encoded.predictors * len(predictors))


def _trials(outcome: Node, additions: Additions, outcome_columns: Iterable[str], evaluator: Evaluator) -> Array | None:
    """In ``cbind(k, n - k)`` the total needs only the column ``n``."""
    parts, table = outcome_parts(outcome), evaluator.table
    if additions.trials is not None:
        if len(parts) > 1:
            raise additions.trials.error(f"{outcome.text} already gives the trials.")
        return whole_trials(evaluator.numeric(additions.trials), additions.trials.text, table)
    if len(parts) == 1:
        return None
    absent = [name for name in outcome_columns if name not in table.columns]
    totals = []
    for filler in (0.0, 1.0):
        filled = replace(table, columns={**table.columns, **dict.fromkeys(absent, np.full(len(table), filler))})
        totals.append(np.sum([evaluator.on(filled).numeric(part) for part in parts], axis=0))
    if not np.array_equal(totals[0], totals[1]):
        raise DataError(f"The number of trials in {outcome.text} is needed: give {listing(absent)} as well.")
    return whole_trials(totals[0], outcome.text, table)


def whole_trials(trials: Array, name: str, table: Table) -> Array:
    if (faulty := (trials < -1e-9) | (np.abs(trials - np.round(trials)) > 1e-9)).any():
        raise DataError(
            f"The trials in {name} must be a whole number from 0 up, but are not in {table.locate(faulty)}. "
            "Mend or drop those rows."
        )
    return np.round(trials) + 0.0


def _offset(layout: Layout, evaluator: Evaluator) -> Array:
    parts = [evaluator.numeric(offset.children[0]) for offset in layout.terms.offsets]
    return np.sum(parts, axis=0) if parts else np.broadcast_to(0.0, len(evaluator.table))


def learn_design(
    parsed: Formula, frame: pd.DataFrame, weights: str | None, inherited: State, reserved: Collection[str], rules: Rules
) -> tuple[Design, Table, EncodedRows]:
    """Learn a design on the complete rows of ``frame``, keeping any coding ``inherited`` from earlier data."""
    # Levels are merged with those that occur here; everything else is taken over as it is.
    state = {key: value for key, value in inherited.items() if not key.startswith(("levels:", "compared:"))}
    table = parsed.reader(weights, rules).read(frame, state)
    if not len(table):
        is_empty = any(count == len(frame) for count in table.missing.values())
        remedy = " If the outcome is still to be measured, leave its column out." if is_empty else ""
        raise DataError(f"No row is complete. Missing values: {describe_missing(table.missing)}.{remedy}")
    evaluator = _on_rows_that_count(parsed, weights, Evaluator(table, state, learning=True, rules=rules))
    table = evaluator.table
    predictors: list[PredictorDesign] = []
    encoded = []
    for side in parsed.sides:
        layout, values = learn_layout(side.terms, evaluator, inherited, reserved)
        earlier = [term for predictor in predictors for term in predictor.groups]
        groups, group_rows = learn_groups(side.grouped, side.parameter, evaluator, inherited, reserved, earlier)
        predictors.append(PredictorDesign(side.parameter, layout, groups))
        encoded.append(PredictorRows(layout.fill(values, len(table)), _offset(layout, evaluator), group_rows))
    columns = (parsed.predictor_columns, parsed.offset_columns, parsed.outcome_columns, parsed.columns)
    design = Design(
        parsed.text,
        parsed.outcome,
        tuple(predictors),
        *map(tuple, columns),
        has_outcome=parsed.has_outcome,
        rules=rules,
        additions=parsed.additions,
        known_columns=tuple(parsed.known_columns),
    )
    return design, table, EncodedRows(tuple(encoded))


def zero_weights(table: Table, weights: str | None) -> Mask:
    if weights is None:
        return np.zeros(len(table), dtype=bool)
    return np.asarray(Evaluator(table, {}, learning=False).numeric(name_node(weights)) == 0)


def _on_rows_that_count(parsed: Formula, weights: str | None, evaluator: Evaluator) -> Evaluator:
    """A row with a weight of zero, or without trials, says nothing. As in R it still helps to place means and knots."""
    weightless = zero_weights(evaluator.table, weights)
    blamed = (
        repr(weights) if weights else (parsed.additions.frequencies or parsed.additions.trials or parsed.outcome).text
    )
    if parsed.additions.frequencies is not None:
        weightless |= evaluator.numeric(parsed.additions.frequencies) == 0
    if (trials := _trials(parsed.outcome, parsed.additions, parsed.outcome_columns, evaluator)) is not None:
        # Successes out of no trials are a mistake, which the family will name.
        successes = evaluator.numeric(outcome_parts(parsed.outcome)[0]) if parsed.has_outcome else 0
        weightless |= (trials == 0) & (successes == 0)
    if not weightless.any():
        return evaluator
    if weightless.all():
        raise DataError(f"{blamed} is zero in every row, so no row counts.")
    for root in [parsed.outcome, *parsed.nodes] if parsed.has_outcome else parsed.nodes:
        for node in root.walk():
            if node.kind == "call" and node.value in LEARN_FROM_VALUES:
                evaluator.value(node)
    return evaluator.on(evaluator.table.without_weightless(weightless))


def describe_missing(missing: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} in {name!r}" for name, count in missing.items())
