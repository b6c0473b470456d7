"""The partitioner decides which reducer gets a key."""

import zlib
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kubereduce.columns import Pairs
from kubereduce.columns.buffers import offsets_and_bytes
from kubereduce.shuffle.key_columns import (
    KeyPrefixes,
    Numbers,
    distinct,
    encode_column,
    starts_of_groups,
)
from kubereduce.shuffle.sort import sort_order, stable_order

# Changing these moves keys between parts.
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_SHORT_KEY_BYTES = 32

_SAMPLE_ROWS = 2048


def by_hash(keys: pa.Array, reducers: int) -> Numbers:
    """Where a sample shows that keys repeat, each is hashed only once."""
    if (stride := len(keys) // _SAMPLE_ROWS) > 2:
        repeated, _ = distinct(keys.take(np.arange(_SAMPLE_ROWS) * stride))
        if len(repeated) < _SAMPLE_ROWS // 2:
            keys, codes = distinct(keys)
            return _by_hash(keys, reducers).take(codes)
    return _by_hash(keys, reducers)


def _by_hash(keys: pa.Array, reducers: int) -> Numbers:
    """Short keys are hashed a word at a time, all at once, and long ones by a CRC each."""
    encoded = encode_column(keys)
    offsets, data = offsets_and_bytes(encoded)
    words, lengths = KeyPrefixes(data), np.diff(offsets)
    is_long = lengths > _SHORT_KEY_BYTES
    hashes = np.zeros(len(keys), np.uint64)
    # Zeros mix to zero, so the extra rounds that a longer neighbour brings change nothing.
    for start in range(0, lengths.max(where=~is_long, initial=0), 8):
        hashes += _mixed(words.between(offsets[:-1] + start, offsets[1:]) * np.uint64(start + 1))
    if is_long.any():
        long_keys = encoded.filter(is_long).to_pylist()
        hashes[is_long] = np.fromiter(map(zlib.crc32, long_keys), np.uint64, len(long_keys))
    return (_mixed(hashes) >> np.uint64(32)) * np.uint64(reducers) >> np.uint64(32)


def _mixed(numbers: Numbers) -> Numbers:
    numbers ^= numbers >> np.uint64(32)
    numbers *= _MULTIPLIER
    numbers ^= numbers >> np.uint64(29)
    numbers *= _MULTIPLIER
    return numbers


def by_range(keys: pa.Array, boundaries: Sequence[bytes]) -> Numbers:
    """Each boundary is the encoding of the least key of the next partition."""
    return pc.search_sorted(
        pa.array(boundaries, pa.binary()), encode_column(keys), side="right"
    ).to_numpy()


def choose_boundaries(keys: pa.Array, weights: Numbers, reducers: int) -> list[bytes]:
    """Divide sampled keys into ranges of like weight. A heavy key gets a range to itself."""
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
    """Return the pairs of each partition that has any, in their order."""
    pairs = pairs.take(stable_order(partitions))
    counts = np.bincount(partitions.astype(np.intp))
    bounds = [0, *np.cumsum(counts).tolist()]
    for partition in np.flatnonzero(counts).tolist():
        yield partition, pairs.slice(bounds[partition], bounds[partition + 1])


_MAX_BYTES = 2**25


class Sample:
    """This keeps every `stride`th pair, and doubles the stride whenever there are too many."""

    def __init__(self, most_rows: int) -> None:
        self._most_rows = most_rows
        self._stride = 1
        self._seen = self._rows = self._bytes = 0
        self._kept: list[Pairs] = []

    def add(self, pairs: Pairs) -> None:
        self._keep(pairs.take(np.arange(-self._seen % self._stride, len(pairs), self._stride)))
        self._seen += len(pairs)
        while self._rows > self._most_rows or (self._bytes > _MAX_BYTES and self._rows > 1):
            all_kept = self.pairs()
            self._kept, self._rows, self._bytes = [], 0, 0
            self._stride *= 2
            self._keep(all_kept.take(np.arange(0, len(all_kept), 2)))

    def pairs(self) -> Pairs:
        return Pairs.concat(self._kept) if self._kept else Pairs.of([], [])

    def _keep(self, pairs: Pairs) -> None:
        if len(pairs):
            self._kept.append(pairs)
            self._rows += len(pairs)
            self._bytes += pairs.nbytes
