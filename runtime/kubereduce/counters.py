"""The counters that kubereduce keeps itself, under Hadoop's names, and adding counters up."""

from collections.abc import Iterable, Mapping

from kubereduce.errors import JobError
from kubereduce.limits import MAX_COUNTERS

Counters = dict[str, int | float]

BUILT_IN = (
    "MAP_INPUT_RECORDS",
    "MAP_OUTPUT_RECORDS",
    "COMBINE_INPUT_RECORDS",
    "COMBINE_OUTPUT_RECORDS",
    "REDUCE_SHUFFLE_BYTES",
    "REDUCE_INPUT_GROUPS",
    "REDUCE_INPUT_RECORDS",
    "REDUCE_OUTPUT_RECORDS",
    "BYTES_READ",
    "BYTES_WRITTEN",
    "BAD_RECORDS",
    "TOTAL_LAUNCHED_MAPS",
    "TOTAL_LAUNCHED_REDUCES",
    "NUM_FAILED_MAPS",
    "NUM_FAILED_REDUCES",
    "NUM_KILLED_MAPS",
    "NUM_KILLED_REDUCES",
)


def total(parts: Iterable[Mapping[str, int | float]]) -> Counters:
    # Not `Counter + Counter`, which drops what is zero or negative.
    sums: Counters = {}
    for part in parts:
        for name, count in part.items():
            sums[name] = sums.get(name, 0) + count
    return sums


def check_counter_limit(names: int) -> None:
    if names > MAX_COUNTERS:
        raise JobError(
            f"the job has more than {MAX_COUNTERS:,} counters. To count by key, yield pairs."
        )
