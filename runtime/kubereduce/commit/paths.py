"""Name the places in the output folder where a job keeps its scratch data."""

from dataclasses import dataclass

from kubereduce.protocol import Attempt
from kubereduce.storage import Store, join, store_for
from kubereduce.success import CLAIMS, TEMPORARY, read_success


@dataclass(frozen=True)
class JobPaths:
    output: str
    uid: str

    @property
    def store(self) -> Store:
        return store_for(self.output)

    @property
    def scratch(self) -> str:
        return join(self.output, TEMPORARY, self.uid)

    @property
    def registration(self) -> str:
        return join(self.scratch, "registration")

    @property
    def run_lock(self) -> str:
        return join(self.scratch, "lock")

    @property
    def commit_lock(self) -> str:
        return join(self.output, TEMPORARY, "commit.lock")

    @property
    def claim(self) -> str:
        return join(self.output, CLAIMS, self.uid)

    @property
    def journal(self) -> str:
        return join(self.scratch, "commit.json")

    @property
    def reserved_space(self) -> str:
        return join(self.scratch, "reserved")

    def has_committed(self) -> bool:
        success = read_success(self.output)
        return success is not None and success.uid == self.uid

    def folder_of(self, attempt: Attempt) -> str:
        return join(self.scratch, attempt.slug)

    def pairs_of(self, attempt: Attempt) -> str:
        return join(self.folder_of(attempt), f"{attempt.slug}.pairs")

    def parts_of(self, attempt: Attempt) -> str:
        return join(self.folder_of(attempt), "parts")

    def bad_records_of(self, attempt: Attempt) -> str:
        return join(self.folder_of(attempt), "bad-records")
