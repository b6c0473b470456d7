"""Tuples and dicts as struct columns. Named tuples and dataclasses count as these.

A tuple's fields are named `#0`, `#1`, ... and a dict's `:key`, ... For a class of the job's own,
the first name has the class's pickle in front of it, in hex. No struct has null rows.
"""

import dataclasses
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import repeat
from string import hexdigits
from typing import Any, NamedTuple, Self

import pyarrow as pa

# A class that has any of these of its own is left to pickle.
_TUPLE_METHODS = ("__len__", "__iter__", "__getitem__", "__reduce__", "__reduce_ex__")
_WAYS_TO_PICKLE = ("__reduce__", "__reduce_ex__", "__getstate__", "__setstate__", "__slots__")


class Form(NamedTuple):
    """What each row of a struct column is in Python."""

    kind: type
    # A dict's keys or a dataclass's fields; None for tuples.
    names: tuple[str, ...] | None = None

    @classmethod
    def of(cls, column: pa.Array) -> Self:
        first = column.type.field(0).name
        tag = first.removesuffix(first.lstrip(hexdigits))
        names = None if holds_tuples(column) else tuple(item_names(column))
        return cls(pickle.loads(bytes.fromhex(tag)) if tag else dict if names else tuple, names)

    def column(self, fields: Sequence[pa.Array]) -> pa.Array:
        mark, items = ("#", range(len(fields))) if self.names is None else (":", self.names)
        names = [f"{mark}{item}" for item in items]
        if self.kind not in (tuple, dict):
            names[0] = pickle.dumps(self.kind, 5).hex() + names[0]
        return pa.StructArray.from_arrays(fields, names)

    def rows(self, fields: Sequence[Iterable[Any]]) -> Iterator[Any]:
        if self.names is None:
            tuples = zip(*fields, strict=False)
            return tuples if self.kind is tuple else map(tuple.__new__, repeat(self.kind), tuples)
        dicts = map(_dict_maker(self.names), *fields)
        return dicts if self.kind is dict else map(instance_of, repeat(self.kind), dicts)


def tuples_of(fields: Sequence[pa.Array]) -> pa.Array:
    return Form(tuple).column(fields)


def dicts_of(fields: Sequence[pa.Array], names: Sequence[str]) -> pa.Array:
    return Form(dict, tuple(names)).column(fields)


def holds_tuples(column: pa.Array) -> bool:
    is_struct = pa.types.is_struct(column.type) and column.type.num_fields
    return bool(is_struct) and column.type.field(0).name.lstrip(hexdigits) == "#0"


def dict_keys(column: pa.Array) -> list[str] | None:
    """The keys that a column of dicts has; None for any other column."""
    is_dicts = pa.types.is_struct(column.type) and not holds_tuples(column)
    return item_names(column) if is_dicts else None


def item_names(column: pa.Array) -> list[str]:
    return [name.lstrip(hexdigits)[1:] for name in column.type.names]


@lru_cache(256)
def family_of(kind: type) -> type | None:
    """`tuple` or `dict`, if such a value is nothing but its items or its attributes."""
    if kind in (tuple, dict):
        return kind
    if issubclass(kind, tuple):
        return tuple if _is_plain_named_tuple(kind) and _can_be_found(kind) else None
    is_dataclass = kind is not object and all(map(_is_plain_dataclass, kind.__mro__[:-1]))
    return dict if is_dataclass and _can_be_found(kind) else None


def instance_of(dataclass: type, attributes: dict[str, Any]) -> Any:
    instance: Any = object.__new__(dataclass)
    object.__setattr__(instance, "__dict__", attributes)
    return instance


def _is_plain_named_tuple(kind: type) -> bool:
    has_attributes = bool(kind.__dictoffset__)
    is_unchanged = all(getattr(kind, name) is getattr(tuple, name) for name in _TUPLE_METHODS)
    return hasattr(kind, "_fields") and is_unchanged and not has_attributes


def _is_plain_dataclass(kind: type) -> bool:
    return dataclasses.is_dataclass(kind) and vars(kind).keys().isdisjoint(_WAYS_TO_PICKLE)


def _can_be_found(kind: type) -> bool:
    """By its name, in another task."""
    try:
        return bool(pickle.dumps(kind))
    except (pickle.PicklingError, AttributeError):
        return False


@lru_cache(64)
def _dict_maker(names: tuple[str, ...]) -> Callable[..., dict[str, Any]]:
    """A dict display is three times as fast as `dict(zip(names, row))`."""
    entries = ", ".join(f"{name!r}: item_{at}" for at, name in enumerate(names))
    return eval(f"lambda {', '.join(f'item_{at}' for at in range(len(names)))}: {{{entries}}}")
