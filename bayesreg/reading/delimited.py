"""Have Arrow split a text file into cells."""

import itertools
import re
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from bayesreg.errors import DataError, counted
from bayesreg.reading.cells import all_match
from bayesreg.reading.grid import tidy_grid
from bayesreg.reading.layout import Layout, find_layout
from bayesreg.reading.quotes import QUOTED, cell_pattern, check_no_rows_swallowed, with_standard_quotes

_BLOCK_BYTES = 2**20
_LARGEST_BLOCK_BYTES = 2**30


def read_delimited(file: Path, encoding: str, decimal: str | None) -> pd.DataFrame:
    text = _text(file, encoding)
    layout, quoted = find_layout(text), '"' in text
    if quoted:
        text = with_standard_quotes(text, layout.separator)
    body = _unpadded("".join(text.split("\n", layout.lines)[layout.lines :]), layout.separator, quoted)
    del text  # A large file is not held twice.
    names = ["", *layout.names] if layout.short else layout.names
    columns = _split(body, layout, len(names))
    if quoted and body.count("\n") + (not body.endswith("\n")) > len(columns[0]):
        check_no_rows_swallowed(names, columns, layout.separator)
    if layout.short and all_match(columns[-1], " *"):  # Each row merely ends with a separator.
        names, columns = layout.names, columns[:-1]
    elif layout.short:
        _check_row_names(columns, layout, quoted=body.lstrip().startswith('"'))
    del body
    return tidy_grid(names, columns, decimal, layout.separator)


def _text(file: Path, encoding: str) -> str:
    remedy = "Save it as 'CSV UTF-8', or give encoding= (--encoding): cp1252 for Windows, utf-16 for 'Unicode Text'."
    try:
        text = file.read_text(encoding=encoding)
    except UnicodeError:
        raise DataError(f"Its text is not in the {encoding} encoding. {remedy}") from None
    except LookupError:
        raise DataError(f"There is no encoding {encoding!r}. {remedy}") from None
    if "\0" in text:
        raise DataError(f"It holds zero bytes, so it is not text in the {encoding} encoding. {remedy}")
    return text.removeprefix("\ufeff").removesuffix("\x1a")


def _unpadded(body: str, separator: str, quoted: bool) -> str:
    """Arrow does not see a quotation mark that follows padding, and takes each space of a run for a separator."""
    if separator == " " and (body.startswith(" ") or body.endswith(" ") or re.search(r" [ \n]|\n ", body)):
        return re.sub(rf"(?m)(?<![^ \n])({QUOTED})|^ +| +$|( ) +", r"\1\2", body)
    if separator != " " and quoted and ' "' in body:
        return re.sub(rf"(?<![^{re.escape(separator)}\n]) *({QUOTED})", r"\1", body)
    return body


def _split(body: str, layout: Layout, width: int) -> list[Any]:
    """The rows below the header, as text, each with the header's number of cells."""
    try:
        return _read(body, layout.separator, width)
    except pa.ArrowInvalid:
        pass
    ragged = []

    def judge(row: Any) -> str:
        if row.text.strip(f'{layout.separator}" \t') and not row.text.lstrip().startswith("#"):
            ragged.append(row)
            return "error"
        return "skip"

    # Spreadsheets end some rows with empty cells.
    cell, separator = f"(?>{cell_pattern(layout.separator)})", re.escape(layout.separator)
    body = re.sub(rf"(?m)^((?:{cell}{separator}){{{width - 1}}}{cell})[{separator} ]*$", r"\1", body)
    try:
        return _read(body or "\n", layout.separator, width, judge)
    except pa.ArrowInvalid:
        if not ragged:
            raise
    row = ragged[0]
    line = layout.lines + 1 + body.count("\n", 0, max(0, f"\n{body}\n".find(f"\n{row.text}\n")))
    raise DataError(
        f"Line {line:,} has {counted(row.actual_columns, 'cell')} where the table has {width}: {row.text[:60]!r}. "
        f"Remove notes below the table and stray quotation marks, and quote cells that hold {layout.separator!r}."
    )


def _read(body: str, separator: str, width: int, judge_ragged: Any = None) -> list[Any]:
    """With a judge of ragged rows it reads in order, and in blocks that hold the longest row."""
    names = [str(place) for place in range(width)]
    content = body.encode()
    quick = judge_ragged is None
    table = csv.read_csv(
        pa.BufferReader(content),
        csv.ReadOptions(
            column_names=names,
            use_threads=quick and len(content) > _BLOCK_BYTES,
            block_size=_BLOCK_BYTES if quick else min(len(content) + 1, _LARGEST_BLOCK_BYTES),
        ),
        csv.ParseOptions(delimiter=separator, newlines_in_values='"' in body, invalid_row_handler=judge_ragged),
        csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )
    return list(table.columns)


def _check_row_names(columns: list[Any], layout: Layout, *, quoted: bool) -> None:
    """Rows may be a cell too long because R wrote their names, or because one value in each holds the separator."""
    first = columns[0]
    distinct = pc.count_distinct(first).as_py() == len(first)
    if quoted or layout.separator not in ", ":
        named = distinct
    elif layout.separator == " ":
        named = distinct and all_match(first, r"\d+")
    else:  # Two whole numbers side by side could be one with a decimal comma.
        whole = [all_match(column, r"-?\d+|NA|") for column in columns]
        named = distinct and whole[0] and not any(left and right for left, right in itertools.pairwise(whole))
    if not named:
        raise DataError(
            f"Its header has {counted(len(layout.names), 'name')} and its rows have {len(columns)} cells. If each row "
            f"begins with its name, put a name for that column in the header; if not, quote cells that hold "
            f"{layout.separator!r}."
        )
