"""When pairs do not fit in memory, sorted runs spill to disk, and are merged stably."""

import tempfile
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice

from kubereduce import heartbeat
from kubereduce.columns import Pairs
from kubereduce.shuffle.key_columns import encode_at
from kubereduce.shuffle.map_output import read_batches, write_batch
from kubereduce.shuffle.sort import sort_order
from kubereduce.shuffle.sort_buffer import (
    BATCH_BYTES,
    BATCH_ROWS,
    SortBuffer,
    cost_of,
    rows_per_batch,
)

_MAX_RUNS_AT_ONCE = 100


def external_sort(
    batches: Iterable[Pairs], budget: int, earlier: Iterable[Pairs] = ()
) -> Iterator[Pairs]:
    """Return all the pairs by key, and within a key in the order they came.

    The pairs of `earlier` are read last, and yet count as having come first.
    """
    buffer = SortBuffer(batches, budget)
    held = [*islice(buffer, 1)]
    later_runs = _spilled(chain(_emptying(held), buffer)) if buffer.has_more else []
    room = max(budget // 2, budget - sum(pairs.nbytes for pairs in held))
    buffer = SortBuffer(chain(earlier, _emptying(held)), room)
    first = [*islice(buffer, 1)]
    if first and not (later_runs or buffer.has_more):
        return sort_in_memory(first.pop())
    runs = _spilled(chain(_emptying(first), buffer)) + later_runs
    # A merge holds up to two batches of each run.
    largest_batch = max((run.largest_batch for run in runs), default=1)
    at_once = min(max(2, budget // (2 * largest_batch)), _MAX_RUNS_AT_ONCE)
    while len(runs) > at_once:
        runs = [_Run(_merge(runs[at : at + at_once])) for at in range(0, len(runs), at_once)]
    return _merge(runs)


def _emptying(held: list[Pairs]) -> Iterator[Pairs]:
    """Yield the list's pairs, and let go of each so that its memory can be freed."""
    while held:
        yield held.pop()


def _spilled(buffers: Iterable[Pairs]) -> list[_Run]:
    return [*map(_Run, map(sort_in_memory, buffers))]


def sort_in_memory(pairs: Pairs) -> Iterator[Pairs]:
    order = sort_order(pairs.keys)
    rows = rows_per_batch(len(pairs), pairs.nbytes)
    for start in range(0, len(pairs), rows):
        heartbeat.beat()
        yield from pairs.take(order[start : start + rows]).slices(BATCH_ROWS, 2 * BATCH_BYTES)


class _Run:
    """A run holds sorted pairs on disk, and the next few of them in memory."""

    def __init__(self, batches: Iterable[Pairs]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - closed when the last batch is read
        self._unread = self._batch_rows = self.largest_batch = 0
        for batch in batches:
            write_batch(self._file.write, batch, "run")
            self._unread += 1
            self.largest_batch = max(self.largest_batch, cost_of(batch))
        self._batches = read_batches(self._file.read, self._file.tell(), "run")
        self._file.seek(0)
        self.head = Pairs.of([], [])

    @property
    def has_more(self) -> bool:
        return self._unread > 0

    def top_up(self) -> None:
        if self.has_more and len(self.head) <= self._batch_rows // 2:
            batch = next(self._batches)
            self._unread -= 1
            self._batch_rows = len(batch)
            self.head = Pairs.concat([self.head, batch]) if len(self.head) else batch
            if not self.has_more:
                self._file.close()

    def take_until(self, key: bytes, inclusive: bool) -> Pairs:
        search = bisect_right if inclusive else bisect_left
        return self.take(search(range(len(self.head)), key, key=partial(encode_at, self.head.keys)))

    def take(self, rows: int) -> Pairs:
        taken, self.head = self.head.slice(0, rows), self.head.slice(rows)
        return taken


def _merge(runs: list[_Run]) -> Iterator[Pairs]:
    while any(run.has_more or len(run.head) for run in runs):
        for run in runs:
            run.top_up()
        merge_bounds = [
            (encode_at(run.head.keys, len(run.head) - 1), at)
            for at, run in enumerate(runs)
            if run.has_more
        ]
        if merge_bounds:
            # Nothing on disk sorts before the nearest horizon. Its run may have more pairs of
            # that very key, though, and those of later runs must wait for them.
            key, nearest = min(merge_bounds)
            ready = [run.take_until(key, inclusive=at <= nearest) for at, run in enumerate(runs)]
        else:
            ready = [run.take(len(run.head)) for run in runs]
        yield from sort_in_memory(Pairs.concat([pairs for pairs in ready if len(pairs)]))
