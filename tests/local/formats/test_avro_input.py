from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import kubereduce
from kubereduce.errors import JobError
from tests.local.formats.containers import DATA, avro_file, record
from tests.local.formats.harness import blocks, file_of, read, values


def logical(kind, name, **more):
    return {"type": kind, "logicalType": name, **more}


MICROS = logical("long", "timestamp-micros")
TYPES = {
    "int": ("int", 1),
    "float": ("float", 1.5),
    "nullable": (["null", "string"], None),
    "enum": ({"type": "enum", "name": "suit", "namespace": "x", "symbols": ["A", "B"]}, "B"),
    "again": ("x.suit", "A"),
    "fixed": ({"type": "fixed", "name": "two", "size": 2}, b"\0\xff"),
    "map": ({"type": "map", "values": {"type": "array", "items": "long"}}, {"a": [1], "b": []}),
    "nested": (["null", record("inner", at=MICROS)], {"at": datetime.max.replace(tzinfo=UTC)}),
    "date": (logical("int", "date"), date.min),
    "time": (logical("int", "time-millis"), time(1, 2, 3, 4000)),
    "local": (logical("long", "local-timestamp-millis"), datetime(1969, 1, 2, 3, 4, 5, 6000)),
    "decimal": (logical("bytes", "decimal", precision=40, scale=2), Decimal("-1.50")),
    "unknown": (logical("long", "something-else"), 7),
}
SCHEMA = record(**{name: declared for name, (declared, _) in TYPES.items()})
ROW = {name: value for name, (_, value) in TYPES.items()}


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "bzip2", "xz", "zstandard"])
def test_the_codecs_of_javas_library(codec):
    rows = [{"n": n, "word": "é" * n or None} for n in range(30)]
    assert values(DATA / f"avro/{codec}.avro", split_size=50) == rows


def test_an_unknown_codec_is_refused_by_name():
    data = avro_file("int", [1]).replace(b"null", b"lzo1")
    with file_of(data) as path, pytest.raises(JobError, match="the codec 'lzo1'"):
        read(path)


def test_each_type_gives_its_python_value():
    with file_of(avro_file(SCHEMA, [ROW])) as path:
        assert values(path) == [ROW]


def test_unions_and_recursive_records_reach_the_mapper_exactly():
    union = ["null", "boolean", "long", "double", "string", "bytes", "typed"]
    node = record("node", n="int", next=["null", "node"])
    schema = record(plain=SCHEMA | {"name": "typed"}, any=union, list=node)
    chain = {"n": 1, "next": {"n": 2, "next": None}}
    rows = [{"plain": ROW, "any": v, "list": chain} for v in (None, True, 1, 1.0, "a", b"a", ROW)]
    with file_of(avro_file(schema, rows)) as path:
        assert values(path) == rows
        assert [type(row["any"]) for row in values(path)] == [type(row["any"]) for row in rows]
        with pytest.raises(JobError, match="the column 'any' holds"):
            blocks(path)[0].batch()
        assert blocks(path, columns=[{"name": "list"}])[0].batch()["list"][0].as_py() == chain


@pytest.mark.parametrize(
    ("schema", "items"),
    [
        ("string", ["a", "b"]),
        ("null", [None] * 20_000),
        (["int", "string"], [1, "a"]),
        (["null", record(a="int")], [{"a": 1}, None]),
        ({"type": "map", "values": "int"}, [{"a": 1}, {}]),
        (record(), [{}, {}]),
        (record(next=["null", "row"]), [{"next": {"next": None}}]),
        ("long", []),
    ],
)
def test_any_schema_may_be_the_top_one(schema, items):
    with file_of(avro_file(schema, items)) as path:
        assert values(path) == items


def test_a_time_beyond_python_is_a_bad_record_that_names_its_column():
    schema = record(plain=MICROS, mixed=["string", MICROS])
    rows = [{"plain": 0, "mixed": 2**62}, {"plain": 2**62, "mixed": "a"}, {"plain": 0, "mixed": 0}]
    data, bad = avro_file(schema, rows), []
    with file_of(data) as path:
        [block] = blocks(path, set_aside=bad.append)
    assert [record.error[:13] for record in bad] == ["'mixed' holds"]
    assert [problem[:13] for problem, _ in block.beyond_python().values()] == ["'plain' holds"]
    assert block.positions.tolist() == [bad[0].position * 10**6 + n for n in (1, 2)]


def test_an_identity_job_writes_parquet_with_the_declared_types(tmp_path):
    schema = record(list=record("node", next=["null", "node"]))
    schema["fields"] += SCHEMA["fields"]
    row = {"list": {"next": None}} | ROW
    (path := tmp_path / "in.avro").write_bytes(avro_file(schema, [row]))
    (job := tmp_path / "job.py").write_text("def mapper(key, row):\n    yield None, row\n")
    settings = {"output.format": "parquet"}
    [part] = kubereduce.run(job, path, tmp_path / "out", reducers=0, settings=settings).files
    assert values(part) == [row]
    types = [pq.read_schema(part).field(name).type for name in ("int", "float", "nullable")]
    assert types == [pa.int32(), pa.float32(), pa.string()]
