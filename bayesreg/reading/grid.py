"""From a grid of cells, as in a spreadsheet, to a frame: find the header and drop what is not data."""

import re
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayesreg.arguments import Mask
from bayesreg.errors import DataError, listing
from bayesreg.reading.cells import read_columns

_NUMBER = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?")
_SUMMARY = re.compile(r"(grand |sub)?totals?:?|sum:?|average:?|mean:?", re.IGNORECASE)


def find_header(rows: list[list[str]]) -> int:
    """The first row that names every column in use; the first column, of row names, may go unnamed."""
    filled = [{place for place, cell in enumerate(row) if cell.strip()} for row in rows]
    if not any(filled):
        raise DataError("It is empty.")
    width = Counter(len(row) for row, places in zip(rows, filled, strict=True) if places).most_common(1)[0][0]
    uses = Counter(place for row, places in zip(rows, filled, strict=True) if len(row) == width for place in places)
    needed = {place for place, count in uses.items() if count > max(uses.values()) / 2}
    needed -= {0} if len(needed) > 2 else set()
    for number, (row, places) in enumerate(zip(rows, filled, strict=True)):
        if places >= needed and max(places) < width and not (row[0].startswith("#") and len(row) != width):
            if 2 * sum(bool(_NUMBER.fullmatch(row[place].strip())) for place in places) >= len(places):
                raise DataError(
                    f"It has no header that names all {len(uses)} columns: its first full row holds "
                    f"{listing((cell.strip() for cell in row), 5)}."
                )
            return number
    raise DataError("No row names all of its columns.")


def tidy_grid(names: list[str], columns: list[Any], decimal: str | None, separator: str | None) -> pd.DataFrame:
    """``columns`` hold the cells below the header, as Arrow text."""
    names, columns = [" ".join(name.split()) for name in names], [pc.utf8_trim_whitespace(text) for text in columns]
    junk = _rows_equal_to(columns, [""] * len(names)) | _rows_equal_to(columns, names)
    if junk.all():
        raise DataError(f"It has a header, {listing(names, 5)}, but no rows below it.")
    columns = [text.filter(~junk) for text in columns] if junk.any() else columns
    for text in columns:
        last = text[-1].as_py()
        if _SUMMARY.fullmatch(last) and pc.sum(pc.equal(text, last)).as_py() == 1:
            raise DataError(
                f"Its last row is labelled {last!r}, so it looks like a summary and not data. Delete or rename it."
            )
    if twice := [name for name, count in Counter(names).items() if name and count > 1]:
        raise DataError(f"Its header has more than one column called {listing(twice)}; rename them.")
    used = {
        name or f"column {place + 1}": text
        for place, (name, text) in enumerate(zip(names, columns, strict=True))
        if name or pc.any(pc.not_equal(text, "")).as_py()
    }
    frame = pd.DataFrame(read_columns(used, decimal, separator))
    # R and pandas write row names as an unnamed first column.
    return frame.set_index("column 1").rename_axis(None) if not names[0] and "column 1" in used else frame


def _rows_equal_to(columns: list[Any], cells: list[str]) -> Mask:
    same = np.ones(len(columns[0]), dtype=bool)
    for text, cell in zip(columns, cells, strict=True):
        if same.any():
            same &= pc.equal(text, cell).to_numpy(zero_copy_only=False)
    return same


def text_columns(rows: list[list[str]], width: int) -> list[Any]:
    return [pa.array([row[place] for row in rows], pa.string()) for place in range(width)]
