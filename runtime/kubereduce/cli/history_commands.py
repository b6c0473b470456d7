"""`replay`, `report` and `clean`: commands on what a job left in its output folder."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kubereduce.cli.options import Context, Direct, Namespace
from kubereduce.cli.terminal import say
from kubereduce.errors import CodeError, KubereduceError, UsageError

if TYPE_CHECKING:
    from kubereduce.cluster.places import Place
    from kubereduce.history import History

Target = Annotated[
    str, typer.Argument(metavar="JOB|OUTPUT", help="A job on the cluster, or an output folder.")
]


def replay(
    target: Target,
    task: Annotated[
        list[str] | None, typer.Argument(help="Such as: map 17. Unset: the task that failed.")
    ] = None,
    pdb: Annotated[
        bool, typer.Option("--pdb", help="Stop in the debugger at the exception.")
    ] = False,
    code: Annotated[
        str | None, typer.Option(metavar="PATH", help="Try this code in place of the job's.")
    ] = None,
    namespace: Namespace = None,
    context: Context = None,
    direct: Direct = False,
) -> None:
    """Run one task again here, on the same bytes, writing nothing to the output."""
    if os.environ.get("PYTHONHASHSEED") != "0":
        os.execve(
            sys.executable,
            [sys.executable, *sys.orig_argv[1:]],
            os.environ | {"PYTHONHASHSEED": "0"},
        )
    from kubereduce.cli.display import print_counters
    from kubereduce.diagnosis.replay import prepare_replay
    from kubereduce.manifest import absolute
    from kubereduce.protocol import Task
    from kubereduce.tasks.attempt import do_task

    wanted = Task.parse(task) if task else None
    with (
        _history_of(target, namespace, context, direct) as (_, history),
        scratch_folder() as folder,
    ):
        run = prepare_replay(history, wanted, code and absolute(code), folder)
        try:
            _, result = do_task(run)
        except KubereduceError as error:
            say(error.as_failure_of(run.task))
            if isinstance(error, CodeError) and error.record is not None:
                say(f"The record: {error.record!r:.2000}")
            if pdb:
                _debug(error)
            raise typer.Exit(1) from None
    say(f"{run.task} succeeded")
    print_counters(result.counters if result else {})


def report(
    target: Target,
    output: Annotated[
        str | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="Unset: NAME-report.html; - prints it."
        ),
    ] = None,
    namespace: Namespace = None,
    context: Context = None,
    direct: Direct = False,
) -> None:
    """Write one HTML page: each attempt, the partitions, counters, failures and advice."""
    from kubereduce.diagnosis.report import render
    from kubereduce.diagnosis.story import Story
    from kubereduce.manifest import absolute, name_from
    from kubereduce.storage import store_for

    with _history_of(target, namespace, context, direct) as (place, history):
        status = place.job.status if place.job else None
        story = Story(history, status.phase, status.message) if status else Story(history)
        page = render(story).encode()
        if output == "-":
            sys.stdout.buffer.write(page)
            return
        path = absolute(output or f"{name_from(story.job.name)}-report.html")
        store_for(path).write(path, page)
    print(path)


def clean(
    target: Target, namespace: Namespace = None, context: Context = None, direct: Direct = False
) -> None:
    """Remove the scratch data that lost jobs left. A job still using the folder would fail."""
    from kubereduce.cluster import located
    from kubereduce.history import histories
    from kubereduce.output.commit import clean_up
    from kubereduce.output.scratch import is_closed, jobs_with_scratch
    from kubereduce.storage import store_for

    with located(target, namespace, context, direct) as place:
        if place.job and not place.job.status.finished:
            raise UsageError(f"{target} is {place.job.status.phase}; deleting it also cleans up")
        if not (place.job or store_for(place.path).children(place.path)):
            raise UsageError(f"{place.path} is no output folder")
        # A job that was never closed may have left nothing but an unfinished upload.
        layouts = [history.layout for history in histories(place.path)]
        lost = {each for each in layouts if not is_closed(each)}
        lost |= set(jobs_with_scratch(place.path))
        lost = {each for each in lost if not place.job or each.uid == place.job.uid}
        for layout in lost:
            clean_up(layout)
    say(f"Removed the scratch data of {len(lost)} job{'s' * (len(lost) != 1)} from {place.path}")


@contextmanager
def scratch_folder() -> Iterator[str]:
    """For task code in this process, which makes temporary folders and moves into one."""
    with tempfile.TemporaryDirectory(prefix="kubereduce-") as folder, chdir(Path.cwd()):
        earlier, tempfile.tempdir = tempfile.tempdir, folder
        try:
            yield folder
        finally:
            tempfile.tempdir = earlier


@contextmanager
def _history_of(
    target: str, namespace: str | None, context: str | None, direct: bool
) -> Iterator[tuple["Place", "History"]]:
    from kubereduce.cluster import located
    from kubereduce.history import History, find
    from kubereduce.output.layout import Layout

    with located(target, namespace, context, direct) as place:
        yield place, History(Layout(place.path, place.job.uid)) if place.job else find(place.path)


def _debug(error: BaseException) -> None:
    import pdb

    while error.__cause__:
        error = error.__cause__
    pdb.post_mortem(error.__traceback__)
