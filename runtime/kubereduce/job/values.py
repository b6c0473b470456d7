"""Groups as a reducer sees them: a key, and its values as a stream."""

import reprlib
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NoReturn

import pyarrow as pa

from kubereduce import heartbeat
from kubereduce.columns import to_python
from kubereduce.columns.structs import Form
from kubereduce.errors import MisuseError
from kubereduce.shuffle.groups import Groups

_LARGE_GROUP = 32


class Values:
    """An iterator that refuses a second pass, where a plain one would be silently empty."""

    __slots__ = ("items", "passed")
    # Whoever makes one sets these, since an `__init__` would add a third to the cost of a group.
    items: Iterator[Any]
    passed: bool

    def __iter__(self) -> Iterator[Any]:
        if self.passed:
            raise MisuseError(
                "`values` streams, and can be read once; keep `list(values)` for more"
            )
        self.passed = True
        return self.items

    def expire(self) -> None:
        self.items = iter(_too_late, None)

    def __next__(self) -> Any:
        return next(self.items)


def _too_late() -> NoReturn:
    raise MisuseError("a group's `values` must be read before the next group is taken")


class _Rows:
    """Makes each tuple or dict only when it is taken, so that they all use the same memory."""

    def __init__(self, column: pa.Array) -> None:
        self._form = Form.of(column)
        self._fields = list(map(to_python, column.flatten()))

    def __getitem__(self, rows: slice) -> Iterator[Any]:
        fields = [iter(field[rows]) for field in self._fields]
        heartbeat.watch("values", fields[0])
        return self._form.rows(fields)


class GroupStream:
    def __init__(self, windows: Iterable[Groups]) -> None:
        self._windows = iter(windows)
        self._upcoming: Groups | None = None
        self._keys: list[Any] = []
        self._bounds: list[int] = []
        self._values: list[Any] | _Rows = []
        self._key: Any = self
        self._items: Iterator[Any] = iter(())

    def place(self) -> str:
        return "" if self._key is self else f"key {reprlib.repr(self._key)}"

    def __length_hint__(self) -> int:
        """For the heartbeat: changes with each group, and with each value taken."""
        return id(self._key) + id(self._items) + getattr(self._items, "__length_hint__", int)()

    def __iter__(self) -> Iterator[tuple[Any, Values]]:
        heartbeat.watch("groups", self)
        self._upcoming = next(self._windows, None)
        while self._upcoming:
            self._advance()
            first = 0
            while first < len(self._keys):
                values, start = self._values, self._bounds[first]
                whole = len(self._keys) - self._goes_on()
                stops = self._bounds[first + 1 :]
                for key, stop in zip(self._keys[first:whole], stops, strict=False):
                    group = Values()
                    self._key = key
                    self._items = group.items = iter(values[start:stop])
                    group.passed, start = False, stop
                    yield key, group
                if whole == len(self._keys):
                    break
                yield from self._long_group()
                first = 1

    def expiring(self) -> Iterator[tuple[Any, Values]]:
        """For code that could hold on to a group, which would then work only while it is small."""
        for key, values in self:
            yield key, values
            values.expire()

    def _advance(self) -> None:
        window, self._upcoming = self._upcoming, next(self._windows, None)
        assert window
        self._keys, self._bounds = to_python(window.keys), window.bounds.tolist()
        are_large = len(window.values) > _LARGE_GROUP * len(self._keys)
        is_lazy = are_large and pa.types.is_struct(window.values.type)
        self._values = _Rows(window.values) if is_lazy else to_python(window.values)

    def _goes_on(self) -> bool:
        """Whether this window's last group goes on in the next."""
        return bool(self._upcoming and self._upcoming.continued)

    def _long_group(self) -> Iterator[tuple[Any, Values]]:
        """This window's last group. Afterwards we are in the window where it ends."""
        self._key = self._keys[-1]
        stretches = self._stretches()
        is_past = False

        def while_current() -> Iterator[Iterator[Any]]:
            while not is_past:
                if (stretch := next(stretches, None)) is None:
                    return
                self._items = iter(stretch)
                yield self._items
            _too_late()

        group = Values()
        group.items, group.passed = chain.from_iterable(while_current()), False
        yield self._key, group
        for _ in stretches:
            is_past = True

    def _stretches(self) -> Iterator[Iterable[Any]]:
        yield self._values[self._bounds[-2] :]
        while True:
            self._advance()
            yield self._values[: self._bounds[1]]
            if len(self._keys) > 1 or not self._goes_on():
                return
