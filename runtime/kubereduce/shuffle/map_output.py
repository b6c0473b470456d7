"""A mapper's output is one object: an index, then a segment of checksummed batches a reducer.

An index entry has a fixed size, so a reducer can read its entry and then its segment.
"""

import os
import struct
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import accumulate, count, pairwise, starmap
from typing import IO

import pyarrow as pa

from kubereduce.columns import Pairs
from kubereduce.storage import is_remote, store_for
from kubereduce.storage.store import CHUNK_BYTES, ChunkReader

_LENGTH = struct.Struct("<Q")
CHECKSUM_BYTES = 4
_WRITE_OPTIONS = pa.ipc.IpcWriteOptions(use_threads=False)
_COMPRESSING = pa.ipc.IpcWriteOptions(use_threads=False, compression=pa.Codec("zstd", 1))
_READ_OPTIONS = pa.ipc.IpcReadOptions(use_threads=False)

Write = Callable[[bytes | memoryview], object]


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


def write_batch(write: Write, pairs: Pairs, label: str) -> None:
    write_frame(write, _serialized(pairs, _WRITE_OPTIONS), label)


def _serialized(pairs: Pairs, options: pa.ipc.IpcWriteOptions) -> memoryview:
    batch = pa.record_batch([pairs.keys, pairs.values], names=["keys", "values"])
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema, options=options) as writer:
        writer.write_batch(batch)
    return memoryview(sink.getvalue())


def write_frame(write: Write, body: memoryview, label: str) -> None:
    length = _LENGTH.pack(len(body))
    for part in (length + checksum(length, label), body, checksum(body, label)):
        write(part)


def read_frames(read: Callable[[int], bytes], size: int, label: str) -> Iterator[memoryview]:
    """Yield the serialized batches in the next `size` bytes."""
    header_size = _LENGTH.size + CHECKSUM_BYTES
    while size > 0:
        (length,) = _LENGTH.unpack(verify(read(header_size), _LENGTH.size, label))
        yield verify(read(length + CHECKSUM_BYTES), length, label)
        size -= header_size + length + CHECKSUM_BYTES


def read_batches(read: Callable[[int], bytes], size: int, label: str) -> Iterator[Pairs]:
    for body in read_frames(read, size, label):
        yield Pairs(*pa.ipc.open_stream(body, options=_READ_OPTIONS).read_next_batch().columns)


_RANGE = struct.Struct("<QQ")
_ENTRY_BYTES = _RANGE.size + CHECKSUM_BYTES
_MAX_BATCH_ROWS = 2**17
_MAX_BATCH_BYTES = 2**21
_MIN_COMPRESSED_BYTES = 2**12
_WORTHWHILE_RATIO = 0.75
_SKIPPED_BATCHES = 32


class MapOutputWriter:
    """This takes pairs for any segment in any order, and spills them until all have come."""

    def __init__(self, path: str, segments: int, spill: IO[bytes]) -> None:
        self._path = path
        self._spill = spill
        self._is_remote, self._plain_batches = is_remote(path), 0
        self._extents: list[list[tuple[int, int]]] = [[] for _ in range(segments)]

    @property
    def sizes(self) -> list[int]:
        return [sum(end - start for start, end in extents) for extents in self._extents]

    def add(self, segment: int, pairs: Pairs) -> None:
        start = self._spill.tell()
        for piece in pairs.slices(_MAX_BATCH_ROWS, _MAX_BATCH_BYTES):
            write_frame(self._spill.write, self._serialized(piece), label_of(self._path, segment))
        self._extents[segment].append((start, self._spill.tell()))

    def _serialized(self, pairs: Pairs) -> memoryview:
        """Compress what goes over a network. After a batch that hardly shrank, skip some."""
        self._plain_batches -= 1
        if not self._is_remote or self._plain_batches >= 0 or pairs.nbytes < _MIN_COMPRESSED_BYTES:
            return _serialized(pairs, _WRITE_OPTIONS)
        body = _serialized(pairs, _COMPRESSING)
        if len(body) > _WORTHWHILE_RATIO * pairs.nbytes:
            self._plain_batches = _SKIPPED_BATCHES
        return body

    def upload(self) -> None:
        self._spill.flush()
        with store_for(self._path).create(self._path) as sink:
            write_index(sink.write, self._path, self.sizes)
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


def index_bytes(segments: int) -> int:
    return _ENTRY_BYTES * segments


def write_index(write: Write, path: str, sizes: list[int]) -> None:
    bounds = pairwise(accumulate(sizes, initial=index_bytes(len(sizes))))
    entries = enumerate(starmap(_RANGE.pack, bounds))
    write(b"".join(entry + checksum(entry, label_of(path, at)) for at, entry in entries))


def parse_index(index: bytes, path: str, segments: range) -> list[tuple[int, int]]:
    """Return where these segments start and end, given their entries."""
    entries = (index[at : at + _ENTRY_BYTES] for at in count(0, _ENTRY_BYTES))
    return [
        _RANGE.unpack(verify(entry, _RANGE.size, label_of(path, segment)))
        for segment, entry in zip(segments, entries, strict=False)
    ]


def read_index(path: str, segments: range) -> list[tuple[int, int]]:
    index = store_for(path).read(path, index_bytes(segments.start), index_bytes(segments.stop))
    return parse_index(index, path, segments)


def read_segment(path: str, segment: int, place: tuple[int, int] | None = None) -> Iterator[Pairs]:
    """Yield a segment's pairs. Knowing its `place` in the object saves a request."""
    start, end = place or read_index(path, range(segment, segment + 1))[0]
    reader = ChunkReader(store_for(path).stream(path, start, end))
    yield from read_batches(reader.read, end - start, label_of(path, segment))


def label_of(path: str, segment: int) -> str:
    return f"{path.rpartition('/')[2]}/{segment}"
