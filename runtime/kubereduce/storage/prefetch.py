"""Fetch ahead in threads, so that waiting for the store overlaps with computing."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice

REQUESTS_AT_ONCE = 16


def prefetch_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], depth: int = REQUESTS_AT_ONCE
) -> Iterator[Result]:
    """Work as `map` does, in order, but at most `depth` calls ahead of the consumer."""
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


def prefetch_streams[Item](
    streams: Iterable[Iterator[Item]], depth: int = REQUESTS_AT_ONCE
) -> Iterator[Iterator[Item]]:
    """Return the same streams, each with its first chunk fetched before its turn comes."""
    return prefetch_map(lambda stream: chain(list(islice(stream, 1)), stream), streams, depth)


def run_concurrently[Item, Result](
    first: Callable[[], Item], second: Callable[[], Result]
) -> tuple[Item, Result]:
    """Run both calls at once. `first` runs in this thread; if it fails, `second` is left
    to itself, so it should only read.
    """
    pool = ThreadPoolExecutor(1)
    other = pool.submit(second)
    pool.shutdown(wait=False)
    return first(), other.result()
