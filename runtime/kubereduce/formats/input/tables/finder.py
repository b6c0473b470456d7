"""The finder notices the tables among the files that a listing passes."""

import re
from collections.abc import Callable, Iterable, Mapping

from kubereduce.errors import JobError
from kubereduce.formats.input.file_split import Deletes, FileSplit
from kubereduce.formats.input.tables.registry import TABLE_FORMATS
from kubereduce.formats.input.tables.table import DataFile, Table
from kubereduce.storage import Entry
from kubereduce.storage.prefetch import prefetch_map

# Trino gives its data files no suffix.
_DATA_FILE = re.compile(r"/[^/.]*$|\.(parquet|orc|avro)$")


def may_be_data(path: str) -> bool:
    return bool(_DATA_FILE.search(path, path.rfind("/")))


class TableFinder:
    """Each table is read once, so that all the paths of a job see the same snapshot."""

    def __init__(self, requested: str | None) -> None:
        self._requested = requested
        self._formats = sorted(TABLE_FORMATS.values(), key=lambda each: each.name != requested)
        self._exists: dict[Table, bool] = {}
        self.opened: dict[str, Table] = {}

    def marked_by(self, path: str) -> Table | None:
        for each in self._formats:
            if each.metadata_folder in path and (table := each.marked_by(path)):
                return table
        return None

    def named_by(self, path: str) -> Table | None:
        allowed = (each for each in self._formats if self._requested in (None, each.name))
        found = (each.named_by(path, bool(self._requested)) for each in allowed)
        return next(filter(None, found), None)

    def around(self, files: Iterable[Entry], was_listed: Callable[[str], bool]) -> set[Table]:
        """Look for the tables of these files in the folders that the listing has not shown."""
        folders = {file.path.rpartition("/")[0] for file in files if may_be_data(file.path)}
        possible = {
            each(above)
            for each in self._formats
            for folder in folders
            for above in each.possible_folders(folder)
            if not was_listed(above)
        }
        unknown = [*possible - self._exists.keys()]
        self._exists.update(zip(unknown, prefetch_map(_exists, unknown), strict=True))
        return {table for table in possible if self._exists[table]}

    def by_folder(self, tables: Iterable[Table]) -> dict[str, Table]:
        ranked = sorted(tables, key=lambda table: self._formats.index(type(table)), reverse=True)
        return {table.folder: table for table in ranked}

    def open(self, table: Table) -> Table:
        if (known := self.opened.setdefault(table.folder, table)) != table:
            raise JobError(f"input.paths names two versions of {table}. Keep one of them.")
        return known


def _exists(table: Table) -> bool:
    try:
        return any(table.marked_by(file.path) == table for file in table.metadata_files())
    except JobError:  # A job may be allowed to read its input and nothing around it.
        return False


def check_whole_partitions(table: Table, chosen: list[DataFile]) -> None:
    """A partition's folder stands for the partition only if the rest of it is nowhere else."""
    folders = {file.path.rpartition("/")[0] for file in chosen}
    partitions = {file.partition for file in chosen}
    for file in table.snapshot:
        if file.partition in partitions and file.path.rpartition("/")[0] not in folders:
            raise JobError(
                f"the input has only a part of a partition of {table}: it lacks {file.path}. "
                "Give the table's own folder in input.paths, and choose the rows in the mapper."
            )


def pin_files(table: Table, files: list[DataFile], listed: Mapping[str, Entry]) -> list[FileSplit]:
    """Give the data files and their delete files the versions that they have now."""
    sizes = {d.file.path: d.file.size or None for f in files for d in f.table.deletes if d.file}
    sizes |= {file.path: file.size for file in files}
    unlisted = [path for path in sizes if path not in listed]
    found = dict(zip(unlisted, prefetch_map(table.pin, unlisted), strict=True))
    pinned = {p: table.pin(p, size, listed.get(p) or found[p]) for p, size in sizes.items()}

    def pin(deletes: Deletes) -> Deletes:
        return deletes._replace(file=deletes.file and pinned[deletes.file.path])

    return [
        FileSplit.of(pinned[file.path])._replace(
            format=table.name,
            codec="none",
            table=file.table._replace(deletes=[*map(pin, file.table.deletes)]),
        )
        for file in files
    ]
