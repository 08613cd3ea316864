"""Read a piece of a formula as ``scale * inner + shift``, where only ``inner`` varies by row."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayesreg.design.columns import read_table
from bayesreg.design.expressions import Evaluator, State
from bayesreg.design.summaries import SUMMARIES
from bayesreg.design.syntax import Node


@dataclass(frozen=True)
class Affine:
    inner: Node
    scale: float = 1.0
    shift: float = 0.0

    def times(self, factor: float) -> "Affine":
        return Affine(self.inner, self.scale * factor, self.shift * factor)

    def plus(self, constant: float) -> "Affine":
        return Affine(self.inner, self.scale, self.shift + constant)


@dataclass(frozen=True)
class AffineReader:
    """``columns`` are the names that vary by row, and ``state`` has the training values of ``min(y)`` and the like."""

    columns: Collection[str]
    state: State

    def constant(self, node: Node) -> float | None:
        """The piece's value, if it is one known number."""
        frozen = self._frozen(node)
        if any(part.kind == "name" and part.value in self.columns for part in frozen.walk()):
            return None
        value = Evaluator(read_table(pd.DataFrame(index=[0]), []), {}, learning=False).value(frozen)
        return float(value) if isinstance(value, np.number | int) else None

    def _frozen(self, node: Node) -> Node:
        if node.kind == "call" and node.value in SUMMARIES and "value" in self.state.get(node.key, {}):
            return replace(node, kind="number", value=repr(float(self.state[node.key]["value"])), children=())
        return replace(node, children=tuple(map(self._frozen, node.children)))

    def read(self, node: Node) -> Affine:
        """With as much as possible taken out of ``inner``, which may leave the whole piece."""
        found = self._unwrap(node)
        return found if found is not None and found.scale else Affine(node)

    def _unwrap(self, node: Node) -> Affine | None:
        if node.kind in ("brackets", "keyword") or (node.is_call("I") and node.children):
            return self.read(node.children[0])
        if node.kind in ("sum", "prefix") and node.value != "!":
            return self._sum(node)
        if node.kind == "infix" and node.value in ("*", "/"):
            left, right = node.children
            if factor := self.constant(right):
                return self.read(left).times(factor if node.value == "*" else 1 / factor)
            if node.value == "*" and (factor := self.constant(left)):
                return self.read(right).times(factor)
        if node.kind == "call" and node.value in ("center", "scale") and node.key in self.state:
            learnt = self.state[node.key]
            column = next(part for part in node.children if part.kind != "keyword" or part.value == "x")
            return self.read(column).plus(-learnt["center"]).times(1 / learnt["scale"])
        return None

    def _sum(self, node: Node) -> Affine | None:
        varying, shift = [], 0.0
        for symbol, child in zip(node.value, node.children, strict=True):
            sign = 1 if symbol == "+" else -1
            if (constant := self.constant(child)) is None:
                varying.append(self.read(child).times(sign))
            else:
                shift += sign * constant
        if len({part.inner.key for part in varying}) != 1:
            return None
        scale = sum(part.scale for part in varying)
        return Affine(varying[0].inner, scale, shift + sum(part.shift for part in varying))
