"""Errors meant for people, split by whose fault they are. Any other exception is our bug."""

import signal


class KubereduceError(Exception):
    """Its message says what happened, where, and what to do."""

    def __init__(self, message: str, place: str = "") -> None:
        super().__init__(message)
        # What the task was on, if the message does not say: "s3://data/a.log at byte 12".
        self.place = place

    def as_failure_of(self, subject: object) -> str:
        return f"{subject} failed{f' on {self.place}' if self.place else ''}: {self}"


class UsageError(KubereduceError):
    """The command line or the manifest is wrong, so no job was started."""


class JobError(KubereduceError):
    """The job's settings, code or input are wrong in a way that another attempt cannot mend."""


class CodeError(KubereduceError):
    """The job's own function or command failed. It may be flaky, so it gets another attempt."""

    # Whether `input.maxBadRecords` would have let the job go on.
    is_of_a_record = False
    # The record at hand. It stays out of statuses and logs, which more people may read.
    record: object = None


class MisuseError(Exception):
    """The job's code broke a rule of the job API. It is reported as that code's own error."""


class StorageError(KubereduceError):
    """The store failed, and may do better on another attempt."""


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


def describe_exit(code: int) -> str:
    """How a process ended, given its return code."""
    if code >= 0:
        return f"exited with code {code}"
    return f"was ended by signal {-code} ({signal.strsignal(-code)})"
