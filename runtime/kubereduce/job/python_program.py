"""A `Step` of Python functions as a program."""

import reprlib
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, starmap
from typing import Any

import pyarrow as pa

from kubereduce.columns import Pairs, map_column
from kubereduce.errors import MisuseError
from kubereduce.formats.blocks import Block
from kubereduce.job import group_key
from kubereduce.job.aggregates import Aggregate
from kubereduce.job.bad_records import BadRecords
from kubereduce.job.blame import Upstream, blaming_the_job
from kubereduce.job.collect import Collector
from kubereduce.job.mapping import Mapping
from kubereduce.job.program import Program
from kubereduce.job.step import Step
from kubereduce.job.values import GroupStream, Values
from kubereduce.job.yielded import as_generator, as_pair
from kubereduce.shuffle.groups import Groups, group_sorted, group_unsorted
from kubereduce.shuffle.key_columns import distinct, has_one_spelling
from kubereduce.shuffle.keys import encode_key, plainest_spelling
from kubereduce.shuffle.memory import coded_loads


class PythonProgram(Program):
    def __init__(self, step: Step) -> None:
        self._step = step
        self._aggregate = step.reducer if isinstance(step.reducer, Aggregate) else None
        self.combines = bool(step.combiner or self._aggregate)

    def map(self, blocks: Iterator[Block], bad: BadRecords, to_output: bool) -> Iterator[Pairs]:
        return Mapping(blocks, bad, to_output).run(self._step)

    def loads(self, batches: Iterable[Pairs], budget: int) -> Iterator[Pairs]:
        return coded_loads(batches, budget)

    def combine(self, pairs: Pairs) -> Iterator[Pairs]:
        combiner = self._aggregate or self._step.combiner
        assert combiner
        if isinstance(combiner, Aggregate):
            with blaming_the_job():
                yield combiner.combine(pairs)
            return
        groups = GroupStream(group_unsorted(pairs))
        combined = _keeping_keys(as_generator(combiner, "combiner"), iter(groups))
        with blaming_the_job(groups.place):
            yield from Collector("combiner", to_output=False).batches(combined)

    def group_keys(self, keys: pa.Array) -> pa.Array:
        if not self._step.group_key:
            return keys
        with blaming_the_job():
            return group_key.group_keys(self._step.group_key, keys)

    def partition_keys(self, pairs: Pairs) -> pa.Array:
        keys = self.group_keys(pairs.keys)
        if not (partition_key := self._step.partition_key):
            return keys
        keys, codes = distinct(keys)
        with blaming_the_job():
            return map_column(_in_one_spelling(partition_key, keys), keys).take(codes)

    def windows(self, sorted_pairs: Iterable[Pairs]) -> Iterator[Groups]:
        step = self._step
        if step.group_key and (step.reducer or step.partition_reducer):
            return group_key.each_once(super().windows(sorted_pairs))
        # The identity keeps whole keys, so without a reducer a group key only picks the partition.
        return group_sorted(sorted_pairs, lambda keys: keys)

    def reduce(self, windows: Iterator[Groups], to_output: bool) -> Iterator[Pairs]:
        step = self._step
        upstream = Upstream(windows)
        groups = GroupStream(upstream)
        with blaming_the_job(groups.place, upstream):
            if self._aggregate:
                yield from self._aggregate.reduce(upstream)
            elif step.reducer:
                pairs = chain.from_iterable(starmap(as_generator(step.reducer, "reducer"), groups))
                yield from Collector("reducer", to_output).batches(pairs)
            elif step.partition_reducer:
                whole = as_generator(step.partition_reducer, "partition_reducer")(groups.expiring())
                yield from Collector("partition_reducer", to_output).batches(whole)
            else:
                yield from (window.pairs() for window in upstream)


def _in_one_spelling(function: Callable[[Any], Any], keys: pa.Array) -> Callable[[Any], Any]:
    """Otherwise a `partition_key` of `str(key)` would send 1 and 1.0 to different reducers."""
    return function if has_one_spelling(keys) else lambda key: function(plainest_spelling(key))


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
