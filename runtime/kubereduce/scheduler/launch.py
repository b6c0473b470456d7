"""Which attempts start: retries first, then new tasks, then backups of stragglers."""

from dataclasses import dataclass, field
from itertools import islice

from kubereduce.protocol import Attempt, Phase
from kubereduce.scheduler.decision import Policy, Seen, Start, State
from kubereduce.scheduler.ledger import Ledger
from kubereduce.spec import JobSpec


def memory_for(spec: JobSpec, phase: Phase, doublings: int, policy: Policy) -> int:
    asked = spec.pod.resources_for(phase).memory_limit(default=policy.memory_bytes)
    return max(asked, min(asked << doublings, policy.memory_ceiling_bytes))


@dataclass
class Starter:
    spec: JobSpec
    policy: Policy
    ledger: Ledger
    seen: dict[Attempt, Seen]
    now: float
    started: list[Start] = field(default_factory=list)
    alarms: list[float] = field(default_factory=list)

    def launch(self) -> None:
        # An attempt that was told to stop keeps its slot until it has.
        busy = sum(not seen.state.ended for seen in self.seen.values())
        if self.ledger.progress.phase == Phase.COMMIT and busy:
            # The commit removes the scratch data, which an outrun attempt may still be writing.
            return
        slots = min(self.spec.parallelism or self.policy.slots, self.policy.slots)
        window = slots if self.spec.parallelism else self.policy.pending_window
        waiting = sum(seen.state == State.WAITING for seen in self.seen.values())
        room = max(min(slots - busy, window - waiting), 0)

        idle = {at: task.not_before for at, task in self.ledger.open.items() if not task.live}
        due = sorted(at for at, not_before in idle.items() if not_before <= self.now)
        backing_off = [not_before for not_before in idle.values() if not_before > self.now]
        self.alarms += backing_off
        # A job whose every task fails should find that out on a few of them, not on thousands.
        fresh = max(min(room, max(window, self.policy.pending_window) - len(backing_off)), 0)
        for position in [*due, *islice(self.ledger.unstarted(), fresh)][:room]:
            self._start(position)
        if not (self.spec.speculation and self.ledger.progress.timed_tasks):
            return
        if self.started:
            # If these are the last tasks and they hang, no event would prompt another look.
            self.alarms.append(self.now + self.policy.straggler_seconds)
        elif not (waiting or idle):
            self._back_up_stragglers(room)

    def _back_up_stragglers(self, room: int) -> None:
        progress = self.ledger.progress
        # Half the stage must have finished for its mean to say anything. So a stage of one task,
        # such as a plan or the commit, never has a straggler.
        if progress.timed_tasks < len(self.ledger.open):
            return
        mean = progress.timed_seconds / progress.timed_tasks
        patience = max(self.policy.straggler_seconds, self.policy.straggler_ratio * mean)
        for attempt in self.ledger.live():
            position, seen = attempt.task.position, self.seen[attempt]
            if self.ledger.open[position].backed_up or seen.started_at is None:
                continue
            if self.now < seen.started_at + patience:
                self.alarms.append(seen.started_at + patience)
            elif len(self.started) < room:
                self.ledger.note_task(position, backed_up=True)
                self._start(position, also_avoid=seen.node)

    def _start(self, position: int, also_avoid: str | None = None) -> None:
        attempt = self.ledger.launch(position)
        task = self.ledger.open[position]
        memory = memory_for(self.spec, attempt.task.phase, task.memory_doublings, self.policy)
        avoid = (*task.avoid_nodes, also_avoid) if also_avoid else task.avoid_nodes
        self.started.append(Start(attempt, memory, avoid))
