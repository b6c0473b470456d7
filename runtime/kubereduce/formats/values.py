"""One Python value as plain data, as text and as JSON. The column writers are held to these."""

import dataclasses
import json
from collections import deque
from collections.abc import Mapping, Set
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from types import NoneType
from typing import Any

import numpy as np

from kubereduce.errors import JobError

PLAIN_TYPES = frozenset(
    {NoneType, str, bytes, bool, int, float, Decimal, date, datetime, time, timedelta}
    | {tuple, list, dict}
)


def plain(value: Any) -> Any:
    """The value as one of PLAIN_TYPES. Its items are left as they are."""
    if type(value) in PLAIN_TYPES:
        return value
    if isinstance(value, Enum):
        return plain(value.value)
    if isinstance(value, np.generic | np.ndarray):
        # NumPy would give a time in nanoseconds as an int.
        return (value.astype("M8[us]") if value.dtype == "M8[ns]" else value).tolist()
    for family, kind in _FAMILIES:
        if isinstance(value, family):
            return kind(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    # An object's address would differ from run to run.
    if (text := str(value)).endswith(">") and " at 0x" in text:
        raise JobError(
            f"cannot write a {type(value).__name__} to the output. "
            "Yield strings, numbers, dates, or tuples, lists and dicts of them."
        )
    return text


def _in_order(items: Set[Any]) -> list[Any]:
    try:
        return sorted(items)
    except TypeError:
        return sorted(items, key=repr)


_FAMILIES: list[tuple[Any, Any]] = [
    (tuple, tuple),
    (Mapping, dict),
    (list | deque | range, list),
    (Set, _in_order),
    (bytes | bytearray, bytes),
    (int, int),
    (float, float),
    (datetime, lambda moment: datetime.combine(moment.date(), moment.timetz())),
]


def as_text(value: Any) -> bytes:
    value = plain(value)
    if type(value) is bytes:
        return value
    if type(value) in (tuple, list, dict):
        return as_json(value)
    try:
        return b"" if value is None else str(value).encode()
    except UnicodeEncodeError:
        raise JobError(
            f"cannot write {value!r:.80} as UTF-8, as it holds half a surrogate pair. "
            "Yield bytes, or set output.format to jsonl."
        ) from None


def as_json(value: Any) -> bytes:
    try:
        text = _encode_json(value)
    except TypeError:
        text = _encode_json(_with_text_keys(value))
    # Half a surrogate pair comes out as the escape that JSON has for it.
    return text.encode("utf-8", "backslashreplace")


def as_name(key: Any) -> str:
    """A dict's key as the name of a column."""
    return key if type(key) is str else as_text(key).decode("utf-8", "backslashreplace")


def as_string(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise JobError(
            f"cannot write {data!r:.80} as CSV or JSON, as it is not UTF-8. "
            "Encode it, as with base64, or set output.format to parquet."
        ) from None


def _for_json(value: Any) -> Any:
    if type(value) is bytes:
        return as_string(value)
    return str(value) if type(value) in PLAIN_TYPES else plain(value)


def _with_text_keys(value: Any) -> Any:
    value = plain(value)
    if type(value) is dict:
        return {as_name(key): _with_text_keys(item) for key, item in value.items()}
    return [*map(_with_text_keys, value)] if type(value) in (tuple, list) else value


_encode_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_for_json).encode
