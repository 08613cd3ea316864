"""Check paths, and write a file so that a failure never leaves half of it, nor harms the one it replaces."""

import contextlib
import os
import secrets
import stat
from collections.abc import Iterator
from pathlib import Path

from bayesreg.errors import BayesregError

PathLike = str | os.PathLike[str]

_NOT_FILES = {stat.S_IFIFO: "a pipe", stat.S_IFCHR: "a device", stat.S_IFBLK: "a device", stat.S_IFSOCK: "a socket"}


def as_path(path: object) -> Path:
    """A path that is safe to open: reading a pipe or a device may never end, and replacing one destroys it."""
    try:
        file = Path(os.path.expanduser(path)) if isinstance(path, str | os.PathLike) and os.fspath(path) else None
        kind = stat.S_IFMT(file.stat().st_mode) if file else None
    except (TypeError, ValueError):  # Bytes, a zero byte, or half of a character.
        file = None
    except OSError:  # Whoever opens it can say why that fails.
        kind = None
    if file is None:
        raise BayesregError(f"A file's path must be text or a Path; got {path!r}.")
    if kind in _NOT_FILES:
        raise BayesregError(f"{file} is {_NOT_FILES[kind]}; give the path of an ordinary file.")
    return file


def why_unopened(error: Exception) -> str | None:
    """The system's reason, if the error came from opening a path and not from making sense of what is in it."""
    return f"{error.strerror}." if isinstance(error, OSError) and error.filename is not None else None


def output_target(path: PathLike) -> Path:
    """The file that writing to ``path`` would make or replace, with links followed. Refuses what is sure to fail."""
    named = as_path(path)
    with _writing(named):
        with contextlib.suppress(FileNotFoundError):
            named.stat()
        target = as_path(os.path.realpath(named))
        with contextlib.suppress(FileNotFoundError):
            target.stat()  # A name such as missing/../loop shows its fault only now.
        if target.is_dir() or os.fspath(path).endswith(("/", os.sep)):
            raise BayesregError(f"Cannot write {named}: it names a folder. Add a file's name.")
        if not os.access(next(place for place in (target, *target.parents) if place.exists()), os.W_OK):
            raise BayesregError(f"Cannot write {named}: it is read-only. Choose another name or folder.")
    return target


def write_atomically(path: PathLike, content: bytes) -> Path:
    """Write beside the target, then rename over it. Missing folders are made."""
    named, target = as_path(path), output_target(path)
    draft = target.parent / f".bayesreg-{secrets.token_hex(6)}.part"
    with _writing(named), _folder_for(target):
        try:
            with draft.open("xb") as file:
                if target.is_file():
                    draft.chmod(target.stat().st_mode)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    return named


@contextlib.contextmanager
def _writing(named: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BayesregError(f"Cannot write {named}: {error.strerror}.") from None


@contextlib.contextmanager
def _folder_for(target: Path) -> Iterator[None]:
    """Make the missing folders, and take them away again if the write fails."""
    missing = [folder for folder in target.parents if not os.path.exists(folder)]
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError:
        for folder in missing:
            with contextlib.suppress(OSError):
                folder.rmdir()
        raise
