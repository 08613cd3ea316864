"""The frozen recipe that turns rows of data into a linear predictor's inputs."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.arguments import Array
from bayesreg.design.columns import Table, read_table
from bayesreg.design.expressions import Evaluator, State, columns_in
from bayesreg.design.functions import CONSTANTS
from bayesreg.design.groups import GroupRows, GroupTerm, expand_groups, learn_groups
from bayesreg.design.matrix import Layout, learn_layout
from bayesreg.design.syntax import Node
from bayesreg.design.terms import Terms, expand, split_formula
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

    def inputs(self, groups: Collection[str]) -> list[str]:
        """The columns that encoding needs, when of the groupings only those named are included."""
        included = [term for term in self.groups if term.name in groups]
        nodes = [node for layout in (self.layout, *(term.layout for term in included)) for node in layout.terms.nodes]
        return columns_in([*nodes, *(factor for term in included for factor in term.factors)], self.columns)

    @property
    def outcome_name(self) -> str:
        return self.outcome.value if self.outcome.kind == "name" else self.outcome.text

    @property
    def outcome_parts(self) -> tuple[Node, ...]:
        """The outcome, or the arguments of ``cbind``."""
        return _outcome_parts(self.outcome)

    def evaluator(self, table: Table) -> Evaluator:
        return Evaluator(table, self.layout.state, learning=False)

    def trials(self, table: Table) -> Array | None:
        """The total of ``cbind``'s two counts. In ``cbind(k, n - k)`` that needs only the column ``n``."""
        if len(self.outcome_parts) == 1:
            return None
        absent = [name for name in self.outcome_columns if name not in table.columns]
        totals = []
        for filler in (0.0, 1.0):
            columns = {**table.columns, **dict.fromkeys(absent, np.full(len(table), filler))}
            evaluator = self.evaluator(replace(table, columns=columns))
            totals.append(np.sum([evaluator.numeric(part) for part in self.outcome_parts], axis=0))
        if not np.array_equal(totals[0], totals[1]):
            raise DataError(f"The number of trials in {self.outcome.text} is needed: give {listing(absent)} as well.")
        if (faulty := (totals[0] < 1) | (np.abs(totals[0] - np.round(totals[0])) > 1e-9)).any():
            raise DataError(
                f"The trials in {self.outcome.text} must be a whole number from 1 up, but are not in "
                f"{table.locate(faulty)}. Mend or drop those rows."
            )
        return np.round(totals[0])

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
    grouped: list[tuple[Terms, tuple[Node, ...]]]
    predictor_columns: list[str]
    offset_columns: list[str]
    outcome_columns: list[str]
    columns: list[str]
    has_outcome: bool


def read_formula(formula: str, columns: Iterable[str], weights: str | None) -> Formula:
    (outcome, right), available = split_formula(formula), dict.fromkeys(columns)
    outcome_columns = _outcome_columns(outcome, right, available)
    if not outcome_columns:
        raise outcome.error("The outcome must use a column of the data.")
    bars = [node.children[1] for node in right.walk() if node.kind == "infix" and node.value in ("|", "||")]
    taken = {*outcome_columns, weights, *(node.value for bar in bars for node in bar.walk() if node.kind == "name")}
    terms = expand(right, [name for name in available if name not in taken])
    if not terms.intercept and not terms.products:
        raise right.error("The model has no coefficients; keep the intercept or add a term.")
    grouped = expand_groups(terms.groups)
    columns_in(terms.atoms, available)
    atoms = [part.atoms[atom] for part in (terms, *(varying for varying, _ in grouped)) for atom in part.used]
    for atom in atoms:
        if atom.key == outcome.key:
            raise atom.error("The outcome cannot also be a predictor.")
    if weights is not None and weights not in available:
        raise DataError(f"The data have no column {weights!r} for the weights. {suggestion(weights, available)}")
    predictors = columns_in(atoms, available)
    offsets = columns_in([offset.children[0] for offset in terms.offsets], available)
    present = [name for name in outcome_columns if name in available]
    others = columns_in([factor for _, factors in grouped for factor in factors], available)
    if weights is not None:
        others.append(weights)
    read = list(dict.fromkeys([*present, *predictors, *offsets, *others]))
    return Formula(outcome, terms, grouped, predictors, offsets, outcome_columns, read, present == outcome_columns)


def learn_design(
    formula: str, frame: pd.DataFrame, weights: str | None, inherited: State, reserved: Collection[str]
) -> tuple[Design, Table, Predictors]:
    """Learn a design on the complete rows of ``frame``, keeping any coding ``inherited`` from earlier data."""
    if frame.empty:
        raise DataError(f"The data are empty: {counted(len(frame), 'row')} and {counted(frame.shape[1], 'column')}.")
    parsed = read_formula(formula, frame.columns, weights)
    table = read_table(frame, parsed.columns)
    if not len(table):
        raise DataError(f"No row is complete. Missing values: {describe_missing(table.missing)}.")
    # Levels are merged with those that occur here; everything else is taken over as it is.
    state = {key: value for key, value in inherited.items() if not key.startswith("levels:")}
    evaluator = Evaluator(table, state, learning=True)
    layout, matrix = learn_layout(parsed.terms, evaluator, inherited, reserved)
    groups, group_rows = learn_groups(parsed.grouped, evaluator, inherited, reserved)
    columns = (parsed.predictor_columns, parsed.offset_columns, parsed.outcome_columns, parsed.columns)
    design = Design(
        formula, parsed.outcome, layout, *map(tuple, columns), has_outcome=parsed.has_outcome, groups=groups
    )
    return design, table, Predictors(matrix, _offset(layout, evaluator), group_rows)


def describe_missing(missing: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} in {name!r}" for name, count in missing.items())
