"""The working copy of a job's progress during one decision. Every change to it is made here."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from kubereduce import runlength
from kubereduce.protocol import Attempt, Phase, StepSize, Task
from kubereduce.scheduler.decision import Seen, State
from kubereduce.scheduler.progress import NO_WINNER, JobFailure, OpenTask, Progress, Setback

KEPT_SETBACKS = 5


class Ledger:
    def __init__(self, progress: Progress) -> None:
        # Its `open`, `counters` and current winners are out of date until `close`.
        self.progress = progress
        self.open = dict(progress.open)
        self.winners = progress.winners_of(progress.step, progress.phase)
        self.ended: list[Seen] = []
        self._counters = Counter(progress.counters)

    def close(self) -> Progress:
        self._pack_winners()
        self.note(open=self.open, counters=dict(self._counters))
        return self.progress

    def note(self, **changes: Any) -> None:
        self.progress = self.progress.model_copy(update=changes)

    def note_task(self, position: int, **changes: Any) -> None:
        self.open[position] = self.open[position].model_copy(update=changes)

    def task(self, position: int) -> Task:
        return Task(self.progress.step, self.progress.phase, position)

    def live(self) -> list[Attempt]:
        return [attempt for position in self.open for attempt in self.live_at(position)]

    def live_at(self, position: int) -> list[Attempt]:
        return [Attempt(self.task(position), number) for number in self.open[position].live]

    def unstarted(self) -> Iterator[int]:
        for position, winner in enumerate(self.winners):
            if winner == NO_WINNER and position not in self.open:
                yield position

    def launch(self, position: int) -> Attempt:
        task = self.open.setdefault(position, OpenTask(next_number=self.progress.first_number))
        number = task.next_number
        self.note_task(position, next_number=number + 1, live=(*task.live, number))
        if number >= self.progress.unused_number:
            self.note(unused_number=number + 1)
        self._count("TOTAL_LAUNCHED")
        return Attempt(self.task(position), number)

    def end(self, seen: Seen) -> None:
        position = seen.attempt.task.position
        others = tuple(n for n in self.open[position].live if n != seen.attempt.number)
        self.note_task(position, live=others)
        self.ended.append(seen)
        if seen.state != State.SUCCEEDED:
            self._count("NUM_KILLED" if seen.state == State.KILLED else "NUM_FAILED")

    def give_up(self, attempts: list[Attempt]) -> None:
        """Stop waiting for these attempts. Whatever they do from now on changes nothing."""
        for attempt in attempts:
            self.end(Seen(attempt, State.KILLED, detail="was given up"))

    def win(self, seen: Seen) -> None:
        position = seen.attempt.task.position
        self.end(seen)
        self.give_up(self.live_at(position))
        del self.open[position]
        self.winners[position] = seen.attempt.number
        if seen.seconds is not None:
            self.note(
                timed_seconds=round(self.progress.timed_seconds + seen.seconds, 3),
                timed_tasks=self.progress.timed_tasks + 1,
            )

    def add_size(self, size: StepSize) -> None:
        self.note(sizes=[*self.progress.sizes, size])

    def add_setback(self, setback: Setback) -> None:
        self.note(setbacks=[*self.progress.setbacks, setback][-KEPT_SETBACKS:])

    def fail(self, failure: JobFailure) -> None:
        self.give_up(self.live())
        self.note(failure=failure)

    def advance(self) -> None:
        """Move on, if every task of this stage has its winner."""
        if self.open or NO_WINNER in self.winners:
            return
        self._pack_winners()
        if self.progress.phase == Phase.COMMIT:
            self.note(succeeded=True)
        else:
            stages = self.progress.stages()
            self._enter(stages[stages.index(self.task(0)) + 1])

    def reopen(self) -> None:
        """Let a failed job go on, with a full allowance of attempts for each task."""
        assert self.progress.failure
        damaged = self.progress.failure.damaged
        self.note(failure=None, active_since=None)
        self.open = {at: OpenTask(next_number=task.next_number) for at, task in self.open.items()}
        if damaged:
            self._rewind_to(damaged)

    def _rewind_to(self, task: Task) -> None:
        stages = [first.stage for first in self.progress.stages()]
        kept = stages[: stages.index(task.stage) + 1]
        self.note(
            winners={
                stage: packed for stage, packed in self.progress.winners.items() if stage in kept
            },
            sizes=self.progress.sizes[: task.step + (task.phase != Phase.PLAN)],
            first_number=self.progress.unused_number,
        )
        self._enter(task)
        self.winners[task.position] = NO_WINNER

    def _enter(self, stage: Task) -> None:
        self.note(step=stage.step, phase=stage.phase, timed_seconds=0, timed_tasks=0)
        self.open = {}
        self.winners = self.progress.winners_of(stage.step, stage.phase)

    def _pack_winners(self) -> None:
        self.note(
            winners=self.progress.winners | {self.task(0).stage: runlength.pack(self.winners)}
        )

    def _count(self, what: str) -> None:
        if self.progress.phase in (Phase.MAP, Phase.REDUCE):
            self._counters[f"{what}_{self.progress.phase.upper()}S"] += 1
