"""`run` runs a job on this machine."""

import shutil
import tempfile
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from typing import TYPE_CHECKING

from kubereduce.cli import early_launchers
from kubereduce.cli.options import (
    Inputs,
    JobFile,
    OutputPath,
    Params,
    Reducers,
    Reuse,
    Settings,
    Workers,
    load_manifest,
    with_reuse,
)
from kubereduce.cli.terminal import say
from kubereduce.errors import KubereduceError, UsageError
from kubereduce.local.launcher import Launcher

if TYPE_CHECKING:
    from kubereduce.history import History
    from kubereduce.manifest import Manifest


def run(
    job: JobFile,
    inputs: Inputs = None,
    output: OutputPath = None,
    reducers: Reducers = None,
    workers: Workers = None,
    params: Params = None,
    settings: Settings = None,
    reuse: Reuse = False,
) -> None:
    """Run a job on this machine, on all its cores."""
    with early_launchers.pop() if early_launchers else Launcher() as launcher:
        manifest = load_manifest(job, inputs, output, reducers, params, settings, reuse)
        run_here(launcher, manifest, workers)


def run_here(launcher: Launcher, manifest: Manifest, workers: int | None) -> None:
    from kubereduce.cli.cat import print_output
    from kubereduce.cli.progress import Display, print_counters
    from kubereduce.manifest import STANDARD_OUTPUT
    from kubereduce.status import Status
    from kubereduce.storage import is_remote, join
    from kubereduce.success import BAD_RECORDS
    from kubereduce.work_folder import forget, history_of_run

    prints = manifest.spec.output.path == STANDARD_OUTPUT
    if prints and manifest.spec.output.format == "parquet":
        raise UsageError("Parquet cannot be printed; give --output a folder")
    if prints and manifest.spec.outputs:
        raise UsageError("a job with several outputs cannot be printed; give --output a folder")
    if prints and manifest.spec.reuse and not manifest.spec.work_path:
        raise UsageError(
            "reuse keeps results for an output folder; give --output one, or set workPath"
        )
    if prints:
        # Printing needs Arrow, which can load while the run's own process is still starting.
        import_module("kubereduce.formats.output.registry")
        manifest = manifest.writing_to(tempfile.mkdtemp(prefix="kubereduce-output-"))
    folder, keep = manifest.spec.output.path, not prints
    command = None if prints else with_reuse("run")

    def open_history() -> AbstractContextManager[History]:
        return nullcontext(history_of_run(folder, manifest.spec.work_path, launcher.uid))

    status = Status()
    try:
        with Display(manifest.name, open_history) as display, launcher:
            for status in launcher.run(manifest, workers, display.log, command):
                display.show(status)
            success = launcher.success() if status.progress.succeeded else None
        if success is None:
            keep = keep or "kubereduce replay" in status.message
            command = command if status.has_finished_tasks else None
            advice = f"\nTo run it again and keep its finished tasks: {command}" if command else ""
            raise KubereduceError(status.message + advice)
        print_counters(success.counters)
        if success.counters["BAD_RECORDS"]:
            keep = True
            say(f"The bad records are in {join(folder, BAD_RECORDS)}")
        if prints:
            print_output(folder)
        else:
            say(f"The output is in {folder}")
    except KeyboardInterrupt:
        is_kept = manifest.spec.reuse or not is_remote(folder)
        if command and is_kept and status.has_finished_tasks:
            say(f"\nTo go on from its finished tasks: {command}")
        raise
    finally:
        if not keep:
            shutil.rmtree(folder, ignore_errors=True)
            forget(folder)
