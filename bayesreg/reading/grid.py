"""From the cells below a header to a frame: drop what is not data, and type the rest."""

import itertools
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from bayesreg.arguments import Indices, Mask, blocks
from bayesreg.errors import DataError, listing
from bayesreg.parallel import run_batches
from bayesreg.reading.cells import Cells, all_match
from bayesreg.reading.decimals import decimal_marks
from bayesreg.reading.summaries import check_no_summaries

_CELLS_IN_A_BATCH = 500_000  # Enough to be worth a thread.


def tidy_grid(
    names: list[str],
    columns: list[Any],
    decimal: str | None,
    separator: str | None,
    stored: Mask | None = None,
    *,
    texts: set[int],
) -> pd.DataFrame:
    """``columns`` hold Arrow text. ``stored``, of rows by columns, marks what a workbook held as numbers.

    ``texts`` are the places of the columns that the file marks as text.
    """
    kept = np.ones(len(columns[0]), dtype=bool)
    kept[_empty_or_header_rows(columns, names)] = False
    if not kept.any():
        raise DataError(f"It has a header, {listing(names, 5)}, but no rows below it.")
    if not kept.all():
        columns = [text.filter(kept) for text in columns]
    used = [place for place, name in enumerate(names) if name or not all_match(columns[place], r"\s*")]

    def read(places: list[int]) -> list[Cells]:
        return [
            Cells(columns[place], None if stored is None else stored[kept, place], is_text=place in texts)
            for place in places
        ]

    batches = [used[part] for part in blocks(len(used), len(kept), _CELLS_IN_A_BATCH)]
    cells = dict(zip(used, itertools.chain(*run_batches("Reading", read, batches)), strict=True))
    index, row_names = None, None
    if not names[0] and (row_names := cells.pop(0, None)):  # R and pandas write them as an unnamed first column.
        index = row_names.typed("." if all_match(row_names.present, r"-?\d+") else None)
    labels = [" ".join(names[place].split()) or f"column {place + 1}" for place in cells]
    if twice := [name for name, count in Counter(labels).items() if count > 1]:
        raise DataError(f"Its header has more than one column called {listing(twice)}; rename them.")
    named = dict(zip(labels, cells.values(), strict=True))
    marks = decimal_marks(named, decimal, separator)
    frame = pd.DataFrame({name: column.typed(marks[name]) for name, column in named.items()}, index=index)
    words = [column.text for name, column in named.items() if frame[name].dtype.kind == "O"]
    if row_names is not None and frame.index.dtype.kind == "O":
        words.append(row_names.text)
    check_no_summaries(frame, words, set_apart=np.append(False, ~kept[:-1])[kept])
    return frame


def _empty_or_header_rows(columns: list[Any], names: list[str]) -> Indices:
    """Only the rows that the first column leaves in question are looked up in the next."""
    first, found = pc.utf8_trim_whitespace(columns[0]), []
    for cells in ([""] * len(names), names):
        rows = np.flatnonzero(pc.equal(first, cells[0]).to_numpy())
        for text, cell in zip(columns[1:], cells[1:], strict=True):
            if len(rows):
                rows = rows[pc.equal(pc.utf8_trim_whitespace(text.take(rows)), cell).to_numpy()]
        found.append(rows)
    return np.concatenate(found)
