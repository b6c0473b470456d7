"""When a job may write to a folder."""

import os
from collections.abc import Iterable
from typing import NamedTuple

from kubereduce.errors import JobError
from kubereduce.output.layout import BAD_RECORDS, CLAIMS, HISTORY, SUCCESS, TEMPORARY
from kubereduce.output.success import read_success
from kubereduce.storage import is_remote, join, store_for
from kubereduce.storage.ahead import together


class Contents(NamedTuple):
    """The files in an output folder, but for `_SUCCESS`."""

    # An earlier job's, which a commit replaces.
    earlier: set[str]
    others: set[str]


def success_version(folder: str) -> str | None:
    entry = store_for(folder).stat(join(folder, SUCCESS))
    return entry.version if entry else None


def check_unclaimed(folder: str, own_uid: str) -> None:
    if set(store_for(folder).children(join(folder, CLAIMS))) - {own_uid}:
        raise JobError(
            f"another job is committing to {folder}. If that job is gone, "
            "`kubereduce clean` on the folder finishes or removes what it left."
        )


def check_free(folder: str, overwrite: bool) -> Contents:
    """Refuse a folder that is in use."""
    file, names = together(lambda: store_for(folder).stat(folder), lambda: _files_in(folder))
    if file:
        raise JobError(f"the output {folder} is a file; output.path names a folder")
    visible = [name for name in names if name == SUCCESS or not name.startswith(("_", "."))]
    if visible and not overwrite:
        raise JobError(
            f"the output {folder} already exists. Choose another output.path, "
            "or set output.overwrite to replace an earlier job's output."
        )
    success = read_success(folder) if SUCCESS in names else None
    listed = {SUCCESS, *success.files} if success else set()
    if foreign := [name for name in visible if name not in listed]:
        raise JobError(
            f"the output {folder} holds {min(foreign)}, which no kubereduce job wrote there. "
            "output.overwrite replaces only an earlier job's files; choose another output.path."
        )
    files = set(names) - {SUCCESS}
    bad_records = {name for name in files if success and name.startswith(f"{BAD_RECORDS}/")}
    others = files - listed - bad_records
    return Contents(earlier=files - others, others=others)


def _files_in(folder: str) -> list[str]:
    """All but the jobs' scratch data and history, which may be vast."""
    store, top = store_for(folder), join(folder, "")
    children = [name for name in store.children(folder) if name not in (TEMPORARY, HISTORY)]
    # A listing for each first letter leaves those two out, and takes few requests.
    prefixes = {name if name.startswith("_") else name[0] for name in children}
    paths = {entry.path for prefix in prefixes for entry in store.walk(folder, prefix)}
    names = (path.removeprefix(top) for path in paths)
    return sorted(name for name in names if not name.startswith((f"{TEMPORARY}/", f"{HISTORY}/")))


def check_apart(folder: str, inputs: Iterable[str]) -> None:
    inside = join(_canonical(folder), "")
    for path in inputs:
        if _canonical(path).startswith(inside):
            raise JobError(
                f"the output {folder} holds the job's input {path}; choose another output.path"
            )


def _canonical(path: str) -> str:
    return path if is_remote(path) else os.path.realpath(path)
