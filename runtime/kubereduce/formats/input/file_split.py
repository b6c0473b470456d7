"""A mapper reads an input split, which is a list of parts of files."""

from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, WrapSerializer

from kubereduce.storage import Entry


class Deletes(NamedTuple):
    """This says where to find the numbers of some deleted rows of a table's data file."""

    file: Entry | None = None
    # A deletion vector is these bytes of the file, or else is here in Base64.
    start: int = 0
    end: int = 0
    inline: str = ""
    # A position delete file has this name for the data file.
    data_file: str = ""


class TableFile(NamedTuple):
    """A mapper needs this to make a table's rows of those in one of its data files."""

    # These are the packed schema and the partition values as text, as in `tables/schema.py`.
    schema: str
    constants: dict[str, str | None]
    deletes: list[Deletes]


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
    table: TableFile | None = None

    @classmethod
    def of(cls, file: Entry) -> FileSplit:
        return cls(file.path, file.version, file.size)

    @property
    def entry(self) -> Entry:
        return Entry(self.path, self.size, self.version)

    @property
    def length(self) -> int:
        return max(0, (self.size if self.end is None else self.end) - self.start)

    @property
    def is_whole(self) -> bool:
        return self.start == 0 and self.end is None

    def between(self, start: int, end: int | None) -> FileSplit:
        return self._replace(start=start, end=end)


def _without_repeats(files: list[FileSplit], serialize: Any) -> Any:
    """A split may have thousands of files of one table, so only the first keeps the schema."""
    short, last = [], None
    for file in files:
        if table := file.table:
            file = file._replace(table=table._replace(schema="")) if table.schema == last else file
            last = table.schema
        short.append(file)
    return serialize(short)


def _with_repeats(files: list[FileSplit]) -> list[FileSplit]:
    last = ""
    for at, file in enumerate(files):
        if file.table:
            last = file.table.schema or last
            files[at] = file._replace(table=file.table._replace(schema=last))
    return files


InputSplit = Annotated[
    list[FileSplit], WrapSerializer(_without_repeats), AfterValidator(_with_repeats)
]
