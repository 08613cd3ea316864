"""Each group's own coefficients: all that ``predict`` adds up for that group, in the group term's own columns.

In ``y ~ center(x) * arm + (x | school/room)``, where a room has one arm, take a room and its column ``center(x):arm``.
The part ``arm`` is constant there, so it is a multiplier. The rest is a combination of the term's columns,
center(x) = -mean(x) * Intercept + 1 * x, so the coefficient goes to both, with those weights. The school's effects
are shared out in the same way. A column that is no such combination, such as another predictor, is held at zero,
and another factor at its first level.

A further curve in what varies, such as ``I(x^2)`` here, cannot be held at zero while x moves. It becomes a column of
the totals in its own right, so that they still add up to the group's predictions.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from bayesreg.analysis.slopes import reads
from bayesreg.arguments import Array, Indices
from bayesreg.design.columns import Labels
from bayesreg.design.expressions import columns_in
from bayesreg.design.groups import GroupTerm
from bayesreg.design.matrix import INTERCEPT, Column, Layout, Part
from bayesreg.design.syntax import Node
from bayesreg.errors import BayesregError, listing
from bayesreg.parts.terms import GroupEffects
from bayesreg.spec import Spec

_ROUNDING = 1e-12  # What is left of a dependent column, as a share of the columns that make it up.
_CLOSE = 1e-7  # Or as a share of its own spread, which allows for columns that were saved as text.


@dataclass(frozen=True)
class Contribution:
    """What one coefficient, or one column of a group term's effects, adds to a term's totals."""

    places: Indices  # For each level, where the number stands among the values.
    multipliers: Array  # For each level.
    weights: Array  # For each column of the totals.


@dataclass(frozen=True)
class Totals:
    """``columns`` names the term's own, and then those of any further curve."""

    columns: list[str]
    contributions: list[Contribution]


def add_up(contributions: list[Contribution], values: Array, levels: slice) -> Array:
    """Levels by columns by draws, for ``values`` that are draws by values."""
    first = contributions[0]
    totals = np.zeros((len(first.places[levels]), len(first.weights), len(values)))
    for each in contributions:
        if each.multipliers[levels].any():
            added = values.T[each.places[levels]] * each.multipliers[levels, None]
            for column in np.flatnonzero(each.weights):
                totals[:, column] += each.weights[column] * added
    return totals


def effects_alone(group: GroupEffects) -> Totals:
    return Totals(group.term.columns, _effect_contributions(group, group.term.width))


def _effect_contributions(group: GroupEffects, columns: int) -> list[Contribution]:
    count, width = len(group.term.levels), group.term.width
    starts = group.effects.start + width * np.arange(count)
    return [Contribution(starts + k, np.ones(count), np.eye(1, columns, k)[0]) for k in range(width)]


def _column_names(term: GroupTerm) -> list[str]:
    """Without the prefix, such as ``sigma_``, that all of a predictor's terms share."""
    return [column.name for column in term.layout.columns]


def group_totals(spec: Spec, group: GroupEffects) -> Totals:
    """The term's effects, the coefficients, and the effects of every group that its groups lie wholly within.

    All are of the one predictor that the term belongs to.
    """
    rows = _GroupedRows(spec, group)
    candidates = [other for other in rows.predictor.groups if other is not group]
    enclosing = [other for other in candidates if rows.constant(spec.group_rows(other).levels)]
    enclosing.sort(key=lambda other: (-len(other.term.levels), other.term.name != group.term.name))
    others = [piece for other in enclosing for piece in rows.effect_pieces(other)]
    span = _Span(group, spec.group_rows(group).values, [(piece.name, piece.rest()) for piece in others])
    coefficients = rows.coefficient_pieces()
    names = {name for piece in coefficients for name in (piece.name, piece.at_first_levels(rows.varying).name)}
    if span.aliased and not set(_column_names(group.term)) <= names:
        raise _no_totals(group, f"its columns {listing(group.term.columns)} cannot be told apart in these rows")

    shared_out, curves = [], []
    for piece in [*coefficients, *others]:
        weights = span.weights(piece)
        at_baseline = piece.at_first_levels(rows.varying)
        if weights is None and at_baseline.parts != piece.parts:
            weights = span.weights(at_baseline)
        # The basis has a curve of its own where an enclosing term brought it.
        if (weights is None or at_baseline.name in span.names) and rows.is_curve(at_baseline):
            curves.append(at_baseline.name)
            weights = weights or {at_baseline.name: 1.0}
        if weights is not None:
            shared_out.append((piece, weights))

    columns = _column_names(group.term) + _further_columns(group, rows.siblings, curves, span)
    contributions = _effect_contributions(group, len(columns))
    for piece, weights in shared_out:
        by_column = np.array([weights.get(name, 0.0) for name in columns])
        contributions.append(Contribution(piece.places, piece.multipliers, by_column))
    return Totals([rows.predictor.prefix + name for name in columns], contributions)


def _further_columns(group: GroupEffects, siblings: list[GroupTerm], curves: list[str], span: "_Span") -> list[str]:
    """The curves that no term of this grouping has, and an intercept to go with them. Its last term lists them."""
    listed = {name for term in siblings for name in _column_names(term)}
    further = [name for name in dict.fromkeys(curves) if name not in listed]
    if not further or group.term is not siblings[-1]:
        return []
    return [INTERCEPT, *further] if INTERCEPT in span.names and INTERCEPT not in listed else further


def _no_totals(group: GroupEffects, cause: str) -> BayesregError:
    return BayesregError(
        f"A group of {group.term.name!r} has no coefficients of its own to total: {cause}. Write the terms before the "
        "bar as they are written outside it, or use predict() for each group's curve."
    )


@dataclass(frozen=True)
class _Piece:
    """A column of some layout, as its constant parts' product in each level and the ``parts`` that remain."""

    spec: Spec
    layout: Layout
    atom_values: dict[int, Array | Labels]
    parts: tuple[Part, ...]
    places: Indices
    multipliers: Array

    @property
    def name(self) -> str:
        return Column((), self.parts).name

    @property
    def nodes(self) -> list[Node]:
        return [self.layout.terms.atoms[part.atom] for part in self.parts]

    def rest(self) -> Array:
        return _product(self.layout, self.parts, self.atom_values, len(self.spec))

    @property
    def inputs(self) -> set[str]:
        return set(columns_in(self.nodes, self.spec.table.columns))

    def at_first_levels(self, varying: set[str]) -> "_Piece":
        """Without the indicators of other factors' first levels, which ``0 + f`` has in place of an intercept."""
        kept = tuple(
            part
            for part, node in zip(self.parts, self.nodes, strict=True)
            if not self.layout.factor(part.atom) or part.contrasted or part.index or _reads_any(node, varying)
        )
        return replace(self, parts=kept)


def _reads_any(node: Node, names: set[str]) -> bool:
    return any(reads(node, name) for name in names)


def _product(layout: Layout, parts: tuple[Part, ...], atom_values: dict[int, Array | Labels], rows: int) -> Array:
    needed = {part.atom: atom_values[part.atom] for part in parts}
    return replace(layout, columns=(Column((), parts),)).fill(needed, rows)[:, 0]


class _GroupedRows:
    """The training rows, as one term groups them. ``varying`` names the columns whose effects vary by that grouping."""

    def __init__(self, spec: Spec, group: GroupEffects) -> None:
        self.spec, self.levels = spec, spec.group_rows(group).levels
        self.examples = np.unique(self.levels, return_index=True)[1]
        self.predictor = spec.predictor(group.term.parameter)
        self.siblings = [each.term for each in self.predictor.groups if each.term.name == group.term.name]
        self.varying = set(
            columns_in([node for term in self.siblings for node in term.layout.terms.nodes], spec.table.columns)
        )

    def constant(self, values: Array | Labels) -> bool:
        """Whether all the rows of each group agree."""
        numbers = values.codes if isinstance(values, Labels) else values
        return np.array_equal(numbers[self.examples][self.levels], numbers)

    def is_curve(self, piece: _Piece) -> bool:
        """Whether, within a group, the piece moves with the columns whose effects vary and with nothing else."""
        inputs, columns = piece.inputs, self.spec.table.columns
        return bool(inputs & self.varying) and all(self.constant(columns[name]) for name in inputs - self.varying)

    def _constant_atom(self, node: Node, value: Array | Labels) -> bool:
        """A spline of equal numbers may differ in its last digit, so the columns behind it are asked too."""
        columns = self.spec.table.columns
        return self.constant(value) or all(self.constant(columns[name]) for name in columns_in([node], columns))

    def coefficient_pieces(self) -> list[_Piece]:
        coefficients = self.predictor.coefficients
        return self._pieces(coefficients.layout, np.full(len(self.examples), coefficients.places.start))

    def effect_pieces(self, other: GroupEffects) -> list[_Piece]:
        """Last column first, so that of a factor's indicators it is the first level's that proves redundant."""
        enclosing_levels = self.spec.group_rows(other).levels[self.examples]
        return self._pieces(other.term.layout, other.effects.start + other.term.width * enclosing_levels)[::-1]

    def _pieces(self, layout: Layout, starts: Indices) -> list[_Piece]:
        atoms, evaluator = layout.terms.atoms, self.spec.design.evaluator(self.spec.table)
        values = {atom: evaluator.predictor(atoms[atom]) for atom in layout.terms.used}
        by_level = {
            atom: value[self.examples]
            for atom, value in values.items()
            if not _reads_any(atoms[atom], self.varying) and self._constant_atom(atoms[atom], value)
        }
        pieces = []
        for place, column in enumerate(layout.columns):
            constant = tuple(part for part in column.parts if part.atom in by_level)
            rest = tuple(part for part in column.parts if part.atom not in by_level)
            multipliers = _product(layout, constant, by_level, len(self.examples))
            pieces.append(_Piece(self.spec, layout, values, rest, starts + place, multipliers))
        return pieces


class _Span:
    """A basis of the term's own columns, then of what enclosing terms add to them, and last of a constant."""

    def __init__(self, group: GroupEffects, term_columns: Array, others: list[tuple[str, Array]]) -> None:
        self.term_names, count = _column_names(group.term), len(term_columns)
        others = sorted(others, key=lambda other: other[0] == INTERCEPT)
        candidates = [*term_columns.T, *(column for _, column in others), np.ones(count)]
        self.orthonormal, self.triangle = np.empty((count, 0)), np.empty((0, 0))
        self.positions: list[int] = []
        for position, column in enumerate(candidates):
            projection, residual = self._project(column)
            if self._combination(column, projection, residual) is None:
                length = np.linalg.norm(residual)
                self.triangle = np.block([[self.triangle, projection[:, None]], [np.zeros(len(projection)), length]])
                self.orthonormal = np.column_stack([self.orthonormal, residual / length])
                self.positions.append(position)
        names = [*self.term_names, *(name for name, _ in others), INTERCEPT]
        self.names = [names[position] for position in self.positions]
        self.aliased = not set(range(group.term.width)) <= set(self.positions)

    def _project(self, column: Array) -> tuple[Array, Array]:
        """Gram-Schmidt, done twice to stay accurate."""
        first = column @ self.orthonormal
        residual = column - self.orthonormal @ first
        second = residual @ self.orthonormal
        return first + second, residual - self.orthonormal @ second

    def _combination(self, column: Array, projection: Array, residual: Array) -> Array | None:
        weights = linalg.solve_triangular(self.triangle, projection) if len(projection) else projection
        noise = _ROUNDING * np.abs(weights) @ np.linalg.norm(self.triangle, axis=0)
        if np.linalg.norm(residual) > noise + _CLOSE * np.linalg.norm(column - column.mean()):
            return None
        return weights

    def weights(self, piece: _Piece) -> dict[str, float] | None:
        """How much of each column of the basis the piece holds; None if it is no combination of them."""
        if piece.name in self.term_names:
            return {piece.name: 1.0}
        column = piece.rest()
        if (combination := self._combination(column, *self._project(column))) is None:
            return None
        return dict(zip(self.names, combination.tolist(), strict=True))
