"""The operating system releases these file locks when their holder dies."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from kubereduce.errors import JobError


class LockedError(JobError):
    """Another process holds the lock."""


@contextmanager
def file_lock(path: str) -> Iterator[None]:
    """Hold the lock during the block, along with any process forked in it. This never waits."""
    file = Path(path)
    while True:
        file.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):
            descriptor = os.open(file, os.O_RDWR | os.O_CREAT, 0o666)
            break
    try:
        # The last holder removes the file, and a lock on a file that is gone excludes nobody.
        if not _try_lock(descriptor, fcntl.LOCK_EX) or not os.fstat(descriptor).st_nlink:
            raise LockedError(f"another process holds the lock {path}")
        try:
            yield
        finally:
            file.unlink(missing_ok=True)
    finally:
        os.close(descriptor)


def is_locked(path: str) -> bool:
    try:
        with Path(path).open("rb") as file:
            return not _try_lock(file.fileno(), fcntl.LOCK_SH)
    except FileNotFoundError, NotADirectoryError:
        return False
    except PermissionError:  # Another user's process may hold it.
        return True


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
