"""Avro container files split by block, and fastavro decodes their records."""

import io
import json
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from kubereduce.columns import PICKLED, Pairs, dicts_of, to_python
from kubereduce.columns.buffers import Indexes
from kubereduce.columns.convert import pickled
from kubereduce.errors import JobError
from kubereduce.formats.block_codecs import raw_deflate, raw_snappy
from kubereduce.formats.compression import DAMAGE, decompress_block
from kubereduce.formats.input.avro_schema import AvroSchema, far_time_in
from kubereduce.formats.input.format import Block
from kubereduce.formats.input.sync_marks import (
    SYNC_BYTES,
    ContainerBlock,
    Cursor,
    SyncMarkInputFormat,
)
from kubereduce.formats.type_inference import NoCommonTypeError, infer_column
from kubereduce.storage.store import CHUNK_BYTES

# A record's key is this times its block's byte offset, plus its number in the block. Its number in
# the file would make the plan read every block.
_KEYS_A_BYTE = 10**6
# Avro stores most values in few bytes, so this much is about a megabyte once it is decoded.
_BATCH_BYTES = CHUNK_BYTES // 2
_BATCH_ROWS = 2**14


def _snappy(data: bytes) -> bytes:
    if zlib.crc32(content := raw_snappy(data[:-4])) != int.from_bytes(data[-4:]):
        raise OSError("a block has the wrong checksum")
    return content


_CODECS: dict[str, Callable[[bytes], bytes]] = {
    "null": bytes,
    "deflate": raw_deflate,
    "snappy": _snappy,
    "bzip2": partial(decompress_block, codec="bzip2"),
    "xz": partial(decompress_block, codec="xz"),
    "zstandard": partial(decompress_block, codec="zstd"),
}


class Header(NamedTuple):
    schema: AvroSchema
    decompress: Callable[[bytes], bytes]
    mark: bytes
    cursor: Cursor


@dataclass(frozen=True)
class AvroBlock(ContainerBlock):
    def position(self, index: int) -> int:
        return super().position(index) // _KEYS_A_BYTE

    def pairs(self) -> Pairs:
        fields = self.fields()
        return Pairs(pa.array(self.positions), dicts_of([*fields.values()], [*fields]))

    def batch(self) -> pa.RecordBatch:
        columns = {}
        for name, column in self.fields().items():
            try:
                columns[name] = infer_column(column)
            except NoCommonTypeError as error:
                raise JobError(
                    f"{self.path} cannot go to batch_mapper: the column {name!r} holds {error}. "
                    "Type it or leave it out with input.columns, or use mapper."
                ) from None
        return pa.record_batch(columns)


@dataclass(frozen=True)
class ValueBlock(AvroBlock):
    """The file holds values that are not records, and the mapper gets them as they are."""

    def pairs(self) -> Pairs:
        return Pairs(pa.array(self.positions), self.fields()["value"])


class AvroInputFormat(SyncMarkInputFormat):
    name = "avro"
    title = "Avro"
    suffixes = ("avro",)
    signature = rb"Obj\x01.*?(\x16avro\.schema|\x14avro\.codec)"
    damage = (pa.ArrowException, *DAMAGE)
    block_type = AvroBlock

    @cached_property
    def _header(self) -> Header:
        file, metadata = self.at_header(), {}
        if file.read(4) != b"Obj\x01":
            raise OSError("it lacks the header")
        while count := _long(file):
            if count < 0:
                _long(file)  # This is the size of the entries.
            for _ in range(abs(count)):
                name = file.read(_long(file))
                metadata[name] = file.read(_long(file))
        codec = metadata.get(b"avro.codec", b"null").decode(errors="replace")
        if codec not in _CODECS:
            raise OSError(f"it has the codec {codec!r:.80}, and not one of {', '.join(_CODECS)}")
        with _decoding("its schema"):
            schema = AvroSchema(json.loads(metadata[b"avro.schema"]))
        return Header(schema, _CODECS[codec], file.read(SYNC_BYTES), file)

    def schema(self) -> pa.Schema:
        with self.naming_damage():
            types = self._header.schema.types
        return pa.schema(
            {name: pa.null() if each is None else each for name, each in types.items()}
        )

    def find_start(self, boundary: int) -> int:
        found = self.find(self._header.mark, max(boundary, self._header.cursor.at))
        return min(found + SYNC_BYTES, self.split.size)

    def batches(self) -> Iterator[tuple[Indexes, pa.RecordBatch]]:
        types = self._header.schema.types
        names = self.wanted_columns([*types]) or [*types]
        regular = pa.struct({name: types[name] for name in names if types[name] is not None})
        for keys, rows in self._rows():
            with _decoding(f"a block from byte {keys[0] // _KEYS_A_BYTE} on"):
                found = dict(zip(regular.names, pa.array(rows, regular).flatten(), strict=True))
                for name in set(names) - set(found):
                    found[name] = pickled([row[name] for row in rows])
            yield keys, pa.record_batch({name: found[name] for name in names})

    def _rows(self) -> Iterator[tuple[Indexes, list[Any]]]:
        """Join small blocks, and divide large ones."""
        header = self._header
        file = self.at_records(header.cursor)
        keys, rows, held = [], [], 0
        while (offset := file.at) < file.end:
            count, stored = _long(file), file.read(_long(file))
            file.expect(header.mark)
            key = offset * _KEYS_A_BYTE
            for some, size in _decode(header.decompress(stored), count, header.schema, offset):
                keys.append(np.arange(key, key := key + len(some)))
                rows += some
                if (held := held + size) >= _BATCH_BYTES or len(rows) >= _BATCH_ROWS:
                    yield np.concatenate(keys), rows
                    keys, rows, held = [], [], 0
        if rows:
            yield np.concatenate(keys), rows

    def problems_in(self, columns: dict[str, pa.Array]) -> dict[int, str]:
        return {
            row: f"{name!r} holds {time}, but Python's years go from 1 to 9999."
            for name, column in reversed(columns.items())
            if column.type == PICKLED and self._header.schema.has_python_times
            for row, time in enumerate(map(far_time_in, to_python(column)))
            if time
        }

    def _select(self, numbers: Indexes, batch: pa.RecordBatch) -> Block:
        block = super()._select(numbers, batch)
        if self._header.schema.is_record or self.settings.columns:
            return block
        assert isinstance(block, AvroBlock)
        return ValueBlock(block.path, block.positions, block.columns)


def _decode(
    data: bytes, count: int, schema: AvroSchema, offset: int
) -> Iterator[tuple[list[Any], int]]:
    """Yield a block's records, some at a time, and how many bytes they took."""
    from fastavro import schemaless_reader, schemaless_writer

    with _decoding(f"the block at byte {offset}"):
        # Only a record of nothing but nulls takes no bytes.
        if not 0 <= count <= max(len(data), _KEYS_A_BYTE):
            raise ValueError(f"it claims {count:,} records")
        if 0 < count <= _BATCH_ROWS and len(data) <= _BATCH_BYTES:
            # With its count before it and a zero after it, a block is an array, read in one call.
            schemaless_writer(file := io.BytesIO(), "long", count)
            file = io.BytesIO(data := file.getvalue() + data + b"\0")
            rows: Any = schemaless_reader(file, schema.rows)
            if len(rows["rows"]) != count:
                raise ValueError("it is longer than its records")
            yield rows["rows"], len(data)
        else:
            file, rows, start = io.BytesIO(data), [], 0
            for left in reversed(range(count)):
                rows.append(schemaless_reader(file, schema.row))
                if not left or len(rows) == _BATCH_ROWS or file.tell() - start >= _BATCH_BYTES:
                    yield rows, file.tell() - start
                    rows, start = [], file.tell()
        if file.tell() != len(data):
            raise ValueError("it is longer than its records")


@contextmanager
def _decoding(what: str) -> Iterator[None]:
    """fastavro has no error of its own for bad data, and raises whichever Python does."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        raise OSError(f"{what} is damaged: {type(error).__name__}: {error!s:.200}") from None


def _long(file: Cursor) -> int:
    number = 0
    for shift in range(0, 64, 7):
        [byte] = file.read(1)
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number >> 1 ^ -(number & 1)
    raise OSError(f"it has a wrong number at byte {file.at}")
