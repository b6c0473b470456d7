"""Tuples and dicts become struct columns, and so do named tuples and dataclasses.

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


class StructSpec(NamedTuple):
    """This says what each row of a struct column is in Python."""

    py_type: type
    # These are a dict's keys or a dataclass's fields. A tuple has None.
    names: tuple[str, ...] | None = None

    @classmethod
    def of(cls, column: pa.Array) -> Self:
        first = column.type.field(0).name
        tag = first.removesuffix(first.lstrip(hexdigits))
        names = None if holds_tuples(column) else tuple(item_names(column))
        return cls(pickle.loads(bytes.fromhex(tag)) if tag else dict if names else tuple, names)

    @property
    def is_plain_data(self) -> bool:
        """Say whether the fields are all that a writer would find in a row."""
        if self.names is None:
            return True
        return self.py_type is dict and len({*self.names}) == len(self.names)

    def column(self, fields: Sequence[pa.Array]) -> pa.Array:
        mark, items = ("#", range(len(fields))) if self.names is None else (":", self.names)
        names = [f"{mark}{item}" for item in items]
        if self.py_type not in (tuple, dict):
            names[0] = pickle.dumps(self.py_type, 5).hex() + names[0]
        return pa.StructArray.from_arrays(fields, names)

    def rows(self, fields: Sequence[Iterable[Any]]) -> Iterator[Any]:
        if self.names is None:
            tuples = zip(*fields, strict=False)
            if self.py_type is tuple:
                return tuples
            return map(tuple.__new__, repeat(self.py_type), tuples)
        dicts = map(_dict_maker(self.names), *fields)
        return dicts if self.py_type is dict else map(instance_of, repeat(self.py_type), dicts)


def tuples_of(fields: Sequence[pa.Array]) -> pa.Array:
    return StructSpec(tuple).column(fields)


def dicts_of(fields: Sequence[pa.Array], names: Sequence[str]) -> pa.Array:
    return StructSpec(dict, tuple(names)).column(fields)


def holds_tuples(column: pa.Array) -> bool:
    is_struct = pa.types.is_struct(column.type) and column.type.num_fields
    return bool(is_struct) and column.type.field(0).name.lstrip(hexdigits) == "#0"


def dict_keys(column: pa.Array) -> list[str] | None:
    """Return the keys that a column of dicts has; None for any other column."""
    is_dicts = pa.types.is_struct(column.type) and not holds_tuples(column)
    return item_names(column) if is_dicts else None


def item_names(column: pa.Array) -> list[str]:
    return [name.lstrip(hexdigits)[1:] for name in column.type.names]


@lru_cache(256)
def struct_base(py_type: type) -> type | None:
    """Return `tuple` or `dict` if such a value is nothing but its items or its attributes."""
    if py_type in (tuple, dict):
        return py_type
    if issubclass(py_type, tuple):
        return tuple if _is_plain_named_tuple(py_type) and _can_be_found(py_type) else None
    is_dataclass = py_type is not object and all(map(_is_plain_dataclass, py_type.__mro__[:-1]))
    return dict if is_dataclass and _can_be_found(py_type) else None


def instance_of(dataclass: type, attributes: dict[str, Any]) -> Any:
    instance: Any = object.__new__(dataclass)
    object.__setattr__(instance, "__dict__", attributes)
    return instance


def _is_plain_named_tuple(py_type: type) -> bool:
    has_attributes = bool(py_type.__dictoffset__)
    is_unchanged = all(getattr(py_type, name) is getattr(tuple, name) for name in _TUPLE_METHODS)
    return hasattr(py_type, "_fields") and is_unchanged and not has_attributes


def _is_plain_dataclass(py_type: type) -> bool:
    return dataclasses.is_dataclass(py_type) and vars(py_type).keys().isdisjoint(_WAYS_TO_PICKLE)


def _can_be_found(py_type: type) -> bool:
    """Say whether another task can find the class by its name."""
    try:
        return bool(pickle.dumps(py_type))
    except pickle.PicklingError, AttributeError:
        return False


@lru_cache(64)
def _dict_maker(names: tuple[str, ...]) -> Callable[..., dict[str, Any]]:
    """A dict display is three times as fast as `dict(zip(names, row))`."""
    entries = ", ".join(f"{name!r}: item_{at}" for at, name in enumerate(names))
    return eval(f"lambda {', '.join(f'item_{at}' for at in range(len(names)))}: {{{entries}}}")
