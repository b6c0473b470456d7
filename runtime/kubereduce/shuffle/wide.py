"""A wide shuffle would make two requests for each mapper and reducer. Two stages make it cheap.

An index task reads every mapper's index once, and lists for each reducer where its segments are.
If those are many and small, merge tasks each join the outputs of some neighbouring mappers, so that
a reducer gets all their segments in one request.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from kubereduce import heartbeat
from kubereduce.columns import Pairs, tuples_of
from kubereduce.shuffle.fetch import fetch_segment, fetching
from kubereduce.shuffle.key_columns import Numbers
from kubereduce.shuffle.map_output import (
    index_bytes,
    label_of,
    parse_index,
    read_frames,
    read_index,
    write_frame,
    write_index,
    write_map_output,
)
from kubereduce.storage import store_for
from kubereduce.storage.prefetch import prefetch_map
from kubereduce.storage.store import ChunkReader

# These count a step's mappers times its reducers. Below the first, an extra pod would cost more
# than it saves. From the second on small segments are merged, and from the third on all are.
MIN_INDEXED_SEGMENTS = 1_000
MIN_MERGED_SEGMENTS = 10_000
MAX_UNMERGED_SEGMENTS = 1_000_000
_MIN_REDUCERS = 4
SMALL_SEGMENT_BYTES = 2**20
MERGED_SEGMENT_BYTES = 2**23
# A merge task holds a connection and a megabyte for each of its mappers.
MAX_MERGED_MAPPERS = 100


class Segment(NamedTuple):
    """This is in the output of a merge task, or with None, in that of the mapper itself."""

    first_mapper: int
    merger: int | None
    place: tuple[int, int]


def is_wide(maps: int, reduces: int) -> bool:
    return maps * reduces >= MIN_INDEXED_SEGMENTS and reduces >= _MIN_REDUCERS


def groups_of(sizes: Iterable[Numbers], segments: int) -> Iterator[tuple[int, Numbers]]:
    """Join neighbouring mappers, given their segments' sizes and the step's number of segments.

    Yield the number of mappers in each group, and the sizes of the group's segments.
    """
    count, total = 0, np.zeros(1, np.int64)
    for own in sizes:
        is_small = own.mean() < SMALL_SEGMENT_BYTES or segments > MAX_UNMERGED_SEGMENTS
        merges = is_small and segments >= MIN_MERGED_SEGMENTS
        is_full = count == MAX_MERGED_MAPPERS or total.mean() >= MERGED_SEGMENT_BYTES
        if count and (is_full or not merges):
            yield count, total
            count = 0
        if merges:
            count, total = count + 1, total + own if count else own
        else:
            yield 1, own
    if count:
        yield count, total


def write_shuffle_index(path: str, sources: Sequence[Sequence[str]], reduces: int) -> int:
    """Index the map outputs of each source, and return the number of merge tasks.

    The index has the form of a map output. After the reducers' segments, one lists the merges.
    """

    def sizes_in(output: str) -> Numbers:
        with fetching(output):
            return np.diff(read_index(output, range(reduces))).ravel()

    segments = reduces * sum(map(len, sources))
    # A join tells its sides by their mappers, so no group has two sources.
    groups = (groups_of(prefetch_map(sizes_in, outputs), segments) for outputs in sources)
    lengths, sizes = zip(*chain.from_iterable(groups), strict=True)
    counts = np.array(lengths)
    firsts, mergers = counts.cumsum() - counts, np.where(counts > 1, (counts > 1).cumsum() - 1, -1)
    ends = np.full(len(counts), index_bytes(reduces))
    table = np.array(sizes)
    del sizes
    with write_map_output(path, reduces + 1) as index:
        for reducer, own in enumerate(table.T):
            heartbeat.beat()
            starts, ends, used = ends, ends + own, np.flatnonzero(own)
            fields = [pa.array(each[used]) for each in (mergers, starts, ends)]
            index.add(reducer, Pairs(pa.array(firsts[used]), tuples_of(fields)))
        index.add(reduces, Pairs(pa.array(firsts[counts > 1]), pa.array(counts[counts > 1])))
    return int((counts > 1).sum())


def segments_of(index: str, reducer: int) -> list[Segment]:
    """Return a reducer's segments in the order of their mappers. None of them is empty."""
    rows = _rows(index, reducer)
    return [
        Segment(first, None if at < 0 else at, (start, end)) for first, (at, start, end) in rows
    ]


def mappers_of(index: str, reduces: int, merger: int) -> slice:
    first, count = _rows(index, reduces)[merger]
    return slice(first, first + count)


def _rows(index: str, segment: int) -> list[tuple[Any, Any]]:
    return [row for pairs in fetch_segment(index, segment) for row in pairs.to_tuples()]


def merge_outputs(outputs: Sequence[str], path: str, reduces: int) -> None:
    """Write one map output with all the batches of these. Each is read once, from start to end."""

    def opened(output: str) -> tuple[ChunkReader, list[int]]:
        with fetching(output):
            reader = ChunkReader(store_for(output).stream(output))
            places = parse_index(reader.read(index_bytes(reduces)), output, range(reduces))
        return reader, [end - start for start, end in places]

    def frames(output: str, reader: ChunkReader, size: int, reducer: int) -> Iterator[memoryview]:
        with fetching(output):
            yield from read_frames(reader.read, size, label_of(output, reducer))

    readers, sizes = zip(*prefetch_map(opened, outputs), strict=True)
    with store_for(path).create(path) as sink:
        write_index(sink.write, path, np.sum(sizes, axis=0).tolist())
        for reducer in range(reduces):
            heartbeat.beat()
            for output, reader, own in zip(outputs, readers, sizes, strict=True):
                for body in frames(output, reader, own[reducer], reducer) if own[reducer] else ():
                    write_frame(sink.write, body, label_of(path, reducer))
