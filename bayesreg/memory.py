"""Refuse, before any work, an array that is within the stated limit but would not fit in this machine's memory."""

import contextlib
import math
import os
import sys
from pathlib import Path

from bayesreg.arguments import check_cells
from bayesreg.errors import BayesregError

_BYTES = 8
_ALWAYS_ROOM = 10_000_000  # Numbers. Smaller jobs do not ask the system.
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory_limit() -> float:
    """In bytes: the least of the machine's, the container's and the process's; infinite where none is known."""
    if sys.platform == "win32":
        return math.inf
    import resource

    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), resource.getrlimit(resource.RLIMIT_AS)[0]]
    for path in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min((limit for limit in limits if limit > 0), default=math.inf)


def check_memory(what: str, rows: int, columns: int, copies: int, remedy: str) -> None:
    """``copies`` is how many arrays of that size are held at once, in making it or in summarising it."""
    check_cells(what, rows, columns, remedy)
    needed = rows * columns * copies
    # The other half is left for the data, the libraries and other programs.
    if needed > _ALWAYS_ROOM and needed * _BYTES > (room := memory_limit() / 2):
        raise BayesregError(
            f"{what} would hold {rows:,} by {columns:,} numbers and need about {needed * _BYTES / 1e9:.1f} GB, and "
            f"there is room for {room / 1e9:.1f} GB, half of this machine's memory. {remedy}"
        )
