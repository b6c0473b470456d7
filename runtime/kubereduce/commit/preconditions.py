"""Decide whether a job may write to a folder, and which files there its commit replaces."""

from collections.abc import Iterable
from typing import NamedTuple

from kubereduce.errors import JobError
from kubereduce.formats.hive_partitioning import parse_partition
from kubereduce.spec import ONLY_INPUT, JobSpec, Output
from kubereduce.storage import Entry, join, store_for
from kubereduce.storage.prefetch import run_concurrently
from kubereduce.success import (
    BAD_RECORDS,
    CLAIMS,
    HISTORY,
    SUCCESS,
    TEMPORARY,
    Success,
    check_file,
    listed_sizes,
    read_success,
)


class Contents(NamedTuple):
    """This describes what an output folder holds."""

    success: Success | None
    # These are the earlier job's parts and bad records, by name.
    earlier: dict[str, Entry]
    # No job wrote these hidden files, so they stay.
    others: set[str]

    def by_folder(self) -> dict[str, Contents]:
        """Return what each output holds, by the start of its parts' names."""
        found = {}
        for folder, success in self.success.by_folder().items() if self.success else ():
            names = (name for name in success.files if folder + name in self.earlier)
            found[folder] = Contents(success, {n: self.earlier[folder + n] for n in names}, set())
        return found


class BusyError(JobError):
    def __init__(self, folder: str) -> None:
        super().__init__(
            f"another job is committing to {folder}. If that job is gone, "
            "`kubereduce clean` on the folder finishes or removes what it left."
        )


def success_version(folder: str) -> str | None:
    entry = store_for(folder).stat(join(folder, SUCCESS))
    return entry.version if entry else None


def check_unclaimed(folder: str, own_uid: str) -> None:
    if set(store_for(folder).children(join(folder, CLAIMS))) - {own_uid}:
        raise BusyError(folder)


def check_available(output: Output, own_uid: str) -> str | None:
    """Refuse a folder that the job may not write, and return the version of its `_SUCCESS`."""
    check_unclaimed(output.path, own_uid)
    version = success_version(output.path)
    try:
        check_free(output)
    except JobError:
        # What was seen may have been the middle of another job's commit.
        check_unclaimed(output.path, own_uid)
        if success_version(output.path) != version:
            raise BusyError(output.path) from None
        raise
    return version


def check_free(output: Output) -> Contents:
    """Refuse a folder that is in use."""
    folder = output.path
    file, files = run_concurrently(
        lambda: store_for(folder).stat(folder), lambda: _files_in(folder)
    )
    if file:
        raise JobError(f"the output {folder} is a file; output.path names a folder")
    visible = [name for name in files if name == SUCCESS or not name.startswith(("_", "."))]
    if visible and not (output.overwrite or output.append):
        advice = "to replace an earlier job's output."
        if output.partition_by:
            advice = "with output.otherPartitions: keep to replace only the partitions it writes."
        raise JobError(
            f"the output {folder} already exists. Choose another output.path, "
            f"or give the job output.overwrite {advice}"
        )
    success = read_success(folder) if files.pop(SUCCESS, None) else None
    listed = {SUCCESS, *success.files, *success.markers} if success else set()
    if foreign := [name for name in visible if name not in listed]:
        raise JobError(
            f"the output {folder} holds {min(foreign)}, which no kubereduce job wrote there. "
            "A job replaces or adds to only an earlier job's files; choose another output.path."
        )
    earlier = {
        name: entry
        for name, entry in files.items()
        if name in listed or (success and name.startswith(f"{BAD_RECORDS}/"))
    }
    return Contents(success, earlier, files.keys() - earlier.keys())


def _files_in(folder: str) -> dict[str, Entry]:
    """Leave out the jobs' scratch data and history, which may be vast."""
    store, top = store_for(folder), join(folder, "")
    children = [name for name in store.children(folder) if name not in (TEMPORARY, HISTORY)]
    # A listing for each first letter leaves those two out, and takes few requests.
    prefixes = {name if name.startswith("_") else name[0] for name in children}
    entries = (entry for prefix in prefixes for entry in store.walk(folder, prefix))
    left_out = (f"{top}{TEMPORARY}/", f"{top}{HISTORY}/")
    return {e.path.removeprefix(top): e for e in entries if not e.path.startswith(left_out)}


def kept_parts(output: Output, found: Contents, written: Iterable[str]) -> list[str]:
    """Return the earlier parts that stay, given the names of the job's own."""
    old = listed_sizes(found.success) if found.success else {}
    replaced = set() if output.append else set(map(_partition_of, written))
    others = [name for name in old if _partition_of(name) not in replaced]
    if output.other_partitions is None and not output.append:
        if folders := sorted({name.rpartition("/")[0] for name in others if _partition_of(name)}):
            raise JobError(
                f"the table {output.path} has partitions that this job does not write, such as "
                f"{folders[0]}/, {len(folders):,} in all. Set output.otherPartitions to keep "
                "to leave them as they are, or to delete to remove them."
            )
        return []
    if output.other_partitions == "delete":
        return []
    for name in others:
        if (columns := [column for column, _ in _partition_of(name)]) != output.partition_by:
            raise JobError(
                f"the table {output.path} is partitioned by {columns}, and this job by "
                f"{output.partition_by}. Change output.partitionBy, or choose another output.path."
            )
        size = found.earlier[name].size if name in found.earlier else None
        check_file(output.path, name, old[name], size)
    return others


def _partition_of(name: str) -> tuple[tuple[str, str | None], ...]:
    folder, _, file = name.rpartition("/")
    return parse_partition(folder) if file.startswith("part-") else ()


def check_not_emptied(spec: JobSpec, old: Success | None, new: Success) -> None:
    """An upstream fault often shows as an empty file, which must not wipe out a good output."""
    records = new.records_by_input or {ONLY_INPUT: new.input_records or 0}
    for name, settings in spec.all_inputs.items():
        if old and old.input_records != 0 and records.get(name) == 0 and not settings.allow_empty:
            raise JobError(
                f"the job's input{'' if spec.input else f' {name!r}'} has no usable record, so the "
                f"output {spec.output.path} was left as it was. Check the input. If an empty "
                f"result should replace it, set {spec.input_field(name)}.allowEmpty."
            )


def check_apart(folder: str, inputs: Iterable[str]) -> None:
    inside = join(store_for(folder).canonical(folder), "")
    for path in inputs:
        if store_for(path).canonical(path).startswith(inside):
            raise JobError(
                f"the output {folder} holds the job's input {path}; choose another output.path"
            )
