"""A mapper reads an input split, which is a list of parts of files."""

from typing import Any, NamedTuple

from kubereduce.storage import Entry


class FileSplit(NamedTuple):
    """The plan puts every boundary between two records, so a mapper reads its range and no more."""

    path: str
    version: str
    size: int
    # These count bytes of the content, which are the file's own unless it is compressed or recoded.
    start: int = 0
    end: int | None = None
    # A format may keep any JSON data here, such as the numbers of row groups.
    payload: Any = None
    # These are set once the file's first bytes have been seen. Until then its name decides them.
    format: str | None = None
    codec: str | None = None

    @property
    def entry(self) -> Entry:
        return Entry(self.path, self.size, self.version)

    @property
    def length(self) -> int:
        return max(0, (self.size if self.end is None else self.end) - self.start)

    @property
    def is_whole(self) -> bool:
        return self.start == 0 and self.end is None

    def between(self, start: int, end: int | None) -> "FileSplit":
        return self._replace(start=start, end=end)


InputSplit = list[FileSplit]
