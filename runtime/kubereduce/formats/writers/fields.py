"""A pair's fields: the key's and then the value's, each with a name."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from kubereduce.arrays import Indexes, mask_of
from kubereduce.columns import PICKLED, Pairs, dict_keys, to_column, to_python
from kubereduce.errors import JobError
from kubereduce.formats.conversion import convert
from kubereduce.formats.values import as_name, plain
from kubereduce.spec.data import Column


class Side(NamedTuple):
    """The fields of some keys, or of some values, that have one shape."""

    names: list[str]
    columns: list[pa.Array]
    from_dict: bool = False


class Alike(NamedTuple):
    """Those pairs of a batch that have one shape."""

    rows: Indexes
    key: Side
    value: Side


def numbered(side: str, count: int) -> list[str]:
    return [side] if count == 1 else [f"{side}{number}" for number in range(1, count + 1)]


def fields_of(value: Any, side: str) -> dict[Any, Any]:
    """The rule for one key or value, which `by_shape` follows for whole columns."""
    value = plain(value)
    if type(value) is dict:
        return value
    if type(value) is tuple:
        return dict(zip(numbered(side, len(value)), value, strict=True))
    return {} if value is None else {side: value}


def by_shape(pairs: Pairs) -> Iterator[Alike]:
    """In the order in which the shapes first appear."""
    keys, values = _Shapes(pairs.keys, "key"), _Shapes(pairs.values, "value")
    shapes = keys.numbers * len(pairs) + values.numbers
    if (shapes == shapes[0]).all():
        groups = [np.arange(len(pairs))]
    else:
        order = np.argsort(shapes, kind="stable")
        groups = sorted(np.split(order, np.flatnonzero(np.diff(shapes[order])) + 1), key=_first)
    for rows in groups:
        yield Alike(rows, keys.side(rows), values.side(rows))


def _first(rows: Indexes) -> int:
    return int(rows[0])


class _Shapes:
    def __init__(self, column: pa.Array, side: str) -> None:
        self._column, self._side = column, side
        if column.type == PICKLED:
            self._values = [*map(plain, to_python(column))]
            seen: dict[Any, int] = {}
            shapes = map(_shape, self._values)
            self.numbers = np.array([seen.setdefault(shape, len(seen)) for shape in shapes])
        else:
            self.numbers = mask_of(column.is_null()).astype(np.int64)

    def side(self, rows: Indexes) -> Side:
        if self._column.type == PICKLED:
            values = [self._values[row] for row in rows.tolist()]
            names = [*map(as_name, fields_of(values[0], self._side))]
            if type(values[0]) is dict:
                return Side(names, _transposed([value.values() for value in values]), True)
            if type(values[0]) is tuple:
                return Side(names, _transposed(values))
            return Side(names, [to_column(values)] * len(names))
        column = self._column if len(rows) == len(self._column) else self._column.take(rows)
        if column.null_count:
            return Side([], [])
        columns = column.flatten() if pa.types.is_struct(column.type) else [column]
        keys = dict_keys(column)
        return Side(keys or numbered(self._side, len(columns)), columns, keys is not None)


def _shape(value: Any) -> Any:
    if type(value) is dict:
        return tuple(map(as_name, value))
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


def named(alike: Alike, columns: list[Column], entries: dict[str, str]) -> dict[str, pa.Array]:
    """The fields under their own names, or under those of `output.columns` and in its types.

    `entries` remembers which dict entry each column has taken, so that it never takes another.
    """
    if not columns:
        names = alike.key.names + alike.value.names
        if len(set(names)) < len(names):
            raise name_clash(names)
        return dict(zip(names, alike.key.columns + alike.value.columns, strict=True))
    placed, fields = _place(alike, [column.name for column in columns], entries), {}
    for column in columns:
        found = placed[column.name] if column.name in placed else pa.nulls(len(alike.rows))
        fields[column.name], misfits = convert(found, column.name, column.type)
        if misfits:
            raise JobError(f"{misfits[min(misfits)]}. Check its type in output.columns.")
    return fields


def _place(alike: Alike, names: list[str], entries: dict[str, str]) -> dict[str, pa.Array]:
    """A dict's entries go to the columns of their names, or else are all renamed, in order."""
    placed: dict[str, pa.Array] = {}
    others: list[tuple[pa.Array, str | None]] = []
    for side in (alike.value, alike.key):
        unplaced = []
        for name, column in zip(side.names, side.columns, strict=True):
            if side.from_dict and name in names and name not in placed:
                placed[name] = column
            else:
                unplaced.append((column, name if side.from_dict else None))
        if side.from_dict and 0 < len(unplaced) < len(side.names):
            raise _stray_entry(unplaced[0][1], names)
        others = unplaced + others
    free = [name for name in names if name not in placed]
    # None, or a dict that lacks an entry, leaves nulls. A short tuple is a mistake.
    fits = len(others) == len(free)
    if len(others) < len(free) and not any(entry for _, entry in others):
        if alike.value.from_dict or not alike.value.names:
            fits = True
        elif alike.key.from_dict or (not alike.key.names and len(others) == 1):
            fits, free = True, free[-len(others) :]
    if not fits:
        raise JobError(
            f"a pair has the fields {alike.key.names + alike.value.names!r:.200}, but "
            f"output.columns has {names!r:.200}. Give it one column for each field."
        )
    taken = {name: name for name in placed}
    taken |= {name: entry for name, (_, entry) in zip(free, others, strict=False) if entry}
    for name, entry in taken.items():
        if entries.setdefault(name, entry) != entry:
            raise _stray_entry(entries[name] if entry == name else entry, names)
    return placed | {name: column for name, (column, _) in zip(free, others, strict=False)}


def _stray_entry(entry: str | None, names: list[str]) -> JobError:
    return JobError(
        f"a pair has the entry {entry!r:.80}, which is not among output.columns {names!r:.200}. "
        "Add it there, or leave it out in the job."
    )
