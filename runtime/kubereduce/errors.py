"""These errors are meant for users, and differ by whose fault they are. Any other is our bug."""

import errno
import os
import signal
from collections.abc import Iterator


class KubereduceError(Exception):
    """The error's message says what happened, where, and what to do."""

    def __init__(self, message: str, place: str = "") -> None:
        super().__init__(message)
        # What the task was on, if the message does not say: "s3://data/a.log at byte 12".
        self.place = place

    def as_failure_of(self, subject: object) -> str:
        return f"{subject} failed{f' on {self.place}' if self.place else ''}: {self}"


class UsageError(KubereduceError):
    """The command line or the manifest is wrong, so no job was started."""


class JobError(KubereduceError):
    """The job's settings, code or input are wrong in a way that another attempt cannot fix."""


class CodeError(KubereduceError):
    """The job's own function or command failed. It may be flaky, so it gets another attempt."""

    # This says whether `input.maxBadRecords` would have let the job go on.
    is_of_a_record = False
    # The record that failed stays out of statuses and logs, which more people may read.
    record: object = None


class MisuseError(Exception):
    """The job's code broke a rule of the job API. It is reported as that code's own error."""


class StorageError(KubereduceError):
    """The store failed, and may do better on another attempt."""


class UnreachableStoreError(StorageError):
    """The store has never answered, so its address may be wrong."""


class DiskFullError(StorageError):
    """A write found no room, which is the fault of neither the job nor a record."""

    def __init__(self, what: str, reason: str, remedy: str) -> None:
        advice = "That disk is full. Free space on it"
        if reason == os.strerror(errno.EFBIG):
            advice = "Raise the limit on a file's size (ulimit -f)"
        super().__init__(f"there is no room for {what} ({reason}). {advice}, or {remedy}.")

    @classmethod
    def of_temporary_files(cls, reason: str, remedy: str = "") -> DiskFullError:
        folder = os.environ.get("TMPDIR") or "/tmp"
        remedy = remedy or "set TMPDIR to a folder on another disk"
        return cls(f"the temporary files in {folder}", reason, remedy)


class MissingObjectError(StorageError):
    def __init__(self, path: str) -> None:
        super().__init__(f"{path} does not exist")
        self.path = path


class ChangedObjectError(JobError):
    def __init__(self, path: str) -> None:
        super().__init__(
            f"{path} was changed or removed after the job was planned. "
            "Run the job again once its input is at rest."
        )


def causes_of(error: BaseException | None) -> Iterator[BaseException]:
    """Yield the error, then the one that led to it, and so on."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def disk_full_reason(error: BaseException | None) -> str | None:
    """Return the system's words if a lack of disk space caused this error, however indirectly."""
    for cause in causes_of(error):
        if isinstance(cause, OSError):
            if cause.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                return os.strerror(cause.errno)
            # This is all that `tempfile` says when it cannot write in any folder that it tries.
            if str(cause.strerror).startswith("No usable temporary directory"):
                return "no temporary folder takes a file"
    return None


def describe_exit(code: int) -> str:
    """Return how a process ended, given its return code."""
    if code >= 0:
        return f"exited with code {code}"
    return f"was ended by signal {-code} ({signal.strsignal(-code)})"
