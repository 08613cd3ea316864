"""Split a text file into cells."""

import csv
import io
import itertools
import re
from collections import Counter
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from bayesreg.errors import DataError
from bayesreg.reading.grid import find_header, text_columns, tidy_grid

_SEPARATORS = "\t;|,"  # The comma is last, so that it loses ties: it also occurs in numbers and in words.
_SAMPLE_ROWS = 200


def read_delimited(file: Path, encoding: str, decimal: str | None) -> pd.DataFrame:
    remedy = "Save it as 'CSV UTF-8', or give encoding= (--encoding): cp1252 for Windows, utf-16 for 'Unicode Text'."
    try:
        text = file.read_text(encoding=encoding)
    except UnicodeError:
        raise DataError(f"Its text is not in the {encoding.removesuffix('-sig')} encoding. {remedy}") from None
    except LookupError:
        raise DataError(f"There is no encoding {encoding!r}. {remedy}") from None
    if "\0" in text:
        raise DataError(
            f"It holds zero bytes, so it is not text in the {encoding.removesuffix('-sig')} encoding. {remedy}"
        )
    text = text.removeprefix("\ufeff").removesuffix("\x1a")
    declared = re.match(r'"?sep=(.)"?\s*?\n', text, re.IGNORECASE)  # Excel's own hint.
    separator = declared[1] if declared else max(_SEPARATORS, key=lambda candidate: _evenness(text, candidate))
    sample = _first_rows(text, separator)[bool(declared) :]
    header = find_header([cells for _, cells in sample])
    last_line, names = sample[header]
    return tidy_grid(names, _body(text, separator, last_line, len(names)), decimal, separator)


def _first_rows(text: str, separator: str) -> list[tuple[int, list[str]]]:
    """Each row's last line number and its cells."""
    lines = (found[0] for found in re.finditer(r"[^\n]*\n|[^\n]+", text))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        return [(reader.line_num, cells) for cells in itertools.islice(reader, _SAMPLE_ROWS)]
    except csv.Error:
        raise DataError(f"A quotation mark before line {reader.line_num:,} is never closed.") from None


def _evenness(text: str, separator: str) -> tuple[int, bool]:
    """How many rows the separator splits into the same number of cells. If none splits, the comma wins."""
    rows = _first_rows(text, separator) if separator in text[:1_000_000] else []
    widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
    return max(widths.values(), default=0), not widths and separator == ","


def _body(text: str, separator: str, skipped_lines: int, width: int) -> list[Any]:
    """The rows below the header, as text, each with the header's number of cells."""
    body = text.split("\n", skipped_lines)[skipped_lines:]
    rows = body[0] if body else ""
    if '"' not in rows and (cells := _unquoted_body(rows, separator, width)) is not None:
        return cells
    reader = csv.reader(io.StringIO(rows), delimiter=separator, skipinitialspace=True)
    found = []
    for row in reader:
        if not any(cell.strip() for cell in row) or (row[0].startswith("#") and len(row) != width):
            continue
        if len(row) < width or any(cell.strip() for cell in row[width:]):
            raise DataError(
                f"Line {skipped_lines + reader.line_num:,} has {len(row)} cells where the header has {width}: "
                f"{separator.join(row)[:60]!r}. Remove notes below the table, and quote cells that hold {separator!r}."
            )
        found.append(row[:width])
    if rows.count('"') % 2 and found and "\n" in found[-1][-1]:
        raise DataError(f"A quotation mark before {found[-1][-1][:40]!r} is never closed.")
    return text_columns(found, width)


def _unquoted_body(rows: str, separator: str, width: int) -> Any:
    """Arrow's reader is many times faster, but knows neither spaces before a quote nor ragged rows."""
    names = [str(position) for position in range(width)]
    try:
        table = arrow_csv.read_csv(
            io.BytesIO(rows.encode()),
            arrow_csv.ReadOptions(column_names=names),
            arrow_csv.ParseOptions(delimiter=separator),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    return table.columns
