"""CSV gives rows of strings as they were typed, named by each file's own header."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from functools import cached_property
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kubereduce.columns.buffers import (
    Mask,
    bounds_of,
    bytes_of,
    holds_any,
    mask_of,
)
from kubereduce.errors import JobError
from kubereduce.formats.casting import arrow_type
from kubereduce.formats.input.csv_dialect import CsvDialect, read_dialect
from kubereduce.formats.input.csv_escapes import doubtful_escape, may_be_escaped
from kubereduce.formats.input.csv_rows import (
    SET_ESCAPE,
    STRAY_QUOTE,
    CsvRows,
    EscapedRows,
    PlainRows,
    may_be_several_rows,
    misquoted,
)
from kubereduce.formats.input.format import Block, RowBlock
from kubereduce.formats.input.framing import (
    Framing,
    RawRecords,
    frame_records,
)
from kubereduce.formats.input.line_reader import LineInputFormat, clip
from kubereduce.formats.input.projection import select

_CHECK_SETTINGS = (
    "Check its quotes and input.csv.delimiter, or set input.csv.skipRows if there is a title "
    "above the header."
)


class CsvInputFormat(LineInputFormat):
    name = "csv"
    suffixes = ("csv", "tsv")

    @cached_property
    def dialect(self) -> CsvDialect:
        return read_dialect(self.content(), self.split.path, self.settings)

    @cached_property
    def framing(self) -> Framing:
        syntax = self.dialect.syntax
        if not (syntax.quoting or syntax.escape):
            return PlainRows()
        return (EscapedRows if syntax.escape else CsvRows)(syntax, self.split.path, self.line_label)

    @property
    def first_record(self) -> int:
        return self.dialect.first_record

    def raw_records(self, chunks: Iterator[bytes]) -> Iterator[RawRecords]:
        if self.split.is_whole:  # Then the header costs no second request.
            seen: list[bytes] = []
            self.dialect = read_dialect(_noting(chunks, seen), self.split.path, self.settings)
            chunks = chain(seen, chunks)
        start = max(self.split.start, self.first_record)
        rows = clip(chunks, start - self.split.start)
        return frame_records(rows, start, self.framing, self.split.path)

    def parse(self, raw: RawRecords) -> Block:
        whole = raw = self.decoded(raw)
        if doubt := doubtful_escape(raw.records, self.dialect.syntax, self.settings.csv):
            raise self._error_at(int(raw.offsets[doubt[0]]), doubt[1])
        raw = raw.filter(~self._blank(raw.records))
        raw = self._without_malformed(raw, self._misquoted(raw.records), whole)
        if not len(raw):
            return RowBlock(self.split.path, raw.offsets, pa.record_batch({}))
        fields, problems = self._split_fields(raw.records)
        raw = self._without_malformed(raw, problems, whole)
        named = {name: fields[at] for at, name in self._used.items() if name}
        named |= {name: self._with_nulls(named[name]) for name in self._typed & named.keys()}
        columns, problems = select(named, len(raw), self.split.path, self.settings)
        for at in fields.keys() - (at for at, name in self._used.items() if name):
            filled = mask_of(pc.not_equal(pc.utf8_trim_whitespace(fields[at]), ""))
            problem = f"its field {at + 1} has no name in the header. {_CHECK_SETTINGS}"
            problems |= dict.fromkeys(np.flatnonzero(filled).tolist(), problem)
        keep = self.reject(raw, problems)
        columns = columns.filter(keep) if problems else columns
        return RowBlock(self.split.path, raw.offsets[keep], columns)

    def why_several_records(self, text: str) -> str | None:
        if may_be_several_rows(text, self.dialect.syntax, len(self.dialect.names)):
            return f"{STRAY_QUOTE} If it is one row, correct it or remove it."
        return None

    def _without_malformed(
        self, raw: RawRecords, problems: dict[int, str], whole: RawRecords
    ) -> RawRecords:
        """Set these rows aside, unless escapes may be the cause: those spoil other rows too."""
        for row in sorted(problems) if self.settings.csv.escape is None else ():
            offset = int(raw.offsets[row])
            text = raw.records[row].as_py()
            if self._follows_backslash(offset, whole) or may_be_escaped(text, self.dialect.syntax):
                problem = "a backslash in or just before this malformed row may be an escape."
                raise self._error_at(offset, f"{problem} {SET_ESCAPE}")
        return raw.filter(self.reject(raw, problems))

    def _follows_backslash(self, offset: int, raw: RawRecords) -> bool:
        if row := int(np.searchsorted(raw.offsets, offset)):
            before = raw.records[row - 1].as_py().encode()
        else:
            before = b"".join(self.content(max(0, offset - 3), offset)) if offset else b""
        return before.endswith((b"\\\n", b"\\\r", b"\\\r\n"))

    def _error_at(self, offset: int, problem: str) -> JobError:
        place = f"{self.split.path} at byte {offset}"
        return JobError(self.line_label(offset) + problem, place=place)

    @cached_property
    def _typed(self) -> set[str]:
        """These are the columns in which a null value such as `NA` cannot be meant as text."""
        return {
            column.name
            for column in self.settings.columns
            if column.type and arrow_type(column.type) not in (pa.string(), pa.binary())
        }

    def _with_nulls(self, texts: pa.Array) -> pa.Array:
        nulls = [value.strip() for value in self.settings.csv.null_values]
        if not holds_any(texts, b"".join(value.encode()[:1] for value in nulls)):
            return texts
        return pc.if_else(pc.is_in(pc.utf8_trim_whitespace(texts), pa.array(nulls)), None, texts)

    @cached_property
    def _used(self) -> dict[int, str]:
        wanted = {column.name for column in self.settings.columns}
        if used := self.used_columns(self.dialect.names):
            wanted = {*used, ""}  # Fields with no name are still checked.
        return {
            at: name for at, name in enumerate(self.dialect.names) if name in wanted or not wanted
        }

    def _blank(self, rows: pa.Array) -> Mask:
        """A spreadsheet saves an empty row as its delimiters."""
        if not len(rows):
            return np.zeros(0, np.bool_)
        filler = f" \t\r\n{self.dialect.syntax.delimiter}"
        is_filler = np.zeros(256, np.bool_)
        is_filler[[*filler.encode()]] = True
        blank = is_filler[np.frombuffer(rows.buffers()[2], np.uint8)[bounds_of(rows)[:-1]]]
        if blank.any():
            pattern = f"^[{re.escape(filler)}]*$"
            blank[blank.copy()] = mask_of(pc.match_substring_regex(rows.filter(blank), pattern))
        return blank

    def _misquoted(self, rows: pa.Array) -> dict[int, str]:
        """The parser would read `"Weird" Al` as `Weird Al`, which nobody wrote."""
        if not (self.dialect.syntax.quoting and holds_any(rows, b'"')):
            return {}
        problem = (
            "a field goes on after its closing quote. Double the quotes inside a quoted field, "
            "or set input.csv.quoting to false if quotes are plain text."
        )
        return dict.fromkeys(np.flatnonzero(misquoted(rows, self.dialect.syntax)).tolist(), problem)

    def _split_fields(self, rows: pa.Array) -> tuple[dict[int, pa.Array], dict[int, str]]:
        """Return the used fields of the rows of the right width, and the errors of the others."""
        import pyarrow.csv

        problems = {}

        def skip(row: pyarrow.csv.InvalidRow) -> str:
            told_by = "the header" if self.settings.csv.header else "input.columns or the first row"
            problems[row.number - 1] = (
                f"the row has {row.actual_columns} fields where {told_by} has "
                f"{row.expected_columns}. {_CHECK_SETTINGS}"
            )
            return "skip"

        data, syntax = bytes_of(rows), self.dialect.syntax
        if syntax.escape:
            data = pa.py_buffer(syntax.for_parser(data.to_pybytes()))
        # Arrow drops a leading byte order mark, which here is part of a field.
        if data[:3] == BOM_UTF8:
            data = pa.py_buffer(BOM_UTF8 + data.to_pybytes())
        used = [str(at) for at in self._used] or ["0"]
        table = pyarrow.csv.read_csv(
            data,
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=len(data) + 1,
                column_names=[str(at) for at in range(len(self.dialect.names))],
            ),
            pyarrow.csv.ParseOptions(
                delimiter=syntax.delimiter,
                quote_char=syntax.quoting and '"',
                escape_char=syntax.escape or False,
                newlines_in_values=self.framing.is_multiline,
                invalid_row_handler=skip,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(used, pa.string()),
                include_columns=used,
            ),
        )
        return {at: table[str(at)].combine_chunks() for at in self._used}, problems


def _noting(chunks: Iterator[bytes], seen: list[bytes]) -> Iterator[bytes]:
    for chunk in chunks:
        seen.append(chunk)
        yield chunk
