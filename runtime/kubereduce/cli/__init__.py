"""This is the `kubereduce` command. It imports heavy modules inside functions, so help is quick."""

import sys
from contextlib import ExitStack
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kubereduce.local.launcher import Launcher

# `run` takes its launcher from here, whose process has been loading Arrow in the meantime.
early_launchers: list[Launcher] = []


def main() -> None:
    with ExitStack() as stack:
        if sys.argv[1:2] == ["run"]:
            from kubereduce.local.launcher import Launcher

            early_launchers.append(stack.enter_context(Launcher()))
        from kubereduce.cli.app import run_app

        run_app()
