"""Parquet files split by row group, and their rows are keyed by their number in the file."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from kubereduce.columns.arrow_values import leaves_of
from kubereduce.columns.buffers import Indexes
from kubereduce.columns.sizes import dictionaries_in, row_sizes, slices_by_size
from kubereduce.errors import JobError
from kubereduce.formats.input.batch_format import BatchInputFormat
from kubereduce.formats.input.file_split import FileSplit
from kubereduce.formats.input.row_ranges import groups_of, own_rows, rows_of, splits_by_rows
from kubereduce.storage.prefetch import prefetch_map
from kubereduce.storage.ranged_file import RangedFile
from kubereduce.storage.store import CHUNK_BYTES

if TYPE_CHECKING:
    import pyarrow.parquet as pq

# A file up to this size is fetched whole, and a larger one in stretches of about as much.
_REQUEST_BYTES = 4 * CHUNK_BYTES
# Shared among the columns, each of which is read through a buffer of its own.
_BUFFER_BYTES = 32 * CHUNK_BYTES


class ParquetInputFormat(BatchInputFormat):
    name = "parquet"
    title = "Parquet"
    suffixes = ("parquet",)
    signature = rb"PAR1\x15"

    def schema(self) -> pa.Schema:
        import pyarrow.parquet as pq

        with self.naming_damage():
            source = RangedFile(self.split.entry)
            return pq.ParquetFile(source, coerce_int96_timestamp_unit="us").schema_arrow

    def _row_groups(self) -> list[pq.RowGroupMetaData]:
        import pyarrow.parquet as pq

        with self.naming_damage():
            footer = pq.read_metadata(RangedFile(self.split.entry))
        return [*map(footer.row_group, range(footer.num_row_groups))]

    def get_splits_by_count(self, records: int) -> list[FileSplit]:
        return splits_by_rows(self.split, (each.num_rows for each in self._row_groups()), records)

    def get_splits(self, boundaries: range) -> list[FileSplit]:
        """A split's payload is its first row group, and the one after its last."""
        starts = [0, *accumulate(map(_stored_bytes, self._row_groups()))]
        middles = [(start + end) // 2 for start, end in pairwise(starts)]
        # As in Hadoop, a row group goes to the split that holds its middle.
        owners = [bisect_left(boundaries, middle) for middle in middles]
        firsts = [at for at, owner in enumerate(owners) if not at or owner != owners[at - 1]]
        return [
            self.split._replace(start=starts[first], end=starts[stop], payload=(first, stop))
            for first, stop in pairwise([*firsts, len(owners)])
        ]

    def columns_to_read(self, stored: pa.Schema) -> list[str] | None:
        return self.wanted_columns(stored.names)

    def batches(self) -> Iterator[tuple[Indexes, pa.RecordBatch]]:
        return own_rows(self.split, self._whole_row_groups())

    def _whole_row_groups(self) -> Iterator[tuple[Indexes, pa.RecordBatch]]:
        import pyarrow.parquet as pq

        is_small = self.split.size <= _REQUEST_BYTES and not self.split.payload
        whole, self.opened = b"".join(self.chunks()) if is_small else b"", None
        stored = RangedFile(self.split.entry)
        stored.fetched = [(0, whole)]
        footer = pq.read_metadata(stored)
        # Some writers leave the footer's own total at 0.
        counts = [footer.row_group(at).num_rows for at in range(footer.num_row_groups)]
        if not any(counts):
            return
        wanted = self.columns_to_read(footer.schema.to_arrow_schema())
        leaves = _leaves(footer, wanted or [])

        def open_as(int96_unit: str) -> pq.ParquetFile:
            return pq.ParquetFile(
                stored,
                metadata=footer,
                pre_buffer=False,
                buffer_size=max(2**16, _BUFFER_BYTES // max(8, len(leaves))),
                page_checksum_verification=True,
                coerce_int96_timestamp_unit=int96_unit,
            )

        groups, self.rows = groups_of(self.split, len(counts)), rows_of(self.split, counts)
        number = sum(counts[: groups.start])
        decoder = BatchDecoder(stored, open_as("us"), wanted, leaves)
        int96 = _int96_columns(footer, wanted)
        runs = list(_row_group_runs(footer, groups, leaves))
        ahead = prefetch_map(stored.fetch, (ranges for _, ranges in runs), depth=2)
        for run, _ in runs:
            if not whole:
                stored.fetched = next(ahead)
            batches = decoder.batches(run)
            if int96:
                fine = open_as("ns").iter_batches(_MAX_ROWS, run, int96, use_threads=False)
                batches = self._with_nanoseconds(batches, fine)
            for batch in batches:
                yield np.arange(number, number + len(batch)), batch
                number += len(batch)
            if number != (expected := sum(counts[: run[-1] + 1])):
                raise OSError(f"its row groups have {number:,} rows in place of {expected:,}")

    def _with_nanoseconds(
        self, batches: Iterator[pa.RecordBatch], fine: Iterator[pa.RecordBatch]
    ) -> Iterator[pa.RecordBatch]:
        """INT96 holds any year to the nanosecond, and no type of Arrow does, so it is read twice.

        In nanoseconds, a time outside the years 1678 to 2261 wraps around.
        """
        held = next(fine, None)
        is_cut = {column.name for column in self.settings.columns if column.type}
        for batch in batches:
            assert held is not None
            while len(held) < len(batch):
                held = pa.concat_batches([held, next(fine)])
            own, held = held[: len(batch)], held[len(batch) :]
            for name in (name for name in own.column_names if name not in is_cut):
                rest = _counts(own[name]) - 1000 * (micros := _counts(batch[name]))
                fits = np.abs(micros) < 2**63 // 1000
                if rest[fits].any() and not fits.all():
                    raise JobError(
                        f"the column {name!r} of {self.split.path} has both nanoseconds and years "
                        "outside 1678 to 2261, and no type holds both. Give it the type timestamp "
                        "in input.columns to cut its times to microseconds."
                    )
                if rest[fits].any():
                    batch = batch.set_column(batch.column_names.index(name), name, own[name])
            yield batch


def _int96_columns(footer: pq.FileMetaData, wanted: list[str] | None) -> list[str]:
    if all(footer.schema.column(at).physical_type != "INT96" for at in range(footer.num_columns)):
        return []
    return [
        name
        for name in wanted or footer.schema.to_arrow_schema().names
        if any(footer.schema.column(at).physical_type == "INT96" for at in _leaves(footer, [name]))
    ]


def _counts(column: pa.Array) -> Indexes:
    """Return all the timestamps in a column of any type, as numbers of their own unit."""
    times = (leaf for leaf in leaves_of(column) if pa.types.is_timestamp(leaf.type))
    return np.concatenate([leaf.drop_null().view(pa.int64()).to_numpy() for leaf in times])


def _leaves(footer: pq.FileMetaData, wanted: list[str]) -> list[int]:
    prefixes = tuple(f"{name}." for name in wanted) or ""
    leaves = range(footer.num_columns)
    return [at for at in leaves if f"{footer.schema.column(at).path}.".startswith(prefixes)]


def _row_group_runs(
    footer: pq.FileMetaData, groups: range, leaves: list[int]
) -> Iterator[tuple[list[int], list[tuple[int, int]]]]:
    """Return row groups to read together, and the bytes to prefetch for them, unless too many."""
    run, ranges, size = [], [], 0
    for number in groups:
        run.append(number)
        for chunk in map(footer.row_group(number).column, leaves):
            start = chunk.dictionary_page_offset or chunk.data_page_offset
            ranges.append((start, start + chunk.total_compressed_size))
            size += chunk.total_compressed_size
        if size >= _REQUEST_BYTES or number == groups[-1]:
            yield run, ranges if size <= _BUFFER_BYTES else []
            run, ranges, size = [], [], 0


def _stored_bytes(group: pq.RowGroupMetaData) -> int:
    return sum(group.column(at).total_compressed_size for at in range(group.num_columns))


_MAX_ROWS = 2**16
_MAX_DECODED_BYTES = 2**24
# The footer gives a column chunk's size, but not which rows hold it. We allow for all of it being
# in this many rows.
_DENSEST_ROWS = 2048
# Writers put more rows than this in a page, and Arrow holds a whole page in any case.
_FEW_ROWS = 16
# A dictionary in a column chunk of this size is not worth a read of its own.
_SMALL_CHUNK_BYTES = 2**11
# This is assumed of a repeated value that cannot be measured beforehand.
_ASSUMED_VALUE_BYTES = 2**16


@dataclass
class BatchDecoder:
    """Decodes batches that stay small, however the sizes of the rows vary.

    Arrow decodes a given number of rows whatever their size, and earlier rows say nothing about
    later ones. So the footer and the dictionaries bound how many rows are decoded at once.
    """

    source: Any
    file: pq.ParquetFile
    # The columns to read, or None for all, and the numbers of their leaves in the footer.
    names: list[str] | None
    leaves: list[int]
    # This many of the latest rows make a batch of the size that we want.
    rows: int = _FEW_ROWS

    def batches(self, groups: list[int]) -> Iterator[pa.RecordBatch]:
        safe_rows = self._safe_rows(groups)
        decoded = self.file.iter_batches(
            min(self.rows, safe_rows), groups, self.names, use_threads=False
        )
        for first in decoded:
            batch = self._filled_up(first, decoded)
            sizes = np.broadcast_to(sum(map(row_sizes, batch.columns)), len(batch))
            for rows in slices_by_size(sizes, len(batch), CHUNK_BYTES * 3 // 2):
                yield batch[rows]
            # Arrow copies a column's dictionary for each batch, so a large one needs large batches.
            copied = sum(each.nbytes for column in batch for each in dictionaries_in(column))
            fitting = len(batch) * max(CHUNK_BYTES, copied) // max(1, int(sizes.sum()))
            self.rows = max(1, min(fitting, 16 * self.rows, _MAX_ROWS))
            self.file.reader.set_batch_size(min(self.rows, safe_rows))

    def _filled_up(self, first: pa.RecordBatch, rest: Iterator[pa.RecordBatch]) -> pa.RecordBatch:
        """Join batches that caution made small, unless their dictionaries would need joining."""
        if any(True for column in first for _ in dictionaries_in(column)):
            return first
        parts, rows, size = [first], len(first), first.get_total_buffer_size()
        while rows + len(first) <= self.rows and size < CHUNK_BYTES:
            if (part := next(rest, None)) is None:
                break
            parts.append(part)
            rows, size = rows + len(part), size + part.get_total_buffer_size()
        return pa.concat_batches(parts) if len(parts) > 1 else first

    def _safe_rows(self, groups: list[int]) -> int:
        """Return how many rows of these row groups may be decoded at once."""
        footer = self.file.metadata
        # These bytes may be in every row, and those may be anywhere among the rows.
        in_each_row = anywhere = 1
        for leaf in self.leaves:
            column, longest = footer.schema.column(leaf), 0
            is_variable = column.physical_type == "BYTE_ARRAY"
            for group in groups if is_variable or column.max_repetition_level else ():
                chunk = footer.row_group(group).column(leaf)
                repeated = self._longest_repeated(group, leaf) if is_variable else column.length
                anywhere += chunk.total_uncompressed_size
                if column.max_repetition_level:
                    anywhere += chunk.num_values * max(8, repeated)
                else:
                    longest = max(longest, repeated)
            in_each_row += longest
        rows = max(1, _MAX_DECODED_BYTES // in_each_row)
        if anywhere > _MAX_DECODED_BYTES:
            return min(rows, max(_FEW_ROWS, _DENSEST_ROWS * _MAX_DECODED_BYTES // anywhere))
        return rows

    def _longest_repeated(self, group: int, leaf: int) -> int:
        """Return the size of the longest value that a column chunk stores once for many rows."""
        chunk = self.file.metadata.row_group(group).column(leaf)
        size, encodings = chunk.total_uncompressed_size, " ".join(chunk.encodings)
        if "DICTIONARY" not in encodings and "DELTA_BYTE_ARRAY" not in encodings:
            return 0
        if size > _SMALL_CHUNK_BYTES and "DELTA" not in encodings:
            import pyarrow.parquet as pq

            # Read as a dictionary column, the first rows come with the whole dictionary.
            reader = pq.ParquetReader()
            reader.open(
                self.source,
                metadata=self.file.metadata,
                read_dictionary=[leaf],
                buffer_size=2**16,
                pre_buffer=False,
            )
            for batch in reader.iter_batches(_FEW_ROWS, [group], [leaf], use_threads=False):
                for dictionary in filter(len, dictionaries_in(batch[0])):
                    return int(np.max(row_sizes(dictionary)))
                break
        return min(size, _ASSUMED_VALUE_BYTES)
