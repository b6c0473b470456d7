"""Read pipes whose other end may be held open by a process that nobody waits for."""

import fcntl
import io
import os
import select
import sys
import termios
from collections.abc import Callable
from typing import Any

_POLL_MILLISECONDS = 100


def wait_until_ready(descriptor: int, event: int, is_over: Callable[[], bool]) -> bool:
    """Return True once the pipe is ready, or False once its other end is known to be done."""
    poller = select.poll()
    poller.register(descriptor, event)
    while not is_over():
        if poller.poll(_POLL_MILLISECONDS):
            return True
    return False


class PipeReader(io.RawIOBase):
    """This reads to the end of a pipe, or of what the pipe holds when `is_over` turns true."""

    def __init__(
        self, descriptor: int, is_over: Callable[[], bool], on_read: Callable[[], object] = object
    ) -> None:
        self._on_read = on_read
        self._descriptor = descriptor
        self._is_over = is_over
        self._left: int | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._left is None:
            if wait_until_ready(self._descriptor, select.POLLIN, self._is_over):
                self._on_read()
                return os.readv(self._descriptor, [buffer])
            held = fcntl.ioctl(self._descriptor, termios.FIONREAD, bytes(4))
            self._left = int.from_bytes(held, sys.byteorder)
        size = self._left and os.readv(self._descriptor, [memoryview(buffer)[: self._left]])
        self._left -= size
        return size
