"""Import the heavy libraries so that they work, and stay quiet, wherever the user is."""

import atexit
import contextlib
import functools
import logging
import os
import shutil
import sys
import tempfile
import warnings
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path


@functools.cache
def prepare_for_pytensor() -> None:
    """PyTensor cannot be imported unless it can write to its folder, so where the home is read-only lend it one."""
    flags = os.environ.get("PYTENSOR_FLAGS", "")
    if "pytensor" in sys.modules or "compiledir" in flags or os.name == "nt":
        return
    folder = Path("~/.pytensor").expanduser()
    existing = folder if folder.exists() else folder.parent
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        spare = tempfile.mkdtemp(prefix="bayesreg-")
        atexit.register(shutil.rmtree, spare, ignore_errors=True)
        os.environ["PYTENSOR_FLAGS"] = f"base_compiledir={spare},{flags}".rstrip(",")


@contextlib.contextmanager
def without_compilers() -> Iterator[None]:
    """PyTensor then runs whatever it must in Python, and in double precision."""
    prepare_for_pytensor()
    import pytensor

    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx="", floatX="float64"):
        yield


@contextlib.contextmanager
def quiet_pymc() -> Iterator[None]:
    logger = logging.getLogger("pymc")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        prepare_for_pytensor()
        import_module("pymc")  # Importing it sets the level, so that comes first.
        level = logger.level
        logger.setLevel(logging.CRITICAL)
        try:
            yield
        finally:
            logger.setLevel(level)
