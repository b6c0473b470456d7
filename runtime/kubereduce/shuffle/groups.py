"""Gather pairs by key, a batch at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from kubereduce.columns import Pairs, concat
from kubereduce.shuffle.key_columns import Numbers, distinct, encode_at, starts_of_groups
from kubereduce.shuffle.sort import stable_order
from kubereduce.shuffle.sort_buffer import BATCH_BYTES, rows_per_batch


@dataclass(frozen=True)
class Groups:
    """A group may be far larger than a batch, and then goes on in the next ones."""

    # Each group has one key, as it was first spelled.
    keys: pa.Array
    # Group `n` has the values from `bounds[n]` to `bounds[n + 1]`.
    bounds: Numbers
    values: pa.Array
    # This says whether the first group began in an earlier batch.
    continued: bool

    @property
    def sizes(self) -> Numbers:
        return np.diff(self.bounds)

    def group_of_each_value(self) -> Numbers:
        return np.repeat(np.arange(len(self.keys)), self.sizes)

    def slice(self, start: int, stop: int) -> Groups:
        bounds = self.bounds[start : stop + 1]
        values, continued = self.values[bounds[0] : bounds[-1]], self.continued and not start
        return Groups(self.keys[start:stop], bounds - bounds[0], values, continued)

    def pairs(self) -> Pairs:
        if len(self.keys) == len(self.values):
            return Pairs(self.keys, self.values)
        return Pairs(self.keys.take(self.group_of_each_value()), self.values)


def group_sorted(
    batches: Iterable[Pairs], group_keys: Callable[[pa.Array], pa.Array]
) -> Iterator[Groups]:
    last = None
    for batch in batches:
        keys = group_keys(batch.keys)
        starts = starts_of_groups(keys)
        if len(starts) < len(keys):
            keys = keys.take(starts)
        continued = last is not None and encode_at(last, 0) == encode_at(keys, 0)
        if continued:
            keys = concat([last, keys[1:]])
        last = keys[-1:]
        yield Groups(keys, np.append(starts, len(batch)), batch.values, continued)


def group_unsorted(pairs: Pairs) -> Iterator[Groups]:
    """Group in order of first appearance, which spares a combiner the sorting of keys."""
    keys, codes = distinct(pairs.keys)
    # Where a job only counts, as by `yield word, 1`, the values have no order to keep.
    order = None if _are_all_alike(pairs.values) else stable_order(codes)
    sizes = np.zeros(len(keys) + 1, np.int64)
    np.add.at(sizes[1:], codes, 1)
    bounds = np.cumsum(sizes)
    rows = rows_per_batch(len(pairs), pairs.values.nbytes + keys.nbytes)
    for start in range(0, len(pairs), rows):
        stop = min(start + rows, len(pairs))
        values = pairs.values[start:stop] if order is None else pairs.values.take(order[start:stop])
        yield from _batches(keys, bounds, start, values)


def _batches(keys: pa.Array, bounds: Numbers, start: int, values: pa.Array) -> Iterator[Groups]:
    """Halve the values from `start` on until they fit, as they may be far above the average."""
    stop, half = start + len(values), len(values) // 2
    first, last = np.searchsorted(bounds, [start, stop - 1], side="right") - 1
    own_keys = keys[first : last + 1]
    # One key may be of any size, and halving its values would not make it smaller.
    if half and values.nbytes + own_keys[1:].nbytes > 2 * BATCH_BYTES:
        yield from _batches(keys, bounds, start, values[:half])
        yield from _batches(keys, bounds, start + half, values[half:])
    else:
        own_bounds = np.clip(bounds[first : last + 2], start, stop) - start
        yield Groups(own_keys, own_bounds, values, continued=bounds[first] < start)


def _are_all_alike(values: pa.Array) -> bool:
    return values.type in (pa.int64(), pa.null()) and values[1:].equals(values[:-1])
