"""Unit-testing a job: no files and no processes, so debuggers and coverage tools see it run."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from kubereduce.columns import Pairs
from kubereduce.counters import Counters
from kubereduce.errors import UsageError
from kubereduce.formats.blocks import Block
from kubereduce.formats.pieces import Piece
from kubereduce.formats.readers.jsonl import JsonBlock
from kubereduce.formats.reading import reader_for
from kubereduce.job.bad_records import BadRecords
from kubereduce.job.context import context
from kubereduce.job.given import Job, steps_given
from kubereduce.job.handed import blocks_of
from kubereduce.job.python_program import PythonProgram
from kubereduce.job.rehearsal import Round, rehearse
from kubereduce.spec import Input
from kubereduce.workspace.code import import_script

_PATH = "input"


class Output(list[tuple[Any, Any]]):
    """The job's pairs in key order, as a list."""

    counters: Counters


def run_job(
    job: Job,
    records: str | Iterable[Any],
    *,
    params: Mapping[str, str] | None = None,
    reducers: int = 1,
    max_bad_records: int = 0,
) -> Output:
    """`job` is a Python file, a module, a `Step` or a list of steps.

    `records` are a text, a list of lines, a list of dicts (rows), or a list of (key, value) pairs.
    """
    if isinstance(job, str | os.PathLike) and Path(job).suffix != ".py":
        raise UsageError(f"{job} is no Python file; kubereduce.run takes a manifest")
    context.reset(params or {}, {})
    steps = steps_given(import_script(Path(job)) if isinstance(job, str | os.PathLike) else job)
    rounds = [
        Round(PythonProgram(step), (reducers if step.reducers is None else step.reducers) != 0)
        for step in steps
    ]
    pairs, counters = rehearse(rounds, _blocks(records), params or {}, BadRecords(max_bad_records))
    output = Output(pairs)
    output.counters = counters
    return output


def _blocks(records: str | Iterable[Any]) -> Iterable[Block]:
    if isinstance(records, str):
        text = records.encode()
        reader = reader_for(Piece(_PATH, "", len(text)), Input(inline=""))
        return filter(len, reader.blocks(iter([text])))
    items = list(records)
    if all(isinstance(item, str) for item in items):
        return _blocks("".join(line if line.endswith("\n") else f"{line}\n" for line in items))
    if all(isinstance(item, dict) for item in items):
        return [JsonBlock(_PATH, np.arange(len(items)), items)]
    if not all(isinstance(item, tuple) and len(item) == 2 for item in items):
        raise UsageError(
            "records are a text, or a list of lines, of dicts or of (key, value) pairs"
        )
    return blocks_of([Pairs.of(*map(list, zip(*items, strict=True)))], _PATH)
