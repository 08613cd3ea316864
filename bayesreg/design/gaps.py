"""Where a piece of a formula is missing, by R's rules.

Whatever is worked out from a missing value is missing, except that:

    ifelse(test, yes, no)   needs only the test and the branch taken
    a & b                   is FALSE if either is, and a | b is TRUE if either is
    x %in% c(...)           is FALSE where x is missing
    is.na(x), mean(x)       are never missing, and nor are the other summaries
"""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import Any

import numpy as np

from bayesreg.arguments import Mask
from bayesreg.design.columns import Table, gaps_in
from bayesreg.design.summaries import SUMMARIES
from bayesreg.design.syntax import Node

_DECIDED_BY = {"&": 0, "&&": 0, "|": 1, "||": 1}  # The value of one side that makes the other needless.
_IFELSE_PARAMETERS = ("test", "yes", "no")


def _is_never_missing(node: Node) -> bool:
    if node.kind == "call":
        return node.value in SUMMARIES
    return node.kind == "is.na" or (node.kind, node.value) == ("infix", "%in%")


def _is_and_or(node: Node) -> bool:
    return node.kind == "infix" and node.value in _DECIDED_BY


def ifelse_parts(node: Node) -> list[Node]:
    """The test and the two branches; nothing for any other piece, or for a call that will be refused."""
    if not node.is_call("ifelse") or len(node.children) != len(_IFELSE_PARAMETERS):
        return []
    named = {child.value.lower(): child.children[0] for child in node.children if child.kind == "keyword"}
    positional = [child for child in node.children if child.kind != "keyword"]
    unnamed = [name for name in _IFELSE_PARAMETERS if name not in named]
    if len(unnamed) != len(positional):
        return []
    parts = named | dict(zip(unnamed, positional, strict=True))
    return [parts[name] for name in _IFELSE_PARAMETERS]


def _always_needed(node: Node) -> Iterator[str]:
    if node.kind == "name":
        yield node.value
    elif not _is_never_missing(node) and not _is_and_or(node):
        for child in ifelse_parts(node)[:1] or node.children:
            yield from _always_needed(child)


def dispensable_columns(roots: list[Node]) -> set[str]:
    """The columns that a row may lack, and still have a value for each of ``roots``."""
    read = {node.value for root in roots for node in root.walk() if node.kind == "name"}
    return read.difference(*map(_always_needed, roots))


def conditions(roots: Iterable[Node]) -> list[Node]:
    """The pieces whose values decide what else a row needs."""
    nodes = [node for root in roots for node in root.walk()]
    return [part for node in nodes for part in (node.children if _is_and_or(node) else ifelse_parts(node)[:1])]


class Gaps:
    """Finds the missing rows of pieces on one table. ``truth`` gives a condition's value: 0, 1, or NaN if undefined."""

    def __init__(self, table: Table, truth: Callable[[Node], Any]) -> None:
        self._table, self._truth = table, truth
        self._found: dict[Node, Mask] = {}
        self._nowhere: Mask = np.broadcast_to(False, len(table))

    def of(self, node: Node) -> Mask:
        if node not in self._found:
            self._found[node] = self._find(node)
        return self._found[node]

    def among(self, nodes: Iterable[Node]) -> Mask:
        """Where any of the pieces is missing."""
        return reduce(np.logical_or, map(self.of, nodes), self._nowhere)

    def _find(self, node: Node) -> Mask:
        if node.kind == "name" and node.value in self._table.columns:
            return gaps_in(self._table.columns[node.value])
        if _is_never_missing(node):
            return self._nowhere
        missing = self.among(node.children)
        if not missing.any():
            return missing
        if parts := ifelse_parts(node):
            test, yes, no = parts
            return self.of(test) | np.where(self._truth(test) == 0, self.of(no), self.of(yes))
        if _is_and_or(node):
            for side in node.children:
                missing = missing & (self.of(side) | (self._truth(side) != _DECIDED_BY[node.value]))
        return missing
