"""The committer moves a job's parts into its output folder, in steps that can be run again.

A job first claims the folder, and withdraws if anyone else has. Once it is sure of being alone it
writes a journal of all it will do. From then on the commit is decided: whoever finds the journal,
be it the next attempt or a cleanup, carries it out.

An attempt may freeze at any point and wake after a later job has committed, so it is fenced:

- On disk it holds a lock, and nobody else can commit or clean up meanwhile.
- Before it deletes or writes an object, it checks that object's version and then that its journal
  is still there. The request is conditional on that version, where the store allows.
- Whoever finishes a commit deletes the staged files before the claim, so a late copy has no source.
"""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from pathlib import PurePosixPath

from kubereduce.commit.paths import JobPaths
from kubereduce.commit.preconditions import (
    BusyError,
    Contents,
    check_free,
    check_not_emptied,
    check_unclaimed,
    kept_parts,
    success_version,
)
from kubereduce.commit.scratch import check_open, close, delete_scratch, is_closed, prune_scratch
from kubereduce.errors import ChangedObjectError, JobError, KubereduceError, MissingObjectError
from kubereduce.formats.output.part_files import Part, staged_path
from kubereduce.spec import Output
from kubereduce.storage import copy, join
from kubereduce.storage.json_models import Document, load_if_present, save, to_bytes
from kubereduce.storage.lock import LockedError
from kubereduce.storage.prefetch import prefetch_map, run_concurrently
from kubereduce.success import BAD_RECORDS, SUCCESS, Success

# This is not `.jsonl`, so that a glob for an output's JSON Lines parts matches nothing else.
BAD_RECORDS_SUFFIX = ".ndjson"
_DELETED_AT_ONCE = 1000


class Journal(Document):
    moves: list[Part]
    # These earlier files are deleted, since nothing replaces them.
    stale: list[str]
    # These are the versions of all the earlier files that do not stay.
    versions: dict[str, str] = {}
    success: Success
    replaces: str | None


class LostFileError(JobError):
    def __init__(self, source: str) -> None:
        super().__init__(f"{source} is missing or damaged, so the output cannot be committed")
        self.path = source


class _OvertakenError(JobError):
    def __init__(self, paths: JobPaths) -> None:
        super().__init__(f"another job wrote {paths.output} while this one ran")


def publish(
    paths: JobPaths,
    output: Output,
    moves: list[Part],
    success: Success,
    replaces: str | None,
    allow_empty: bool,
) -> None:
    """Commit these files. `replaces` is the version that `_SUCCESS` had when the job began."""
    with _locked(paths):
        try:
            check_open(paths)
            _claim(paths, replaces)
            journal = _decide(paths, output, moves, success, replaces, allow_empty)
            # If there is no room for `_SUCCESS`, that must show while the old output is whole.
            paths.store.write(paths.reserved_space, to_bytes(journal.success, 2))
        except JobError:
            # An attempt that was given up for lost may get here after its successor.
            if _resume(paths):
                return
            paths.store.delete([paths.claim])
            raise
        save(paths.journal, journal)
        # A cleanup closes the job and then looks for a journal, so one of us sees the other.
        if not (is_closed(paths) and paths.has_committed()):
            check_open(paths)
        _carry_out(paths, journal)


def resume(paths: JobPaths) -> bool:
    """Finish the job's commit if it was decided, and say whether it was."""
    if not (paths.has_committed() or paths.store.stat(paths.journal)):
        return False
    with _locked(paths):
        return _resume(paths)


def clean_up(paths: JobPaths) -> None:
    """Leave no scratch data of a job that will not go on, and no half-replaced output."""
    with _locked(paths) if paths.store.stat(paths.claim) else nullcontext():
        close(paths)
        with suppress(LostFileError, _OvertakenError):
            if paths.store.stat(paths.claim):
                _resume(paths)
        _release(paths)
        delete_scratch(paths)


@contextmanager
def _locked(paths: JobPaths) -> Iterator[None]:
    try:
        with paths.store.lock(paths.commit_lock):
            yield
    except LockedError:
        raise BusyError(paths.output) from None
    finally:
        prune_scratch(paths)


def _claim(paths: JobPaths, replaces: str | None) -> None:
    paths.store.write(paths.claim, b"")
    check_unclaimed(paths.output, paths.uid)
    if success_version(paths.output) != replaces:
        raise _OvertakenError(paths)


def _decide(
    paths: JobPaths,
    output: Output,
    moves: list[Part],
    success: Success,
    replaces: str | None,
    allow_empty: bool,
) -> Journal:
    found, staged = run_concurrently(lambda: check_free(output), lambda: _staged_sizes(paths))
    for move in moves:
        if staged.get(move.source) != move.size:
            raise LostFileError(move.source)
        if move.name in found.others:
            raise JobError(f"{join(paths.output, move.name)} exists, and no earlier job wrote it")
    kept = kept_parts(output, found, success.files)
    if not allow_empty:
        check_not_emptied(output, found.success, success, kept)
    files = sorted([*success.files, *kept])
    if kept:
        moves, kept = _join_table(paths, output, moves, success.part_schema, found, kept)
        if found.success and found.success.part_schema:
            success = success.model_copy(update={"part_schema": found.success.part_schema})
    sizes = {name: found.earlier[name].size for name in kept} | {m.name: m.size for m in moves}
    versions = {name: found.earlier[name].version for name in found.earlier.keys() - set(kept)}
    return Journal(
        moves=moves,
        stale=sorted(versions.keys() - sizes.keys()),
        versions=versions,
        success=success.model_copy(update={"files": files, "sizes": [sizes[f] for f in files]}),
        replaces=replaces,
    )


def _staged_sizes(paths: JobPaths) -> dict[str, int]:
    return {entry.path: entry.size for entry in paths.store.walk(paths.scratch)}


def _join_table(
    paths: JobPaths,
    output: Output,
    moves: list[Part],
    schema: str | None,
    found: Contents,
    kept: list[str],
) -> tuple[list[Part], list[str]]:
    """Return the moves and the kept files of a job that adds to a table.

    Its parts get the table's schema, and the bad records of all the table's jobs stay.
    """
    # Only this needs Arrow, which takes longer to load than a small commit does to run.
    from kubereduce.formats.output.format import Table
    from kubereduce.formats.output.registry import format_of_part, output_format

    if (table_format := format_of_part(kept[0])) != output.format:
        raise JobError(
            f"the table {output.path} is {table_format}, and this job writes {output.format}. "
            "Change output.format, or choose another output.path."
        )
    scratch, bad = join(paths.scratch, "table"), f"{BAD_RECORDS}/"
    if parts := [move for move in moves if not move.name.startswith(bad)]:
        table = Table(found.earlier[kept[0]], found.success.part_schema if found.success else None)
        parts = output_format(output).fit_to_table(parts, schema, table, scratch)
    parts += [
        Part(move.source, move.name.replace(bad, f"{bad}{paths.uid}-"), move.size)
        for move in moves
        if move.name.startswith(bad)
    ]
    for name, entry in found.earlier.items():
        if name.startswith(bad) and name.endswith(".jsonl"):  # Release 0.1.0 named them so.
            copy(entry.path, staged := staged_path(scratch, name))
            parts.append(Part(staged, name.removesuffix(".jsonl") + BAD_RECORDS_SUFFIX, entry.size))
        elif name.startswith(bad):
            kept = [*kept, name]
    return parts, kept


def _resume(paths: JobPaths) -> bool:
    journal = load_if_present(paths.journal, Journal)
    if paths.has_committed():
        _finish(paths, journal)
        return True
    if journal is None:
        return False
    if not paths.store.stat(paths.claim):  # A late attempt that withdrew has taken it away.
        check_open(paths)
        check_unclaimed(paths.output, paths.uid)
        paths.store.write(paths.claim, b"")
    _carry_out(paths, journal)
    return True


def _carry_out(paths: JobPaths, journal: Journal) -> None:
    try:
        if version := success_version(paths.output):
            if version != journal.replaces:
                raise _OvertakenError(paths)
            _delete(paths, {SUCCESS: version})
        _delete(paths, {name: journal.versions.get(name) for name in journal.stale})
        for _ in prefetch_map(lambda move: _promote(paths, journal, move), journal.moves):
            pass
        paths.store.delete([paths.reserved_space])
        _write_success(paths, journal.success)
    except LostFileError:
        if not paths.has_committed():
            _roll_back(paths, journal)
            raise
    except _OvertakenError:
        if not paths.has_committed():
            _finish(paths, journal)
            raise
    _finish(paths, journal)


def _check_fence(paths: JobPaths) -> None:
    """No other job can commit while this job's journal, and so its claim, is there."""
    if not paths.store.stat(paths.journal):
        raise _OvertakenError(paths)


def _delete(paths: JobPaths, versions: Mapping[str, str | None]) -> None:
    """Delete these files of the output, where they have these versions. None stands for any."""
    names = list(versions)
    for start in range(0, len(names), _DELETED_AT_ONCE):
        batch = names[start : start + _DELETED_AT_ONCE]
        found = prefetch_map(lambda name: paths.store.stat(join(paths.output, name)), batch)
        unchanged = [
            entry
            for name, entry in zip(batch, found, strict=True)
            if entry and versions[name] in (None, entry.version)
        ]
        _check_fence(paths)
        paths.store.delete_if(unchanged)
    folders = {str(folder) for name in names for folder in PurePosixPath(name).parents[:-1]}
    paths.store.prune(join(paths.output, folder) for folder in folders)


def _promote(paths: JobPaths, journal: Journal, move: Part) -> None:
    target = join(paths.output, move.name)
    try:
        paths.store.promote(move.source, target, move.size)
    except MissingObjectError:
        # An earlier attempt may have moved it.
        found = paths.store.stat(target)
        if not found or found.size != move.size or found.version == journal.versions.get(move.name):
            raise LostFileError(move.source) from None


def _write_success(paths: JobPaths, success: Success) -> None:
    """A `_SUCCESS` that is there now is ours, or was written by a late attempt of another job."""
    while True:
        version = success_version(paths.output)
        if version and paths.has_committed():
            return
        _check_fence(paths)
        with suppress(ChangedObjectError):
            paths.store.write_if(join(paths.output, SUCCESS), to_bytes(success, 2), version)
            return


def _roll_back(paths: JobPaths, journal: Journal) -> None:
    """Remove the job's files, so that they cannot pass for a whole output."""
    names = {move.name for move in journal.moves}
    _delete(paths, dict.fromkeys(names))
    if set(journal.success.files) - names:
        # The table's other partitions stay listed. Readers find the job's own to be missing, and
        # refuse them until they are written again.
        _write_success(paths, journal.success.model_copy(update={"uid": ""}))
    _release(paths)


def _finish(paths: JobPaths, journal: Journal | None) -> None:
    close(paths)
    paths.store.delete(move.source for move in (journal.moves if journal else ()))
    _release(paths)
    try:
        delete_scratch(paths)
    except KubereduceError as error:  # The output is complete, so this is no failure.
        print(f"Scratch data is left for `kubereduce clean`: {error}", file=sys.stderr)


def _release(paths: JobPaths) -> None:
    """The journal goes first, so that it is never without its claim."""
    paths.store.delete([paths.journal])
    paths.store.delete([paths.claim])
