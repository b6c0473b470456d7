"""Carrying out the scheduler's decisions for one local job."""

import os
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from kubereduce.errors import KubereduceError
from kubereduce.history import End, History
from kubereduce.local.processes import Processes
from kubereduce.output.commit import clean_up
from kubereduce.output.layout import HISTORY, Layout
from kubereduce.output.scratch import jobs_with_scratch, remove_scratch
from kubereduce.output.success import read_success
from kubereduce.protocol import Phase
from kubereduce.scheduler import Policy, assign, decide
from kubereduce.spec import JobSpec, Model
from kubereduce.status import Status
from kubereduce.storage import join
from kubereduce.workspace.code import write_config_map


class Runner:
    def __init__(
        self, name: str, spec: JobSpec, config_map: dict[str, bytes] | None, folder: Path
    ) -> None:
        self._name = name
        # Nobody could resume it.
        self._spec = spec.model_copy(update={"suspend": False})
        self._folder = folder
        self._layout = Layout(spec.output.path, str(uuid.uuid4()))
        self._config_map = write_config_map(config_map, folder)

    def run(
        self, workers: int | None, report: Callable[[Model], None], private_descriptors: list[int]
    ) -> None:
        processes = Processes(self._folder, private_descriptors)
        status = None
        try:
            status = self._drive(processes, workers or _cores(), report)
        finally:
            processes.stop_all()
            with suppress(KubereduceError):  # The store may be why the job failed.
                self._tidy(status)
        if status:
            report(status)
            # So that the caller need not load a store of its own.
            if status.progress.succeeded and (success := read_success(self._layout.output)):
                report(success)

    def _drive(
        self, processes: Processes, workers: int, report: Callable[[Model], None]
    ) -> Status | None:
        """The last status, or None if the run was interrupted."""
        policy = Policy(slots=workers, pending_window=workers, backoff_seconds=0.02)
        status = Status()
        while True:
            seen, now = processes.look(), time.time()
            decision = decide(self._spec, status.progress, seen, now, policy)
            for attempt in decision.stop:
                processes.stop(attempt)
            for start in decision.start:
                assignment = assign(
                    start,
                    self._spec,
                    decision.progress,
                    job_name=self._name,
                    job_uid=self._layout.uid,
                    config_map_folder=self._config_map,
                )
                processes.start(assignment.model_copy(update={"local": True}))
            status = status.updated(decision.progress, processes.running(), now)
            if status.finished:
                return status
            report(status)
            if not processes.wait(decision.wake_at):
                return None

    def _tidy(self, status: Status | None) -> None:
        layout, store = self._layout, self._layout.store
        history = History(layout)
        if not store.children(layout.history):
            return
        for earlier in jobs_with_scratch(layout.output):
            if History(earlier).end():
                remove_scratch(earlier)
        if status:
            history.save_end(End(phase=status.phase, message=status.message))
            if not status.progress.succeeded and not _needs_scratch_for_replay(status):
                clean_up(layout)
            return
        clean_up(layout)
        if getattr(read_success(layout.output), "uid", None) != layout.uid:
            store.delete_folder(layout.history)
            store.prune([layout.output, join(layout.output, HISTORY)])


def _needs_scratch_for_replay(status: Status) -> bool:
    task = status.failed_attempt and status.failed_attempt.task
    return bool(task and (task.phase == Phase.REDUCE or (task.phase == Phase.MAP and task.step)))


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
