"""Find where CSV rows end, by their quotes and escapes."""

import csv
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kubereduce.columns.buffers import (
    Indexes,
    Mask,
    binary_array,
    mask_of,
    offsets_and_bytes,
)
from kubereduce.errors import JobError
from kubereduce.formats.input.framing import (
    CR,
    LF,
    LINE_END,
    Lines,
)

STRAY_QUOTE = (
    "Look there for a stray quote, and close or double it; or set input.csv.quoting "
    "to false if quotes are plain text."
)
SET_ESCAPE = (
    "Set input.csv.escape to '\\' if backslashes escape characters in this file, or to '\"' if "
    "they are plain text."
)
QUOTE = ord('"')
MAX_LOOKAROUND = 2**21
_CONTROL_CHARACTERS = np.arange(256, dtype=np.uint8)
_CONTROL_CHARACTERS[[*b"0bfnrtv"]] = [*b"\0\b\f\n\r\t\v"]


class CsvSyntax(NamedTuple):
    delimiter: str
    quoting: bool = True
    escape: str | None = None
    escape_unquoted: bool = False

    def masked(self, data: bytes) -> bytes:
        """Put an `x` for each character that only seems to shape a row, so that offsets stay."""
        if self.escape and self.escape.encode() in data:
            unquoted = f"{self.delimiter}\r\n" if self.escape_unquoted else ""
            for character in f'{self.escape}"{unquoted}':
                data = data.replace((self.escape + character).encode(), b"xx")
        return data if self.quoting else data.replace(b'"', b"x")

    def for_parser(self, data: bytes) -> bytes:
        """Parsers drop every escape character, so those that are plain text are doubled."""
        if not (self.escape and self.escape.encode() in data):
            return data
        codes = np.frombuffer(data + b"x", np.uint8).copy()
        found = np.flatnonzero(codes == ord(self.escape))
        run_starts = np.maximum.accumulate(found * (np.diff(found, prepend=-2) > 1))
        escapes = found[(found - run_starts) % 2 == 0]
        following = codes[escapes + 1]
        applies = np.isin(following, [*f'{self.escape}{self.delimiter}"\r\n'.encode()])
        if self.escape_unquoted:
            codes[escapes + 1] = _CONTROL_CHARACTERS[following]
            applies |= codes[escapes + 1] != following
        else:
            applies &= _odd_runs(self.masked(data), self.delimiter).inside(escapes)
        is_text = codes == ord(self.escape)
        is_text[escapes[applies]] = is_text[escapes[applies] + 1] = False
        return np.insert(codes[:-1], np.flatnonzero(is_text), ord(self.escape)).tobytes()


def in_pattern(character: str) -> str:
    return f"\\x{ord(character):02x}"


def misquoted(rows: pa.Array, syntax: CsvSyntax) -> Mask:
    """Tell in which rows a field goes on after its closing quote."""
    if syntax.escape:
        bounds, data = offsets_and_bytes(rows)
        rows = binary_array(syntax.masked(data.tobytes()), bounds)
    delimiter = in_pattern(syntax.delimiter)
    field = f'(?:"(?:[^"]|"")*" *|[^"{delimiter}][^{delimiter}]*|)'
    return ~mask_of(pc.match_substring_regex(rows, f"^(?:{field}{delimiter})*{field}[\r\n]*$"))


def may_be_several_rows(text: str, syntax: CsvSyntax, width: int) -> bool:
    """Tell whether a later line of this record may be a row, were its opening quote a stray one."""
    if not LINE_END.search(text := text.rstrip("\r\n")):
        return False
    text, delimiter = syntax.masked(text.encode()).decode(), syntax.delimiter
    if misquoted(pa.array([text]), CsvSyntax(delimiter))[0]:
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


def _odd_runs(data: bytes | bytearray, delimiter: str) -> _OddRuns:
    codes = np.frombuffer(data, np.uint8)
    starts = np.flatnonzero(codes == QUOTE)
    if not (is_first := np.diff(starts, prepend=-2) > 1).all():
        firsts = np.flatnonzero(is_first)
        starts = starts[firsts[np.diff(firsts, append=len(starts)) % 2 == 1]]
    before = codes[starts - 1]
    is_inner = (before != ord(delimiter)) & (before != LF) & (before != CR)
    return _OddRuns(starts, is_inner & (starts > 0))


class PlainRows(Lines):
    """Rows keep their line ends, so that a frame's bytes can go to the parser as they are."""

    def records(self, data: bytearray, bounds: Indexes) -> pa.Array:
        return binary_array(data, bounds)

    def last_record(self, data: bytearray, offset: int) -> bytearray:
        return data


class CsvRows(PlainRows):
    lookaround_sizes = (2**14, MAX_LOOKAROUND)
    is_multiline = True
    advice_on_long_records = "Look there for a quote that is never closed, or see input.csv.escape."

    def __init__(self, syntax: CsvSyntax, path: str, line_label: Callable[[int], str]) -> None:
        self._syntax = syntax
        self._path = path
        self._line_label = line_label

    def ends(self, data: bytes) -> Indexes:
        ends = super().ends(data)
        return (
            ends[~_odd_runs(data, self._syntax.delimiter).inside(ends)] if QUOTE in data else ends
        )

    def ends_in_probe(self, probe: bytes, is_widest: bool) -> Indexes:
        ends, runs = super().ends(probe), _odd_runs(probe, self._syntax.delimiter)
        if not len(runs.starts):
            # Taken to be outside quotes. The mapper before this cut finds out if that is wrong.
            return ends if is_widest else ends[:0]
        known = runs.starts[runs.resets].min(initial=len(probe))
        return ends[(ends > known) & ~runs.inside(ends)]

    def _ends_inside(self, data: bytes | bytearray) -> bool:
        end = np.array([len(data)])
        return QUOTE in data and bool(_odd_runs(data, self._syntax.delimiter).inside(end)[0])

    def carry_state(self, unfinished: bytes) -> bytes:
        body = unfinished.rstrip(b'"')
        quotes = len(unfinished) - len(body)
        state = b"" if not body else b'"x' if self._ends_inside(body) else b"x"
        return state + body[-1:] + b'"' * (quotes % 2 or min(quotes, 2))

    def last_record(self, data: bytearray, offset: int) -> bytearray:
        if self._ends_inside(data):
            may_be_escaped = not self._syntax.escape and b'\\"' in data
            raise JobError(
                f"{self._path}: {self._line_label(offset)}the row at byte {offset} has a quote "
                "that is not closed before its file or split ends, at byte "
                f"{offset + len(data)}. Close the quote, or set "
                "input.csv.quoting to false if quotes are plain text; or, if "
                f"the field is really over {2 * MAX_LOOKAROUND // 2**20} MiB long, raise "
                "input.splitSize above the file's size." + f" {SET_ESCAPE}" * may_be_escaped
            )
        return data


class EscapedRows(CsvRows):
    """Once its escapes are masked, a row ends where any other would."""

    def ends(self, data: bytes) -> Indexes:
        return super().ends(self._syntax.masked(data))

    def ends_in_probe(self, probe: bytes, is_widest: bool) -> Indexes:
        # Whether the first other character is escaped depends on what came before the probe.
        start = len(probe) - len(probe.lstrip((self._syntax.escape or "").encode())) + 1
        masked = self._syntax.masked(probe[start:])
        return super().ends_in_probe(masked, is_widest or not self._syntax.quoting) + start

    def carry_state(self, unfinished: bytes) -> bytes:
        # This keeps the last character, and so an escape that awaits the next chunk.
        return super().carry_state(self._syntax.masked(unfinished))

    def last_record(self, data: bytearray, offset: int) -> bytearray:
        super().last_record(bytearray(self._syntax.masked(bytes(data))), offset)
        return data
