"""Parquet output has the types of the input, of NumPy and Arrow values, or of `columns`."""

import json
import re
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pydantic import ValidationError

from kubereduce.formats.output.registry import concatenate
from kubereduce.spec import Column
from tests.support.engine import new_job

PER_RECORD = "def mapper(_, row): yield None, row"
IN_BATCHES = "def batch_mapper(batch): return None, batch"
REDUCED = PER_RECORD + "\ndef reducer(_, rows): return ((None, row) for row in rows)"
POINT = pa.struct([pa.field("x", pa.int16(), False), ("tags", pa.map_(pa.int8(), pa.float32()))])
COLUMNS = {
    "id": ([1, 2, 3], pa.int32()),
    "tiny": ([None, 1, 255], pa.uint8()),
    "huge": ([1, 2**64 - 1, None], pa.uint64()),
    "share": ([0.1, None, float("inf")], pa.float32()),
    "note": ([None] * 3, pa.string()),
    "text": (["a", None, ""], pa.large_string()),
    "blob": ([b"\xff", b"", None], pa.large_binary()),
    "hash": ([b"ab", None, b"cd"], pa.binary(2)),
    "uuid": ([UUID(int=1), None, None], pa.uuid()),
    "kind": (["x", "y", "x"], pa.dictionary(pa.int32(), pa.string())),
    "price": ([Decimal("1.50"), None, Decimal(0)], pa.decimal128(12, 2)),
    "bignumeric": ([Decimal("1.5"), None, Decimal(10**37)], pa.decimal256(76, 38)),
    "day": ([date(1, 1, 1), None, date(9999, 12, 31)], pa.date32()),
    "coarse": ([1000, None, 1], pa.timestamp("ms", "Europe/Oslo")),
    "whole": ([1000, 0, None], pa.timestamp("ns")),
    "fine": ([1000, 1, -1], pa.timestamp("ns", "UTC")),
    "clock": ([1, None, 2], pa.time32("ms")),
    "span": ([1, None, 1000], pa.duration("ns")),
    "tags": ([[("a", 1)], [], [("b", None), ("c", 3)]], pa.map_(pa.string(), pa.int32())),
    "by_list": ([[([1], 2)], [], None], pa.map_(pa.list_(pa.int8()), pa.int8())),
    "by_struct": ([[({"a": 1}, 2)], None, []], pa.map_(pa.struct({"a": pa.int8()}), pa.int8())),
    "quiet": ([[], None, []], pa.list_(pa.string())),
    "vector": ([[0.1, 2], [3, 4], [5, 6]], pa.list_(pa.float32(), 2)),
    "times": ([[1], None, []], pa.large_list(pa.timestamp("ns"))),
    "point": ([{"x": 1, "tags": [(1, 0.1)]}, None, {"x": 2, "tags": None}], POINT),
    "nobody": ([None] * 3, POINT),
}
TABLE = pa.table(
    [pa.array(*column) for column in COLUMNS.values()],
    pa.schema(pa.field(name, dtype, name != "id") for name, (_, dtype) in COLUMNS.items()),
)


@pytest.fixture
def copy(run, tmp_path):
    def copy(code, table=TABLE, **settings):
        pq.write_table(table, tmp_path / "in.parquet", row_group_size=1)
        job = run(code, inputs=[tmp_path / "in.parquet"], output__format="parquet", **settings)
        return pa.concat_tables(pq.read_table(f"{job.output}/{name}") for name in job.parts)

    return copy


@pytest.mark.parametrize("code", [PER_RECORD, IN_BATCHES, REDUCED])
@pytest.mark.parametrize(("reducers", "split_size"), [(0, "1Mi"), (0, 1), (2, 1)])
@pytest.mark.parametrize("rows", [3, 0])
def test_an_identity_job_writes_what_it_read(copy, code, reducers, split_size, rows):
    found = copy(code, TABLE[:rows], reducers=reducers, input__splitSize=split_size)
    assert found.schema == TABLE.schema
    assert repr(found.to_pydict()) == repr(TABLE[:rows].to_pydict())


def test_a_value_that_outgrows_its_column_widens_it(copy):
    code = """
    def mapper(n, row):
        yield None, row | {"id": None if n else 2**40, "share": 0.1, "note": n, "vector": [n] * n}
    """
    found = copy(code, reducers=0, input__splitSize=1).select(["id", "share", "note", "vector"])
    assert found.schema.types[:3] == [pa.int64(), pa.float64(), pa.int64()]
    assert found.to_pylist() == [
        {"id": None if n else 2**40, "share": 0.1, "note": n, "vector": [n] * n} for n in range(3)
    ]


def test_a_sum_does_not_take_the_width_of_its_namesake_but_a_map_stays_a_map(copy):
    found = copy("def mapper(_, row): yield None, {'id': row['id'] + 1, 'tags': row['tags']}")
    assert found.schema.types == [pa.int64(), pa.map_(pa.string(), pa.int64())]


def test_a_batch_mappers_own_cast_stands(copy):
    code = "def batch_mapper(batch): return None, {'id': batch['id'].cast('int64')}"
    assert copy(code, TABLE.select(["id"])).schema.types == [pa.int64()]


def test_a_copy_can_join_the_table_of_an_earlier_copy(run, tmp_path):
    table = {"output__partitionBy": ["id"], "output__otherPartitions": "keep"}
    for row in range(3):
        pq.write_table(TABLE[row : row + 1], source := tmp_path / "in.parquet")
        settings = {"output__format": "parquet", "output__overwrite": True, **table}
        job = new_job(tmp_path / "table", PER_RECORD, inputs=[source], **settings).run()
    schemas = [pq.read_schema(f"{job.output}/{name}") for name in job.parts]
    assert schemas == [TABLE.schema.remove(0)] * 3


@pytest.mark.parametrize(
    ("code", "dtype"),
    [
        ("def mapper(*_): yield None, np.float32(1)", pa.float32()),
        ("def mapper(*_): yield None, {'a': np.ones(2, 'i2')}", pa.list_(pa.int16())),
        ("def mapper(*_): yield None, np.ones((1, 2), 'f4')", pa.list_(pa.list_(pa.float32()))),
        ("def mapper(*_): yield None, pa.array([], pa.int8())", pa.list_(pa.int8())),
        ("def mapper(*_): yield None, [pa.scalar(1, pa.uint8()), None]", pa.list_(pa.uint8())),
        ("def batch_mapper(_): return None, np.ones((3, 2), 'f4')", pa.list_(pa.float32())),
        ("def batch_mapper(_): return None, {'a': np.ones(3, 'i1')}", pa.int8()),
    ],
)
def test_numpy_and_arrow_values_keep_their_types(run, code, dtype):
    job = run(f"import numpy as np, pyarrow as pa\n{code}", "x", output__format="parquet")
    assert pq.read_table(job.output).schema.types == [dtype]


def test_narrow_numbers_are_summed_without_overflow(run):
    code = "import numpy as np\nfrom kubereduce import aggregates\nreducer = aggregates.sum\n"
    assert run(code + "def batch_mapper(_): return 'n', np.full(3, 100, 'i1')", "x").lines == [
        "n\t300"
    ]


@pytest.mark.parametrize("nested", [False, True])
def test_a_time_beyond_python_is_a_bad_record_only_outside_batches(run, tmp_path, copy, nested):
    times = pa.array([0, 2**58, 1], pa.timestamp("us"))
    table = pa.table({"t": pa.ListArray.from_arrays(range(4), times) if nested else times})
    assert copy(IN_BATCHES, table)["t"].equals(table["t"])
    source = [tmp_path / "in.parquet"]
    assert re.search(r"row 1: 't' holds .*11103-.*9999", run(PER_RECORD, inputs=source).error)
    job = run("def mapper(n, _): yield n, None", inputs=source, input__maxBadRecords=1)
    assert job.lines == ["0", "2"]
    assert [record["row"] for record in job.bad_records] == [1]


TYPED = [
    ("int8", pa.int8(), "-128", -128, "128"),
    ("uint64", pa.uint64(), str(2**64 - 1), 2**64 - 1, "-1"),
    ("float32", pa.float32(), "0.5", 0.5, "1e39"),
    ("bool", pa.bool_(), "f", False, "no"),
    ("decimal(12,2)", pa.decimal128(12, 2), " 1.5", Decimal("1.50"), "1.505"),
    ("decimal(38, 0)", pa.decimal128(38, 0), "9" * 38, Decimal("9" * 38), str(2**128 + 1)),
    (
        "timestamp",
        pa.timestamp("us"),
        "2024-01-02 03:04:05 UTC",
        datetime(2024, 1, 2, 3, 4, 5),
        "UTC",
    ),
    (
        "timestamp(UTC)",
        pa.timestamp("us", "UTC"),
        "2024-01-02T03:00+01",
        datetime(2024, 1, 2, 2, tzinfo=UTC),
        "3",
    ),
    ("list<int32>", pa.list_(pa.int32()), ["1", None], [1, None], [1, "x"]),
    ("list<string>", pa.list_(pa.string()), "[]", [], 7),
    (
        "map<int, list<date>>",
        pa.map_(pa.int64(), pa.list_(pa.date32())),
        {"1": []},
        {1: []},
        {"x": []},
    ),
    (
        "struct<a: int, `b c`: float>",
        pa.struct({"a": pa.int64(), "b c": pa.float64()}),
        {"a": "1"},
        {"a": 1, "b c": None},
        [1],
    ),
]


@pytest.mark.parametrize(("name", "dtype", "given", "value", "misfit"), TYPED)
def test_a_column_takes_any_type(run, name, dtype, given, value, misfit):
    columns, lines = [{"name": "c", "type": name}], [{"c": given}, {}, {"c": misfit}]
    text = "\n".join(map(json.dumps, lines))
    settings = {"output__format": "parquet", "input__format": "jsonl"}
    read = run(PER_RECORD, text, input__columns=columns, input__maxBadRecords=1, **settings)
    assert "'c' is" in read.bad_records[0]["error"]
    written = run(PER_RECORD, text.rpartition("\n")[0], output__columns=columns, **settings)
    empty = run(PER_RECORD, "", output__columns=columns, **settings)
    for job in (read, written, empty):
        found = pq.read_table(f"{job.output}/part-r-00000.parquet")
        assert found.schema.types == [dtype]
        assert found["c"].to_pylist(maps_as_pydicts="strict") == [value, None][: len(found)]
    assert "output.columns" in run(PER_RECORD, text, output__columns=columns, **settings).error


@pytest.mark.parametrize(
    "name",
    [
        "integer",
        "",
        "list",
        "list<>",
        "list<int",
        "map<int>",
        "decimal(2,3)",
        "struct<",
        "int>",
        "struct<a: int, a: int>",
        "struct<int>",
        "list<int, int>",
        "list<" * 99,
    ],
)
def test_a_misspelled_type_is_refused(name):
    with pytest.raises(ValidationError):
        Column(name="c", type=name)


def test_parquet_is_printed_as_json_lines(run, tmp_path):
    pq.write_table(TABLE, source := tmp_path / "in.parquet")
    job = run(IN_BATCHES, inputs=[source], output__format="parquet", output__partitionBy=["id"])
    printed = b"".join(concatenate([f"{job.output}/{name}" for name in job.parts], job.output))
    first, second, _ = map(json.loads, printed.splitlines())
    assert (first["id"], first["blob"], first["tags"]) == ("1", "\\xff", {"a": 1})
    assert first["by_struct"] == [[{"a": 1}, 2]]
    assert second["fine"] == "1970-01-01 00:00:00.000000001+00:00"


def test_a_time_of_day_beyond_midnight_is_a_bad_record(run, tmp_path):
    clock = pa.array([1, 25 * 3_600_000], pa.int32()).view(pa.time32("ms"))
    pq.write_table(pa.table({"t": clock}), tmp_path / "a.parquet")
    assert "row 1: 't' holds 90000000" in run(PER_RECORD, inputs=[tmp_path / "a.parquet"]).error


def test_a_column_is_not_lost_to_another_of_its_name(run, tmp_path):
    pq.write_table(pa.table([[1], [2], [3]], ["a", "a", "b"]), source := tmp_path / "a.parquet")
    assert "has two columns named 'a'" in run(PER_RECORD, inputs=[source]).error
    assert run(PER_RECORD, inputs=[source], input__columns=[{"name": "b"}]).lines == ["3"]


@pytest.mark.parametrize("layout", ["plain", "dictionary", "list"])
def test_a_string_that_is_not_utf8_is_a_bad_record_outside_batches(run, tmp_path, layout):
    texts = pa.array([b"a", b"\xff", b"c"]).view(pa.string())
    column = {
        "dictionary": texts.dictionary_encode(),
        "list": pa.ListArray.from_arrays(range(4), texts),
    }
    pq.write_table(pa.table({"s": column.get(layout, texts)}), source := tmp_path / "a.parquet")
    assert "row 1: 's' is not UTF-8" in run(PER_RECORD, inputs=[source]).error
    job = run("def mapper(n, _): yield n, None", inputs=[source], input__maxBadRecords=1)
    assert job.lines == ["0", "2"]
    job = run(IN_BATCHES, inputs=[source], output__format="parquet")
    assert b"xff" in b"".join(
        concatenate([f"{job.output}/{name}" for name in job.parts], job.output)
    )


VIEWS = pa.table(
    {
        "id": ["1", "x", "3"],
        "text": pa.array(["a", None, "c"], pa.string_view()),
        "texts": pa.array([["a"], None, []], pa.list_(pa.string_view())),
        "blob": pa.array([{"b": b"x"}, None, {"b": None}], pa.struct({"b": pa.binary_view()})),
        "names": pa.array([[("a", "b")], None, []], pa.map_(pa.string(), pa.string_view())),
        "numbers": pa.array([[1], None, [2, 3]], pa.list_view(pa.int8())),
    }
)


@pytest.mark.parametrize("code", [PER_RECORD, IN_BATCHES])
def test_views_are_copied_sampled_and_set_aside(run, tmp_path, code):
    def copy(**settings):
        job = run(code, inputs=[source], output__format="parquet", **settings)
        return pa.concat_tables(pq.read_table(f"{job.output}/{name}") for name in job.parts)

    with pq.ParquetWriter(source := tmp_path / "in.parquet", VIEWS.schema) as writer:
        for _ in range(400):
            writer.write_table(VIEWS)
    found = copy()
    assert found.to_pylist() == VIEWS.to_pylist() * 400
    assert found["text"].type == pa.string_view()
    assert len(copy(output__totalOrder=True, reducers=2)) == 1200
    columns = [{"name": "id", "type": "int"}, {"name": "text"}, {"name": "texts"}]
    found = copy(input__columns=columns, input__maxBadRecords=400)
    assert found["text"].to_pylist() == ["a", "c"] * 400


@pytest.mark.parametrize("code", [PER_RECORD, IN_BATCHES, REDUCED])
@pytest.mark.parametrize(("reducers", "split_size"), [(0, "1Mi"), (1, 1)])
def test_a_table_that_gained_a_column_keeps_its_types(run, tmp_path, code, reducers, split_size):
    old = pa.table({"id": pa.array([1], pa.int32()), "share": pa.array([0.1], pa.float32())})
    new = old.append_column("added", pa.array([1], pa.int8()))
    pq.write_table(old, tmp_path / "old.parquet")
    pq.write_table(new, tmp_path / "new.parquet")
    settings = {"output__format": "parquet", "reducers": reducers, "input__splitSize": split_size}
    job = run(code, inputs=[tmp_path / "old.parquet", tmp_path / "new.parquet"], **settings)
    found = pa.concat_tables(pq.read_table(f"{job.output}/{name}") for name in job.parts)
    assert (found.schema, found["added"].to_pylist()) == (new.schema, [None, 1])
