"""The commit task: make the winners' files the output."""

from kubereduce.counters import BUILT_IN
from kubereduce.errors import MissingObjectError
from kubereduce.formats.settling import settle_parts
from kubereduce.formats.written import WrittenFile
from kubereduce.output.commit import LostFileError, Move, publish, resume
from kubereduce.output.success import Success
from kubereduce.protocol import Phase
from kubereduce.tasks.run import DamagedError, TaskRun
from kubereduce.tasks.totals import totals_after


def run_commit(run: TaskRun) -> None:
    try:
        if not resume(run.layout):
            _commit(run)
    except (LostFileError, MissingObjectError) as error:
        for step in range(run.task.step + 1):
            for phase in (Phase.MAP, Phase.REDUCE):
                for winner in run.assignment.winners_of(step, phase):
                    if error.path.startswith(f"{run.layout.folder_of(winner)}/"):
                        raise DamagedError(winner.task, "a file is missing or cut short") from None
        raise


def _commit(run: TaskRun) -> None:
    totals = totals_after(run, run.task.step, run.plan)
    written = [
        (run.layout.parts_of(winner), WrittenFile(*file))
        for winner, result in totals.final.items()
        for file in result.files
    ]
    parts = settle_parts(run.spec.output, written, run.layout.folder_of(run.attempt))
    success = Success(
        job=run.assignment.job_name,
        uid=run.assignment.job_uid,
        files=sorted(part.name for part in parts),
        counters=dict.fromkeys(BUILT_IN, 0) | totals.counters | run.assignment.counters,
    )
    moves = [Move(source=part.source, name=part.name, size=part.size) for part in parts]
    moves += totals.bad_record_files
    publish(run.layout, moves, success, run.spec.output.overwrite, run.plan.job.replaces)
