"""What a `batch_mapper` gives, as pairs."""

import inspect
import reprlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from kubereduce.columns import Pairs, dict_keys, dicts_of, from_arrow, to_column, tuples_of
from kubereduce.columns.structs import Form
from kubereduce.errors import MisuseError


def map_batch(batch_mapper: Callable[[Any], Any], batch: pa.RecordBatch) -> Iterator[Pairs]:
    given = batch_mapper(batch)
    for columns in given if inspect.isgenerator(given) else [] if given is None else [given]:
        if not isinstance(columns, tuple) or len(columns) != 2:
            raise MisuseError(f"batch_mapper gave {reprlib.repr(columns)}, not `keys, values`")
        yield _pairs(*columns)


def _pairs(keys: Any, values: Any) -> Pairs:
    lengths = {*_lengths(keys), *_lengths(values)}
    if len(lengths) != 1:
        found = (
            f"columns of {' and '.join(map(str, sorted(lengths)))} rows" if lengths else "no column"
        )
        raise MisuseError(f"batch_mapper gave {found}; give columns of one length")
    (rows,) = lengths
    key_column = _column(keys, rows)
    # A table's rows are tuples as keys, and dicts as values.
    if dict_keys(key_column) and Form.of(key_column).kind is dict:
        key_column = tuples_of(key_column.flatten())
    return Pairs(_own_copy(key_column), _own_copy(_column(values, rows)))


def _own_copy(column: pa.Array) -> pa.Array:
    """Arrow shares the memory of NumPy's numbers, which the job may go on to change."""
    return column if column.type == pa.string() else pa.concat_arrays([column])


def _is_constant(given: Any) -> bool:
    return isinstance(given, str | bytes | pa.Scalar) or not hasattr(given, "__len__")


def _lengths(given: Any) -> list[int]:
    if isinstance(given, tuple | dict):
        fields = given.values() if isinstance(given, dict) else given
        return [length for field in fields for length in _lengths(field)]
    return [] if _is_constant(given) else [len(given)]


def _column(given: Any, rows: int) -> pa.Array:
    if isinstance(given, tuple):
        return tuples_of([_column(field, rows) for field in given])
    if isinstance(given, dict):
        return dicts_of([_column(field, rows) for field in given.values()], list(given))
    if _is_constant(given):
        one = (
            from_arrow(pa.repeat(given, 1)) if isinstance(given, pa.Scalar) else to_column([given])
        )
        return one.take(np.zeros(rows, np.int8))
    if isinstance(given, np.ndarray):
        if given.dtype.kind in "OSUT" or given.ndim > 1:
            return to_column(given.tolist())
        return from_arrow(pa.array(given))
    if isinstance(given, pa.Array | pa.ChunkedArray):
        return from_arrow(given)
    if hasattr(given, "__arrow_c_stream__"):
        return from_arrow(pa.chunked_array(given))
    return (
        from_arrow(pa.array(given))
        if hasattr(given, "__arrow_c_array__")
        else to_column(list(given))
    )
