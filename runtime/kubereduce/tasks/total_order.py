"""Choosing the reducers' key ranges, by running the mapper on a sample of the step's input."""

import sys
from collections.abc import Iterator

import pyarrow as pa

from kubereduce.columns import Pairs
from kubereduce.formats.blocks import Block
from kubereduce.history import TaskResult
from kubereduce.job.bad_records import BadRecords
from kubereduce.job.handed import blocks_of
from kubereduce.job.program import Program
from kubereduce.protocol import Attempt
from kubereduce.shuffle.partition import choose_boundaries
from kubereduce.shuffle.sample import Sample
from kubereduce.storage.ahead import map_ahead
from kubereduce.tasks.handing import SAMPLE, read_handed
from kubereduce.tasks.run import TaskRun

# A block, and how many records of the input each of its own stands for.
Weighted = Iterator[tuple[Block, float]]

_KEYS_A_REDUCER = 200
_LEAST_KEYS = 50_000


def boundaries_from(samples: Weighted, program: Program, reducers: int) -> list[bytes]:
    weight = 1.0

    def blocks() -> Iterator[Block]:
        nonlocal weight
        for block, weight in samples:  # noqa: B007
            yield block

    sample = Sample(max(_LEAST_KEYS, reducers * _KEYS_A_REDUCER))
    # Bad records are for the map tasks to report.
    for pairs in filter(len, program.map(blocks(), BadRecords(sys.maxsize), to_output=False)):
        sample.add(Pairs(program.group_keys(pairs.keys), pa.repeat(float(weight), len(pairs))))
    weighted = sample.pairs()
    if not len(weighted):
        return []
    return choose_boundaries(weighted.keys, weighted.values.to_numpy(), reducers)


def handed_samples(run: TaskRun, sources: dict[Attempt, TaskResult]) -> Weighted:
    samples = map_ahead(lambda source: list(read_handed(run, source, SAMPLE)), sources, depth=4)
    for (source, result), batches in zip(sources.items(), samples, strict=True):
        for block in blocks_of(batches, f"a sample of the pairs of {source.task}"):
            yield block, result.handed_pairs / sum(map(len, batches))
