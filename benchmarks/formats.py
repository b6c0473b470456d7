"""Write a table of clicks in each of the binary input formats."""

from collections.abc import Callable
from pathlib import Path

import fastavro
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.orc

from tests.support.sequencefile import sequence_file

_AVRO_TYPES = {pa.string(): "string", pa.int64(): "long", pa.float64(): "double"}


def orc(table: pa.Table, folder: Path) -> None:
    pyarrow.orc.write_table(table, folder / "clicks.orc", compression="zstd", stripe_size=2**24)


def avro(table: pa.Table, folder: Path) -> None:
    fields = [{"name": field.name, "type": _AVRO_TYPES[field.type]} for field in table.schema]
    schema = {"type": "record", "name": "click", "fields": fields}
    rows = (row for batch in table.to_batches(2**16) for row in batch.to_pylist())
    with (folder / "clicks.avro").open("wb") as file:
        fastavro.writer(file, schema, rows, codec="deflate", sync_interval=64_000)


def sequencefile(table: pa.Table, folder: Path) -> None:
    """The key is the first column, and the value is the others with tabs between them."""
    keys, *others = (column.cast(pa.string()) for column in table.columns)
    columns = keys, pc.binary_join_element_wise(*others, "\t")
    pairs = zip(*(column.cast(pa.binary()).to_pylist() for column in columns), strict=True)
    (folder / "clicks.seq").write_bytes(sequence_file(pairs, "block", between_marks=30_000))


FORMATS: dict[str, Callable[[pa.Table, Path], None]] = {
    each.__name__: each for each in (orc, avro, sequencefile)
}
