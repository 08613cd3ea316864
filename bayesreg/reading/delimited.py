"""Have Arrow split a text file into cells."""

import re
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import csv

from bayesreg.errors import DataError, counted
from bayesreg.reading.grid import tidy_grid
from bayesreg.reading.layout import TextLayout, find_layout
from bayesreg.reading.quotes import (
    QUOTED,
    cell_pattern,
    check_no_rows_swallowed,
    check_quotes_closed,
    first_rows,
    quoted_as_text,
    without_escapes,
)
from bayesreg.reading.row_names import begins_with_row_names, check_spaces_are_padding

_BLOCK_BYTES = 2**20
_LARGEST_BLOCK_BYTES = 2**30


def read_delimited(file: Path, encoding: str, decimal: str | None) -> pd.DataFrame:
    text = without_escapes(_text(file, encoding))
    layout, quoted = find_layout(text), '"' in text
    if quoted:
        check_quotes_closed(text, layout.separator)
    header, _, body = text.split("\n", layout.lines - 1)[-1].partition("\n")
    if layout.separator == " ":
        check_spaces_are_padding(f"{header}\n{body}")
    body = _unpadded(body, layout.separator, quoted)
    del text  # A large file is not held twice.
    names = ["", *layout.names] if layout.short else layout.names
    columns = _split(body, layout, len(names))
    if quoted and body.count("\n") + (not body.endswith("\n")) > len(columns[0]):
        check_no_rows_swallowed(names, columns, layout.separator)
    rows = first_rows(body, layout.separator) if quoted or layout.short else []
    del body
    if layout.short and not begins_with_row_names(columns, rows, header, layout.separator):
        names, columns = layout.names, columns[:-1]
    return tidy_grid(names, columns, decimal, layout.separator, texts=quoted_as_text(rows, layout.separator))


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


def _split(body: str, layout: TextLayout, width: int) -> list[Any]:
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
