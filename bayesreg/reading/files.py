"""``br.read_data``: a data file as people save it, as a pandas frame."""

import importlib.util
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

import pandas as pd

from bayesreg.arguments import check_choice
from bayesreg.errors import BayesregError, BayesregWarning, DataError, listing, suggestion
from bayesreg.files import PathLike, as_path, why_unopened

_TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat", "")
_EXCEL = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PARQUET = (".parquet", ".pq")
_R = (".rds", ".rda", ".rdata")
Table = TypeVar("Table")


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
    if not isinstance(encoding, str | None):
        raise BayesregError(f"encoding must be a name such as 'cp1252'; got {encoding!r}.")
    try:
        file.open("rb").close()
        if suffix in _TEXT:
            from bayesreg.reading.delimited import read_delimited

            return read_delimited(file, encoding or "utf-8", decimal)
        if suffix in _EXCEL:
            return _read_workbook(file, table, decimal)
        if suffix in _PARQUET:
            return _read_parquet(file)
        if suffix in _R:
            return _read_r(file, table, encoding)
        cause = f"Its ending must be one of {listing([*_TEXT[:-1], *_EXCEL, *_PARQUET, *_R], 20)}."
    except BayesregError as error:
        cause = str(error)
    except BayesregWarning:  # The user has made warnings errors; the file is sound.
        raise
    except MemoryError:
        cause = "It does not fit in memory."
    except Exception as error:  # Each reader fails in ways of its own.
        details = " ".join(str(error).split())[:200]
        cause = why_unopened(error) or f"It is damaged, or is not a {suffix} file ({details})."
    raise DataError(f"Cannot read {file}. {cause}")


def _require(module: str, package: str, extra: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise DataError(f"Reading it needs bayesreg's {extra!r} extra: pip install {package}")


def _one_of(tables: Mapping[str, Table], name: str | None, kind: str) -> Table:
    if not tables:
        raise DataError(f"It holds no {kind} with data.")
    if name is None and len(tables) > 1:
        raise DataError(f"It holds several {kind}s, {listing(tables)}; choose one with table= (--table).")
    if name is not None and name not in tables:
        raise DataError(f"It has no {kind} {name!r}. {suggestion(str(name), tables)}")
    return tables[next(iter(tables)) if name is None else name]


def _read_workbook(file: Path, sheet: str | None, decimal: str | None) -> pd.DataFrame:
    from bayesreg.reading.workbook import read_sheets, sheet_as_frame

    _require("python_calamine", "python-calamine", "excel")
    return sheet_as_frame(_one_of(read_sheets(file), sheet, "sheet"), decimal)


def _read_parquet(file: Path) -> pd.DataFrame:
    """Given a missing value, pandas makes floats of a column of integers, and so merges long identifiers."""
    from pyarrow import parquet, types

    from bayesreg.reading.cells import EXACT_IN_A_FLOAT

    table = parquet.read_table(file)
    frame = table.to_pandas()
    for name, column in zip(table.column_names, table.columns, strict=True):
        rounded = types.is_integer(column.type) and name in frame and frame[name].dtype == float
        if rounded and frame[name].abs().max() >= EXACT_IN_A_FLOAT:
            frame[name] = pd.array(column.to_pylist())
    return frame


def _read_r(file: Path, name: str | None, encoding: str | None) -> pd.DataFrame:
    _require("rdata", "rdata", "r")
    from bayesreg.reading.r_objects import as_frame, read_frames

    return as_frame(_one_of(read_frames(file, encoding, name or file.stem), name, "data frame"))
