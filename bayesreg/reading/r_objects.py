"""R's data frames, from the tree of objects that the rdata package parses.

Only the chosen frame is converted, so whatever else the file holds cannot get in the way. In R a class may give a
vector's numbers another meaning, so a column of a class that is not listed here is refused.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.errors import DataError, listing
from bayesreg.reading.r_columns import as_column
from bayesreg.reading.r_contrasts import warn_of_contrasts
from bayesreg.reading.r_parser import parse

_LATIN1_FLAG, _UTF8_FLAG = 4, 8  # How R marks a string's encoding.
_ASCII = ("ANSI_X3.4-1968", "US-ASCII")  # What R reports in the C locale, where it passes any bytes through.


@dataclass(frozen=True)
class RValue:
    """One R object. ``encoding`` is that of the strings that have no mark of their own."""

    node: Any
    encoding: str

    @property
    def kind(self) -> str:
        return str(self.node.info.type.name)

    def _child(self, node: Any) -> "RValue":
        return replace(self, node=node.referenced_object or node)

    def _pairs(self, node: Any) -> Iterator[tuple[str, "RValue"]]:
        while node is not None and node.info.type.name == "LIST":
            yield str(self._text(self._child(node.tag).node.value)), self._child(node.value[0])
            node = node.value[1]

    def _text(self, node: Any) -> str | None:
        marked = {_LATIN1_FLAG: "latin-1", _UTF8_FLAG: "utf-8"}.get(node.info.gp & (_LATIN1_FLAG | _UTF8_FLAG))
        try:
            return None if node.value is None else node.value.decode(marked or self.encoding)
        except (UnicodeError, LookupError):
            raise DataError(
                f"Its text {node.value[:30]!r} is not in the {marked or self.encoding} encoding. "
                "Give encoding= (--encoding), such as cp1252."
            ) from None

    @cached_property
    def attributes(self) -> dict[str, "RValue"]:
        return dict(self._pairs(self.node.attributes))

    def attribute(self, name: str) -> list[Any]:
        return list(self.attributes[name].values()) if name in self.attributes else []

    def values(self) -> Any:
        """A list of texts or of objects, or an array whose missing integers and flags are masked."""
        if self.kind == "STR":
            return [self._text(node) for node in self.node.value]
        if self.kind == "VEC":
            return [self._child(node) for node in self.node.value]
        return self.node.value

    def members(self) -> list[tuple[str, "RValue"]]:
        """The named objects of a workspace or of a list."""
        if self.kind == "VEC":
            names = self.attribute("names") or [None] * len(self.node.value)
            return [(name or str(k + 1), each) for k, (name, each) in enumerate(zip(names, self.values(), strict=True))]
        return list(self._pairs(self.node))

    @property
    def is_frame(self) -> bool:
        return self.kind == "VEC" and "data.frame" in self.attribute("class")


def read_frames(file: Path, encoding: str | None, lone_name: str) -> dict[str, RValue]:
    """The file's data frames by name, not yet converted."""
    try:
        parsed = parse(file)
    except (NotImplementedError, KeyError, RecursionError) as error:
        raise DataError(
            f"It is damaged, or holds an object that only R can read ({error}). "
            "In R, save the data frame alone with saveRDS()."
        ) from None
    top = RValue(parsed.object, encoding or parsed.extra.encoding or "utf-8")
    if top.encoding in _ASCII:
        top = replace(top, encoding="utf-8")
    return {lone_name: top} if top.is_frame else {name: each for name, each in top.members() if each.is_frame}


def as_frame(frame: RValue) -> pd.DataFrame:
    index = _row_names(frame.attributes["row.names"])
    columns = [column for name, value in frame.members() for column in _columns(name, value, len(index))]
    if twice := [name for name, count in Counter(name for name, _ in columns).items() if count > 1]:
        raise DataError(f"It has more than one column called {listing(twice)}; rename them.")
    return pd.DataFrame(dict(columns), index=pd.RangeIndex(len(index))).set_axis(index)


def _row_names(stored: RValue) -> pd.Index:
    names = stored.values()
    if len(names) == 2 and names[0] is np.ma.masked:  # R's short form of 1, 2, ..., n is NA and n or -n.
        return pd.RangeIndex(1, abs(int(names[1])) + 1)
    return pd.Index(names)


def _columns(name: str, value: RValue, rows: int) -> Iterator[tuple[str, Any]]:
    """A matrix or a frame inside the frame becomes several columns, named as R prints them."""
    if value.is_frame:
        for inner, member in value.members():
            yield from _columns(f"{name}.{inner}", member, rows)
        return
    column = as_column(name, value)
    warn_of_contrasts(name, value)
    shape = value.attribute("dim")
    if len(column) == rows:  # As is the matrix of one column that scale() gives.
        yield name, column
    elif len(shape) == 2 and shape[0] == rows:
        margins = value.attribute("dimnames")
        labels = margins[1].values() if margins and margins[1].kind == "STR" else range(1, shape[1] + 1)
        for place, label in enumerate(labels):
            yield f"{name}.{label}", column[place * rows : (place + 1) * rows]
    else:
        raise DataError(f"Its column {name!r} does not hold one value for each row. Drop it in R, and save again.")
