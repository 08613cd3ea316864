"""Import the heavy libraries so that they work, and stay quiet, wherever the user is."""

import atexit
import functools
import os
import shutil
import sys
import tempfile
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
