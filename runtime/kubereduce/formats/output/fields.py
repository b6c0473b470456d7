"""Split a pair into named fields: first the key's, and then the value's."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from kubereduce.columns import PICKLED, Pairs, dict_keys, to_column, to_python
from kubereduce.columns.buffers import Indexes, mask_of
from kubereduce.errors import JobError
from kubereduce.formats.casting import convert
from kubereduce.formats.to_text import plain, with_names
from kubereduce.formats.type_inference import TooSparseError
from kubereduce.spec.io import Column

# Each shape costs a pass over all the columns, so more than a few are slower than row by row.
MAX_SHAPES = 8


class Fields(NamedTuple):
    """These are the fields of some keys, or of some values, that have one shape."""

    names: list[str]
    # These are arrays, or the Python values of one row.
    columns: list[Any]
    from_dict: bool = False


class ShapeGroup(NamedTuple):
    """These are the pairs of a batch that have one shape."""

    rows: Indexes
    key: Fields
    value: Fields


def numbered(side: str, count: int) -> list[str]:
    return [side] if count == 1 else [f"{side}{number}" for number in range(1, count + 1)]


def fields_of(value: Any, side: str) -> dict[str, Any]:
    """Split one key or value into fields. `by_shape` does the same for whole columns."""
    value = plain(value)
    if type(value) is dict:
        return with_names(value)
    if type(value) is tuple:
        return dict(zip(numbered(side, len(value)), value, strict=True))
    return {} if value is None else {side: value}


def by_shape(pairs: Pairs) -> list[ShapeGroup]:
    """Group the pairs in the order in which their shapes first appear, or raise TooSparseError."""
    keys, values = _Shapes(pairs.keys, "key"), _Shapes(pairs.values, "value")
    shapes = keys.numbers * len(pairs) + values.numbers
    if (shapes == shapes[0]).all():
        groups = [np.arange(len(pairs))]
    else:
        order = np.argsort(shapes, kind="stable")
        groups = sorted(np.split(order, np.flatnonzero(np.diff(shapes[order])) + 1), key=_first)
    if len(groups) > MAX_SHAPES:
        raise TooSparseError
    return [ShapeGroup(rows, keys.side(rows), values.side(rows)) for rows in groups]


def by_column(rows: list[dict[str, Any]]) -> dict[str, tuple[list[int], list[Any]]]:
    """Return, for each name, the places of the rows that have it and their values."""
    columns: dict[str, tuple[list[int], list[Any]]] = defaultdict(lambda: ([], []))
    for place, row in enumerate(rows):
        for name, value in row.items():
            places, values = columns[name]
            places.append(place)
            values.append(value)
    return columns


def _first(rows: Indexes) -> int:
    return int(rows[0])


class _Shapes:
    def __init__(self, column: pa.Array, side: str) -> None:
        self._column, self._side = column, side
        if column.type == PICKLED:
            # NumPy's and Arrow's values know their types, which plain values do not.
            self._originals = to_python(column)
            self._values = [*map(plain, self._originals)]
            seen: dict[Any, int] = {}
            shapes = map(_shape, self._values)
            self.numbers = np.array([seen.setdefault(shape, len(seen)) for shape in shapes])
        else:
            self.numbers = mask_of(column.is_null()).astype(np.int64)

    def side(self, rows: Indexes) -> Fields:
        if self._column.type == PICKLED:
            values = [self._values[row] for row in rows.tolist()]
            names = list(fields_of(values[0], self._side))
            if type(values[0]) is dict:
                return Fields(names, _transposed([value.values() for value in values]), True)
            if type(values[0]) is tuple:
                return Fields(names, _transposed(values))
            originals = [self._originals[row] for row in rows.tolist()]
            return Fields(names, [to_column(originals)] * len(names))
        column = self._column if len(rows) == len(self._column) else self._column.take(rows)
        if column.null_count:
            return Fields([], [])
        columns = column.flatten() if pa.types.is_struct(column.type) else [column]
        keys = dict_keys(column)
        return Fields(keys or numbered(self._side, len(columns)), columns, keys is not None)


def _shape(value: Any) -> Any:
    if type(value) is dict:
        return tuple(with_names(value))
    if type(value) is tuple:
        return len(value)
    return None if value is None else "scalar"


def _transposed(rows: Sequence[Any]) -> list[pa.Array]:
    return [to_column(list(field)) for field in zip(*rows, strict=True)]


def name_clash(names: Sequence[Any]) -> JobError:
    return JobError(
        f"a pair has two fields of one name, among {list(names)!r:.200}. "
        "Rename one in the job, or name them all with output.columns."
    )


class FieldNamer:
    """Gives fields their own names, or the names and types of `output.columns`."""

    def __init__(self, columns: list[Column]) -> None:
        self._types = {column.name: column.type for column in columns}
        # Each column remembers which dict entry it has taken, so that it never takes another.
        self._entries: dict[str, str] = {}

    def cast(self, name: str, column: pa.Array) -> pa.Array:
        column, cast_errors = convert(column, name, self._types.get(name))
        if cast_errors:
            raise JobError(f"{cast_errors[min(cast_errors)]}. Check its type in output.columns.")
        return column

    def name_rows(self, pairs: Pairs) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
        """Yield the fields of each pair's key under their own names, and all its named fields."""
        keys, values = (map(plain, to_python(side)) for side in (pairs.keys, pairs.values))
        for key, value in zip(keys, values, strict=True):
            first, second = fields_of(key, "key"), fields_of(value, "value")
            if self._types or len(fields := first | second) < len(first) + len(second):
                fields = self.name_fields(
                    Fields(list(first), list(first.values()), type(key) is dict),
                    Fields(list(second), list(second.values()), type(value) is dict),
                )
            yield first, fields

    def name_fields(self, key: Fields, value: Fields) -> dict[str, Any]:
        """Return the fields by name. A column that they leave null is not among them."""
        if self._types:
            return self._place(key, value)
        names = key.names + value.names
        if len(set(names)) < len(names):
            raise name_clash(names)
        return dict(zip(names, key.columns + value.columns, strict=True))

    def _place(self, key: Fields, value: Fields) -> dict[str, Any]:
        """A dict's entries go to the columns of their names, or else are all renamed, in order."""
        names = self._types
        placed: dict[str, Any] = {}
        others: list[tuple[Any, str | None]] = []
        for side in (value, key):
            unplaced = []
            for name, column in zip(side.names, side.columns, strict=True):
                if side.from_dict and name in names and name not in placed:
                    placed[name] = column
                else:
                    unplaced.append((column, name if side.from_dict else None))
            if side.from_dict and 0 < len(unplaced) < len(side.names):
                raise _stray_entry(unplaced[0][1], list(names))
            others = unplaced + others
        # None, or a dict that lacks an entry, leaves nulls. A short tuple is a mistake.
        spare = len(names) - len(placed) - len(others)
        fits, from_end = not spare, False
        if spare > 0 and not any(entry for _, entry in others):
            if value.from_dict or not value.names:
                fits = True
            elif key.from_dict or (not key.names and len(others) == 1):
                fits = from_end = True
        if not fits:
            raise JobError(
                f"a pair has the fields {key.names + value.names!r:.200}, but "
                f"output.columns has {list(names)!r:.200}. Give it one column for each field."
            )
        unused = (name for name in (reversed(names) if from_end else names) if name not in placed)
        free = list(islice(unused, len(others)))[:: -1 if from_end else 1]
        taken = {name: name for name in placed}
        taken |= {name: entry for name, (_, entry) in zip(free, others, strict=True) if entry}
        for name, entry in taken.items():
            if self._entries.setdefault(name, entry) != entry:
                raise _stray_entry(self._entries[name] if entry == name else entry, list(names))
        return placed | {name: column for name, (column, _) in zip(free, others, strict=True)}


def _stray_entry(entry: str | None, names: list[str]) -> JobError:
    return JobError(
        f"a pair has the entry {entry!r:.80}, which is not among output.columns {names!r:.200}. "
        "Add it there, or leave it out in the job."
    )
