"""`validate` checks all that can be known about a job without running it."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kubereduce.cli.history_commands import scratch_folder
from kubereduce.cli.options import (
    Context,
    Direct,
    Inputs,
    JobFile,
    Namespace,
    OutputPath,
    Params,
    Reducers,
    Settings,
    load_manifest,
)
from kubereduce.cli.terminal import printable, say
from kubereduce.errors import KubereduceError, UsageError

if TYPE_CHECKING:
    from kubereduce.diagnosis.dry_run import DryRun
    from kubereduce.manifest import Manifest

_PAIRS_SHOWN = 10
_FILES_SHOWN = 5


def validate(
    job: JobFile,
    inputs: Inputs = None,
    output: OutputPath = None,
    reducers: Reducers = None,
    params: Params = None,
    settings: Settings = None,
    sample: Annotated[
        bool, typer.Option("--sample", help="Run it on the first records, and test its combiner.")
    ] = False,
    namespace: Namespace = None,
    context: Context = None,
    direct: Direct = False,
) -> None:
    """Check a job by the cluster's rules, and print its plan."""
    from kubereduce.diagnosis.dry_run import DryRun, paths_read_by
    from kubereduce.storage import has_own_endpoint, is_remote

    manifest = load_manifest(job, inputs, output, reducers, params, settings)
    _check_cluster_rules(manifest)
    # Offline, unless the user has pointed at a store.
    reach_store = bool(sample or namespace or context or direct or has_own_endpoint())
    with ExitStack() as stack:
        if reach_store and (remote := next(filter(is_remote, paths_read_by(manifest.spec)), None)):
            from kubereduce.client.targets import resolve_target

            stack.enter_context(resolve_target(remote, namespace, context, direct))
        folder = Path(stack.enter_context(scratch_folder()))
        try:
            plan = DryRun(manifest, folder, reach_store, install=sample)
            _print_plan(plan)
            if sample:
                _print_sample(plan)
        except KubereduceError as error:
            kind = UsageError if isinstance(error, UsageError) else KubereduceError
            raise kind(error.as_failure_of(manifest.name)) from None
    _check_local_output(manifest)
    say(f"{manifest.name} is valid")


def _check_cluster_rules(manifest: Manifest) -> None:
    from kubereduce.spec.validation import cluster_problems

    if problems := cluster_problems(manifest.name, manifest.spec, local_paths=True):
        raise UsageError("\n  ".join([f"{manifest.name} is not a valid job:", *problems]))
    if cluster_problems(manifest.name, manifest.spec):
        say("It has local paths, so it is for `kubereduce run` or `submit`, not `kubectl apply`.")


def _check_local_output(manifest: Manifest) -> None:
    from kubereduce.commit.preconditions import check_free
    from kubereduce.tasks.plan import check_outside_input

    check_outside_input(manifest.spec)
    if (output := manifest.spec.output).path.startswith("/"):
        try:
            check_free(output)
        except KubereduceError as error:
            say(f"It would not run now, since {error}")


def _print_plan(dry_run: DryRun) -> None:
    if not dry_run.has_input:
        say("The input was not listed. Add --context NAME or --direct to reach its store.")
        return
    splits = [split for own in dry_run.inputs.values() for split in own]
    sizes = {file.path: file.size for split in splits for file in split}
    print(f"files:   {len(sizes):,}, of {sum(sizes.values()):,} bytes in all")
    has_paths = all(each.paths for each in dry_run.spec.all_inputs.values())
    for path in [*sizes][:_FILES_SHOWN] if has_paths else ():
        print(f"         {printable(path)}")
    print(f"splits:  {len(splits):,}")
    if not dry_run.has_code:
        say("The code was not loaded, since it needs the cluster or packages; --sample tries to.")
    _print_steps(dry_run)


def _print_steps(dry_run: DryRun) -> None:
    # For a later step `auto` depends on the size of the data, and None stands for that.
    counts: list[int | None] = []
    finals: dict[int, int | None] = {}
    last: int | None = None
    notes = []
    for number, position in dry_run.positions.items():
        step, title = dry_run.loader.graph.steps[position.index], f"step {position.index + 1}"
        files = [
            len(dry_run.inputs[each.input]) if each.step is None else finals.get(each.step, last)
            for each in position.sources
        ]
        maps = None if None in files else sum(filter(None, files))
        asked = dry_run.spec.reducers if step.reducers is None else step.reducers
        reduces = dry_run.plan.reduces if number == 0 else None if asked == "auto" else asked
        each_round = ", in each round" if position.round else ""
        print(
            f"{title}:  1 plan, {_figure(maps)} map and {_figure(reduces)} reduce pods{each_round}"
        )
        counts += [1, maps, reduces]
        finals[number] = last = maps if reduces == 0 else reduces
        for source in position.sources:
            for role, verdict in dry_run.loader.program(step, source.name).notes.items():
                of = (
                    f" of {source.name}"
                    if role == "mapper" and step.reading(None) is not step
                    else ""
                )
                notes.append(f"code:    in {title} the {role}{of} {printable(verdict)}")
    pods = None if None in counts else 1 + sum(filter(None, counts))
    note = "with the commit" if pods else "since `auto` sizes a later step as it starts"
    if pods and any(position.round for position in dry_run.positions.values()):
        note += ", if each loop takes one round"
    print(f"pods:    {_figure(pods)}, {note}", *dict.fromkeys(notes), sep="\n")


def _figure(count: int | None) -> str:
    return "unknown" if count is None else f"{count:,}"


def _print_sample(dry_run: DryRun) -> None:
    if not dry_run.has_code:
        raise KubereduceError("--sample needs the code: put its ConfigMap in the same file")
    records, pairs = dry_run.run_sample()
    print(f"sample:  {records:,} records gave {len(pairs):,} pairs")
    for pair in pairs[:_PAIRS_SHOWN]:
        print(f"         {printable(repr(pair)):.200}")
