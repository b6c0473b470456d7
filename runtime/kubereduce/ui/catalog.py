"""Find the namespace's jobs and this machine's runs, and reach their stores."""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from kubereduce.client.download import Download
from kubereduce.client.jobs import Cluster, history_of
from kubereduce.errors import UsageError
from kubereduce.history import History
from kubereduce.kube.job import Job
from kubereduce.local.runs import LocalRun, find_run, recent_runs
from kubereduce.protocol import Attempt
from kubereduce.status import JobPhase, Status
from kubereduce.work_folder import history_of_run

# The parts of a page refresh together, and share one answer of the API server.
_FRESH_SECONDS = 1
# A Secret is read again after this, since its keys may have been changed.
_SECRET_SECONDS = 60


@dataclass
class Listed:
    """This is a job of either kind. Its `address` is its page's."""

    source: Job | LocalRun
    address: str
    created_at: float
    output: str
    is_active: bool

    @classmethod
    def of(cls, source: Job | LocalRun) -> Listed:
        if isinstance(source, LocalRun):
            address = f"/runs/{source.uid}"
            return cls(source, address, source.created_at, source.output, source.is_running)
        # The raw spec is read, since a job that failed for an invalid one is listed too.
        resource = source.resource
        created = datetime.fromisoformat(resource["metadata"]["creationTimestamp"]).timestamp()
        output = resource["spec"].get("output", {}).get("path", "")
        return cls(source, f"/jobs/{source.name}", created, output, not source.ended)

    @property
    def status(self) -> Status:
        return self.source.status

    @property
    def is_local(self) -> bool:
        return isinstance(self.source, LocalRun)

    @property
    def download(self) -> Download | None:
        return Download.of(self.source) if isinstance(self.source, Job) else None

    @property
    def live(self) -> set[Attempt]:
        return set(self.status.progress.live if self.is_active else ())

    @property
    def phase(self) -> str:
        status = self.status
        if self.is_active:  # A job that was just asked to retry still says Failed.
            return JobPhase.PENDING if status.finished else status.phase
        if not status.finished:
            return "Interrupted"
        return "Cancelled" if status.cancelled else status.phase

    @property
    def duration(self) -> str:
        return self.status.duration if self.is_active else self.status.columns.duration

    def matches(self, name: str, phase: str) -> bool:
        is_running = self.is_active and self.phase != JobPhase.SUSPENDED
        has_phase = is_running if phase == "Running" else phase in ("", self.phase)
        return has_phase and name.strip().lower() in self.source.name.lower()


class Catalog:
    def __init__(self, namespace: str | None, context: str | None) -> None:
        self._where = namespace, context
        self._latest: tuple[float, Job] | None = None
        self._turn = threading.Condition()
        self._opened = ExitStack()
        self._users, self._opened_at = 0, 0.0
        # This is the storage Secret that is in use, in a list that is empty for the user's own.
        self._secret: list[str | None] = []
        self._variables: Mapping[str, str] = {}
        self._histories: dict[str, History] = {}

    @cached_property
    def cluster(self) -> Cluster:
        return Cluster(*self._where)

    def jobs(self) -> list[Listed]:
        return _newest_first([*map(Listed.of, self.cluster.jobs())])

    def runs(self) -> list[Listed]:
        return _newest_first([*map(Listed.of, recent_runs())])

    def find(self, kind: str, key: str) -> Listed:
        if kind == "runs":
            if run := find_run(key):
                return Listed.of(run)
            raise UsageError("this run is no longer listed. Only the latest runs are.")
        latest, now = self._latest, time.monotonic()
        if not latest or latest[1].name != key or now - latest[0] > _FRESH_SECONDS:
            latest = self._latest = now, self.cluster.job(key)
        return Listed.of(latest[1])

    def act(self, kind: str, key: str, uid: str, action: str) -> None:
        """Cancel or retry a job, unless another has taken its name since the page was shown."""
        self._latest = None
        job = self.find(kind, key).source
        if job.uid != uid:
            raise UsageError(f"{job.name} is now another job. Look at it before you {action} it.")
        if isinstance(job, LocalRun):
            if action != "cancel":
                raise UsageError("a local run is retried in a terminal. Its page has the command.")
            job.cancel()
        elif action == "cancel":
            self.cluster.cancel(job)
        else:
            self.cluster.retry(job, job.spec)
        self._latest = None

    def history(self, job: Listed) -> History:
        """Call this inside `storage`."""
        source = job.source
        if source.uid not in self._histories:
            self._histories[source.uid] = (
                history_of(source, self._variables)
                if isinstance(source, Job)
                else history_of_run(source.output, source.work_path, source.uid)
            )
        return self._histories[source.uid]

    @contextmanager
    def storage(self, job: Listed) -> Iterator[None]:
        """Inside the block, paths mean what they do to this job.

        A process has one meaning for a path at a time, so jobs with other Secrets take turns.
        """
        secret = [job.source.spec.storage_secret] if isinstance(job.source, Job) else []
        with self._turn:
            self._turn.wait_for(lambda: not self._users or self._secret == secret)
            is_old = not self._users and time.monotonic() - self._opened_at > _SECRET_SECONDS
            if self._secret != secret or is_old:
                self._opened.close()
                self._secret, self._variables = [], {}
                for name in secret:
                    self._variables = self._opened.enter_context(self.cluster.storage(name))
                self._secret, self._opened_at = secret, time.monotonic()
            self._users += 1
        try:
            yield
        finally:
            with self._turn:
                self._users -= 1
                self._turn.notify_all()


def _newest_first(jobs: list[Listed]) -> list[Listed]:
    return sorted(jobs, key=lambda job: -job.created_at)
