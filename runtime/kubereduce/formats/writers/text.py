"""Text: a line for each pair, with tabs between its fields."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from kubereduce.columns import PICKLED, Pairs, to_python
from kubereduce.errors import JobError
from kubereduce.formats.arrays import bytes_of, holds_any
from kubereduce.formats.values import as_text, plain


def texts_of(column: pa.Array) -> pa.Array:
    """`as_text` of each value as a binary array, in which None is still null."""
    if column.type in (pa.string(), pa.binary(), pa.null()):
        return column.cast(pa.binary())
    if column.type in (pa.int64(), pa.date32()):
        return column.cast(pa.string()).view(pa.binary())
    if column.type == pa.bool_():
        return pc.if_else(column, b"True", b"False")
    values = to_python(column)
    return pa.array([None if value is None else as_text(value) for value in values], pa.binary())


def join(texts: list[pa.Array | bytes], separator: bytes) -> pa.Array:
    if len(texts) == 1:
        return pc.fill_null(texts[0], b"")
    return pc.binary_join_element_wise(*texts, separator, null_handling="replace")


def lines_of_pairs(pairs: Pairs) -> pa.Array:
    sides = [_side(column) for column in (pairs.keys, pairs.values) if column.type != pa.null()]
    if len(sides) == 2:
        both = pc.binary_join_element_wise(*sides, b"\t")
        sides = [pc.coalesce(both, *sides) if both.null_count else both]
    return _unbroken(join(sides or [pa.nulls(len(pairs), pa.binary())], b""))


def _side(column: pa.Array) -> pa.Array:
    """The fields of each key or value; null where it has none."""
    if pa.types.is_struct(column.type):
        return join([texts_of(field) for field in column.flatten()], b"\t")
    if column.type == PICKLED:
        return pa.array(map(_fields_as_text, to_python(column)), pa.binary(), size=len(column))
    return texts_of(column)


def _fields_as_text(value: Any) -> bytes | None:
    value = plain(value)
    if type(value) not in (tuple, dict):
        return None if value is None else as_text(value)
    fields = value.values() if type(value) is dict else value
    return b"\t".join(map(as_text, fields)) if fields else None


def _unbroken(lines: pa.Array) -> pa.Array:
    if holds_any(lines, b"\r\n"):
        line = lines.filter(pc.match_substring_regex(lines, "[\r\n]"))[0].as_py()
        raise JobError(
            f"the output record {line.decode(errors='replace')!r:.120} holds a line break, which "
            "text cannot. Remove it, or set output.format to csv, jsonl or parquet."
        )
    return lines


def terminated(lines: pa.Array) -> memoryview:
    return memoryview(bytes_of(pc.binary_join_element_wise(lines, b"", b"\n"))).cast("B")
