"""A table's data file is read as Parquet, and its rows are then made what the table says."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from kubereduce.columns.buffers import Indexes
from kubereduce.errors import JobError
from kubereduce.formats.input.file_split import FileSplit, TableFile
from kubereduce.formats.input.format import Block, RowBlock
from kubereduce.formats.input.parquet import ParquetInputFormat
from kubereduce.formats.input.tables.deletes import deleted_rows
from kubereduce.formats.input.tables.schema import conform_fields, find, plain_type, unpack


class TableInputFormat(ParquetInputFormat):
    """A row is keyed by its number in its data file, so deleted rows leave gaps."""

    @property
    def _table(self) -> TableFile:
        assert self.split.table
        return self.split.table

    @cached_property
    def _selected(self) -> list[pa.Field]:
        schema, names = unpack(self._table.schema), [each.name for each in self.settings.columns]
        if missing := [name for name in names if name not in schema.names]:
            raise JobError(
                f"the table of {self.split.path} has no column {missing[0]!r}, "
                f"only {schema.names!r:.300}. Check input.columns."
            )
        return [*map(schema.field, names or self.used_columns(schema.names) or schema.names)]

    def schema(self) -> pa.Schema:
        return pa.schema([(f.name, plain_type(f.type)) for f in unpack(self._table.schema)])

    def columns_to_read(self, stored: pa.Schema) -> list[str] | None:
        # Some column must be read, or the rows would not be counted.
        return [*filter(None, find(self._selected, stored))] or stored.names[:1]

    def batches(self) -> Iterator[tuple[Indexes, pa.RecordBatch]]:
        deleted = deleted_rows(self._table.deletes, self.split.path)
        names = [field.name for field in self._selected]
        for numbers, batch in super().batches():
            first = int(numbers[0]) if len(numbers) else 0
            start, end = np.searchsorted(deleted, [first, first + len(numbers)])
            if start < end:
                keep = np.ones(len(numbers), bool)
                keep[deleted[start:end] - first] = False
                numbers, batch = numbers[keep], batch.filter(keep)
            columns = conform_fields(batch.to_struct_array(), self._selected, self._table.constants)
            yield numbers, pa.record_batch(columns, names)

    def _select(self, numbers: Indexes, batch: pa.RecordBatch) -> Block:
        """A table's `name=value` folders add no columns: they may have old names, or buckets."""
        block = super()._select(numbers, batch)
        assert isinstance(block, RowBlock)
        return replace(block, columns=block.columns.select(batch.column_names))


def check_table_file(split: FileSplit, wanted: str | None) -> None:
    """Refuse a table's file if the job wants another format, and any other if it wants a table."""
    if not split.table:
        raise JobError(
            f"input.format is {wanted}, but {split.path} is not in such a table. "
            "Give the table's folder in input.paths, or leave that file out with input.exclude."
        )
    if wanted not in (None, ParquetInputFormat.name, split.format):
        raise JobError(
            f"{split.path} is a data file of a table in the format {split.format}, which this job "
            f"does not read. Read it with a Python job whose input.format is {split.format}, "
            "or leave the table out with input.exclude."
        )
