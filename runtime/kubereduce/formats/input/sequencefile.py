"""Hadoop's SequenceFiles hold pairs of Writables, and split at sync marks."""

import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from kubereduce.columns import Pairs
from kubereduce.columns.buffers import Indexes
from kubereduce.columns.convert import widened
from kubereduce.columns.sizes import slices_by_size
from kubereduce.errors import JobError
from kubereduce.formats.casting import convert
from kubereduce.formats.compression import DAMAGE, decompress_block
from kubereduce.formats.input.sync_marks import (
    SYNC_BYTES,
    ContainerBlock,
    Cursor,
    SyncMarkInputFormat,
)
from kubereduce.storage.store import CHUNK_BYTES

# A sync mark follows this in place of a record's length.
_ESCAPE = b"\xff" * 4
_LENGTHS = struct.Struct(">ii")


class Serialized(NamedTuple):
    """These are Writables of one class, each given by its place in the data."""

    data: bytes
    starts: Indexes
    ends: Indexes

    @classmethod
    def back_to_back(cls, data: bytes, lengths: Any) -> Serialized:
        ends = np.cumsum(lengths, dtype=np.int64)
        if np.min(lengths) < 0 or np.max(lengths) > len(data) or ends[-1] != len(data):
            raise OSError("the lengths in a block do not add up")
        return cls(data, ends - lengths, ends)

    def part(self, rows: slice) -> Serialized:
        return Serialized(self.data, self.starts[rows], self.ends[rows])

    def bytes_at(self, places: Indexes) -> Any:
        return np.frombuffer(self.data or b"\0", np.uint8).take(places, mode="clip")

    def numbers(self, dtype: str) -> Any:
        places = self.starts[:, None] + np.arange(np.dtype(dtype).itemsize)
        return self.bytes_at(places).view(f">{dtype}").ravel().astype(dtype)

    def vints(self) -> tuple[Indexes, Indexes]:
        """Return the variable-length integer at each start, and its size."""
        first = self.numbers("i1").astype(np.int64)
        extra = np.where(first < -120, -120 - first, np.maximum(-112 - first, 0))
        numbers = np.where(extra, 0, first)
        for at in range(1, int(extra.max(initial=0)) + 1):
            numbers = np.where(at <= extra, numbers << 8 | self.bytes_at(self.starts + at), numbers)
        return np.where(first < -120, ~numbers, numbers), extra + 1

    def check_sizes(self, sizes: Indexes | int) -> None:
        if (self.ends - self.starts != sizes).any():
            raise OSError("a key or a value has the wrong length for its class")

    def strings(self, lengths: Indexes, prefix: Indexes | int) -> pa.Array:
        self.check_sizes(np.where(lengths < 0, -1, lengths + prefix))
        # Every other string of this array is what lies between two of ours.
        offsets = np.column_stack([self.starts + prefix, self.ends]).astype(np.int32).ravel()
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(self.data)]
        both = pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers)
        return both.take(np.arange(0, len(offsets), 2))


def _fixed(dtype: str, items: Serialized) -> pa.Array:
    items.check_sizes(np.dtype(dtype).itemsize)
    return pa.array(items.numbers(dtype))


def _variable(items: Serialized) -> pa.Array:
    numbers, sizes = items.vints()
    items.check_sizes(sizes)
    return pa.array(numbers)


def _null(items: Serialized) -> pa.Array:
    items.check_sizes(0)
    return pa.nulls(len(items.starts))


class Writable(NamedTuple):
    type: pa.DataType
    # Text stays bytes until it has been checked.
    decode: Callable[[Serialized], pa.Array]


_WRITABLES = {
    "Text": Writable(pa.string(), lambda items: items.strings(*items.vints())),
    "BytesWritable": Writable(pa.binary(), lambda items: items.strings(items.numbers("i4"), 4)),
    "BooleanWritable": Writable(pa.bool_(), lambda items: _fixed("u1", items).cast(pa.bool_())),
    "ByteWritable": Writable(pa.int8(), partial(_fixed, "i1")),
    "ShortWritable": Writable(pa.int16(), partial(_fixed, "i2")),
    "IntWritable": Writable(pa.int32(), partial(_fixed, "i4")),
    "LongWritable": Writable(pa.int64(), partial(_fixed, "i8")),
    "VIntWritable": Writable(pa.int32(), lambda items: _variable(items).cast(pa.int32())),
    "VLongWritable": Writable(pa.int64(), _variable),
    "FloatWritable": Writable(pa.float32(), partial(_fixed, "f4")),
    "DoubleWritable": Writable(pa.float64(), partial(_fixed, "f8")),
    "NullWritable": Writable(pa.null(), _null),
}
_CODECS = {
    "DefaultCodec": "deflate",
    "DeflateCodec": "deflate",
    "GzipCodec": "gzip",
    "BZip2Codec": "bzip2",
    "SnappyCodec": "snappy",
    "Lz4Codec": "lz4",
    "ZStandardCodec": "zstd",
}
# These are the byte offsets of some records, their keys and their values.
Records = tuple[Indexes, Serialized, Serialized]


class Header(NamedTuple):
    key: Writable
    value: Writable
    codec: str | None
    has_blocks: bool
    mark: bytes
    cursor: Cursor


@dataclass(frozen=True)
class WritableBlock(ContainerBlock):
    def pairs(self) -> Pairs:
        fields, absent = self.fields(), pa.nulls(len(self))
        return Pairs(widened(fields.get("key", absent)), fields.get("value", absent))


class SequenceFileInputFormat(SyncMarkInputFormat):
    name = "sequencefile"
    title = "a SequenceFile"
    suffixes = ("seq",)
    signature = rb"SEQ[\x04-\x06]"
    damage = (pa.ArrowException, *DAMAGE)
    block_type = WritableBlock

    @cached_property
    def _header(self) -> Header:
        file = self.at_header()
        if (start := file.read(4)) != b"SEQ\x06":
            is_old = start.startswith(b"SEQ")
            raise OSError(f"it has version {start[3]}, not 6" if is_old else "it lacks the header")
        key, value = (self._known(_text(file), "org.apache.hadoop.io.", _WRITABLES) for _ in "kv")
        is_compressed, has_blocks = map(bool, file.read(2))
        codec = None
        if is_compressed:
            codec = self._known(_text(file), "org.apache.hadoop.io.compress.", _CODECS)
        for _ in range(2 * int.from_bytes(file.read(4))):  # These are the file's metadata.
            _text(file)
        return Header(key, value, codec, has_blocks, _ESCAPE + file.read(SYNC_BYTES), file)

    def _known(self, name: str, package: str, known: dict[str, Any]) -> Any:
        if name.startswith(package) and (found := known.get(name.removeprefix(package))):
            return found
        raise JobError(
            f"{self.split.path} needs the Java class {name!r:.200}, and only Hadoop's "
            f"{', '.join(known)} can be read. Convert it, or leave it out with input.exclude."
        )

    def schema(self) -> pa.Schema:
        with self.naming_damage():
            return pa.schema({"key": self._header.key.type, "value": self._header.value.type})

    def find_start(self, boundary: int) -> int:
        return self.find(self._header.mark, max(boundary, self._header.cursor.at))

    def batches(self) -> Iterator[tuple[Indexes, pa.RecordBatch]]:
        header = self._header
        self.wanted_columns(["key", "value"])
        file = self.at_records(header.cursor)
        runs = _blocks(file, header) if header.has_blocks else _records(file, header)
        for offsets, keys, values in runs:
            sizes = keys.ends - keys.starts + values.ends - values.starts + 16
            for rows in slices_by_size(sizes, len(sizes), CHUNK_BYTES * 3 // 2):
                columns = header.key.decode(keys.part(rows)), header.value.decode(values.part(rows))
                yield offsets[rows], pa.record_batch([*columns], ["key", "value"])

    def problems_in(self, columns: dict[str, pa.Array]) -> dict[int, str]:
        types = {column.name: column.type for column in self.settings.columns}
        problems: dict[int, str] = {}
        for name, writable in (("value", self._header.value), ("key", self._header.key)):
            is_untyped = not types or (name in types and not types[name])
            if writable.type == pa.string() and is_untyped:
                columns[name], errors = convert(columns[name], name, "string")
                advice = "Give it the type bytes in input.columns."
                problems |= {row: f"{why}. {advice}" for row, why in errors.items()}
        return problems


def _records(file: Cursor, header: Header) -> Iterator[Records]:
    """A record is its length, its key's length, its key, and its value, which may be compressed."""
    while file.at < file.end:
        length, _ = _LENGTHS.unpack_from(file.peek(_LENGTHS.size))
        if length == -1:
            file.expect(header.mark)
            continue
        held = file.peek(max(_LENGTHS.size + length, min(CHUNK_BYTES // 2, file.end - file.at)))
        starts, size = _whole_records(held, header.mark, file.at)
        offsets, data = file.at + starts, file.read(size)
        lengths, key_lengths = (Serialized(data, starts + n, starts).numbers("i4") for n in (0, 4))
        if ((key_lengths < 0) | (key_lengths > lengths)).any():
            raise OSError(f"a key has a wrong length after byte {offsets[0]}")
        keys = Serialized(data, starts + 8, starts + 8 + key_lengths)
        values = Serialized(data, keys.ends, keys.starts + lengths)
        if header.codec:
            for rows, content in _decompressed(values, header.codec):
                yield offsets[rows], keys.part(rows), content
        else:
            yield offsets, keys, values


def _whole_records(data: memoryview, mark: bytes, offset: int) -> tuple[Indexes, int]:
    """Return where each whole record starts, and where the last one ends."""
    starts, at, size, lengths_at = [], 0, len(data), _LENGTHS.unpack_from
    while at + 8 <= size:
        if (length := lengths_at(data, at)[0]) >= 0:
            if at + 8 + length > size:
                break
            starts.append(at)
            at += 8 + length
        elif data[at : at + len(mark)] == mark:
            at += len(mark)
        else:
            break
    if not starts:
        raise OSError(f"the record at byte {offset} has a wrong length")
    return np.array(starts), at


def _decompressed(values: Serialized, codec: str) -> Iterator[tuple[slice, Serialized]]:
    parts, size = [], 0
    places = zip(values.starts.tolist(), values.ends.tolist(), strict=True)
    for count, (start, end) in enumerate(places, 1):
        parts.append(decompress_block(values.data[start:end], codec))
        if (size := size + len(parts[-1])) >= CHUNK_BYTES or count == len(values.starts):
            content = Serialized.back_to_back(b"".join(parts), np.array([*map(len, parts)]))
            yield slice(count - len(parts), count), content
            parts, size = [], 0


def _blocks(file: Cursor, header: Header) -> Iterator[Records]:
    """A block is a sync mark, a count, and the compressed lengths and bytes of keys and values."""

    def buffer() -> bytes:
        return decompress_block(file.read(_vint(file)), header.codec or "deflate")

    def writables(count: int) -> Serialized:
        if len(lengths := _lengths(buffer())) != count or not count:
            raise OSError(f"the block at byte {offset} has a wrong count")
        return Serialized.back_to_back(buffer(), lengths)

    while (offset := file.at) < file.end:
        file.expect(header.mark)
        # A writer that was told to sync has left a mark with no block.
        if file.at < file.end and file.peek(1)[0] != _ESCAPE[0]:
            count = _vint(file)
            keys, values = writables(count), writables(count)
            yield np.full(count, offset), keys, values


def _lengths(data: bytes) -> Indexes:
    """Decode variable-length integers that lie back to back."""
    if data.isascii():
        return np.frombuffer(data, np.uint8).astype(np.int64)
    starts, at = [], 0
    while at < len(data):
        starts.append(at)
        at += 1 + _extra_bytes(data[at])
    places = np.array(starts)
    return Serialized(data, places, places).vints()[0]


def _extra_bytes(first: int) -> int:
    return 8 - first % 8 if 0x80 <= first < 0x90 else 0


def _vint(file: Cursor) -> int:
    return int(_lengths(file.read(1 + _extra_bytes(file.peek(1)[0])))[0])


def _text(file: Cursor) -> str:
    return file.read(_vint(file)).decode(errors="replace")
