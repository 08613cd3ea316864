"""Group terms, with lme4's meaning: ``(x | g)``, ``(x || g)``, ``(1 | a:b)`` and ``(1 | a/b)``."""

import hashlib
import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayesreg.arguments import Array, Indices, check_cells
from bayesreg.design.columns import Labels, sorted_combinations
from bayesreg.design.expressions import Evaluator, State
from bayesreg.design.matrix import Layout, learn_layout, name_prefix
from bayesreg.design.rules import Rules
from bayesreg.design.spelling import check_not_respelt, in_known_precision
from bayesreg.design.syntax import Node
from bayesreg.design.terms import Terms, expand
from bayesreg.errors import DataError, listing

MAX_GROUP_COLUMNS = 30
MAX_COLUMNS_OF_ALL_GROUPS = 300
MAX_EFFECTS = 200_000


@dataclass(frozen=True)
class GroupRows:
    """One term's part of Z: each row's level, and the values that multiply that level's effects.

    A level that the training rows lacked has a negative code, which depends on its label alone.
    """

    levels: Indices
    values: Array

    def __getitem__(self, rows: Any) -> "GroupRows":
        return GroupRows(self.levels[rows], self.values[rows])


@dataclass(frozen=True)
class GroupTerm:
    """Effects that vary by the combinations of ``factors``. A level's effects, one for each column, are correlated."""

    factors: tuple[Node, ...]
    layout: Layout
    levels: tuple[tuple[str, ...], ...]
    parameter: str  # Of the family; the term is part of its predictor.
    category: str | None = None  # Whose log odds that predictor is, under the categorical family.

    @property
    def name(self) -> str:
        return ":".join(node.value if node.kind == "name" else node.text for node in self.factors)

    @property
    def columns(self) -> list[str]:
        return [name_prefix(self.parameter, self.category) + column.name for column in self.layout.columns]

    @property
    def label(self) -> str:
        """The whole term, as in ``Intercept + x|g``."""
        return f"{' + '.join(self.columns)}|{self.name}"

    @property
    def width(self) -> int:
        return len(self.layout.columns)

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The columns of each correlation, later one first: (1, 0), (2, 0), (2, 1) and so on."""
        return [(row, column) for row in range(self.width) for column in range(row)]

    @property
    def level_names(self) -> list[str]:
        return [":".join(level) for level in self.levels]

    @cached_property
    def _positions(self) -> dict[tuple[str, ...], int]:
        return {level: position for position, level in enumerate(self.levels)}

    @cached_property
    def _known_labels(self) -> list[dict[str, None]]:
        return [dict.fromkeys(labels) for labels in zip(*self.levels, strict=True)]

    def encode(self, evaluator: Evaluator) -> GroupRows:
        factors = []
        for node, known in zip(self.factors, self._known_labels, strict=True):
            factors.append(in_known_precision(evaluator.labels(node, known), known))
            check_not_respelt(node.text, factors[-1].present(), known)
        codes, present = _combinations(factors)
        lookup = [self._positions[level] if level in self._positions else _unseen_code(level) for level in present]
        return GroupRows(np.array(lookup, dtype=np.intp)[codes], self.layout.encode(evaluator))


def _unseen_code(level: tuple[str, ...]) -> int:
    return -1 - (int.from_bytes(hashlib.blake2b(repr(level).encode(), digest_size=8).digest()) >> 2)


def _combinations(factors: list[Labels]) -> tuple[Indices, list[tuple[str, ...]]]:
    """Each row's code among the combinations that occur, and those combinations in order."""
    codes, examples = sorted_combinations([factor.codes for factor in factors])
    return codes, list(
        zip(*(np.array(factor.levels, dtype=object)[factor.codes[examples]] for factor in factors), strict=True)
    )


def _groupings(node: Node) -> list[tuple[Node, ...]]:
    if node.kind == "brackets":
        return _groupings(node.children[0])
    if node.kind in ("name", "call"):
        return [(node,)]
    if node.kind != "infix" or node.value not in (":", "/"):
        raise node.error(
            "After the bar comes a column, a:b or a/b. Crossed groups are separate terms: (1 | a) + (1 | b)."
        )
    left, right = map(_groupings, node.children)
    if node.value == "/":
        return left + [left[-1] + inner for inner in right]
    _check_column_count(node, len(left) * len(right))
    return [first + second for first, second in itertools.product(left, right)]


def _check_column_count(where: Node, count: int) -> None:
    if count > MAX_COLUMNS_OF_ALL_GROUPS:
        raise where.error(
            f"With this the group terms have {count:,} columns or more; the limit is {MAX_COLUMNS_OF_ALL_GROUPS}."
        )


@dataclass(frozen=True)
class Varying:
    """What varies, and by what. Unless ``correlated``, each of its columns becomes a group term of its own."""

    terms: Terms
    factors: tuple[Node, ...]
    correlated: bool = True


def expand_groups(nodes: Sequence[Node], rules: Rules) -> list[Varying]:
    """The group terms, once ``/`` is spelt out."""
    found = []
    for node in nodes:
        varying, grouping = node.children
        terms = expand(varying, (), rules)
        if terms.groups or terms.offsets or any(part.kind == "dot" for part in varying.walk()):
            raise varying.error("Before the bar come only the terms that vary by group, such as 1 or x.")
        if not terms.intercept and not terms.products:
            raise varying.error("Nothing is left here to vary by group.")
        for factors in _groupings(grouping):
            if node.value == "||" and not rules.double_bar_splits_columns:
                found += [Varying(part, factors) for part in _each_term(terms)]
            else:
                found.append(Varying(terms, factors, correlated=node.value == "|"))
        _check_column_count(node, len(found))
    return found


def _each_term(terms: Terms) -> list[Terms]:
    intercept = [replace(terms, products=())] if terms.intercept else []
    return intercept + [replace(terms, intercept=False, products=(product,)) for product in terms.products]


def _each_column(layout: Layout) -> list[Layout]:
    """A layout for each column, which reads only what that column needs."""
    return [
        replace(
            layout,
            terms=replace(layout.terms, intercept=not atoms, products=(atoms,) if atoms else ()),
            columns=(column,),
        )
        for column, atoms in ((column, tuple(part.atom for part in column.parts)) for column in layout.columns)
    ]


def learn_groups(
    expanded: list[Varying], parameter: str, evaluator: Evaluator, inherited: State, reserved: Collection[str],
    earlier: Sequence[GroupTerm],
) -> tuple[tuple[GroupTerm, ...], tuple[GroupRows, ...]]:  # fmt: skip
    """The group terms of one parameter's predictor. The ``earlier`` ones, of others, count towards the limits."""
    learnt: list[GroupTerm] = []
    rows = []
    for varying in expanded:
        layout, values = learn_layout(varying.terms, evaluator, inherited, reserved)
        codes, levels = _combinations([evaluator.labels(node) for node in varying.factors])
        whole = GroupTerm(varying.factors, layout, tuple(levels), parameter)
        _check_size(whole, [*earlier, *learnt], len(codes), correlated=varying.correlated)
        _check_not_repeated(whole, learnt)
        for part in [layout] if varying.correlated else _each_column(layout):
            learnt.append(replace(whole, layout=part))
            rows.append(GroupRows(codes, part.fill(values, len(codes))))
    return tuple(learnt), tuple(rows)


def _check_size(term: GroupTerm, earlier: list[GroupTerm], rows: int, *, correlated: bool) -> None:
    if len(term.levels) < 2:
        raise DataError(f"Every row is in the same group of {term.name!r}, so nothing can vary by it. Drop that term.")
    if correlated and term.width > MAX_GROUP_COLUMNS:
        raise term.factors[0].error(
            f"{term.width} correlated effects vary by {term.name}; the limit is {MAX_GROUP_COLUMNS}."
        )
    columns = sum(each.width for each in (*earlier, term))
    _check_column_count(term.factors[0], columns)
    check_cells("The group terms", rows, columns, "Use fewer rows or terms.")
    if (effects := sum(len(each.levels) * each.width for each in (*earlier, term))) > MAX_EFFECTS:
        raise DataError(f"With {term.name} the model has {effects:,} group effects; the limit is {MAX_EFFECTS:,}.")


def _check_not_repeated(term: GroupTerm, earlier: list[GroupTerm]) -> None:
    grouping = {node.key for node in term.factors}
    seen = {name for each in earlier if {node.key for node in each.factors} == grouping for name in each.columns}
    if twice := sorted(seen.intersection(term.columns)):
        raise term.factors[0].error(
            f"{listing(twice)} varies by {term.name} twice. (x | g) has an intercept, and (0 + x | g) none."
        )
