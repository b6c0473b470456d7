"""These reducers run on whole columns and bring their own combiner: `reducer = aggregates.sum`."""

import builtins
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from kubereduce.columns import Pairs, concat, python_slices, to_column, to_python, tuples_of
from kubereduce.columns.convert import widened
from kubereduce.shuffle.groups import Groups
from kubereduce.shuffle.key_columns import Numbers, distinct

__all__ = ["count", "max", "mean", "min", "sum"]

# A fold takes values, the group of each and the number of groups, and returns one result a group.
Fold = Callable[[pa.Array, Numbers, int], pa.Array]


@dataclass(frozen=True, repr=False)
class Aggregate:
    name: str
    # These turn values into a summary, summaries into one, and that one into the answer.
    summarise: Fold
    merge: Fold
    answer: Callable[[pa.Array], pa.Array] = lambda summaries: summaries

    @property
    def combines(self) -> bool:
        """Say whether a summary is a value like any other, so that any reducer can follow."""
        return self.summarise is self.merge

    def __call__(self, key: Any, values: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
        """Act as a plain reducer, for use inside another."""
        column = to_column(list(values))
        yield key, to_python(self.answer(self.summarise(column, np.zeros(len(column), int), 1)))[0]

    def combine(self, pairs: Pairs) -> Pairs:
        keys, codes = distinct(pairs.keys)
        return Pairs(keys, self.summarise(widened(pairs.values), codes, len(keys)))

    def reduce(self, batches: Iterable[Groups]) -> Iterator[Pairs]:
        # A batch's last group is held back, since the next batch may continue it.
        held = None
        for batch in batches:
            values, codes = batch.values, batch.group_of_each_value()
            if held and batch.continued:
                values, codes = concat([held.values, values]), np.insert(codes, 0, 0)
            elif held:
                yield self._answers(held)
            merged = Pairs(batch.keys, self.merge(values, codes, len(batch.keys)))
            held = merged.slice(len(merged) - 1)
            if len(merged) > 1:
                yield self._answers(merged.slice(0, len(merged) - 1))
        if held:
            yield self._answers(held)

    def _answers(self, summaries: Pairs) -> Pairs:
        return Pairs(summaries.keys, self.answer(summaries.values))

    def __repr__(self) -> str:
        return f"aggregates.{self.name}"

    def __reduce__(self) -> str:
        return self.name


def _numbers(values: pa.Array) -> Numbers | None:
    """Return the values, if NumPy computes with them as Python does."""
    if values.type in (pa.int64(), pa.float64()) and not values.null_count:
        return values.to_numpy()
    return None


def _sums(values: pa.Array, codes: Numbers, groups: int) -> pa.Array:
    numbers = _numbers(values)
    if numbers is not None and (numbers.dtype == np.float64 or _cannot_overflow(numbers)):
        sums = np.zeros(groups, numbers.dtype)
        with np.errstate(all="ignore"):
            np.add.at(sums, codes, numbers)
        return pa.array(sums)
    totals = [0] * groups
    for code, value in _with_codes(values, codes):
        # NumPy's own integers would wrap around. Its nanoseconds would lose their unit.
        is_number = isinstance(value, np.generic) and value.dtype.kind not in "mM"
        totals[code] += value.item() if is_number else value
    return to_column(totals)


def _with_codes(values: pa.Array, codes: Numbers) -> Iterator[tuple[int, Any]]:
    return zip(codes.data, chain.from_iterable(python_slices(values)), strict=True)


def _cannot_overflow(integers: Numbers) -> bool:
    largest = builtins.max(int(integers.max(initial=0)), -int(integers.min(initial=0)))
    return largest * len(integers) < 2**63


def _counts(values: pa.Array, codes: Numbers, groups: int) -> pa.Array:
    return pa.array(np.bincount(codes, minlength=groups), pa.int64())


def _extremes(of_columns: np.ufunc, of_two: Callable[[Any, Any], Any]) -> Fold:
    def fold(values: pa.Array, codes: Numbers, groups: int) -> pa.Array:
        numbers = _numbers(values)
        if numbers is not None and len(numbers):
            extremes = np.empty(groups, numbers.dtype)
            extremes[codes] = numbers
            with np.errstate(all="ignore"):
                of_columns.at(extremes, codes, numbers)
            return pa.array(extremes)
        best: dict[int, Any] = {}
        for code, value in _with_codes(values, codes):
            # As in NumPy a NaN wins, where in Python it would depend on its place.
            best[code] = of_two(best[code], value) if code in best and value == value else value
        return to_column([best[code] for code in range(groups)])

    return fold


def _sums_and_counts(values: pa.Array, codes: Numbers, groups: int) -> pa.Array:
    return tuples_of([_sums(values, codes, groups), _counts(values, codes, groups)])


def _sums_of_fields(values: pa.Array, codes: Numbers, groups: int) -> pa.Array:
    return tuples_of([_sums(field, codes, groups) for field in values.flatten()])


def _quotients(summaries: pa.Array) -> pa.Array:
    return to_column([total / number for total, number in to_python(summaries)])


_least = _extremes(np.minimum, builtins.min)
_greatest = _extremes(np.maximum, builtins.max)

sum = Aggregate("sum", _sums, _sums)
count = Aggregate("count", _counts, _sums)
mean = Aggregate("mean", _sums_and_counts, _sums_of_fields, _quotients)
min = Aggregate("min", _least, _least)
max = Aggregate("max", _greatest, _greatest)
