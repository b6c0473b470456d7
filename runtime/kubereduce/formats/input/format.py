"""An input format turns a file into blocks of records."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from kubereduce.columns import Pairs, from_arrow, to_python
from kubereduce.columns.arrow_values import printable_values, rows_beyond_python
from kubereduce.columns.buffers import Indexes, Mask
from kubereduce.columns.convert import unwrapped
from kubereduce.errors import JobError
from kubereduce.formats.compression import decompress
from kubereduce.formats.input.file_split import FileSplit
from kubereduce.spec.io import Input
from kubereduce.storage import store_for

Unit = Literal["byte", "row"]
GOLDEN_RATIO = (5**0.5 - 1) / 2


class BadRecord(NamedTuple):
    path: str
    position: int
    unit: Unit
    error: str
    text: str


SetAside = Callable[[BadRecord], None]

# This has the byte up to which each file was last fetched.
_fetched_to: dict[str, int] = {}


@dataclass(frozen=True)
class Block(ABC):
    """A block holds some records of one file, and gives them in each form that a job may want."""

    unit: ClassVar[Unit] = "byte"

    path: str
    positions: Indexes

    def __len__(self) -> int:
        return len(self.positions)

    def position(self, index: int) -> int:
        return int(self.positions[index])

    def records(self) -> tuple[list[Any], list[Any]]:
        pairs = self.pairs()
        return to_python(pairs.keys), to_python(pairs.values)

    def take(self, rows: Indexes) -> Block:
        return _TakenBlock(self.path, self.positions[rows], self, rows)

    def beyond_python(self) -> dict[int, tuple[str, str]]:
        """Return the problem and the text of each record that only a batch can hold."""
        return {}

    def whole_record(self, index: int, value: Any) -> Any:
        """Return a record's value with the fields that were not read."""
        return value

    def objection(self, position: int) -> str | None:
        """Return why this bad record must fail the job: it may really be several records."""
        return None

    @abstractmethod
    def pairs(self) -> Pairs: ...

    @abstractmethod
    def batch(self) -> pa.RecordBatch: ...


@dataclass(frozen=True)
class PairBlock(Block):
    """Records that are a key and a value, each of one column."""

    columns: pa.RecordBatch

    def pairs(self) -> Pairs:
        return Pairs(*self.columns.columns)

    def batch(self) -> pa.RecordBatch:
        return self.columns


@dataclass(frozen=True)
class RowBlock(Block):
    """Rows of named columns, keyed by their positions."""

    columns: pa.RecordBatch

    def pairs(self) -> Pairs:
        rows = from_arrow(self.columns.to_struct_array(), keep_types=True)
        return Pairs(pa.array(self.positions), rows)

    def batch(self) -> pa.RecordBatch:
        if not any(isinstance(dtype, pa.OpaqueType) for dtype in self.columns.schema.types):
            return self.columns
        return pa.record_batch([*map(unwrapped, self.columns)], self.columns.column_names)

    def take(self, rows: Indexes) -> Block:
        return replace(self, positions=self.positions[rows], columns=self.columns.take(rows))

    def beyond_python(self) -> dict[int, tuple[str, str]]:
        found = {}
        for name, column in zip(self.columns.column_names, self.columns, strict=True):
            for row in rows_beyond_python(column):
                [time] = printable_values(column[row : row + 1])
                problem = (
                    f"{name!r} holds {time!s:.80}, beyond Python's years 1 to 9999 or its clock."
                )
                found[row] = problem, self.text_of(row)
        return found

    def text_of(self, index: int) -> str:
        return str(printable_values(self.columns[index : index + 1].to_struct_array())[0])


@dataclass(frozen=True)
class _TakenBlock(Block):
    whole: Block
    rows: Indexes

    def pairs(self) -> Pairs:
        return self.whole.pairs().take(self.rows)

    def batch(self) -> pa.RecordBatch:
        return self.whole.batch().take(self.rows)


class SampleMask:
    """Picks a share of the records, spread evenly over however many blocks they come in."""

    def __init__(self, share: float) -> None:
        self.share, self._seen = share, 0

    def __call__(self, count: int) -> Mask:
        self._seen += count
        return np.arange(self._seen - count, self._seen) * GOLDEN_RATIO % 1 < self.share


@dataclass
class InputFormat(ABC):
    """This splits, reads and samples one file. A format must define only `name` and `read`."""

    name: ClassVar[str]
    # Files with these suffixes have this format unless the job names another.
    suffixes: ClassVar[tuple[str, ...]] = ()
    # A file has this format, whatever its name, if this regular expression matches its start.
    signature: ClassVar[bytes | None] = None
    # A job cannot ask for an internal format by name.
    is_internal: ClassVar[bool] = False
    # Whether the format takes any file as it is stored, with no look at what the file holds.
    reads_any_file: ClassVar[bool] = False
    # Whether several small files may share a mapper.
    combines_files: ClassVar[bool] = True
    # Whether `sample` is so cheap that it can be called for every file.
    stores_a_sample: ClassVar[bool] = False

    split: FileSplit
    settings: Input
    set_aside: SetAside = lambda record: None
    # This is the whole file's content, if reading it has begun.
    opened: Iterator[bytes] | None = None
    # The job looks at no other fields of a record, so the format need not read them.
    used_fields: frozenset[str] | None = None
    # A format that knows the numbers of the split's rows sets this as it begins to read.
    rows: range | None = None

    @abstractmethod
    def read(self) -> Iterator[Block]:
        """Yield the split's records in blocks of about a megabyte."""

    def progress(self, block: Block) -> float:
        """Return the share of the split that has been read when this block has."""
        if self.rows:
            return (int(block.positions[-1]) + 1 - self.rows.start) / len(self.rows)
        split = self.split
        fetched = _fetched_to.get(split.path, 0)
        # The range of a compressed file counts bytes of its content.
        if not split.is_whole and block.unit == "byte":
            fetched = fetched if split.codec == "none" else int(block.positions[-1])
        return (fetched - split.start) / max(1, split.length)

    def chunks(self) -> Iterator[bytes]:
        """Return the whole file's content, decompressed."""
        opened, self.opened = self.opened, None
        return opened or decompress(stream(self.split), self.split.path, self.split.codec)

    def used_columns(self, names: list[str]) -> list[str] | None:
        """Return some columns that are enough for the job, or None if it needs all."""
        # A bad record is kept whole.
        if self.used_fields is None or self.settings.max_bad_records:
            return None
        return [name for name in names if name in self.used_fields] or names[:1]

    def check_start(self, head: bytes) -> None:  # noqa: B027
        """Refuse a file whose content starts like this, if it cannot have this format."""

    def schema(self) -> pa.Schema | None:
        """Return the file's columns and their types, if it declares them."""
        return None

    def has_records(self) -> bool:
        """Return False for a file that no mapper needs to open."""
        if not self.split.size and (self.signature or self.split.codec != "none"):
            raise empty_file_error(self.split.path)
        return self.split.size > 0

    def get_splits(self, boundaries: range) -> list[FileSplit]:
        """Split the file as near to these bytes as its records allow."""
        return [self.split]

    def get_splits_by_count(self, records: int) -> list[FileSplit]:
        """Split the file after every so many records."""
        raise JobError(f"{self.split.path} has no lines. Remove input.linesPerSplit.")

    @property
    def is_seekable(self) -> bool:
        """Say whether reading can start at any byte, so that `sample_at` works."""
        return False

    def sample_at(self, start: int, end: int) -> tuple[Block, int] | None:
        """Return some records from `start` on and their length, reading no further than `end`."""
        raise NotImplementedError

    def sample(self, mask: SampleMask) -> Iterator[tuple[Block, float]]:
        """Yield a share of the records, with how many records each of them stands for."""
        for block in self.read():
            yield block.take(np.flatnonzero(mask(len(block)))), 1 / mask.share


def empty_file_error(path: str) -> JobError:
    return JobError(
        f"{path} is damaged: it has 0 bytes, and even an empty file of its kind has some. "
        "Replace it, or leave it out with input.exclude."
    )


def stream(split: FileSplit, start: int = 0, end: int | None = None) -> Iterator[bytes]:
    """Yield the stored bytes of a split's file from `start` to `end`."""
    end = split.size if end is None else min(end, split.size)
    if start < end:
        for chunk in store_for(split.path).stream(split.path, start, end, split.version):
            _fetched_to[split.path] = start = start + len(chunk)
            yield chunk


def peek(chunks: Iterator[bytes], size: int = 2**16) -> tuple[bytes, Iterator[bytes]]:
    """Return at least the first `size` bytes of a stream, and the whole stream."""
    seen = []
    while size > 0 and (chunk := next(chunks, None)) is not None:
        seen.append(chunk)
        size -= len(chunk)
    return b"".join(seen), chain(seen, chunks)
