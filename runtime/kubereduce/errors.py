"""Errors meant for people, split by whose fault they are. Any other exception is our bug."""


class KubereduceError(Exception):
    """Its message says what happened, where, and what to do."""


class UsageError(KubereduceError):
    """The command line or the manifest is wrong, so no job was started."""


class JobError(KubereduceError):
    """The job's settings, code or input are wrong in a way that another attempt cannot mend."""


class CodeError(KubereduceError):
    """The job's own function or command failed. It may be flaky, so it gets another attempt."""


class StorageError(KubereduceError):
    """The store failed, and may do better on another attempt."""


class MissingObjectError(StorageError):
    def __init__(self, path: str) -> None:
        super().__init__(f"{path} does not exist")


class ChangedObjectError(JobError):
    def __init__(self, path: str) -> None:
        super().__init__(
            f"{path} was changed or removed after the job was planned. "
            "Run the job again once its input is at rest."
        )
