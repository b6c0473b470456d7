"""Sort a column of keys stably.

Keys become small integers that sort as they do, because NumPy sorts those with vector
instructions, ten times as fast as a sort that compares strings.
"""

import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kubereduce.columns import holds_tuples
from kubereduce.columns.buffers import offsets_and_bytes
from kubereduce.columns.convert import INSTANTS, LOCAL_TIMES
from kubereduce.prefixes import shared_length
from kubereduce.shuffle.key_columns import KeyPrefixes, Numbers, encode_column

# Past these limits, comparing the strings themselves is quicker.
_MAX_ROUNDS = 6
_FEW_ROWS = 256
_LONGEST_WITH_A_PREFIX = 24


def sort_order(keys: pa.Array) -> Numbers:
    """Return the rows by key; those of one key stay in the order they have."""
    if _is_plain_text(keys) and _seem_distinct(keys):
        return _order_of_strings(keys.view(pa.binary()))
    return stable_order(_ranks(keys))


def stable_order(numbers: Numbers) -> Numbers:
    """Return a stable argsort of integers from 0 up."""
    row_bits = len(numbers).bit_length()
    if (excess := _bits(numbers) + row_bits - 64) > 0:
        by_low_bits = stable_order(numbers & np.uint64(2**excess - 1))
        return by_low_bits.take(stable_order(numbers.take(by_low_bits) >> np.uint64(excess)))
    # With its row in the low bits each number is unique, so the fast, unstable sort will do.
    packed = np.left_shift(numbers, row_bits, dtype=np.uint64, casting="unsafe")
    packed |= np.arange(len(numbers), dtype=np.uint32)
    packed.sort()
    packed &= np.uint64(2**row_bits - 1)
    return packed.view(np.int64)


def _ranks(keys: pa.Array) -> Numbers:
    """Return unsigned integers that are equal and ordered as the keys are."""
    if holds_tuples(keys):
        first, *others = keys.flatten()
        ranks = _ranks(first)
        for minor in map(_ranks, others):
            if _bits(ranks) + _bits(minor) > 64:
                ranks, minor = _dense(ranks), _dense(minor)
            ranks = ranks.astype(np.uint64) << np.uint64(_bits(minor)) | minor
        return ranks
    if keys.type in (pa.int64(), LOCAL_TIMES, INSTANTS) and not keys.null_count:
        numbers = keys.view(pa.int64()).to_numpy()
        return (numbers - numbers.min()).view(np.uint64)
    if not _is_plain_text(keys):
        keys = encode_column(keys)
    elif (numbers := _short_strings_as_numbers(keys.view(pa.binary()))) is not None:
        return numbers
    coded = keys.view(pa.binary()).dictionary_encode()
    ranks = np.empty(len(coded.dictionary), np.uint32)
    ranks[_order_of_strings(coded.dictionary)] = np.arange(len(ranks), dtype=np.uint32)
    return ranks[coded.indices.to_numpy()]


def _short_strings_as_numbers(strings: pa.Array) -> Numbers | None:
    """Convert strings such as "user123", which differ in no more than their last eight bytes."""
    offsets, data = offsets_and_bytes(strings)
    longest = int(np.diff(offsets).max())
    # A zero byte could not be told from the padding.
    if longest > _LONGEST_WITH_A_PREFIX or not data.all():
        return None
    prefix = _common_prefix(strings)
    if longest - prefix > 8:
        return None
    padding = np.uint64(64 - 8 * (longest - prefix))
    return KeyPrefixes(data).between(offsets[:-1] + prefix, offsets[1:]) >> padding


def _common_prefix(strings: pa.Array) -> int:
    return shared_length(*pc.min_max(strings).as_py().values())


def _is_plain_text(keys: pa.Array) -> bool:
    return keys.type in (pa.string(), pa.binary()) and not keys.null_count


def _seem_distinct(strings: pa.Array) -> bool:
    """Were each string there twice, a sample of this size would show about eight repeats."""
    size = min(len(strings), 4 * math.isqrt(len(strings)))
    rows = np.arange(size) * len(strings) // size
    return len(strings.take(rows).unique()) > size - 4


def _order_of_strings(strings: pa.Array) -> Numbers:
    """Sort by a few bytes at a time, and in each round only the rows that are still tied."""
    if (short := _short_strings_as_numbers(strings)) is not None:
        return stable_order(short)
    done = _common_prefix(strings)
    offsets, data = offsets_and_bytes(strings)
    words, starts, ends = KeyPrefixes(data), offsets[:-1], offsets[1:]
    order, tied = np.arange(len(strings)), np.arange(len(strings))
    ties = np.zeros(len(strings), np.uint64)
    for _ in range(_MAX_ROUNDS):
        width = (64 - _bits(ties) - len(tied).bit_length()) // 8
        if len(tied) < _FEW_ROWS or not width:
            break
        rows = order[tied]
        numbers = words.between(starts[rows] + done, ends[rows]) >> np.uint64(64 - 8 * width)
        numbers |= ties << np.uint64(8 * width)
        by_number = stable_order(numbers)
        numbers, order[tied] = numbers[by_number], rows[by_number]
        same = np.concatenate([[False], numbers[1:] == numbers[:-1], [False]])
        still = same[1:] | same[:-1]
        if not still.any():
            return order
        tied, ties, done = tied[still], np.cumsum(~same[:-1][still], dtype=np.uint64), done + width
    rows = order[tied]
    order[tied] = rows[pc.sort_indices(strings.take(rows)).to_numpy()]
    return order


def _bits(numbers: Numbers) -> int:
    return int(numbers.max()).bit_length()


def _dense(numbers: Numbers) -> Numbers:
    return np.unique(numbers, return_inverse=True)[1].astype(np.uint32)
