"""Group terms, with lme4's meaning: ``(x | g)``, ``(x || g)``, ``(1 | a:b)`` and ``(1 | a/b)``."""

import hashlib
import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.arguments import Array, Indices
from bayesreg.design.columns import Labels, as_labels
from bayesreg.design.expressions import Evaluator, State
from bayesreg.design.matrix import Layout, learn_layout
from bayesreg.design.syntax import Node
from bayesreg.design.terms import Terms, expand
from bayesreg.errors import DataError, listing

MAX_GROUP_COLUMNS = 30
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

    @property
    def name(self) -> str:
        return ":".join(node.value if node.kind == "name" else node.text for node in self.factors)

    @property
    def columns(self) -> list[str]:
        return [column.name for column in self.layout.columns]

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

    def encode(self, evaluator: Evaluator) -> GroupRows:
        codes, present = _combinations([_labels(node, evaluator) for node in self.factors])
        lookup = [self._positions[level] if level in self._positions else _unseen_code(level) for level in present]
        return GroupRows(np.array(lookup, dtype=np.intp)[codes], self.layout.encode(evaluator))


def _unseen_code(level: tuple[str, ...]) -> int:
    return -1 - (int.from_bytes(hashlib.blake2b(repr(level).encode(), digest_size=8).digest()) >> 2)


def _labels(node: Node, evaluator: Evaluator) -> Labels:
    value = evaluator.value(node, keep_flags=True)
    if not isinstance(value, Labels) and np.ndim(value) != 1:
        raise node.error(f"{node.text} must give each row one label.")
    if evaluator.learning and isinstance(value, Labels):
        evaluator.check_spelling(node, value)  # Numbers and dates, even as text, are fine names for groups.
    return as_labels(value)


def _combinations(factors: list[Labels]) -> tuple[Indices, list[tuple[str, ...]]]:
    """Each row's code among the combinations that occur, and those combinations in order."""
    codes = np.zeros(len(factors[0]), dtype=np.intp)
    for factor in factors:
        codes = pd.factorize(codes * len(factor.levels) + factor.codes, sort=True)[0]
    examples = np.unique(codes, return_index=True)[1]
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
    return [first + second for first, second in itertools.product(left, right)]


def expand_groups(nodes: Sequence[Node]) -> list[tuple[Terms, tuple[Node, ...]]]:
    """What varies, and by what, for each term once ``||`` and ``/`` are spelt out."""
    found = []
    for node in nodes:
        varying, grouping = node.children
        terms = expand(varying, ())
        if terms.groups or terms.offsets or any(part.kind == "dot" for part in varying.walk()):
            raise varying.error("Before the bar come only the terms that vary by group, such as 1 or x.")
        if not terms.intercept and not terms.products:
            raise varying.error("Nothing is left here to vary by group.")
        parts = [terms]
        if node.value == "||":
            parts = [replace(terms, products=())] * terms.intercept
            parts += [replace(terms, intercept=False, products=(product,)) for product in terms.products]
        found += [(part, factors) for factors in _groupings(grouping) for part in parts]
    return found


def learn_groups(
    expanded: list[tuple[Terms, tuple[Node, ...]]], evaluator: Evaluator, inherited: State, reserved: Collection[str]
) -> tuple[tuple[GroupTerm, ...], tuple[GroupRows, ...]]:
    learnt, rows = [], []
    seen: set[tuple[frozenset[str], str]] = set()
    for terms, factors in expanded:
        layout, values = learn_layout(terms, evaluator, inherited, reserved)
        codes, levels = _combinations([_labels(node, evaluator) for node in factors])
        term = GroupTerm(factors, layout, tuple(levels))
        if len(levels) < 2:
            raise DataError(
                f"Every row is in the same group of {term.name!r}, so nothing can vary by it. Drop that term."
            )
        if term.width > MAX_GROUP_COLUMNS:
            raise factors[0].error(
                f"{term.width} correlated effects vary by {term.name}; the limit is {MAX_GROUP_COLUMNS}."
            )
        own = {(frozenset(node.key for node in factors), column) for column in term.columns}
        if twice := sorted(column for _, column in own & seen):
            raise factors[0].error(
                f"{listing(twice)} varies by {term.name} twice. (x | g) has an intercept, and (0 + x | g) none."
            )
        seen |= own
        learnt.append(term)
        rows.append(GroupRows(codes, values))
    if (effects := sum(len(term.levels) * term.width for term in learnt)) > MAX_EFFECTS:
        raise DataError(f"The model has {effects:,} group effects; the limit is {MAX_EFFECTS:,}.")
    return tuple(learnt), tuple(rows)
