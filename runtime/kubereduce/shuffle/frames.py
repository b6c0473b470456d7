"""Pairs as bytes: each batch is a frame of Arrow IPC, checksummed with where it belongs."""

import struct
import zlib
from collections.abc import Callable, Iterator

import pyarrow as pa

from kubereduce.columns import Pairs

_LENGTH = struct.Struct("<Q")
SEAL_BYTES = 4
_WRITE_OPTIONS = pa.ipc.IpcWriteOptions(use_threads=False)
_READ_OPTIONS = pa.ipc.IpcReadOptions(use_threads=False)


class DamageError(Exception):
    """The bytes are not the ones that were written."""


def seal(data: bytes | memoryview, label: str) -> bytes:
    """A checksum that covers the label too, so that sound bytes from elsewhere do not pass."""
    return zlib.crc32(data, zlib.crc32(label.encode())).to_bytes(SEAL_BYTES)


def unseal(sealed: bytes, size: int, label: str) -> memoryview:
    data = memoryview(sealed)[:size]
    if len(sealed) != size + SEAL_BYTES:
        raise DamageError("it is cut short")
    if seal(data, label) != sealed[size:]:
        raise DamageError("a checksum does not match")
    return data


def write_frame(write: Callable[[bytes | memoryview], object], pairs: Pairs, label: str) -> None:
    batch = pa.record_batch([pairs.keys, pairs.values], names=["keys", "values"])
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema, options=_WRITE_OPTIONS) as writer:
        writer.write_batch(batch)
    body = memoryview(sink.getvalue())
    length = _LENGTH.pack(len(body))
    for part in (length + seal(length, label), body, seal(body, label)):
        write(part)


def read_frames(read: Callable[[int], bytes], size: int, label: str) -> Iterator[Pairs]:
    """The frames in the next `size` bytes."""
    header_size = _LENGTH.size + SEAL_BYTES
    while size > 0:
        (length,) = _LENGTH.unpack(unseal(read(header_size), _LENGTH.size, label))
        body = unseal(read(length + SEAL_BYTES), length, label)
        size -= header_size + length + SEAL_BYTES
        yield Pairs(*pa.ipc.open_stream(body, options=_READ_OPTIONS).read_next_batch().columns)
