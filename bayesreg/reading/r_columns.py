"""The values of one R vector, by its class."""

import zoneinfo
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.errors import DataError, listing

# Classes that leave the meaning of the values as it is.
_PLAIN = {
    "AsIs", "ts", "mts", "matrix", "array", "table", "numeric", "double", "integer", "logical", "character", "list",
    "labelled", "haven_labelled", "vctrs_vctr", "vctrs_list_of", "poly", "ns", "bs", "basis",
    "glue", "noquote", "units", "Surv", "yearmon", "yearqtr", "ITime", "pseries", "impute", "avector",
}  # fmt: skip
_SECONDS_IN_A_DAY = 86_400
_MISSING_INTEGER64 = np.iinfo(np.int64).min


def as_column(name: str, vector: Any) -> Any:
    classes = vector.attribute("class")
    convert = next((_CONVERTERS[kind] for kind in classes if kind in _CONVERTERS), None)
    if vector.kind not in ("LGL", "INT", "REAL", "CPLX", "STR", "VEC") or (not convert and set(classes) - _PLAIN):
        raise DataError(
            f"Its column {name!r} has the R class {listing(classes or ['raw'])}, whose values only R can read. "
            "In R, convert it with as.numeric(), as.character() or as.POSIXct(), or drop it, and save again."
        )
    return (convert or _plain)(vector)


def _plain(vector: Any) -> Any:
    values = vector.values()
    if vector.kind == "STR":
        return pd.array(values, dtype="string")
    if vector.kind == "VEC":  # A model that uses this column refuses it, and the others can still be used.
        return pd.Series([_list_cell(cell) for cell in values], dtype=object).array
    if vector.kind in ("INT", "LGL"):
        kind = pd.arrays.IntegerArray if vector.kind == "INT" else pd.arrays.BooleanArray
        return kind(np.ma.getdata(values), np.ma.getmaskarray(values))
    return np.where(np.isnan(values), np.nan, values)  # R's NA is a NaN that makes NumPy's arithmetic warn.


def _list_cell(cell: Any) -> list[Any]:
    try:
        return [] if cell.kind == "NILVALUE" else list(as_column("", cell))
    except DataError:
        return ["an R object"]


def _floats(vector: Any) -> Any:
    values = np.ma.filled(np.ma.asarray(vector.values()).astype(np.float64), np.nan)
    return np.where(np.isfinite(values), values, np.nan)


def _factor(vector: Any) -> Any:
    """A level that is NA, from addNA(), is a group in R's models, and so keeps its rows here."""
    levels = ["<NA>" if level is None else level for level in vector.attribute("levels")]
    places, distinct = pd.factorize(pd.Index(levels))
    codes = np.append(-1, places)[np.ma.filled(vector.values(), 0)]
    return pd.Categorical.from_codes(codes, distinct, ordered="ordered" in vector.attribute("class"))


def _integer64(vector: Any) -> Any:
    """The bit64 package keeps each integer's bits in a double."""
    values = vector.values().view(np.int64)
    return pd.arrays.IntegerArray(values, values == _MISSING_INTEGER64)


def _microseconds(seconds: Any) -> Any:
    """Nanoseconds, pandas' own choice, would end at the year 2262."""
    return np.round(seconds * 1e6).astype("timedelta64[us]")


def _date(vector: Any) -> Any:
    return np.datetime64(0, "us") + _microseconds(np.floor(_floats(vector)) * _SECONDS_IN_A_DAY)


def _time(vector: Any) -> Any:
    """A time with no zone of its own is shown by R in the reader's; here it is in UTC, and says so."""
    zone = next(iter(vector.attribute("tzone")), None) or "UTC"
    instants = pd.DatetimeIndex(np.datetime64(0, "us") + _microseconds(_floats(vector)), tz="UTC")
    try:
        return instants.tz_convert(zoneinfo.ZoneInfo(zone)).array
    except (zoneinfo.ZoneInfoNotFoundError, ValueError):  # The instants are still right.
        return instants.array


def _with_missing_codes(vector: Any) -> Any:
    """SPSS lets values, such as 99 for "refused", stand for missing ones."""
    values = pd.Series(_plain(vector))
    missing = values.isin(vector.attribute("na_values"))
    if bounds := vector.attribute("na_range"):
        missing |= values.between(*bounds).fillna(False)
    return values.mask(missing).array


_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "factor": _factor,
    "integer64": _integer64,
    "Date": _date,
    "POSIXct": _time,
    "difftime": _plain,  # A number in its own units, as R's models take it.
    "haven_labelled_spss": _with_missing_codes,
    "labelled_spss": _with_missing_codes,
}
