import gc
import os
from collections import Counter

from hypothesis import HealthCheck, settings

os.environ.setdefault("MPLBACKEND", "Agg")
settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

# Numba, PyTensor and Matplotlib make many objects, and by default the collector walks them over and over.
gc.set_threshold(50_000, 10, 10)


def pytest_addoption(parser):
    parser.addoption("--one-case-in", type=int, default=1, help="of each test's cases, run only every Nth")


def pytest_collection_modifyitems(config, items):
    """tests/outside always runs whole, since it is about PyMC's and ArviZ's own versions."""
    step, seen, kept, dropped = config.getoption("--one-case-in"), Counter(), [], []
    for item in items:
        test = item.nodeid.partition("[")[0]
        is_kept = seen[test] % step == 0 or item.path.parent.name == "outside"
        (kept if is_kept else dropped).append(item)
        seen[test] += 1
    items[:] = kept
    config.hook.pytest_deselected(items=dropped)
