"""Take apart an Arrow array of any type, and give its values as Python's."""

import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from kubereduce.columns.nanoseconds import with_nanoseconds

Leaf = Callable[[pa.Array], list[Any]]
# No dict takes lists or dicts as its keys, so such a map is a list of pairs.
_NESTED_KEYS = re.compile(r"map<\w*(list|struct|map)\w*<")


def leaves_of(array: pa.Array) -> Iterator[pa.Array]:
    """Yield the arrays of plain values that make up the array."""
    if isinstance(array, pa.ExtensionArray):
        yield from leaves_of(array.storage)
    elif pa.types.is_struct(array.type):
        for field in array.flatten():
            yield from leaves_of(field)
    elif pa.types.is_map(array.type):
        yield from leaves_of(map_entries(array))
    elif hasattr(array, "value_lengths"):
        yield from leaves_of(array.flatten())
    else:
        yield array


def map_entries(maps: pa.Array) -> pa.Array:
    """Return maps as lists of structs, since few of Arrow's functions take maps."""
    return maps.cast(pa.list_(pa.struct([maps.type.key_field, maps.type.item_field])))


def without_views(array: pa.Array) -> pa.Array:
    """Return views at any depth in the usual layouts, since Arrow cannot take rows from them."""
    dtype, types = array.type, pa.types
    if "_view" not in str(dtype):
        return array
    if dtype in (pa.string_view(), pa.binary_view()):
        return array.cast(pa.string() if dtype == pa.string_view() else pa.binary())
    if types.is_dictionary(dtype):
        return pa.DictionaryArray.from_arrays(array.indices, without_views(array.dictionary))
    nulls = array.is_null() if array.null_count else None
    if types.is_struct(dtype):
        children = [*map(without_views, array.flatten())]
        fields = [f.with_type(child.type) for f, child in zip(dtype, children, strict=True)]
        return pa.StructArray.from_arrays(children, fields=fields, mask=nulls)
    if not hasattr(array, "value_lengths"):
        return array
    lists = map_entries(array) if types.is_map(dtype) else array
    lengths = lists.value_lengths().fill_null(0).to_numpy()
    bounds = pa.array(np.cumsum(np.insert(lengths, 0, 0)), pa.int32())
    items = without_views(lists.flatten())
    if types.is_map(dtype):
        return pa.MapArray.from_arrays(bounds, *items.flatten(), mask=nulls)
    field = dtype.value_field.with_type(items.type)
    lists = pa.ListArray.from_arrays(bounds, items, pa.list_(field), mask=nulls)
    return lists.cast(pa.list_(field, dtype.list_size)) if hasattr(dtype, "list_size") else lists


def python_values(array: pa.Array) -> list[Any]:
    """A map is a dict. Arrow's own values for nanoseconds depend on whether pandas is installed."""
    if "[ns" in (name := str(array.type)) or _NESTED_KEYS.search(name):
        return _nested_values(array, _leaf_values)
    return array.to_pylist(maps_as_pydicts="lossy") if "map<" in name else array.to_pylist()


def printable_values(array: pa.Array) -> list[Any]:
    """Bytes, and times that Python cannot hold, become text."""

    def printable(leaf: pa.Array) -> list[Any]:
        if _is_broken_text(leaf):
            leaf = leaf.cast(pa.large_binary())
        if rows_beyond_python(leaf):
            is_clock = pa.types.is_time(leaf.type)
            return leaf.cast(f"int{leaf.type.bit_width}" if is_clock else "string").to_pylist()
        values = _leaf_values(leaf)
        return [v.decode(errors="backslashreplace") if type(v) is bytes else v for v in values]

    return _nested_values(array, printable)


def rows_beyond_python(array: pa.Array) -> list[int]:
    """Return the rows with a time outside the years 1 to 9999, or with too long a duration."""
    return _rows_with(array, lambda leaf: not _fits_python(leaf))


def rows_with_broken_text(array: pa.Array) -> list[int]:
    """Return the rows with a string that is not UTF-8, which no reader of Arrow's looks for."""
    return _rows_with(array, _is_broken_text)


def _rows_with(array: pa.Array, has_flaw: Callable[[pa.Array], bool]) -> list[int]:
    if not any(map(has_flaw, leaves_of(array))):
        return []
    if not (half := len(array) // 2):
        return [0]
    later = _rows_with(array[half:], has_flaw)
    return _rows_with(array[:half], has_flaw) + [half + row for row in later]


def _is_broken_text(leaf: pa.Array) -> bool:
    if pa.types.is_dictionary(leaf.type):
        return _is_broken_text(leaf.dictionary.take(leaf.indices.unique()))
    try:
        if leaf.type in (pa.string(), pa.large_string()):
            leaf.validate(full=True)
    except pa.ArrowInvalid:
        return True
    return False


def in_microseconds(dtype: pa.DataType) -> pa.DataType:
    if pa.types.is_timestamp(dtype):
        return pa.timestamp("us", dtype.tz)
    return pa.duration("us") if pa.types.is_duration(dtype) else pa.time64("us")


def _fits_python(leaf: pa.Array) -> bool:
    if not pa.types.is_temporal(leaf.type) or leaf.type.bit_width > 64:
        return True
    counts = leaf.view(pa.int64() if leaf.type.bit_width == 64 else pa.int32()).drop_null()
    try:
        if len(numbers := counts.to_numpy()):
            if pa.types.is_time(leaf.type):  # Arrow would wrap one beyond midnight around.
                leaf.validate(full=True)
            _leaf_values(counts.take([numbers.argmin(), numbers.argmax()]).view(leaf.type))
    except (OverflowError, ValueError) as error:
        # An unknown zone is no fault of the row.
        return isinstance(error, pa.ArrowInvalid) and pa.types.is_timestamp(leaf.type)
    return True


def _leaf_values(leaf: pa.Array) -> list[Any]:
    if getattr(leaf.type, "unit", None) != "ns":
        return leaf.to_pylist()
    micros, nanoseconds = np.divmod(leaf.view(pa.int64()).fill_null(0).to_numpy(), 1000)
    coarse = pa.array(micros, mask=leaf.is_null().to_numpy(zero_copy_only=False))
    times = coarse.view(in_microseconds(leaf.type)).to_pylist()
    return [*map(with_nanoseconds, times, nanoseconds.tolist())] if nanoseconds.any() else times


def _nested_values(array: pa.Array, leaf: Leaf) -> list[Any]:
    dtype = array.type
    if isinstance(dtype, pa.OpaqueType):
        return _nested_values(array.storage, leaf)
    if pa.types.is_dictionary(dtype):
        return _nested_values(array.dictionary_decode(), leaf)
    if pa.types.is_map(dtype):
        lists = _nested_values(map_entries(array), leaf)
        join: Any = list if pa.types.is_nested(dtype.key_type) else dict
        return [None if row is None else join((*each.values(),) for each in row) for row in lists]
    if hasattr(array, "value_lengths"):
        items = iter(_nested_values(array.flatten(), leaf))
        return [
            None if n is None else [*islice(items, n)] for n in array.value_lengths().to_pylist()
        ]
    if pa.types.is_struct(dtype):
        fields = (_nested_values(field, leaf) for field in array.flatten())
        rows = zip(array.is_valid().to_pylist(), *fields, strict=True)
        return [dict(zip(dtype.names, row, strict=True)) if valid else None for valid, *row in rows]
    return leaf(array)
