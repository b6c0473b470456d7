"""One step's pairs as the next step's records."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pyarrow as pa

from kubereduce.columns import PICKLED, Pairs, to_python
from kubereduce.columns.structs import item_names
from kubereduce.formats.blocks import Block, Unit
from kubereduce.shuffle.memory import WINDOW_BYTES, WINDOW_ROWS


@dataclass(frozen=True)
class HandedBlock(Block):
    unit: ClassVar[Unit] = "row"

    handed: Pairs

    def pairs(self) -> Pairs:
        return self.handed

    def batch(self) -> pa.RecordBatch:
        columns = [_plain(self.handed.keys), _plain(self.handed.values)]
        return pa.record_batch(columns, ["key", "value"])


def blocks_of(batches: Iterable[Pairs], name: str) -> Iterator[Block]:
    row = 0
    for batch in batches:
        for pairs in batch.pieces(WINDOW_ROWS, 2 * WINDOW_BYTES):
            yield HandedBlock(name, np.arange(row, row + len(pairs)), pairs)
            row += len(pairs)


def _plain(column: pa.Array) -> pa.Array:
    """Tuples as structs with the fields `0`, `1`, ..., and the rest as Arrow sees fit."""
    if pa.types.is_struct(column.type):
        fields = [_plain(field) for field in column.flatten()]
        return pa.StructArray.from_arrays(fields, item_names(column))
    return pa.array(to_python(column)) if column.type == PICKLED else column
