"""Write a file so that a failure never leaves half of it, nor harms the one it replaces."""

import os
import secrets
from pathlib import Path

from bayesreg.errors import BayesregError

PathLike = str | os.PathLike[str]


def as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike) or not str(path) or "\0" in str(path):
        raise BayesregError(f"A file's path must be text or a Path; got {path!r}.")
    return Path(os.path.expanduser(path))


def write_atomically(path: PathLike, content: bytes | memoryview) -> Path:
    """Write beside the target, then rename over it. Missing folders are made."""
    named = as_path(path)
    target = named.resolve()
    draft = target.parent / f".bayesreg-{secrets.token_hex(6)}.part"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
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
    except OSError as error:
        raise BayesregError(f"Cannot write {named}: {error.strerror}.") from None
    return named
