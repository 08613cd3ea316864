"""Parse an R file with the rdata package, mending the few forms that it refuses or misreads."""

import bz2
import gzip
import lzma
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from rdata.parser import DEFAULT_ALTREP_MAP, RObjectType, parse_data
from rdata.parser._parser import BYTECODE_SPECIAL_SET
from rdata.parser._xdr import ParserXDR

_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.decompress, b"BZ": bz2.decompress, b"\xfd7": lzma.decompress}
_BINARY_STARTS = (b"X\n", b"RDX2\nX\n", b"RDX3\nX\n")
_RAW, _PACKAGE, _BASE_NAMESPACE, _UNBOUND_VALUE = 24, 248, 250, 252  # R's codes for the types of object.
# A saved glm or function holds types that rdata does not know. Each is stored just like one that it does.
_STAND_INS = {
    _RAW: RObjectType.CHAR,
    _PACKAGE: RObjectType.NAMESPACE,
    _BASE_NAMESPACE: RObjectType.BASEENV,
    _UNBOUND_VALUE: RObjectType.NILVALUE,
}


def parse(file: Path) -> Any:
    content = file.read_bytes()
    if unpack := _UNPACKERS.get(content[:2]):
        content = unpack(content)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # It warns of a file's ending, and of parts that are no data frame's.
        for start in _BINARY_STARTS:
            if content.startswith(start):
                objects = memoryview(content)[len(start) :]
                return _RDataParser(objects, expand_altrep=True, altrep_constructor_dict=_COMPACT_FORMS).parse_all()
        return parse_data(content, altrep_constructor_dict=_COMPACT_FORMS)


class _RDataParser(ParserXDR):
    def parse_R_object(self, reference_list: Any = None, bytecode_rep_list: Any = None, info_int: Any = None) -> Any:
        """An object begins with four bytes, of which the last is its type; in byte code that was read already."""
        if info_int is not None and RObjectType(info_int) in BYTECODE_SPECIAL_SET:
            return super().parse_R_object(reference_list, bytecode_rep_list, info_int)
        place = self.file.tell() + 3
        with self.file.getbuffer() as content:
            if content[place] in _STAND_INS:
                content[place] = _STAND_INS[content[place]].value
        return super().parse_R_object(reference_list)  # An ordinary object inside byte code is read as any other.


def _integer_sequence(state: Any) -> Any:
    """R stores 5:1 as a length, a start and a step. rdata ends one that falls two values early."""
    length, start, step = map(int, state.value)
    state.value = np.array([1, start, 1])
    info, _ = DEFAULT_ALTREP_MAP[b"compact_intseq"](state)
    return info, start + step * np.arange(length, dtype=np.int32)


def _deferred_text(state: Any) -> Any:
    """R puts off as.character(numbers). rdata would spell a missing one "nan", and 100000L "1e+05"."""
    numbers, penalty = np.ma.asarray(state.value[0].value).tolist(), int(state.value[1].value[0])
    state.value[0].value = np.zeros(len(numbers))
    info, cells = DEFAULT_ALTREP_MAP[b"deferred_string"](state)
    for cell, number in zip(cells, numbers, strict=True):
        cell.value = None if number is None or np.isnan(number) else _as_r_spells(number, penalty).encode()
    return info, cells


def _as_r_spells(number: float, penalty: int) -> str:
    """15 significant digits, with an exponent where that is shorter by more than the ``penalty``, R's scipen."""
    if isinstance(number, int) or np.isinf(number):
        return str(number).title()
    rounded = float(f"{number:.15g}")
    fixed, scientific = np.format_float_positional(rounded, trim="-"), np.format_float_scientific(rounded, trim="-")
    return scientific if len(fixed) > len(scientific) + penalty else fixed


_COMPACT_FORMS = {
    **DEFAULT_ALTREP_MAP,
    b"compact_intseq": _integer_sequence,
    b"deferred_string": _deferred_text,
    b"wrap_list": DEFAULT_ALTREP_MAP[b"wrap_real"],
}
