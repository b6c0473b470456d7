"""The commit task publishes the parts that each task's successful attempt wrote."""

from contextlib import suppress

from kubereduce.commit.committer import LostFileError, publish, resume
from kubereduce.commit.scratch import ClosedError
from kubereduce.counters import BUILT_IN
from kubereduce.errors import MissingObjectError
from kubereduce.formats.output.part_files import WrittenFile, finalize_parts
from kubereduce.protocol import Attempt, FetchFailedError
from kubereduce.storage import join
from kubereduce.success import Success
from kubereduce.tasks.context import TaskContext
from kubereduce.tasks.step_results import totals_after
from kubereduce.work_folder import prune_histories


def run_commit(context: TaskContext) -> None:
    try:
        # A job whose commit was decided may be closed already, and have no history to write to.
        with suppress(ClosedError):
            context.begin_record()
        if not resume(context.paths):
            _commit(context)
    except (LostFileError, MissingObjectError) as error:
        folder = error.path.removeprefix(join(context.paths.scratch, "")).partition("/")[0]
        if (producer := Attempt.parse(folder)) and producer.task != context.task:
            raise FetchFailedError(producer.task, "a file is missing or cut short") from None
        raise
    with suppress(ClosedError):
        prune_histories(context.paths, context.history.work, context.spec.work_path)


def _commit(context: TaskContext) -> None:
    totals = totals_after(context, context.task.step, context.plan)
    written = [
        (context.paths.parts_of(winner), WrittenFile(*file))
        for winner, result in totals.final.items()
        for file in result.files
    ]
    parts, schema = finalize_parts(
        context.spec.output,
        written,
        context.paths.folder_of(context.attempt),
        context.plan.job.input_schema,
    )
    success = Success(
        job=context.assignment.job_name,
        uid=context.assignment.job_uid,
        files=sorted(part.name for part in parts),
        input_records=totals.input_records,
        part_schema=schema if context.spec.output.partition_by else None,
        work_path=context.kept_work,
        counters=dict.fromkeys(BUILT_IN, 0) | totals.counters | context.assignment.counters,
    )
    moves = parts + totals.bad_record_files
    replaces, allow_empty = context.plan.job.replaces, context.spec.input.allow_empty
    publish(context.paths, context.spec.output, moves, success, replaces, allow_empty)
