"""List the files that a job reads, in order."""

import re
from collections.abc import Iterator
from functools import cache

from kubereduce import limits
from kubereduce.errors import JobError
from kubereduce.formats.input.earlier_outputs import output_at, table_folders, verify_outputs
from kubereduce.formats.input.file_split import FileSplit
from kubereduce.formats.input.globs import (
    WILDCARD,
    Pattern,
    choices,
    enclosing,
    exclusion,
    fixed_folder,
    patterns_of,
    required_choices,
    walk,
)
from kubereduce.formats.input.tables.finder import (
    TableFinder,
    check_whole_partitions,
    may_be_data,
    pin_files,
)
from kubereduce.formats.input.tables.table import Table
from kubereduce.prefixes import shared_length
from kubereduce.spec import Input
from kubereduce.storage import Entry, store_for
from kubereduce.storage.prefetch import prefetch_map
from kubereduce.storage.store import ArchivedEntry
from kubereduce.success import (
    CLAIMS,
    SUCCESS,
)

_FOLDER_MARKERS = ("/", "_$folder$")


def list_inputs(settings: Input) -> list[FileSplit]:
    """Return the files of each path in turn, sorted by name. A table has those of its snapshot.

    A file is listed once, also if links give it several names. It then has its most direct name.
    """
    return _list(settings, TableFinder(settings.format))


def files_to_copy(settings: Input) -> list[Entry]:
    """Return all that a job needs to read this input elsewhere, with the tables' metadata."""
    files = _list(settings, finder := TableFinder(settings.format))
    in_tables = [file.entry for file in files if file.table]
    in_tables += [d.file for file in files if file.table for d in file.table.deletes if d.file]
    in_tables += [file for table in finder.opened.values() for file in table.metadata]
    for file in in_tables:
        if enclosing(file.path, finder.opened) is None:
            raise JobError(
                f"{file.path} lies outside the folder of its table, so a copy of the table would "
                "not find it. Write the table to the cluster's store, or run the job locally."
            )
    return [*dict.fromkeys([file.entry for file in files] + in_tables)]


def _list(settings: Input, finder: TableFinder) -> list[FileSplit]:
    files: dict[str, FileSplit] = {}
    lister = _Lister(settings, finder)
    for path in settings.paths:
        for entry in lister.files_of(path):
            real = store_for(entry.path).canonical(entry.path)
            known = files.setdefault(real, entry)
            if known != entry and _shared_end(entry.path, real) > _shared_end(known.path, real):
                del files[real]
                files[real] = entry
        _check_count(len(files))
    linked = {real: file for real, file in files.items() if real != file.path and not file.table}
    targets = (file.entry._replace(path=real) for real, file in linked.items())
    for table in finder.around(targets, was_listed=lambda folder: False):
        link = next(file for real, file in linked.items() if real.startswith(f"{table.folder}/"))
        raise JobError(
            f"{link.path} leads through a link into {table}, whose snapshot may not hold it. "
            "Put the table's own path in input.paths, or leave the link out with input.exclude."
        )
    return list(files.values())


class _Lister:
    def __init__(self, settings: Input, finder: TableFinder) -> None:
        self._settings = settings
        self._finder = finder
        # These patterns led to a table, and to none of its data files.
        self._without_data: dict[Pattern, Table] = {}
        self._archived: set[str] = set()
        self._excludes = exclusion(settings)
        self._output_at = cache(output_at)

    def _is_excluded(self, path: str, root: str) -> bool:
        if not path.startswith(root):  # A table's data files may lie anywhere.
            root = path[: shared_length(path, root)].rpartition("/")[0]
        return self._excludes(path, root)

    def files_of(self, path: str) -> list[FileSplit]:
        root, files = fixed_folder(path), {}
        for entry in self._find(path, root):
            if not self._is_excluded(entry.path, root):
                _check_name(entry.path)
                files[entry.path] = entry
                _check_count(len(files))
        if not files:
            self._check_may_be_empty(path)
        # A listing does not say whether an archived file was restored. A read fails if it was not.
        archived = sorted(self._archived & files.keys())
        list(prefetch_map(lambda name: store_for(name).read(name, 0, 1), archived))
        return [files[name] for name in sorted(files)]

    def _find(self, path: str, root: str) -> Iterator[FileSplit]:
        """A name that exists is taken as it is, so a `[` in it is no wildcard."""
        if files := self._search(Pattern(path.rstrip("/")), root, not path.endswith("/")):
            yield from files
        elif WILDCARD.search(path):
            for glob in required_choices(path):
                patterns = map(Pattern.of, choices(glob))
                files = [file for each in patterns for file in self._search(each, root, True)]
                if not files and glob != path:
                    self._check_may_be_empty(glob)
                yield from files

    def _search(self, pattern: Pattern, root: str, may_be_a_file: bool) -> list[FileSplit]:
        file = may_be_a_file and not pattern.globs and store_for(root).stat(pattern.root)
        if file and (named := self._finder.named_by(file.path)):
            return self._table_files(named, pattern, root, {}, is_whole=True)
        folders = {*table_folders(pattern.root.rpartition("/")[0] if file else pattern.root)}
        files = [file] if file else []
        passed: set[str] = set()
        marked: set[Table] = set()
        for entry in () if file else walk(pattern.root, pattern.globs, passed):
            if (table := self._finder.marked_by(entry.path)) and table.folder.startswith(
                pattern.root
            ):
                marked.add(table)
            # A claim, or a `_SUCCESS` that is not empty, shows its folder to be an output.
            folder = entry.path.partition(f"/{CLAIMS}/")[0]
            folder = folder.removesuffix(f"/{SUCCESS}") if entry.size else folder
            if folder != entry.path and pattern.matches(folder, or_below=True):
                folders.add(folder)
            if pattern.matches(entry.path) and not entry.path.endswith(_FOLDER_MARKERS):
                files.append(entry)
                _check_count(0 if self._settings.exclude else len(files))
        self._archived |= {each.path for each in files if isinstance(each, ArchivedEntry)}

        def was_listed(folder: str) -> bool:
            return len(folder) >= len(pattern.root) and folder not in passed

        tables = self._finder.by_folder(marked | self._finder.around(files, was_listed))
        files, in_tables = self._apply_snapshots(tables, files, pattern, root)

        def is_wanted(path: str) -> bool:
            is_plain = not tables or enclosing(path, self._finder.opened) is None
            return is_plain and pattern.matches(path) and not self._is_excluded(path, root)

        wanted = [
            f for f in folders | passed if len(f) <= len(root) or not self._is_excluded(f, root)
        ]
        found = zip(wanted, prefetch_map(self._output_at, wanted), strict=True)
        verify_outputs({folder: each for folder, each in found if each}, files, is_wanted)
        return [*map(FileSplit.of, files), *in_tables]

    def _apply_snapshots(
        self, tables: dict[str, Table], files: list[Entry], pattern: Pattern, root: str
    ) -> tuple[list[Entry], list[FileSplit]]:
        """Return the files that are in no table, and what the snapshots have for the others."""
        if not tables:
            return files, []
        listed: dict[str | None, dict[str, Entry]] = {folder: {} for folder in [None, *tables]}
        for file in files:
            if not self._is_excluded(file.path, root):
                listed[enclosing(file.path, tables)][file.path] = file
        plain, pinned = [*listed[None].values()], []
        for folder, table in tables.items():
            # A pattern that would match any data file asks for the table, wherever its files are.
            anywhere = [f"{folder}/\0.parquet", f"{folder}/\0/\0.parquet"]
            is_whole = all(map(pattern.matches, anywhere))
            if is_whole and self._is_excluded(anywhere[0], root):
                continue
            if is_whole or any(map(may_be_data, listed[folder])):
                pinned += self._table_files(table, pattern, root, listed[folder], is_whole)
            else:
                plain += listed[folder].values()
        return plain, pinned

    def _table_files(
        self, table: Table, pattern: Pattern, root: str, listed: dict[str, Entry], is_whole: bool
    ) -> list[FileSplit]:
        table = self._finder.open(table)
        files = [file for file in table.snapshot if is_whole or pattern.matches(file.path)]
        if not is_whole and pattern.root not in listed:
            check_whole_partitions(table, files)
        if not files:
            self._without_data[pattern] = table
        kept = [file for file in files if not self._is_excluded(file.path, root)]
        return pin_files(table, kept, listed)

    def _check_may_be_empty(self, path: str) -> None:
        for table in filter(None, map(self._without_data.get, patterns_of(path))):
            if self._settings.allow_empty or not table.snapshot:
                return
            raise JobError(
                f"input {path} matches no file in the current snapshot of {table}. Check "
                "input.paths. If it is right for it to match nothing, set input.allowEmpty."
            )
        # A job that partitions no rows leaves only its `_SUCCESS`, which is an empty input.
        output = self._output_at(path.rstrip("/"))
        if not (self._settings.allow_empty or (output and not output.files)):
            raise JobError(
                f"input {path} matches no file. Check input.paths"
                f"{' and input.exclude' if self._settings.exclude else ''}; names that start with "
                "_ or . are skipped. If it is right for it to match nothing, set input.allowEmpty."
            )


def _shared_end(path: str, other: str) -> int:
    return shared_length(path[::-1], other[::-1])


def _check_name(path: str) -> None:
    if not path.isascii() and re.search("[\udc80-\udcff]", path):
        raise JobError(f"the name of {path!a} is not UTF-8. Rename it, or use input.exclude.")


def _check_count(files: int) -> None:
    if files > limits.MAX_INPUT_FILES:
        raise JobError(
            f"the input has more than {limits.MAX_INPUT_FILES:,} files. "
            "Narrow input.paths, or share the files among several jobs."
        )
