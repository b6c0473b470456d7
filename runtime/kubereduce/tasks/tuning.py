"""Settings for a task's process, to be made before the heavy imports."""

import gc
import os

_POOLS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "POLARS_MAX_THREADS")


def tune_memory() -> None:
    # Imports and pairs make objects by the million, and the collector finds nothing among them.
    gc.set_threshold(100_000)
    # With one allocator, what Arrow frees serves NumPy too, which lowers the peak.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")


def limit_threads(threads: int) -> None:
    """Left alone, Arrow and NumPy each start a thread for every core of the machine."""
    for variable in _POOLS:
        os.environ.setdefault(variable, str(threads))
