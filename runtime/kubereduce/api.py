"""Run a job from Python, on this machine or on a cluster."""

import logging
import os
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from kubereduce import manifest
from kubereduce.errors import UsageError
from kubereduce.job.validation import JobLike, resolve_steps
from kubereduce.local.launcher import Launcher
from kubereduce.result import JobFailedError, Result

if TYPE_CHECKING:
    from kubereduce.client.handle import JobHandle
    from kubereduce.job.pickled import PickledSteps

StrPath = str | os.PathLike[str]
Paths = StrPath | Sequence[StrPath]


def run(
    job: JobLike,
    input: Paths | Mapping[str, Paths] | None = None,
    output: StrPath | None = None,
    *,
    reducers: int | Literal["auto"] | None = None,
    params: Mapping[str, str] | None = None,
    settings: Mapping[str, Any] | None = None,
    workers: int | None = None,
    reuse: bool = False,
) -> Result:
    """Run a job on this machine, as `kubereduce run` does.

    `job` is the path of a manifest or a Python file, a module, a `Step`, or a list of steps.
    `input` is a path or several, or for named inputs a dict of those.
    `settings` are fields of the spec by dotted name, such as `{"output.format": "parquet"}`.
    """
    _check_workers(workers)
    overrides = _overrides(input, output, reducers, params, settings, reuse)
    # What the caller can import, so can the tasks.
    with Launcher(python_path=[os.path.abspath(each) for each in sys.path]) as launcher:  # noqa: PTH100
        described, _ = _manifest(job, overrides)
        if described.spec.output.path == manifest.STANDARD_OUTPUT:
            raise UsageError("kubereduce.run needs an output folder")
        *_, status = launcher.run(described, workers, lambda line: print(line, file=sys.stderr))
        if not status.progress.succeeded:
            advice = "\nTo run it again and keep its finished tasks, pass reuse=True."
            raise JobFailedError(
                status.message + advice * (status.has_finished_tasks and not reuse)
            )
        success = launcher.success()
    return Result.of(described.spec, success)


def submit(
    job: JobLike,
    input: Paths | Mapping[str, Paths] | None = None,
    output: StrPath | None = None,
    *,
    reducers: int | Literal["auto"] | None = None,
    params: Mapping[str, str] | None = None,
    settings: Mapping[str, Any] | None = None,
    workers: int | None = None,
    reuse: bool = False,
    name: str | None = None,
    namespace: str | None = None,
    context: str | None = None,
) -> JobHandle:
    """Start a job on the cluster with the arguments of `run`, and upload its local files.

    If this same job already has that `name`, attach to it, and continue it if it has failed or
    was cancelled. `context` is one of the kubeconfig's.
    """
    from kubereduce.client import submit as client
    from kubereduce.client.own_modules import with_own_modules

    _check_workers(workers)
    settings = {**(settings or {}), **({"parallelism": workers} if workers else {})}
    overrides = _overrides(input, output, reducers, params, settings, reuse)
    described = with_own_modules(*_manifest(job, overrides))
    return client.submit(described, name, namespace, context, logging.getLogger("kubereduce").info)


def attach(name: str, *, namespace: str | None = None, context: str | None = None) -> JobHandle:
    """Return a handle of a job on the cluster, whoever started it."""
    from kubereduce.client.handle import JobHandle
    from kubereduce.client.jobs import Cluster

    cluster = Cluster(namespace, context)
    return JobHandle(cluster, cluster.job(name))


def _check_workers(workers: int | None) -> None:
    if workers is not None and workers < 1:
        raise UsageError("workers must be 1 or more, or None for as many as there is room for")


def _overrides(
    input: Paths | Mapping[str, Paths] | None,
    output: StrPath | None,
    reducers: int | str | None,
    params: Mapping[str, str] | None,
    settings: Mapping[str, Any] | None,
    reuse: bool,
) -> manifest.Overrides:
    named = input if isinstance(input, Mapping) else {}
    fields = {f"inputs.{name}.paths": _paths(paths) for name, paths in named.items()}
    return manifest.Overrides(
        inputs=[] if isinstance(input, Mapping) else _paths(input or []),
        output=None if output is None else os.fspath(output),
        reducers=reducers,
        params=params or {},
        settings={**fields, **(settings or {}), **({"reuse": True} if reuse else {})},
    )


def _paths(paths: Paths) -> list[str]:
    return [
        os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)
    ]


def _manifest(
    job: JobLike, overrides: manifest.Overrides
) -> tuple[manifest.Manifest, PickledSteps | None]:
    if isinstance(job, str | os.PathLike):
        return manifest.load(job, overrides), None
    from kubereduce.job.pickled import pickle_steps

    steps = pickle_steps(resolve_steps(job), getattr(job, "input_format", None))
    name = getattr(job, "__name__", "job")
    return manifest.of_code({"inline": steps.source}, name, overrides), steps
