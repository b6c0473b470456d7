"""Estimate how far a stage is, how fast it goes and how long it still needs, from a sample."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from kubereduce.history import AttemptRecord, History
from kubereduce.protocol import Attempt, Phase, Task
from kubereduce.scheduler.progress import NO_WINNER
from kubereduce.status import Status, Tally, short_duration
from kubereduce.stopwatch import Activity

RUNNING_SAMPLE = 16
FINISHED_SAMPLE = 8


@dataclass(frozen=True)
class Estimate:
    step: int
    phase: Phase
    share: float
    bytes_a_second: float
    records_a_second: float
    seconds_left: float | None
    # These are the sampled attempts that run.
    running: Sequence[AttemptRecord]

    @property
    def percent(self) -> int:
        return min(99, int(100 * self.share))

    @property
    def is_informed(self) -> bool:
        return self.seconds_left is not None or any(each.progress for each in self.running)

    def is_of(self, status: Status) -> bool:
        stage = status.progress.step, status.progress.phase
        return is_measurable(status) and stage == (self.step, self.phase)

    def __str__(self) -> str:
        words = [f"{self.percent}%"]
        if self.bytes_a_second:
            words.append(f"{short_size(self.bytes_a_second)}/s")
        if speed := self.records_a_second:
            words.append(f"{speed:,.{0 if speed >= 10 else 2}f} records/s")
        if self.seconds_left is not None:
            words.append(f"{short_duration(max(1, round(self.seconds_left)))} left")
        return ", ".join(words)


def estimate(
    stage: Task,
    tally: Tally,
    running: Sequence[AttemptRecord],
    finished: Sequence[AttemptRecord],
    live: int | None = None,
) -> Estimate:
    """`running` and `finished` are samples. `live` counts the tasks that run or wait for a pod."""
    reports = [each.progress for each in running if each.progress]
    shares = [min(1, each.progress.share) if each.progress else 0 for each in running]
    done = tally.done + tally.running * fmean(shares or [0])
    # Each has the tasks, bytes and records that one attempt does in a second.
    speeds = [(r.share_a_second, r.bytes_a_second, r.records_a_second) for r in reports]
    if len(reports) < max(1, len(running)):  # The others are too young to have reported.
        running_share = max(1, tally.running) / live if live else None
        speeds += [_speed_of(each, running_share) for each in finished if each.result]
    tasks, size, records = (
        max(1, tally.running) * fmean([speed[at] for speed in speeds] or [0]) for at in range(3)
    )
    slowest = [(1 - r.share) / r.share_a_second for r in reports if r.share_a_second]
    left = max([(tally.total - done) / tasks, *slowest]) if tasks else None
    return Estimate(
        stage.step, stage.phase, done / max(1, tally.total), size, records, left, running
    )


def _speed_of(record: AttemptRecord, running_share: float | None) -> tuple[float, float, float]:
    assert record.result and record.finished_at
    counters, seconds = record.result.counters, record.finished_at - record.started_at
    # A short task's pod runs for much longer than the task, so count from the pod's request.
    if running_share:
        seconds = (seconds + record.seconds.get(Activity.WAITING, 0)) * running_share
    seconds = max(1e-3, seconds)
    size = counters.get("BYTES_READ") or counters.get("REDUCE_SHUFFLE_BYTES", 0)
    records = counters.get("MAP_INPUT_RECORDS") or counters.get("REDUCE_INPUT_RECORDS", 0)
    return 1 / seconds, size / seconds, records / seconds


class Sampler:
    """This reads a bounded number of records for an estimate, however many tasks run."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._finished: dict[Attempt, AttemptRecord | None] = {}

    def estimate(self, status: Status) -> Estimate | None:
        progress = status.progress
        if not is_measurable(status):
            return None
        stage = Task(progress.step, progress.phase)
        winners = [
            Attempt(stage._replace(task_index=at), number)
            for at, number in enumerate(progress.winners_of(stage.step, stage.phase))
            if number != NO_WINNER
        ]
        self._finished = {
            each: self._finished.get(each) or self._history.attempt(each, "finished")
            for each in winners[-FINISHED_SAMPLE:]
        }
        # A speculative attempt does not make its task count twice.
        live = sorted({each.task: each for each in reversed(progress.live)}.values())
        # An attempt that waits for its pod has no record yet.
        running = (self._history.attempt(each, "started") for each in spread(live, RUNNING_SAMPLE))
        tally = status.maps if stage.phase == Phase.MAP else status.reduces
        return estimate(
            stage,
            tally,
            [*filter(None, running)],
            [*filter(None, self._finished.values())],
            len(live),
        )


def is_measurable(status: Status) -> bool:
    progress = status.progress
    is_at_rest = progress.finished or progress.suspended
    return progress.phase in (Phase.MAP, Phase.REDUCE) and not is_at_rest


def spread[Item](items: Sequence[Item], most: int) -> list[Item]:
    count = min(most, len(items))
    return [items[at * len(items) // count] for at in range(count)]


def short_size(count: float) -> str:
    for unit in ("bytes", "KiB", "MiB", "GiB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1024
    return f"{count:.3g} TiB"
