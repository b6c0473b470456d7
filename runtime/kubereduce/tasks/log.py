"""Capture all that an attempt and its children print, pass it on live, and keep part of it."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from threading import Event, Thread

from kubereduce.pipes import PipeReader

_KEPT_HEAD = 2**16
_KEPT_TAIL = 3 * 2**16
_LONGEST_LINE = 2**20


class Log:
    def __init__(self, redact: Callable[[str], str]) -> None:
        self._redact = redact
        self._head, self._tail = bytearray(), bytearray()
        self._left_out = 0
        self.real_stderr = os.dup(2)
        source, sink = os.pipe()
        # A child that the job left running may hold the pipe open.
        self._closed = Event()
        self._source = PipeReader(source, self._closed.is_set)
        os.dup2(sink, 1)
        os.dup2(sink, 2)
        os.close(sink)
        sys.stdout = sys.stderr = open(  # noqa: SIM115
            2, "w", buffering=1, encoding="utf-8", errors="backslashreplace", closefd=False
        )
        self._pump = Thread(target=self._pass_on, daemon=True)
        self._pump.start()

    def close(self) -> bytes:
        """Return what is kept, which is the start and the end."""
        with suppress(ValueError, RuntimeError):  # The job may have closed it, or be writing to it.
            sys.stdout.flush()
        os.dup2(self.real_stderr, 1)
        os.dup2(self.real_stderr, 2)
        self._closed.set()
        self._pump.join(timeout=2)
        gap = f"\n[{self._left_out:,} bytes left out]\n" if self._left_out else ""
        return bytes(self._head + gap.encode() + self._tail)

    def _pass_on(self) -> None:
        # The log goes on in whole lines, so that no secret is split between two reads.
        pending = b""
        while data := self._source.read(2**16):
            pending += data
            end = len(pending) if len(pending) > _LONGEST_LINE else pending.rfind(b"\n") + 1
            self._add(pending[:end])
            pending = pending[end:]
        self._add(pending + b"\n" if pending else b"")

    def _add(self, lines: bytes) -> None:
        lines = self._redact(lines.decode(errors="replace")).encode()
        room = _KEPT_HEAD - len(self._head)
        self._head += lines[:room]
        self._tail += lines[room:]
        self._left_out += max(0, len(self._tail) - _KEPT_TAIL)
        del self._tail[:-_KEPT_TAIL]
        with suppress(OSError), open(self.real_stderr, "wb", closefd=False) as out:
            out.write(lines)
