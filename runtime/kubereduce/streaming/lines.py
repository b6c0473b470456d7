"""Cutting and joining columns of lines."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kubereduce.arrays import offsets_and_bytes, stretches_of
from kubereduce.columns import Pairs
from kubereduce.shuffle.key_columns import Numbers


def cut(lines: pa.Array, separator: str, key_fields: int) -> Pairs:
    """At the Nth separator. A line that has fewer is all key."""
    ends, sizes = end_of_field(lines, separator, key_fields), lengths(lines)
    if (ends == sizes).all():
        return Pairs(lines, pa.repeat(b"", len(lines)))
    return Pairs(stretches(lines, 0, ends), stretches(lines, ends + len(separator.encode()), sizes))


def joined(pairs: Pairs, separator: str) -> pa.Array:
    return pc.binary_join_element_wise(pairs.keys, pairs.values, separator.encode())


def lengths(lines: pa.Array) -> Numbers:
    return pc.binary_length(lines).to_numpy()


def end_of_field(lines: pa.Array, separator: str, field: int) -> Numbers:
    """Where in each line that field ends, counting from 1; the line's length if it is the last."""
    if field == 1:
        found = pc.find_substring(lines, separator).to_numpy()
        return np.where(found < 0, lengths(lines), found)
    fields = pc.split_pattern(lines, separator, max_splits=field)
    firsts, counts = fields.offsets.to_numpy()[:-1], pc.list_value_length(fields).to_numpy()
    counts = np.minimum(counts, field)
    bounds = offsets_and_bytes(fields.values)[0]
    return bounds[firsts + counts] - bounds[firsts] + (counts - 1) * len(separator.encode())


def stretches(lines: pa.Array, starts: Numbers | int, stops: Numbers) -> pa.Array:
    """`line[start:stop]` of each."""
    offsets, data = offsets_and_bytes(lines)
    stops = np.minimum(stops, np.diff(offsets))
    return stretches_of(data, offsets[:-1] + np.minimum(starts, stops), offsets[:-1] + stops)
