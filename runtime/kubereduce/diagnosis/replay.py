"""Running one task of a job again, in this process, writing nothing to the job's output."""

from kubereduce.errors import UsageError
from kubereduce.history import History
from kubereduce.output.scratch import is_closed
from kubereduce.protocol import Assignment, Phase, Task
from kubereduce.spec import Code, JobSpec
from kubereduce.tasks.run import TaskRun
from kubereduce.workspace.code import copy_code


def prepare_replay(history: History, task: Task | None, code: str | None, folder: str) -> TaskRun:
    """With no `task`, the latest that failed. `code` stands in for the job's own."""
    job = history.job()
    tried = [
        each for each in history.attempts() if each.attempt.task.phase in (Phase.MAP, Phase.REDUCE)
    ]
    records = [each for each in tried if (each.attempt.task == task if task else each.error)]
    if job is None or not records:
        what = (
            f"{task} is no map or reduce task that ran" if task else "no map or reduce task failed"
        )
        raise UsageError(f"{what}, so there is nothing to replay")
    record, layout = records[-1], history.layout
    task = record.attempt.task
    if (task.phase == Phase.REDUCE or task.step) and is_closed(layout):
        raise UsageError(
            f"the input of {task} was scratch data, and was removed when the job ended"
        )
    job.spec["input"]["maxBadRecords"] = record.max_bad_records
    job.spec["output"]["path"] = layout.output
    assignment = Assignment(
        job_name=job.name,
        job_uid=job.uid,
        spec=JobSpec.model_validate(job.spec),
        attempt=record.attempt,
        winners=record.winners,
        local=True,
    )
    run = TaskRun(assignment, replay_into=folder)
    if code:
        if run.spec.code is None:
            raise UsageError("--code replaces a Python job's code, and this is a streaming job")
        mended = copy_code(Code(path=code, module=run.spec.code.module), None, folder)
        run.plan = run.plan.model_copy(
            update={"job": run.plan.job.model_copy(update={"code": mended})}
        )
    return run
