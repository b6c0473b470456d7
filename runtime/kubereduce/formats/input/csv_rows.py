"""Find where CSV rows end, and which rows are badly quoted."""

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
