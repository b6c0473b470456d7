"""`streaming` runs a job that is given by Hadoop's own flags."""

import sys
from dataclasses import replace
from typing import TYPE_CHECKING

import typer

from kubereduce.cli.local_commands import run_here
from kubereduce.cli.options import assignments, fields_set
from kubereduce.cli.terminal import say
from kubereduce.errors import UsageError
from kubereduce.local.launcher import Launcher
from kubereduce.streaming.flags import Flags

if TYPE_CHECKING:
    from kubereduce.manifest import Manifest

# Hadoop's flags have one dash and long names, so they are passed through and read by `Flags`.
SETTINGS = {
    "allow_extra_args": True,
    "ignore_unknown_options": True,
    "help_option_names": ["--help"],
}


def streaming(command: typer.Context) -> None:
    """Run a Hadoop Streaming job, given Hadoop's own flags.

    \b
      -input PATH...   -output PATH     -mapper COMMAND  -combiner COMMAND
      -reducer COMMAND|NONE|aggregate   -numReduceTasks N
      -file PATH       -files A,B#NAME  -archives A,B#NAME
      -cmdenv N=V      -D NAME=VALUE    -lazyOutput
      -inputformat CLASS                -partitioner CLASS

    \b
      --workers N        Tasks at once on this machine.
      --submit           Run it on the cluster; takes --name, --namespace, --context.
      --manifest         Print the MapReduceJob, and run nothing.
      --set FIELD=VALUE  Any field of the spec.
    """
    flags = Flags(command.args)
    if "--manifest" in flags:
        sys.stdout.write(manifest_of(flags).to_yaml())
    elif "--submit" in flags:
        from kubereduce.cli.cluster_commands import submit_and_wait

        submit_and_wait(
            manifest_of(flags),
            name=flags.one("--name"),
            namespace=flags.one("--namespace"),
            context=flags.one("--context"),
        )
    else:
        workers = flags.one("--workers") or "0"
        if not workers.isdecimal():
            raise UsageError(f"--workers takes a number, not {workers!r}")
        with Launcher() as launcher:
            run_here(launcher, manifest_of(flags), int(workers))


def manifest_of(flags: Flags) -> Manifest:
    from kubereduce.manifest import Overrides, of_fields
    from kubereduce.streaming.translate import Translation

    for flag in ("-input", "-output"):
        if flag not in flags:
            raise UsageError(f"{flag} is required; see kubereduce streaming --help")
    job = Translation(flags, assignments(flags.all("-D"), "-D"), say)
    job.settings["streaming.env"] |= assignments(flags.all("-cmdenv"), "-cmdenv")
    overrides = Overrides(settings=job.settings | fields_set(flags.all("--set")))
    manifest = of_fields({}, flags.one("--name") or job.name, overrides)
    if namespace := flags.one("--namespace"):
        return replace(manifest, metadata=manifest.metadata | {"namespace": namespace})
    return manifest
