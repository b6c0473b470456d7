"""Sample the running tasks' reports in a thread, so that a slow store holds nothing up."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import TYPE_CHECKING

from kubereduce import heartbeat
from kubereduce.errors import KubereduceError
from kubereduce.status import JobPhase, Status

if TYPE_CHECKING:
    from kubereduce.diagnosis.estimate import Estimate
    from kubereduce.history import History

OpenHistory = Callable[[], AbstractContextManager["History"]]

_SAMPLE_SECONDS = 2
_MAX_PAUSE_SECONDS = 300


class LiveProgress:
    def __init__(self, open_history: OpenHistory, show: Callable[[Estimate | None], None]) -> None:
        self.status = Status()
        self._open_history, self._show = open_history, show
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stopped.set()
        self._thread.join(timeout=1)

    def _run(self) -> None:
        heartbeat.run_in_background()
        pause = _SAMPLE_SECONDS
        while not self._stopped.wait(pause):
            if self.status.phase in (JobPhase.MAPPING, JobPhase.REDUCING):
                with (
                    suppress(KubereduceError, OSError, ValueError),
                    self._open_history() as history,
                ):
                    pause = _SAMPLE_SECONDS
                    self._follow(history)
                # Opening the store asks the API server for its Secret, so that is not done often.
                pause = min(4 * pause, _MAX_PAUSE_SECONDS)

    def _follow(self, history: History) -> None:
        from kubereduce.diagnosis.estimate import Sampler

        sampler = Sampler(history)
        while not self._stopped.is_set():
            estimate = None
            with suppress(KubereduceError, OSError, ValueError):
                estimate = sampler.estimate(self.status)
            self._show(estimate)
            self._stopped.wait(_SAMPLE_SECONDS)
