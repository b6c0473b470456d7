"""Add up a finished step's results, for the next plan or for the commit."""

import json
from dataclasses import dataclass, field

from kubereduce.commit.committer import BAD_RECORDS_SUFFIX
from kubereduce.counters import BUILT_IN, Counters, check_counter_limit, total
from kubereduce.errors import JobError
from kubereduce.formats.output.part_files import Part
from kubereduce.history import TaskResult
from kubereduce.protocol import Attempt, Phase
from kubereduce.storage.prefetch import run_concurrently
from kubereduce.storage.store import CHUNK_BYTES
from kubereduce.success import BAD_RECORDS
from kubereduce.tasks.context import TaskContext
from kubereduce.tasks.step_plan import StepPlan


@dataclass(frozen=True)
class Totals:
    # The counters and bad records cover this step and those before it.
    counters: Counters = field(default_factory=dict)
    bad_record_files: list[Part] = field(default_factory=list)
    # This many records of the job's input were mapped and not set aside.
    input_records: int = 0
    # These tasks ended the step: its reducers, or its mappers if it has none.
    final: dict[Attempt, TaskResult] = field(default_factory=dict)


def totals_after(context: TaskContext, step: int, plan: StepPlan) -> Totals:
    maps, reduces = run_concurrently(
        lambda: context.results_of(step, Phase.MAP),
        lambda: context.results_of(step, Phase.REDUCE) if plan.reduces else {},
    )
    counters = total([plan.counters, *(result.counters for result in (maps | reduces).values())])
    check_counter_limit(len(counters.keys() - BUILT_IN))
    files = plan.bad_record_files + [
        Part(
            source=context.paths.bad_records_of(mapper),
            name=f"{BAD_RECORDS}/step-{step + 1}-map-{mapper.task.task_index:05}"
            + BAD_RECORDS_SUFFIX,
            size=result.bad_records_bytes,
        )
        for mapper, result in maps.items()
        if result.bad_records_bytes
    ]
    if (bad := counters.get("BAD_RECORDS", 0)) > (limit := context.spec.input.max_bad_records):
        head = context.paths.store.read(files[0].source, 0, CHUNK_BYTES)
        first = json.loads(head.splitlines()[0])
        where = f"byte {first['offset']}" if "offset" in first else f"row {first['row']}"
        raise JobError(
            f"the mappers found {bad} bad records in all, and input.maxBadRecords allows {limit}. "
            f"The first is in {first['file']} at {where}: {first['error']}"
        )
    used = plan.input_records if step else sum(result.used_records for result in maps.values())
    return Totals(counters, files, used, reduces or maps)
