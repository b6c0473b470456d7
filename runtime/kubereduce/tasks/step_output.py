"""A step's final pairs go into a part, or on to the next step as intermediate data."""

from collections.abc import Iterator
from itertools import chain

from kubereduce.columns import Pairs
from kubereduce.execution.pipeline import Pipeline
from kubereduce.formats.input.intermediate import write_intermediate
from kubereduce.history import TaskResult
from kubereduce.tasks.context import TaskContext


def write_output(context: TaskContext, pipeline: Pipeline, batches: Iterator[Pairs]) -> TaskResult:
    paths, output = context.write_paths, context.spec.output
    if not pipeline.is_last_step:
        count, size = write_intermediate(
            paths.pairs_of(context.attempt), batches, output.total_order
        )
        return TaskResult(output_pairs=count, output_bytes=size)
    from kubereduce.formats.output.registry import output_format

    batches = filter(len, batches)
    if pipeline.program.has_lazy_output:
        if (first := next(batches, None)) is None:
            return TaskResult()
        batches = chain([first], batches)
    name = pipeline.program.part_name(context.task)
    chosen = output_format(output, context.plan.job.input_schema)
    files = chosen.write(batches, paths.parts_of(context.attempt), name)
    context.counters["BYTES_WRITTEN"] = sum(file.size for file in files)
    return TaskResult(files=files)
