"""Find the jobs that have scratch data, tell whether they still run, and remove that data.

A job's first plan registers the job in its scratch folder. Removing the registration closes the
job, which tells attempts that come late to change nothing.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from socket import gethostname

from kubereduce.commit.paths import JobPaths
from kubereduce.errors import JobError
from kubereduce.protocol import Owner
from kubereduce.storage import is_remote, join, store_for
from kubereduce.storage.json_models import Document, load_if_present
from kubereduce.storage.lock import is_locked
from kubereduce.storage.prefetch import prefetch_map
from kubereduce.success import CLAIMS, HISTORY, TEMPORARY

_UID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class Registration(Document):
    name: str
    # With no work folder of its own, a job has its scratch folder here.
    work_path: str
    # The owner is None once a local run has ended.
    owner: Owner | None


class ClosedError(JobError):
    def __init__(self) -> None:
        super().__init__("the job has ended, or `kubereduce clean` removed its scratch data")


def registration_of(paths: JobPaths) -> Registration | None:
    return load_if_present(paths.registration, Registration)


def uids_in(*folders: str) -> list[str]:
    """Return only the names that are job uids, since Hadoop and Spark use `_temporary` too."""
    names = prefetch_map(lambda folder: store_for(folder).children(folder), folders)
    return sorted(filter(_UID.fullmatch, set(chain.from_iterable(names))))


def jobs_with_scratch(output: str) -> list[JobPaths]:
    return [JobPaths(output, uid) for uid in uids_in(join(output, TEMPORARY), join(output, CLAIMS))]


@contextmanager
def local_owner(paths: JobPaths, private_folder: str) -> Iterator[Owner]:
    """Hold the lock that shows a job on this machine to be alive."""
    # Beside the scratch data, the lock can be seen from every machine that has that disk.
    lock = join(private_folder, "lock") if is_remote(paths.output) else paths.run_lock
    with store_for(lock).lock(lock):
        yield Owner(host=gethostname(), lock=lock)


def is_running(paths: JobPaths, registration: Registration | None) -> bool | None:
    """Return None if only the job's own cluster or machine could tell."""
    if not is_remote(paths.output):
        return is_locked(paths.run_lock)
    if registration is None:
        return None
    if (owner := registration.owner) is None:
        return False
    return is_locked(owner.lock) if owner.lock and owner.host == gethostname() else None


def close(paths: JobPaths) -> None:
    paths.store.delete([paths.registration])
    # The tasks of release 0.1.0 look for a mark in their history instead.
    history = join(paths.output, HISTORY, paths.uid)
    if paths.store.children(history):
        paths.store.write(join(history, "closed"), b"")


def is_closed(paths: JobPaths) -> bool:
    return paths.store.stat(paths.registration) is None


def check_open(paths: JobPaths) -> None:
    if is_closed(paths):
        discard_late_writes(paths)
        raise ClosedError


def discard_late_writes(paths: JobPaths) -> None:
    """Remove what an attempt wrote after its job was closed, unless a commit still needs it."""
    if not paths.store.stat(paths.claim):
        delete_scratch(paths)


def delete_scratch(paths: JobPaths) -> None:
    paths.store.delete_folder(paths.scratch)
    prune_scratch(paths)


def prune_scratch(paths: JobPaths) -> None:
    paths.store.prune([join(paths.output, CLAIMS), join(paths.output, TEMPORARY)])
