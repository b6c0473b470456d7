"""The one object that a task hands on: an index, then a section of frames for each reader.

An index entry has a fixed size, so a reader makes two reads: its entry, and its section.
"""

import os
import struct
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from kubereduce.columns import Pairs
from kubereduce.errors import MissingObjectError
from kubereduce.shuffle.frames import (
    SEAL_BYTES,
    DamageError,
    read_frames,
    seal,
    unseal,
    write_frame,
)
from kubereduce.storage import store_for
from kubereduce.storage.store import CHUNK_BYTES

_RANGE = struct.Struct("<QQ")
_ENTRY_BYTES = _RANGE.size + SEAL_BYTES
_FRAME_ROWS = 2**17
_FRAME_BYTES = 2**21


class SectionWriter:
    """Takes pairs for any section in any order, and spills them until all have come."""

    def __init__(self, path: str, sections: int, spill: IO[bytes]) -> None:
        self._path = path
        self._spill = spill
        self._extents: list[list[tuple[int, int]]] = [[] for _ in range(sections)]

    @property
    def sizes(self) -> list[int]:
        return [sum(end - start for start, end in extents) for extents in self._extents]

    def add(self, section: int, pairs: Pairs) -> None:
        start = self._spill.tell()
        for piece in pairs.pieces(_FRAME_ROWS, _FRAME_BYTES):
            write_frame(self._spill.write, piece, _label(self._path, section))
        self._extents[section].append((start, self._spill.tell()))

    def upload(self) -> None:
        self._spill.flush()
        with store_for(self._path).create(self._path) as sink:
            offset = _ENTRY_BYTES * len(self._extents)
            for section, size in enumerate(self.sizes):
                entry = _RANGE.pack(offset, offset + size)
                sink.write(entry + seal(entry, _label(self._path, section)))
                offset += size
            for extents in self._extents:
                for start, end in extents:
                    for at in range(start, end, CHUNK_BYTES):
                        sink.write(os.pread(self._spill.fileno(), min(CHUNK_BYTES, end - at), at))


@contextmanager
def write_sections(path: str, sections: int) -> Iterator[SectionWriter]:
    with tempfile.TemporaryFile() as spill:
        writer = SectionWriter(path, sections, spill)
        yield writer
        writer.upload()


def read_section(path: str, section: int) -> Iterator[Pairs]:
    """Raises DamageError rather than give anything that was not written for this reader."""
    store, label = store_for(path), _label(path, section)
    try:
        entry = store.read(path, section * _ENTRY_BYTES, (section + 1) * _ENTRY_BYTES)
        start, end = _RANGE.unpack(unseal(entry, _RANGE.size, label))
        yield from read_frames(_Reader(store.stream(path, start, end)).read, end - start, label)
    except MissingObjectError:
        raise DamageError("it is missing") from None


def _label(path: str, section: int) -> str:
    return f"{path.rpartition('/')[2]}/{section}"


class _Reader:
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._rest = memoryview(b"")

    def read(self, size: int) -> bytes:
        parts = []
        while size and (chunk := self._rest or memoryview(next(self._chunks, b""))):
            parts.append(chunk[:size])
            self._rest = chunk[size:]
            size -= len(parts[-1])
        return b"".join(parts)
