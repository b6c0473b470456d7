"""A mapper's output is one object: an index, then a segment of checksummed batches a reducer.

An index entry has a fixed size, so a reducer makes two reads: its entry, and its segment.
"""

import os
import struct
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO

import pyarrow as pa

from kubereduce.columns import Pairs
from kubereduce.errors import MissingObjectError
from kubereduce.storage import store_for
from kubereduce.storage.store import CHUNK_BYTES, ChunkReader

_LENGTH = struct.Struct("<Q")
CHECKSUM_BYTES = 4
_WRITE_OPTIONS = pa.ipc.IpcWriteOptions(use_threads=False)
_READ_OPTIONS = pa.ipc.IpcReadOptions(use_threads=False)


class ChecksumError(Exception):
    """The bytes are not the ones that were written."""


def checksum(data: bytes | memoryview, label: str) -> bytes:
    """Cover the label too, so that sound bytes from elsewhere do not pass."""
    return zlib.crc32(data, zlib.crc32(label.encode())).to_bytes(CHECKSUM_BYTES)


def verify(stored: bytes, size: int, label: str) -> memoryview:
    data = memoryview(stored)[:size]
    if len(stored) != size + CHECKSUM_BYTES:
        raise ChecksumError("it is cut short")
    if checksum(data, label) != stored[size:]:
        raise ChecksumError("a checksum does not match")
    return data


def write_batch(write: Callable[[bytes | memoryview], object], pairs: Pairs, label: str) -> None:
    batch = pa.record_batch([pairs.keys, pairs.values], names=["keys", "values"])
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema, options=_WRITE_OPTIONS) as writer:
        writer.write_batch(batch)
    body = memoryview(sink.getvalue())
    length = _LENGTH.pack(len(body))
    for part in (length + checksum(length, label), body, checksum(body, label)):
        write(part)


def read_batches(read: Callable[[int], bytes], size: int, label: str) -> Iterator[Pairs]:
    """Yield the batches in the next `size` bytes."""
    header_size = _LENGTH.size + CHECKSUM_BYTES
    while size > 0:
        (length,) = _LENGTH.unpack(verify(read(header_size), _LENGTH.size, label))
        body = verify(read(length + CHECKSUM_BYTES), length, label)
        size -= header_size + length + CHECKSUM_BYTES
        yield Pairs(*pa.ipc.open_stream(body, options=_READ_OPTIONS).read_next_batch().columns)


_RANGE = struct.Struct("<QQ")
_ENTRY_BYTES = _RANGE.size + CHECKSUM_BYTES
_MAX_BATCH_ROWS = 2**17
_MAX_BATCH_BYTES = 2**21


class MapOutputWriter:
    """This takes pairs for any segment in any order, and spills them until all have come."""

    def __init__(self, path: str, segments: int, spill: IO[bytes]) -> None:
        self._path = path
        self._spill = spill
        self._extents: list[list[tuple[int, int]]] = [[] for _ in range(segments)]

    @property
    def sizes(self) -> list[int]:
        return [sum(end - start for start, end in extents) for extents in self._extents]

    def add(self, segment: int, pairs: Pairs) -> None:
        start = self._spill.tell()
        for piece in pairs.slices(_MAX_BATCH_ROWS, _MAX_BATCH_BYTES):
            write_batch(self._spill.write, piece, _label(self._path, segment))
        self._extents[segment].append((start, self._spill.tell()))

    def upload(self) -> None:
        self._spill.flush()
        with store_for(self._path).create(self._path) as sink:
            offset = _ENTRY_BYTES * len(self._extents)
            for segment, size in enumerate(self.sizes):
                entry = _RANGE.pack(offset, offset + size)
                sink.write(entry + checksum(entry, _label(self._path, segment)))
                offset += size
            for extents in self._extents:
                for start, end in extents:
                    for at in range(start, end, CHUNK_BYTES):
                        sink.write(os.pread(self._spill.fileno(), min(CHUNK_BYTES, end - at), at))


@contextmanager
def write_map_output(path: str, segments: int) -> Iterator[MapOutputWriter]:
    with tempfile.TemporaryFile() as spill:
        writer = MapOutputWriter(path, segments, spill)
        yield writer
        writer.upload()


def read_segment(path: str, segment: int) -> Iterator[Pairs]:
    """Yield a segment's pairs, or raise ChecksumError if they are damaged or misplaced."""
    store, label = store_for(path), _label(path, segment)
    try:
        entry = store.read(path, segment * _ENTRY_BYTES, (segment + 1) * _ENTRY_BYTES)
        start, end = _RANGE.unpack(verify(entry, _RANGE.size, label))
        reader = ChunkReader(store.stream(path, start, end))
        yield from read_batches(reader.read, end - start, label)
    except MissingObjectError:
        raise ChecksumError("it is missing") from None


def _label(path: str, segment: int) -> str:
    return f"{path.rpartition('/')[2]}/{segment}"
