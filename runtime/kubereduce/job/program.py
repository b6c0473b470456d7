"""One step of a job as the tasks see it, whether it is written in Python or as commands."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator

import pyarrow as pa

from kubereduce.columns import Pairs
from kubereduce.formats.blocks import Block
from kubereduce.job.bad_records import BadRecords
from kubereduce.shuffle.groups import Groups, group_sorted
from kubereduce.shuffle.memory import Loads


class Program(ABC):
    # Whether `combine` does anything.
    combines = False

    @abstractmethod
    def map(self, blocks: Iterator[Block], bad: BadRecords, to_output: bool) -> Iterator[Pairs]:
        """With `to_output` the pairs go straight to the parts, and otherwise to other tasks."""

    @abstractmethod
    def combine(self, pairs: Pairs) -> Iterator[Pairs]: ...

    def loads(self, batches: Iterable[Pairs], budget: int) -> Iterator[Pairs]:
        """What `combine` is to be given."""
        return Loads(batches, budget)

    def group_keys(self, keys: pa.Array) -> pa.Array:
        """For each key, the key of its group."""
        return keys

    @abstractmethod
    def partition_keys(self, pairs: Pairs) -> pa.Array:
        """For each pair, the key whose hash decides its reducer."""

    @abstractmethod
    def reduce(self, windows: Iterator[Groups], to_output: bool) -> Iterator[Pairs]: ...

    def windows(self, sorted_pairs: Iterable[Pairs]) -> Iterator[Groups]:
        """What `reduce` is to be given."""
        return group_sorted(sorted_pairs, self.group_keys)
