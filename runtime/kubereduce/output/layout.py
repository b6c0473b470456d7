"""Where a job keeps things in its output folder."""

from dataclasses import dataclass

from kubereduce.protocol import Attempt
from kubereduce.storage import Store, join, store_for

SUCCESS = "_SUCCESS"
TEMPORARY = "_temporary"
HISTORY = "_history"
BAD_RECORDS = "_bad_records"
CLAIMS = f"{TEMPORARY}/claims"

# Of `_SUCCESS` and `_history`.
FORMAT_VERSION = 1


@dataclass(frozen=True)
class Layout:
    output: str
    uid: str

    @property
    def store(self) -> Store:
        return store_for(self.output)

    @property
    def history(self) -> str:
        return join(self.output, HISTORY, self.uid)

    @property
    def scratch(self) -> str:
        return join(self.output, TEMPORARY, self.uid)

    @property
    def closed(self) -> str:
        """Exists once the scratch data is given up, so that late attempts know to add none."""
        return join(self.history, "closed")

    @property
    def claim(self) -> str:
        return join(self.output, CLAIMS, self.uid)

    @property
    def journal(self) -> str:
        return join(self.scratch, "commit.json")

    def folder_of(self, attempt: Attempt) -> str:
        return join(self.scratch, attempt.slug)

    def pairs_of(self, attempt: Attempt) -> str:
        return join(self.folder_of(attempt), f"{attempt.slug}.pairs")

    def parts_of(self, attempt: Attempt) -> str:
        return join(self.folder_of(attempt), "parts")

    def bad_records_of(self, attempt: Attempt) -> str:
        return join(self.folder_of(attempt), "bad-records.jsonl")
