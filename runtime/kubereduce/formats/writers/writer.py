"""What a task writes its pairs to, whatever the format."""

from collections.abc import Callable
from typing import NamedTuple

from kubereduce.columns import Pairs

# Text takes more room than the columns that it is made from.
_MAX_ROWS = 2**16
_MAX_BYTES = 2**22


class WrittenFile(NamedTuple):
    # Relative to the attempt's folder, and later to the output's.
    name: str
    size: int
    # CSV and Parquet: its columns, as a packed `RowLayout`.
    schema: str | None = None


class Writer:
    def __init__(self, write: Callable[[Pairs], object]) -> None:
        self._write = write
        # Complete once the writer's block has ended.
        self.files: list[WrittenFile] = []

    def write(self, pairs: Pairs) -> None:
        for piece in pairs.pieces(_MAX_ROWS, _MAX_BYTES):
            self._write(piece)
