"""A JSON file holds one array of records, or records one after another, on lines or not."""

import codecs
import json
from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa

from kubereduce import limits
from kubereduce.errors import JobError
from kubereduce.formats.input.encoding import working_encoding
from kubereduce.formats.input.file_split import FileSplit
from kubereduce.formats.input.format import Block, SampleMask, peek
from kubereduce.formats.input.framing import LINE_END, RawRecords
from kubereduce.formats.input.jsonl import (
    DECODER,
    HEAD_BYTES,
    JsonLinesInputFormat,
    holds_joined_values,
    skip_space,
    values_in,
)
from kubereduce.formats.input.line_reader import MAX_NUMBERED_BYTES
from kubereduce.storage.store import CHUNK_BYTES


class JsonInputFormat(JsonLinesInputFormat):
    """A file of lines is read and split as JSON Lines. Any other is one split."""

    name = "json"
    suffixes = ("json",)

    @cached_property
    def _layout(self) -> str:
        return (
            self._layout_of(peek(self.content(), CHUNK_BYTES)[0])
            if self.split.is_whole
            else "lines"
        )

    def _layout_of(self, head: bytes) -> str:
        if self.settings.record_delimiter:
            return "lines"
        encoding = working_encoding(self.settings.encoding)
        text = head[:CHUNK_BYTES].decode(encoding, "replace").removeprefix("\ufeff")
        if text.startswith("[", skip_space(text, 0)):
            ends = (end for _, end, _ in values_in(text))
            if skip_space(text, next(ends, len(text))) == len(text):
                return "array"
        is_one_long_line = len(head) >= CHUNK_BYTES and not LINE_END.search(text)
        return "values" if is_one_long_line or holds_joined_values(text[:HEAD_BYTES]) else "lines"

    @property
    def is_seekable(self) -> bool:
        return self.is_plain and self._layout == "lines"

    def get_splits(self, boundaries: range) -> list[FileSplit]:
        return super().get_splits(boundaries) if self._layout == "lines" else [self.split]

    def get_splits_by_count(self, records: int) -> list[FileSplit]:
        if self._layout != "lines":
            raise JobError(f"{self.split.path} has no value a line. Remove input.linesPerSplit.")
        return super().get_splits_by_count(records)

    def read(self, mask: SampleMask | None = None) -> Iterator[Block]:
        chunks = self.content(self.split.start, self.split.end)
        if self.split.is_whole:  # Then the layout costs no second request.
            head, chunks = peek(chunks, CHUNK_BYTES)
            self._layout = self._layout_of(head)
        if self._layout == "lines":
            yield from self.blocks(chunks, mask)
            return
        encoding = working_encoding(self.settings.encoding)
        for offsets, texts, rows in _Scanner(chunks, encoding, self).batches(
            self._layout == "array"
        ):
            raw = RawRecords(np.array(offsets), pa.array(texts, pa.binary()))
            decoded = self.decoded(raw.filter(mask(len(raw))) if mask else raw)
            if len(decoded) < len(raw):
                rows = [rows[at] for at in np.searchsorted(raw.offsets, decoded.offsets)]
            yield self.block_of(decoded, rows)

    def parse_one_by_one(self, raw: RawRecords, lines: list[str]) -> tuple[RawRecords, list[Any]]:
        """A line far into the file may hold several values."""
        offsets, texts, encoding = [], [], working_encoding(self.settings.encoding)
        for offset, line in zip(raw.offsets.tolist(), lines, strict=True):
            found = [*values_in(line)] if line.count("{") + line.count("[") > 1 else []
            is_several = len(found) > 1 and skip_space(line, found[-1][1]) == len(line)
            ends = [start for start, _, _ in found[1:]] if is_several else []
            for start, end in zip([0, *ends], [*ends, None], strict=True):
                offsets.append(offset)
                texts.append(line[start:end])
                offset += len(texts[-1].encode(encoding))
        raw = RawRecords(np.array(offsets), pa.array(texts, pa.string()))
        return super().parse_one_by_one(raw, texts)


class _Scanner:
    """Parses values from a stream, and holds little more of its text than the current value."""

    def __init__(self, chunks: Iterator[bytes], encoding: str, file: JsonInputFormat) -> None:
        self._texts = chain(codecs.iterdecode(chunks, encoding, "surrogateescape"), [None])
        self._encoding, self._file = encoding, file
        self._text, self._has_ended = "", False
        # This is a place in the text, and its offset in the file.
        self._at = self._offset = 0

    def batches(self, is_array: bool) -> Iterator[tuple[list[int], list[bytes], list[Any]]]:
        """Yield the offsets, the bytes and the values of the records."""
        offsets: list[int] = []
        texts, rows = [], []
        self._take("\ufeff")
        more = not (self._take("[") and self._take("]")) if is_array else bool(self._next())
        while more:
            self._next()
            offsets.append(self._offset)
            value, text = self._value()
            rows.append(value)
            texts.append(text)
            more = self._take(",") if is_array else bool(self._next())
            if is_array and not (more or self._take("]")):
                self._fail("a comma or the array's end is missing")
            if not more or self._offset - offsets[0] >= CHUNK_BYTES:
                yield offsets, texts, rows
                offsets, texts, rows = [], [], []
        if self._next():
            self._fail(
                "more follows its array; if each line is a record, set input.format to jsonl"
            )

    def _next(self) -> str:
        """Pass any white space, and return the character after it, or nothing at the end."""
        while True:
            start, self._at = self._at, skip_space(self._text, self._at)
            self._offset += self._at - start
            if self._at < len(self._text) or not self._read_on():
                return self._text[self._at : self._at + 1]

    def _take(self, character: str) -> bool:
        if found := self._next() == character:
            self._pass_to(self._at + 1)
        return found

    def _pass_to(self, end: int) -> bytes:
        data = self._text[self._at : end].encode(self._encoding, "surrogateescape")
        self._at, self._offset = end, self._offset + len(data)
        return data

    def _value(self) -> tuple[Any, bytes]:
        while True:
            # Near the end of the text at hand, a number may go on and an error may be none.
            try:
                value, end = DECODER.raw_decode(self._text, self._at)
                if end < len(self._text) - 16 or self._has_ended:
                    return value, self._pass_to(end)
            except json.JSONDecodeError as error:
                is_cut = error.pos > len(self._text) - 16 or error.msg.startswith("Unterminated")
                if self._has_ended or not is_cut:
                    self._pass_to(error.pos)
                    self._fail(error.msg.removesuffix(" at").removesuffix(" starting"))
            except (ValueError, RecursionError) as error:
                self._fail(str(error))
            self._read_on()

    def _read_on(self) -> bool:
        """Double the text at hand, so that a long value is parsed only a few times."""
        parts = [self._text[self._at :]]
        if (wanted := len(parts[0])) > limits.MAX_RECORD_BYTES:
            self._fail(f"a value has more than {limits.MAX_RECORD_BYTES // 2**20} MiB, the limit")
        wanted = min(wanted, limits.MAX_RECORD_BYTES - wanted)
        while wanted >= 0 and not self._has_ended:
            parts.append(next(self._texts) or "")
            wanted, self._has_ended = wanted - len(parts[-1]), not parts[-1]
        self._text, self._at = "".join(parts), 0
        return len(self._text) > len(parts[0])

    def _line_start(self) -> int:
        start = offset = 0
        for chunk in self._file.content(0, min(self._offset, MAX_NUMBERED_BYTES)):
            if (end := max(chunk.rfind(b"\n"), chunk.rfind(b"\r"))) >= 0:
                start = offset + end + 1
            offset += len(chunk)
        return start if self._offset < MAX_NUMBERED_BYTES else self._offset

    def _fail(self, reason: str) -> NoReturn:
        """No record can be set aside here, since nothing tells where the next one starts."""
        raise JobError(
            f"{self._file.split.path} is cut off or not JSON at byte {self._offset} "
            f"({self._file.line_label(self._line_start())}{reason}). "
            "Correct it, or leave it out with input.exclude."
        )
