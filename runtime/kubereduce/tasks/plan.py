"""A plan task decides what a step's other tasks must agree on, and refuses a wrong job early."""

import sys
import time
from collections.abc import Iterator

import pyarrow as pa

from kubereduce.columns import Pairs
from kubereduce.commit.preconditions import (
    check_apart,
    check_free,
    check_unclaimed,
    success_version,
)
from kubereduce.counters import Counters
from kubereduce.errors import CodeError, JobError
from kubereduce.execution.bad_records import BadRecords
from kubereduce.execution.pipeline import reducers_for
from kubereduce.execution.program import Program
from kubereduce.formats.input.file_split import FileSplit
from kubereduce.formats.input.format import Block
from kubereduce.formats.input.listing import input_filter, list_inputs
from kubereduce.formats.input.registry import check_input_format
from kubereduce.formats.input.sampler import WeightedBlock, sample_blocks, sample_schema
from kubereduce.formats.input.splitter import get_splits
from kubereduce.formats.output.part_files import InputSchema
from kubereduce.formats.output.registry import output_format
from kubereduce.formats.output.schema import pack_schema
from kubereduce.history import JobRecord
from kubereduce.protocol import StepSize
from kubereduce.shuffle.partitioner import Sample, choose_boundaries
from kubereduce.spec import JobSpec
from kubereduce.storage import join
from kubereduce.tasks.context import TaskContext
from kubereduce.tasks.loader import JobLoader, loader_for
from kubereduce.tasks.redaction import Redactor
from kubereduce.tasks.step_plan import SPLITS_FILE, JobPlan, Source, StepPlan, save_splits
from kubereduce.tasks.step_results import Totals, totals_after
from kubereduce.work_folder import prune_histories

_SAMPLE_POINTS_A_REDUCER = 20
_SAMPLE_KEYS_A_REDUCER = 200
_MIN_SAMPLE_KEYS = 50_000


def run_plan(context: TaskContext) -> StepSize:
    plan, _ = plan_step(context, loader_for(context))
    plan.save(context.history, context.attempt)
    return StepSize(steps=plan.steps, maps=plan.maps, reduces=plan.reduces)


def plan_step(context: TaskContext, loader: JobLoader) -> tuple[StepPlan, list[Program]]:
    spec, step = context.spec, context.task.step
    if step:
        context.begin_record()
        earlier = StepPlan.load(context.history, context.planner_of(step - 1))
        job, totals = earlier.job, totals_after(context, step - 1, earlier)
        files = [context.intermediate_file(*each) for each in totals.final.items()]
    else:
        (job, files), totals = _start_job(context, loader), Totals()
    programs = _load(context, loader, job, totals.counters)
    if step and len(programs) != earlier.steps:
        raise JobError(f"the job had {earlier.steps} steps when it began, and now {len(programs)}")

    settings = loader.input_settings(source := Source(step=step - 1 if step else None))
    splits = get_splits(files, settings)
    if (
        not step
        and output_format(spec.output).keeps_types
        and (schema := sample_schema(splits, settings))
    ):
        known = InputSchema(pack_schema(schema), any(each.is_per_record for each in programs))
        job = job.model_copy(update={"input_schema": known})
    size = sum(file.size for file in files) / spec.input.split_bytes
    reducers, boundaries = reducers_for(programs[step], spec.reducers, size), None
    if spec.output.total_order and step == len(programs) - 1 and reducers > 1:
        samples = sample_blocks(splits, settings, max(256, _SAMPLE_POINTS_A_REDUCER * reducers))
        boundaries = [key.hex() for key in _boundaries(samples, programs[step], reducers)]
    plan = StepPlan(
        job=job,
        steps=len(programs),
        reduces=reducers,
        sources=[source.model_copy(update={"maps": len(splits)})],
        splits_file=SPLITS_FILE,
        split_offsets=save_splits(context.history, context.attempt, splits),
        boundaries=boundaries,
        counters=totals.counters,
        bad_record_files=totals.bad_record_files,
        input_records=totals.input_records,
    )
    return plan, programs


def check_outside_input(spec: JobSpec) -> None:
    holds, output = input_filter(spec.input), spec.output
    folder = join(output.path, *(f"{name}=0" for name in output.partition_by))
    names = map(output_format(output).file_name, ("part-00000", "part-m-00000", "part-r-00000"))
    if any(holds(join(folder, name)) for name in names):
        raise JobError(
            f"the output {output.path} lies inside the job's input, so the next job to read "
            "that input would read this output too. Choose an output.path outside it."
        )


def _start_job(context: TaskContext, loader: JobLoader) -> tuple[JobPlan, list[FileSplit]]:
    """Check the output folder, begin the job's history, and pin its code and its input."""
    spec = context.spec
    check_input_format(spec.input)
    output_format(spec.output).check()
    files = list_inputs(spec.input)
    check_apart(spec.output.path, (file.path for file in files))
    check_outside_input(spec)
    check_unclaimed(spec.output.path, context.paths.uid)
    replaces = success_version(spec.output.path)
    check_free(spec.output)

    # Only now is the folder known to be ours to write in.
    context.register()
    history, name = context.history, context.assignment.job_name
    recorded = Redactor(spec).recorded_spec()
    history.save_job(JobRecord(name=name, uid=history.uid, created_at=time.time(), spec=recorded))
    context.begin_record()
    prune_histories(context.paths, history.work, spec.work_path)
    if spec.input.inline is not None:
        path = history.path(context.attempt.slug, "inline")
        history.store.write(path, spec.input.inline.encode(spec.input.encoding))
        files = [FileSplit.of(file) for file in [history.store.stat(path)] if file]
    return loader.pin(replaces), files


def _load(
    context: TaskContext, loader: JobLoader, job: JobPlan, counters: Counters
) -> list[Program]:
    try:
        programs = loader.load(job, counters)
    except CodeError as error:
        raise JobError(f"the job cannot be loaded: {error}") from error
    spec, last = context.spec, programs[-1]
    if spec.output.total_order and not (
        last.supports_total_order and reducers_for(last, spec.reducers, 1)
    ):
        raise JobError(
            "output.totalOrder needs a Python job whose last step has reducers and no partition_key"
        )
    return programs


def _boundaries(samples: Iterator[WeightedBlock], program: Program, reducers: int) -> list[bytes]:
    """Choose the reducers' key ranges, by running the mapper on a sample of the step's input."""
    weight = 1.0

    def blocks() -> Iterator[Block]:
        nonlocal weight
        for block, weight in samples:  # noqa: B007
            yield block

    sample = Sample(max(_MIN_SAMPLE_KEYS, reducers * _SAMPLE_KEYS_A_REDUCER))
    # Bad records are for the map tasks to report.
    for pairs in filter(len, program.map(blocks(), BadRecords(sys.maxsize), to_output=False)):
        sample.add(Pairs(program.group_keys(pairs.keys), pa.repeat(float(weight), len(pairs))))
    weighted = sample.pairs()
    return (
        choose_boundaries(weighted.keys, weighted.values.to_numpy(), reducers) if weighted else []
    )
