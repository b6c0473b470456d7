"""A step's plan is what its plan task leaves for its other tasks."""

from bisect import bisect_right
from collections.abc import Iterable
from itertools import accumulate
from typing import Any, Self

from pydantic import TypeAdapter, model_validator

from kubereduce.counters import Counters
from kubereduce.formats.input.file_split import InputSplit
from kubereduce.formats.output.part_files import InputSchema, Part
from kubereduce.history import History
from kubereduce.protocol import Attempt
from kubereduce.storage.json_models import Document, load, save
from kubereduce.workspace.code import CodeCopy
from kubereduce.workspace.side_files import SideFile

# It has no suffix, since a work folder may lie in an output and must match no glob for its parts.
SPLITS_FILE = "splits"
_SPLIT = TypeAdapter(InputSplit)


class JobPlan(Document):
    """The first plan decides this, and the later plans copy it."""

    code: CodeCopy | None = None
    side_files: list[SideFile]
    pinned_requirements: list[str] = []
    # This is the version that `_SUCCESS` had when the job began.
    replaces: str | None
    input_schema: InputSchema | None = None


class Source(Document):
    """A step reads the job's input, or the intermediate data of an earlier step."""

    step: int | None = None
    # The sources' mappers are numbered one source after another.
    maps: int = 0


class StepPlan(Document):
    job: JobPlan
    steps: int
    reduces: int
    sources: list[Source]
    # Each split is a line of this file, and a mapper reads only its own line.
    splits_file: str
    split_offsets: list[int]
    # For a total order, these are the least encoded keys of all partitions but the first, in hex.
    boundaries: list[str] | None = None
    # These three add up the earlier steps.
    counters: Counters = {}
    bad_record_files: list[Part] = []
    input_records: int = 0
    # In place of splits, a later step of release 0.1.0 has the attempts whose data it reads.
    producers: list[Attempt] = []

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, fields: Any) -> Any:
        if "splitOffsets" not in fields or "splitsFile" in fields:
            return fields
        producers = fields["sources"]
        step = producers[0][0][0] if producers else None
        source = Source(step=step, maps=len(producers) or len(fields["splitOffsets"]) - 1)
        return fields | {"sources": [source], "producers": producers, "splitsFile": "splits.jsonl"}

    @property
    def maps(self) -> int:
        return sum(source.maps for source in self.sources)

    def source_of(self, mapper: int) -> Source:
        return self.sources[bisect_right([*accumulate(each.maps for each in self.sources)], mapper)]

    @classmethod
    def load(cls, history: History, planner: Attempt) -> Self:
        return load(history.path(planner.slug, "plan.json"), cls)

    def save(self, history: History, planner: Attempt) -> None:
        save(history.path(planner.slug, "plan.json"), self)

    def split(self, history: History, planner: Attempt, mapper: int) -> InputSplit:
        start, end = self.split_offsets[mapper : mapper + 2]
        path = history.path(planner.slug, self.splits_file)
        return _SPLIT.validate_json(history.store.read(path, start, end))


def save_splits(history: History, planner: Attempt, splits: Iterable[InputSplit]) -> list[int]:
    """Write the splits, and return the `split_offsets`."""
    offsets = [0]
    with history.store.create(history.path(planner.slug, SPLITS_FILE)) as sink:
        for split in splits:
            offsets.append(offsets[-1] + sink.write(_SPLIT.dump_json(split) + b"\n"))
    return offsets
