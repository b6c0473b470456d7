"""A plan task: settle what a step's other tasks must agree on, and refuse a wrong job early."""

import time

from kubereduce.counters import Counters
from kubereduce.errors import CodeError, JobError
from kubereduce.formats.listing import list_inputs
from kubereduce.formats.splits import cut_splits
from kubereduce.formats.writing import check_output
from kubereduce.history import JobRecord
from kubereduce.job.python_program import PythonProgram
from kubereduce.job.step import Step
from kubereduce.output.rules import check_apart, check_free, check_unclaimed, success_version
from kubereduce.protocol import StepSize
from kubereduce.spec import JobSpec
from kubereduce.storage import Entry
from kubereduce.tasks.programs import load_steps, package_cache
from kubereduce.tasks.redaction import Redactor, without_url_passwords
from kubereduce.tasks.run import TaskRun
from kubereduce.tasks.step_plan import JobPlan, StepPlan, save_splits
from kubereduce.tasks.total_order import Weighted, boundaries_from, handed_samples
from kubereduce.tasks.totals import totals_after
from kubereduce.workspace.code import copy_code
from kubereduce.workspace.side_files import pin_side_files

_MOST_AUTO_REDUCERS = 1000
_SAMPLE_POINTS_A_REDUCER = 20


def run_plan(run: TaskRun) -> StepSize:
    plan = _plan_later_step(run) if run.task.step else plan_first_step(run)[0]
    plan.save(run.history, run.attempt)
    maps = len(plan.sources) or len(plan.split_offsets) - 1
    return StepSize(steps=plan.steps, maps=maps, reduces=plan.reduces)


def reducers_for(spec: JobSpec, step: Step, input_bytes: int) -> int:
    reducers = spec.reducers if step.reducers is None else step.reducers
    if reducers == "auto":
        return min(max(1, round(input_bytes / spec.input.split_bytes)), _MOST_AUTO_REDUCERS)
    return reducers


def plan_first_step(run: TaskRun) -> tuple[StepPlan, list[Step]]:
    spec = run.spec
    check_output(spec.output)
    files = [] if spec.input.inline is not None else list_inputs(run.source)
    check_apart(spec.output.path, (file.path for file in files))
    check_unclaimed(spec.output.path, run.layout.uid)
    replaces = success_version(spec.output.path)
    check_free(spec.output.path, spec.output.overwrite)
    # Only now is the folder known to be ours to write in.
    run.begin_record()
    run.history.save_job(_job_record(run))

    job = _pin_job(run, replaces)
    steps = _load(run, job, {})
    files = files or [_store_inline_input(run)]
    splits = cut_splits(files, run.source)
    reducers = reducers_for(spec, steps[0], sum(file.size for file in files))

    def samples() -> Weighted:
        from kubereduce.formats.sampling import sample_blocks

        points = max(256, _SAMPLE_POINTS_A_REDUCER * reducers)
        yield from sample_blocks(splits, run.source, points=points)

    plan = StepPlan(
        job=job,
        steps=len(steps),
        reduces=reducers,
        split_offsets=save_splits(run.history, run.attempt, splits),
        boundaries=_boundaries(run, steps, reducers, samples()),
    )
    return plan, steps


def _plan_later_step(run: TaskRun) -> StepPlan:
    run.begin_record()
    earlier = StepPlan.load(run.history, run.planner_of(run.task.step - 1))
    totals = totals_after(run, run.task.step - 1, earlier)
    steps = _load(run, earlier.job, totals.counters)
    if len(steps) != earlier.steps:
        raise JobError(f"the job had {earlier.steps} steps when it began, and now {len(steps)}")
    handed = sum(result.handed_bytes for result in totals.final.values())
    reducers = reducers_for(run.spec, steps[run.task.step], handed)
    return StepPlan(
        job=earlier.job,
        steps=len(steps),
        reduces=reducers,
        sources=list(totals.final),
        boundaries=_boundaries(run, steps, reducers, handed_samples(run, totals.final)),
        counters=totals.counters,
        bad_record_files=totals.bad_record_files,
    )


def _job_record(run: TaskRun) -> JobRecord:
    spec = run.spec.to_json()
    spec.pop("pod", None)
    if run.spec.code and run.spec.code.requirements:
        spec["code"]["requirements"] = list(map(without_url_passwords, run.spec.code.requirements))
    if run.spec.streaming and (variables := run.spec.streaming.env):
        hide = Redactor(run.spec)
        spec["streaming"]["env"] = {name: hide(value) for name, value in variables.items()}
    name, uid = run.assignment.job_name, run.assignment.job_uid
    return JobRecord(name=name, uid=uid, created_at=time.time(), spec=spec)


def _pin_job(run: TaskRun, replaces: str | None) -> JobPlan:
    code, streaming = run.spec.code, run.spec.streaming
    if streaming:
        side_files = pin_side_files(streaming.files, streaming.archives)
        return JobPlan(code=None, side_files=side_files, pinned_requirements=[], replaces=replaces)
    assert code
    pins = []
    if code.requirements:
        from kubereduce.workspace.requirements import resolve

        pins = resolve(code.requirements, package_cache(run))
    return JobPlan(
        code=copy_code(code, run.assignment.config_map_folder, run.history.path(run.attempt.slug)),
        side_files=pin_side_files(code.files, []),
        pinned_requirements=pins,
        replaces=replaces,
    )


def _load(run: TaskRun, job: JobPlan, counters: Counters) -> list[Step]:
    try:
        steps = load_steps(run, job, counters)
    except CodeError as error:
        raise JobError(f"the job cannot be loaded: {error}") from error
    if run.spec.output.total_order:
        last = steps[-1]
        if job.code is None or last.partition_key or reducers_for(run.spec, last, 0) == 0:
            raise JobError(
                "output.totalOrder needs a Python job whose last step has reducers "
                "and no partition_key"
            )
    return steps


def _store_inline_input(run: TaskRun) -> Entry:
    path = run.history.path(run.attempt.slug, "inline")
    run.layout.store.write(path, (run.spec.input.inline or "").encode(run.spec.input.encoding))
    entry = run.layout.store.stat(path)
    assert entry
    return entry


def _boundaries(
    run: TaskRun, steps: list[Step], reducers: int, samples: Weighted
) -> list[str] | None:
    if not (run.spec.output.total_order and run.task.step == len(steps) - 1 and reducers > 1):
        return None
    return [key.hex() for key in boundaries_from(samples, PythonProgram(steps[-1]), reducers)]
