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

from kubereduce.columns.buffers import mask_of
from kubereduce.columns.structs import StructSpec, dicts_of, struct_base
from kubereduce.errors import MisuseError

LOCAL_TIMES = pa.timestamp("us")
INSTANTS = pa.timestamp("us", "UTC")
# Python has no type for these, so their values are NumPy's.
NANOSECONDS = (pa.timestamp("ns"), pa.duration("ns"))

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


def nanoseconds_of(column: pa.Array) -> list[Any]:
    times = column.to_numpy(zero_copy_only=False)
    return [None if time != time else time for time in times]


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
    except (struct.error, OverflowError, UnicodeEncodeError):  # 2**70, or half a surrogate pair.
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
    if dtype in (pa.int64(), pa.float64()) and not column.null_count:
        return column.to_numpy().tolist()
    if dtype in EPOCHS:
        return temporals_of(column)
    if dtype in NANOSECONDS:
        return nanoseconds_of(column)
    if "map<" in str(dtype):
        return column.to_pylist(maps_as_pydicts="lossy")
    return column.to_pylist()


def from_arrow(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Convert any Arrow array to a column with the same Python values."""
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    dtype, types = array.type, pa.types
    if types.is_dictionary(dtype):
        # Only the values in use are converted, since a slice keeps its whole dictionary.
        if types.is_string_view(dtype.value_type) or types.is_binary_view(dtype.value_type):
            return from_arrow(array.dictionary).take(array.indices)  # Arrow cannot take from these.
        return from_arrow(array.dictionary_decode())
    if types.is_struct(dtype):
        if array.null_count or not dtype.num_fields:
            return _boxed(array)
        return dicts_of([from_arrow(field) for field in array.flatten()], dtype.names)
    if types.is_integer(dtype):
        try:
            return array.cast(pa.int64())
        except pa.ArrowInvalid:  # The upper half of uint64.
            return _boxed(array)
    if types.is_floating(dtype):
        return array.cast(pa.float64())
    if types.is_large_string(dtype) or types.is_string_view(dtype):
        return array.cast(pa.string())
    if dtype == PICKLED or types.is_binary_view(dtype) or types.is_fixed_size_binary(dtype):
        return array.cast(pa.binary())
    if dtype in NANOSECONDS:
        with suppress(MisuseError):
            return _in_microseconds(array)
        return array
    return _in_microseconds(array)


def _in_microseconds(array: pa.Array) -> pa.Array:
    """Arrow's own Python values for nanoseconds depend on whether pandas is installed."""
    if "[ns" not in str(array.type):
        return array
    try:
        return array.cast(_microsecond_type(array.type))
    except pa.ArrowInvalid:
        raise MisuseError(
            f"Python has no type for the nanoseconds in a column of {array.type}; cast them to "
            "int64 or to a plain timestamp[ns] column with no zone, or round them to microseconds"
        ) from None


def _microsecond_type(dtype: pa.DataType) -> pa.DataType:
    types = pa.types
    if getattr(dtype, "unit", None) == "ns":
        if types.is_timestamp(dtype):
            return pa.timestamp("us", dtype.tz)
        return pa.duration("us") if types.is_duration(dtype) else pa.time64("us")
    if types.is_struct(dtype):
        return pa.struct([field.with_type(_microsecond_type(field.type)) for field in dtype])
    if types.is_map(dtype):
        return pa.map_(_microsecond_type(dtype.key_type), _microsecond_type(dtype.item_type))
    if types.is_dictionary(dtype):
        return pa.dictionary(dtype.index_type, _microsecond_type(dtype.value_type))
    return pa.list_(_microsecond_type(dtype.value_type)) if hasattr(dtype, "value_type") else dtype


def _boxed(array: pa.Array) -> pa.Array:
    return pickled(_in_microseconds(array).to_pylist())
