"""An attempt does its task, keeps a record and a log, and writes its outcome."""

import faulthandler
import os
import shlex
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

from kubereduce import heartbeat
from kubereduce.commit.committer import clean_up
from kubereduce.commit.scratch import check_open
from kubereduce.errors import (
    CodeError,
    DiskFullError,
    JobError,
    KubereduceError,
    UnreachableStoreError,
    UsageError,
    causes_of,
    disk_full_reason,
)
from kubereduce.execution.user_errors import WORKING_FOLDER, frames_of
from kubereduce.history import TaskResult
from kubereduce.job.context import context as job_context
from kubereduce.protocol import (
    DISK_FULL,
    INVALID_SPEC,
    MAX_OUTCOME_BYTES,
    Assignment,
    Failure,
    FetchFailedError,
    Outcome,
    Phase,
    Task,
)
from kubereduce.storage import retry, store_for
from kubereduce.tasks.context import TaskContext
from kubereduce.tasks.log import Log
from kubereduce.tasks.redaction import Redactor
from kubereduce.tasks.reporter import start_reporting
from kubereduce.tasks.startup import exit_on_sigterm

_REASONS: dict[type, str] = {DiskFullError: DISK_FULL, UsageError: INVALID_SPEC}


def run_attempt(assignment: Assignment, send: Callable[[bytes], object]) -> NoReturn:
    """Do the task, give its outcome to `send` as JSON, and exit."""
    exit_on_sigterm()
    # Every other task exists because the first plan has reached the store.
    is_first = assignment.attempt.task == Task(0, Phase.PLAN)
    retry.set_time_limit(lambda: None if is_first else retry.OUTAGE_SECONDS)
    attempt = _Attempt(TaskContext(assignment), send)
    try:
        outcome, result = do_task(attempt.context)
        attempt.finish(outcome, result)
    except BaseException as error:
        attempt.fail(error)


def do_task(context: TaskContext) -> tuple[Outcome, TaskResult | None]:
    sys.set_int_max_str_digits(0)
    phase = context.task.phase
    if phase not in (Phase.PLAN, Phase.COMMIT, Phase.CLEANUP):
        context.begin_record()
    keeps = context.spec.reuse and not context.is_replay
    try:
        result = task_function(phase)(context)
    except FetchFailedError as error:
        if keeps and error.path:  # The job is planned again, and must not take this for sound.
            store_for(error.path).delete([error.path])
        raise
    if result is None or result.planned:
        return Outcome(planned=result.planned if result else None), result
    if not context.is_replay:
        check_open(context.paths)
    result = result.model_copy(update={"counters": {**context.counters, **job_context.counts}})
    if keeps and result.fingerprint:
        context.kept.keep(context.own_folder, result)
    return Outcome(merges=result.merges), result


def task_function(phase: Phase) -> Callable[[TaskContext], TaskResult | None]:
    """Import only this phase's code, since every pod pays for what it loads."""
    if phase == Phase.CLEANUP:
        return lambda context: clean_up(context.paths)
    # Each other phase has a module, such as `tasks/map.py` with its `run_map`.
    return getattr(import_module(f"kubereduce.tasks.{phase}"), f"run_{phase}")


class _Attempt:
    def __init__(self, context: TaskContext, send: Callable[[bytes], object]) -> None:
        self.context = context
        self._send = send
        self._log = Log(Redactor(context.spec))
        self._answering = threading.RLock()
        faulthandler.enable(self._log.real_stderr)
        self._ended = threading.Event()
        start_reporting(context, self._ended)
        if timeout := context.spec.task_timeout_seconds:
            threading.Thread(target=self._watchdog, args=(timeout,), daemon=True).start()

    def finish(self, outcome: Outcome, result: TaskResult | None) -> NoReturn:
        self._ended.set()
        self.context.end_record(outcome, result, self._log.close())
        self._answer(outcome)

    def fail(self, error: BaseException) -> NoReturn:
        # The lock is never released, since the process ends with the answer.
        self._answering.acquire()
        self._ended.set()
        cause = error.__cause__ if isinstance(error, KubereduceError) else error
        failure = failure_of(self.context, error)
        details = "".join(traceback.format_exception(cause)) if cause else ""
        hide = Redactor(self.context.spec)
        story = hide(f"{details}{failure.message}\n").encode(errors="replace")
        log = self._log.close() + story
        # A local run prints the failure itself, once, rather than for each attempt.
        if not self.context.assignment.local:
            os.write(self._log.real_stderr, story)
        outcome = Outcome(failure=failure)
        # The store may be the very thing that failed.
        keeping = threading.Thread(target=self._try_to_keep, args=(outcome, log), daemon=True)
        keeping.start()
        keeping.join(timeout=5)
        self._answer(outcome)

    def _watchdog(self, timeout: int) -> NoReturn:
        _wait_until_stuck(timeout, self._log.real_stderr)
        faulthandler.dump_traceback(2)
        stack = traceback.extract_stack(sys._current_frames()[threading.main_thread().ident or 0])
        what = f"no progress in {timeout} s (see taskTimeoutSeconds)"
        self.fail(CodeError("\n".join([what, *frames_of(stack)])))

    def _try_to_keep(self, outcome: Outcome, log: bytes) -> None:
        with suppress(KubereduceError, OSError):
            self.context.end_record(outcome, None, log)

    def _answer(self, outcome: Outcome) -> NoReturn:
        self._answering.acquire()
        self._send(outcome.model_dump_json(exclude_defaults=True).encode())
        # Do not wait for threads that the job or a prefetch left running.
        os._exit(1 if outcome.failure else 0)


def failure_of(context: TaskContext, error: BaseException) -> Failure:
    local = context.assignment.local
    error = _as_disk_full(error, local) or error
    # On a cluster another node may do better. A local attempt would only meet the same again.
    is_of_the_machine = isinstance(error, DiskFullError | UnreachableStoreError)
    if isinstance(error, KubereduceError):
        what = error.as_failure_of(context.task)
    else:
        # The job's own input format may have raised it.
        own = (f for f in traceback.extract_tb(error.__traceback__) if WORKING_FOLDER in f.filename)
        what = "\n".join(
            [f"{context.task} failed: {type(error).__name__}: {error}", *frames_of(own)]
        )
    # An exception's text may hold half a surrogate pair, which JSON cannot.
    what = Redactor(context.spec)(what).encode(errors="backslashreplace").decode()
    advice = _advice(context, error) if isinstance(error, CodeError) else ""
    while True:
        failure = Failure(
            message=what + advice,
            reason=_REASONS.get(type(error)),
            permanent=isinstance(error, JobError | UsageError) or (local and is_of_the_machine),
            damaged=error.producer if isinstance(error, FetchFailedError) else None,
        )
        if len(Outcome(failure=failure).model_dump_json().encode()) <= MAX_OUTCOME_BYTES:
            return failure
        keep = len(what) * 2 // 5
        what, advice = f"{what[:keep]} ... {what[-keep:]}", advice if keep > 100 else ""


def _as_disk_full(error: BaseException, local: bool) -> DiskFullError | None:
    """Look behind the error, since the job's code or a library may have wrapped the real one."""
    for cause in causes_of(error):
        if isinstance(cause, DiskFullError):
            return cause
    if not (reason := disk_full_reason(error)):
        return None
    # The store names its own files, so this write was to a temporary one, or was the job's own.
    full = DiskFullError.of_temporary_files(reason, "" if local else "raise pod.scratchSize")
    if isinstance(error, CodeError):
        full.args = (f"{full}\nIf the job writes elsewhere, look at that disk: {error}",)
    return full


def _advice(context: TaskContext, error: CodeError) -> str:
    if context.task.phase not in (Phase.MAP, Phase.REDUCE):
        return ""
    assignment = context.assignment
    job = shlex.quote(context.paths.output) if assignment.local else assignment.job_name
    fix = "Fix the job."
    if error.is_of_a_record:
        fix = f"Fix the job, or set {context.spec.input_field(context.input_name)}.maxBadRecords."
    return f"\n{fix} To debug it here: kubereduce replay {job} {context.task}"


_TICK_SECONDS = 0.25
_GRACE_SECONDS = 5


def _wait_until_stuck(timeout: int, stderr: int) -> None:
    # Ticks are counted, not timed, so that a machine that was asleep does not look stuck.
    last, idle_ticks = heartbeat.reading(), 0
    while idle_ticks * _TICK_SECONDS < timeout:
        # Code that never lets go of the GIL, such as a runaway regex, stops this thread too.
        faulthandler.dump_traceback_later(timeout + _GRACE_SECONDS, exit=True, file=stderr)
        time.sleep(_TICK_SECONDS)
        now = heartbeat.reading()
        last, idle_ticks = now, idle_ticks + 1 if now == last and not retry.is_waiting() else 0
    faulthandler.cancel_dump_traceback_later()
