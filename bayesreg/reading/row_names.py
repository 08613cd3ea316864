"""Rows that are one cell longer than their header. R writes its row names so, but other files look the same."""

import itertools
import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from bayesreg.errors import DataError, counted
from bayesreg.reading.cells import all_match
from bayesreg.reading.header import NUMBER
from bayesreg.reading.quotes import first_rows


def begins_with_row_names(columns: list[Any], rows: list[list[str]], header: str, separator: str) -> bool:
    """If not, each row merely ends with a separator. ``rows`` are the first few, with their quotation marks."""
    first, quoted = columns[0], any(row[0].startswith('"') for row in rows)
    width = f"Its header has {counted(len(columns) - 1, 'name')} and its rows have {len(columns)} cells"
    if all_match(columns[-1], " *"):
        if not _may_be_row_names(first, header, quoted=quoted):
            return False
        # Only R quotes the numbers of the rows and leaves other numbers bare.
        if quoted and all_match(first, r"\d+") and any(NUMBER.fullmatch(cell) for row in rows for cell in row):
            return True
        raise DataError(
            f"{width}, of which the last is empty. If each row begins with its name, as R writes them, "
            f"begin the header with {separator!r}; if not, end the header with {separator!r}."
        )
    if quoted or separator not in ", ":
        named = True
    elif separator == " ":
        named = all_match(first, r"\d+")
    else:  # Two whole numbers side by side could be one with a decimal comma.
        whole = [all_match(column, r"-?\d+|NA|") for column in columns]
        named = whole[0] and not any(left and right for left, right in itertools.pairwise(whole))
    if not (named and _distinct(first)):
        raise DataError(
            f"{width}. If each row begins with its name, put a name for that column in the header; if not, "
            f"quote cells that hold {separator!r}."
        )
    return True


def check_spaces_are_padding(text: str) -> None:
    """Between spaces an empty cell looks like padding, and to drop it moves the row's name into the first column."""
    header, *rows = first_rows(text, " ") or [[]]
    if not rows or not all(header) or any(len(row) != len(header) + 1 for row in rows) or all(map(all, rows)):
        return
    lines = [" ".join(row) for row in (header, *rows)]
    starts = {tuple(word.start() for word in re.finditer(r"\S+", line)) for line in lines}
    if len(starts) == 1 and all(row[-1] for row in rows):  # The spaces line the cells up below their names.
        return
    first = pa.array([row[0].strip('"') for row in rows])
    if _may_be_row_names(first, lines[0], quoted=rows[0][0].startswith('"')):
        line = next(" ".join(row) for row in rows if not all(row))
        raise DataError(
            f"In {line[:60]!r}, a spare space could be padding, or an empty cell in a row that begins with its name. "
            "Write missing values as NA, or remove the spare spaces."
        )


def _distinct(cells: Any) -> bool:
    return bool(pc.count_distinct(cells).as_py() == len(cells))


def _may_be_row_names(cells: Any, header: str, *, quoted: bool) -> bool:
    """R's are distinct and never missing, and are quoted if the header is."""
    if quoted != header.startswith('"') or not _distinct(cells):
        return False
    names = set(cells.to_pylist())
    if "" in names:
        return False
    if quoted or not all(name == "NA" or NUMBER.fullmatch(name) for name in names):
        return True
    # Fractions are measurements, except that R calls the copies of row 7 "7.1", "7.2" and so on.
    return all(name.isdigit() or ("." in name and name.rpartition(".")[0] in names) for name in names)
