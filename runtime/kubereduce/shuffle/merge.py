"""A stable sort of more pairs than fit in memory: sorted runs spill to disk, and are merged."""

import tempfile
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from functools import partial

from kubereduce import heartbeat
from kubereduce.columns import Pairs
from kubereduce.shuffle.frames import read_frames, write_frame
from kubereduce.shuffle.key_columns import encode_at
from kubereduce.shuffle.memory import WINDOW_BYTES, WINDOW_ROWS, Loads, cost_of, rows_in_a_window
from kubereduce.shuffle.sort import sort_order

_MOST_RUNS_AT_ONCE = 100


def sorted_windows(batches: Iterable[Pairs], budget: int) -> Iterator[Pairs]:
    """All the pairs by key, and within a key in the order they came."""
    loads = Loads(batches, budget)
    runs: list[_Run] = []
    while loads.has_more:
        windows = sort_in_memory(next(loads))
        if not runs and not loads.has_more:
            return windows
        runs.append(_Run(windows))
    # A merge holds up to two windows of each run.
    largest_window = max((run.largest_window for run in runs), default=1)
    at_once = min(max(2, budget // (2 * largest_window)), _MOST_RUNS_AT_ONCE)
    while len(runs) > at_once:
        runs = [_Run(_merge(runs[at : at + at_once])) for at in range(0, len(runs), at_once)]
    return _merge(runs)


def sort_in_memory(pairs: Pairs) -> Iterator[Pairs]:
    order = sort_order(pairs.keys)
    rows = rows_in_a_window(len(pairs), pairs.nbytes)
    for start in range(0, len(pairs), rows):
        heartbeat.beat()
        yield from pairs.take(order[start : start + rows]).pieces(WINDOW_ROWS, 2 * WINDOW_BYTES)


class _Run:
    """Sorted pairs on disk, and the next few of them in memory."""

    def __init__(self, windows: Iterable[Pairs]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - closed when the last window is read
        self._unread = self._window_rows = self.largest_window = 0
        for window in windows:
            write_frame(self._file.write, window, "run")
            self._unread += 1
            self.largest_window = max(self.largest_window, cost_of(window))
        self._windows = read_frames(self._file.read, self._file.tell(), "run")
        self._file.seek(0)
        self.head = Pairs.of([], [])

    @property
    def has_more(self) -> bool:
        return self._unread > 0

    def top_up(self) -> None:
        if self.has_more and len(self.head) <= self._window_rows // 2:
            window = next(self._windows)
            self._unread -= 1
            self._window_rows = len(window)
            self.head = Pairs.concat([self.head, window]) if len(self.head) else window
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
        horizons = [
            (encode_at(run.head.keys, len(run.head) - 1), at)
            for at, run in enumerate(runs)
            if run.has_more
        ]
        if horizons:
            # Nothing on disk sorts before the nearest horizon. Its run may have more pairs of
            # that very key, though, and those of later runs must wait for them.
            key, nearest = min(horizons)
            ready = [run.take_until(key, inclusive=at <= nearest) for at, run in enumerate(runs)]
        else:
            ready = [run.take(len(run.head)) for run in runs]
        yield from sort_in_memory(Pairs.concat([pairs for pairs in ready if len(pairs)]))
