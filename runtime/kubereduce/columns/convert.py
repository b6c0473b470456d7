"""Convert between lists of Python values and Arrow columns of exactly their types."""

import dataclasses
import pickle
import struct
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime
from itertools import chain, repeat
from operator import add, countOf, itemgetter
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa

from kubereduce.columns.arrow_values import in_microseconds, python_values, without_views
from kubereduce.columns.buffers import mask_of
from kubereduce.columns.optional import is_optional, present_rows
from kubereduce.columns.structs import StructSpec, dicts_of, struct_base

LOCAL_TIMES = pa.timestamp("us")
INSTANTS = pa.timestamp("us", "UTC")

# This gives each temporal type's epoch, its integer type and its unit.
EPOCHS: dict[pa.DataType, tuple[date, pa.DataType, str]] = {
    pa.date32(): (date(1970, 1, 1), pa.int32(), "m8[D]"),
    LOCAL_TIMES: (datetime(1970, 1, 1), pa.int64(), "m8[us]"),
    INSTANTS: (datetime(1970, 1, 1, tzinfo=UTC), pa.int64(), "m8[us]"),
}


def type_of_datetimes(items: list[datetime | None]) -> pa.DataType | None:
    """Return None if Arrow would lose a zone, a zone's name or a fold."""
    for zone, dtype in ((None, LOCAL_TIMES), (UTC, INSTANTS)):
        if all(each.tzinfo is zone and not each.fold for each in filter(None, items)):
            return dtype
    return None


def temporals_of(column: pa.Array) -> list[Any]:
    """Convert dates and times to Python. Arrow's `to_pylist` takes 5 to 20 times as long."""
    epoch, integers, unit = EPOCHS[column.type]
    distances = column.view(integers).fill_null(0).to_numpy().astype(unit).tolist()
    temporals: list[Any] = list(map(add, repeat(epoch), distances))
    for row in np.flatnonzero(mask_of(column.is_null())).tolist():
        temporals[row] = None
    return temporals


# Real bytes are always `binary`, which leaves this type free to mean "pickled".
PICKLED = pa.large_binary()

EXACT_TYPES = {
    str: pa.string(),
    bytes: pa.binary(),
    int: pa.int64(),
    float: pa.float64(),
    bool: pa.bool_(),
    date: pa.date32(),
}
# `struct` packs these three times as fast as Arrow converts them.
_PACKED_AS = {int: "q", float: "d"}
# Nested fields count too. A column for each item of a matrix costs more than pickling it.
MOST_FIELDS = 200
# A column's size leaves out its name, which each row gets a copy of if it is pickled later.
_LONGEST_NAME = 256


class Snapshot(bytes):
    """This holds the pickle of a mutable value, taken when it was yielded."""

    __slots__ = ()


def to_column(
    items: list[Any], type_of_all: type | None = None, most_fields: int = MOST_FIELDS
) -> pa.Array:
    """Avoid Arrow's own inference, which turns 1 into 1.0 beside 2.5, and tuples into lists."""
    py_types = {type_of_all} if type_of_all else _all_of(type, items)
    has_none = NoneType in py_types
    py_types.discard(NoneType)
    if not py_types:
        return pa.nulls(len(items))
    column = None
    if len(py_types) == 1:
        (py_type,) = py_types
        if not struct_base(py_type):
            column = _plain_column(items, py_type, has_none)
        elif not has_none:
            column = _struct_column(items, py_type, most_fields)
    return pickled(items) if column is None else column


def _plain_column(items: list[Any], py_type: type, has_none: bool) -> pa.Array | None:
    exact = type_of_datetimes(items) if py_type is datetime else EXACT_TYPES.get(py_type)
    if exact is None:
        return None
    try:
        if has_none or py_type not in _PACKED_AS:
            return pa.array(items, exact)
        data = struct.Struct(f"{len(items)}{_PACKED_AS[py_type]}").pack(*items)
        return pa.Array.from_buffers(exact, len(items), [None, pa.py_buffer(data)])
    except struct.error, OverflowError, UnicodeEncodeError:  # 2**70, or half a surrogate pair.
        return None


def _struct_column(items: list[Any], py_type: Any, most_fields: int) -> pa.Array | None:
    """Return a struct column if the tuples have one width, or the dicts the same ordered keys."""
    rows = items if issubclass(py_type, tuple | dict) else list(map(vars, items))
    width, names = len(rows[0]), None
    if not 0 < width <= most_fields or len(_all_of(len, rows)) > 1:
        return None
    if not issubclass(py_type, tuple):
        names = (
            (*rows[0],) if py_type is dict else tuple(f.name for f in dataclasses.fields(py_type))
        )
        found = list(chain.from_iterable(rows))
        are_alike = found == [*names] * len(rows) and _all_of(type, found) == {str}
        if not (are_alike and all(n.isprintable() and len(n) <= _LONGEST_NAME for n in names)):
            return None
    fields = ([*map(itemgetter(place), rows)] for place in names or range(width))
    return StructSpec(py_type, names).column(
        [to_column(f, None, most_fields // width) for f in fields]
    )


def _all_of(measure: Callable[[Any], Any], items: list[Any]) -> set[Any]:
    """Usually all items measure as the first does, which is twice as quick to check."""
    if items and countOf(map(measure, items), first := measure(items[0])) == len(items):
        return {first}
    return set(map(measure, items))


def pickled(items: list[Any]) -> pa.Array:
    dumps = pickle.dumps
    return pa.array([item if type(item) is Snapshot else dumps(item, 5) for item in items], PICKLED)


def to_python(column: pa.Array) -> list[Any]:
    dtype = column.type
    if dtype == PICKLED:
        return list(map(pickle.loads, column.to_pylist()))
    if pa.types.is_struct(dtype):
        return list(StructSpec.of(column).rows([to_python(field) for field in column.flatten()]))
    if is_optional(dtype):
        structs, is_present = present_rows(column)
        rows = iter(to_python(structs))
        return [next(rows) if each else None for each in is_present.tolist()]
    dtype = (column := widened(column)).type
    if dtype in (pa.int64(), pa.float64()) and not column.null_count:
        return column.to_numpy().tolist()
    return temporals_of(column) if dtype in EPOCHS else python_values(column)


def from_arrow(array: pa.Array | pa.ChunkedArray, keep_types: bool = False) -> pa.Array:
    """Return anyone's Arrow array as a column with the same Python values.

    Values may keep their types, for the output's sake. Keys get the types that Python's would.
    """
    array = _decoded(array)
    if not pa.types.is_struct(array.type):
        return array if keep_types else widened(array)
    if array.null_count or not array.type.num_fields:
        return pickled(python_values(array))
    return dicts_of(
        [*map(as_field if keep_types else from_arrow, array.flatten())], array.type.names
    )


def as_field(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return the array as a column of its own type. A struct is wrapped, to tell it from ours."""
    if pa.types.is_struct((array := _decoded(array)).type):
        return pa.ExtensionArray.from_storage(pa.opaque(array.type, "struct", "kubereduce"), array)
    return array


def without_optionals(column: pa.Array) -> pa.Array:
    """Return the column as `to_column` would have made it, which makes no optional columns."""
    if pa.types.is_struct(column.type):
        fields = [*map(without_optionals, column.flatten())]
        return pa.StructArray.from_arrays(fields, column.type.names)
    return to_column(to_python(column)) if is_optional(column.type) else column


def unwrapped(column: pa.Array) -> pa.Array:
    """Return a column that is neither a struct nor pickled as an array for others to read."""
    return column.storage if isinstance(column.type, pa.OpaqueType) else column


def widened(column: pa.Array) -> pa.Array:
    """Return numbers and times in the types that their Python values would get, if they fit."""
    dtype = column.type
    with suppress(pa.ArrowInvalid):
        if pa.types.is_integer(dtype):
            return column.cast(pa.int64())
        if pa.types.is_floating(dtype):
            return column.cast(pa.float64())
        if pa.types.is_temporal(dtype) and hasattr(dtype, "unit"):
            return column.cast(in_microseconds(dtype))
    return column


def _decoded(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return one array in the plainest of Arrow's layouts for its values."""
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    dtype = (array := without_views(array)).type
    if pa.types.is_dictionary(dtype):
        # Only the values in use are converted, since a slice keeps its whole dictionary.
        return _decoded(array.dictionary_decode())
    return array if plain_layout(dtype) == dtype else array.cast(plain_layout(dtype))


def plain_layout(dtype: pa.DataType) -> pa.DataType:
    """Return the usual type of strings or bytes for any of their other layouts."""
    if pa.types.is_dictionary(dtype):
        return plain_layout(dtype.value_type)
    if dtype in (pa.large_string(), pa.string_view()):
        return pa.string()
    is_binary = dtype in (PICKLED, pa.binary_view()) or pa.types.is_fixed_size_binary(dtype)
    return pa.binary() if is_binary else dtype
