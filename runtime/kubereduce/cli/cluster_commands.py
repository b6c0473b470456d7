"""These commands talk to a cluster."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from kubereduce.cli.options import (
    Context,
    Inputs,
    JobFile,
    Namespace,
    OutputPath,
    Params,
    Reducers,
    Reuse,
    Settings,
    fields_set,
    load_manifest,
)
from kubereduce.cli.terminal import printable, say
from kubereduce.errors import UsageError

if TYPE_CHECKING:
    from kubereduce.manifest import Manifest

Format = Annotated[
    Literal["text", "json"],
    typer.Option("-o", help="json: print the resource, with the counters once it has succeeded."),
]
JobName = Annotated[str, typer.Argument(metavar="JOB", help="The job's name.")]
Detach = Annotated[bool, typer.Option("--detach", help="Do not wait for the job.")]


def submit(
    job: JobFile,
    inputs: Inputs = None,
    output: OutputPath = None,
    reducers: Reducers = None,
    workers: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="The most tasks at once.")
    ] = None,
    params: Params = None,
    settings: Settings = None,
    reuse: Reuse = False,
    name: Annotated[
        str | None,
        typer.Option(
            "--name", metavar="NAME", help="Unset: a fresh one. The same job again attaches."
        ),
    ] = None,
    staging: Annotated[
        str | None, typer.Option(metavar="s3://FOLDER", help="Where to upload local files.")
    ] = None,
    detach: Detach = False,
    namespace: Namespace = None,
    context: Context = None,
    shown_as: Format = "text",
) -> None:
    """Run a job on the cluster. Local files go up, and a local output comes down."""
    manifest = load_manifest(job, inputs, output, reducers, params, settings, reuse)
    if workers:
        manifest = replace(manifest, spec=manifest.spec.model_copy(update={"parallelism": workers}))
    submit_and_wait(
        manifest,
        namespace=namespace,
        context=context,
        name=name,
        staging=staging,
        detach=detach,
        as_json=shown_as == "json",
    )


def submit_and_wait(
    manifest: Manifest,
    *,
    namespace: str | None = None,
    context: str | None = None,
    name: str | None = None,
    staging: str | None = None,
    detach: bool = False,
    as_json: bool = False,
) -> None:
    from kubereduce.cli.watch import detach_from, follow
    from kubereduce.client import submit as client
    from kubereduce.manifest import STANDARD_OUTPUT

    handle = client.submit(manifest, name, namespace, context, say, staging)
    if detach:
        detach_from(handle, as_json)
    else:
        follow(handle, as_json, prints=manifest.spec.output.path == STANDARD_OUTPUT and not as_json)


def status(
    job: Annotated[
        str | None, typer.Argument(metavar="[JOB]", help="Unset: list the jobs.")
    ] = None,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Follow it to its end.")] = False,
    namespace: Namespace = None,
    context: Context = None,
    shown_as: Format = "text",
) -> None:
    """Show how far a job is, and why it failed or is stalled. Exits 1 if it has failed."""
    from kubereduce.cli.status_table import print_job, print_jobs
    from kubereduce.cli.watch import follow
    from kubereduce.client.handle import JobHandle
    from kubereduce.client.jobs import Cluster

    cluster, as_json = Cluster(namespace, context), shown_as == "json"
    if job is None:
        if watch:
            raise UsageError("--watch needs the name of a job")
        print_jobs(cluster.jobs(), as_json)
    elif watch:
        follow(JobHandle(cluster, cluster.job(job)), as_json)
    else:
        found = cluster.job(job)
        print_job(found, as_json)
        if found.failed:
            raise typer.Exit(1)


def retry(
    job: JobName,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="FIELD=VALUE", help="A field that may change: input.maxBadRecords=10."
        ),
    ] = None,
    detach: Detach = False,
    namespace: Namespace = None,
    context: Context = None,
    shown_as: Format = "text",
) -> None:
    """Continue a failed or cancelled job from its finished tasks."""
    from kubereduce.cli.watch import detach_from, follow
    from kubereduce.client.handle import JobHandle
    from kubereduce.client.jobs import Cluster
    from kubereduce.manifest import Overrides, overridden

    cluster = Cluster(namespace, context)
    failed = cluster.job(job)
    spec = overridden(failed.spec.to_json(), Overrides(settings=fields_set(settings)), failed.name)
    retried = cluster.retry(failed, spec)
    (detach_from if detach else follow)(JobHandle(cluster, retried), shown_as == "json")


def cancel(
    job: JobName, detach: Detach = False, namespace: Namespace = None, context: Context = None
) -> None:
    """Stop a job and keep its finished tasks, so that `retry` can continue it."""
    from kubereduce.api import attach
    from kubereduce.cli.watch import show_cancelling

    handle = attach(job, namespace=namespace, context=context)
    if handle.job.ended:
        say(f"{job} has already ended: it is {handle.job.status.phase}")
        return
    handle.cancel()
    say(f"Cancelling {job}")
    if not detach:
        show_cancelling(handle)


def logs(
    job: JobName,
    task: Annotated[
        list[str] | None,
        typer.Argument(metavar="[TASK]", help="Such as `map 17`. Unset: the one that failed."),
    ] = None,
    number: Annotated[
        int | None,
        typer.Option("--attempt", metavar="N", min=0, help="From 0. Unset: the one that failed."),
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on while it runs.")] = False,
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """Print a task's log, while it runs or after its pod is gone."""
    from codecs import iterdecode

    from kubereduce.client.jobs import Cluster, choose_attempt, read_log
    from kubereduce.protocol import Task

    wanted = Task.parse(task) if task else None
    cluster = Cluster(namespace, context)
    found = cluster.job(job)
    attempt = choose_attempt(found, wanted, number)
    say(f"{attempt.task}, attempt {attempt.number}:")
    for text in iterdecode(read_log(cluster, found, attempt, follow), "utf-8", "replace"):
        print(printable(text), end="", flush=True)
