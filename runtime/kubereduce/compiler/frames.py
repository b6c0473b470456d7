"""A frame holds the rows that have reached a statement, their variables, and what they gave."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from kubereduce.columns.buffers import Indexes, Mask
from kubereduce.compiler.calls import Rows
from kubereduce.compiler.vectors import Constant, Deferred, Vector, concatenate


@dataclass
class Outputs:
    """This collects what the rows of one call or loop yield, return, count or accumulate."""

    parts: dict[Any, list[tuple[Indexes, Vector]]] = field(
        default_factory=lambda: defaultdict(list)
    )

    # If a loop's rounds run in turn, these rows have reached a `break` or a `continue`.
    jumps: dict[type, list[Frame]] | None = None

    def add(self, name: Any, ids: Indexes, values: Vector) -> None:
        if len(ids):
            self.parts[name].append((ids, values))

    def in_order(self, name: Any) -> tuple[Indexes, Vector]:
        """Return the rows and their values. Those of one row stay in the order of its code."""
        if len(parts := self.parts.get(name) or [(np.arange(0), Constant(None))]) == 1:
            return parts[0]
        ids, vectors = zip(*parts, strict=True)
        order = np.argsort(joined := np.concatenate(ids), kind="stable")
        return joined[order], Deferred(partial(concatenate, vectors, [*map(len, ids)]), order)


@dataclass
class Frame:
    """These rows have reached the same statement."""

    rows: Rows
    # These are the rows' numbers in their call or loop, in ascending order.
    ids: Indexes
    variables: dict[str, Vector]
    outputs: Outputs

    def __len__(self) -> int:
        return len(self.ids)

    def where(self, mask: Mask) -> Frame:
        if mask.all():
            return replace(self, variables=self.variables.copy())
        chosen = np.flatnonzero(mask)
        variables: Any = {name: Deferred(each, chosen) for name, each in self.variables.items()}
        return Frame(self.rows.take(chosen), self.ids[chosen], variables, self.outputs)

    def emit(self, name: Any, values: Vector) -> None:
        self.outputs.add(name, self.ids, values)


def join_frames(before: Frame, ends: list[Frame | None], changed: set[str]) -> Frame | None:
    """Bring together rows that have taken different ways since `before`."""
    if not (alive := [end for end in ends if end]):
        return None
    ids = np.concatenate([end.ids for end in alive])
    order, is_alive = np.argsort(ids, kind="stable"), np.zeros(len(before), np.bool_)
    is_alive[np.searchsorted(before.ids, ids)] = True
    joined = before.where(is_alive)
    for name in changed:
        joined.variables.pop(name, None)
        if all(name in end.variables for end in alive):
            parts = [end.variables[name] for end in alive], [*map(len, alive)]
            merged = (
                Deferred(partial(concatenate, *parts), order) if len(alive) > 1 else parts[0][0]
            )
            joined.variables[name] = merged
    return joined
