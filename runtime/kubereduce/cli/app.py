"""The list of commands, and the exit codes."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from kubereduce.cli import (
    cluster_commands,
    history_commands,
    local_commands,
    streaming_command,
    validate_command,
)
from kubereduce.cli.terminal import say
from kubereduce.errors import KubereduceError, UsageError

app = typer.Typer(
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("kubereduce"))
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version)
    ] = False,
) -> None:
    """MapReduce for Kubernetes, in Python."""


for command in (
    local_commands.run,
    cluster_commands.submit,
    validate_command.validate,
    cluster_commands.status,
    cluster_commands.logs,
    cluster_commands.retry,
    history_commands.replay,
    history_commands.report,
    history_commands.clean,
    cluster_commands.cat,
    cluster_commands.cp,
):
    app.command()(command)
app.command(context_settings=streaming_command.SETTINGS)(streaming_command.streaming)


def run_app() -> None:
    as_plugin = Path(sys.argv[0]).name == "kubectl-mapreduce"
    try:
        app(_command_first(sys.argv[1:]), "kubectl mapreduce" if as_plugin else "kubereduce")
    except KubereduceError as error:
        say(str(error))
        sys.exit(2 if isinstance(error, UsageError) else 1)


def _command_first(words: list[str]) -> list[str]:
    """People used to kubectl put its flags before the command too."""
    at = 0
    while at < len(words) and words[at].partition("=")[0] in ("-n", "--namespace", "--context"):
        at += 1 if "=" in words[at] else 2
    return [*words[at : at + 1], *words[:at], *words[at + 1 :]]
