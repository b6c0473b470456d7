"""A list of floats or small ints, or of tuples of them, as NumPy arrays in one pass of C.

`marshal` writes each such number at a fixed width, behind a byte that names its exact type. So its
output is a table, and checking those bytes proves that every item has the first one's shape. That
is three times as fast as checking the types and then converting, and counts and sums are what jobs
yield most.
"""

import marshal
from typing import Any

import numpy as np
from numpy.typing import NDArray

# The last version that never refers back to an earlier object.
_VERSION = 2
_LIST_HEADER = _TUPLE_HEADER = 5
_STORED: dict[type, np.dtype[Any]] = {int: np.dtype("<i4"), float: np.dtype("<f8")}
_WIDENED = {int: np.int64, float: np.float64}


def fields_of_numbers(items: list[Any], most_fields: int) -> list[NDArray[Any]] | None:
    """An array for each field of the tuples, or one of the numbers. None for any other items."""
    is_tuple = type(items[0]) is tuple
    fields = items[0] if is_tuple else items[:1]
    if not 0 < len(fields) <= most_fields or not all(map(_is_small, fields)):
        return None
    try:
        dumped = marshal.dumps(items, _VERSION)
    except ValueError:
        return None
    at = _TUPLE_HEADER if is_tuple else 0
    width = at + sum(1 + _STORED[type(field)].itemsize for field in fields)
    if len(dumped) != _LIST_HEADER + width * len(items):
        return None

    def column(kind: Any, offset: int) -> NDArray[Any]:
        return np.ndarray(len(items), kind, dumped, _LIST_HEADER + offset, (width,))

    marks, arrays = [column("u1", 0), column("<i4", 1)] if is_tuple else [], []
    for kind in map(type, fields):
        marks.append(column("u1", at))
        arrays.append(column(_STORED[kind], at + 1).astype(_WIDENED[kind]))
        at += 1 + _STORED[kind].itemsize
    return arrays if all((mark == mark[0]).all() for mark in marks) else None


def _is_small(number: Any) -> bool:
    return type(number) is float or (type(number) is int and abs(number) < 2**31)
