"""Attempts as forked processes."""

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
from kubereduce.protocol import Assignment, Attempt, Outcome
from kubereduce.scheduler import Seen, State
from kubereduce.storage import forget_settings
from kubereduce.tasks.attempt import run_attempt

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


class Processes:
    def __init__(self, folder: Path, private_descriptors: list[int]) -> None:
        self._folder = folder
        self._running: dict[int, Seen] = {}
        self._stopped: set[Attempt] = set()
        self._signals, wakeup = os.pipe()
        self._private = [*private_descriptors, self._signals, wakeup]
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup)
        for number in (signal.SIGCHLD, *_STOP_SIGNALS):
            signal.signal(number, lambda *_: None)

    def start(self, assignment: Assignment) -> None:
        scratch = self._folder / assignment.attempt.slug
        scratch.mkdir()
        if not (pid := os.fork()):
            try:
                self._become_task(assignment, scratch)
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(1)
        # A group of its own, so that whatever it starts ends with it. Both sides race to set it.
        with suppress(OSError):
            os.setpgid(pid, pid)
        self._running[pid] = Seen(assignment.attempt, State.RUNNING, started_at=time.time())

    def _become_task(self, assignment: Assignment, scratch: Path) -> None:
        os.setpgid(0, 0)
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
            forget_settings()
        run_attempt(assignment, scratch / "outcome.json")

    def stop(self, attempt: Attempt) -> None:
        self._stopped.add(attempt)
        for pid, seen in self._running.items():
            if seen.attempt == attempt:
                _kill_group(pid)

    def stop_all(self) -> None:
        for pid in self._running:
            _kill_group(pid)
            os.waitpid(pid, 0)
        self._running.clear()

    def wait(self, until: float | None) -> bool:
        """Until a process ends or the time comes. False if the run is to stop."""
        timeout = None if until is None else max(0, until - time.time())
        ready, _, _ = select.select([0, self._signals], [], [], timeout)
        signals = os.read(self._signals, 4096) if self._signals in ready else b""
        return 0 not in ready and not any(number in signals for number in _STOP_SIGNALS)

    def running(self) -> list[Seen]:
        return list(self._running.values())

    def look(self) -> list[Seen]:
        """Those that run, and those that have ended since the last look."""
        ended = []
        for pid in list(self._running):
            found, status = os.waitpid(pid, os.WNOHANG)
            if found:
                _kill_group(pid)
                ended.append(self._ended(self._running.pop(pid), os.waitstatus_to_exitcode(status)))
        return self.running() + ended

    def _ended(self, seen: Seen, code: int) -> Seen:
        scratch = self._folder / seen.attempt.slug
        outcome = None
        with suppress(OSError, ValueError):
            outcome = Outcome.model_validate_json((scratch / "outcome.json").read_bytes())
        shutil.rmtree(scratch, ignore_errors=True)
        if code == 0 and outcome and not outcome.failure:
            state = State.SUCCEEDED
        else:
            state = State.KILLED if seen.attempt in self._stopped else State.FAILED
        detail = f"{describe_exit(code)}, with no answer"
        return replace(seen, state=state, outcome=outcome, detail=detail, ended_at=time.time())


def _kill_group(pid: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)
