"""Python values as Arrow columns and back, with no change of type or content on the way.

A column is of one of four sorts:

- a plain Arrow type, whose `to_pylist` gives the values;
- tuples of one width: a struct with the fields `#0`, `#1`, ...;
- dicts with the same keys: a struct with the fields `:name`, ...;
- PICKLED, for whatever no Arrow type holds exactly.

Neither kind of struct has null rows, and their fields are columns again. Only the keys on their
way to a combiner are ever dictionary-encoded.
"""

import pickle
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from functools import cached_property
from itertools import chain, repeat
from operator import attrgetter, countOf, itemgetter
from types import NoneType
from typing import Any, Self

import pyarrow as pa

# Real bytes are always `binary`, which leaves this type free to mean "pickled".
PICKLED = pa.large_binary()

_EXACT_TYPES = {
    str: pa.string(),
    bytes: pa.binary(),
    int: pa.int64(),
    float: pa.float64(),
    bool: pa.bool_(),
    date: pa.date32(),
    datetime: pa.timestamp("us"),
}
# `struct` packs these three times as fast as Arrow converts them.
_PACKED_AS = {int: "q", float: "d"}
_NUMBERS = (pa.int64(), pa.float64())
# A column for each item of an embedding would cost more than pickling it.
_MOST_FIELDS = 200
_SLICE_ROWS = 2**13
_zone_and_fold = attrgetter("tzinfo", "fold")


class Snapshot(bytes):
    """The pickle of a mutable value, taken when it was yielded."""

    __slots__ = ()


@dataclass(frozen=True)
class Pairs:
    """A batch of keys and values: the one form in which pairs travel."""

    keys: pa.Array
    values: pa.Array

    @classmethod
    def of(cls, keys: list[Any], values: list[Any]) -> Self:
        return cls(to_column(keys), to_column(values))

    @classmethod
    def concat(cls, batches: Sequence[Self]) -> Self:
        return cls(concat([b.keys for b in batches]), concat([b.values for b in batches]))

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def nbytes(self) -> int:
        return self.keys.nbytes + self.values.nbytes

    def slice(self, start: int, stop: int | None = None) -> Self:
        return type(self)(self.keys[start:stop], self.values[start:stop])

    def take(self, rows: Any) -> Self:
        return type(self)(self.keys.take(rows), self.values.take(rows))

    def pieces(self, max_rows: int, max_bytes: int) -> Iterator[Self]:
        """Slices within both bounds, except that a single pair may be of any size."""
        if len(self) > 1 and (len(self) > max_rows or self.nbytes > max_bytes):
            yield from self.slice(0, len(self) // 2).pieces(max_rows, max_bytes)
            yield from self.slice(len(self) // 2).pieces(max_rows, max_bytes)
        elif len(self):
            yield self


def tuples_of(fields: Sequence[pa.Array]) -> pa.Array:
    return pa.StructArray.from_arrays(fields, [f"#{at}" for at in range(len(fields))])


def dicts_of(fields: Sequence[pa.Array], names: Sequence[str]) -> pa.Array:
    return pa.StructArray.from_arrays(fields, [f":{name}" for name in names])


def holds_tuples(column: pa.Array) -> bool:
    return pa.types.is_struct(column.type) and column.type.field(0).name == "#0"


def dict_keys(column: pa.Array) -> list[str] | None:
    """The keys that a column of dicts has; None for any other column."""
    if pa.types.is_struct(column.type) and not holds_tuples(column):
        return [field.name[1:] for field in column.type]
    return None


def to_column(items: list[Any], type_of_all: type | None = None) -> pa.Array:
    """Not by Arrow's own inference, which turns 1 into 1.0 beside 2.5, and tuples into lists."""
    kinds: set[Any] = {type_of_all} if type_of_all else _all_of(type, items)
    if kinds in ({tuple}, {dict}) and (places := _shared_places(items)):
        fields = [to_column([*map(itemgetter(place), items)]) for place in places]
        return tuples_of(fields) if kinds == {tuple} else dicts_of(fields, places)
    has_none = NoneType in kinds
    kinds.discard(NoneType)
    if not kinds:
        return pa.nulls(len(items))
    if len(kinds) == 1 and (kind := kinds.pop()) in _EXACT_TYPES:
        # 2**70, or half a surrogate pair.
        with suppress(struct.error, OverflowError, UnicodeEncodeError):
            if kind in _PACKED_AS and not has_none:
                data = pa.py_buffer(struct.Struct(f"{len(items)}{_PACKED_AS[kind]}").pack(*items))
                return pa.Array.from_buffers(_EXACT_TYPES[kind], len(items), [None, data])
            if kind is not datetime or set(map(_zone_and_fold, filter(None, items))) == {(None, 0)}:
                return pa.array(items, _EXACT_TYPES[kind])
    return _pickled(items)


def _shared_places(items: list[Any]) -> Sequence[Any]:
    """The indexes that all these tuples have, or the keys of all these dicts, in one order."""
    first = items[0]
    if len(first) > _MOST_FIELDS or len(_all_of(len, items)) > 1:
        return ()
    if type(first) is tuple:
        return range(len(first))
    names = list(chain.from_iterable(items))
    are_alike = names == [*first] * len(items) and _all_of(type, names) == {str}
    return [*first] if are_alike and all(map(str.isprintable, first)) else ()


def _all_of(measure: Callable[[Any], Any], items: list[Any]) -> set[Any]:
    """Usually all items measure as the first does, which is twice as quick to check."""
    if items and countOf(map(measure, items), first := measure(items[0])) == len(items):
        return {first}
    return set(map(measure, items))


def _pickled(items: list[Any]) -> pa.Array:
    dumps = pickle.dumps
    return pa.array([item if type(item) is Snapshot else dumps(item, 5) for item in items], PICKLED)


def to_python(column: pa.Array) -> list[Any]:
    if column.type == PICKLED:
        return list(map(pickle.loads, column.to_pylist()))
    if pa.types.is_struct(column.type):
        rows = zip(*map(to_python, column.flatten()), strict=True)
        names = dict_keys(column)
        return list(rows if names is None else map(dict, map(zip, repeat(names), rows)))
    if column.type in _NUMBERS and not column.null_count:
        return column.to_numpy().tolist()
    if "map<" in str(column.type):
        return column.to_pylist(maps_as_pydicts="lossy")
    return column.to_pylist()


def map_column(function: Callable[[Any], Any], column: pa.Array) -> pa.Array:
    """A slice at a time, since Python objects take ten times the room of a column."""
    slices = (column.slice(at, _SLICE_ROWS) for at in range(0, len(column), _SLICE_ROWS))
    return concat([to_column([function(item) for item in to_python(part)]) for part in slices])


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
    return _pickled(array.to_pylist())


def concat(columns: Sequence[pa.Array]) -> pa.Array:
    """One column of the same values, pickled only as far as the columns' types disagree."""
    if len(columns) == 1:
        return columns[0]
    kinds = {column.type for column in columns}
    if len(kinds) == 1:
        return (
            _concat_coded(columns) if pa.types.is_dictionary(*kinds) else pa.concat_arrays(columns)
        )
    if all(map(pa.types.is_struct, kinds)) and len({tuple(kind.names) for kind in kinds}) == 1:
        fields = zip(*(column.flatten() for column in columns), strict=True)
        return pa.StructArray.from_arrays([concat(field) for field in fields], kinds.pop().names)
    if any(map(pa.types.is_dictionary, kinds)):
        return concat(
            [c.dictionary_decode() if pa.types.is_dictionary(c.type) else c for c in columns]
        )
    kinds.discard(pa.null())
    if len(kinds) == 1 and (kind := kinds.pop()) != PICKLED and not pa.types.is_struct(kind):
        return pa.concat_arrays([column.cast(kind) for column in columns])
    return pa.concat_arrays([c if c.type == PICKLED else _pickled(to_python(c)) for c in columns])


def _concat_coded(columns: Sequence[pa.Array]) -> pa.Array:
    """Arrow's own way looks at each row, and takes five times as long."""
    whole = pa.chunked_array([column.dictionary for column in columns]).dictionary_encode()
    parts = zip(whole.chunks, columns, strict=True)
    codes = pa.concat_arrays([new.indices.take(old.indices) for new, old in parts])
    return pa.DictionaryArray.from_arrays(codes, whole.chunk(0).dictionary, safe=False)
