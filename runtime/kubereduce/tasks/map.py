"""A map task reads a split, maps it, and partitions the pairs for the reducers."""

import shutil
import tempfile
from collections.abc import Iterator

from kubereduce.columns import Pairs
from kubereduce.execution.bad_records import BadRecords
from kubereduce.execution.pipeline import Pipeline
from kubereduce.formats.input.record_reader import read_split
from kubereduce.history import TaskResult
from kubereduce.shuffle.map_output import write_map_output
from kubereduce.storage.prefetch import run_concurrently
from kubereduce.storage.store import CHUNK_BYTES
from kubereduce.tasks.context import TaskContext
from kubereduce.tasks.loader import loader_for
from kubereduce.tasks.redaction import Redactor
from kubereduce.tasks.step_output import write_output


def run_map(context: TaskContext) -> TaskResult:
    loader, source = loader_for(context), context.plan.source_of(context.task.task_index)
    pipeline, split = run_concurrently(loader.pipeline, lambda: context.split)
    if source.step is None:
        context.counters["BYTES_READ"] = sum(file.length for file in split)
    with tempfile.TemporaryFile() as set_aside:
        bad = BadRecords(context.spec.input.max_bad_records, set_aside, Redactor(context.spec))
        settings, fields = loader.input_settings(source), pipeline.program.used_fields
        pairs = pipeline.map(read_split(split, settings, bad.set_aside, fields), bad)
        result = (_shuffle if pipeline.reducers else write_output)(context, pipeline, pairs)
        context.counters["BAD_RECORDS"] = bad.count
        used = context.counters["MAP_INPUT_RECORDS"] - bad.rejected
        if size := set_aside.tell():
            set_aside.seek(0)
            paths = context.write_paths
            with paths.store.create(paths.bad_records_of(context.attempt)) as sink:
                shutil.copyfileobj(set_aside, sink, CHUNK_BYTES)
    return result.model_copy(
        update={"used_records": used, "bad_records_bytes": size, "notes": pipeline.program.notes}
    )


def _shuffle(context: TaskContext, pipeline: Pipeline, batches: Iterator[Pairs]) -> TaskResult:
    path = context.write_paths.pairs_of(context.attempt)
    with write_map_output(path, pipeline.reducers) as segments:
        for reducer, pairs in pipeline.partition(batches):
            segments.add(reducer, pairs)
    return TaskResult(output_bytes=sum(segments.sizes))
