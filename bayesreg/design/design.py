"""The frozen recipe that turns rows of data into a linear predictor's inputs."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.arguments import Array, Mask
from bayesreg.design.columns import Table
from bayesreg.design.expressions import Evaluator, State, columns_in
from bayesreg.design.functions import CONSTANTS, LEARN_FROM_VALUES
from bayesreg.design.groups import GroupRows, GroupTerm, Varying, expand_groups, learn_groups
from bayesreg.design.matrix import Layout, learn_layout
from bayesreg.design.rules import TODAY, Rules
from bayesreg.design.syntax import Node, name_node
from bayesreg.design.terms import Terms, expand, split_formula
from bayesreg.design.usable_rows import RowReader
from bayesreg.errors import DataError, counted, listing, nearest, suggestion


@dataclass(frozen=True)
class Predictors:
    """What the linear predictor needs of some rows.

    ``groups`` has an entry for each group term, None where it is left out; ``seed`` fixes unseen groups' effects.
    """

    matrix: Array
    offset: Array
    groups: tuple[GroupRows | None, ...] = ()
    seed: int = 0

    def __len__(self) -> int:
        return len(self.offset)

    def __getitem__(self, rows: Any) -> "Predictors":
        return Predictors(self.matrix[rows], self.offset[rows], tuple(g and g[rows] for g in self.groups), self.seed)


@dataclass(frozen=True)
class Design:
    """A formula, with everything it learnt from the training rows."""

    formula: str
    outcome: Node
    layout: Layout
    predictor_columns: tuple[str, ...]
    offset_columns: tuple[str, ...]
    outcome_columns: tuple[str, ...]
    columns: tuple[str, ...]  # Every column that is read.
    has_outcome: bool = field(kw_only=True)
    groups: tuple[GroupTerm, ...] = field(kw_only=True)
    rules: Rules = field(kw_only=True)

    @property
    def layouts(self) -> list[Layout]:
        """The coefficients' layout, then each group term's."""
        return [self.layout, *(term.layout for term in self.groups)]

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
        included = [term for term in self.groups if term.name in groups]
        nodes = [node for layout in (self.layout, *(term.layout for term in included)) for node in layout.terms.nodes]
        return [*nodes, *(factor for term in included for factor in term.factors)]

    def inputs(self, groups: Collection[str]) -> list[str]:
        """The columns that those pieces read."""
        return columns_in(self.input_nodes(groups), self.columns)

    @property
    def outcome_name(self) -> str:
        return self.outcome.value if self.outcome.kind == "name" else self.outcome.text

    @property
    def outcome_parts(self) -> tuple[Node, ...]:
        """The outcome, or the arguments of ``cbind``."""
        return _outcome_parts(self.outcome)

    def evaluator(self, table: Table) -> Evaluator:
        return Evaluator(table, self.layout.state, learning=False, rules=self.rules)

    def trials(self, table: Table) -> Array | None:
        """The total of ``cbind``'s two counts, if that is the outcome."""
        return _trials(self.outcome, self.outcome_columns, self.evaluator(table))

    def encode(self, table: Table, groups: Collection[str] | None = None, seed: int = 0) -> Predictors:
        """``groups`` names the groupings to include; by default all."""
        evaluator = self.evaluator(table)
        included = tuple(
            term.encode(evaluator) if groups is None or term.name in groups else None for term in self.groups
        )
        return Predictors(self.layout.encode(evaluator), _offset(self.layout, evaluator), included, seed)


def _outcome_parts(outcome: Node) -> tuple[Node, ...]:
    if not outcome.is_call("cbind"):
        return (outcome,)
    if len(outcome.children) != 2:
        raise outcome.error("cbind takes two counts: cbind(successes, failures).")
    return tuple(part.children[0] if part.kind == "keyword" else part for part in outcome.children)


def _trials(outcome: Node, outcome_columns: Iterable[str], evaluator: Evaluator) -> Array | None:
    """In ``cbind(k, n - k)`` the total needs only the column ``n``."""
    parts, table = _outcome_parts(outcome), evaluator.table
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


def _outcome_columns(outcome: Node, predictors: Node, available: Collection[str]) -> list[str]:
    """An outcome may be absent, so that priors can be explored first; but not one that looks misspelt."""
    mentioned = {node.value for part in (outcome, predictors) for node in part.walk() if node.kind == "name"}
    unused = [name for name in available if name not in mentioned]
    names = [node.value for node in outcome.walk() if node.kind == "name" and node.value not in CONSTANTS]
    absent = [name for name in names if name not in available and nearest(name, unused) is None]
    return columns_in(_outcome_parts(outcome), [*available, *absent])


def _offset(layout: Layout, evaluator: Evaluator) -> Array:
    parts = [evaluator.numeric(offset.children[0]) for offset in layout.terms.offsets]
    return np.sum(parts, axis=0) if parts else np.broadcast_to(0.0, len(evaluator.table))


@dataclass(frozen=True)
class Formula:
    """A formula checked against the names of the columns, before any row is read."""

    outcome: Node
    terms: Terms
    grouped: list[Varying]
    predictor_columns: list[str]
    offset_columns: list[str]
    outcome_columns: list[str]
    columns: list[str]
    has_outcome: bool

    @property
    def nodes(self) -> list[Node]:
        """Everything that is evaluated for the predictors, in group terms too."""
        return [*self.terms.nodes, *(node for each in self.grouped for node in (*each.terms.nodes, *each.factors))]

    def reader(self, weights: str | None, rules: Rules = TODAY) -> RowReader:
        if self.has_outcome:
            return RowReader.of([*_outcome_parts(self.outcome), *self.nodes], self.columns, [weights], rules)
        return RowReader.of(self.nodes, self.columns, [weights, *self.outcome_columns], rules)


def _bars(node: Node, *, within_calls: bool) -> Iterator[Node]:
    """The group terms. Inside a call, as in ``I(a | b)``, a bar means "or"."""
    if node.kind == "infix" and node.value in ("|", "||"):
        yield node
    if node.kind not in ("call", "is.na") or within_calls:
        for child in node.children:
            yield from _bars(child, within_calls=within_calls)


def read_formula(formula: str, columns: Iterable[str], weights: str | None, rules: Rules = TODAY) -> Formula:
    (outcome, right), available = split_formula(formula), dict.fromkeys(columns)
    outcome_columns = _outcome_columns(outcome, right, available)
    if not outcome_columns:
        raise outcome.error("The outcome must use a column of the data.")
    bars = [bar.children[1] for bar in _bars(right, within_calls=not rules.as_r)]
    taken = {*outcome_columns, weights, *(node.value for bar in bars for node in bar.walk() if node.kind == "name")}
    terms = expand(right, [name for name in available if name not in taken], rules)
    if not terms.intercept and not terms.products:
        raise right.error("The model has no coefficients; keep the intercept or add a term.")
    grouped = expand_groups(terms.groups, rules)
    columns_in(terms.atoms, available)
    atoms = [part.atoms[atom] for part in (terms, *(varying.terms for varying in grouped)) for atom in part.used]
    for atom in atoms:
        if atom.key == outcome.key:
            raise atom.error("The outcome cannot also be a predictor.")
    if weights is not None and weights not in available:
        raise DataError(f"The data have no column {weights!r} for the weights. {suggestion(weights, available)}")
    predictors = columns_in(atoms, available)
    offsets = columns_in([offset.children[0] for offset in terms.offsets], available)
    present = [name for name in outcome_columns if name in available]
    others = columns_in([factor for varying in grouped for factor in varying.factors], available)
    if weights is not None:
        others.append(weights)
    read = list(dict.fromkeys([*present, *predictors, *offsets, *others]))
    return Formula(outcome, terms, grouped, predictors, offsets, outcome_columns, read, present == outcome_columns)


def learn_design(
    formula: str, frame: pd.DataFrame, weights: str | None, inherited: State, reserved: Collection[str], rules: Rules
) -> tuple[Design, Table, Predictors]:
    """Learn a design on the complete rows of ``frame``, keeping any coding ``inherited`` from earlier data."""
    if frame.empty:
        raise DataError(f"The data are empty: {counted(len(frame), 'row')} and {counted(frame.shape[1], 'column')}.")
    parsed = read_formula(formula, frame.columns, weights, rules)
    # Levels are merged with those that occur here; everything else is taken over as it is.
    state = {key: value for key, value in inherited.items() if not key.startswith(("levels:", "compared:"))}
    table = parsed.reader(weights, rules).read(frame, state)
    if not len(table):
        raise DataError(f"No row is complete. Missing values: {describe_missing(table.missing)}.")
    evaluator = _on_rows_that_count(parsed, weights, Evaluator(table, state, learning=True, rules=rules))
    table = evaluator.table
    layout, values = learn_layout(parsed.terms, evaluator, inherited, reserved)
    groups, group_rows = learn_groups(parsed.grouped, evaluator, inherited, reserved)
    matrix = layout.fill(values, len(table))
    columns = (parsed.predictor_columns, parsed.offset_columns, parsed.outcome_columns, parsed.columns)
    design = Design(
        formula,
        parsed.outcome,
        layout,
        *map(tuple, columns),
        has_outcome=parsed.has_outcome,
        groups=groups,
        rules=rules,
    )
    return design, table, Predictors(matrix, _offset(layout, evaluator), group_rows)


def zero_weights(table: Table, weights: str | None) -> Mask:
    if weights is None:
        return np.zeros(len(table), dtype=bool)
    return np.asarray(Evaluator(table, {}, learning=False).numeric(name_node(weights)) == 0)


def _on_rows_that_count(parsed: Formula, weights: str | None, evaluator: Evaluator) -> Evaluator:
    """A row with a weight of zero, or without trials, says nothing. As in R it still helps to place means and knots."""
    weightless = zero_weights(evaluator.table, weights)
    if (trials := _trials(parsed.outcome, parsed.outcome_columns, evaluator)) is not None:
        # Successes out of no trials are a mistake, which the family will name.
        successes = evaluator.numeric(_outcome_parts(parsed.outcome)[0]) if parsed.has_outcome else 0
        weightless |= (trials == 0) & (successes == 0)
    if not weightless.any():
        return evaluator
    if weightless.all():
        raise DataError(f"{repr(weights) if weights else parsed.outcome.text} is zero in every row, so no row counts.")
    for root in [parsed.outcome, *parsed.nodes] if parsed.has_outcome else parsed.nodes:
        for node in root.walk():
            if node.kind == "call" and node.value in LEARN_FROM_VALUES:
                evaluator.value(node)
    return evaluator.on(evaluator.table.without_weightless(weightless))


def describe_missing(missing: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} in {name!r}" for name, count in missing.items())
