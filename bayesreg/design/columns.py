"""Take a snapshot of the user's data and read columns from it as numbers, flags or labels."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types
from pyarrow import ArrowException

from bayesreg.arguments import Array, Indices, Mask
from bayesreg.design.arrow import column_from_arrow, decoded, frame_from_arrow, is_arrow_column
from bayesreg.design.precision import check_digits, float_bits
from bayesreg.design.rules import TODAY, Rules
from bayesreg.errors import DataError, counted, listing, suggestion

EXACT_INTEGERS = 2**53  # From here up, float64 no longer tells every whole number from the next.
_FLOAT32_DIGITS = 7
_INTEGERS = ("int", "uint")


@dataclass(frozen=True)
class Labels:
    """A column of labels, as codes into ``levels``; a missing one has the code -1.

    ``origin`` is "text" or "dates" until the user, by a Categorical or ``factor()``, has "declared" it a factor.
    """

    codes: Indices
    levels: tuple[str, ...]
    origin: str = "declared"
    contrast: str = "treatment"
    ordered: bool = False

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> "Labels":
        return replace(self, codes=self.codes[rows])

    def counts(self) -> Indices:
        return np.bincount(self.codes + 1, minlength=len(self.levels) + 1)[1:]

    def present(self) -> list[str]:
        return [level for level, count in zip(self.levels, self.counts(), strict=True) if count]

    def recoded(self, levels: Iterable[str]) -> "Labels":
        """The same labels under other levels; one that is not among them gets the code -1."""
        position = {level: index for index, level in enumerate(levels)}
        lookup = np.array([*(position.get(level, -1) for level in self.levels), -1], dtype=np.intp)
        return replace(self, codes=lookup[self.codes], levels=tuple(position))


@dataclass(frozen=True)
class Table:
    """The usable rows of the columns in use. ``kept`` marks them among the rows given.

    A column has gaps only in rows that no term needs it for; numbers and flags are then a masked array.
    ``bits`` is the width of each column that came as floats shorter than float64.
    ``weightless`` counts the rows that were complete, but were left out for a weight of zero or for having no trials.
    """

    columns: Mapping[str, Any]
    index: pd.Index
    kept: Mask
    missing: Mapping[str, int]
    weightless: int = 0
    bits: Mapping[str, int] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: Any) -> "Table":
        kept = np.zeros_like(self.kept)
        kept[np.flatnonzero(self.kept)[rows]] = True
        return replace(self.window(rows), kept=kept)

    @property
    def has_gaps(self) -> bool:
        return any(map(has_gaps, self.columns.values()))

    def with_zeros_in_gaps(self) -> "Table":
        """So that a row's numbers do not depend on the rows beside it."""
        masked = {name: values.filled(0) for name, values in self.columns.items() if np.ma.isMaskedArray(values)}
        return replace(self, columns={**self.columns, **masked})

    @property
    def dropped(self) -> int:
        """How many rows had a missing value."""
        return len(self.kept) - len(self) - self.weightless

    def without_weightless(self, weightless: Mask) -> "Table":
        if not weightless.any():
            return self
        return replace(self[~weightless], missing=self.missing, weightless=int(weightless.sum()))

    def window(self, rows: Any) -> "Table":
        """Some rows, as a table of their own."""
        index, columns = self.index[rows], {name: _rows_of(values, rows) for name, values in self.columns.items()}
        return Table(columns, index, np.ones(len(index), dtype=bool), {}, bits=self.bits)

    def locate(self, faulty: Mask) -> str:
        """Words for where a fault is: ``3 rows, the first at index 7``."""
        where = self.index[np.flatnonzero(faulty)[:1]].tolist()[0]
        count = int(faulty.sum())
        return f"{counted(count, 'row')}{', the first' if count > 1 else ','} at index {where!r}"


def sorted_combinations(factors: Sequence[Indices]) -> tuple[Indices, Indices]:
    """Each row's number among the combinations of codes that occur, the last varying fastest; and a row for each."""
    codes = np.zeros(len(factors[0]), dtype=np.intp)
    for factor in factors:
        codes = pd.factorize(codes * (factor.max(initial=0) + 1) + factor, sort=True)[0]
    return codes, np.unique(codes, return_index=True)[1]


def gaps_in(column: Any) -> Mask:
    return column.codes < 0 if isinstance(column, Labels) else np.ma.getmaskarray(column)


def has_gaps(column: Any) -> bool:
    return bool(column.codes.min(initial=0) < 0 if isinstance(column, Labels) else np.ma.is_masked(column))


def _with_gaps(column: Any, gaps: Mask) -> Any:
    """Under the mask lies a value that the column has elsewhere, so that a gap adds no value of its own."""
    if isinstance(column, Labels) or not gaps.any():
        return column
    stand_in = np.ones(1, column.dtype) if gaps.all() else column[[np.argmin(gaps)]]
    return np.ma.MaskedArray(np.where(gaps, stand_in, column), gaps)


def _rows_of(column: Any, rows: Any) -> Any:
    return _with_gaps(column.data[rows], gaps_in(column)[rows]) if np.ma.isMaskedArray(column) else column[rows]


def with_stand_ins(column: Any) -> Any:
    """A column that can be computed with in every row. What comes of the gaps means nothing."""
    if not isinstance(column, Labels):
        return column.data if np.ma.isMaskedArray(column) else column
    if (gaps := gaps_in(column)).all():
        return replace(column, codes=np.zeros_like(column.codes), levels=column.levels or ("",))
    return replace(column, codes=np.where(gaps, column.codes.max(), column.codes))


def snapshot(data: object, *, copy: bool = True) -> pd.DataFrame:
    """A pandas frame, with text for column names, that shares no memory with ``data``."""
    if isinstance(data, pd.DataFrame):
        frame = data.copy(deep=copy)
    elif isinstance(data, Mapping | pd.Series):
        frame = _from_mapping(dict(data.items()))
    elif hasattr(data, "to_pandas") and hasattr(data, "schema"):
        frame = _with_long_integers(frame_from_arrow(data), data)
    else:
        raise DataError(f"Data must be a pandas or Polars frame, or a dict of columns; got {type(data).__name__}.")
    if not all(isinstance(name, str) for name in frame.columns):
        frame.columns = [str(name) for name in frame.columns]
    return frame


def _with_long_integers(frame: pd.DataFrame, source: Any) -> pd.DataFrame:
    """pandas makes floats of integers beside a missing value. Where that loses digits, take them from ``source``."""
    for name, series in list(frame.items()):
        if series.dtype != np.float64 or not (np.abs(series.to_numpy()) >= EXACT_INTEGERS).any():
            continue
        cells = source[name]
        if is_arrow_column(cells) and not str(getattr(cells, "type", None) or cells.dtype).lower().startswith(
            _INTEGERS
        ):
            continue
        if types.is_list_like(cells) and not types.is_float_dtype(getattr(cells, "dtype", None)):
            cells = cells.to_pylist() if hasattr(cells, "to_pylist") else list(cells)
            frame[name] = pd.Series(cells, index=frame.index, dtype=object)
    return frame


def _from_mapping(columns: dict[Any, Any]) -> pd.DataFrame:
    lengths = {
        name: len(values)
        for name, values in columns.items()
        if types.is_list_like(values) and hasattr(values, "__len__")
    }
    if len(set(lengths.values())) > 1:
        sizes = ", ".join(f"{name!r} has {length:,}" for name, length in lengths.items())
        raise DataError(f"The columns differ in length: {sizes}.")
    indexes = [values.index for values in columns.values() if isinstance(values, pd.Series)]
    if any(not index.equals(indexes[0]) for index in indexes):
        raise DataError("The Series in the dict have different indexes, so their rows cannot be paired. Pass arrays.")
    try:
        plain = {name: column_from_arrow(v).array if is_arrow_column(v) else v for name, v in columns.items()}
        frame = pd.DataFrame(plain, index=None if lengths or not columns else [0], copy=True)
    except (ValueError, TypeError) as error:
        raise DataError(f"The dict cannot be read as columns: {error}") from None
    return _with_long_integers(frame, columns)


def with_weights(frame: pd.DataFrame, weights: Any) -> tuple[pd.DataFrame, str | None]:
    """The frame, holding the weights as a column if they came as values; and that column's name."""
    if weights is None or isinstance(weights, str):
        return frame, weights
    if np.ndim(weights) != 1 or len(weights) != len(frame):
        raise DataError(f"weights must be a column's name, or one value for each of the {counted(len(frame), 'row')}.")
    if isinstance(weights, pd.Series) and not weights.index.equals(frame.index):
        raise DataError("weights has another index than the data, so their rows cannot be paired. Pass an array.")
    name = "weights"
    while name in frame.columns:
        name += "_"
    return frame.assign(**{name: pd.Series(weights, index=frame.index, copy=True)}), name


def as_series(column: Any) -> Any:
    """The inverse of ``read_column``."""
    if not isinstance(column, Labels):
        return column
    labels = pd.Categorical.from_codes(column.codes, list(column.levels), ordered=column.ordered)
    return np.asarray(labels, dtype=object) if column.origin == "text" else labels


def read_table(frame: pd.DataFrame, names: Iterable[str], dispensable: Collection[str] = ()) -> Table:
    """Read the named columns and drop the rows where any is missing, unless it is ``dispensable``."""
    columns, missing = {}, {}
    kept = np.ones(len(frame), dtype=bool)
    for name in dict.fromkeys(names):
        columns[name], absent = read_column(frame, name)
        if name in dispensable:
            columns[name] = _with_gaps(columns[name], absent)
        elif count := int(np.count_nonzero(absent)):
            missing[name] = count
            kept &= ~absent
    bits = {name: width for name in columns if (width := float_bits(frame[name].dtype)) < 64}
    table = Table(columns, frame.index, kept, missing, bits=bits)
    return replace(table.window(kept), kept=kept, missing=missing) if missing else table


def read_column(frame: pd.DataFrame, name: object) -> tuple[Any, Mask]:
    """A float64 array, a bool array or ``Labels``, and which rows are missing.

    Integers too long for float64 stay integers, since they may be labels.
    """
    if not isinstance(name, str) or name not in frame.columns:
        shown = name if isinstance(name, str) else type(name).__name__
        raise DataError(f"The data have no column {shown!r}. {suggestion(str(shown), frame.columns)}")
    series = frame[name]
    if isinstance(series, pd.DataFrame):
        raise DataError(f"The data have {series.shape[1]} columns called {name!r}; rename or drop all but one.")
    try:
        return _read_series(name, decoded(series))
    except DataError:
        raise
    except (ArrowException, ArithmeticError, NotImplementedError, TypeError, ValueError) as error:
        raise DataError(
            f"Column {name!r}, of type {series.dtype}, cannot be read ({error}). Convert it to numbers or to text."
        ) from None


def _read_series(name: str, series: pd.Series) -> tuple[Any, Mask]:
    if isinstance(series.dtype, pd.CategoricalDtype):
        if types.is_float_dtype(levels := series.cat.categories):
            used = series.cat.remove_unused_categories().cat.categories
            check_digits(name, used.to_numpy(dtype=np.float64), bits=float_bits(levels.dtype))
        column, missing = _labels(series.cat.codes.to_numpy(), series.cat.categories, "declared", sort=False)
        return replace(column, ordered=bool(series.dtype.ordered)), missing
    kind = "floating" if series.dtype == np.float64 else types.infer_dtype(series, skipna=True)
    if kind == "boolean":
        return series.to_numpy(dtype=bool, na_value=False), series.isna().to_numpy()
    if kind in ("floating", "integer", "integer-na", "mixed-integer-float", "decimal", "empty"):
        return _numbers(series)
    if kind == "complex":
        raise DataError(f"Column {name!r} holds complex numbers; use their real part or their size.")
    try:
        codes, uniques = pd.factorize(series)
    except (TypeError, NotImplementedError):
        raise DataError(f"Column {name!r} holds lists or other containers; each cell must be one value.") from None
    dates = kind.startswith(("date", "time", "period"))
    return _labels(codes, uniques, "dates" if dates else "text", sort=True)


def _numbers(series: pd.Series) -> tuple[Array, Mask]:
    if series.dtype == np.float64:
        return series.to_numpy(), np.isnan(series.to_numpy())
    try:
        values = np.asarray(series.to_numpy(dtype=np.float64, na_value=np.nan))
    except OverflowError:
        raise DataError(f"Column {series.name!r} holds numbers past 1e308. If they are labels, make it text.") from None
    missing = np.isnan(values)
    if types.is_float_dtype(series.dtype) or not (np.abs(values) >= EXACT_INTEGERS).any():
        return values, missing
    if types.is_integer_dtype(series.dtype):
        unsigned = types.is_unsigned_integer_dtype(series.dtype)
        return series.fillna(0).to_numpy(dtype=np.uint64 if unsigned else np.int64), missing
    cells = np.where(missing, 0, series.to_numpy(dtype=object))
    if all(map(_is_exact_integer, cells)):
        return np.array([int(cell) for cell in cells], dtype=object), missing
    return values, missing


def _is_exact_integer(cell: Any) -> bool:
    if isinstance(cell, Decimal):
        return cell.is_finite() and cell == cell.to_integral_value()
    return isinstance(cell, Integral) or (abs(cell) < EXACT_INTEGERS and float(cell).is_integer())


def is_long_integer(value: Any) -> bool:
    """Whether a column or a constant is held as integers, which only those too long for float64 are."""
    return type(value) is int or (isinstance(value, np.ndarray) and value.dtype.kind in "iuO")


def _labels(codes: Any, uniques: Iterable[Any], origin: str, *, sort: bool) -> tuple[Labels, Mask]:
    spelt = [label(value) for value in uniques]
    levels = [level for level in (sorted(set(spelt)) if sort else dict.fromkeys(spelt)) if level.strip()]
    # The extra last label takes the missing code, -1; blank text counts as missing too.
    column = Labels(np.asarray(codes, dtype=np.intp), (*spelt, ""), origin).recoded(levels)
    return column, column.codes < 0


def label(value: object) -> str:
    """A value as a level's name. 2 and 2.0 are both "2", so a column's storage does not matter."""
    if isinstance(value, float | np.floating):
        if np.isinf(value):
            return str(value)
        return str(int(value)) if float(value).is_integer() else _fraction_label(float(value))
    return str(value).removesuffix(" 00:00:00") if isinstance(value, pd.Timestamp) else str(value)


def _fraction_label(value: float) -> str:
    """0.1 that was once held as float32 is 0.10000000149..., and is still called "0.1"."""
    if float(np.float32(value)) == value:
        shortest = float(str(np.float32(value)))
        if float(f"{shortest:.{_FLOAT32_DIGITS}g}") == shortest and not shortest.is_integer():
            value = shortest
    return f"{value:.15g}"


def as_labels(values: Any, rules: Rules = TODAY) -> Labels:
    """Any column as labels; numbers sort by value, and any gaps come last as a level of their own."""
    if has_gaps(values):
        labels = as_labels(with_stand_ins(values), rules)
        codes = np.where(gaps_in(values), len(labels.levels), labels.codes)
        return replace(labels, codes=codes, levels=(*labels.levels, "(missing)"))
    if isinstance(values, Labels):
        return values
    codes, uniques = pd.factorize(values, sort=True)
    distinct = uniques.tolist()
    if not rules.exact_numbers:
        distinct = [f"{value:.15g}" if value % 1 else value for value in distinct]
    return _labels(codes, distinct, "declared", sort=False)[0]


_NUMBER = re.compile(r"[-+−(]?[$€£¥]?\s?[-+−]?(\d[\d,.'\s]*|[.,]\d+)([eE][-+]?\d+)?\s?[%$€£¥]?\)?")
_RANGE = re.compile(r"[<>≤≥]=?\s?[$€£]?[\d.,]+%?|[$€£]?[\d.,]+%?\s?(\+|([-–]|to)\s?[$€£]?[\d.,]+%?)")
_DATE = re.compile(r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d{2,4})([ T]\d\d?:\d\d.*)?")


def check_not_disguised(column: Labels, name: str) -> None:
    """Refuse dates, and numbers held as text, where they would be taken for a factor."""
    if column.origin == "declared":
        return
    counts = {level: int(count) for level, count in zip(column.levels, column.counts(), strict=True) if count}
    remedy = f"If they are labels, write factor({name})."
    if column.origin == "dates" or 2 * sum(bool(_DATE.fullmatch(level.strip())) for level in counts) > len(counts):
        raise DataError(
            f"Column {name!r} holds dates or times, such as {listing(list(counts)[:1])}. Make a number of them first, "
            f"for example (dates - dates.min()).dt.days with dates = pd.to_datetime(data[{name!r}]). {remedy}"
        )
    numbers = {level for level in counts if _NUMBER.fullmatch(level.strip())}
    others = [level for level in counts if level not in numbers]
    if not numbers or (len(numbers) < len(others) and 2 * sum(counts[n] for n in numbers) < len(column)):
        return
    few_integers = len(numbers) <= 10 and all(level.strip().isdigit() for level in numbers)
    if few_integers and any(_RANGE.fullmatch(level.strip()) for level in others):
        return  # A scale such as 0, 1, 2, "3+".
    spelt = pd.Series(list(counts))
    in_the_way = spelt[pd.to_numeric(spelt, errors="coerce").isna()]
    cause = f"{listing(in_the_way, 4)} cannot be read as numbers" if len(in_the_way) else listing(counts, 3)
    raise DataError(f"Column {name!r} holds numbers as text: {cause}. Convert it with pd.to_numeric. {remedy}")
