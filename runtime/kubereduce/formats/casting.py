"""Cast columns to the types that `input.columns` and `output.columns` ask for."""

import json
from contextlib import suppress
from decimal import Context, Decimal, Inexact, InvalidOperation
from functools import cache
from itertools import accumulate, chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kubereduce.columns import PICKLED, to_column, to_python
from kubereduce.columns.buffers import holds_any, mask_of
from kubereduce.columns.convert import as_field, unwrapped, widened
from kubereduce.columns.optional import is_optional
from kubereduce.formats.text_columns import texts_of
from kubereduce.formats.to_text import plain
from kubereduce.spec.column_types import ColumnType, parse_type

_OTHER_NAMES = {
    "bytes": pa.binary(),
    "int": pa.int64(),
    "float": pa.float64(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
    "timestamp(UTC)": pa.timestamp("us", "UTC"),
}
_WANTED = {
    "string": "UTF-8 text",
    "int": "a 64-bit int like -1234",
    "float": "a float like -1234.5",
    "bool": "true, false, t, f, 1 or 0",
    "date": "a date like 2024-12-31",
    "timestamp": "a timestamp like 2024-12-31 23:59:00",
}
# This is a column in its new type, and the rows that became null because they did not fit.
Converted = tuple[pa.Array, list[int]]


@cache
def arrow_type(name: str) -> pa.DataType:
    return _arrow_type(parse_type(name))


def _arrow_type(parsed: ColumnType) -> pa.DataType:
    children = {name: _arrow_type(child) for name, child in parsed.children}
    if parsed.name == "struct":
        return pa.struct(children)
    if children:
        return (pa.list_ if parsed.name == "list" else pa.map_)(*children.values())
    if parsed.name == "decimal":
        return pa.decimal128(parsed.precision, parsed.scale)
    return (
        _OTHER_NAMES[parsed.name] if parsed.name in _OTHER_NAMES else pa.type_for_alias(parsed.name)
    )


def convert(
    column: pa.Array, name: str, type_name: str | None, selects_fields: bool = False
) -> tuple[pa.Array, dict[int, str]]:
    """Return the column in this type, and the error of each row that became null.

    With `selects_fields`, a dict may have entries that its struct does not name.
    """
    if type_name is None:
        return column, {}
    converted, misfits = _convert(column, arrow_type(type_name), selects_fields)
    texts = _texts_to_convert(column.take(misfits)).to_pylist() if misfits else []
    wanted = _WANTED.get(type_name, f"of the type {type_name}")
    return as_field(converted), {
        row: f"{name!r} is {text.decode(errors='replace')!r:.80}, not {wanted}"
        for row, text in zip(misfits, texts, strict=True)
    }


def _convert(column: pa.Array, target: pa.DataType, selects_fields: bool) -> Converted:
    """Values go by way of their text, so the result does not depend on how they were held."""
    is_ours = pa.types.is_struct(column.type) or is_optional(column.type)
    if not is_ours and unwrapped(column).type == target:
        return unwrapped(column), []
    if pa.types.is_nested(target):
        return _convert_nested(column, target, selects_fields)
    source = (column := widened(column)).type
    if source == target or (source, target) == (pa.int64(), pa.float64()):
        return column.cast(target, safe=False), []
    if pa.types.is_timestamp(source) and pa.types.is_timestamp(target):
        with suppress(pa.ArrowInvalid):
            return pc.floor_temporal(
                column.cast(pa.timestamp(source.unit)), unit="microsecond"
            ).cast(target), []
    if source == pa.int64() and pa.types.is_integer(target):
        return _cast(column, target)
    texts = _texts_to_convert(column)
    converted, misfits = _cast(texts, pa.binary() if target == pa.binary() else pa.string())
    if converted.type != target:
        converted, unparsed = _parse(converted, target)
        misfits += unparsed
    return converted, misfits


def _convert_nested(column: pa.Array, target: pa.DataType, selects_fields: bool) -> Converted:
    """Convert lists, maps or structs. A string stands for the JSON that it holds."""
    misfits: set[int] = set()
    rows: list[Any] = []
    for row, value in enumerate(map(plain, to_python(column))):
        try:
            value = json.loads(value.strip() or "null") if type(value) is str else value
            rows.append(None if value is None else _members(value, target, selects_fields))
        except ValueError, RecursionError:
            rows.append(None)
            misfits.add(row)

    def child(items: list[Any], dtype: pa.DataType, owners: Any) -> pa.Array:
        converted, unfit = _convert(to_column(items), dtype, selects_fields)
        misfits.update(owners[unfit].tolist())
        return converted

    def nulls() -> pa.Array:
        return pa.array([each is None or at in misfits for at, each in enumerate(rows)], pa.bool_())

    if pa.types.is_struct(target):
        fields = [
            child([row and row[at] for row in rows], field.type, np.arange(len(rows)))
            for at, field in enumerate(target)
        ]
        return pa.StructArray.from_arrays(fields, fields=target, mask=nulls()), sorted(misfits)
    lengths = [len(row or ()) for row in rows]
    bounds = pa.array([0, *accumulate(lengths)], pa.int32())
    items, owners = [*chain.from_iterable(filter(None, rows))], np.repeat(range(len(rows)), lengths)
    if pa.types.is_list(target):
        items = child(items, target.value_type, owners)
        return pa.ListArray.from_arrays(bounds, items, mask=nulls()), sorted(misfits)
    keys = child([key for key, _ in items], target.key_type, owners)
    values = child([value for _, value in items], target.item_type, owners)
    # A key cannot be null, so the entries of such a row are left out.
    has_key = mask_of(keys.is_valid())
    misfits.update(owners[~has_key].tolist())
    bounds = pa.array(np.searchsorted(owners[has_key], np.arange(len(rows) + 1)), pa.int32())
    maps = pa.MapArray.from_arrays(bounds, keys.drop_null(), values.filter(has_key), mask=nulls())
    return maps, sorted(misfits)


def _members(value: Any, target: pa.DataType, selects_fields: bool) -> list[Any]:
    """Return a list's items, a map's pairs or a struct's fields, or raise ValueError."""
    is_sequence = type(value) in (list, tuple)
    if pa.types.is_struct(target):
        if type(value) is dict and (selects_fields or value.keys() <= {*target.names}):
            return [*map(value.get, target.names)]
        if type(value) is tuple and len(value) == target.num_fields:
            return [*value]
    elif pa.types.is_map(target):
        if type(value) is dict:
            return [*value.items()]
        if is_sequence and all(type(pair) in (list, tuple) and len(pair) == 2 for pair in value):
            return [*value]
    elif is_sequence:
        return [*value]
    raise ValueError


def _texts_to_convert(column: pa.Array) -> pa.Array:
    """Half a surrogate pair becomes invalid UTF-8, so that only its own row is a misfit."""
    if column.type != PICKLED:
        return texts_of(column)
    values = to_python(column)
    return texts_of(
        to_column([v.encode("utf-8", "surrogatepass") if type(v) is str else v for v in values])
    )


def _parse(texts: pa.Array, target: pa.DataType) -> Converted:
    # Arrow would read 0xFFFFFFFFFFFFFFFF as -1.
    if holds_any(texts, b"xX"):
        texts = pc.replace_substring_regex(texts, "[xX]", "?")
    if target in (pa.float16(), pa.float32()):
        return _narrow_floats(*_parse(texts, pa.float64()), target)
    if pa.types.is_decimal(target):
        return _parse_decimals(_without_empty(pc.utf8_trim_whitespace(texts)), target)
    with suppress(pa.ArrowInvalid):
        # A failure costs Arrow far more than a success, so the likely ones are looked for first.
        texts[:16].cast(target)
        return _without_empty(texts).cast(target), []
    texts = _without_empty(pc.utf8_trim_whitespace(texts))
    if pa.types.is_integer(target):
        texts = pc.replace_substring_regex(texts, r"^(?:\+|(-))?(\d+)(?:\.00?)?$", r"\1\2")
    if target == pa.bool_():
        texts = pc.replace_substring_regex(texts, "^[tT]$", "1")
        texts = pc.replace_substring_regex(texts, "^[fF]$", "0")
    if pa.types.is_timestamp(target):
        times, misfits = _parse_timestamps(texts)
        return times.cast(target), misfits
    return _cast(texts, target)


def _narrow_floats(floats: pa.Array, misfits: list[int], target: pa.DataType) -> Converted:
    narrow = floats.cast(target)
    overflows = pc.and_(pc.is_inf(narrow.cast(floats.type)), pc.is_finite(floats)).fill_null(False)
    return narrow, misfits + np.flatnonzero(mask_of(overflows)).tolist()


def _parse_decimals(texts: pa.Array, target: pa.DataType) -> Converted:
    """Arrow's parser wraps around beyond 38 digits, so only short, plain numbers go to it."""
    if (
        pc.all(pc.match_substring_regex(texts, r"^[-+]?\d{0,18}(\.\d{0,18})?$")).as_py()
        and target.scale <= 18
    ):
        return _cast(texts, target)
    decimals, misfits = [], []
    exact = Context(target.precision, traps=[Inexact, InvalidOperation])
    for row, text in enumerate(texts.to_pylist()):
        try:
            number = text and exact.quantize(Decimal(text), Decimal(1).scaleb(-target.scale))
            decimals.append(pa.scalar(number, target))
        except ArithmeticError, TypeError, pa.ArrowInvalid:
            decimals.append(pa.scalar(None, target))
            misfits.append(row)
    return pa.array(decimals, target), misfits


def _without_empty(texts: pa.Array) -> pa.Array:
    is_empty = pc.equal(pc.binary_length(texts), 0)
    return pc.if_else(is_empty, None, texts) if is_empty.true_count else texts


def _parse_timestamps(texts: pa.Array) -> Converted:
    """Parse times to the microsecond. Those with a zone become UTC."""
    texts = pc.replace_substring_regex(texts, r"(\.\d{6})\d+", r"\1")
    texts = pc.replace_substring_regex(texts, r" ?UTC$", "Z")
    has_zone = pc.match_substring_regex(texts, r"[T ].*(Z|[+-]\d\d(:?\d\d)?)$")
    local, cast_errors = _cast(pc.if_else(has_zone, None, texts), pa.timestamp("us"))
    zoned, more = _cast(pc.if_else(has_zone, texts, None), pa.timestamp("us", "UTC"))
    return pc.coalesce(local, zoned.cast(local.type)), cast_errors + more


def _cast(texts: pa.Array, target: pa.DataType) -> Converted:
    try:
        return texts.cast(target), []
    except pa.ArrowInvalid:
        distinct = texts.unique()
        fails = pc.is_in(texts, pa.concat_arrays(_failing(distinct, target)))
        return pc.if_else(fails, None, texts).cast(target), np.flatnonzero(mask_of(fails)).tolist()


def _failing(texts: pa.Array, target: pa.DataType) -> list[pa.Array]:
    """Arrow does not say which values it could not cast, so they are found by halving."""
    try:
        texts.cast(target)
        return []
    except pa.ArrowInvalid:
        half = len(texts) // 2
        return _failing(texts[:half], target) + _failing(texts[half:], target) if half else [texts]
