import csv
import io
import random
from datetime import date, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubereduce.errors import JobError
from kubereduce.formats.input.csv_rows import CsvRows
from kubereduce.formats.input.line_reader import LineInputFormat
from tests.local.formats.harness import blocks, file_of, plan, read, small_chunks, values

CLEAN = [{"id": "007", "name": "Zoë"}, {"id": "8", "name": "a b"}]
sizes = st.integers(1, 40)


def rows(text, name="a.csv", **settings):
    with file_of(text.encode(), name) as path:
        return values(path, **settings)


def is_strict(lines):
    try:
        return bool(list(csv.reader(lines, strict=True)))
    except csv.Error:
        return False


def as_csv(table, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows([["a", "b"], *table])
    return text.getvalue()


@given(
    st.lists(st.lists(st.text('x,";\r\né\ufeff', min_size=1, max_size=6), min_size=2, max_size=2)),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(",;\t"),
    sizes,
    sizes,
)
def test_each_row_is_read_once_wherever_the_cuts_fall(table, quoting, delimiter, split_size, chunk):
    with small_chunks(chunk):
        found = rows(as_csv(table, quoting=quoting, delimiter=delimiter), split_size=split_size)
    assert found == [{"a": a, "b": b} for a, b in table]


@settings(max_examples=400)
@given(st.text('x,"\r\n', max_size=30), sizes, st.integers(1, 6))
def test_stray_quotes_mean_what_they_mean_to_the_standard_library(body, split_size, chunk):
    text = f'a,b\n{body}x"\n'  # The last quote closes any that is open.
    lines = io.StringIO(text, newline="").readlines()
    reader, expected, seen, joins_lines = csv.reader(lines), [], 0, False
    for row in reader:
        if "".join(lines[seen : reader.line_num]).strip(",\r\n"):
            expected.append(row if is_strict(lines[seen : reader.line_num]) else [])
            joins_lines |= len(expected[-1]) != 2 and reader.line_num > seen + 1
        seen = reader.line_num
    bad = []
    with small_chunks(chunk):
        if joins_lines:
            with pytest.raises(JobError, match="cannot be set aside"):
                rows(text, split_size=split_size, set_aside=bad.append)
            return
        found = rows(text, split_size=split_size, set_aside=bad.append)
    assert [list(row.values()) for row in found] == [row for row in expected[1:] if len(row) == 2]
    assert len(bad) == sum(len(row) != 2 for row in expected)


@pytest.mark.parametrize("field", ["1,2\n3,4", "\n1,2\n", 'say "hi"\n,', "plain", "5\n" * 900])
def test_cuts_settled_from_nearby_quotes_give_the_same_rows(monkeypatch, field):
    monkeypatch.setattr(CsvRows, "lookaround_sizes", (32, 2048))
    pick = random.Random(2).choice
    table = [[str(number), pick([field, "x", "y"])] for number in range(60_000 // len(field))]
    assert rows(as_csv(table), split_size=4099) == [{"a": a, "b": b} for a, b in table]


@pytest.mark.parametrize("field", ["1,2\n3,4", "plain"])
def test_a_large_file_is_cut_without_a_scan(tmp_path, monkeypatch, field):
    (tmp_path / "a.csv").write_text(as_csv([["x" * 100, field]] * 120_000))
    monkeypatch.delattr(LineInputFormat, "raw_records_from")
    assert len(plan(tmp_path, split_size="4Mi")[0]) >= 3


def test_a_cut_wrongly_taken_to_be_outside_quotes_is_found_out(monkeypatch):
    monkeypatch.setattr(CsvRows, "lookaround_sizes", (32,))
    with pytest.raises(JobError, match=r"quote that is not closed.*input\.splitSize"):
        rows(as_csv([["1", "2,3\n" * 500]]), split_size=500, set_aside=[].append)


@pytest.mark.parametrize("split_size", [1, 1000])
@pytest.mark.parametrize(
    "text",
    [
        "\ufeffid,name\r\n007,Zoë\r\n8,a b",
        '\ufeff"id";"name"\n007;Zoë\n8;a b\n',
        "id\tname\r007\tZoë\r8\ta b\r",
        "\n,\n id , name \n\n007,Zoë\n  \n,\n8,a b\n\n",
        'id, "name"\n007,Zoë\n8,a b\n',
        "id,name,,\n007,Zoë,,\n8,a b,,\n",
    ],
)
def test_an_untidy_file_gives_the_clean_files_rows(text, split_size):
    assert rows(text, split_size=split_size) == CLEAN


@given(sizes, sizes)
def test_skip_rows_passes_a_title_whatever_it_holds(split_size, chunk):
    text = '"A title\r\n\r\nid;name\r\n007;Zoë\r\n8;a b\r\n'
    with small_chunks(chunk):
        assert rows(text, csv={"skipRows": 2}, split_size=split_size) == CLEAN


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Report\nid,name\n1,a\n", r"line 2.*input\.csv\.skipRows"),
        ("Report,\nid,name\n1,a\n", r"line 1.*input\.csv\.skipRows"),
        ("Report\nid;name\n1;a\n", r"line 1.*input\.csv\.skipRows"),
        ("Report\nid|name\n1|a\n", r"line 1.*input\.csv\.delimiter"),
        ('id,name\n1,"a\nb"\n2\n', r"line 4: the row has 1 fields.*input\.csv\.delimiter"),
        ("id,name,\n1,a,b\n", "line 2: its field 3 has no name"),
        ("id,id\n1,2\n", "'id' 2 times"),
        ('id,name\n1,"a\n2,b\n', "quote that is not closed"),
    ],
)
def test_a_doubtful_file_names_the_line_and_the_setting(text, message):
    with pytest.raises(JobError, match=message):
        rows(text)


def test_each_files_own_header_applies(tmp_path):
    (tmp_path / "1.csv").write_text("a,b\n1,2\n")
    (tmp_path / "2.tsv").write_text("b\ta,x\n3\t4\n")
    (tmp_path / "3.csv").write_text("only,header")
    assert read(tmp_path) == [(4, {"a": "1", "b": "2"}), (6, {"b": "3", "a,x": "4"})]


def test_without_a_header_columns_are_numbered_or_named():
    assert rows("1,2", csv={"header": False}) == [{"column1": "1", "column2": "2"}]
    columns = [{"name": "a", "type": "int"}, {"name": "b"}]
    assert rows("1,2", csv={"header": False}, columns=columns) == [{"a": 1, "b": "2"}]


@pytest.mark.parametrize(
    ("kind", "good", "bad"),
    [
        ("int", {"007": 7, " +5 ": 5, "-3.0": -3, "": None}, ["0x10", "1.5", "1.000", "9" * 20]),
        ("float", {"1e3": 1000.0, " .5": 0.5}, ["1,5", "n/a"]),
        ("bool", {"TRUE": True, "0": False}, ["maybe"]),
        ("date", {"2024-02-29": date(2024, 2, 29)}, ["01/02/2024", "2023-02-29"]),
        (
            "timestamp",
            {"2024-01-02": datetime(2024, 1, 2), "2024-01-02T03:00+01:00": datetime(2024, 1, 2, 2)},
            ["noon"],
        ),
        ("bytes", {"é": "é".encode(), "": b""}, []),
    ],
)
def test_a_type_takes_what_is_clear_and_sets_aside_the_rest(kind, good, bad):
    text, aside = as_csv([["x", field] for field in [*bad, *good]]), []
    found = rows(text, columns=[{"name": "b", "type": kind}], set_aside=aside.append)
    assert found == [{"b": value} for value in good.values()]
    assert all(
        field in r.error and "input.columns" in r.error for field, r in zip(bad, aside, strict=True)
    )


def test_a_missing_column_lists_those_that_are_there():
    with pytest.raises(JobError, match=r"no column 'c', only \['a', 'b'\]"):
        rows("a,b\n1,2\n", columns=[{"name": "c"}])


def test_a_batch_has_the_selected_columns_in_their_order(tmp_path):
    (tmp_path / "a.csv").write_text("a,b,c\n1,2,3\n")
    [block] = blocks(tmp_path, columns=[{"name": "c", "type": "float"}, {"name": "a"}])
    assert list(block.batch().to_pydict().items()) == [("c", [3.0]), ("a", ["1"])]


@pytest.mark.parametrize("split_size", [3, 1000])
def test_without_quoting_a_quote_is_plain_text(split_size):
    text = 'title\t"n"\n"Big Al\t1\n"Big" Al\t2\ndisk 5"\t3'
    found = rows(text, "a.tsv", csv={"quoting": False}, split_size=split_size)
    assert [(row["title"], row['"n"']) for row in found] == [
        ('"Big Al', "1"),
        ('"Big" Al', "2"),
        ('disk 5"', "3"),
    ]


def test_two_delimiters_that_fit_equally_are_not_guessed_between():
    with pytest.raises(JobError, match=r"input\.csv\.delimiter"):
        rows("name;price, EUR\na;1,5\nb;2,5\n")
