"""Drop a row only if one of the formula's terms is missing in it, as R does."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayesreg.design.columns import Table, gaps_in, read_table
from bayesreg.design.expressions import Evaluator, State, columns_in
from bayesreg.design.functions import LEARN_FROM_VALUES
from bayesreg.design.gaps import conditions, dispensable_columns
from bayesreg.design.rules import TODAY, Rules
from bayesreg.design.syntax import Node, name_node


@dataclass(frozen=True)
class RowReader:
    """Reads the columns ``names``, in the rows that have a value for each of ``roots``.

    An ``optional`` column may have gaps, unless a root needs it.
    """

    names: list[str]
    roots: list[Node]
    rules: Rules = TODAY
    optional: Sequence[str] = ()

    @classmethod
    def of(cls, nodes: list[Node], names: list[str], also: Iterable[str | None], rules: Rules = TODAY) -> "RowReader":
        """``also`` names columns, such as the weights, that every row needs whatever the ``nodes`` do."""
        return cls(names, [*nodes, *(name_node(name) for name in also if name in names and name is not None)], rules)

    @property
    def deciding_calls(self) -> list[Node]:
        """In ``ifelse(x > mean(x), z, 0)`` the mean decides which rows need z, so it is learnt before they go."""
        parts = (part for condition in conditions(self.roots) for part in condition.walk())
        return list(dict.fromkeys(part for part in parts if part.kind == "call" and part.value in LEARN_FROM_VALUES))

    def candidates(self, frame: pd.DataFrame) -> Table:
        """The rows that have every column which no row can do without."""
        dispensable = dispensable_columns(self.roots) if self.rules.drops_by_term else set()
        if self.optional:
            dispensable |= set(self.optional).difference(columns_in(self.roots, self.names))
        return read_table(frame, self.names, dispensable)

    def read(self, frame: pd.DataFrame, state: State) -> Table:
        """Adds to ``state`` what the ``deciding_calls`` have yet to learn."""
        table = self.candidates(frame)
        if not table.has_gaps:
            return table
        evaluator = Evaluator(table, state, learning=False, rules=self.rules)
        for call in self.deciding_calls:
            evaluator.unchecked(call)
        lost = evaluator.gaps.among(self.roots)
        if not lost.any():
            return table
        blamed: dict[str, list[Node]] = {}
        for root in self.roots:
            for name in columns_in([root], table.columns):
                blamed.setdefault(name, []).append(root)
        missing = dict(table.missing)
        for name, roots in blamed.items():
            if count := int(np.count_nonzero(gaps_in(table.columns[name]) & evaluator.gaps.among(roots))):
                missing[name] = count
        return replace(table[~lost], missing=missing)
