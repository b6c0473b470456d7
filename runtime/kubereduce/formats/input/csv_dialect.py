"""Find a CSV file's delimiter and column names in its first rows."""

import csv
import io
import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import pyarrow as pa

from kubereduce import limits
from kubereduce.errors import JobError
from kubereduce.formats.compression import suffix_of
from kubereduce.formats.input.csv_escapes import doubtful_escape, may_be_escaped
from kubereduce.formats.input.csv_rows import (
    SET_ESCAPE,
    STRAY_QUOTE,
    CsvSyntax,
    may_be_several_rows,
)
from kubereduce.formats.input.encoding import working_encoding
from kubereduce.formats.input.projection import check_present
from kubereduce.spec.io import Input

_DELIMITERS = ",;\t"
_CTRL_A = "\x01"
_JSON_OBJECT = re.compile(rb'\[?\s*\{\s*"[^"\n]*"\s*:')
_ROWS_TO_COMPARE = 20
_BYTES_TO_COMPARE = 2**16
_LINE = re.compile(rb"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]++")
_IF_TITLE = "If it is a title above the header, set input.csv.skipRows."


class CsvDialect(NamedTuple):
    syntax: CsvSyntax
    # One for each field. Columns at the right edge that have no name must be empty, and are "".
    names: list[str]
    first_record: int


class _Top(NamedTuple):
    """This holds the lines from the first row on."""

    data: bytes
    offset: int
    line_number: int
    path: str
    settings: Input

    @property
    def where(self) -> str:
        return f"{self.path} line {self.line_number}"

    def syntax(self, delimiter: str) -> CsvSyntax:
        given = self.settings.csv
        # Hive quotes nothing. Spark does, and names its files .csv.
        is_hive = delimiter == _CTRL_A and suffix_of(self.path) != "csv"
        quoting = not is_hive if given.quoting is None else given.quoting
        unquoted = not quoting if given.escape_unquoted is None else given.escape_unquoted
        return CsvSyntax(
            delimiter, quoting, None if given.escape == '"' else given.escape, unquoted
        )

    def text(self, data: bytes, errors: str = "surrogateescape") -> str:
        return data.decode(working_encoding(self.settings.encoding), errors)

    def rows(self, delimiter: str) -> Iterator[tuple[int, int]]:
        """Return each row's number of fields, and where in `data` it ends."""
        end = 0

        def lines() -> Iterator[str]:
            nonlocal end
            for line in _LINE.finditer(self.syntax(delimiter).masked(self.data)):
                end = line.end()
                yield self.text(line[0])

        for row in csv.reader(lines(), delimiter=delimiter):
            if row:
                yield len(row), end

    def widths(self, delimiter: str, count: int = _ROWS_TO_COMPARE) -> list[int]:
        return [width for width, _ in islice(self.rows(delimiter), count)]


def read_dialect(chunks: Iterator[bytes], path: str, settings: Input) -> CsvDialect:
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_RECORD_BYTES))
    top = _read_top(chunks, path, settings)
    if not top.data:
        return CsvDialect(CsvSyntax(","), [], top.offset)
    if settings.csv.header and _JSON_OBJECT.match(top.data):
        raise JobError(
            f"{top.where} starts like JSON, and not like CSV. Set input.format to json, or leave "
            "the file out with input.exclude."
        )
    syntax, where = top.syntax(settings.csv.delimiter or _find_delimiter(top)), top.where
    width, end = next(top.rows(syntax.delimiter))
    first = top.text(top.data[:end], "replace")
    if doubt := doubtful_escape(pa.array([first]), syntax, settings.csv):
        raise JobError(f"{where}: {doubt[1]}")
    if not settings.csv.header:
        names = [column.name for column in settings.columns]
        # This row sets the width, so an escaped delimiter would make all the others look bad.
        if not (names or settings.csv.escape) and may_be_escaped(
            first, syntax._replace(quoting=False)
        ):
            raise JobError(f"{where} has a backslash that may be an escape. {SET_ESCAPE}")
        return CsvDialect(syntax, names or _numbered([""] * width), top.offset)
    if end == len(top.data) >= _BYTES_TO_COMPARE:
        raise JobError(f"{where} starts a header of over {len(top.data):,} bytes. {_IF_TITLE}")
    if may_be_several_rows(first, syntax, width):
        raise JobError(
            f"{where} starts a header of several lines, which may be rows. {STRAY_QUOTE} If it is "
            "all header, pass it with input.csv.skipRows, set input.csv.header to false, and "
            "name the fields in input.columns."
        )
    header = csv.reader(
        io.StringIO(top.text(syntax.for_parser(top.data[:end])), newline=""),
        delimiter=syntax.delimiter,
        quotechar='"' if syntax.quoting else None,
        escapechar=syntax.escape,
    )
    names = _names(next(header), where, settings)
    if top.data[end:].strip():  # A file with no rows lacks nothing.
        check_present(names, path, settings, ", input.csv.delimiter and input.csv.skipRows")
    return CsvDialect(syntax, names, top.offset + end)


def _read_top(chunks: Iterator[bytes], path: str, settings: Input) -> _Top:
    """Read past the byte order mark, the lines to skip and any blank ones."""
    data, offset, at, skipped, is_whole = b"", 0, 0, 0, False
    filler = f" \t\r\n{settings.csv.delimiter or _DELIMITERS + _CTRL_A + '|'}".encode()
    while True:
        while not is_whole and len(data) - at < _BYTES_TO_COMPARE:
            chunk = next(chunks, None)
            is_whole = chunk is None
            data, offset, at = data[at:] + (chunk or b""), offset + at, 0
        if offset + at == 0 and data.startswith(BOM_UTF8):
            at = len(BOM_UTF8)
        line = _LINE.match(data, at)
        if not line or (skipped >= settings.csv.skip_rows and line[0].strip(filler)):
            return _Top(data[at:], offset + at, skipped + 1, path, settings)
        at = line.end()
        if at == len(data) and not is_whole:  # The line goes on in the next chunk.
            at -= data.endswith((b"\r", b"\n"))
        else:
            skipped += 1


def _find_delimiter(top: _Top) -> str:
    # Text has commas, but hardly ever a Ctrl-A.
    if _CTRL_A.encode() in top.data and _divides(top, _CTRL_A) and top.widths(_CTRL_A, 1) != [1]:
        return _CTRL_A
    if suffix_of(top.path) == "tsv":
        return "\t"
    usual = _usual_delimiter(top)
    if b"|" in re.sub(rb'"[^"]*"', b"", top.data[: next(top.rows(usual or "|"))[1]]):
        if usual:
            return _pipe_or(usual, top)
        if _divides(top, "|"):
            return "|"
    # Rows with commas will be too wide, and say so. These would pass for a single column.
    for other in "" if usual else f";\t|{_CTRL_A}":
        if _divides(top, other):
            raise JobError(
                f"{top.where} has one field, but {other!r} seems to divide the rows. Set "
                f'input.csv.delimiter to that, or to "," for a single column. {_IF_TITLE}'
            )
    return usual or ","


def _divides(top: _Top, delimiter: str) -> bool:
    widths = top.widths(delimiter)
    return 2 * sum(width > 1 for width in widths) >= len(widths)


def _usual_delimiter(top: _Top) -> str | None:
    first = {each: top.widths(each, 1)[0] for each in _DELIMITERS}
    found = [each for each in _DELIMITERS if first[each] > 1]
    if len(found) <= 1:
        return found[0] if found else None
    fitting = {each: top.widths(each).count(first[each]) for each in found}
    best, second, *_ = sorted(found, key=lambda each: (-fitting[each], -first[each]))
    if fitting[best] == fitting[second] > 1:
        raise _both_fit(top, best, second)
    return best


def _pipe_or(usual: str, top: _Top) -> str:
    """Fields often hold pipes, so a pipe must divide nearly every row evenly to be a rival."""
    widths, by_pipe = (top.widths(each, 10 * _ROWS_TO_COMPARE) for each in (usual, "|"))
    fitting, fitting_pipe = widths.count(widths[0]), by_pipe.count(by_pipe[0])
    if top.settings.csv.header:
        if len(widths) == 1:
            return usual
    elif widths[0] != by_pipe[0] and (named := len(top.settings.columns)) in (
        widths[0],
        by_pipe[0],
    ):
        return usual if named == widths[0] else "|"
    if fitting_pipe < 0.9 * fitting:
        return usual
    if fitting < 0.9 * fitting_pipe:
        return "|"
    raise _both_fit(top, usual, "|")


def _both_fit(top: _Top, one: str, other: str) -> JobError:
    return JobError(
        f"{top.where}: both {one!r} and {other!r} divide the rows evenly. Set input.csv.delimiter."
    )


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
