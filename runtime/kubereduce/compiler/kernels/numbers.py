"""These kernels compare and compute, within the ranges where machine numbers act as Python's."""

import operator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kubereduce.columns.buffers import bytes_of, mask_of
from kubereduce.compiler.calls import Rows, guard, kernel
from kubereduce.compiler.vectors import (
    Array,
    Booleans,
    Constant,
    Numbers,
    Strings,
    Vector,
    of_array,
)

_COMPARISONS = {
    operator.eq: pc.equal,
    operator.ne: pc.not_equal,
    operator.lt: pc.less,
    operator.le: pc.less_equal,
    operator.gt: pc.greater,
    operator.ge: pc.greater_equal,
}
# A float holds every integer up to this, and two of them cannot overflow when they are added.
_EXACT = 2**53
_FLOAT = r"^-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]{1,3})?$"


def numbers_of(vector: Vector) -> Any:
    """Return the vector for NumPy, or None unless it holds only floats or only small integers."""
    match vector:
        case Numbers(array) if not array.null_count:
            numbers = array.to_numpy()
            if numbers.dtype == np.int64 and not -_EXACT < numbers.min() <= numbers.max() < _EXACT:
                guard((numbers <= -_EXACT) | (numbers >= _EXACT))
            return numbers
        case Constant(value) if type(value) is float or (
            type(value) is int and abs(value) < _EXACT
        ):
            return np.array(value)
    return None


@kernel(*_COMPARISONS)
def _compare(compare: Any, rows: Rows, left: Vector, right: Vector) -> Vector | None:
    if (one := numbers_of(left)) is not None and (other := numbers_of(right)) is not None:
        return of_array(compare(one, other))
    texts = [*map(text_of, (left, right))]
    return None if any(t is None for t in texts) else of_array(_COMPARISONS[compare](*texts))


def text_of(vector: Vector) -> Any:
    """Return the vector for Arrow, or None unless it holds only strings."""
    if isinstance(vector, Constant):
        return vector.value if type(vector.value) is str else None
    return vector.array if isinstance(vector, Strings) else None


@kernel(operator.is_, takes_nulls=True)
def _is(rows: Rows, left: Vector, right: Vector) -> Vector | None:
    match left, right:
        case Array(array), Constant(None):
            return of_array(array.is_null())
    return None


@kernel(operator.add, operator.sub, operator.mul, operator.truediv, operator.floordiv, operator.mod)
def _compute(compute: Any, rows: Rows, left: Vector, right: Vector) -> Vector | None:
    if (one := numbers_of(left)) is None or (other := numbers_of(right)) is None:
        return None
    are_integers = one.dtype == other.dtype == np.int64
    if compute in (operator.floordiv, operator.mod) and not are_integers:
        return None
    if compute in (operator.truediv, operator.floordiv, operator.mod):
        guard(np.broadcast_to(other == 0, len(rows)))
    elif compute is operator.mul and are_integers:
        guard(np.abs(one * other.astype(float)) >= 2.0**62)
    with np.errstate(all="ignore"):
        return of_array(compute(one, other))


@kernel(abs, operator.neg)
def _change_sign(change: Any, rows: Rows, *arguments: Vector) -> Vector | None:
    numbers = numbers_of(arguments[0]) if len(arguments) == 1 else None
    return None if numbers is None else of_array(change(numbers))


@kernel(min, max)
def _choose(choose: Any, rows: Rows, *arguments: Vector) -> Vector | None:
    match [*map(numbers_of, arguments)]:
        case [np.ndarray() as one, np.ndarray() as other] if one.dtype == other.dtype:
            return of_array(np.where(other < one if choose is min else other > one, other, one))
    return None


@kernel(int)
def _int(rows: Rows, *arguments: Vector) -> Vector | None:
    match arguments:
        case [Strings(texts)]:
            if (integers := _parsed(texts, b"0123456789-", pa.int64())) is None:
                is_short = mask_of(pc.binary_length(texts)) <= 18
                guard(~(mask_of(pc.ascii_is_decimal(texts)) & is_short))
            return integers
        case [Booleans(array)]:
            return of_array(array.cast(pa.int64()))
        case [Numbers(array)]:
            guard(~(np.abs(array.to_numpy()) < _EXACT))
            return of_array(array.to_numpy().astype(np.int64))
    return None


@kernel(float)
def _float(rows: Rows, *arguments: Vector) -> Vector | None:
    match arguments:
        case [Strings(texts)]:
            if (floats := _parsed(texts, b"0123456789-.", pa.float64())) is None:
                guard(pc.invert(pc.match_substring_regex(texts, _FLOAT)))
                return of_array(texts.cast(pa.float64()))
            return floats
        case [Numbers() as vector]:
            return of_array(numbers_of(vector).astype(np.float64))
    return None


def _parsed(texts: pa.Array, characters: bytes, dtype: pa.DataType) -> Vector | None:
    """Arrow and Python agree on strings of only these characters, where Arrow takes them."""
    is_empty = pc.min(pc.binary_length(texts)).as_py() == 0
    if is_empty or bytes_of(texts).to_pybytes().translate(None, characters):
        return None
    try:
        return of_array(texts.cast(dtype))
    except pa.ArrowInvalid:
        return None
