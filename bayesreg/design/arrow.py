"""Bring Polars and Arrow columns into pandas, with their levels in order and their digits whole.

A column of an unusual type stays in Arrow's memory, so it is neither converted nor judged until it is used.
"""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

_DECIMAL_DIGITS = 38  # The most that Polars gives a Decimal.


def is_arrow_column(values: object) -> bool:
    """A Polars Series or an Arrow array."""
    return isinstance(values, pa.Array | pa.ChunkedArray) or _is_polars(values, "Series")


def _is_polars(value: object, name: str) -> bool:
    return any(kind.__name__ == name and kind.__module__.startswith("polars") for kind in type(value).__mro__)


def frame_from_arrow(data: Any) -> pd.DataFrame:
    """A Polars frame or an Arrow table."""
    if _is_polars(data, "DataFrame"):
        return pd.DataFrame({column.name: column_from_arrow(column) for column in data}, copy=False)
    return data.to_pandas(types_mapper=_kept_in_arrow).copy()


def column_from_arrow(column: Any) -> pd.Series:
    if not _is_polars(column, "Series"):
        return frame_from_arrow(pa.table({"column": column}))["column"]
    kind = str(column.dtype)
    if kind in ("Int128", "UInt128"):
        return _from_128_bits(column)
    if kind == "Object":
        return pd.Series(column.to_list(), dtype=object)
    try:
        series = column_from_arrow(column.to_arrow())
    except pa.ArrowException:  # Containers of what Arrow has no type for. Empty ones are refused just the same.
        return column_from_arrow(pa.repeat(pa.scalar([], pa.list_(pa.null())), len(column)))
    if kind.startswith("Categorical"):  # Unlike an Enum, it declares no order in Polars.
        series = decoded(series)
        return series.cat.reorder_categories(sorted(series.cat.categories))
    return series


def _from_128_bits(column: Any) -> pd.Series:
    """Arrow has no integers so wide."""
    import polars as pl

    for kind in (pl.Int64(), pl.Decimal(_DECIMAL_DIGITS, 0)):
        narrower = column.cast(kind, strict=False)
        if narrower.null_count() == column.null_count():
            return column_from_arrow(narrower)
    return pd.Series(column.to_list(), dtype=object)


def _kept_in_arrow(kind: pa.DataType) -> pd.ArrowDtype | None:
    usual = (
        pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_string, pa.types.is_large_string,
        pa.types.is_timestamp, pa.types.is_null,
    )  # fmt: skip
    is_from_pandas = getattr(kind, "extension_name", "").startswith("pandas.")
    return None if is_from_pandas or any(test(kind) for test in usual) else pd.ArrowDtype(kind)


def decoded(series: pd.Series) -> pd.Series:
    """An Arrow dictionary as a Categorical, and Arrow's other encodings as plain values."""
    if not isinstance(series.dtype, pd.ArrowDtype):
        return series
    kind, cells = series.dtype.pyarrow_dtype, series.array.__arrow_array__()
    if pa.types.is_dictionary(kind):
        values = _categorical(cells.combine_chunks(), ordered=kind.ordered)
    elif pa.types.is_string_view(kind):
        values = pd.arrays.ArrowExtensionArray(cells.cast(pa.large_string()))
    elif pa.types.is_run_end_encoded(kind):
        values = pd.arrays.ArrowExtensionArray(compute.run_end_decode(cells))
    else:
        return series
    return pd.Series(values, index=series.index, name=series.name)


def _categorical(cells: pa.DictionaryArray, *, ordered: bool) -> pd.Categorical:
    """Unlike a Categorical's levels, a dictionary may repeat a value or hold a missing one."""
    codes, levels = pd.factorize(cells.dictionary.to_pandas(integer_object_nulls=True))
    positions = cells.indices.cast(pa.int64()).fill_null(-1).to_numpy()
    return pd.Categorical.from_codes(np.append(codes, -1)[positions], levels, ordered=ordered)
