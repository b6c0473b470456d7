"""The launcher starts a local run's process, and follows it for the caller.

The run has a process of its own, which forks the tasks. That gives them a fixed hash seed and none
of the caller's threads, and when the caller goes, even by SIGKILL, it is there to tidy up.
"""

import json
import os
import shlex
import subprocess
import sys
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from threading import Thread
from typing import TYPE_CHECKING, Self

from kubereduce.errors import KubereduceError, UsageError

if TYPE_CHECKING:
    from kubereduce.manifest import Manifest
    from kubereduce.status import Status
    from kubereduce.success import Success


class Launcher:
    """Make it early: the run's process loads Arrow while the caller reads the manifest."""

    def __init__(self, python_path: Sequence[str] = ()) -> None:
        environment = os.environ | {"PYTHONHASHSEED": "0"}
        if python_path:
            environment["PYTHONPATH"] = os.pathsep.join(python_path)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "kubereduce.local"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=environment,
            start_new_session=True,
        )
        self._logs: Thread | None = None
        self.uid = str(uuid.uuid4())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """The end of its input tells the run to stop, if it has not."""
        assert self._process.stdin and self._process.stdout and self._process.stderr
        if self._process.stdout.closed:
            return
        if self._logs is None:
            self._process.kill()
        with suppress(BrokenPipeError):
            self._process.stdin.close()
        with self._process.stdout as statuses:
            statuses.read()
        self._process.wait()
        if self._logs:
            self._logs.join(timeout=1)
        else:
            self._process.stderr.close()

    def run(
        self,
        manifest: Manifest,
        workers: int | None,
        log: Callable[[str], object],
        retry_command: str | None = None,
    ) -> Iterator[Status]:
        """Return each change of the job's status, until it has finished."""
        from kubereduce.protocol import INVALID_SPEC
        from kubereduce.status import Status

        assert self._process.stdin
        self._logs = Thread(target=self._pass_on, args=(log,), daemon=True)
        self._logs.start()
        files = manifest.config_map or {}
        request = {
            "name": manifest.name,
            "uid": self.uid,
            "retry": retry_command and f"cd {shlex.quote(os.getcwd())} && {retry_command}",  # noqa: PTH109
            "spec": manifest.spec.to_json(),
            "workers": workers,
            "config_map": {name: content.hex() for name, content in files.items()},
        }
        with suppress(BrokenPipeError):  # The run could not start, and its output says why.
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
            self._process.stdin.flush()
        while line := self._read_line():
            status = Status.model_validate_json(line)
            if (failure := status.progress.failure) and failure.reason == INVALID_SPEC:
                raise UsageError(failure.message)
            yield status
            if status.finished:
                return
        raise KubereduceError(
            f"the run ended early, with exit code {self._process.wait()}. To remove any scratch "
            f"data that it left: kubereduce clean {shlex.quote(manifest.spec.output.path)}"
        )

    def success(self) -> Success:
        """Return what a job that has succeeded wrote."""
        from kubereduce.success import Success

        if not (line := self._read_line()):
            raise KubereduceError("the job succeeded, but its _SUCCESS is gone")
        return Success.model_validate_json(line)

    def _read_line(self) -> bytes:
        """Return the next JSON object. A string in its place is the error that ended the run."""
        assert self._process.stdout
        if (line := self._process.stdout.readline()).startswith(b'"'):
            raise KubereduceError(json.loads(line))
        return line

    def _pass_on(self, log: Callable[[str], object]) -> None:
        assert self._process.stderr
        with self._process.stderr as lines:
            for line in lines:
                with suppress(OSError):
                    log(line.decode(errors="replace").removesuffix("\n"))
