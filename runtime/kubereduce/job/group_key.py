"""Applying a job's `group_key` to a column of keys."""

import reprlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, NoReturn

import pyarrow as pa
import pyarrow.compute as pc

from kubereduce.columns import holds_tuples, map_column, to_python, tuples_of
from kubereduce.columns.structs import Form
from kubereduce.errors import JobError, MisuseError
from kubereduce.shuffle.groups import Groups
from kubereduce.shuffle.key_columns import encode_column, has_one_spelling

_RULE = "group_key must return key[0], or key[:n] with one n for all keys"


class _Opaque:
    """Stands for a field of a key, and can only be passed along."""

    def _refuse(self, *_: object) -> NoReturn:
        raise TypeError

    __eq__ = __ne__ = __bool__ = __hash__ = __repr__ = _refuse


def group_keys(group_key: Callable[[Any], Any], keys: pa.Array) -> pa.Array:
    if (picked := _picked_fields(group_key, keys)) is not None:
        return picked
    return map_column(lambda key: _checked(group_key(key), key), keys)


def _picked_fields(group_key: Callable[[Any], Any], keys: pa.Array) -> pa.Array | None:
    """A function that picks fields without looking at them need not be called for each key."""
    if not (holds_tuples(keys) and has_one_spelling(keys)):
        return None
    fields = keys.flatten()
    if any(field.null_count for field in fields):
        return None
    (probe,) = Form.of(keys).rows([[_Opaque()] for _ in fields])
    with suppress(Exception):
        answer = group_key(probe)
        picked = fields[0] if answer is probe[0] else tuples_of(fields[: len(answer)])
        is_prefix = answer is probe[0] or (type(answer) is tuple and answer == probe[: len(answer)])
        # Each field has one type throughout, so one real key shows if the types matter.
        if is_prefix and group_key(to_python(keys[:1])[0]) == to_python(picked[:1])[0]:
            return picked
    return None


def _checked(group: Any, key: Any) -> Any:
    if group is key:
        return group
    if isinstance(key, tuple | str | bytes):
        if key and (group is key[0] or group == key[0]):
            return group
        if isinstance(group, tuple | str | bytes) and group == key[: len(group)]:
            return group
    raise MisuseError(f"{_RULE}, but for {reprlib.repr(key)} it gave {reprlib.repr(group)}")


def each_once(windows: Iterable[Groups]) -> Iterator[Groups]:
    """Prefixes of unlike length could tear a group in two, which shows as keys out of order."""
    last = b""
    for window in windows:
        encoded = encode_column(window.keys)
        if encoded[0].as_py() < last or pc.any(pc.less(encoded[1:], encoded[:-1])).as_py():
            raise JobError(_RULE)
        last = encoded[-1].as_py()
        yield window
