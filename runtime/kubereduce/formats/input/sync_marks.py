"""Avro files and SequenceFiles repeat a random sync mark, at which they can be split."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import ClassVar

import numpy as np
import pyarrow as pa

from kubereduce.columns import to_python
from kubereduce.columns.arrow_values import printable_values
from kubereduce.columns.buffers import Indexes
from kubereduce.columns.convert import PICKLED, as_field
from kubereduce.formats.block_codecs import MAX_BLOCK_BYTES
from kubereduce.formats.input.batch_format import BatchInputFormat
from kubereduce.formats.input.file_split import FileSplit
from kubereduce.formats.input.format import BadRecord, Block, RowBlock, stream
from kubereduce.formats.input.projection import select
from kubereduce.storage.prefetch import prefetch_map
from kubereduce.storage.store import CHUNK_BYTES

SYNC_BYTES = 16


class Cursor:
    """This reads a stream up to the byte `end`, and believes no length that goes beyond it."""

    def __init__(self, chunks: Iterator[bytes], start: int, end: int) -> None:
        self._chunks, self._held, self._used = chunks, b"", 0
        self.at, self.end = start, end

    def peek(self, size: int) -> memoryview:
        """Return at least the next `size` bytes, without moving on."""
        if not 0 <= size <= min(self.end - self.at, MAX_BLOCK_BYTES):
            fault = "is cut off or damaged" if size > self.end - self.at else "has a wrong length"
            raise EOFError(f"it {fault} near byte {self.at}")
        if (missing := self._used + size - len(self._held)) > 0:
            parts = [self._held[self._used :]]
            while missing > 0:
                if not (chunk := next(self._chunks, b"")):
                    raise EOFError(f"it is cut off near byte {self.at}")
                parts.append(chunk)
                missing -= len(chunk)
            self._held, self._used = b"".join(parts), 0
        return memoryview(self._held)[self._used :]

    def read(self, size: int) -> bytes:
        data = bytes(self.peek(size)[:size])
        self.at, self._used = self.at + size, self._used + size
        return data

    def expect(self, mark: bytes) -> None:
        if self.read(len(mark)) != mark:
            raise OSError(f"it lacks a sync mark at byte {self.at - len(mark)}")


@dataclass(frozen=True)
class ContainerBlock(RowBlock):
    """A column that no Arrow type holds is pickled, as between tasks."""

    def fields(self) -> dict[str, pa.Array]:
        named = zip(self.columns.column_names, self.columns, strict=True)
        return {name: each if each.type == PICKLED else as_field(each) for name, each in named}

    def text_of(self, index: int) -> str:
        row = {}
        for name, column in self.fields().items():
            values = to_python if column.type == PICKLED else printable_values
            [row[name]] = values(column[index : index + 1])
        return str(row)


class SyncMarkInputFormat(BatchInputFormat):
    """The plan reads only the header and a little at each boundary, so it counts no rows."""

    block_type: ClassVar[type[ContainerBlock]]

    @abstractmethod
    def find_start(self, boundary: int) -> int:
        """Return the first byte from this one on at which a split can start, or the file's size."""

    def get_splits(self, boundaries: range) -> list[FileSplit]:
        with self.naming_damage():
            starts = {0, self.find_start(boundaries[0]), self.split.size}
            starts.update(prefetch_map(self.find_start, boundaries[1:], depth=8))
        return [self.split.between(*ends) for ends in pairwise(sorted(starts))]

    def find(self, mark: bytes, start: int) -> int:
        """Return where the mark next is, or the file's size."""
        seen = b""
        for chunk in self._in_steps(start):
            seen = seen[-len(mark) :] + chunk
            start += len(chunk)
            if (found := seen.find(mark)) >= 0:
                return start - len(seen) + found
        return self.split.size

    def at_header(self) -> Cursor:
        """Return a cursor at the file's start. A whole file takes one request in all."""
        chunks = self.chunks() if self.opened else self._in_steps(0)
        return Cursor(chunks, 0, self.split.size)

    def at_records(self, after_header: Cursor) -> Cursor:
        if self.split.is_whole:
            return after_header
        start, end = max(self.split.start, after_header.at), self.split.start + self.split.length
        return Cursor(stream(self.split, start, end), start, end)

    def _in_steps(self, start: int) -> Iterator[bytes]:
        """Little is usually needed, so the first requests are small."""
        starts = (start + step for step in (0, 2**17, 2 * CHUNK_BYTES, self.split.size))
        return chain.from_iterable(stream(self.split, *ends) for ends in pairwise(starts))

    def problems_in(self, columns: dict[str, pa.Array]) -> dict[int, str]:
        """Return the error of each row to set aside, and finish the columns in place."""
        return {}

    def _select(self, numbers: Indexes, batch: pa.RecordBatch) -> Block:
        path = self.split.path
        stored = self.block_type(path, numbers, batch)
        typed = {column.name for column in self.settings.columns if column.type}
        found = {
            name: each if name in typed else batch[name] for name, each in stored.fields().items()
        }
        problems = self.problems_in(found)
        columns, cast_errors = select(found, len(batch), path, self.settings)
        problems = cast_errors | problems
        for row, problem in sorted(problems.items()):
            text = stored.text_of(row)
            self.set_aside(BadRecord(path, stored.position(row), stored.unit, problem, text))
        block = self.block_type(path, numbers, columns)
        return block.take(np.delete(np.arange(len(block)), list(problems))) if problems else block
