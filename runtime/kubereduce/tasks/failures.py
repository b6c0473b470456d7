"""An exception as the words that a job's status shows."""

import shlex

from kubereduce.errors import CodeError, JobError, KubereduceError
from kubereduce.protocol import MAX_OUTCOME_BYTES, Failure, Outcome, Phase
from kubereduce.tasks.redaction import Redactor
from kubereduce.tasks.run import DamagedError, TaskRun


def failure_of(run: TaskRun, error: BaseException) -> Failure:
    if isinstance(error, KubereduceError):
        what = error.as_failure_of(run.task)
    else:
        what = f"{run.task} failed: {type(error).__name__}: {error}"
    # An exception's text may hold half a surrogate pair, which JSON cannot.
    what = Redactor(run.spec)(what).encode(errors="backslashreplace").decode()
    advice = _advice(run, error) if isinstance(error, CodeError) else ""
    while True:
        failure = Failure(
            message=what + advice,
            permanent=isinstance(error, JobError),
            damaged=error.producer if isinstance(error, DamagedError) else None,
        )
        if len(Outcome(failure=failure).model_dump_json().encode()) <= MAX_OUTCOME_BYTES:
            return failure
        keep = len(what) * 2 // 5
        what, advice = f"{what[:keep]} ... {what[-keep:]}", advice if keep > 100 else ""


def _advice(run: TaskRun, error: CodeError) -> str:
    if run.task.phase not in (Phase.MAP, Phase.REDUCE):
        return ""
    job = shlex.quote(run.layout.output) if run.assignment.local else run.assignment.job_name
    fix = "Fix the job, or set input.maxBadRecords." if error.is_of_a_record else "Fix the job."
    return f"\n{fix} To debug it here: kubereduce replay {job} {run.task}"
