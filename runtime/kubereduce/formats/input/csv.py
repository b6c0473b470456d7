"""CSV gives rows of strings as they were typed, named by each file's own header."""

import csv
import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kubereduce import limits
from kubereduce.columns.buffers import (
    Indexes,
    Mask,
    binary_array,
    bounds_of,
    bytes_of,
    holds_any,
    mask_of,
)
from kubereduce.errors import JobError
from kubereduce.formats.compression import suffix_of
from kubereduce.formats.input.encoding import working_encoding
from kubereduce.formats.input.format import Block, RowBlock
from kubereduce.formats.input.framing import (
    CR,
    LF,
    LINE_END,
    Framing,
    Lines,
    RawRecords,
    frame_records,
)
from kubereduce.formats.input.line_reader import LineInputFormat, clip
from kubereduce.formats.input.projection import check_present, select
from kubereduce.spec.io import Input

STRAY_QUOTE = (
    "Look there for a stray quote, and close or double it; or set input.csv.quoting "
    "to false if quotes are plain text."
)


def misquoted(rows: pa.Array, delimiter: str) -> Mask:
    """Tell in which rows a field goes on after its closing quote."""
    delimiter = f"\\x{ord(delimiter):02x}"
    field = f'(?:"(?:[^"]|"")*" *|[^"{delimiter}][^{delimiter}]*|)'
    return ~mask_of(pc.match_substring_regex(rows, f"^(?:{field}{delimiter})*{field}[\r\n]*$"))


def may_be_several_rows(text: str, delimiter: str, width: int) -> bool:
    """Tell whether a later line of this record may be a row, were its opening quote a stray one."""
    if not LINE_END.search(text := text.rstrip("\r\n")):
        return False
    if misquoted(pa.array([text]), delimiter)[0]:
        return True
    fields = next(csv.reader([text], delimiter=delimiter))
    if len(fields) != width:
        return True
    for column, field in enumerate(fields):
        first, *later = (line.count(delimiter) for line in LINE_END.split(field))
        if width - 1 in later[:-1]:
            return True
        # The last line and the fields after it make a row, but in column 0 they always do.
        if later and later[-1] == column and (column or first == width - 1):
            return True
    return False


QUOTE = ord('"')
MAX_LOOKAROUND = 2**21


class _OddRuns(NamedTuple):
    """These are the runs of quotes whose length is odd. A run of even length changes nothing.

    An odd run right after a delimiter or a line end opens a field or closes one. Any other closes
    a field or is plain text, as in `5" disk`. Either way what follows it is outside quotes, so it
    resets the state whatever came before.
    """

    starts: Indexes
    resets: Mask

    def inside(self, positions: Indexes) -> Mask:
        # Counting from 1, the last run before each position and the last resetting one up to it.
        last = np.searchsorted(self.starts, positions)
        numbers = np.arange(len(self.starts) + 1)
        last_reset = np.maximum.accumulate(numbers * np.concatenate([[False], self.resets]))
        return (last - last_reset[last]) % 2 == 1


class PlainRows(Lines):
    """Rows keep their line ends, so that a frame's bytes can go to the parser as they are."""

    def records(self, data: bytearray, bounds: Indexes) -> pa.Array:
        return binary_array(data, bounds)

    def last_record(self, data: bytearray, offset: int) -> bytearray:
        return data


class CsvRows(PlainRows):
    lookaround_sizes = (2**14, MAX_LOOKAROUND)
    is_multiline = True
    advice_on_long_records = "Look there for a quote that is never closed."

    def __init__(self, delimiter: str, path: str, line_label: Callable[[int], str]) -> None:
        self._starts_field = np.zeros(256, np.bool_)
        self._starts_field[[ord(delimiter), LF, CR]] = True
        self._path = path
        self._line_label = line_label

    def ends(self, data: bytes) -> Indexes:
        ends = super().ends(data)
        return ends[~self._odd_runs(data).inside(ends)] if QUOTE in data else ends

    def ends_in_probe(self, probe: bytes, is_widest: bool) -> Indexes:
        ends, runs = super().ends(probe), self._odd_runs(probe)
        if not len(runs.starts):
            # Taken to be outside quotes. The mapper before this cut finds out if that is wrong.
            return ends if is_widest else ends[:0]
        known = runs.starts[runs.resets].min(initial=len(probe))
        return ends[(ends > known) & ~runs.inside(ends)]

    def _odd_runs(self, data: bytes | bytearray) -> _OddRuns:
        codes = np.frombuffer(data, np.uint8)
        starts = np.flatnonzero(codes == QUOTE)
        if not (is_first := np.diff(starts, prepend=-2) > 1).all():
            firsts = np.flatnonzero(is_first)
            starts = starts[firsts[np.diff(firsts, append=len(starts)) % 2 == 1]]
        return _OddRuns(starts, ~self._starts_field[codes[starts - 1]] & (starts > 0))

    def _ends_inside(self, data: bytes | bytearray) -> bool:
        return QUOTE in data and bool(self._odd_runs(data).inside(np.array([len(data)]))[0])

    def carry_state(self, unfinished: bytes) -> bytes:
        body = unfinished.rstrip(b'"')
        quotes = len(unfinished) - len(body)
        state = b"" if not body else b'"x' if self._ends_inside(body) else b"x"
        return state + body[-1:] + b'"' * (quotes % 2 or min(quotes, 2))

    def last_record(self, data: bytearray, offset: int) -> bytearray:
        if self._ends_inside(data):
            raise JobError(
                f"{self._path}: {self._line_label(offset)}the row at byte {offset} has a quote "
                "that is not closed before its file or split ends, at byte "
                f"{offset + len(data)}. Close the quote, or set "
                "input.csv.quoting to false if quotes are plain text; or, if "
                f"the field is really over {2 * MAX_LOOKAROUND // 2**20} MiB long, raise "
                "input.splitSize above the file's size."
            )
        return data


_DELIMITERS = ",;\t"
_ROWS_TO_COMPARE = 20
_BYTES_TO_COMPARE = 2**16
_LINE = re.compile(rb"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]++")
_IF_TITLE = "If it is a title above the header, set input.csv.skipRows."


class CsvDialect(NamedTuple):
    delimiter: str
    # One for each field. Columns at the right edge that have no name must be empty, and are "".
    names: list[str]
    first_record: int


class _Top(NamedTuple):
    """This holds the lines from the first row on."""

    data: bytes
    offset: int
    line_number: int
    encoding: str
    quoting: bool

    def rows(self, delimiter: str) -> Iterator[tuple[list[str], int]]:
        """Return each row's fields, with the offset at which it ends."""
        end = 0

        def lines() -> Iterator[str]:
            nonlocal end
            for line in _LINE.finditer(self.data):
                end = line.end()
                yield line[0].decode(self.encoding, "surrogateescape")

        quote = '"' if self.quoting else None
        for row in csv.reader(lines(), delimiter=delimiter, quotechar=quote):
            if row:
                yield row, self.offset + end

    def widths(self, delimiter: str) -> list[int]:
        return [len(row) for row, _ in islice(self.rows(delimiter), _ROWS_TO_COMPARE)]


def read_dialect(chunks: Iterator[bytes], path: str, settings: Input) -> CsvDialect:
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_RECORD_BYTES))
    top = _read_top(chunks, settings)
    if not top.data:
        return CsvDialect(",", [], top.offset)
    where = f"{path} line {top.line_number}"
    delimiter = settings.csv.delimiter or _find_delimiter(top, path, where)
    fields, end = next(top.rows(delimiter))
    if not settings.csv.header:
        names = [column.name for column in settings.columns]
        return CsvDialect(delimiter, names or _numbered([""] * len(fields)), top.offset)
    if len(top.data) >= _BYTES_TO_COMPARE and end == top.offset + len(top.data):
        raise JobError(f"{where} starts a header of over {len(top.data):,} bytes. {_IF_TITLE}")
    header = top.data[: end - top.offset].decode(top.encoding, "replace")
    if may_be_several_rows(header, delimiter, len(fields)):
        raise JobError(
            f"{where} starts a header of several lines, which may be rows. {STRAY_QUOTE} If it is "
            "all header, pass it with input.csv.skipRows, set input.csv.header to false, and "
            "name the fields in input.columns."
        )
    names = _names(fields, where, settings)
    if top.data[end - top.offset :].strip():  # A file with no rows lacks nothing.
        check_present(names, path, settings, ", input.csv.delimiter and input.csv.skipRows")
    return CsvDialect(delimiter, names, end)


def _read_top(chunks: Iterator[bytes], settings: Input) -> _Top:
    """Read past the byte order mark, the lines to skip and any blank ones."""
    data, offset, at, skipped, is_whole = b"", 0, 0, 0, False
    filler = f" \t\r\n{settings.csv.delimiter or _DELIMITERS}".encode()
    while True:
        while not is_whole and len(data) - at < _BYTES_TO_COMPARE:
            chunk = next(chunks, None)
            is_whole = chunk is None
            data, offset, at = data[at:] + (chunk or b""), offset + at, 0
        if offset + at == 0 and data.startswith(BOM_UTF8):
            at = len(BOM_UTF8)
        line = _LINE.match(data, at)
        if not line or (skipped >= settings.csv.skip_rows and line[0].strip(filler)):
            encoding = working_encoding(settings.encoding)
            return _Top(data[at:], offset + at, skipped + 1, encoding, settings.csv.quoting)
        at = line.end()
        if at == len(data) and not is_whole:  # The line goes on in the next chunk.
            at -= data.endswith((b"\r", b"\n"))
        else:
            skipped += 1


def _find_delimiter(top: _Top, path: str, where: str) -> str:
    if suffix_of(path) == "tsv":
        return "\t"
    first = {each: len(next(top.rows(each))[0]) for each in _DELIMITERS}
    found = [each for each in _DELIMITERS if first[each] > 1]
    if len(found) > 1:
        fitting = {each: top.widths(each).count(first[each]) for each in found}
        best, second, *_ = sorted(found, key=lambda each: (-fitting[each], -first[each]))
        if fitting[best] == fitting[second] > 1:
            raise JobError(
                f"{where}: both {best!r} and {second!r} divide the rows evenly. "
                "Set input.csv.delimiter."
            )
        return best
    if found:
        return found[0]
    # Rows with commas will be too wide, and say so. These would pass for a single column.
    for other in ";\t|":
        widths = top.widths(other)
        if 2 * sum(width > 1 for width in widths) >= len(widths):
            raise JobError(
                f"{where} has one field, but {other!r} seems to divide the rows. Set "
                f'input.csv.delimiter to that, or to "," for a single column. {_IF_TITLE}'
            )
    return ","


def _names(fields: list[str], where: str, settings: Input) -> list[str]:
    names = [_unpadded(field) for field in fields]
    if re.search("[\udc80-\udcff]", "".join(names)):
        raise JobError(
            f"{where}, the header, is not {settings.encoding}. "
            "Set input.encoding to the file's encoding."
        )
    named = max((at + 1 for at, name in enumerate(names) if name), default=0)
    if named <= 1 < len(names):
        raise JobError(f"{where} names only one of its {len(names)} columns. {_IF_TITLE}")
    names[:named] = _numbered(names[:named])
    wanted = {column.name for column in settings.columns}
    for name, count in Counter(names[:named]).items():
        if count > 1 and (name in wanted or not wanted):
            raise JobError(
                f"{where} names the column {name!r} {count} times. Select others with "
                "input.columns, or set input.csv.header to false if it is no header."
            )
    return names


def _unpadded(name: str) -> str:
    """In `a, "b"` the space makes the quotes part of the field."""
    bare = name.strip()
    is_quoted = name.startswith(" ") and len(bare) > 1 and bare[0] == bare[-1] == '"'
    return bare[1:-1].strip() if is_quoted else bare


def _numbered(names: list[str]) -> list[str]:
    return [name or f"column{number}" for number, name in enumerate(names, 1)]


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
        if not self.settings.csv.quoting:
            return PlainRows()
        return CsvRows(self.dialect.delimiter, self.split.path, self.line_label)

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
        raw = self.decoded(raw)
        raw = raw.filter(~self._blank(raw.records))
        raw = raw.filter(self.reject(raw, self._misquoted(raw.records)))
        if not len(raw):
            return RowBlock(self.split.path, raw.offsets, pa.record_batch({}))
        fields, problems = self._split_fields(raw.records)
        raw = raw.filter(self.reject(raw, problems))
        named = {name: fields[at] for at, name in self._used.items() if name}
        columns, problems = select(named, len(raw), self.split.path, self.settings)
        for at in fields.keys() - (at for at, name in self._used.items() if name):
            filled = mask_of(pc.not_equal(pc.utf8_trim_whitespace(fields[at]), ""))
            problem = f"its field {at + 1} has no name in the header. {_CHECK_SETTINGS}"
            problems |= dict.fromkeys(np.flatnonzero(filled).tolist(), problem)
        keep = self.reject(raw, problems)
        columns = columns.filter(keep) if problems else columns
        return RowBlock(self.split.path, raw.offsets[keep], columns)

    def why_several_records(self, text: str) -> str | None:
        if may_be_several_rows(text, self.dialect.delimiter, len(self.dialect.names)):
            return f"{STRAY_QUOTE} If it is one row, correct it or remove it."
        return None

    @cached_property
    def _used(self) -> dict[int, str]:
        wanted = {column.name for column in self.settings.columns}
        return {
            at: name for at, name in enumerate(self.dialect.names) if name in wanted or not wanted
        }

    def _blank(self, rows: pa.Array) -> Mask:
        """A spreadsheet saves an empty row as its delimiters."""
        if not len(rows):
            return np.zeros(0, np.bool_)
        filler = f" \t\r\n{self.dialect.delimiter}"
        is_filler = np.zeros(256, np.bool_)
        is_filler[[*filler.encode()]] = True
        blank = is_filler[np.frombuffer(rows.buffers()[2], np.uint8)[bounds_of(rows)[:-1]]]
        if blank.any():
            pattern = f"^[{re.escape(filler)}]*$"
            blank[blank.copy()] = mask_of(pc.match_substring_regex(rows.filter(blank), pattern))
        return blank

    def _misquoted(self, rows: pa.Array) -> dict[int, str]:
        """The parser would read `"Weird" Al` as `Weird Al`, which nobody wrote."""
        if not (self.settings.csv.quoting and holds_any(rows, b'"')):
            return {}
        problem = (
            "a field goes on after its closing quote. Double the quotes inside a quoted field, "
            "or set input.csv.quoting to false if quotes are plain text."
        )
        return dict.fromkeys(
            np.flatnonzero(misquoted(rows, self.dialect.delimiter)).tolist(), problem
        )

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

        data = bytes_of(rows)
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
                delimiter=self.dialect.delimiter,
                quote_char=self.settings.csv.quoting and '"',
                newlines_in_values=self.settings.csv.quoting,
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
