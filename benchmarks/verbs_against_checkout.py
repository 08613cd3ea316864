"""Every verb here and in another checkout: ``python benchmarks/verbs_against_checkout.py FOLDER [VERB ...]``.

One process runs each version, and they take turns. A cell is this checkout's least CPU time, and its ratio to the
other's: above 1 is slower.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

from against_checkout import ask, start_server
from common import describe_machine, duration, header, hushed, row
from verbs import VERBS, Setting

SIZES = [(100, 2), (3_000, 20)]
LEAST_TURNS, MOST_TURNS, SECONDS_FOR_A_CELL = 3, 60, 0.5
OWN_PROCESS = "bayesreg report"  # Its time is not this process's.


def serve():
    """Answer each line that names a verb and a size with the CPU seconds taken."""
    import matplotlib as mpl

    mpl.use("Agg")
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second, hushed():
        settings = [Setting(*size, folder) for size, folder in zip(SIZES, (first, second), strict=True)]
        for line in sys.stdin:
            name, size = json.loads(line)
            started = time.process_time()
            VERBS[name].ours(settings[size])
            print(time.process_time() - started, flush=True)


def cell(servers, name, size):
    turns = []
    while len(turns) < LEAST_TURNS or (len(turns) < MOST_TURNS and sum(map(max, turns[1:])) < SECONDS_FOR_A_CELL):
        turns.append([ask(server, name, size) for server in servers])
    there, here = map(min, zip(*turns, strict=True))
    return f"{duration(here)}, {here / there:.2f}"


if __name__ == "__main__":
    if sys.argv[1] == "--serve":
        serve()
        sys.exit()
    describe_machine()
    header("verb", *(f"{rows:,} × {columns}" for rows, columns in SIZES))
    checkouts = Path(sys.argv[1]).resolve(), Path(__file__).parents[1]
    with start_server(checkouts[0], __file__) as there, start_server(checkouts[1], __file__) as here:
        for name in VERBS:
            if name != OWN_PROCESS and name.startswith(tuple(sys.argv[2:]) or ""):
                row(name, *(cell((there, here), name, size) for size in range(len(SIZES))))
