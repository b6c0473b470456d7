"""Text, CSV and JSON Lines share this format, which finds, decodes and rejects their records."""

import os
from abc import abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from operator import itemgetter
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from kubereduce import limits
from kubereduce.columns import Pairs
from kubereduce.columns.buffers import Indexes, Mask
from kubereduce.errors import JobError
from kubereduce.formats.compression import naming_damage
from kubereduce.formats.input.bzip2_blocks import read_blocks
from kubereduce.formats.input.encoding import decode, needs_transcoding, transcode, working_encoding
from kubereduce.formats.input.file_split import FileSplit
from kubereduce.formats.input.format import BadRecord, Block, InputFormat, SampleMask, stream
from kubereduce.formats.input.framing import (
    LINE_END,
    Delimited,
    Framing,
    Lines,
    RawRecords,
    frame_records,
    line_framing,
)
from kubereduce.formats.input.signatures import refuse_binary, refuse_wide_text
from kubereduce.storage.prefetch import prefetch_map
from kubereduce.storage.store import CHUNK_BYTES


def _transcoded(chunks: Iterator[bytes], path: str, encoding: str) -> Iterator[bytes]:
    try:
        yield from transcode(chunks, encoding)
    except UnicodeError as error:
        raise JobError(f"{path} is not {encoding} ({error}). Set input.encoding.") from None


def clip(chunks: Iterable[bytes], start: int, end: int | None = None) -> Iterator[bytes]:
    at = 0
    for chunk in chunks:
        if kept := chunk[max(0, start - at) : None if end is None else end - at]:
            yield kept
        at += len(chunk)
        if end is not None and at >= end:
            return


# A line's number costs a read of all that is before it.
MAX_NUMBERED_BYTES = 2**28


@dataclass(frozen=True)
class _MultilineBlock(Block):
    """In this block one record may really be several, and then it must not be set aside."""

    parsed: Block
    check: Callable[[int], str | None]

    def records(self) -> tuple[list[Any], list[Any]]:
        return self.parsed.records()

    def pairs(self) -> Pairs:
        return self.parsed.pairs()

    def batch(self) -> pa.RecordBatch:
        return self.parsed.batch()

    def beyond_python(self) -> dict[int, tuple[str, str]]:
        return self.parsed.beyond_python()

    def take(self, rows: Indexes) -> Block:
        return replace(self, positions=self.positions[rows], parsed=self.parsed.take(rows))

    def objection(self, position: int) -> str | None:
        return self.check(position)


class LineInputFormat(InputFormat):
    """A subclass defines `parse`, and `framing` if something other than a line is a record."""

    decodes: ClassVar[bool] = True

    @cached_property
    def framing(self) -> Framing:
        return line_framing(self.settings)

    @property
    def first_record(self) -> int:
        return 0

    @abstractmethod
    def parse(self, raw: RawRecords) -> Block:
        """Return the block of these records, less those that are passed to `reject`."""

    def check_start(self, head: bytes) -> None:
        settings = self.settings
        if not (needs_transcoding(settings.encoding) or "\0" in (settings.record_delimiter or "")):
            refuse_wide_text(head, self.split.path)
            if self.decodes:
                refuse_binary(head, self.split.path, settings.encoding)

    def content(self, start: int = 0, end: int | None = None) -> Iterator[bytes]:
        """Return this range of the file's text, in its working encoding."""
        if self.is_plain and (start or end is not None):
            return stream(self.split, start, end)
        if self.split.payload and start >= self.split.payload[1]:
            bit, offset = self.split.payload
            blocks = (data for _, data in self._bzip2_blocks(bit))
            return clip(blocks, start - offset, None if end is None else end - offset)
        chunks, encoding = self.chunks(), self.settings.encoding
        if needs_transcoding(encoding):
            chunks = _transcoded(chunks, self.split.path, encoding)
        return clip(chunks, start, end)

    def read(self, mask: SampleMask | None = None) -> Iterator[Block]:
        return self.blocks(self.content(self.split.start, self.split.end), mask)

    def blocks(self, chunks: Iterator[bytes], mask: SampleMask | None) -> Iterator[Block]:
        for raw in self.raw_records(chunks):
            block = self.parse(raw.filter(mask(len(raw))) if mask else raw)
            if self.framing.is_multiline:
                objection = partial(self._objection, raw)
                block = _MultilineBlock(block.path, block.positions, block, objection)
            yield block

    def sample(self, mask: SampleMask) -> Iterator[tuple[Block, float]]:
        return ((block, 1 / mask.share) for block in self.read(mask))

    def raw_records(self, chunks: Iterator[bytes]) -> Iterator[RawRecords]:
        return frame_records(chunks, self.split.start, self.framing, self.split.path)

    def raw_records_from(self, start: int) -> Iterator[RawRecords]:
        """Yield the records from this one to the file's end."""
        return frame_records(self.content(start), start, self.framing, self.split.path)

    @property
    def is_plain(self) -> bool:
        return self.split.codec == "none" and not needs_transcoding(self.settings.encoding)

    @property
    def is_seekable(self) -> bool:
        return self.is_plain

    def get_splits(self, boundaries: range) -> list[FileSplit]:
        if self.split.codec == "bzip2" and not needs_transcoding(self.settings.encoding):
            with suppress(JobError):  # A mapper of the whole file will say if it is really damaged.
                return self._split_bzip2(boundaries.step)
        return self._split_at(self._record_starts(boundaries) if self.is_seekable else [])

    def _split_bzip2(self, step: int) -> list[FileSplit]:
        """A split's payload is the first bit of a block, and the offset of that block's content.

        Records are keyed by such offsets, and only decompressing all before a block gives them.
        """
        blocks: list[tuple[int, int]] = []
        size = 0

        def contents() -> Iterator[bytes]:
            nonlocal size
            for bit, data in self._bzip2_blocks(0, min(8, os.cpu_count() or 1)):
                blocks.append((bit, size))
                size += len(data)
                yield from (data[at : at + CHUNK_BYTES] for at in range(0, len(data), CHUNK_BYTES))

        splits, first = [self.split], self.first_record
        boundary = step
        for raw in frame_records(clip(contents(), first), first, self.framing, self.split.path):
            start = int(raw.offsets[-1])
            bit, _ = block = blocks[bisect_right(blocks, start, key=itemgetter(1)) - 1]
            if bit // 8 >= boundary and start > max(first, splits[-1].start):
                splits[-1:] = splits[-1]._replace(end=start), self.split.between(start, None)
                splits[-1], boundary = splits[-1]._replace(payload=block), bit // 8 + step
        return [*splits[:-1], splits[-1]._replace(end=size)]

    def _bzip2_blocks(self, first_bit: int, threads: int = 1) -> Iterator[tuple[int, bytes]]:
        with naming_damage(self.split.path, "bzip2"):
            yield from read_blocks(stream(self.split, first_bit // 8), first_bit, threads)

    def get_splits_by_count(self, records: int) -> list[FileSplit]:
        starts: list[int] = []
        seen = 0
        for raw in self.raw_records_from(self.first_record):
            starts += raw.offsets[-seen % records if seen else records :: records].tolist()
            seen += len(raw)
            if len(starts) > limits.MAX_MAPS:
                break
        return self._split_at(starts)

    def _split_at(self, starts: Iterable[int]) -> list[FileSplit]:
        bounds: list[int | None] = [0, *starts, None]
        return [self.split.between(start or 0, end) for start, end in pairwise(bounds)]

    def _record_starts(self, boundaries: range) -> Iterator[int]:
        """Return for each boundary the start of a record soon after it, or else the file's end."""
        # Where the probes around the boundaries would overlap, one scan of the file costs less.
        lookaround_sizes = [
            size for size in self.framing.lookaround_sizes if 2 * size <= boundaries.step
        ]
        last, scan, scanned = self.first_record, None, np.array([-1])
        guesses = prefetch_map(
            partial(self._start_near, lookaround_sizes=lookaround_sizes), boundaries, depth=4
        )
        for boundary, guess in zip(
            boundaries, guesses if lookaround_sizes else [None] * len(boundaries), strict=True
        ):
            if boundary > last and guess is not None:
                last, scan = guess, None
            elif boundary > last:
                scan = scan or (raw.offsets for raw in self.raw_records_from(last))
                while scanned[-1] < boundary:
                    scanned = next(scan, np.array([self.split.size]))
                last = int(scanned[np.searchsorted(scanned, boundary)])
            yield last

    def _start_near(self, boundary: int, lookaround_sizes: list[int]) -> int | None:
        for size in lookaround_sizes:
            start = max(self.first_record, boundary - size)
            ends = self.framing.ends_in_probe(
                self.probe(start, boundary + size),
                is_widest=size == self.framing.lookaround_sizes[-1],
            )
            if len(later := ends[ends >= boundary - start]):
                return start + int(later[0])
        return None

    def sample_at(self, start: int, end: int) -> tuple[Block, int] | None:
        start = max(self.first_record, start)
        for size in (2**12, 2**16, 2**20, 2**24):  # Long records need a larger probe.
            probe = self.probe(start, min(start + size, end))
            if len(ends := self.framing.ends_in_probe(probe, is_widest=True)) > 1:
                raw = RawRecords(ends[:-1] + start, self.framing.records(bytearray(probe), ends))
                return self.parse(raw), int(ends[-1] - ends[0])
        return None

    def probe(self, start: int, end: int) -> bytes:
        return b"".join(stream(self.split, start, end))

    def decoded(self, raw: RawRecords) -> RawRecords:
        """Return the records as strings, less those that had to be set aside."""
        texts, errors = decode(raw.records, self.settings.encoding)
        problems = {row: self._not_text(raw, row, error) for row, error in errors.items()}
        return RawRecords(raw.offsets, texts).filter(self.reject(raw, problems))

    def _not_text(self, raw: RawRecords, row: int, error: UnicodeDecodeError) -> str:
        byte = f"byte 0x{error.object[error.start]:02x} at offset "
        byte += str(raw.offsets[row] + error.start)
        what = "some of it" if needs_transcoding(self.settings.encoding) else byte
        return f"{what} is not {self.settings.encoding}. Set input.encoding to the file's encoding."

    def reject(self, raw: RawRecords, problems: Mapping[int, str]) -> Mask:
        """Set these rows aside, and tell which are left."""
        keep = np.ones(len(raw), np.bool_)
        for row, problem in sorted(problems.items()):
            keep[row] = False
            path, offset = self.split.path, int(raw.offsets[row])
            if objection := self._objection(raw, offset):
                raise JobError(f"{problem}\n{objection}", place=f"{path} at byte {offset}")
            # A job that allows no bad records ends here, so this happens once.
            if not self.settings.max_bad_records:
                problem = self.line_label(offset) + problem
            self.set_aside(BadRecord(path, offset, "byte", problem, self._text_at(raw, offset)))
        return keep

    def why_several_records(self, text: str) -> str | None:
        """Return advice if this record of several lines may be several records, or else None."""
        if not (isinstance(self.framing, Delimited) and self.settings.record_delimiter):
            return None
        if self.framing.is_absent:
            return (
                "The file holds no input.recordDelimiter, so check that setting. To read each "
                "file as one record, set input.format to files."
            )
        if LINE_END.sub("\n", self.settings.record_delimiter) in LINE_END.sub("\n", text):
            return "It holds input.recordDelimiter with other line ends, so check that setting."
        return None

    def _objection(self, raw: RawRecords, offset: int) -> str | None:
        """Say why the record at this offset cannot be set aside, if that could hide others."""
        if not self.framing.is_multiline:
            return None
        text = self._text_at(raw, offset)
        lines = 1 + len(LINE_END.findall(text.strip()))
        if lines == 1 or not (advice := self.why_several_records(text)):
            return None
        return (
            f"{self.line_label(offset)}this record spans {lines:,} lines, which may be records of "
            f"their own, so it cannot be set aside. {advice}"
        )

    def _text_at(self, raw: RawRecords, offset: int) -> str:
        text = raw.records[int(np.searchsorted(raw.offsets, offset))].as_py()
        if isinstance(text, bytes):
            text = text.decode(working_encoding(self.settings.encoding), "backslashreplace")
        return text.rstrip("\r\n")

    def line_label(self, offset: int) -> str:
        """Return a prefix such as `line 7: ` for a message, or nothing far into a large file."""
        if offset >= MAX_NUMBERED_BYTES:
            return ""
        lines = frame_records(self.content(0, offset), 0, Lines(), self.split.path)
        return f"line {1 + sum(map(len, lines))}: "
