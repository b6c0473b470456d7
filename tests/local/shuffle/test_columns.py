from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubereduce.columns import PICKLED, concat, from_arrow, to_column, to_python
from tests.support.strategies import Point, Visit, columns_of, values


@settings(max_examples=150)
@given(st.lists(columns_of(values, dicts=True, max_size=4), min_size=1, max_size=3))
def test_values_come_back_with_their_types_whatever_shared_their_column(batches):
    joined = concat([to_column(batch) for batch in batches])
    assert repr(to_python(joined)) == repr([value for batch in batches for value in batch])


@pytest.mark.parametrize(
    "items",
    [
        [1, ""],
        [(1.5, 1), (1, 1.5)],
        [1, 2.5],
        [True, 1],
        [2**70, 1],
        [(1, 2), [1, 2]],
        [(1,), (1, 2)],
        ["a", b"a"],
    ],
)
def test_arrows_inference_never_changes_a_value(items):
    assert repr(to_python(to_column(items))) == repr(items)


@pytest.mark.parametrize(
    "items",
    [
        *([1, None], ["a"], [2.5], [b"a"], [datetime(2024, 1, 1, tzinfo=UTC), None]),
        *([(1, "a"), (2, None)], [{"a": 1}], [Point(1, 2)], [Visit("a", 1)]),
    ],
)
def test_plain_values_are_not_pickled(items):
    assert str(PICKLED) not in str(to_column(items).type)


@pytest.mark.parametrize(
    "array",
    [
        pa.array([2**64 - 1, 1], pa.uint64()),
        pa.array([1, None], pa.int8()),
        pa.array([b"\x80\x05"], pa.large_binary()),
        pa.array(["a", None], pa.string_view()),
        pa.array(["a", None, "a"]).dictionary_encode(),
        pa.array([{"a": 1}, None]),
        pa.array([{"#0": 1, "b": [1]}]),
        pa.array([Decimal("1.10")]),
        pa.chunked_array([[1], [2]]),
    ],
)
def test_anyones_arrow_array_keeps_its_python_values(array):
    assert repr(to_python(from_arrow(array))) == repr(array.to_pylist())
