"""Decide each column's decimal mark, or name the ambiguity.

A column's own cells decide wherever they can. Plain numbers, such as 1.234, are read as they stand or refused, but
never rescaled. Only a column such as 1,200, which no reader takes as it stands, follows the rest of the file.
"""

from collections.abc import Mapping
from enum import Enum, auto

from bayesreg.errors import DataError
from bayesreg.reading.cells import Cells

_REMEDY = "Say which is the decimal mark with decimal='.' or decimal=',' (--decimal)."


class _Spelling(Enum):
    TEXT = auto()
    WHOLE = auto()  # 12
    POINT = auto()  # 1.5
    COMMA = auto()  # -1,5 or 1,05
    COMMA_OR_LIST = auto()  # 1,2
    POINT_OR_THOUSANDS = auto()  # 1.200
    COMMA_OR_THOUSANDS = auto()  # 1,200


def decimal_marks(columns: Mapping[str, Cells], decimal: str | None, separator: str | None) -> dict[str, str | None]:
    """None for a column that is not numbers. A workbook has no separator."""
    if decimal is not None:
        return {name: decimal if cells.reads_with(decimal) else None for name, cells in columns.items()}
    spellings = {name: _spelling(cells) for name, cells in columns.items()}
    seen = set(spellings.values())
    return {name: _mark(name, columns[name], spelling, seen, separator) for name, spelling in spellings.items()}


def _spelling(cells: Cells) -> _Spelling:
    if cells.whole:
        return _Spelling.WHOLE
    point = cells.reads_with(".")
    if not cells.reads_with(","):
        return _Spelling.POINT if point else _Spelling.TEXT
    if point:
        plain = "." in (cells.first_with_a_mark() or "")
        return _Spelling.POINT_OR_THOUSANDS if plain else _Spelling.COMMA_OR_THOUSANDS
    return _Spelling.COMMA_OR_LIST if cells.all_match(r"\d+(?:,[1-9]\d*)?") else _Spelling.COMMA


def _mark(name: str, cells: Cells, spelling: _Spelling, seen: set[_Spelling], separator: str | None) -> str | None:
    # Spreadsheets separate by semicolons where the comma is the decimal mark, and by commas where it is not.
    lists_are_likely = separator in (",", None)
    points = _Spelling.POINT in seen
    commas = _Spelling.COMMA in seen or (_Spelling.COMMA_OR_LIST in seen and separator == ";")
    doubt = "could have a decimal mark or a thousands mark"
    match spelling:
        case _Spelling.TEXT:
            return None
        case _Spelling.WHOLE | _Spelling.POINT:
            return "."
        case _Spelling.COMMA:
            return ","
        case _Spelling.POINT_OR_THOUSANDS:
            may_be_commas = commas or (_Spelling.COMMA_OR_LIST in seen and not lists_are_likely)
            if not may_be_commas and (points or separator not in (";", None)):
                return "."
        case _Spelling.COMMA_OR_THOUSANDS:
            if points != commas:
                return "." if points else ","
        case _Spelling.COMMA_OR_LIST:
            if not points and (commas or not lists_are_likely):
                return ","
            if lists_are_likely and not commas and (points or _Spelling.POINT_OR_THOUSANDS in seen):
                return None
            doubt = "could be a number with a decimal comma, or a list"
    raise DataError(f"In column {name!r}, {cells.first_with_a_mark()!r} {doubt}. {_REMEDY}")
