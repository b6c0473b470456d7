"""Run a `Step` of Python functions as a program."""

import reprlib
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, starmap
from typing import Any

import pyarrow as pa

from kubereduce.columns import Pairs, map_column
from kubereduce.errors import MisuseError
from kubereduce.execution.bad_records import BadRecords
from kubereduce.execution.collector import Collector
from kubereduce.execution.grouping import GroupStream, Values, apply_group_key, check_group_order
from kubereduce.execution.map_runner import MapRunner
from kubereduce.execution.program import Program
from kubereduce.execution.user_errors import InputGuard, user_code_errors
from kubereduce.execution.yielded import as_generator, as_pair
from kubereduce.formats.input.format import Block
from kubereduce.job.aggregates import Aggregate
from kubereduce.job.step import Step
from kubereduce.shuffle.groups import Groups, group_sorted, group_unsorted
from kubereduce.shuffle.key_columns import distinct, is_canonical
from kubereduce.shuffle.key_encoding import canonical_key, encode_key
from kubereduce.shuffle.sort_buffer import dictionary_batches


class PythonProgram(Program):
    def __init__(self, step: Step) -> None:
        self._step = step
        self._aggregate = step.reducer if isinstance(step.reducer, Aggregate) else None
        self.combines = bool(step.combiner or self._aggregate)
        self.has_optional_combiner = not self._aggregate and bool(step.combiner)
        self.supports_total_order = not step.partition_key
        self.reducers = step.reducers
        reducer = None if self._aggregate else step.reducer or step.partition_reducer
        self.is_per_record = bool(step.mapper or step.split_mapper or reducer)

    def map(self, blocks: Iterator[Block], bad: BadRecords, to_output: bool) -> Iterator[Pairs]:
        return MapRunner(blocks, bad, to_output).run(self._step)

    def combiner_batches(self, batches: Iterable[Pairs], budget: int) -> Iterator[Pairs]:
        return dictionary_batches(batches, budget)

    def combine(self, pairs: Pairs) -> Iterator[Pairs]:
        combiner = self._aggregate or self._step.combiner
        assert combiner
        if isinstance(combiner, Aggregate):
            with user_code_errors():
                yield combiner.combine(pairs)
            return
        groups = GroupStream(group_unsorted(pairs))
        combined = _keeping_keys(as_generator(combiner, "combiner"), iter(groups))
        with user_code_errors(groups.place):
            yield from Collector("combiner", to_output=False).batches(combined)

    def group_keys(self, keys: pa.Array) -> pa.Array:
        if not self._step.group_key:
            return keys
        with user_code_errors():
            return apply_group_key(self._step.group_key, keys)

    def partition_keys(self, pairs: Pairs) -> pa.Array:
        keys = self.group_keys(pairs.keys)
        if not (partition_key := self._step.partition_key):
            return keys
        keys, codes = distinct(keys)
        with user_code_errors():
            return map_column(_on_canonical_keys(partition_key, keys), keys).take(codes)

    def group(self, sorted_pairs: Iterable[Pairs]) -> Iterator[Groups]:
        step = self._step
        if step.group_key and (step.reducer or step.partition_reducer):
            return check_group_order(super().group(sorted_pairs))
        # The identity keeps whole keys, so without a reducer a group key only picks the partition.
        return group_sorted(sorted_pairs, lambda keys: keys)

    def reduce(self, batches: Iterator[Groups], to_output: bool) -> Iterator[Pairs]:
        step = self._step
        upstream = InputGuard(batches)
        groups = GroupStream(upstream)
        with user_code_errors(groups.place, upstream):
            if self._aggregate:
                yield from self._aggregate.reduce(upstream)
            elif step.reducer:
                pairs = chain.from_iterable(starmap(as_generator(step.reducer, "reducer"), groups))
                yield from Collector("reducer", to_output).batches(pairs)
            elif step.partition_reducer:
                whole = as_generator(step.partition_reducer, "partition_reducer")(groups.expiring())
                yield from Collector("partition_reducer", to_output).batches(whole)
            else:
                yield from (batch.pairs() for batch in upstream)


def _on_canonical_keys(function: Callable[[Any], Any], keys: pa.Array) -> Callable[[Any], Any]:
    """Pass canonical keys, so that a `partition_key` of `str(key)` keeps 1 and 1.0 together."""
    return function if is_canonical(keys) else lambda key: function(canonical_key(key))


def _keeping_keys(
    combiner: Callable[..., Iterator[Any]], groups: Iterator[tuple[Any, Values]]
) -> Iterator[Any]:
    for key, values in groups:
        for pair in combiner(key, values):
            if type(pair) is not tuple or len(pair) != 2 or pair[0] is not key:
                new_key, value = as_pair(pair, "combiner")
                if encode_key(new_key) != encode_key(key):
                    raise MisuseError(
                        f"a combiner must keep its key, but it gave {reprlib.repr(new_key)}"
                    )
                pair = key, value
            yield pair
