"""Decide what each column of cells holds. A column that is not clearly numbers or flags stays text."""

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayesreg.errors import DataError

_MISSING_LABELS = pa.array(["", "NA", "#N/A"])
_MISSING_NUMBERS = pa.array(
    ["", "NA", "#N/A", "na", "n/a", "N/A", "nan", "NaN", "NAN", "null", "NULL", "none", "None", ".", "-"]
)
_OTHER_MARK = {".": ",", ",": "."}
_SPACERS = " '’\u00a0\u202f"


def _pattern(decimal: str) -> str:
    groups = "|".join(rf"[1-9]\d{{0,2}}(?:[{marks}]\d{{3}})+" for marks in (_OTHER_MARK[decimal], _SPACERS))
    return rf"[-+−]?(?:(?:(?:{groups}|\d+)(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?|[iI]nf)"


def read_columns(columns: Mapping[str, Any], decimal: str | None, separator: str | None) -> dict[str, Any]:
    """Typed columns from Arrow text. The decimal mark is whichever reads a column; if both do, the rest decide."""
    cells = {name: _Cells(text, decimal) for name, text in columns.items()}
    evidence = {column.marks[0] for column in cells.values() if len(column.marks) == 1}
    return {name: column.typed(name, evidence, separator) for name, column in cells.items()}


class _Cells:
    def __init__(self, text: Any, decimal: str | None) -> None:
        self.text = text
        self.present = _without(text, _MISSING_NUMBERS)
        try:  # Most columns are plain numbers, and parsing them is far quicker than matching a pattern.
            self.plain = self.present.cast(pa.float64()) if self._matches(_pattern("."), first=20) else None
        except pa.ArrowInvalid:
            self.plain = None
        self.marks = [
            mark
            for mark in decimal or ".,"
            if (mark == "." and self.plain is not None) or self._matches(_pattern(mark))
        ]

    def _matches(self, pattern: str, first: int | None = None) -> bool:
        if first is None and len(self.present) > 20 and not self._matches(pattern, first=20):
            return False
        return pc.all(pc.match_substring_regex(self.present[:first], f"^(?:{pattern})$")).as_py() is not False

    def typed(self, name: str, evidence: set[str], separator: str | None) -> Any:
        if self.marks:
            return self._numbers(self.marks[0] if len(self.marks) == 1 else self._settle(name, evidence, separator))
        if self._matches("(?i)true|false"):
            flags = pc.equal(pc.utf8_lower(self.present), "true")
            return pd.array(flags.to_pylist(), "boolean") if flags.null_count else flags.to_numpy(zero_copy_only=False)
        return _without(self.text, _MISSING_LABELS).to_pandas().array

    def _settle(self, name: str, evidence: set[str], separator: str | None) -> str:
        doubtful = self.present.filter(pc.match_substring_regex(self.present, "[.,]"))[:1].to_pylist()
        if not doubtful or len(evidence) == 1:
            return min(evidence, default=".")
        if not evidence and "," not in doubtful[0] and separator != ";":
            return "."
        raise DataError(
            f"In column {name!r}, {doubtful[0]!r} could have a decimal mark or a thousands mark. "
            "Say which is the decimal mark with decimal='.' or decimal=',' (--decimal)."
        )

    def _numbers(self, mark: str) -> Any:
        text, numbers = self.present, self.plain
        if mark != "." or numbers is None:
            text = pc.replace_substring_regex(
                pc.replace_substring(text, "−", "-"), f"[{_OTHER_MARK[mark]}{_SPACERS}+]", ""
            )
            text = pc.replace_substring(text, ",", ".")
            numbers = text.cast(pa.float64())
        values = numbers.to_numpy(zero_copy_only=False)
        if not text.null_count and np.all(values[:20] == np.round(values[:20])):
            with contextlib.suppress(pa.ArrowInvalid):  # Long identifiers would not survive as floats.
                return text.cast(pa.int64()).to_numpy(zero_copy_only=False)
        return values


def _without(text: Any, missing: Any) -> Any:
    absent = pc.is_in(text, missing)
    return pc.if_else(absent, None, text) if pc.any(absent).as_py() else text
