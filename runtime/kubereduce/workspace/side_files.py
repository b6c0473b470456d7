"""Provide the files that a job wants in its working folder."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from kubereduce.errors import JobError
from kubereduce.spec.base import source_and_name
from kubereduce.storage import Entry, copy, join, store_for
from kubereduce.storage.json_models import Document
from kubereduce.storage.prefetch import prefetch_map
from kubereduce.workspace.archives import leaves_its_folder, unpack


class SideFile(Document):
    entry: Entry
    name: str
    is_archive: bool = False


def pin_side_files(files: list[str], archives: list[str]) -> list[SideFile]:
    """Pin the side files, each given as `PATH` or `PATH#NAME`. A file's path may be a folder."""
    pinned = [file for text in files for file in _pin(text, is_archive=False)]
    pinned += [file for text in archives for file in _pin(text, is_archive=True)]
    by_name: dict[str, SideFile] = {}
    for file in pinned:
        if by_name.setdefault(file.name, file) != file:
            raise JobError(f"two side files are named {file.name}; rename one with PATH#NAME")
    return list(by_name.values())


def fetch_side_files(files: list[SideFile], folder: Path) -> None:
    for _ in prefetch_map(lambda file: _fetch(file, folder / file.name), files):
        pass


def _pin(text: str, is_archive: bool) -> Iterator[SideFile]:
    path, name = source_and_name(text)
    name = name or path.rstrip("/").rpartition("/")[2]
    store = store_for(path)
    entry = store.stat(path)
    entries = [entry] if entry else [] if is_archive else list(store.walk(path))
    if not entries:
        raise JobError(f"the side file {path} does not exist")
    for each in entries:
        full = name if entry else join(name, each.path.removeprefix(join(path, "")))
        if leaves_its_folder(full):
            raise JobError(f"the side file name {full} leads outside the working folder")
        yield SideFile(entry=each, name=full, is_archive=is_archive)


def _fetch(file: SideFile, target: Path) -> None:
    if file.is_archive:
        with tempfile.TemporaryDirectory() as folder:
            copy(file.entry.path, f"{folder}/archive", file.entry.version)
            unpack(Path(folder, "archive"), target, file.entry.path)
    else:
        copy(file.entry.path, str(target), file.entry.version)
        # A store keeps no modes, and a side file may be a command.
        target.chmod(0o755)
