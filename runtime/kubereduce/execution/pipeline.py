"""The pipeline takes pairs through a step: map, combine, partition, sort, group and reduce.

Tasks connect it to the store, and `in_memory.py` connects it to lists.
"""

import reprlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Literal, NamedTuple

import numpy as np

from kubereduce import heartbeat
from kubereduce.columns import Pairs, to_python
from kubereduce.execution.bad_records import BadRecords
from kubereduce.execution.merge_join import key_types, merge_join
from kubereduce.execution.named_outputs import NamedOutputs
from kubereduce.execution.program import Program
from kubereduce.formats.input.format import Block
from kubereduce.job.context import context
from kubereduce.job.joins import KeyTypes
from kubereduce.job.step import Step
from kubereduce.shuffle.groups import Groups
from kubereduce.shuffle.key_columns import check_keys
from kubereduce.shuffle.partitioner import by_hash, by_range, split_by
from kubereduce.shuffle.sort_buffer import SortBuffer, budget_for
from kubereduce.shuffle.spill_and_merge import external_sort
from kubereduce.stopwatch import Activity, Stopwatch

# Pairs are partitioned in batches that stay in the processor's cache, yet give each reducer some.
_MIN_PARTITION_BYTES = 2**23
_PARTITION_BYTES_A_REDUCER = 2**18
_MAX_AUTO_REDUCERS = 1000
_HEAVY_KEYS = 5
_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 120

Rebatch = Callable[[Iterable[Pairs], int], Iterable[Pairs]]


class Fetch(NamedTuple):
    """These are some of a reducer's pairs, from the source of this name."""

    source: str | None
    batches: Iterable[Pairs]
    # The last of a reducer's fetches have this, and are read before the others.
    goes_first: bool = True


@dataclass
class Pipeline:
    program: Program
    reducers: int
    is_last_step: bool
    memory_bytes: int = 2**30
    # For a total order, these are the least encoded keys of all partitions but the first.
    boundaries: list[bytes] | None = None
    counters: Counter[str] = field(default_factory=Counter)
    # These are the largest groups' keys and sizes, by which a report can explain skew.
    heaviest_keys: list[tuple[str, int]] = field(default_factory=list)
    # For a join, these are the types of the mapper's keys.
    key_types: KeyTypes = field(default_factory=dict)
    stopwatch: Stopwatch = field(default_factory=Stopwatch)
    # This counts the values that have gone to the reducer.
    grouped_values: int = 0

    def map(self, blocks: Iterable[Block], bad: BadRecords) -> Iterator[Pairs]:
        to_output = self.is_last_step and not self.reducers
        blocks = self._counting("MAP_INPUT_RECORDS", self.stopwatch.timed(Activity.READING, blocks))
        pairs = self.program.map(_watched(blocks), bad, to_output)
        return self._counting("MAP_OUTPUT_RECORDS", self.stopwatch.timed(Activity.CODE, pairs))

    def partition(
        self, batches: Iterable[Pairs], rebatch: Rebatch | None = None
    ) -> Iterator[tuple[int, Pairs]]:
        """Combine a mapper's pairs, and yield them with the numbers of their reducers."""
        budget, program = budget_for(self.memory_bytes), self.program
        size = min(
            budget // 4, max(_MIN_PARTITION_BYTES, self.reducers * _PARTITION_BYTES_A_REDUCER)
        )
        if program.combines:
            given = self._counting("COMBINE_INPUT_RECORDS", batches)
            joined = (rebatch or program.combiner_batches)(given, budget - size)
            timed = partial(self.stopwatch.timed, Activity.CODE)
            combined = chain.from_iterable(map(timed, map(self._combine, joined)))
            batches = self._counting("COMBINE_OUTPUT_RECORDS", combined)
        for pairs in SortBuffer(batches, size):
            if program.join:
                self.key_types |= key_types(pairs.keys)
            if self.reducers == 1 or self.boundaries == []:
                check_keys(pairs.keys)
                yield 0, pairs
            elif self.boundaries:
                partitions = by_range(program.group_keys(pairs.keys), self.boundaries)
                yield from split_by(partitions, pairs)
            else:
                yield from split_by(by_hash(program.partition_keys(pairs), self.reducers), pairs)

    def reduce(self, fetches: Sequence[Fetch]) -> Iterator[Pairs]:
        """Sort and reduce one partition, given its pairs in the order of the input."""
        budget = budget_for(self.memory_bytes)

        def shuffled(chosen: Iterable[Fetch]) -> Iterator[Pairs]:
            batches = chain.from_iterable(each.batches for each in chosen)
            return self._counting("REDUCE_INPUT_RECORDS", batches, "REDUCE_SHUFFLE_BYTES")

        def groups(chosen: Sequence[Fetch], budget: int) -> Iterator[Groups]:
            first = shuffled(each for each in chosen if each.goes_first)
            earlier = shuffled(each for each in chosen if not each.goes_first)
            with self.stopwatch.timing(Activity.SHUFFLE):
                grouped = self.program.group(external_sort(first, budget, earlier))
            return self.stopwatch.timed(Activity.SHUFFLE, self._measuring(grouped))

        if join := self.program.join:
            sides = ([each for each in fetches if each.source == side] for side in join.sides)
            reduced = merge_join(join, *(map(Groups.pairs, groups(s, budget // 2)) for s in sides))
        else:
            whole = groups(fetches, budget)
            reduced = self.program.reduce(whole, self.is_last_step)
        return self._counting("REDUCE_OUTPUT_RECORDS", self.stopwatch.timed(Activity.CODE, reduced))

    def _combine(self, pairs: Pairs) -> Iterator[Pairs]:
        outputs = context.outputs or NamedOutputs(())
        outputs.is_in_combiner = True
        yield from self.program.combine(pairs)
        outputs.is_in_combiner = False

    def _counting[Batch: Sized](
        self, name: str, batches: Iterable[Batch], size: str = ""
    ) -> Iterator[Batch]:
        self.counters[name] += 0
        for batch in batches:
            self.counters[name] += len(batch)
            if size and isinstance(batch, Pairs):
                self.counters[size] += batch.nbytes
            yield batch

    def _measuring(self, batches: Iterator[Groups]) -> Iterator[Groups]:
        last_size, heaviest = 0, self.heaviest_keys
        for groups in batches:
            sizes = groups.sizes
            self.grouped_values += len(groups.values)
            if groups.continued:
                sizes[0] += last_size
            last_size = sizes[-1]
            self.counters["REDUCE_INPUT_GROUPS"] += len(sizes) - int(groups.continued)
            if sizes.max() > (heaviest[-1][1] if len(heaviest) == _HEAVY_KEYS else 0):
                rows = np.argsort(-sizes, kind="stable")[:_HEAVY_KEYS]
                names = map(_SHORT.repr, to_python(groups.keys.take(rows)))
                known = dict(heaviest) | dict(zip(names, sizes[rows].tolist(), strict=True))
                heaviest[:] = sorted(known.items(), key=lambda item: -item[1])[:_HEAVY_KEYS]
            yield groups


def _watched(blocks: Iterable[Block]) -> Iterator[Block]:
    """A block counts as unread until the next is taken, unless the mapper's loop tells more."""
    for block in blocks:
        heartbeat.watch("records", range(len(block)))
        yield block
        heartbeat.watch("records", ())


def reducers_for(step: Step, default: int | Literal["auto"], splits: float) -> int:
    """Return a step's number of reducers, given its input's size in splits."""
    reducers = default if step.reducers is None else step.reducers
    return min(max(1, round(splits)), _MAX_AUTO_REDUCERS) if reducers == "auto" else reducers
