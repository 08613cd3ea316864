"""Find a text file's separator and header from its first lines."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

from bayesreg.errors import DataError
from bayesreg.reading.header import NUMBER, SAMPLE_ROWS, find_header

_USUAL_SEPARATORS = "\t;|,"  # The comma is last, so that it loses ties: it also occurs in numbers and in words.
_OTHER_SEPARATORS = ":~^!@&$#* "  # These occur in ordinary text, so they count only if nothing else fits as well.
_SAMPLE_CHARACTERS = 20_000
_LEAST_SAMPLE_LINES = 30
_DECLARED = re.compile(r'"?sep=([ -~\t])"? *\n', re.IGNORECASE)  # Excel's own hint.


@dataclass(frozen=True)
class TextLayout:
    """``lines`` counts those down to the header's last. Above a ``short`` header's first column there is no cell."""

    separator: str
    lines: int
    names: list[str]
    short: bool


def find_layout(text: str) -> TextLayout:
    declared = _DECLARED.match(text)
    lines = _first_lines(text)
    if declared:
        lines[0] = "\n"
    separator = declared[1] if declared else _separator(lines)
    rows = _split(lines, separator)
    header = find_header(list(rows.values()))
    return TextLayout(separator, list(rows)[header.row], header.names, header.short)


def _first_lines(text: str) -> list[str]:
    lines: list[str] = []
    for line in re.finditer(r"[^\n]*\n|[^\n]+", text):
        lines.append(line[0])
        if len(lines) == SAMPLE_ROWS or (len(lines) >= _LEAST_SAMPLE_LINES and line.end() > _SAMPLE_CHARACTERS):
            break
    return lines


def _split(lines: list[str], separator: str) -> dict[int, list[str]]:
    """Each row's cells, by the number of its last line."""
    if separator == " ":
        lines = [line.strip(" \n") + "\n" for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        return {reader.line_num: cells for cells in reader}  # noqa: B035 - it grows as rows are read
    except csv.Error:
        raise DataError(f"A quotation mark before line {reader.line_num:,} is never closed.") from None


def _separator(lines: list[str]) -> str:
    first = next((line for line in lines if line.strip() and not line.startswith("#")), "")
    sample = "".join(lines)
    usual = {separator: _split(lines, separator) for separator in _USUAL_SEPARATORS if separator in sample}
    # A separator that makes one table of every line beats one that needs the first lines to be titles.
    for separator, rows in usual.items():
        if _is_one_table(rows):
            return separator
    for separator in _OTHER_SEPARATORS:
        if separator in first.strip() and _separates_values(lines, separator):
            return separator
    evenness = {separator: _evenness(list(rows.values())) for separator, rows in usual.items()}
    if any(evenness.values()):
        return max(evenness, key=evenness.__getitem__)
    if _separates_values(lines, " "):
        return " "
    for separator in _OTHER_SEPARATORS:
        if separator in first.strip() and _is_one_table(_split(lines, separator)):
            raise DataError(
                f"It could be one column, or several separated by {separator!r}. "
                f"Put the line 'sep=,' above the header for one, or 'sep={separator}' for several."
            )
    return ","


def _is_one_table(split: dict[int, list[str]]) -> bool:
    """Whether the rows are equally wide, and the header as wide or one cell short."""
    rows = [row for row in split.values() if any(row)]
    widths = {len(row) for row in rows[1:]}
    return len(widths) == 1 and len(rows[0]) > 1 and widths <= {len(rows[0]), len(rows[0]) + 1}


def _evenness(rows: list[list[str]]) -> int:
    """How many rows are split into the same number of cells."""
    return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)


def _separates_values(lines: list[str], separator: str) -> bool:
    """Whether most rows fall apart into numbers or quoted cells, and not merely into words."""
    lines = [line for line in lines if line.strip() and not line.startswith("#")]
    bare = [re.sub(r'"(?:\\"|[^"])*"', '""', line).strip().split(separator) for line in lines]
    cells = [cell for row in bare for cell in row]
    if any(re.search(f"[{_USUAL_SEPARATORS}]", cell) and not NUMBER.fullmatch(cell) for cell in cells):
        return False
    values = sum(len(row) > 1 and any(cell == '""' or NUMBER.fullmatch(cell) for cell in row) for row in bare)
    return 2 * values >= len(bare) > 1
