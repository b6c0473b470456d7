"""Parquet is written in row groups whose bounds depend on the rows alone."""

import json
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from kubereduce.columns.arrow_values import printable_values, without_views
from kubereduce.columns.sizes import row_sizes
from kubereduce.errors import JobError
from kubereduce.formats.casting import arrow_type
from kubereduce.formats.compression import SinkFile
from kubereduce.formats.output.format import Partition
from kubereduce.formats.output.input_types import complete_type, restore_fields
from kubereduce.formats.output.schema import cast_to_schema, mixed_column, unpack_schema
from kubereduce.formats.output.schema_merge import ColumnarOutputFormat, read_back
from kubereduce.formats.to_text import as_json
from kubereduce.formats.type_inference import DENSE_BYTES, NoCommonTypeError, infer_column
from kubereduce.spec import Input
from kubereduce.storage import Entry
from kubereduce.storage.ranged_file import RangedFile

ROW_GROUP_BYTES = 32 * 2**20


class ParquetOutputFormat(ColumnarOutputFormat):
    name = "parquet"
    suffix = ".parquet"
    keeps_types = True

    @cached_property
    def _originals(self) -> dict[str, pa.Field]:
        """Return the input's columns, less those that the output gives another type or no place."""
        schema = unpack_schema(self.input_schema.packed) if self.input_schema else ()
        others = {c.name for c in self.output.columns if c.type} | {*self.output.partition_by}
        return {field.name: field for field in schema if field.name not in others}

    @cached_property
    def _whole_rows(self) -> list[set[str]]:
        """Return the columns of each kind of file in the input, whose schema may have evolved."""
        assert self.input_schema
        metadata = unpack_schema(self.input_schema.packed).metadata or {}
        return [
            self._originals.keys() - each for each in json.loads(metadata.get(b"lacking", "[[]]"))
        ]

    def check(self) -> None:
        if self.output.compression in ("bzip2", "xz"):
            raise JobError(
                f"Parquet has no {self.output.compression}. Set output.compression to zstd or gzip."
            )

    def file_name(self, part: str) -> str:
        return part + self.suffix

    def declared_type(self) -> pa.StructType:
        return pa.struct(
            (column.name, arrow_type(column.type) if column.type else pa.null())
            for column in self.output.columns
            if column.name not in self.output.partition_by
        )

    def is_declared(self) -> bool:
        return bool(self.output.columns) and all(column.type for column in self.output.columns)

    def encode_field(self, name: str, column: pa.Array) -> pa.Array:
        try:
            like = self._originals[name].type if name in self._originals else None
            return infer_column(column, DENSE_BYTES, like)
        except NoCommonTypeError as error:
            raise mixed_column(name, error) from None

    def encode_rows(self, fields: dict[str, pa.Array], count: int) -> pa.Array:
        # A sum that only shares a column's name should not get that column's width.
        if not (
            self.input_schema and fields and any(map(set(fields).issuperset, self._whole_rows))
        ):
            return super().encode_rows(fields, count)
        # Batches of different types meet as Python's values too.
        narrow = self.input_schema.is_per_record or len(self._whole_rows) > 1
        columns, declared = restore_fields(fields, self._originals.values(), narrow)
        return pa.StructArray.from_arrays(columns, fields=declared)

    def file_type(self, dtype: pa.StructType) -> pa.StructType:
        original = pa.struct(map(_writable, self._originals.values()))
        return super().file_type(complete_type(dtype if dtype.num_fields else original, original))

    def write_rows(self, file: SinkFile, dtype: pa.StructType, batches: Iterable[pa.Array]) -> None:
        import pyarrow.parquet as pq

        schema = pa.schema(self.file_type(dtype))
        try:
            writer = pq.ParquetWriter(
                file, schema, compression=self.output.compression, write_page_checksum=True
            )
        except pa.ArrowNotImplementedError as error:
            raise JobError(f"{error} Give that column the type string in output.columns.") from None
        with writer:
            groups = _RowGroups(writer)
            for rows in batches:
                groups.write(rows)
            groups.flush()

    def read_type(self, part: Entry) -> pa.StructType:
        import pyarrow.parquet as pq

        return pa.struct(pq.read_schema(RangedFile(part)))

    def read_rows(self, path: str, dtype: pa.StructType) -> Iterator[pa.RecordBatch]:
        return read_back(path, Input(paths=[path], format="parquet"))

    def concatenate(self, parts: list[tuple[str, Partition]]) -> Iterator[bytes]:
        """Rows are printed as JSON Lines."""
        for path, partition in parts:
            for batch in self.read_rows(path, pa.struct([])):
                rows = printable_values(batch.to_struct_array())
                yield b"".join(as_json(dict(partition) | row) + b"\n" for row in rows)


def _writable(field: pa.Field) -> pa.Field:
    """Arrow cannot write many rows of views that lie inside other types."""
    if field.type.num_fields and "_view" in str(field.type):
        return field.with_type(without_views(pa.nulls(0, field.type)).type)
    return field


class _RowGroups:
    def __init__(self, writer: Any) -> None:
        self._writer = writer
        self._held: list[pa.Array] = []
        self._bytes = 0

    def write(self, rows: pa.Array) -> None:
        while len(rows):
            totals = self._bytes + np.cumsum(np.broadcast_to(row_sizes(rows), len(rows)))
            count = min(len(rows), int(np.searchsorted(totals, ROW_GROUP_BYTES)) + 1)
            self._held.append(rows[:count])
            self._bytes, rows = int(totals[count - 1]), rows[count:]
            if self._bytes >= ROW_GROUP_BYTES:
                self.flush()

    def flush(self) -> None:
        if self._held:
            # In one piece, since pages would otherwise end where the batches did.
            rows = cast_to_schema(pa.concat_arrays(self._held), pa.struct(self._writer.schema))
            self._held, self._bytes = [], 0
            self._writer.write_batch(pa.RecordBatch.from_struct_array(rows), len(rows))
