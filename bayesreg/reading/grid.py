"""From a grid of cells, as in a spreadsheet, to a frame: find the header and drop what is not data."""

import re
from collections import Counter

import pandas as pd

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


def tidy_grid(names: list[str], body: pd.DataFrame, decimal: str | None, separator: str | None) -> pd.DataFrame:
    """``body`` holds text, and from a workbook (``separator`` None) also numbers and dates."""
    names = [" ".join(name.split()) for name in names]
    body = body.set_axis(range(len(names)), axis=1).apply(_stripped)
    if len(body):
        blank, repeated = body == "", body == names
        body = body[~blank.all(axis=1) & ~repeated.all(axis=1)].reset_index(drop=True)
    if body.empty:
        raise DataError(f"It has a header, {listing(names, 5)}, but no rows below it.")
    _refuse_summary_row(body)
    used = [place for place, name in enumerate(names) if name or (body[place] != "").any()]
    if twice := [name for name, count in Counter(names).items() if name and count > 1]:
        raise DataError(f"Its header has more than one column called {listing(twice)}; rename them.")
    frame = read_columns({names[place] or f"column {place + 1}": body[place] for place in used}, decimal, separator)
    # R and pandas write row names as an unnamed first column.
    return frame.set_index("column 1").rename_axis(None) if not names[0] and 0 in used else frame


def _stripped(cells: pd.Series) -> pd.Series:
    return (
        cells.map(lambda cell: cell.strip() if isinstance(cell, str) else cell).astype(object)
        if not isinstance(cells.dtype, pd.StringDtype)
        else cells.str.strip()
    )


def _refuse_summary_row(body: pd.DataFrame) -> None:
    for place, cell in enumerate(body.iloc[-1]):
        if isinstance(cell, str) and _SUMMARY.fullmatch(cell) and (body[place] == cell).sum() == 1:
            raise DataError(
                f"Its last row is labelled {cell!r}, so it looks like a summary and not data. Delete or rename it."
            )
