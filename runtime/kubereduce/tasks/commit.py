"""The commit task publishes the parts that each task's successful attempt wrote."""

from contextlib import suppress

from kubereduce.commit.committer import in_turn, own_success, publish, resume
from kubereduce.commit.journal import Commit, LostFileError
from kubereduce.commit.scratch import ClosedError
from kubereduce.counters import BUILT_IN
from kubereduce.errors import KubereduceError, MissingObjectError
from kubereduce.formats.output.part_files import WrittenFile, finalize_parts, staged_path
from kubereduce.protocol import Attempt, FetchFailedError
from kubereduce.spec import MAIN_OUTPUT, Output
from kubereduce.storage import duplicate, join
from kubereduce.storage.prefetch import prefetch_map
from kubereduce.success import Success
from kubereduce.tasks.context import TaskContext
from kubereduce.tasks.step_results import Totals, totals_after
from kubereduce.work_folder import prune_histories


def run_commit(context: TaskContext) -> None:
    paths, output = context.paths, context.spec.output
    try:
        # A job whose commit was decided may be closed already, and have no history to write to.
        with suppress(ClosedError):
            context.begin_record()
        # In the middle of another job's commit, nothing would show that this job has committed.
        own_success(paths, output)
        if not in_turn(paths, output, lambda: resume(paths)):
            _commit(context)
    except (LostFileError, MissingObjectError) as error:
        folder = error.path.removeprefix(join(paths.scratch, "")).partition("/")[0]
        producer = Attempt.parse(folder)
        if context.spec.reuse or (producer and producer.task != context.task):
            task = producer.task if producer else context.task
            raise FetchFailedError(task, "a file is missing or cut short") from None
        raise
    with suppress(ClosedError):
        prune_histories(paths, context.history.work, context.spec.work_path)


def _commit(context: TaskContext) -> None:
    spec, job = context.spec, context.plan.job
    totals, _ = totals_after(context, context.task.step, context.plan)
    folder = context.paths.folder_of(context.attempt)
    if spec.reuse:
        context.kept.keep_winners(context.history, totals.kept)
        totals = _staged(totals, folder.path)
    outputs = {}
    for name, output in spec.all_outputs.items():
        written = totals.written[name]
        if not (written or name == MAIN_OUTPUT or output.append):
            written = _empty_part(output, folder.parts(name))
        scratch = join(folder.path, f"rewritten-{name}")
        outputs[name] = finalize_parts(output, written, scratch, job.input_schema)
    success = Success(
        job=context.assignment.job_name,
        uid=context.assignment.job_uid,
        files=[],
        input_records=sum(totals.input_records.values()),
        records_by_input=totals.input_records if spec.inputs else None,
        work_path=context.kept_work,
        counters=dict.fromkeys(BUILT_IN, 0) | totals.counters | context.assignment.counters,
    )
    publish(context.paths, Commit(spec, outputs, totals.bad_record_files, success, job.replaces))
    with suppress(KubereduceError):  # The next job will try again.
        context.kept.prune(context.paths.uid, totals.kept if spec.reuse else None)


def _staged(totals: Totals, folder: str) -> Totals:
    """A commit moves its files, so it takes copies of those that are kept for reuse."""
    copies: list[tuple[str, str, int]] = []

    def copied(source: str, size: int) -> str:
        # Two steps may have reused one result.
        copies.append((source, join(folder, f"copy-{len(copies)}"), size))
        return copies[-1][1]

    written = {
        name: [(copied(source, file.size), file) for source, file in files]
        for name, files in totals.written.items()
    }
    bad = [part._replace(source=copied(part.source, part.size)) for part in totals.bad_record_files]
    for _ in prefetch_map(lambda each: duplicate(*each), copies):
        pass
    return totals.model_copy(update={"written": written, "bad_record_files": bad})


def _empty_part(output: Output, folder: str) -> list[tuple[str, WrittenFile]]:
    """An output that no task wrote still gets a part, so that other tools can read it."""
    from kubereduce.formats.output.registry import output_format

    files = output_format(output).write([], folder, "part-00000")
    return [(staged_path(folder, file.name), file) for file in files]
