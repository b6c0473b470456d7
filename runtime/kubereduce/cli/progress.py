"""Show a job's progress as bars on a terminal, and as plain lines anywhere else."""

import sys
import threading
import time
from typing import TYPE_CHECKING, Self

from kubereduce.cli.live_progress import LiveProgress, OpenHistory
from kubereduce.cli.terminal import printable, say
from kubereduce.counters import BUILT_IN, Counters
from kubereduce.protocol import Attempt
from kubereduce.status import JobPhase, Status

if TYPE_CHECKING:
    from kubereduce.cli.bars import Bars
    from kubereduce.diagnosis.estimate import Estimate

# Plain lines with estimates come further apart as a job goes on.
_LEAST_LINE_SECONDS = 4
_MOST_LINE_SECONDS = 60


class Display:
    def __init__(self, name: str, open_history: OpenHistory) -> None:
        self._name = printable(name)
        self._bars: Bars | None = None
        self._last_line = self._last_stall = ""
        self._told: set[Attempt] = set()
        self._open_history = open_history
        self._estimate: Estimate | None = None
        self._began = self._next_line_at = time.monotonic()
        self._drawing = threading.Lock()
        self._is_open = True

    def __enter__(self) -> Self:
        if sys.stderr.isatty():
            from kubereduce.cli.bars import Bars

            self._bars = Bars()
        self._live = LiveProgress(self._open_history, self._show_estimate)
        return self

    def __exit__(self, *_: object) -> None:
        self._live.close()
        with self._drawing:
            self._is_open = False
        if self._bars:
            self._bars.close()
            self._bars = None

    def show(self, status: Status) -> None:
        """Show the status, except for why the job failed, which the caller prints last."""
        for failed in status.progress.recent_failures:
            if failed.attempt not in self._told and not status.finished:
                self._told.add(failed.attempt)
                self.log(f"retrying: {failed.message.splitlines()[0]}")
        stall = status.progress.stall.message if status.progress.stall else ""
        if stall and stall != self._last_stall:
            self.log(f"stalled: {stall}")
        self._last_stall = stall
        for line in status.reasons_not_reused() if status.finished else ():
            self.log(line)
        with self._drawing:
            self._live.status = status
            self._draw()

    def _show_estimate(self, estimate: Estimate | None) -> None:
        with self._drawing:
            self._estimate = estimate
            if self._is_open:
                self._draw()

    def _draw(self) -> None:
        status, estimate, now = self._live.status, self._estimate, time.monotonic()
        if estimate and not estimate.is_of(status):
            estimate = None
        if self._bars:
            self._bars.show(self._headline(status), status, estimate)
            return
        line = self._line(status)
        if estimate and estimate.is_informed and now >= self._next_line_at:
            say(f"{line}; {estimate.phase} {estimate}")
            pause = max(_LEAST_LINE_SECONDS, (now - self._began) / 5)
            self._next_line_at = now + min(pause, _MOST_LINE_SECONDS)
        elif line != self._last_line:
            say(line)
        self._last_line = line

    def log(self, text: str) -> None:
        if bars := self._bars:
            bars.print(printable(text))
        else:
            say(text)

    def _headline(self, status: Status) -> str:
        words = [f"{self._name}: {status.phase}"]
        if status.steps > 1 and status.phase != JobPhase.SUCCEEDED:
            words.append(f"step {status.step}/{status.steps}")
        if status.step_name and status.phase != JobPhase.SUCCEEDED:
            words.append(printable(status.step_name))
        if status.reused_tasks:
            words.append(f"{status.reused_tasks:,} reused")
        for count, what in ((status.failed_attempts, "failed"), (status.killed_attempts, "killed")):
            if count:
                words.append(f"{count} {what} attempt{'s' * (count > 1)}")
        return ", ".join(words)

    def _line(self, status: Status) -> str:
        tallies = (("maps", status.maps), ("reduces", status.reduces))
        counts = [f"{name} {tally}" for name, tally in tallies if tally.total]
        return ", ".join([self._headline(status), *counts])


def print_counters(counters: Counters) -> None:
    """Print the built-in counters that are not zero, and then all of the job's own."""
    names = [name for name in BUILT_IN if counters.get(name)] + sorted(counters.keys() - BUILT_IN)
    figures = {printable(name): f"{counters[name]:,}" for name in names}
    width = max((len(name) + len(figure) for name, figure in figures.items()), default=0)
    for name, figure in figures.items():
        say(f"  {name}  {figure:>{width - len(name)}}")
