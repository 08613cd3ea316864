"""Lay records out in memory, where compiled code reads them. Nothing here needs Numba.

A record is a ``NamedTuple`` from ``layout``, and its annotations decide its bytes. An ``int`` or a ``float`` is one
word of eight bytes. A ``Span`` of numbers or a ``RecordTable`` of records is two: an address, and a length.
``pointers`` gives Numba the same reading of the same annotations, so the two sides cannot disagree.
"""

import ctypes
import functools
import struct
from collections.abc import Sequence
from typing import Any, Generic, Protocol, TypeVar, get_args, get_origin, overload

import numpy as np

Number = TypeVar("Number", int, float)
Record = TypeVar("Record", bound=tuple[Any, ...])

_RecordFunction = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_void_p)


class Span(Protocol[Number]):
    """Numbers in one run of memory: a NumPy array in Python, and a pointer with a length in compiled code.

    There a slice is a view, as in NumPy, but no index counts from the end and no slice is cut to fit.
    """

    def __len__(self) -> int: ...
    @overload
    def __getitem__(self, index: int, /) -> Number: ...
    @overload
    def __getitem__(self, index: slice, /) -> "Span[Number]": ...
    def __setitem__(self, index: int, value: Number, /) -> None: ...


Doubles = Span[float]
Integers = Span[int]


class RecordTable(Generic[Record]):
    """Records of one kind, one after another in ``words``. It keeps alive every array that they point to."""

    def __init__(self, *records: Record) -> None:
        self._records = records
        self._arrays: list[np.ndarray] = []
        self.words = np.frombuffer(b"".join(self._packed(record) for record in records), dtype=np.int64)
        self.address: int = self.words.ctypes.data

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, index: int) -> Record:
        return self._records[index]

    def _packed(self, record: Record) -> bytes:
        packer, fields = _format(type(record))
        words = []
        for (container, item), value in zip(fields, record, strict=True):
            if container is RecordTable:
                words += [value.address, len(value)]
            elif container is Span:
                self._arrays.append(np.ascontiguousarray(value, dtype=np.float64 if item is float else np.int64))
                words += [self._arrays[-1].ctypes.data, self._arrays[-1].size]
            else:
                words.append(value)
        return packer.pack(*words)


def field_types(kind: type) -> list[tuple[object, type]]:
    """For each field of a record, ``Span``, ``RecordTable`` or None, and the type of what it holds."""
    return [(get_origin(hint), (get_args(hint) or [hint])[0]) for hint in kind.__annotations__.values()]


@functools.cache
def _format(kind: type) -> tuple[struct.Struct, Sequence[tuple[object, type]]]:
    fields = field_types(kind)
    codes = ["Qq" if container else {int: "q", float: "d"}[item] for container, item in fields]
    return struct.Struct("=" + "".join(codes)), fields


def call_from_python(address: int, arguments: tuple[Any, ...]) -> float:
    """Call a compiled function that takes one record. Arrays that it writes to must be contiguous doubles."""
    table = RecordTable(arguments)
    return _RecordFunction(address)(table.address)
