"""The stable order of a column of keys.

Keys become small integers that sort as they do, because NumPy sorts those with vector
instructions, ten times as fast as a sort that compares strings.
"""

import os

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kubereduce.columns import holds_tuples
from kubereduce.shuffle.key_columns import Numbers, bytes_of, encode_column


def sort_order(keys: pa.Array) -> Numbers:
    """The rows by key; those of one key stay in the order they have."""
    return stable_order(_ranks(keys))


def stable_order(numbers: Numbers) -> Numbers:
    """A stable argsort of integers from 0 up."""
    row_bits = len(numbers).bit_length()
    if _bits(numbers) + row_bits > 64:
        numbers = _dense(numbers)
    # With its row in the low bits each number is unique, so the fast, unstable sort will do.
    packed = numbers.astype(np.uint64)
    packed <<= np.uint64(row_bits)
    packed |= np.arange(len(numbers), dtype=np.uint32)
    packed.sort()
    packed &= np.uint64(2**row_bits - 1)
    return packed.view(np.int64)


def _ranks(keys: pa.Array) -> Numbers:
    """Unsigned integers that are equal and ordered as the keys are."""
    if holds_tuples(keys):
        first, *others = keys.flatten()
        ranks = _ranks(first)
        for minor in map(_ranks, others):
            if _bits(ranks) + _bits(minor) > 64:
                ranks, minor = _dense(ranks), _dense(minor)
            ranks = ranks.astype(np.uint64) << np.uint64(_bits(minor)) | minor
        return ranks
    if keys.type in (pa.int64(), pa.timestamp("us")) and not keys.null_count:
        numbers = keys.view(pa.int64()).to_numpy()
        return (numbers - numbers.min()).view(np.uint64)
    if keys.null_count or keys.type not in (pa.string(), pa.binary()):
        keys = encode_column(keys)
    coded = keys.view(pa.binary()).dictionary_encode()
    ranks = np.empty(len(coded.dictionary), np.uint32)
    ranks[_order_of_distinct(coded.dictionary)] = np.arange(len(ranks), dtype=np.uint32)
    return ranks[coded.indices.to_numpy()]


def _order_of_distinct(strings: pa.Array) -> Numbers:
    """Sorts by the first eight bytes that differ anywhere, and leaves the ties to Arrow."""
    extremes = list(pc.min_max(strings).as_py().values())
    shared = len(os.path.commonprefix(extremes))  # noqa: RUF071
    words = _words_at(strings, shared)
    order = np.argsort(words)
    words = words[order]
    same = np.concatenate([[False], words[1:] == words[:-1], [False]])
    tied = np.flatnonzero(same[1:] | same[:-1])
    rows = order[tied]
    order[tied] = rows[pc.sort_indices(strings.take(rows)).to_numpy()]
    return order


def _words_at(strings: pa.Array, start: int) -> Numbers:
    """Eight bytes of each string as a number, with zeros past its end."""
    offsets, data = bytes_of(strings)
    padded = np.concatenate([data, np.zeros(8, np.uint8)])
    at_any_byte: Numbers = np.ndarray(len(data) + 1, ">u8", padded, strides=(1,))
    words = at_any_byte[offsets[:-1] + start].astype(np.uint64)
    spare_bits = (8 * np.clip(8 + start - np.diff(offsets), 0, 8)).astype(np.uint64)
    return words >> spare_bits << spare_bits


def _bits(numbers: Numbers) -> int:
    return int(numbers.max()).bit_length()


def _dense(numbers: Numbers) -> Numbers:
    return np.unique(numbers, return_inverse=True)[1].astype(np.uint32)
