"""A step's plan is what its plan task leaves for its other tasks."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Any, Self

from pydantic import TypeAdapter, model_validator

from kubereduce.counters import Counters
from kubereduce.formats.input.file_split import InputSplit
from kubereduce.formats.output.part_files import InputSchema
from kubereduce.history import Fingerprint, History
from kubereduce.job.step_graph import Position, Source
from kubereduce.protocol import Attempt, Phase
from kubereduce.reuse.fingerprint import digest
from kubereduce.storage import store_for
from kubereduce.storage.json_models import Document, load, save
from kubereduce.workspace.code import CodeCopy
from kubereduce.workspace.side_files import SideFile

# It has no suffix, since a work folder may lie in an output and must match no glob for its parts.
SPLITS_FILE = "splits"
REUSED_FILE = "reused.json"
_SPLIT = TypeAdapter(InputSplit)


class JobPlan(Document):
    """The first plan decides this, and the later plans copy it."""

    code: CodeCopy | None = None
    side_files: list[SideFile]
    pinned_requirements: list[str] = []
    # This is the version that `_SUCCESS` had when the job began.
    replaces: str | None
    input_schema: InputSchema | None = None
    # The splits of the inputs that later steps read are in these files.
    input_splits: dict[str, str] = {}


class StepPlan(Document):
    job: JobPlan
    steps: int
    position: Position
    # The splits are numbered one source after another. This says how many each source has.
    splits_by_source: list[int]
    reduces: int
    # Each split is a line of this file, and a mapper reads only its own line.
    splits_file: str = SPLITS_FILE
    split_offsets: list[int]
    # For a total order, these are the least encoded keys of all partitions but the first, in hex.
    boundaries: list[str] | None = None
    # These are the totals of the earlier steps.
    counters: Counters = {}
    # These are for the fingerprints of each source's mappers, and then of the reducers.
    bases: list[dict[str, str]] = []
    # If the tasks can tell their numbers, those are part of their fingerprints.
    is_numbered: bool = False
    # If results are reused, only these splits and partitions have a task.
    to_run: dict[Phase, list[int]] | None = None
    # In place of splits, a later step of release 0.1.0 has the attempts whose data it reads.
    producers: list[Attempt] = []

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, fields: Any) -> Any:
        if "splitOffsets" not in fields or "position" in fields:
            return fields
        producers = fields["sources"]
        step = producers[0][0][0] if producers else None
        return fields | {
            "position": Position(
                index=0 if step is None else step + 1, sources=[Source(step=step)]
            ),
            "splitsBySource": [len(producers) or len(fields["splitOffsets"]) - 1],
            "producers": producers,
            "splitsFile": "splits.jsonl",
        }

    @property
    def maps(self) -> int:
        return sum(self.splits_by_source)

    def shares(self, phase: Phase) -> Sequence[int]:
        """Return the split of each map task, or the partition of each reduce task."""
        if self.to_run:
            return self.to_run[phase]
        return range(self.maps if phase == Phase.MAP else self.reduces)

    def source_index(self, split: int) -> int:
        return bisect_right([*accumulate(self.splits_by_source)], split)

    def by_source[Item](self, items: Sequence[Item]) -> list[tuple[Source, Sequence[Item]]]:
        """Divide a list that has an item for each split."""
        bounds = pairwise([0, *accumulate(self.splits_by_source)])
        return [
            (each, items[slice(*at)])
            for each, at in zip(self.position.sources, bounds, strict=True)
        ]

    def fingerprint(self, phase: Phase, share: int, input_digest: str) -> Fingerprint | None:
        if not self.bases:
            return None
        is_reduce = phase == Phase.REDUCE
        numbers = [is_reduce and share, self.is_numbered and (share, self.maps)]
        basis = self.bases[-1 if is_reduce else self.source_index(share)]
        return Fingerprint(input=digest(input_digest, phase, numbers), basis=basis)

    @classmethod
    def load(cls, history: History, planner: Attempt) -> Self:
        return load(history.path(planner.slug, "plan.json"), cls)

    def save(self, history: History, planner: Attempt) -> None:
        save(history.path(planner.slug, "plan.json"), self)

    def split(self, history: History, planner: Attempt, mapper: int) -> InputSplit:
        start, end = self.split_offsets[mapper : mapper + 2]
        path = history.path(planner.slug, self.splits_file)
        return _SPLIT.validate_json(history.store.read(path, start, end))


class Reused(Document):
    """This lists a step's reused results. Each has its name among the kept, and its attempt."""

    tasks: dict[Phase, dict[int, tuple[str, str]]] = {}


def save_splits(path: str, splits: Iterable[InputSplit]) -> list[int]:
    """Write the splits, and return the `split_offsets`."""
    offsets = [0]
    with store_for(path).create(path) as sink:
        for split in splits:
            offsets.append(offsets[-1] + sink.write(_SPLIT.dump_json(split) + b"\n"))
    return offsets


def load_splits(path: str) -> list[InputSplit]:
    return [*map(_SPLIT.validate_json, store_for(path).read(path).splitlines())]
