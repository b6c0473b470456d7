"""Make ORC files, Avro files and SequenceFiles with many stripes or blocks."""

import io
from pathlib import Path

import fastavro
import pyarrow as pa
import pyarrow.orc

from tests.support.sequencefile import MARK, sequence_file

DATA = Path(__file__).parent / "data"


def orc_file(table, **options):
    pyarrow.orc.write_table(table, file := io.BytesIO(), **options)
    return file.getvalue()


def record(name="row", /, **fields):
    fields = [{"name": field, "type": declared} for field, declared in fields.items()]
    return {"type": "record", "name": name, "fields": fields}


def avro_file(schema, rows, **options):
    fastavro.writer(file := io.BytesIO(), schema, rows, sync_marker=MARK, **options)
    return file.getvalue()


def file_of_pairs(kind, rows):
    """Each row has the strings `key` and `value`."""
    if kind == "orc":
        return orc_file(pa.Table.from_pylist(rows), stripe_size=1024, batch_size=100)
    if kind == "avro":
        return avro_file(record(key="string", value="string"), rows, sync_interval=2000)
    pairs = [(row["key"].encode(), row["value"].encode()) for row in rows]
    return sequence_file(pairs, kind.removeprefix("sequencefile-"), between_marks=50)
