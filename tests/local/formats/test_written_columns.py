"""Each field stays in its column: in text, in partitions' folders, and in sparse rows."""

import csv
import gzip
import io
import json
import random
import subprocess
import sys
from tempfile import TemporaryDirectory

import duckdb
import pyarrow.dataset as ds
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import kubereduce
from kubereduce.errors import JobError, UsageError
from kubereduce.formats.hive_partitioning import NULL_VALUE, parse_partition, partition_folder
from kubereduce.formats.output import fields
from kubereduce.formats.output.registry import concatenate
from tests.local.formats.harness import pairs_of, small_chunks, values, write
from tests.local.formats.test_writing import outcome, outputs, pickled

# PySpark 4.3.0 wrote these folders for these values.
SPARK_FOLDERS = {
    "Zürich": "Zürich",
    "New York": "New York",
    "東京": "東京",
    "😀": "😀",
    "a/b": "a%2Fb",
    "a=b": "a%3Db",
    "100%": "100%25",
    "%41": "%2541",
    "a+b": "a+b",
    "a:b": "a%3Ab",
    "it's": "it%27s",
    '"q"': "%22q%22",
    "#?*": "%23%3F%2A",
    "[x]{y}^": "%5Bx%5D%7By}%5E",
    "a\\b": "a%5Cb",
    "a\tb\n": "a%09b%0A",
    "\x7f": "%7F",
    "<|>~,;&@$!()`": "<|>~,;&@$!()`",
    " a ": " a ",
    ".": ".",
    "..": "..",
    "_x": "_x",
    "": NULL_VALUE,
    None: NULL_VALUE,
}


def text_of(*tasks, **settings):
    with TemporaryDirectory() as folder:
        return b"".join(write(folder, *tasks, **settings).values()).decode()


def arrangements(records):
    """Yield the same pairs in one batch, pickled, in a batch each, and in a task each."""
    yield [records]
    yield [[pickled(records)]]
    yield [[pairs_of([record]) for record in records]]
    yield [[record] for record in records]


def printed(folder, *tasks, **settings):
    paths = [f"{folder}/{name}" for name in write(folder, *tasks, **settings)]
    with small_chunks(3):
        return b"".join(concatenate(paths, f"{folder}/")).decode()


@pytest.mark.parametrize(
    ("records", "text"),
    [
        ([("k", {"b": 1, "a": 2}), ("l", {"a": 4, "b": 3})], "k\t1\t2\nl\t3\t4\n"),
        ([({"b": 1, "a": 2}, "x\ty"), ({"a": 4, "b": 3}, None)], "1\t2\tx\ty\n3\t4\n"),
        ([(None, {"b": 1, "a": 2}), ("k", {"a": 4, "b": 3})], "\t1\t2\nk\t3\t4\n"),
        ([("k", {"b": 1, "a": 2}), (None, {"a": 4, "b": 3})], "k\t1\t2\n\t3\t4\n"),
        ([(None, 1), ("a", 2), (None, 3)], "\t1\na\t2\n\t3\n"),
        ([(None, 1), (("a", "b"), 2), (None, 3)], "\t\t1\na\tb\t2\n\t\t3\n"),
        ([(("c",), 2), (("a", "b"), 1), ("all", 3)], "c\t\t2\na\tb\t1\nall\t\t3\n"),
        ([("all", 3), (("a", "b"), (1, 2)), ("x", None)], "all\t\t3\na\tb\t1\t2\nx\n"),
        ([("a", None), (("a", "b"), None)], "a\na\tb\n"),
        ([(None, None), ("a\tb", None)], "\na\tb\n"),
        ([(None, "a\tb"), (None, "c")], "a\tb\nc\n"),
        ([("k", {"a": 1}), ("l", {"b": 3, "a": 2}), ("m", {"a": 4})], "k\t1\nl\t2\t3\nm\t4\n"),
        ([("k", (1, "a\tb"))], "k\t1\ta\tb\n"),
    ],
)
def test_text_keeps_each_field_in_its_column(records, text):
    for tasks in arrangements(records):
        assert text_of(*tasks) == text


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([("a\tb", 1)], "holds a tab"),
        ([(b"a\tb", 1)], "holds a tab"),
        ([(("a\tb", 1), None)], "holds a tab"),
        ([("k", ("a\tb", None))], "holds a tab"),
        ([("k", {"a": "", "b": ""}), ("k", {"b": "", "a": "x\ty"})], "holds a tab"),
        ([({"a": 1}, 0), ({"a": 1, "b": 2}, 0)], "dicts with the keys"),
        ([("k", {"a": 1, "b": 2}), ("k", {"b": 2})], r"dicts with the keys.*output\.columns"),
    ],
)
def test_text_refuses_what_would_shift_its_columns(records, message):
    for tasks in arrangements(records):
        with pytest.raises(JobError, match=message):
            text_of(*tasks)


def test_output_columns_place_the_entries_of_different_dicts_in_text():
    columns = [{"name": name} for name in "kab"]
    assert text_of([("x", {"b": 2}), (None, {"a": 1})], columns=columns) == "x\t\t2\n\t1\t\n"
    with pytest.raises(JobError, match="holds a tab"):
        text_of([("x", {"a": "\t"})], columns=columns)


@pytest.mark.parametrize("short", [("a", ("b", 1)), ("a", "b\tc"), (None, "b\tc")])
def test_the_commit_does_not_guess_where_a_short_key_ends(short):
    with pytest.raises(JobError, match="Give every key 2 fields"):
        text_of([short, (("a", "b"), 1)])


def test_the_commit_does_not_guess_which_lines_hold_dicts():
    with pytest.raises(JobError, match="another order"):
        text_of([("k", {"a": 1, "b": 2})], [("k", {"b": 2, "a": 1}), ("k", (1, 2))])


def test_each_compressed_partition_gets_the_same_text_columns(tmp_path):
    first = [(None, {"p": "x", "a": 1, "b": 2}), ("k", {"p": "y", "b": 4, "a": 3})]
    second = [("l", {"b": 6, "a": 5, "p": "x"})]
    files = write(tmp_path, first, second, partition_by=["p"], compression="gzip")
    assert [*map(gzip.decompress, files.values())] == [b"\t1\t2\n", b"l\t5\t6\n", b"k\t3\t4\n"]


def test_the_commit_of_text_loads_no_arrow():
    code = "import sys, kubereduce.tasks.commit\n"
    code += "assert not {'pyarrow', 'numpy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_streaming_key_may_span_several_fields(tmp_path):
    (tmp_path / "in").write_text("b\t2\tx\ty\na\t1\tz\n")
    job = {
        "apiVersion": "kubereduce.io/v1alpha1",
        "kind": "MapReduceJob",
        "metadata": {"name": "fields"},
        "spec": {"streaming": {"mapper": "cat", "mapOutputKeyFields": 2}},
    }
    (tmp_path / "job.yaml").write_text(json.dumps(job))
    result = kubereduce.run(tmp_path / "job.yaml", tmp_path / "in", tmp_path / "out", reducers=1)
    assert list(result.lines()) == ["a\t1\tz", "b\t2\tx\ty"]


@pytest.mark.parametrize("codec", ["none", "gzip"])
def test_printing_shows_the_partition_columns(tmp_path, codec):
    rows = [{"city": city, "a\nb": 'x\n"y"', "n": "1"} for city in ('a,"é', "b", "b")]
    settings = {"partition_by": ["city"], "compression": codec}
    task = [(None, row) for row in rows]
    text = printed(tmp_path / "a=1", task, format="csv", **settings)
    assert list(csv.DictReader(io.StringIO(text))) == rows
    text = printed(tmp_path / "json", [*task, (None, {"city": None})], format="jsonl", **settings)
    assert [*map(json.loads, text.splitlines())] == [{"city": None}, *rows]
    text = printed(tmp_path / "text", [(("x", "a/b"), 1)], partition_by=["key2"], compression=codec)
    assert text == "a/b\tx\t1\n"


def test_printing_text_refuses_a_partition_that_would_shift_its_columns(tmp_path):
    with pytest.raises(UsageError, match="tab or a line break"):
        printed(tmp_path, [("a\tb", 1)], partition_by=["key"])


@pytest.mark.parametrize(("value", "folder"), SPARK_FOLDERS.items())
def test_folders_are_spelled_as_spark_spells_them(value, folder):
    assert partition_folder("city", value and value.encode()) == f"city={folder}/"
    assert parse_partition(f"city={folder}") == (("city", value or None),)


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
def test_duckdb_and_pyarrow_read_odd_partition_values(tmp_path, kind):
    cities = [*SPARK_FOLDERS, "NULL", "null"]
    task = [(None, {"city": city, "n": f"n{n:02}"}) for n, city in enumerate(cities)]
    write(tmp_path, task, format=kind, partition_by=["city"])
    expected = [city or None for city in cities]
    found = duckdb.sql(f"select city from '{tmp_path}/**/*.{kind}' order by n").fetchall()
    assert [city for (city,) in found] == expected
    table = ds.dataset(tmp_path, format=kind.removesuffix("l"), partitioning="hive").to_table()
    assert table.sort_by("n")["city"].to_pylist() == expected
    assert [row["city"] for row in sorted(values(tmp_path), key=lambda row: row["n"])] == expected


def test_older_folders_are_the_same_partitions_and_keep_their_values(tmp_path):
    assert parse_partition("a=Z%C3%BCrich%20x/b=") == parse_partition(f"a=Zürich x/b={NULL_VALUE}")
    assert [*map(parse_partition, ["", "a", "a=1/b", "=1"])] == [()] * 4
    (folder := tmp_path / "a=Z%C3%BCrich%20x" / "b=").mkdir(parents=True)
    (folder / "part.csv").write_text("n\n1\n")
    assert values(tmp_path) == [{"n": "1", "a": "Zürich x", "b": ""}]


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
def test_partitions_of_bytes_stay_distinct(tmp_path, kind):
    write(tmp_path, [(b"\xfe", 1), (b"\xff\0", 2)], format=kind, partition_by=["key"])
    assert [row["key"] for row in values(tmp_path)] == [b"\xfe", b"\xff\0"]


def test_a_folders_name_is_limited_in_bytes():
    assert len(partition_folder("k", "é".encode() * 126).encode()) == 255
    with pytest.raises(JobError, match="more than 255 bytes"):
        partition_folder("k", "é".encode() * 127)


@pytest.mark.parametrize("kind", ["text", "csv", "jsonl", "parquet"])
@given(outputs(), st.sampled_from(["", "abcd", "xy"]), st.sampled_from([[], ["c"], ["key"]]))
def test_rows_that_are_taken_one_by_one_give_the_same_bytes(kind, records, names, partition_by):
    assume(not names or set(partition_by) < set(names))
    settings = {"columns": [{"name": name} for name in names], "partition_by": partition_by}
    expected = outcome([pairs_of(records)], format=kind, **settings)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fields, "MAX_SHAPES", 0)
        assert outcome([pickled(records)], format=kind, **settings) == expected


def sparse_rows(count, width):
    chance = random.Random(1)
    return [{f"k{at}": n for at in chance.sample(range(width), 3)} for n in range(count)]


@pytest.mark.parametrize("nested", [False, True])
def test_sparse_rows_keep_their_values(tmp_path, monkeypatch, nested):
    for module in ("record_writer", "parquet"):
        monkeypatch.setattr(f"kubereduce.formats.output.{module}.DENSE_BYTES", 4000)
    rows = sparse_rows(200, 30)
    write(tmp_path, [(None, {"in": row} if nested else row) for row in rows], format="parquet")
    found = [row["in"] if nested else row for row in values(tmp_path)]
    assert [{name: n for name, n in row.items() if n is not None} for row in found] == rows


_MEASURE = """
import json, sys, tempfile, tracemalloc
import pyarrow as pa
from tests.local.formats.harness import write
rows, settings = json.load(sys.stdin)
tracemalloc.start()
with tempfile.TemporaryDirectory() as folder:
    write(folder, [(n % 3, row) for n, row in enumerate(rows)], **settings)
print(tracemalloc.get_traced_memory()[1] + pa.default_memory_pool().max_memory())
"""
_NAMED = [{"name": "key"}, *({"name": f"k{at}"} for at in range(200))]


@pytest.mark.parametrize(
    "settings",
    [
        {"format": "csv"},
        {"format": "parquet", "partition_by": ["key"]},
        {"format": "jsonl", "partition_by": ["key"]},
        {"format": "text", "columns": _NAMED},
    ],
    ids=lambda settings: settings["format"],
)
def test_sparse_rows_take_little_memory(settings):
    job = json.dumps([sparse_rows(14_000, 200), settings])
    peak = subprocess.check_output([sys.executable, "-c", _MEASURE], input=job, text=True)
    assert int(peak) < 100 * 2**20
