"""Pipe bytes through a shell command, with no way to deadlock and nothing left running."""

import errno
import io
import os
import re
import select
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from threading import Thread
from typing import IO

from kubereduce import heartbeat
from kubereduce.errors import CodeError, describe_exit
from kubereduce.job.context import context
from kubereduce.pipes import PipeReader, wait_until_ready
from kubereduce.streaming.interpreters import missing_interpreter

_PIPE_BYTES = 2**18
_CHUNK_BYTES = 2**20
_LAST_LINES = 10
_CANNOT_EXECUTE, _NOT_FOUND = 126, 127
_COUNTER = re.compile(r"reporter:counter:\s*([^,]*),([^,]*),\s*([-+]?\d+)\s*")

# The first line ends the command's whole process group once we close our end of a pipe, or die.
# The trap forgives a stage that was cut off (141) because a later one, such as head, had enough.
_PRELUDE = """( (read -r -u {lifeline} _; kill -KILL 0) <&- >&- 2>&- & ); exec {lifeline}<&-; \
set -o pipefail; trap 'set -- $? "${{PIPESTATUS[@]}}"; code=$1; shift; \
[[ $code == 141 && "$* " =~ ^((0|141)\\ )+0\\ $ ]] && code=0; exit $code' EXIT; """


def search_path(variables: dict[str, str]) -> str:
    """Return a command's PATH. As in Hadoop, a side file is a command without `./`."""
    inherited = os.pathsep.join([str(Path.cwd()), os.environ.get("PATH", os.defpath)])
    return variables.get("PATH", inherited)


class Command:
    def __init__(self, role: str, text: str, variables: dict[str, str], must_exit_0: bool) -> None:
        self._role = role
        self._text = text
        self._variables = variables
        self._must_exit_0 = must_exit_0
        self._last_lines: deque[str] = deque(maxlen=_LAST_LINES)
        self._error: Exception | None = None

    def pipe(self, given: Iterable[memoryview], place: str = "") -> Iterator[bytes]:
        """Return what the command prints for this input."""
        process, lifeline = self._start()
        assert process.stdout
        threads = [
            self._in_thread(partial(self._feed, process, given), process),
            self._in_thread(partial(self._listen, process), process),
        ]
        self._in_thread(partial(self._outlive, process, lifeline), process)
        try:
            stdout = _reader(process.stdout, process)
            # The chunks are large, however little the command writes at a time.
            yield from iter(partial(stdout.read, _CHUNK_BYTES), b"")
            process.wait()
            for thread in threads:
                thread.join()
        finally:
            process.kill()
            process.stdout.close()
        if self._error:
            raise self._error
        if process.returncode and self._must_exit_0:
            code = process.returncode
            raise CodeError(self._complaint(code), place) from self._lack_of_space(code)

    def _start(self) -> tuple[subprocess.Popen[bytes], int]:
        theirs, ours = os.pipe()
        process = subprocess.Popen(
            ["bash", "-c", _PRELUDE.format(lifeline=theirs) + self._text, self._role],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=os.environ | self._variables | {"PATH": search_path(self._variables)},
            pass_fds=[theirs],
            process_group=0,
            pipesize=_PIPE_BYTES,
        )
        os.close(theirs)
        return process, ours

    def _in_thread(self, work: Callable[[], None], process: subprocess.Popen[bytes]) -> Thread:
        def guarded() -> None:
            try:
                work()
            except Exception as error:
                self._error = self._error or error
                process.kill()

        thread = Thread(target=guarded, daemon=True)
        thread.start()
        return thread

    def _feed(self, process: subprocess.Popen[bytes], given: Iterable[memoryview]) -> None:
        assert process.stdin
        with process.stdin as stdin:
            os.set_blocking(pipe := stdin.fileno(), False)
            has_exited = partial(_has_exited, process)
            for data in given:
                # A command may stop reading; its exit code says whether that was a failure.
                with suppress(BrokenPipeError):
                    while data and wait_until_ready(pipe, select.POLLOUT, has_exited):
                        data = data[stdin.write(data[:_PIPE_BYTES]) or 0 :]
                        heartbeat.beat()
                if process.returncode and self._must_exit_0:
                    return

    def _listen(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stderr
        with process.stderr, _reader(process.stderr, process) as stderr:
            while line := stderr.readline(_CHUNK_BYTES).decode(errors="replace"):
                if counter := _COUNTER.fullmatch(line):
                    context.count(f"{counter[1]}.{counter[2]}", int(counter[3]))
                else:
                    line = line.removeprefix("reporter:") if "status:" in line else line
                    self._last_lines.append(line.rstrip()[:200])
                    sys.stderr.write(line)

    def _outlive(self, process: subprocess.Popen[bytes], lifeline: int) -> None:
        """End the command's process group once it has exited, and reap those that we adopted."""
        process.wait()
        os.close(lifeline)
        with suppress(ChildProcessError):
            while True:
                os.waitpid(-process.pid, 0)

    def _lack_of_space(self, code: int) -> OSError | None:
        """Return the error that the command met, if its end shows that a disk was full."""
        if code in (-signal.SIGXFSZ, 128 + signal.SIGXFSZ):
            return OSError(errno.EFBIG, os.strerror(errno.EFBIG))
        for number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            if any(line.endswith(os.strerror(number)) for line in self._last_lines):
                return OSError(number, os.strerror(number))
        return None

    def _complaint(self, code: int) -> str:
        lines = [f"the {self._role} `{self._text:.200}` {describe_exit(code)}"]
        lines += (f"  {line}" for line in self._last_lines)
        # In a pipeline, the exit code may be that of a later stage which got no input.
        said = re.search("not found|No such file", "".join(self._last_lines))
        could_not_start = said or code in (_CANNOT_EXECUTE, _NOT_FOUND)
        if could_not_start and (
            why := missing_interpreter(self._text, search_path(self._variables))
        ):
            lines.append(why)
        elif code == _NOT_FOUND:
            lines.append(
                "A command has only the installed programs, and the side files of -file or "
                "streaming.files, each as ./NAME."
            )
        return "\n".join(lines)


def _has_exited(process: subprocess.Popen[bytes]) -> bool:
    return process.returncode is not None


def _reader(pipe: IO[bytes], process: subprocess.Popen[bytes]) -> io.BufferedReader:
    """Read what the command writes. A child that left its process group may never close a pipe."""
    return io.BufferedReader(
        PipeReader(pipe.fileno(), partial(_has_exited, process), heartbeat.beat)
    )
