"""CSV is read as Spark, Hive, MySQL, Redshift and PostgreSQL export it."""

import random
import re
from datetime import datetime

import pytest

from kubereduce.cli.options import fields_set
from kubereduce.errors import JobError
from kubereduce.formats.input.csv_rows import CsvRows
from kubereduce.spec.io import Csv, Input
from tests.local.formats.harness import file_of, small_chunks, values

SPARK = {"escape": "\\", "escapeUnquoted": False}
MYSQL = {"escape": "\\", "quoting": False}


def rows(text, name="a.csv", **settings):
    with file_of(text.encode(), name) as path:
        return [[*row.values()] for row in values(path, **settings)]


def as_spark(field):
    return '"' + re.sub(r'["\\]', r"\\\g<0>", field) + '"' if {*field} & {*'",\r\n'} else field


def as_mysql(field):
    return re.sub(r"[,\\\r\n]", r"\\\g<0>", field)


def as_either(field):
    return as_spark(field) if "," in field else as_mysql(field).replace('"', '\\"')


@pytest.mark.parametrize(
    ("write", "settings"),
    [(as_spark, SPARK), (as_mysql, MYSQL), (as_either, SPARK | {"escapeUnquoted": True})],
)
def test_escapes_give_the_same_rows_at_every_split_and_chunk_size(monkeypatch, write, settings):
    monkeypatch.setattr(CsvRows, "lookaround_sizes", (8, 16, 2**21))
    rng = random.Random(1)
    for _ in range(40):
        fields = ["".join(rng.choices('\\\\",\r\nné', k=rng.randint(1, 6))) for _ in range(24)]
        table = [*map(list, zip(fields[::2], fields[1::2], strict=True))]
        text = "a,b\n" + "".join(",".join(map(write, row)) + "\n" for row in table)
        with small_chunks(rng.randint(1, 30)):
            assert rows(text, csv=settings, split_size=rng.randint(1, 60)) == table


def test_what_spark_wrote_needs_only_the_escape():
    # Spark 4 wrote these lines.
    text = r"""id,"v \"1\""
0,"a \"big\" one"
1,C:\dir
2,C:\dir\
3,"a,b\\"
4,"x\\\"y"
5,\N
6,\\host\share
7,"a\\nb,c"
"""
    with file_of(text.encode(), "a.csv") as path:
        assert [row['v "1"'] for row in values(path, csv={"escape": "\\"})] == [
            *('a "big" one', "C:\\dir", "C:\\dir\\", "a,b\\", 'x\\"y', "\\N", "\\\\host\\share"),
            "a\\nb,c",
        ]


def test_only_an_escape_that_means_something_is_dropped():
    assert rows("a,b\nx\\ny\\t\\0\\\\n,\\d\\", csv=MYSQL) == [["x\ny\t\0\\n", "\\d\\"]]
    assert rows('a,b\n"\\n\\d","x""y"', csv=SPARK) == [["\\n\\d", 'x"y']]


@pytest.mark.parametrize("row", ["1,a\\,b", "1,a\\\nb", "1,C:\\\\dir", '1,5\\" disk'])
def test_a_backslash_outside_quotes_is_not_guessed_at(row):
    with pytest.raises(JobError, match=r"line 2.*input\.csv\.escapeUnquoted"):
        rows(f"a,b\n{row}\n", csv={"escape": "\\"}, set_aside=[].append)


@pytest.mark.parametrize("split_size", [1, 1000])
@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize(
    "body",
    [
        '1,"a \\"big\\" one"\n2,ok\n',
        '1,"ends with quote\\""\n2,ok\n',
        '1,"ends with quote\\""\n2,5"\n',
        '1,"x\\", y"\n2,ok\n',
        "1,a\\,b\n2,ok\n",
        "1,a\\\nb\n2,ok\n",
    ],
)
def test_escapes_without_the_setting_are_neither_misread_nor_set_aside(body, header, split_size):
    settings = {"csv": {"header": header}, "split_size": split_size, "max_bad_records": 9}
    with pytest.raises(JobError, match=r"input\.csv\.escape"):
        rows("a,b\n" * header + body, set_aside=[].append, **settings)


def test_backslashes_in_standard_csv_are_plain_text():
    text = 'a,b\n"C:\\a\\","C:\\b\\"\nC:\\a\\,"{""k"":""\\""hi\\""""}"\n'
    assert rows(text) == [["C:\\a\\", "C:\\b\\"], ["C:\\a\\", '{"k":"\\"hi\\""}']]
    assert rows('a,b\n1,"x\\""\ny"\n', csv={"escape": '"'}) == [["1", 'x\\"\ny']]


@pytest.mark.parametrize(
    ("text", "last"),
    [
        ("1\x01Oslo, NO\x015\n2\x01Lima, PE\x017\n", ["2", "Lima, PE", "7"]),
        ('1\x01"Big\n2\x01"Al"\n', ["2", '"Al"']),
        ("id|name\n1|Oslo, NO\n", ["1", "Oslo, NO"]),
        ("1|Oslo, NO\n2|Rome\n3|Lima, PE\n", ["3", "Lima, PE"]),
        ("1,a|b\n2,c\n3,d|e\n", ["3", "d|e"]),
        ('1,"a|b"\n2,"c|d"\n', ["2", "c|d"]),
        ("id,tags\n1,a|b\n2,c|d\n", ["2", "c|d"]),
        ("a|b\nc\nd\n", ["d"]),
    ],
)
@pytest.mark.parametrize("header", [True, False])
def test_the_delimiter_is_found(text, last, header):
    assert rows(text, "000000_0", format="csv", csv={"header": header})[-1] == last


def test_a_pipe_and_a_comma_that_fit_equally_are_not_guessed_between():
    text, settings = "1|Oslo, NO|5\n2|Lima, PE|7\n", {"csv": {"header": False}}
    with pytest.raises(JobError, match=r"input\.csv\.delimiter"):
        rows(text, **settings)
    assert rows(text, columns=[{"name": n} for n in "abc"], **settings)[0] == ["1", "Oslo, NO", "5"]


def test_a_csv_file_with_ctrl_a_is_quoted_as_spark_writes_it():
    assert rows('a\x01b\n1\x01"x\x01y"\n') == [["1", "x\x01y"]]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        *((typed, "\x01") for typed in (r"\001", r"\x01", r"\u0001", r"\1", '"\\x01"')),
        *((r"\t", "\t"), ("|", "|"), ("\\", "\\"), ("\\\\", "\\"), ("[", "[")),
    ],
)
def test_a_delimiter_can_be_typed_on_a_command_line(typed, meant):
    assert Csv(**fields_set([f"delimiter={typed}"])).delimiter == meant
    assert re.search(Csv.model_fields["delimiter"].json_schema_extra["pattern"], typed.strip('"'))


@pytest.mark.parametrize(("typed", "meant"), [(r"\n\n", "\n\n"), (r"\\n", r"\n"), (r"\q", r"\q")])
def test_a_record_delimiter_is_unescaped_once(typed, meant):
    settings = Input(inline="", record_delimiter=typed)
    assert settings.record_delimiter == meant
    assert Input.model_validate(settings.to_json()) == settings


@pytest.mark.parametrize("settings", [{}, {"escape": "\\"}, MYSQL])
@pytest.mark.parametrize("null", ["\\N", "NULL", "NA"])
def test_null_values_apply_only_where_they_cannot_be_text(settings, null):
    types = ["int", "date", "list<int>", "string", "bytes", None]
    columns = [{"name": str(at), "type": kind} for at, kind in enumerate(types)]
    found = rows(",".join([null] * 6), csv=settings | {"header": False}, columns=columns)
    assert found == [[None, None, None, null, null.encode(), null]]


def test_null_values_can_be_replaced():
    aside, columns = [], [{"name": "n", "type": "int"}]
    settings = {"csv": {"nullValues": ["-9"]}, "columns": columns, "set_aside": aside.append}
    assert rows("n,x\n -9 ,x\n,x\n-91,x\nNA,x\n", **settings) == [[None], [None], [-91]]
    assert len(aside) == 1


def test_booleans_and_times_as_postgresql_and_bigquery_write_them():
    columns = [{"name": "ok", "type": "bool"}, {"name": "at", "type": "timestamp"}]
    text = "ok,at\nt,2024-03-01 09:00:00 UTC\nf,2024-03-01 10:00:00+01\n"
    assert rows(text, columns=columns) == [[ok, datetime(2024, 3, 1, 9)] for ok in (True, False)]
