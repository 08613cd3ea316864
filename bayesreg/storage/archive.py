"""The container of a saved result: an uncompressed zip of one JSON manifest, NumPy arrays and Parquet tables.

From format 2, a last member holds the manifest's SHA-256 and the manifest holds every other member's CRC, so an edit
anywhere is found. That guards against accidents and hand edits: it is no signature.
"""

import functools
import hashlib
import io
import itertools
import json
import math
import os
import re
import zipfile
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from bayesreg.errors import BayesregError
from bayesreg.files import PathLike, as_path, why_unopened, write_atomically
from bayesreg.storage.consistency import check_content, require

FORMAT = 2
_MANIFEST = "bayesreg.json"
_CHECKSUM = "bayesreg.sha256"
_MEMBER = re.compile(r"\d+\.(npy|parquet)")
# How many times its own size a file may claim to unpack to. Ours are not compressed, but a user may zip one again.
_MAX_EXPANSION = 50
_LIBRARIES = ("bayesreg", "numpy", "scipy", "pandas", "formulaic", "pymc", "nutpie", "numba", "arviz-stats")
Loaded = TypeVar("Loaded")


@functools.cache
def _versions() -> dict[str, str]:
    return {library: metadata.version(library) for library in _LIBRARIES}


def write_archive(path: PathLike, content: dict[str, Any]) -> Path:
    """``content`` is JSON, except that it may hold arrays and frames, which become members of their own."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:

        def store(value: Any) -> Any:
            if isinstance(value, np.generic):
                return value.item()
            is_frame = isinstance(value, pd.DataFrame)
            name, member = f"{len(archive.namelist())}.{'parquet' if is_frame else 'npy'}", io.BytesIO()
            if is_frame:
                value.to_parquet(member, index=True, compression=None)
            else:
                np.save(member, value, allow_pickle=False)
            archive.writestr(zipfile.ZipInfo(name), member.getbuffer())
            return {"$member": name, "crc": archive.getinfo(name).CRC}

        manifest = json.dumps({"format": FORMAT, "versions": _versions(), "result": content}, default=store, indent=1)
        archive.writestr(zipfile.ZipInfo(_MANIFEST), manifest)
        archive.writestr(zipfile.ZipInfo(_CHECKSUM), _checksum(manifest.encode()))
    return write_atomically(path, buffer.getvalue())


def read_archive(path: PathLike, build: Callable[[dict[str, Any], int], Loaded]) -> Loaded:
    """``build`` the content, given its format. However the file is wrong, the error says so in plain words."""
    file = as_path(path)
    try:
        with file.open("rb") as stream:
            if stream.read(2) != b"PK":
                raise BayesregError("It is not a saved bayesreg result. (A prior file is read by br.Priors.load.)")
            with zipfile.ZipFile(stream) as archive:
                return build(*_content(archive, os.fstat(stream.fileno()).st_size))
    except BayesregError as error:
        cause = str(error)
    except Exception as error:  # Zip, JSON, NumPy and Arrow each fail in ways of their own.
        cause = why_unopened(error) or f"It is cut short or damaged ({type(error).__name__}: {error})."
    raise BayesregError(f"Cannot load {file}. {cause}")


def _checksum(manifest: bytes) -> bytes:
    return hashlib.sha256(manifest).hexdigest().encode()


def _content(archive: zipfile.ZipFile, file_size: int) -> tuple[dict[str, Any], int]:
    if _MANIFEST not in archive.namelist():
        raise BayesregError("It is a zip file, but not a saved bayesreg result.")
    unpacked_size = sum(member.file_size for member in archive.infolist())
    require(unpacked_size <= _MAX_EXPANSION * file_size, "its members claim to be far larger than the file")
    manifest = _read(archive, _MANIFEST)
    version = _format(json.loads(manifest))
    read = [_MANIFEST]
    if version > 1:
        require(_read(archive, _CHECKSUM) == _checksum(manifest), f"{_MANIFEST} was changed after it was saved")
        read.append(_CHECKSUM)
    numbers = itertools.count()

    def fetch(entry: dict[str, Any]) -> Any:
        name = entry.get("$member")
        if not isinstance(name, str) or not _MEMBER.fullmatch(name):
            return entry
        # Members are numbered as they are mentioned, so none can be swapped with another or loaded twice.
        require(name.startswith(f"{next(numbers)}."), f"its member {name} is out of place")
        member = _read(archive, name)
        expected = {"$member": name, "crc": archive.getinfo(name).CRC} if version > 1 else {"$member": name}
        require(entry == expected, f"its member {name} was changed after it was saved")
        read.append(name)
        return _table(member, unpacked_size) if name.endswith(".parquet") else _array(member)

    content: dict[str, Any] = json.loads(manifest, object_hook=fetch)["result"]
    require(sorted(read) == sorted(archive.namelist()), f"it has members that {_MANIFEST} does not mention")
    check_content(content, version)
    return content, version


def _format(header: dict[str, Any]) -> int:
    version = header["format"]
    require(type(version) is int and version >= 1, f"there is no format {version!r}")
    if version > FORMAT:
        raise BayesregError(
            f"It has format {version}, from bayesreg {header.get('versions', {}).get('bayesreg', 'of a later date')}, "
            f"and this one reads format {FORMAT}; upgrade bayesreg."
        )
    return version


def _read(archive: zipfile.ZipFile, name: str) -> bytes:
    """No more is unpacked than the member declares; zipfile can promise that only for these two methods."""
    require(name in archive.NameToInfo, f"it lacks its member {name}")
    member = archive.getinfo(name)
    require(member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED), f"its member {name} was repacked")
    with archive.open(member) as stream:
        return stream.read(member.file_size + 1)  # Reading past the end is what makes zipfile check the CRC.


def _array(member: bytes) -> Any:
    stream = io.BytesIO(member)
    np.lib.format.read_magic(stream)
    shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    fits = dtype.itemsize > 0 and math.prod(shape) * dtype.itemsize == len(member) - stream.tell()
    require(fits, "an array does not have the size that it declares")
    stream.seek(0)
    return np.load(stream, allow_pickle=False)


def _table(member: bytes, unpacked_size: int) -> pd.DataFrame:
    """Parquet can describe any number of equal rows in a few bytes, but each row also takes room in the arrays."""
    from pyarrow import parquet

    layout = parquet.read_metadata(io.BytesIO(member))
    groups = [layout.row_group(number) for number in range(layout.num_row_groups)]
    chunks = [group.column(number) for group in groups for number in range(group.num_columns)]
    cells = max(layout.num_rows, sum(group.num_rows for group in groups), sum(chunk.num_values for chunk in chunks))
    uncompressed = all(chunk.compression == "UNCOMPRESSED" for chunk in chunks)
    require(uncompressed and cells <= _MAX_EXPANSION * unpacked_size, "a table claims to be far larger than the file")
    return pd.read_parquet(io.BytesIO(member))


def shaped(values: Any, width: int, dimensions: int) -> Any:
    """An array from the file, checked against what its model implies."""
    fits = values.ndim == dimensions and values.shape[-1] == width and values.dtype == np.float64 and values.size
    require(fits, "its numbers do not match its model")
    return values
