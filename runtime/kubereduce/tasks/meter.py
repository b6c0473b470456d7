"""Measure how far a task is, from its batches and from how much of the last is left."""

import time
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from kubereduce import heartbeat
from kubereduce.history import TaskProgress

# A reducer knows its size only once it has fetched everything, so that has a fixed share.
_FETCH_SHARE = 0.2
# Speeds are measured over this many readings.
_WINDOW = 10


class _Reading(NamedTuple):
    share: float = 0
    done_bytes: int = 0
    total_bytes: int | None = None
    done_records: int = 0
    total_records: int | None = None


class Meter:
    """This stays at nothing, as does a task that is still being set up."""

    def __init__(self) -> None:
        self._start_at(0)

    def progress(self) -> TaskProgress:
        readings = self._readings
        (then, earlier), now, reading = readings[0], time.monotonic(), self._read()
        readings.append((now, reading))
        return TaskProgress(
            **reading._asdict(),
            reported_at=time.time(),
            share_a_second=max(0, reading.share - earlier.share) / (now - then),
            bytes_a_second=max(0, reading.done_bytes - earlier.done_bytes) / (now - then),
            records_a_second=max(0, reading.done_records - earlier.done_records) / (now - then),
        )

    def _start_at(self, share: float) -> None:
        self._readings = deque([(time.monotonic(), _Reading(share))], maxlen=_WINDOW)

    def _read(self) -> _Reading:
        return _Reading()


class MapMeter(Meter):
    def __init__(self, total_bytes: int, counters: Mapping[str, int]) -> None:
        super().__init__()
        self._total, self._counters = total_bytes, counters
        # These are the records and bytes up to the ends of the latest blocks.
        self._marks = deque([(0, 0.0)], maxlen=1024)

    def add(self, records: int, size: float) -> None:
        """Count a block that has been read, and the stored bytes that it took."""
        self._marks.append((self._marks[-1][0] + records, self._marks[-1][1] + size))

    def _read(self) -> _Reading:
        records = max(0, self._counters.get("MAP_INPUT_RECORDS", 0) - heartbeat.unread("records"))
        counts, sizes = zip(*self._marks.copy(), strict=True)
        at = bisect_left(counts, records)
        size = sizes[at]
        if at:  # The records of one block are taken to be alike in size.
            size -= (size - sizes[at - 1]) * (counts[at] - records) / (counts[at] - counts[at - 1])
        total = round(counts[-1] * self._total / sizes[-1]) if sizes[-1] else None
        return _Reading(size / max(1, self._total), round(size), self._total, records, total)


class ReduceMeter(Meter):
    def __init__(self, mappers: int, counters: Mapping[str, int], given: Callable[[], int]) -> None:
        """`given` returns the number of values that have gone to the reducer."""
        super().__init__()
        self._mappers, self._counters, self._given = mappers, counters, given
        self._fetched = 0

    def fetching[Batch](self, segments: Iterable[Iterator[Batch]]) -> Iterator[Batch]:
        for segment in segments:
            yield from segment
            self._fetched += 1
        if self._fetched == self._mappers:  # The fetch says nothing about the reducer's speed.
            self._start_at(_FETCH_SHARE)

    def _read(self) -> _Reading:
        if self._fetched < self._mappers:
            return _Reading(_FETCH_SHARE * self._fetched / self._mappers)
        size = self._counters.get("REDUCE_SHUFFLE_BYTES", 0)
        total = self._counters.get("REDUCE_INPUT_RECORDS", 0)
        records = max(0, self._given() - heartbeat.unread("groups"))
        reduced = records / max(1, total)
        share = _FETCH_SHARE + (1 - _FETCH_SHARE) * reduced
        return _Reading(share, round(size * reduced), size, records, total)
