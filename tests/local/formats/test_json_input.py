"""A JSON file gives the same records in each of its layouts."""

import json
import random
import tracemalloc
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubereduce.errors import JobError
from kubereduce.formats.input.record_reader import read_split
from tests.local.formats.harness import file_of, plan, read, small_chunks, values
from tests.local.formats.test_jsonl_input import documents, words

ROWS = [{"n": n, "text": 'é"}{]' * (n % 5), "list": [{"a": 1.5}]} for n in range(40)]


def dumps(value, indent=None):
    return json.dumps(value, ensure_ascii=False, indent=indent)


LAYOUTS = {
    "lines": lambda rows: "\n".join(map(dumps, rows)),
    "array": dumps,
    "indented array": lambda rows: "\ufeff" + dumps(rows, 2).replace("\n", "\r\n") + "\r\n",
    "joined": lambda rows: "".join(map(dumps, rows)),
    "indented": lambda rows: "\n".join(dumps(row, 1) for row in rows),
    "mixed": lambda rows: "".join(dumps(row) + "\n" * (n % 3 == 0) for n, row in enumerate(rows)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@given(st.lists(st.dictionaries(words, documents, max_size=2), max_size=5), st.integers(1, 40))
def test_each_record_is_read_once_at_its_offset(layout, rows, size):
    data = LAYOUTS[layout](rows).encode()
    with file_of(data, "a.json") as path, small_chunks(size):
        found = read(path, split_size=size)
    assert repr([row for _, row in found]) == repr(rows)
    assert all(json.JSONDecoder().raw_decode(data[at:].decode())[0] == row for at, row in found)


@pytest.mark.parametrize(
    ("text", "expected"),
    [("[1,2]\n[3]\n", [[1, 2], [3]]), ("[[1], 23]\n", [[1], 23]), (" [ ] ", []), ("\n", [])],
)
def test_only_a_lone_array_stands_for_its_items(tmp_path, text, expected):
    (tmp_path / "a.json").write_text(text)
    assert values(tmp_path) == expected


def test_lines_are_split_and_a_late_line_may_hold_several_values(tmp_path):
    text = LAYOUTS["lines"](ROWS * 50) + "\n" + LAYOUTS["joined"](ROWS) + "\n"
    (tmp_path / "a.json").write_text(text)
    assert len(plan(tmp_path, split_size=9000)[0]) > 10
    assert read(tmp_path, split_size=9000) == read(tmp_path)
    assert values(tmp_path) == ROWS * 51


def test_a_broken_line_is_one_bad_record(tmp_path):
    (tmp_path / "a.json").write_text('{"a": \n{"a": 2}\n{"a": 3}\n')
    bad = []
    assert values(tmp_path, set_aside=bad.append) == [{"a": 2}, {"a": 3}]
    assert len(bad) == 1


def test_an_array_takes_columns_and_sets_aside_by_record(tmp_path):
    (tmp_path / "a.json").write_bytes(b'[{"n": "1"}, {"n": "\xff"}, 7, {"n": 2, "m": 0}]')
    bad, columns = [], [{"name": "n", "type": "int"}]
    assert values(tmp_path, columns=columns, set_aside=bad.append) == [{"n": 1}, {"n": 2}]
    assert [record.position for record in bad] == [13, 25]


@pytest.mark.parametrize("layout", [name for name in LAYOUTS if name != "lines"])
def test_a_cut_off_file_fails_by_name(tmp_path, layout):
    (tmp_path / "a.json").write_text(LAYOUTS[layout](ROWS)[:-9])
    with pytest.raises(JobError, match=r"a\.json is cut off or not JSON at byte"):
        values(tmp_path, set_aside=print)


def test_a_lone_indented_object_that_is_cut_off_is_not_taken_for_lines(tmp_path):
    (tmp_path / "a.json").write_text(dumps({"ids": [1, 2, 3], "more": [4]}, 2)[:-3])
    with pytest.raises(JobError, match=r"a\.json is cut off"):
        values(tmp_path, set_aside=print)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_damage_gives_a_clear_error_or_records(tmp_path, layout):
    dice = random.Random(layout)
    for _ in range(100):
        data = bytearray(LAYOUTS[layout](ROWS).encode())
        at = dice.randrange(len(data))
        data[at : at + dice.randrange(3)] = bytes(dice.choices(b'{}[]",\\\n\xff\x001', k=2))
        (tmp_path / "a.json").write_bytes(data)
        with suppress(JobError):
            assert len(values(tmp_path)) >= len(ROWS) - 1


def test_a_large_array_is_not_held_in_memory(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps([{"text": "x" * 10_000}] * 4000))
    [split], settings = plan(tmp_path)
    tracemalloc.start()
    count = sum(map(len, read_split(split, settings, print)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 4000
    assert peak < 20 * 2**20


@pytest.mark.parametrize(
    ("text", "advice"),
    [(LAYOUTS[name](ROWS), "Set input.format to json") for name in ("indented array", "joined")]
    + [("a,b\n1,2\n", "is not JSON")],
    ids=["array", "joined", "csv"],
)
def test_json_lines_does_not_set_a_whole_file_aside(tmp_path, text, advice):
    (tmp_path / "a.jsonl").write_text(text)
    with pytest.raises(JobError, match=advice):
        values(tmp_path, set_aside=print)


@pytest.mark.parametrize(
    ("text", "line"), [(b"[1,2,]", 1), (b"[\n1,\n2 3\n]", 3), (b"[\r\n1,\r\n?]", 3), (b"[1\n", 2)]
)
def test_a_syntax_error_names_its_own_line(text, line):
    with file_of(text, "a.json") as path, pytest.raises(JobError, match=f"line {line}: "):
        values(path)


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
def test_an_error_page_of_one_line_is_not_set_aside(name):
    page = b'<?xml version="1.0"?><Error><Code>AccessDenied</Code></Error>'
    with file_of(page, name) as path, pytest.raises(JobError, match="is not JSON: it starts"):
        values(path, set_aside=print)
