"""Run a job from Python."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from kubereduce import manifest
from kubereduce.counters import Counters
from kubereduce.errors import KubereduceError, UsageError
from kubereduce.job.validation import JobLike, resolve_steps
from kubereduce.local.launcher import Launcher
from kubereduce.storage import join

StrPath = str | os.PathLike[str]


class JobFailedError(KubereduceError):
    """The job failed. The error's message is the one in the job's status."""


@dataclass(frozen=True)
class Result:
    output: str
    #: These are the paths of the part files, in order.
    files: list[str]
    counters: Counters

    def lines(self) -> Iterator[str]:
        """Return the parts' lines, with a CSV header once, and Parquet as JSON Lines."""
        from kubereduce.formats.input.framing import Lines, frame_records
        from kubereduce.formats.output.registry import concatenate

        for frame in frame_records(concatenate(self.files, self.output), 0, Lines(), self.output):
            yield from map(bytes.decode, frame.records.to_pylist())


def run(
    job: JobLike,
    input: StrPath | Sequence[StrPath] | None = None,
    output: StrPath | None = None,
    *,
    reducers: int | Literal["auto"] | None = None,
    params: Mapping[str, str] | None = None,
    settings: Mapping[str, Any] | None = None,
    workers: int | None = None,
) -> Result:
    """Run a job on this machine, as `kubereduce run` does.

    `job` is the path of a manifest or a Python file, a module, a `Step`, or a list of steps.
    `settings` are fields of the spec by dotted name, such as `{"output.format": "parquet"}`.
    """
    if workers is not None and workers < 1:
        raise UsageError("workers must be 1 or more, or None for one on each core")
    inputs = [input] if isinstance(input, str | os.PathLike) else input or []
    overrides = manifest.Overrides(
        inputs=[os.fspath(path) for path in inputs],
        output=None if output is None else os.fspath(output),
        reducers=reducers,
        params=params or {},
        settings=settings or {},
    )
    # What the caller can import, so can the tasks.
    with Launcher(python_path=[os.path.abspath(each) for each in sys.path]) as launcher:  # noqa: PTH100
        described = _manifest(job, overrides)
        folder = described.spec.output.path
        if folder == manifest.STANDARD_OUTPUT:
            raise UsageError("kubereduce.run needs an output folder")
        *_, status = launcher.run(described, workers, lambda line: print(line, file=sys.stderr))
        if not status.progress.succeeded:
            raise JobFailedError(status.message)
        success = launcher.success()
    return Result(folder, [join(folder, name) for name in success.files], success.counters)


def _manifest(job: JobLike, overrides: manifest.Overrides) -> manifest.Manifest:
    if isinstance(job, str | os.PathLike):
        return manifest.load(job, overrides)
    from kubereduce.job.pickled import source_of

    code = {"inline": source_of(resolve_steps(job))}
    return manifest.of_code(code, getattr(job, "__name__", "job"), overrides)
