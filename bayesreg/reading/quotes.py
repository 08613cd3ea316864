"""Refuse quotation marks that could swallow rows. Arrow, like most readers, reads past them without a word."""

import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from bayesreg.errors import DataError
from bayesreg.reading.cells import MISSING_NUMBERS
from bayesreg.reading.header import NUMBER, SAMPLE_ROWS

QUOTED = r'"[^"]*(?:""[^"]*)*"'
_REMEDY = 'Replace ditto marks by their values; a cell that begins with " must be quoted, with its own marks doubled.'


def cell_pattern(separator: str) -> str:
    """A whole quoted cell, or one that does not begin with a quotation mark. Either may be padded."""
    escaped = re.escape(separator)
    if separator == " ":
        return rf'(?:{QUOTED}|[^" \n][^ \n]*|)'
    return rf' *(?:{QUOTED} *|[^" {escaped}\n][^{escaped}\n]*|)'


def without_escapes(text: str) -> str:
    """R's write.table puts a backslash before a mark inside a cell, where others double the mark.

    A cell may also end with a backslash, so they are escapes only if every mark then opens or closes a cell.
    """
    if '\\"' not in text:
        return text
    doubled, edge = text.replace('\\"', '""'), r'[^\w"\\]'
    between = rf'{edge}(?:[^"]*{edge})?'
    return doubled if _matches(f"\n{doubled}\n", rf'[^"]*{edge}(?:{QUOTED}{between})+[^"]*') else text


def first_rows(text: str, separator: str) -> list[list[str]]:
    """The cells of the first few rows, with their quotation marks."""
    rows: list[list[str]] = [[]]
    for found in re.finditer(rf"({cell_pattern(separator)})([{re.escape(separator)}\n]|\Z)", text):
        rows[-1].append(found[1].strip())
        if found[2] != separator:
            if len(rows) == SAMPLE_ROWS:
                break
            rows.append([])
    return [row for row in rows if any(row)]


def quoted_as_text(rows: list[list[str]], separator: str) -> set[int]:
    """The columns whose quotation marks say that they are text: other numbers are bare, and these could have been."""
    if not any(NUMBER.fullmatch(cell) for row in rows for cell in row):
        return set()
    return {place for row in rows for place, cell in enumerate(row) if cell.startswith('"') and separator not in cell}


def check_quotes_closed(text: str, separator: str) -> None:
    """Every quoted cell must end where a cell ends."""
    cell = cell_pattern(separator)
    cells = rf"(?:{cell}[{re.escape(separator)}\n])*"
    if _matches(text, cells + cell):
        return
    sound = re.match(f"{cells}+", text)
    line = text.count("\n", 0, sound.end() if sound else 0) + 1
    raise DataError(f"A quotation mark on line {line:,} is never closed at the end of a cell. {_REMEDY}")


def _matches(text: str, pattern: str) -> bool:
    """Arrow's regular expressions take one quick pass, whatever the text."""
    return bool(pc.match_substring_regex(pa.array([text], pa.large_string()), rf"\A{pattern}\z")[0].as_py())


def check_no_rows_swallowed(names: list[str], columns: list[Any], separator: str) -> None:
    """Two stray marks in one column make a valid cell of all that lies between. Its lines give it away:

    1,",2.5     The first has the rest of a row, and the last has the start of one,
    2,",3.5     with numbers where the table has them.
    """
    for place, column in enumerate(columns):
        for cell in column.filter(pc.match_substring(column, "\n")).to_pylist():
            after, before = cell.partition("\n")[0].split(separator)[1:], cell.rpartition("\n")[2].split(separator)[:-1]
            if len(before) != place or len(after) != len(columns) - 1 - place:
                continue
            others = columns[:place] + columns[place + 1 :]
            if others and all(_fits(piece, other) for piece, other in zip(before + after, others, strict=True)):
                raise DataError(
                    f"In column {names[place]!r}, quotation marks make one cell of {cell[:40]!r}, "
                    f"which looks like several rows. {_REMEDY} If it is one cell, take out its line breaks."
                )


def _fits(cell: str, column: Any) -> bool:
    def is_number(text: str) -> bool:
        return text.strip() in MISSING_NUMBERS or bool(NUMBER.fullmatch(text.strip()))

    present = [text for text in column[:20].to_pylist() if text.strip() not in MISSING_NUMBERS]
    return is_number(cell) or not present or not all(map(is_number, present))
