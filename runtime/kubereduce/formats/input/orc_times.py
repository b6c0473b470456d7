"""Turn ORC's stored dates and times into those that Spark and Hive show."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from kubereduce.columns.buffers import Indexes
from kubereduce.formats.input.orc_file import DATE, INSTANT, Column

_DAY = 86400
_EPOCH = datetime(2015, 1, 1)
_EPOCH_SECONDS = int(_EPOCH.replace(tzinfo=UTC).timestamp())
_FIRST_GREGORIAN_DAY = -141427
_YEAR_1900, _YEAR_9999_END = -2208988800, 253402300799 - 2 * _DAY


class TooPreciseError(Exception):
    """A column has both nanoseconds and years that 64 bits of them cannot reach."""


class TimeReader(NamedTuple):
    zone: str
    is_julian: bool
    keeps_nanoseconds: bool

    def restore(self, array: pa.Array, column: Column) -> pa.Array:
        """Return the array with its times in place, at any depth."""
        if not any(c.is_time or c.kind == DATE or c.is_spark_local_time for c in column.walk()):
            return array
        nulls = array.is_null()
        if column.is_time:
            return self._times(array, column.kind == INSTANT)
        if column.is_spark_local_time:
            return array.view(pa.timestamp("us"))
        if column.kind == DATE:
            days = self._gregorian(array.view(pa.int32()).fill_null(0).to_numpy().astype(np.int64))
            return pa.array(days.astype(np.int32), pa.date32(), mask=np.asarray(nulls))
        if pa.types.is_map(array.type):
            entries = map(self.restore, (array.keys, array.items), column.children)
            return pa.MapArray.from_arrays(array.offsets, *entries, mask=nulls)
        if pa.types.is_list(array.type):
            items = self.restore(array.values, column.children[0])
            return pa.ListArray.from_arrays(array.offsets, items, mask=nulls)
        fields = [self.restore(array.field(at), each) for at, each in enumerate(column.children)]
        names = [field.name for field in array.type]
        if pa.types.is_union(array.type):
            return pa.UnionArray.from_sparse(array.type_codes, fields, names)
        return pa.StructArray.from_arrays(fields, names, mask=nulls)

    def _times(self, parts: pa.Array, is_instant: bool) -> pa.Array:
        """The seconds count from the start of 2015 in the writer's zone."""
        seconds, nanos = parts.flatten()
        zone = UTC if is_instant else _time_zone(self.zone)
        seconds = seconds.fill_null(0).to_numpy() + int(_EPOCH.replace(tzinfo=zone).timestamp())
        start = _EPOCH_SECONDS * 10**9
        nanos = nanos.view(pa.int64()).fill_null(start).to_numpy() - start
        # Writers round the milliseconds of a time before 1970 towards zero.
        seconds -= (seconds < 0) & (nanos > 999_999)
        if zone is not UTC:
            seconds += _offsets(seconds, zone)
        days, seconds = np.divmod(seconds, _DAY)
        seconds += self._gregorian(days) * _DAY
        if ((seconds > 2**63 // 10**6 - 1) | (seconds < 1 - 2**63 // 10**6)).any():
            raise OSError("a time is over 290,000 years away")
        unit, counts = "us", seconds * 10**6 + nanos // 1000
        if self.keeps_nanoseconds and (nanos % 1000).any():
            if (np.abs(seconds) >= 2**63 // 10**9).any():
                raise TooPreciseError
            unit, counts = "ns", seconds * 10**9 + nanos
        dtype = pa.timestamp(unit, "UTC" if is_instant else None)
        return pa.array(counts, dtype, mask=np.asarray(parts.is_null()))

    def _gregorian(self, days: Indexes) -> Indexes:
        """Keep the year, month and day of a Julian date, such as the sentinel 0001-01-01."""
        if not self.is_julian or days.min(initial=0) >= _FIRST_GREGORIAN_DAY:
            return days
        # This counts years that start in March, so that a leap day ends its year.
        centuries = (4 * (days + 719470) + 3) // 1461 // 100
        return np.where(days < _FIRST_GREGORIAN_DAY, days + 2 - centuries + centuries // 4, days)


def _time_zone(name: str) -> tzinfo:
    if name in ("", "UTC", "GMT", "Etc/UTC"):
        return UTC
    if fixed := re.fullmatch(r"GMT([+-])([01]\d):(\d\d)", name):
        return timezone(int(f"{fixed[1]}1") * timedelta(hours=int(fixed[2]), minutes=int(fixed[3])))
    try:
        return ZoneInfo(name)
    except KeyError, ValueError, OSError:
        raise OSError(f"its time zone {name!r:.80} is not in this machine's tzdata") from None


def _offsets(seconds: Indexes, zone: tzinfo) -> Indexes:
    """Return how far the zone is ahead of UTC. Only days when that changes need a close look."""

    def look_up(instants: Indexes) -> Indexes:
        clipped = instants.clip(_YEAR_1900, _YEAR_9999_END).tolist()
        found = (datetime.fromtimestamp(each, zone).utcoffset() for each in clipped)
        return np.array([each.total_seconds() if each else 0 for each in found], np.int64)

    days, places = np.unique(seconds // _DAY, return_inverse=True)
    first, last = look_up(days * _DAY), look_up((days + 1) * _DAY)
    offsets, changes = first[places], (first != last)[places]
    offsets[changes] = look_up(seconds[changes])
    # Java knows no zone's history before 1900, and uses its present standard time.
    recent = datetime(2025, 1, 1, tzinfo=zone), datetime(2025, 7, 1, tzinfo=zone)
    offsets[seconds < _YEAR_1900] = min(
        each.utcoffset() or timedelta() for each in recent
    ).total_seconds()
    return offsets
