"""A schema grows while its part is written, and the commit compares those of all parts."""

from base64 import b64decode, b64encode
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import Self

import pyarrow as pa

from kubereduce.errors import JobError
from kubereduce.formats.type_inference import NoCommonTypeError, check_width, promote_types


def mixed_column(name: str, error: Exception) -> JobError:
    return JobError(
        f"the output column {name!r} holds {error}. "
        "Give it a type in output.columns, or set output.format to jsonl."
    )


@dataclass
class PartSchema:
    types: dict[str, pa.DataType] = field(default_factory=dict)
    # The columns that came from keys, which go first.
    keys: set[str] = field(default_factory=set)
    # These columns are declared to have no nulls. This is None until some rows are known.
    required: set[str] | None = None

    @property
    def type(self) -> pa.StructType:
        names = sorted(self.types, key=lambda name: name not in self.keys)
        return pa.struct(pa.field(n, self.types[n], n not in (self.required or ())) for n in names)

    def sides(self) -> tuple[set[str], set[str]]:
        return self.keys & self.types.keys(), self.types.keys() - self.keys

    def include(
        self, dtype: pa.StructType, keys: Iterable[str], ints_as_floats: bool = True
    ) -> None:
        self.keys.update(keys)
        required = {column.name for column in dtype if not column.nullable}
        self.required = required if self.required is None else self.required & required
        for column in dtype:
            try:
                known = self.types.get(column.name, pa.null())
                self.types[column.name] = promote_types(known, column.type, ints_as_floats)
                check_width(len(self.types))
            except NoCommonTypeError as error:
                raise mixed_column(column.name, error) from None

    def pack(self) -> str:
        fields = (f.with_metadata({"key": ""}) if f.name in self.keys else f for f in self.type)
        return pack_schema(pa.schema(fields))

    @classmethod
    def unpack(cls, packed: str) -> Self:
        schema = unpack_schema(packed)
        keys, required = (
            {f.name for f in schema if f.metadata},
            {f.name for f in schema if not f.nullable},
        )
        return cls({f.name: f.type for f in schema}, keys, required)


def pack_schema(schema: pa.Schema) -> str:
    return b64encode(schema.serialize()).decode()


def unpack_schema(packed: str) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(b64decode(packed)))


def cast_to_schema(rows: pa.Array, dtype: pa.StructType) -> pa.Array:
    """Rows in a wider type, with nulls in the columns that they lack."""
    if rows.type == dtype:
        return rows
    found, columns = dict(zip(rows.type.names, rows.flatten(), strict=True)), []
    nulls = cache(lambda dtype: pa.nulls(len(rows), dtype))
    for column in dtype:
        try:
            values: pa.Array = found.get(column.name, ())
            if not len(values) or values.null_count == len(rows):
                values = nulls(column.type)
            columns.append(values if values.type == column.type else values.cast(column.type))
        except pa.ArrowNotImplementedError:  # A part's nested nulls were given the input's type.
            columns.append(pa.array(values.to_pylist(), column.type))
        except pa.ArrowInvalid as error:
            reason = NoCommonTypeError(f"a value that {column.type} cannot ({error})")
            raise mixed_column(column.name, reason) from None
    return pa.StructArray.from_arrays(columns, fields=dtype) if columns else rows


def rows_of(columns: dict[str, pa.Array], count: int) -> pa.Array:
    if not columns:
        return pa.repeat(pa.scalar({}, pa.struct([])), count)
    return pa.StructArray.from_arrays(list(columns.values()), list(columns))
