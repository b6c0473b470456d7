"""Piping bytes through a shell command, with no way to deadlock and nothing left running."""

import os
import re
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from threading import Thread

from kubereduce import heartbeat
from kubereduce.errors import CodeError, describe_exit
from kubereduce.job.context import context

_PIPE_BYTES = 2**18
_CHUNK_BYTES = 2**20
_LAST_LINES = 10
_NOT_FOUND = 127
_COUNTER = re.compile(r"reporter:counter:\s*([^,]*),([^,]*),\s*([-+]?\d+)\s*")

# The first line ends the command's whole process group once we close our end of a pipe, or die.
# The trap forgives a stage that was cut off (141) because a later one, such as head, had enough.
_PRELUDE = """( (read -r -u {lifeline} _; kill -KILL 0) <&- >&- 2>&- & ); exec {lifeline}<&-; \
set -o pipefail; trap 'set -- $? "${{PIPESTATUS[@]}}"; code=$1; shift; \
[[ $code == 141 && "$* " =~ ^((0|141)\\ )+0\\ $ ]] && code=0; exit $code' EXIT; """


class Command:
    def __init__(self, role: str, text: str, variables: dict[str, str], must_exit_0: bool) -> None:
        self._role = role
        self._text = text
        self._variables = variables
        self._must_exit_0 = must_exit_0
        self._last_lines: deque[str] = deque(maxlen=_LAST_LINES)
        self._error: Exception | None = None

    def pipe(self, given: Iterable[memoryview], place: str = "") -> Iterator[bytes]:
        """What the command prints for this input."""
        process, lifeline = self._start()
        assert process.stdout
        threads = [
            self._in_thread(partial(self._feed, process, given), process),
            self._in_thread(partial(self._listen, process), process),
            self._in_thread(partial(self._outlive, process, lifeline), process),
        ]
        try:
            yield from _chunks(process.stdout.fileno())
            for thread in threads:
                thread.join()
        finally:
            process.kill()
            process.stdout.close()
        if self._error:
            raise self._error
        if process.returncode and self._must_exit_0:
            raise CodeError(self._complaint(process.returncode), place)

    def _start(self) -> tuple["subprocess.Popen[bytes]", int]:
        theirs, ours = os.pipe()
        # As in Hadoop, a side file is a command without `./`.
        path = os.pathsep.join([str(Path.cwd()), os.environ.get("PATH", os.defpath)])
        process = subprocess.Popen(
            ["bash", "-c", _PRELUDE.format(lifeline=theirs) + self._text, self._role],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=os.environ | {"PATH": path} | self._variables,
            pass_fds=[theirs],
            process_group=0,
            pipesize=_PIPE_BYTES,
        )
        os.close(theirs)
        return process, ours

    def _in_thread(self, work: Callable[[], None], process: "subprocess.Popen[bytes]") -> Thread:
        def guarded() -> None:
            try:
                work()
            except Exception as error:
                self._error = self._error or error
                process.kill()

        thread = Thread(target=guarded, daemon=True)
        thread.start()
        return thread

    def _feed(self, process: "subprocess.Popen[bytes]", given: Iterable[memoryview]) -> None:
        assert process.stdin
        with process.stdin as stdin:
            for data in given:
                # A command may stop reading; its exit code says whether that was a failure.
                with suppress(BrokenPipeError):
                    while data:
                        data = data[stdin.write(data[:_PIPE_BYTES]) :]
                        heartbeat.beat()
                if process.returncode and self._must_exit_0:
                    return

    def _listen(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stderr
        with process.stderr, open(process.stderr.fileno(), "rb", closefd=False) as stderr:
            while line := stderr.readline(_CHUNK_BYTES).decode(errors="replace"):
                heartbeat.beat()
                if counter := _COUNTER.fullmatch(line):
                    context.count(f"{counter[1]}.{counter[2]}", int(counter[3]))
                else:
                    line = line.removeprefix("reporter:") if "status:" in line else line
                    self._last_lines.append(line.rstrip()[:200])
                    sys.stderr.write(line)

    def _outlive(self, process: "subprocess.Popen[bytes]", lifeline: int) -> None:
        """A child that it left behind would otherwise hold the pipes open."""
        process.wait()
        os.close(lifeline)

    def _complaint(self, code: int) -> str:
        lines = [f"the {self._role} `{self._text:.200}` {describe_exit(code)}"]
        lines += (f"  {line}" for line in self._last_lines)
        if code == _NOT_FOUND:
            lines.append("A command has only the side files of -file or streaming.files.")
        return "\n".join(lines)


def _chunks(descriptor: int) -> Iterator[bytes]:
    """Large ones, however little the command writes at a time."""
    parts, size = [], 0
    while data := os.read(descriptor, _PIPE_BYTES):
        heartbeat.beat()
        parts.append(data)
        if (size := size + len(data)) >= _CHUNK_BYTES:
            yield b"".join(parts)
            parts, size = [], 0
    if parts:
        yield b"".join(parts)
