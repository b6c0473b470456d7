"""This byte encoding defines a key's equality, order and partition.

Two keys are equal in Python exactly when their encodings are equal, and their encodings sort as
they do. This module says it for one key; `key_columns` and `sort` are held to it by tests.
"""

import math
import reprlib
import struct
import sys
from datetime import UTC, date, datetime, timedelta
from decimal import MAX_PREC, Context, Decimal
from fractions import Fraction
from numbers import Integral, Real
from typing import Any

import numpy as np

from kubereduce.columns.nanoseconds import split_nanoseconds, with_nanoseconds
from kubereduce.errors import JobError

# A tag opens each key, and gives the order between types.
END, NONE, NEGATIVE, NUMBER, NAN, TEXT, BYTES, DATE, LOCAL_TIME, INSTANT, TUPLE = (
    bytes([tag]) for tag in range(11)
)
ESCAPED_END = END + b"\xff"
# All NaTs are one key, which follows the naive datetimes as NaN follows the numbers.
_NOT_A_TIME = LOCAL_TIME + b"\xff" * 8

_INVERTED = bytes(range(255, -1, -1))
_EPOCH = datetime(1970, 1, 1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=UTC)
_NUMBERS = int | float | Decimal | Real
_MICROSECOND = timedelta(microseconds=1)
_LONG_REMAINDER = 0xFFFF


def encode_key(key: Any) -> bytes:
    if isinstance(key, str):
        return TEXT + key.encode("utf-8", "surrogatepass").replace(END, ESCAPED_END) + END
    if isinstance(key, tuple):
        return TUPLE + b"".join(map(encode_key, key)) + END
    if key is None:
        return NONE
    if isinstance(key, bytes):
        return BYTES + key.replace(END, ESCAPED_END) + END
    if isinstance(key, datetime | np.datetime64):
        return _encode_time(key)
    # NumPy counts its durations among the integers, whatever their unit.
    if isinstance(key, _NUMBERS) and not isinstance(key, np.timedelta64):
        return _encode_number(key)
    if isinstance(key, np.bool_):
        return _encode_number(bool(key))
    if isinstance(key, date):
        return DATE + _signed((key - _EPOCH.date()).days)
    raise _no_key(key)


def _no_key(key: Any) -> JobError:
    return JobError(
        f"a {type(key).__name__} cannot be a key, or part of one: {reprlib.repr(key)}. "
        "Keys are None, numbers, str, bytes, dates, and tuples of these."
    )


def canonical_key(key: Any) -> Any:
    """Return one value for all equal keys: 1 for 1.0 and True, and UTC for any time zone."""
    if isinstance(key, tuple):
        return getattr(type(key), "_make", tuple)(map(canonical_key, key))
    if isinstance(key, datetime | np.datetime64):
        if key != key:
            return np.datetime64("NaT", "ns")
        moment, nanoseconds = _split_time(key)
        if isinstance(moment, datetime) and _is_aware(moment):
            moment = moment.astimezone(UTC)
        return with_nanoseconds(moment, nanoseconds)
    if isinstance(key, np.generic) and not isinstance(key, np.timedelta64):
        return canonical_key(key.item())
    if type(key) in (bool, float, Decimal, Fraction) and key == key and abs(key) != math.inf:
        if key == int(key):
            return int(key)
        if abs(key) < 2**53 and key == float(key):
            return float(key)
        if isinstance(key, Decimal):
            return key.normalize(Context(prec=MAX_PREC))
    return key


def _encode_time(key: Any) -> bytes:
    if key != key:
        return _NOT_A_TIME
    moment, nanoseconds = _split_time(key)
    if not isinstance(moment, datetime):
        return encode_key(moment)
    tag, epoch = (INSTANT, _UTC_EPOCH) if _is_aware(moment) else (LOCAL_TIME, _EPOCH)
    # No tag is as high as this mark, so the order also holds inside a tuple.
    finer = b"\xff" + nanoseconds.to_bytes(2) if nanoseconds else b""
    return tag + _signed((moment - epoch) // _MICROSECOND) + finer


def _split_time(key: Any) -> tuple[date, int]:
    """Return a time of Python, pandas or NumPy as Python's own type and the nanoseconds left."""
    if type(key) is datetime:
        return key, 0
    if isinstance(key, datetime):
        return split_nanoseconds(key)
    if key.dtype == "M8[ns]":
        microseconds, nanoseconds = divmod(key.item(), 1000)
        return _EPOCH + microseconds * _MICROSECOND, nanoseconds
    if not isinstance(moment := key.item(), date):
        raise _no_key(key)
    return moment, 0


def _is_aware(moment: datetime) -> bool:
    return moment.utcoffset() is not None


def _signed(count: int) -> bytes:
    return (count + 2**63).to_bytes(8)


def _encode_number(number: Any) -> bytes:
    if number != number:
        return NAN
    if isinstance(number, Integral):
        number = int(number)
    elif not isinstance(number, float):
        is_infinite = number in (math.inf, -math.inf)
        number = float(number) if is_infinite else Fraction(*number.as_integer_ratio())
    if number < 0:
        return NEGATIVE + _encode_magnitude(-number).translate(_INVERTED)
    return NUMBER + _encode_magnitude(abs(number))


def _encode_magnitude(number: int | float | Fraction) -> bytes:
    """Encode the float at or below the number, then the rest: 11 bytes for any float or int64."""
    below = number if isinstance(number, float) else float(min(number, sys.float_info.max))
    if below == number:
        return struct.pack(">dxxx", below)
    if below > number:
        below = math.nextafter(below, 0)
    whole, fraction = divmod(Fraction(number) - Fraction(below), 1)
    short = struct.pack(">dH", below, min(whole, _LONG_REMAINDER))
    return short + (_natural(whole) if whole >= _LONG_REMAINDER else b"") + _below_one(fraction)


def _natural(number: int) -> bytes:
    length = (number.bit_length() + 7) // 8
    return length.to_bytes(4) + number.to_bytes(length)


def _below_one(fraction: Fraction) -> bytes:
    """Encode a continued fraction, whose terms make the number smaller and larger by turns."""
    terms = []
    while fraction:
        term, fraction = divmod(1 / fraction, 1)
        terms.append(_natural(term))
    terms.append(b"\xff")  # The end is a term of infinite size.
    return b"".join(term if at % 2 else term.translate(_INVERTED) for at, term in enumerate(terms))
