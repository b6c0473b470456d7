"""A plan task decides what a step's other tasks must agree on, and refuses a wrong job early."""

import sys
import time
from collections.abc import Iterator, Sequence

import pyarrow as pa

from kubereduce.columns import Pairs
from kubereduce.commit.committer import in_turn
from kubereduce.commit.preconditions import check_apart, check_available
from kubereduce.commit.rights import check_may_commit
from kubereduce.counters import Counters
from kubereduce.errors import CodeError, JobError
from kubereduce.execution.bad_records import BadRecords
from kubereduce.execution.named_outputs import NamedOutputs
from kubereduce.execution.pipeline import reducers_for
from kubereduce.execution.user_errors import user_code_errors
from kubereduce.formats.input.file_split import FileSplit, InputSplit
from kubereduce.formats.input.format import Block
from kubereduce.formats.input.globs import input_filter
from kubereduce.formats.input.listing import list_inputs
from kubereduce.formats.input.registry import check_input_formats
from kubereduce.formats.input.sampler import sample_blocks, sample_schema
from kubereduce.formats.input.splitter import get_splits
from kubereduce.formats.output.part_files import InputSchema
from kubereduce.formats.output.registry import check_output_formats, output_format
from kubereduce.formats.output.schema import pack_schema
from kubereduce.history import JobRecord, TaskResult
from kubereduce.job.context import context as job_context
from kubereduce.job.joins import Join
from kubereduce.job.step import Step
from kubereduce.job.step_graph import Position, Source
from kubereduce.protocol import Phase, StepSize
from kubereduce.shuffle.partitioner import Sample, choose_boundaries
from kubereduce.shuffle.wide import is_wide
from kubereduce.spec import JobSpec
from kubereduce.storage import is_remote, join
from kubereduce.tasks.context import TaskContext
from kubereduce.tasks.loader import JobLoader, loader_for
from kubereduce.tasks.plan_reuse import begin_reuse, plan_reuse, reaches_of
from kubereduce.tasks.redaction import Redactor
from kubereduce.tasks.step_plan import SPLITS_FILE, JobPlan, StepPlan, load_splits, save_splits
from kubereduce.tasks.step_results import Totals, totals_after
from kubereduce.work_folder import prune_histories

_SAMPLE_POINTS_A_REDUCER = 20
_SAMPLE_KEYS_A_REDUCER = 200
_MIN_SAMPLE_KEYS = 50_000


def run_plan(context: TaskContext) -> TaskResult:
    plan, _, result = plan_step(context, loader_for(context))
    plan.save(context.history, context.attempt)
    return result


def plan_step(
    context: TaskContext, loader: JobLoader
) -> tuple[StepPlan, list[InputSplit], TaskResult]:
    spec, number = context.spec, context.task.step
    job, position, totals, inputs = (_next_step if number else _first_step)(context, loader)
    graph, sources = loader.graph, position.sources
    step, is_last = graph.steps[position.index], not graph.steps_after(position)
    settings = [loader.input_settings(source, step) for source in sources]
    by_source = [
        inputs[source.input] if source.step is None else get_splits(totals.pairs[source.step], own)
        for source, own in zip(sources, settings, strict=True)
    ]
    splits = [split for each in by_source for split in each]
    reducers = reducers_for(step, spec.reducers, _size_in_splits(spec, sources, by_source))
    plan = StepPlan(
        job=job,
        steps=number + 1 + graph.steps_after(position),
        position=position,
        splits_by_source=[*map(len, by_source)],
        reduces=reducers,
        split_offsets=save_splits(context.history.path(context.attempt.slug, SPLITS_FILE), splits),
        counters=totals.counters,
    )
    # This comes first, since sampling runs the job's code, which may change its own values.
    reaches = reaches_of(context, loader, plan)
    if spec.output.total_order and is_last and reducers > 1:
        keys = _boundaries(loader, step, plan.by_source(splits), reducers)
        plan = plan.model_copy(update={"boundaries": [key.hex() for key in keys]})
    plan, reuse = plan_reuse(context, loader, plan, splits, reaches)
    # On a disk, requests cost next to nothing.
    is_in_store = is_remote(context.own_folder.path)
    maps, reduces = len(plan.shares(Phase.MAP)), len(plan.shares(Phase.REDUCE))
    size = StepSize(
        steps=plan.steps,
        maps=maps,
        reduces=reduces,
        is_wide=is_in_store and is_wide(plan.maps, reduces),
        name=step.name,
        loop=graph.loop_name(position),
        round=position.round,
        reused_maps=plan.maps - maps,
        reused_reduces=plan.reduces - reduces,
        not_reused=reuse,
        removed=_pass_on(context, totals, graph.needed(position)) if number else [],
    )
    read = [source.input if source.step is None else source.step for source in sources]
    return plan, splits, TaskResult(planned=size, sources=read)


def check_outside_input(spec: JobSpec) -> None:
    for output in spec.all_outputs.values():
        folder = join(output.path, *(f"{name}=0" for name in output.partition_by))
        names = map(output_format(output).file_name, ("part-00000", "part-m-00000", "part-r-00000"))
        paths = [join(folder, name) for name in names]
        if any(any(map(input_filter(each), paths)) for each in spec.all_inputs.values()):
            raise JobError(
                f"the output {output.path} lies inside the job's input, so the next job to read "
                "that input would read this output too. Choose an output.path outside it."
            )


# These are the job's plan, the step's position, the totals so far, and the splits of the inputs.
_Start = tuple[JobPlan, Position, Totals, dict[str, list[InputSplit]]]


def _first_step(context: TaskContext, loader: JobLoader) -> _Start:
    job, files = _start_job(context, loader)
    _load(loader, job, {})
    first, *later = _checked_positions(context.spec, loader)
    settings = {name: loader.input_settings(Source(input=name)) for name in files}
    inputs = {name: get_splits(files[name], settings[name]) for name in files}
    read_later = {each.input for at in later for each in at.sources if each.step is None}
    # A loop may come back to the first step.
    read_later |= {each.input for each in first.sources if first.round and each.step is None}
    saved = {
        name: context.history.path(context.attempt.slug, f"splits-{name}") for name in read_later
    }
    for name, path in saved.items():
        save_splits(path, inputs[name])
    job = job.model_copy(update={"input_splits": saved})
    if any(output_format(each).keeps_types for each in context.spec.all_outputs.values()):
        schemas = [*filter(None, (sample_schema(inputs[name], settings[name]) for name in files))]
        if len(schemas) == 1:  # Otherwise a column's name would not say which type it had.
            steps = [
                (loader.graph.steps[at.index], s) for at in [first, *later] for s in at.sources
            ]
            is_per_record = any(loader.program(step, s.name).is_per_record for step, s in steps)
            known = InputSchema(pack_schema(schemas[0]), is_per_record)
            job = job.model_copy(update={"input_schema": known})
    return job, first, Totals(), inputs


def _next_step(context: TaskContext, loader: JobLoader) -> _Start:
    context.begin_record()
    number = context.task.step - 1
    earlier = StepPlan.load(context.history, context.planner_of(number))
    job, (totals, counters) = earlier.job, totals_after(context, number, earlier)
    _load(loader, job, totals.counters)
    had = earlier.position.index + earlier.steps - number
    if had != len(loader.graph.steps):
        raise JobError(f"the job had {had} steps when it began, and now {len(loader.graph.steps)}")
    with user_code_errors():
        position = loader.graph.after(earlier.position, number, counters)
    names = {source.input for source in position.sources if source.step is None}
    return job, position, totals, {name: load_splits(job.input_splits[name]) for name in names}


def _start_job(
    context: TaskContext, loader: JobLoader
) -> tuple[JobPlan, dict[str, list[FileSplit]]]:
    """Check the output folder, begin the job's history, and pin its code and its inputs."""
    spec, paths = context.spec, context.paths
    check_input_formats(spec)
    check_output_formats(spec)
    files = {name: list_inputs(settings) for name, settings in spec.all_inputs.items()}
    check_apart(spec.output.path, (file.path for each in files.values() for file in each))
    check_outside_input(spec)
    replaces = in_turn(paths, spec.output, lambda: check_available(spec.output, paths.uid))

    # Only now is the folder known to be ours to write in.
    context.register()
    history, name = context.history, context.assignment.job_name
    recorded = Redactor(spec).recorded_spec()
    history.save_job(JobRecord(name=name, uid=history.uid, created_at=time.time(), spec=recorded))
    context.begin_record()
    check_may_commit(paths)
    prune_histories(paths, history.work, spec.work_path)
    if spec.reuse:
        begin_reuse(context)
    for name, settings in spec.all_inputs.items():
        if settings.inline is not None:
            path = history.path(context.attempt.slug, "inline" if spec.input else f"inline-{name}")
            history.store.write(path, settings.inline.encode(settings.encoding))
            files[name] = [FileSplit.of(file) for file in [history.store.stat(path)] if file]
    return loader.pin(replaces), files


def _load(loader: JobLoader, job: JobPlan, counters: Counters) -> None:
    try:
        loader.load(job, counters)
    except CodeError as error:
        raise JobError(f"the job cannot be loaded: {error}") from error


def _checked_positions(spec: JobSpec, loader: JobLoader) -> list[Position]:
    """Refuse steps that do not fit each other or the spec, and return the position of each."""
    graph = loader.graph
    positions, last = [*graph.check().values()], graph.steps[-1]
    if spec.output.total_order and not (
        loader.program(last, None).supports_total_order and reducers_for(last, spec.reducers, 1)
    ):
        raise JobError(
            "output.totalOrder needs a Python job whose last step has reducers and no partition_key"
        )
    for step in graph.steps:
        if isinstance(step.reducer, Join) and not reducers_for(step, spec.reducers, 1):
            raise JobError(f"{step.reducer} needs reducers. Set reducers to 1 or more.")
    if unknown := sorted(spec.pod.steps.keys() - set(graph.names)):
        known = (
            f"Its names are {', '.join(graph.names)}" if graph.names else "Give a Step that name"
        )
        raise JobError(
            f"pod.steps has {unknown[0]!r}, which is no step or loop of the job. {known}."
        )
    return positions


def _size_in_splits(spec: JobSpec, sources: list[Source], splits: list[list[InputSplit]]) -> float:
    smallest = min(each.split_bytes for each in spec.all_inputs.values())
    return sum(
        sum({file.path: file.size for split in own for file in split}.values())
        / (spec.all_inputs[source.input].split_bytes if source.step is None else smallest)
        for source, own in zip(sources, splits, strict=True)
    )


def _pass_on(context: TaskContext, totals: Totals, needed: set[int]) -> list[int]:
    """Save the totals, remove the data of the loops' rounds that are over, and return those."""
    removed = [step for step in totals.rounds if step not in needed]
    pairs = {step: files for step, files in totals.pairs.items() if step in needed}
    rounds = [step for step in totals.rounds if step in needed]
    totals.model_copy(update={"pairs": pairs, "rounds": rounds}).save(context)
    store, scratch = context.paths.store, context.paths.scratch
    # The rounds' parts and bad records stay for the commit.
    entries = [entry for step in removed for entry in store.walk(scratch, f"s{step + 1}-")]
    store.delete(paths := [entry.path for entry in entries if entry.path.endswith(".pairs")])
    store.prune(path.rpartition("/")[0] for path in paths)
    return removed


def _boundaries(
    loader: JobLoader, step: Step, sources: list[tuple[Source, Sequence[InputSplit]]], reducers: int
) -> list[bytes]:
    """Choose the reducers' key ranges, by running the mappers on a sample of the step's input."""
    weight = 1.0

    def blocks(source: Source, splits: Sequence[InputSplit]) -> Iterator[Block]:
        nonlocal weight
        points = max(256, _SAMPLE_POINTS_A_REDUCER * reducers)
        for block, weight in sample_blocks([*splits], loader.input_settings(source), points):  # noqa: B007
            yield block

    sample = Sample(max(_MIN_SAMPLE_KEYS, reducers * _SAMPLE_KEYS_A_REDUCER))
    # Bad records and named outputs are for the map tasks to write.
    job_context.outputs = NamedOutputs(loader.context.spec.outputs)
    for source, splits in sources:
        program, job_context.input_name = loader.program(step, source.name), source.name
        mapped = program.map(blocks(source, splits), BadRecords(sys.maxsize), to_output=False)
        for pairs in filter(len, mapped):
            sample.add(Pairs(program.group_keys(pairs.keys), pa.repeat(float(weight), len(pairs))))
    weighted = sample.pairs()
    return (
        choose_boundaries(weighted.keys, weighted.values.to_numpy(), reducers) if weighted else []
    )
