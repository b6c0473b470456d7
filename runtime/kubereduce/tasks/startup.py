"""Start a task's process. Nothing heavy is imported until the settings are made."""

import ctypes
import gc
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_POOLS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "POLARS_MAX_THREADS")


@contextmanager
def starting_up() -> Iterator[None]:
    """Wrap the imports, whose objects stay for good, so that garbage collection can skip them."""
    # With one allocator, what Arrow frees serves NumPy too, which lowers the peak.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    _keep_freed_memory()
    gc.disable()
    yield
    gc.freeze()
    # Pairs make objects by the million, and the collector finds nothing among them.
    gc.set_threshold(100_000)
    gc.enable()


def _keep_freed_memory() -> None:
    """Otherwise glibc returns each batch's buffers to the kernel, which must clear new ones."""
    with suppress(AttributeError):  # Other C libraries have no such setting.
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 2**23)
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 2**25)


def limit_threads(threads: int) -> None:
    """Left alone, Arrow and NumPy each start a thread for every core of the machine."""
    for variable in _POOLS:
        os.environ.setdefault(variable, str(threads))


def exit_on_sigterm() -> None:
    """As a container's first process, Python would ignore the signal."""

    def handler(number: int, _: object) -> None:
        os._exit(128 + number)

    def mask(how: int) -> None:
        signal.pthread_sigmask(how, [signal.SIGTERM])

    def in_child() -> None:
        if signal.getsignal(signal.SIGTERM) is handler:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        mask(signal.SIG_UNBLOCK)

    signal.signal(signal.SIGTERM, handler)
    # A handler misses a signal that comes just after a fork, and a pool then waits for its worker.
    os.register_at_fork(
        before=lambda: mask(signal.SIG_BLOCK),
        after_in_parent=lambda: mask(signal.SIG_UNBLOCK),
        after_in_child=in_child,
    )


def fork_by_default() -> None:
    """A worker that `multiprocessing` starts afresh would have neither the job nor its context.

    After `set_start_method`, the job could not call that itself.
    """
    if sys.platform == "linux":
        from multiprocessing import context, get_context

        context._default_context._default_context = get_context("fork")  # type: ignore[attr-defined]


def prepare_store(path: str) -> None:
    """A client that has made no request holds no connection, so forked tasks can inherit it."""
    from kubereduce.storage import store_for

    with suppress(Exception):  # The task will say what is wrong.
        store_for(path)
