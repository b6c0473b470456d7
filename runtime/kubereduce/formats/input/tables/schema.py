"""A table's schema is an Arrow schema whose fields say where a data file keeps them."""

import json
import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import pyarrow as pa

_FIELD_ID = b"PARQUET:field_id"


def column(
    name: str,
    dtype: pa.DataType,
    field_id: int | None = None,
    stored_names: Sequence[str] | None = None,
    default: Any = None,
) -> pa.Field:
    """A column is found by its id, or else by a stored name. A file without it has the default."""
    source = [field_id, stored_names, literal(default, dtype)]
    return pa.field(name, dtype, metadata={"source": json.dumps(source)})


def pack(columns: Iterable[pa.Field]) -> str:
    return b64encode(zlib.compress(pa.schema(columns).serialize())).decode()


@lru_cache(maxsize=16)
def unpack(packed: str) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(zlib.decompress(b64decode(packed))))


def literal(value: Any, dtype: pa.DataType) -> str | None:
    """Return a value as the text from which `_constant` makes it again."""
    if value is None:
        return None
    if pa.types.is_temporal(dtype):
        return str(pa.scalar(value, dtype).value)
    value = getattr(value, "bytes", value)  # A UUID has this attribute.
    return value.hex() if isinstance(value, bytes) else str(value)


def _constant(text: str | None, dtype: pa.DataType, rows: int) -> pa.Array:
    if text is None:
        return pa.nulls(rows, plain_type(dtype))
    if pa.types.is_temporal(dtype):
        return pa.repeat(pa.scalar(int(text), dtype), rows)
    is_bytes = dtype in (pa.binary(), pa.uuid()) or pa.types.is_fixed_size_binary(dtype)
    if is_bytes:
        stored = pa.binary(16) if dtype == pa.uuid() else dtype
        return pa.repeat(pa.scalar(bytes.fromhex(text), stored), rows).cast(dtype)
    return pa.repeat(pa.scalar(text).cast(dtype), rows)


def plain_type(dtype: pa.DataType) -> pa.DataType:
    """Return the type as a job sees it, with no metadata."""
    if pa.types.is_struct(dtype):
        return pa.struct([(field.name, plain_type(field.type)) for field in dtype])
    if pa.types.is_map(dtype):
        return pa.map_(plain_type(dtype.key_type), plain_type(dtype.item_type))
    return pa.list_(plain_type(dtype.value_type)) if pa.types.is_list(dtype) else dtype


def find(wanted: Iterable[pa.Field], stored: Iterable[pa.Field]) -> list[str | None]:
    """Return the name that each of the table's fields has in a file, if the file has it."""
    ids = {field.name: int((field.metadata or {}).get(_FIELD_ID, -1)) for field in stored}
    by_id = {number: name for name, number in ids.items() if number >= 0}
    folded = {name.lower(): name for name in ids}

    def name_of(field: pa.Field) -> str | None:
        field_id, names, _ = json.loads(field.metadata[b"source"])
        if field_id is None:  # Spark matches names in any case.
            return next((n if n in ids else folded.get(n.lower()) for n in names), None)
        if by_id:
            return by_id.get(field_id)
        if names is None:
            raise pa.ArrowInvalid("it has no field ids, and its table has no name mapping")
        return next((name for name in names if name in ids), None)

    return [*map(name_of, wanted)]


def conform_fields(
    rows: pa.StructArray, wanted: Sequence[pa.Field], constants: Mapping[str, str | None]
) -> list[pa.Array]:
    """Return the table's fields from a file's rows, whatever the schema was when it was written."""

    def absent(field: pa.Field) -> pa.Array:
        _, _, default = json.loads(field.metadata[b"source"])
        return _constant(constants.get(field.name, default), field.type, len(rows))

    return [
        absent(field) if name is None else _conform(rows.field(name), field.type)
        for field, name in zip(wanted, find(wanted, rows.type), strict=True)
    ]


def _conform(values: pa.Array, dtype: pa.DataType) -> pa.Array:
    import pyarrow.compute as pc

    if pa.types.is_null(values.type) or pa.types.is_null(dtype):
        return _constant(None, dtype, len(values))
    if not pa.types.is_nested(dtype):
        # Only INT96 is finer than its table's type, and the table's own readers cut it too.
        options = pc.CastOptions(dtype, allow_time_truncate=True)
        return values if values.type == dtype else pc.cast(values, options=options)
    nulls = values.is_null() if values.null_count else None
    if pa.types.is_struct(dtype) and pa.types.is_struct(values.type):
        fields = conform_fields(values, [*dtype], {})
        return pa.StructArray.from_arrays(fields, dtype.names, mask=nulls)
    if pa.types.is_fixed_size_list(values.type):
        values = values.cast(pa.list_(values.type.value_field))
    if pa.types.is_struct(dtype) or not hasattr(values, "offsets"):
        raise pa.ArrowInvalid(f"it has {values.type} where its table has {plain_type(dtype)}")
    # A batch may be a slice, whose `values` are still those of the whole.
    first, last = values.offsets[0].as_py(), values.offsets[-1].as_py()
    offsets, items = pc.subtract(values.offsets, first).cast(pa.int32()), values.values[first:last]
    if pa.types.is_map(dtype):
        keys = _conform(items.field(0), dtype.key_type)
        items = _conform(items.field(1), dtype.item_type)
        return pa.MapArray.from_arrays(offsets, keys, items, mask=nulls)
    return pa.ListArray.from_arrays(offsets, _conform(items, dtype.value_type), mask=nulls)
