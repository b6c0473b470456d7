"""Write a table of clicks in each input format and codec that kubereduce does not write."""

import zlib
from json import dumps
from pathlib import Path

import cramjam
import fastavro
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.orc

from tests.support.sequencefile import sequence_file

_AVRO_TYPES = {pa.string(): "string", pa.int64(): "long", pa.float64(): "double"}


def orc(table: pa.Table, folder: Path) -> None:
    pyarrow.orc.write_table(
        table, folder / "clicks.orc", compression="zstd", stripe_size=table.nbytes // 16
    )


def avro(table: pa.Table, folder: Path) -> None:
    fields = [{"name": field.name, "type": _AVRO_TYPES[field.type]} for field in table.schema]
    schema = {"type": "record", "name": "click", "fields": fields}
    rows = (row for batch in table.to_batches(2**16) for row in batch.to_pylist())
    with (folder / "clicks.avro").open("wb") as file:
        fastavro.writer(file, schema, rows, codec="deflate", sync_interval=16_000)


def sequencefile(table: pa.Table, folder: Path) -> None:
    """The key is the first column, and the value is the others with tabs between them."""
    keys, *others = (column.cast(pa.string()) for column in table.columns)
    columns = keys, pc.binary_join_element_wise(*others, "\t")
    pairs = zip(*(column.cast(pa.binary()).to_pylist() for column in columns), strict=True)
    (folder / "clicks.seq").write_bytes(
        sequence_file(pairs, "block", between_marks=max(1, min(30_000, len(table) // 8)))
    )


def delta(table, folder):
    from deltalake import write_deltalake

    write_deltalake(folder, table)


def iceberg(table, folder):
    from pyiceberg.catalog.memory import InMemoryCatalog

    location = f"file://{folder.resolve()}"
    catalog = InMemoryCatalog("benchmarks", warehouse=location)
    catalog.create_namespace("benchmarks")
    catalog.create_table("benchmarks.rows", table.schema, location).append(table)


def json_array(table, folder):
    (folder / "clicks.json").write_text(dumps(table.to_pylist()))


def _csv_in(suffix, compress):
    def write(table, folder):
        pyarrow.csv.write_csv(table, text := pa.BufferOutputStream())
        (folder / f"clicks.csv.{suffix}").write_bytes(compress(text.getvalue().to_pybytes()))

    return write


def _hadoop_snappy(data):
    blocks = (data[at : at + 2**17] for at in range(0, len(data), 2**17))
    packed = ((block, bytes(cramjam.snappy.compress_raw(block))) for block in blocks)
    return b"".join(len(one).to_bytes(4) + len(other).to_bytes(4) + other for one, other in packed)


TABLES = {"delta": delta, "iceberg": iceberg}
WRITERS = {each.__name__: each for each in (json_array, orc, avro, sequencefile)} | TABLES
WRITERS |= {
    "csv_deflate": _csv_in("deflate", zlib.compress),
    "csv_snappy": _csv_in("snappy", _hadoop_snappy),
    "csv_lz4": _csv_in("lz4", cramjam.lz4.compress),
}
