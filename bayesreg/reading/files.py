"""``br.read_data``: a data file as people save it, as a pandas frame."""

import importlib.util
import warnings
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

import pandas as pd

from bayesreg.arguments import check_choice
from bayesreg.errors import BayesregError, DataError, listing, suggestion
from bayesreg.files import PathLike, as_path

_TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat", "")
_EXCEL = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PARQUET = (".parquet", ".pq")
_R = (".rds", ".rda", ".rdata")


def read_data(
    path: PathLike, *, encoding: str | None = None, decimal: str | None = None, table: str | None = None
) -> pd.DataFrame:
    """Read CSV, TSV, Excel, Parquet, or R's .rds and .rda.

    Separators, decimal commas, title rows, empty rows and padding are dealt with; what is ambiguous is refused.
    ``encoding`` is for text that is not UTF-8, ``decimal`` is "." or "," where the file leaves that in doubt,
    and ``table`` names the sheet or data frame where there are several.
    """
    file = as_path(path)
    suffix = file.suffix.lower()
    decimal = None if decimal is None else check_choice("decimal", decimal, (".", ","))
    try:
        file.open("rb").close()
        if suffix in _TEXT:
            from bayesreg.reading.delimited import read_delimited

            return read_delimited(file, encoding or "utf-8-sig", decimal)
        if suffix in _EXCEL:
            return _read_workbook(file, table, decimal)
        if suffix in _PARQUET:
            return pd.read_parquet(file)
        if suffix in _R:
            return _read_r(file, table)
        cause = f"Its ending must be one of {listing([*_TEXT[:-1], *_EXCEL, *_PARQUET, *_R], 20)}."
    except BayesregError as error:
        cause = str(error)
    except OSError as error:
        cause = f"{error.strerror}."
    except Exception as error:  # Each reader fails in ways of its own.
        cause = f"It is damaged, or is not a {suffix} file ({' '.join(str(error).split())[:200]})."
    raise DataError(f"Cannot read {file}. {cause}")


def _require(module: str, package: str, extra: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise DataError(f"Reading it needs bayesreg's {extra!r} extra: pip install {package}")


def _one_of(tables: Mapping[str, pd.DataFrame], name: str | None, kind: str) -> pd.DataFrame:
    if not tables:
        raise DataError(f"It holds no {kind} with data.")
    if name is None and len(tables) > 1:
        raise DataError(f"It holds several {kind}s, {listing(tables)}; choose one with table= (--table).")
    if name is not None and name not in tables:
        raise DataError(f"It has no {kind} {name!r}. {suggestion(str(name), tables)}")
    return tables[next(iter(tables)) if name is None else name]


def _read_workbook(file: Path, sheet: str | None, decimal: str | None) -> pd.DataFrame:
    from bayesreg.reading.grid import find_header, text_columns, tidy_grid

    _require("python_calamine", "python-calamine", "excel")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # Between pandas and calamine, and nothing to the user.
        warnings.simplefilter("ignore", FutureWarning)
        sheets = pd.read_excel(
            file, sheet_name=None, header=None, dtype=object, keep_default_na=False, engine="calamine"
        )
    cells = _one_of({name: rows for name, rows in sheets.items() if not rows.empty}, sheet, "sheet").to_numpy()
    # Cells that are already numbers are written with the mark in force, in a form that no thousands mark can have.
    rows = [[_cell_text(cell, decimal) for cell in row] for row in cells]
    header = find_header([["" if pd.isna(cell) else str(cell) for cell in row] for row in cells[:200]])
    names = ["" if pd.isna(cell) else str(cell) for cell in cells[header]]
    return tidy_grid(names, text_columns(rows[header + 1 :], len(names)), decimal, None)


def _cell_text(cell: object, decimal: str | None) -> str:
    if isinstance(cell, float):
        return "" if cell != cell else f"{cell:.17e}".replace(".", decimal or ".")
    return "" if cell is None or cell is pd.NaT else str(cell).removesuffix(" 00:00:00" * isinstance(cell, datetime))


def _read_r(file: Path, name: str | None) -> pd.DataFrame:
    _require("rdata", "rdata", "r")
    import rdata

    def dates(unit: str) -> Any:
        return lambda values, _: pd.to_datetime(values, unit=unit)

    classes = {**rdata.conversion.DEFAULT_CLASS_MAP, "Date": dates("D"), "POSIXct": dates("s")}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # It warns of each class it does not know, such as a tibble's.
        content = rdata.conversion.convert(rdata.parser.parse_file(file), classes, default_encoding="utf-8")
    objects = content if isinstance(content, dict) else {name or file.stem: content}
    frames = {str(key): value for key, value in objects.items() if isinstance(value, pd.DataFrame)}
    return _one_of(frames, name, "data frame").rename(columns=str)
