"""A whole job in this process and in memory, with one mapper and one reducer a step."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from kubereduce.columns import Pairs, to_python
from kubereduce.counters import Counters, total
from kubereduce.formats.blocks import Block
from kubereduce.job.bad_records import BadRecords
from kubereduce.job.context import context
from kubereduce.job.handed import blocks_of
from kubereduce.job.program import Program
from kubereduce.shuffle.merge import sort_in_memory


class Round(NamedTuple):
    program: Program
    reduces: bool


def rehearse(
    rounds: Sequence[Round],
    blocks: Iterable[Block],
    params: Mapping[str, str],
    bad: BadRecords,
    loads: Callable[[Pairs], Iterable[Pairs]] = lambda pairs: [pairs],
) -> tuple[list[tuple[Any, Any]], Counters]:
    """The last step's pairs, and the job's own counters. A combiner is given each of `loads`."""
    counters: Counters = {}
    for number, (program, reduces) in enumerate(rounds, 1):
        context.reset(params, counters)
        is_last = number == len(rounds)
        batches = _filled(program.map(iter(blocks), bad, to_output=is_last and not reduces))
        if reduces and batches and program.combines:
            cut = filter(len, loads(Pairs.concat(batches)))
            batches = _filled(combined for load in cut for combined in program.combine(load))
        if reduces:
            in_order = sort_in_memory(Pairs.concat(batches)) if batches else []
            batches = _filled(program.reduce(program.windows(in_order), to_output=is_last))
        counters = total([counters, context.counts])
        blocks = blocks_of(batches, f"the pairs of step {number}")
    columns = ((to_python(pairs.keys), to_python(pairs.values)) for pairs in batches)
    return [pair for keys, values in columns for pair in zip(keys, values, strict=True)], counters


def _filled(batches: Iterable[Pairs]) -> list[Pairs]:
    return list(filter(len, batches))
