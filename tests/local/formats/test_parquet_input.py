from datetime import datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubereduce.errors import JobError
from tests.local.formats.harness import blocks, file_of, plan, read, values

SCHEMA = pa.schema({"n": pa.int32(), "s": pa.large_binary(), "l": pa.list_(pa.string())})
rows = st.fixed_dictionaries(
    {
        "n": st.none() | st.integers(-9, 9),
        "s": st.none() | st.binary(max_size=3),
        "l": st.none() | st.lists(st.text("ab"), max_size=2),
    }
)


@given(st.lists(rows, max_size=40), st.integers(1, 20), st.integers(1, 2000))
def test_each_row_is_read_once_with_its_number(expected, group_rows, split_size):
    with file_of(b"", "a.parquet") as path:
        pq.write_table(pa.Table.from_pylist(expected, SCHEMA), path, row_group_size=group_rows)
        assert read(path, split_size=split_size) == list(enumerate(expected))


def test_a_file_is_split_by_row_group(tmp_path):
    pq.write_table(pa.table({"n": range(4000)}), tmp_path / "a.parquet", row_group_size=1000)
    splits, _ = plan(tmp_path, split_size=1)
    assert [tuple(piece.payload) for [piece] in splits] == [(0, 1), (1, 2), (2, 3), (3, 4)]


def test_blocks_stay_small_when_a_dictionary_hides_large_values(tmp_path):
    pq.write_table(pa.table({"s": ["x" * 100_000] * 300}), tmp_path / "a.parquet")
    assert max(block.batch().nbytes for block in blocks(tmp_path)) < 2 * 2**20


def test_columns_select_and_type_and_a_misfit_is_set_aside_by_row(tmp_path):
    table = pa.table({"a": ["1", "x"], "b": [Decimal("1.50")] * 2, "c": [0, 0]})
    pq.write_table(table, tmp_path / "a.parquet")
    bad, columns = [], [{"name": "b", "type": "float"}, {"name": "a", "type": "int"}]
    assert values(tmp_path, columns=columns, set_aside=bad.append) == [{"b": 1.5, "a": 1}]
    assert [(record.unit, record.position) for record in bad] == [("row", 1)]


def test_nanoseconds_are_dropped_only_when_asked(tmp_path):
    pq.write_table(pa.table({"t": pa.array([1001], pa.timestamp("ns"))}), tmp_path / "a.parquet")
    assert str(values(tmp_path)[0]["t"]) == "1970-01-01 00:00:00.000001001"
    found = values(tmp_path, columns=[{"name": "t", "type": "timestamp"}])
    assert found == [{"t": datetime(1970, 1, 1, microsecond=1)}]


@pytest.mark.parametrize("split_size", [1, 1000])
def test_a_file_that_is_not_parquet_fails_by_name(tmp_path, split_size):
    (tmp_path / "a.parquet").write_text("PAR1 and then nothing of the kind")
    with pytest.raises(JobError, match=r"a\.parquet cannot be read as Parquet"):
        read(tmp_path, split_size=split_size)


def write_int96(path, **columns):
    table = pa.table(columns)
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)


def test_int96_keeps_any_year(tmp_path):
    times = [datetime(9999, 12, 31), datetime(1, 1, 1), None, datetime(2021, 6, 9, 3, 2, 1, 5)]
    write_int96(tmp_path / "a.parquet", t=times * 50, nested=[{"l": [t]} for t in times] * 50)
    assert values(tmp_path) == [{"t": t, "nested": {"l": [t]}} for t in times] * 50


def test_int96_keeps_nanoseconds(tmp_path):
    write_int96(tmp_path / "a.parquet", t=pa.array(range(0, 7000, 7), pa.timestamp("ns")))
    found = [row["t"] for row in values(tmp_path)]
    assert [1000 * t.microsecond + getattr(t, "nanosecond", 0) for t in found] == [
        *range(0, 7000, 7)
    ]


def test_rows_are_counted_by_row_group_and_not_by_the_footers_total(tmp_path):
    pq.write_table(pa.table({"n": range(6)}), path := tmp_path / "a.parquet", row_group_size=3)
    # In the footer the total, 6, is followed by a list of two row groups.
    total = b"\x16\x0c\x19\x2c"
    assert path.read_bytes().count(total) == 1
    path.write_bytes(path.read_bytes().replace(total, b"\x16\x00\x19\x2c"))
    assert pq.read_metadata(path).num_rows == 0
    assert len(values(path)) == len(values(path, split_size=1)) == 6


@pytest.mark.parametrize("other", [None, {"m": []}])
def test_a_map_is_a_dict_whatever_lies_beside_it(tmp_path, other):
    dtype = pa.struct({"m": pa.map_(pa.string(), pa.int8())})
    pq.write_table(pa.table({"s": pa.array([{"m": [("a", 1)]}, other], dtype)}), tmp_path / "a")
    assert values(tmp_path)[0] == {"s": {"m": {"a": 1}}}
