"""A vector holds the value of one expression for each of some rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, compress
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kubereduce.columns import PICKLED, concat, dicts_of, to_column, to_python, tuples_of
from kubereduce.columns.buffers import Indexes, Mask, bounds_of, bytes_of, mask_of
from kubereduce.columns.convert import EPOCHS, EXACT_TYPES, MOST_FIELDS, widened
from kubereduce.columns.optional import is_optional, optional, present_rows
from kubereduce.columns.structs import StructSpec
from kubereduce.compiler.purity import is_plain
from kubereduce.compiler.utf8 import WideCharacters, has_wide, wide_characters

# These bound one vector. The evaluator holds a few of them at a time.
MAX_ITEMS = 2**20
MAX_BYTES = 2**24
# Each variant of a union costs a call of its own.
_MAX_VARIANTS = 4


class UnsupportedError(Exception):
    """These rows need the interpreter as a whole."""


class TooLargeError(Exception):
    """Fewer rows at a time may fit in memory."""


class Vector(ABC):
    @abstractmethod
    def take(self, rows: Indexes) -> Vector: ...

    @abstractmethod
    def objects(self, size: int) -> list[Any]:
        """Return the Python value of each row. Rows may share objects, so none may be changed."""

    def force(self) -> Vector:
        return self

    def coded(self, size: int) -> Objects:
        """Return the same values, with each repeated one only once if that is cheap to tell."""
        return Objects(self.objects(size))

    def column(self, size: int) -> pa.Array:
        """Return the values as the collector would have made them into a column."""
        return _bounded_column(self.objects(size))

    def truth(self, size: int) -> Mask:
        coded = self.coded(size)
        truths = np.fromiter(map(bool, coded.items), np.bool_, len(coded.items))
        return truths if coded.codes is None else truths[coded.codes]


class Deferred(Vector):
    """Most variables are not read in a given branch, so their rows are taken only on demand."""

    def __init__(self, source: Vector | Callable[[], Vector], rows: Indexes | None = None) -> None:
        self._source, self._rows = source, rows

    def take(self, rows: Indexes) -> Vector:
        return Deferred(self, rows)

    def force(self) -> Vector:
        source, rows = self._source, self._rows
        while isinstance(source, Deferred) and source._rows is not None and rows is not None:
            rows = source._rows[rows]
            source = source._source
        source = (source if isinstance(source, Vector) else source()).force()
        self._source, self._rows = source if rows is None else source.take(rows), None
        return self._source

    def objects(self, size: int) -> list[Any]:
        return self.force().objects(size)

    def column(self, size: int) -> pa.Array:
        return self.force().column(size)


@dataclass(eq=False)
class Constant(Vector):
    value: Any

    def take(self, rows: Indexes) -> Vector:
        return self

    def objects(self, size: int) -> list[Any]:
        return [self.value] * size

    def coded(self, size: int) -> Objects:
        return Objects([self.value], np.zeros(size, np.int64))

    def column(self, size: int) -> pa.Array:
        if type(self.value) is int and abs(self.value) < 2**63:
            return pa.array(np.full(size, self.value))
        return self.coded(size).column(size)


@dataclass(eq=False)
class Objects(Vector):
    """This holds any Python values: one for each row, or the distinct ones and each row's index."""

    items: list[Any]
    codes: Indexes | None = None

    def take(self, rows: Indexes) -> Vector:
        return Objects(self.items, rows if self.codes is None else self.codes[rows])

    def objects(self, size: int) -> list[Any]:
        return (
            self.items
            if self.codes is None
            else [*map(self.items.__getitem__, self.codes.tolist())]
        )

    def coded(self, size: int) -> Objects:
        """An item that no row has any more must not be computed with."""
        if self.codes is None:
            return self
        is_used = np.zeros(len(self.items), np.bool_)
        is_used[self.codes] = True
        if not is_used.all():
            self.items = [*compress(self.items, is_used.tolist())]
            self.codes = (np.cumsum(is_used) - 1)[self.codes]
        return self

    def column(self, size: int) -> pa.Array:
        column = _bounded_column(self.coded(size).items)
        return column if self.codes is None else _take(column, self.codes)


@dataclass(eq=False)
class Array(Vector):
    """This holds an Arrow array whose values have one Python type, or are None."""

    array: pa.Array

    def take(self, rows: Indexes) -> Vector:
        return type(self)(_take(self.array, rows))

    def objects(self, size: int) -> list[Any]:
        return to_python(self.array)

    def coded(self, size: int) -> Objects:
        return self._coded

    @cached_property
    def _coded(self) -> Objects:
        # 0.0 and -0.0 are equal but not the same, and long strings are mostly distinct.
        is_long = self.array.nbytes > 48 * len(self.array) and len(self.array[:256].unique()) > 250
        if self.array.type == pa.float64() or is_long:
            return Objects(to_python(self.array))
        encoded = self.array.dictionary_encode(null_encoding="encode")
        is_distinct = len(encoded.dictionary) == len(encoded)
        codes = None if is_distinct else encoded.indices.to_numpy().astype(np.int64)
        return Objects(to_python(encoded.dictionary), codes)

    def column(self, size: int) -> pa.Array:
        return pa.nulls(size) if self.array.null_count == size else self.array


class Strings(Array):
    def take(self, rows: Indexes) -> Vector:
        return self.derived(_take(self.array, rows))

    def derived(self, array: pa.Array) -> Strings:
        """Return strings that have none but these strings' characters, and ASCII."""
        strings = Strings(array)
        if (known := vars(self).get("non_ascii")) is not None:
            strings.non_ascii = known if known and has_wide(bytes_of(array)) else ""
        return strings

    def truth(self, size: int) -> Mask:
        return mask_of(pc.binary_length(self.array).fill_null(0)) > 0

    @cached_property
    def non_ascii(self) -> str:
        """Return at least its characters beyond ASCII, where libraries may differ from Python."""
        return "".join(map(chr, np.flatnonzero(np.bincount(self.wide.points))))

    @cached_property
    def wide(self) -> WideCharacters:
        return wide_characters(bytes_of(self.array))

    def rows_at(self, offsets: Indexes) -> Indexes:
        """Return the row that holds each of these bytes."""
        bounds = bounds_of(self.array)
        return np.searchsorted(bounds - bounds[0], offsets, side="right") - 1

    def rows_with(self, characters: Iterable[str]) -> Mask:
        """Tell which rows hold one of these characters, which are beyond ASCII."""
        offsets = self.wide.offsets[self.wide.are_among(characters)]
        return np.bincount(self.rows_at(offsets), minlength=len(self.array)) > 0


class Numbers(Array):
    def truth(self, size: int) -> Mask:
        return self.array.fill_null(0).to_numpy() != 0


class Booleans(Array):
    def truth(self, size: int) -> Mask:
        return mask_of(self.array.fill_null(False))


@dataclass(eq=False)
class Fixed(Vector):
    """This holds tuples or lists that all have the same length."""

    items: Sequence[Vector]
    kind: type = tuple

    def take(self, rows: Indexes) -> Vector:
        return Fixed([Deferred(item, rows) for item in self.items], self.kind)

    def objects(self, size: int) -> list[Any]:
        columns = [_members(item, size) for item in self.items]
        rows = zip(*columns, strict=True) if columns else [()] * size
        return [*(rows if self.kind is tuple else map(list, rows))]

    def column(self, size: int) -> pa.Array:
        if self.kind is tuple and 0 < len(self.items) <= MOST_FIELDS:
            return tuples_of([item.column(size) for item in self.items])
        return super().column(size)

    def truth(self, size: int) -> Mask:
        return np.full(size, bool(self.items))


@dataclass(eq=False)
class Dicts(Vector):
    """This holds dicts that all have the same strings as keys."""

    entries: dict[str, Vector]

    def take(self, rows: Indexes) -> Vector:
        return Dicts({name: Deferred(item, rows) for name, item in self.entries.items()})

    def objects(self, size: int) -> list[Any]:
        if not self.entries:
            return [{}] * size
        columns = [_members(item, size) for item in self.entries.values()]
        return [*StructSpec(dict, tuple(self.entries)).rows(columns)]

    def column(self, size: int) -> pa.Array:
        names = list(self.entries)
        if 0 < len(names) <= MOST_FIELDS and all(map(str.isprintable, names)):
            return dicts_of([item.column(size) for item in self.entries.values()], names)
        return super().column(size)

    def truth(self, size: int) -> Mask:
        return np.full(size, bool(self.entries))


@dataclass(eq=False)
class Union(Vector):
    """This holds rows of a few shapes, such as dicts and None, with a vector for each shape."""

    variants: Sequence[Vector]
    # These give each row's variant, and its row in that vector.
    tags: Indexes
    places: Indexes

    def take(self, rows: Indexes) -> Vector:
        tags, places = self.tags[rows], self.places[rows]
        if len(tags) and (tags == tags[0]).all():
            return self.variants[tags[0]].take(places)
        return Union(self.variants, tags, places)

    def parts(self) -> list[Indexes]:
        """Return the rows of each variant that has any."""
        parts = (np.flatnonzero(self.tags == tag) for tag in range(len(self.variants)))
        return [*filter(len, parts)]

    def objects(self, size: int) -> list[Any]:
        return self.coded(size).objects(size)

    def coded(self, size: int) -> Objects:
        if not (parts := self.parts()):
            return Objects([])
        coded = _concatenate_coded([(self.take(rows), len(rows)) for rows in parts])
        return coded.take(_inverse(parts)).coded(size)

    def column(self, size: int) -> pa.Array:
        if not (parts := self.parts()):
            return pa.nulls(0)
        columns = [self.take(rows).column(len(rows)) for rows in parts]
        if any(each.type == pa.null() for each in columns):
            columns = [optional(c) if pa.types.is_struct(c.type) else c for c in columns]
        return concat(columns).take(_inverse(parts))

    def truth(self, size: int) -> Mask:
        truths = np.empty(size, np.bool_)
        for rows in self.parts():
            truths[rows] = self.take(rows).truth(len(rows))
        return truths


def _inverse(parts: list[Indexes]) -> Indexes:
    """Return where each row is, once the parts are put end to end."""
    places = np.empty(len(rows := np.concatenate(parts)), np.int64)
    places[rows] = np.arange(len(rows))
    return places


@dataclass(eq=False)
class Lists(Vector):
    """Each row is a list of some neighbouring rows of `items`."""

    starts: Indexes
    lengths: Indexes
    items: Vector
    # This is the number of rows that `items` has.
    count: int

    @classmethod
    def of_lengths(cls, lengths: Indexes, items: Vector) -> Lists:
        return cls(np.cumsum(lengths) - lengths, lengths, items, int(lengths.sum()))

    def take(self, rows: Indexes) -> Lists:
        return Lists(self.starts[rows], self.lengths[rows], self.items, self.count)

    def owners(self) -> Indexes:
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    def places(self) -> Indexes:
        """Return the index of each item within its own list."""
        if (total := int(self.lengths.sum())) > MAX_ITEMS:
            raise TooLargeError
        return np.arange(total) - np.repeat(np.cumsum(self.lengths) - self.lengths, self.lengths)

    def flattened(self) -> Vector:
        ends = np.cumsum(self.lengths)
        if len(ends) and ends[-1] == self.count and (self.starts == ends - self.lengths).all():
            return self.items
        return Deferred(self.items, self.places() + np.repeat(self.starts, self.lengths))

    def objects(self, size: int) -> list[Any]:
        ends = np.cumsum(self.lengths).tolist()
        items = _members(self.flattened(), ends[-1]) if ends and ends[-1] else []
        return [*map(items.__getitem__, map(slice, [0, *ends], ends))]

    def truth(self, size: int) -> Mask:
        return self.lengths > 0


_CLASSES = {pa.string(): Strings, pa.int64(): Numbers, pa.float64(): Numbers, pa.bool_(): Booleans}


def of_array(array: Any) -> Array:
    array = array if isinstance(array, pa.Array) else pa.array(array)
    return _CLASSES.get(array.type, Array)(array)


def of_column(column: pa.Array) -> Vector:
    """Return the values that the interpreter would get from this column."""
    if pa.types.is_struct(column.type) and (form := StructSpec.of(column)).py_type in (tuple, dict):
        fields = [Deferred(partial(of_column, field)) for field in column.flatten()]
        return (
            Fixed(fields)
            if form.names is None
            else Dicts(dict(zip(form.names, fields, strict=True)))
        )
    if is_optional(column.type):
        structs, is_present = present_rows(column)
        variants = Constant(None), of_column(structs)
        union = Union(variants, is_present.astype(np.int64), np.cumsum(is_present) - 1)
        return union.take(np.arange(len(column)))
    if (column := widened(column)).type in (*EXACT_TYPES.values(), *EPOCHS):
        return of_array(column)
    items = to_python(column)
    if (column.type == PICKLED or pa.types.is_struct(column.type)) and not is_plain(items):
        raise UnsupportedError("its records hold objects that may have state")
    return Objects(items)


def as_array(vector: Vector, size: int) -> Vector:
    """Return the values as an array if they have one type that Arrow holds exactly."""
    if isinstance(vector, Constant | Objects):
        py_types = set(map(type, vector.coded(size).items)) - {NoneType}
        is_exact = len(py_types) == 1 and py_types <= EXACT_TYPES.keys()
        if is_exact and (column := vector.column(size)).type != PICKLED:
            return of_array(column)
    return vector


def as_lists(vector: Objects | Constant, size: int) -> Lists:
    """Each row must be a list or a tuple."""
    coded = vector.coded(size)
    lengths = np.fromiter(map(len, coded.items), np.int64, len(coded.items))
    if lengths.sum() > MAX_ITEMS:
        raise TooLargeError
    lists = Lists.of_lengths(lengths, Objects([*chain.from_iterable(coded.items)]))
    return lists if coded.codes is None else lists.take(coded.codes)


def concatenate(vectors: Sequence[Vector], sizes: Sequence[int]) -> Vector:
    parts: list[Any] = [vector.force() for vector in vectors]
    first, sized = parts[0], list(zip(parts, sizes, strict=True))
    if len(parts) == 1 or all(isinstance(p, Constant) and p.value is first.value for p in parts):
        return first
    if all(
        isinstance(p, Fixed) and (p.kind, len(p.items)) == (first.kind, len(first.items))
        for p in parts
    ):
        columns = zip(*(part.items for part in parts), strict=True)
        return Fixed([Deferred(partial(concatenate, each, sizes)) for each in columns], first.kind)
    if all(isinstance(p, Dicts) and [*p.entries] == [*first.entries] for p in parts):
        columns = zip(*(part.entries.values() for part in parts), strict=True)
        merged = [Deferred(partial(concatenate, each, sizes)) for each in columns]
        return Dicts(dict(zip(first.entries, merged, strict=True)))
    py_types = {*map(type, parts)}
    if {Constant} != py_types <= {Constant, Fixed, Dicts} and len(parts) <= _MAX_VARIANTS:
        places = np.concatenate([*map(np.arange, sizes)])
        return Union(parts, np.repeat(np.arange(len(parts)), sizes), places)
    if any(isinstance(p, Lists) for p in parts) and (lists := _concatenate_lists(sized)):
        return lists
    if arrays := [part.array for part in parts if isinstance(part, Array)]:
        typed: list[Any] = [
            part.column(size)
            if isinstance(part, Constant | Objects) and _is_scalar(part)
            else getattr(part, "array", None)
            for part, size in sized
        ]
        if all(c is not None and c.type in (arrays[0].type, pa.null()) for c in typed):
            return of_array(pa.concat_arrays([column.cast(arrays[0].type) for column in typed]))
    return _concatenate_coded(sized)


def _concatenate_coded(parts: list[tuple[Vector, int]]) -> Objects:
    coded = [part.coded(size) for part, size in parts]
    offsets = np.cumsum([0] + [len(each.items) for each in coded])
    codes = [
        (np.arange(len(c.items)) if c.codes is None else c.codes) + at
        for c, at in zip(coded, offsets, strict=False)
    ]
    return Objects([*chain.from_iterable(each.items for each in coded)], np.concatenate(codes))


def _is_scalar(vector: Constant | Objects) -> bool:
    items = [vector.value] if isinstance(vector, Constant) else vector.items
    return set(map(type, items)) <= {NoneType, *EXACT_TYPES}


def _concatenate_lists(parts: list[tuple[Vector, int]]) -> Lists | None:
    lists = []
    for part, size in parts:
        if not isinstance(part, Lists):
            if set(map(type, (coded := part.coded(size)).items)) != {list}:
                return None
            part = as_lists(coded, size)
        lists.append(part)
    filled = [each for each in lists if each.lengths.any()] or lists[:1]
    items = [each.flattened() for each in filled], [int(each.lengths.sum()) for each in filled]
    lengths = np.concatenate([each.lengths for each in lists])
    return Lists.of_lengths(lengths, Deferred(partial(concatenate, *items)))


def _members(vector: Vector, size: int) -> list[Any]:
    """A collection finds a NaN by its identity, which a column does not keep."""
    vector = vector.force()
    match vector:
        case Array(array) if array.type == pa.float64():
            has_nan = pc.any(pc.is_nan(array)).as_py()
        case Objects(_, np.ndarray()) if float in map(type, items := vector.coded(size).items):
            has_nan = any(each != each for each in items)
        case _:
            has_nan = isinstance(vector, Constant) and vector.value != vector.value
    if has_nan:
        raise UnsupportedError("it puts NaN in a collection")
    return vector.objects(size)


def _bounded_column(items: list[Any]) -> pa.Array:
    """Many items may refer to one large object, of which a column has a copy for each."""
    parts, start, count, size = list[pa.Array](), 0, 64, 0
    while start < len(items) or not parts:
        try:
            parts.append(part := to_column(items[start : start + count]))
        except TypeError:
            raise UnsupportedError("it yields a value that cannot be pickled") from None
        if (size := size + part.nbytes) > 2 * MAX_BYTES:
            raise TooLargeError
        start, count = start + count, min(16 * count, 1 + count * MAX_BYTES // (part.nbytes + 1))
    return concat(parts)


def _may_repeat(rows: Indexes) -> bool:
    return not (rows[1:] > rows[:-1]).all()


def _take(column: pa.Array, rows: Indexes) -> pa.Array:
    """Rows that repeat could make a few long values fill the memory."""
    if pa.types.is_struct(column.type):
        fields = [_take(field, rows) for field in column.flatten()]
        return pa.StructArray.from_arrays(fields, column.type.names)
    if column.type in (pa.string(), pa.binary(), PICKLED) and _may_repeat(rows):
        bounds = np.frombuffer(column.buffers()[1], "i8" if column.type == PICKLED else "i4")
        lengths = np.diff(bounds[column.offset : column.offset + len(column) + 1])
        if len(rows) * int(lengths.max()) > MAX_BYTES and lengths[rows].sum() > MAX_BYTES:
            raise TooLargeError
    return column.take(rows)
