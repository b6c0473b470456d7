"""A piece is the part of one file that one mapper reads; a split is all that the mapper reads."""

from typing import NamedTuple


class Piece(NamedTuple):
    """The plan puts every cut between two records, so a mapper reads its range and no more."""

    path: str
    version: str
    size: int
    # Bytes of the content, which are the file's own unless it is compressed or transcoded.
    start: int = 0
    end: int | None = None
    # Parquet: the first row group and the one after the last. The range then only tells the size.
    row_groups: tuple[int, int] | None = None

    @property
    def length(self) -> int:
        return max(0, (self.size if self.end is None else self.end) - self.start)

    @property
    def is_whole(self) -> bool:
        return self.start == 0 and self.end is None

    def between(self, start: int, end: int | None) -> "Piece":
        return self._replace(start=start, end=end)


Split = list[Piece]
