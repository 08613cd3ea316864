"""The part of a design that one question reads.

Under ``y ~ x; sigma ~ z + (1 | g)`` the mean reads x alone, so new rows need no z or g, and a gap in z costs nothing.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesreg.arguments import Array
from bayesreg.design.columns import Table
from bayesreg.design.design import Design, PredictorDesign
from bayesreg.design.encoded import EncodedRows, PredictorRows
from bayesreg.design.expressions import columns_in
from bayesreg.design.groups import GroupTerm
from bayesreg.design.matrix import Layout
from bayesreg.design.syntax import Node


@dataclass(frozen=True)
class FormulasRead:
    """The formulas of these ``parameters`` of the family. Its attributes mean what a ``Design``'s do."""

    design: Design
    parameters: tuple[str, ...]

    @classmethod
    def every(cls, design: Design) -> "FormulasRead":
        return cls(design, tuple(each.parameter for each in design.predictors))

    @property
    def predictors(self) -> list[PredictorDesign]:
        return [each for each in self.design.predictors if each.parameter in self.parameters]

    @property
    def groups(self) -> list[GroupTerm]:
        return [term for predictor in self.predictors for term in predictor.groups]

    @property
    def layouts(self) -> list[Layout]:
        return [each.layout for each in self.predictors] + [term.layout for term in self.groups]

    @property
    def predictor_columns(self) -> list[str]:
        atoms = [layout.terms.atoms[atom] for layout in self.layouts for atom in layout.terms.used]
        return self._read_by(atoms, self.design.predictor_columns)

    @property
    def offset_columns(self) -> list[str]:
        offsets = [offset.children[0] for each in self.predictors for offset in each.layout.terms.offsets]
        return self._read_by(offsets, self.design.offset_columns)

    def _read_by(self, nodes: list[Node], candidates: Collection[str]) -> list[str]:
        if len(self.predictors) == len(self.design.predictors):
            return list(candidates)
        read = set(columns_in(nodes, self.design.columns))
        return [name for name in candidates if name in read]

    def factor_levels(self, name: str) -> list[list[str]]:
        """The levels of each factor that is made from this column."""
        return [
            factor["levels"]
            for layout in self.layouts
            for atom in layout.terms.used
            if (factor := layout.factor(atom)) and name in columns_in([layout.terms.atoms[atom]], self.design.columns)
        ]

    def has_level_for_each_value(self, name: str, column: Array) -> bool:
        """factor(x) has, while factor(x > 0) and factor(floor(x)) are steps along x."""
        return any(len(levels) >= len(pd.unique(column)) > 1 for levels in self.factor_levels(name))

    def input_nodes(self, groupings: Collection[str]) -> list[Node]:
        return [node for predictor in self.predictors for node in predictor.input_nodes(groupings)]

    def inputs(self, groupings: Collection[str]) -> list[str]:
        return columns_in(self.input_nodes(groupings), self.design.columns)

    def encode(self, table: Table, groupings: Collection[str], seed: int) -> EncodedRows:
        evaluator = self.design.evaluator(table)
        predictors = (
            each.encode(evaluator, groupings) if each.parameter in self.parameters else unread(each, len(table))
            for each in self.design.predictors
        )
        return EncodedRows(tuple(predictors), seed)


def unread(predictor: PredictorDesign, rows: int) -> PredictorRows:
    """What keeps a predictor's place among encoded rows. It has no columns, so that it cannot be used by mistake."""
    return PredictorRows(np.empty((rows, 0)), np.broadcast_to(0.0, rows), (None,) * len(predictor.groups))
