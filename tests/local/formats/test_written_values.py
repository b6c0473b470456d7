"""An object is written as its content or refused, and never as an abridged str()."""

import json
from array import array
from collections import UserList
from datetime import datetime
from fractions import Fraction
from ipaddress import ip_address
from pathlib import PurePosixPath
from uuid import UUID

import attrs
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pydantic
import pytest

from kubereduce.columns import Pairs
from kubereduce.errors import JobError
from kubereduce.formats.to_text import plain
from tests.local.formats.harness import write

FORMATS = ["text", "csv", "jsonl", "parquet"]
MANY = list(range(2000))
FINE = "2024-01-02 03:04:05.000000789"


class Model(pydantic.BaseModel):
    name: str
    tags: list[int]


@attrs.define
class Record:
    n: int


class Money:
    def __str__(self):
        return "5 EUR"


class Tag:
    def __repr__(self):
        return "Tag(1)"


class Name(str):
    __slots__ = ()


class OwnSeries(pd.Series):
    pass


def places(value):
    return [(value, 1), ("k", value), ("k", {"a": value}), ("k", [{"deep": (value,)}])]


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize(
    ("value", "content"),
    [
        (pa.array(MANY), MANY),
        (pa.chunked_array([[1], [None]]), [1, None]),
        (pa.scalar(5), 5),
        (pa.scalar(None), None),
        (pa.table({"x": MANY}), [{"x": n} for n in MANY]),
        (pa.array([{"t": [10**6]}], pa.struct({"t": pa.list_(pa.timestamp("us"))})),
         [{"t": [datetime(1970, 1, 1, 0, 0, 1)]}]),
        (Model(name="a", tags=MANY), {"name": "a", "tags": MANY}),
        (Record(1), {"n": 1}),
        (pd.NA, None),
        (pd.NaT, None),
        (np.datetime64("NaT", "ns"), None),
        (pd.Timestamp("2024-01-02"), datetime(2024, 1, 2)),
        (np.ma.array([1, 2], mask=[False, True]), [1, None]),
        (np.ma.array(np.array([0, 1], "M8[ns]"), mask=[False, True]), [datetime(1970, 1, 1), None]),
        (array("i", [1, 2]), [1, 2]),
        (UserList([1]), [1]),
        (UUID(int=1), "00000000-0000-0000-0000-000000000001"),
        (PurePosixPath("a/b"), "a/b"),
        (ip_address("::1"), "::1"),
        (Fraction(1, 3), "1/3"),
        (1 + 2j, "(1+2j)"),
        (Name("x"), "x"),
        (Money(), "5 EUR"),
        (Tag(), "Tag(1)"),
    ],
    ids=lambda value: type(value).__name__,
)  # fmt: skip
def test_an_object_is_written_as_its_content(tmp_path, kind, value, content):
    for at, (given, expected) in enumerate(zip(places(value), places(content), strict=True)):
        found = write(tmp_path / f"given{at}", [given], format=kind)
        assert found == write(tmp_path / f"expected{at}", [expected], format=kind)


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize(
    "value",
    [
        pd.Series(MANY),
        OwnSeries(MANY),
        pd.DataFrame({"x": MANY}),
        pd.Index(MANY),
        pl.Series(MANY),
        pl.DataFrame({"x": MANY}),
        pydantic.SecretStr("hidden"),
        iter(MANY),
    ],
    ids=lambda value: type(value).__name__,
)
def test_an_object_whose_text_may_be_abridged_is_refused(tmp_path, kind, value):
    for pair in places(value):
        with pytest.raises(JobError, match=f"cannot write a {type(value).__name__}"):
            write(tmp_path, [pair], format=kind)


def test_a_generator_is_refused():
    with pytest.raises(JobError, match="cannot write a generator"):
        plain(n for n in MANY)


@pytest.mark.parametrize(
    "column",
    [
        Pairs.of([None], [pd.Timestamp(FINE)]).values,
        Pairs.of([None], [np.datetime64(FINE)]).values,
        pa.array([np.datetime64(FINE)]),
    ],
)
def test_nanoseconds_are_kept_unless_a_type_cuts_them(tmp_path, column):
    task = [Pairs(pa.nulls(1), column)]
    assert write(tmp_path / "text", task) == {"part-r-00000": f"{FINE}\n".encode()}
    [line] = write(tmp_path / "json", task, format="jsonl").values()
    assert json.loads(line) == {"value": FINE}
    write(tmp_path / "kept", task, format="parquet")
    assert pq.read_table(tmp_path / "kept").to_pylist() == [{"value": pd.Timestamp(FINE)}]
    for name, expected in [("string", FINE), ("timestamp", datetime(2024, 1, 2, 3, 4, 5))]:
        write(tmp_path / name, task, format="parquet", columns=[{"name": "t", "type": name}])
        assert pq.read_table(tmp_path / name).to_pylist() == [{"t": expected}]


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (pd.Timestamp(FINE, tz="UTC"), f"{FINE}+00:00"),
        (np.datetime64(-1, "ns"), "1969-12-31 23:59:59.999999999"),
        (np.timedelta64(5, "ns"), "0:00:00.000000005"),
        (pa.scalar(5, pa.time64("ns")), "00:00:00.000000005"),
    ],
)
def test_every_sort_of_time_keeps_its_nanoseconds(value, text):
    assert str(plain(value)) == text


@pytest.mark.parametrize("kind", FORMATS)
def test_two_keys_that_are_written_alike_are_refused(tmp_path, kind):
    with pytest.raises(JobError, match="two keys that are written alike"):
        write(tmp_path, [(None, {1: "a", "1": "b"})], format=kind)
