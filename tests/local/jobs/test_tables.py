"""Replacing some of a table's partitions, and what may count as a job's input."""

import json

import duckdb
import pytest

from tests.support.engine import WORD_COUNT, new_job, visible

ROWS = "import json\ndef mapper(_, line): yield None, json.loads(line)"


@pytest.fixture
def add(tmp_path):
    def add(*rows, until=None, **settings):
        table = {"output__partitionBy": ["day"], "output__format": "parquet"}
        table |= {"output__overwrite": True, "output__otherPartitions": "keep"}
        text = "\n".join(map(json.dumps, rows))
        return new_job(tmp_path / "table", ROWS, text, **table | settings).run(until)

    return add


def select(tmp_path, suffix):
    return duckdb.sql(
        f"select day, a, b from '{tmp_path}/table/**/*.{suffix}' order by 1"
    ).fetchall()


@pytest.mark.parametrize(
    ("row", "settings", "complaint"),
    [
        ({"a": "one", "b": "x"}, {}, "a: string"),
        ({"a": 1.5, "b": "x"}, {}, "a: double"),
        ({"a": 1}, {}, "output.columns"),
        ({"a": 1, "b": "x", "c": 2}, {}, "c: int64"),
        ({"a": 1, "b": "x"}, {"output__format": "csv"}, "is parquet"),
        ({"a": 1, "b": "x"}, {"output__partitionBy": ["b"]}, "partitioned by ['day']"),
        ({"a": 1, "b": "x"}, {"output__partitionBy": []}, "partitioned by ['day']"),
    ],
)
def test_a_part_that_disagrees_with_the_table_fails_the_commit(
    add, tmp_path, row, settings, complaint
):
    add({"day": 1, "a": 1, "b": "x"})
    assert complaint in add({"day": 2} | row, **settings).error
    assert select(tmp_path, "parquet") == [(1, 1, "x")]


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_columns_in_another_order_or_of_only_nulls_take_the_tables_schema(add, tmp_path, kind):
    add({"day": 1, "a": 1, "b": "x"}, output__format=kind)
    assert len(add({"day": 2, "b": None, "a": 2}, output__format=kind).success.files) == 2
    assert select(tmp_path, kind) == [(1, 1, "x"), (2, 2, None)]
    assert "c" in add({"day": 3, "c": 1, "a": 2}, output__format=kind).error


def test_json_lines_may_add_fields_to_a_table_but_not_contradict_it(add, tmp_path):
    jsonl = {"output__format": "jsonl", "output__compression": "gzip"}
    add({"day": 1, "a": 1, "b": "x"}, **jsonl)
    assert "'a': {'str'}" in add({"day": 2, "a": "one", "b": "x"}, **jsonl).error
    assert "output.columns" in add({"day": 2, "c": 1, "d": "x"}, **jsonl).error
    assert len(add({"day": 2, "a": 1.5, "b": None, "c": 1}, **jsonl).success.files) == 2


def test_text_of_another_width_cannot_join_a_table(tmp_path):
    def add(line):
        code = "def mapper(_, line): yield line, (1,) * int(line[-1])"
        table = {"output__partitionBy": ["key"], "output__otherPartitions": "keep"}
        return new_job(tmp_path, code, line, output__overwrite=True, **table).run()

    add("a1")
    assert "has 2 as columns, but the table" in add("b2").error
    assert len(add("b1").success.files) == 2


def test_a_table_that_lacks_a_part_is_mended_by_writing_that_partition(add, tmp_path):
    lost = add({"day": 1, "a": 1, "b": "x"}, {"day": 2, "a": 2, "b": "y"}).success.files[0]
    (tmp_path / "table" / lost).unlink()
    assert "is broken" in add({"day": 3, "a": 3, "b": "z"}).error
    assert len(add({"day": 1, "a": 1, "b": "x"}).success.files) == 2


@pytest.mark.parametrize("kind", ["jsonl", "parquet", "csv"])
def test_only_committed_parts_match_a_glob_for_parts(add, tmp_path, kind):
    settings = {"output__format": kind, "input__maxBadRecords": 1, "code__inline": ROWS + " or 1/0"}
    rows = [{"day": 1, "a": 1, "b": "x"}, {}]
    table = {"output__partitionBy": ["day"], "output__overwrite": True}
    text = "\n".join(map(json.dumps, rows))
    for until in (None, "commit"):
        new_job(tmp_path / "table", None, text, **table, **settings).run(until)
        assert select(tmp_path, kind) == [(1, 1, "x")]
        assert sum("part-" in name for name in visible(tmp_path / "table")) == 1


@pytest.mark.parametrize("name", ["a.parquet", "a.csv.gz", "a.zst"])
def test_a_file_of_no_bytes_is_damaged_if_its_format_needs_some(run, tmp_path, name):
    (tmp_path / name).touch()
    assert f"{name} is damaged" in run(WORD_COUNT, inputs=[tmp_path / name]).error


@pytest.mark.parametrize("codec", ["gzip", "bzip2", "zstd", "xz"])
def test_our_own_empty_parts_are_not_damaged(run, codec):
    empty = run(WORD_COUNT, "", output__compression=codec)
    assert run(WORD_COUNT, inputs=[empty.output]).lines == []


@pytest.mark.parametrize(
    ("path", "refused"),
    [
        ("data", True),
        ("data/*", True),
        ("link", True),
        ("data/*.txt", False),
        ("data/a.txt", False),
    ],
)
def test_an_output_that_its_input_would_take_in_is_refused(tmp_path, path, refused):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/a.txt").write_text("a")
    (tmp_path / "link").symlink_to("data")
    job = new_job(tmp_path / "data/out", WORD_COUNT, inputs=[tmp_path / path]).run()
    assert "lies inside the job's input" in job.error if refused else job.lines == ["a\t1"]
