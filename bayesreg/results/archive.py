"""The container of a saved result: an uncompressed zip of one JSON manifest, NumPy arrays and Parquet tables."""

import functools
import io
import json
import zipfile
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from bayesreg.errors import BayesregError
from bayesreg.files import PathLike, as_path, write_atomically

FORMAT = 2
_MANIFEST = "bayesreg.json"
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
            return {"$member": name}

        manifest = json.dumps({"format": FORMAT, "versions": _versions(), "result": content}, default=store, indent=1)
        archive.writestr(zipfile.ZipInfo(_MANIFEST), manifest)
    return write_atomically(path, buffer.getbuffer())


def read_archive(path: PathLike, build: Callable[[dict[str, Any], int], Loaded]) -> Loaded:
    """``build`` the content, given its format. However the file is wrong, the error says so in plain words."""
    file = as_path(path)
    try:
        with file.open("rb") as stream:
            if stream.read(2) != b"PK":
                raise BayesregError("It is not a saved bayesreg result. (A prior file is read by br.Priors.load.)")
            with zipfile.ZipFile(stream) as archive:
                return build(*_content(archive))
    except BayesregError as error:
        cause = str(error)
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        cause = f"{error.strerror}."
    except Exception as error:  # Zip, JSON, NumPy and Arrow each fail in ways of their own.
        cause = f"It is cut short or damaged ({type(error).__name__}: {error})."
    raise BayesregError(f"Cannot load {file}. {cause}")


def _content(archive: zipfile.ZipFile) -> tuple[dict[str, Any], int]:
    if _MANIFEST not in archive.namelist():
        raise BayesregError("It is a zip file, but not a saved bayesreg result.")
    manifest = archive.read(_MANIFEST)
    header = json.loads(manifest)
    if header["format"] > FORMAT:
        raise BayesregError(
            f"It has format {header['format']}, from bayesreg "
            f"{header.get('versions', {}).get('bayesreg', 'of a later date')}, "
            f"and this one reads format {FORMAT}; upgrade bayesreg."
        )

    def fetch(entry: dict[str, Any]) -> Any:
        if list(entry) != ["$member"] or entry["$member"] not in archive.NameToInfo:
            return entry
        member = io.BytesIO(archive.read(entry["$member"]))
        return pd.read_parquet(member) if entry["$member"].endswith(".parquet") else np.load(member, allow_pickle=False)

    content: dict[str, Any] = json.loads(manifest, object_hook=fetch)["result"]
    return content, header["format"]


def shaped(values: Any, width: int, dimensions: int) -> Any:
    """An array from the file, checked against what its model implies."""
    if values.ndim != dimensions or values.shape[-1] != width or values.dtype != np.float64 or not values.size:
        raise BayesregError("It is damaged: its numbers do not match its model.")
    return values
