"""Call a job's reducer or combiner on groups: compiled, for each group that fits in memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import starmap
from typing import Any

import numpy as np

from kubereduce.columns import Pairs, concat
from kubereduce.columns.buffers import Indexes
from kubereduce.compiler.vectors import MAX_ITEMS, Deferred, Lists, Vector, of_column
from kubereduce.execution.compiled import Batch, CompiledRunner
from kubereduce.execution.grouping import GroupStream, Values
from kubereduce.shuffle.groups import Groups

# Batches are joined until they have this many values, and further while one group goes on.
ENOUGH_VALUES = 2**16
MAX_GROUP_VALUES = MAX_ITEMS // 2
_MAX_BYTES = 2**22


class ReduceRunner:
    def __init__(
        self,
        function: Callable[[Any, Values], Iterator[Any]],
        batches: Iterable[Groups],
        runner: CompiledRunner,
    ) -> None:
        self._function, self._batches, self._runner = function, iter(batches), runner
        self._ahead: deque[Groups] = deque()
        self._stream = GroupStream([])

    def place(self) -> str:
        return self._stream.place()

    def run(self) -> Iterator[Pairs]:
        while self._runner.function and self._peek():
            groups = self._joined()
            whole = len(groups.keys) - self._goes_on()
            if whole < len(groups.keys):
                self._ahead.appendleft(groups.slice(whole, whole + 1))
            if whole:
                groups = groups.slice(0, whole)
                interpret = partial(self._calls_on_rows, groups)
                yield from self._runner.run(
                    Batch(partial(_vectors, groups), groups.sizes, interpret)
                )
            else:
                yield from self._runner.interpret(self._calls(self._one_group()))
        yield from self._runner.interpret(self._calls(iter(self._take, None)))

    def _peek(self) -> Groups | None:
        if not self._ahead and (batch := next(self._batches, None)):
            self._ahead.append(batch)
        return self._ahead[0] if self._ahead else None

    def _take(self) -> Any:
        return self._peek() and self._ahead.popleft()

    def _goes_on(self) -> bool:
        return bool((upcoming := self._peek()) and upcoming.continued)

    def _joined(self) -> Groups:
        parts, count, size, has_whole_group = [], 0, 0, False
        while self._peek() and size < _MAX_BYTES:
            if count >= (ENOUGH_VALUES if has_whole_group else MAX_GROUP_VALUES):
                break
            parts.append(part := self._take())
            count, size = count + len(part.values), size + part.values.nbytes + part.keys.nbytes
            has_whole_group |= len(part.keys) > 1 or not self._goes_on()
        offsets = np.cumsum([0] + [len(part.values) for part in parts])
        starts = [
            p.bounds[int(p.continued) : -1] + at for p, at in zip(parts, offsets, strict=False)
        ]
        keys = concat(
            [part.keys[int(part.continued) :] for part in parts if len(part.keys) > part.continued]
        )
        values = concat([part.values for part in parts])
        return Groups(keys, np.concatenate([*starts, [count]]), values, continued=False)

    def _one_group(self) -> Iterator[Groups]:
        yield self._take()
        while self._goes_on():
            if len((batch := self._take()).keys) > 1:
                self._ahead.appendleft(batch.slice(1, len(batch.keys)))
            yield batch.slice(0, 1)

    def _calls_on_rows(self, groups: Groups, rows: Indexes | None) -> Iterator[Iterator[Any]]:
        if rows is not None:
            chosen = _lists(groups).take(rows)
            values = groups.values.take(chosen.places() + np.repeat(chosen.starts, chosen.lengths))
            groups = Groups(groups.keys.take(rows), np.cumsum([0, *chosen.lengths]), values, False)
        return self._calls([groups])

    def _calls(self, batches: Iterable[Groups]) -> Iterator[Iterator[Any]]:
        self._stream = GroupStream(batches)
        return starmap(self._function, self._stream)


def _lists(groups: Groups) -> Lists:
    return Lists.of_lengths(groups.sizes, Deferred(partial(of_column, groups.values)))


def _vectors(groups: Groups) -> list[Vector]:
    return [of_column(groups.keys), _lists(groups)]
