"""Measure each row, and slice by those sizes. An average would hide a run of large rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kubereduce.columns.arrow_values import map_entries
from kubereduce.columns.buffers import Indexes

# One number stands for rows that are all of that size.
Sizes = Indexes | int

# Even a null or a boolean takes a pointer in Python.
_LEAST_BYTES = 8


def row_sizes(array: pa.Array) -> Sizes:
    """Return about how many bytes each row of any Arrow array takes once it is decoded."""
    dtype, types = array.type, pa.types
    if isinstance(array, pa.ExtensionArray):
        return row_sizes(array.storage)
    if types.is_dictionary(dtype):
        sizes = np.broadcast_to(row_sizes(array.dictionary), len(array.dictionary))
        return _LEAST_BYTES + _numbers(pa.array(sizes).take(array.indices))
    if types.is_struct(dtype):
        return sum(map(row_sizes, array.flatten()))
    if types.is_map(dtype):
        return row_sizes(map_entries(array))
    if hasattr(array, "value_lengths"):
        items, lengths = array.flatten(), _numbers(array.value_lengths())
        totals = np.concatenate([[0], np.cumsum(np.broadcast_to(row_sizes(items), len(items)))])
        return _LEAST_BYTES + np.diff(totals[np.cumsum(lengths)], prepend=0)
    if types.is_string_view(dtype) or types.is_binary_view(dtype):
        lengths = np.frombuffer(array.buffers()[1] or b"", np.int32)[4 * array.offset :: 4]
        return _LEAST_BYTES + lengths[: len(array)].astype(np.int64)
    if dtype in (pa.string(), pa.binary(), pa.large_string(), pa.large_binary()):
        return _LEAST_BYTES + _numbers(pc.binary_length(array))
    return dtype.byte_width if types.is_fixed_size_binary(dtype) else _LEAST_BYTES


def slices_by_size(sizes: Sizes, rows: int, max_bytes: int) -> Iterator[slice]:
    """Divide the rows into slices of at most `max_bytes`. A larger row gets a slice to itself."""
    each = np.broadcast_to(sizes, rows)
    if each.sum() <= max_bytes:
        yield slice(0, rows)
        return
    start, ends = 0, np.cumsum(each)
    while start < rows:
        limit = ends[start] - each[start] + max_bytes
        stop = max(start + 1, int(np.searchsorted(ends, limit, side="right")))
        yield slice(start, stop)
        start = stop


def dictionaries_in(array: pa.Array) -> Iterator[pa.Array]:
    if pa.types.is_dictionary(array.type):
        yield array.dictionary
    elif pa.types.is_struct(array.type):
        for field in array.flatten():
            yield from dictionaries_in(field)
    elif hasattr(array, "values"):
        yield from dictionaries_in(array.values)


def _numbers(integers: pa.Array) -> Any:
    return (integers.fill_null(0) if integers.null_count else integers).to_numpy().astype(np.int64)
