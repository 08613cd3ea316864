"""The sheets of an Excel or OpenDocument workbook."""

import warnings
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesreg.reading.cells import EXACT_IN_A_FLOAT
from bayesreg.reading.grid import tidy_grid
from bayesreg.reading.header import NUMBER, SAMPLE_ROWS, find_header


def read_sheets(file: Path) -> dict[str, Any]:
    """The cells of each sheet that has any."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # Between pandas and calamine, and nothing to the user.
        warnings.simplefilter("ignore", FutureWarning)
        sheets = pd.read_excel(
            file, sheet_name=None, header=None, dtype=object, keep_default_na=False, engine="calamine"
        )
    return {name: rows.to_numpy() for name, rows in sheets.items() if not rows.empty}


def sheet_as_frame(cells: Any, decimal: str | None) -> pd.DataFrame:
    header = find_header([[_text(cell) for cell in row] for row in cells[:SAMPLE_ROWS]])
    body = cells[header.row + 1 :]
    columns = [pa.chunked_array([[_text(cell) for cell in column]], pa.string()) for column in body.T]
    # A cell that is already a number says nothing about how the text cells beside it are spelt.
    stored = np.array([type(cell) in (int, float) for cell in body.flat], dtype=bool).reshape(body.shape)
    texts = {
        place
        for place, column in enumerate(body.T)
        if any(isinstance(cell, str) and NUMBER.fullmatch(cell.strip()) for cell in column)
    }
    return tidy_grid(header.names, columns, decimal, None, stored, texts=texts)


def _text(cell: object) -> str:
    if pd.isna(cell):
        return ""
    if isinstance(cell, int) and abs(cell) > EXACT_IN_A_FLOAT:  # A workbook's numbers are floats, whatever pandas says.
        return str(float(cell))
    return str(cell).removesuffix(" 00:00:00") if isinstance(cell, datetime) else str(cell)
