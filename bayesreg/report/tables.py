"""Frames and Series that print as a result does: labelled, and rounded to their errors. They hold every digit.

Whatever pandas makes from one, such as a slice or ``round(2)``, is plain, and prints as pandas does.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, TypeVar, cast

import numpy as np
import pandas as pd

from bayesreg.arguments import Indices
from bayesreg.design.columns import as_series
from bayesreg.report.document import Block, Document, Facts, Note, TableBlock
from bayesreg.report.numbers import formatted

Verb = TypeVar("Verb", bound=Callable[..., Any])
_MOST_INPUTS = 8


class _SameAsAnyFrame(type):
    """``pd.testing.assert_frame_equal(a, b)`` asks whether a is of b's class. Only the printing differs here."""

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, pd.DataFrame)


class ResultTable(pd.DataFrame, metaclass=_SameAsAnyFrame):
    """A DataFrame. One of predictions also knows the inputs of each row, and prints them."""

    _metadata: ClassVar[list[str]] = ["_inputs", "_index_of_inputs"]
    _inputs: Mapping[str, Any] | None = None
    _index_of_inputs: pd.Index | None = None

    @classmethod
    def of(cls, table: pd.DataFrame, inputs: Mapping[str, Any]) -> "ResultTable":
        """Each of the ``inputs`` has a value for each row; or for each run of rows, such as one row's categories."""
        made = cls(table)
        made._inputs, made._index_of_inputs = inputs, made.index
        return made

    def with_inputs(self) -> pd.DataFrame:
        """A plain frame, led by the columns that the rows were predicted from.

        An input that has the name of a result's column, such as ``lower``, is put in backticks.
        """
        inputs = {f"`{name}`" if name in self.columns else name: column for name, column in self.inputs_at().items()}
        table = pd.concat([pd.DataFrame(inputs, self.index), pd.DataFrame(self)], axis=1)
        return table.rename_axis(columns=self.columns.name)

    def inputs_at(self, positions: Indices | None = None) -> dict[str, Any]:
        """None are left once rows have been sorted or dropped in place."""
        if not self._inputs or self._index_of_inputs is not self.index or self.empty:
            return {}
        rows = np.arange(len(self)) if positions is None else positions
        return {name: as_series(column[rows * len(column) // len(self)]) for name, column in self._inputs.items()}

    def head(self, n: int = 5) -> "ResultTable":
        return self._rows(np.arange(len(self))[:n])

    def tail(self, n: int = 5) -> "ResultTable":
        return self._rows(np.arange(len(self))[::-1][:n][::-1])

    def _rows(self, positions: Indices) -> "ResultTable":
        return ResultTable.of(self.iloc[positions], self.inputs_at(positions))

    def _document(self) -> Document:
        most, fewer = pd.get_option("display.max_rows"), pd.get_option("display.min_rows")
        shown = self if most is None or len(self) <= most else self.head(fewer or most)
        inputs = shown.inputs_at()
        typed = {name: np.array([_as_typed(each) for each in inputs[name]]) for name in list(inputs)[:_MOST_INPUTS]}
        table = ResultTable.of(shown, typed).with_inputs()
        blocks: list[Block] = [Note(str(self.columns.name))] if self.columns.name else []
        blocks.append(TableBlock(table, most_rows=len(table)))
        if len(shown) < len(self):
            blocks.append(Note(f"The first {len(shown):,} of {len(self):,} rows."))
        if len(inputs) > _MOST_INPUTS:
            blocks.append(Note(f"with_inputs() has all {len(inputs):,} inputs."))
        return Document(blocks)

    def __repr__(self) -> str:
        return repr(self._document())

    def _repr_html_(self) -> str:
        return self._document()._repr_html_()


def _as_typed(value: object) -> str:
    """A year or an identifier takes no comma, and an input has no error to be rounded to."""
    if pd.isna(value) or value is np.ma.masked:
        return "NaN"
    return f"{value:.10g}" if isinstance(value, float | np.floating) else str(value)


class ResultRow(pd.Series):
    """A Series whose entries describe one thing: an estimate with its error, or a fit as a whole."""

    def _document(self) -> Document:
        names = [str(name) for name in self.index]
        texts = formatted(pd.DataFrame([self.tolist()], columns=names)).iloc[0]
        heading = [Note(str(words)) for words in [self.index.name or self.name] if words is not None]
        return Document([*heading, Facts(dict(zip(names, texts, strict=True)))])

    def __repr__(self) -> str:
        return repr(self._document()) if len(self) else repr(pd.Series(self))

    def _repr_html_(self) -> str | None:
        return self._document()._repr_html_() if len(self) else None


def readable(verb: Verb) -> Verb:
    """Decorate a verb whose frame or Series is for people to read."""

    @functools.wraps(verb)
    def for_reading(*arguments: Any, **options: Any) -> Any:
        answer = verb(*arguments, **options)
        if type(answer) in (ResultTable, ResultRow):
            return answer
        return ResultRow(answer) if isinstance(answer, pd.Series) else ResultTable(answer)

    return cast("Verb", for_reading)
