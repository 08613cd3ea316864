"""Decide what each column of cells holds. A column that is not clearly numbers or flags stays text."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from bayesreg.errors import DataError

_MISSING_LABELS = ["", "NA", "#N/A"]
_MISSING_NUMBERS = [
    *_MISSING_LABELS,
    *(s for word in ("na", "n/a", "nan", "null", "none") for s in (word, word.upper())),
    "NaN",
    "None",
    ".",
]
_OTHER_MARK = {".": ",", ",": "."}


def _pattern(decimal: str) -> str:
    groups = "|".join(
        rf"[1-9]\d{{0,2}}(?:{mark}\d{{3}})+" for mark in (f"[{_OTHER_MARK[decimal]}]", "[ '’\u00a0\u202f]")
    )
    return rf"[-+−]?(?:(?:(?:{groups}|\d+)(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?|[iI]nf)"


def read_columns(columns: Mapping[str, pd.Series], decimal: str | None, separator: str | None) -> pd.DataFrame:
    """Typed columns. The decimal mark is whichever reads a column; if both do, the rest of the file decides."""
    texts = {name: _text_cells(cells) for name, cells in columns.items()}
    present = {name: text[~text.isin(_MISSING_NUMBERS)] for name, text in texts.items()}
    marks = {name: _possible_marks(cells, decimal) for name, cells in present.items()}
    evidence = {found[0] for found in marks.values() if len(found) == 1}
    frame = {}
    for name, cells in columns.items():
        if marks[name]:
            mark = marks[name][0] if len(marks[name]) == 1 else _settle(name, present[name], evidence, separator)
            frame[name] = _typed(cells, texts[name], _numbers(present[name], mark))
        elif present[name].str.upper().isin(["TRUE", "FALSE"]).all():
            frame[name] = _typed(cells, texts[name], (present[name].str.upper() == "TRUE").astype(bool))
        else:
            labels = cells.where(~cells.isin(_MISSING_LABELS))
            frame[name] = labels if cells.dtype == object else labels.astype("str").where(labels.notna())
    return pd.DataFrame(frame).infer_objects()


def _text_cells(cells: pd.Series) -> pd.Series:
    """A workbook's cells already have types; only those stored as text are in question."""
    if cells.dtype != object:
        return cells
    return cells[[isinstance(cell, str) for cell in cells]].astype("string[pyarrow]")


def _possible_marks(cells: pd.Series, decimal: str | None) -> list[str]:
    def reads(mark: str) -> bool:
        return bool(cells.head(50).str.fullmatch(_pattern(mark)).all() and cells.str.fullmatch(_pattern(mark)).all())

    return [mark for mark in (decimal or ".,") if reads(mark)]


def _settle(name: str, cells: pd.Series, evidence: set[str], separator: str | None) -> str:
    doubtful = cells[cells.str.contains("[.,]")]
    if doubtful.empty or len(evidence) == 1:
        return min(evidence, default=".")
    if not evidence and "," not in doubtful.iloc[0] and separator != ";":
        return "."
    raise DataError(
        f"In column {name!r}, {doubtful.iloc[0]!r} could have a decimal mark or a thousands mark. "
        "Say which is the decimal mark with decimal='.' or decimal=',' (--decimal)."
    )


def _numbers(cells: pd.Series, mark: str) -> pd.Series:
    odd = f"[{_OTHER_MARK[mark]} '’\u00a0\u202f+−]"
    if cells.str.contains(odd).any():
        cells = cells.str.replace("−", "-").str.replace(odd, "", regex=True)
    cells = cells if mark == "." else cells.str.replace(",", ".")
    whole = cells.head(50).str.fullmatch(r"-?\d{1,18}").all() and cells.str.fullmatch(r"-?\d{1,18}").all()
    return cells.astype("int64[pyarrow]" if whole else "float64[pyarrow]").astype(np.int64 if whole else np.float64)


def _typed(cells: pd.Series, text: pd.Series, values: pd.Series) -> pd.Series:
    """``values`` in place of the text they were read from, missing where that text was."""
    if len(text) < len(cells):
        values = pd.concat([values.astype(object), cells.drop(text.index)]).infer_objects()
    if len(values) < len(cells) and values.dtype == bool:
        values = values.astype("boolean")
    return values.reindex(cells.index)
