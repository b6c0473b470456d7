"""These kernels parse and format times, for which Python itself is very slow."""

import calendar
import re
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kubereduce.columns.buffers import Indexes, binary_array, bytes_of, mask_of
from kubereduce.compiler.calls import Method, Rows, call_in_python, guard, kernel
from kubereduce.compiler.vectors import Constant, Deferred, Objects, Strings, Vector, as_array

_ISO = b"1900-01-01T00:00:00"
# Each directive's pattern, and where its characters go in the ISO 8601 form.
_DIRECTIVES = {
    "%Y": ("[1-9][0-9]{3}", range(4)),
    "%m": ("[0-9]{2}", range(5, 7)),
    "%d": ("[0-9]{2}", range(8, 10)),
    "%H": ("(?:[01][0-9]|2[0-3])", range(11, 13)),
    "%M": ("[0-5][0-9]", range(14, 16)),
    "%S": ("[0-5][0-9]", range(17, 19)),
    "%z": ("[-+][01][0-9][0-5][0-9]", range(19, 24)),
}
_DAY = 24 * 3600
_PERIODS = dict.fromkeys(
    ["year", "month", "day", *(f"%{each}" for each in "YymdjaAbBwuUWVG%")], _DAY
)
_PERIODS |= {"hour": 3600, "%H": 3600, "%I": 3600, "%p": 3600, "minute": 60, "%M": 60}
_PERIODS |= {"second": 1, "%S": 1}
_MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()  # noqa: SIM905


@lru_cache(64)
def _layout(form: str) -> tuple[str, dict[str, int], int] | None:
    """Return the pattern of a format, the offset of each of its directives, and its width."""
    pattern, offsets, width = "", {}, 0
    for token in re.findall(r"%.?|.", form, re.DOTALL):
        if token in offsets or ("%z" in offsets and token not in "]) ") or not token.isascii():
            return None
        if token == "%b" and [*calendar.month_abbr][1:] == _MONTHS:
            pattern, offsets[token], width = pattern + f"(?:{'|'.join(_MONTHS)})", width, width + 3
        elif token in _DIRECTIVES:
            part, places = _DIRECTIVES[token]
            pattern, offsets[token], width = pattern + part, width, width + len(places)
        elif token.startswith("%") or token.isdigit():
            return None
        else:
            pattern, width = pattern + f"\\x{{{ord(token):x}}}", width + 1
    is_clear = "%Y" in offsets and not {"%b", "%m"} <= offsets.keys()
    return (f"^{pattern}$", offsets, width) if is_clear else None


@kernel(datetime.strptime)
def _parse(rows: Rows, *arguments: Vector) -> Vector | None:
    match arguments:
        case given, Constant(str(form)) if layout := _layout(form):
            if not isinstance(strings := as_array(given, len(rows)), Strings):
                return None
            guard(strings.array.is_null())
            guard(pc.invert(pc.match_substring_regex(strings.array, layout[0])))
            texts = _in_iso_form(strings.array, *layout[1:])
            clocks = pc.binary_slice(texts.view(pa.binary()), 0, len(_ISO)).view(pa.string())
            try:
                return Times(
                    clocks.cast(pa.timestamp("s")).view(pa.int64()).to_numpy(), Strings(texts)
                )
            except pa.ArrowInvalid:  # Some day is not in its month.
                return call_in_python(rows, datetime.fromisoformat, [Strings(texts)])
    return None


@dataclass(eq=False)
class Times(Vector):
    """Each row is a datetime, known by the seconds that its own clock shows and by its ISO form."""

    seconds: Indexes
    texts: Vector

    def take(self, rows: Indexes) -> Vector:
        return Times(self.seconds[rows], Deferred(self.texts, rows))

    def objects(self, size: int) -> list[Any]:
        return self.coded(size).objects(size)

    def coded(self, size: int) -> Objects:
        texts = self.texts.force().coded(size)
        return Objects([*map(datetime.fromisoformat, texts.items)], texts.codes)


@kernel(getattr, "strftime", "date", "weekday", "isoweekday", "isocalendar")
def _by_period(function: Any, rows: Rows, *arguments: Vector) -> Vector | None:
    """A result that ignores the zone and the finer fields is the same for a whole period."""
    match arguments:
        case [Times(seconds)]:
            fields = ["day"]
        case Times(seconds), Constant(str(name)):
            fields = re.findall("%.?", name) if function == "strftime" else [name]
        case _:
            return None
    if not {*fields} <= _PERIODS.keys():
        return None
    period = min((_PERIODS[field] for field in fields), default=_DAY)
    encoded = pa.array(seconds // period).dictionary_encode()
    starts = (encoded.dictionary.to_numpy() * period).astype("M8[s]").tolist()
    times = Objects(starts, encoded.indices.to_numpy().astype(np.int64))
    called = function if function is getattr else Method(function)
    return call_in_python(rows, called, [times, *arguments[1:]])


def _in_iso_form(texts: pa.Array, offsets: dict[str, int], width: int) -> pa.Array:
    given = np.frombuffer(bytes_of(texts), np.uint8).reshape(-1, width)
    iso: Any = np.tile(
        np.frombuffer(_ISO + b"+0000" * ("%z" in offsets), np.uint8), (len(given), 1)
    )
    for directive, at in offsets.items():
        if directive == "%b":
            names = pc.binary_slice(texts.view(pa.binary()), at, at + 3)
            months = mask_of(pc.index_in(names, pa.array(_MONTHS, pa.binary()))) + 1
            iso[:, 5], iso[:, 6] = ord("0") + months // 10, ord("0") + months % 10
        else:
            places = _DIRECTIVES[directive][1]
            iso[:, places.start : places.stop] = given[:, at : at + len(places)]
    return binary_array(iso.ravel(), np.arange(len(iso) + 1) * iso.shape[1]).view(pa.string())
