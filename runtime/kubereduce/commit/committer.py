"""The committer moves a job's parts into its output folder, in steps that can be run again.

A job first claims the folder, and withdraws if anyone else has. A job that adds to a table then
tries again. Once it is sure of being alone it writes a journal of all it will do. From then on the
commit is decided: whoever finds the journal, be it the next attempt or a cleanup, carries it out.

An attempt may freeze at any point and wake after a later job has committed, so it is fenced:

- On disk it holds a lock, and nobody else can commit or clean up meanwhile.
- Before it deletes or writes an object, it checks that object's version and then that its journal
  is still there. The request is conditional on that version, where the store allows.
- Whoever finishes a commit deletes the staged files before the claim, so a late copy has no source.
"""

import random
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from itertools import batched
from pathlib import PurePosixPath

from kubereduce import heartbeat
from kubereduce.commit.journal import Commit, Journal, LostFileError, journal_of
from kubereduce.commit.paths import JobPaths
from kubereduce.commit.preconditions import BusyError, check_unclaimed, success_version
from kubereduce.commit.rights import (
    RefusedCommitError,
    check_may_commit,
    check_subfolders,
    delete_probe,
)
from kubereduce.commit.scratch import (
    check_open,
    close,
    delete_scratch,
    is_closed,
    is_running,
    prune_scratch,
    registration_of,
    uids_in,
)
from kubereduce.errors import ChangedObjectError, JobError, KubereduceError, MissingObjectError
from kubereduce.formats.output.part_files import Part
from kubereduce.spec import Output
from kubereduce.storage import join
from kubereduce.storage.json_models import load_if_present, to_bytes
from kubereduce.storage.lock import LockedError
from kubereduce.storage.prefetch import prefetch_map
from kubereduce.success import CLAIMS, SUCCESS, Success, listed_sizes, read_success

# A job that adds to a table waits this long for the table to change, while others commit to it.
MAX_WAIT_SECONDS = 900
_DELETED_AT_ONCE = 1000


class _OvertakenError(JobError):
    def __init__(self, paths: JobPaths) -> None:
        super().__init__(f"another job wrote {paths.output} while this one ran")


def in_turn[Result](paths: JobPaths, output: Output, action: Callable[[], Result]) -> Result:
    """Do this when no other job is committing. Only a job that adds to a table waits for that."""
    since, version, pause = time.monotonic(), None, 0.05
    while True:
        try:
            return action()
        except BusyError:
            if (latest := success_version(paths.output)) not in (None, version):
                since, version = time.monotonic(), latest
            if not output.is_shared or time.monotonic() - since >= MAX_WAIT_SECONDS:
                raise
        for other in (JobPaths(paths.output, uid) for uid in uids_in(join(paths.output, CLAIMS))):
            registration = registration_of(other)
            is_local = registration and registration.owner and registration.owner.lock
            if other != paths and is_local and is_running(other, registration) is False:
                with suppress(BusyError):
                    clean_up(other)
        heartbeat.beat()
        # Two jobs that claim at once both withdraw, so they must not try again in step.
        time.sleep(random.SystemRandom().uniform(0, pause := min(1.5 * pause, 5)))


def own_success(paths: JobPaths, output: Output) -> Success | None:
    """Return `_SUCCESS` with the job's own counters, if the job has committed."""

    def settled() -> Success | None:
        for _ in range(2):  # Another job's commit may end between the read and the check.
            if success := read_success(paths.output):
                return success.of_job(paths.uid)
            if not output.is_shared:
                break
            check_unclaimed(paths.output, paths.uid)
        return None

    return in_turn(paths, output, settled)


def publish(paths: JobPaths, commit: Commit) -> None:
    if not is_closed(paths):
        check_may_commit(paths)
    in_turn(paths, commit.spec.output, lambda: _publish(paths, commit))


def _publish(paths: JobPaths, commit: Commit) -> None:
    with _locked(paths):
        try:
            check_open(paths)
            journal = journal_of(paths, commit, _claim(paths, commit))
            check_subfolders(paths, journal)
            # If there is no room for `_SUCCESS`, that must show while the old output is whole.
            paths.store.write(paths.reserved_space, to_bytes(journal.success, 2))
            paths.store.write_if(paths.journal, to_bytes(journal), None)
        except JobError:
            # An attempt that was given up for lost may get here after its successor.
            if _resume(paths):
                return
            paths.store.delete([paths.claim])
            raise
        # A cleanup closes the job and then looks for a journal, so one of us sees the other.
        if is_closed(paths) and paths.has_committed():
            _finish(paths, journal)
            return
        check_open(paths)
        if not paths.store.stat(paths.claim) and not paths.has_committed():
            # Another attempt withdrew the claim, so the folder may have changed since.
            paths.store.delete([paths.journal])
            raise BusyError(paths.output)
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
        with suppress(LostFileError, _OvertakenError, RefusedCommitError):
            if paths.store.stat(paths.claim):
                _resume(paths)
        _release(paths)
        delete_probe(paths)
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


def _claim(paths: JobPaths, commit: Commit) -> str | None:
    """Claim the folder, and return the version of the `_SUCCESS` that the commit replaces."""
    paths.store.write(paths.claim, b"")
    check_unclaimed(paths.output, paths.uid)
    version = success_version(paths.output)
    # The job's own commit counts too, so that a late attempt does not append again.
    if version != commit.replaces and (not commit.spec.output.is_shared or paths.has_committed()):
        raise _OvertakenError(paths)
    return version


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
        for names in (journal.markers, journal.stale):
            _delete(paths, {name: journal.versions.get(name) for name in names})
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
    except JobError as refusal:
        if _is_untouched(paths, journal):
            _release(paths)
            raise RefusedCommitError(paths, refusal) from None
        raise JobError(
            f"{refusal}\nThe commit is half done, and its parts are safe. Once the store allows "
            f"that request, `kubereduce clean {paths.output}` finishes the commit."
        ) from None
    _finish(paths, journal)


def _is_untouched(paths: JobPaths, journal: Journal) -> bool:
    """The old `_SUCCESS` goes first, so the commit can be withdrawn while that is there."""
    return bool(journal.replaces) and success_version(paths.output) == journal.replaces


def _check_fence(paths: JobPaths) -> None:
    """No other job can commit while this job's journal, and so its claim, is there."""
    if not paths.store.stat(paths.journal):
        raise _OvertakenError(paths)


def _delete(paths: JobPaths, versions: Mapping[str, str | None]) -> None:
    """Delete these files of the output, where they have these versions. None stands for any."""
    for batch in batched(versions, _DELETED_AT_ONCE, strict=False):
        found = prefetch_map(lambda name: paths.store.stat(join(paths.output, name)), batch)
        unchanged = [
            entry
            for name, entry in zip(batch, found, strict=True)
            if entry and versions[name] in (None, entry.version)
        ]
        _check_fence(paths)
        paths.store.delete_if(unchanged)
    folders = {str(folder) for name in versions for folder in PurePosixPath(name).parents[:-1]}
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
    """Write the `_SUCCESS` of each named output, and last that of the whole."""
    for folder, own in (success.by_folder() | {"": success}).items():
        _write_marker(paths, join(paths.output, folder), own)


def _write_marker(paths: JobPaths, folder: str, success: Success) -> None:
    """A `_SUCCESS` that is there now is ours, or was written by a late attempt of another job."""
    while True:
        version = success_version(folder)
        if version and paths.has_committed():
            return
        _check_fence(paths)
        with suppress(ChangedObjectError):
            paths.store.write_if(join(folder, SUCCESS), to_bytes(success, 2), version)
            return


def _roll_back(paths: JobPaths, journal: Journal) -> None:
    """Remove the job's files, so that they cannot pass for a whole output."""
    names = {move.name for move in journal.moves}
    for each in (journal.success.markers, names):
        _delete(paths, dict.fromkeys(each))
    sizes = listed_sizes(journal.success)
    if kept := {name: size for name, size in sizes.items() if name not in names}:
        # The table's other parts stay listed. If the job replaced any, readers find the job's own
        # to be missing, and refuse them until they are written again.
        listed = sizes if journal.versions.keys() - set(journal.markers) else kept
        changes = {"uid": "", "files": [*listed], "sizes": [*listed.values()]}
        _write_success(paths, journal.success.model_copy(update=changes))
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
