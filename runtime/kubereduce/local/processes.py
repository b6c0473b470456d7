"""Run attempts as forked processes."""

import mmap
import os
import select
import shutil
import signal
import tempfile
import time
import traceback
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from kubereduce.errors import describe_exit
from kubereduce.local.descendants import bind_to_parent, kill_children
from kubereduce.protocol import MAX_OUTCOME_BYTES, Assignment, Attempt, Outcome
from kubereduce.scheduler import AttemptState, AttemptStatus
from kubereduce.storage import default_store, retry
from kubereduce.tasks.attempt import run_attempt

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


class Processes:
    def __init__(self, folder: Path, private_descriptors: list[int]) -> None:
        self._folder = folder
        self._running: dict[int, AttemptStatus] = {}
        self._stopped: set[Attempt] = set()
        # Outcomes come through shared memory, since a task may have to say that the disk is full.
        self._outcomes: dict[Attempt, mmap.mmap] = {}
        self._is_going_well = False
        self._signals, wakeup = os.pipe()
        self._private = [*private_descriptors, self._signals, wakeup]
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in _STOP_SIGNALS:
            signal.signal(number, lambda *_: retry.stop_waiting())
        retry.set_time_limit(self._time_for_the_store)

    def _time_for_the_store(self) -> float:
        """The runner waits out an outage too, but not after a failure or an interruption."""
        caller_left = select.select([0], [], [], 0)[0]
        is_wanted = self._is_going_well and not caller_left
        return retry.OUTAGE_SECONDS if is_wanted else retry.BRIEF_SECONDS

    def start(self, assignment: Assignment) -> None:
        scratch = self._folder / assignment.attempt.slug
        scratch.mkdir()
        self._outcomes[assignment.attempt] = mmap.mmap(-1, MAX_OUTCOME_BYTES)
        runner = os.getpid()
        if not (pid := os.fork()):
            try:
                bind_to_parent(runner, signal.SIGKILL)
                self._become_task(assignment, scratch)
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(1)
        # A task leads a process group, so that its children end with it. Both sides race to set it.
        with suppress(OSError):
            os.setpgid(pid, pid)
        self._running[pid] = AttemptStatus(
            assignment.attempt, AttemptState.RUNNING, started_at=time.time()
        )

    def _become_task(self, assignment: Assignment, scratch: Path) -> None:
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGCHLD, *_STOP_SIGNALS):
            signal.signal(number, signal.SIG_DFL)
        for descriptor in self._private:
            os.close(descriptor)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.environ["TMPDIR"] = tempfile.tempdir = str(scratch)
        pod = assignment.spec.pod
        os.environ |= {each.name: each.value for each in pod.env if each.value is not None}
        if any(each.name.startswith("AWS_") for each in pod.env):
            default_store.cache_clear()
        run_attempt(assignment, self._outcomes[assignment.attempt].write)

    def stop(self, attempt: Attempt) -> None:
        self._stopped.add(attempt)
        for pid, seen in self._running.items():
            if seen.attempt == attempt:
                _kill_group(pid)

    def stop_all(self) -> None:
        self._is_going_well &= not self._running
        for pid in self._running:
            _kill_group(pid)
            os.waitpid(pid, 0)
        self._running.clear()
        kill_children()

    def wait(self, until: float | None) -> bool:
        """Wait until a process ends or the time comes. Return False if the run is to stop."""
        timeout = None if until is None else max(0, until - time.time())
        ready, _, _ = select.select([0, self._signals], [], [], timeout)
        signals = os.read(self._signals, 4096) if self._signals in ready else b""
        return 0 not in ready and not any(number in signals for number in _STOP_SIGNALS)

    def running(self) -> list[AttemptStatus]:
        return list(self._running.values())

    def look(self) -> list[AttemptStatus]:
        """Return the attempts that run, and those that have ended since the last call."""
        codes = {}
        for pid in self._running:
            found, status = os.waitpid(pid, os.WNOHANG)
            if found:
                _kill_group(pid)
                codes[pid] = os.waitstatus_to_exitcode(status)
        if codes:
            kill_children(spared=self._running.keys() - codes.keys())
        ended = [self._ended(self._running.pop(pid), code) for pid, code in codes.items()]
        return self.running() + ended

    def _ended(self, seen: AttemptStatus, code: int) -> AttemptStatus:
        outcome = None
        with self._outcomes.pop(seen.attempt) as answer, suppress(ValueError):
            outcome = Outcome.model_validate_json(answer[:].rstrip(b"\0"))
        shutil.rmtree(self._folder / seen.attempt.slug, ignore_errors=True)
        if code == 0 and outcome and not outcome.failure:
            state = AttemptState.SUCCEEDED
        else:
            state = AttemptState.KILLED if seen.attempt in self._stopped else AttemptState.FAILED
        self._is_going_well = state != AttemptState.FAILED
        detail = f"{describe_exit(code)}, with no answer"
        return replace(seen, state=state, outcome=outcome, detail=detail, ended_at=time.time())


def _kill_group(pid: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)
