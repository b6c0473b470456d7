"""Which reducer gets a key."""

import zlib
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kubereduce.columns import Pairs
from kubereduce.shuffle.key_columns import Numbers, encode_column, starts_of_groups
from kubereduce.shuffle.sort import sort_order, stable_order

_GOLDEN_RATIO = np.uint32(0x9E3779B1)


def by_hash(keys: pa.Array, reducers: int) -> Numbers:
    checksums = np.fromiter(map(zlib.crc32, encode_column(keys).to_pylist()), np.uint32, len(keys))
    # A CRC is linear, so keys in a pattern would fall in a pattern; the product breaks that up.
    return (checksums * _GOLDEN_RATIO).astype(np.uint64) * np.uint64(reducers) >> np.uint64(32)


def by_range(keys: pa.Array, boundaries: Sequence[bytes]) -> Numbers:
    """Each boundary is the encoding of the least key of the next partition."""
    return pc.search_sorted(
        pa.array(boundaries, pa.binary()), encode_column(keys), side="right"
    ).to_numpy()


def choose_boundaries(keys: pa.Array, weights: Numbers, reducers: int) -> list[bytes]:
    """Cut sampled keys into ranges of like weight. A heavy key gets a range to itself."""
    order = sort_order(keys)
    keys = keys.take(order)
    starts = starts_of_groups(keys)
    before = np.concatenate([[0], np.cumsum(np.add.reduceat(weights[order], starts))])
    cuts = [0]
    for left in range(reducers, 1, -1):
        goal = before[cuts[-1]] + (before[-1] - before[cuts[-1]]) / left
        over = int(np.searchsorted(before, goal))
        nearest = over - 1 if goal - before[over - 1] < before[over] - goal else over
        if (cut := max(nearest, cuts[-1] + 1)) >= len(starts):
            break
        cuts.append(cut)
    return encode_column(keys.take(starts[cuts[1:]])).to_pylist() if len(cuts) > 1 else []


def split_by(partitions: Numbers, pairs: Pairs) -> Iterator[tuple[int, Pairs]]:
    """The pairs of each partition that has any, in their order."""
    pairs = pairs.take(stable_order(partitions))
    counts = np.bincount(partitions.astype(np.intp))
    ends = np.cumsum(counts)
    for partition in np.flatnonzero(counts).tolist():
        yield partition, pairs.slice(ends[partition] - counts[partition], ends[partition])
