"""Fetching ahead in threads, so that waiting for the store overlaps with computing."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

REQUESTS_AT_ONCE = 16


def map_ahead(
    function: Callable[[Item], Result], items: Iterable[Item], depth: int = REQUESTS_AT_ONCE
) -> Iterator[Result]:
    """`map`, in order, running at most `depth` calls ahead of the consumer."""
    pool = ThreadPoolExecutor(depth)
    running: deque[Future[Result]] = deque()
    try:
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > depth:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def open_ahead(
    streams: Iterable[Iterator[Item]], depth: int = REQUESTS_AT_ONCE
) -> Iterator[Iterator[Item]]:
    """The same streams, each with its first chunk fetched before its turn comes."""
    return map_ahead(lambda stream: chain(list(islice(stream, 1)), stream), streams, depth)


def together(first: Callable[[], Item], second: Callable[[], Result]) -> tuple[Item, Result]:
    """Two waits in the time of one. `first` runs in this thread; if it fails, `second` is left
    to itself, so it should only read.
    """
    pool = ThreadPoolExecutor(1)
    other = pool.submit(second)
    pool.shutdown(wait=False)
    return first(), other.result()
