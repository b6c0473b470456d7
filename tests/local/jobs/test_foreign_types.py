"""What pandas, NumPy and Arrow give a job, and what a function may return."""

import pickle
import subprocess
import sys
from datetime import UTC, date, datetime
from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from kubereduce import Step, aggregates
from kubereduce.errors import CodeError, JobError
from kubereduce.shuffle.key_encoding import canonical_key, encode_key
from kubereduce.testing import run_job


def from_batch(keys, values, **functions):
    return run_job(Step(batch_mapper=lambda batch: (keys, values), **functions), "x")


@pytest.mark.parametrize("index", [[7, 2, 5], pd.Index(["x", "y", "z"], name="label")])
def test_a_data_frames_index_is_no_column(index):
    frame = pd.DataFrame({"k": ["a", "b", "a"], "n": [1, 2, 1]}, index=index)
    assert from_batch(frame, 1, reducer=aggregates.sum) == [(("a", 1), 2), (("b", 2), 1)]
    assert from_batch(frame["k"], frame[["n"]]) == [("a", {"n": 1})] * 2 + [("b", {"n": 2})]


def test_a_series_of_objects_keeps_their_types():
    items = [1, 2.5, (1, 2), None, pd.Timestamp(1)]
    assert repr([value for _, value in from_batch("k", pd.Series(items, dtype=object))]) == repr(
        items
    )


def test_two_columns_of_one_name_are_refused_as_values():
    with pytest.raises(CodeError, match="its own name"):
        from_batch("k", pd.DataFrame([[1, 2]], columns=["a", "a"]))


def test_times_are_equal_and_ordered_to_the_nanosecond():
    spellings = [pd.Timestamp, lambda n: np.datetime64(n, "ns")]
    times = [(n, spell(n)) for n in (-1001, -1, 0, 1, 255, 256, 999, 1000) for spell in spellings]
    times.append((0, datetime(1970, 1, 1)))
    for (n, time), (m, other) in product(times, times):
        assert (encode_key(time) == encode_key(other)) == (n == m)
        assert (encode_key((time, ())) < encode_key((other, None))) == (n < m)
        assert (repr(canonical_key(time)) == repr(canonical_key(other))) == (n == m)
    assert encode_key(np.datetime64("2024-01-02")) == encode_key(date(2024, 1, 2))


def test_zoned_times_and_nat_are_keys():
    keys = [pd.Timestamp(n, tz=zone) for n, zone in [(1, UTC), (2, UTC), (1, "Asia/Tokyo")]]
    pairs = [(key, 1) for key in [*keys, pd.NaT, np.datetime64("NaT", "ns"), None]]
    assert [count for _, count in run_job(Step(reducer=aggregates.sum), pairs)] == [1, 2, 2, 1]


@pytest.mark.parametrize("key", [pd.Timedelta(1), np.timedelta64(1, "ns"), np.timedelta64(1, "s")])
def test_a_duration_is_no_key(key):
    with pytest.raises(JobError, match="cannot be a key"):
        encode_key(key)


@pytest.mark.parametrize("value", [pd.Timestamp(1), pd.Timestamp(1, tz=UTC), pd.Timedelta(1)])
def test_nanoseconds_reach_a_later_batch_mapper(value):
    later = Step(batch_mapper=lambda batch: ("k", batch["value"].cast(pa.int64())))
    assert run_job([Step(mapper=lambda *_: [("k", value)]), later], "x") == [("k", 1)]


@pytest.mark.parametrize("setup", ["import pandas", "sys.meta_path.insert(0, NoPandas())"])
def test_nanosecond_columns_give_the_same_with_and_without_pandas(setup, monkeypatch):
    monkeypatch.delenv("PYTHONPATH")  # It hides pandas.
    script = f"""
import sys
class NoPandas:
    def find_spec(self, name, *_):
        if name == "pandas":
            raise ModuleNotFoundError(name)
{setup}
import pyarrow as pa
from kubereduce import Step, aggregates
from kubereduce.testing import run_job
times, spans = (pa.array([1, 2, 1], kind("ns")) for kind in (pa.timestamp, pa.duration))
for key, total in run_job(Step(batch_mapper=lambda b: (times, spans), reducer=aggregates.max), "x"):
    print(key, total)
nested = pa.array([[1000]], pa.list_(pa.duration("ns")))
print(run_job(Step(batch_mapper=lambda b: ("k", nested)), "x"))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).splitlines() == [
        "1970-01-01 00:00:00.000000001 0:00:00.000000001",
        "1970-01-01 00:00:00.000000002 0:00:00.000000002",
        "[('k', [datetime.timedelta(microseconds=1)])]",
    ]


@pytest.mark.parametrize(
    "column",
    [
        pa.array([1], pa.timestamp("ns", "UTC")),
        pa.array([1], pa.time64("ns")),
        pa.array([[1]], pa.list_(pa.timestamp("ns"))),
        pa.array([{"t": 1}, None], pa.struct({"t": pa.timestamp("ns")})),
        pa.array([[("t", 1)]], pa.map_(pa.string(), pa.duration("ns"))),
    ],
)
def test_nanoseconds_reach_a_reducer(column):
    assert "00:00.000000001" in repr(from_batch("k", column, reducer=lambda k, v: [(k, next(v))]))


def test_times_with_nanoseconds_compare_add_and_subtract_exactly():
    start = datetime(1970, 1, 1, tzinfo=UTC)
    counts = [-1001, -1, 0, 1, 999, 1000, 1001]
    times = [value for _, value in from_batch("k", pa.array(counts, pa.timestamp("ns", "UTC")))]
    for (n, time), (m, other) in product(zip(counts, times, strict=True), repeat=2):
        assert (time < other, time == other, len({time, other})) == (n < m, n == m, 1 + (n != m))
        assert pd.Timestamp(str(time - other + start)).value == n - m
        assert pickle.loads(pickle.dumps(time)).astimezone(UTC).replace(year=time.year) == time


@pytest.mark.parametrize("role", ["mapper", "combiner", "reducer"])
@pytest.mark.parametrize(
    "returned",
    [
        lambda key: (("user", "day"), (1, 2)),
        lambda key: ("user", 1),
        lambda key: [key, (1, 2)],
        lambda key: [("user", "day"), [1, 2]],
    ],
)
def test_a_returned_pair_is_not_taken_for_two(role, returned):
    with pytest.raises(CodeError, match="one pair or several"):
        run_job(Step(**{role: lambda key, _: returned(key)}), [(("user", "day"), 1)] * 2)


@pytest.mark.parametrize("holding", [list, iter, lambda pairs: dict(pairs).items()])
def test_a_function_may_return_its_pairs(holding):
    pairs = [("a", 1), ("b", 2)]
    assert run_job(Step(mapper=lambda *_: holding(pairs)), "x") == pairs


@pytest.mark.parametrize("wrong", [iter(["a", 1]), {"a": 0, 1: 0}, {"a": 0, 1: 0}.keys()])
def test_an_iterable_of_two_is_no_pair_after_many_that_were(wrong):
    with pytest.raises(CodeError, match="yield key, value"):
        run_job(Step(mapper=lambda *_: [("a", 1)] * 30 + [wrong]), "x")
