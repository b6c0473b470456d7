"""A table format turns a table's metadata into the data files of its current snapshot."""

import re
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from importlib.util import find_spec
from typing import ClassVar, NamedTuple, Self

from kubereduce.errors import JobError, KubereduceError, disk_full_reason
from kubereduce.formats.input.file_split import TableFile
from kubereduce.storage import ALIASES, Entry, scheme_of, store_for


class DataFile(NamedTuple):
    path: str
    size: int
    # This is equal for all the files of one partition.
    partition: Hashable
    table: TableFile


@dataclass(frozen=True)
class Table(ABC):
    """A format must define `data_files`, and reach its metadata only through our stores."""

    # This is the value of `input.format`, and the name of the extra that installs `libraries`.
    name: ClassVar[str]
    title: ClassVar[str]
    libraries: ClassVar[tuple[str, ...]]
    # A folder is a table if it has this subfolder, with a file whose name matches `marker`.
    metadata_folder: ClassVar[str]
    marker: ClassVar[re.Pattern[str]]

    folder: str
    # The job may name the metadata file of one version in place of the folder.
    version_file: str | None = None
    # The snapshot was read from these files, so a copy of the table needs them too.
    metadata: list[Entry] = field(default_factory=list, compare=False)

    def __str__(self) -> str:
        return f"the {self.title} table {self.folder}"

    @abstractmethod
    def data_files(self) -> Iterator[DataFile]:
        """Yield the files of the current snapshot, or refuse a feature that we cannot apply."""

    @classmethod
    @abstractmethod
    def possible_folders(cls, folder: str) -> Iterator[str]:
        """Yield where a table may be that keeps data files in this folder."""

    @classmethod
    def named_by(cls, path: str, is_requested: bool) -> Self | None:
        """Return the table that this one file stands for, if the format has such files."""
        return None

    @classmethod
    def marked_by(cls, path: str) -> Self | None:
        folder, found, name = path.rpartition(f"/{cls.metadata_folder}/")
        return cls(folder) if found and cls.marker.fullmatch(name) else None

    def metadata_files(self) -> Iterator[Entry]:
        return store_for(self.folder).walk(f"{self.folder}/{self.metadata_folder}")

    @cached_property
    def snapshot(self) -> list[DataFile]:
        if missing := [name for name in self.libraries if not find_spec(name)]:
            raise JobError(
                f"reading {self} needs the package {missing[0]}. "
                f"Install it with: pip install 'kubereduce[{self.name}]'"
            )
        with self.naming_damage(f"{self.folder}/{self.metadata_folder}"):
            return sorted(self.data_files(), key=lambda file: file.path)

    def pin(self, path: str, size: int | None = None, listed: Entry | None = None) -> Entry:
        """Return the present version of a file that the metadata names."""
        if not (entry := listed or store_for(path).stat(path)):
            raise self.damaged(path, "it does not exist")
        if size not in (None, entry.size):
            raise self.damaged(path, f"it has {entry.size:,} bytes in place of {size:,}")
        return entry

    def read(self, file: Entry) -> bytes:
        self.metadata.append(file)
        return store_for(file.path).read(file.path, version=file.version)

    def external(self, uri: str) -> str:
        """Return our path for an absolute URI, which must be in the table's own store."""
        path = plain_path(uri)
        if not path.startswith(scheme_of(self.folder) or "/"):
            raise self.unsupported(f"a file in another store, {uri}", "Copy the table whole")
        return path

    def unsupported(self, feature: str, advice: str = "Export its rows as Parquet") -> JobError:
        return JobError(f"{self} has {feature}, which kubereduce does not read. {advice}.")

    def damaged(self, path: str, cause: object) -> JobError:
        return JobError(f"{self} needs {path}, which cannot be read ({cause}). Restore it.")

    @contextmanager
    def naming_damage(self, path: str) -> Iterator[None]:
        """The libraries raise errors of any class for a damaged file."""
        try:
            yield
        except Exception as error:
            if isinstance(error, KubereduceError | MemoryError) or disk_full_reason(error):
                raise
            raise self.damaged(path, " ".join(str(error).split())[:400] or repr(error)) from None


def plain_path(uri: str) -> str:
    """Spell `file:///a` as `/a`, and `s3a://b` as `s3://b`."""
    alias = next(filter(uri.startswith, ALIASES), None)
    return ALIASES[alias] + uri[len(alias) :] if alias else re.sub("^file:(//)?(?=/)", "", uri)
