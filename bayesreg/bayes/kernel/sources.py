"""The files that decide what is compiled, and whether this process still runs the code that they hold.

Python reads a module once, but the cache's key is read from the disk. After an edit or an upgrade the two differ, and
machine code stored then would answer for the new files for good.
"""

import os
import sys
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from bayesreg.errors import FitError

PACKAGE = Path(__file__).parents[2]
# Beside each library's version, the key holds those of its files that state densities and their derivatives.
LIBRARIES = {
    "pymc": ("distributions/*.py",),
    "pytensor": ("scalar/*.py",),
    "numba": (),
    "llvmlite": (),
    "numpy": (),
    "scipy": (),
}
_OUR_FILES = ("bayes/kernel/*.py", "families/**/*.py", "priors/distributions.py")
# For development: compile a check into every read and write. See ``pointers``.
CHECK_BOUNDS = os.environ.get("BAYESREG_CHECK_BOUNDS") == "1"


def defining_files() -> list[Path]:
    files = [file for pattern in _OUR_FILES for file in sorted(PACKAGE.glob(pattern))]
    for library, patterns in LIBRARIES.items():
        if (spec := find_spec(library)) and spec.origin:
            first = Path(spec.origin)
            files += [first, *(file for pattern in patterns for file in sorted(first.parent.glob(pattern)))]
    return files


def _stamps() -> dict[Path, tuple[int, ...]]:
    """Times, unlike contents, also show an edit that was undone after a module was imported from it."""
    stamps: dict[Path, tuple[int, ...]] = {}
    for file in defining_files():
        try:
            status = file.stat()
        except OSError:  # An upgrade is under way, or an editor has left a dangling link.
            continue
        stamps[file] = (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return stamps


_AT_IMPORT = _stamps()


def _changed_files() -> set[Path]:
    return {file for file, _ in _stamps().items() ^ _AT_IMPORT.items()}


def files_are_unchanged() -> bool:
    return not _changed_files()


def loaded_libraries_are_installed() -> bool:
    """A library may have been imported, and then upgraded, before bayesreg was imported."""
    return all(sys.modules[name].__version__ == metadata.version(name) for name in LIBRARIES if name in sys.modules)


def check_not_half_upgraded() -> None:
    """Half of the kernel is imported only to be compiled, and a new half would misread the old half's tables."""
    changed = [file for file in _changed_files() if file.parent == Path(__file__).parent]
    imported = {f"{__package__}.{file.stem}" in sys.modules for file in changed}
    if imported == {True, False}:
        raise FitError("bayesreg was upgraded or edited after it was imported. Restart Python, and sample again.")
