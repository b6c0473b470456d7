"""Trying a job on its first records, and finding out whether its combiner changes the answer."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, takewhile, zip_longest
from typing import Any

from kubereduce.columns import Pairs
from kubereduce.diagnosis.preview import Preview
from kubereduce.errors import CodeError, JobError
from kubereduce.formats.blocks import Block
from kubereduce.formats.reading import read_split
from kubereduce.formats.writing import open_writer
from kubereduce.job.bad_records import BadRecords
from kubereduce.job.program import Program
from kubereduce.job.python_program import PythonProgram
from kubereduce.job.rehearsal import Round, rehearse
from kubereduce.job.step import Step
from kubereduce.streaming.choice import program_for
from kubereduce.streaming.variables import variables_of
from kubereduce.tasks.plan import reducers_for

_RECORDS = 1000
_NEVER = "A combiner may run any number of times, on any share of a key's values, or never."


@dataclass(frozen=True)
class _First(Block):
    whole: Block

    def pairs(self) -> Pairs:
        return self.whole.pairs().slice(0, len(self))

    def batch(self) -> Any:
        return self.whole.batch().slice(0, len(self))


class Trial:
    def __init__(self, preview: Preview) -> None:
        assert preview.splits is not None and preview.steps
        self._preview, self._steps, self._spec = preview, preview.steps, preview.run.spec
        self._blocks = list(self._first_blocks())
        self.records = sum(map(len, self._blocks))

    def run(self) -> list[tuple[Any, Any]]:
        """The job's pairs. Raises if they depend on how the combiner is called."""
        answer = self._rehearse(combining=True)
        self._try_writing(answer)
        streaming = self._spec.streaming
        if not (streaming and streaming.combiner) and not any(s.combiner for s in self._steps):
            return answer
        try:
            plain = self._rehearse(combining=False)
        except CodeError as error:
            raise JobError(f"the job fails without its combiner: {error}\n{_NEVER}") from None
        for combined in (answer, self._rehearse(True, _thirds), self._rehearse(True, _growing)):
            for without, changed in zip_longest(plain, combined):
                if not _alike(without, changed):
                    raise JobError(
                        f"the combiner changes the answer: {without!r:.200} without it, "
                        f"but {changed!r:.200} with it.\n{_NEVER}"
                    )
        return answer

    def _try_writing(self, pairs: list[tuple[Any, Any]]) -> None:
        run = self._preview.run
        with open_writer(self._spec.output, run.layout.parts_of(run.attempt), "part") as writer:
            if pairs:
                writer.write(Pairs.of(*map(list, zip(*pairs, strict=True))))

    def _first_blocks(self) -> Iterator[Block]:
        run, left = self._preview.run, _RECORDS
        bad = BadRecords(self._spec.input.max_bad_records)
        for split in self._preview.splits or ():
            for block in read_split(split, run.source, bad.set_aside, bool(self._spec.streaming)):
                yield _First(block.path, block.positions[:left], block)
                if (left := left - len(block)) <= 0:
                    return

    def _rehearse(
        self, combining: bool, loads: Any = lambda pairs: [pairs]
    ) -> list[tuple[Any, Any]]:
        spec = self._spec
        rounds = [
            Round(self._program(step, combining), reducers_for(spec, step, 0) != 0)
            for step in self._steps
        ]
        params = spec.code.params if spec.code else {}
        bad = BadRecords(spec.input.max_bad_records)
        return rehearse(rounds, self._blocks, params, bad, loads)[0]

    def _program(self, step: Step, combining: bool) -> Program:
        spec, run = self._spec, self._preview.run
        if not spec.streaming:
            return PythonProgram(step if combining else replace(step, combiner=None))
        if not combining:
            spec = spec.model_copy(
                update={"streaming": spec.streaming.model_copy(update={"combiner": None})}
            )
        pieces = [piece for split in self._preview.splits or () for piece in split]
        return program_for(spec, partial(variables_of, run.assignment, 1, 1, pieces))


def _thirds(pairs: Pairs) -> Iterator[Pairs]:
    yield pairs.slice(0, len(pairs) // 3)
    yield pairs.slice(len(pairs) // 3)


def _growing(pairs: Pairs) -> Iterator[Pairs]:
    """Shares of unlike size, which is what shows up a mean of means."""
    for power in takewhile(lambda power: 2**power - 1 < len(pairs), count()):
        yield pairs.slice(2**power - 1, 2 ** (power + 1) - 1)


def _alike(one: Any, other: Any) -> bool:
    """Equal, but for the last digits of floats."""
    if isinstance(one, bytes) and isinstance(other, bytes) and one != other:
        with suppress(ValueError):
            return _alike(float(one), float(other))
    if isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other, rel_tol=1e-9, abs_tol=1e-12) or (
            one != one and other != other
        )
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_alike(one[key], other[key]) for key in one)
    if isinstance(one, tuple | list) and isinstance(other, tuple | list):
        return len(one) == len(other) and all(map(_alike, one, other))
    return bool(one == other)
