"""Run one local attempt, in a process that the runner has forked or spawned."""

import os
import signal
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from kubereduce.local.descendants import bind_to_parent
from kubereduce.tasks.startup import starting_up

if TYPE_CHECKING:
    from kubereduce.protocol import Assignment

_ASSIGNMENT_FILE = "assignment.json"


def run_task(assignment: Assignment, scratch: Path, answer: int) -> None:
    """Write the outcome to the descriptor `answer`, and exit."""
    from kubereduce.storage import default_store
    from kubereduce.tasks.attempt import run_attempt

    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.environ["TMPDIR"] = tempfile.tempdir = str(scratch)
    pod = assignment.spec.pod
    os.environ |= {each.name: each.value for each in pod.env if each.value is not None}
    if any(each.name.startswith("AWS_") for each in pod.env):
        default_store.cache_clear()
    run_attempt(assignment, lambda outcome: os.write(answer, outcome))


def spawn_task(assignment: Assignment, scratch: Path, answer: int) -> int:
    """Start a new interpreter for the attempt, and return its process ID."""
    text = assignment.model_dump_json(exclude_defaults=True)
    (scratch / _ASSIGNMENT_FILE).write_text(text, encoding="utf-8")
    os.set_inheritable(answer, True)
    command = [sys.executable, "-P", "-m", __name__, str(scratch), str(answer), str(os.getpid())]
    return os.posix_spawn(sys.executable, command, os.environ, setpgroup=0)


def _main(scratch: Path, answer: int, runner: int) -> None:
    bind_to_parent(runner, signal.SIGKILL)
    os.set_inheritable(answer, False)
    with starting_up():
        from kubereduce.protocol import Assignment
        from kubereduce.tasks.attempt import task_function

        assignment = Assignment.model_validate_json((scratch / _ASSIGNMENT_FILE).read_bytes())
        (scratch / _ASSIGNMENT_FILE).unlink()
        task_function(assignment.attempt.task.phase)
    run_task(assignment, scratch, answer)


if __name__ == "__main__":
    _main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
