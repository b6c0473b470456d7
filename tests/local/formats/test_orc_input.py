from datetime import UTC, date, datetime
from decimal import Decimal
from unittest.mock import patch

import pyarrow as pa
import pytest

from kubereduce.errors import JobError
from kubereduce.formats.input.orc_file import TIMESTAMP, Column, Message
from kubereduce.formats.input.orc_times import TimeReader, TooPreciseError
from kubereduce.formats.input.sampler import sample_schema
from kubereduce.storage.ranged_file import RangedFile
from tests.local.formats.containers import DATA, orc_file
from tests.local.formats.harness import blocks, file_of, plan, read, values

TIMES = [
    datetime(2024, 7, 1, 12, 0, 0, 123456),
    datetime(2024, 1, 1, 12),
    datetime(1969, 12, 30, 23, 59, 58, 500000),
    None,
]


@pytest.mark.parametrize("codec", ["none", "zlib", "snappy", "lz4", "zstd"])
def test_sparks_types_and_codecs(codec):
    row = {"tiny": 1, "int": 2, "float": 1.5, "decimal": Decimal("12.34"), "string": "é"}
    row |= {"binary": b"\0\xff", "date": date(2024, 2, 29), "list": [1, None]}
    assert read(DATA / f"orc/{codec}.orc") == [(0, row | {"map": {"a": 1}, "struct": {"a": 1}})]


def test_lzo_is_refused_by_name():
    with pytest.raises(JobError, match=r"lzo\.orc .* the codec LZO"):
        read(DATA / "orc/lzo.orc")


@pytest.mark.parametrize("name", ["sentinels", "sentinels_los_angeles"])
def test_times_are_those_that_spark_was_given_in_any_zone(name):
    path = DATA / f"orc/{name}.orc"
    assert values(path) == [
        {"n": n, "time": time, "local": time, "nested": {"all": [time], "by": {"k": time}}}
        for n, time in enumerate([*TIMES, datetime.max, datetime.min])
    ]
    assert sample_schema(*plan(path)) == blocks(path)[0].batch().schema


def test_old_dates_keep_their_day_in_either_calendar():
    row = {"first": date.min, "old": date(1500, 6, 15), "last": date.max}
    assert values(DATA / "orc/old_dates.orc") == [row]
    with file_of(orc_file(pa.Table.from_pylist([row]))) as path:
        assert values(path) == [row]


@pytest.mark.parametrize("version", ["0.11", "0.12"])
@pytest.mark.parametrize("zone", [None, "UTC"])
def test_arrows_times_keep_their_nanoseconds(version, zone):
    counts = [None, 1, *range(-(10**18), 10**18, 10**15 + 123_456_789)]
    times = pa.array(counts, pa.timestamp("ns", zone))
    lists = pa.ListArray.from_arrays([0] + [len(times)] * len(times), times)
    table = pa.table({"time": times, "list": lists})
    with file_of(orc_file(table, file_version=version, compression="zlib")) as path:
        assert pa.Table.from_batches([block.batch() for block in blocks(path)]) == table


def test_columns_come_in_the_order_asked_for():
    table = pa.table({"a.b": [1], "t": [datetime(2020, 1, 1, tzinfo=UTC)], "c": [{"d": "x"}]})
    with file_of(orc_file(table)) as path:
        [row] = values(path, columns=[{"name": "c"}, {"name": "a.b"}])
    assert [*row.items()] == [("c", {"d": "x"}), ("a.b", 1)]


def test_a_file_with_no_rows_has_its_schema():
    schema = pa.schema({"a": pa.int16(), "t": pa.timestamp("us")})
    with file_of(orc_file(schema.empty_table())) as path:
        assert (read(path), sample_schema(*plan(path))) == ([], schema)


def test_a_hive_acid_file_is_refused():
    names = ["operation", "originalTransaction", "bucket", "rowId", "currentTransaction"]
    table = pa.table({name: [0] for name in names} | {"row": [{"a": 1}]})
    with file_of(orc_file(table), "bucket_00000") as path, pytest.raises(JobError, match="ACID"):
        read(path)


def test_a_string_that_is_not_utf8_can_be_read_as_bytes():
    with file_of(orc_file(pa.table({"a": pa.array([b"\xff"]).view(pa.string())}))) as path:
        with pytest.raises(JobError, match=r"'a' .* the type bytes"):
            read(path)
        assert values(path, columns=[{"name": "a", "type": "bytes"}]) == [{"a": b"\xff"}]


def test_only_the_selected_columns_of_a_large_stripe_are_fetched():
    table = pa.table({"large": [bytes(2**20)] * 10, "small": range(10)})
    spy = patch.object(RangedFile, "_request", autospec=True, side_effect=RangedFile._request)
    with file_of(orc_file(table)) as path, spy as request:
        assert values(path, columns=[{"name": "small"}]) == [{"small": n} for n in range(10)]
    assert sum(call.args[2] - call.args[1] for call in request.call_args_list) < 2**20


def test_no_type_holds_both_nanoseconds_and_the_year_9999():
    nanos = pa.array([1420070400 * 10**9 + 1], pa.timestamp("ns"))
    parts = pa.StructArray.from_arrays([[251982144000], nanos], ["seconds", "nanos"])
    column = Column(1, TIMESTAMP, Message(b""), [])
    with pytest.raises(TooPreciseError):
        TimeReader("UTC", False, keeps_nanoseconds=True).restore(parts, column)
    [time] = TimeReader("UTC", False, keeps_nanoseconds=False).restore(parts, column)
    assert time.as_py() == datetime(9999, 12, 31)
