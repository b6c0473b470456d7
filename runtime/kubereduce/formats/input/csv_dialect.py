"""Find a CSV file's delimiter and column names in its first rows."""

import csv
import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from kubereduce import limits
from kubereduce.errors import JobError
from kubereduce.formats.compression import suffix_of
from kubereduce.formats.input.csv_rows import (
    STRAY_QUOTE,
    may_be_several_rows,
)
from kubereduce.formats.input.encoding import working_encoding
from kubereduce.formats.input.projection import check_present
from kubereduce.spec.io import Input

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
