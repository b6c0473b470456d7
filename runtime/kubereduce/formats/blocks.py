"""What record readers give: blocks of records, and the records that they could not read."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

import pyarrow as pa

from kubereduce.arrays import Indexes
from kubereduce.columns import Pairs, from_arrow, to_python

Unit = Literal["byte", "row"]


class BadRecord(NamedTuple):
    path: str
    position: int
    unit: Unit
    error: str
    text: str


SetAside = Callable[[BadRecord], None]


@dataclass(frozen=True)
class Block(ABC):
    """Some records of one file, in each form that a job may want them."""

    unit: ClassVar[Unit] = "byte"

    path: str
    positions: Indexes

    def __len__(self) -> int:
        return len(self.positions)

    def position(self, index: int) -> int:
        return int(self.positions[index])

    def records(self) -> tuple[list[Any], list[Any]]:
        pairs = self.pairs()
        return to_python(pairs.keys), to_python(pairs.values)

    @abstractmethod
    def pairs(self) -> Pairs: ...

    @abstractmethod
    def batch(self) -> pa.RecordBatch: ...


@dataclass(frozen=True)
class PairBlock(Block):
    """Records that are a key and a value, each of one column."""

    columns: pa.RecordBatch

    def pairs(self) -> Pairs:
        return Pairs(*self.columns.columns)

    def batch(self) -> pa.RecordBatch:
        return self.columns


@dataclass(frozen=True)
class RowBlock(Block):
    """Rows of named columns, keyed by their positions."""

    columns: pa.RecordBatch

    def pairs(self) -> Pairs:
        return Pairs(pa.array(self.positions), from_arrow(self.columns.to_struct_array()))

    def batch(self) -> pa.RecordBatch:
        return self.columns
