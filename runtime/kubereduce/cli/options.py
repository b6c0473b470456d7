"""The commands that take a job share these arguments."""

import shlex
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kubereduce.errors import UsageError

if TYPE_CHECKING:
    from kubereduce.manifest import Manifest

JobFile = Annotated[
    str, typer.Argument(metavar="JOB", help="A manifest; or a .py file, a .zip or a package.")
]
Inputs = Annotated[
    list[str] | None,
    typer.Option(
        "--input", metavar="PATH", help="A file, folder or glob; NAME=PATH for a named input."
    ),
]
OutputPath = Annotated[
    str | None,
    typer.Option("--output", metavar="PATH", help="The output folder, or - to print the output."),
]
Reducers = Annotated[
    str | None,
    typer.Option("--reducers", metavar="N", help="How many reducers; 0 for map only, or auto."),
]
Params = Annotated[
    list[str] | None,
    typer.Option("--param", metavar="NAME=VALUE", help="A value for context.params."),
]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="FIELD=VALUE", help="Any field of the spec: input.format=csv."),
]
Workers = Annotated[
    int | None,
    typer.Option("--workers", metavar="N", min=1, help="Tasks at once. Unset: one for each core."),
]
Reuse = Annotated[
    bool, typer.Option("--reuse", help="Skip each task whose result an earlier job has left.")
]
Namespace = Annotated[
    str | None,
    typer.Option("--namespace", "-n", metavar="NAME", help="Unset: that of the kubeconfig."),
]
Context = Annotated[
    str | None, typer.Option("--context", metavar="NAME", help="A context of the kubeconfig.")
]
Direct = Annotated[
    bool, typer.Option("--direct", help="Use your own AWS settings, and not the cluster's.")
]


def load_manifest(
    job: str,
    inputs: list[str] | None,
    output: str | None,
    reducers: str | None,
    params: list[str] | None,
    settings: list[str] | None,
    reuse: bool = False,
) -> Manifest:
    from kubereduce.manifest import Overrides, load

    values = assignments(params, "--param")
    fields = fields_set(settings) | ({"reuse": True} if reuse else {})
    return load(job, Overrides(inputs or (), output, reducers, values, fields))


def with_reuse(command: str) -> str | None:
    """Return the user's own command line with `--reuse`, if it is this command."""
    words = [word for word in sys.argv[1:] if word != "--reuse" and not word.startswith("--name=")]
    if "--name" in words:  # The failed job still has that name.
        del words[words.index("--name") : words.index("--name") + 2]
    return shlex.join(["kubereduce", *words, "--reuse"]) if words[:1] == [command] else None


def fields_set(settings: list[str] | None) -> dict[str, Any]:
    return {name: _value(text) for name, text in assignments(settings, "--set").items()}


def assignments(texts: list[str] | None, flag: str) -> dict[str, str]:
    pairs = {}
    for text in texts or ():
        name, equals, value = text.partition("=")
        if not (name and equals):
            raise UsageError(f"{flag} takes NAME=VALUE, not {text!r}")
        pairs[name] = value
    return pairs


def _value(text: str) -> Any:
    """Lists, mappings and quoted strings are YAML. The rest is text, which each field converts."""
    import yaml

    if len(text) == 1 or not (text.startswith(("[", "{", '"')) or text == "null"):
        return text
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise UsageError(f"--set: cannot read {text} as YAML: {error}") from None
