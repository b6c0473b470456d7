"""Arrow arrays from files and from jobs, as columns."""

from contextlib import suppress

import pyarrow as pa

from kubereduce.columns.python import PICKLED, pickled
from kubereduce.columns.structs import dicts_of


def from_arrow(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Anyone's Arrow array as a column with the same Python values."""
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    kind, types = array.type, pa.types
    if types.is_dictionary(kind):
        return from_arrow(array.dictionary).take(array.indices) if _is_flat(kind) else _boxed(array)
    if types.is_struct(kind):
        if array.null_count or not kind.num_fields:
            return _boxed(array)
        return dicts_of([from_arrow(field) for field in array.flatten()], kind.names)
    if types.is_integer(kind):
        try:
            return array.cast(pa.int64())
        except pa.ArrowInvalid:  # The upper half of uint64.
            return _boxed(array)
    if types.is_timestamp(kind) and kind.unit == "ns":
        with suppress(pa.ArrowInvalid):  # Without pandas, Python has no such times.
            return array.cast(pa.timestamp("us", kind.tz))
    if types.is_floating(kind):
        return array.cast(pa.float64())
    if types.is_large_string(kind) or types.is_string_view(kind):
        return array.cast(pa.string())
    if kind == PICKLED or types.is_binary_view(kind) or types.is_fixed_size_binary(kind):
        return array.cast(pa.binary())
    return array


def _is_flat(dictionary: pa.DataType) -> bool:
    return not pa.types.is_nested(dictionary.value_type) and dictionary.value_type != pa.uint64()


def _boxed(array: pa.Array) -> pa.Array:
    return pickled(array.to_pylist())
