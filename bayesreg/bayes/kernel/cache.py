"""Machine code on disk, as ``<cache>/<key>/<name>.kernel``. It is only ever a shortcut, so no failure is an error."""

import contextlib
import functools
import hashlib
import os
import re
import time
from pathlib import Path

from platformdirs import user_cache_path

from bayesreg.errors import BayesregError
from bayesreg.files import write_atomically

KEY_LENGTH = 24
_KEPT_SECONDS = 30 * 24 * 3600  # How long another version's folder stays after its last use.
_OUR_FOLDER = re.compile(f"[0-9a-f]{{{KEY_LENGTH}}}")
_OUR_FILE = re.compile(r"[\w-]+\.kernel|\.bayesreg-[0-9a-f]+\.part")
_CHECKSUM_BYTES = 32


def cache_folder() -> Path:
    return Path(os.path.expanduser(os.environ.get("BAYESREG_CACHE") or user_cache_path("bayesreg")))


def read(key: str, name: str) -> bytes | None:
    folder = cache_folder() / key
    _note_use(folder)
    try:
        stored = (folder / f"{name}.kernel").read_bytes()
    except OSError:
        return None
    checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return content if checksum == _checksum(key, name, content) else None


def write(key: str, name: str, content: bytes) -> None:
    with contextlib.suppress(BayesregError):
        write_atomically(cache_folder() / key / f"{name}.kernel", _checksum(key, name, content) + content)


def _checksum(key: str, name: str, content: bytes) -> bytes:
    return hashlib.sha256(f"{key}/{name}.kernel".encode() + content).digest()


@functools.cache
def _note_use(folder: Path) -> None:
    """Once in a process, date this version's folder and prune those that nothing has dated for long."""
    with contextlib.suppress(OSError):
        os.utime(folder)
    with contextlib.suppress(OSError):
        for other in folder.parent.iterdir():
            if other != folder and _OUR_FOLDER.fullmatch(other.name):
                _prune(other)


def _prune(folder: Path) -> None:
    """Whatever else the user keeps there stays, and so then does the folder."""
    with contextlib.suppress(OSError):
        if folder.is_symlink() or time.time() - folder.stat().st_mtime < _KEPT_SECONDS:
            return
        ours = [file for file in folder.iterdir() if _OUR_FILE.fullmatch(file.name)]
        for file in ours:
            if file.is_file() and not file.is_symlink():
                file.unlink()
        if ours:
            folder.rmdir()
