"""`replay`, `report` and `clean` work on what a job left in its work and output folders."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kubereduce.cli.options import Context, Direct, Namespace, Params, assignments
from kubereduce.cli.terminal import printable, say
from kubereduce.errors import CodeError, KubereduceError, UsageError

if TYPE_CHECKING:
    from kubereduce.client.targets import Target
    from kubereduce.history import History

JobOrOutput = Annotated[
    str, typer.Argument(metavar="JOB|OUTPUT", help="A job on the cluster, or an output folder.")
]


def replay(
    target: JobOrOutput,
    task: Annotated[
        list[str] | None,
        typer.Argument(
            help="Such as: map 17. Unset: the task that failed, or with --profile the slowest."
        ),
    ] = None,
    pdb: Annotated[
        bool, typer.Option("--pdb", help="Stop in the debugger at the exception.")
    ] = False,
    code: Annotated[
        str | None, typer.Option(metavar="PATH", help="Try this code in place of the job's.")
    ] = None,
    profile: Annotated[
        bool, typer.Option("--profile", help="Show where its time goes, by the job's own lines.")
    ] = False,
    params: Params = None,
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
    from kubereduce.cli.progress import print_counters
    from kubereduce.diagnosis.profile import Profile
    from kubereduce.diagnosis.replay import prepare_replay, slowest_task
    from kubereduce.manifest import absolute
    from kubereduce.protocol import Task
    from kubereduce.tasks.attempt import do_task
    from kubereduce.tasks.redaction import HIDDEN

    wanted = Task.parse(task) if task else None
    with (
        _history_of(target, namespace, context, direct) as (resolved, history),
        scratch_folder() as folder,
    ):
        own = resolved.job.spec.code if resolved.job else None
        given = (own.params if own else {}) | assignments(params, "--param")
        if profile and not wanted:
            wanted = slowest_task(history)
        run = prepare_replay(history, resolved.path, wanted, code and absolute(code), given, folder)
        for name, value in run.spec.code.params.items() if run.spec.code else ():
            if HIDDEN in value:
                say(f"The history hides the secret in {name}. To give it, add --param {name}=VALUE")
        profiler = Profile(run.stopwatch) if profile else None
        try:
            with profiler or nullcontext():
                _, result = do_task(run)
        except KubereduceError as error:
            say(error.as_failure_of(run.task))
            if isinstance(error, CodeError) and error.record is not None:
                say(f"The record: {error.record!r:.2000}")
            if pdb:
                _debug(error)
            raise typer.Exit(1) from None
        finally:
            for line in profiler.lines() if profiler else ():
                print(printable(line))
    say(f"{run.task} succeeded")
    print_counters(result.counters if result else {})


def report(
    target: JobOrOutput,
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
    from kubereduce.diagnosis.timeline import JobTimeline
    from kubereduce.history import End
    from kubereduce.manifest import absolute, name_from
    from kubereduce.storage import store_for

    with _history_of(target, namespace, context, direct) as (resolved, history):
        end, live = None, None
        if resolved.job:
            status = resolved.job.status
            end = End(phase=status.phase, message=status.message, winners=status.progress.winners)
            live = set(() if status.finished else status.progress.live)
        timeline = JobTimeline(history, resolved.path, end, live=live)
        page = render(timeline).encode()
        if output == "-":
            sys.stdout.buffer.write(page)
            return
        path = absolute(output or f"{name_from(timeline.job.name)}-report.html")
        store_for(path).write(path, page)
    print(path)


def clean(
    target: JobOrOutput,
    force: Annotated[
        bool, typer.Option("--force", help="Take jobs for lost that cannot be checked from here.")
    ] = False,
    namespace: Namespace = None,
    context: Context = None,
    direct: Direct = False,
) -> None:
    """Remove the scratch data of lost and failed jobs, and finish any commit that they began."""
    from kubereduce.client.jobs import why_not_lost
    from kubereduce.client.targets import resolve_target
    from kubereduce.commit.committer import clean_up
    from kubereduce.commit.paths import JobPaths
    from kubereduce.commit.scratch import jobs_with_scratch
    from kubereduce.storage import store_for

    with resolve_target(target, namespace, context, direct) as resolved:
        store = store_for(resolved.path)
        if resolved.job and not resolved.job.status.finished:
            raise UsageError(f"{target} is {resolved.job.status.phase}; deleting it also cleans up")
        if not (resolved.job or store.children(resolved.path)):
            raise UsageError(f"{resolved.path} is no output folder")
        jobs = jobs_with_scratch(resolved.path)
        reasons: dict[JobPaths, str | None]
        if resolved.job:
            reasons = {each: None for each in jobs if each.uid == resolved.job.uid}
        else:
            reasons = {each: why_not_lost(each, namespace, context, force) for each in jobs}
        lost = [paths for paths, reason in reasons.items() if reason is None]
        for paths in lost:
            clean_up(paths)
    say(f"Removed the scratch data of {len(lost)} job{'s' * (len(lost) != 1)} from {resolved.path}")
    if spared := [*filter(None, reasons.values())]:
        raise KubereduceError("\n".join(spared))


@contextmanager
def scratch_folder() -> Iterator[str]:
    """Provide a folder for task code that runs in this process and changes its working folder."""
    with tempfile.TemporaryDirectory(prefix="kubereduce-") as folder, chdir(Path.cwd()):
        earlier, tempfile.tempdir = tempfile.tempdir, folder
        try:
            yield folder
        finally:
            tempfile.tempdir = earlier


@contextmanager
def _history_of(
    target: str, namespace: str | None, context: str | None, direct: bool
) -> Iterator[tuple[Target, History]]:
    from kubereduce.client.jobs import history_of
    from kubereduce.client.targets import resolve_target
    from kubereduce.storage import is_remote
    from kubereduce.success import read_success
    from kubereduce.work_folder import find_history

    with ExitStack() as stack:
        resolved = stack.enter_context(
            resolve_target(target, namespace, context, direct, or_history=True)
        )
        # An output that was copied from a store has left its work folder there.
        success = None if is_remote(resolved.path) else read_success(resolved.path)
        if success and success.work_path and is_remote(success.work_path):
            stack.enter_context(resolve_target(success.work_path, namespace, context, direct))
        if resolved.job:
            yield resolved, history_of(resolved.job, resolved.variables)
        else:
            yield resolved, find_history(resolved.path, resolved.variables)


def _debug(error: BaseException) -> None:
    import pdb

    while error.__cause__:
        error = error.__cause__
    pdb.post_mortem(error.__traceback__)
