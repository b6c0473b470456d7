"""Turn what a `batch_mapper` returns into pairs."""

import inspect
import reprlib
import sys
from collections.abc import Callable, Iterable, Iterator
from operator import length_hint
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from kubereduce.columns import Pairs, dict_keys, from_arrow, to_column, tuples_of
from kubereduce.columns.convert import as_field
from kubereduce.columns.sizes import Sizes, row_sizes, slices_by_size
from kubereduce.columns.structs import StructSpec
from kubereduce.errors import MisuseError

_MAX_BYTES = 2**23


class _Source(NamedTuple):
    """This becomes a column a slice at a time, since constants and dictionaries may grow a lot."""

    sizes: Sizes
    column: Callable[[slice], pa.Array]


# This makes a column of an Arrow array. The flag says whether it is a field of a tuple or a dict.
_FromArrow = Callable[[pa.Array, bool], pa.Array]


def _as_keys(array: pa.Array, is_field: bool) -> pa.Array:
    return from_arrow(array)


def _as_values(array: pa.Array, is_field: bool) -> pa.Array:
    return as_field(array) if is_field else from_arrow(array, keep_types=True)


def map_batch(batch_mapper: Callable[[Any], Any], batch: pa.RecordBatch) -> Iterator[Pairs]:
    given = batch_mapper(batch)
    for columns in given if inspect.isgenerator(given) else [] if given is None else [given]:
        if not isinstance(columns, tuple) or len(columns) != 2:
            raise MisuseError(f"batch_mapper gave {reprlib.repr(columns)}, not `keys, values`")
        yield from _pairs(*columns)


def _pairs(keys: Any, values: Any) -> Iterator[Pairs]:
    lengths = {*_lengths(keys), *_lengths(values)}
    if len(lengths) != 1:
        found = (
            f"columns of {' and '.join(map(str, sorted(lengths)))} rows" if lengths else "no column"
        )
        raise MisuseError(f"batch_mapper gave {found}; give columns of one length")
    (rows,) = lengths
    key_source, value_source = _source(keys, _as_keys), _source(values, _as_values)
    for part in slices_by_size(key_source.sizes + value_source.sizes, rows, _MAX_BYTES):
        key_column, value_column = key_source.column(part), value_source.column(part)
        # A table's rows are tuples as keys, and dicts as values.
        if dict_keys(key_column) and StructSpec.of(key_column).py_type is dict:
            key_column = tuples_of(key_column.flatten())
        if (names := dict_keys(value_column)) and len(set(names)) < len(names):
            raise MisuseError(f"batch_mapper gave the columns {names}; give each its own name")
        yield Pairs(_own_copy(key_column), _own_copy(value_column))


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


def _source(given: Any, convert: _FromArrow, is_field: bool = False) -> _Source:
    if isinstance(given, tuple):
        return _of_fields(given, None, convert)
    if isinstance(given, dict):
        return _of_fields(given.values(), tuple(given), convert)
    if _is_constant(given):
        is_arrow = isinstance(given, pa.Scalar)
        one = convert(pa.repeat(given, 1), is_field) if is_arrow else to_column([given])
        return _Source(one.nbytes, lambda part: one.take(np.zeros(part.stop - part.start, np.int8)))
    # A job that gives pandas' types has imported it.
    if pandas := sys.modules.get("pandas"):
        if isinstance(given, pandas.DataFrame):  # Arrow would make columns of its index too.
            fields = (field for _, field in given.items())
            return _of_fields(fields, tuple(map(str, given.columns)), convert)
        if isinstance(given, pandas.Series | pandas.Index) and given.dtype == np.object_:
            # Arrow would turn 1 into 1.0 beside 2.5, and cut times to microseconds.
            missing = pandas.isna(given.to_numpy())
            return _of_items(np.where(missing, np.array(None), given.to_numpy()).tolist())
    if isinstance(given, np.ndarray):
        if given.ndim > 1 and given.dtype in ("M8[ns]", "m8[ns]"):  # `tolist` would give ints.
            return _of_items(list(given.copy()))
        if given.dtype.kind in "OSUT" or (given.ndim > 1 and given.dtype.kind not in "iuf"):
            return _of_items(given.tolist())
        given = _from_numpy(given)
    elif not isinstance(given, pa.Array | pa.ChunkedArray):
        if hasattr(given, "__arrow_c_stream__"):
            given = pa.chunked_array(given)
        elif hasattr(given, "__arrow_c_array__"):
            given = pa.array(given)
        else:
            return _of_items(list(given))
    chunks = given.chunks if isinstance(given, pa.ChunkedArray) else [given]
    sizes = [np.broadcast_to(row_sizes(chunk), len(chunk)) for chunk in chunks]
    return _Source(np.concatenate(sizes) if sizes else 0, lambda at: convert(given[at], is_field))


def _from_numpy(array: Any) -> pa.Array:
    """Each row of a matrix becomes a list."""
    if array.ndim == 1:
        return pa.array(array)
    rows, width, *rest = array.shape
    items = _from_numpy(array.reshape(rows * width, *rest))
    return pa.ListArray.from_arrays(np.arange(rows + 1) * width, items)


def _of_fields(
    fields: Iterable[Any], names: tuple[str, ...] | None, convert: _FromArrow
) -> _Source:
    sources = [_source(field, convert, is_field=True) for field in fields]
    form = StructSpec(tuple if names is None else dict, names)
    sizes = sum(source.sizes for source in sources)
    return _Source(sizes, lambda part: form.column([source.column(part) for source in sources]))


def _of_items(items: list[Any]) -> _Source:
    sizes = 8 + np.fromiter(map(length_hint, items), np.int64, len(items))
    return _Source(sizes, lambda part: to_column(items[part]))
