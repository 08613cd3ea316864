"""Have Arrow type each column of cells. One that is not clearly numbers or flags stays text."""

import contextlib
import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

_SPREADSHEET_ERRORS = {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"}
_MISSING_LABELS = frozenset({"", "NA", *_SPREADSHEET_ERRORS})
MISSING_NUMBERS = _MISSING_LABELS | {"na", "n/a", "N/A", "nan", "NaN", "NAN", "null", "NULL", "None", ".", "-"}
_OTHER_MARK = {".": ",", ",": "."}
_SPACERS = " '’\u00a0\u202f"
_PROBED_CELLS = 20  # Looking at these first spares most columns a pass over all their cells.
EXACT_IN_A_FLOAT = 2**53


def _number_pattern(decimal: str) -> str:
    groups = "|".join(rf"[1-9]\d{{0,2}}(?:[{marks}]\d{{3}})+" for marks in (_OTHER_MARK[decimal], _SPACERS))
    return rf"[-+−]?(?:(?:(?:{groups}|\d+)(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?|[iI]nf)"


_NUMBERS = {mark: _number_pattern(mark) for mark in ".,"}


def all_match(text: Any, pattern: str) -> bool:
    """Whether every cell that is present matches."""
    return pc.all(pc.match_substring_regex(text, f"^(?:{pattern})$")).as_py() is not False


class Cells:
    """A column of Arrow text. In a workbook, ``stored`` marks the cells that were numbers; they have a point.

    ``is_text`` says that the file marks cells as text, by their type or by quotation marks.
    """

    def __init__(self, text: Any, stored: Any = None, *, is_text: bool = False) -> None:
        self.stored, self.is_text = stored, is_text
        first = [cell.strip() for cell in text[:_PROBED_CELLS].to_pylist()]
        if stored is not None:
            first = [cell for cell, number in zip(first, stored, strict=False) if not number]
        self.first = [cell for cell in first if cell not in MISSING_NUMBERS]
        self.mark = "," if any("," in cell for cell in self.first) else "."
        self.text = self.present = text
        self.numbers = self._cast()
        if self.numbers is None:
            self.text = pc.utf8_trim_whitespace(text)
            self.present = _without(self.text, MISSING_NUMBERS)
            self.numbers = self._cast()

    def _cast(self) -> Any:
        """The numbers, if Arrow can read every cell with ``self.mark`` as its decimal mark and no other help."""
        text = self.present
        if not all(re.fullmatch(_NUMBERS[self.mark], cell) for cell in self.first):
            return None
        if self.mark == ",":
            if _any(pc.match_substring(text, ".")):
                return None
            text = pc.replace_substring(text, ",", ".")
        return _as_numbers(text)

    @property
    def written(self) -> Any:
        """The cells whose spelling must be understood."""
        return self.present if self.stored is None else self.present.filter(~self.stored)

    def all_match(self, pattern: str) -> bool:
        return all(re.fullmatch(pattern, cell, re.ASCII) for cell in self.first) and all_match(self.written, pattern)

    @property
    def whole(self) -> bool:
        """Whether they are numbers in which neither mark occurs."""
        if self.numbers is not None and self.numbers.type == pa.int64():
            return True
        return self.reads_with(".") and self.all_match("[^.,]*")

    def reads_with(self, decimal: str) -> bool:
        """Whether every cell is a number, with this as the decimal mark."""
        return (decimal == self.mark and self.numbers is not None) or self.all_match(_NUMBERS[decimal])

    def first_with_a_mark(self) -> str | None:
        marked = self.written.filter(pc.match_substring_regex(self.written, "[.,]"))
        return marked[0].as_py() if len(marked) else None

    def typed(self, decimal: str | None) -> Any:
        """Numbers with this decimal mark; or without one, flags or text."""
        if decimal is not None and (numbers := self._numbers(decimal)) is not None:
            return numbers
        if decimal is None and self.all_match("(?i:true|false)") and all_match(self.present, "(?i:true|false)"):
            flags = pc.equal(pc.utf8_lower(self.present), "true")
            return pd.BooleanDtype().__from_arrow__(flags) if flags.null_count else flags.to_numpy()
        return _without(self.text, _MISSING_LABELS).to_pandas().array

    def _numbers(self, decimal: str) -> Any:
        """None for what only looks like numbers: codes, identifiers too long for any integer, or "None" throughout."""
        text, numbers = self.present, self.numbers
        if text.null_count == len(text) and _without(self.text, _MISSING_LABELS).null_count < len(text):
            return None
        if numbers is None or decimal != self.mark:
            text = self._respelt(decimal)
            numbers = _as_numbers(text)
        values = numbers.to_numpy()
        if numbers.type != pa.int64() and self._merges_labels(text):
            return None
        if numbers.type != pa.int64():
            if any(decimal in cell for cell in self.first) or not all_match(text, r"[-+]?\d+"):
                return values
            # Whole numbers that Arrow would not read as integers have a plus sign, or too many digits.
            numbers = _as_numbers(pc.ascii_ltrim(text, "+"))
            if numbers.type != pa.int64():
                return None
        if _any(pc.and_(pc.starts_with(text, "0"), pc.greater(pc.binary_length(text), 1))):
            return None  # 006 names something; it is not the number 6.
        if numbers.null_count and np.any(np.abs(values) >= EXACT_IN_A_FLOAT):
            return pd.Int64Dtype().__from_arrow__(numbers)
        return numbers.to_numpy()

    def _merges_labels(self, text: Any) -> bool:
        """Whether two labels, such as 1.1 and 1.10, would become one number.

        A measurement may be typed as both 2.5 and 2.50, so cells that are not marked as text must look like labels:
        codes such as 1E2 throughout, or a numbering that goes from 1.9 to 1.10.
        """
        if not self.is_text and not self.all_match(r"\d+E\d+|\d+e\d+"):
            if not self.all_match(r"\d+\.[1-9]\d{0,2}"):
                return False
            tenths = pc.unique(text.filter(pc.ends_with(text, ".10")))
            if not _any(pc.is_in(text, pc.replace_substring(tenths, ".10", ".9"))):
                return False
        spellings = pc.unique(pc.replace_substring(pc.unique(text).drop_null(), ",", "."))
        bits = spellings.cast(pa.float64()).to_numpy().view(np.int64)  # So that a rounded -0.0 is not 0.0 respelt.
        return len(np.unique(bits)) < len(spellings)

    def _respelt(self, decimal: str) -> Any:
        """The cells as Arrow reads numbers: with a point, and no thousands marks."""
        text = pc.replace_substring_regex(self.present, f"[{_OTHER_MARK[decimal]}{_SPACERS}]", "")
        text = pc.replace_substring(pc.replace_substring(text, "−", "-"), ",", ".")
        return text if self.stored is None else pc.if_else(self.stored, self.present, text)


def _as_numbers(text: Any) -> Any:
    """Integers if they all are, or else floats, or else None. A failing cast is slow, so a few cells go first."""
    for kind in (pa.int64(), pa.float64()):
        with contextlib.suppress(pa.ArrowInvalid):
            text[:_PROBED_CELLS].cast(kind)
            return text.cast(kind)
    return None


def _any(flags: Any) -> bool:
    return bool(pc.any(flags).as_py())


def _without(text: Any, missing: frozenset[str]) -> Any:
    absent = pc.is_in(text, pa.array(list(missing)))
    return pc.if_else(absent, None, text) if _any(absent) else text
