"""Where a step's final pairs go: into a part, or on to the next step. And reading handed pairs."""

from collections.abc import Iterator
from itertools import chain

from kubereduce.columns import Pairs
from kubereduce.history import TaskResult
from kubereduce.protocol import Attempt
from kubereduce.shuffle.frames import DamageError
from kubereduce.shuffle.sample import Sample
from kubereduce.shuffle.sections import read_section, write_sections
from kubereduce.tasks.run import DamagedError, TaskRun

# The sections of what one step hands to the next. The sample serves a total order.
ALL, SAMPLE = 0, 1
_SAMPLE_ROWS = 4096


def emit(run: TaskRun, batches: Iterator[Pairs]) -> TaskResult:
    return _write_part(run, batches) if run.is_last_step else _hand_on(run, batches)


def read_handed(run: TaskRun, producer: Attempt, section: int) -> Iterator[Pairs]:
    try:
        yield from read_section(run.layout.pairs_of(producer), section)
    except DamageError as error:
        raise DamagedError(producer.task, str(error)) from None


def _write_part(run: TaskRun, batches: Iterator[Pairs]) -> TaskResult:
    from kubereduce.formats.writing import open_writer

    streaming = run.spec.streaming
    name = f"part-{'' if streaming else run.task.phase[0] + '-'}{run.task.position:05}"
    if streaming and streaming.lazy_output:
        if (first := next(filter(len, batches), None)) is None:
            return TaskResult()
        batches = chain([first], batches)
    with open_writer(run.spec.output, run.write_layout.parts_of(run.attempt), name) as writer:
        for pairs in filter(len, batches):
            writer.write(pairs)
    run.counters["BYTES_WRITTEN"] = sum(file.size for file in writer.files)
    return TaskResult(files=list(writer.files))


def _hand_on(run: TaskRun, batches: Iterator[Pairs]) -> TaskResult:
    sample, count = Sample(_SAMPLE_ROWS), 0
    with write_sections(run.write_layout.pairs_of(run.attempt), 2) as sections:
        for pairs in batches:
            sections.add(ALL, pairs)
            count += len(pairs)
            if run.spec.output.total_order:
                sample.add(pairs)
        sections.add(SAMPLE, sample.pairs())
    return TaskResult(handed_pairs=count, handed_bytes=sections.sizes[ALL])
