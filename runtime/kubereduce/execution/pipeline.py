"""The pipeline takes pairs through a step: map, combine, partition, sort, group and reduce.

Tasks connect it to the store. `run_job` and `validate --sample` connect it to lists.
"""

import heapq
import reprlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Literal, TypeVar

import numpy as np

from kubereduce.columns import Pairs, to_python
from kubereduce.counters import Counters, total
from kubereduce.errors import JobError
from kubereduce.execution.bad_records import BadRecords
from kubereduce.execution.program import Program
from kubereduce.formats.input.format import Block
from kubereduce.formats.input.intermediate import blocks_of
from kubereduce.job.context import context
from kubereduce.shuffle.groups import Groups
from kubereduce.shuffle.key_columns import check_keys
from kubereduce.shuffle.key_encoding import encode_key
from kubereduce.shuffle.partitioner import by_hash, by_range, split_by
from kubereduce.shuffle.sort_buffer import SortBuffer, budget_for
from kubereduce.shuffle.spill_and_merge import external_sort

# Pairs are partitioned in batches that stay in the processor's cache, yet give each reducer some.
_MIN_PARTITION_BYTES = 2**23
_PARTITION_BYTES_A_REDUCER = 2**18
_MAX_AUTO_REDUCERS = 1000
_HEAVY_KEYS = 5
_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 120

Batch = TypeVar("Batch", bound=Sized)
Rebatch = Callable[[Iterable[Pairs], int], Iterable[Pairs]]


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

    def map(self, blocks: Iterable[Block], bad: BadRecords) -> Iterator[Pairs]:
        to_output = self.is_last_step and not self.reducers
        pairs = self.program.map(self._counting("MAP_INPUT_RECORDS", blocks), bad, to_output)
        return self._counting("MAP_OUTPUT_RECORDS", pairs)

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
            combined = chain.from_iterable(map(program.combine, joined))
            batches = self._counting("COMBINE_OUTPUT_RECORDS", combined)
        for pairs in SortBuffer(batches, size):
            if self.reducers == 1 or self.boundaries == []:
                check_keys(pairs.keys)
                yield 0, pairs
            elif self.boundaries:
                partitions = by_range(program.group_keys(pairs.keys), self.boundaries)
                yield from split_by(partitions, pairs)
            else:
                yield from split_by(by_hash(program.partition_keys(pairs), self.reducers), pairs)

    def reduce(self, batches: Iterable[Pairs]) -> Iterator[Pairs]:
        """Sort and reduce one partition."""
        shuffled = self._counting("REDUCE_INPUT_RECORDS", batches, "REDUCE_SHUFFLE_BYTES")
        groups = self.program.group(external_sort(shuffled, budget_for(self.memory_bytes)))
        reduced = self.program.reduce(self._measuring(groups), self.is_last_step)
        return self._counting("REDUCE_OUTPUT_RECORDS", reduced)

    def _counting(self, name: str, batches: Iterable[Batch], size: str = "") -> Iterator[Batch]:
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


def reducers_for(program: Program, default: int | Literal["auto"], splits: float) -> int:
    """Return a step's number of reducers, given its input's size in splits."""
    reducers = default if program.reducers is None else program.reducers
    return min(max(1, round(splits)), _MAX_AUTO_REDUCERS) if reducers == "auto" else reducers


def run_in_memory(
    programs: Sequence[Program],
    reducers: int | Literal["auto"],
    blocks: Iterable[Block],
    params: Mapping[str, str],
    bad: BadRecords,
    rebatch: Rebatch | None = None,
) -> tuple[list[tuple[Any, Any]], Counters]:
    """Run a whole job in this process, and return its last pairs and its own counters."""
    counters: Counters = {}
    for number, program in enumerate(programs, 1):
        context.reset(params, counters)
        pipeline = Pipeline(program, reducers_for(program, reducers, 1), number == len(programs))
        mapped = pipeline.map(blocks, bad)
        partitions: list[list[Pairs]] = [[] for _ in range(pipeline.reducers)]
        for reducer, pairs in pipeline.partition(mapped, rebatch) if partitions else ():
            partitions[reducer].append(pairs)
            if pipeline.reducers == 1:
                # One reducer needs no partition key, but the real job may have several.
                program.partition_keys(pairs)
        parts = [list(pipeline.reduce(each)) for each in partitions] or [list(mapped)]
        counters = total([counters, context.counts])
        blocks = blocks_of(chain.from_iterable(parts), f"the pairs of step {number}")
    lists = [[pair for batch in part for pair in batch.to_tuples()] for part in parts]
    with suppress(JobError):  # The last keys may be such that they have no order.
        return list(heapq.merge(*lists, key=lambda pair: encode_key(pair[0]))), counters
    return list(chain.from_iterable(lists)), counters
