"""Unit-test a job with no files and no processes, so that debuggers and coverage tools see it."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from kubereduce.columns import Pairs
from kubereduce.counters import Counters
from kubereduce.errors import UsageError
from kubereduce.execution.bad_records import BadRecords
from kubereduce.execution.pipeline import run_in_memory
from kubereduce.execution.python_program import PythonProgram
from kubereduce.formats.input.file_split import FileSplit
from kubereduce.formats.input.format import Block
from kubereduce.formats.input.intermediate import blocks_of
from kubereduce.formats.input.jsonl import JsonBlock
from kubereduce.formats.input.registry import input_format, with_format_of
from kubereduce.job.context import context
from kubereduce.job.validation import JobLike, resolve_steps
from kubereduce.spec import Input
from kubereduce.workspace.code import import_script

_PATH = "input"


class JobOutput(list[tuple[Any, Any]]):
    """This is the list of the job's pairs in key order."""

    counters: Counters


def run_job(
    job: JobLike,
    records: str | Iterable[Any],
    *,
    params: Mapping[str, str] | None = None,
    reducers: int = 1,
    max_bad_records: int = 0,
) -> JobOutput:
    """`job` is a Python file, a module, a `Step` or a list of steps.

    `records` are a text, a list of lines, a list of dicts (rows), or a list of (key, value) pairs.
    """
    if isinstance(job, str | os.PathLike) and Path(job).suffix != ".py":
        raise UsageError(f"{job} is no Python file; kubereduce.run takes a manifest")
    context.reset(params or {}, {})
    loaded = import_script(Path(job)) if isinstance(job, str | os.PathLike) else job
    steps, blocks = (
        resolve_steps(loaded),
        _blocks(records, with_format_of(loaded, Input(inline=""))),
    )
    programs, bad = [*map(PythonProgram, steps)], BadRecords(max_bad_records)
    pairs, counters = run_in_memory(programs, reducers, blocks, params or {}, bad)
    output = JobOutput(pairs)
    output.counters = counters
    return output


def _blocks(records: str | Iterable[Any], settings: Input) -> Iterable[Block]:
    if isinstance(records, str):
        file = input_format(FileSplit(_PATH, "", 0), settings)
        file.opened = iter([records.encode()])
        return filter(len, file.read())
    items = list(records)
    if all(isinstance(item, str) for item in items):
        return _blocks(
            "".join(line if line.endswith("\n") else f"{line}\n" for line in items), settings
        )
    if all(isinstance(item, dict) for item in items):
        return [JsonBlock(_PATH, np.arange(len(items)), items)]
    if not all(isinstance(item, tuple) and len(item) == 2 for item in items):
        raise UsageError(
            "records are a text, or a list of lines, of dicts or of (key, value) pairs"
        )
    return blocks_of([Pairs.of(*map(list, zip(*items, strict=True)))], _PATH)
