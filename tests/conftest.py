import gc
import os

from hypothesis import HealthCheck, settings

os.environ.setdefault("MPLBACKEND", "Agg")
settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

# Numba, PyTensor and Matplotlib make many objects, and by default the collector walks them over and over.
gc.set_threshold(50_000, 10, 10)
