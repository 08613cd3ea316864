"""Find the header among the first rows of a file or a sheet."""

import itertools
import re
from collections import Counter
from dataclasses import dataclass

from bayesreg.errors import DataError, listing
from bayesreg.reading.cells import MISSING_NUMBERS

SAMPLE_ROWS = 100
NUMBER = re.compile(r"[-+−]?(?:[\d.,]*\d(?:[eE][-+]?\d+)?|Inf)")
_YEAR = re.compile(r"(?:1[89]|20)\d\d(?:\.0)?")
_ROWS_COMPARED = 20


@dataclass(frozen=True)
class Header:
    """Which row it is, and its cells. A ``short`` one has a cell fewer than the rows, as above R's row names."""

    row: int
    names: list[str]
    short: bool = False


def find_header(rows: list[list[str]]) -> Header:
    """The first row that names every column in use; the first column, of row names, may go unnamed."""
    rows = [[cell.strip() for cell in row] for row in rows]
    widths = Counter(len(row) for row in rows if any(row))
    if not widths:
        raise DataError("It is empty.")
    width = max(widths, key=lambda each: (widths[each], each))
    table = [row for row in rows if len(row) == width]
    uses = [len(column) - column.count("") for column in zip(*table, strict=True)]
    needed = [place for place, count in enumerate(uses) if 2 * count > max(uses)]
    if len(needed) > 2 and needed[0] == 0:
        needed = needed[1:]
    for number, row in enumerate(rows):
        is_comment = len(row) != width and any(row) and row[0].startswith("#")
        if len(row) > needed[-1] and all(row[place] for place in needed) and not any(row[width:]) and not is_comment:
            below = [other for other in rows[number + 1 :] if len(other) == width and other != row][:_ROWS_COMPARED]
            return _header_at(rows, number, width, below)
    raise DataError("No row names all of its columns.")


def _header_at(rows: list[list[str]], number: int, width: int, below: list[list[str]]) -> Header:
    """Row ``number`` is the first to fill the table's columns. It is the header, or else the first row of data."""
    row = rows[number][:width]
    tops = [(top, cells) for top, *cells in zip(row, *below, strict=False) if top and _holds_numbers(cells)]
    names_numbers = any(_names_numbers(top, cells) for top, cells in tops)
    numbers = [cell for cell in row if NUMBER.fullmatch(cell) and not (names_numbers and _YEAR.fullmatch(cell))]
    is_data = bool(tops and not names_numbers) or 2 * len(numbers) >= len(row) - row.count("")
    if not names_numbers:  # Above row names and a lone column, the header fills only one cell, as a title does.
        for place, (names, following) in enumerate(itertools.pairwise(rows[: number + 1])):
            is_words = all(name and not NUMBER.fullmatch(name) for name in names[1:])
            if len(names) == width > 1 and not names[0] and is_words and any(following):
                return Header(place, names)
    # Where every column is text, a full row proves nothing, and a line with one cell fewer just above may name it.
    in_doubt = not tops and width > 2
    above = _first_of_block(rows, number, width) - 1
    if (is_data or in_doubt) and above >= 0 and len(rows[above]) == width - 1 and all(rows[above]):
        return Header(above, rows[above], short=True)
    if is_data:
        raise DataError(
            f"It has no header that names all {len(row)} columns: its first full row holds {listing(row, 5)}. "
            "Put a name, not a number, above each column."
        )
    return Header(number, row, short=len(row) == width - 1)


def _first_of_block(rows: list[list[str]], number: int, width: int) -> int:
    """Steps back over rows of the table that were passed over for their empty cells."""
    while number and (len(rows[number - 1]) == width or not any(rows[number - 1])):
        number -= 1
    return number


def _holds_numbers(cells: list[str]) -> bool:
    present = [cell for cell in cells if cell not in MISSING_NUMBERS]
    return bool(present) and all(map(NUMBER.fullmatch, present))


def _names_numbers(top: str, cells: list[str]) -> bool:
    """Whether the cell above a column of numbers is its name: a word, or a year above what are not years."""
    if _YEAR.fullmatch(top):
        return not any(cell.isdigit() and len(cell) in (3, 4) for cell in cells)
    return top not in MISSING_NUMBERS and not NUMBER.fullmatch(top)
