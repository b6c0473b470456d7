"""Divide a task's time among its activities, by looking at the clock once for each batch."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from threading import get_ident
from time import perf_counter


class Activity(StrEnum):
    WAITING = "waiting"
    # This is loading the job's code and packages, and all of a plan or a commit.
    SETUP = "setup"
    READING = "reading"
    CODE = "code"
    SHUFFLE = "shuffle"
    WRITING = "writing"

    @property
    def label(self) -> str:
        longer = {
            "waiting": "waiting for a pod",
            "code": "the job's code",
            "shuffle": "the shuffle",
        }
        return longer.get(self, self.value)


class Stopwatch:
    """Activities nest, and each moment goes to the innermost."""

    def __init__(self) -> None:
        self.activity = Activity.SETUP
        self._seconds = defaultdict[str, float](float)
        self._since = perf_counter()
        self._thread = get_ident()

    def seconds(self) -> dict[str, float]:
        seconds = self._seconds.copy()
        seconds[self.activity] += perf_counter() - self._since
        return {name: round(each, 4) for name, each in seconds.items()}

    @contextmanager
    def timing(self, activity: Activity) -> Iterator[None]:
        # What another thread does, such as feeding a command, overlaps with the task's own time.
        if get_ident() != self._thread:
            yield
            return
        outer = self._switch(activity)
        try:
            yield
        finally:
            self._switch(outer)

    def timed[Item](self, activity: Activity, batches: Iterable[Item]) -> Iterator[Item]:
        """Yield the batches, and give the time that it takes to make them to the activity."""
        remaining, taken = iter(batches), list[Item]()
        while True:
            with self.timing(activity):
                try:
                    taken.append(next(remaining))
                except StopIteration:
                    return
            yield taken.pop()  # A name here would keep the batch in memory until the next.

    def _switch(self, activity: Activity) -> Activity:
        now = perf_counter()
        self._seconds[self.activity] += now - self._since
        outer, self.activity, self._since = self.activity, activity, now
        return outer
