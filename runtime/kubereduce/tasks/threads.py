"""Keeping each task to its share of the machine."""

import os

_POOLS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "POLARS_MAX_THREADS")


def limit_threads(threads: int) -> None:
    """Before Arrow or NumPy is imported. Left alone, each starts a thread for every core."""
    for variable in _POOLS:
        os.environ.setdefault(variable, str(threads))
