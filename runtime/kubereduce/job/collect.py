"""Taking what a job's functions yield into columns. Every pair passes through this loop."""

import inspect
import pickle
import reprlib
from collections.abc import Callable, Iterator
from datetime import date, datetime, timedelta
from decimal import Decimal
from itertools import islice
from types import NoneType
from typing import Any

from kubereduce import heartbeat
from kubereduce.columns import Pairs, Snapshot
from kubereduce.errors import MisuseError

_MOST_PAIRS = 4096
_MOST_BYTES = 2**20
_BYTES_AN_ITEM = 8
_SMALL = frozenset({int, float, bool, NoneType, date, datetime, timedelta, Decimal})
_SIZED = frozenset({str, bytes, Snapshot})


class Collector:
    def __init__(self, role: str, to_output: bool) -> None:
        """Keys on their way to the output, unlike those of a shuffle, may be mutable."""
        self._role = role
        self._to_output = to_output
        self._most_pairs = 16

    def batches(self, pairs: Iterator[Any]) -> Iterator[Pairs]:
        while batch := self._next_batch(pairs):
            # The loop does not measure keys, so batches grow only while they stay small.
            fitting = len(batch) * _MOST_BYTES // (batch.nbytes + 1)
            self._most_pairs = max(1, min(fitting, 4 * self._most_pairs, _MOST_PAIRS))
            yield batch

    def _next_batch(self, pairs: Iterator[Any]) -> Pairs:
        keys: list[Any] = []
        values: list[Any] = []
        heartbeat.watch(self._role, keys)
        to_output, size = self._to_output, 0
        # The usual cases of `as_pair` and `frozen` are spelled out: a call would double the cost.
        for pair in islice(pairs, self._most_pairs):
            if type(pair) is not tuple:
                pair = as_pair(pair, self._role)
            try:
                key, value = pair
            except ValueError:
                raise _not_a_pair(pair, self._role) from None
            keys.append(frozen(key) if to_output and type(key) is not str else key)
            kind = type(value)
            if kind is int or kind in _SMALL:
                values.append(value)
                continue
            if kind is tuple:
                for item in value:
                    if type(item) is int:
                        continue
                    if type(item) is str:
                        size += len(item)
                    elif type(item) not in _SMALL:
                        value, value_size = _frozen_with_size(value)
                        size += value_size
                        break
            elif kind in _SIZED:
                size += len(value)
            else:
                value, value_size = _frozen_with_size(value)
                size += value_size
            values.append(value)
            if size > _MOST_BYTES:
                break
        return Pairs.of(keys, values)


def as_generator(function: Callable[..., Any], role: str) -> Callable[..., Iterator[Any]]:
    """A function may return its pairs, or None. In a generator, its StopIteration is an error."""
    if inspect.isgeneratorfunction(function):
        return function

    def generator(*arguments: Any) -> Iterator[Any]:
        pairs = function(*arguments)
        if isinstance(pairs, dict | str | bytes) or not hasattr(pairs, "__iter__"):
            if pairs is not None:
                raise MisuseError(f"{role} returned {reprlib.repr(pairs)}; it should yield pairs")
        else:
            yield from pairs

    return generator


def as_pair(yielded: Any, role: str) -> tuple[Any, Any]:
    # Plain unpacking would take "ab" for a pair.
    if not isinstance(yielded, tuple | list) or len(yielded) != 2:
        raise _not_a_pair(yielded, role)
    return yielded[0], yielded[1]


def frozen(value: Any) -> Any:
    """The value as it is now, whatever the job does to it next."""
    return value if type(value) in _SMALL or type(value) in _SIZED else _frozen_with_size(value)[0]


def _frozen_with_size(value: Any) -> tuple[Any, int]:
    """A flat tuple or dict stays one, so that it can become columns."""
    is_dict = type(value) is dict
    if is_dict or type(value) is tuple:
        size = _BYTES_AN_ITEM * len(value)
        for item in value.values() if is_dict else value:
            if type(item) is str or type(item) is bytes:
                size += len(item)
            elif type(item) not in _SMALL:
                break
        else:
            return (value.copy() if is_dict else value), size
    snapshot = _snapshot(value)
    return snapshot, len(snapshot)


def _snapshot(value: Any) -> Snapshot:
    try:
        return Snapshot(pickle.dumps(value, 5))
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise MisuseError(
            f"{reprlib.repr(value)} was yielded, but cannot be pickled: {error}"
        ) from None


def _not_a_pair(yielded: Any, role: str) -> MisuseError:
    return MisuseError(f"{role} gave {reprlib.repr(yielded)}, where it should `yield key, value`")
