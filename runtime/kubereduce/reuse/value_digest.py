"""Pickle values into a hash, so that two processes which hold the same values agree on it."""

import functools
import hashlib
import pickle
import re
import struct
import sys
import threading
import types
from contextlib import suppress
from enum import Enum
from pathlib import PurePath
from typing import Any, ForwardRef

from kubereduce import heartbeat
from kubereduce.job.portable_classes import with_annotations

_MAX_BYTES = 2**25
# A container of this many items is first tried as plain data, which takes no call for each item.
_MANY = 1000
_SCALARS = frozenset({int, float, bool, bytes, types.NoneType})
_CONTAINERS = frozenset({tuple, list, dict, set, frozenset})
_DESCRIPTORS = types.GetSetDescriptorType | types.MemberDescriptorType
_LOCKS = (type(threading.Lock()), type(threading.RLock()))
_BOOKKEEPING = ("__builtins__", "__cached__", "__firstlineno__", "__loader__", "__spec__")
_CACHES = ("_abc_impl", "__slotnames__", "__warningregistry__")
# A pydantic model names classes by their addresses, and a dataclass's docstring names functions.
_ADDRESS = re.compile(r"(?<=:)[1-9]\d{6,19}\b|(?<= at )0x[0-9a-f]+")
# A notebook's model keeps the addresses that its classes had there.
_NOTEBOOK_ADDRESS = re.compile(r"^(__main__\.[\w.<>]+):\d+$")


class _Sink:
    def __init__(self, refused: bytes | None = None) -> None:
        self.hash, self.room, self._refused = hashlib.sha256(), _MAX_BYTES, refused

    def write(self, data: Any) -> None:
        heartbeat.beat()
        self.room -= memoryview(data).nbytes
        if self.room < 0:
            raise OverflowError
        if self._refused and self._refused in data:
            raise ValueError
        self.hash.update(data)


class _PlainPickler(pickle.Pickler):
    def reducer_override(self, _: Any) -> Any:
        raise ValueError  # Only what is not built in gets here.


class ValueDigest(pickle.Pickler):
    """A subclass says what stands for functions, classes and modules."""

    def __init__(self, folder: str) -> None:
        self._sink = _Sink()
        super().__init__(self._sink, 5)
        self._folder = folder
        # These are the numbers of the objects that go by their content, by their addresses.
        self._numbers: dict[int, int] = {}
        self._is_lost = False

    def add(self, value: Any) -> None:
        self._sink.room = _MAX_BYTES
        try:
            self.dump(value)
        except Exception:  # It is a connection or a large model, say.
            self._is_lost = True

    def persistent_id(self, value: Any) -> Any:
        """Return what stands for the value, or None to pickle it as it is."""
        if (kind := type(value)) in _SCALARS:
            return None
        if kind is str:  # Each task has another working folder.
            text = _ADDRESS.sub(self._numbered, _NOTEBOOK_ADDRESS.sub(r"\1", value))
            return text.split(self._folder) if text != value or self._folder in text else None
        if kind not in _CONTAINERS:
            return self._stand_in(value)
        if len(value) >= _MANY:
            with suppress(ValueError, RecursionError):
                (plain := _PlainPickler(sink := _Sink(self._folder.encode()), 5)).fast = True
                plain.dump(value)
                return sink.hash.digest()
        # Such a set's order follows its members' addresses.
        if kind in (set, frozenset) and not set(map(type, value)) <= {str, bytes, int, float}:
            return [kind.__name__, *sorted(value, key=repr)]
        return None

    def _numbered(self, address: re.Match[str]) -> str:
        number = self._numbers.get(int(address[0], 0))
        return address[0] if number is None else f"#{number}"

    def _stand_in(self, value: Any) -> Any:
        if isinstance(value, types.CodeType):
            fields = ("code", "consts", "names", "varnames", "freevars", "flags", "exceptiontable")
            counts = ("argcount", "posonlyargcount", "kwonlyargcount")
            return [getattr(value, f"co_{field}") for field in (*fields, *counts)]
        if isinstance(value, ForwardRef):
            return [value.__forward_arg__]
        if isinstance(value, types.MappingProxyType):
            return dict(value)
        if isinstance(value, PurePath | _DESCRIPTORS):
            return [str(value)]
        if isinstance(value, struct.Struct):
            return [type(value), value.format]
        if isinstance(value, _LOCKS) or value is sys.stdout or value is sys.stderr:
            return [type(value).__name__]
        if isinstance(value, property):
            return [value.fget, value.fset, value.fdel]
        if isinstance(value, functools.cached_property):
            return [value.func]
        if isinstance(value, Enum):
            return [type(value), members_of(value)]
        if isinstance(value, staticmethod | classmethod | type(functools.cache(int))):
            return [type(value), value.__wrapped__]
        return None


def members_of(value: Any) -> dict[str, Any]:
    members = with_annotations(value, vars(value)).items()
    return {name: each for name, each in members if name not in (*_BOOKKEEPING, *_CACHES)}
